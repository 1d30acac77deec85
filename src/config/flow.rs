//! The `[flow]` section: an instance's limits, and the rules that bound subscribers' queues.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::settings::MIB;
use super::{Pattern, value};
use crate::types::Selector;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [flow] section")]
pub struct FlowConfig {
    #[serde(deserialize_with = "value::duration")]
    pub warmup: Duration,
    #[serde(deserialize_with = "value::number::<_, _, 1, 100_000_000>")]
    pub max_subscriptions: usize,
    #[serde(deserialize_with = "value::size")]
    pub memory: usize,
    #[serde(deserialize_with = "value::disk_space")]
    pub min_free_disk: u64,
    #[serde(rename = "queue", deserialize_with = "value::sections::<_, Written, _>")]
    pub queues: Vec<QueueRule>,
}

impl Default for FlowConfig {
    fn default() -> Self {
        Self {
            warmup: Duration::ZERO,
            max_subscriptions: 100_000,
            memory: 256 * MIB,
            min_free_disk: 256 * MIB as u64,
            queues: Vec::new(),
        }
    }
}

/// Serde's form of it is the one that the site stores.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueueRule {
    pub selector: Selector,
    pub subscribers: Subscribers,
    /// In offsets, for each partition.
    pub max: i64,
    pub overflow: Overflow,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Subscribers {
    Groups(Pattern),
    Clients(Pattern),
    Forward(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Overflow {
    Reject(Backpressure),
    Drop,
    Unsubscribe,
}

/// The sterner comes last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Backpressure {
    #[default]
    Wait,
    Reject,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Policy {
    #[default]
    RejectMessage,
    DropUpdate,
    Unsubscribe,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[flow.queue]] section")]
struct Written {
    #[serde(default, deserialize_with = "value::filter")]
    filter: Option<Selector>,
    #[serde(default, deserialize_with = "value::selector")]
    selector: Option<Selector>,
    group: Option<Pattern>,
    client_id: Option<Pattern>,
    #[serde(default, deserialize_with = "value::optional_name")]
    forward: Option<String>,
    #[serde(default, deserialize_with = "value::optional_number::<_, _, 1, { 1 << 60 }>")]
    max_client_queue: Option<i64>,
    #[serde(default, deserialize_with = "value::word")]
    overflow_policy: Policy,
    #[serde(default, deserialize_with = "value::optional_word")]
    backpressure: Option<Backpressure>,
}

impl TryFrom<Written> for QueueRule {
    type Error = String;

    fn try_from(rule: Written) -> Result<Self, String> {
        let overflow = match (rule.overflow_policy, rule.backpressure) {
            (Policy::RejectMessage, pressure) => Overflow::Reject(pressure.unwrap_or_default()),
            (_, Some(_)) => {
                Err("`backpressure` is for reject_message; no other policy holds producers back")?
            }
            (Policy::DropUpdate, None) => Overflow::Drop,
            (Policy::Unsubscribe, None) => Overflow::Unsubscribe,
        };
        let subscribers = match (rule.group, rule.client_id, rule.forward) {
            (Some(_), None, None) if overflow == Overflow::Drop => Err(
                "drop_update skips records as they are fetched, and a Fetch names no group; pick \
                 the consumers by `client_id`",
            )?,
            (None, Some(_), None) if overflow != Overflow::Drop => Err(
                "only drop_update takes `client_id`: the other policies count from a committed \
                 position, and that is a `group`'s or a `forward`'s",
            )?,
            (Some(groups), None, None) => Subscribers::Groups(groups),
            (None, Some(clients), None) => Subscribers::Clients(clients),
            (None, None, Some(name)) => Subscribers::Forward(name),
            _ => Err(
                r#"a queue rule needs exactly one of `group`, `client_id` and `forward`; group = ".*" is every group"#,
            )?,
        };
        let selector = value::one_selector("a queue rule", rule.filter, rule.selector)?;
        Ok(Self { selector, subscribers, max: rule.max_client_queue.unwrap_or(10_000), overflow })
    }
}

impl fmt::Display for QueueRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.subscribers {
            Subscribers::Groups(pattern) => write!(f, "groups {:?}", pattern.to_string()),
            Subscribers::Clients(pattern) => write!(f, "clients {:?}", pattern.to_string()),
            Subscribers::Forward(name) => write!(f, "forward {name}"),
        }?;
        let then = match self.overflow {
            Overflow::Reject(Backpressure::Wait) => "producers wait",
            Overflow::Reject(Backpressure::Reject) => "producers are refused",
            Overflow::Drop => "the oldest are skipped",
            Overflow::Unsubscribe => "it is unsubscribed",
        };
        write!(f, " may be {} records behind; then {then}", self.max)
    }
}
