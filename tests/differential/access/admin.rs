//! The requests about the cluster, its users and its ACLs.

use kafka_protocol::messages::*;

use super::{Turn, merged};
use crate::support::acls::{self, *};
use crate::support::sasl::{self, PLAIN, SCRAM_256};
use crate::support::{configs, requests};

pub fn api_versions(turn: &mut Turn) {
    turn.check_part("served", &requests::api_versions(), |answer| {
        *answer = ApiVersionsResponse::default().with_error_code(answer.error_code);
    });
}

pub fn handshake(turn: &mut Turn) {
    // Only a client of version 1 can log in again.
    if turn.version > 0 || turn.number == 0 {
        turn.check("again", &sasl::handshake(PLAIN));
    }
}

pub fn authenticate(turn: &mut Turn) {
    turn.check("unasked", &sasl::authenticate("\0admin\0password"));
}

pub fn describe_cluster(turn: &mut Turn) {
    let request = DescribeClusterRequest::default();
    turn.check("plain", &request);
    turn.check("operations", &request.with_include_cluster_authorized_operations(true));
}

pub fn describe_log_dirs(turn: &mut Turn) {
    let each = turn.topics().map(|it| requests::describe_log_dirs(&it, &[0]));
    turn.check("all", &merged(each, |it| it.topics.as_mut().unwrap()));
}

pub fn elect(turn: &mut Turn) {
    turn.check("one", &requests::elect_leaders(&turn.hidden.name, &[0]));
}

pub fn reassign(turn: &mut Turn) {
    turn.check("one", &requests::reassign(&turn.hidden.name, &[(0, Some(&[1]))]));
}

pub fn list_moves(turn: &mut Turn) {
    turn.check("one", &requests::list_reassignments(&turn.hidden.name, &[0]));
}

pub fn describe_users(turn: &mut Turn) {
    turn.check("one", &sasl::describe(&[&turn.own.name]));
}

pub fn alter_users(turn: &mut Turn) {
    turn.check("one", &sasl::delete(&turn.own.name, SCRAM_256));
}

pub fn describe_quotas(turn: &mut Turn) {
    turn.check("all", &DescribeClientQuotasRequest::default());
}

pub fn alter_quotas(turn: &mut Turn) {
    let request =
        configs::alter_quota(&[("user", Some("nobody"))], &[("producer_byte_rate", Some(1e9))]);
    turn.check("a dry run", &request.with_validate_only(true));
}

pub fn update_features(turn: &mut Turn) {
    turn.check("the level in force", &configs::update_features(&[("group.version", 1)]));
}

pub fn list_resources(turn: &mut Turn) {
    const BROKER: i8 = 4;
    let kinds = Vec::from_iter((turn.version >= 1).then_some(BROKER));
    turn.check("brokers", &ListConfigResourcesRequest::default().with_resource_types(kinds));
}

/// ACLs of every kind, for a user of this turn's own.
fn assorted(turn: &Turn) -> Vec<Acl> {
    let [user, name] = turn.fresh();
    let on = |operation, resource, name: &str| Acl::allow(&user, operation, (resource, name));
    vec![
        on(READ, TOPIC, &name),
        on(WRITE, TOPIC, &name).denied(),
        Acl { host: "10.0.0.1".into(), ..on(READ, TOPIC, &name) },
        on(ALL, TOPIC, &name).prefixed(),
        on(READ, TOPIC, &name[..name.len() - 2]).prefixed(),
        on(READ, TOPIC, &format!("{name}x")).prefixed(),
        on(DESCRIBE, TOPIC, "*"),
        on(READ, GROUP, &name),
        on(WRITE, TRANSACTION, &name),
        Acl::allow(&user, ALTER, CLUSTER),
    ]
}

/// Filters for those, from narrow to wide.
fn filters(turn: &Turn) -> Vec<(&'static str, Acl)> {
    let Acl { name, principal, .. } = assorted(turn).remove(0);
    let any = Acl { principal, ..Acl::any() };
    let named = |pattern| Acl { name: name.clone(), pattern, ..any.clone() };
    vec![
        ("nothing", Acl { operation: DELETE, ..any.clone() }),
        ("host", Acl { host: "10.0.0.1".into(), ..any.clone() }),
        ("denials", any.clone().denied()),
        ("groups", Acl { resource: GROUP, ..any.clone() }),
        ("prefixed", named(PREFIXED)),
        ("literal", Acl { operation: WRITE, ..named(LITERAL) }),
        ("any pattern", named(ANY)),
        ("match", named(MATCH)),
        ("match with no name", Acl { pattern: MATCH, resource: TOPIC, ..any.clone() }),
        ("all", any),
    ]
}

/// Nothing names an ACL in a list, so they are put in order.
fn check_described(turn: &mut Turn, case: &str, filter: &Acl) {
    turn.check_part(case, &filter.describe(), |answer| {
        answer.resources.sort_by_key(|it| (it.resource_type, it.pattern_type));
        let acls = answer.resources.iter_mut().map(|it| &mut it.acls);
        acls.for_each(|acls| acls.sort_by_key(|it| (it.operation, it.host.clone())));
    });
}

pub fn create_acls(turn: &mut Turn) {
    let mut all = assorted(turn);
    let good = all[0].clone();
    all.extend([
        good.clone(),
        Acl { name: String::new(), ..good.clone() },
        Acl { resource: CLUSTER.0, ..good.clone() },
        Acl { principal: "no colon".into(), ..good.clone() },
        Acl { host: "a host name".into(), ..good.clone() },
    ]);
    turn.check("assorted", &acls::create(&all));
    turn.check("again", &acls::create([&good]));
    turn.check("any operation", &acls::create([&Acl { operation: ANY, ..good.clone() }]));
    turn.settle();
    check_described(turn, "stored", &Acl { principal: good.principal, ..Acl::any() });
}

pub fn describe_acls(turn: &mut Turn) {
    let all = assorted(turn);
    turn.admin.create_acls(&all);
    turn.settle();
    for (case, filter) in filters(turn) {
        check_described(turn, case, &filter);
    }
}

pub fn delete_acls(turn: &mut Turn) {
    let all = assorted(turn);
    turn.admin.create_acls(&all);
    let sort = |answer: &mut DeleteAclsResponse| {
        for result in &mut answer.filter_results {
            result.matching_acls.sort_by_key(|it| (it.resource_type, it.pattern_type));
        }
    };
    for (case, filter) in filters(turn) {
        turn.check_part(case, &acls::delete([&filter, &filter]), sort);
    }
}
