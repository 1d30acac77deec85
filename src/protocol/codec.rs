//! The four codecs, with a bound on every output.

use std::io::{self, Read, Write};

use super::batch::BatchError;
use super::lz4;
use crate::types::{Codec, Levels};

/// The most that one batch's records may take once decompressed.
pub const MAX_INFLATED: usize = 64 << 20;

/// Java frames snappy as xerial's library does: this, two version numbers, then sized blocks.
/// Other clients send one raw block.
const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\0";
const XERIAL_VERSIONS: &[u8] = &[0, 0, 0, 1, 0, 0, 0, 1];
const XERIAL_BLOCK: usize = 32 << 10;

/// The plain form of `body`: itself, or at most `limit` bytes in `scratch`.
pub(super) fn inflate<'a>(
    codec: Codec,
    body: &'a [u8],
    scratch: &'a mut Vec<u8>,
    limit: usize,
) -> Result<&'a [u8], BatchError> {
    match codec {
        Codec::None => return Ok(body),
        Codec::Gzip => read_bounded(flate2::bufread::MultiGzDecoder::new(body), scratch, limit)?,
        Codec::Snappy => inflate_snappy(body, scratch, limit)?,
        Codec::Lz4 => return lz4::inflate(body, scratch, limit).map(|len| &scratch[..len]),
        Codec::Zstd => {
            let decoder = zstd::Decoder::with_buffer(body).map_err(undecompressable)?;
            read_bounded(decoder, scratch, limit)?;
        }
    }
    Ok(scratch)
}

fn read_bounded(mut decoder: impl Read, out: &mut Vec<u8>, limit: usize) -> Result<(), BatchError> {
    out.clear();
    decoder.by_ref().take(limit as u64).read_to_end(out).map_err(undecompressable)?;
    match decoder.read(&mut [0]).map_err(undecompressable)? {
        0 => Ok(()),
        _ => Err(BatchError::InflatesTooFar),
    }
}

fn inflate_snappy(body: &[u8], out: &mut Vec<u8>, limit: usize) -> Result<(), BatchError> {
    out.clear();
    let Some(mut rest) = body.strip_prefix(XERIAL_MAGIC) else {
        return inflate_snappy_block(body, out, limit);
    };
    rest.split_off(..XERIAL_VERSIONS.len()).ok_or(BatchError::Undecompressable)?;
    while let Some((len, after)) = rest.split_first_chunk() {
        rest = after;
        let block = rest.split_off(..u32::from_be_bytes(*len) as usize);
        inflate_snappy_block(block.ok_or(BatchError::Undecompressable)?, out, limit)?;
    }
    if rest.is_empty() { Ok(()) } else { Err(BatchError::Undecompressable) }
}

fn inflate_snappy_block(block: &[u8], out: &mut Vec<u8>, limit: usize) -> Result<(), BatchError> {
    let start = out.len();
    let len = snap::raw::decompress_len(block).map_err(undecompressable)?;
    if len > limit - start {
        return Err(BatchError::InflatesTooFar);
    }
    out.resize(start + len, 0);
    snap::raw::Decoder::new().decompress(block, &mut out[start..]).map_err(undecompressable)?;
    Ok(())
}

fn undecompressable<E>(_: E) -> BatchError {
    BatchError::Undecompressable
}

/// Compresses records in the form that Apache Kafka writes.
pub(super) fn deflate(codec: Codec, levels: Levels, records: Vec<u8>) -> Vec<u8> {
    try_deflate(codec, levels, records).expect("compressing into memory cannot fail")
}

fn try_deflate(codec: Codec, levels: Levels, records: Vec<u8>) -> io::Result<Vec<u8>> {
    match codec {
        Codec::None => Ok(records),
        Codec::Gzip => {
            let level = flate2::Compression::new(levels.gzip);
            let mut encoder = flate2::write::GzEncoder::new(Vec::new(), level);
            encoder.write_all(&records)?;
            encoder.finish()
        }
        Codec::Snappy => {
            let mut encoder = snap::raw::Encoder::new();
            let mut out = [XERIAL_MAGIC, XERIAL_VERSIONS].concat();
            for chunk in records.chunks(XERIAL_BLOCK) {
                let block = encoder.compress_vec(chunk)?;
                out.extend_from_slice(&(block.len() as u32).to_be_bytes());
                out.extend_from_slice(&block);
            }
            Ok(out)
        }
        Codec::Lz4 => {
            let mut encoder = ::lz4::EncoderBuilder::new()
                .block_size(::lz4::BlockSize::Max64KB)
                .block_mode(::lz4::BlockMode::Independent)
                .block_checksum(::lz4::liblz4::BlockChecksum::NoBlockChecksum)
                .checksum(::lz4::ContentChecksum::NoChecksum)
                .build(Vec::new())?;
            encoder.write_all(&records)?;
            let (frame, ended) = encoder.finish();
            ended.map(|()| frame)
        }
        Codec::Zstd => zstd::bulk::compress(&records, levels.zstd),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_codec_round_trips_up_to_the_limit_and_no_further() {
        let plain: Vec<u8> = (0..100_000u32).map(|n| (n % 251) as u8).collect();
        let raw_snappy = snap::raw::Encoder::new().compress_vec(&plain).unwrap();
        let bodies = [Codec::Gzip, Codec::Snappy, Codec::Lz4, Codec::Zstd]
            .map(|codec| (codec, deflate(codec, Levels::USUAL, plain.clone())));
        let scratch = &mut Vec::new();
        for (codec, body) in bodies.into_iter().chain([(Codec::Snappy, raw_snappy)]) {
            assert!(inflate(codec, &body, scratch, plain.len()).unwrap() == plain, "{codec:?}");
            let tight = inflate(codec, &body, scratch, plain.len() - 1);
            assert_eq!(tight, Err(BatchError::InflatesTooFar), "{codec:?}");
            let cut = inflate(codec, &body[..body.len() / 2], scratch, plain.len());
            assert_eq!(cut, Err(BatchError::Undecompressable), "{codec:?}");
        }
    }
}
