//! What holds clients back, request by request. `compat-tests/` shows what real clients make of it.

mod disk;
mod limits;
mod queues;

use kafka_protocol::ResponseError;

use crate::support::{Batch, Client, Server, Topic, requests, wait_until};

fn records(count: usize) -> Batch {
    Batch::of(&vec!["x"; count])
}

/// The error with which a batch is refused, if it is, and its message.
fn offer(client: &mut Client, topic: &Topic, batch: &Batch) -> Option<(ResponseError, String)> {
    let answer = client.produce(topic, 0, batch.encode());
    Some((
        ResponseError::try_from_code(answer.error_code)?,
        answer.error_message.unwrap_or_default().to_string(),
    ))
}

fn error(client: &mut Client, topic: &Topic, batch: &Batch) -> Option<ResponseError> {
    offer(client, topic, batch).map(|(error, _)| error)
}

fn commit(client: &mut Client, group: &str, topic: &Topic, offset: i64) {
    let request = requests::offset_commit(group, &topic.name, 0, offset);
    wait_until("the commit", || client.ask(&request).topics[0].partitions[0].error_code == 0);
}

/// What `sluicegate ready` complains of.
fn unready(server: &Server, topic: &str) -> Option<String> {
    server
        .run(&["ready", "--topic", topic])
        .err()
        .map(|it| it.replace("not ready\nerror: ", "").trim().into())
}
