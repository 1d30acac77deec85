//! The certificates, keys and secrets that the config names.

use std::path::PathBuf;

use super::{oauth, tls};
use crate::config::{Config, PeerTls};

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
    let peer = config.peer.tls.as_ref();
    let (accepting, dialling) = (peer.map(PeerTls::accepting), peer.map(PeerTls::dialling));
    let listeners = config.listeners.iter().map(|listener| &listener.tls);
    for files in listeners.chain([&config.admin.tls, &accepting]).flatten() {
        tls::server(files)?;
    }
    let pools = config.routers.iter().filter_map(|router| Some(&router.remote_pool()?.connection));
    let outbound = pools.chain(config.fanouts.iter().map(|it| &it.connection));
    let outbound =
        outbound.chain(config.forwards.iter().map(|it| &it.connection)).map(|it| &it.tls);
    for files in outbound.chain([&config.site.etcd_tls, &dialling]).flatten() {
        tls::client(files)?;
    }
    config.security.oauthbearer.iter().try_for_each(oauth::check_files)
}
