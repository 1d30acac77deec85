//! Records that the target refuses, that retention takes, and that overflow a queue.

use kafka_protocol::ResponseError;
use serde_json::json;

use super::*;
use crate::support::acls::{ALTER, Acl, CLUSTER, CREATE, GROUP, READ, TOPIC, TRANSACTION, WRITE};
use crate::support::batch::CONTROL;
use crate::support::requests;

fn rule(policy: &str) -> String {
    format!(
        "[[flow.queue]]\nfilter = '*'\nforward = 'up'\nmax_client_queue = 3\noverflow_policy = '{policy}'"
    )
}

#[test]
fn a_record_that_is_too_large_stops_its_partition_alone_until_it_is_skipped() {
    let hub = Server::start("");
    hub.client().create_topic("t", 2, &[("max.message.bytes", "1000")]);
    let mut edge = Server::start(&forward(hub.address(), ""));
    let topic = edge.client().create_topic("t", 2, &[]);
    let (small, large) = ("s".repeat(300), "L".repeat(2000));
    assert!(command(&edge, "skip").unwrap_err().contains("no such partition has stopped"));
    write(&edge, &topic, &[&small, &small, &small, &small, &small, &large, "after"]);
    wait_for_status(&edge, "/state", "stopped");
    edge.client().append(&topic, 1, &Batch::of(&["other"]));
    wait_until("the other partition", || read(&hub, "t", 1) == ["other"]);
    assert_eq!(read(&hub, "t", 0), [small.as_str(); 5]);
    let stop = "t-0 has stopped at offset 5: the target answers Produce with MessageTooLarge";
    assert!(command(&edge, "status").unwrap().contains(stop));
    assert_eq!(edge.logged(stop).len(), 1);

    assert!(command(&edge, "skip up --topic t --partition 1").is_err());
    let asked = command(&edge, "skip up").unwrap_err();
    assert!(asked.contains(stop) && asked.contains("nothing has changed"), "{asked}");
    assert!(
        command(&edge, "status --wait 0s").unwrap_err().contains("not everything has been sent")
    );
    assert!(
        command(&edge, "skip up --yes")
            .unwrap()
            .starts_with("Forward up has skipped offset 5 of t-0")
    );
    edge.wait_for_log("forward up skips offset 5 of t-0");
    command(&edge, "status up --wait 60s").unwrap();
    assert_eq!(read(&hub, "t", 0).last().unwrap(), "after");
    edge.kill();
    edge.resume();
    wait_for_values(&hub, "t", &[&small, &small, &small, &small, &small, "after"]);
    assert_eq!(status(&edge)["total"]["skipped"], 1);
}

#[test]
fn each_right_that_the_manual_lists_is_needed_and_they_are_enough() {
    let mut hub = Server::start("security.authorize = true\nsecurity.super_users = ['ANONYMOUS']");
    let own = |operation, kind| {
        Acl::allow("ANONYMOUS", operation, (kind, "sluicegate-forward.")).prefixed()
    };
    let on_topic = |operation| Acl::allow("ANONYMOUS", operation, (TOPIC, "t"));
    hub.client().create_acls(&[Acl::allow("ANONYMOUS", ALTER, CLUSTER)]);
    hub.restart_with("security.authorize = true");
    let edge = Server::start(&forward(hub.address(), ""));
    write(&edge, &edge.client().create_topic("t", 1, &[]), &["a"]);
    for (complaint, right) in [
        ("FindCoordinator with TransactionalIdAuthorizationFailed", own(WRITE, TRANSACTION)),
        (
            "t-0 has stopped at offset 0: the target answers Metadata with TopicAuthorizationFailed",
            on_topic(WRITE),
        ),
        (
            "t-0 has stopped at offset 0: the target answers CreateTopics with TopicAuthorizationFailed",
            on_topic(CREATE),
        ),
        ("FindCoordinator with GroupAuthorizationFailed", own(READ, GROUP)),
        (
            "t-0 has stopped at offset 0: the target answers TxnOffsetCommit with TopicAuthorizationFailed",
            on_topic(READ),
        ),
    ] {
        wait_until(complaint, || command(&edge, "status").unwrap().contains(complaint));
        hub.client().create_acls(&[right]);
        command(&edge, "resume").unwrap();
    }
    wait_for_values(&hub, "t", &["a"]);
}

#[test]
fn what_is_deleted_before_it_is_sent_is_counted_for_good() {
    let (mut edge, topic, hub) = pair("");
    command(&edge, "pause").unwrap();
    write(&edge, &topic, &["a", "b", "c"]);
    wait_for_status(&edge, "/total/lag", 3);
    edge.client().ask(&requests::delete_records(&topic, 0, 2));
    edge.wait_for_log("2 records of t-0 were deleted before they were sent");
    edge.terminate();
    edge.resume();
    command(&edge, "resume").unwrap();
    wait_for_values(&hub, "t", &["c"]);
    wait_for_status(
        &edge,
        "/total",
        json!({ "lag": 0, "seconds_left": null, "lost": 2, "dropped": 0, "skipped": 0 }),
    );
}

#[test]
fn a_full_queue_holds_producers_back_until_the_target_returns() {
    let (mut edge, topic, mut hub) = pair(&rule("reject_message"));
    write(&edge, &topic, &["a"]);
    wait_for_quiet(&edge, &["t"]);
    hub.kill();
    write(&edge, &topic, &["b", "c", "d"]);
    edge.terminate();
    edge.resume();
    let refusal = edge.client().produce(&topic, 0, Batch::of(&["e"]).encode());
    assert_eq!(refusal.error_code, ResponseError::NotEnoughReplicas.code());
    assert!(refusal.error_message.unwrap().starts_with("forward up may be no more than 3"));
    hub.resume();
    edge.run(&["ready", "--topic", "t", "--wait", "1m"]).unwrap();
    write(&edge, &topic, &["e"]);
    wait_for_values(&hub, "t", &["a", "b", "c", "d", "e"]);
}

#[test]
fn a_forward_under_drop_update_sends_the_newest_batches() {
    let (edge, topic, hub) = pair(&rule("drop_update"));
    command(&edge, "pause").unwrap();
    [["a", "b"], ["c", "d"], ["e", "f"]].iter().for_each(|it| write(&edge, &topic, it));
    wait_for_status(&edge, "/total/dropped", 2);
    command(&edge, "resume").unwrap();
    wait_for_values(&hub, "t", &["c", "d", "e", "f"]);
}

#[test]
fn a_forward_under_unsubscribe_is_paused_and_a_resume_loses_nothing() {
    let (edge, topic, mut hub) = pair(&rule("unsubscribe"));
    hub.kill();
    write(&edge, &topic, &["a", "b", "c", "d"]);
    wait_for_status(&edge, "/paused", "it fell more than 3 records behind on t-0");
    command(&edge, "resume").unwrap();
    hub.resume();
    wait_for_values(&hub, "t", &["a", "b", "c", "d"]);
}

#[test]
fn a_targets_full_queue_holds_the_forward_back_and_its_own_group_is_no_subscriber() {
    let config = "[[flow.queue]]\nfilter = '*'\ngroup = '.*'\nmax_client_queue = 2";
    let hub = Server::start(config);
    hub.client().create_topic("t", 1, &[]);
    let commit = |offset| hub.client().ask(&requests::offset_commit("g", "t", 0, offset));
    commit(0);
    let edge = Server::start(&forward(hub.address(), ""));
    let topic = edge.client().create_topic("t", 1, &[]);
    write(&edge, &topic, &["a", "b"]);
    wait_for_values(&hub, "t", &["a", "b"]);
    write(&edge, &topic, &["c"; 20]);
    edge.wait_for_log("t-0 waits at offset 2: the target answers Produce with NotEnoughReplicas");
    assert_eq!(status(&edge)["state"], "retrying");

    // The queue is never empty, so the batches have to shrink to its size.
    let there = hub.client().find_topic("t").unwrap();
    hub.reload(&config.replace("= 2", "= 12")).unwrap();
    wait_until("the rest", || {
        let batches = hub.client().read_batches(&there, 0);
        commit(batches.iter().rfind(|it| it.flags & CONTROL == 0).unwrap().next_offset() - 1);
        read(&hub, "t", 0).len() == 22
    });
}

#[test]
fn a_target_that_is_this_site_is_refused() {
    let edge = Server::start("");
    edge.reload(&forward(edge.address(), "")).unwrap();
    wait_for_status(&edge, "/last_error", "the target's address leads to this site");
}
