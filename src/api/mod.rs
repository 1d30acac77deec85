//! The Kafka requests: one file for each, and one [`table`] that lists them.
//!
//! A handler delegates to the layers below and translates. Kafka's message types and error codes
//! go no deeper than this.

mod access;
mod acls;
mod add_offsets_to_txn;
mod add_partitions_to_txn;
mod alter_client_quotas;
mod alter_configs;
mod alter_partition_reassignments;
mod alter_user_scram_credentials;
mod api_versions;
mod brokers;
mod configs;
mod consumer_group_describe;
mod consumer_group_heartbeat;
mod context;
mod create_acls;
mod create_partitions;
mod create_topics;
mod delete_acls;
mod delete_groups;
mod delete_records;
mod delete_topics;
mod describe_acls;
mod describe_client_quotas;
mod describe_cluster;
mod describe_configs;
mod describe_groups;
mod describe_log_dirs;
mod describe_producers;
mod describe_topic_partitions;
mod describe_transactions;
mod describe_user_scram_credentials;
mod elect_leaders;
mod end_txn;
mod failure;
mod fetch;
mod find_coordinator;
mod freshness;
mod gate;
mod groups;
mod heartbeat;
pub mod home_tag;
mod incremental_alter_configs;
mod init_producer_id;
mod join_group;
mod leave_group;
mod list_config_resources;
mod list_groups;
mod list_offsets;
mod list_partition_reassignments;
mod list_transactions;
mod login;
mod metadata;
mod meters;
mod misdirected;
mod offset_commit;
mod offset_delete;
mod offset_fetch;
mod offset_for_leader_epoch;
mod produce;
mod quotas;
mod session;
mod sync_group;
mod table;
mod transactions;
mod txn_offset_commit;
mod update_features;
mod wire;
mod write_txn_markers;

pub use context::Services;
pub use gate::Gate;
pub use offset_fetch::FENCE_TAG;
pub use session::ClientSession;

use self::context::Context;

/// A request that is answered with its response, whatever happens. It has passed its screen.
trait Handler: access::Guarded + Send + 'static {
    /// The request pins its frame, and the frame its share of `flow.memory`. So a handler copies
    /// what it keeps, and drops the request before a wait that the client controls.
    fn handle(self, context: &Context) -> impl Future<Output = Self::Response> + Send;
}
