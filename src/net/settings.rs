//! How the outbound client reaches one other site.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::spares::Spares;
use super::throttle::Throttle;
use super::transport::Buffers;
use super::{ClientError, Transport};
use crate::config::ConnectionConfig;
use crate::security::FileError;
use crate::security::sasl::Login;
use crate::security::tls::Dialler;
use crate::types::Address;

/// Its copies share one `max_rate`, and the spare buffers for answers.
#[derive(Clone)]
pub struct ClientSettings {
    pub client_id: String,
    /// It covers the TLS handshake too.
    pub connection_timeout: Duration,
    /// For the first request.
    pub write_timeout: Duration,
    /// The longest silence from a server that owes an answer. A slow line is not silence.
    pub idle_timeout: Duration,
    pub(super) login: Option<Arc<Login>>,
    pub(super) spares: Arc<Spares>,
    tls: Option<Dialler>,
    buffers: Buffers,
    throttle: Option<Arc<Throttle>>,
}

impl ClientSettings {
    /// Reads and watches the files that `config` names. `owner` names them in the log.
    pub fn new(owner: &str, config: &ConnectionConfig) -> Result<Self, FileError> {
        let tls = config.tls.as_ref().map(|tls| Dialler::start(&format!("{owner}.tls"), tls));
        let login = config.login.as_ref().map(|login| Login::start(owner, login).map(Arc::new));
        let buffers =
            Buffers { input: config.input_buffer_size, output: config.output_buffer_size };
        buffers.warn_if_cut(owner);
        Ok(Self {
            client_id: config.client_id.clone(),
            connection_timeout: config.connection_timeout,
            write_timeout: config.write_timeout,
            idle_timeout: config.idle_timeout,
            tls: tls.transpose()?,
            login: login.transpose()?,
            spares: Arc::default(),
            buffers,
            throttle: config.max_rate.map(|rate| Arc::new(Throttle::new(rate))),
        })
    }

    pub fn with_client_id(&self, client_id: String) -> Self {
        Self { client_id, ..self.clone() }
    }

    pub(super) async fn dial(&self, to: &Address) -> Result<Transport, ClientError> {
        let transport = Transport::connect_with(to, self.buffers).await?;
        let Some(tls) = &self.tls else { return Ok(transport) };
        let name = tls.name_of(&to.host).map_err(io::Error::other)?;
        transport.connect_tls(tls.config(), name).await.map_err(ClientError::Tls)
    }

    /// The most bytes to move before the next [`Self::pay`].
    pub(super) fn portion(&self) -> usize {
        self.throttle.as_ref().map_or(usize::MAX, |throttle| throttle.portion())
    }

    /// Waits for `max_rate`. No timeout may run meanwhile, since the other side is not to blame.
    pub(super) async fn pay(&self, bytes: usize) {
        if let Some(throttle) = &self.throttle {
            throttle.pay(bytes).await;
        }
    }
}
