//! CreateTopics, DeleteTopics and CreatePartitions.

use kafka_protocol::messages::create_partitions_request::CreatePartitionsAssignment;
use kafka_protocol::messages::create_topics_request::{CreatableReplicaAssignment, CreatableTopic};
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::*;

use crate::side::Side;
use crate::support::requests::{self, create_topics, new_topic};
use crate::support::{Topic, text};

fn brokers(ids: &[i32]) -> Vec<BrokerId> {
    ids.iter().copied().map(BrokerId).collect()
}

fn assigned(name: &str, partitions: &[(i32, &[i32])]) -> CreatableTopic {
    let assignment = |(index, ids): &(i32, &[i32])| {
        CreatableReplicaAssignment::default()
            .with_partition_index(*index)
            .with_broker_ids(brokers(ids))
    };
    new_topic(name, -1, &[])
        .with_replication_factor(-1)
        .with_assignments(partitions.iter().map(assignment).collect())
}

/// Compares what Metadata shows once the changes have taken effect.
fn show(side: &mut Side, case: &str, names: &[&str]) {
    side.settle();
    let version = std::mem::replace(&mut side.version, i16::MAX);
    side.check(case, &requests::metadata(names));
    side.version = version;
}

pub fn create(side: &mut Side) {
    let [plain, defaults, placed, dry, bad, dotted, twin, good] =
        ["plain", "defaults", "placed", "dry", "bad", "a.b", "a_b", "good"]
            .map(|name| side.name(name));
    let mut null_config = new_topic(&bad, 1, &[("retention.ms", "")]);
    null_config.configs[0].value = None;
    for (case, topic) in [
        ("plain", new_topic(&plain, 2, &[("retention.ms", "1000"), ("cleanup.policy", "compact")])),
        ("existing", new_topic(&plain, 2, &[])),
        ("defaults", new_topic(&defaults, -1, &[]).with_replication_factor(-1)),
        ("assigned", assigned(&placed, &[(1, &[1]), (0, &[1])])),
        ("dotted", new_topic(&dotted, 1, &[])),
        ("colliding", new_topic(&twin, 1, &[])),
        ("no partitions", new_topic(&bad, 0, &[])),
        ("negative partitions", new_topic(&bad, -2, &[])),
        ("too many partitions", new_topic(&bad, i32::MAX, &[])),
        ("no replicas", new_topic(&bad, 1, &[]).with_replication_factor(0)),
        ("negative replicas", new_topic(&bad, 1, &[]).with_replication_factor(-2)),
        ("too many replicas", new_topic(&bad, 1, &[]).with_replication_factor(2)),
        ("assigned and counted", assigned(&bad, &[(0, &[1])]).with_num_partitions(1)),
        ("assigned and replicated", assigned(&bad, &[(0, &[1])]).with_replication_factor(1)),
        ("assigned to an unknown broker", assigned(&bad, &[(0, &[7])])),
        ("assigned to nobody", assigned(&bad, &[(0, &[])])),
        ("assigned to a broker twice", assigned(&bad, &[(0, &[1, 1])])),
        ("assigned twice", assigned(&bad, &[(0, &[1]), (0, &[1])])),
        ("assigned with a gap", assigned(&bad, &[(0, &[1]), (2, &[1])])),
        ("unknown config", new_topic(&bad, 1, &[("no.such", "1")])),
        ("bad config", new_topic(&bad, 1, &[("retention.ms", "soon")])),
        ("null config", null_config),
        ("empty name", new_topic("", 1, &[])),
        ("dots", new_topic("..", 1, &[])),
        ("illegal name", new_topic("a/b", 1, &[])),
        ("long name", new_topic(&"x".repeat(250), 1, &[])),
        ("internal name", new_topic("__consumer_offsets", 1, &[])),
    ] {
        side.check(case, &create_topics([topic]));
    }
    side.check("validate only", &create_topics([new_topic(&dry, 3, &[])]).with_validate_only(true));
    side.check(
        "validate an existing one",
        &create_topics([new_topic(&plain, 1, &[])]).with_validate_only(true),
    );
    side.check(
        "a name twice beside a good one",
        &create_topics([&bad, &good, &bad].map(|name| new_topic(name, 1, &[]))),
    );
    side.check("nothing", &create_topics([]));
    show(side, "created", &[&plain, &defaults, &placed, &dry, &bad, &twin, &good]);
}

pub fn delete(side: &mut Side) {
    let version = side.version;
    let [gone, kept] = ["gone", "kept"].map(|name| side.topic(name, 1, &[]));
    side.client.append(&gone, 0, &side.batch(&["a"]));
    for (case, names) in [
        ("one known and one unknown", &[&gone.name, "missing"][..]),
        ("again", &[&gone.name]),
        ("a name twice", &[&kept.name, &kept.name]),
        ("illegal names", &["", "a b"]),
        ("nothing", &[]),
    ] {
        side.check(case, &requests::delete_topics(names, version));
    }
    if version >= 6 {
        delete_by_id(side, &kept);
    }
    show(side, "deleted", &[&gone.name, &kept.name]);
    let reborn = side.topic("gone", 1, &[]);
    side.version = i16::MAX;
    side.check("the name's next topic", &requests::fetch(&reborn, 0, 0));
    side.check("fetch by the old id", &requests::fetch(&gone, 0, 0));
    side.check("produce by the old id", &requests::produce(&gone, 0, side.batch(&["a"]).encode()));
}

fn delete_by_id(side: &mut Side, kept: &Topic) {
    let doomed = side.topic("doomed", 1, &[]);
    let by_id = |id| DeleteTopicState::default().with_name(None).with_topic_id(id);
    let by_name = DeleteTopicState::default().with_name(Some(text(&kept.name)));
    for (case, topics) in [
        ("by id", vec![by_id(doomed.id)]),
        ("by unknown id", vec![by_id(Topic::missing().id)]),
        ("an id twice", vec![by_id(kept.id), by_id(kept.id)]),
        ("by name and id at once", vec![by_name.clone().with_topic_id(kept.id)]),
        ("by name and again by id", vec![by_name, by_id(kept.id)]),
        ("by neither", vec![by_id(uuid::Uuid::nil())]),
    ] {
        side.check(case, &requests::delete_topics(&[], 6).with_topics(topics));
    }
}

pub fn grow(side: &mut Side) {
    let topic = side.topic("t", 2, &[]);
    let to = |count| requests::create_partitions(&topic.name, count);
    let placed = |count, assignments: &[&[i32]]| {
        let mut request = to(count);
        let assignment =
            |ids: &&[i32]| CreatePartitionsAssignment::default().with_broker_ids(brokers(ids));
        request.topics[0].assignments = Some(assignments.iter().map(assignment).collect());
        request
    };
    for (case, request) in [
        ("more", to(3)),
        ("as many", to(3)),
        ("fewer", to(1)),
        ("negative", to(-1)),
        ("validate only", to(9).with_validate_only(true)),
        ("assigned", placed(4, &[&[1]])),
        ("too few assignments", placed(6, &[&[1]])),
        ("no assignments", placed(5, &[])),
        ("unknown broker", placed(5, &[&[7]])),
        ("a broker twice", placed(5, &[&[1, 1]])),
        ("nobody", placed(5, &[&[]])),
        ("a topic twice", to(5).with_topics([to(5).topics, to(6).topics].concat())),
        ("unknown topic", requests::create_partitions("missing", 2)),
        ("nothing", to(5).with_topics(Vec::new())),
    ] {
        side.check(case, &request);
    }
    show(side, "grown", &[&topic.name]);
    side.check(
        "produce to a new partition",
        &requests::produce(&topic, 3, side.batch(&["a"]).encode()),
    );
}
