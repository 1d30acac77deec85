//! Reads an LZ4 frame, accepting what Apache Kafka accepts.
//!
//! The reference library decodes the blocks, as it does for Kafka. Its own frame reader takes frames
//! that Kafka's consumers refuse, and needs buffers of its own for every batch.

use lz4::block::decompress_to_buffer;
use twox_hash::XxHash32;

use super::batch::BatchError;

const MAGIC: &[u8] = &[0x04, 0x22, 0x4d, 0x18];

// The bits of the flag byte. Kafka needs version 1 and independent blocks, and has no dictionaries.
const REQUIRED_MASK: u8 = 0b1110_0011;
const REQUIRED: u8 = 0b0110_0000;
const BLOCK_CHECKSUMS: u8 = 0x10;
const CONTENT_SIZE: u8 = 0x08;
const CONTENT_CHECKSUM: u8 = 0x04;

/// Marks a block's length when the block is not compressed.
const STORED: u32 = 1 << 31;

/// Decompresses to the front of `out`, which only ever grows, and gives the length.
pub fn inflate(body: &[u8], out: &mut Vec<u8>, limit: usize) -> Result<usize, BatchError> {
    let mut frame = Frame::open(body).ok_or(BatchError::Undecompressable)?;
    let mut len = 0;
    while let Some((block, stored)) = frame.next_block().ok_or(BatchError::Undecompressable)? {
        // LZ4 cannot shrink anything more than 255 times.
        let most = frame.max_block.min(block.len() * 255);
        let end = limit.min(len + most);
        out.resize(end.max(out.len()), 0);
        let room = &mut out[len..end];
        len += match stored {
            true => {
                room.get_mut(..block.len())
                    .ok_or(BatchError::InflatesTooFar)?
                    .copy_from_slice(block);
                block.len()
            }
            // It does not tell a lack of room from bad bytes.
            false => decompress_to_buffer(block, Some(room.len() as i32), room).map_err(|_| {
                if end == limit { BatchError::InflatesTooFar } else { BatchError::Undecompressable }
            })?,
        };
    }
    Ok(len)
}

/// Each method gives None if the frame is malformed.
struct Frame<'a> {
    rest: &'a [u8],
    flags: u8,
    max_block: usize,
}

impl<'a> Frame<'a> {
    fn open(body: &'a [u8]) -> Option<Self> {
        let mut rest = body.strip_prefix(MAGIC)?;
        let &[flags, sizes] = rest.first_chunk()?;
        let descriptor = rest.split_off(..if flags & CONTENT_SIZE == 0 { 2 } else { 10 })?;
        let checksum = *rest.split_off_first()?;
        let sound = flags & REQUIRED_MASK == REQUIRED
            && matches!(sizes, 0x40 | 0x50 | 0x60 | 0x70)
            && checksum == (XxHash32::oneshot(0, descriptor) >> 8) as u8;
        sound.then(|| Self { rest, flags, max_block: 1 << (8 + 2 * (sizes >> 4)) })
    }

    /// The next block and whether it is stored as it is, or nothing at the end mark.
    fn next_block(&mut self) -> Option<Option<(&'a [u8], bool)>> {
        let word = self.word()?;
        let len = (word & !STORED) as usize;
        if len == 0 {
            // Like Kafka, this leaves the content's checksum to the batch's own.
            return (self.flags & CONTENT_CHECKSUM == 0 || self.word().is_some()).then_some(None);
        }
        let block = self.rest.split_off(..len).filter(|_| len <= self.max_block)?;
        let sound =
            self.flags & BLOCK_CHECKSUMS == 0 || self.word()? == XxHash32::oneshot(0, block);
        sound.then_some(Some((block, word & STORED != 0)))
    }

    fn word(&mut self) -> Option<u32> {
        Some(u32::from_le_bytes(self.rest.split_off(..4)?.try_into().ok()?))
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use lz4_flex::frame::{BlockMode, BlockSize, FrameEncoder, FrameInfo};

    use super::*;

    fn round_trip(info: FrameInfo, plain: &[u8], flip: Option<usize>) -> Result<bool, BatchError> {
        let mut encoder = FrameEncoder::with_frame_info(info, Vec::new());
        encoder.write_all(plain).unwrap();
        let mut frame = encoder.finish().unwrap();
        flip.into_iter().for_each(|at| frame[at] ^= 1);
        let mut out = vec![9; 1000];
        inflate(&frame, &mut out, plain.len()).map(|len| out[..len] == *plain)
    }

    #[test]
    fn every_option_that_kafka_reads_is_read() {
        let mut plain = vec![0; 300_000];
        fastrand::Rng::with_seed(1).fill(&mut plain[100_000..250_000]);
        for options in 0..16 {
            let info = FrameInfo::new()
                .block_size(if options & 1 == 0 { BlockSize::Max64KB } else { BlockSize::Max4MB })
                .block_checksums(options & 2 != 0)
                .content_checksum(options & 4 != 0)
                .content_size((options & 8 != 0).then_some(plain.len() as u64));
            assert_eq!(round_trip(info, &plain, None), Ok(true), "{options}");
        }
    }

    #[test]
    fn what_kafkas_consumers_could_not_read_is_refused() {
        let (plain, refused) = (b"some records", Err(BatchError::Undecompressable));
        assert_eq!(
            round_trip(FrameInfo::new().block_mode(BlockMode::Linked), plain, None),
            refused
        );
        assert_eq!(round_trip(FrameInfo::new(), plain, Some(6)), refused);
        assert_eq!(round_trip(FrameInfo::new().block_checksums(true), plain, Some(12)), refused);
    }
}
