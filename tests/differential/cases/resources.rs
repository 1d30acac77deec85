//! What has configs besides topics, and features and quotas.

use kafka_protocol::messages::describe_configs_response::DescribeConfigsResourceResult;
use kafka_protocol::messages::*;

use crate::side::Side;
use crate::support::configs::{
    GROUP, HEARTBEAT, SESSION, alter_quota, describe_quotas, list_resources, update_features,
};
use crate::support::requests::{APPEND, BROKER, ConfigChange, DELETE, SET, TOPIC};
use crate::support::requests::{alter_configs, describe_configs, incremental_alter_configs};
use crate::support::{consumers, wait_until};

const BROKER_LOGGER: i8 = 8;
const CLIENT_METRICS: i8 = 16;

/// Every broker config that Sluicegate describes is one of Kafka's, with the same type.
pub fn broker_names(side: &mut Side) {
    side.check_part("all", &describe_configs(BROKER, "1", &[]), |answer| {
        let configs = &mut answer.results[0].configs;
        // Another scenario sets and deletes these meanwhile.
        configs.retain(|config| !config.name.ends_with(".throttled.rate"));
        for config in configs {
            let bare = DescribeConfigsResourceResult::default().with_name(config.name.clone());
            *config = bare.with_config_type(config.config_type);
        }
    });
}

pub fn groups(side: &mut Side) {
    let group = side.name("a/b");
    let with = |changes: &[ConfigChange]| incremental_alter_configs(GROUP, &group, changes);
    let show = |side: &mut Side, case: &str| {
        side.settle();
        let request = describe_configs(GROUP, &group, &[HEARTBEAT, SESSION]);
        // The defaults are whatever the server under comparison was started with.
        side.check_part(case, &request.with_include_synonyms(true), |answer| {
            let configs = answer.results[0].configs.iter_mut();
            for config in configs.filter(|config| config.config_source == 5) {
                (config.value, config.synonyms[0].value) = (None, None);
            }
        });
    };
    show(side, "at first");
    side.check("set", &with(&[(SET, HEARTBEAT, Some("6000")), (SET, SESSION, Some(" 50000"))]));
    for (case, change) in [
        ("validate only", (SET, SESSION, Some("55000"))),
        ("slow heartbeats", (SET, HEARTBEAT, Some("20000"))),
        ("for share groups", (SET, "share.auto.offset.reset", Some("earliest"))),
    ] {
        side.check(case, &with(&[change]).with_validate_only(true));
    }
    for (case, change) in [
        ("short session", (SET, SESSION, Some("1"))),
        ("long session", (SET, SESSION, Some("2147483647"))),
        ("heartbeat as long as the session", (SET, HEARTBEAT, Some("50000"))),
        ("zero", (SET, HEARTBEAT, Some("0"))),
        ("not a number", (SET, HEARTBEAT, Some("soon"))),
        ("null", (SET, HEARTBEAT, None)),
        ("append", (APPEND, HEARTBEAT, Some("1"))),
        ("unknown key", (SET, "retention.ms", Some("1"))),
        ("delete an unknown key", (DELETE, "no.such", None)),
    ] {
        side.check(case, &with(&[change]));
    }
    side.check("no name", &incremental_alter_configs(GROUP, "", &[(DELETE, SESSION, None)]));
    side.check("no name", &describe_configs(GROUP, "", &[]));
    show(side, "after the refusals");
    side.check("all", &describe_configs(GROUP, &group, &[]));
    side.check_part("a member's pace", &consumers::join(&group, "a", &[]), |answer| {
        let interval = answer.heartbeat_interval_ms;
        *answer = ConsumerGroupHeartbeatResponse::default().with_heartbeat_interval_ms(interval);
    });

    side.check("replace", &alter_configs(GROUP, &group, &[(SESSION, Some("60000"))]));
    show(side, "replaced");
    side.check("delete", &with(&[(DELETE, SESSION, None)]));
    show(side, "deleted");
}

pub fn list(side: &mut Side) {
    let (topic, group) = (side.topic("t", 1, &[]).name, side.name("g"));
    side.client.ask(&alter_configs(GROUP, &group, &[(SESSION, Some("50000"))]));
    side.settle();
    let ours = |answer: &mut ListConfigResourcesResponse| {
        let resources = &mut answer.config_resources;
        resources.retain(|it| [&topic, &group, "1"].contains(&it.resource_name.as_str()));
        resources.sort_by_key(|it| it.resource_type);
    };
    side.check_part("all", &list_resources(&[]), ours);
    if side.version >= 1 {
        for kind in [TOPIC, BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP, 0, 99] {
            side.check_part(&format!("type {kind}"), &list_resources(&[kind]), ours);
        }
        side.check_part("a type twice", &list_resources(&[TOPIC, GROUP, TOPIC]), ours);
        side.check_part("good and bad types", &list_resources(&[TOPIC, 99]), ours);
    }
    side.client.ask(&alter_configs(GROUP, &group, &[]));
}

/// Nothing here changes a level, which would disturb the other scenarios.
pub fn features(side: &mut Side) {
    let in_force = ("group.version", 1);
    for (case, levels) in [
        ("nothing", &[][..]),
        ("the level in force", &[in_force]),
        ("too high", &[("metadata.version", 999)]),
        ("negative", &[("group.version", -1)]),
        ("lower, as an upgrade", &[("group.version", 0)]),
        ("unknown", &[("no.such", 1)]),
        ("good and bad", &[in_force, ("no.such", 1)]),
    ] {
        side.check(case, &update_features(levels));
    }
    if side.version >= 1 {
        for (case, level, update_type) in
            [("down to the same", 1, 2), ("unknown type", 1, 9), ("another level", 0, 2)]
        {
            let mut request = update_features(&[("group.version", level)]).with_validate_only(true);
            request.feature_updates[0].upgrade_type = update_type;
            side.check(case, &request);
        }
    }
}

pub fn quotas(side: &mut Side) {
    let (exact, default, any) = (0, 1, 2);
    for (case, filter) in [
        ("a user's clients", &[("user", exact, Some("a")), ("client-id", any, None)][..]),
        ("the default address", &[("ip", default, None)]),
        ("a user's address", &[("user", any, None), ("ip", any, None)]),
        ("a type twice", &[("user", any, None), ("user", default, None)]),
        ("no type", &[("", any, None)]),
        ("unknown type", &[("topic", any, None)]),
        ("no name", &[("user", exact, None)]),
        ("a needless name", &[("user", any, Some("a"))]),
        ("unknown match", &[("user", 9, None)]),
    ] {
        side.check(case, &describe_quotas(filter));
    }
}

pub fn set_quotas(side: &mut Side) {
    const RATE: &str = "producer_byte_rate";
    let name = side.name("user");
    let (user, each_client) = (("user", Some(name.as_str())), ("client-id", None));
    for (case, entity, ops) in [
        ("nobody", &[][..], &[(RATE, Some(1.0))][..]),
        ("unknown type", &[("topic", Some("t"))], &[(RATE, Some(1.0))]),
        ("unknown key", &[user], &[("speed", Some(1.0))]),
        ("zero", &[user], &[(RATE, Some(0.0))]),
        ("a fraction", &[user], &[(RATE, Some(1.5))]),
        ("a key twice", &[user], &[(RATE, Some(1.0)), (RATE, None)]),
        ("remove what is not set", &[user], &[(RATE, None)]),
        ("a user", &[user], &[(RATE, Some(1e6))]),
        ("its clients", &[user, each_client], &[("consumer_byte_rate", Some(2e6))]),
    ] {
        side.check(case, &alter_quota(entity, ops));
    }
    let own = describe_quotas(&[("user", 0, Some(&name))]);
    wait_until("both quotas", || side.client.ask(&own).entries.unwrap().len() == 2);
    side.check("strictly", &own.with_strict(true));
    side.check("by default", &describe_quotas(&[("user", 0, Some(&name)), ("client-id", 1, None)]));
}
