//! Bytes to send, with holes that are filled straight from segment files.

use std::io;

use tokio::time::Instant;

use super::Fault;
use super::budget::{Budget, Pace};
use super::transport::Transport;
use crate::log::SegmentFile;

/// Up to this size a response is within what any connection may hold, and needs no lease.
const UNLEASED: usize = 64 << 10;

#[derive(Debug, Default)]
pub struct Outgoing {
    pub bytes: Vec<u8>,
    holes: Vec<Hole>,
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
        Self { bytes, holes: Vec::new() }
    }
}

impl Outgoing {
    /// Adds a range of a file after the bytes so far.
    pub fn push_file(&mut self, file: SegmentFile, position: u64, len: u64) {
        self.holes.push(Hole { after: self.bytes.len(), file, position, len });
    }

    pub fn size(&self) -> u64 {
        self.bytes.len() as u64 + self.holes.iter().map(|hole| hole.len).sum::<u64>()
    }

    pub(super) fn append(&mut self, other: Self) {
        let shift = self.bytes.len();
        self.holes
            .extend(other.holes.into_iter().map(|hole| Hole { after: hole.after + shift, ..hole }));
        self.bytes.extend(other.bytes);
    }

    /// `leased` says that the connection may hold a lease already, for a request still to start.
    pub(super) async fn send(
        self,
        transport: &mut Transport,
        budget: &Budget,
        leased: bool,
    ) -> Result<(), Fault> {
        let (held, since) = (self.bytes.len(), Instant::now());
        let mut lease = None;
        if held > UNLEASED {
            // Waiting for a second lease could leave every connection waiting for the others.
            if !leased {
                lease = Some(budget.lease_afterwards(held).await?);
            }
            // It took a while to build, and this connection may have many more such requests.
            tokio::task::yield_now().await;
        }
        let mut pace = Pace::start(leased || lease.is_some(), since);
        let (mut sent, mut holes) = (0, self.holes.iter());
        loop {
            let hole = holes.next();
            let until = hole.map_or(self.bytes.len(), |hole| hole.after);
            while sent < until {
                let write = transport.write(&self.bytes[sent..until], hole.is_some());
                sent += progress(pace.watch(budget, write).await?)?;
            }
            let Some(Hole { file, position, len, .. }) = hole else { return Ok(()) };
            let file = file.open().map_err(|error| Fault::Refused(error.to_string()))?;
            let mut done = 0;
            while done < *len {
                let write = transport.write_file(&*file, position + done, len - done);
                done += progress(pace.watch(budget, write).await?)? as u64;
            }
        }
    }
}

fn progress(written: Option<usize>) -> io::Result<usize> {
    if written == Some(0) { Err(io::ErrorKind::WriteZero.into()) } else { Ok(written.unwrap_or(0)) }
}
