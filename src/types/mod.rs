//! The words that every layer shares: ids, offsets, epochs and times.

/// Prints a one-field type as its field.
macro_rules! display_inner {
    ($($name:ty),+) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.0.fmt(f)
            }
        }
    )+};
}

mod address;
mod codec;
mod ids;
mod position;
mod rate;
mod seldom;
mod selector;
mod states;
mod task;
mod time;
mod topic_name;

pub use address::Address;
pub use codec::{Codec, Levels};
pub use ids::{
    Author, ClusterId, Incarnation, InstanceId, PartitionIndex, PartitionKey, ProducerId, TopicId,
};
pub use position::{LeaderEpoch, Offset};
pub use rate::Rate;
pub use seldom::Seldom;
pub use selector::Selector;
pub(crate) use states::states;
pub use task::{blocking, finished};
pub use time::Timestamp;
pub use topic_name::{MAX_LENGTH as MAX_TOPIC_NAME, check_topic_name};

/// The topic that holds consumer groups and their offsets.
pub const OFFSETS_TOPIC: &str = "__consumer_offsets";

/// The topic that holds transactional ids and their transactions.
pub const TRANSACTIONS_TOPIC: &str = "__transaction_state";

/// How the groups and transactional ids of forwards begin, on their own site and on their targets.
pub const FORWARD_IDS: &str = "sluicegate-forward.";

/// How the group ends that holds a site's own copy of a forward's positions.
pub const LOCAL_COPY: &str = "+local";

/// The targets of the two logs that `[log]` switches on apart from the main one.
pub const SUBSCRIPTIONS: &str = "subscriptions";
pub const MESSAGES: &str = "messages";

/// Whether a Kafka server keeps its own state in this topic.
pub fn is_internal_topic(name: &str) -> bool {
    matches!(name, OFFSETS_TOPIC | TRANSACTIONS_TOPIC | "__share_group_state")
}
