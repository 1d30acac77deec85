//! Holds a flow of bytes to a rate, however many connections share it.

use std::time::Instant;

use parking_lot::Mutex;

/// Saves up for a second at most. A batch is never split, so the balance may go into debt.
#[derive(Default)]
pub struct Rate(Mutex<Account>);

#[derive(Default)]
struct Account {
    balance: f64,
    as_of: Option<Instant>,
}

impl Rate {
    /// How many bytes may go now.
    pub fn allowance(&self, per_second: u64, now: Instant) -> u64 {
        let mut account = self.0.lock();
        let seconds = account.as_of.replace(now).map_or(0.0, |then| (now - then).as_secs_f64());
        account.balance = (account.balance + seconds * per_second as f64).min(per_second as f64);
        account.balance as u64
    }

    pub fn spend(&self, bytes: u64) {
        self.0.lock().balance -= bytes as f64;
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_large_batch_is_paid_off_before_the_next_goes() {
        let (rate, start) = (Rate::default(), Instant::now());
        let allowance_at = |seconds| rate.allowance(100, start + Duration::from_secs(seconds));
        assert_eq!([0, 60].map(allowance_at), [0, 100]);
        rate.spend(350);
        assert_eq!([61, 62, 63].map(allowance_at), [0, 0, 50]);
    }
}
