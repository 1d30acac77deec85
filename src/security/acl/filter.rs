//! Picks ACLs out, for DescribeAcls and DeleteAcls.

use super::{Acl, Operation, Pattern, Permission, Resource};

/// What is None picks any. A `*` is no wildcard here: it picks the ACLs that were written with one.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub resource: Option<Resource>,
    pub pattern: Option<Pattern>,
    pub name: Option<NameFilter>,
    pub principal: Option<String>,
    pub host: Option<String>,
    pub operation: Option<Operation>,
    pub permission: Option<Permission>,
}

#[derive(Clone, Debug)]
pub enum NameFilter {
    Exactly(String),
    /// Every ACL that bears on the resource of this name: Kafka's MATCH.
    Covering(String),
}

impl Filter {
    pub fn picks(&self, acl: &Acl) -> bool {
        self.resource.is_none_or(|it| it == acl.resource)
            && self.pattern.is_none_or(|it| it == acl.pattern)
            && self.operation.is_none_or(|it| it == acl.operation)
            && self.permission.is_none_or(|it| it == acl.permission)
            && self.name.as_ref().is_none_or(|filter| match filter {
                NameFilter::Exactly(name) => *name == *acl.name,
                NameFilter::Covering(name) => acl.covers(name),
            })
            && self.principal.as_deref().is_none_or(|it| *it == *acl.principal)
            && self.host.as_deref().is_none_or(|it| *it == *acl.host)
    }
}
