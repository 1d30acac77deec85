//! Typed settings: the config file with its overrides, and topic configs.
//!
//! A [`Config`] that was parsed or loaded is valid as a whole, so no other layer checks it again.

mod document;
mod error;
mod fanout;
mod load;
#[cfg(test)]
mod reference;
mod settings;
#[cfg(test)]
mod tests;
mod topic;
mod validate;
mod value;

pub use error::ConfigError;
pub use fanout::FanoutConfig;
pub use load::Override;
pub use settings::{
    Config, GroupsConfig, ListenerConfig, LogFormat, MAX_PARTITIONS, SyncMode, TopicsConfig,
};
pub use topic::{
    Kind, Support, TOPIC_KEYS, TopicConfig, TopicConfigError, TopicKey, TopicOverrides,
};
