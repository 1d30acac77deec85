//! A fan-out's metrics.

use metrics::{Counter, Gauge, counter, gauge};

use super::trouble::TopicState;

/// How a fan-out stands with its primary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FanoutState {
    Connecting,
    Live,
    Lost,
}

impl FanoutState {
    pub fn publish(self, fanout: &str) {
        let names = [(Self::Connecting, "connecting"), (Self::Live, "live"), (Self::Lost, "lost")];
        for (state, name) in names {
            gauge!("sluicegate_fanout_state", "fanout" => fanout.to_owned(), "state" => name)
                .set(u8::from(state == self));
        }
    }
}

/// A link's name and its metrics, which exist from the start so that a rate can be taken.
pub struct LinkReport {
    pub name: String,
    pub bytes: Counter,
    pub missed: Counter,
    lag: Gauge,
    topics: [(TopicState, Gauge); TopicState::ALL.len()],
}

impl LinkReport {
    pub fn new(name: &str) -> Self {
        let link = || name.to_owned();
        let topics = TopicState::ALL.map(|state| {
            (state, gauge!("sluicegate_link_topics", "link" => link(), "state" => state.name()))
        });
        Self {
            name: link(),
            bytes: counter!("sluicegate_link_bytes_total", "link" => link()),
            missed: counter!("sluicegate_link_missed_offsets_total", "link" => link()),
            lag: gauge!("sluicegate_link_lag_offsets", "link" => link()),
            topics,
        }
    }

    /// Takes the state and the lag of each of the link's topics.
    pub fn publish(&self, topics: &[(TopicState, f64)]) {
        for (counted, gauge) in &self.topics {
            gauge.set(topics.iter().filter(|(state, _)| state == counted).count() as f64);
        }
        self.lag.set(topics.iter().fold(0.0, |sum, (_, lag)| sum + lag));
    }
}
