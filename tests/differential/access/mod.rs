//! Sends every request as callers with and without each right that it needs.
//!
//! A row names those rights. Its requests come from an anonymous caller, from a user whom no ACL
//! names, and from `alice` with each subset of the rights. Where she lacks one, she has every other
//! operation on that resource, so a server that asks for the wrong one answers differently. Her
//! ACLs tell these apart by the loopback address that she comes from, so rows can run side by side.

mod admin;
mod groups;
mod records;
mod topics;
mod transactions;

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::ops::{Deref, DerefMut};

use kafka_protocol::messages::*;
use kafka_protocol::protocol::Request;

use crate::cases::Scenario;
use crate::side::{Reply, Side};
use crate::support::acls::{self, *};
use crate::support::sasl::PLAIN;
use crate::support::{Client, Server, Topic, samples};

/// Every user's.
pub const PASSWORD: &str = "password";

const CLUSTER: i8 = acls::CLUSTER.0;

/// An operation, and a type of resource. It is given on the names that start with `own`.
type Right = (i8, i8);

pub struct Row {
    key: i16,
    scenarios: Vec<Scenario>,
}

macro_rules! table {
    ($($request:ty => $module:ident::$send:ident [$($operation:ident on $resource:ident),*],)+) => {
        vec![$(row::<$request>(concat!("access::", stringify!($send)), |side| {
            play(side, &[$(($operation, $resource)),*], $module::$send)
        })),+]
    };
}

fn table() -> Vec<Row> {
    table! {
        ProduceRequest => records::produce [WRITE on TOPIC, WRITE on TRANSACTION],
        FetchRequest => records::fetch [READ on TOPIC],
        ListOffsetsRequest => records::list_offsets [DESCRIBE on TOPIC],
        OffsetForLeaderEpochRequest => records::end_of_epoch [DESCRIBE on TOPIC, CLUSTER_ACTION on CLUSTER],
        DeleteRecordsRequest => records::delete_records [DELETE on TOPIC],

        MetadataRequest => topics::metadata [DESCRIBE on TOPIC, DESCRIBE on CLUSTER],
        MetadataRequest => topics::auto_create [DESCRIBE on TOPIC, CREATE on TOPIC, CREATE on CLUSTER],
        DescribeTopicPartitionsRequest => topics::describe_partitions [DESCRIBE on TOPIC],
        CreateTopicsRequest => topics::create [CREATE on TOPIC, CREATE on CLUSTER, DESCRIBE_CONFIGS on TOPIC],
        DeleteTopicsRequest => topics::delete [DESCRIBE on TOPIC, DELETE on TOPIC, DELETE on CLUSTER],
        CreatePartitionsRequest => topics::grow [ALTER on TOPIC],
        DescribeConfigsRequest => topics::describe_configs [DESCRIBE_CONFIGS on TOPIC, DESCRIBE_CONFIGS on CLUSTER],
        AlterConfigsRequest => topics::alter_configs [ALTER_CONFIGS on TOPIC],
        IncrementalAlterConfigsRequest => topics::alter_incrementally [ALTER_CONFIGS on TOPIC, ALTER_CONFIGS on CLUSTER],

        FindCoordinatorRequest => groups::find_coordinator [DESCRIBE on GROUP, DESCRIBE on TRANSACTION],
        JoinGroupRequest => groups::join [READ on GROUP],
        SyncGroupRequest => groups::sync [READ on GROUP],
        HeartbeatRequest => groups::heartbeat [READ on GROUP],
        LeaveGroupRequest => groups::leave [READ on GROUP],
        ListGroupsRequest => groups::list [DESCRIBE on GROUP, DESCRIBE on CLUSTER],
        DescribeGroupsRequest => groups::describe [DESCRIBE on GROUP],
        DeleteGroupsRequest => groups::delete_groups [DELETE on GROUP],
        OffsetCommitRequest => groups::commit [READ on GROUP, READ on TOPIC],
        OffsetFetchRequest => groups::fetch_offsets [DESCRIBE on GROUP, DESCRIBE on TOPIC],
        OffsetDeleteRequest => groups::delete_offsets [DELETE on GROUP, READ on TOPIC],
        ConsumerGroupHeartbeatRequest => groups::beat [READ on GROUP, DESCRIBE on TOPIC],
        ConsumerGroupDescribeRequest => groups::describe_consumers [DESCRIBE on GROUP, DESCRIBE on TOPIC],

        InitProducerIdRequest => transactions::init [WRITE on TRANSACTION, WRITE on TOPIC, IDEMPOTENT_WRITE on CLUSTER],
        AddPartitionsToTxnRequest => transactions::add_partitions [WRITE on TRANSACTION, WRITE on TOPIC, CLUSTER_ACTION on CLUSTER],
        AddOffsetsToTxnRequest => transactions::add_offsets [WRITE on TRANSACTION, READ on GROUP],
        TxnOffsetCommitRequest => transactions::commit_offsets [WRITE on TRANSACTION, READ on GROUP, READ on TOPIC],
        EndTxnRequest => transactions::end [WRITE on TRANSACTION],
        WriteTxnMarkersRequest => transactions::write_markers [ALTER on CLUSTER, CLUSTER_ACTION on CLUSTER],
        DescribeProducersRequest => transactions::describe_producers [READ on TOPIC],
        DescribeTransactionsRequest => transactions::describe_ids [DESCRIBE on TRANSACTION, DESCRIBE on TOPIC],
        ListTransactionsRequest => transactions::list_ids [DESCRIBE on TRANSACTION],

        ApiVersionsRequest => admin::api_versions [],
        SaslHandshakeRequest => admin::handshake [],
        SaslAuthenticateRequest => admin::authenticate [],
        DescribeClusterRequest => admin::describe_cluster [DESCRIBE on CLUSTER],
        DescribeLogDirsRequest => admin::describe_log_dirs [DESCRIBE on CLUSTER, DESCRIBE on TOPIC],
        ElectLeadersRequest => admin::elect [ALTER on CLUSTER],
        AlterPartitionReassignmentsRequest => admin::reassign [ALTER on CLUSTER],
        ListPartitionReassignmentsRequest => admin::list_moves [DESCRIBE on CLUSTER],
        DescribeUserScramCredentialsRequest => admin::describe_users [DESCRIBE on CLUSTER],
        AlterUserScramCredentialsRequest => admin::alter_users [ALTER on CLUSTER],
        DescribeClientQuotasRequest => admin::describe_quotas [DESCRIBE_CONFIGS on CLUSTER],
        AlterClientQuotasRequest => admin::alter_quotas [ALTER_CONFIGS on CLUSTER],
        UpdateFeaturesRequest => admin::update_features [ALTER on CLUSTER],
        ListConfigResourcesRequest => admin::list_resources [DESCRIBE_CONFIGS on CLUSTER],
        CreateAclsRequest => admin::create_acls [ALTER on CLUSTER],
        DescribeAclsRequest => admin::describe_acls [DESCRIBE on CLUSTER],
        DeleteAclsRequest => admin::delete_acls [ALTER on CLUSTER],
    }
}

/// The oldest and the newest version, or with `DIFFERENTIAL_THOROUGH` every one.
fn row<R: Request>(name: &'static str, run: fn(&mut Side)) -> Row {
    let is_thorough = std::env::var_os("DIFFERENTIAL_THOROUGH").is_some();
    let is_wanted = |it: &i16| is_thorough || [R::VERSIONS.min, R::VERSIONS.max].contains(it);
    let versions = samples::versions::<R>().filter(is_wanted);
    Row {
        key: R::KEY,
        scenarios: versions.map(|version| Scenario { name, version, run }).collect(),
    }
}

pub fn all() -> Vec<Scenario> {
    table().into_iter().flat_map(|row| row.scenarios).collect()
}

#[test]
fn every_request_has_a_row() {
    let served = samples::served(&mut Server::start("").client());
    let names = |keys: BTreeSet<i16>| Vec::from_iter(keys.into_iter().map(ApiKey::try_from));
    let served = names(served.into_iter().map(|(key, _)| key).collect());
    assert_eq!(served, names(table().iter().map(|row| row.key).collect()));
}

/// One caller's turn. `Side::client` is its connection.
pub struct Turn<'a, 'b> {
    side: &'a mut Side<'b>,
    admin: Client,
    caller: String,
    /// Its number, for names that no other turn has used.
    number: usize,
    /// The rights cover this topic, and the group and the transactional id of its name.
    own: Topic,
    hidden: Topic,
}

fn play(side: &mut Side, rights: &[Right], send: fn(&mut Turn)) {
    let (own, hidden) = (side.topic("own", 1, &[]), side.topic("hidden", 1, &[]));
    let [high, low] = (side.index as u16 + 256).to_be_bytes();
    let host = |subset: usize| Ipv4Addr::new(127, high, low, subset as u8 + 1);
    let subsets = 0..1 << rights.len();
    let acls = subsets.clone().flat_map(|it| acls_for(rights, it, &own.name, host(it)));
    side.client.create_acls(&Vec::from_iter(acls));
    side.settle();

    let (target, full) = (side.target, host(subsets.end - 1));
    let as_user =
        |user, host| Client::connect_from(host, target.address).logged_in(PLAIN, user, PASSWORD);
    let strangers = [
        ("anonymous".to_owned(), Client::connect_from(full, target.anonymous.unwrap())),
        ("bob".to_owned(), as_user("bob", full)),
    ];
    let alice = |subset: usize| {
        let marks = (0..rights.len()).map(|place| if has(subset, place) { '+' } else { '-' });
        (format!("alice{}", String::from_iter(marks)), as_user("alice", host(subset)))
    };
    let mut turn =
        Turn { admin: side.connect(), side, caller: String::new(), number: 0, own, hidden };
    for (caller, client) in strangers.into_iter().chain(subsets.map(alice)) {
        (turn.caller, turn.side.client) = (caller, client);
        send(&mut turn);
        turn.number += 1;
    }
}

fn has(subset: usize, place: usize) -> bool {
    subset >> place & 1 == 1
}

fn acls_for(rights: &[Right], subset: usize, own: &str, host: Ipv4Addr) -> Vec<Acl> {
    let acl = |operation, resource| {
        let acl = match resource {
            CLUSTER => Acl::allow("alice", operation, acls::CLUSTER),
            _ => Acl::allow("alice", operation, (resource, own)).prefixed(),
        };
        Acl { host: host.to_string(), ..acl }
    };
    let acls = rights.iter().enumerate().flat_map(|(place, &(operation, resource))| {
        match has(subset, place) {
            true => vec![acl(operation, resource)],
            false => vec![acl(ALL, resource), acl(operation, resource).denied()],
        }
    });
    acls.collect()
}

impl Turn<'_, '_> {
    fn check<R: Request<Response: Reply>>(&mut self, case: &str, request: &R) -> R::Response {
        self.check_part(case, request, |_| {})
    }

    fn check_part<R: Request<Response: Reply>>(
        &mut self,
        case: &str,
        request: &R,
        trim: impl FnOnce(&mut R::Response),
    ) -> R::Response {
        self.side.check_part(&format!("{case} as {}", self.caller), request, trim)
    }

    /// A name that the rights cover and one that they do not, which exist as topics.
    fn both(&self) -> [String; 2] {
        [self.own.name.clone(), self.hidden.name.clone()]
    }

    /// Likewise, two that no turn has used.
    fn fresh(&self) -> [String; 2] {
        self.both().map(|name| format!("{name}-{}", self.number))
    }

    /// Those four topics.
    fn topics(&self) -> [Topic; 4] {
        let [own, hidden] = self.fresh().map(|name| Topic { name, ..Topic::missing() });
        [self.own.clone(), self.hidden.clone(), own, hidden]
    }

    /// Waits until Kafka has acted on what has been changed.
    fn settle(&mut self) {
        std::mem::swap(&mut self.admin, &mut self.side.client);
        self.side.settle();
        std::mem::swap(&mut self.admin, &mut self.side.client);
    }
}

impl<'b> Deref for Turn<'_, 'b> {
    type Target = Side<'b>;

    fn deref(&self) -> &Side<'b> {
        self.side
    }
}

impl DerefMut for Turn<'_, '_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.side
    }
}

/// One request that has the `items` of all of these.
fn merged<R, T>(requests: impl IntoIterator<Item = R>, items: fn(&mut R) -> &mut Vec<T>) -> R {
    let merge = |mut all, mut next| {
        items(&mut all).append(items(&mut next));
        all
    };
    requests.into_iter().reduce(merge).unwrap()
}

fn strs<const N: usize>(names: &[String; N]) -> [&str; N] {
    names.each_ref().map(String::as_str)
}
