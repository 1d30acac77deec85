//! Links between real processes, above all when something goes wrong.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::process::Command;

use kafka_protocol::ResponseError;

use crate::support::requests::{self, EARLIEST, LATEST, SET, TOPIC};
use crate::support::{Batch, Codec, Server, Topic, wait_for, wait_until};

/// A fan-out with one link, `all`.
fn fanout(url: impl std::fmt::Display, filter: &str) -> String {
    format!(
        "[[fanout]]\nname = 'hq'\nurl = '{url}'\npoll_interval = '20ms'\nretry_delay = '20ms'\n\
         [[fanout.link]]\nname = 'all'\nfilter = '{filter}'\n"
    )
}

fn secondary_of(primary: &Server, filter: &str) -> Server {
    Server::start(&fanout(primary.address(), filter))
}

/// A primary with one record in the topic `t`.
fn primary_with_topic() -> (Server, Topic) {
    let primary = Server::start("");
    let topic = primary.client().create_topic("t", 1, &[]);
    primary.client().append(&topic, 0, &Batch::of(&["first"]));
    (primary, topic)
}

/// Waits until the partition is the same on both sites, and returns the mirror.
#[track_caller]
fn wait_for_copy(primary: &Server, secondary: &Server, topic: &Topic, partition: i32) -> Topic {
    let (mut there, mut here) = (primary.client(), secondary.client());
    let mirror = wait_for("the mirror", || here.find_topic(&topic.name));
    for timestamp in [LATEST, EARLIEST] {
        let expected = there.offset_at(topic, partition, timestamp);
        wait_until("the mirror to catch up", || {
            let answer = here.ask(&requests::list_offsets(&mirror, partition, timestamp));
            answer.topics[0].partitions[0].offset == expected
        });
    }
    assert_eq!(here.read_batches(&mirror, partition), there.read_batches(topic, partition));
    mirror
}

#[track_caller]
fn wait_for_topics(secondary: &Server, state: &str, count: f64) {
    let series = format!(r#"sluicegate_link_topics{{link="all",state="{state}"}}"#);
    wait_until(&series, || secondary.metric(&series) == count);
}

#[track_caller]
fn wait_for_state(secondary: &Server, state: &str) {
    let series = format!(r#"sluicegate_fanout_state{{fanout="hq",state="{state}"}}"#);
    wait_until(&series, || secondary.metric(&series) == 1.0);
}

/// Shows that the link still works, and that later polls have not repeated the report.
#[track_caller]
fn check_reported_once(primary: &Server, secondary: &Server, report: &str) {
    for name in ["later.1", "later.2"] {
        let topic = primary.client().create_topic(name, 1, &[]);
        primary.client().append(&topic, 0, &Batch::of(&["x"]));
        wait_for_copy(primary, secondary, &topic, 0);
    }
    assert_eq!(secondary.logged(report).len(), 1);
}

fn config_of(server: &Server, topic: &str, key: &str) -> String {
    let answer = server.client().ask(&requests::describe_configs(TOPIC, topic, &[key]));
    answer.results[0].configs[0].value.as_ref().unwrap().to_string()
}

#[test]
fn selected_topics_are_copied_batch_for_batch_and_take_no_writes() {
    let (primary, _) = primary_with_topic();
    let mut client = primary.client();
    let old = client.create_topic("prices.old", 1, &[]);
    for codec in Codec::ALL {
        client.append(&old, 0, &Batch::of(&["a", "b"]).compressed(codec));
    }
    let secondary = secondary_of(&primary, "prices.*, absent");
    let mirror = wait_for_copy(&primary, &secondary, &old, 0);

    let new = client.create_topic("prices.new", 1, &[]);
    wait_for_copy(&primary, &secondary, &new, 0);
    client.ask(&requests::create_partitions("prices.new", 3));
    client.append(&new, 2, &Batch::of(&["c"]).idempotent(7, 0, 0));
    wait_for_copy(&primary, &secondary, &new, 2);

    assert_ne!(mirror.id, old.id);
    assert_eq!(secondary.client().find_topic("t"), None);
    assert_eq!(client.find_topic("absent"), None);
    let refusal = secondary.client().produce(&mirror, 0, Batch::of(&["x"]).encode());
    assert!(!ResponseError::try_from_code(refusal.error_code).unwrap().is_retriable());
    wait_for_topics(&secondary, "mirroring", 2.0);
    assert!(secondary.metric(r#"sluicegate_link_bytes_total{link="all"}"#) > 7.0 * 61.0);
}

#[test]
fn a_mirror_resumes_after_either_side_is_killed_and_is_readable_meanwhile() {
    let (mut primary, topic) = primary_with_topic();
    let mut secondary = secondary_of(&primary, "*");
    let mirror = wait_for_copy(&primary, &secondary, &topic, 0);

    for _ in 0..3 {
        primary.kill();
        wait_for_state(&secondary, "lost");
        assert!(!secondary.client().read_records(&mirror, 0).is_empty());
        primary.resume();
        primary.client().append(&topic, 0, &Batch::of(&["after the primary's restart"]));
        wait_for_copy(&primary, &secondary, &topic, 0);
    }
    let owner = secondary.client().ask(&requests::metadata(&["t"])).topics.remove(0).partitions;
    let last = secondary.client().read_batches(&mirror, 0).pop().unwrap();
    assert!(last.leader_epoch >= 3 && owner[0].leader_epoch >= last.leader_epoch);

    secondary.kill();
    primary.client().append(&topic, 0, &Batch::of(&["while the secondary was down"]));
    secondary.resume();
    wait_for_copy(&primary, &secondary, &topic, 0);
    wait_for_state(&secondary, "live");
}

#[test]
fn configs_follow_the_primary_with_its_site_defaults() {
    let primary = Server::start("topics.config = { 'retention.ms' = '-1' }");
    let topic = primary.client().create_topic("t", 1, &[("max.message.bytes", "9000000")]);
    primary.client().append(&topic, 0, &Batch::filled(8_000_000));
    let own_defaults = "topics.config = { 'cleanup.policy' = 'compact' }\n";
    let secondary = Server::start(&(own_defaults.to_owned() + &fanout(primary.address(), "*")));
    wait_for_copy(&primary, &secondary, &topic, 0);
    assert_eq!(config_of(&secondary, "t", "retention.ms"), "-1");
    assert_eq!(config_of(&secondary, "t", "cleanup.policy"), "delete");

    let change = [(SET, "retention.bytes", Some("123456789"))];
    primary.client().ask(&requests::incremental_alter_configs(TOPIC, "t", &change));
    wait_until("the change", || config_of(&secondary, "t", "retention.bytes") == "123456789");
}

#[test]
fn a_mirror_keeps_what_the_primary_keeps_whatever_its_own_cleanup_would_drop() {
    let primary = Server::start("storage.cleanup_interval = '1h'");
    let topic = primary.client().create_topic("t", 1, &[("retention.ms", "1")]);
    primary.client().append(&topic, 0, &Batch::of(&["expired"]));
    let eager = "storage.cleanup_interval = '10ms'\n".to_owned();
    let secondary = Server::start(&(eager + &fanout(primary.address(), "*")));
    wait_for_copy(&primary, &secondary, &topic, 0);

    // The second drop shows that a whole round of cleanup has passed since the copy.
    let mut client = secondary.client();
    let local = client.create_topic("local", 1, &[("retention.ms", "1")]);
    for end in 1..=2 {
        client.append(&local, 0, &Batch::of(&["expired"]));
        wait_until("retention", || client.offset_at(&local, 0, EARLIEST) == end);
    }
    wait_for_copy(&primary, &secondary, &topic, 0);
}

#[test]
fn a_mirror_starts_where_the_primary_does() {
    let (primary, topic) = primary_with_topic();
    let mut client = primary.client();
    client.append(&topic, 0, &Batch::of(&["a", "b", "c"]));
    client.ask(&requests::delete_records(&topic, 0, 2));
    let secondary = secondary_of(&primary, "*");
    wait_for_copy(&primary, &secondary, &topic, 0);

    client.ask(&requests::delete_records(&topic, 0, 4));
    wait_for_copy(&primary, &secondary, &topic, 0);
    assert_eq!(secondary.metric(r#"sluicegate_link_missed_offsets_total{link="all"}"#), 0.0);
}

#[test]
fn a_mirror_that_was_overtaken_goes_on_and_says_what_it_missed() {
    // The primary's new start is inside a batch, and then at its very end.
    for (start, missed) in [(3, "1 to 2"), (5, "1 to 4")] {
        let (primary, topic) = primary_with_topic();
        let mut secondary = secondary_of(&primary, "*");
        wait_for_copy(&primary, &secondary, &topic, 0);
        secondary.terminate();
        primary.client().append(&topic, 0, &Batch::of(&["a", "b", "c", "d"]));
        primary.client().ask(&requests::delete_records(&topic, 0, start));

        secondary.resume();
        wait_for_copy(&primary, &secondary, &topic, 0);
        primary.client().append(&topic, 0, &Batch::of(&["e"]));
        wait_for_copy(&primary, &secondary, &topic, 0);

        check_reported_once(&primary, &secondary, &format!("missed offsets {missed}"));
        let counted = secondary.metric(r#"sluicegate_link_missed_offsets_total{link="all"}"#);
        assert_eq!(counted, (start - 1) as f64);
        secondary.kill();
        secondary.resume();
        wait_for_copy(&primary, &secondary, &topic, 0);
    }
}

#[test]
fn a_topic_that_is_deleted_and_made_again_leaves_its_mirror_alone_until_that_is_deleted() {
    let (primary, topic) = primary_with_topic();
    let mut secondary = secondary_of(&primary, "*");
    let mirror = wait_for_copy(&primary, &secondary, &topic, 0);
    let kept = secondary.client().read_batches(&mirror, 0);

    primary.client().ask(&requests::delete_topics(&["t"], 6));
    wait_for_topics(&secondary, "gone", 1.0);
    secondary.terminate();
    secondary.resume();
    wait_for_topics(&secondary, "gone", 1.0);
    let again = primary.client().create_topic("t", 1, &[]);
    primary.client().append(&again, 0, &Batch::of(&["a", "b", "c"]));
    wait_for_topics(&secondary, "diverged", 1.0);
    check_reported_once(&primary, &secondary, "another origin");
    assert_eq!(secondary.client().read_batches(&mirror, 0), kept);

    secondary.client().ask(&requests::delete_topics(&["t"], 6));
    wait_for_copy(&primary, &secondary, &again, 0);
    wait_for_topics(&secondary, "diverged", 0.0);
}

#[test]
fn another_site_at_the_url_is_another_origin() {
    let (primary, topic) = primary_with_topic();
    let mut secondary = secondary_of(&primary, "*");
    let mirror = wait_for_copy(&primary, &secondary, &topic, 0);
    let (stranger, namesake) = primary_with_topic();
    stranger.client().append(&namesake, 0, &Batch::of(&["not ours"]));

    secondary.terminate();
    secondary.set_config(&fanout(stranger.address(), "*"));
    secondary.resume();

    wait_for_topics(&secondary, "diverged", 1.0);
    check_reported_once(&stranger, &secondary, "another origin");
    assert_eq!(secondary.client().read_records(&mirror, 0).len(), 1);
}

#[test]
fn a_primary_restored_from_a_backup_stops_the_mirror_even_once_it_has_grown_past_it() {
    for regrown in [&["x"][..], &["x", "y", "z"]] {
        let (mut primary, topic) = primary_with_topic();
        let (data, backup) = (primary.data_dir(), primary.data_dir().with_extension("backup"));
        assert!(Command::new("cp").arg("-R").args([&data, &backup]).status().unwrap().success());
        primary.client().append(&topic, 0, &Batch::of(&["lost", "on the primary"]));
        let mut secondary = secondary_of(&primary, "*");
        let mirror = wait_for_copy(&primary, &secondary, &topic, 0);
        let kept = secondary.client().read_batches(&mirror, 0);
        secondary.terminate();

        primary.terminate();
        std::fs::remove_dir_all(&data).unwrap();
        std::fs::rename(&backup, &data).unwrap();
        primary.resume();
        primary.client().append(&topic, 0, &Batch::of(regrown));
        secondary.resume();

        wait_for_topics(&secondary, "diverged", 1.0);
        check_reported_once(&primary, &secondary, "truncated below the mirror's end, 3");
        assert_eq!(secondary.client().read_batches(&mirror, 0), kept);
    }
}

#[test]
fn a_local_topic_of_the_same_name_is_left_alone() {
    let (primary, _) = primary_with_topic();
    let mut secondary = Server::start("");
    let local = secondary.client().create_topic("t", 1, &[]);
    secondary.terminate();
    secondary.set_config(&fanout(primary.address(), "*"));
    secondary.resume();

    wait_for_topics(&secondary, "conflict", 1.0);
    check_reported_once(&primary, &secondary, "a local topic has this name");
    assert_eq!(secondary.client().append(&local, 0, &Batch::of(&["ours"])), 0);
}

#[test]
fn a_topic_that_two_links_select_is_not_copied() {
    let (primary, _) = primary_with_topic();
    let second_link = "[[fanout.link]]\nname = 'just-t'\nselector = '>t'";
    let secondary = Server::start(&(fanout(primary.address(), "*") + second_link));

    wait_for_topics(&secondary, "conflict", 1.0);
    check_reported_once(&primary, &secondary, "link just-t selects it too");
    assert_eq!(secondary.client().find_topic("t"), None);
}

#[test]
fn a_second_fanout_does_not_write_to_the_first_ones_mirror() {
    let (primary, topic) = primary_with_topic();
    let first = fanout(primary.address(), "t").replace("'hq'", "'a'").replace("'all'", "'first'");
    let mut secondary = Server::start(&first);
    wait_for_copy(&primary, &secondary, &topic, 0);
    secondary.terminate();
    secondary.set_config(&(first + &fanout(primary.address(), "*")));
    secondary.resume();

    wait_for_topics(&secondary, "conflict", 1.0);
    check_reported_once(&primary, &secondary, "it is a mirror of link first");
    primary.client().append(&topic, 0, &Batch::of(&["once"]));
    wait_for_copy(&primary, &secondary, &topic, 0);
}

#[test]
fn a_chain_keeps_the_origin_so_a_cycle_copies_nothing_back() {
    let (mut first, topic) = primary_with_topic();
    let second = secondary_of(&first, "*");
    let third = secondary_of(&second, "*");
    wait_for_copy(&first, &third, &topic, 0);
    let theirs = third.client().create_topic("theirs", 1, &[]);
    first.client().ask(&requests::delete_topics(&["t"], 6));

    first.terminate();
    first.set_config(&fanout(third.address(), "*"));
    first.resume();

    wait_for_copy(&third, &first, &theirs, 0);
    wait_for_topics(&first, "mirroring", 1.0);
    assert_eq!(first.client().find_topic("t"), None);
}

/// Answers each connection's first bytes with `answer`, and keeps it open.
fn impostor(answer: &'static [u8]) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut connection in listener.incoming().flatten() {
            let _closed = connection
                .read_exact(&mut [0; 4])
                .and_then(|()| connection.write_all(answer))
                .and_then(|()| connection.read_to_end(&mut Vec::new()));
        }
    });
    address
}

#[test]
fn a_url_that_is_not_a_primary_is_reported_and_the_next_is_tried() {
    let (primary, topic) = primary_with_topic();
    let false_count = b"\0\0\0\x0a\0\0\0\x01\0\0\x7f\xff\xff\xff";
    for (answer, report) in [
        (&b"HTTP/1.1 400 Bad Request\r\n\r\n"[..], "is it a Kafka port?"),
        (b"\0\0\0\x40half", "no answer for"),
        (false_count, "its answer cannot be read"),
        (b"\0\0\0\x0a\0\0\0\x09\0\0\0\0\0\0", "it answered another request"),
    ] {
        let config = |url| fanout(url, "*").replace("url =", "idle_timeout = '500ms'\nurl =");
        let address = impostor(answer);
        let mut secondary = Server::start(&config(address.to_string()));
        secondary.wait_for_log(report);
        wait_for_state(&secondary, "connecting");

        secondary.terminate();
        secondary.set_config(&config(format!("{address}, {}", primary.address())));
        secondary.resume();
        wait_for_copy(&primary, &secondary, &topic, 0);
    }
}

#[test]
fn an_advertised_address_that_cannot_be_fetched_from_is_named() {
    let advertised = impostor(b"HTTP/1.1 400 Bad Request\r\n\r\n");
    let primary = Server::start(&format!("[[listener]]\nadvertise = '{advertised}'"));
    primary.client().create_topic("t", 1, &[]);
    let secondary = secondary_of(&primary, "*");

    wait_for_topics(&secondary, "stalled", 1.0);
    assert_eq!(secondary.logged(&advertised.to_string()).len(), 1);
}

#[test]
fn a_diverged_mirror_stays_stopped_after_a_restart() {
    let (mut primary, topic) = primary_with_topic();
    let (data, backup) = (primary.data_dir(), primary.data_dir().with_extension("backup"));
    primary.terminate();
    assert!(Command::new("cp").arg("-R").args([&data, &backup]).status().unwrap().success());
    primary.resume();
    primary.client().append(&topic, 0, &Batch::of(&["lost"]));
    let mut secondary = secondary_of(&primary, "*");
    let mirror = wait_for_copy(&primary, &secondary, &topic, 0);

    // The restored primary takes the same epoch again, so soon nothing shows that it differs.
    primary.terminate();
    std::fs::remove_dir_all(&data).unwrap();
    std::fs::rename(&backup, &data).unwrap();
    primary.resume();
    secondary.wait_for_log("has stopped");
    secondary.kill();
    for value in ["new", "newer"] {
        primary.client().append(&topic, 0, &Batch::of(&[value]));
    }
    secondary.resume();
    wait_for_topics(&secondary, "diverged", 1.0);
    assert_eq!(secondary.client().offset_at(&mirror, 0, LATEST), 2);
}

#[test]
fn asking_the_secondary_first_does_not_take_a_name_that_a_link_selects() {
    let primary = Server::start("");
    let secondary = secondary_of(&primary, "a.*");
    let request = requests::metadata(&["a.early", "b"]).with_allow_auto_topic_creation(true);
    let codes: Vec<_> =
        secondary.client().ask(&request).topics.iter().map(|it| it.error_code).collect();
    assert_eq!(codes, [ResponseError::UnknownTopicOrPartition.code(), 0]);
    secondary.wait_for_log("link all selects none of the primary's topics so far");
    let topic = primary.client().create_topic("a.early", 1, &[]);
    primary.client().append(&topic, 0, &Batch::of(&["first"]));
    wait_for_copy(&primary, &secondary, &topic, 0);
}
