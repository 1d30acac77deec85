//! The admin requests, where it takes several instances to show what they do.

use kafka_protocol::ResponseError as E;
use kafka_protocol::messages::*;

use crate::support::requests::{self, BROKER, SET, TAKE_RATE, TOPIC};
use crate::support::{Batch, Site, wait_until};

const NO_RETURN: &str = "site.failure_timeout = '2s'\nsite.return_delay = '1h'";

fn ids(brokers: &[BrokerId]) -> Vec<i32> {
    brokers.iter().map(|id| id.0).collect()
}

fn elect(site: &Site, topic: &str, kind: i8) -> i16 {
    let answer = site.client().ask(&requests::elect_leaders(topic, &[0]).with_election_type(kind));
    answer.replica_election_results[0].partition_result[0].error_code
}

#[test]
#[ignore = "needs etcd"]
fn every_instance_describes_the_same_site() {
    let mut site = Site::start(3, NO_RETURN);
    site.await_in_sync("__consumer_offsets", &[1, 2, 3]);
    for round in 0..10 {
        let name = site.create_topic(&format!("fresh{round}"), 1, &[]).name;
        let request = requests::metadata(&[&name]).with_allow_auto_topic_creation(false);
        assert_eq!(site[3].client().ask(&request).topics[0].error_code, 0);
    }
    let described = requests::describe_configs(TOPIC, "fresh0", &["min.insync.replicas"]);
    assert_eq!(site[2].client().ask(&described).results[0].configs[0].value.as_deref(), Some("2"));

    site.create_on("lonely", &[1], &[]);
    site[1].terminate();
    let lonely = site.await_partitions("lonely", "no owner", |it| it.leader_id == -1).remove(0);
    assert_eq!(
        (lonely.error_code, ids(&lonely.offline_replicas)),
        (E::LeaderNotAvailable.code(), vec![1])
    );
    let described = site[3].client().ask(&requests::describe_topic_partitions(&["lonely"]));
    assert_eq!(described.topics[0].partitions[0].eligible_leader_replicas, Some(vec![BrokerId(1)]));

    for id in [2, 3] {
        let mut client = site[id].client();
        let cluster =
            client.ask(&DescribeClusterRequest::default().with_include_fenced_brokers(true));
        assert_eq!(
            Vec::from_iter(cluster.brokers.iter().map(|it| it.is_fenced)),
            [true, false, false]
        );
        assert_ne!(cluster.controller_id, 1);
        wait_until("the group's coordinator to take a commit", || {
            let found = client.call(&requests::find_coordinator("group", 3), 3);
            found.error_code == 0 && found.node_id != 1 && {
                assert_eq!(found.port, i32::from(site[found.node_id.0].address().port()));
                let commit = requests::offset_commit("group", "fresh0", 0, 1);
                site[found.node_id.0].client().ask(&commit).topics[0].partitions[0].error_code == 0
            }
        });
    }

    site.etcd.kill();
    let answer =
        site[2].client().ask(&requests::metadata(&["new"]).with_allow_auto_topic_creation(true));
    assert_eq!(answer.topics[0].error_code, E::LeaderNotAvailable.code());
}

#[test]
#[ignore = "needs etcd"]
fn a_move_is_listed_cancelled_and_made() {
    let site = Site::start(3, NO_RETURN);
    let topic = site.create_on("topic", &[1], &[]);
    site.append(&topic, 0, &Batch::of(&["a"]));
    let reassign = |to: Option<&[i32]>, may_change_count| {
        let request = requests::reassign("topic", &[(0, to)]);
        let request = request.with_allow_replication_factor_change(may_change_count);
        site[2].client().ask(&request).responses[0].partitions[0].error_code
    };
    let moves = || site[3].client().ask(&requests::list_reassignments("topic", &[0])).topics;
    let halt = requests::incremental_alter_configs(BROKER, "3", &[(SET, TAKE_RATE, Some("0"))]);
    assert_eq!(site[3].client().ask(&halt).responses[0].error_code, 0);

    assert_eq!(reassign(Some(&[3, 2]), false), E::InvalidReplicationFactor.code());
    assert_eq!(reassign(Some(&[3]), false), 0);
    let listed = moves().remove(0).partitions.remove(0);
    let lists = [&listed.replicas, &listed.adding_replicas, &listed.removing_replicas];
    assert_eq!(lists.map(|it| ids(it)), [vec![3, 1], vec![3], vec![1]]);

    assert_eq!(reassign(None, true), 0);
    assert_eq!((moves(), reassign(None, true)), (vec![], E::NoReassignmentInProgress.code()));

    assert_eq!(reassign(Some(&[2]), true), 0);
    site.await_partitions("topic", "the move", |it| ids(&it.replica_nodes) == [2]);
    assert_eq!(site.read_values(&topic, 0), ["a"]);
}

#[test]
#[ignore = "needs etcd"]
fn a_short_topic_keeps_the_replicas_that_it_was_assigned() {
    let mut site = Site::start(1, NO_RETURN);
    site.create_topic("assigned", 1, &[]);
    site.client().ask(&requests::reassign("assigned", &[(0, Some(&[1]))]));
    site.create_topic("left", 1, &[]);
    site.add(2);
    site.await_in_sync("left", &[1, 2]);
    assert_eq!(ids(&site.await_in_sync("assigned", &[1])[0].replica_nodes), [1]);
}

#[test]
#[ignore = "needs etcd"]
fn elections_prefer_the_first_replica_and_lose_records_only_when_asked() {
    let mut site = Site::start(3, NO_RETURN);
    let topic = site.create_on("topic", &[2, 3], &[("min.insync.replicas", "1")]);
    site.append(&topic, 0, &Batch::of(&["a"]));
    site[2].terminate();
    assert_eq!(elect(&site, "topic", 0), E::PreferredLeaderNotAvailable.code());
    site[2].resume();
    assert_eq!(site.await_in_sync("topic", &[2, 3])[0].leader_id, 3);
    assert_eq!(
        (elect(&site, "topic", 0), elect(&site, "topic", 1)),
        (0, E::ElectionNotNeeded.code())
    );
    site.await_partitions("topic", "the preferred owner", |it| it.leader_id == 2);

    site[3].terminate();
    site.append(&topic, 0, &Batch::of(&["lost"]));
    site[2].terminate();
    assert_eq!(elect(&site, "topic", 1), E::EligibleLeadersNotAvailable.code());
    site[3].resume();
    let all = ElectLeadersRequest::default().with_election_type(1).with_topic_partitions(None);
    let results = site.client().ask(&all).replica_election_results;
    let result = results.iter().find(|it| it.topic.as_str() == "topic").unwrap();
    assert_eq!(result.partition_result[0].error_code, 0);
    assert_eq!(site.read_values(&topic, 0), ["a"]);
}
