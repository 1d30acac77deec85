//! The owner's end of a connection. It goes on using its positions after the follower has gone.

use super::super::message::LONGEST_WAIT;
use super::fetcher::{Connection, Fetch};
use super::log::Batch;
use super::process::{Input, Process, ProcessId};
use super::world::{Millis, World};
use crate::partition::{Asker, Position, Verdict};
use crate::types::Offset;

const LINGER: Millis = 5;

/// How long a connection is kept without a fetch.
const IDLE: Millis = 2000;

pub struct Supplier {
    connection: Connection,
    follower: ProcessId,
    /// As it was when the round began.
    asker: Asker,
    entries: Vec<Option<Entry>>,
    notices: Vec<Option<Verdict>>,
    /// Whether it owes an answer by `deadline`. If not, it closes then.
    in_round: bool,
    deadline: Millis,
}

#[derive(Clone, Copy)]
struct Entry {
    at: Position,
    verdict: Verdict,
    end: Offset,
    /// The partition's news at the last look.
    looked: Option<u64>,
}

impl Process {
    pub fn on_fetch(&mut self, fetch: Fetch, world: &mut World) {
        let Fetch { connection, opens, follower, incarnation, positions } = fetch;
        let id = follower.instance;
        let admissible = !self.out_of_touch && self.image.serves_as(id, incarnation);
        let asker = Asker { id, incarnation, admissible };
        if opens {
            let (entries, notices) = (vec![None; self.hosted.len()], vec![None; self.hosted.len()]);
            let (in_round, deadline) = (false, 0);
            let new =
                Supplier { connection, follower, asker, entries, notices, in_round, deadline };
            self.suppliers.push(new);
        }
        let Some(supplier) = self.supplier(connection) else { return };
        (supplier.asker, supplier.in_round) = (asker, true);
        supplier.deadline = world.now + LONGEST_WAIT.as_millis() as Millis;
        for (partition, at) in positions {
            let entry = Entry { at, verdict: Verdict::Refused, end: at.end, looked: None };
            supplier.entries[partition] = Some(entry);
        }
    }

    pub fn on_hurry(&mut self, connection: Connection) {
        if let Some(supplier) = self.supplier(connection).filter(|it| it.in_round) {
            supplier.deadline = 0;
        }
    }

    fn supplier(&mut self, connection: Connection) -> Option<&mut Supplier> {
        self.suppliers.iter_mut().find(|it| it.connection == connection)
    }

    pub fn run_suppliers(&mut self, world: &mut World) {
        let mut suppliers = std::mem::take(&mut self.suppliers);
        // One follower's position can be news to another.
        while suppliers.iter_mut().any(|it| it.in_round && self.look_at_news(it, world)) {}
        suppliers.retain_mut(|supplier| {
            if supplier.in_round && self.is_due(supplier.deadline, world) {
                self.answer(supplier, world);
            }
            supplier.deadline > world.now
        });
        self.suppliers = suppliers;
    }

    /// Says whether there was any.
    fn look_at_news(&mut self, supplier: &mut Supplier, world: &mut World) -> bool {
        let mut any = false;
        for partition in 0..self.hosted.len() {
            if let Some(entry) = &supplier.entries[partition]
                && entry.looked != Some(self.hosted[partition].news)
            {
                self.look(supplier, partition, entry.at, world);
                any = true;
            }
        }
        any
    }

    fn look(&mut self, supplier: &mut Supplier, partition: usize, at: Position, world: &mut World) {
        let (looked, asker) = (Some(self.hosted[partition].news), supplier.asker);
        let (mut verdict, mut end) = (Verdict::Refused, at.end);
        if let Some(bounds) = self.bounds(partition, world) {
            let (replica, proposed) = (&mut self.hosted[partition].replica, &mut false);
            let log = world.log(self.here, partition);
            ((verdict, *proposed), end) = (replica.on_position(asker, at, bounds, log), bounds.end);
            if *proposed {
                let (here, id) = (self.here, asker.id);
                let what = if verdict == Verdict::Refused { "resign for" } else { "admit" };
                world.note(Some(partition), format_args!("{here} would {what} {id} at {}", at.end));
                self.tasks.look_over_at = 0;
                world.tempt(id, partition);
            }
            if verdict != Verdict::Refused {
                world.excuse_if_rolled_back(self.here, partition);
            }
            self.publish(partition, world);
        }
        let agreed = matches!(verdict, Verdict::Agreed { .. });
        supplier.entries[partition] = agreed.then_some(Entry { at, verdict, end, looked });
        if verdict.is_news_to(at) {
            supplier.notices[partition] = Some(verdict);
            supplier.deadline = supplier.deadline.min(world.now + LINGER);
        }
        if agreed && end > at.end {
            supplier.deadline = 0;
        }
    }

    fn answer(&mut self, supplier: &mut Supplier, world: &mut World) {
        let mut parts = Vec::new();
        for partition in 0..self.hosted.len() {
            let notice = supplier.notices[partition].take();
            let entry = &mut supplier.entries[partition];
            if let Some(entry) = entry.take_if(|entry| entry.end > entry.at.end) {
                parts.push((partition, entry.verdict, self.read(partition, entry, world)));
            } else if let Some(verdict) = notice {
                if let (Some(entry), Verdict::Agreed { high_watermark, .. }) = (entry, verdict) {
                    entry.at.high_watermark = high_watermark;
                }
                parts.push((partition, verdict, Vec::new()));
            }
        }
        (supplier.in_round, supplier.deadline) = (false, world.now + IDLE);
        world.send(self.here, supplier.follower, Input::Answer(supplier.connection, parts));
    }

    /// At least one batch, and not always all.
    fn read(&self, partition: usize, entry: Entry, world: &mut World) -> Vec<Batch> {
        let room = if world.chance(300) { world.rng.usize(1..=3) } else { usize::MAX };
        let unsent = world.log(self.here, partition).batches_from(entry.at.end);
        unsent[..room.min(unsent.len())].to_vec()
    }
}
