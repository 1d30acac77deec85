//! Writes a Fetch response whose larger runs of records stay in their files.
//!
//! The response is encoded with those records empty. They are a partition's last field, so the
//! sizes of its parts say where each one's length lies; that is corrected, and a hole put after it.

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_response::{
    AbortedTransaction, FetchableTopicResponse, NodeEndpoint, PartitionData,
};
use kafka_protocol::messages::{BrokerId, FetchResponse, ProducerId};
use kafka_protocol::protocol::Encodable;

use super::gather::Outcome;
use super::sessions::{News, TopicKey};
use crate::api::context::{Context, Redirection};
use crate::api::wire::{text, topic_name};
use crate::log::Payload;
use crate::net::{Outgoing, Step};
use crate::partition::{Isolation, Marks};

const FIRST_FLEXIBLE_VERSION: i16 = 12;
const FIRST_VERSION_TO_NAME_OWNER: i16 = 16;

pub fn answer(
    context: &Context,
    mut response: FetchResponse,
    isolation: Isolation,
    news: Vec<News>,
) -> Step {
    let (mut payloads, mut current) = (Vec::with_capacity(news.len()), None);
    for News { topic, index, outcome } in news {
        if current.as_ref() != Some(&topic) {
            response.responses.push(match current.insert(topic) {
                TopicKey::Name(name) => {
                    FetchableTopicResponse::default().with_topic(topic_name(name))
                }
                TopicKey::Id(id) => FetchableTopicResponse::default().with_topic_id(id.0),
            });
        }
        let (data, payload) =
            partition_data(context, isolation, outcome, &mut response.node_endpoints);
        let topic = response.responses.last_mut().expect("its topic was added");
        topic.partitions.push(data.with_partition_index(index.0));
        payloads.push(payload);
    }
    let frame = context.frame(&response);
    frame.map_or_else(Step::Close, |frame| {
        Step::Answer(open_holes(frame, &response, context.version, payloads))
    })
}

/// The partition's part, and its records if they are not in it.
fn partition_data(
    context: &Context,
    isolation: Isolation,
    outcome: Outcome,
    endpoints: &mut Vec<NodeEndpoint>,
) -> (PartitionData, Option<Payload>) {
    let mut data = PartitionData::default()
        .with_high_watermark(-1)
        .with_aborted_transactions(None)
        .with_records(Some(Bytes::new()));
    let mut set_marks = |marks: Marks| {
        data.high_watermark = marks.high_watermark.0;
        data.last_stable_offset = marks.last_stable.0;
        data.log_start_offset = marks.start.0;
    };
    match outcome {
        Outcome::Records(marks, slice) => {
            set_marks(marks);
            let aborted = slice.aborted.iter().map(|txn| {
                AbortedTransaction::default()
                    .with_producer_id(ProducerId(txn.producer.0))
                    .with_first_offset(txn.first.0)
            });
            data.aborted_transactions =
                (isolation == Isolation::ReadCommitted).then(|| aborted.collect());
            match slice.payload {
                Payload::Copied(bytes) => data.records = Some(bytes),
                in_file => return (data, Some(in_file)),
            }
        }
        Outcome::Diverged(marks, epoch, end) => {
            set_marks(marks);
            (data.diverging_epoch.epoch, data.diverging_epoch.end_offset) = (epoch.0, end.0);
        }
        Outcome::Nearer(marks, follower) => {
            set_marks(marks);
            data.preferred_read_replica = BrokerId(follower.0);
        }
        Outcome::Misdirected(error, key) => {
            data.error_code = error.code();
            if context.version >= FIRST_VERSION_TO_NAME_OWNER
                && let Some(to) = context.redirection(key)
            {
                data.current_leader.leader_id = BrokerId(to.owner.0);
                data.current_leader.leader_epoch = to.epoch.0;
                if endpoints.iter().all(|known| known.node_id != to.owner.0) {
                    endpoints.push(endpoint(&to));
                }
            }
        }
        Outcome::Failed(failure) => {
            use ResponseError::{
                TopicAuthorizationFailed, UnknownTopicId, UnknownTopicOrPartition,
            };
            data.error_code = failure.code_for(context.version >= 6);
            // Kafka's list is empty, not null, for a partition that it never looked at.
            let unknown = matches!(
                failure.error,
                TopicAuthorizationFailed | UnknownTopicId | UnknownTopicOrPartition
            );
            data.aborted_transactions = unknown.then(Vec::new);
        }
    }
    (data, None)
}

fn endpoint(of: &Redirection) -> NodeEndpoint {
    NodeEndpoint::default()
        .with_node_id(BrokerId(of.owner.0))
        .with_host(text(&of.address.host))
        .with_port(of.address.port.into())
        .with_rack(Some(text(&of.rack)))
}

/// `payloads` has one item for each partition of the response that `frame` holds.
fn open_holes(
    frame: Vec<u8>,
    response: &FetchResponse,
    version: i16,
    payloads: Vec<Option<Payload>>,
) -> Outgoing {
    if payloads.iter().all(Option::is_none) {
        return frame.into();
    }
    let flexible = version >= FIRST_FLEXIBLE_VERSION;
    let (tags, empty_length) = (usize::from(flexible), length(0, flexible).len());
    let (mut outgoing, mut copied) = (Outgoing::default(), 0);
    for (end, payload) in partition_ends(response, version).into_iter().zip(payloads) {
        if let Some(Payload::InFile { file, position, len }) = payload {
            outgoing.bytes.extend(&frame[copied..end - tags - empty_length]);
            outgoing.bytes.extend(length(len as usize, flexible));
            outgoing.push_file(file, position, len);
            copied = end - tags;
        }
    }
    outgoing.bytes.extend(&frame[copied..]);
    let size = (outgoing.size() - 4) as u32;
    outgoing.bytes[..4].copy_from_slice(&size.to_be_bytes());
    outgoing
}

/// Where each partition's part ends in the frame.
fn partition_ends(response: &FetchResponse, version: i16) -> Vec<usize> {
    let flexible = version >= FIRST_FLEXIBLE_VERSION;
    let tags = usize::from(flexible);
    // The size, the header, the throttle time, the error and session, and the count of topics.
    let session = if version >= 7 { 6 } else { 0 };
    let mut topic_end =
        4 + (4 + tags) + 4 + session + length(response.responses.len(), flexible).len();
    let mut ends = Vec::new();
    for topic in &response.responses {
        topic_end += size(topic, version);
        let (first, mut end) = (ends.len(), topic_end - tags);
        for partition in topic.partitions.iter().rev() {
            ends.push(end);
            end -= size(partition, version);
        }
        ends[first..].reverse();
    }
    ends
}

fn size(part: &impl Encodable, version: i16) -> usize {
    part.compute_size(version).expect("it has just been encoded")
}

/// The length of an array or of bytes, as the wire has it.
fn length(len: usize, flexible: bool) -> Vec<u8> {
    if !flexible {
        return (len as u32).to_be_bytes().into();
    }
    let (mut rest, mut bytes) = (len + 1, Vec::new());
    while rest >= 0x80 {
        bytes.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    bytes.push(rest as u8);
    bytes
}
