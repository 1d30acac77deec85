//! One router's metrics.

use metrics::{Counter, Gauge, counter, gauge};

pub struct Meters {
    pub local: Counter,
    pub homed: Counter,
    pub redirected: Counter,
    pub refused: Counter,
    pub unavailable: Counter,
    pub returned: Counter,
    pub untrusted: Counter,
    pub relayed: Counter,
    pub relay_failures: Counter,
    pub evictions: Counter,
    pub keys: Gauge,
    pub healthy: Gauge,
    pub unhealthy: Gauge,
}

impl Meters {
    pub fn new(router: &str) -> Self {
        let name = || router.to_owned();
        let outcome = |it: &'static str| counter!("sluicegate_router_decisions_total", "router" => name(), "outcome" => it);
        let targets = |it: &'static str| gauge!("sluicegate_router_targets", "router" => name(), "state" => it);
        Self {
            local: outcome("local"),
            homed: outcome("homed"),
            redirected: outcome("redirected"),
            refused: outcome("refused"),
            unavailable: outcome("unavailable"),
            returned: outcome("returned"),
            untrusted: outcome("untrusted"),
            relayed: counter!("sluicegate_router_relayed_requests_total", "router" => name()),
            relay_failures: counter!("sluicegate_router_relay_failures_total", "router" => name()),
            evictions: counter!("sluicegate_router_cache_evictions_total", "router" => name()),
            keys: gauge!("sluicegate_router_cache_keys", "router" => name()),
            healthy: targets("healthy"),
            unhealthy: targets("unhealthy"),
        }
    }
}
