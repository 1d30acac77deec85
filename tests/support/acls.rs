//! ACLs, in Kafka's codes, and the requests about them.

use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use kafka_protocol::messages::{CreateAclsRequest, DeleteAclsRequest, DescribeAclsRequest};

use super::{Client, text};

/// In a filter, for any of the codes below.
pub const ANY: i8 = 1;

pub const TOPIC: i8 = 2;
pub const GROUP: i8 = 3;
pub const CLUSTER: (i8, &str) = (4, "kafka-cluster");
pub const TRANSACTION: i8 = 5;

pub const MATCH: i8 = 2;
pub const LITERAL: i8 = 3;
pub const PREFIXED: i8 = 4;

pub const ALL: i8 = 2;
pub const READ: i8 = 3;
pub const WRITE: i8 = 4;
pub const CREATE: i8 = 5;
pub const DELETE: i8 = 6;
pub const ALTER: i8 = 7;
pub const DESCRIBE: i8 = 8;
pub const CLUSTER_ACTION: i8 = 9;
pub const DESCRIBE_CONFIGS: i8 = 10;
pub const ALTER_CONFIGS: i8 = 11;
pub const IDEMPOTENT_WRITE: i8 = 12;

pub const DENY: i8 = 2;
pub const ALLOW: i8 = 3;

/// An ACL, or a filter, in which an empty text is any.
#[derive(Clone, Debug)]
pub struct Acl {
    pub resource: i8,
    pub name: String,
    pub pattern: i8,
    pub principal: String,
    pub host: String,
    pub operation: i8,
    pub permission: i8,
}

impl Acl {
    pub fn allow(user: &str, operation: i8, (resource, name): (i8, &str)) -> Self {
        let (name, principal, host) = (name.into(), format!("User:{user}"), "*".into());
        Self { resource, name, pattern: LITERAL, principal, host, operation, permission: ALLOW }
    }

    /// The filter that picks every ACL.
    pub fn any() -> Self {
        let [name, principal, host] = Default::default();
        Self { resource: ANY, name, pattern: ANY, principal, host, operation: ANY, permission: ANY }
    }

    pub fn prefixed(self) -> Self {
        Self { pattern: PREFIXED, ..self }
    }

    pub fn denied(self) -> Self {
        Self { permission: DENY, ..self }
    }

    pub fn describe(&self) -> DescribeAclsRequest {
        let filter = self.filter();
        DescribeAclsRequest::default()
            .with_resource_type_filter(self.resource)
            .with_resource_name_filter(filter.resource_name_filter)
            .with_pattern_type_filter(self.pattern)
            .with_principal_filter(filter.principal_filter)
            .with_host_filter(filter.host_filter)
            .with_operation(self.operation)
            .with_permission_type(self.permission)
    }

    fn filter(&self) -> DeleteAclsFilter {
        let unless_empty = |it: &str| (!it.is_empty()).then(|| text(it));
        DeleteAclsFilter::default()
            .with_resource_type_filter(self.resource)
            .with_resource_name_filter(unless_empty(&self.name))
            .with_pattern_type_filter(self.pattern)
            .with_principal_filter(unless_empty(&self.principal))
            .with_host_filter(unless_empty(&self.host))
            .with_operation(self.operation)
            .with_permission_type(self.permission)
    }
}

pub fn create<'a>(acls: impl IntoIterator<Item = &'a Acl>) -> CreateAclsRequest {
    let creations = acls.into_iter().map(|acl| {
        AclCreation::default()
            .with_resource_type(acl.resource)
            .with_resource_name(text(&acl.name))
            .with_resource_pattern_type(acl.pattern)
            .with_principal(text(&acl.principal))
            .with_host(text(&acl.host))
            .with_operation(acl.operation)
            .with_permission_type(acl.permission)
    });
    CreateAclsRequest::default().with_creations(creations.collect())
}

pub fn delete<'a>(filters: impl IntoIterator<Item = &'a Acl>) -> DeleteAclsRequest {
    DeleteAclsRequest::default().with_filters(filters.into_iter().map(Acl::filter).collect())
}

impl Client {
    #[track_caller]
    pub fn create_acls(&mut self, acls: &[Acl]) {
        let results = self.ask(&create(acls)).results;
        assert!(results.iter().all(|it| it.error_code == 0), "{:?}", results[0]);
    }

    /// Gives how many were deleted.
    #[track_caller]
    pub fn delete_acls(&mut self, filter: &Acl) -> usize {
        let result = self.ask(&delete([filter])).filter_results.remove(0);
        assert_eq!(result.error_code, 0, "{result:?}");
        result.matching_acls.len()
    }

    #[track_caller]
    pub fn count_acls(&mut self, filter: &Acl) -> usize {
        let answer = self.ask(&filter.describe());
        assert_eq!(answer.error_code, 0, "{answer:?}");
        answer.resources.iter().map(|it| it.acls.len()).sum()
    }
}
