//! A group's committed offsets, and those that partitions' owners know.

use std::collections::BTreeMap;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::{
    BrokerId, GroupId, ListOffsetsRequest, OffsetCommitRequest, OffsetFetchRequest, TopicName,
};

use crate::api::FENCE_TAG;
use crate::cli::kafka::{Kafka, KafkaError, Layout, check, text};
use crate::cli::output::plain;
use crate::types::Address;

const CONSUMER: BrokerId = BrokerId(-1);
pub const LATEST: i64 = -1;
pub const EARLIEST: i64 = -2;

/// By topic and partition.
pub type Offsets = BTreeMap<(String, i32), i64>;

/// Gives the partition too, if any, whose queue has had the group unsubscribed.
pub fn committed(
    kafka: &mut Kafka,
    at: &Address,
    group: &str,
) -> Result<(Offsets, Option<String>), KafkaError> {
    const READING: &str = "read the group's offsets";
    let request = OffsetFetchRequest::default()
        .with_group_id(GroupId(text(group)))
        .with_topics(None)
        .with_unknown_tagged_field(FENCE_TAG, Default::default());
    let answer = kafka.ask(at, &request, 2..=7)?;
    check(answer.error_code, READING)?;
    let (mut offsets, mut overflowed) = (Offsets::new(), None);
    for topic in &answer.topics {
        for it in &topic.partitions {
            check(it.error_code, READING)?;
            if it.unknown_tagged_fields.contains_key(&FENCE_TAG) {
                overflowed = Some(format!("{}-{}", topic.name.as_str(), it.partition_index));
            }
            if it.committed_offset >= 0 {
                offsets.insert((topic.name.to_string(), it.partition_index), it.committed_offset);
            }
        }
    }
    Ok((offsets, overflowed))
}

/// Commits from outside the group, as Kafka's tool does. That fails while it has members.
pub fn commit(kafka: &mut Kafka, group: &str, offsets: &Offsets) -> anyhow::Result<()> {
    let was_taken = commit_as(kafka, group, ("", -1), offsets)?;
    anyhow::ensure!(was_taken, "group {group:?} has members; stop its consumers first");
    Ok(())
}

/// Says whether the group takes commits from that member, in that epoch.
pub fn commit_as(
    kafka: &mut Kafka,
    group: &str,
    (member, epoch): (&str, i32),
    offsets: &Offsets,
) -> anyhow::Result<bool> {
    let offsets = Vec::from_iter(offsets);
    let topics = offsets.chunk_by(|(a, _), (b, _)| a.0 == b.0).map(|run| {
        let partitions = run.iter().map(|((_, index), offset)| {
            OffsetCommitRequestPartition::default()
                .with_partition_index(*index)
                .with_committed_offset(**offset)
        });
        OffsetCommitRequestTopic::default()
            .with_name(TopicName(text(&run[0].0.0)))
            .with_partitions(partitions.collect())
    });
    let request = OffsetCommitRequest::default()
        .with_group_id(GroupId(text(group)))
        .with_member_id(text(member))
        .with_generation_id_or_member_epoch(epoch)
        .with_topics(topics.collect());
    let unwelcome =
        [ResponseError::UnknownMemberId, ResponseError::StaleMemberEpoch].map(|it| it.code());
    kafka.patiently(|kafka| {
        let coordinator = kafka.coordinator(group)?;
        let answer = kafka.ask(&coordinator, &request, 5..=9)?;
        let mut codes = answer.topics.iter().flat_map(|it| &it.partitions).map(|it| it.error_code);
        match codes.find(|code| *code != 0).unwrap_or(0) {
            code if unwelcome.contains(&code) => Ok(false),
            code => check(code, "set the group's offsets").map(|()| true),
        }
    })
}

/// The offsets that the owners give for a time, or for either end. A description is worth having
/// without some, and never more so than while an owner is down.
pub fn look_up<'a>(
    kafka: &mut Kafka,
    layout: &Layout,
    partitions: impl Iterator<Item = &'a (String, i32)>,
    time: i64,
) -> Offsets {
    let mut by_owner = BTreeMap::<&Address, BTreeMap<&str, Vec<_>>>::new();
    for key @ (topic, index) in partitions {
        if let Some(owner) = layout.owner(key) {
            let asked =
                ListOffsetsPartition::default().with_partition_index(*index).with_timestamp(time);
            by_owner.entry(owner).or_default().entry(topic).or_default().push(asked);
        }
    }
    let mut offsets = Offsets::new();
    for (owner, topics) in by_owner {
        let topics = topics.into_iter().map(|(name, partitions)| {
            ListOffsetsTopic::default().with_name(TopicName(text(name))).with_partitions(partitions)
        });
        let request =
            ListOffsetsRequest::default().with_replica_id(CONSUMER).with_topics(topics.collect());
        match kafka.ask(owner, &request, 1..=7) {
            Ok(answer) => offsets.extend(answer.topics.iter().flat_map(|topic| {
                let found = topic.partitions.iter().filter(|it| it.error_code == 0);
                found.map(|it| ((topic.name.to_string(), it.partition_index), it.offset))
            })),
            Err(error) => eprintln!("warning: {}", plain(&error.to_string())),
        }
    }
    offsets
}
