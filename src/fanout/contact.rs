//! How a fan-out stands with its primary. Pure.

use std::time::{Duration, Instant};

use super::status::FanoutState;

pub struct Contact {
    reconnect_timeout: Duration,
    has_been_live: bool,
    /// Since when no instance of the primary has answered.
    failing_since: Option<Instant>,
    /// It stays once the primary answers again.
    pub last_error: Option<String>,
}

impl Contact {
    pub fn new(reconnect_timeout: Duration) -> Self {
        Self { reconnect_timeout, has_been_live: false, failing_since: None, last_error: None }
    }

    /// Says whether that is news.
    pub fn on_answer(&mut self) -> bool {
        let was_live = std::mem::replace(&mut self.has_been_live, true);
        self.failing_since.take().is_some() || !was_live
    }

    /// Every instance of the primary has been tried. Says whether their failure is news.
    pub fn on_failure(&mut self, why: String, now: Instant) -> bool {
        let is_news = self.failing_since.is_none();
        self.failing_since.get_or_insert(now);
        self.last_error = Some(why);
        is_news
    }

    pub fn state(&self, now: Instant) -> FanoutState {
        match self.failing_since {
            _ if !self.has_been_live => FanoutState::Connecting,
            None => FanoutState::Live,
            Some(since) if now - since < self.reconnect_timeout => FanoutState::Reconnecting,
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
        contact.on_failure("refused".into(), start);
        assert_eq!(contact.state(start + MINUTE), FanoutState::Connecting);
    }

    #[test]
    fn a_loss_is_timed_from_the_first_failure_and_ends_with_an_answer() {
        let (mut contact, start) = (Contact::new(2 * MINUTE), Instant::now());
        contact.on_answer();
        assert!(contact.on_failure("refused".into(), start));
        assert!(!contact.on_failure("refused".into(), start + MINUTE));
        assert_eq!(contact.state(start + MINUTE), FanoutState::Reconnecting);
        assert_eq!(contact.state(start + 2 * MINUTE), FanoutState::Lost);
        assert!(contact.on_answer());
        assert_eq!(contact.state(start + 3 * MINUTE), FanoutState::Live);
    }
}
