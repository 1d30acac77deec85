//! From one instance on the embedded store to three on etcd.

use kafka_protocol::messages::DescribeClusterRequest;

use super::BRISK;
use crate::support::{Batch, Server, Site, requests, wait_for};

#[test]
#[ignore = "needs etcd"]
fn an_instance_brings_everything_along_and_the_others_can_take_over() {
    let mut first = Server::start("");
    let mut client = first.client();
    let new = requests::new_topic("topic", 2, &[("retention.ms", "-1")]);
    let topic = client.create(new.with_replication_factor(-1));
    client.append(&topic, 1, &Batch::of(&["a", "b"]));
    let committed = client.call(&requests::offset_commit("group", "topic", 1, 1), 9);
    assert_eq!(committed.topics[0].partitions[0].error_code, 0);
    let cluster_id = client.ask(&DescribeClusterRequest::default()).cluster_id;
    first.terminate();

    let mut site = Site::start(0, BRISK);
    first.set_config(&site.config(1));
    first.resume();
    site.instances.insert(1, first);
    assert_eq!(site.read_values(&topic, 1), ["a", "b"]);
    site.add(2);
    site.add(3);
    site.await_in_sync("topic", &[1, 2, 3]);
    site.await_in_sync("__consumer_offsets", &[1, 2, 3]);
    site[1].kill();

    assert_eq!(site.read_values(&topic, 1), ["a", "b"]);
    assert_eq!(site.client().ask(&DescribeClusterRequest::default()).cluster_id, cluster_id);
    let described =
        site.client().ask(&requests::describe_configs(requests::TOPIC, "topic", &["retention.ms"]));
    assert_eq!(described.results[0].configs[0].value.as_deref(), Some("-1"));
    let offset = wait_for("the group's new coordinator", || {
        let ask = |id: i32| {
            site[id].client().call(&requests::offset_fetch("group", None, 8), 8).groups.remove(0)
        };
        let found = [2, 3].map(ask).into_iter().find(|group| group.error_code == 0)?;
        Some(found.topics[0].partitions[0].committed_offset)
    });
    assert_eq!(offset, 1);
}
