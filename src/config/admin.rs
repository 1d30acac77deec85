//! The `[admin]` section.

use std::path::PathBuf;

use serde::Deserialize;

use super::secret::either_form;
use super::settings::loopback;
use super::{Secret, ServerTls, value};
use crate::types::Address;

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Written")]
pub struct AdminConfig {
    pub bind: Address,
    /// Set unless `bind` is loopback.
    pub token: Option<Secret>,
    /// Set only beside `token`, and to something else.
    pub read_token: Option<Secret>,
    /// It has no `client_ca`.
    pub tls: Option<ServerTls>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an [admin] section")]
struct Written {
    bind: Option<Address>,
    token: Option<Secret>,
    #[serde(deserialize_with = "value::optional_file")]
    token_file: Option<PathBuf>,
    read_token: Option<Secret>,
    #[serde(deserialize_with = "value::optional_file")]
    read_token_file: Option<PathBuf>,
    tls: Option<WrittenTls>,
}

/// An orchestrator's probe has no certificate, so none is asked for.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `cert` and `key`")]
struct WrittenTls {
    #[serde(deserialize_with = "value::file")]
    cert: PathBuf,
    #[serde(deserialize_with = "value::file")]
    key: PathBuf,
}

impl TryFrom<Written> for AdminConfig {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        let token = either_form("token", written.token, written.token_file.as_ref())?;
        let reading =
            either_form("read_token", written.read_token, written.read_token_file.as_ref())?;
        if !token.iter().chain(&reading).all(Secret::fits_a_header) {
            return Err("a token may have only ASCII letters, digits and punctuation".into());
        }
        if let Some(reading) = &reading
            && token.as_ref().is_none_or(|token| token.expose() == reading.expose())
        {
            return Err("`read_token` needs a `token` too, and a different one".into());
        }
        let tls =
            written.tls.map(|WrittenTls { cert, key }| ServerTls { cert, key, client_ca: None });
        Ok(Self {
            bind: written.bind.unwrap_or(Self::default().bind),
            token,
            read_token: reading,
            tls,
        })
    }
}

impl Default for AdminConfig {
    fn default() -> Self {
        Self { bind: loopback(9640), token: None, read_token: None, tls: None }
    }
}
