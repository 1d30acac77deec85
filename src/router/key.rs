//! From what is known of a connection to its key.

use std::net::IpAddr;

use twox_hash::XxHash64;

use crate::config::{KeyType, RouterConfig};

/// The key of a connection that has no value, or none that the key filter finds anything in.
const NULL: &str = "NULL";

/// What is known of a connection. An empty text is a value that it lacks.
#[derive(Clone, Copy, Default)]
pub struct Known<'a> {
    pub source_ip: Option<IpAddr>,
    pub client_id: &'a str,
    pub sni_host: &'a str,
    pub user_name: &'a str,
    /// In the order in which the user's config lists them.
    pub roles: &'a [String],
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Key {
    /// What the key filter has left.
    pub filtered: String,
    /// That, after any modulo. The later steps see only this.
    pub text: String,
}

impl Key {
    pub fn of(config: &RouterConfig, known: &Known) -> Self {
        let ip = known.source_ip.map(|ip| ip.to_canonical().to_string());
        match config.key_type {
            KeyType::SourceIp => Self::first_of(config, ip.as_deref()),
            KeyType::ClientId => Self::first_of(config, [known.client_id]),
            KeyType::SniHost => Self::first_of(config, [known.sni_host]),
            KeyType::UserName => Self::first_of(config, [known.user_name]),
            KeyType::RoleName => Self::first_of(config, known.roles.iter().map(String::as_str)),
        }
    }

    /// The key that the first of `values` gives which passes the filter.
    pub fn first_of<'a>(config: &RouterConfig, values: impl IntoIterator<Item = &'a str>) -> Self {
        let pass = |value| config.key_filter.as_ref().map_or(Some(value), |it| it.find(value));
        let found = values.into_iter().filter_map(pass).find(|key| !key.is_empty());
        let filtered = found.unwrap_or(NULL).to_owned();
        let text = match config.modulo {
            Some(modulo) if filtered != NULL => (hash(0, &filtered) % modulo).to_string(),
            _ => filtered.clone(),
        };
        Self { filtered, text }
    }

    /// Stands for the key in a cache, since a client may send 32 KiB of it.
    pub fn digest(&self) -> u64 {
        hash(0, &self.text)
    }
}

/// Where keys go depends on this, so no release may change it.
pub fn hash(seed: u64, text: &str) -> u64 {
    XxHash64::oneshot(seed, text.as_bytes())
}
