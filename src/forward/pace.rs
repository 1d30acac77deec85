//! How much a forward sends at a time, and how long it waits after a failure. Pure, but for jitter.

use std::time::Duration;

/// A transaction must end well within its timeout however slow the line is, so one round of
/// batches is sized to take this long at most.
const ROUND: Duration = Duration::from_secs(2);

const SMALLEST: usize = 1 << 10;
const FIRST: usize = 32 << 10;
const LARGEST: usize = 4 << 20;

/// Most failures are an election or a closed connection, and over at once.
const FIRST_RETRY: Duration = Duration::from_millis(100);

/// The bytes that the next round may take: its batches, and what each of its
/// partitions adds to the transaction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Budget(pub usize);

impl Budget {
    pub fn new(max_rate: Option<usize>) -> Self {
        Self(max_rate.map_or(FIRST, |rate| rate.min(FIRST)))
    }

    /// A round has `spent` this much of it, and the `bytes` of its batches `took` this long.
    pub fn on_round(&mut self, spent: usize, bytes: usize, took: Duration) {
        let fitting = (bytes as f64 * ROUND.div_duration_f64(took)) as usize;
        // A small round that was quick shows the line's delay, and not its speed.
        let next = if took > ROUND { fitting } else { fitting.min(4 * spent).max(self.0) };
        self.0 = next.clamp(SMALLEST, LARGEST);
    }

    pub fn on_failure(&mut self) {
        self.0 = (self.0 / 4).clamp(SMALLEST, FIRST);
    }
}

/// The longest wait, in multiples of `retry_delay`.
#[derive(Clone, Copy)]
pub enum Wait {
    Short = 10,
    /// For a record that is refused for good, and sent again only in case the target has changed.
    Long = 300,
}

/// With jitter, so that many sites do not come back at one moment.
pub fn backoff(retry_delay: Duration, failures: u32, longest: Wait) -> Duration {
    let Some(doublings) = failures.checked_sub(2) else { return FIRST_RETRY.min(retry_delay) };
    (retry_delay * 2u32.saturating_pow(doublings).min(longest as u32))
        .mul_f64(1.0 - fastrand::f64() / 4.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The longest of many full rounds on a line, and the last one's bytes.
    fn on_line(bytes_per_second: f64, round_trip: Duration) -> (Duration, usize) {
        let (mut budget, mut longest) = (Budget::new(None), Duration::ZERO);
        for _ in 0..20 {
            let took = round_trip + Duration::from_secs_f64(budget.0 as f64 / bytes_per_second);
            budget.on_round(budget.0, budget.0, took);
            longest = longest.max(took);
        }
        (longest, budget.0)
    }

    #[test]
    fn rounds_grow_to_fill_a_fast_line_and_stay_short_on_a_slow_one() {
        assert_eq!(on_line(1e8, Duration::from_millis(100)).1, LARGEST);
        let (longest, bytes) = on_line(32e3, Duration::from_millis(600));
        assert!(longest < Duration::from_millis(2100) && bytes > 40_000, "{longest:?} {bytes}");
    }

    #[test]
    fn waits_double_up_to_a_limit() {
        for (failures, most) in [(1, 0.1), (2, 1.0), (4, 4.0), (u32::MAX, 10.0)] {
            let wait = backoff(Duration::from_secs(1), failures, Wait::Short).as_secs_f64();
            assert!((0.75 * most..=most).contains(&wait), "{failures}: {wait}");
        }
    }
}
