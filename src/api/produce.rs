//! Produce. Batches are checked and appended at once; only the answer waits for the commit.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::produce_request::TopicProduceData;
use kafka_protocol::messages::produce_response::{
    BatchIndexAndErrorMessage, PartitionProduceResponse, TopicProduceResponse,
};
use kafka_protocol::messages::{ProduceRequest, ProduceResponse};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

use super::context::Context;
use super::failure::Failure;
use super::wire::{text, topic_name};
use crate::config::TopicConfig;
use crate::net::Step;
use crate::partition::{Acks, HostedTopic, Partition, Written};
use crate::protocol::{BatchError, MAX_INFLATED, Refusal, Rules, admit, single_batch};
use crate::types::{Codec, Offset, PartitionIndex, Timestamp, TopicId, blocking};

/// How much one request may decompress on a network thread. The rest goes to the [`Inflater`].
const INLINE_INFLATED: usize = 4 << 20;

/// An answer about more partitions than this is too large to keep several of per connection.
const MAX_OVERLAPPING_PARTITIONS: usize = 1024;

thread_local! {
    static SCRATCH: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

/// Lets one batch at a time decompress to its full limit, which bounds the memory of bombs.
pub struct Inflater(Arc<Semaphore>);

impl Default for Inflater {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(1)))
    }
}

pub fn start(request: ProduceRequest, context: Context) -> Step {
    let mut job = Job::new(request, context);
    let mut allowance = INLINE_INFLATED;
    let inline = SCRATCH.with_borrow_mut(|scratch| {
        while !job.is_done() {
            job.append_next(scratch, &mut allowance, false)?;
        }
        Ok(())
    });
    match inline {
        Ok(()) => job.finish(),
        Err(TooSlow) => Step::Working(Box::pin(finish_slowly(job))),
    }
}

async fn finish_slowly(mut job: Job) -> Step {
    while !job.is_done() {
        let turn = job.context.inflater.0.clone().acquire_owned().await;
        job = blocking(move || {
            let _turn = turn;
            let done = job.append_next(&mut Vec::new(), &mut { MAX_INFLATED }, true);
            assert!(done.is_ok(), "this is the last resort");
            job
        })
        .await;
    }
    job.finish()
}

/// The next batch needs more decompressing than is allowed here.
struct TooSlow;

/// A request whose partitions are dealt with one by one, in order.
struct Job {
    context: Context,
    acks: Result<Acks, Failure>,
    timeout: Duration,
    topics: Vec<TopicProduceData>,
    response: ProduceResponse,
    /// The topic that is being dealt with, if it exists.
    hosted: Option<Arc<HostedTopic>>,
    uncommitted: Vec<Uncommitted>,
}

struct Uncommitted {
    partition: Arc<Partition>,
    written: Written,
    /// Its topic's place in the response, and its own.
    place: (usize, usize),
}

enum NotStored {
    Failed(Failure),
    Refused(Refusal),
}

impl<E: Into<Failure>> From<E> for NotStored {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

impl Job {
    fn new(request: ProduceRequest, context: Context) -> Self {
        let acks = match request.acks {
            0 => Ok(Acks::None),
            1 => Ok(Acks::Owner),
            -1 => Ok(Acks::All),
            _ => Err(ResponseError::InvalidRequiredAcks.into()),
        };
        let mut topics = request.topic_data;
        topics.retain(|topic| !topic.partition_data.is_empty());
        let timeout = Duration::from_millis(request.timeout_ms.try_into().unwrap_or(0));
        let response = ProduceResponse::default();
        Self { context, acks, timeout, topics, response, hosted: None, uncommitted: Vec::new() }
    }

    /// The place of the next partition to deal with.
    fn next_place(&self) -> (usize, usize) {
        let Some(last) = self.response.responses.last() else { return (0, 0) };
        let (topic, answered) = (self.response.responses.len() - 1, last.partition_responses.len());
        if answered < self.topics[topic].partition_data.len() {
            (topic, answered)
        } else {
            (topic + 1, 0)
        }
    }

    fn is_done(&self) -> bool {
        self.next_place().0 == self.topics.len()
    }

    fn append_next(
        &mut self,
        scratch: &mut Vec<u8>,
        allowance: &mut usize,
        last_resort: bool,
    ) -> Result<(), TooSlow> {
        let place = self.next_place();
        if place.0 == self.response.responses.len() {
            self.begin_topic(place.0);
        }
        let data = &self.topics[place.0].partition_data[place.1];
        let records = data.records.as_deref().unwrap_or_default();
        let mut answer = PartitionProduceResponse::default().with_index(data.index);
        match self.append(PartitionIndex(data.index), records, scratch, allowance) {
            Ok((partition, written)) => {
                self.context.meters.produced_bytes.increment(records.len() as u64);
                answer.base_offset = written.at.base.0;
                answer.log_start_offset = written.start.0;
                if self.hosted.as_ref().is_some_and(|it| it.topic.config.log_append_time) {
                    answer.log_append_time_ms = written.at.max_timestamp.0;
                }
                if matches!(self.acks, Ok(Acks::All)) {
                    self.uncommitted.push(Uncommitted { partition, written, place });
                }
            }
            Err(NotStored::Refused(Refusal::Malformed(BatchError::InflatesTooFar)))
                if !last_resort =>
            {
                return Err(TooSlow);
            }
            Err(NotStored::Refused(refusal)) => refuse(&mut answer, &refusal, &self.context),
            Err(NotStored::Failed(failure)) => fail(&mut answer, failure, &self.context),
        }
        if answer.error_code != 0 {
            answer.log_start_offset = self.start_beside(&answer, records).map_or(-1, |it| it.0);
        }
        self.response.responses[place.0].partition_responses.push(answer);
        Ok(())
    }

    /// Kafka gives the log's start beside a refusal of a batch's records or sequence. A producer
    /// uses it to tell retention from loss.
    fn start_beside(&self, refusal: &PartitionProduceResponse, records: &[u8]) -> Option<Offset> {
        use ResponseError::{
            InvalidProducerEpoch, InvalidRecord, InvalidTimestamp, OutOfOrderSequenceNumber,
        };
        let error = ResponseError::try_from_code(refusal.error_code)?;
        let of_contents = matches!(
            error,
            InvalidRecord | InvalidTimestamp | OutOfOrderSequenceNumber | InvalidProducerEpoch
        );
        let hosted =
            self.hosted.as_ref().filter(|_| of_contents && single_batch(records).is_ok())?;
        Some(hosted.partition(PartitionIndex(refusal.index))?.marks(None).ok()?.start)
    }

    fn begin_topic(&mut self, place: usize) {
        let TopicProduceData { name, topic_id, partition_data, .. } = &self.topics[place];
        self.hosted = match self.context.version {
            13.. => self.context.partitions.topic_by_id(TopicId(*topic_id)),
            _ => self.context.partitions.topic(name),
        };
        let answer = TopicProduceResponse::default()
            .with_name(topic_name(name))
            .with_topic_id(*topic_id)
            .with_partition_responses(Vec::with_capacity(partition_data.len()));
        self.response.responses.push(answer);
    }

    fn append(
        &self,
        index: PartitionIndex,
        records: &[u8],
        scratch: &mut Vec<u8>,
        allowance: &mut usize,
    ) -> Result<(Arc<Partition>, Written), NotStored> {
        let version = self.context.version;
        let hosted = self.hosted.as_ref().ok_or(match version {
            13.. => ResponseError::UnknownTopicId,
            _ => ResponseError::UnknownTopicOrPartition,
        })?;
        let partition = hosted.partition(index).ok_or(ResponseError::UnknownTopicOrPartition)?;
        let batch = single_batch(records).map_err(NotStored::Refused)?;
        if version < 7 && batch.header.codec() == Ok(Codec::Zstd) {
            Err(ResponseError::UnsupportedCompressionType)?;
        }
        let acks = self.acks.clone()?;
        if hosted.topic.is_internal() {
            Err(Failure::new(ResponseError::InvalidTopicException, "the topic is internal"))?;
        }
        if batch.header.is_transactional() {
            Err(Failure::new(
                ResponseError::TransactionalIdAuthorizationFailed,
                "no transactional id is known",
            ))?;
        }
        let now = Timestamp::now();
        let admitted = admit(batch, &rules(&hosted.topic.config), now, scratch, allowance);
        let written =
            partition.produce(admitted.map_err(NotStored::Refused)?.batch(), acks, now)?;
        Ok((partition.clone(), written))
    }

    fn finish(self) -> Step {
        let Self { context, acks, timeout, mut response, mut uncommitted, .. } = self;
        let mut answers = response.responses.iter().flat_map(|topic| &topic.partition_responses);
        if matches!(acks, Ok(Acks::None)) {
            // Closing is the only way to tell this producer that something is wrong.
            return answers
                .find_map(|it| ResponseError::try_from_code(it.error_code))
                .map_or(Step::NoAnswer, |error| {
                    Step::Close(format!("{} got {error} with acks=0", context.caller))
                });
        }
        let small = answers.nth(MAX_OVERLAPPING_PARTITIONS).is_none();
        uncommitted.retain(|it| !matches!(it.partition.is_committed(it.written), Ok(true)));
        if small && uncommitted.is_empty() {
            return context.answer(&response);
        }
        let deadline = Instant::now() + timeout;
        let answer = Box::pin(async move {
            for Uncommitted { partition, written, place } in uncommitted {
                let failure = match timeout_at(deadline, partition.committed(written)).await {
                    Ok(Ok(())) => continue,
                    Ok(Err(error)) => error.into(),
                    Err(_) => ResponseError::RequestTimedOut.into(),
                };
                fail(
                    &mut response.responses[place.0].partition_responses[place.1],
                    failure,
                    &context,
                );
            }
            context.answer(&response)
        });
        if small { Step::Waiting(answer) } else { Step::Working(answer) }
    }
}

fn rules(config: &TopicConfig) -> Rules {
    Rules {
        max_size: config.max_message_bytes,
        needs_keys: config.compact,
        log_append_time: config.log_append_time,
        max_past: config.timestamp_before_max,
        max_future: config.timestamp_after_max,
        codec: config.codec,
    }
}

fn fail(answer: &mut PartitionProduceResponse, failure: Failure, context: &Context) {
    answer.error_code = failure.code_for(context.version >= 4);
    answer.error_message = failure.message;
    (answer.base_offset, answer.log_append_time_ms) = (-1, -1);
}

/// Names the records at fault, so that a producer can send the others again (KIP-467).
fn refuse(answer: &mut PartitionProduceResponse, refusal: &Refusal, context: &Context) {
    fail(answer, refusal.into(), context);
    let Refusal::Records(faults) = refusal else { return };
    for (index, fault) in faults {
        let culprit = BatchIndexAndErrorMessage::default()
            .with_batch_index(*index)
            .with_batch_index_error_message(Some(text(&fault.to_string())));
        answer.record_errors.push(culprit);
    }
}
