//! Whom a connection acts for.

use std::fmt;
use std::sync::Arc;

const USER: &str = "User:";
const ANONYMOUS: &str = "ANONYMOUS";

/// Kafka's `User:NAME`. The name is a SASL user's, a token's subject or a certificate's.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Principal(Arc<str>);

impl Principal {
    pub fn user(name: &str) -> Self {
        Self([USER, name].concat().into())
    }

    pub fn anonymous() -> Self {
        Self::user(ANONYMOUS)
    }

    pub fn of_certificate(certificate: &[u8]) -> der::Result<Self> {
        super::subject::subject(certificate).map(|name| Self::user(&name))
    }

    pub fn is_anonymous(&self) -> bool {
        self.name() == ANONYMOUS
    }

    pub fn name(&self) -> &str {
        &self.as_str()[USER.len()..]
    }

    /// As an ACL names it.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// Fit for a log line, whatever the name holds. What can be printed stays as an ACL must have it.
impl fmt::Display for Principal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '\\' | '"' | '\'' => c.fmt(f),
            _ => c.escape_debug().fmt(f),
        })
    }
}
