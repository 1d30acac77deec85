//! DeleteAcls: removes the ACLs that each filter picks, and lists them.

use std::collections::BTreeSet;
use std::sync::Arc;

use kafka_protocol::messages::delete_acls_response::{
    DeleteAclsFilterResult, DeleteAclsMatchingAcl,
};
use kafka_protocol::messages::{DeleteAclsRequest, DeleteAclsResponse};

use super::acls::{MAX_CHANGES, all, filter, require_authorization, too_many};
use super::failure::{Failure, report};
use super::wire::text;
use super::{Context, Handler};
use crate::security::acl::{Acl, Filter};
use crate::types::blocking;

/// What one filter picks.
type Picked = Result<Vec<Arc<Acl>>, Failure>;

impl Handler for DeleteAclsRequest {
    async fn handle(self, context: &Context) -> DeleteAclsResponse {
        match delete(&self, context).await {
            Ok(picked) => respond(picked.into_iter()),
            Err(failure) => respond(std::iter::repeat_n(Err(failure), self.filters.len())),
        }
    }
}

async fn delete(request: &DeleteAclsRequest, context: &Context) -> Result<Vec<Picked>, Failure> {
    require_authorization(context)?;
    if request.filters.len() > MAX_CHANGES {
        return Err(too_many("delete"));
    }
    // To miss an ACL that another instance has just stored would leave a right in force.
    context.metadata.catch_up().await?;
    let (filters, acls) = (request.filters.iter().map(filter).collect(), all(context));
    let picked = blocking(move || pick(filters, &acls)).await?;
    let doomed: BTreeSet<_> = picked.iter().flatten().flatten().cloned().collect();
    context.metadata.delete_acls(doomed.iter().cloned().collect()).await?;
    for acl in doomed {
        tracing::info!("{} deleted the ACL {acl}", context.caller);
    }
    Ok(picked)
}

/// An ACL counts once for each filter that picks it, since the answer lists it so often.
fn pick(filters: Vec<Result<Filter, Failure>>, acls: &[Arc<Acl>]) -> Result<Vec<Picked>, Failure> {
    let mut count = 0;
    let picked = filters.into_iter().map(|filter| {
        let picked =
            filter.map(|it| Vec::from_iter(acls.iter().filter(|acl| it.picks(acl)).cloned()));
        count += picked.as_ref().map_or(0, Vec::len);
        if count > MAX_CHANGES { Err(too_many("delete")) } else { Ok(picked) }
    });
    picked.collect()
}

pub fn respond(picked: impl Iterator<Item = Picked>) -> DeleteAclsResponse {
    let results = picked.map(|picked| {
        let (code, message) = report(&picked);
        DeleteAclsFilterResult::default()
            .with_error_code(code)
            .with_error_message(message)
            .with_matching_acls(picked.iter().flatten().map(|acl| describe(acl)).collect())
    });
    DeleteAclsResponse::default().with_filter_results(results.collect())
}

fn describe(acl: &Acl) -> DeleteAclsMatchingAcl {
    DeleteAclsMatchingAcl::default()
        .with_error_message(None)
        .with_resource_type(acl.resource as i8)
        .with_resource_name(text(&acl.name))
        .with_pattern_type(acl.pattern as i8)
        .with_principal(text(&acl.principal))
        .with_host(text(&acl.host))
        .with_operation(acl.operation as i8)
        .with_permission_type(acl.permission as i8)
}
