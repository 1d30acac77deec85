//! WriteTxnMarkers: how an operator ends a transaction that hangs (KIP-664).
//!
//! Coordinators send their markers over the peer port, and never this way.

use std::collections::BTreeMap;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::write_txn_markers_request::WritableTxnMarker;
use kafka_protocol::messages::write_txn_markers_response::{
    WritableTxnMarkerPartitionResult, WritableTxnMarkerResult, WritableTxnMarkerTopicResult,
};
use kafka_protocol::messages::{
    ProducerId, TopicName, WriteTxnMarkersRequest, WriteTxnMarkersResponse,
};

use super::failure::Failure;
use super::misdirected::Misdirected;
use super::transactions::{author, marker};
use super::{Context, Handler};
use crate::log::Ending;
use crate::types::LeaderEpoch;

/// Each partition's code, by topic.
type Codes = BTreeMap<TopicName, BTreeMap<i32, i16>>;

impl Handler for WriteTxnMarkersRequest {
    async fn handle(self, context: &Context) -> WriteTxnMarkersResponse {
        let mut results = Vec::new();
        for order in &self.markers {
            results.push((order.producer_id, write(order, context).await));
        }
        respond(results)
    }
}

impl Misdirected for WriteTxnMarkersRequest {
    fn refuse(self, _: i16) -> Option<WriteTxnMarkersResponse> {
        let refuse = |order| codes_of(order, ResponseError::NotLeaderOrFollower);
        Some(respond(self.markers.iter().map(|it| (it.producer_id, refuse(it))).collect()))
    }
}

async fn write(order: &WritableTxnMarker, context: &Context) -> Codes {
    if order.producer_id.0 < 0 || order.producer_epoch < 0 {
        return codes_of(order, ResponseError::InvalidRequest);
    }
    let ending = Ending {
        author: author(order.producer_id, order.producer_epoch),
        marker: marker(order.transaction_result),
        coordinator: LeaderEpoch(order.coordinator_epoch),
        serial: None,
    };
    let (mut codes, mut known) =
        (codes_of(order, ResponseError::UnknownTopicOrPartition), Vec::new());
    for (name, partitions) in &mut codes {
        let found = |(index, code): (&i32, _)| Some((context.partition(name, *index).ok()?, code));
        known.extend(partitions.iter_mut().filter_map(found));
    }
    let keys: Vec<_> = known.iter().map(|(partition, _)| (partition.key(), None)).collect();
    let outcomes = context.transactor.marking().mark(&ending, &keys).await;
    for ((partition, code), outcome) in known.into_iter().zip(outcomes) {
        *code = match outcome {
            Ok(true) => {
                let (who, what, id) = (&context.caller, ending.marker, ending.author.id);
                tracing::warn!("{who} wrote the marker {what:?} for producer {id} to {partition}");
                0
            }
            Ok(false) => ResponseError::RequestTimedOut.code(),
            Err(error) => Failure::from(error).code(),
        };
    }
    codes
}

fn codes_of(order: &WritableTxnMarker, error: ResponseError) -> Codes {
    let mut codes = Codes::new();
    for topic in order.topics.iter().filter(|topic| !topic.partition_indexes.is_empty()) {
        let partitions = topic.partition_indexes.iter().map(|index| (*index, error.code()));
        codes.entry(topic.name.clone()).or_default().extend(partitions);
    }
    codes
}

/// A producer has one result, however many markers name it.
fn respond(results: Vec<(ProducerId, Codes)>) -> WriteTxnMarkersResponse {
    let mut merged = BTreeMap::<_, Codes>::new();
    for (producer, codes) in results {
        for (name, partitions) in codes {
            merged.entry(producer).or_default().entry(name).or_default().extend(partitions);
        }
    }
    let topic = |(name, partitions): (_, BTreeMap<_, _>)| {
        let partitions = partitions.into_iter().map(|(index, code)| {
            WritableTxnMarkerPartitionResult::default()
                .with_partition_index(index)
                .with_error_code(code)
        });
        WritableTxnMarkerTopicResult::default()
            .with_name(name)
            .with_partitions(partitions.collect())
    };
    let markers = merged.into_iter().map(|(producer, codes)| {
        WritableTxnMarkerResult::default()
            .with_producer_id(producer)
            .with_topics(codes.into_iter().map(topic).collect())
    });
    WriteTxnMarkersResponse::default().with_markers(markers.collect())
}
