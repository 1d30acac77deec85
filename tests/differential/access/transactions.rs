//! Producers and transactions.

use kafka_protocol::messages::ListTransactionsRequest;

use super::{Turn, merged, strs};
use crate::support::requests;
use crate::support::transactions::{self, Producer};

/// A producer for a transactional id that the rights cover, and for one that they do not.
fn producers(turn: &mut Turn) -> [Producer; 2] {
    turn.fresh().map(|name| turn.admin.take_id(&transactions::init(&name)))
}

pub fn init(turn: &mut Turn) {
    turn.check("idempotent", &requests::init_producer_id());
    for name in turn.fresh() {
        turn.check("transactional", &transactions::init(&name));
    }
}

pub fn add_partitions(turn: &mut Turn) {
    let version = turn.version;
    for producer in producers(turn) {
        if version < 4 {
            let each = turn.topics().map(|it| producer.add(&it.name, &[0], version));
            turn.check("all", &merged(each, |it| &mut it.v3_and_below_topics));
        }
        turn.check("own", &producer.add(&turn.own.name, &[0], version));
    }
}

pub fn add_offsets(turn: &mut Turn) {
    for producer in producers(turn) {
        for group in turn.both() {
            turn.check("one", &producer.add_offsets(&group));
        }
    }
}

pub fn commit_offsets(turn: &mut Turn) {
    for producer in producers(turn) {
        for group in turn.both() {
            turn.admin.ask(&producer.add_offsets(&group));
            let each = turn.topics().map(|it| producer.commit_offset(&group, &it.name, 0, 1));
            turn.check("all", &merged(each, |it| &mut it.topics));
        }
    }
}

pub fn end(turn: &mut Turn) {
    for producer in producers(turn) {
        turn.admin.call(&producer.add(&turn.own.name, &[0], 3), 3);
        turn.check("abort", &producer.end(false));
    }
}

pub fn write_markers(turn: &mut Turn) {
    let producer = Producer { name: String::new(), id: 1, epoch: 0 };
    turn.check("unknown partition", &producer.marker(&turn.hidden.name, 9, 0));
}

pub fn describe_producers(turn: &mut Turn) {
    let names = turn.topics().map(|it| it.name).into_iter().chain(["a b".to_owned()]);
    let each = names.map(|name| transactions::describe_producers(&name, &[0]));
    turn.check("all", &merged(each, |it| &mut it.topics));
}

pub fn describe_ids(turn: &mut Turn) {
    for producer in producers(turn) {
        for topic in turn.both() {
            turn.admin.call(&producer.add(&topic, &[0], 3), 3);
        }
    }
    turn.check_part("open", &transactions::describe(&strs(&turn.fresh())), |answer| {
        answer.transaction_states.iter_mut().for_each(|it| it.transaction_start_time_ms = 0);
    });
    turn.check("missing", &transactions::describe(&strs(&turn.both())));
}

pub fn list_ids(turn: &mut Turn) {
    producers(turn);
    turn.check("all", &ListTransactionsRequest::default());
}
