//! Transactions whose coordinator and partitions are on different instances, some of which die.

use kafka_protocol::ResponseError;

use super::BRISK;
use crate::support::transactions::{Producer, init};
use crate::support::{Batch, Site, Topic, requests, wait_for, wait_until};

/// An open transaction that instance 1 coordinates, with a record on a partition of each instance.
fn open_transaction() -> (Site, Vec<Topic>, Producer) {
    let site = Site::start(3, BRISK);
    let replicas = [[1, 2, 3], [2, 3, 1], [3, 1, 2]];
    let topics: Vec<_> =
        replicas.iter().map(|it| site.create_on(&format!("on-{}", it[0]), it, &[])).collect();
    let mut client = site[1].client();
    let name =
        (0..).map(|n| format!("writer-{n}")).find(|it| client.coordinator_of(it) == 1).unwrap();
    site.await_in_sync("__transaction_state", &[1, 2, 3]);
    let producer = client.take_id(&init(&name));
    for (topic, owner) in topics.iter().zip(1..) {
        let answer =
            site[owner].client().ask(&producer.produce(topic, 0, 0, Batch::of(&["value"])));
        assert_eq!(answer.responses[0].partition_responses[0].error_code, 0);
    }
    (site, topics, producer)
}

fn await_everywhere(site: &Site, topics: &[Topic], values: &[&str]) {
    for topic in topics {
        let mut client = site[site.await_owner(topic, 0)].client();
        wait_until("the marker", || client.stable_end(topic, 0) >= 2);
        assert_eq!(client.read_committed(topic, 0), values);
    }
}

#[test]
#[ignore = "needs etcd"]
fn a_commit_reaches_a_partition_whose_owner_died_before_its_marker() {
    let (mut site, topics, producer) = open_transaction();
    site[2].kill();
    assert_eq!(site[1].client().ask(&producer.end(true)).error_code, 0);
    await_everywhere(&site, &topics, &["value"]);
    site[1].client().await_state(&producer.name, "CompleteCommit");
}

#[test]
#[ignore = "needs etcd"]
fn a_commit_is_finished_by_the_next_coordinator() {
    let (mut site, mut topics, producer) = open_transaction();
    // While its only replica is away, this partition keeps the commit from completing.
    topics.push(site.create_on("alone", &[3], &[]));
    site[3].client().ask(&producer.produce(&topics[3], 0, 0, Batch::of(&["value"])));
    site[3].terminate();
    assert_eq!(site[1].client().ask(&producer.end(true)).error_code, 0);
    site[1].client().await_state(&producer.name, "PrepareCommit");
    site[1].kill();
    site[3].resume();
    await_everywhere(&site, &topics, &["value"]);

    let retried = wait_for("the new coordinator", || {
        let answers = [2, 3].map(|id| site[id].client().ask(&producer.end(true)));
        answers.into_iter().find(|it| it.error_code == 0)
    });
    assert_eq!(retried.producer_epoch, producer.epoch + 1);
}

#[test]
#[ignore = "needs etcd"]
fn a_new_producer_fences_the_old_on_every_instance_and_drops_its_offsets() {
    let (site, topics, old) = open_transaction();
    let mut asked = site.client();
    let mut on_two = |it: &String| asked.call(&requests::find_coordinator(it, 3), 3).node_id == 2;
    site.await_in_sync("__consumer_offsets", &[1, 2, 3]);
    let group = (0..200).map(|n| format!("g{n}")).find(&mut on_two).unwrap_or("g".into());
    let coordinator = site.client().call(&requests::find_coordinator(&group, 3), 3).node_id.0;
    let committed = site[coordinator].client().ask(&old.commit_offset(&group, "on-1", 0, 1));
    assert_eq!(committed.topics[0].partitions[0].error_code, 0);

    site[1].client().take_id(&init(&old.name));
    await_everywhere(&site, &topics, &[]);
    let late = site[3].client().ask(&old.produce(&topics[2], 0, 1, Batch::of(&["late"])));
    let fenced = ResponseError::InvalidProducerEpoch.code();
    assert_eq!(late.responses[0].partition_responses[0].error_code, fenced);
    let fetch = requests::offset_fetch(&group, Some(("on-1", &[0])), 7).with_require_stable(true);
    let found = site[coordinator].client().call(&fetch, 7).topics.remove(0).partitions.remove(0);
    assert_eq!((found.error_code, found.committed_offset), (0, -1));
}
