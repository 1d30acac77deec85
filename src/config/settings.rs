//! The sections of the config file and their defaults. `reference.rs` says what each key means.

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

use super::flow::FlowConfig;
use super::reload::Texts;
use super::transactions::TransactionsConfig;
use super::{
    AdminConfig, FanoutConfig, ForwardConfig, Mechanism, PeerConfig, RouterConfig, SecurityConfig,
    ServerTls, SiteConfig, TopicOverrides, security, value,
};
use crate::types::{Address, InstanceId};

/// The most partitions in one topic.
pub const MAX_PARTITIONS: i32 = 10_000;
pub(super) const MIB: usize = 1024 * 1024;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "sections")]
pub struct Config {
    pub site: SiteConfig,
    pub instance: InstanceConfig,
    /// Never empty.
    #[serde(rename = "listener")]
    pub listeners: Vec<ListenerConfig>,
    pub peer: PeerConfig,
    pub admin: AdminConfig,
    pub storage: StorageConfig,
    pub topics: TopicsConfig,
    pub groups: GroupsConfig,
    pub security: SecurityConfig,
    pub transactions: TransactionsConfig,
    pub flow: FlowConfig,
    #[serde(rename = "router")]
    pub routers: Vec<RouterConfig>,
    #[serde(rename = "fanout", deserialize_with = "super::fanout::sections")]
    pub fanouts: Vec<FanoutConfig>,
    #[serde(rename = "forward", deserialize_with = "super::forward::sections")]
    pub forwards: Vec<ForwardConfig>,
    pub log: LogConfig,
    /// Where a value was not taken as it was written.
    #[serde(skip)]
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub(super) texts: Texts,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an [instance] section")]
pub struct InstanceConfig {
    #[serde(deserialize_with = "value::instance_id")]
    pub id: InstanceId,
    #[serde(deserialize_with = "value::optional_label")]
    rack: Option<String>,
    pub data_dir: PathBuf,
    #[serde(deserialize_with = "value::number::<_, _, 1, 1024>")]
    pub network_threads: usize,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [[listener]] section")]
pub struct ListenerConfig {
    #[serde(deserialize_with = "value::name")]
    pub name: String,
    pub bind: Address,
    /// `None` advertises the address that each connection arrived on.
    pub advertise: Option<Address>,
    /// The name of one of the routers.
    #[serde(deserialize_with = "value::optional_name")]
    pub router: Option<String>,
    /// Empty asks for no login.
    #[serde(deserialize_with = "security::mechanisms")]
    pub sasl: Vec<Mechanism>,
    pub tls: Option<ServerTls>,
    #[serde(deserialize_with = "value::size")]
    pub max_request_size: usize,
    #[serde(deserialize_with = "value::number::<_, _, 1, 10_000_000>")]
    pub max_connections: usize,
    #[serde(deserialize_with = "value::number::<_, _, 1, 10_000_000>")]
    pub max_connections_per_address: usize,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [storage] section")]
pub struct StorageConfig {
    #[serde(deserialize_with = "value::word")]
    pub sync: SyncMode,
    #[serde(deserialize_with = "value::period")]
    pub sync_interval: Duration,
    #[serde(deserialize_with = "value::period")]
    pub cleanup_interval: Duration,
}

/// When a record counts as stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SyncMode {
    /// Once it is on disk.
    Always,
    /// Once it is written; the disk follows within `sync_interval`.
    Interval,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [topics] section")]
pub struct TopicsConfig {
    #[serde(deserialize_with = "value::boolean")]
    pub auto_create: bool,
    #[serde(deserialize_with = "value::number::<_, _, 1, { MAX_PARTITIONS as i64 }>")]
    pub partitions: i32,
    #[serde(deserialize_with = "value::number::<_, _, 1, { i16::MAX as i64 }>")]
    pub replicas: i16,
    pub config: TopicOverrides,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [groups] section")]
pub struct GroupsConfig {
    #[serde(deserialize_with = "value::word")]
    pub classic_assignment: ClassicAssignment,
    #[serde(deserialize_with = "value::duration")]
    pub locality_delay: Duration,
    #[serde(deserialize_with = "value::duration")]
    pub initial_rebalance_delay: Duration,
    #[serde(deserialize_with = "value::period")]
    pub offset_retention: Duration,
    #[serde(deserialize_with = "value::period")]
    pub min_session_timeout: Duration,
    #[serde(deserialize_with = "value::period")]
    pub max_session_timeout: Duration,
    #[serde(deserialize_with = "value::period")]
    pub consumer_heartbeat_interval: Duration,
    #[serde(deserialize_with = "value::period")]
    pub consumer_session_timeout: Duration,
}

/// When the site's assignor takes the place of a classic group's leader.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ClassicAssignment {
    /// When the site has several racks, and some member has a home.
    Auto,
    Always,
    Never,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [log] section")]
pub struct LogConfig {
    #[serde(deserialize_with = "value::boolean")]
    pub main: bool,
    #[serde(deserialize_with = "value::boolean")]
    pub subscriptions: bool,
    #[serde(deserialize_with = "value::boolean")]
    pub messages: bool,
    #[serde(deserialize_with = "value::word")]
    pub format: LogFormat,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogFormat {
    Text,
    Json,
}

impl InstanceConfig {
    pub fn rack(&self) -> String {
        self.rack.clone().unwrap_or_else(|| self.id.to_string())
    }
}

impl ListenerConfig {
    /// Whether its clients have names.
    pub fn authenticates(&self) -> bool {
        !self.sasl.is_empty() || self.tls.as_ref().is_some_and(|tls| tls.client_ca.is_some())
    }
}

pub(super) fn loopback(port: u16) -> Address {
    Address { host: "127.0.0.1".into(), port }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            site: SiteConfig::default(),
            instance: InstanceConfig::default(),
            listeners: vec![ListenerConfig::default()],
            peer: PeerConfig::default(),
            admin: AdminConfig::default(),
            storage: StorageConfig::default(),
            topics: TopicsConfig::default(),
            groups: GroupsConfig::default(),
            security: SecurityConfig::default(),
            transactions: TransactionsConfig::default(),
            flow: FlowConfig::default(),
            routers: Vec::new(),
            fanouts: Vec::new(),
            forwards: Vec::new(),
            log: LogConfig::default(),
            warnings: Vec::new(),
            texts: Texts::default(),
        }
    }
}

impl Default for InstanceConfig {
    fn default() -> Self {
        // One core is left to the syncing threads, which every acknowledgement waits for.
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let network_threads = (cores - 1).max(1);
        Self { id: InstanceId(1), rack: None, data_dir: "./data".into(), network_threads }
    }
}

impl Default for ListenerConfig {
    fn default() -> Self {
        Self {
            name: "clients".into(),
            bind: loopback(9092),
            advertise: None,
            router: None,
            sasl: Vec::new(),
            tls: None,
            max_request_size: 100 * MIB,
            max_connections: 50_000,
            max_connections_per_address: 10_000,
        }
    }
}

impl Default for StorageConfig {
    fn default() -> Self {
        Self {
            sync: SyncMode::Always,
            sync_interval: Duration::from_secs(1),
            cleanup_interval: Duration::from_secs(30),
        }
    }
}

impl Default for TopicsConfig {
    fn default() -> Self {
        Self { auto_create: true, partitions: 1, replicas: 3, config: TopicOverrides::new() }
    }
}

impl Default for GroupsConfig {
    fn default() -> Self {
        Self {
            classic_assignment: ClassicAssignment::Auto,
            locality_delay: Duration::from_secs(30),
            initial_rebalance_delay: Duration::ZERO,
            offset_retention: Duration::from_hours(7 * 24),
            consumer_heartbeat_interval: Duration::from_secs(5),
            consumer_session_timeout: Duration::from_secs(45),
            min_session_timeout: Duration::from_secs(6),
            max_session_timeout: Duration::from_mins(30),
        }
    }
}

impl Default for LogConfig {
    fn default() -> Self {
        Self { main: true, subscriptions: false, messages: false, format: LogFormat::Text }
    }
}
