//! How much groups may hold. `docs/groups.md` says what a client meets at each limit.
//!
//! Bytes are counted as the lengths of what clients sent plus a fixed cost for each entry. A limit
//! refuses only growth, so the groups of a full shard carry on.

const MIB: usize = 1 << 20;

/// The longest string that stored records, and responses of older versions, can carry.
pub const NAME_BYTES: usize = i16::MAX as usize;
/// Kafka's `offset.metadata.max.bytes`, which despite its name counts UTF-16 units.
pub const OFFSET_METADATA_CHARS: usize = 4096;
/// Members of one group, pending ones included.
pub const GROUP_MEMBERS: usize = 10_000;
/// The different regexes of one group.
pub const GROUP_PATTERNS: usize = 256;
/// One regex as it is compiled, and again its cache.
pub const COMPILED_REGEX_BYTES: usize = MIB / 4;
/// The members of one group, with their offers and assignments. This also bounds its record.
pub const MEMBERSHIP_BYTES: usize = 16 * MIB;
pub const COMMIT_BYTES: usize = 8 * MIB;
pub const SHARD_GROUPS: usize = 10_000;
pub const SHARD_BYTES: usize = 32 * MIB;
/// What a full shard still takes of pending offsets that will replace others.
pub const PENDING_HEADROOM: usize = COMMIT_BYTES;

pub const GROUP_COST: usize = 1024;
pub const MEMBER_COST: usize = 256;
/// An offer, a pending member or an offset.
pub const ENTRY_COST: usize = 96;
/// A topic in a member's subscription, or among a regex's matches.
pub const TOPIC_COST: usize = 32;
/// A partition in a target, and in a share.
pub const PARTITION_COST: usize = 64;
