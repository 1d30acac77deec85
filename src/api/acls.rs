//! What the ACL requests share: Kafka's codes for the parts of an ACL and of a filter.

use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;

use super::Context;
use super::failure::Failure;
use crate::security::acl::{Acl, Filter, NameFilter, Operation, Pattern, Permission, Resource};

/// How many ACLs one request may create or delete, as in Kafka, and how many filters it may have.
pub const MAX_CHANGES: usize = 10_000;

const ANY: i8 = 1;
const MATCH: i8 = 2;

pub fn require_authorization(context: &Context) -> Result<(), Failure> {
    let why = "ACLs have no effect here; set security.authorize";
    let disabled = || Failure::new(ResponseError::SecurityDisabled, why);
    context.config.security.authorize.then_some(()).ok_or_else(disabled)
}

pub fn too_many(what: &str) -> Failure {
    let why = format!("one request may {what} {MAX_CHANGES} ACLs");
    Failure::new(ResponseError::InvalidRequest, why)
}

/// `what` names the part in the refusal.
pub fn part<T>(what: &str, code: i8, read: fn(i8) -> Option<T>) -> Result<T, Failure> {
    let unknown = || Failure::new(ResponseError::InvalidRequest, format!("{code} is no {what}"));
    read(code).ok_or_else(unknown)
}

pub fn filter(asked: &DeleteAclsFilter) -> Result<Filter, Failure> {
    fn or_any<T>(what: &str, code: i8, read: fn(i8) -> Option<T>) -> Result<Option<T>, Failure> {
        (code != ANY).then(|| part(what, code, read)).transpose()
    }
    let name = asked.resource_name_filter.as_deref().map(String::from);
    let (pattern, name) = match asked.pattern_type_filter {
        MATCH => (None, name.map(NameFilter::Covering)),
        code => (or_any("pattern type", code, Pattern::from_code)?, name.map(NameFilter::Exactly)),
    };
    Ok(Filter {
        resource: or_any("resource type", asked.resource_type_filter, Resource::from_code)?,
        pattern,
        name,
        principal: asked.principal_filter.as_deref().map(String::from),
        host: asked.host_filter.as_deref().map(String::from),
        operation: or_any("operation", asked.operation, Operation::from_code)?,
        permission: or_any("permission type", asked.permission_type, Permission::from_code)?,
    })
}

/// A copy, so that the search holds up no change to the image.
pub fn all(context: &Context) -> Vec<Arc<Acl>> {
    context.metadata.image().acls().iter().cloned().collect()
}
