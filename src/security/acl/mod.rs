//! Kafka's ACLs, and the decisions that its `StandardAuthorizer` makes from them. Pure.
//!
//! Nothing is allowed unless an ACL allows it, and any ACL that denies it prevails.

mod filter;
mod index;
#[cfg(test)]
mod tests;

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub use self::filter::{Filter, NameFilter};
pub use self::index::{Acls, Rights};
use super::Principal;

/// The name of the one resource of type [`Resource::Cluster`].
pub const CLUSTER: &str = "kafka-cluster";

/// As a literal name it is every resource of a type, and as a host every host.
pub const WILDCARD: &str = "*";
const EVERYONE: &str = "User:*";

/// The most that an ACL's name, principal and host may take together.
const MAX_BYTES: usize = 2048;

/// An enum whose values are Kafka's codes.
macro_rules! coded {
    ($name:ident { $($variant:ident = $code:literal),+ $(,)? }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum $name { $($variant = $code),+ }

        impl $name {
            pub fn from_code(code: i8) -> Option<Self> {
                [$(Self::$variant),+].into_iter().find(|it| *it as i8 == code)
            }
        }
    };
}

coded!(Resource { Topic = 2, Group = 3, Cluster = 4, TransactionalId = 5, DelegationToken = 6, User = 7 });
coded!(Pattern { Literal = 3, Prefixed = 4 });
coded!(Permission { Deny = 2, Allow = 3 });
coded!(Operation {
    All = 2,
    Read = 3,
    Write = 4,
    Create = 5,
    Delete = 6,
    Alter = 7,
    Describe = 8,
    ClusterAction = 9,
    DescribeConfigs = 10,
    AlterConfigs = 11,
    IdempotentWrite = 12,
    CreateTokens = 13,
    DescribeTokens = 14,
    TwoPhaseCommit = 15,
});

/// Those of one resource pattern sort together.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Acl {
    pub resource: Resource,
    pub name: Arc<str>,
    pub pattern: Pattern,
    pub principal: Arc<str>,
    pub host: Arc<str>,
    pub operation: Operation,
    pub permission: Permission,
}

/// It follows from the ACL, so two instances that create the same one store it once.
pub type AclId = Uuid;

/// Who asks, and from where.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Subject {
    pub principal: Principal,
    pub host: IpAddr,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidAcl {
    #[error("the resource's name is empty")]
    NoName,
    #[error("the cluster's only name is {CLUSTER}")]
    ClusterName,
    #[error("a principal is written as User:NAME")]
    Principal,
    #[error("an ACL's name, principal and host may take {MAX_BYTES} bytes together")]
    TooLong,
}

impl Acl {
    pub fn id(&self) -> AclId {
        let fields = serde_json::to_vec(self).expect("it is only strings");
        Uuid::from_slice(&digest(&SHA256, &fields).as_ref()[..16]).expect("an id has 16 bytes")
    }

    pub fn check(&self) -> Result<(), InvalidAcl> {
        if self.resource == Resource::Cluster && &*self.name != CLUSTER {
            Err(InvalidAcl::ClusterName)
        } else if self.name.is_empty() {
            Err(InvalidAcl::NoName)
        } else if !self.principal.contains(':') {
            Err(InvalidAcl::Principal)
        } else if self.name.len() + self.principal.len() + self.host.len() > MAX_BYTES {
            Err(InvalidAcl::TooLong)
        } else {
            Ok(())
        }
    }

    pub fn is_wildcard(&self) -> bool {
        self.pattern == Pattern::Literal && &*self.name == WILDCARD
    }

    /// Whether its pattern takes in the resource of this name.
    pub fn covers(&self, name: &str) -> bool {
        match self.pattern {
            Pattern::Literal => [name, WILDCARD].contains(&&*self.name),
            Pattern::Prefixed => name.starts_with(&*self.name),
        }
    }

    /// Only an ACL that allows an operation implies another.
    fn speaks_of(&self, asked: Operation) -> bool {
        use Operation::*;
        let is_implied = matches!(
            (self.operation, asked),
            (Read | Write | Delete | Alter, Describe) | (AlterConfigs, DescribeConfigs)
        );
        [All, asked].contains(&self.operation) || is_implied && self.permission == Permission::Allow
    }
}

/// Fit for a log line, whatever its texts hold.
impl fmt::Display for Acl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { resource, name, pattern, principal, host, operation, permission } = self;
        write!(f, "{permission:?} {principal:?} at {host:?} {operation:?} ")?;
        write!(f, "on {pattern:?} {resource:?} {name:?}")
    }
}

impl Resource {
    /// What an answer's authorized operations are picked from (KIP-430).
    pub fn operations(self) -> &'static [Operation] {
        use Operation::*;
        match self {
            Self::Topic => {
                &[Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs]
            }
            Self::Group => &[Read, Delete, Describe, DescribeConfigs, AlterConfigs],
            Self::Cluster => &[
                Create,
                Alter,
                Describe,
                ClusterAction,
                DescribeConfigs,
                AlterConfigs,
                IdempotentWrite,
            ],
            Self::TransactionalId | Self::DelegationToken | Self::User => &[],
        }
    }
}
