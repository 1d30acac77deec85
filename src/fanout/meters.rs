//! A fan-out's metrics, as far as they are this instance's.

use std::sync::Arc;
use std::time::Duration;

use metrics::{Counter, counter, gauge};

use super::running::Fanout;
use super::status::{FanoutState, FanoutStatus, Lag, LinkState, TopicState};
use crate::types::Rate;

const PERIOD: Duration = Duration::from_secs(1);

/// A link's counters, which exist from the start so that a rate can be taken.
pub struct Meters {
    bytes: Counter,
    pub missed: Counter,
    pub rate: Rate,
}

impl Meters {
    pub fn new(link: &str) -> Self {
        Self {
            bytes: counter!("sluicegate_link_bytes_total", "link" => link.to_owned()),
            missed: counter!("sluicegate_link_missed_offsets_total", "link" => link.to_owned()),
            rate: Rate::default(),
        }
    }

    pub fn count(&self, bytes: u64) {
        self.bytes.increment(bytes);
        self.rate.count(bytes);
    }
}

/// Keeps the gauges current, also while a poll waits for a primary that is silent.
pub async fn run(fanout: Arc<Fanout>) {
    loop {
        publish(&fanout.report(), true);
        tokio::time::sleep(PERIOD.min(fanout.config.poll_interval)).await;
    }
}

/// Zeroes the gauges of a fan-out that is stopping.
pub fn retire(fanout: &Fanout) {
    let mut last = fanout.report();
    last.notices_waiting = 0;
    for link in &mut last.links {
        (link.lag, link.topics) = (Lag::default(), Default::default());
    }
    publish(&last, false);
}

fn publish(fanout: &FanoutStatus, runs: bool) {
    let name = || fanout.name.clone();
    for state in FanoutState::ALL {
        gauge!("sluicegate_fanout_state", "fanout" => name(), "state" => state.name())
            .set(u8::from(runs && *state == fanout.state));
    }
    gauge!("sluicegate_fanout_notices", "fanout" => name()).set(fanout.notices_waiting as f64);
    for link in &fanout.links {
        let name = || link.name.clone();
        for state in LinkState::ALL {
            gauge!("sluicegate_link_state", "link" => name(), "state" => state.name())
                .set(u8::from(runs && *state == link.state));
        }
        for state in TopicState::ALL {
            gauge!("sluicegate_link_topics", "link" => name(), "state" => state.name())
                .set(link.topics.values().filter(|it| it.state == *state).count() as f64);
        }
        gauge!("sluicegate_link_failing", "link" => name())
            .set(u8::from(runs && link.last_error.is_some()));
        gauge!("sluicegate_link_lag_offsets", "link" => name()).set(link.lag.records as f64);
        gauge!("sluicegate_link_lag_seconds", "link" => name()).set(link.lag.seconds);
    }
}
