//! A well-formed sample of every request at every version.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::ops::RangeInclusive;

use bytes::Bytes;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::Request;

use super::acls::{self, Acl, READ};
use super::client::decode_response;
use super::requests::{self, LATEST, SET, TOPIC};
use super::transactions::{self, Producer};
use super::{Batch, Client, Topic, configs, consumers, frame, sasl};

/// Every version of a request that Apache Kafka 4.1 serves.
pub fn versions<R: Request>() -> RangeInclusive<i16> {
    R::VERSIONS.min..=R::VERSIONS.max
}

/// Each key and version that a server advertises, less Produce v0 to v2, which is there only for
/// old librdkafka to see (KAFKA-18659).
pub fn served(client: &mut Client) -> BTreeSet<(i16, i16)> {
    let keys = client.ask(&requests::api_versions()).api_keys;
    keys.iter()
        .flat_map(|key| (key.min_version..=key.max_version).map(|version| (key.api_key, version)))
        .filter(|&(key, version)| key != ApiKey::Produce as i16 || version >= 3)
        .collect()
}

pub struct Sample {
    pub key: ApiKey,
    pub version: i16,
    /// The whole frame, with its length.
    pub frame: Vec<u8>,
    decode: fn(Bytes, i16) -> String,
}

impl Sample {
    /// Decodes an answer to this request to its last byte, and prints it.
    pub fn decode(&self, answer: Bytes) -> String {
        (self.decode)(answer, self.version)
    }
}

#[derive(Default)]
struct Samples(Vec<Sample>);

impl Samples {
    fn add<R: Request<Response: Debug>>(&mut self, request: impl Fn(i16) -> R) {
        self.0.extend(versions::<R>().map(|version| Sample {
            key: ApiKey::try_from(R::KEY).unwrap(),
            version,
            frame: frame(&request(version), version, 0),
            decode: |answer, version| format!("{:?}", decode_response::<R>(answer, version).1),
        }));
    }
}

/// The samples, about this topic and groups named after `group`. None of them waits for anything,
/// and none deletes the topic.
pub fn all(topic: &Topic, group: &str) -> Vec<Sample> {
    let mut samples = Samples::default();
    add_records(&mut samples, topic);
    add_admin(&mut samples, topic);
    add_acls(&mut samples, &topic.name);
    add_groups(&mut samples, &topic.name, group);
    add_logins(&mut samples, group);
    add_transactions(&mut samples, &topic.name, group);
    samples.0
}

fn add_records(samples: &mut Samples, topic: &Topic) {
    samples.add(|_| requests::init_producer_id());
    samples.add(|_| requests::produce(topic, 0, Batch::keyed(&[("key", Some("value"))]).encode()));
    samples.add(|_| requests::fetch(topic, 0, 0));
    samples.add(|_| requests::list_offsets(topic, 0, LATEST));
    samples.add(|_| requests::offset_for_leader_epoch(topic, 0, 0));
    samples.add(|_| requests::delete_records(topic, 0, 0));
}

fn add_admin(samples: &mut Samples, topic: &Topic) {
    let name = topic.name.as_str();
    let scratch = |version: i16| format!("{name}-{version}");
    let (key, value) = ("retention.ms", "3600000");
    samples.add(|_| requests::api_versions());
    samples.add(|version| requests::metadata(&[name]).with_allow_auto_topic_creation(version < 4));
    samples.add(|_| DescribeClusterRequest::default());
    samples.add(|_| requests::describe_topic_partitions(&[name]));
    samples.add(|version| {
        requests::create_topics([requests::new_topic(&scratch(version), 1, &[(key, value)])])
    });
    samples.add(|version| requests::create_partitions(&scratch(version + 2), 2));
    samples.add(|version| requests::delete_topics(&[&scratch(version + 1)], version));
    samples.add(|_| requests::describe_configs(TOPIC, name, &[key]).with_include_synonyms(true));
    samples.add(|_| requests::alter_configs(TOPIC, name, &[(key, Some(value))]));
    samples.add(|_| requests::incremental_alter_configs(TOPIC, name, &[(SET, key, Some(value))]));
    samples.add(|version| configs::list_resources(&[TOPIC][..version as usize]));
    samples.add(|_| configs::update_features(&[("group.version", 1)]));
    samples.add(|_| {
        configs::alter_quota(&[("user", Some(name))], &[("producer_byte_rate", Some(1e9))])
    });
    samples.add(|_| configs::describe_quotas(&[("user", 0, Some(name))]));
    samples.add(|_| requests::describe_log_dirs(topic, &[0]));
    samples.add(|_| requests::reassign(name, &[(0, Some(&[1]))]));
    samples.add(|_| requests::list_reassignments(name, &[0]));
    samples.add(|_| requests::elect_leaders(name, &[0]));
}

fn add_acls(samples: &mut Samples, topic: &str) {
    let acl = Acl::allow("sample", READ, (acls::TOPIC, topic));
    samples.add(|_| acls::create([&acl]));
    samples.add(|_| acl.describe());
    samples.add(|_| acls::delete([&acl]));
}

fn add_groups(samples: &mut Samples, topic: &str, group: &str) {
    // A group to each join, or the second would wait for the first member to join again.
    let joined = |version: i16| format!("{group}{}", "+".repeat(version as usize + 1));
    samples.add(|version| requests::find_coordinator(group, version));
    samples.add(|version| requests::join_group(&joined(version), "", &[topic]));
    samples.add(|_| requests::sync_group(&joined(0), "member", 1, &[("member", "assignment")]));
    samples.add(|_| requests::heartbeat(&joined(0), "member", 1));
    samples.add(|version| requests::leave_group(&joined(0), "member", version));
    samples.add(|_| requests::offset_commit(group, topic, 0, 1));
    samples.add(|version| requests::offset_fetch(group, Some((topic, &[0])), version));
    samples.add(|_| requests::offset_delete(group, topic, 0));
    samples.add(|_| ListGroupsRequest::default());
    samples.add(|_| requests::describe_groups(&[group, &joined(0)]));
    let modern = |version: i16| format!("{group}{}", " ".repeat(version as usize + 1));
    samples.add(|version| consumers::join(&modern(version), "member", &[topic]));
    samples.add(|_| consumers::describe(&[&modern(0)]));
    samples.add(|_| requests::delete_groups(&[group]));
}

fn add_logins(samples: &mut Samples, user: &str) {
    samples.add(|_| sasl::handshake(sasl::PLAIN));
    samples.add(|_| sasl::authenticate(sasl::first_message(sasl::PLAIN, user, "password")));
    samples.add(|_| sasl::upsert(sasl::upsertion(user, sasl::SCRAM_256, "password")));
    samples.add(|_| sasl::describe(&[user]));
}

fn add_transactions(samples: &mut Samples, topic: &str, group: &str) {
    let producer = Producer { name: group.to_owned(), id: 1, epoch: 0 };
    samples.add(|version| producer.add(topic, &[0], version));
    samples.add(|_| producer.add_offsets(group));
    samples.add(|_| producer.commit_offset(group, topic, 0, 1));
    samples.add(|_| producer.end(true));
    samples.add(|_| producer.marker(topic, 0, 0));
    samples.add(|_| transactions::describe_producers(topic, &[0]));
    samples.add(|_| transactions::describe(&[group]));
    samples.add(|_| ListTransactionsRequest::default());
}
