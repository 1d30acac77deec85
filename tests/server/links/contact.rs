//! The connection to the primary: its states, its breaks, and notices.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener};

use super::*;
use crate::support::Line;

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
        (&b"HTTP/1.1 400 Bad Request\r\n\r\n"[..], "may be no Kafka port"),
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
    let unreachable = || link_json(&secondary, "status")["fanouts"][0]["unreachable"].clone();
    wait_until("the address", || unreachable() == serde_json::json!([advertised.to_string()]));
    assert_eq!(secondary.logged(&format!("cannot fetch from \"{advertised}\"")).len(), 1);
}

/// A primary that is reached only over the line.
fn behind_a_line() -> (Server, Line) {
    let line = Line::open();
    let primary = Server::start(&format!("[[listener]]\nadvertise = '{}'", line.address));
    line.lead_to(primary.address());
    (primary, line)
}

#[test]
fn a_hundred_cuts_in_mid_stream_leave_the_mirror_the_same() {
    let ((primary, line), mut random) = (behind_a_line(), fastrand::Rng::with_seed(7));
    let mut client = primary.client();
    let topic = client.create_topic("t", 3, &[]);
    line.cut_after((0..100).map(|_| random.usize(1..60_000)).collect());
    let secondary = Server::start(&fanout(line.address, "*"));
    let mut written = 0;
    while line.cuts_left() > 0 {
        if written < line.carried() {
            let size = random.usize(1..20_000);
            client.append(&topic, random.i32(0..3), &Batch::filled(size));
            written += 2 * size;
        }
        std::thread::yield_now();
    }
    (0..3).for_each(|partition| drop(wait_for_copy(&primary, &secondary, &topic, partition)));
    assert!(link(&secondary, "verify all").unwrap().contains("agree with the primary."));
}

#[test]
fn a_silent_line_is_found_out_and_a_loss_takes_the_reconnect_timeout() {
    let (primary, line) = behind_a_line();
    let topic = primary.client().create_topic("t", 1, &[]);
    let keys = "idle_timeout = '300ms'\nreconnect_timeout = '2s'";
    let secondary = Server::start(&fanout_with(line.address, "*", keys, ""));
    wait_for_copy(&primary, &secondary, &topic, 0);

    line.set_silent(true);
    write(&primary, "t", &["meanwhile"]);
    wait_for_state(&secondary, "reconnecting");
    wait_for_state(&secondary, "lost");
    let status = link(&secondary, "status").unwrap();
    assert!(status.contains(": lost") && status.contains("no answer for"), "{status}");
    assert!(secondary.metric(r#"sluicegate_link_lag_seconds{link="all"}"#) >= 2.0);

    line.set_silent(false);
    wait_for_copy(&primary, &secondary, &topic, 0);
    wait_for_state(&secondary, "live");
}

#[test]
fn delete_when_lost_deletes_the_mirrors_but_no_promoted_topic() {
    let (mut primary, topic) = primary_with_topic();
    let promoted = primary.client().create_topic("promoted", 1, &[]);
    let keys = "delete_when_lost = true\nreconnect_timeout = '0s'";
    let secondary = Server::start(&fanout_with(primary.address(), "*", keys, ""));
    let first = wait_for_copy(&primary, &secondary, &topic, 0);
    wait_for_copy(&primary, &secondary, &promoted, 0);
    link(&secondary, "promote all --topic promoted").unwrap();

    primary.kill();
    wait_until("the deletion", || secondary.client().find_topic("t").is_none());
    assert_eq!(write(&secondary, "promoted", &["kept"]), 0);
    primary.resume();
    assert_ne!(wait_for_copy(&primary, &secondary, &topic, 0).id, first.id);
}

/// Each name's error code.
fn ask_to_create(server: &Server, names: &[&str]) -> Vec<i16> {
    let request = requests::metadata(names).with_allow_auto_topic_creation(true);
    server.client().ask(&request).topics.iter().map(|it| it.error_code).collect()
}

#[test]
fn a_missing_topic_that_a_link_selects_is_made_on_the_primary_if_the_client_allows() {
    let primary = Server::start("");
    let secondary = Server::start(&fanout_with(primary.address(), "a.*", "", "prefix = 'hq.'"));
    secondary.wait_for_log("link all selects none of the primary's topics so far");
    assert_eq!(secondary.client().find_topic("hq.a.unasked"), None);
    let codes = ask_to_create(&secondary, &["hq.a.new", "a.local"]);
    assert_eq!(codes, [ResponseError::UnknownTopicOrPartition.code(), 0]);

    wait_for("the mirror", || secondary.client().find_topic("hq.a.new"));
    assert!(refusal(&secondary, "hq.a.new").unwrap().contains(&primary.address().to_string()));
    let found =
        ["a.new", "a.unasked", "a.local"].map(|it| primary.client().find_topic(it).is_some());
    assert_eq!(found, [true, false, false]);
}

#[test]
fn notices_wait_for_the_primary_within_a_bound() {
    let mut primary = Server::start("");
    let secondary =
        Server::start(&fanout_with(primary.address(), "*", "maximum_queue_size = 2", ""));
    wait_for_state(&secondary, "live");
    primary.terminate();
    for name in ["a", "a", "b", "c", "kept"] {
        ask_to_create(&secondary, &[name]);
    }
    let status = &link_json(&secondary, "status")["fanouts"][0];
    assert_eq!([&status["notices_waiting"], &status["notices_dropped"]], [1, 3]);

    primary.resume();
    wait_for("the mirror", || secondary.client().find_topic("kept"));
    assert_eq!(primary.client().find_topic("a"), None);
}

#[test]
fn a_pause_outlasts_a_restart() {
    let (primary, topic) = primary_with_topic();
    let second = "[[fanout.link]]\nname = 'other'\nfilter = 'u'";
    let mut secondary = Server::start(&(fanout(primary.address(), "t") + second));
    wait_for_copy(&primary, &secondary, &topic, 0);
    assert!(link(&secondary, "pause all").unwrap().contains("paused"));
    write(&primary, "t", &["held back"]);
    secondary.terminate();
    secondary.resume();

    let other = primary.client().create_topic("u", 1, &[]);
    write(&primary, "u", &["goes on"]);
    wait_for_copy(&primary, &secondary, &other, 0);
    assert_eq!(values(&secondary, "t").len(), 1);
    assert!(link(&secondary, "verify hq").unwrap().contains("behind: t-0 is 1 behind"));
    check_refused(&secondary, "promote all", "is paused");
    check_refused(&secondary, "resume none", "no link or fan-out \"none\"");
    link(&secondary, "resume").unwrap();
    wait_for_copy(&primary, &secondary, &topic, 0);
}
