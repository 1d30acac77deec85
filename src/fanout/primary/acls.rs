//! The question about ACLs.

use std::ops::RangeInclusive;
use std::time::Duration;

use kafka_protocol::messages::DescribeAclsRequest;
use kafka_protocol::messages::describe_acls_response::{AclDescription, DescribeAclsResource};

use super::{Primary, PrimaryError, outcome};
use crate::security::acl::{Acl, Operation, Pattern, Permission, Resource};

const DESCRIBE_ACLS: RangeInclusive<i16> = 1..=3;

const ANY: i8 = 1;

impl Primary {
    /// All but those of a kind that Kafka 4.1 lacks.
    pub async fn acls(&mut self) -> Result<Vec<Acl>, PrimaryError> {
        let request = DescribeAclsRequest::default()
            .with_resource_type_filter(ANY)
            .with_resource_name_filter(None)
            .with_pattern_type_filter(ANY)
            .with_principal_filter(None)
            .with_host_filter(None)
            .with_operation(ANY)
            .with_permission_type(ANY);
        let answer = self.client.call(&request, DESCRIBE_ACLS, Duration::ZERO).await?;
        outcome(answer.error_code).map_err(|error| PrimaryError::Refused("DescribeAcls", error))?;
        let resources = answer.resources.iter();
        Ok(resources.flat_map(|on| on.acls.iter().filter_map(|it| acl(on, it))).collect())
    }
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
