//! DescribeAcls: the ACLs that a filter picks, by resource pattern.

use std::sync::Arc;

use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use kafka_protocol::messages::describe_acls_response::{AclDescription, DescribeAclsResource};
use kafka_protocol::messages::{DescribeAclsRequest, DescribeAclsResponse};

use super::acls::{all, filter, require_authorization};
use super::failure::{Failure, report};
use super::wire::text;
use super::{Context, Handler};
use crate::security::acl::Acl;
use crate::types::blocking;

impl Handler for DescribeAclsRequest {
    async fn handle(self, context: &Context) -> DescribeAclsResponse {
        let found = find(self, context).await;
        let (code, message) = report(&found);
        DescribeAclsResponse::default()
            .with_error_code(code)
            .with_error_message(message)
            .with_resources(found.unwrap_or_default())
    }
}

async fn find(
    request: DescribeAclsRequest,
    context: &Context,
) -> Result<Vec<DescribeAclsResource>, Failure> {
    require_authorization(context)?;
    let asked = DeleteAclsFilter::default()
        .with_resource_type_filter(request.resource_type_filter)
        .with_resource_name_filter(request.resource_name_filter)
        .with_pattern_type_filter(request.pattern_type_filter)
        .with_principal_filter(request.principal_filter)
        .with_host_filter(request.host_filter)
        .with_operation(request.operation)
        .with_permission_type(request.permission_type);
    let filter = filter(&asked)?;
    context.catch_up_for_caller().await?;
    let mut acls = all(context);
    Ok(blocking(move || {
        acls.retain(|acl| filter.picks(acl));
        acls.sort_unstable();
        let alike = |a: &Arc<Acl>, b: &Arc<Acl>| {
            (a.resource, &a.name, a.pattern) == (b.resource, &b.name, b.pattern)
        };
        acls.chunk_by(alike).map(describe).collect()
    })
    .await)
}

fn describe(of_one_pattern: &[Arc<Acl>]) -> DescribeAclsResource {
    let acls = of_one_pattern.iter().map(|acl| {
        AclDescription::default()
            .with_principal(text(&acl.principal))
            .with_host(text(&acl.host))
            .with_operation(acl.operation as i8)
            .with_permission_type(acl.permission as i8)
    });
    let first = &of_one_pattern[0];
    DescribeAclsResource::default()
        .with_resource_type(first.resource as i8)
        .with_resource_name(text(&first.name))
        .with_pattern_type(first.pattern as i8)
        .with_acls(acls.collect())
}
