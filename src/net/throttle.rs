//! Holds the connections that share it to `max_rate`.
//!
//! Each moves one small portion, and then waits until that is paid for, behind those that came
//! before it. So they take turns, and a small answer waits for no more than a portion of a large one.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

const PORTIONS_PER_SECOND: usize = 100;
const SMALLEST_PORTION: usize = 128;

/// How much unused time is saved up. Timers are coarse, and the rate would fall short without it.
const SAVINGS: Duration = Duration::from_millis(50);

pub struct Throttle {
    per_second: usize,
    /// When all the bytes moved so far will have been paid for.
    paid_at: Mutex<Instant>,
}

impl Throttle {
    pub fn new(per_second: usize) -> Self {
        Self { per_second, paid_at: Mutex::new(Instant::now()) }
    }

    /// The most bytes to move at a time.
    pub fn portion(&self) -> usize {
        (self.per_second / PORTIONS_PER_SECOND).max(SMALLEST_PORTION)
    }

    pub async fn pay(&self, bytes: usize) {
        let now = Instant::now();
        let due = self.charge(bytes, now);
        if due > now {
            sleep_until(due).await;
        }
    }

    fn charge(&self, bytes: usize, now: Instant) -> Instant {
        let mut paid_at = self.paid_at.lock();
        let from = now.checked_sub(SAVINGS).unwrap_or(now).max(*paid_at);
        *paid_at = from + Duration::from_secs_f64(bytes as f64 / self.per_second as f64);
        *paid_at
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_are_paid_for_in_turn_and_little_is_saved_up() {
        let throttle = Throttle::new(100_000);
        let now = Instant::now() + Duration::from_secs(60);
        let wait = |bytes| throttle.charge(bytes, now).saturating_duration_since(now).as_millis();
        assert_eq!(throttle.portion(), 1000);
        assert_eq!([5000, 1000, 1000, 100].map(wait), [0, 10, 20, 21]);
    }
}
