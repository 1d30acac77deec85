//! OffsetDelete: removes offsets that no member of the group is using (KIP-496).

use kafka_protocol::messages::offset_delete_response::{
    OffsetDeleteResponsePartition, OffsetDeleteResponseTopic,
};
use kafka_protocol::messages::{OffsetDeleteRequest, OffsetDeleteResponse};

use super::groups::{Known, error_code, settle};
use super::{Context, Handler};
use crate::types::PartitionIndex;

impl Handler for OffsetDeleteRequest {
    async fn handle(self, context: &Context) -> OffsetDeleteResponse {
        let known = Known::topics(context, self.topics.iter().map(|topic| &topic.name));
        let partitions = self.topics.iter().zip(&known).flat_map(|(topic, known)| {
            let indexes = topic.partitions.iter().map(|partition| partition.partition_index);
            indexes.filter_map(|index| Some((&*known.holding(index)?.name, PartitionIndex(index))))
        });
        let (id, partitions) = (self.group_id.as_str(), partitions.collect::<Vec<_>>());
        let deleted =
            context.groups.run(id, |groups, step| groups.delete_offsets(id, &partitions, step));
        let mut codes = match settle(deleted.await) {
            Ok(outcomes) => outcomes.into_iter().map(error_code),
            Err(error) => return OffsetDeleteResponse::default().with_error_code(error.code()),
        };
        let topics = self.topics.iter().zip(&known).map(|(topic, known)| {
            let partitions = topic.partitions.iter().map(|partition| {
                OffsetDeleteResponsePartition::default()
                    .with_partition_index(partition.partition_index)
                    .with_error_code(known.error_code(partition.partition_index, &mut codes))
            });
            OffsetDeleteResponseTopic::default()
                .with_name(topic.name.clone())
                .with_partitions(partitions.collect())
        });
        OffsetDeleteResponse::default().with_topics(topics.collect())
    }
}
