//! The `[site]` and `[peer]` sections: how instances find, trust and reach each other.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::settings::{MIB, loopback};
use super::validate::{Fault, fault};
use super::{ClientTls, PeerTls, Secret, value};
use crate::types::Address;

/// etcd would lengthen a shorter lease to this without a word.
const SHORTEST_LEASE: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [site] section")]
pub struct SiteConfig {
    /// Safe as one level of an etcd key.
    #[serde(deserialize_with = "value::name")]
    pub name: String,
    /// Empty for one instance on the embedded store.
    #[serde(deserialize_with = "urls")]
    pub etcd: Vec<EtcdUrl>,
    /// Set together with `etcd_password`.
    #[serde(deserialize_with = "value::optional_label")]
    pub etcd_user: Option<String>,
    /// As written, or as read from `etcd_password_file`.
    pub etcd_password: Option<Secret>,
    #[serde(deserialize_with = "value::optional_file")]
    pub etcd_password_file: Option<PathBuf>,
    /// Set exactly when one of `etcd` has TLS.
    pub etcd_tls: Option<ClientTls>,
    /// As written, or as read from `secret_file`.
    pub secret: Option<Secret>,
    #[serde(deserialize_with = "value::optional_file")]
    pub secret_file: Option<PathBuf>,
    #[serde(deserialize_with = "lease")]
    pub failure_timeout: Duration,
    #[serde(deserialize_with = "value::period")]
    pub replica_lag_timeout: Duration,
    #[serde(deserialize_with = "value::duration")]
    pub return_delay: Duration,
    /// In bytes a second.
    #[serde(deserialize_with = "value::size")]
    pub move_rate: usize,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [peer] section")]
pub struct PeerConfig {
    pub bind: Address,
    /// `None` advertises `bind`.
    pub advertise: Option<Address>,
    pub tls: Option<PeerTls>,
}

/// One member of etcd.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EtcdUrl {
    pub address: Address,
    pub tls: bool,
}

impl SiteConfig {
    pub fn has_etcd(&self) -> bool {
        !self.etcd.is_empty()
    }

    pub(super) fn read_secret_files(&mut self) -> Result<(), Fault> {
        for (key, secret, file) in [
            ("etcd_password", &mut self.etcd_password, &self.etcd_password_file),
            ("secret", &mut self.secret, &self.secret_file),
        ] {
            let Some(file) = file else { continue };
            let path = format!("site.{key}_file");
            if secret.is_some() {
                return fault(path, format!("site.{key} is set too; remove one of them"));
            }
            *secret = Some(Secret::from_file(file).map_err(|problem| Fault { path, problem })?);
        }
        Ok(())
    }
}

impl FromStr for EtcdUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let (scheme, rest) = text.trim().split_once("://")?;
            let tls = scheme.eq_ignore_ascii_case("https");
            let address = rest.strip_suffix('/').unwrap_or(rest).parse::<Address>().ok()?;
            let is_sound = (tls || scheme.eq_ignore_ascii_case("http")) && address.port != 0;
            is_sound.then_some(Self { address, tls })
        };
        parse().ok_or_else(|| format!("{text:?} is not http://HOST:PORT or https://HOST:PORT"))
    }
}

impl fmt::Display for EtcdUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", if self.tls { "https" } else { "http" }, self.address)
    }
}

/// A list, or one text with commas, which is all that a variable can hold.
fn urls<'de, D: Deserializer<'de>>(source: D) -> Result<Vec<EtcdUrl>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = r#"expected a list of URLs, such as ["http://127.0.0.1:2379"]"#)]
    enum Written {
        One(String),
        Several(Vec<String>),
    }
    let texts = match Written::deserialize(source)? {
        Written::One(text) => vec![text],
        Written::Several(texts) => texts,
    };
    // Checked first, since any other error would quote the password.
    if texts.iter().any(|text| text.contains('@')) {
        return Err(D::Error::custom("a URL takes no user; set etcd_user and etcd_password"));
    }
    let urls = texts.iter().flat_map(|text| text.split(','));
    urls.map(|url| url.parse().map_err(D::Error::custom)).collect()
}

fn lease<'de, D: Deserializer<'de>>(source: D) -> Result<Duration, D::Error> {
    let time = value::duration(source)?;
    if time < SHORTEST_LEASE {
        return Err(D::Error::custom("it must be at least 2s, which is etcd's shortest lease"));
    }
    Ok(time)
}

impl Default for SiteConfig {
    fn default() -> Self {
        Self {
            name: "default".into(),
            etcd: Vec::new(),
            etcd_user: None,
            etcd_password: None,
            etcd_password_file: None,
            etcd_tls: None,
            secret: None,
            secret_file: None,
            failure_timeout: Duration::from_secs(3),
            replica_lag_timeout: Duration::from_secs(10),
            return_delay: Duration::from_secs(10),
            move_rate: 100 * MIB,
        }
    }
}

impl Default for PeerConfig {
    fn default() -> Self {
        Self { bind: loopback(9093), advertise: None, tls: None }
    }
}
