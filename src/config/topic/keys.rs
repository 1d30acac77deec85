//! The table of topic configs: all that Apache Kafka 4.1 describes, with its types, defaults and
//! limits. Tools set and read these by name, so even those that mean nothing here are kept.

use std::borrow::Cow;

use super::rule::Rule::{self, Any, AtLeast, Between, GzipLevel, OneOf, Ratio, Replicas};
use Kind::{Boolean, Double, Int, List, Long, Text};

/// One topic config.
#[derive(Debug)]
pub struct TopicKey {
    pub name: &'static str,
    pub kind: Kind,
    pub default: &'static str,
    /// The broker config that gives this one its default in Kafka.
    pub synonym: Option<&'static str>,
    pub doc: &'static str,
    pub support: Support,
    pub(super) rule: Rule,
}

/// The type of a value, as DescribeConfigs reports it (KIP-569).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Boolean = 1,
    Text = 2,
    Int = 3,
    Long = 5,
    Double = 6,
    List = 7,
}

/// What setting a config does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Support {
    Honoured,
    /// Checked, stored and described, but it tunes something that Sluicegate does not have.
    NoMeaning,
    /// It asks for a missing feature, so only the default is accepted.
    Refused,
}

impl Kind {
    pub fn code(self) -> i8 {
        self as i8
    }
}

impl TopicKey {
    pub fn find(name: &str) -> Option<&'static Self> {
        TOPIC_KEYS.iter().find(|key| key.name == name)
    }

    /// The default for a topic that has this many replicas.
    pub fn default_with(&self, replicas: usize) -> Cow<'static, str> {
        match self.default {
            MAJORITY => super::majority(replicas).to_string().into(),
            fixed => fixed.into(),
        }
    }

    const fn synonym(self, name: &'static str) -> Self {
        Self { synonym: Some(name), ..self }
    }

    const fn honoured(self, doc: &'static str) -> Self {
        Self { support: Support::Honoured, doc, ..self }
    }

    const fn no_meaning(self, doc: &'static str) -> Self {
        Self { support: Support::NoMeaning, doc, ..self }
    }

    const fn refused(self, doc: &'static str) -> Self {
        Self { support: Support::Refused, doc, ..self }
    }
}

const fn key(name: &'static str, kind: Kind, default: &'static str, rule: Rule) -> TopicKey {
    TopicKey { name, kind, default, rule, synonym: None, doc: "", support: Support::Honoured }
}

/// A default that depends on the topic.
const MAJORITY: &str = "a majority";
const NEVER: &str = "9223372036854775807";
const CODECS: &[&str] = &["uncompressed", "zstd", "lz4", "snappy", "gzip", "producer"];
const FLUSH: &str =
    "Any other value syncs each batch before it commits, whatever `storage.sync` is.";
const NO_THROTTLE: &str =
    "A throttle applies to every replica that a move is adding, and no other.";
const NO_TIERS: &str = "There is no remote storage.";

/// Sorted by name.
pub static TOPIC_KEYS: &[TopicKey] = &[
    key("cleanup.policy", List, "delete", OneOf(&["compact", "delete"]))
        .synonym("log.cleanup.policy")
        .honoured("`delete` applies retention; `compact` keeps each key's last record; or both."),
    key("compression.gzip.level", Int, "-1", GzipLevel).synonym("compression.gzip.level").honoured(
        "The level at which `compression.type=gzip` compresses a batch of another codec.",
    ),
    key("compression.lz4.level", Int, "9", Between(1, 17))
        .synonym("compression.lz4.level")
        .no_meaning("The server's lz4 has one level."),
    key("compression.type", Text, "producer", OneOf(CODECS))
        .synonym("compression.type")
        .honoured("The codec of stored batches. `producer` keeps each as it arrived, at no cost."),
    key("compression.zstd.level", Int, "3", Between(-131_072, 22))
        .synonym("compression.zstd.level")
        .honoured("The same for zstd. Levels above 19 count as 19, which bounds the memory."),
    key("delete.retention.ms", Long, "86400000", AtLeast(0))
        .synonym("log.cleaner.delete.retention.ms")
        .honoured("How long compaction keeps a tombstone or a spent transaction marker."),
    key("file.delete.delay.ms", Long, "60000", AtLeast(0))
        .synonym("log.segment.delete.delay.ms")
        .no_meaning("A segment is removed at once; a read in progress keeps its file open."),
    key("flush.messages", Long, NEVER, AtLeast(1))
        .synonym("log.flush.interval.messages")
        .honoured(FLUSH),
    key("flush.ms", Long, NEVER, AtLeast(0)).synonym("log.flush.interval.ms").honoured(FLUSH),
    key("follower.replication.throttled.replicas", List, "", Replicas).no_meaning(NO_THROTTLE),
    key("index.interval.bytes", Int, "4096", AtLeast(0))
        .synonym("log.index.interval.bytes")
        .no_meaning("The spacing of index entries is fixed."),
    key("leader.replication.throttled.replicas", List, "", Replicas).no_meaning(NO_THROTTLE),
    key("local.retention.bytes", Long, "-2", AtLeast(-2))
        .synonym("log.local.retention.bytes")
        .no_meaning(NO_TIERS),
    key("local.retention.ms", Long, "-2", AtLeast(-2))
        .synonym("log.local.retention.ms")
        .no_meaning(NO_TIERS),
    key("max.compaction.lag.ms", Long, NEVER, AtLeast(1))
        .synonym("log.cleaner.max.compaction.lag.ms")
        .honoured("The age at which a record is compacted whatever the dirty ratio."),
    key("max.message.bytes", Int, "1048588", AtLeast(0))
        .synonym("message.max.bytes")
        .honoured("The largest batch that a producer may send, after compression."),
    key("message.timestamp.after.max.ms", Long, "3600000", AtLeast(0))
        .synonym("log.message.timestamp.after.max.ms")
        .honoured("How far a producer's timestamp may be ahead of the server's clock."),
    key("message.timestamp.before.max.ms", Long, NEVER, AtLeast(0))
        .synonym("log.message.timestamp.before.max.ms")
        .honoured("How far a producer's timestamp may be behind the server's clock."),
    key("message.timestamp.type", Text, "CreateTime", OneOf(&["CreateTime", "LogAppendTime"]))
        .synonym("log.message.timestamp.type")
        .honoured("Whether records carry the producer's time or the time of their append."),
    key("min.cleanable.dirty.ratio", Double, "0.5", Ratio)
        .synonym("log.cleaner.min.cleanable.ratio")
        .honoured("The share of a log that must be uncompacted before compaction runs."),
    key("min.compaction.lag.ms", Long, "0", AtLeast(0))
        .synonym("log.cleaner.min.compaction.lag.ms")
        .honoured("How long a record is safe from compaction."),
    key("min.insync.replicas", Int, MAJORITY, AtLeast(1)).synonym("min.insync.replicas").honoured(
        "The fewest in-sync replicas with which `acks=all` is accepted and records commit.",
    ),
    key("preallocate", Boolean, "false", Any)
        .synonym("log.preallocate")
        .no_meaning("Segments grow as they are written."),
    key("remote.log.copy.disable", Boolean, "false", Any).no_meaning(NO_TIERS),
    key("remote.log.delete.on.disable", Boolean, "false", Any).no_meaning(NO_TIERS),
    key("remote.storage.enable", Boolean, "false", Any).refused(NO_TIERS),
    key("retention.bytes", Long, "-1", Any)
        .synonym("log.retention.bytes")
        .honoured("The size of a partition above which old segments are deleted; -1 is no limit."),
    key("retention.ms", Long, "604800000", AtLeast(-1))
        .synonym("log.retention.ms")
        .honoured("The age at which a segment is deleted; -1 is never."),
    key("segment.bytes", Int, "1073741824", AtLeast(1_048_576))
        .synonym("log.segment.bytes")
        .honoured("The size at which a new segment starts."),
    key("segment.index.bytes", Int, "10485760", AtLeast(4))
        .synonym("log.index.size.max.bytes")
        .no_meaning("An index grows with its segment."),
    key("segment.jitter.ms", Long, "0", AtLeast(0)).synonym("log.roll.jitter.ms").honoured(
        "The most by which each segment cuts `segment.ms` short, to spread new ones out.",
    ),
    key("segment.ms", Long, "604800000", AtLeast(1))
        .synonym("log.roll.ms")
        .honoured("The age at which a new segment starts."),
    key("unclean.leader.election.enable", Boolean, "false", Any)
        .synonym("unclean.leader.election.enable")
        .honoured("Whether a replica that lacks records becomes the owner when no other is left."),
];
