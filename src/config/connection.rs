//! The connection keys, which every section takes that has this instance connect to another site.

use std::time::Duration;

#[derive(Clone, Debug)]
pub struct ConnectionConfig {
    pub client_id: String,
    pub retry_delay: Duration,
    pub connection_timeout: Duration,
    pub idle_timeout: Duration,
}

impl Default for ConnectionConfig {
    fn default() -> Self {
        Self {
            client_id: "sluicegate".into(),
            retry_delay: Duration::from_secs(1),
            connection_timeout: Duration::from_secs(2),
            idle_timeout: Duration::from_secs(30),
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
            #[serde(default, deserialize_with = "value::optional_period")]
            retry_delay: Option<Duration>,
            #[serde(default, deserialize_with = "value::optional_period")]
            connection_timeout: Option<Duration>,
            #[serde(default, deserialize_with = "value::optional_period")]
            idle_timeout: Option<Duration>,
        }

        impl $name {
            /// Takes the keys that were written, and the defaults for the rest.
            fn take_connection(&mut self) -> ConnectionConfig {
                let or = ConnectionConfig::default();
                ConnectionConfig {
                    client_id: self.client_id.take().unwrap_or(or.client_id),
                    retry_delay: self.retry_delay.take().unwrap_or(or.retry_delay),
                    connection_timeout: self.connection_timeout.take().unwrap_or(or.connection_timeout),
                    idle_timeout: self.idle_timeout.take().unwrap_or(or.idle_timeout),
                }
            }
        }
    };
}

pub(super) use with_connection_keys;
