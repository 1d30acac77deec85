//! Works through a Produce request partition by partition, and builds its answer.

use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::produce_request::TopicProduceData;
use kafka_protocol::messages::produce_response::{
    BatchIndexAndErrorMessage, PartitionProduceResponse, TopicProduceResponse,
};
use kafka_protocol::messages::{ProduceRequest, ProduceResponse, TransactionalId};
use tokio::time::{Instant, sleep_until, timeout_at};

use super::clearance::{Clearances, Wanted, clear};
use super::redirect::answer;
use super::setbacks::Sent;
use super::store::{NotStored, Terms, store};
use crate::api::access::Sight;
use crate::api::context::Context;
use crate::api::failure::Failure;
use crate::api::wire::{text, topic_name};
use crate::config::Backpressure;
use crate::flow::Direction;
use crate::metadata::Distance;
use crate::net::Step;
use crate::partition::{Acks, HostedTopic, Partition, Written};
use crate::protocol::{BatchError, MAX_INFLATED, Refusal, Workspace, single_batch};
use crate::types::{MESSAGES, PartitionIndex, TopicId};

/// An answer about more partitions than this is too large to keep several of per connection.
const MAX_OVERLAPPING_PARTITIONS: usize = 1024;

/// Once an answer blames this many records, later refusals in it name none.
const MAX_BLAMED: usize = 1000;

/// What an append costs beyond its bytes, counted as bytes.
const APPEND_EFFORT: usize = 4 << 10;

/// How long a producer that is told to retry waits for that answer. Waiting for room instead would
/// pin its request's memory, and hold up its other topics.
const SLOWING: Duration = Duration::from_millis(50);

/// The next batch decompresses further than the workspace allows, and was left for later.
#[derive(Debug)]
pub struct TooHeavy;

/// A topic that the producer may write to, or the error for each of its partitions.
type Found = Result<Arc<HostedTopic>, ResponseError>;

pub struct Job {
    pub context: Context,
    pub transactional_id: Option<TransactionalId>,
    clearances: Clearances,
    terms: Terms,
    timeout: Duration,
    topics: Vec<TopicProduceData>,
    response: ProduceResponse,
    /// One for each of `topics`.
    hosted: Vec<Found>,
    distance: Distance,
    uncommitted: Vec<Uncommitted>,
    blamed: usize,
    is_slowed: bool,
}

struct Uncommitted {
    partition: Arc<Partition>,
    written: Written,
    /// Its topic's place in the response, and its own.
    place: (usize, usize),
}

impl Job {
    pub fn new(request: ProduceRequest, sight: &Sight, context: Context) -> Self {
        let acks = match request.acks {
            0 => Some(Acks::None),
            1 => Some(Acks::Owner),
            -1 => Some(Acks::All),
            _ => None,
        };
        let mut topics = request.topic_data;
        topics.retain(|topic| !topic.partition_data.is_empty());
        let throttle_time_ms = context.allowance(Direction::Produce).map_or(0, |allowance| {
            let batches =
                topics.iter().flat_map(|it| &it.partition_data).flat_map(|it| &it.records);
            context.charge(allowance, batches.map(|it| it.len() as u64).sum())
        });
        Self {
            hosted: topics.iter().map(|topic| find(topic, sight, context.version)).collect(),
            distance: distance(&context),
            terms: Terms { version: context.version, acks },
            context,
            transactional_id: request.transactional_id,
            clearances: Clearances::new(),
            timeout: Duration::from_millis(request.timeout_ms.try_into().unwrap_or(0)),
            topics,
            response: ProduceResponse::default().with_throttle_time_ms(throttle_time_ms),
            uncommitted: Vec::new(),
            blamed: 0,
            is_slowed: false,
        }
    }

    /// Whether it names a partition that this instance has not heard of.
    pub fn names_unknown(&self) -> bool {
        let mut allowed = self.topics.iter().zip(&self.hosted).filter(|(_, it)| !is_denied(it));
        allowed.any(|(topic, hosted)| {
            let count = hosted.as_ref().map_or(0, |hosted| hosted.partitions.len());
            topic.partition_data.iter().any(|data| data.index as usize >= count)
        })
    }

    /// A denial stands, and is not reported twice.
    pub fn find_topics_again(&mut self, sight: &Sight) {
        for (topic, hosted) in self.topics.iter().zip(&mut self.hosted) {
            if !is_denied(hosted) {
                *hosted = find(topic, sight, self.terms.version);
            }
        }
    }

    /// Gets leave for its transactional batches, if it has a transactional id.
    pub async fn clear(&mut self) {
        let Some(id) = &self.transactional_id else { return };
        let mut wanted = Vec::new();
        for (topic, hosted) in self.topics.iter().zip(&self.hosted) {
            let Some(hosted) = hosted.as_ref().ok().filter(|it| !it.topic.is_internal()) else {
                continue;
            };
            wanted.extend(topic.partition_data.iter().filter_map(|data| {
                let header = single_batch(data.records.as_deref()?).ok()?.header;
                let author = header.producer().filter(|_| header.is_transactional())?.author();
                let partition = hosted.partition(PartitionIndex(data.index))?.clone();
                Some(Wanted { partition, author, header })
            }));
        }
        self.clearances = clear(&self.context, id, wanted).await;
    }

    pub fn is_done(&self) -> bool {
        self.next_place().0 == self.topics.len()
    }

    pub fn append_next(&mut self, workspace: &mut Workspace) -> Result<(), TooHeavy> {
        let place = self.next_place();
        if place.0 == self.response.responses.len() {
            self.begin_topic(place.0);
        }
        workspace.effort += APPEND_EFFORT;
        let answer = self.append(place, workspace)?;
        self.response.responses[place.0].partition_responses.push(answer);
        Ok(())
    }

    /// The place of the next partition to deal with.
    fn next_place(&self) -> (usize, usize) {
        let Some(last) = self.response.responses.last() else { return (0, 0) };
        let (topic, answered) = (self.response.responses.len() - 1, last.partition_responses.len());
        let more = answered < self.topics[topic].partition_data.len();
        if more { (topic, answered) } else { (topic + 1, 0) }
    }

    fn begin_topic(&mut self, place: usize) {
        let TopicProduceData { name, topic_id, partition_data, .. } = &self.topics[place];
        let answer = TopicProduceResponse::default()
            .with_name(topic_name(name))
            .with_topic_id(*topic_id)
            .with_partition_responses(Vec::with_capacity(partition_data.len()));
        self.response.responses.push(answer);
    }

    fn append(
        &mut self,
        place: (usize, usize),
        workspace: &mut Workspace,
    ) -> Result<PartitionProduceResponse, TooHeavy> {
        let (data, version) = (&self.topics[place.0].partition_data[place.1], self.terms.version);
        let failed = |failure: Failure| failed(data.index, failure, version);
        let hosted = match &self.hosted[place.0] {
            Ok(hosted) => hosted,
            Err(error) => return Ok(failed((*error).into())),
        };
        let Some(partition) = hosted.partition(PartitionIndex(data.index)) else {
            return Ok(failed(ResponseError::UnknownTopicOrPartition.into()));
        };
        let records = data.records.as_deref().unwrap_or_default();
        let outcome = store(
            &self.context,
            self.terms,
            &hosted.topic,
            partition,
            records,
            &self.clearances,
            workspace,
        );
        let set_back = |failure| failed(self.excuse(partition, records, failure));
        let mut answer = match outcome {
            Ok(written) => {
                self.context
                    .shared
                    .meters
                    .produced_bytes
                    .count(self.distance, records.len() as u64);
                tracing::info!(
                    target: MESSAGES,
                    "{} stored offsets {} to {} of {partition}, in {} bytes",
                    self.context.caller, written.at.base, written.at.end + -1, records.len()
                );
                if self.terms.acks == Some(Acks::All) {
                    let partition = partition.clone();
                    self.uncommitted.push(Uncommitted { partition, written, place });
                }
                return Ok(stored(data.index, written, hosted.topic.config.log_append_time));
            }
            Err(NotStored::Refused(Refusal::Malformed(BatchError::InflatesTooFar)))
                if workspace.limit < MAX_INFLATED =>
            {
                return Err(TooHeavy);
            }
            Err(NotStored::Refused(refusal)) if self.blamed < MAX_BLAMED => {
                failed((&refusal).into()).with_record_errors(culprits(&refusal))
            }
            Err(NotStored::Refused(refusal)) => failed((&refusal).into()),
            Err(NotStored::Failed(failure)) => set_back(failure),
            Err(NotStored::HeldBack(held)) => {
                let is_slowed = held.pressure == Backpressure::Wait;
                let answer = set_back(held.into());
                self.is_slowed |= is_slowed;
                answer
            }
            Err(NotStored::Uncleared(failure)) => return Ok(set_back(failure)),
        };
        self.blamed += answer.record_errors.len();
        // By the log's start, a producer tells retention from loss.
        if is_about_contents(answer.error_code) && single_batch(records).is_ok() {
            answer.log_start_offset = partition.marks(None).map_or(-1, |marks| marks.start.0);
        }
        Ok(answer)
    }

    /// Gives an error to retry in place of OUT_OF_ORDER_SEQUENCE_NUMBER, where the gap may be no
    /// fault of the producer's.
    fn excuse(&self, partition: &Partition, records: &[u8], failure: Failure) -> Failure {
        let batch = single_batch(records).ok();
        match batch.and_then(|it| Sent::new(&self.context, partition, &it.header)) {
            Some(sent) => self.context.shared.setbacks.lock().answer(&sent, failure),
            None => failure,
        }
    }

    pub fn finish(self) -> Step {
        let Self { context, terms, timeout, mut response, mut uncommitted, is_slowed, .. } = self;
        let mut answers = response.responses.iter().flat_map(|topic| &topic.partition_responses);
        if terms.acks == Some(Acks::None) {
            // Closing is the only way to tell this producer that something is wrong.
            return match answers.find_map(|it| ResponseError::try_from_code(it.error_code)) {
                Some(error) => Step::Close(format!("{} got {error} with acks=0", context.caller)),
                None => Step::NoAnswer,
            };
        }
        let small = answers.nth(MAX_OVERLAPPING_PARTITIONS).is_none();
        uncommitted.retain(|it| !matches!(it.partition.is_committed(it.written), Ok(true)));
        if small && uncommitted.is_empty() && !is_slowed {
            return answer(&context, response);
        }
        let deadline = Instant::now() + timeout;
        let slowed_until = is_slowed.then(|| deadline.min(Instant::now() + SLOWING));
        let later = Box::pin(async move {
            for Uncommitted { partition, written, place } in uncommitted {
                let failure = match timeout_at(deadline, partition.committed(written)).await {
                    Ok(Ok(())) => continue,
                    Ok(Err(error)) => error.into(),
                    Err(_) => ResponseError::RequestTimedOut.into(),
                };
                let part = &mut response.responses[place.0].partition_responses[place.1];
                *part = failed(part.index, failure, terms.version);
            }
            if let Some(until) = slowed_until {
                sleep_until(until).await;
            }
            answer(&context, response)
        });
        if small { Step::Waiting(later) } else { Step::Working(later) }
    }
}

fn find(topic: &TopicProduceData, sight: &Sight, version: i16) -> Found {
    match version {
        13.. => sight.topic_by_id(TopicId(topic.topic_id)),
        _ => sight.topic(&topic.name),
    }
}

fn is_denied(found: &Found) -> bool {
    matches!(found, Err(ResponseError::TopicAuthorizationFailed))
}

/// A Produce names no rack, so only the router or its host gives a producer a home.
fn distance(context: &Context) -> Distance {
    let whereabouts = context.whereabouts(None);
    let image = context.metadata.image();
    context.metadata.distance_to(&image, image.home(&whereabouts).map(|home| home.rack))
}

fn stored(index: i32, written: Written, log_append_time: bool) -> PartitionProduceResponse {
    PartitionProduceResponse::default()
        .with_index(index)
        .with_base_offset(written.at.base.0)
        .with_log_start_offset(written.start.0)
        .with_log_append_time_ms(if log_append_time { written.at.max_timestamp.0 } else { -1 })
}

fn failed(index: i32, failure: Failure, version: i16) -> PartitionProduceResponse {
    PartitionProduceResponse::default()
        .with_index(index)
        .with_base_offset(-1)
        .with_error_code(failure.code_for(version >= 4))
        .with_error_message(failure.message)
}

/// The records at fault, so that a producer can send the others again (KIP-467).
fn culprits(refusal: &Refusal) -> Vec<BatchIndexAndErrorMessage> {
    let Refusal::Records(faults) = refusal else { return Vec::new() };
    let culprits = faults.iter().map(|(index, fault)| {
        BatchIndexAndErrorMessage::default()
            .with_batch_index(*index)
            .with_batch_index_error_message(Some(text(&fault.to_string())))
    });
    culprits.collect()
}

fn is_about_contents(code: i16) -> bool {
    use ResponseError as E;
    [
        E::InvalidRecord,
        E::InvalidTimestamp,
        E::OutOfOrderSequenceNumber,
        E::InvalidProducerEpoch,
        E::InvalidTxnState,
    ]
    .iter()
    .any(|error| error.code() == code)
}
