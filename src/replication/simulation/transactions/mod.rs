//! Transactions on the simulated site. The first partition is the transactions topic, and
//! producers write to the others.
//!
//! The rules are the real ones: `txn::Transactions` with its stored records, and the log's `Ledger`.
//!
//! | Here | Stands for |
//! |---|---|
//! | [`coordinator`] | `coordinator::shard`, `txn::{transactor, courier}` |
//! | [`participant`] | `partition::transact`, `txn::{vouch, marking}`, and `read_committed` consumers |
//! | [`producer`] | clients, of both of KIP-890's protocols |
//!
//! No offsets are committed here, which `server::crashes` does, and a ledger is made anew where the
//! real one is truncated, which `log::tests::model` checks.

mod coordinator;
mod outcomes;
mod participant;
mod producer;

use std::collections::HashMap;

use self::coordinator::Office;
use self::outcomes::Outcome;
use self::participant::Book;
use self::producer::Producer;
use super::process::{Input, Process, ProcessId};
use super::world::{Event, World, slot};
use crate::log::Ending;
use crate::protocol::{Built, Marker};
use crate::txn::{Flow, TxnError};
use crate::types::{Author, InstanceId, LeaderEpoch, Offset};

const TRANSACTIONS: usize = 0;

/// Of a thousand markers and verifications, how many come late or never.
const STRAGGLERS: u32 = 250;

/// What the world holds of transactions. In a run without them it stays empty.
#[derive(Default)]
pub struct Dealings {
    producers: Vec<Producer>,
    /// By each batch's value. Other batches are no part of a transaction.
    contents: HashMap<u64, Content>,
    outcomes: Vec<Outcome>,
}

enum Content {
    /// A key and value of the transactions topic.
    Stored(Vec<u8>, Option<Vec<u8>>),
    /// A transaction's record, by the transaction's number.
    Record(Built, usize),
    Marker(Built),
}

/// What a process holds of them.
#[derive(Default)]
pub struct Part {
    office: Option<Office>,
    books: Vec<Book>,
    /// Each is said once its partition is committed that far, under that epoch.
    held: Vec<(usize, LeaderEpoch, Offset, Said)>,
}

#[derive(Clone, Copy, Debug)]
pub struct Request {
    producer: usize,
    /// Tells its answer from that of an earlier request.
    number: u64,
    id: &'static str,
    flow: Flow,
    asks: Asks,
}

#[derive(Clone, Copy, Debug)]
enum Asks {
    Init(Option<Author>),
    Add(Author, usize),
    Write(Write),
    End(Author, Marker),
}

#[derive(Clone, Copy, Debug)]
pub struct Write {
    author: Author,
    partition: usize,
    sequence: i32,
    transaction: usize,
}

/// A write that waits for its coordinator: at which process, and how its log stood.
#[derive(Clone, Copy, Debug)]
pub struct Guarded {
    request: Request,
    write: Write,
    at: ProcessId,
    epoch: LeaderEpoch,
    since: Offset,
}

#[derive(Clone, Copy, Debug)]
pub enum Message {
    Request(Request),
    Enlist(Guarded),
    Enlisted(Guarded, Result<LeaderEpoch, TxnError>),
    /// The decision with this serial is committed.
    Decided(LeaderEpoch, Offset),
    Mark {
        from: ProcessId,
        ending: Ending,
        partition: usize,
        epoch: LeaderEpoch,
    },
    Marked(Ending, usize),
}

/// What a producer wakes for: the answer to the request with this number, or the end of its wait.
pub type Call = (usize, u64, Option<Result<Author, TxnError>>);

enum Said {
    ToProducer(Request, Result<Author, TxnError>),
    ToProcess(ProcessId, Message),
}

impl Process {
    pub fn on_transaction(&mut self, message: Message, world: &mut World) {
        if self.hosted.is_empty() {
            return;
        }
        self.keep_office(world);
        match message {
            Message::Request(request) => match request.asks {
                Asks::Write(write) => self.guard(request, write, world),
                _ => self.coordinate(request, world),
            },
            Message::Enlist(guarded) => self.enlist(guarded, world),
            Message::Enlisted(guarded, answer) => self.on_enlisted(guarded, answer, world),
            Message::Decided(epoch, serial) => self.on_decided(epoch, serial, world),
            Message::Mark { from, ending, partition, epoch } => {
                self.mark(from, ending, (partition, epoch), world);
            }
            Message::Marked(ending, partition) => self.on_marked(ending, partition),
        }
    }

    pub fn run_transactions(&mut self, world: &mut World) {
        if world.dealings.producers.is_empty() {
            return;
        }
        self.keep_office(world);
        self.run_office(world);
        (1..self.hosted.len()).for_each(|partition| self.read_committed(partition, world));
        for (partition, epoch, end, said) in std::mem::take(&mut self.part.held) {
            if self.owned_epoch(partition, world) != Some(epoch) {
                continue;
            } else if self.hosted[partition].replica.high_watermark() >= end {
                self.say(said, world);
            } else {
                self.part.held.push((partition, epoch, end, said));
            }
        }
    }

    fn owned_epoch(&self, partition: usize, world: &World) -> Option<LeaderEpoch> {
        self.bounds(partition, world).and(self.hosted[partition].replica.owner()).map(|it| it.epoch)
    }

    /// Says something once all that the owned partition now holds is committed.
    fn hold(&mut self, partition: usize, said: Said, world: &mut World) {
        let epoch = self.owned_epoch(partition, world).expect("only an owner waits");
        self.part.held.push((partition, epoch, world.log(self.here, partition).end, said));
    }

    fn say(&self, said: Said, world: &mut World) {
        match said {
            // The network alone would seldom let these two be overtaken by what follows them.
            Said::ToProcess(to, message @ (Message::Mark { .. } | Message::Enlisted(..)))
                if world.chance(STRAGGLERS) =>
            {
                if world.rng.u8(..3) > 0 {
                    let delay = world.rng.u64(200..900);
                    world.tell(delay, to, Input::Transaction(message));
                }
            }
            Said::ToProcess(to, message) if to == self.id => {
                world.tell(0, to, Input::Transaction(message))
            }
            Said::ToProcess(to, message) => world.send(self.here, to, Input::Transaction(message)),
            Said::ToProducer(..) if world.chance(world.weather.lost_message) => {}
            Said::ToProducer(request, answer) => {
                let delay = world.delay(world.weather.slow_message, 1500);
                world.after(
                    delay,
                    Event::Producer((request.producer, request.number, Some(answer))),
                );
            }
        }
    }

    /// The owner of a partition as this process knows it, and its epoch.
    fn owner_of(&self, partition: usize, world: &World) -> Option<(ProcessId, LeaderEpoch)> {
        let placement = &self.image.topic(partition).placement;
        let process = |id: InstanceId| world.listening[slot(id)];
        Some((process(placement.owner?)?, placement.epoch))
    }

    fn store(&mut self, partition: usize, content: Content, world: &mut World) {
        let value = world.fresh_id();
        world.dealings.contents.insert(value, content);
        self.write(partition, value, 1, false, world);
    }
}
