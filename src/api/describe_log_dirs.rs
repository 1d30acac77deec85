//! DescribeLogDirs: the data directory, and each partition's size in it.

use std::collections::{HashMap, HashSet};

use kafka_protocol::messages::describe_log_dirs_response::{
    DescribeLogDirsPartition, DescribeLogDirsResult, DescribeLogDirsTopic,
};
use kafka_protocol::messages::{DescribeLogDirsRequest, DescribeLogDirsResponse};

use super::wire::{text, topic_name};
use super::{Context, Handler};
use crate::types::blocking;

impl Handler for DescribeLogDirsRequest {
    async fn handle(self, context: &Context) -> DescribeLogDirsResponse {
        let mut asked: HashMap<&str, HashSet<i32>> = HashMap::new();
        for topic in self.topics.iter().flatten() {
            asked.entry(&topic.topic).or_default().extend(&topic.partitions);
        }
        let mut topics = Vec::new();
        for hosted in context.partitions.topics() {
            let indexes = asked.get(&*hosted.topic.name);
            let wanted = hosted.partitions.iter().filter(|partition| {
                let (index, here) = (partition.index(), context.config.instance.id);
                hosted.topic.placement(index).is_some_and(|it| it.replicas.contains(&here))
                    && (self.topics.is_none() || indexes.is_some_and(|it| it.contains(&index.0)))
            });
            let sizes = wanted.map(|partition| {
                DescribeLogDirsPartition::default()
                    .with_partition_index(partition.index().0)
                    .with_partition_size(partition.size() as i64)
            });
            let topic = DescribeLogDirsTopic::default().with_partitions(sizes.collect());
            if !topic.partitions.is_empty() {
                topics.push(topic.with_name(topic_name(&hosted.topic.name)));
            }
        }

        let dir = context.config.instance.data_dir.clone();
        let result = DescribeLogDirsResult::default()
            .with_log_dir(text(&dir.to_string_lossy()))
            .with_topics(topics);
        let result = match blocking(move || rustix::fs::statvfs(dir)).await {
            Ok(disk) => result
                .with_total_bytes((disk.f_blocks * disk.f_frsize) as i64)
                .with_usable_bytes((disk.f_bavail * disk.f_frsize) as i64),
            Err(_) => {
                result.with_error_code(kafka_protocol::ResponseError::KafkaStorageError.code())
            }
        };
        DescribeLogDirsResponse::default().with_results(vec![result])
    }
}
