//! Cuts a connection's bytes into frames.
//!
//! A small frame lies in the connection's own buffer. A larger one gets memory of its own, under a
//! lease that lasts for as long as any slice of it does.

use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use tokio::time::Instant;

use super::Fault;
use super::budget::{Budget, Lease, Pace};
use super::spares::Large;
use super::transport::Transport;

const OWN_BUFFER: usize = 8 << 10;
/// The largest frame before a login. It has room for a large token.
const MAX_EARLY: usize = 64 << 10;
/// A larger frame takes long enough to serve that it waits its turn.
const HEAVY: usize = 128 << 10;
const PREFIX: usize = 4;

pub struct Frames {
    budget: Arc<Budget>,
    max_size: usize,
    buffer: BytesMut,
    large: Option<(Large<Lease>, Pace)>,
}

/// Whether a frame was too large for the connection's own buffer.
pub fn is_leased(frame: &[u8]) -> bool {
    PREFIX + frame.len() > OWN_BUFFER
}

impl Frames {
    pub fn new(budget: Arc<Budget>, max_size: usize) -> Self {
        Self { budget, max_size, buffer: BytesMut::new(), large: None }
    }

    /// The next frame, or None if the peer has closed. Dropping the future loses nothing.
    /// Without `may_lease`, it stops at a large frame.
    pub(super) async fn next(
        &mut self,
        transport: &mut Transport,
        may_lease: bool,
    ) -> Result<Option<Bytes>, Fault> {
        while self.large.is_none() {
            let size = self.next_size()?;
            let needed = PREFIX + size.unwrap_or(0);
            if self.buffer.len() >= needed {
                self.buffer.advance(PREFIX);
                return Ok(Some(self.buffer.split_to(needed - PREFIX).freeze()));
            }
            // A peer that only claims a size has to fill the buffer before it is given more.
            if self.buffer.len() >= OWN_BUFFER {
                if !may_lease {
                    return Err(transport.closed().await.into());
                }
                self.begin_large(needed - PREFIX).await;
                break;
            }
            self.buffer.reserve(OWN_BUFFER - self.buffer.len());
            if transport.read(&mut self.buffer).await? == 0 {
                return if self.buffer.is_empty() { Ok(None) } else { Err(Fault::Truncated) };
            }
        }
        self.finish_large(transport).await.map(Some)
    }

    /// The next frame of a peer that has yet to log in. It takes no lease, so that strangers cannot
    /// keep others waiting.
    pub(super) async fn next_early(&mut self, transport: &mut Transport) -> Result<Bytes, Fault> {
        loop {
            if let Some(claimed) = self.buffer.first_chunk().copied().map(i32::from_be_bytes) {
                let size = usize::try_from(claimed).ok().filter(|size| *size <= MAX_EARLY);
                let size = size.ok_or(Fault::EarlySize(claimed))?;
                if self.buffer.len() >= PREFIX + size {
                    self.buffer.advance(PREFIX);
                    return Ok(self.buffer.split_to(size).freeze());
                }
            }
            self.buffer.reserve(OWN_BUFFER);
            if transport.read(&mut (&mut self.buffer).limit(OWN_BUFFER)).await? == 0 {
                return Err(Fault::Io(std::io::ErrorKind::UnexpectedEof.into()));
            }
        }
    }

    pub fn holds_lease(&self) -> bool {
        self.large.is_some()
    }

    fn next_size(&self) -> Result<Option<usize>, Fault> {
        let Some(size) = self.buffer.first_chunk().copied().map(i32::from_be_bytes) else {
            return Ok(None);
        };
        let allowed = usize::try_from(size).ok().filter(|size| *size <= self.max_size);
        allowed.map(Some).ok_or(Fault::Size { size, max: self.max_size })
    }

    async fn begin_large(&mut self, size: usize) {
        let since = Instant::now();
        let lease = self.budget.lease(size).await;
        let spares = self.budget.spares.clone();
        let mut bytes = spares.take(size);
        bytes.extend_from_slice(&self.buffer[PREFIX..]);
        self.buffer.clear();
        self.large = Some((Large { bytes, size, spares, _paid: lease }, Pace::start(true, since)));
    }

    async fn finish_large(&mut self, transport: &mut Transport) -> Result<Bytes, Fault> {
        let (large, pace) = self.large.as_mut().expect("a large frame was begun");
        while let missing @ 1.. = large.size - large.bytes.len() {
            let mut room = (&mut large.bytes).limit(missing);
            if pace.watch(&self.budget, transport.read(&mut room)).await? == Some(0) {
                return Err(Fault::Truncated);
            }
        }
        if large.size > HEAVY {
            self.budget.await_turn().await;
        }
        let (large, _) = self.large.take().expect("a large frame was begun");
        Ok(Bytes::from_owner(large))
    }
}
