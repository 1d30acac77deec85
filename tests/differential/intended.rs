//! Where Sluicegate means to differ from Apache Kafka. `docs/compatibility.md` lists the same.

use regex::Regex;

use crate::compare::Differences;

pub struct Intended {
    pub name: &'static str,
    pub reason: &'static str,
    /// Regexes over the whole of `scenario / case / Request | path | Kafka's value | ours`, in
    /// which ` | ` is literal. Each must match something.
    patterns: &'static [&'static str],
}

pub const INTENDED: &[Intended] = &[
    Intended {
        name: "Fewer requests and features",
        reason: "It advertises only what works. Share and streams groups, delegation tokens \
                 and KRaft's own requests are absent, as is every feature but \
                 `metadata.version`, `group.version` and `transaction.version`, which are fixed at \
                 4.1's levels.",
        patterns: &[
            r".* / ApiVersions | api_keys\[\d+\] | .* | absent",
            r".* / ApiVersions | \w+_features\[(eligible.*|kraft|share).version\] | .* | absent",
            r".* / ApiVersions | supported_features\[metadata.version\].min_version | 7 | 27",
            r".* / ApiVersions | supported_features\[(group|transaction).version\].min_version | 0 | [12]",
            r".* / ApiVersions | supported_features\[(group|transaction).version\] | absent | .*",
        ],
    },
    Intended {
        name: "Another default assignor",
        reason: "A group of the consumer protocol whose members name no assignor gets \
                 `local-sticky`. Kafka's default is `uniform`.",
        patterns: &[r#"consumers::.* | groups\[g\].assignor_name | "uniform" | "local-sticky""#],
    },
    Intended {
        name: "Quicker handovers",
        reason: "A member that waits for others to give up its partitions is told to send its next \
                 heartbeat within a second. In Kafka it waits a whole interval.",
        patterns: &[
            r"consumers::.* / waits for partitions.* | heartbeat_interval_ms | 5000 | 1000",
        ],
    },
    Intended {
        name: "An assignment is repeated",
        reason: "Heartbeats are answered with the assignment until the member reports owning it. \
                 Kafka sends it once, and librdkafka does not ask again if that answer is lost.",
        patterns: &[r"consumers::two_members / not yet revoked / .* | assignment | None | .*"],
    },
    Intended {
        name: "A commit that lost to an abort is fenced",
        reason: "Under KIP-890's second version, a commit of a transaction that has been aborted, as \
                 by its timeout, gets PRODUCER_FENCED. Kafka 4.1 gives INVALID_TXN_STATE, which \
                 ends a Streams thread, and later releases mend that (KAFKA-20785).",
        patterns: &[r"transactions::end / \d: reversed / EndTxn | error_code | 48 | 90"],
    },
    Intended {
        name: "A new producer waits for the abort",
        reason: "InitProducerId over an open transaction is answered once that is aborted. Kafka \
                 answers CONCURRENT_TRANSACTIONS first, which costs the client a retry.",
        patterns: &[
            r"transactions::take_id / over an open transaction / .* | error_code | 51 | 0",
            r"transactions::take_id / over an open transaction / .* | producer_(id|epoch) | -1 | .*",
        ],
    },
    Intended {
        name: "A producer's time is its own",
        reason: "DescribeProducers gives the time of a producer's last batch, unless a marker has \
                 raised its epoch. Kafka gives any later marker's.",
        patterns: &[r"transactions::operators / aborted / .* | .*\.last_timestamp | <clock> | \d+"],
    },
    Intended {
        name: "Hidden topics stay hidden",
        reason: "DescribeLogDirs leaves out the topics that the caller may not describe.",
        patterns: &[r"access::describe_log_dirs / .* | .*\.topics\[(hidden|own)\] | .* | absent"],
    },
    Intended {
        name: "Always a rack",
        reason: "An instance's rack defaults to its id, because locality is decided by rack. \
                 Kafka's is null until it is set.",
        patterns: &[r#".* | brokers\[\].rack | None | "1""#],
    },
    Intended {
        name: "Auto-created topics serve at once",
        reason: "The Metadata answer that creates a topic already describes it. Kafka answers \
                 UNKNOWN_TOPIC_OR_PARTITION first, which costs the client a retry.",
        patterns: &[
            r"cluster::metadata / topic to create / .* | topics\[new\].error_code | 3 | 0",
            r"cluster::metadata / topic to create / .* | topics\[new\].partitions\[0\] | absent | .*",
            r"cluster::metadata / topic to create / .* | topics\[new\].topic_id | [0-]+ | <id \d+>",
        ],
    },
    Intended {
        name: "No UNKNOWN_SERVER_ERROR",
        reason: "Where bad input makes Kafka throw, Sluicegate names the fault: INVALID_RECORD for \
                 a batch that cannot be read, INVALID_REQUEST for an unknown config operation or an \
                 ACL of any operation, \
                 INVALID_CONFIG for appending to a broker's number, and \
                 INVALID_TOPIC_EXCEPTION for a topic with neither name nor id. In a Fetch, a \
                 negative limit counts as 0 and an unknown isolation level as `read_uncommitted`.",
        patterns: &[
            r"produce::broken_batches / .* | .*\.error_code | -1 | 87",
            r"produce::broken_batches / unknown codec / .* | .*\.log_start_offset | -1 | 0",
            r"configs::alter_incrementally / unknown operation / .* | .*\.error_code | -1 | 42",
            r"access::create_acls / any operation .* | .*\.error_code | -1 | 42",
            r"moves::throttles / append / .* | .*\.error_code | -1 | 40",
            r"cluster::metadata / by neither / .* | topics\[\].error_code | -1 | 17",
            r"cluster::metadata / by neither / .* | (brokers\[\]|\w+_id|error_code) | (absent|None|-1) | .*",
            r"fetch::limits / (partition|request) limit of negative / .*",
            r"fetch::positions / unknown isolation level / .*",
        ],
    },
    Intended {
        name: "Records' lengths are checked",
        reason: "A compressed record whose length is false gets INVALID_RECORD. Kafka stores it, \
                 and leaves the fault for consumers to find.",
        patterns: &[
            r"produce::broken_batches / record (longer|shorter|of negative) .* | .*\.error_code | 0 | 87",
            r"produce::broken_batches / record (longer|shorter|of negative) .* | .*\.base_offset | 0 | -1",
        ],
    },
    Intended {
        name: "Records are numbered in order",
        reason: "A batch whose records' offsets skip is stored renumbered. Kafka stores an \
                 uncompressed one with offsets that overlap the next batch's, and throws on a \
                 compressed one.",
        patterns: &[
            r"produce::oddities / offsets that skip \(None\), stored / .* | .*\.offset_delta | 5 | 1",
            r"produce::oddities / offsets that skip \(Lz4\) / .* | .*\.(error_code|base_offset) | -1 | 0",
            r"produce::oddities / offsets that skip \(Lz4\), stored / .* | \[-1\] | absent | .*",
        ],
    },
    Intended {
        name: "A retry gets its first answer",
        reason: "Under `CreateTime` a duplicate batch's append time is -1, as it was the first \
                 time. Kafka gives the batch's own timestamp.",
        patterns: &[
            r"produce::idempotence / retry .* | .*\.log_append_time_ms | \d+ | -1",
            r"transactions::produce / retried / .* | .*\.log_append_time_ms | \d+ | -1",
            // The uncompressed case before it makes this one a duplicate.
            r"produce::oddities / producer without an epoch \(Lz4\) / .* | .*\.log_append_time_ms | \d+ | -1",
        ],
    },
    Intended {
        name: "Whole batches only",
        reason: "A Fetch ends at the last batch that fits. Kafka fills the limit with the start of \
                 the next one, which clients throw away.",
        patterns: &[
            r#"fetch::limits / .* and a half / .* | .*\.records | b"115 bytes" | b"77 bytes""#,
        ],
    },
    Intended {
        name: "Fetch keeps the request's order",
        reason: "Unknown partitions are answered in their place. Kafka moves them to the end.",
        patterns: &[
            r"fetch::positions / an unknown partition first / .* | responses\[0\].partitions.*",
        ],
    },
    Intended {
        name: "Repeats are answered once",
        reason: "OffsetFetch, AddPartitionsToTxn and DescribeGroups answer once for a partition or \
                 group that is named twice, so a small request cannot ask for a huge answer. Kafka repeats itself.",
        patterns: &[
            r"commits::fetch / a partition twice / .* | .*partitions\[0\]' | .* | absent",
            r"transactions::add_partitions / one partition twice / .* | .*\[0\]' | .* | absent",
            r"groups::one_member / twice / .* | groups\[g\]' | .* | absent",
        ],
    },
    Intended {
        name: "OffsetCommit keeps the request's shape",
        reason: "A topic that is listed twice is answered in two entries. Kafka merges them.",
        patterns: &[
            r"commits::from_outside / good and bad partitions / .* | topics\[t\]' | absent | .*9, error_code: 3.*",
            r"commits::from_outside / good and bad partitions / .* | topics\[t\].partitions\[9\] | .* | absent",
        ],
    },
    Intended {
        name: "Broker configs come from the file",
        reason: "Only those with a counterpart are described, as read-only, and setting one gets \
                 INVALID_REQUEST with its name. The two replication throttle rates can be set, and \
                 are described so; Kafka calls them read-only. There are no cluster-wide dynamic \
                 defaults, such as Kafka's for `min.insync.replicas`, and no broker loggers.",
        patterns: &[
            r"configs::alter(_incrementally)? / broker / .* | responses\[1\].error_code | 0 | 42",
            r"resources::broker_names / .* | results\[1\].configs\[[^\]]+\] | .* | absent",
            r"resources::list / .* | config_resources\[1\]'? | .*resource_type: 8.* | absent",
            r"configs::describe / broker / .* | .*\.read_only | false | true",
            r"moves::throttles / after .* | .*\.read_only | true | false",
            r"configs::describe / all brokers / .* | .*\[min.insync.replicas\] | .* | absent",
            r".* | .*configs\[min.insync.replicas\].config_source | 3 | 5",
        ],
    },
    Intended {
        name: "Only a consumer group's configs",
        reason: "The `share.` and `streams.` group configs are not described, and setting one gets \
                 INVALID_CONFIG with its name. A group's session timeout may be anything that a \
                 classic member may ask for, and its heartbeat interval anything shorter; Kafka \
                 allows 45 to 60 s and 5 to 15 s unless told otherwise.",
        patterns: &[
            r"resources::groups / all / .* | .*configs\[(share|streams)\.[^\]]+\] | .* | absent",
            r"resources::groups / (for share groups|slow heartbeats) / .* | .*\.error_code | (0 | 40|40 | 0)",
        ],
    },
    Intended {
        name: "Features have one level",
        reason: "UpdateFeatures succeeds only for the level in force, and otherwise gets \
                 INVALID_UPDATE_VERSION.",
        patterns: &[
            r"resources::features / another level / .* | error_code | 0 | 95",
            r"resources::features / another level / .* | results\[\] | .* | absent",
        ],
    },
    Intended {
        name: "Every topic config shows its default",
        reason: "The default is always the last synonym. Kafka leaves it out for `retention.ms`, \
                 whose broker default is kept in hours.",
        patterns: &[
            r#"configs::describe / synonyms / .* | .*\[retention.ms\].synonyms | .* | .*"604800000", source: 5\}\]"#,
        ],
    },
];

/// Removes the intended differences, and names those that did not occur, though this was the
/// comparison that has them: that of ACLs, or the other.
pub fn remove_from(differences: &mut Differences, is_of_access: bool) -> Vec<String> {
    let mut gone = Vec::new();
    for intended in INTENDED {
        for pattern in intended.patterns {
            let regex = Regex::new(&format!("^(?:{})$", pattern.replace(" | ", r" \| "))).unwrap();
            let before = differences.len();
            differences.retain(|found, _| {
                !regex.is_match(
                    &[&*found.case, &found.path, &found.kafka, &found.sluicegate].join(" | "),
                )
            });
            if differences.len() == before && pattern.starts_with("access::") == is_of_access {
                gone.push(format!(
                    "the intended difference {:?} no longer occurs as {pattern}",
                    intended.name
                ));
            }
        }
    }
    gone
}
