//! What producers ask of their coordinator: an epoch, partitions in a transaction, and its end.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::entry::{Entry, LAST_EPOCH, Phase};
use super::machine::NextEpoch;
use super::metrics::at_limit;
use super::{Participant, Step, Transactions, TxnError, limits};
use crate::protocol::Marker;
use crate::types::{Author, Timestamp};

/// Which of KIP-890's protocols a request follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Flow {
    /// The producer adds each partition before it writes there, and keeps its epoch.
    Explicit,
    /// A write adds its partition, and the end of each transaction takes a new epoch.
    Implicit,
}

impl Transactions {
    /// Gives the id to a producer, and fences any other. One that names what it `was` goes on only
    /// if it has not been fenced itself (KIP-360). An open transaction is aborted first.
    pub fn init(
        &mut self,
        id: &str,
        timeout: Option<Duration>,
        was: Option<Author>,
        step: &mut Step,
    ) -> Result<Author, TxnError> {
        check_id(id)?;
        let allowed = |it: &Duration| !it.is_zero() && *it <= self.settings.max_timeout;
        let timeout = timeout.filter(allowed).ok_or(TxnError::InvalidTimeout)?;
        let author = match self.get(id).map(|it| (it.phase, it.author, it.previous)) {
            None if self.tally.id_bytes + limits::ID_COST + id.len() > limits::SHARD_ID_BYTES => {
                return Err(at_limit("ids"));
            }
            None => self.fresh_author(),
            Some((Phase::Ending(_), ..)) => return Err(TxnError::Concurrent),
            Some((phase, current, previous)) if was.is_some_and(|was| was != current) => {
                let is_retry = was == previous && phase != Phase::Ongoing;
                is_retry.then_some(current).ok_or(TxnError::Fenced)?
            }
            Some((Phase::Ongoing, ..)) => {
                let epoch = if was.is_some() { NextEpoch::Own } else { NextEpoch::Rivals };
                self.decide(id, Marker::Abort, epoch, "fenced", step);
                return Err(TxnError::Concurrent);
            }
            Some((_, current, _)) if current.epoch >= LAST_EPOCH => self.fresh_author(),
            Some((_, current, _)) => Author { epoch: current.epoch + 1, ..current },
        };
        let entry = Entry {
            author,
            previous: was,
            next_id: None,
            timeout,
            phase: Phase::Empty,
            bumps: false,
            partitions: [].into(),
            started_at: Timestamp::NONE,
            updated_at: step.now.wall,
        };
        self.write(id, entry, step);
        Ok(author)
    }

    /// Adds partitions to the producer's transaction, and begins one if it has none.
    pub fn add(
        &mut self,
        id: &str,
        author: Author,
        partitions: &[Participant],
        flow: Flow,
        step: &mut Step,
    ) -> Result<(), TxnError> {
        let old = self.at_rest(id)?;
        old.check(author)?;
        let goes_on = old.phase == Phase::Ongoing;
        if goes_on && partitions.iter().all(|(key, _)| old.partitions.contains_key(key)) {
            return Ok(());
        }
        let mut entry =
            Entry { phase: Phase::Ongoing, bumps: flow == Flow::Implicit, ..old.clone() };
        for (key, name) in partitions {
            entry.partitions.insert(*key, name.clone());
            let (own, others) =
                (entry.partitions.len(), self.tally.partitions - old.partitions.len());
            if own > limits::TRANSACTION_PARTITIONS || own + others > limits::SHARD_PARTITIONS {
                return Err(at_limit("partitions"));
            }
        }
        if !goes_on {
            entry.started_at = step.now.wall;
        }
        self.write(id, entry, step);
        Ok(())
    }

    /// Says for each of `partitions` whether it is in the producer's open transaction.
    pub fn verify(
        &self,
        id: &str,
        author: Author,
        partitions: &[Participant],
    ) -> Result<Vec<bool>, TxnError> {
        let entry = self.known(id)?;
        entry.check(author)?;
        self.at_rest(id)?;
        Ok(partitions.iter().map(|(key, _)| entry.partitions.contains_key(key)).collect())
    }

    /// What the owner of `partitions` asks before a producer's first write to them.
    pub fn enlist(
        &mut self,
        id: &str,
        author: Author,
        partitions: &[Participant],
        flow: Flow,
        step: &mut Step,
    ) -> Result<Vec<bool>, TxnError> {
        if flow == Flow::Implicit {
            self.add(id, author, partitions, flow, step)?;
        }
        self.verify(id, author, partitions)
    }

    /// Decides the producer's transaction. Gives what the producer is to go on as.
    pub fn end(
        &mut self,
        id: &str,
        author: Author,
        marker: Marker,
        flow: Flow,
        step: &mut Step,
    ) -> Result<Author, TxnError> {
        let (entry, bumps) = (self.known(id)?, flow == Flow::Implicit);
        if !bumps {
            entry.check(author)?;
        }
        self.at_rest(id)?;
        let is_retry = if bumps { entry.bumps && entry.previous == Some(author) } else { true };
        match entry.phase {
            // It came after the timeout. Streams recovers only if told so this way (KAFKA-20785).
            Phase::Ended(Marker::Abort) if is_retry && bumps && marker == Marker::Commit => {
                return Err(TxnError::Fenced);
            }
            Phase::Ended(ended) if is_retry => {
                return (ended == marker).then_some(entry.author).ok_or(TxnError::InvalidState);
            }
            _ => entry.check(author)?,
        }
        // An abort is how a producer gets past writes whose fate it does not know.
        if entry.phase != Phase::Ongoing && !(bumps && marker == Marker::Abort) {
            return Err(TxnError::InvalidState);
        }
        let cause = if marker == Marker::Commit { "committed" } else { "aborted" };
        let epoch = if bumps { NextEpoch::Own } else { NextEpoch::Same };
        self.decide(id, marker, epoch, cause, step);
        Ok(self.known(id)?.successor())
    }

    pub fn known(&self, id: &str) -> Result<&Entry, TxnError> {
        check_id(id)?;
        self.get(id).ok_or(TxnError::UnknownProducer)
    }

    /// The id's entry, unless its markers are being written.
    fn at_rest(&self, id: &str) -> Result<&Entry, TxnError> {
        let entry = self.known(id)?;
        if let Phase::Ending(_) = entry.phase { Err(TxnError::Concurrent) } else { Ok(entry) }
    }
}

impl Entry {
    fn check(&self, author: Author) -> Result<(), TxnError> {
        if author.id != self.author.id {
            return Err(TxnError::UnknownProducer);
        }
        if author.epoch == self.author.epoch { Ok(()) } else { Err(TxnError::Fenced) }
    }
}

fn check_id(id: &str) -> Result<(), TxnError> {
    (1..=limits::ID_BYTES).contains(&id.len()).then_some(()).ok_or(TxnError::InvalidId)
}
