//! The transaction requests, and a producer that sends them one step at a time.

use kafka_protocol::messages::add_partitions_to_txn_request::{
    AddPartitionsToTxnTopic, AddPartitionsToTxnTransaction,
};
use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kafka_protocol::messages::write_txn_markers_request::{
    WritableTxnMarker, WritableTxnMarkerTopic,
};
use kafka_protocol::messages::*;

use super::batch::{CONTROL, TRANSACTIONAL};
use super::requests::{self, LATEST};
use super::{Batch, Client, Topic, text, wait_for, wait_until};

/// The last versions before KIP-890's second, in which a write adds its own partition.
pub const EXPLICIT_PRODUCE: i16 = 11;
pub const EXPLICIT_END: i16 = 4;

/// COORDINATOR_LOAD_IN_PROGRESS, COORDINATOR_NOT_AVAILABLE, NOT_COORDINATOR and
/// CONCURRENT_TRANSACTIONS.
pub const RETRIABLE: [i16; 4] = [14, 15, 16, 51];

#[derive(Clone, Debug)]
pub struct Producer {
    pub name: String,
    pub id: i64,
    pub epoch: i16,
}

pub fn find_coordinator(name: &str, version: i16) -> FindCoordinatorRequest {
    requests::find_coordinator(name, version).with_key_type(1)
}

pub fn init(name: &str) -> InitProducerIdRequest {
    requests::init_producer_id()
        .with_transactional_id(Some(text(name)))
        .with_transaction_timeout_ms(600_000)
}

pub fn describe(names: &[&str]) -> DescribeTransactionsRequest {
    let ids = names.iter().map(|name| text(name));
    DescribeTransactionsRequest::default().with_transactional_ids(ids.collect())
}

pub fn describe_producers(topic: &str, partitions: &[i32]) -> DescribeProducersRequest {
    let topic =
        TopicRequest::default().with_name(text(topic)).with_partition_indexes(partitions.to_vec());
    DescribeProducersRequest::default().with_topics(vec![topic])
}

impl Producer {
    pub fn init_again(&self) -> InitProducerIdRequest {
        init(&self.name).with_producer_id(ProducerId(self.id)).with_producer_epoch(self.epoch)
    }

    pub fn at_epoch(&self, epoch: i16) -> Self {
        Self { epoch, ..self.clone() }
    }

    pub fn add(&self, topic: &str, partitions: &[i32], version: i16) -> AddPartitionsToTxnRequest {
        let topic = AddPartitionsToTxnTopic::default()
            .with_name(text(topic))
            .with_partitions(partitions.to_vec());
        if version < 4 {
            return AddPartitionsToTxnRequest::default()
                .with_v3_and_below_transactional_id(text(&self.name))
                .with_v3_and_below_producer_id(ProducerId(self.id))
                .with_v3_and_below_producer_epoch(self.epoch)
                .with_v3_and_below_topics(vec![topic]);
        }
        let transaction = AddPartitionsToTxnTransaction::default()
            .with_transactional_id(text(&self.name))
            .with_producer_id(ProducerId(self.id))
            .with_producer_epoch(self.epoch)
            .with_topics(vec![topic]);
        AddPartitionsToTxnRequest::default().with_transactions(vec![transaction])
    }

    pub fn add_offsets(&self, group: &str) -> AddOffsetsToTxnRequest {
        AddOffsetsToTxnRequest::default()
            .with_transactional_id(text(&self.name))
            .with_producer_id(ProducerId(self.id))
            .with_producer_epoch(self.epoch)
            .with_group_id(text(group))
    }

    pub fn produce(
        &self,
        topic: &Topic,
        partition: i32,
        sequence: i32,
        batch: Batch,
    ) -> ProduceRequest {
        let batch =
            Batch { flags: TRANSACTIONAL, ..batch.idempotent(self.id, self.epoch, sequence) };
        requests::produce(topic, partition, batch.encode())
            .with_transactional_id(Some(text(&self.name)))
    }

    pub fn commit_offset(
        &self,
        group: &str,
        topic: &str,
        partition: i32,
        offset: i64,
    ) -> TxnOffsetCommitRequest {
        let partition = TxnOffsetCommitRequestPartition::default()
            .with_partition_index(partition)
            .with_committed_offset(offset);
        let topic = TxnOffsetCommitRequestTopic::default()
            .with_name(text(topic))
            .with_partitions(vec![partition]);
        TxnOffsetCommitRequest::default()
            .with_transactional_id(text(&self.name))
            .with_group_id(text(group))
            .with_producer_id(ProducerId(self.id))
            .with_producer_epoch(self.epoch)
            .with_topics(vec![topic])
    }

    pub fn end(&self, commits: bool) -> EndTxnRequest {
        EndTxnRequest::default()
            .with_transactional_id(text(&self.name))
            .with_producer_id(ProducerId(self.id))
            .with_producer_epoch(self.epoch)
            .with_committed(commits)
    }

    /// An operator's abort.
    pub fn marker(
        &self,
        topic: &str,
        partition: i32,
        coordinator_epoch: i32,
    ) -> WriteTxnMarkersRequest {
        let topic = WritableTxnMarkerTopic::default()
            .with_name(text(topic))
            .with_partition_indexes(vec![partition]);
        let marker = WritableTxnMarker::default()
            .with_producer_id(ProducerId(self.id))
            .with_producer_epoch(self.epoch)
            .with_coordinator_epoch(coordinator_epoch)
            .with_topics(vec![topic]);
        WriteTxnMarkersRequest::default().with_markers(vec![marker])
    }
}

impl Client {
    /// The id of the instance that coordinates a transactional id.
    pub fn coordinator_of(&mut self, name: &str) -> i32 {
        wait_for("a transaction coordinator", || {
            let found = self.call(&find_coordinator(name, 3), 3);
            (found.error_code == 0).then_some(found.node_id.0)
        })
    }

    /// Takes a transactional id at its coordinator, which this connection must be to.
    pub fn take_id(&mut self, request: &InitProducerIdRequest) -> Producer {
        let name = request.transactional_id.as_ref().unwrap().to_string();
        self.coordinator_of(&name);
        let given = wait_for("a producer id", || {
            Some(self.ask(request)).filter(|it| !RETRIABLE.contains(&it.error_code))
        });
        assert_eq!(given.error_code, 0);
        Producer { name, id: given.producer_id.0, epoch: given.producer_epoch }
    }

    pub fn await_state(&mut self, name: &str, state: &str) {
        wait_until(&format!("{name} to be {state}"), || {
            self.ask(&describe(&[name])).transaction_states[0].transaction_state.as_str() == state
        });
    }

    /// The last stable offset.
    pub fn stable_end(&mut self, topic: &Topic, partition: i32) -> i64 {
        let request = requests::list_offsets(topic, partition, LATEST).with_isolation_level(1);
        self.ask(&request).topics[0].partitions[0].offset
    }

    /// The values that a `read_committed` consumer gets, from offset 0.
    pub fn read_committed(&mut self, topic: &Topic, partition: i32) -> Vec<String> {
        let (mut offset, mut values) = (0, Vec::new());
        loop {
            let request = requests::fetch(topic, partition, offset).with_isolation_level(1);
            let answer = self.ask(&request).responses.remove(0).partitions.remove(0);
            assert_eq!(answer.error_code, 0);
            let batches = Batch::decode_all(&answer.records.unwrap());
            let Some(last) = batches.last() else { return values };
            offset = last.next_offset();
            let (mut aborted, mut skipping) =
                (answer.aborted_transactions.unwrap_or_default(), Vec::new());
            for batch in batches {
                let begun = aborted.extract_if(.., |it| it.first_offset < batch.next_offset());
                skipping.extend(begun.map(|it| it.producer_id.0));
                if batch.flags & CONTROL != 0 {
                    skipping.retain(|id| *id != batch.producer_id);
                } else if !skipping.contains(&batch.producer_id) {
                    let records = batch.stored_records().filter_map(|it| it.value);
                    values.extend(records.map(|it| String::from_utf8(it.into()).unwrap()));
                }
            }
        }
    }
}
