use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::ProduceRequest;

use super::{commit, error, offer, records, unready};
use crate::support::consumers::{beat, describe, join};
use crate::support::transactions::{Producer, init};
use crate::support::{Batch, Client, Server, Site, Topic, requests, text, wait_for, wait_until};

const FULL: &str = r#"the queue of group "slow" on t-0 is full"#;

fn rule(keys: &str) -> String {
    format!("[[flow.queue]]\nfilter = 't'\nmax_client_queue = 10\n{keys}\n")
}

fn start(keys: &str) -> (Server, Client, Topic) {
    let server = Server::start(&rule(keys));
    let mut client = server.client();
    let topic = client.create_topic("t", 1, &[]);
    (server, client, topic)
}

fn transact(
    client: &mut Client,
    producer: &Producer,
    topic: &Topic,
    batches: i32,
    commits: bool,
) -> Producer {
    for number in 0..batches {
        let answer = client.ask(&producer.produce(topic, 0, 8 * number, records(8)));
        assert_eq!(answer.responses[0].partition_responses[0].error_code, 0);
    }
    let ended = client.ask(&producer.end(commits));
    client.await_state(&producer.name, if commits { "CompleteCommit" } else { "CompleteAbort" });
    producer.at_epoch(ended.producer_epoch)
}

#[test]
fn a_full_queue_has_a_producer_retry_in_order_also_after_a_restart() {
    let (mut server, mut client, topic) = start("group = 'sl.*'");
    let other = client.create_topic("other", 1, &[]);
    client.append(&topic, 0, &records(30));
    for (group, topic, offset) in
        [("slow", &topic, 30), ("unpicked", &topic, 0), ("slow", &other, 0)]
    {
        commit(&mut client, group, topic, offset);
    }
    let first = records(7).idempotent(1, 0, 0);
    assert_eq!(client.append(&topic, 0, &first), 30);
    let (large, small) = (records(4).idempotent(2, 0, 0), records(1).idempotent(2, 0, 4));
    let why = r#"group "slow" may be no more than 10 records behind on t-0"#;
    assert_eq!(offer(&mut client, &topic, &large), Some((NotEnoughReplicas, why.into())));
    assert_eq!(unready(&server, "t").as_deref(), Some(FULL));
    let behind = [&small, &records(1).idempotent(2, 0, 5), &small];
    assert_eq!(
        behind.map(|it| error(&mut client, &topic, it).unwrap()),
        [NotEnoughReplicas, NotEnoughReplicas, OutOfOrderSequenceNumber],
        "none may overtake, and those that were on their way share the first one's error"
    );
    assert_eq!(
        client.append(&topic, 0, &first),
        30,
        "a batch that is stored is acknowledged again"
    );
    (0..2).for_each(|_| _ = client.append(&other, 0, &records(20)));
    assert_eq!(server.metric(r#"sluicegate_flow_refused_batches_total{cause="queue"}"#), 1.0);

    server.kill();
    server.resume();
    let mut client = server.client();
    assert_eq!(error(&mut client, &topic, &large), Some(NotEnoughReplicas));
    commit(&mut client, "slow", &topic, 32);
    assert_eq!(unready(&server, "t"), None);
    assert_eq!([large, small].map(|it| client.append(&topic, 0, &it)), [37, 41]);
}

#[test]
fn pipelined_batches_do_not_overflow_and_a_reload_lifts_the_rule() {
    let (server, mut client, topic) = start("group = 'slow'\nbackpressure = 'reject'");
    commit(&mut client, "slow", &topic, 0);
    let request = requests::produce(&topic, 0, records(4).encode());
    (0..5).for_each(|_| client.send(&request, 9));
    let mut code =
        || client.receive::<ProduceRequest>(9).responses[0].partition_responses[0].error_code;
    assert_eq!([(); 5].map(|()| code()), [0, 0, 44, 44, 44]);
    assert_eq!(server.logged("refusing a batch for t-0").len(), 1);

    assert!(server.reload("").unwrap().contains("Queues    changed"));
    wait_until("the rule to go", || error(&mut client, &topic, &records(50)).is_none());
}

#[test]
fn a_transaction_may_be_larger_than_a_queue_and_an_aborted_one_leaves_it_empty() {
    let (server, mut client, topic) = start("group = 'slow'");
    commit(&mut client, "slow", &topic, 0);
    let producer = client.take_id(&init("writer"));
    let producer = transact(&mut client, &producer, &topic, 3, false);
    server.run(&["ready", "--topic", "t", "--wait", "1m"]).unwrap();
    transact(&mut client, &producer, &topic, 3, true);
    assert_eq!(error(&mut client, &topic, &records(1)), Some(NotEnoughReplicas));
    // It stands before the marker.
    commit(&mut client, "slow", &topic, 49);
    wait_until("an empty queue", || error(&mut client, &topic, &records(40)).is_none());
}

#[test]
fn a_marker_before_the_subscriber_has_nobody_refused_for_good() {
    let (_server, mut client, topic) = start("group = 'slow'\nbackpressure = 'reject'");
    let producer = client.take_id(&init("writer"));
    transact(&mut client, &producer, &topic, 1, true);
    commit(&mut client, "slow", &topic, 8);
    let mut settled = || {
        wait_for("an answer", || {
            Some(error(&mut client, &topic, &records(10)))
                .filter(|it| *it != Some(NotEnoughReplicas))
        })
    };
    assert_eq!([settled(), settled()], [None, Some(PolicyViolation)]);
}

#[test]
fn a_picked_consumer_skips_to_the_batch_of_the_newest_records_and_nobody_else_does() {
    let (server, mut client, topic) =
        start("client_id = 'tick.*|sluicegate'\noverflow_policy = 'drop_update'");
    (0..10).for_each(|_| _ = client.append(&topic, 0, &records(4)));
    let first = |client: &mut Client, offset| {
        Batch::decode_all(&client.fetch(&topic, 0, offset).records.unwrap())[0].base_offset
    };
    let mut ticker = server.client().named("ticker");
    assert_eq!([0, 29, 36].map(|offset| first(&mut ticker, offset)), [28, 28, 36]);
    assert_eq!(first(&mut client, 0), 0);
    assert_eq!(server.metric("sluicegate_flow_dropped_offsets_total"), 28.0);
    server.wait_for_log(r#"client "ticker" is too far behind on t-0, and skips 28 records"#);

    let fanout = format!("[[fanout]]\nname = 'f'\nurl = '{}'", server.address());
    let secondary = Server::start(&format!("{fanout}\n[[fanout.link]]\nname = 'l'\nfilter = 't'"));
    let mirror = wait_for("the mirror", || secondary.client().find_topic("t"));
    wait_until("every batch", || {
        secondary.client().try_read_batches(&mirror, 0).is_ok_and(|it| it.len() == 10)
    });
}

#[test]
fn a_group_that_overflows_is_kept_out_until_its_position_is_set() {
    let config = rule("group = '.*'\noverflow_policy = 'unsubscribe'");
    let mut server = Server::start(&config);
    let mut client = server.client();
    let topic = client.create_topic("t", 1, &[]);
    ["old", "new"].into_iter().for_each(|group| commit(&mut client, group, &topic, 0));
    commit(&mut client, "healthy", &topic, 5);
    let old = client.call(&requests::join_group("old", "", &["t"]), 3);
    for group in ["new", "healthy"] {
        assert_eq!(client.ask(&join(group, "a", &["t"])).error_code, 0);
    }
    client.append(&topic, 0, &records(11));
    wait_until("both fences", || server.metric("sluicegate_flow_unsubscribed_total") == 2.0);
    let heartbeat = client.ask(&requests::heartbeat("old", &old.member_id, old.generation_id));
    assert_eq!(heartbeat.error_code, UnknownMemberId.code());
    assert!(
        client.ask(&beat("new", "a", 1)).error_message.unwrap().contains("`sluicegate group seek`")
    );
    let members =
        client.ask(&describe(&["new", "healthy"])).groups.into_iter().map(|it| it.members.len());
    assert_eq!(Vec::from_iter(members), [0, 1]);

    server.kill();
    server.resume();
    let mut client = server.client();
    let mut joins = || {
        let codes = [
            client.call(&requests::join_group("old", "", &["t"]), 3).error_code,
            client.ask(&join("new", "a", &["t"])).error_code,
        ];
        codes.map(ResponseError::try_from_code)
    };
    let late = requests::offset_commit("new", "t", 0, 11).with_member_id(text("a"));
    assert_eq!(
        server.client().ask(&late).topics[0].partitions[0].error_code,
        PolicyViolation.code()
    );
    assert_eq!(joins(), [Some(PolicyViolation); 2]);
    assert!(server.run(&["group", "describe", "old"]).unwrap().contains("too far behind on t-0"));
    let seek = |group, to| server.run(&["group", "seek", group, "--to", to]);
    assert!(seek("old", "end").unwrap().contains("t      0          0     11"));
    seek("new", "7").unwrap();
    assert_eq!(joins(), [None; 2]);
    assert!(seek("new", "start").unwrap_err().contains("stop its consumers first"));
}

#[test]
#[ignore = "needs etcd"]
fn a_queue_holds_and_shows_on_instances_that_do_not_coordinate_its_group() {
    let mut site = Site::start(3, &rule("group = 'slow'"));
    let coordinator =
        |site: &Site| site.client().call(&requests::find_coordinator("slow", 3), 3).node_id.0;
    let first = wait_for("a coordinator", || Some(coordinator(&site)).filter(|id| *id > 0));
    let (owner, third) = (first % 3 + 1, (first + 1) % 3 + 1);
    let topic = site.create_on("t", &[owner, third], &[]);
    site.append(&topic, 0, &records(10));
    commit(&mut site[first].client(), "slow", &topic, 0);
    for id in [owner, third] {
        wait_until("a full queue", || unready(&site[id], "t").as_deref() == Some(FULL));
    }
    site[first].kill();
    let mut producer = site[owner].client();
    let next = wait_for("another coordinator", || {
        assert_eq!(error(&mut producer, &topic, &records(1)), Some(NotEnoughReplicas));
        Some(coordinator(&site)).filter(|id| [owner, third].contains(id))
    });
    commit(&mut site[next].client(), "slow", &topic, 1);
    site[third].run(&["ready", "--topic", "t", "--wait", "1m"]).unwrap();
    assert_eq!(error(&mut producer, &topic, &records(1)), None);
}
