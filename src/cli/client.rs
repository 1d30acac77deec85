//! Asks the JSON API on an instance's admin port.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{bail, ensure};
use http_body_util::Full;
use hyper::{Method, Request, StatusCode, header};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::runtime::Runtime;
use tokio::time::timeout;

use super::output;
use crate::admin::Failure;
use crate::config::{AdminConfig, ClientTls, Secret};
use crate::security::http::{HttpError, exchange};
use crate::security::tls::Dialler;
use crate::types::Address;

/// It is no flag, since anyone on the machine can read those.
const TOKEN_VARIABLE: &str = "SLUICEGATE_ADMIN_TOKEN";

/// A little longer than the admin port gives a request.
const PATIENCE: Duration = Duration::from_secs(35);
const MAX_ANSWER_BYTES: usize = 128 << 20;

/// What every command takes that asks the admin port.
#[derive(clap::Args)]
#[group(skip)]
pub struct AdminFlags {
    /// Print JSON instead of text
    #[arg(long, global = true)]
    json: bool,
    /// The admin port of any instance [default: 127.0.0.1:9640]
    #[arg(long, global = true, value_name = "ADDR", env = "SLUICEGATE_ADMIN")]
    admin: Option<Address>,
    /// A file that holds its token [default: the value of SLUICEGATE_ADMIN_TOKEN]
    #[arg(long, global = true, value_name = "FILE", env = "SLUICEGATE_ADMIN_TOKEN_FILE")]
    admin_token_file: Option<PathBuf>,
    /// Reach it over TLS, trusting the system's authorities
    #[arg(long, global = true, env = "SLUICEGATE_ADMIN_TLS")]
    #[arg(value_parser = clap::builder::FalseyValueParser::new())]
    admin_tls: bool,
    /// Reach it over TLS, trusting the authorities in this PEM file
    #[arg(long, global = true, value_name = "FILE", env = "SLUICEGATE_ADMIN_CA")]
    admin_ca: Option<PathBuf>,
}

impl AdminFlags {
    pub fn is_named(&self) -> bool {
        self.admin.is_some()
    }
}

pub struct Client {
    json: bool,
    patience: Duration,
    address: Address,
    token: Option<Secret>,
    tls: Option<Dialler>,
    runtime: Runtime,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "no answer from an admin port at {0}: {1}; name a running instance's with --admin or \
     SLUICEGATE_ADMIN, and give --admin-ca if it has TLS"
)]
pub struct NoAnswer(Address, HttpError);

impl Client {
    pub fn new(flags: AdminFlags) -> anyhow::Result<Self> {
        let AdminFlags { json, admin, admin_token_file, admin_tls, admin_ca: ca } = flags;
        let mut address = admin.unwrap_or_else(|| AdminConfig::default().bind);
        // SLUICEGATE_ADMIN is also where a server binds, which in a container is every address.
        match address.host.parse() {
            Ok(IpAddr::V4(Ipv4Addr::UNSPECIFIED)) => address.host = Ipv4Addr::LOCALHOST.to_string(),
            Ok(IpAddr::V6(Ipv6Addr::UNSPECIFIED)) => address.host = Ipv6Addr::LOCALHOST.to_string(),
            _ => {}
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let token = match admin_token_file {
            Some(file) => Some(Secret::from_file(&file).map_err(anyhow::Error::msg)?),
            None => std::env::var(TOKEN_VARIABLE).ok().and_then(Secret::new),
        };
        let why = "an admin token has only ASCII letters, digits and punctuation";
        ensure!(token.as_ref().is_none_or(Secret::fits_a_header), why);
        let tls = (admin_tls || ca.is_some()).then(|| ClientTls { ca, ..ClientTls::default() });
        let tls = tls.map(|tls| runtime.block_on(async { Dialler::start("--admin-ca", &tls) }));
        Ok(Self { json, patience: PATIENCE, address, token, tls: tls.transpose()?, runtime })
    }

    /// For a request that the instance may hold this long.
    pub fn waiting(self, wait: Duration) -> Self {
        Self { patience: PATIENCE.saturating_add(wait), ..self }
    }

    /// Prints as JSON, if the flags ask for that.
    pub fn print<T: Serialize>(
        &self,
        value: &T,
        text: impl FnOnce(&T) -> String,
    ) -> anyhow::Result<()> {
        output::print(value, self.json, text)
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str) -> anyhow::Result<T> {
        self.ask(Method::GET, path, Vec::new())
    }

    pub fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &impl Serialize,
    ) -> anyhow::Result<T> {
        self.ask(Method::POST, path, serde_json::to_vec(body)?)
    }

    fn ask<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Vec<u8>,
    ) -> anyhow::Result<T> {
        let address = &self.address;
        let mut request = Request::builder()
            .method(method)
            .uri(path)
            .header(header::HOST, address.to_string())
            .header(header::CONTENT_TYPE, "application/json")
            .body(Full::from(body))?;
        if let Some(token) = &self.token {
            let value = format!("Bearer {}", token.expose()).try_into()?;
            request.headers_mut().insert(header::AUTHORIZATION, value);
        }
        let exchange = exchange(address, self.tls.as_ref(), request, MAX_ANSWER_BYTES);
        let exchanged = self.runtime.block_on(async { timeout(self.patience, exchange).await? });
        let (status, body) = exchanged.map_err(|cause| NoAnswer(address.clone(), cause))?;
        ensure!(
            status != StatusCode::UNAUTHORIZED,
            "the admin port at {address} needs {} token; give it in {TOKEN_VARIABLE}, or with \
             --admin-token-file",
            if self.token.is_some() { "another" } else { "its" }
        );
        // That status is one of the two answers of `/ready`.
        if (status.is_success()
            || status == StatusCode::SERVICE_UNAVAILABLE && path.starts_with("/ready"))
            && let Ok(answer) = serde_json::from_slice(&body)
        {
            Ok(answer)
        } else if let Ok(Failure { error }) = serde_json::from_slice(&body) {
            bail!(error)
        } else {
            bail!(
                "{address} does not answer as this release's admin port does ({status}); check --admin"
            )
        }
    }
}
