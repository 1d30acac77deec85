//! Keeps a fault that repeats from flooding the log.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

const PERIOD: Duration = Duration::from_secs(10);
const FEW: usize = 20;

#[derive(Default)]
pub struct Seldom(Mutex<Option<(Instant, usize)>>);

impl Seldom {
    /// True the first time, and then once in ten seconds at most.
    pub fn is_due(&self) -> bool {
        self.is_among_first(1)
    }

    /// True twenty times in ten seconds at most, for faults that each have their own story.
    pub fn is_one_of_few(&self) -> bool {
        self.is_among_first(FEW)
    }

    fn is_among_first(&self, most: usize) -> bool {
        let mut period = self.0.lock();
        period.take_if(|(began, _)| began.elapsed() >= PERIOD);
        let (_, count) = period.get_or_insert_with(|| (Instant::now(), 0));
        *count += 1;
        *count <= most
    }
}
