//! Typed settings: the config file with its overrides, and topic configs.
//!
//! A [`Config`] that was parsed or loaded is valid as a whole, so no other layer checks it again.

mod admin;
mod connection;
mod document;
mod error;
mod fanout;
mod flow;
#[cfg(test)]
mod flow_tests;
mod forward;
mod load;
mod pattern;
#[cfg(test)]
mod reference;
mod reload;
mod router;
#[cfg(test)]
mod router_tests;
mod rules;
mod secret;
mod security;
#[cfg(test)]
mod security_tests;
mod settings;
mod site;
#[cfg(test)]
mod site_tests;
#[cfg(test)]
mod tests;
mod tls;
mod topic;
mod transactions;
mod validate;
mod value;

pub use admin::AdminConfig;
pub use connection::{ConnectionConfig, LoginConfig};
pub use error::ConfigError;
pub use fanout::{FanoutConfig, LinkConfig};
pub use flow::{Backpressure, Overflow, QueueRule, Subscribers};
pub use forward::{Delivery, ForwardConfig, Start};
pub use load::{Override, Source, read_text};
pub use pattern::Pattern;
pub use router::{
    CacheConfig, KeyType, MAX_TARGETS, Policy, PoolConfig, Relayer, RemotePool, RouterConfig,
    Targets,
};
pub use rules::{Dialling, Lack, Rules};
pub use secret::Secret;
pub use security::{KeySource, Mechanism, OAuthConfig, SecurityConfig};
pub use settings::{
    ClassicAssignment, Config, GroupsConfig, ListenerConfig, LogConfig, LogFormat, MAX_PARTITIONS,
    SyncMode, TopicsConfig,
};
pub use site::{EtcdUrl, PeerConfig, SiteConfig};
pub use tls::{ClientTls, PeerTls, ServerTls};
pub use topic::{Kind, TOPIC_KEYS, TopicConfig, TopicConfigError, TopicKey, TopicOverrides};
pub use transactions::TransactionsConfig;
