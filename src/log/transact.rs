//! What transactions ask of a log, beside appends with a pass.

use std::sync::Arc;

use super::error::LogError;
use super::ledger::{ActiveProducer, Ending, Pass};
use super::state::Log;
use crate::config::TopicConfig;
use crate::types::{Author, LeaderEpoch, Offset, Timestamp};

impl Log {
    /// Whether `author` could write in a transaction now.
    pub fn check_pass(&self, author: Author, pass: Option<Pass>) -> Result<(), LogError> {
        Ok(self.serving()?.ledger.check_pass(author, pass)?)
    }

    /// Appends a marker unless the log is past it. Says whether it did, and gives the log's end.
    pub fn mark(
        self: &Arc<Self>,
        ending: &Ending,
        epoch: LeaderEpoch,
        config: &TopicConfig,
        now: Timestamp,
    ) -> Result<(bool, Offset), LogError> {
        let built = ending.build(now);
        let mut state = self.serving()?;
        let is_new = state.ledger.check_ending(ending)?;
        if is_new {
            if let Err(error) = self.write_next(&mut state, built.batch(), epoch, config, now) {
                drop(state);
                return Err(self.suffer(error));
            }
            state.ledger.note_ending(ending);
        }
        Ok((is_new, state.ledger.end))
    }

    pub fn active_producers(&self) -> Result<Vec<ActiveProducer>, LogError> {
        Ok(self.serving()?.ledger.active_producers())
    }
}
