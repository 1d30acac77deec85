//! AlterUserScramCredentials (KIP-554). The client has salted the password, and sends the result.

use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use kafka_protocol::ResponseError as E;
use kafka_protocol::messages::alter_user_scram_credentials_request::ScramCredentialUpsertion;
use kafka_protocol::messages::alter_user_scram_credentials_response::AlterUserScramCredentialsResult;
use kafka_protocol::messages::{
    AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse,
};

use super::failure::{Failure, report};
use super::wire::distinct;
use super::{Context, Handler};
use crate::security::sasl::MAX_NAME;
use crate::security::sasl::scram::{Credential, Hash};

/// Kafka's limits.
const ITERATIONS: RangeInclusive<u32> = 4096..=16_384;
const MAX_SALT: usize = 256;

impl Handler for AlterUserScramCredentialsRequest {
    async fn handle(self, context: &Context) -> AlterUserScramCredentialsResponse {
        let deletions = self.deletions.iter().map(|it| (&it.name, it.mechanism, None));
        let upsertions = self.upsertions.iter().map(|it| (&it.name, it.mechanism, Some(it)));
        let changes = distinct(deletions.chain(upsertions).collect(), |(user, ..)| *user);
        let (mut results, mut outage) = (Vec::new(), None::<Failure>);
        for ((user, mechanism, new), is_repeated) in changes {
            let outcome = match &outage {
                _ if is_repeated => Err(Failure::duplicate()),
                Some(outage) => Err(outage.clone()),
                None => alter(context, user, mechanism, new).await,
            };
            outage = outage.or(outcome.clone().err().filter(|it| it.error == E::RequestTimedOut));
            let (code, message) = report(&outcome);
            let result = AlterUserScramCredentialsResult::default().with_user(user.clone());
            results.push(result.with_error_code(code).with_error_message(message));
        }
        AlterUserScramCredentialsResponse::default().with_results(results)
    }
}

async fn alter(
    context: &Context,
    user: &str,
    mechanism: i8,
    new: Option<&ScramCredentialUpsertion>,
) -> Result<(), Failure> {
    if !(1..=MAX_NAME).contains(&user.len()) {
        return Err(unacceptable(format!("a user's name takes 1 to {MAX_NAME} bytes")));
    }
    let hash = Hash::ALL.into_iter().find(|hash| *hash as i8 == mechanism);
    let hash = hash.ok_or(Failure::new(E::UnsupportedSaslMechanism, "the mechanism is unknown"))?;
    let new = new.map(|new| credential(hash, new)).transpose()?;
    let outranked = context.realm.configured(user).map(|_| {
        Failure::new(
            E::PolicyViolation,
            "the user's password is in the config file; change it there",
        )
    });
    if let Some(outranked) = outranked.clone().filter(|_| new.is_some()) {
        return Err(outranked);
    }
    let existed = context.metadata.set_credential(user, hash, new.as_ref()).await?;
    if new.is_none() && !existed {
        let unknown = Failure::new(E::ResourceNotFound, "the user has no such credential");
        return Err(outranked.unwrap_or(unknown));
    }
    let (caller, done) = (&context.caller, if new.is_some() { "set" } else { "removed" });
    tracing::info!("{caller} has {done} the {} credential of {user:?}", hash.mechanism());
    Ok(())
}

fn credential(hash: Hash, new: &ScramCredentialUpsertion) -> Result<Credential, Failure> {
    let iterations = u32::try_from(new.iterations).ok().filter(|it| ITERATIONS.contains(it));
    let iterations = iterations.and_then(NonZeroU32::new);
    let iterations = iterations.ok_or_else(|| unacceptable("iterations must be 4096 to 16384"))?;
    if new.salt.len() > MAX_SALT {
        return Err(unacceptable(format!("a salt takes at most {MAX_SALT} bytes")));
    }
    if new.salted_password.len() != hash.size() {
        return Err(unacceptable(format!("a salted password takes {} bytes", hash.size())));
    }
    Ok(Credential::new(hash, new.salt.to_vec(), iterations, &new.salted_password))
}

fn unacceptable(why: impl std::fmt::Display) -> Failure {
    Failure::new(E::UnacceptableCredential, why)
}
