//! The flags by which a command gets through a Kafka port's TLS and SASL.

use std::path::PathBuf;

use anyhow::anyhow;

use crate::config::{ClientTls, ConnectionConfig, LoginConfig, Mechanism};
use crate::net::ClientError;

/// It is no flag, since anyone on the machine can read those.
const PASSWORD_VARIABLE: &str = "SLUICEGATE_PASSWORD";

#[derive(clap::Args)]
#[group(skip)]
pub struct CredentialFlags {
    /// The user to log in as
    #[arg(long, global = true, value_name = "USER", env = "SLUICEGATE_PRINCIPAL")]
    principal: Option<String>,
    /// A file that holds its password or token [default: the value of SLUICEGATE_PASSWORD]
    #[arg(long, global = true, value_name = "FILE", env = "SLUICEGATE_PASSWORD_FILE")]
    password_file: Option<PathBuf>,
    /// PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER [default: SCRAM-SHA-512]
    #[arg(long, global = true, value_name = "MECHANISM", env = "SLUICEGATE_SASL")]
    sasl: Option<Mechanism>,
    /// Use TLS; any --tls-* flag does too
    #[arg(long, global = true, env = "SLUICEGATE_TLS")]
    #[arg(value_parser = clap::builder::FalseyValueParser::new())]
    tls: bool,
    /// The PEM file of the authorities to trust [default: the system's]
    #[arg(long, global = true, value_name = "FILE", env = "SLUICEGATE_TLS_CA")]
    tls_ca: Option<PathBuf>,
    /// The PEM file of a client certificate
    #[arg(long, global = true, value_name = "FILE", env = "SLUICEGATE_TLS_CERT")]
    #[arg(requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The PEM file of its private key
    #[arg(long, global = true, value_name = "FILE", env = "SLUICEGATE_TLS_KEY")]
    #[arg(requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// The name that the servers' certificates must have [default: each one's host]
    #[arg(long, global = true, value_name = "NAME", env = "SLUICEGATE_TLS_SERVER_NAME")]
    tls_server_name: Option<String>,
}

impl CredentialFlags {
    pub fn into_config(self) -> anyhow::Result<ConnectionConfig> {
        let password =
            std::env::var(PASSWORD_VARIABLE).ok().filter(|_| self.password_file.is_none());
        let login = LoginConfig::new(self.principal, self.sasl, password, self.password_file)
            .map_err(|why| {
                anyhow!("{why}; see --principal, --password-file and {PASSWORD_VARIABLE}")
            })?;
        let (ca, cert, key, server_name) =
            (self.tls_ca, self.tls_cert, self.tls_key, self.tls_server_name);
        let has_tls = self.tls || ca.is_some() || cert.is_some() || server_name.is_some();
        let tls = has_tls.then_some(ClientTls { ca, cert, key, server_name });
        Ok(ConnectionConfig { login, tls, ..ConnectionConfig::default() })
    }
}

/// Some for the failures that other flags would cure, and trying again would not.
pub fn cure_for(error: &ClientError) -> Option<&'static str> {
    match error {
        ClientError::NeedsTls => Some("give --tls, or --tls-ca"),
        ClientError::Tls(_) => Some("check that it has TLS, and the --tls-* flags"),
        ClientError::Unwelcome | ClientError::Login { .. } => {
            Some("check --principal, --sasl, and --password-file or SLUICEGATE_PASSWORD")
        }
        _ => None,
    }
}
