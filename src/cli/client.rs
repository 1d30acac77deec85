//! Asks the JSON API on an instance's admin port.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use anyhow::{anyhow, bail};
use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::http1;
use hyper::{Method, Request, StatusCode, header};
use hyper_util::rt::TokioIo;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::net::TcpStream;
use tokio::runtime::Runtime;
use tokio::time::timeout;

use crate::types::Address;

/// A little longer than the admin port gives a request.
const PATIENCE: Duration = Duration::from_secs(35);
const MAX_ANSWER_BYTES: usize = 128 << 20;

type BoxError = Box<dyn std::error::Error + Send + Sync>;

pub struct Client {
    address: Address,
    runtime: Runtime,
}

#[derive(Deserialize)]
struct Refusal {
    error: String,
}

impl Client {
    pub fn new(mut address: Address) -> anyhow::Result<Self> {
        // SLUICEGATE_ADMIN is also where a server binds, which in a container is every address.
        match address.host.parse() {
            Ok(IpAddr::V4(Ipv4Addr::UNSPECIFIED)) => address.host = Ipv4Addr::LOCALHOST.to_string(),
            Ok(IpAddr::V6(Ipv6Addr::UNSPECIFIED)) => address.host = Ipv6Addr::LOCALHOST.to_string(),
            _ => {}
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self { address, runtime })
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
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(header::HOST, address.to_string())
            .header(header::CONTENT_TYPE, "application/json")
            .body(Full::from(body))?;
        let exchanged =
            self.runtime.block_on(async { timeout(PATIENCE, self.exchange(request)).await? });
        let (status, body) = exchanged.map_err(|cause| {
            anyhow!(
                "no answer from an admin port at {address}: {cause}; name a running instance's \
                 with --admin or SLUICEGATE_ADMIN"
            )
        })?;
        if status.is_success()
            && let Ok(answer) = serde_json::from_slice(&body)
        {
            Ok(answer)
        } else if let Ok(Refusal { error }) = serde_json::from_slice(&body) {
            bail!(error.replace(char::is_control, " "))
        } else {
            bail!(
                "{address} does not answer as this release's admin port does ({status}); check --admin"
            )
        }
    }

    async fn exchange(
        &self,
        request: Request<Full<Bytes>>,
    ) -> Result<(StatusCode, Bytes), BoxError> {
        let socket = TcpStream::connect((self.address.host.as_str(), self.address.port)).await?;
        let (mut sender, connection) = http1::handshake(TokioIo::new(socket)).await?;
        tokio::spawn(connection);
        let (head, body) = sender.send_request(request).await?.into_parts();
        Ok((head.status, Limited::new(body, MAX_ANSWER_BYTES).collect().await?.to_bytes()))
    }
}
