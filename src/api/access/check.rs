//! Puts a declared need to the ACLs, and reports denials.

use std::collections::HashSet;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use parking_lot::Mutex;

use crate::api::Context;
use crate::api::context::Caller;
use crate::api::wire::{NOT_ASKED, abridged};
use crate::security::acl::{CLUSTER, Operation, Resource, Rights, Subject};

/// The log has this many different denials in each period, at most.
const LOGGED: usize = 10;
const PERIOD: Duration = Duration::from_secs(10);

/// An operation that a request may need on a type of resource.
pub struct Need {
    pub operation: Operation,
    pub resource: Resource,
    /// For the manual, where it follows "Read on".
    #[cfg_attr(not(test), expect(dead_code))]
    pub scope: &'static str,
}

/// One need of one caller, under the ACLs as they were when it was made.
#[derive(Clone)]
pub struct Check {
    need: &'static Need,
    /// None if no ACL binds the caller.
    bound: Option<Bound>,
}

#[derive(Clone)]
struct Bound {
    caller: Arc<Caller>,
    rights: Rights,
}

impl Need {
    pub const fn cluster(operation: Operation, scope: &'static str) -> Self {
        Self { operation, resource: Resource::Cluster, scope }
    }

    pub const fn topic(operation: Operation, scope: &'static str) -> Self {
        Self { operation, resource: Resource::Topic, scope }
    }

    pub const fn group(operation: Operation, scope: &'static str) -> Self {
        Self { operation, resource: Resource::Group, scope }
    }

    pub const fn transaction(operation: Operation, scope: &'static str) -> Self {
        Self { operation, resource: Resource::TransactionalId, scope }
    }

    /// Reads the image.
    pub fn check(&'static self, context: &Context) -> Check {
        let bound = context.subject().map(|subject| Bound {
            caller: context.caller.clone(),
            rights: context.metadata.image().acls().rights(&subject, self.resource),
        });
        Check { need: self, bound }
    }
}

impl Context {
    /// The caller, unless no ACL binds it.
    pub fn subject(&self) -> Option<Subject> {
        let security = &self.config.security;
        let principal = &self.caller.principal;
        (security.authorize && !security.super_users.contains(principal.name()))
            .then(|| Subject { principal: principal.clone(), host: self.caller.peer.ip() })
    }
}

impl Check {
    /// For what the caller did not ask for by name, or has another way to. A no is not reported.
    pub fn allows(&self, name: &str) -> bool {
        self.grants(self.need.operation, name)
    }

    pub fn allows_cluster(&self) -> bool {
        self.allows(CLUSTER)
    }

    /// Whether there can be a resource that it allows.
    pub fn allows_some(&self) -> bool {
        self.bound.as_ref().is_none_or(|it| it.rights.allow_some(self.need.operation))
    }

    /// A denial is counted and logged.
    pub fn require(&self, name: &str) -> Result<(), ResponseError> {
        let Some(Bound { caller, .. }) = self.bound.as_ref().filter(|_| !self.allows(name)) else {
            return Ok(());
        };
        caller.services.shared.meters.denials.report(caller, self.need, abridged(name));
        Err(self.error())
    }

    pub fn require_cluster(&self) -> Result<(), ResponseError> {
        self.require(CLUSTER)
    }

    /// Takes the items that are denied out of `items`.
    pub fn withhold<T>(&self, items: &mut Vec<T>, name: impl Fn(&T) -> &str) -> Vec<T> {
        items.extract_if(.., |item| self.require(name(item)).is_err()).collect()
    }

    pub fn error(&self) -> ResponseError {
        match self.need.resource {
            Resource::Topic => ResponseError::TopicAuthorizationFailed,
            Resource::Group => ResponseError::GroupAuthorizationFailed,
            Resource::TransactionalId => ResponseError::TransactionalIdAuthorizationFailed,
            _ => ResponseError::ClusterAuthorizationFailed,
        }
    }

    /// Leaves in an answer's authorized operations those that the caller has (KIP-430).
    pub fn narrow(&self, operations: &mut i32, name: &str) {
        if *operations == NOT_ASKED {
            return;
        }
        let all = self.need.resource.operations().iter().filter(|_| self.allows(name));
        *operations &=
            all.filter(|it| self.grants(**it, name)).map(|it| 1 << *it as i32).sum::<i32>();
    }

    fn grants(&self, operation: Operation, name: &str) -> bool {
        self.bound.as_ref().is_none_or(|it| it.rights.allow(operation, name))
    }
}

/// The denials that were logged in this period, so that one client's retries hide nobody else's.
#[derive(Default)]
pub struct Denials(Mutex<(Option<Instant>, HashSet<u64>)>);

impl Denials {
    fn report(&self, caller: &Caller, Need { operation, resource, .. }: &Need, name: &str) {
        let labels =
            [("resource", format!("{resource:?}")), ("operation", format!("{operation:?}"))];
        metrics::counter!("sluicegate_denials_total", &labels).increment(1);
        let host = caller.peer.ip().to_canonical();
        if self.is_news((host, &caller.client_id, operation, resource, name), Instant::now()) {
            tracing::warn!("{caller} at {host} is denied {operation:?} on {resource:?} {name:?}");
        }
    }

    fn is_news(&self, denial: impl Hash, now: Instant) -> bool {
        let (since, logged) = &mut *self.0.lock();
        if since.is_none_or(|since| now.duration_since(since) >= PERIOD) {
            *since = Some(now);
            logged.clear();
        }
        logged.len() < LOGGED && logged.insert(logged.hasher().hash_one(denial))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_denial_is_logged_once_in_a_period_and_so_are_only_a_few() {
        let (denials, start) = (Denials::default(), Instant::now());
        assert_eq!([1, 1, 2].map(|it| denials.is_news(it, start)), [true, false, true]);
        assert_eq!((3..100).filter(|it| denials.is_news(it, start)).count(), LOGGED - 2);
        assert!(denials.is_news(1, start + PERIOD));
    }
}
