//! Checks a signed JSON Web Token (RFC 7519). No claim is looked at before the signature holds.

use std::time::Duration;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Map, Value};

use super::keys::{KeySet, decoded};
use crate::config::OAuthConfig;
use crate::security::sasl::MAX_NAME;

/// A session ends after this long, whatever its token says. Clients overflow on far longer times.
const MAX_LIFETIME: Duration = Duration::from_hours(24 * 24);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TokenError {
    #[error("the token is not a signed JWT")]
    Malformed,
    #[error("the token's algorithm is not one of RS*, PS*, ES* and EdDSA")]
    Algorithm,
    #[error("the key set has no one key for the token's `kid` and algorithm")]
    UnknownKey,
    #[error("the token's signature is wrong")]
    Signature,
    #[error("the token is from another issuer")]
    Issuer,
    #[error("the token is for another audience")]
    Audience,
    #[error("the token has expired, or has no expiry")]
    Expired,
    #[error("the token is not valid yet")]
    Early,
    #[error("the token's user claim is not a text of 1 to {MAX_NAME} bytes")]
    User,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Grant {
    pub user: String,
    pub lifetime: Duration,
}

#[derive(Deserialize)]
struct Header {
    alg: String,
    kid: Option<String>,
    /// Extensions that must be understood, and none is.
    crit: Option<IgnoredAny>,
}

/// `now` is the time since 1970.
pub fn verify(
    token: &str,
    keys: &KeySet,
    config: &OAuthConfig,
    now: Duration,
) -> Result<Grant, TokenError> {
    let (signed, signature) = token.rsplit_once('.').ok_or(TokenError::Malformed)?;
    let (header, claims) = signed.split_once('.').ok_or(TokenError::Malformed)?;
    let (Header { alg, kid, crit: None }, Some(signature)) = (json(header)?, decoded(signature))
    else {
        return Err(TokenError::Malformed);
    };
    keys.verify(kid.as_deref(), &alg, signed.as_bytes(), &signature)?;

    let claims: Map<String, Value> = json(claims)?;
    if claims.get("iss").is_none_or(|issuer| *issuer != *config.issuer) {
        return Err(TokenError::Issuer);
    }
    let audiences = match claims.get("aud") {
        Some(Value::Array(several)) => several,
        one => one.map_or(&[][..], std::slice::from_ref),
    };
    if !audiences.iter().any(|audience| *audience == *config.audience) {
        return Err(TokenError::Audience);
    }
    let (now, skew) = (now.as_secs_f64(), config.clock_skew.as_secs_f64());
    if claims.get("nbf").is_some_and(|start| start.as_f64().is_none_or(|it| it > now + skew)) {
        return Err(TokenError::Early);
    }
    let left = claims.get("exp").and_then(Value::as_f64).map(|expiry| expiry + skew - now);
    // To a client, a lifetime of zero milliseconds would mean for ever.
    let left = left.filter(|left| *left >= 0.001).ok_or(TokenError::Expired)?;
    let user = claims.get(&config.user_claim).and_then(Value::as_str);
    let user = user.filter(|name| (1..=MAX_NAME).contains(&name.len())).ok_or(TokenError::User)?;
    let lifetime = Duration::from_secs_f64(left.min(MAX_LIFETIME.as_secs_f64()));
    Ok(Grant { user: user.to_owned(), lifetime })
}

fn json<T: DeserializeOwned>(part: &str) -> Result<T, TokenError> {
    decoded(part).and_then(|json| serde_json::from_slice(&json).ok()).ok_or(TokenError::Malformed)
}
