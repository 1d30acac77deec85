//! What each metric means. This gives `/metrics` its help texts and `docs/metrics.md` its table.
//!
//! A name that ends in `_total` is a counter, one in `_seconds` a histogram unless it is a lag, and
//! any other a gauge.

/// Each metric's name, labels and meaning. A label's values are fixed words or names from the
/// config file; only [`super::locality`] and [`super::lag`] have clients' text in them.
#[rustfmt::skip]
const METRICS: &[(&str, &str, &str)] = &[
    ("sluicegate_build_info", "version", "Always 1."),
    ("sluicegate_admin_connections_evicted_total", "", "Admin connections closed to make room for a new one."),
    ("sluicegate_admin_requests_refused_total", "", "Admin requests refused for their token, Host or Origin."),
    ("sluicegate_connections", "listener", "Open client connections."),
    ("sluicegate_connections_faulted_total", "", "Connections closed for a bad frame, a failure under acks=0, stalling, or want of memory."),
    ("sluicegate_connections_refused_total", "listener, reason", "Connections closed because their address had too many, their tls handshake failed, or their login was late."),
    ("sluicegate_logins_total", "listener, outcome", "SASL logins that succeeded or failed, and sessions that expired."),
    ("sluicegate_password_derivations_total", "", "PLAIN passwords that were checked the slow way."),
    ("sluicegate_stored_users", "", "Users with a SCRAM credential in the site's metadata."),
    ("sluicegate_jwks_reads_total", "outcome", "Times that the issuer's keys were read, or that this failed."),
    ("sluicegate_security_files_stale", "key", "1 while a certificate, key or password has changed and cannot be used, so that the earlier one is. Absent until the first change."),
    ("sluicegate_peer_connections_refused_total", "", "Connections to the peer port that failed the handshake, or were closed to make room before they finished it."),
    ("sluicegate_requests_total", "request", "Requests received."),
    ("sluicegate_request_seconds", "request", "The time from a request's start until its answer is ready. That of a Fetch or a JoinGroup includes the wait that it asks for."),
    ("sluicegate_denials_total", "resource, operation", "Times that the ACLs denied what a request asked for. A topic or group that is only left out of a list does not count."),
    ("sluicegate_acls", "", "The site's ACLs."),
    ("sluicegate_produced_bytes_total", "rack", "Bytes of batches taken from producers whose home is in the same rack as this instance, in another, or unknown. A Produce carries no client.rack."),
    ("sluicegate_fetched_bytes_total", "rack", "Bytes of batches given to consumers and links, likewise by their home."),
    ("sluicegate_fetch_sessions", "", "Fetch sessions held."),
    ("sluicegate_flow_memory_bytes", "", "The part of flow.memory in use."),
    ("sluicegate_flow_memory_waits_total", "", "Times that a connection waited for flow.memory."),
    ("sluicegate_flow_refused_batches_total", "cause", "Batches refused for a full queue, the warmup, or a low disk. A retry counts again."),
    ("sluicegate_flow_full_partitions", "", "Partitions owned here that have a full queue under reject_message."),
    ("sluicegate_flow_dropped_offsets_total", "subscriber", "Offsets that a client or a forward was made to skip under drop_update."),
    ("sluicegate_flow_unsubscribed_total", "subscriber", "Times that a group was fenced, or a forward paused, under unsubscribe."),
    ("sluicegate_quota_throttles_total", "request", "Answers that carried a throttle time."),
    ("sluicegate_quota_accounts", "", "Users and client ids whose use of a quota is being remembered."),
    ("sluicegate_storage_free_bytes", "", "What the data directory's disk has free."),
    ("sluicegate_router_decisions_total", "router, outcome", "Connections routed: local, homed by a site pool, redirected, refused for want of a pool, unavailable for want of a healthy target, returned by their own relay, or untrusted for claiming a key."),
    ("sluicegate_router_targets", "router, state", "Targets that are healthy, and unhealthy: down, unchecked or draining."),
    ("sluicegate_router_relayed_requests_total", "router", "Requests sent on to a target."),
    ("sluicegate_router_relay_failures_total", "router", "Connections closed because their relay failed."),
    ("sluicegate_router_cache_keys", "router", "Keys in the cache."),
    ("sluicegate_router_cache_evictions_total", "router", "Keys that lost their target because the cache was full."),
    ("sluicegate_reload_failed", "", "1 if the latest reload failed, or else 0. Absent before the first."),
    ("sluicegate_etcd_connected", "", "1 while this instance is in touch with etcd, or else 0. Absent without site.etcd."),
    ("sluicegate_site_controller", "", "1 if this instance is the controller, or else 0."),
    ("sluicegate_site_instances", "", "The site's instances, stopped ones included."),
    ("sluicegate_site_instances_serving", "", "Those that serve."),
    ("sluicegate_site_partitions_short", "", "The site's partitions that have fewer replicas than their topic wants."),
    ("sluicegate_site_partitions_under_replicated", "", "Those with a replica out of sync, other than one that a move is adding."),
    ("sluicegate_site_partitions_below_min_in_sync", "", "Those that commit nothing, for want of in-sync replicas."),
    ("sluicegate_site_partitions_ownerless", "", "Those with no owner."),
    ("sluicegate_site_partitions_moving", "", "Those with a move under way."),
    ("sluicegate_groups_configured", "", "The site's groups that have configs of their own."),
    ("sluicegate_topics", "", "Topics, internal ones included."),
    ("sluicegate_partitions", "", "Partitions of those topics."),
    ("sluicegate_partitions_offline", "", "Partitions that damage has stopped, as of the last clean-up."),
    ("sluicegate_in_sync_changes_total", "change", "Followers that this instance, as owner, has admitted to an in-sync set or expelled for lag, and times that it resigned for lack of committed records."),
    ("sluicegate_replica_sent_bytes_total", "rack", "Bytes of batches sent to followers, by their rack."),
    ("sluicegate_replica_taken_bytes_total", "rack", "Bytes of batches taken from owners, by their rack."),
    ("sluicegate_replica_truncations_total", "", "Times that a log was cut back to where it parts from its owner's."),
    ("sluicegate_producers_evicted_total", "", "Idempotent producers forgotten because a partition had too many."),
    ("sluicegate_storage_bytes", "", "Bytes in all segments, as of the last clean-up."),
    ("sluicegate_storage_open_files", "", "Segment and index files held open, as of the last clean-up."),
    ("sluicegate_storage_journal_sync_seconds", "", "The time to write and sync one frame of the journal."),
    ("sluicegate_storage_segment_syncs_total", "", "Syncs of segment files."),
    ("sluicegate_storage_checkpoints_total", "", "Checkpoints written."),
    ("sluicegate_storage_compactions_total", "", "Passes of compaction finished."),
    ("sluicegate_storage_errors_total", "", "Reads and writes that failed, as on a full disk."),
    ("sluicegate_storage_damaged_logs_total", "", "Logs found damaged."),
    ("sluicegate_coordinator_failed_appends_total", "", "Failed writes that made a shard of groups or transactions load again."),
    ("sluicegate_groups", "", "Groups that this instance coordinates."),
    ("sluicegate_group_members", "", "Members of those groups."),
    ("sluicegate_group_offsets", "", "Committed offsets that those groups hold."),
    ("sluicegate_group_state_bytes", "", "The size of those groups, as their limits count it."),
    ("sluicegate_group_rebalances_total", "", "Rebalances that ended with an assignment."),
    ("sluicegate_group_members_expired_total", "", "Members removed for missing a timeout."),
    ("sluicegate_group_members_fenced_total", "", "Heartbeats of the consumer protocol refused for their member epoch."),
    ("sluicegate_group_conversions_total", "to", "Groups with members that moved to the `consumer` or the `classic` protocol."),
    ("sluicegate_group_offsets_committed_total", "", "Offsets committed, counted by partition."),
    ("sluicegate_group_offsets_expired_total", "", "Offsets removed by retention."),
    ("sluicegate_group_lag_offsets", "group", "How far a group's committed offsets are behind, summed. Its coordinator reports it."),
    ("sluicegate_group_lag_left_out", "", "Groups missing from that, for an id of over 255 bytes, because no owner of their partitions answered, or to keep within 20,000 series."),
    ("sluicegate_group_local_share", "group", "The part of a group's assigned partitions whose owner is at their member's home, from 0 to 1."),
    ("sluicegate_group_member_home", "group, member, client_id, home, reason", "1 for each member of an assigned group. The reason is client_rack, router, host or none."),
    ("sluicegate_group_locality_left_out", "", "Groups missing from those two, for an id of over 255 bytes, or to keep within 20,000 series."),
    ("sluicegate_group_limit_refusals_total", "request", "Requests refused at a limit on group state."),
    ("sluicegate_transactional_ids", "", "Transactional ids that this instance coordinates."),
    ("sluicegate_transactional_ids_expired_total", "", "Those removed by transactions.id_retention."),
    ("sluicegate_transactions_open", "", "Their transactions that are under way."),
    ("sluicegate_transactions_ending", "", "Those that are decided, and wait for their markers to be committed."),
    ("sluicegate_transactions_decided_total", "outcome", "Transactions committed, aborted by their producer, timed_out, or fenced by a new producer."),
    ("sluicegate_transaction_marker_retries_total", "", "Times that some of a transaction's markers had to be sent again."),
    ("sluicegate_transaction_writes_refused_total", "", "Writes to a partition that their transaction's coordinator would not or could not vouch for."),
    ("sluicegate_transaction_limit_refusals_total", "limit", "Refusals at the limit on ids, on partitions, or on calls to another instance."),
    ("sluicegate_fanout_state", "fanout, state", "1 for the present state: connecting, live, reconnecting, lost or standby."),
    ("sluicegate_fanout_notices", "fanout", "Names of missing topics that wait to be told to the primary."),
    ("sluicegate_fanout_notices_dropped_total", "fanout", "Those dropped at maximum_queue_size or recovery_buffer_size."),
    ("sluicegate_link_state", "link, state", "1 for the present state: following, paused, promoted or standby."),
    ("sluicegate_link_failing", "link", "1 while it has a last error in `link status`."),
    ("sluicegate_link_topics", "link, state", "Selected topics in each [state](links.md#status)."),
    ("sluicegate_link_bytes_total", "link", "Bytes copied."),
    ("sluicegate_link_lag_offsets", "link", "How far this instance's partitions were behind at their last fetch, summed. It stands still while the primary is away."),
    ("sluicegate_link_lag_seconds", "link", "How long ago the furthest behind of them was known to have everything. It grows while the primary is away."),
    ("sluicegate_link_missed_offsets_total", "link", "Offsets that the primary deleted before they were copied."),
    ("sluicegate_forward_state", "forward, state", "1 for the present [state](forwards.md#status)."),
    ("sluicegate_forward_records_total", "forward", "Records that the target has committed."),
    ("sluicegate_forward_bytes_total", "forward", "Bytes of batches sent, repeats included."),
    ("sluicegate_forward_failures_total", "forward", "Times that it had to connect again."),
    ("sluicegate_forward_unsent_total", "forward, reason", "Records left out: for a circle, at max_hops, by skip, or since retention took them first."),
    ("sluicegate_forward_lag_offsets", "forward", "How far this instance's partitions are behind, summed."),
    ("sluicegate_forward_seconds_left", "forward", "About how long it is until retention takes an unsent record; infinite if none is at risk."),
];

/// Prometheus cannot see the first step of a counter that appears with it, and for a rare fault
/// that step is the news.
pub fn start_from_zero() {
    let plain =
        METRICS.iter().filter(|(name, labels, _)| name.ends_with("_total") && labels.is_empty());
    plain.for_each(|(name, ..)| metrics::counter!(*name).increment(0));
    for (name, label, values) in [
        ("sluicegate_flow_refused_batches_total", "cause", &["queue", "warmup", "disk"][..]),
        ("sluicegate_flow_dropped_offsets_total", "subscriber", &["client", "forward"]),
        ("sluicegate_flow_unsubscribed_total", "subscriber", &["group", "forward"]),
    ] {
        values.iter().for_each(|value| metrics::counter!(name, label => *value).increment(0));
    }
}

pub fn describe_all() {
    for &(name, _, meaning) in METRICS {
        if name.ends_with("_total") {
            metrics::describe_counter!(name, meaning);
        } else if name.ends_with("_seconds") && !name.contains("_lag_") {
            metrics::describe_histogram!(name, meaning);
        } else {
            metrics::describe_gauge!(name, meaning);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reference_is_current() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/metrics.md");
        let page = std::fs::read_to_string(path).unwrap();
        let (prose, _) = page.split_once("|---|---|---|\n").unwrap();
        let rows = METRICS
            .iter()
            .map(|(name, labels, what)| format!("| `{name}` | {labels} | {what} |\n"));
        let expected = format!("{prose}|---|---|---|\n{}", rows.collect::<String>());
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(path, expected).unwrap();
        } else {
            assert!(page == expected, "run UPDATE_DOCS=1 cargo test reference");
        }
    }
}
