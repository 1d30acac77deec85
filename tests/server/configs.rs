//! The configs of instances and groups.

use crate::support::configs::{GROUP, HEARTBEAT, SESSION, list_resources};
use crate::support::requests::{self, BROKER, DELETE, SET};
use crate::support::{Client, Server, consumers, wait_until};

/// The error's code and message.
fn set(client: &mut Client, kind: i8, name: &str, key: &str, value: &str) -> (i16, String) {
    let request = requests::incremental_alter_configs(kind, name, &[(SET, key, Some(value))]);
    let answer = client.ask(&request).responses.remove(0);
    (answer.error_code, answer.error_message.unwrap_or_default().to_string())
}

#[test]
fn broker_configs_show_the_file_over_the_defaults() {
    let file = "[topics]\npartitions = 4\nconfig = { 'retention.ms' = '5000' }\n\
        [groups]\ninitial_rebalance_delay = '2s'";
    let server = Server::start(file);
    let mut client = server.client();
    let mut sources = |key| {
        let request = requests::describe_configs(BROKER, "1", &[key]).with_include_synonyms(true);
        let config = client.ask(&request).results.remove(0).configs.remove(0);
        assert_eq!(config.value, config.synonyms[0].value);
        let shown = config
            .synonyms
            .iter()
            .map(|it| format!("{}:{}", it.source, it.value.as_ref().unwrap()));
        Vec::from_iter(shown).join(" ")
    };
    assert_eq!(sources("num.partitions"), "4:4 5:1");
    assert_eq!(sources("log.retention.ms"), "4:5000 5:604800000");
    assert_eq!(sources("group.initial.rebalance.delay.ms"), "4:2000 5:0");
    assert_eq!(sources("auto.create.topics.enable"), "5:true");
    assert_eq!(sources("advertised.listeners"), format!("4:clients://{}", server.address()));
}

#[test]
fn what_cannot_be_set_is_refused_by_name() {
    let server = Server::start("");
    for (kind, name, key, code) in [
        (BROKER, "1", "log.retention.ms", 42),
        (BROKER, "", "min.insync.replicas", 42),
        (GROUP, "group", "share.isolation.level", 40),
        (GROUP, "group", "no.such", 40),
    ] {
        let (found, message) = set(&mut server.client(), kind, name, key, "1");
        assert!(found == code && message.contains(key), "{key}: {found} {message}");
    }
    assert_eq!(set(&mut server.client(), GROUP, &"g".repeat(1025), HEARTBEAT, "100").0, 44);
}

#[test]
fn a_groups_configs_set_its_pace_and_outlast_a_crash() {
    let (mut server, group) = (Server::start(""), "a/b \u{e9}");
    let await_pace = |server: &Server, group, ms| {
        wait_until("the group's pace", || {
            server.client().ask(&consumers::join(group, "a", &[])).heartbeat_interval_ms == ms
        });
    };
    assert_eq!(set(&mut server.client(), GROUP, group, HEARTBEAT, "700").0, 0);
    assert_eq!(set(&mut server.client(), GROUP, group, SESSION, "7000").0, 0);
    await_pace(&server, group, 700);
    await_pace(&server, "other", 5000);

    server.kill();
    server.resume();
    await_pace(&server, group, 700);
    let mut client = server.client();
    let listed = client.ask(&list_resources(&[GROUP])).config_resources;
    assert_eq!(Vec::from_iter(listed.iter().map(|it| it.resource_name.as_str())), [group]);

    let deletions = [HEARTBEAT, SESSION].map(|key| (DELETE, key, None));
    client.ask(&requests::incremental_alter_configs(GROUP, group, &deletions));
    await_pace(&server, group, 5000);
    assert_eq!(client.ask(&list_resources(&[GROUP])).config_resources, []);
}
