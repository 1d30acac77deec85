//! The messages of the SASL mechanisms, for both sides. Nothing here waits, or looks a user up.

pub mod bearer;
mod login;
pub mod plain;
pub mod scram;
#[cfg(test)]
mod tests;

pub use login::Login;

/// The longest user name, in bytes. A certificate's subject is not held to it.
pub const MAX_NAME: usize = 255;

/// Why an exchange has failed. It quotes nothing that was sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SaslError {
    #[error("the message is malformed")]
    Malformed,
    #[error("it asks for {0}, which is not offered")]
    Unsupported(&'static str),
    #[error("it asks to act as another user")]
    OtherUser,
    #[error("the nonce or the header has changed")]
    Tampered,
    #[error("the user is unknown or the password is wrong")]
    Credentials,
    #[error("the server asks for {0} iterations, and 4096 to 1048576 are allowed")]
    Iterations(u32),
    #[error("the server cannot prove that it knows the password")]
    Impostor,
    #[error("the token is refused")]
    Token,
}

fn text(message: &[u8]) -> Result<&str, SaslError> {
    str::from_utf8(message).map_err(|_| SaslError::Malformed)
}

fn check_name(name: &str) -> Result<(), SaslError> {
    if (1..=MAX_NAME).contains(&name.len()) { Ok(()) } else { Err(SaslError::Malformed) }
}

/// A client may name the user to act as, which must be itself.
pub fn check_acting_as(acting_as: &str, user: &str) -> Result<(), SaslError> {
    if acting_as.is_empty() || acting_as == user { Ok(()) } else { Err(SaslError::OtherUser) }
}

/// Splits off the GS2 header (RFC 5801). Gives the user to act as, if any, and the rest.
fn after_header(message: &str) -> Result<(String, &str), SaslError> {
    let mut fields = message.splitn(3, ',');
    let (Some(binding), Some(acting_as), Some(rest)) =
        (fields.next(), fields.next(), fields.next())
    else {
        return Err(SaslError::Malformed);
    };
    match (binding, acting_as.strip_prefix("a=")) {
        _ if binding.starts_with("p=") => Err(SaslError::Unsupported("channel binding")),
        ("n" | "y", Some(name)) => Ok((unescaped(name), rest)),
        ("n" | "y", None) if acting_as.is_empty() => Ok((String::new(), rest)),
        _ => Err(SaslError::Malformed),
    }
}

fn escaped(name: &str) -> String {
    name.replace('=', "=3D").replace(',', "=2C")
}

/// Any other `=` stands for itself, since kafka-python escapes nothing.
fn unescaped(name: &str) -> String {
    name.replace("=2C", ",").replace("=3D", "=")
}
