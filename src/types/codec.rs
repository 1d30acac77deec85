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

/// How hard the codecs that have levels compress.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Levels {
    pub gzip: u32,
    pub zstd: i32,
}

impl Levels {
    /// The defaults of zlib and zstd, and so of Kafka.
    pub const USUAL: Self = Self { gzip: 6, zstd: 3 };

    pub fn is_slow_for(self, codec: Codec) -> bool {
        match codec {
            Codec::Gzip => self.gzip > Self::USUAL.gzip,
            Codec::Zstd => self.zstd > Self::USUAL.zstd,
            Codec::None | Codec::Snappy | Codec::Lz4 => false,
        }
    }
}
