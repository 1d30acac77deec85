//! How a batch's records are compressed.

/// The compression of a batch, in the order of Kafka's codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    None,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}
