//! Topic configs, under Kafka's names. They are stored and described as text, and resolved into a
//! [`TopicConfig`] for the code that acts on them.

mod keys;
mod rule;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

#[cfg(test)]
pub use keys::Support;
pub use keys::{Kind, TOPIC_KEYS, TopicKey};

use crate::types::{Codec, Levels};

/// The configs that someone has set, by name.
pub type TopicOverrides = BTreeMap<String, String>;

const MIN_IN_SYNC: &str = "min.insync.replicas";

/// zstd's "ultra" levels above this take hundreds of MiB for one large batch.
const MAX_ZSTD_LEVEL: i32 = 19;

/// The configs that Sluicegate honours.
#[derive(Clone, Debug, PartialEq)]
pub struct TopicConfig {
    /// Whether retention applies.
    pub delete: bool,
    pub compact: bool,
    pub retention: Option<Duration>,
    pub retention_bytes: Option<u64>,
    pub segment_bytes: u64,
    pub segment_age: Duration,
    pub segment_jitter: Duration,
    /// Whether a record must be synced before it commits, even on an instance that does not wait.
    pub sync_always: bool,
    pub max_message_bytes: usize,
    pub log_append_time: bool,
    pub timestamp_before_max: Duration,
    pub timestamp_after_max: Duration,
    /// `None` keeps the producer's.
    pub codec: Option<Codec>,
    pub levels: Levels,
    pub delete_retention: Duration,
    pub min_compaction_lag: Duration,
    pub max_compaction_lag: Duration,
    pub min_dirty_ratio: f64,
    /// `None` is a majority of the replicas.
    pub min_in_sync: Option<usize>,
    pub unclean_election: bool,
}

/// Its text is the message for clients.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum TopicConfigError {
    #[error("Unknown topic config name: {}", .0.escape_debug())]
    Unknown(String),
    #[error("Invalid value {} for configuration {name}: {reason}", value.escape_debug())]
    Invalid { name: &'static str, value: String, reason: String },
    #[error(
        "conflict topic config setting min.compaction.lag.ms ({min}) > max.compaction.lag.ms ({max})"
    )]
    CompactionLags { min: u128, max: u128 },
}

impl TopicConfig {
    /// Applies `layers` over Kafka's defaults; later ones win. Every entry must be valid, even one
    /// that a later layer hides.
    pub fn resolve(layers: &[&TopicOverrides]) -> Result<Self, TopicConfigError> {
        for (name, value) in layers.iter().copied().flatten() {
            Self::check(name, value)?;
        }
        let config = Checked(layers).config();
        let (min, max) = (config.min_compaction_lag, config.max_compaction_lag);
        if min > max {
            let (min, max) = (min.as_millis(), max.as_millis());
            return Err(TopicConfigError::CompactionLags { min, max });
        }
        Ok(config)
    }

    /// One entry, on its own.
    pub fn check(name: &str, value: &str) -> Result<(), TopicConfigError> {
        let key = TopicKey::find(name).ok_or_else(|| TopicConfigError::Unknown(excerpt(name)))?;
        key.check(value.trim()).map_err(|reason| TopicConfigError::Invalid {
            name: key.name,
            value: excerpt(value),
            reason,
        })
    }

    /// How many of this many replicas must be in sync for a commit.
    pub fn min_in_sync(&self, replicas: usize) -> usize {
        self.min_in_sync.unwrap_or(majority(replicas)).min(replicas)
    }
}

impl Default for TopicConfig {
    fn default() -> Self {
        Checked(&[]).config()
    }
}

fn majority(replicas: usize) -> usize {
    replicas / 2 + 1
}

/// Keeps a message that quotes a client's text within the wire's limit on strings.
fn excerpt(text: &str) -> String {
    text.chars().take(256).collect()
}

/// Layers whose every entry has passed its key's check.
struct Checked<'a>(&'a [&'a TopicOverrides]);

impl Checked<'_> {
    fn config(&self) -> TopicConfig {
        let has_policy = |word| rule::items(self.text("cleanup.policy")).any(|item| item == word);
        TopicConfig {
            delete: has_policy("delete"),
            compact: has_policy("compact"),
            retention: self.limit("retention.ms").map(Duration::from_millis),
            retention_bytes: self.limit("retention.bytes"),
            segment_bytes: self.size("segment.bytes") as u64,
            segment_age: self.duration("segment.ms"),
            segment_jitter: self.duration("segment.jitter.ms"),
            sync_always: ["flush.messages", "flush.ms"]
                .iter()
                .any(|name| self.number::<i64>(name) < i64::MAX),
            max_message_bytes: self.size("max.message.bytes"),
            log_append_time: self.text("message.timestamp.type") == "LogAppendTime",
            timestamp_before_max: self.duration("message.timestamp.before.max.ms"),
            timestamp_after_max: self.duration("message.timestamp.after.max.ms"),
            codec: self.codec(),
            levels: Levels {
                gzip: self
                    .limit("compression.gzip.level")
                    .map_or(Levels::USUAL.gzip, |it| it as u32),
                zstd: self.number::<i32>("compression.zstd.level").min(MAX_ZSTD_LEVEL),
            },
            delete_retention: self.duration("delete.retention.ms"),
            min_compaction_lag: self.duration("min.compaction.lag.ms"),
            max_compaction_lag: self.duration("max.compaction.lag.ms"),
            min_dirty_ratio: self.number("min.cleanable.dirty.ratio"),
            min_in_sync: self.is_set(MIN_IN_SYNC).then(|| self.size(MIN_IN_SYNC)),
            unclean_election: self
                .text("unclean.leader.election.enable")
                .eq_ignore_ascii_case("true"),
        }
    }

    fn codec(&self) -> Option<Codec> {
        match self.text("compression.type") {
            "uncompressed" => Some(Codec::None),
            "gzip" => Some(Codec::Gzip),
            "snappy" => Some(Codec::Snappy),
            "lz4" => Some(Codec::Lz4),
            "zstd" => Some(Codec::Zstd),
            _ => None,
        }
    }

    fn is_set(&self, name: &str) -> bool {
        self.0.iter().any(|layer| layer.contains_key(name))
    }

    fn text(&self, name: &str) -> &str {
        match self.0.iter().rev().find_map(|layer| layer.get(name)) {
            Some(value) => value.trim(),
            None => TopicKey::find(name).expect("an honoured config is in the table").default,
        }
    }

    fn number<T: FromStr>(&self, name: &str) -> T {
        self.text(name).parse().unwrap_or_else(|_| panic!("{name} was checked"))
    }

    /// A negative number means no limit.
    fn limit(&self, name: &str) -> Option<u64> {
        self.number::<i64>(name).try_into().ok()
    }

    fn size(&self, name: &str) -> usize {
        self.number::<i32>(name).unsigned_abs() as usize
    }

    fn duration(&self, name: &str) -> Duration {
        Duration::from_millis(self.number::<i64>(name).unsigned_abs())
    }
}
