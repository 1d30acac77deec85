//! Reassignments, their throttles and elections, as far as one broker can show them.

use kafka_protocol::messages::*;

use crate::side::Side;
use crate::support::requests::{
    self, APPEND, BROKER, ConfigChange, DELETE, SEND_RATE, SET, TAKE_RATE,
};

pub fn reassign(side: &mut Side) {
    let topic = side.topic("t", 2, &[]).name;
    let to = |index, replicas| requests::reassign(&topic, &[(index, replicas)]);
    for (case, request) in [
        ("where it is", to(0, Some(&[1]))),
        ("no replicas", to(0, Some(&[]))),
        ("a replica twice", to(0, Some(&[1, 1]))),
        ("unknown broker", to(0, Some(&[1, 7]))),
        ("negative broker", to(0, Some(&[-1]))),
        ("cancel what is not moving", to(0, None)),
        ("unknown partition", to(2, Some(&[1]))),
        ("negative partition", to(-1, None)),
        ("good and bad", requests::reassign(&topic, &[(0, Some(&[7])), (1, Some(&[1]))])),
        ("no partitions", requests::reassign(&topic, &[])),
        ("unknown topic", requests::reassign("missing", &[(0, Some(&[1]))])),
        ("illegal name", requests::reassign("a b", &[(0, None)])),
        ("nothing", AlterPartitionReassignmentsRequest::default()),
    ] {
        side.check(case, &request);
        if side.version >= 1 {
            let fixed = request.with_allow_replication_factor_change(false);
            side.check(&format!("{case}, at the same count"), &fixed);
        }
    }
}

pub fn list(side: &mut Side) {
    let topic = side.topic("t", 1, &[]).name;
    let all = ListPartitionReassignmentsRequest::default().with_topics(None);
    side.check("all", &all);
    side.check("nothing", &all.with_topics(Some(Vec::new())));
    side.check("not moving", &requests::list_reassignments(&topic, &[0, 1, -1]));
    side.check("unknown topic", &requests::list_reassignments("missing", &[0]));
}

pub fn elect(side: &mut Side) {
    let topic = side.topic("t", 2, &[]).name;
    let kinds: &[i8] = if side.version >= 1 { &[0, 1, 9] } else { &[0] };
    for &kind in kinds {
        for (case, request) in [
            ("not needed", requests::elect_leaders(&topic, &[0, 1])),
            ("unknown partition", requests::elect_leaders(&topic, &[2])),
            ("no partitions", requests::elect_leaders(&topic, &[])),
            ("unknown topic", requests::elect_leaders("missing", &[0])),
            ("nothing", ElectLeadersRequest::default().with_topic_partitions(Some(Vec::new()))),
            ("all", ElectLeadersRequest::default().with_topic_partitions(None)),
        ] {
            let request = request.with_election_type(kind);
            side.check_part(&format!("{case}, of kind {kind}"), &request, |answer| {
                let results = &mut answer.replica_election_results;
                results.retain(|it| [&topic, "missing"].contains(&it.topic.as_str()));
            });
        }
    }
}

/// It changes the broker, so it is listed under a request that has one version, and runs once.
pub fn throttles(side: &mut Side) {
    side.version = i16::MAX;
    let with = |changes: &[ConfigChange]| requests::incremental_alter_configs(BROKER, "1", changes);
    let show = |side: &mut Side, case: &str| {
        side.settle();
        let rates = requests::describe_configs(BROKER, "1", &[SEND_RATE, TAKE_RATE]);
        side.check(case, &rates.with_include_synonyms(true));
    };
    show(side, "at first");
    side.check("set", &with(&[(SET, SEND_RATE, Some("1000")), (SET, TAKE_RATE, Some("2000"))]));
    for (case, request) in [
        ("validate only", with(&[(SET, SEND_RATE, Some("5"))]).with_validate_only(true)),
        ("negative", with(&[(SET, SEND_RATE, Some("-1"))])),
        ("not a number", with(&[(SET, SEND_RATE, Some("fast"))])),
        ("null", with(&[(SET, SEND_RATE, None)])),
        ("append", with(&[(APPEND, SEND_RATE, Some("1"))])),
        (
            "unknown broker",
            requests::incremental_alter_configs(BROKER, "7", &[(DELETE, SEND_RATE, None)]),
        ),
    ] {
        side.check(case, &request);
    }
    show(side, "after set");
    side.check("replace", &requests::alter_configs(BROKER, "1", &[(TAKE_RATE, Some("0"))]));
    show(side, "after replace");
    let as_the_tool_does = [SEND_RATE, TAKE_RATE, "replica.alter.log.dirs.io.max.bytes.per.second"];
    side.check("clear", &with(&as_the_tool_does.map(|name| (DELETE, name, None))));
    show(side, "after clear");
}
