//! SCRAM (RFC 5802 and 7677), without channel binding. As in Kafka, no text is normalised.
//!
//! It is written here because `rsasl` panics on a short first message, and refuses the nonce that
//! librdkafka sent before 2.6.1.

use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use aws_lc_rs::{digest, hmac, pbkdf2};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};

use super::{SaslError, after_header, check_acting_as, check_name, escaped, text, unescaped};
use crate::config::Mechanism;
use crate::security::{random, same_secret};

/// What Kafka's tools use unless they are told otherwise.
pub const USUAL_ITERATIONS: NonZeroU32 = NonZeroU32::new(4096).unwrap();

/// What a client grants a server: fewer would expose the password, and more would hold a thread.
const GRANTED_ITERATIONS: RangeInclusive<u32> = 4096..=1 << 20;

/// A first message is kept and echoed, so it is held to this.
const MAX_FIRST_MESSAGE: usize = 4096;

/// The numbers are Kafka's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Hash {
    Sha256 = 1,
    Sha512 = 2,
}

impl Hash {
    pub const ALL: [Self; 2] = [Self::Sha256, Self::Sha512];

    pub fn mechanism(self) -> Mechanism {
        match self {
            Self::Sha256 => Mechanism::ScramSha256,
            Self::Sha512 => Mechanism::ScramSha512,
        }
    }

    pub fn size(self) -> usize {
        self.hmac().digest_algorithm().output_len()
    }

    /// The slow step.
    pub fn salted(self, password: &[u8], salt: &[u8], iterations: NonZeroU32) -> Vec<u8> {
        let algorithm = match self {
            Self::Sha256 => pbkdf2::PBKDF2_HMAC_SHA256,
            Self::Sha512 => pbkdf2::PBKDF2_HMAC_SHA512,
        };
        let mut salted = vec![0; self.size()];
        pbkdf2::derive(algorithm, iterations, salt, password, &mut salted);
        salted
    }

    fn hmac(self) -> hmac::Algorithm {
        match self {
            Self::Sha256 => hmac::HMAC_SHA256,
            Self::Sha512 => hmac::HMAC_SHA512,
        }
    }

    fn sign(self, key: &[u8], message: &str) -> Vec<u8> {
        hmac::sign(&hmac::Key::new(self.hmac(), key), message.as_bytes()).as_ref().to_vec()
    }

    fn digest(self, bytes: &[u8]) -> Vec<u8> {
        digest::digest(self.hmac().digest_algorithm(), bytes).as_ref().to_vec()
    }
}

/// What a server keeps of a password. It is enough to check one, and not enough to log in.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credential {
    pub salt: Vec<u8>,
    pub iterations: NonZeroU32,
    pub stored_key: Vec<u8>,
    server_key: Vec<u8>,
}

impl Credential {
    pub fn new(hash: Hash, salt: Vec<u8>, iterations: NonZeroU32, salted: &[u8]) -> Self {
        let stored_key = hash.digest(&hash.sign(salted, "Client Key"));
        Self { salt, iterations, stored_key, server_key: hash.sign(salted, "Server Key") }
    }

    /// As slow as [`Hash::salted`].
    pub fn has_password(&self, hash: Hash, password: &[u8]) -> bool {
        let salted = hash.salted(password, &self.salt, self.iterations);
        same_secret(
            &Self::new(hash, Vec::new(), self.iterations, &salted).stored_key,
            &self.stored_key,
        )
    }
}

pub fn nonce() -> String {
    BASE64_URL_SAFE_NO_PAD.encode(random::<24>())
}

/// A client's first message, as the server reads it.
pub struct Opening<'a> {
    pub user: String,
    header: &'a str,
    bare: &'a str,
    nonce: &'a str,
}

/// The server's side, while it waits for the proof.
pub struct Challenge {
    hash: Hash,
    credential: Credential,
    header: String,
    nonce: String,
    /// The first two parts of what both sides sign.
    transcript: String,
}

impl<'a> Opening<'a> {
    pub fn read(message: &'a [u8]) -> Result<Self, SaslError> {
        let message = text(message)?;
        let (acting_as, bare) = after_header(message)?;
        let mut fields = bare.split(',');
        let (user, nonce) = (unescaped(field(&mut fields, "n=")?), field(&mut fields, "r=")?);
        if nonce.is_empty() || message.len() > MAX_FIRST_MESSAGE {
            return Err(SaslError::Malformed);
        }
        if fields.any(|extension| extension.eq_ignore_ascii_case("tokenauth=true")) {
            return Err(SaslError::Unsupported("a delegation token"));
        }
        check_name(&user)?;
        check_acting_as(&acting_as, &user)?;
        Ok(Self { user, header: &message[..message.len() - bare.len()], bare, nonce })
    }

    /// Gives the server's first message too.
    pub fn challenge(
        &self,
        hash: Hash,
        credential: Credential,
        nonce: &str,
    ) -> (Challenge, Vec<u8>) {
        let (nonce, salt) =
            ([self.nonce, nonce].concat(), BASE64_STANDARD.encode(&credential.salt));
        let message = format!("r={nonce},s={salt},i={}", credential.iterations);
        let (header, transcript) = (self.header.to_owned(), format!("{},{message}", self.bare));
        (Challenge { hash, credential, header, nonce, transcript }, message.into())
    }
}

impl Challenge {
    /// Gives the server's last message.
    pub fn verify(&self, message: &[u8]) -> Result<Vec<u8>, SaslError> {
        let Self { hash, credential, .. } = self;
        let (signed, proof) = text(message)?.rsplit_once(",p=").ok_or(SaslError::Malformed)?;
        let mut fields = signed.split(',');
        let (header, nonce) = (decoded(field(&mut fields, "c=")?)?, field(&mut fields, "r=")?);
        // librdkafka before 2.6.1 puts its own nonce in front once more.
        if header != self.header.as_bytes() || !nonce.ends_with(&self.nonce) {
            return Err(SaslError::Tampered);
        }
        let (transcript, proof) = (format!("{},{signed}", self.transcript), decoded(proof)?);
        let signature = hash.sign(&credential.stored_key, &transcript);
        if proof.len() != signature.len() {
            return Err(SaslError::Malformed);
        }
        if !same_secret(&hash.digest(&xor(&proof, &signature)), &credential.stored_key) {
            return Err(SaslError::Credentials);
        }
        let signature = BASE64_STANDARD.encode(hash.sign(&credential.server_key, &transcript));
        Ok(format!("v={signature}").into())
    }
}

pub fn open(user: &str, nonce: &str) -> String {
    format!("n,,n={},r={nonce}", escaped(user))
}

/// A server's first message, as the client reads it.
pub struct Terms {
    pub salt: Vec<u8>,
    pub iterations: NonZeroU32,
    /// The client's last message, without its proof.
    unproven: String,
    transcript: String,
}

impl Terms {
    /// `opening` is the client's own first message.
    pub fn read(opening: &str, message: &[u8]) -> Result<Self, SaslError> {
        let (opening, message) = (Opening::read(opening.as_bytes())?, text(message)?);
        let mut fields = message.split(',');
        let (nonce, salt) = (field(&mut fields, "r=")?, decoded(field(&mut fields, "s=")?)?);
        let iterations: NonZeroU32 =
            field(&mut fields, "i=")?.parse().map_err(|_| SaslError::Malformed)?;
        if nonce.strip_prefix(opening.nonce).is_none_or(str::is_empty) {
            return Err(SaslError::Tampered);
        }
        if !GRANTED_ITERATIONS.contains(&iterations.get()) {
            return Err(SaslError::Iterations(iterations.get()));
        }
        let unproven = format!("c={},r={nonce}", BASE64_STANDARD.encode(opening.header));
        let transcript = format!("{},{message},{unproven}", opening.bare);
        Ok(Self { salt, iterations, unproven, transcript })
    }

    /// Gives the client's last message, and the signature that the server must answer with.
    pub fn prove(&self, hash: Hash, salted: &[u8]) -> (Vec<u8>, Vec<u8>) {
        let key = hash.sign(salted, "Client Key");
        let proof = xor(&key, &hash.sign(&hash.digest(&key), &self.transcript));
        let message = format!("{},p={}", self.unproven, BASE64_STANDARD.encode(proof));
        (message.into(), hash.sign(&hash.sign(salted, "Server Key"), &self.transcript))
    }
}

/// Checks the server's last message.
pub fn confirm(message: &[u8], signature: &[u8]) -> Result<(), SaslError> {
    let given = field(&mut text(message)?.split(','), "v=").and_then(decoded);
    given.is_ok_and(|it| same_secret(&it, signature)).then_some(()).ok_or(SaslError::Impostor)
}

fn field<'a>(fields: &mut impl Iterator<Item = &'a str>, name: &str) -> Result<&'a str, SaslError> {
    fields.next().and_then(|field| field.strip_prefix(name)).ok_or(SaslError::Malformed)
}

fn decoded(text: &str) -> Result<Vec<u8>, SaslError> {
    BASE64_STANDARD.decode(text).map_err(|_| SaslError::Malformed)
}

fn xor(a: &[u8], b: &[u8]) -> Vec<u8> {
    a.iter().zip(b).map(|(a, b)| a ^ b).collect()
}
