//! Tells the primary of the topics that clients ask this site for, so that it may create them.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use metrics::{Counter, counter};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::sleep;

use super::primary::{Primary, PrimaryError};
use super::running::Fanout;
use crate::config::FanoutConfig;

/// The most that are sent before an answer is read.
const WINDOW: usize = 64;

pub struct Notices {
    queue: Mutex<Queue>,
    posted: Notify,
    overflowed: Notify,
    dropped: Counter,
}

/// Each name is in it once, from when it is posted until it is answered or dropped. Pure.
#[derive(Default)]
struct Queue {
    max_waiting: usize,
    max_kept: usize,
    waiting: VecDeque<String>,
    /// Those that were sent and not answered. After a break they go first.
    sent: VecDeque<String>,
    names: HashSet<String>,
    dropped: u64,
}

impl Notices {
    pub fn new(config: &FanoutConfig) -> Self {
        let (max_waiting, max_kept) = (config.maximum_queue_size, config.recovery_buffer_size);
        let name = config.name.clone();
        Self {
            queue: Mutex::new(Queue { max_waiting, max_kept, ..Queue::default() }),
            posted: Notify::new(),
            overflowed: Notify::new(),
            dropped: counter!("sluicegate_fanout_notices_dropped_total", "fanout" => name),
        }
    }

    pub fn post(&self, name: &str) {
        if self.change(|queue| queue.post(name)) {
            self.posted.notify_one();
        } else {
            self.overflowed.notify_waiters();
        }
    }

    /// How many wait, and how many have been dropped.
    pub fn counts(&self) -> (usize, u64) {
        let queue = self.queue.lock();
        (queue.names.len(), queue.dropped)
    }

    fn change<T>(&self, change: impl FnOnce(&mut Queue) -> T) -> T {
        let mut queue = self.queue.lock();
        let before = queue.dropped;
        let outcome = change(&mut queue);
        self.dropped.increment(queue.dropped - before);
        outcome
    }
}

impl Queue {
    /// False if it overflows, which drops all that wait.
    fn post(&mut self, name: &str) -> bool {
        if self.names.insert(name.to_owned()) {
            self.waiting.push_back(name.to_owned());
        }
        let overflows = self.waiting.len() > self.max_waiting;
        if overflows {
            let all = std::mem::take(&mut self.waiting);
            self.drop_all(all);
        }
        !overflows
    }

    fn take(&mut self) -> Vec<String> {
        let room = WINDOW.saturating_sub(self.sent.len()).min(self.waiting.len());
        self.sent.extend(self.waiting.drain(..room));
        self.sent.iter().cloned().collect()
    }

    fn on_answer(&mut self) {
        self.sent.pop_front().map(|name| self.names.remove(&name));
    }

    fn on_break(&mut self) {
        let surplus = self.sent.split_off(self.max_kept.min(self.sent.len()));
        self.drop_all(surplus);
    }

    fn drop_all(&mut self, names: VecDeque<String>) {
        self.dropped += names.len() as u64;
        for name in &names {
            self.names.remove(name);
        }
    }
}

/// It has a connection of its own, so nothing that becomes of notices changes the fan-out's state.
pub async fn run(fanout: Arc<Fanout>) {
    let notices = &fanout.notices;
    loop {
        while notices.counts().0 == 0 {
            notices.posted.notified().await;
        }
        let sent = tokio::select! {
            sent = async { send_all(&fanout, fanout.reconnect().await?).await } => sent,
            () = notices.overflowed.notified() => Ok(()),
        };
        notices.change(Queue::on_break);
        if let Err(error) = sent {
            tracing::debug!("fan-out {}: cannot give notice: {error}", fanout.config.name);
            sleep(fanout.config.connection.retry_delay).await;
        }
    }
}

async fn send_all(fanout: &Fanout, mut primary: Primary) -> Result<(), PrimaryError> {
    loop {
        let names = fanout.notices.change(Queue::take);
        if names.is_empty() {
            return Ok(());
        }
        primary.give_notice(&names, || fanout.notices.change(Queue::on_answer)).await?;
        fanout.stale.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn queue(max_waiting: usize, max_kept: usize, names: &[&str]) -> Queue {
        let mut queue = Queue { max_waiting, max_kept, ..Queue::default() };
        assert!(names.iter().all(|name| queue.post(name)));
        queue
    }

    #[test]
    fn a_name_is_sent_once_until_it_is_answered() {
        let mut queue = queue(2, 2, &["a", "a", "b"]);
        assert_eq!(queue.take(), ["a", "b"]);
        queue.on_answer();
        assert!(queue.post("b") && queue.post("a"));
        assert_eq!(queue.take(), ["b", "a"]);
    }

    #[test]
    fn an_overflow_drops_and_counts_all_that_wait() {
        let mut queue = queue(2, 2, &["a", "b"]);
        assert!(!queue.post("c"));
        assert!(queue.post("a"));
        assert_eq!((queue.take(), queue.dropped), (vec!["a".into()], 3));
    }

    #[test]
    fn after_a_break_as_many_are_sent_again_as_may_be_kept() {
        let mut queue = queue(9, 1, &["a", "b", "c"]);
        queue.take();
        queue.on_answer();
        queue.post("d");
        queue.on_break();
        assert_eq!((queue.take(), queue.dropped), (vec!["b".into(), "d".into()], 1));
    }
}
