//! The few requests that the crash test's clients make.

use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Request, StrBytes};

use crate::net::{Client, ClientSettings};
use crate::protocol::{Batches, Built, MAX_INFLATED};
use crate::types::Address;

/// Why a request failed. Only a power cut is a good reason.
#[derive(Debug)]
pub struct Interrupted(pub String);

impl<E: std::error::Error> From<E> for Interrupted {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}

pub type Outcome<T> = Result<T, Interrupted>;

/// A record's offset, key and value.
pub type Stored = (i64, Vec<u8>, Vec<u8>);

pub struct Wire(Client);

pub fn check(code: i16) -> Outcome<()> {
    ResponseError::try_from_code(code).map_or(Ok(()), |error| Err(error.into()))
}

pub fn text(text: &str) -> StrBytes {
    text.to_owned().into()
}

impl Wire {
    pub async fn connect(port: u16) -> Outcome<Self> {
        let patience = Duration::from_secs(60);
        let mut settings = ClientSettings::new("test", &Default::default())?;
        (settings.connection_timeout, settings.idle_timeout) = (patience, patience);
        Ok(Self(Client::connect(&Address { host: "127.0.0.1".into(), port }, &settings).await?))
    }

    pub async fn call<R: Request>(&mut self, request: R, version: i16) -> Outcome<R::Response> {
        Ok(self.0.call(&request, version..=version, Duration::ZERO).await?)
    }

    /// Makes a topic of one partition, and says whether it was there already.
    pub async fn create(&mut self, topic: &str, configs: &[(&str, &str)]) -> Outcome<bool> {
        use create_topics_request::{CreatableTopic, CreatableTopicConfig};
        let config = |(name, value): &(&str, &str)| {
            CreatableTopicConfig::default().with_name(text(name)).with_value(Some(text(value)))
        };
        let topic = CreatableTopic::default()
            .with_name(text(topic).into())
            .with_num_partitions(1)
            .with_replication_factor(1)
            .with_configs(configs.iter().map(config).collect());
        let answer = self.call(CreateTopicsRequest::default().with_topics(vec![topic]), 5).await?;
        match answer.topics[0].error_code {
            code if code == ResponseError::TopicAlreadyExists.code() => Ok(true),
            code => check(code).map(|()| false),
        }
    }

    pub async fn delete(&mut self, topic: &str) -> Outcome<()> {
        let request = DeleteTopicsRequest::default().with_topic_names(vec![text(topic).into()]);
        check(self.call(request, 4).await?.responses[0].error_code)
    }

    pub async fn produce(&mut self, topic: &str, built: &Built) -> Outcome<i64> {
        self.produce_in(None, topic, built).await
    }

    pub async fn produce_in(
        &mut self,
        transaction: Option<&str>,
        topic: &str,
        built: &Built,
    ) -> Outcome<i64> {
        use produce_request::{PartitionProduceData, TopicProduceData};
        let batch = built.batch();
        let records = Bytes::from([&batch.header.as_bytes()[..], batch.body].concat());
        let partition = PartitionProduceData::default().with_records(Some(records));
        let topic = TopicProduceData::default()
            .with_name(text(topic).into())
            .with_partition_data(vec![partition]);
        let request = ProduceRequest::default()
            .with_transactional_id(transaction.map(|id| text(id).into()))
            .with_acks(-1)
            .with_timeout_ms(60_000)
            .with_topic_data(vec![topic]);
        let answer = self.call(request, 12).await?;
        let partition = &answer.responses[0].partition_responses[0];
        check(partition.error_code).map(|()| partition.base_offset)
    }

    pub async fn delete_records(&mut self, topic: &str, before: i64) -> Outcome<()> {
        use delete_records_request::{DeleteRecordsPartition, DeleteRecordsTopic};
        let partition = DeleteRecordsPartition::default().with_offset(before);
        let topic = DeleteRecordsTopic::default()
            .with_name(text(topic).into())
            .with_partitions(vec![partition]);
        let answer = self.call(DeleteRecordsRequest::default().with_topics(vec![topic]), 2).await?;
        check(answer.topics[0].partitions[0].error_code)
    }

    /// The topic's start, and every record from there on that is not aborted.
    pub async fn read_all(&mut self, topic: &str) -> Outcome<(i64, Vec<Stored>)> {
        use fetch_request::{FetchPartition, FetchTopic};
        let start = self.start_of(topic).await?;
        let (mut next, mut stored) = (start, Vec::new());
        loop {
            let partition =
                FetchPartition::default().with_fetch_offset(next).with_partition_max_bytes(1 << 20);
            let topic = FetchTopic::default()
                .with_topic(text(topic).into())
                .with_partitions(vec![partition]);
            let request = FetchRequest::default().with_isolation_level(1).with_topics(vec![topic]);
            let answer = self.call(request, 12).await?;
            let partition = &answer.responses[0].partitions[0];
            check(partition.error_code)?;
            assert_eq!(partition.last_stable_offset, partition.high_watermark, "one hangs");
            if next == partition.high_watermark {
                return Ok((start, stored));
            }
            // A topic has one producer, so a transaction lasts until the next marker.
            let aborted = partition.aborted_transactions.as_deref().unwrap_or_default();
            let mut skipping = aborted.iter().any(|it| it.first_offset < next);
            for batch in Batches(partition.records.as_ref().unwrap()).map(Result::unwrap) {
                batch.verify().unwrap();
                next = batch.header.end_offset().0;
                let base = batch.header.base_offset().0;
                skipping |= aborted.iter().any(|it| it.first_offset == base);
                if skipping || batch.header.is_control() {
                    skipping &= !batch.header.is_control();
                    continue;
                }
                for record in
                    batch.records(&mut Vec::new(), MAX_INFLATED).unwrap().map(Result::unwrap)
                {
                    stored.push((
                        record.offset.0,
                        record.key.unwrap().into(),
                        record.value.unwrap().into(),
                    ));
                }
            }
        }
    }

    async fn start_of(&mut self, topic: &str) -> Outcome<i64> {
        use list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
        let partition = ListOffsetsPartition::default().with_timestamp(-2);
        let topic = ListOffsetsTopic::default()
            .with_name(text(topic).into())
            .with_partitions(vec![partition]);
        let answer = self.call(ListOffsetsRequest::default().with_topics(vec![topic]), 6).await?;
        let partition = &answer.topics[0].partitions[0];
        check(partition.error_code).map(|()| partition.offset)
    }

    pub async fn commit(&mut self, group: &str, topic: &str, offset: i64) -> Outcome<()> {
        use offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
        let partition = OffsetCommitRequestPartition::default().with_committed_offset(offset);
        let topic = OffsetCommitRequestTopic::default()
            .with_name(text(topic).into())
            .with_partitions(vec![partition]);
        let request = OffsetCommitRequest::default()
            .with_group_id(text(group).into())
            .with_topics(vec![topic]);
        check(self.call(request, 8).await?.topics[0].partitions[0].error_code)
    }

    pub async fn committed(&mut self, group: &str, topic: &str) -> Outcome<i64> {
        let topic = offset_fetch_request::OffsetFetchRequestTopic::default()
            .with_name(text(topic).into())
            .with_partition_indexes(vec![0]);
        let request = OffsetFetchRequest::default()
            .with_group_id(text(group).into())
            .with_require_stable(true)
            .with_topics(Some(vec![topic]));
        let answer = self.call(request, 7).await?;
        check(answer.error_code)?;
        let partition = &answer.topics[0].partitions[0];
        check(partition.error_code).map(|()| partition.committed_offset)
    }
}
