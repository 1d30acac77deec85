//! The client's side of every mechanism.

use std::num::NonZeroU32;

use parking_lot::Mutex;

use super::scram::{self, Hash, Terms};
use super::{SaslError, bearer, plain};
use crate::config::{LoginConfig, Mechanism, Secret};
use crate::security::{FileError, Watched, same_secret};
use crate::types::blocking;

/// What all the connections of one fan-out, router or command log in with.
pub struct Login {
    pub user: String,
    pub mechanism: Mechanism,
    /// The password, or the token.
    secret: Watched<Secret>,
    /// A router logs in for every check and relay, nearly always on the same terms.
    last: Mutex<Option<Derived>>,
}

struct Derived {
    password: Secret,
    salt: Vec<u8>,
    iterations: NonZeroU32,
    salted: Vec<u8>,
}

/// What the client waits for.
pub enum Attempt {
    /// An empty answer.
    Acceptance,
    Terms {
        hash: Hash,
        opening: String,
    },
    Signature(Vec<u8>),
}

impl Login {
    /// Watches `password_file`, so that a token can be renewed. `owner` names it in the log.
    pub fn start(owner: &str, config: &LoginConfig) -> Result<Self, FileError> {
        let secret = match config.password_file.clone() {
            Some(file) => {
                let key = format!("{owner}.password_file");
                Watched::start(key, vec![file.clone()], move || Secret::from_file(&file))
                    .map_err(FileError::Password)?
            }
            None => Watched::fixed(config.password.clone()),
        };
        let (user, mechanism) = (config.principal.clone(), config.mechanism);
        Ok(Self { user, mechanism, secret, last: Mutex::default() })
    }

    /// Gives the first message too.
    pub fn begin(&self) -> (Attempt, Vec<u8>) {
        let (user, secret) = (&self.user, self.secret.get());
        let hash = match self.mechanism {
            Mechanism::Plain => return (Attempt::Acceptance, plain::write(user, secret.expose())),
            Mechanism::OAuthBearer => {
                return (Attempt::Acceptance, bearer::write(user, secret.expose()));
            }
            Mechanism::ScramSha256 => Hash::Sha256,
            Mechanism::ScramSha512 => Hash::Sha512,
        };
        let opening = scram::open(user, &scram::nonce());
        (Attempt::Terms { hash, opening: opening.clone() }, opening.into())
    }

    /// Gives the next message, or None once the client has logged in.
    pub async fn advance(
        &self,
        attempt: Attempt,
        answer: &[u8],
    ) -> Result<Option<(Attempt, Vec<u8>)>, SaslError> {
        match attempt {
            Attempt::Acceptance if answer.is_empty() => Ok(None),
            Attempt::Acceptance => Err(SaslError::Token),
            Attempt::Terms { hash, opening } => {
                let terms = Terms::read(&opening, answer)?;
                let (message, signature) = terms.prove(hash, &self.salted(hash, &terms).await);
                Ok(Some((Attempt::Signature(signature), message)))
            }
            Attempt::Signature(signature) => scram::confirm(answer, &signature).map(|()| None),
        }
    }

    async fn salted(&self, hash: Hash, terms: &Terms) -> Vec<u8> {
        let (password, salt, iterations) =
            (self.secret.get(), terms.salt.clone(), terms.iterations);
        if let Some(last) = &*self.last.lock()
            && (&last.salt, last.iterations) == (&salt, iterations)
            && same_secret(last.password.expose().as_bytes(), password.expose().as_bytes())
        {
            return last.salted.clone();
        }
        let derived = blocking(move || {
            let salted = hash.salted(password.expose().as_bytes(), &salt, iterations);
            Derived { password, salt, iterations, salted }
        })
        .await;
        self.last.lock().insert(derived).salted.clone()
    }
}
