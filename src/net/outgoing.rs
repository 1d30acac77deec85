//! Bytes to send, with holes that are filled straight from segment files.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use tokio::time::Instant;

use super::Fault;
use super::budget::{Budget, Lease, Pace};
use super::transport::Transport;
use crate::disk::{DiskError, File};
use crate::log::SegmentFile;

/// Up to this size a response is within what any connection may hold, and needs no lease.
pub(super) const UNLEASED: usize = 64 << 10;

#[derive(Debug, Default)]
pub struct Outgoing {
    pub bytes: Vec<u8>,
    holes: Vec<Hole>,
    /// Set if the bytes had their share of the budget before they were there.
    lease: Option<Lease>,
}

#[derive(Debug)]
struct Hole {
    /// How many of the bytes go before it.
    after: usize,
    file: SegmentFile,
    position: u64,
    len: u64,
}

impl From<Vec<u8>> for Outgoing {
    fn from(bytes: Vec<u8>) -> Self {
        Self { bytes, ..Self::default() }
    }
}

impl Outgoing {
    pub(super) fn leased(bytes: Vec<u8>, lease: Option<Lease>) -> Self {
        Self { bytes, lease, ..Self::default() }
    }

    /// Adds a range of a file after the bytes so far.
    pub fn push_file(&mut self, file: SegmentFile, position: u64, len: u64) {
        if len > 0 {
            self.holes.push(Hole { after: self.bytes.len(), file, position, len });
        }
    }

    pub fn size(&self) -> u64 {
        self.bytes.len() as u64 + self.holes.iter().map(|hole| hole.len).sum::<u64>()
    }

    pub(super) fn append(&mut self, other: Self) {
        let shift = self.bytes.len();
        self.holes
            .extend(other.holes.into_iter().map(|hole| Hole { after: hole.after + shift, ..hole }));
        self.bytes.extend(other.bytes);
        self.lease = self.lease.take().or(other.lease);
    }

    /// `leased` says that the connection may hold a lease already, for a request still to start.
    pub(super) async fn send(
        mut self,
        transport: &mut Transport,
        budget: &Budget,
        leased: bool,
    ) -> Result<(), Fault> {
        let (held, since) = (self.bytes.len(), Instant::now());
        let mut lease = self.lease.take();
        if held > UNLEASED {
            // Waiting for a second lease could leave every connection waiting for the others.
            if !leased && lease.is_none() {
                lease = Some(budget.lease_afterwards(held).await?);
            }
            // It took a while to build, and this connection may have many more such requests.
            tokio::task::yield_now().await;
        }
        let mut pace = Pace::start(leased || lease.is_some(), since);
        let mut sending = Sending::new(&[], self);
        while sending.prepare(transport).map_err(|error| Fault::Refused(error.to_string()))? {
            pace.watch(budget, sending.step(transport)).await?;
        }
        Ok(())
    }
}

/// What is left to write of an [`Outgoing`]. Its driver decides how long each step may take.
pub(super) struct Sending<'a> {
    head: &'a [u8],
    bytes: Vec<u8>,
    sent: usize,
    holes: VecDeque<Hole>,
    /// The first hole's file, once the bytes before it are sent.
    file: Option<Arc<dyn File>>,
}

impl<'a> Sending<'a> {
    /// `head` goes first, in the same write as the bytes that follow it.
    pub fn new(head: &'a [u8], Outgoing { bytes, holes, .. }: Outgoing) -> Self {
        Self { head, bytes, sent: 0, holes: holes.into(), file: None }
    }

    /// Gets the next step ready. False once the socket has everything.
    pub fn prepare(&mut self, transport: &Transport) -> Result<bool, DiskError> {
        if let Some(hole) = self.holes.front()
            && hole.after == self.sent
            && self.head.is_empty()
            && self.file.is_none()
        {
            self.file = Some(hole.file.open()?);
        }
        Ok(!self.is_written() || !transport.is_flushed())
    }

    /// One write, or the flush after the last. It can be dropped and begun again.
    pub async fn step(&mut self, transport: &mut Transport) -> io::Result<usize> {
        if self.is_written() {
            return transport.flush().await.map(|()| 0);
        }
        let written = match (self.holes.front_mut(), &self.file) {
            (Some(hole), Some(file)) => {
                let written = transport.write_file(&**file, hole.position, hole.len).await?;
                hole.position += written as u64;
                hole.len -= written as u64;
                if hole.len == 0 {
                    self.holes.pop_front();
                    self.file = None;
                }
                written
            }
            (hole, _) => {
                let until = hole.as_ref().map_or(self.bytes.len(), |hole| hole.after);
                let bytes = &self.bytes[self.sent..until];
                let written = transport.write(self.head, bytes, hole.is_some()).await?;
                let of_head = written.min(self.head.len());
                self.head = &self.head[of_head..];
                self.sent += written - of_head;
                written
            }
        };
        if written == 0 { Err(io::ErrorKind::WriteZero.into()) } else { Ok(written) }
    }

    fn is_written(&self) -> bool {
        self.head.is_empty() && self.sent == self.bytes.len() && self.holes.is_empty()
    }
}
