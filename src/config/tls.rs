//! The `tls` tables. They name PEM files, which `security::tls` reads.

use std::path::PathBuf;

use serde::Deserialize;

use super::{Config, value};

/// For dialling a server.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"a table such as { ca = "ca.pem" }"#)]
pub struct ClientTls {
    /// `None` trusts the system's authorities.
    #[serde(default, deserialize_with = "value::optional_file")]
    pub ca: Option<PathBuf>,
    /// Set together with `key`.
    #[serde(default, deserialize_with = "value::optional_file")]
    pub cert: Option<PathBuf>,
    #[serde(default, deserialize_with = "value::optional_file")]
    pub key: Option<PathBuf>,
    /// The name that the server's certificate must have; `None` is the host that is dialled.
    #[serde(default, deserialize_with = "value::optional_label")]
    pub server_name: Option<String>,
}

/// For accepting clients.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `cert` and `key`")]
pub struct ServerTls {
    #[serde(deserialize_with = "value::file")]
    pub cert: PathBuf,
    #[serde(deserialize_with = "value::file")]
    pub key: PathBuf,
    /// If set, every client must show a certificate from one of these authorities.
    #[serde(default, deserialize_with = "value::optional_file")]
    pub client_ca: Option<PathBuf>,
}

/// For the peer port: `cert` and `key` to accept, and `ca` to dial.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `cert`, `key` and `ca`")]
pub struct PeerTls {
    #[serde(deserialize_with = "value::file")]
    pub cert: PathBuf,
    #[serde(deserialize_with = "value::file")]
    pub key: PathBuf,
    #[serde(deserialize_with = "value::file")]
    pub ca: PathBuf,
}

impl PeerTls {
    /// The dialler shows no certificate: `site.secret` proves who it is.
    pub fn dialling(&self) -> ClientTls {
        ClientTls { ca: Some(self.ca.clone()), ..ClientTls::default() }
    }

    pub fn accepting(&self) -> ServerTls {
        ServerTls { cert: self.cert.clone(), key: self.key.clone(), client_ca: None }
    }
}

impl Config {
    /// Every `tls` table: those for accepting, and those for dialling.
    pub fn tls_tables(&self) -> (Vec<ServerTls>, Vec<ClientTls>) {
        let peer = self.peer.tls.as_ref();
        let accepting = self.listeners.iter().map(|it| &it.tls).chain([&self.admin.tls]);
        let pools =
            self.routers.iter().filter_map(|router| Some(&router.remote_pool()?.connection));
        let outbound = pools.chain(self.fanouts.iter().map(|it| &it.connection));
        let outbound = outbound.chain(self.forwards.iter().map(|it| &it.connection));
        let dialling = outbound.map(|it| &it.tls).chain([&self.site.etcd_tls]);
        (
            accepting.flatten().cloned().chain(peer.map(PeerTls::accepting)).collect(),
            dialling.flatten().cloned().chain(peer.map(PeerTls::dialling)).collect(),
        )
    }
}
