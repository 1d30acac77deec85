//! A partition that transactions write to: its ledger, its owner's checks, and its consumers.

use super::super::log::Batch;
use super::super::process::{Process, ProcessId};
use super::super::world::{Plant, World, slot};
use super::{Content, Guarded, Message, Request, Said, TRANSACTIONS, Write};
use crate::log::{Ending, Ledger, Pass, SequenceError};
use crate::partition::Duty;
use crate::protocol::{BatchBuilder, Producer};
use crate::txn::{Flow, TxnError};
use crate::types::{Codec, LeaderEpoch, Offset, Timestamp};

const TIME: Timestamp = Timestamp(0);

#[derive(Default)]
pub struct Book {
    ledger: Ledger,
    /// How many of the log's batches the ledger has seen, and the last of them.
    noted: (usize, Option<Batch>),
    /// How far `read_committed` consumers have read here.
    read_to: Offset,
}

impl Process {
    /// Brings the partition's ledger up to its log. After a cut it is made anew.
    fn book(&mut self, partition: usize, world: &World) -> &mut Book {
        self.part.books.resize_with(self.hosted.len(), Book::default);
        let batches = &world.disks[slot(self.here)].logs[partition].batches;
        let book = &mut self.part.books[partition];
        if batches.get(..book.noted.0).map(<[_]>::last) != Some(book.noted.1.as_ref()) {
            *book = Book::default();
        }
        for batch in &batches[book.noted.0..] {
            if let Some(Content::Record(built, _) | Content::Marker(built)) =
                world.dealings.contents.get(&batch.value)
            {
                let mut real = built.batch();
                real.header.stamp(batch.base, batch.epoch);
                book.ledger.note(&real, TIME);
            }
        }
        book.noted = (batches.len(), batches.last().copied());
        book
    }

    pub(super) fn guard(&mut self, request: Request, write: Write, world: &mut World) {
        let Some(epoch) = self.owned_epoch(write.partition, world) else { return };
        let since = world.log(self.here, write.partition).end;
        let guarded = Guarded { request, write, at: self.id, epoch, since };
        let checked = self.book(write.partition, world).ledger.check_pass(write.author, None);
        if checked != Err(SequenceError::NotInTransaction) {
            self.take_write(guarded, None, world);
        } else if let Some((coordinator, _)) = self.owner_of(TRANSACTIONS, world) {
            self.say(Said::ToProcess(coordinator, Message::Enlist(guarded)), world);
        }
    }

    pub(super) fn on_enlisted(
        &mut self,
        guarded: Guarded,
        answer: Result<LeaderEpoch, TxnError>,
        world: &mut World,
    ) {
        let Guarded { request, write, epoch, mut since, .. } = guarded;
        if world.plant == Some(Plant::IgnoreMarkersWhileVerifying) {
            since = world.log(self.here, write.partition).end;
        }
        match answer {
            Ok(_) if self.owned_epoch(write.partition, world) != Some(epoch) => {}
            Ok(coordinator) => {
                let pass = Pass { since, coordinator, fresh_epoch: request.flow == Flow::Implicit };
                self.take_write(guarded, Some(pass), world);
            }
            Err(error) => self.say(Said::ToProducer(request, Err(error)), world),
        }
    }

    fn take_write(&mut self, guarded: Guarded, pass: Option<Pass>, world: &mut World) {
        let Guarded { request, write: Write { author, partition, sequence, transaction }, .. } =
            guarded;
        let producer = Producer { id: author.id, epoch: author.epoch, first_sequence: sequence };
        let mut builder = BatchBuilder::new(TIME).by(producer).transactional();
        builder.push(None, None);
        let built = builder.finish(Codec::None);
        match self.book(partition, world).ledger.check(&built.batch().header, pass) {
            Ok(None) => self.store(partition, Content::Record(built, transaction), world),
            Ok(Some(_)) => world.met.push("retried transactional writes"),
            Err(error) => {
                let overtaken = error == SequenceError::NotInTransaction;
                world.met.push(if overtaken {
                    "verifications overtaken by a marker"
                } else {
                    "fenced writes"
                });
                let error = if overtaken { TxnError::Concurrent } else { TxnError::Fenced };
                return self.say(Said::ToProducer(request, Err(error)), world);
            }
        }
        self.hold(partition, Said::ToProducer(request, Ok(author)), world);
    }

    pub(super) fn mark(
        &mut self,
        from: ProcessId,
        ending: Ending,
        (partition, epoch): (usize, LeaderEpoch),
        world: &mut World,
    ) {
        if self.owned_epoch(partition, world) != Some(epoch) {
            return;
        }
        match self.book(partition, world).ledger.check_ending(&ending) {
            Ok(true) => {
                world.note(Some(partition), format_args!("{} marks: {ending:?}", self.here));
                self.store(partition, Content::Marker(ending.build(TIME)), world);
                if world.plant != Some(Plant::RepeatMarkers) {
                    self.book(partition, world).ledger.note_ending(&ending);
                }
                world.tempt(self.here, partition);
            }
            Ok(false) => world.met.push("repeated markers"),
            Err(_) => return world.met.push("markers of a fenced coordinator"),
        }
        let marked = Said::ToProcess(from, Message::Marked(ending, partition));
        match world.plant {
            Some(Plant::CountMarkerBeforeItCommits) => self.say(marked, world),
            _ => self.hold(partition, marked, world),
        }
    }

    /// Consumers read all that they may, from the owner and from each follower that is in sync.
    pub(super) fn read_committed(&mut self, partition: usize, world: &mut World) {
        let replica = &self.hosted[partition].replica;
        let serves = matches!(replica.duty, Duty::Own(_) | Duty::Follow { in_sync: true, .. });
        let (here, committed) = (self.here, replica.high_watermark());
        let is_read = self.part.books.get(partition).is_some_and(|it| it.read_to >= committed);
        if !serves || is_read || self.bounds(partition, world).is_none() {
            return;
        }
        let Book { ledger, read_to, .. } = self.book(partition, world);
        let stable = ledger.transactions.last_stable(committed);
        if stable <= *read_to {
            return;
        }
        let aborted = ledger.transactions.aborted_in(*read_to, stable);
        let unread = world.disks[slot(here)].logs[partition].batches_from(*read_to);
        for batch in unread.iter().take_while(|batch| batch.base < stable) {
            if let Some(Content::Record(built, number)) = world.dealings.contents.get(&batch.value)
            {
                let producer = built.batch().header.producer().map(|it| it.id);
                let mut own = aborted.iter().filter(|it| Some(it.producer) == producer);
                let skipped = own.any(|it| (it.first..it.marker).contains(&batch.base));
                world.dealings.outcomes[*number].note_read(partition, batch.base, skipped);
            }
        }
        *read_to = stable;
    }

    /// Whether consumers here have read past every transaction in the log.
    pub(super) fn has_read_all(&self, partition: usize, world: &World) -> bool {
        let read_to = self.part.books.get(partition).map_or(Offset(0), |book| book.read_to);
        read_to >= world.disks[slot(self.here)].logs[partition].end
    }
}
