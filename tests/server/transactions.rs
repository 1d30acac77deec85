//! Transactions on one instance: what consumers see of them, through restarts and late requests.

use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::{ProduceRequest, ProduceResponse};

use crate::support::requests::{self, LATEST};
use crate::support::transactions::{
    EXPLICIT_END, EXPLICIT_PRODUCE, Producer, describe, describe_producers, init,
};
use crate::support::{Batch, Client, Server, Topic, wait_until};

const NAME: &str = "writer";
const GROUP: &str = "readers";

fn start(config: &str) -> (Server, Client, Topic, Producer) {
    let server = Server::start(config);
    let mut client = server.client();
    let (topic, producer) = (client.create_topic("topic", 2, &[]), client.take_id(&init(NAME)));
    (server, client, topic, producer)
}

fn error(answer: ProduceResponse) -> Option<ResponseError> {
    ResponseError::try_from_code(answer.responses[0].partition_responses[0].error_code)
}

/// Writes `value` to both partitions, and `offset` for the group.
fn write(client: &mut Client, producer: &Producer, topic: &Topic, value: &str, offset: i64) {
    for partition in [0, 1] {
        assert_eq!(
            error(client.ask(&producer.produce(topic, partition, 0, Batch::of(&[value])))),
            None
        );
    }
    let committed = client.ask(&producer.commit_offset(GROUP, &topic.name, 0, offset));
    assert_eq!(committed.topics[0].partitions[0].error_code, 0);
}

/// Gives the producer as it is to go on, once the markers are written.
fn end(client: &mut Client, producer: &Producer, commits: bool) -> Producer {
    let ended = client.ask(&producer.end(commits));
    assert_eq!(ended.error_code, 0);
    client.await_state(&producer.name, if commits { "CompleteCommit" } else { "CompleteAbort" });
    producer.at_epoch(ended.producer_epoch)
}

fn offset(client: &mut Client, stable: bool) -> Result<i64, ResponseError> {
    let request =
        requests::offset_fetch(GROUP, Some(("topic", &[0])), 7).with_require_stable(stable);
    let found = client.call(&request, 7).topics.remove(0).partitions.remove(0);
    ResponseError::try_from_code(found.error_code).map_or(Ok(found.committed_offset), Err)
}

fn restart(server: &mut Server) -> Client {
    server.kill();
    server.resume();
    server.client()
}

#[test]
fn an_instance_has_no_transactions_topic_until_a_producer_looks_for_its_coordinator() {
    let server = Server::start("");
    let mut client = server.client();
    assert_eq!(client.find_topic("__transaction_state"), None);
    client.coordinator_of(NAME);
    assert!(client.find_topic("__transaction_state").is_some());
}

#[test]
fn a_transaction_outlives_a_crash_in_each_of_its_states() {
    let (mut server, _, topic, producer) = start("");
    write(&mut restart(&mut server), &producer, &topic, "kept", 5);

    let mut client = restart(&mut server);
    assert_eq!((client.stable_end(&topic, 0), client.offset_at(&topic, 0, LATEST)), (0, 1));
    assert_eq!(
        (offset(&mut client, false), offset(&mut client, true)),
        (Ok(-1), Err(UnstableOffsetCommit))
    );
    let deleted = client.ask(&requests::delete_groups(&[GROUP]));
    assert_eq!(deleted.results[0].error_code, NonEmptyGroup.code());
    let next = end(&mut client, &producer, true);

    let mut client = restart(&mut server);
    assert_eq!(client.ask(&producer.end(true)).producer_epoch, next.epoch, "a retry is known");
    write(&mut client, &next, &topic, "dropped", 9);
    end(&mut client, &next, false);

    let mut client = restart(&mut server);
    assert_eq!([0, 1].map(|partition| client.read_committed(&topic, partition)), [["kept"]; 2]);
    assert_eq!((client.stable_end(&topic, 1), offset(&mut client, true)), (4, Ok(5)));
}

#[test]
fn a_decision_outlives_a_crash_between_its_markers() {
    for (commits, state) in [(true, "CompleteCommit"), (false, "CompleteAbort")] {
        let (mut server, mut client, topic, producer) = start("");
        write(&mut client, &producer, &topic, "value", 5);
        // The first partition refuses markers of this coordinator, and takes those of the next.
        let add = producer.add("other", &[0], 3);
        let other = client.create_topic("other", 1, &[]);
        let written = client.ask(&producer.marker(&other.name, 0, 1));
        assert_eq!(written.markers[0].topics[0].partitions[0].error_code, 0);
        client.call(&add, 3);
        assert_eq!(client.ask(&producer.end(commits)).error_code, 0);
        wait_until("a retry", || {
            server.metric("sluicegate_transaction_marker_retries_total") > 0.0
        });
        assert_eq!(server.metric("sluicegate_transactions_ending"), 1.0);

        let mut client = restart(&mut server);
        wait_until("the last marker", || client.offset_at(&other, 0, LATEST) == 2);
        client.await_state(NAME, state);
        assert_eq!(client.read_committed(&topic, 0).len(), usize::from(commits));
        assert_eq!(offset(&mut client, true), Ok(if commits { 5 } else { -1 }));
    }
}

#[test]
fn a_decision_is_synced_on_an_instance_that_would_not_wait() {
    let (server, mut client, topic, producer) =
        start("[storage]\nsync = 'interval'\nsync_interval = '1h'");
    write(&mut client, &producer, &topic, "value", 5);
    let syncs = || server.metric("sluicegate_storage_journal_sync_seconds_count").max(0.0);
    let before = syncs();
    assert_eq!(client.ask(&producer.end(true)).error_code, 0);
    assert!(syncs() > before);
}

#[test]
fn a_late_produce_cannot_hang_a_partition() {
    let (_server, mut client, topic, producer) = start("");
    let late = producer.produce(&topic, 0, 0, Batch::of(&["late"]));
    client.call(&producer.add(&topic.name, &[0], 3), 3);
    assert_eq!(client.call(&producer.end(false), EXPLICIT_END).error_code, 0);
    client.await_state(NAME, "CompleteAbort");
    assert_eq!(error(client.call(&late, EXPLICIT_PRODUCE)), Some(TransactionAbortable));

    end(&mut client, &producer, false);
    assert_eq!(error(client.ask(&late)), Some(InvalidProducerEpoch));
    assert_eq!((client.stable_end(&topic, 0), client.offset_at(&topic, 0, LATEST)), (1, 1));
}

#[test]
fn pipelined_batches_stay_in_order_behind_the_first_ones_verification() {
    let (_server, mut client, topic, mut producer) = start("");
    let mut expected = Vec::new();
    for round in 0..5 {
        for sequence in 0..5 {
            expected.push(format!("{round}.{sequence}"));
            let batch = Batch::of(&[expected.last().unwrap()]);
            client.send(&producer.produce(&topic, 0, sequence, batch), 12);
        }
        (0..5).for_each(|_| assert_eq!(error(client.receive::<ProduceRequest>(12)), None));
        producer.epoch = client.ask(&producer.end(true)).producer_epoch;
    }
    client.await_state(NAME, "CompleteCommit");
    assert_eq!(client.read_committed(&topic, 0), expected);
}

#[test]
fn a_transaction_that_times_out_is_aborted_and_an_idle_id_forgotten() {
    let (server, mut client, topic, _) = start("transactions.id_retention = '2s'");
    let hasty = client.take_id(&init("hasty").with_transaction_timeout_ms(1));
    client.call(&hasty.add(&topic.name, &[0], 3), 3);
    wait_until("the marker", || client.stable_end(&topic, 0) == 1);
    let late = hasty.produce(&topic, 0, 0, Batch::of(&["late"]));
    assert_eq!(error(client.ask(&late)), Some(InvalidProducerEpoch));
    wait_until("the ids to go", || {
        server.metric("sluicegate_transactional_ids_expired_total") == 2.0
    });
    let described = client.ask(&describe(&["hasty"])).transaction_states.remove(0);
    assert_eq!(described.error_code, TransactionalIdNotFound.code());
}

#[test]
fn a_transaction_ends_without_a_deleted_topic_and_spares_its_namesake() {
    let (_server, mut client, topic, producer) = start("");
    write(&mut client, &producer, &topic, "value", 5);
    client.ask(&requests::delete_topics(&["topic"], 6));
    let namesake = client.create_topic("topic", 2, &[]);
    end(&mut client, &producer, true);
    assert_eq!((client.offset_at(&namesake, 0, LATEST), offset(&mut client, true)), (0, Ok(-1)));
}

#[test]
fn an_operator_aborts_a_transaction_that_its_coordinator_has_lost() {
    let (mut server, mut client, topic, producer) = start("");
    write(&mut client, &producer, &topic, "hanging", 5);
    server.terminate();
    for log in std::fs::read_dir(server.data_dir().join("logs")).unwrap().map(Result::unwrap) {
        if log.file_name().to_string_lossy().starts_with("__transaction_state") {
            std::fs::remove_dir_all(log.path()).unwrap();
            std::fs::create_dir(log.path()).unwrap();
        }
    }
    server.resume();
    let mut client = server.client();
    assert_ne!(client.take_id(&init(NAME)).id, producer.id);
    client.append(&topic, 0, &Batch::of(&["held up"]));
    assert_eq!(client.read_committed(&topic, 0), [""; 0]);

    let described = client.ask(&describe_producers(&topic.name, &[0]));
    let found = &described.topics[0].partitions[0].active_producers[0];
    assert_eq!((found.producer_id.0, found.current_txn_start_offset), (producer.id, 0));
    client.ask(&producer.marker(&topic.name, 0, 0));
    assert_eq!(client.read_committed(&topic, 0), ["held up"]);

    assert_eq!(offset(&mut client, true), Err(UnstableOffsetCommit));
    (0..50).for_each(|shard| _ = client.ask(&producer.marker("__consumer_offsets", shard, 0)));
    assert_eq!(offset(&mut client, true), Ok(-1));
}
