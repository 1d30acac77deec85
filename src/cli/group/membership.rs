//! A group's members as its coordinator describes them, alike for both protocols.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{
    ConsumerGroupDescribeRequest, DescribeGroupsRequest, GroupId, consumer_group_describe_response,
    describe_groups_response,
};
use kafka_protocol::protocol::StrBytes;
use serde::Serialize;

use crate::api::home_tag::{self, ToldHome};
use crate::cli::kafka::{Kafka, KafkaError, check, text};
use crate::group::{Share, Subscription};
use crate::metadata::Clue;
use crate::net::Tags;
use crate::types::Address;

const CONSUMER: &str = "consumer";
const NOT_FOUND: i16 = ResponseError::GroupIdNotFound.code();
const DESCRIBING: &str = "describe the group";

#[derive(Serialize)]
pub struct Membership {
    pub state: String,
    /// `classic`, or `consumer` for KIP-848's.
    pub protocol: &'static str,
    pub protocol_type: String,
    pub assignor: Option<String>,
    pub members: Vec<Member>,
}

#[derive(Serialize)]
pub struct Member {
    pub id: String,
    pub instance_id: Option<String>,
    pub client_id: String,
    pub host: String,
    pub home: Option<ToldHome>,
    #[serde(skip)]
    pub assigned: Vec<(String, i32)>,
}

/// None if there is no such group.
pub fn fetch(kafka: &mut Kafka, at: &Address, id: &str) -> Result<Option<Membership>, KafkaError> {
    match of_consumer_group(kafka, at, id)? {
        None => of_classic_group(kafka, at, id),
        found => Ok(found),
    }
}

fn of_consumer_group(
    kafka: &mut Kafka,
    at: &Address,
    id: &str,
) -> Result<Option<Membership>, KafkaError> {
    let request = ConsumerGroupDescribeRequest::default()
        .with_group_ids(vec![GroupId(text(id))])
        .with_unknown_tagged_fields(home_tag::ask());
    let answer = match kafka.ask(at, &request, 0..=1) {
        Err(KafkaError::Unsupported(..)) => return Ok(None),
        answer => answer?,
    };
    // Kafka gives the second while the protocol is switched off.
    let elsewhere = [NOT_FOUND, ResponseError::UnsupportedVersion.code()];
    let Some(group) = answer.groups.into_iter().find(|it| !elsewhere.contains(&it.error_code))
    else {
        return Ok(None);
    };
    check(group.error_code, DESCRIBING)?;
    Ok(Some(Membership {
        state: group.group_state.to_string(),
        protocol: CONSUMER,
        protocol_type: CONSUMER.into(),
        assignor: non_empty(&group.assignor_name),
        members: group.members.iter().map(consumer_member).collect(),
    }))
}

fn consumer_member(it: &consumer_group_describe_response::Member) -> Member {
    let topics = it.assignment.topic_partitions.iter();
    Member {
        id: it.member_id.to_string(),
        instance_id: it.instance_id.as_ref().map(ToString::to_string),
        client_id: it.client_id.to_string(),
        host: host(&it.client_host),
        home: home(&it.unknown_tagged_fields, it.rack_id.as_ref()),
        assigned: topics.flat_map(|topic| each(&topic.topic_name, &topic.partitions)).collect(),
    }
}

fn of_classic_group(
    kafka: &mut Kafka,
    at: &Address,
    id: &str,
) -> Result<Option<Membership>, KafkaError> {
    let request = DescribeGroupsRequest::default()
        .with_groups(vec![GroupId(text(id))])
        .with_unknown_tagged_fields(home_tag::ask());
    let mut groups = kafka.ask(at, &request, 5..=6)?.groups.into_iter();
    let Some(group) = groups.find(|it| it.error_code != NOT_FOUND) else { return Ok(None) };
    check(group.error_code, DESCRIBING)?;
    let is_of_consumers = group.protocol_type == *CONSUMER;
    let membership = Membership {
        state: group.group_state.to_string(),
        protocol: "classic",
        protocol_type: group.protocol_type.to_string(),
        assignor: non_empty(&group.protocol_data),
        members: group.members.iter().map(|it| classic_member(it, is_of_consumers)).collect(),
    };
    // That is how version 5 says that there is none.
    Ok(Some(membership).filter(|it| it.state != "Dead"))
}

/// Only consumers' subscriptions and assignments have a known form.
fn classic_member(
    it: &describe_groups_response::DescribedGroupMember,
    is_consumer: bool,
) -> Member {
    let subscription = Subscription::read(&it.member_metadata).filter(|_| is_consumer);
    let share = Share::read(&it.member_assignment).filter(|_| is_consumer).unwrap_or_default();
    Member {
        id: it.member_id.to_string(),
        instance_id: it.group_instance_id.as_ref().map(ToString::to_string),
        client_id: it.client_id.to_string(),
        host: host(&it.client_host),
        home: home(&it.unknown_tagged_fields, subscription.and_then(|it| it.rack).as_ref()),
        assigned: share.partitions.iter().flat_map(|(topic, all)| each(topic, all)).collect(),
    }
}

/// Apache Kafka tells of no homes, and there a member's own rack is all that there is to go by.
fn home(tags: &Tags, rack: Option<&StrBytes>) -> Option<ToldHome> {
    home_tag::read(tags).unwrap_or_else(|| {
        Some(ToldHome { rack: non_empty(rack?)?, reason: Clue::ClientRack.name().into() })
    })
}

fn each(topic: &str, partitions: &[i32]) -> impl Iterator<Item = (String, i32)> {
    partitions.iter().map(move |index| (topic.to_owned(), *index))
}

/// Java writes an address after a slash.
fn host(client_host: &str) -> String {
    client_host.trim_start_matches('/').to_owned()
}

fn non_empty(text: &StrBytes) -> Option<String> {
    (!text.is_empty()).then(|| text.to_string())
}
