//! Bytes a second, for a status to show.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const PERIOD: Duration = Duration::from_secs(1);
/// A rate is the mean over this long.
const WINDOW: Duration = Duration::from_secs(5);

/// The bytes of late, with one entry for each period.
#[derive(Default)]
pub struct Rate(Mutex<VecDeque<(Instant, u64)>>);

impl Rate {
    pub fn count(&self, bytes: u64) {
        let (now, mut recent) = (Instant::now(), self.0.lock());
        match recent.back_mut().filter(|(since, _)| now - *since < PERIOD) {
            Some((_, sum)) => *sum += bytes,
            None => recent.push_back((now, bytes)),
        }
        recent.retain(|(since, _)| now - *since < WINDOW);
    }

    pub fn per_second(&self) -> f64 {
        let recent = self.0.lock();
        let bytes = recent.iter().filter(|(since, _)| since.elapsed() < WINDOW).map(|it| it.1);
        bytes.sum::<u64>() as f64 / WINDOW.as_secs_f64()
    }
}
