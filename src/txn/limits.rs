//! How much a shard may hold. `docs/transactions.md` says what a client meets at each limit.
//!
//! A limit refuses only growth, so every transaction that has begun can end.

/// The longest string that a stored key can carry.
pub const ID_BYTES: usize = i16::MAX as usize;
/// The lengths of a shard's ids, and [`ID_COST`] for each.
pub const SHARD_ID_BYTES: usize = 8 << 20;
pub const ID_COST: usize = 256;
/// Each change stores them all again, so this bounds a record and the work of one request.
pub const TRANSACTION_PARTITIONS: usize = 20_000;
pub const SHARD_PARTITIONS: usize = 100_000;
