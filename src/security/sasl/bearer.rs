//! OAUTHBEARER (RFC 7628).

use super::{SaslError, after_header, escaped, text};

/// The server's challenge after a bad token. The client acknowledges it, and only then fails.
pub const REFUSAL: &str = r#"{"status":"invalid_token"}"#;

pub fn write(user: &str, token: &str) -> Vec<u8> {
    format!("n,a={},\x01auth=Bearer {token}\x01\x01", escaped(user)).into()
}

/// Gives the user to act as, if any, and the token. Extensions (KIP-342) are ignored.
pub fn read(message: &[u8]) -> Result<(String, &str), SaslError> {
    let (acting_as, rest) = after_header(text(message)?)?;
    let token = || {
        let pairs = rest.strip_prefix('\x01')?.strip_suffix("\x01\x01")?;
        let value = pairs.split('\x01').find_map(|pair| pair.strip_prefix("auth="))?;
        let (scheme, token) = value.split_once(' ')?;
        scheme.eq_ignore_ascii_case("Bearer").then(|| token.trim())
    };
    Ok((acting_as, token().ok_or(SaslError::Malformed)?))
}
