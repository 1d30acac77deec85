//! CreateAcls. Creating one that exists changes nothing.

use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::create_acls_response::AclCreationResult;
use kafka_protocol::messages::{CreateAclsRequest, CreateAclsResponse};

use super::acls::{MAX_CHANGES, part, require_authorization, too_many};
use super::failure::{Failure, report};
use super::{Context, Handler};
use crate::security::acl::{Acl, Operation, Pattern, Permission, Resource};

impl Handler for CreateAclsRequest {
    async fn handle(self, context: &Context) -> CreateAclsResponse {
        let asked = self.creations.len();
        let admitted = require_authorization(context)
            .and_then(|()| if asked > MAX_CHANGES { Err(too_many("create")) } else { Ok(()) });
        if let Err(failure) = admitted {
            return respond(std::iter::repeat_n(Err(failure), asked));
        }
        let acls: Vec<_> = self.creations.iter().map(read).collect();
        let created = context.metadata.create_acls(acls.iter().flatten().cloned().collect()).await;
        for acl in created.iter().flatten() {
            tracing::info!("{} created the ACL {acl}", context.caller);
        }
        let stored = created.map(drop).map_err(Failure::from);
        respond(acls.into_iter().map(|acl| acl.and(stored.clone())))
    }
}

fn read(asked: &AclCreation) -> Result<Arc<Acl>, Failure> {
    let acl = Acl {
        resource: part("resource type", asked.resource_type, Resource::from_code)?,
        name: asked.resource_name.as_str().into(),
        pattern: part("pattern type", asked.resource_pattern_type, Pattern::from_code)?,
        principal: asked.principal.as_str().into(),
        host: asked.host.as_str().into(),
        operation: part("operation", asked.operation, Operation::from_code)?,
        permission: part("permission type", asked.permission_type, Permission::from_code)?,
    };
    acl.check().map_err(|why| Failure::new(ResponseError::InvalidRequest, why))?;
    Ok(Arc::new(acl))
}

pub fn respond(outcomes: impl Iterator<Item = Result<(), Failure>>) -> CreateAclsResponse {
    let results = outcomes.map(|outcome| {
        let (code, message) = report(&outcome);
        AclCreationResult::default().with_error_code(code).with_error_message(message)
    });
    CreateAclsResponse::default().with_results(results.collect())
}
