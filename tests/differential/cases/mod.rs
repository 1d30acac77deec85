//! The scenarios. Each runs once for every version of the request that it is about, and says only
//! what to send: Kafka's answer is the expectation.

mod acls;
mod cluster;
mod commits;
mod configs;
mod consumers;
mod fetch;
mod groups;
mod moves;
mod offsets;
mod produce;
mod resources;
mod topics;
mod transactions;
mod users;

use kafka_protocol::messages::*;
use kafka_protocol::protocol::Request;

use crate::side::Side;
use crate::support::samples::versions;

pub struct Scenario {
    pub name: &'static str,
    pub version: i16,
    pub run: fn(&mut Side),
}

fn each<R: Request>(name: &'static str, run: fn(&mut Side)) -> Vec<Scenario> {
    versions::<R>().map(|version| Scenario { name, version, run }).collect()
}

macro_rules! scenarios {
    ($($request:ty => $module:ident::{$($run:ident),+},)+) => {
        [$($(each::<$request>(concat!(stringify!($module), "::", stringify!($run)), $module::$run)),+),+]
    };
}

pub fn all() -> Vec<Scenario> {
    let all = scenarios! {
        ApiVersionsRequest => cluster::{api_versions},
        MetadataRequest => cluster::{metadata},
        DescribeClusterRequest => cluster::{describe_cluster},
        DescribeTopicPartitionsRequest => cluster::{describe_topic_partitions},
        DescribeLogDirsRequest => cluster::{describe_log_dirs},
        FindCoordinatorRequest => cluster::{find_coordinator},
        InitProducerIdRequest => produce::{init_producer_id},
        ProduceRequest => produce::{routing, codecs, broken_batches, oddities, topic_rules, idempotence},
        FetchRequest => fetch::{positions, limits, waiting, sessions},
        ListOffsetsRequest => offsets::{list_offsets},
        OffsetForLeaderEpochRequest => offsets::{offset_for_leader_epoch},
        DeleteRecordsRequest => offsets::{delete_records},
        CreateTopicsRequest => topics::{create},
        DeleteTopicsRequest => topics::{delete},
        CreatePartitionsRequest => topics::{grow},
        DescribeConfigsRequest => configs::{describe},
        AlterConfigsRequest => configs::{alter},
        IncrementalAlterConfigsRequest => configs::{alter_incrementally, values},
        DescribeConfigsRequest => resources::{broker_names},
        IncrementalAlterConfigsRequest => resources::{groups},
        ListConfigResourcesRequest => resources::{list},
        UpdateFeaturesRequest => resources::{features},
        DescribeClientQuotasRequest => resources::{quotas},
        AlterClientQuotasRequest => resources::{set_quotas},
        AlterPartitionReassignmentsRequest => moves::{reassign},
        ListPartitionReassignmentsRequest => moves::{list, throttles},
        ElectLeadersRequest => moves::{elect},
        JoinGroupRequest => groups::{refused_joins, one_member, two_members, static_members},
        OffsetCommitRequest => commits::{from_outside, from_members},
        OffsetFetchRequest => commits::{fetch},
        DeleteGroupsRequest => commits::{delete},
        ConsumerGroupHeartbeatRequest => consumers::{refused, two_members, static_members, regexes},
        OffsetCommitRequest => consumers::{offsets},
        JoinGroupRequest => consumers::{both_protocols},
        SaslAuthenticateRequest => users::{no_login},
        AlterUserScramCredentialsRequest => users::{credentials},
        CreateAclsRequest => acls::{unused},
        InitProducerIdRequest => transactions::{take_id},
        AddPartitionsToTxnRequest => transactions::{add_partitions},
        EndTxnRequest => transactions::{end},
        ProduceRequest => transactions::{produce},
        TxnOffsetCommitRequest => transactions::{offsets, offsets_of_members},
        WriteTxnMarkersRequest => transactions::{operators},
        ListTransactionsRequest => transactions::{list},
    };
    all.into_iter().flatten().collect()
}
