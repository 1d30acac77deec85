//! PLAIN (RFC 4616).

use super::{SaslError, check_acting_as, check_name, text};

pub fn write(user: &str, password: &str) -> Vec<u8> {
    ["", user, password].join("\0").into()
}

/// Gives the user and the password.
pub fn read(message: &[u8]) -> Result<(&str, &str), SaslError> {
    match text(message)?.splitn(4, '\0').collect::<Vec<_>>()[..] {
        [acting_as, user, password] if !password.is_empty() => {
            check_name(user)?;
            check_acting_as(acting_as, user).map(|()| (user, password))
        }
        _ => Err(SaslError::Malformed),
    }
}
