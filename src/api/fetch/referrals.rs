//! Whether a connection's reader may be sent to a follower that it did not ask for.
//!
//! Some clients ignore such an answer, and others keep to the follower long after it has failed.
//! Either would be starved, so only those are sent that are known to come back to the owner.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// The start of each such client's name in ApiVersions (KIP-511), and its first such release.
const COME_BACK: [(&str, [u32; 3]); 5] = [
    // KAFKA-14379.
    ("apache-kafka-java", [3, 5, 0]),
    ("librdkafka", [0; 3]),
    ("confluent-kafka-", [0; 3]),
    // franz-go kept to a dead follower for half an hour.
    ("kgo", [1, 22, 4]),
    ("sarama", [0; 3]),
];

/// The owner serves the reader for this long after sending it away, in case it cannot get there.
const PAUSE: Duration = Duration::from_secs(10);

/// When the reader may next be sent away; None for never.
#[derive(Default)]
pub struct Referrals(Mutex<Option<Instant>>);

impl Referrals {
    pub fn introduce(&self, software: &str, release: &str, now: Instant) {
        let mut numbers = release.trim_start_matches('v').split(['.', '-']);
        let release = [(); 3].map(|()| numbers.next().and_then(|it| it.parse().ok()).unwrap_or(0));
        if COME_BACK.iter().any(|(name, since)| software.starts_with(name) && release >= *since) {
            self.0.lock().get_or_insert(now);
        }
    }

    pub(super) fn take_turn(&self, now: Instant) -> bool {
        let mut next = self.0.lock();
        next.as_mut().filter(|next| **next <= now).map(|next| *next = now + PAUSE).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds at which a client that fetches once a second is sent away.
    fn sent(software: &str, release: &str) -> Vec<u64> {
        let (referrals, start) = (Referrals::default(), Instant::now());
        referrals.introduce(software, release, start);
        (0..25).filter(|second| referrals.take_turn(start + Duration::from_secs(*second))).collect()
    }

    #[test]
    fn only_a_client_that_comes_back_is_sent_away_and_only_seldom() {
        for (software, release) in [
            ("apache-kafka-java", "3.10.0"),
            ("confluent-kafka-python", "2.16.1-rdkafka-2.16.1"),
            ("kgo", "v1.22.4"),
            ("sarama", "dev"),
        ] {
            assert_eq!(sent(software, release), [0, 10, 20], "{software} {release}");
        }
        for (software, release) in
            [("apache-kafka-java", "3.3.1"), ("kgo", "v1.22.3"), ("kgo", "unknown"), ("", "")]
        {
            assert!(sent(software, release).is_empty(), "{software} {release}");
        }
    }
}
