//! The connection keys, which every section takes that has this instance connect to another site.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::secret::either_form;
use super::{ClientTls, Mechanism, Secret};

/// The longest `connection_timeout` and `write_timeout`.
const MAX_TIMEOUT: Duration = Duration::from_hours(1);

/// Serde's form of it is the site's, which has no login and no TLS.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ConnectionConfig {
    pub client_id: String,
    /// None is anonymous.
    #[serde(skip)]
    pub login: Option<LoginConfig>,
    #[serde(skip)]
    pub tls: Option<ClientTls>,
    pub retry_delay: Duration,
    pub connection_timeout: Duration,
    pub write_timeout: Duration,
    pub idle_timeout: Duration,
    /// None leaves it to the system.
    pub input_buffer_size: Option<u32>,
    pub output_buffer_size: Option<u32>,
    /// In bytes a second.
    pub max_rate: Option<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LoginConfig {
    pub principal: String,
    pub mechanism: Mechanism,
    /// As written, or as first read from `password_file`. Under OAUTHBEARER it is the token.
    pub password: Secret,
    pub password_file: Option<PathBuf>,
}

impl LoginConfig {
    /// An empty principal or password is none.
    pub fn new(
        principal: Option<String>,
        mechanism: Option<Mechanism>,
        password: Option<String>,
        password_file: Option<PathBuf>,
    ) -> Result<Option<Self>, String> {
        let password =
            either_form("password", password.and_then(Secret::new), password_file.as_ref())?;
        let mechanism = mechanism.unwrap_or(Mechanism::ScramSha512);
        match (principal.filter(|name| !name.is_empty()), password) {
            (None, None) => Ok(None),
            (Some(principal), _) if principal.len() > 255 => {
                Err("a `principal` takes at most 255 bytes".into())
            }
            (Some(principal), Some(password)) => {
                Ok(Some(Self { principal, mechanism, password, password_file }))
            }
            _ => Err("`principal` and `password` go together".into()),
        }
    }
}

impl ConnectionConfig {
    /// Shortens the timeouts that are above an hour, and gives their keys.
    pub(super) fn cap_timeouts(&mut self) -> impl Iterator<Item = &'static str> {
        [
            ("connection_timeout", &mut self.connection_timeout),
            ("write_timeout", &mut self.write_timeout),
        ]
        .into_iter()
        .filter(|(_, timeout)| **timeout > MAX_TIMEOUT)
        .map(|(key, timeout)| {
            *timeout = MAX_TIMEOUT;
            key
        })
    }

    /// Whether the other side gives these connections rights of their own.
    pub fn has_credentials(&self) -> bool {
        self.login.is_some() || self.tls.as_ref().is_some_and(|tls| tls.cert.is_some())
    }
}

impl Default for ConnectionConfig {
    fn default() -> Self {
        Self {
            client_id: "sluicegate".into(),
            login: None,
            tls: None,
            retry_delay: Duration::from_secs(1),
            connection_timeout: Duration::from_secs(2),
            write_timeout: Duration::from_secs(2),
            idle_timeout: Duration::from_secs(30),
            input_buffer_size: None,
            output_buffer_size: None,
            max_rate: None,
        }
    }
}

/// Adds the connection keys to a section as it is written. Serde's `flatten` would do that, but
/// would let unknown keys pass.
macro_rules! with_connection_keys {
    ($(#[$attribute:meta])* struct $name:ident { $($fields:tt)* }) => {
        $(#[$attribute])*
        struct $name {
            $($fields)*
            #[serde(default, deserialize_with = "value::optional_label")]
            client_id: Option<String>,
            principal: Option<String>,
            password: Option<String>,
            #[serde(default, deserialize_with = "value::optional_file")]
            password_file: Option<std::path::PathBuf>,
            sasl: Option<super::Mechanism>,
            tls: Option<super::ClientTls>,
            #[serde(default, deserialize_with = "value::optional_period")]
            retry_delay: Option<Duration>,
            #[serde(default, deserialize_with = "value::optional_period")]
            connection_timeout: Option<Duration>,
            #[serde(default, deserialize_with = "value::optional_period")]
            write_timeout: Option<Duration>,
            #[serde(default, deserialize_with = "value::optional_period")]
            idle_timeout: Option<Duration>,
            #[serde(default, deserialize_with = "value::socket_buffer")]
            input_buffer_size: Option<u32>,
            #[serde(default, deserialize_with = "value::socket_buffer")]
            output_buffer_size: Option<u32>,
            #[serde(default, deserialize_with = "value::optional_size")]
            max_rate: Option<usize>,
        }

        impl $name {
            /// Takes the keys that were written, and the defaults for the rest.
            fn take_connection(&mut self) -> Result<ConnectionConfig, String> {
                if self.tls.as_ref().is_some_and(|tls| tls.cert.is_some() != tls.key.is_some()) {
                    return Err("in `tls`, `cert` and `key` go together".into());
                }
                let (password, file) = (self.password.take(), self.password_file.take());
                let or = ConnectionConfig::default();
                Ok(ConnectionConfig {
                    login: super::LoginConfig::new(self.principal.take(), self.sasl.take(), password, file)?,
                    tls: self.tls.take(),
                    client_id: self.client_id.take().unwrap_or(or.client_id),
                    retry_delay: self.retry_delay.take().unwrap_or(or.retry_delay),
                    connection_timeout: self.connection_timeout.take().unwrap_or(or.connection_timeout),
                    write_timeout: self.write_timeout.take().unwrap_or(or.write_timeout),
                    idle_timeout: self.idle_timeout.take().unwrap_or(or.idle_timeout),
                    input_buffer_size: self.input_buffer_size.take(),
                    output_buffer_size: self.output_buffer_size.take(),
                    max_rate: self.max_rate.take(),
                })
            }
        }
    };
}

pub(super) use with_connection_keys;
