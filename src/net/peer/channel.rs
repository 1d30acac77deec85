//! Sends and receives whole messages, and gives up on a side that has gone quiet.

use std::time::Duration;

use bytes::Bytes;
use tokio::time::{Instant, timeout};

use super::ChannelError;
use super::inbox::Inbox;
use crate::net::outgoing::Sending;
use crate::net::{Outgoing, Transport};

/// 128 MiB, and one batch of the greatest length that Kafka's format can state. A bound taken from
/// `max_request_size` would stop a follower for good at a batch that was stored under a higher one.
const MAX_MESSAGE: usize = (128 << 20) + (2 << 30);

/// Ample for the handshake, and all that a stranger may send at once.
const MAX_UNPROVEN_MESSAGE: usize = 512;

/// After any error it must be dropped.
pub struct Channel {
    transport: Transport,
    inbox: Inbox,
    max_message: usize,
    /// How long a send or a receive may move no byte.
    patience: Duration,
    /// How long receives have waited since the last byte, those that were dropped included.
    silence: Duration,
    /// Set while a message is being sent, and so for good if that is given up.
    torn: bool,
}

impl Channel {
    /// The handshake has a deadline of its own.
    pub(super) fn unproven(transport: Transport) -> Self {
        Self {
            transport,
            inbox: Inbox::default(),
            max_message: MAX_UNPROVEN_MESSAGE,
            patience: Duration::MAX,
            silence: Duration::ZERO,
            torn: false,
        }
    }

    pub(super) fn proven(self, patience: Duration) -> Self {
        Self { max_message: MAX_MESSAGE, patience, ..self }
    }

    /// Sends one message, which may be empty. If the future is dropped, every later send fails.
    pub async fn send(&mut self, message: Outgoing) -> Result<(), ChannelError> {
        let (size, max) = (message.size(), self.max_message);
        if size > max as u64 {
            return Err(ChannelError::Oversized { size, max });
        }
        self.send_raw(&(size as u32).to_be_bytes(), message).await
    }

    /// The next message. Dropping the future loses nothing, not even the time that it has waited.
    pub async fn receive(&mut self) -> Result<Bytes, ChannelError> {
        loop {
            if let Some(message) = self.inbox.take(self.max_message)? {
                return Ok(message);
            }
            self.read().await?;
        }
    }

    pub(super) async fn send_raw(
        &mut self,
        head: &[u8],
        rest: Outgoing,
    ) -> Result<(), ChannelError> {
        if std::mem::replace(&mut self.torn, true) {
            return Err(ChannelError::Torn);
        }
        let mut sending = Sending::new(head, rest);
        while sending.prepare(&self.transport)? {
            let step = timeout(self.patience, sending.step(&mut self.transport)).await;
            step.map_err(|_| ChannelError::Silent(self.patience))??;
        }
        self.torn = false;
        Ok(())
    }

    pub(super) async fn receive_opening<const N: usize>(
        &mut self,
    ) -> Result<[u8; N], ChannelError> {
        loop {
            if let Some(opening) = self.inbox.take_opening() {
                return Ok(opening);
            }
            self.read().await?;
        }
    }

    pub(super) fn transport(&self) -> &Transport {
        &self.transport
    }

    async fn read(&mut self) -> Result<(), ChannelError> {
        let left = self.patience.saturating_sub(self.silence);
        let stopwatch = Stopwatch { total: &mut self.silence, since: Instant::now() };
        let read = timeout(left, self.inbox.fill(&mut self.transport)).await;
        drop(stopwatch);
        read.map_err(|_| ChannelError::Silent(self.patience))??;
        self.silence = Duration::ZERO;
        Ok(())
    }
}

/// Adds its lifetime to a total, however that ends.
struct Stopwatch<'a> {
    total: &'a mut Duration,
    since: Instant,
}

impl Drop for Stopwatch<'_> {
    fn drop(&mut self) {
        *self.total += self.since.elapsed();
    }
}
