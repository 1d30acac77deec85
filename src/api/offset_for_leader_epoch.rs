//! OffsetForLeaderEpoch: where an epoch ended, by which a reader finds a truncation (KIP-320).

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_for_leader_epoch_request::OffsetForLeaderPartition;
use kafka_protocol::messages::offset_for_leader_epoch_response::{
    EpochEndOffset, OffsetForLeaderTopicResult,
};
use kafka_protocol::messages::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};

use super::failure::Failure;
use super::wire::current_epoch;
use super::{Context, Handler};
use crate::types::LeaderEpoch;

impl Handler for OffsetForLeaderEpochRequest {
    async fn handle(self, context: &Context) -> OffsetForLeaderEpochResponse {
        let topics = self.topics.into_iter().map(|topic| {
            let partitions = topic.partitions.iter().map(|asked| {
                end_of_epoch(context, &topic.topic, asked)
                    .unwrap_or_else(|failure| {
                        EpochEndOffset::default().with_error_code(failure.code())
                    })
                    .with_partition(asked.partition)
            });
            OffsetForLeaderTopicResult::default()
                .with_partitions(partitions.collect())
                .with_topic(topic.topic)
        });
        let mut topics: Vec<_> = topics.collect();
        withhold_verdicts(context, &mut topics).await;
        OffsetForLeaderEpochResponse::default().with_topics(topics)
    }
}

/// An epoch that is unknown here may be a successor's. A mirror's epochs are its primary's, so
/// there a successor may also have lengthened one that is known.
async fn withhold_verdicts(context: &Context, topics: &mut [OffsetForLeaderTopicResult]) {
    let mut ahead = Vec::new();
    for OffsetForLeaderTopicResult { topic, partitions, .. } in topics {
        for answer in partitions.iter_mut().filter(|it| it.error_code == 0) {
            if let Ok(partition) = context.partition(topic, answer.partition)
                && (answer.end_offset < 0 || partition.topic().mirror().is_some())
            {
                ahead.push((partition.key(), answer));
            }
        }
    }
    for answer in context.maybe_lost(ahead).await {
        answer.error_code = ResponseError::NotLeaderOrFollower.code();
        (answer.leader_epoch, answer.end_offset) = (-1, -1);
    }
}

fn end_of_epoch(
    context: &Context,
    topic: &str,
    asked: &OffsetForLeaderPartition,
) -> Result<EpochEndOffset, Failure> {
    let partition = context.partition(topic, asked.partition)?;
    partition.marks(current_epoch(asked.current_leader_epoch))?;
    let found =
        LeaderEpoch::from_wire(asked.leader_epoch).and_then(|epoch| partition.end_of_epoch(epoch));
    let (epoch, end) = found.map_or((-1, -1), |(epoch, end)| (epoch.0, end.0));
    Ok(EpochEndOffset::default().with_leader_epoch(epoch).with_end_offset(end))
}
