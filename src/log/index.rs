//! A segment's offset and time index: one entry per block of batches.
//!
//! Offsets and running maximum times both rise with the entry number, so one file answers both
//! kinds of search. It is searched where it lies, and so costs no memory. Every entry has a
//! checksum; blocks follow from the segment's bytes alone, so a bad index can be made again.
//! The snapshot has the last block, whose `crc_before` then vouches for all the others.

use std::sync::Arc;

use bytes::{Buf, BufMut};
use serde::{Deserialize, Serialize};

use super::error::LogError;
use super::files::Handle;
use crate::disk::{DiskError, Doing};
use crate::protocol::Header;
use crate::types::{Offset, Timestamp};

/// A block takes batches until it is at least this long.
pub const BLOCK_BYTES: u64 = 16 << 10;

const ENTRY_BYTES: usize = 44;

/// A run of whole batches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Block {
    pub position: u64,
    pub len: u64,
    /// The offset after the block's last.
    pub end: Offset,
    /// The latest time in the segment, up to and including this block.
    pub max_timestamp: Timestamp,
    /// A running checksum of the segment's offsets and epochs, which the batches' own leave out: up
    /// to this block, and up to its end.
    pub crc_before: u32,
    pub crc_after: u32,
}

impl Block {
    /// Adds the segment's next batch to its list of blocks.
    pub fn extend(blocks: &mut Vec<Block>, header: &Header) {
        let last = blocks.last().copied();
        if last.is_none_or(|block| block.len >= BLOCK_BYTES) {
            let crc = last.map_or(0, |block| block.crc_after);
            blocks.push(Block {
                position: last.map_or(0, |block| block.end_position()),
                len: 0,
                end: header.base_offset(),
                max_timestamp: last.map_or(Timestamp::NONE, |block| block.max_timestamp),
                crc_before: crc,
                crc_after: crc,
            });
        }
        let block = blocks.last_mut().expect("there is an open block");
        block.len += header.size() as u64;
        block.end = header.end_offset();
        block.max_timestamp = block.max_timestamp.max(header.max_timestamp());
        block.crc_after = header.extend_crc(block.crc_after);
    }

    pub fn end_position(&self) -> u64 {
        self.position + self.len
    }
}

/// Writes and syncs the entries from number `first` on.
pub fn write(index: &Arc<Handle>, first: usize, blocks: &[Block]) -> Result<(), DiskError> {
    let mut bytes = Vec::with_capacity(blocks.len() * ENTRY_BYTES);
    for (block, number) in blocks.iter().zip(first..) {
        let start = bytes.len();
        bytes.put_u64(block.position);
        bytes.put_u64(block.len);
        bytes.put_i64(block.end.0);
        bytes.put_i64(block.max_timestamp.0);
        bytes.put_u32(block.crc_before);
        bytes.put_u32(block.crc_after);
        bytes.put_u32(checksum(number, &bytes[start..]));
    }
    let file = index.open_or_create()?;
    file.write_at(&bytes, &[], (first * ENTRY_BYTES) as u64).doing("write", index.path())?;
    file.sync().syncing(index.path())
}

/// Reads one entry. None means that the index has to be made again.
pub fn read(index: &Arc<Handle>, number: usize) -> Result<Option<Block>, LogError> {
    let mut entry = [0; ENTRY_BYTES];
    match index.read(&mut entry, (number * ENTRY_BYTES) as u64) {
        Err(LogError::Damaged(_)) => return Ok(None),
        other => other?,
    }
    let expected = checksum(number, &entry[..ENTRY_BYTES - 4]);
    let mut fields = &entry[..];
    let block = Block {
        position: fields.get_u64(),
        len: fields.get_u64(),
        end: Offset(fields.get_i64()),
        max_timestamp: Timestamp(fields.get_i64()),
        crc_before: fields.get_u32(),
        crc_after: fields.get_u32(),
    };
    Ok((fields.get_u32() == expected).then_some(block))
}

fn checksum(number: usize, fields: &[u8]) -> u32 {
    crc32c::crc32c_append(number as u32, fields)
}
