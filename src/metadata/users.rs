//! The users that Kafka's SCRAM requests make. No password is stored, and none ever arrives.

use std::collections::BTreeMap;

use super::{Metadata, MetadataError, Refused};
use crate::security::sasl::scram::{Credential, Hash};

const MAX_USERS: usize = 10_000;

/// One user's. A user with none does not exist.
pub type Credentials = BTreeMap<Hash, Credential>;

impl Metadata {
    /// Sets one of a user's credentials, or for None removes it. Says whether there was one.
    pub async fn set_credential(
        &self,
        user: &str,
        hash: Hash,
        credential: Option<&Credential>,
    ) -> Result<bool, MetadataError> {
        self.decide(|image, txn| {
            let mut credentials = image.users().get(user).cloned().unwrap_or_default();
            if credentials.is_empty() && credential.is_some() && image.users().len() >= MAX_USERS {
                return Err(Refused::Limit(format!("a site may store {MAX_USERS} users")));
            }
            let old = credentials.remove(&hash);
            credentials.extend(credential.map(|new| (hash, new.clone())));
            // It is written even if nothing changes, which proves that the image was current.
            txn.put_user(image, user, &credentials);
            Ok(old.is_some())
        })
        .await
    }
}
