//! Reads another site's ACLs, for links and for the command line.

use std::ops::RangeInclusive;

use kafka_protocol::messages::describe_acls_response::{AclDescription, DescribeAclsResource};
use kafka_protocol::messages::{DescribeAclsRequest, DescribeAclsResponse};

use crate::security::acl::{Acl, Operation, Pattern, Permission, Resource};

pub const VERSIONS: RangeInclusive<i16> = 1..=3;

const ANY: i8 = 1;

pub fn describe_all() -> DescribeAclsRequest {
    DescribeAclsRequest::default()
        .with_resource_type_filter(ANY)
        .with_resource_name_filter(None)
        .with_pattern_type_filter(ANY)
        .with_principal_filter(None)
        .with_host_filter(None)
        .with_operation(ANY)
        .with_permission_type(ANY)
}

/// All but those of a kind that Kafka 4.1 lacks.
pub fn described(answer: &DescribeAclsResponse) -> Vec<Acl> {
    answer.resources.iter().flat_map(|on| on.acls.iter().filter_map(|it| acl(on, it))).collect()
}

fn acl(on: &DescribeAclsResource, entry: &AclDescription) -> Option<Acl> {
    Some(Acl {
        resource: Resource::from_code(on.resource_type)?,
        name: on.resource_name.as_str().into(),
        pattern: Pattern::from_code(on.pattern_type)?,
        principal: entry.principal.as_str().into(),
        host: entry.host.as_str().into(),
        operation: Operation::from_code(entry.operation)?,
        permission: Permission::from_code(entry.permission_type)?,
    })
}
