//! The certificates, keys and secrets that the config names.

use std::path::PathBuf;

use super::{oauth, tls};
use crate::config::Config;

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("cannot use {file:?} for TLS: {problem}")]
    Tls { file: PathBuf, problem: String },
    #[error("{0:?} is not a name that a TLS certificate can have")]
    Name(String),
    #[error("this system trusts no certificate authority; name a `ca`")]
    NoAuthorities,
    #[error("cannot use {file:?} as security.oauthbearer.jwks: {problem}")]
    Keys { file: PathBuf, problem: String },
    #[error("{0}")]
    Password(String),
}

/// Reads every certificate and key that `config` names.
pub fn check_files(config: &Config) -> Result<(), FileError> {
    let (accepting, dialling) = config.tls_tables();
    accepting.iter().try_for_each(|files| tls::server(files).map(drop))?;
    dialling.iter().try_for_each(|files| tls::client(files).map(drop))?;
    config.security.oauthbearer.iter().try_for_each(oauth::check_files)
}
