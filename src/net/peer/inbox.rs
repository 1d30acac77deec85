//! Cuts a channel's bytes into messages.
//!
//! A small message lies in the inbox's own buffer, where one read put it. A larger one is read
//! straight into a spare buffer, behind the part that came with its length. Nothing is zeroed.

use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes, BytesMut};

use super::ChannelError;
use crate::net::Transport;
use crate::net::spares::{Large, Spares};

const OWN_BUFFER: usize = 32 << 10;
const PREFIX: usize = 4;

#[derive(Default)]
pub struct Inbox {
    buffer: BytesMut,
    large: Option<Large>,
    spares: Arc<Spares>,
}

impl Inbox {
    /// Reads once. Dropping the future loses nothing.
    pub async fn fill(&mut self, transport: &mut Transport) -> Result<(), ChannelError> {
        let read = match &mut self.large {
            Some(Large { bytes, size, .. }) => {
                let missing = *size - bytes.len();
                transport.read(&mut bytes.limit(missing)).await?
            }
            None => {
                let room = OWN_BUFFER - self.buffer.len();
                self.buffer.reserve(room);
                transport.read(&mut (&mut self.buffer).limit(room)).await?
            }
        };
        if read == 0 { Err(ChannelError::Closed) } else { Ok(()) }
    }

    /// The bytes that open a connection, before its first message.
    pub fn take_opening<const N: usize>(&mut self) -> Option<[u8; N]> {
        let opening = *self.buffer.first_chunk()?;
        self.buffer.advance(N);
        Some(opening)
    }

    /// The next message, if all of it has come.
    pub fn take(&mut self, max: usize) -> Result<Option<Bytes>, ChannelError> {
        if self.large.is_some() {
            return Ok(self.large.take_if(|it| it.bytes.len() == it.size).map(Bytes::from_owner));
        }
        let Some(&prefix) = self.buffer.first_chunk::<PREFIX>() else { return Ok(None) };
        let size = u32::from_be_bytes(prefix) as usize;
        if size > max {
            return Err(ChannelError::Oversized { size: size as u64, max });
        }
        if PREFIX + size <= self.buffer.len() {
            self.buffer.advance(PREFIX);
            return Ok(Some(self.buffer.split_to(size).freeze()));
        }
        if PREFIX + size > OWN_BUFFER {
            let mut bytes = self.spares.try_take(size).ok_or(ChannelError::NoMemory(size))?;
            bytes.extend_from_slice(&self.buffer[PREFIX..]);
            self.buffer.clear();
            self.large = Some(Large { bytes, size, spares: self.spares.clone(), _paid: () });
        }
        Ok(None)
    }
}

/// Otherwise each broken connection would leave its spares behind for some seconds.
impl Drop for Inbox {
    fn drop(&mut self) {
        self.spares.clear();
    }
}
