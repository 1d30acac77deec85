//! Whether a connection's reader may be sent to a follower that it did not ask for.
//!
//! Some clients ignore such an answer, and others keep to the follower long after it has failed.
//! Either would be starved, so only those are sent that are known to come back to the owner.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// The start of each such client's name in ApiVersions (KIP-511), and its first such release.
const COME_BACK: [(&str, [u32; 3]); 4] = [
    // KAFKA-14379.
    ("apache-kafka-java", [3, 5, 0]),
    ("librdkafka", [0; 3]),
    ("confluent-kafka-", [0; 3]),
    // franz-go kept to a dead follower for half an hour.
    ("kgo", [1, 22, 4]),
];

/// The owner serves a reader for this long once it is back, in case it could not get there. That
/// can take it longer than this to find out.
const PAUSE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Referrals(Mutex<Turn>);

/// When the reader may next be sent away.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Turn {
    #[default]
    Never,
    From(Instant),
    AfterItsReturn,
}

impl Referrals {
    pub fn introduce(&self, software: &str, release: &str, now: Instant) {
        let mut numbers = release.trim_start_matches('v').split(['.', '-']);
        let release = [(); 3].map(|()| numbers.next().and_then(|it| it.parse().ok()).unwrap_or(0));
        let known =
            COME_BACK.iter().any(|(name, since)| software.starts_with(name) && release >= *since);
        let mut turn = self.0.lock();
        if known && *turn == Turn::Never {
            *turn = Turn::From(now);
        }
    }

    pub(super) fn take_turn(&self, now: Instant) -> bool {
        let mut turn = self.0.lock();
        *turn = match *turn {
            Turn::From(at) if at <= now => Turn::AfterItsReturn,
            Turn::AfterItsReturn => Turn::From(now + PAUSE),
            waiting => waiting,
        };
        *turn == Turn::AfterItsReturn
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
        ] {
            assert_eq!(sent(software, release), [0, 11, 22], "{software} {release}");
        }
        for (software, release) in [
            ("apache-kafka-java", "3.3.1"),
            ("kgo", "v1.22.3"),
            ("kgo", "unknown"),
            ("sarama", "dev"),
            ("", ""),
        ] {
            assert!(sent(software, release).is_empty(), "{software} {release}");
        }
    }

    #[test]
    fn a_reader_that_was_long_in_coming_back_is_served() {
        let (referrals, start) = (Referrals::default(), Instant::now());
        referrals.introduce("librdkafka", "2.16.1", start);
        let sent =
            [0, 30, 39, 40].map(|second| referrals.take_turn(start + Duration::from_secs(second)));
        assert_eq!(sent, [true, false, false, true]);
    }
}
