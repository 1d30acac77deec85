//! Exactly once, through cuts, kills and changes of owner.

use std::fs;
use std::process::Command;

use fastrand::Rng;

use super::*;
use crate::support::transactions::describe_producers;
use crate::support::{Codec, Line, Site, requests};

/// A hub that is reached only over the line.
fn hub_behind(line: &Line) -> Server {
    let hub = Server::start(&format!("[[listener]]\nadvertise = '{}'", line.address));
    line.lead_to(hub.address());
    hub
}

#[test]
fn each_record_arrives_once_through_seeded_cuts_and_kills_of_both_sides() {
    let (line, mut rng) = (Line::open(), Rng::with_seed(8));
    let (mut hub, mut edge) = (hub_behind(&line), Server::start(&forward(line.address, "")));
    let topic = edge.client().create_topic("t", 3, &[]);
    let mut written = [const { Vec::new() }; 3];
    line.cut_after((0..50).map(|_| rng.usize(..2500)).collect());
    for round in (0..).take_while(|_| line.cuts_left() > 0) {
        let (partition, value) = (rng.usize(..3), round.to_string());
        edge.client().append(&topic, partition as i32, &Batch::of(&[&value]));
        written[partition].push(value);
        if round % 100 == 99 {
            let victim = if rng.bool() { &mut hub } else { &mut edge };
            victim.kill();
            victim.resume();
        }
        // A forward that is only ever behind would send a few large transactions.
        let carried = line.carried();
        wait_until("the forward to act", || {
            line.carried() > carried || status(&edge)["total"]["lag"] == 0
        });
    }
    wait_for_quiet(&edge, &["t"]);
    for (values, partition) in written.iter().zip(0..) {
        wait_until("the last marker", || read(&hub, "t", partition).len() >= values.len());
        assert_eq!(read(&hub, "t", partition), *values);
    }
}

#[test]
fn an_idle_forward_notices_an_outage_and_sends_what_came_meanwhile() {
    let line = Line::open();
    let hub = hub_behind(&line);
    let edge = Server::start(&forward(line.address, "idle_timeout = '300ms'"));
    let topic = edge.client().create_topic("t", 1, &[]);
    wait_for_status(&edge, "/state", "live");
    line.set_silent(true);
    wait_for_status(&edge, "/state", "retrying");
    write(&edge, &topic, &["a", "b"]);
    let shown = command(&edge, "status").unwrap();
    assert!(
        shown.contains("no answer for 300ms") && shown.contains("t        2               7 days"),
        "{shown}"
    );
    line.set_silent(false);
    wait_for_values(&hub, "t", &["a", "b"]);
}

#[test]
#[ignore = "needs etcd"]
fn an_owner_that_wakes_after_its_partitions_have_moved_sends_nothing_twice() {
    let line = Line::open();
    let mut hub = hub_behind(&line);
    let mut site =
        Site::start(3, &format!("site.failure_timeout = '2s'\n{}", forward(line.address, "")));
    let topic = site.create_on("t", &[1, 2, 3], &[]);
    site.append(&topic, 0, &Batch::of(&["a"]));
    wait_for_values(&hub, "t", &["a"]);
    wait_for_quiet(&site[1], &["t"]);

    // The owner's next transaction begins, and the owner stops before it hears of that.
    hub.pause();
    site.append(&topic, 0, &Batch::of(&["b"]));
    wait_for_status(&site[1], "/total/lag", 1);
    site[1].pause();
    hub.wake();
    site.await_in_sync("t", &[2, 3]);
    site.append(&topic, 0, &Batch::of(&["c"]));
    wait_for_values(&hub, "t", &["a", "b", "c"]);
    site[1].wake();
    site.await_in_sync("t", &[1, 2, 3]);
    let owner = site.await_owner(&topic, 0);
    site[owner].terminate();
    site.append(&topic, 0, &Batch::of(&["d"]));
    wait_for_values(&hub, "t", &["a", "b", "c", "d"]);
    let producers =
        hub.client().ask(&describe_producers("t", &[0])).topics.remove(0).partitions.remove(0);
    assert!(producers.active_producers.iter().all(|it| it.current_txn_start_offset < 0));
}

#[test]
fn records_that_take_the_offsets_of_lost_ones_after_a_restore_are_sent() {
    for new in [&["c"][..], &["c", "d", "e", "f"]] {
        let (mut edge, topic, hub) = pair("");
        write(&edge, &topic, &["a"]);
        wait_for_values(&hub, "t", &["a"]);
        edge.terminate();
        let (data, backup) = (edge.data_dir(), edge.data_dir().with_file_name("backup"));
        fs::remove_file(data.join("reserve")).unwrap();
        assert!(Command::new("cp").arg("-r").args([&data, &backup]).status().unwrap().success());
        edge.resume();
        write(&edge, &topic, &["lost", "lost"]);
        wait_for_values(&hub, "t", &["a", "lost", "lost"]);
        edge.terminate();

        fs::remove_dir_all(&data).and_then(|()| fs::rename(backup, data)).unwrap();
        edge.resume();
        write(&edge, &topic, new);
        wait_for_values(&hub, "t", &[&["a", "lost", "lost"], new].concat());
        edge.wait_for_log("t-0 has lost records that were sent, up to offset 3");
    }
}

#[test]
fn many_partitions_share_a_slow_line_in_several_transactions() {
    let (hub, edge) = (Server::start(""), Server::start(""));
    let topic = edge.client().create_topic("t", 300, &[]);
    edge.client()
        .ask(&requests::produce_many(&topic, (0..300).map(|it| (it, Batch::of(&["x"]).encode()))));
    edge.reload(&forward(hub.address(), "max_rate = '8KiB'")).unwrap();
    let sent = wait_for("a commit", || {
        Some(edge.metric("sluicegate_forward_records_total")).filter(|it| *it > 0.0)
    });
    assert!(sent < 150.0 && edge.metric("sluicegate_forward_failures_total").is_nan(), "{sent}");
}

#[test]
fn a_part_of_a_batch_that_compresses_badly_does_not_overfill_a_round() {
    let (hub, edge, mut rng) = (Server::start(""), Server::start(""), Rng::with_seed(8));
    let noise = (0..200).map(|_| String::from_iter((0..1000).map(|_| rng.alphanumeric())));
    let values = Vec::from_iter(noise.chain(vec!["x".repeat(1000); 3000]));
    let values = Vec::from_iter(values.iter().map(String::as_str));
    let topic = edge.client().create_topic("t", 1, &[]);
    edge.client().append(&topic, 0, &Batch::of(&values).compressed(Codec::Zstd));
    edge.reload(&forward(hub.address(), "")).unwrap();
    wait_for_values(&hub, "t", &values);
    let copy = hub.client().find_topic("t").unwrap();
    // The first round is for 32 KiB, and the noise alone takes 150 KB.
    let first = hub.client().read_batches(&copy, 0)[0].encode().len();
    assert!((16 << 10..50 << 10).contains(&first), "{first}");
}
