//! How a fan-out stands with its primary. Pure.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::status::FanoutState;

pub struct Contact {
    reconnect_timeout: Duration,
    has_been_live: bool,
    /// From the first failure to the start of the last attempt that failed. A process that was
    /// frozen has to try again before the time counts.
    failing: Option<Range<Instant>>,
    /// It stays once the primary answers again.
    pub last_error: Option<String>,
}

impl Contact {
    pub fn new(reconnect_timeout: Duration) -> Self {
        Self { reconnect_timeout, has_been_live: false, failing: None, last_error: None }
    }

    /// Says whether that is news.
    pub fn on_answer(&mut self) -> bool {
        let was_live = std::mem::replace(&mut self.has_been_live, true);
        self.failing.take().is_some() || !was_live
    }

    /// Every instance of the primary has been tried. Says whether their failure is news.
    pub fn on_failure(&mut self, why: String, attempt: Range<Instant>) -> bool {
        let is_news = self.failing.is_none();
        let since = self.failing.as_ref().map_or(attempt.end, |it| it.start);
        self.failing = Some(since..attempt.start.max(since));
        self.last_error = Some(why);
        is_news
    }

    pub fn state(&self) -> FanoutState {
        match &self.failing {
            _ if !self.has_been_live => FanoutState::Connecting,
            None => FanoutState::Live,
            Some(it) if it.end - it.start < self.reconnect_timeout => FanoutState::Reconnecting,
            Some(_) => FanoutState::Lost,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    #[test]
    fn a_primary_that_has_never_answered_is_never_lost() {
        let (mut contact, start) = (Contact::new(Duration::ZERO), Instant::now());
        contact.on_failure("refused".into(), start..start);
        assert_eq!(contact.state(), FanoutState::Connecting);
    }

    #[test]
    fn a_loss_takes_an_attempt_that_began_after_the_timeout_and_ends_with_an_answer() {
        let (mut contact, start) = (Contact::new(2 * MINUTE), Instant::now());
        contact.on_answer();
        let (early, late) = (start + MINUTE, start + 2 * MINUTE);
        assert!(contact.on_failure("refused".into(), start..start));
        assert!(!contact.on_failure("frozen".into(), early..late));
        assert_eq!(contact.state(), FanoutState::Reconnecting);
        contact.on_failure("refused".into(), late..late);
        assert_eq!(contact.state(), FanoutState::Lost);
        assert!(contact.on_answer());
        assert_eq!(contact.state(), FanoutState::Live);
    }
}
