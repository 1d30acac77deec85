//! The server's side of every mechanism, and where it finds users.
//!
//! A password in the config file outranks any stored credential of that name. A name that has
//! neither gets a decoy, so that its login takes the same steps and time as a wrong password's.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::hmac;

use super::derivations::Derivations;
use super::oauth::Issuer;
use super::sasl::scram::{self, Challenge, Credential, Hash, Opening, USUAL_ITERATIONS};
use super::sasl::{SaslError, bearer, check_acting_as, plain};
use super::{FileError, random, same_secret};
use crate::config::{Config, Mechanism, Secret};

/// Finds a user that Kafka's SCRAM requests have made.
pub trait Stored: Fn(&str) -> Option<BTreeMap<Hash, Credential>> {}
impl<F: Fn(&str) -> Option<BTreeMap<Hash, Credential>>> Stored for F {}

pub struct Realm {
    configured: HashMap<String, Configured>,
    /// Makes salts that are the same on every instance, and after every restart.
    seed: hmac::Key,
    derivations: Derivations,
    issuer: Option<Issuer>,
}

struct Configured {
    password: Option<Secret>,
    /// For the mechanisms that some listener offers.
    credentials: BTreeMap<Hash, Credential>,
    roles: Vec<String>,
}

/// One exchange, between two of the client's messages.
pub struct Server {
    stage: Stage,
    /// Whom the client claims to be, as far as that is known.
    pub user: Option<String>,
}

enum Stage {
    Opening(Mechanism),
    Proof(Box<Challenge>),
}

pub enum Progress {
    Challenge(Vec<u8>),
    Done { user: String, message: Vec<u8>, lifetime: Option<Duration> },
}

impl Server {
    pub fn new(mechanism: Mechanism) -> Self {
        Self { stage: Stage::Opening(mechanism), user: None }
    }
}

/// Why a login has failed.
#[derive(Debug, thiserror::Error)]
pub enum Denial {
    #[error(transparent)]
    Sasl(#[from] SaslError),
    #[error(transparent)]
    Token(#[from] super::oauth::TokenError),
}

impl Realm {
    /// Salts every password in the file, which takes milliseconds each.
    pub fn new(config: &Config, seed: &[u8]) -> Result<Self, FileError> {
        let seed = hmac::Key::new(hmac::HMAC_SHA256, seed);
        let is_offered =
            |hash: &Hash| config.listeners.iter().any(|it| it.sasl.contains(&hash.mechanism()));
        let configured = config.security.users.iter().map(|user| {
            let derive = |hash: Hash| {
                let (password, salt) = (user.password.as_ref()?, salt(&seed, hash, &user.name));
                let salted = hash.salted(password.expose().as_bytes(), &salt, USUAL_ITERATIONS);
                Some((hash, Credential::new(hash, salt, USUAL_ITERATIONS, &salted)))
            };
            let credentials = Hash::ALL.into_iter().filter(is_offered).filter_map(derive).collect();
            let (password, roles) = (user.password.clone(), user.roles.clone());
            (user.name.clone(), Configured { password, credentials, roles })
        });
        let issuer = config.security.oauthbearer.as_ref().map(Issuer::new).transpose()?;
        Ok(Self { configured: configured.collect(), seed, derivations: Derivations::new(), issuer })
    }

    /// Follows the issuer's keys, if there is one.
    pub async fn keep_current(self: Arc<Self>) {
        if let Some(issuer) = &self.issuer {
            issuer.keep_current().await;
        }
    }

    pub fn roles(&self, user: &str) -> &[String] {
        self.configured.get(user).map_or(&[], |it| &it.roles)
    }

    /// The credentials of a user whose password is in the config file.
    pub fn configured(&self, user: &str) -> Option<&BTreeMap<Hash, Credential>> {
        self.configured.get(user).filter(|it| it.password.is_some()).map(|it| &it.credentials)
    }

    /// Takes the client's next message.
    pub async fn advance(
        &self,
        server: &mut Server,
        message: &[u8],
        from: IpAddr,
        stored: impl Stored,
    ) -> Result<Progress, Denial> {
        let hash = match &server.stage {
            Stage::Opening(Mechanism::ScramSha256) => Hash::Sha256,
            Stage::Opening(Mechanism::ScramSha512) => Hash::Sha512,
            Stage::Opening(Mechanism::Plain) => {
                let (user, password) = plain::read(message)?;
                server.user = Some(user.to_owned());
                self.check_password(user, password.as_bytes(), from, stored).await?;
                return Ok(Progress::Done {
                    user: user.into(),
                    message: Vec::new(),
                    lifetime: None,
                });
            }
            Stage::Opening(Mechanism::OAuthBearer) => {
                let (acting_as, token) = bearer::read(message)?;
                let issuer =
                    self.issuer.as_ref().expect("a listener offers it only with an issuer");
                let grant = issuer.verify(token).await?;
                check_acting_as(&acting_as, server.user.insert(grant.user.clone()))?;
                let (user, lifetime) = (grant.user, Some(grant.lifetime));
                return Ok(Progress::Done { user, message: Vec::new(), lifetime });
            }
            Stage::Proof(challenge) => {
                let user = server.user.clone().expect("the first message has named one");
                return Ok(Progress::Done {
                    user,
                    message: challenge.verify(message)?,
                    lifetime: None,
                });
            }
        };
        let opening = Opening::read(message)?;
        let user = server.user.insert(opening.user.clone());
        // Both are made for every name, so that the time tells nothing.
        let (decoy, mut known) = (self.decoy(hash, user), stored(user).unwrap_or_default());
        let known = self.configured(user).map_or(known.remove(&hash), |it| it.get(&hash).cloned());
        let (challenge, message) = opening.challenge(hash, known.unwrap_or(decoy), &scram::nonce());
        server.stage = Stage::Proof(challenge.into());
        Ok(Progress::Challenge(message))
    }

    /// Every failure costs one derivation, whoever the user is.
    async fn check_password(
        &self,
        user: &str,
        password: &[u8],
        from: IpAddr,
        stored: impl Stored,
    ) -> Result<(), SaslError> {
        let written = self.configured.get(user).and_then(|it| it.password.as_ref());
        if written.is_some_and(|it| same_secret(it.expose().as_bytes(), password)) {
            return Ok(());
        }
        let known = stored(user).unwrap_or_default().pop_last().filter(|_| written.is_none());
        let (hash, known) = known.unwrap_or_else(|| (Hash::Sha512, self.decoy(Hash::Sha512, user)));
        let is_right = self.derivations.check(from, hash, known, password).await;
        is_right.then_some(()).ok_or(SaslError::Credentials)
    }

    /// A credential that no password fits.
    fn decoy(&self, hash: Hash, user: &str) -> Credential {
        Credential::new(hash, salt(&self.seed, hash, user), USUAL_ITERATIONS, &random::<32>())
    }
}

/// It looks like a salt from Kafka's own tools, which write 130 random bits in base 36.
fn salt(seed: &hmac::Key, hash: Hash, user: &str) -> Vec<u8> {
    let tag = hmac::sign(seed, format!("{} {user}", hash.mechanism()).as_bytes());
    let (mut number, mut digits) = (tag.as_ref()[..17].to_vec(), Vec::new());
    number[0] &= 0b11;
    while number.iter().any(|byte| *byte != 0) {
        let remainder = number.iter_mut().fold(0, |carried, byte| {
            let part = carried << 8 | usize::from(*byte);
            *byte = (part / 36) as u8;
            part % 36
        });
        digits.insert(0, b"0123456789abcdefghijklmnopqrstuvwxyz"[remainder]);
    }
    digits
}
