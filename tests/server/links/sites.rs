//! Failover between two sites of several instances.

use super::*;
use crate::support::{Line, Site};

const PARTITIONS: i32 = 3;

fn url(site: &Site) -> String {
    Vec::from_iter(site.instances.values().map(|it| it.address().to_string())).join(",")
}

fn link_to(site: &Site, primary: &Site, keys: &str) {
    for (id, instance) in &site.instances {
        instance.reload(&(site.config(*id) + &fanout_with(url(primary), "t", keys, ""))).unwrap();
    }
}

fn write_each(site: &Site, value: &str) {
    let topic = site.client().find_topic("t").unwrap();
    for partition in 0..PARTITIONS {
        let batch = Batch::of(&[value]).encode();
        let owner = || site[site.await_owner(&topic, partition)].client();
        wait_until("a write", || owner().produce(&topic, partition, batch.clone()).error_code == 0);
    }
}

#[track_caller]
fn wait_for_values(site: &Site, name: &str, expected: &[&str]) {
    let topic = wait_for("the topic", || site.client().find_topic(name));
    for partition in 0..PARTITIONS {
        wait_until("the records", || {
            let mut owner = site[site.await_owner(&topic, partition)].client();
            let batches = owner.try_read_batches(&topic, partition).unwrap_or_default();
            let values = batches.iter().flat_map(Batch::stored_records).map(|it| it.value.unwrap());
            values.eq(expected.iter().map(|it| it.as_bytes()))
        });
    }
}

#[test]
#[ignore = "needs etcd"]
fn every_replica_is_cut_and_the_failback_outlasts_the_loss_of_an_instance() {
    let [mut a, b] = [(); 2].map(|()| Site::start(3, "site.failure_timeout = '3s'"));
    link_to(&a, &b, "standby = true");
    link_to(&b, &a, "");
    a.create_topic("t", PARTITIONS, &[]);
    write_each(&a, "both");
    wait_for_values(&b, "t", &["both"]);
    assert_eq!(link_json(&b[2], "verify all")["batches"], PARTITIONS);
    link(&b[1], "pause").unwrap();
    write_each(&a, "only on a");
    link(&b[3], "promote all --force").unwrap();
    write_each(&b, "on b");

    let reversed = link_json(&a[2], "reverse all");
    let aside = reversed["topics"][0]["set_aside_as"].as_str().unwrap();
    wait_for_values(&a, aside, &["only on a"]);
    a.await_in_sync("t", &[1, 2, 3]);
    a[1].kill();
    a.await_in_sync("t", &[2, 3]);
    link(&a[3], "promote all").unwrap();
    write_each(&a, "back on a");
    for site in [&a, &b] {
        wait_for_values(site, "t", &["both", "on b", "back on a"]);
    }
}

#[test]
#[ignore = "needs etcd"]
fn a_mirrors_owner_that_may_have_been_deposed_does_not_say_where_an_epoch_ends() {
    let (primary, topic) = primary_with_topic();
    let mut site = Site::start(1, "site.failure_timeout = '3s'");
    site[1].reload(&(site.config(1) + &fanout(primary.address(), "t"))).unwrap();
    let mirror = wait_for_copy(&primary, &site[1], &topic, 0);
    let mut client = site.client();
    let mut end = || {
        let answer = client.ask(&requests::offset_for_leader_epoch(&mirror, 0, 0));
        let answer = &answer.topics[0].partitions[0];
        (answer.error_code, answer.end_offset)
    };
    assert_eq!(end(), (0, 1));
    site.etcd.kill();
    assert_eq!(end(), (ResponseError::NotLeaderOrFollower.code(), -1));
    assert_eq!(site.client().fetch(&mirror, 0, 0).high_watermark, 1);
}

#[test]
#[ignore = "needs etcd"]
fn an_instance_that_is_cut_off_has_no_mirror_stopped_deleted_or_promoted() {
    let (mut site, line) = (Site::start(3, "site.failure_timeout = '3s'"), Line::open());
    let etcd = site.etcd.url().replace("http://", "");
    line.lead_to(etcd.parse().unwrap());
    let by_line = site.config(1).replace(&etcd, &line.address.to_string());
    site[1].restart_with(&by_line);
    site.await_members(3);
    let topic = site.create_on("t", &[1, 2], &[("min.insync.replicas", "1")]);
    site.append(&topic, 0, &Batch::of(&["first"]));
    line.set_silent(true);
    let write_on_2 = |site: &Site, value| {
        let batch = Batch::of(&[value]).encode();
        wait_until("a write", || {
            site[2].client().produce(&topic, 0, batch.clone()).error_code == 0
        });
    };
    write_on_2(&site, "second");
    site[2].client().create_topic("new", 1, &[]);
    let secondary = Server::start(&fanout(site[2].address(), "*"));
    wait_for_same(&site[2], &secondary, "t");
    let mirror = secondary.client().find_topic("t");
    wait_for("the new mirror", || secondary.client().find_topic("new"));

    [2, 3].into_iter().for_each(|id| site[id].kill());
    site[1].wait_for_log("out of touch with etcd");
    let (keys, link_keys) =
        ("delete_when_lost = true\nreconnect_timeout = '0s'", "delete_with_source = true");
    secondary.reload(&fanout_with(site[1].address(), "*", keys, link_keys)).unwrap();
    wait_until("the reason", || link(&secondary, "status").unwrap().contains("an older epoch"));
    check_refused(&secondary, "promote all --topic new", "is not being copied");
    assert!(secondary.client().find_topic("new").is_some());

    site[1].kill();
    wait_until("the loss to be acted on", || secondary.client().find_topic("new").is_none());
    site[2].resume();
    secondary.reload(&fanout(site[2].address(), "*")).unwrap();
    write_on_2(&site, "third");
    wait_for_same(&site[2], &secondary, "t");
    assert_eq!(secondary.client().find_topic("t"), mirror);
}
