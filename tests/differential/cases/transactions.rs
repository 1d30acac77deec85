//! Transactions: their coordinator, their writes and offsets, and what operators ask about them.

use kafka_protocol::messages::*;
use parking_lot::Mutex;

use super::groups::found;
use crate::side::Side;
use crate::support::requests::{self, join_group, offset_fetch, sync_group};
use crate::support::transactions::{
    EXPLICIT_END, Producer, describe, describe_producers, find_coordinator, init,
};
use crate::support::{Topic, text, wait_until};

/// Kafka's owner batches its questions to the coordinator. It words all their answers for the first
/// one's version, and drops a question when a second comes for the same id, such as the empty one.
static ASKING: Mutex<()> = Mutex::new(());

fn begin(side: &mut Side) -> (Topic, Producer) {
    let name = side.name("x");
    (side.topic("t", 2, &[]), side.client.take_id(&init(&name)))
}

/// Kafka writes markers after it answers, and meanwhile answers CONCURRENT_TRANSACTIONS.
fn show(side: &mut Side, case: &str, producer: &Producer) {
    let request = describe(&[&producer.name]);
    wait_until("the markers", || {
        !side.client.ask(&request).transaction_states[0].transaction_state.starts_with("Prepare")
    });
    side.check(&format!("after {case}"), &request);
}

fn add(side: &mut Side, producer: &Producer, topic: &Topic) {
    side.client.call(&producer.add(&topic.name, &[0], 3), 3);
}

fn end_explicitly(side: &mut Side, producer: &Producer, commits: bool) {
    assert_eq!(side.client.call(&producer.end(commits), EXPLICIT_END).error_code, 0);
    show(side, if commits { "the commit" } else { "the abort" }, producer);
}

/// The producer as it would be if it were mistaken in each way.
fn impostors(producer: &Producer) -> [(&'static str, Producer); 4] {
    [
        ("unknown id", Producer { name: format!("{}?", producer.name), ..producer.clone() }),
        ("empty id", Producer { name: String::new(), ..producer.clone() }),
        ("other producer", Producer { id: producer.id + 1_000_000, ..producer.clone() }),
        ("later epoch", producer.at_epoch(producer.epoch + 5)),
    ]
}

pub fn take_id(side: &mut Side) {
    let (topic, first) = begin(side);
    if side.version > 0 {
        side.check("its coordinator", &find_coordinator(&first.name, side.version));
    }
    for timeout in [-1, 0, 900_001, 900_000] {
        side.check(
            &format!("timeout {timeout}"),
            &init(&first.name).with_transaction_timeout_ms(timeout),
        );
    }
    let current = first.at_epoch(1);
    if side.version >= 3 {
        side.check("fenced", &first.init_again());
        side.check("next epoch", &current.init_again());
        side.check("next epoch again", &current.init_again());
        for (case, impostor) in impostors(&current) {
            side.check(case, &impostor.init_again());
        }
    }
    show(side, "all that", &first);
    let open = side.client.take_id(&init(&first.name));
    add(side, &open, &topic);
    side.check("over an open transaction", &init(&first.name));
}

pub fn add_partitions(side: &mut Side) {
    let ((topic, producer), version) = (begin(side), side.version);
    for (case, impostor) in impostors(&producer) {
        side.check(case, &impostor.add(&topic.name, &[0], version));
    }
    for (case, name, partitions) in [
        ("unknown topic", "missing", &[0][..]),
        ("good and bad partitions", &topic.name, &[0, 2, -1]),
        ("one partition twice", &topic.name, &[0, 0]),
        ("again", &topic.name, &[0]),
        ("internal topic", "__consumer_offsets", &[0]),
    ] {
        side.check(case, &producer.add(name, partitions, version));
        show(side, case, &producer);
    }
    if version >= 4 {
        let mut verify = producer.add(&topic.name, &[0, 1], version);
        verify.transactions[0].verify_only = true;
        verify
            .transactions
            .extend(impostors(&producer)[0].1.add(&topic.name, &[0], version).transactions);
        side.check("verified, beside another", &verify);
    }
}

pub fn end(side: &mut Side) {
    let (topic, mut producer) = begin(side);
    for (case, impostor) in impostors(&producer) {
        side.check(case, &impostor.end(true));
    }
    for (round, (open, commits)) in
        [(false, true), (false, false), (true, true), (false, false), (true, false), (false, true)]
            .into_iter()
            .enumerate()
    {
        if open {
            add(side, &producer, &topic);
        }
        let before = producer.clone();
        for (case, commits) in [("asked", commits), ("retried", commits), ("reversed", !commits)] {
            let case = format!("{round}: {case}");
            let ended = side.check(&case, &before.end(commits));
            producer.epoch = producer.epoch.max(ended.producer_epoch);
            show(side, &case, &producer);
        }
    }
    side.check("markers", &requests::fetch(&topic, 0, 0));
}

pub fn produce(side: &mut Side) {
    let _alone = ASKING.lock();
    let (topic, producer) = begin(side);
    let batch = side.batch(&["a"]);
    let write = |producer: &Producer, partition, sequence| {
        producer.produce(&topic, partition, sequence, batch.clone())
    };
    for (case, impostor) in impostors(&producer) {
        side.check(case, &write(&impostor, 1, 0));
    }
    let producer = side.client.take_id(&init(&producer.name));
    add(side, &producer, &topic);
    side.check("first", &write(&producer, 0, 0));
    side.check("retried", &write(&producer, 0, 0));
    side.check("out of order", &write(&producer, 0, 5));
    side.check("second", &write(&producer, 0, 1));
    let plain = batch.clone().idempotent(producer.id, producer.epoch, 2);
    side.check("outside the open transaction", &requests::produce(&topic, 0, plain.encode()));
    let other = side.topic("u", 1, &[]);
    side.check("not added, nor from zero", &producer.produce(&other, 0, 3, batch.clone()));
    let read = |side: &mut Side, case| {
        side.check(case, &requests::fetch(&topic, 0, 0).with_isolation_level(1))
    };
    read(side, "while it is open");
    end_explicitly(side, &producer, false);
    read(side, "aborted");
    side.check("late", &write(&producer, 0, 2));
    side.client.take_id(&init(&producer.name));
    side.check("fenced", &write(&producer, 0, 3));
}

pub fn offsets(side: &mut Side) {
    let _alone = ASKING.lock();
    let ((topic, producer), group) = (begin(side), side.name("g"));
    let commit = |producer: &Producer, partition, offset| {
        producer.commit_offset(&group, &topic.name, partition, offset)
    };
    let fetch = |side: &mut Side, case: &str| {
        for (stable, wanted) in [
            (false, Some((&*topic.name, &[0, 1][..]))),
            (true, Some((&topic.name, &[0, 1]))),
            (true, None),
        ] {
            let answer =
                side.client.call(&offset_fetch(&group, wanted, 8).with_require_stable(stable), 8);
            side.record(
                &format!("{case}, {stable}, {}", wanted.is_some()),
                ApiKey::OffsetFetch,
                8,
                crate::tree::Tree::of(&answer),
            );
        }
    };
    side.check("not added", &commit(&producer, 0, 1));
    for (case, impostor) in impostors(&producer) {
        side.check(case, &impostor.add_offsets(&group));
    }
    side.check("unknown producer", &commit(&impostors(&producer)[2].1, 0, 1));
    for (round, commits) in [true, false].into_iter().enumerate() {
        side.check("added", &producer.add_offsets(&group));
        side.check("pending", &commit(&producer, 0, 10 + round as i64));
        side.check("unknown partition", &commit(&producer, 2, 1));
        fetch(side, &format!("{round}: pending"));
        end_explicitly(side, &producer, commits);
        fetch(side, &format!("{round}: ended"));
    }
    side.client.ask(&producer.add_offsets(&group));
    side.check("empty group id", &producer.commit_offset("", &topic.name, 0, 1));
    side.check("overtaken", &commit(&producer, 0, 20));
    side.client.ask(&requests::offset_commit(&group, &topic.name, 0, 21));
    side.check("deleted", &commit(&producer, 1, 22));
    side.client.ask(&requests::offset_delete(&group, &topic.name, 1));
    fetch(side, "overtaken and deleted");
    end_explicitly(side, &producer, true);
    fetch(side, "overtaken and ended");
}

pub fn offsets_of_members(side: &mut Side) {
    let _alone = ASKING.lock();
    let ((topic, producer), group) = (begin(side), side.name("g"));
    let commit = |member: &str, generation| {
        let request = producer.commit_offset(&group, &topic.name, 0, 1);
        request.with_member_id(text(member)).with_generation_id(generation)
    };
    side.client.ask(&producer.add_offsets(&group));
    if side.version >= 3 {
        side.check("generation of an unknown group", &commit("nobody", 1));
    }
    let member = found(side, join_group(&group, "", &[&topic.name]));
    side.check("no member named", &commit("", -1));
    if side.version >= 3 {
        side.check("before the assignment", &commit(&member, 1));
        side.client.ask(&sync_group(&group, &member, 1, &[]));
        for (case, member, generation) in [
            ("member", &*member, 1),
            ("old generation", &member, 0),
            ("no generation", &member, -1),
            ("stranger", "nobody", 1),
        ] {
            side.check(case, &commit(member, generation));
        }
    }
}

pub fn operators(side: &mut Side) {
    let _alone = ASKING.lock();
    let (topic, _) = begin(side);
    let producer = side.client.take_id(&init(&side.name("x")));
    let producers =
        |side: &mut Side, case| side.check(case, &describe_producers(&topic.name, &[0, 1, 2]));
    side.client.ask(&producer.produce(&topic, 0, 0, side.batch(&["a", "b"])));
    producers(side, "open");
    side.check("unknown topic", &describe_producers("missing", &[0]));
    side.check("illegal topic", &describe_producers("a/b", &[0]));
    side.check("unknown and empty ids", &describe(&[&side.name("nobody"), ""]));
    for (case, request) in [
        ("old epoch", producer.at_epoch(0).marker(&topic.name, 0, 0)),
        ("unknown partition", producer.marker(&topic.name, 2, 0)),
        ("abort", producer.marker(&topic.name, 0, 0)),
        ("where it never wrote", producer.marker(&topic.name, 1, 7)),
        ("old coordinator", producer.marker(&topic.name, 1, 6)),
        ("no markers", WriteTxnMarkersRequest::default()),
    ] {
        side.check(case, &request);
    }
    producers(side, "aborted");
}

pub fn list(side: &mut Side) {
    let (topic, open) = begin(side);
    let (idle, prefix) = (side.client.take_id(&init(&side.name("y"))), side.name(""));
    add(side, &open, &topic);
    let all = ListTransactionsRequest::default;
    let states =
        |names: &[&str]| all().with_state_filters(names.iter().map(|it| text(it)).collect());
    let pattern = |pattern: &str| all().with_transactional_id_pattern(Some(text(pattern)));
    for (since, case, request) in [
        (0, "all", all()),
        (0, "by state", states(&["Ongoing", "Dead"])),
        (0, "by an unknown state", states(&["ongoing"])),
        (0, "by producer", all().with_producer_id_filters(vec![ProducerId(idle.id)])),
        (1, "by age", all().with_duration_filter(500_000)),
        (2, "by pattern", pattern(".*-x")),
        (2, "by part of a name", pattern("x")),
        (2, "by an empty pattern", pattern("")),
        (2, "by a broken pattern", pattern("(")),
    ] {
        if side.version >= since {
            side.check_part(case, &request, |answer| {
                answer.transaction_states.retain(|it| it.transactional_id.starts_with(&prefix));
            });
        }
    }
}
