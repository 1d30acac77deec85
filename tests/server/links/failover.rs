//! Promotion, and the way back.

use super::*;
use crate::support::consumers;
use crate::support::transactions::{self, Producer};

/// A primary with the topic `t` and a standby fan-out, and its secondary.
fn pair() -> (Server, Server) {
    let (primary, topic) = primary_with_topic();
    let secondary = secondary_of(&primary, "t*");
    primary.reload(&fanout_with(secondary.address(), "t, t*", "standby = true", "")).unwrap();
    secondary.reload(&fanout(primary.address(), "t, t*")).unwrap();
    wait_for_copy(&primary, &secondary, &topic, 0);
    (primary, secondary)
}

fn numbered(from: i64, values: &[&str]) -> Vec<(i64, String)> {
    (from..).zip(values.iter().map(|it| it.to_string())).collect()
}

/// The one topic that a site has set records aside in.
#[track_caller]
fn aside(server: &Server) -> Vec<(i64, String)> {
    let status = link_json(server, "status");
    let [name] = &status["set_aside"].as_array().unwrap()[..] else { panic!("{status}") };
    values(server, name.as_str().unwrap())
}

fn open_transaction(server: &Server, value: &str) -> Producer {
    let (mut client, topic) = (server.client(), server.client().find_topic("t").unwrap());
    let producer = client.take_id(&transactions::init("tx"));
    let answer = client.ask(&producer.produce(&topic, 0, 0, Batch::of(&[value])));
    assert_eq!(answer.responses[0].partition_responses[0].error_code, 0);
    producer
}

#[test]
fn a_planned_failover_and_failback_lose_nothing_and_set_nothing_aside() {
    let (a, b) = pair();
    check_refused(&a, "promote all", "standing by");
    check_refused(&a, "reverse all", "run `link promote` there first");
    write(&a, "t", &["second"]);
    commit(&a, "app", "t", 2);
    assert!(link(&b, "promote all").unwrap().contains("Promoted 1 topic"));
    assert!(refusal(&a, "t").is_some());
    assert_eq!((write(&b, "t", &["on b"]), committed(&b, "app", "t")), (2, Some(2)));
    commit(&b, "app", "t", 3);

    assert!(link(&a, "reverse hq").unwrap().contains("Nothing had to be set aside."));
    link(&a, "promote hq").unwrap();
    assert_eq!((write(&a, "t", &["on a"]), committed(&a, "app", "t")), (3, Some(3)));
    wait_for_same(&a, &b, "t");
    assert!(refusal(&b, "t").is_some());
    commit(&a, "app", "t", 4);
    wait_for_commit(&b, "app", "t", 4);
    a.client().create_topic("t2", 1, &[]);
    wait_for("a new mirror", || b.client().find_topic("t2"));
    assert_eq!(link_json(&b, "status")["set_aside"], serde_json::json!([]));
}

#[test]
fn a_promotion_copies_the_configs_that_no_poll_has_seen() {
    let (a, topic) = primary_with_topic();
    let b = Server::start(&fanout(a.address(), "t").replacen("20ms", "1h", 1));
    wait_for_copy(&a, &b, &topic, 0);
    let forever = [(SET, "retention.ms", Some("-1"))];
    a.client().ask(&requests::incremental_alter_configs(TOPIC, "t", &forever));
    link(&b, "promote all").unwrap();
    assert_eq!(config_of(&b, "t", "retention.ms"), "-1");
}

#[test]
fn a_promotion_waits_for_an_open_transaction_to_end() {
    let (a, b) = pair();
    let producer = open_transaction(&a, "in time");
    std::thread::scope(|scope| {
        let promotion = scope.spawn(|| link(&b, "promote all"));
        a.wait_for_log("is read-only now");
        assert_eq!(a.client().ask(&producer.end(true)).error_code, 0);
        promotion.join().unwrap().unwrap();
    });
    let topic = b.client().find_topic("t").unwrap();
    assert_eq!(b.client().read_committed(&topic, 0), ["first", "in time"]);
}

#[test]
fn a_forced_promotion_says_what_is_at_stake_and_aborts_what_is_open() {
    let (mut a, mut b) = pair();
    let producer = open_transaction(&a, "split");
    commit(&a, "app", "t", 1);
    wait_for_same(&a, &b, "t");
    wait_for_commit(&b, "app", "t", 1);
    a.kill();

    check_refused(&b, "promote all", "if it is lost, promote with --force");
    let plan = link(&b, "promote all --dry-run").unwrap();
    let transaction = format!("producer {} on t-0 from offset 1", producer.id);
    for words in [&transaction, "s ago", "\"app\"", "passwords", "nothing has changed"] {
        assert!(plan.contains(words), "{plan}");
    }
    assert!(refusal(&b, "t").is_some());

    link(&b, "promote all --force").unwrap();
    b.kill();
    b.resume();
    let topic = b.client().find_topic("t").unwrap();
    let late = Batch::of(&["late"]).idempotent(producer.id, producer.epoch, 1).encode();
    let fenced = ResponseError::InvalidProducerEpoch.code();
    assert_eq!(b.client().produce(&topic, 0, late).error_code, fenced);
    assert_eq!(write(&b, "t", &["new"]), 3);
    assert_eq!(b.client().read_committed(&topic, 0), ["first", "new"]);
    let beat = || b.client().ask(&consumers::beat("app", "member", 5)).error_code;
    wait_until("a member to be told to join", || beat() == ResponseError::UnknownMemberId.code());
}

#[test]
fn an_old_primary_that_returns_is_sealed_and_sets_its_tail_aside_as_does_an_edge() {
    let (mut a, mut b) = pair();
    let edge = Server::start(&fanout(format!("{},{}", a.address(), b.address()), "t"));
    b.terminate();
    write(&a, "t", &["only on a", "and the edge"]);
    commit(&a, "app", "t", 3);
    wait_for_same(&a, &edge, "t");
    a.kill();
    b.resume();
    link(&b, "promote all --force").unwrap();
    write(&b, "t", &["on b"]);
    wait_for_same(&b, &edge, "t");

    a.resume();
    a.wait_for_log("is read-only now");
    assert!(refusal(&a, "t").is_some());
    assert!(link(&a, "reverse all").unwrap().contains("set aside in set-aside."));
    assert!(committed(&a, "app", "t") <= Some(1));
    link(&a, "promote all").unwrap();
    write(&a, "t", &["back on a"]);

    assert_eq!(values(&a, "t"), numbered(0, &["first", "on b", "back on a"]));
    for site in [&b, &edge] {
        wait_for_same(&a, site, "t");
    }
    for site in [&a, &edge] {
        assert_eq!(aside(site), numbered(1, &["only on a", "and the edge"]));
    }
}

#[test]
fn an_old_primary_with_an_empty_disk_copies_everything_and_takes_over_again() {
    let (mut a, b) = pair();
    a.kill();
    link(&b, "promote all --force").unwrap();
    write(&b, "t", &["on b"]);
    std::fs::remove_dir_all(a.data_dir()).unwrap();
    a.resume();
    a.client().create_topic("t", 1, &[]);
    write(&a, "t", &["by a client that came early"]);

    link(&a, "reverse all").unwrap();
    link(&a, "promote all").unwrap();
    write(&a, "t", &["back on a"]);
    assert_eq!(values(&a, "t"), numbered(0, &["first", "on b", "back on a"]));
    wait_for_same(&a, &b, "t");
    assert_eq!(aside(&a), numbered(0, &["by a client that came early"]));
}

#[test]
fn a_second_secondary_cannot_drain_what_the_first_has_taken_over() {
    let (a, b) = pair();
    let c = secondary_of(&a, "t");
    wait_for_same(&a, &c, "t");
    link(&b, "promote all").unwrap();
    check_refused(&c, "promote all", "has taken \"t\" over");
    check_refused(&c, "promote all --topic none", "no mirror that --topic selects");

    write(&b, "t", &["on b"]);
    c.reload(&fanout(b.address(), "t")).unwrap();
    wait_for_same(&b, &c, "t");
}

#[test]
fn a_promotion_does_not_pass_over_a_link_that_has_no_mirror_yet_and_a_failback_turns_it_too() {
    let (a, b) = pair();
    let second = "[[fanout.link]]\nname = 'second'\nfilter = 'u*'\n";
    a.reload(&fanout_with(b.address(), "t", "standby = true", second)).unwrap();
    b.reload(&fanout_with(a.address(), "t", "", second)).unwrap();
    link(&b, "pause second").unwrap();
    check_refused(&b, "promote hq", "link second is paused");
    link(&b, "resume").unwrap();
    for (site, command) in [(&b, "promote hq"), (&a, "reverse hq"), (&a, "promote hq")] {
        link(site, command).unwrap();
    }
    a.client().create_topic("u1", 1, &[]);
    wait_for("a mirror of the second link's", || b.client().find_topic("u1"));
}

#[test]
fn a_transaction_that_only_the_old_primary_committed_is_set_aside_whole() {
    let (a, b) = pair();
    let producer = open_transaction(&a, "split");
    wait_for_same(&a, &b, "t");
    link(&b, "pause").unwrap();
    assert_eq!(a.client().ask(&producer.end(true)).error_code, 0);
    let topic = a.client().find_topic("t").unwrap();
    wait_until("the marker", || a.client().read_committed(&topic, 0).len() == 2);
    link(&b, "promote all --force").unwrap();

    let reversed = link_json(&a, "reverse all");
    let aside = a.client().find_topic(reversed["topics"][0]["set_aside_as"].as_str().unwrap());
    let kept = a.client().read_batches(&aside.unwrap(), 0);
    assert_eq!(Vec::from_iter(kept.iter().map(Batch::next_offset)), [2, 3]);
}

#[test]
fn an_old_primary_does_not_follow_a_shorter_retention_unasked() {
    let (a, b) = pair();
    let keeping = |ms| format!("config = {{ 'retention.ms' = '{ms}' }}");
    b.reload(&fanout_with(a.address(), "t", "", &keeping(60_000))).unwrap();
    wait_until("the link's config", || config_of(&b, "t", "retention.ms") == "60000");
    link(&b, "promote all").unwrap();
    b.client().ask(&requests::delete_records(&b.client().find_topic("t").unwrap(), 0, 1));
    check_refused(&a, "reverse all", "keeps less of \"t\"");

    a.reload(&fanout_with(b.address(), "t", "standby = true", &keeping(-1))).unwrap();
    link(&a, "reverse all").unwrap();
    write(&b, "t", &["on b"]);
    wait_until("both records", || values(&a, "t") == numbered(0, &["first", "on b"]));
}

#[test]
fn routers_send_clients_to_the_site_that_takes_records_and_leave_links_alone() {
    let (a, b) = pair();
    let router = "[[listener]]\nrouter = 'r'\n[[router]]\nname = 'r'\nfollow_link = 'all'\n";
    a.reload(&(router.to_owned() + &fanout_with(b.address(), "t", "standby = true", ""))).unwrap();
    b.reload(&(router.to_owned() + &fanout(a.address(), "t"))).unwrap();
    let wait_for_turn = |from: &Server, to: &Server| {
        let redirect = format!("is redirected to {}", to.address());
        wait_until("the turn", || from.run(&["route", "app"]).unwrap().contains(&redirect));
        for site in [from, to] {
            let port = site.client().ask(&requests::metadata(&[])).brokers[0].port;
            assert_eq!(port, i32::from(to.address().port()));
        }
    };
    wait_for_turn(&b, &a);
    link(&b, "promote all").unwrap();
    link(&a, "reverse all").unwrap();
    wait_for_turn(&a, &b);
    write(&b, "t", &["on b"]);
    link(&a, "promote all").unwrap();
    wait_for_turn(&b, &a);
    assert_eq!(write(&a, "t", &["on a"]), 2);
    wait_until("the copy", || link_json(&b, "verify all")["batches"] == 3);
}
