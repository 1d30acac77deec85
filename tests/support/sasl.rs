//! The client's side of SASL, and the requests that make SCRAM users.

use std::num::NonZeroU32;

use aws_lc_rs::{digest, hmac, pbkdf2};
use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use bytes::Bytes;
use kafka_protocol::messages::alter_user_scram_credentials_request::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use kafka_protocol::messages::describe_user_scram_credentials_request::UserName;
use kafka_protocol::messages::*;

use super::{Client, text};

pub const PLAIN: &str = "PLAIN";
pub const SCRAM_256: &str = "SCRAM-SHA-256";
pub const SCRAM_512: &str = "SCRAM-SHA-512";
pub const BEARER: &str = "OAUTHBEARER";

pub fn handshake(mechanism: &str) -> SaslHandshakeRequest {
    SaslHandshakeRequest::default().with_mechanism(text(mechanism))
}

pub fn authenticate(message: impl Into<Vec<u8>>) -> SaslAuthenticateRequest {
    SaslAuthenticateRequest::default().with_auth_bytes(message.into().into())
}

/// Its number in Kafka, and its algorithms.
fn scram(mechanism: &str) -> (i8, hmac::Algorithm, pbkdf2::Algorithm) {
    match mechanism {
        SCRAM_256 => (1, hmac::HMAC_SHA256, pbkdf2::PBKDF2_HMAC_SHA256),
        _ => (2, hmac::HMAC_SHA512, pbkdf2::PBKDF2_HMAC_SHA512),
    }
}

fn salted(mechanism: &str, password: &str, salt: &[u8], iterations: NonZeroU32) -> Vec<u8> {
    let (_, hmac, algorithm) = scram(mechanism);
    let mut salted = vec![0; hmac.digest_algorithm().output_len()];
    pbkdf2::derive(algorithm, iterations, salt, password.as_bytes(), &mut salted);
    salted
}

pub fn upsertion(user: &str, mechanism: &str, password: &str) -> ScramCredentialUpsertion {
    let (salt, iterations) = (b"a salt of the test's own", NonZeroU32::new(4096).unwrap());
    ScramCredentialUpsertion::default()
        .with_name(text(user))
        .with_mechanism(scram(mechanism).0)
        .with_iterations(4096)
        .with_salt(Bytes::from_static(salt))
        .with_salted_password(salted(mechanism, password, salt, iterations).into())
}

pub fn upsert(one: ScramCredentialUpsertion) -> AlterUserScramCredentialsRequest {
    AlterUserScramCredentialsRequest::default().with_upsertions(vec![one])
}

pub fn delete(user: &str, mechanism: &str) -> AlterUserScramCredentialsRequest {
    let one = ScramCredentialDeletion::default().with_name(text(user));
    AlterUserScramCredentialsRequest::default()
        .with_deletions(vec![one.with_mechanism(scram(mechanism).0)])
}

pub fn describe(users: &[&str]) -> DescribeUserScramCredentialsRequest {
    let users = users.iter().map(|user| UserName::default().with_name(text(user)));
    DescribeUserScramCredentialsRequest::default().with_users(Some(users.collect()))
}

/// `secret` is a password or a token.
pub fn first_message(mechanism: &str, user: &str, secret: &str) -> String {
    match mechanism {
        PLAIN => format!("\0{user}\0{secret}"),
        BEARER => format!("n,,\x01auth=Bearer {secret}\x01\x01"),
        _ => format!("n,,n={user},r=nonce"),
    }
}

/// The answer to a SCRAM `challenge`, with `prefix` before the nonce, and what the server must then
/// say.
pub fn proof(mechanism: &str, login: [&str; 2], challenge: &[u8], prefix: &str) -> [String; 2] {
    let ([user, password], challenge) = (login, str::from_utf8(challenge).unwrap());
    let fields = Vec::from_iter(challenge.split(',').map(|field| &field[2..]));
    let (algorithm, salt) = (scram(mechanism).1, BASE64.decode(fields[1]).unwrap());
    let salted = salted(mechanism, password, &salt, fields[2].parse().unwrap());
    let sign = |key: &[u8], text: &str| {
        hmac::sign(&hmac::Key::new(algorithm, key), text.as_bytes()).as_ref().to_vec()
    };
    let unproven = format!("c=biws,r={prefix}{}", fields[0]);
    let (signed, key) =
        (format!("n={user},r=nonce,{challenge},{unproven}"), sign(&salted, "Client Key"));
    let mask = sign(digest::digest(algorithm.digest_algorithm(), &key).as_ref(), &signed);
    let proof = BASE64.encode(Vec::from_iter(key.iter().zip(mask).map(|(a, b)| a ^ b)));
    let signature = BASE64.encode(sign(&sign(&salted, "Server Key"), &signed));
    [format!("{unproven},p={proof}"), format!("v={signature}")]
}

impl Client {
    /// Goes through a whole exchange, and returns its last answer.
    #[track_caller]
    pub fn log_in(
        &mut self,
        mechanism: &str,
        user: &str,
        secret: &str,
    ) -> SaslAuthenticateResponse {
        assert_eq!(self.ask(&handshake(mechanism)).error_code, 0, "asking for {mechanism}");
        let answer = self.ask(&authenticate(first_message(mechanism, user, secret)));
        if answer.auth_bytes.is_empty() {
            return answer;
        } else if mechanism == BEARER {
            return self.ask(&authenticate("\x01"));
        }
        let [proof, signature] = proof(mechanism, [user, secret], &answer.auth_bytes, "");
        let answer = self.ask(&authenticate(proof));
        assert!(answer.error_code != 0 || answer.auth_bytes == signature, "{answer:?}");
        answer
    }

    /// The same, for a login that must succeed.
    #[track_caller]
    pub fn logged_in(mut self, mechanism: &str, user: &str, secret: &str) -> Self {
        let answer = self.log_in(mechanism, user, secret);
        assert_eq!(answer.error_code, 0, "{mechanism} as {user}: {:?}", answer.error_message);
        self
    }
}
