//! The `[[router]]` sections: where a listener's connections belong.
//!
//! Each pool takes the keys that it has a use for, and any that is left over is refused.

use std::collections::HashSet;
use std::net::IpAddr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use super::connection::with_connection_keys;
use super::{ConnectionConfig, Pattern, value};
use crate::types::Address;

/// The most addresses in a static or DNS pool.
pub const MAX_TARGETS: usize = 256;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Written")]
pub struct RouterConfig {
    pub name: String,
    pub key_type: KeyType,
    pub key_filter: Option<Pattern>,
    pub local_target_filter: Option<Pattern>,
    pub policy: Policy,
    /// Set exactly under [`Policy::ConsistentHashModulo`].
    pub modulo: Option<u64>,
    pub pool: Option<PoolConfig>,
    pub cache: CacheConfig,
    pub trusted_relays: Vec<Relayer>,
}

/// Another gateway, whose word is taken for who its clients are.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Relayer {
    Address(IpAddr),
    User(String),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum KeyType {
    SourceIp,
    #[default]
    ClientId,
    SniHost,
    UserName,
    RoleName,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Policy {
    FirstElement,
    RoundRobin,
    LeastConnections,
    #[default]
    ConsistentHash,
    ConsistentHashModulo,
}

#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "there is one for each router")]
pub enum PoolConfig {
    /// This site's instances.
    Site,
    Remote(RemotePool),
}

/// Other sites, or Apache Kafka.
#[derive(Clone, Debug, PartialEq)]
pub struct RemotePool {
    pub targets: Targets,
    pub check_period: Duration,
    pub quorum_size: usize,
    pub quorum_timeout: Duration,
    pub local_target_enabled: bool,
    pub connection: ConnectionConfig,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Targets {
    /// Never empty, and with no address twice.
    Static(Vec<TargetConfig>),
    Dns(Address),
    /// The primary of the link with this name, for as long as that takes the writes.
    Link(String),
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"a table such as { address = "127.0.0.1:9192" }"#)]
pub struct TargetConfig {
    #[serde(deserialize_with = "reachable")]
    pub address: Address,
    pub filter: Option<Pattern>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table such as { persisted = true }")]
pub struct CacheConfig {
    #[serde(deserialize_with = "value::boolean")]
    pub persisted: bool,
    /// None keeps a key until its room is needed.
    #[serde(deserialize_with = "expiry")]
    pub timeout: Option<Duration>,
    #[serde(deserialize_with = "value::number::<_, _, 1, 1_000_000>")]
    pub size: usize,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum PoolKind {
    Static,
    Dns,
    Site,
    /// It is written as `follow_link`.
    #[serde(skip)]
    Link,
}

with_connection_keys! {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields, expecting = "a [[router]] section")]
    struct Written {
        #[serde(deserialize_with = "value::name")]
        name: String,
        #[serde(default, deserialize_with = "value::word")]
        key_type: KeyType,
        key_filter: Option<Pattern>,
        local_target_filter: Option<Pattern>,
        #[serde(default, deserialize_with = "value::optional_word")]
        pool: Option<PoolKind>,
        #[serde(default, deserialize_with = "value::optional_name")]
        follow_link: Option<String>,
        targets: Option<Vec<TargetConfig>>,
        #[serde(default, deserialize_with = "host")]
        host: Option<Address>,
        #[serde(default, deserialize_with = "value::optional_word")]
        policy: Option<Policy>,
        #[serde(default, deserialize_with = "value::optional_number::<_, _, 1, 1_000_000>")]
        modulo: Option<u64>,
        #[serde(default, deserialize_with = "value::optional_period")]
        check_period: Option<Duration>,
        #[serde(default, deserialize_with = "value::optional_number::<_, _, 1, { MAX_TARGETS as i64 }>")]
        quorum_size: Option<usize>,
        #[serde(default, deserialize_with = "value::optional_duration")]
        quorum_timeout: Option<Duration>,
        #[serde(default, deserialize_with = "value::optional_boolean")]
        local_target_enabled: Option<bool>,
        cache: Option<CacheConfig>,
        #[serde(default)]
        trusted_relays: Vec<Relayer>,
    }
}

impl RouterConfig {
    pub fn remote_pool(&self) -> Option<&RemotePool> {
        match &self.pool {
            Some(PoolConfig::Remote(pool)) => Some(pool),
            _ => None,
        }
    }

    pub fn followed_link(&self) -> Option<&str> {
        match &self.remote_pool()?.targets {
            Targets::Link(link) => Some(link),
            _ => None,
        }
    }

    pub fn has_site_pool(&self) -> bool {
        matches!(self.pool, Some(PoolConfig::Site))
    }
}

impl Policy {
    /// Whether its pick depends on the keys that came before.
    pub fn has_history(self) -> bool {
        matches!(self, Self::RoundRobin | Self::LeastConnections)
    }
}

impl TryFrom<String> for Relayer {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match (text.strip_prefix("User:"), text.parse::<IpAddr>()) {
            (Some(name), _) if !name.is_empty() => Ok(Self::User(name.into())),
            (_, Ok(ip)) => Ok(Self::Address(ip.to_canonical())),
            _ => Err(format!("{text:?} is neither an IP address nor User:NAME")),
        }
    }
}

impl TryFrom<Written> for RouterConfig {
    type Error = String;

    fn try_from(mut written: Written) -> Result<Self, String> {
        if written.follow_link.is_some() {
            written.refuse_picking()?;
            written.pool = Some(PoolKind::Link);
        }
        let policy = written.policy.unwrap_or_default();
        if (policy == Policy::ConsistentHashModulo) != written.modulo.is_some() {
            return Err(r#"`modulo` and policy = "consistent_hash_modulo" go together"#.into());
        }
        let pool = written.pool.map(|kind| written.take_pool(kind)).transpose()?;
        written.refuse_leftovers()?;
        written.check_use(policy)?;
        let Written {
            name,
            key_type,
            key_filter,
            local_target_filter,
            modulo,
            cache,
            trusted_relays,
            ..
        } = written;
        let cache = cache.unwrap_or_default();
        Ok(Self {
            name,
            key_type,
            key_filter,
            local_target_filter,
            policy,
            modulo,
            pool,
            cache,
            trusted_relays,
        })
    }
}

impl Written {
    fn take_pool(&mut self, kind: PoolKind) -> Result<PoolConfig, String> {
        let targets = match kind {
            PoolKind::Site => return Ok(PoolConfig::Site),
            PoolKind::Static => Targets::Static(self.targets.take().unwrap_or_default()),
            PoolKind::Link => Targets::Link(self.follow_link.take().unwrap_or_default()),
            PoolKind::Dns => Targets::Dns(
                self.host.take().ok_or(r#"a dns pool needs host = "gw.example.com:9092""#)?,
            ),
        };
        let mut connection = self.take_connection()?;
        // It is the host's addresses that are dialled.
        if let (Targets::Dns(host), Some(tls)) = (&targets, &mut connection.tls) {
            tls.server_name.get_or_insert_with(|| host.host.clone());
        }
        let pool = RemotePool {
            targets,
            check_period: self.check_period.take().unwrap_or(Duration::from_secs(5)),
            quorum_size: self.quorum_size.take().unwrap_or(1),
            quorum_timeout: self.quorum_timeout.take().unwrap_or(Duration::from_secs(3)),
            local_target_enabled: self.local_target_enabled.take().unwrap_or(false),
            connection,
        };
        if let Targets::Static(targets) = &pool.targets {
            check_targets(targets, &pool)?;
        }
        Ok(PoolConfig::Remote(pool))
    }

    fn refuse_picking(&self) -> Result<(), String> {
        let keys = [
            ("pool", self.pool.is_some()),
            ("policy", self.policy.is_some()),
            ("modulo", self.modulo.is_some()),
            ("quorum_size", self.quorum_size.is_some()),
            ("local_target_enabled", self.local_target_enabled.is_some()),
            ("cache", self.cache.is_some()),
        ];
        match keys.into_iter().find(|(_, is_written)| *is_written) {
            Some((key, _)) => {
                Err(format!("`follow_link` alone decides where clients go; remove `{key}`"))
            }
            None => Ok(()),
        }
    }

    fn refuse_leftovers(&self) -> Result<(), String> {
        const REMOTE: &str = r#""static" or "dns""#;
        let keys = [
            ("targets", self.targets.is_some(), r#""static""#),
            ("host", self.host.is_some(), r#""dns""#),
            ("check_period", self.check_period.is_some(), REMOTE),
            ("quorum_size", self.quorum_size.is_some(), REMOTE),
            ("quorum_timeout", self.quorum_timeout.is_some(), REMOTE),
            ("local_target_enabled", self.local_target_enabled.is_some(), REMOTE),
            ("client_id", self.client_id.is_some(), REMOTE),
            ("principal", self.principal.is_some(), REMOTE),
            ("password", self.password.is_some(), REMOTE),
            ("password_file", self.password_file.is_some(), REMOTE),
            ("sasl", self.sasl.is_some(), REMOTE),
            ("tls", self.tls.is_some(), REMOTE),
            ("retry_delay", self.retry_delay.is_some(), REMOTE),
            ("connection_timeout", self.connection_timeout.is_some(), REMOTE),
            ("write_timeout", self.write_timeout.is_some(), REMOTE),
            ("idle_timeout", self.idle_timeout.is_some(), REMOTE),
            ("input_buffer_size", self.input_buffer_size.is_some(), REMOTE),
            ("output_buffer_size", self.output_buffer_size.is_some(), REMOTE),
            ("max_rate", self.max_rate.is_some(), REMOTE),
        ];
        match keys.into_iter().find(|(_, is_left, _)| *is_left) {
            Some((key, _, pools)) => Err(format!("`{key}` has a use only with pool = {pools}")),
            None => Ok(()),
        }
    }

    fn check_use(&self, policy: Policy) -> Result<(), &'static str> {
        match (self.pool, &self.cache) {
            (None, _) if self.local_target_filter.is_none() => {
                Err("it would refuse every client; add a `local_target_filter` or a `pool`")
            }
            (None, _) if self.policy.is_some() && self.modulo.is_none() => {
                Err("this `policy` has nothing to pick from; add a `pool`, or remove it")
            }
            (None | Some(PoolKind::Site), _)
                if self.key_type == KeyType::ClientId && !self.trusted_relays.is_empty() =>
            {
                Err("`trusted_relays` has no use here, since a relay has its client's id")
            }
            (None, Some(_)) => Err("`cache` has a use only with a `pool`"),
            (Some(PoolKind::Site), Some(_)) if !policy.has_history() => {
                Err("a site pool has a `cache` only under round_robin and least_connections")
            }
            (Some(PoolKind::Site), Some(cache)) if cache.persisted => {
                Err("a site pool's cache is always kept, in the metadata; remove `persisted`")
            }
            (Some(PoolKind::Site), Some(CacheConfig { timeout: Some(timeout), .. }))
                if timeout.as_secs() == 0 =>
            {
                Err(
                    "a site pool's `cache.timeout` is at least 1s, since it sets how often etcd is written",
                )
            }
            _ => Ok(()),
        }
    }
}

fn check_targets(targets: &[TargetConfig], pool: &RemotePool) -> Result<(), String> {
    let (mut seen, most) = (HashSet::new(), targets.len() + usize::from(pool.local_target_enabled));
    if targets.is_empty() {
        Err(r#"a static pool needs targets = [{ address = "HOST:PORT" }]"#.into())
    } else if targets.len() > MAX_TARGETS {
        Err(format!("a pool may have {MAX_TARGETS} targets"))
    } else if let Some(twice) = targets.iter().find(|target| !seen.insert(&target.address)) {
        Err(format!("`targets` has {} twice; join its filters with |", twice.address))
    } else if pool.quorum_size > most {
        Err(format!("`quorum_size` is {}, and the pool has only {most}", pool.quorum_size))
    } else {
        Ok(())
    }
}

fn reachable<'de, D: Deserializer<'de>>(source: D) -> Result<Address, D::Error> {
    match Address::deserialize(source)? {
        address if address.port == 0 => Err(D::Error::custom("nothing listens on port 0")),
        address => Ok(address),
    }
}

fn host<'de, D: Deserializer<'de>>(source: D) -> Result<Option<Address>, D::Error> {
    reachable(source).map(Some)
}

fn expiry<'de, D: Deserializer<'de>>(source: D) -> Result<Option<Duration>, D::Error> {
    Ok(Some(value::duration(source)?).filter(|time| !time.is_zero()))
}

impl Default for CacheConfig {
    fn default() -> Self {
        Self { persisted: false, timeout: None, size: 100_000 }
    }
}
