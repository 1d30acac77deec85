//! The `[transactions]` section.

use std::time::Duration;

use serde::Deserialize;

use super::value;

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [transactions] section")]
pub struct TransactionsConfig {
    #[serde(deserialize_with = "value::period")]
    pub max_timeout: Duration,
    #[serde(deserialize_with = "value::period")]
    pub id_retention: Duration,
}

impl Default for TransactionsConfig {
    fn default() -> Self {
        Self { max_timeout: Duration::from_mins(15), id_retention: Duration::from_hours(7 * 24) }
    }
}
