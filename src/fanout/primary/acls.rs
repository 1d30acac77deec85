//! The question about ACLs.

use std::time::Duration;

use super::{Primary, PrimaryError, outcome};
use crate::net::acls;
use crate::security::acl::Acl;

impl Primary {
    pub async fn acls(&mut self) -> Result<Vec<Acl>, PrimaryError> {
        let answer =
            self.client.call(&acls::describe_all(), acls::VERSIONS, Duration::ZERO).await?;
        outcome(answer.error_code).map_err(|error| PrimaryError::Refused("DescribeAcls", error))?;
        Ok(acls::described(&answer))
    }
}
