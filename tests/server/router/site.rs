//! The site pool. A client's home shows in who owns the topics that it creates.

use kafka_protocol::messages::BrokerId;
use kafka_protocol::messages::create_topics_request::CreatableReplicaAssignment;

use super::*;
use crate::support::Site;

const SETTINGS: &str = "site.return_delay = '0s'\ntopics.partitions = 6";

fn add(site: &mut Site, id: i32, keys: &str) {
    let config = site.config(id) + &routed(format!("pool = 'site'\n{keys}"));
    site.instances.insert(id, Server::start(&config));
    site.await_members(site.instances.len());
}

/// The preferred owners of a topic, if they are all the same.
fn preferred(site: &Site, topic: &str) -> Option<i32> {
    let partitions = site.await_partitions(topic, "the topic", |_| true);
    let first = partitions[0].replica_nodes[0];
    partitions.iter().all(|it| it.replica_nodes[0] == first).then_some(first.0)
}

fn home_over(site: &Site, client: &mut Client) -> i32 {
    let name = format!("topic-{}", fastrand::u64(..));
    client.create(requests::new_topic(&name, 3, &[]).with_replication_factor(2));
    preferred(site, &name).expect("one preferred owner")
}

fn home(site: &Site, through: i32, client_id: &str) -> i32 {
    home_over(site, &mut site[through].client().named(client_id))
}

#[test]
#[ignore = "needs etcd"]
fn a_clients_topics_stay_with_the_instance_whose_filter_takes_it() {
    let mut site = Site::start(0, SETTINGS);
    add(&mut site, 1, "local_target_filter = 'one.*'");
    let (mut one, mut three) = (site[1].client().named("one"), site[1].client().named("three"));
    one.ask(&requests::metadata(&["early"]).with_allow_auto_topic_creation(true));
    assert!(sent_to(&mut three).is_some());
    add(&mut site, 2, "local_target_filter = 'two.*|one.*'");
    add(&mut site, 3, "local_target_filter = 'three.*'");

    // The controller gives the topic more replicas, and would even out its owners.
    site.await_in_sync("early", &[1, 2, 3]);
    one.ask(&requests::create_partitions("early", 9));
    site.await_partitions("early", "owners", |it| it.leader_id == 1 && it.replica_nodes[0] == 1);
    for through in 1..=3 {
        assert_eq!(["one", "two", "three"].map(|it| home(&site, through, it)), [1, 2, 3]);
    }
    assert_eq!(home_over(&site, &mut three), 3, "an open connection follows the pool");

    let on_two = CreatableReplicaAssignment::default().with_broker_ids(vec![BrokerId(2)]);
    let explicit = requests::new_topic("explicit", -1, &[]).with_replication_factor(-1);
    one.create(explicit.with_assignments(vec![on_two]));
    assert_eq!(preferred(&site, "explicit"), Some(2));

    one.ask(&requests::reassign("early", &[(0, Some(&[2, 1, 3]))]));
    one.ask(&requests::create_partitions("early", 10));
    let grown = one.ask(&requests::metadata(&["early"])).topics.remove(0).partitions;
    assert_eq!(grown[9].replica_nodes[0], 3, "a reassignment ends the preference");

    site[3].terminate();
    three.create(requests::new_topic("meanwhile", 3, &[]).with_replication_factor(2));
    site[3].resume();
    site.await_partitions("meanwhile", "its return", |it| it.leader_id == 3);
}

#[test]
#[ignore = "needs etcd"]
fn instances_agree_on_picks_that_depend_on_history_and_a_restart_moves_nobody() {
    for policy in ["round_robin", "least_connections"] {
        let mut site = Site::start(0, SETTINGS);
        // The harness's own client takes no turn.
        let keys = format!("policy = '{policy}'\nlocal_target_filter = 'test'");
        (1..=3).for_each(|id| add(&mut site, id, &keys));
        let names = ["a", "b", "c", "d", "e", "f"];
        // Each key's first connections reach all instances at once.
        let mut crowd: Vec<_> =
            names.iter().flat_map(|name| (1..=3).map(|id| site[id].client().named(name))).collect();
        crowd.iter_mut().for_each(|it| it.send(&requests::api_versions(), 3));
        crowd.iter_mut().for_each(|it| _ = it.receive::<ApiVersionsRequest>(3));
        let found: Vec<_> = crowd.iter_mut().map(|it| home_over(&site, it)).collect();
        assert!(found.chunks(3).all(|it| it == [it[0]; 3]), "{policy}: {found:?}");
        let shares = [1, 2, 3].map(|id| found.iter().filter(|it| **it == id).count() / 3);
        match policy {
            "round_robin" => assert_eq!(shares, [2; 3]),
            _ => assert!(!shares.contains(&0), "{shares:?}"),
        }

        let homes: Vec<_> = found.into_iter().step_by(3).collect();
        site[2].terminate();
        assert_eq!(names.map(|it| home(&site, 1, it)), *homes);
        site[2].resume();
        assert_eq!(names.map(|it| home(&site, 2, it)), *homes);
        assert_eq!(site[2].metric("sluicegate_router_cache_keys"), 6.0);
    }
}

#[test]
#[ignore = "needs etcd"]
fn a_home_expires_only_once_its_key_has_no_connection_anywhere() {
    let mut site = Site::start(0, SETTINGS);
    (1..=2).for_each(|id| add(&mut site, id, "policy = 'round_robin'\ncache.timeout = '1s'"));
    let is_cached =
        |key: &str| !site[1].http_get(&format!("/api/v1/route/{key}")).contains("policy");
    let mut staying = site[2].client().named("staying");
    assert!(sent_to(&mut staying).is_some() && port_for(&site[1], "leaving").is_some());
    assert!(is_cached("leaving"));
    wait_until("the later key to expire", || !is_cached("leaving"));
    assert!(is_cached("staying"));
}
