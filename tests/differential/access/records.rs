//! Writing, reading and deleting records.

use kafka_protocol::messages::BrokerId;

use super::{Turn, merged};
use crate::support::requests::{self, LATEST};
use crate::support::transactions::Producer;

pub fn produce(turn: &mut Turn) {
    let batch = turn.batch(&["value"]);
    // Kafka cannot tell two unknown ids apart unless they differ.
    let each = turn.topics().into_iter().take(if turn.version >= 13 { 3 } else { 4 });
    let request =
        merged(each.map(|it| requests::produce(&it, 0, batch.encode())), |it| &mut it.topic_data);
    turn.check("plain", &request);
    let [own, hidden] = turn.both();
    turn.check("needless id", &request.with_transactional_id(Some(requests::text(&hidden))));
    turn.check("unknown partition", &requests::produce(&turn.hidden, 9, batch.encode()));
    for (case, name) in [("own id", own), ("other id", hidden)] {
        let producer = Producer { name, id: 1, epoch: 0 };
        turn.check(case, &producer.produce(&turn.hidden, 0, 0, batch.clone()));
    }
}

pub fn fetch(turn: &mut Turn) {
    let batch = turn.batch(&["value"]);
    turn.admin.append(&turn.own, 0, &batch);
    turn.admin.append(&turn.hidden, 0, &batch);
    for topic in turn.topics() {
        let request = requests::fetch(&topic, 0, 0);
        turn.check("consumer", &request);
        let mut request = request;
        match turn.version {
            ..15 => request.replica_id = BrokerId(7),
            _ => request.replica_state.replica_id = BrokerId(7),
        }
        turn.check("replica", &request);
    }
    if turn.version >= 7 {
        let each = [&turn.own, &turn.hidden].map(|it| requests::fetch(it, 0, 0));
        let first = merged(each, |it| &mut it.topics).with_session_epoch(0);
        let session = turn.check("new session", &first).session_id;
        let next = first.with_topics(Vec::new()).with_session_id(session).with_session_epoch(1);
        turn.check_part("session", &next, |answer| {
            answer.responses.sort_by_key(|it| it.partitions[0].error_code);
        });
    }
}

pub fn list_offsets(turn: &mut Turn) {
    let each = turn.topics().map(|it| requests::list_offsets(&it, 0, LATEST));
    turn.check("all", &merged(each, |it| &mut it.topics));
}

pub fn end_of_epoch(turn: &mut Turn) {
    let each = turn.topics().map(|it| requests::offset_for_leader_epoch(&it, 0, 0));
    turn.check("all", &merged(each, |it| &mut it.topics));
}

pub fn delete_records(turn: &mut Turn) {
    let each = turn.topics().map(|it| requests::delete_records(&it, 0, 0));
    turn.check("all", &merged(each, |it| &mut it.topics));
}
