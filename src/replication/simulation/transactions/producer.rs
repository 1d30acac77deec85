//! Transactional producers. Each repeats a request until it is answered, or gives up on it.

use super::super::process::Input;
use super::super::run::Simulation;
use super::super::world::{Event, Millis, World};
use super::outcomes::Outcome;
use super::{Asks, Call, Message, Request, TRANSACTIONS, Write};
use crate::protocol::Marker;
use crate::txn::{Flow, TxnError};
use crate::types::Author;

const PATIENCE: Millis = 300;

pub struct Producer {
    request: Request,
    /// The next on each partition, under its present epoch.
    sequences: Vec<i32>,
    transaction: usize,
    /// The partitions that it has yet to write to.
    unwritten: Vec<usize>,
}

impl World {
    /// Two producers, which may be rivals for one id.
    pub fn start_producers(&mut self) {
        for (producer, id) in
            ["a", if self.chance(250) { "a" } else { "b" }].into_iter().enumerate()
        {
            let flow = if self.rng.bool() { Flow::Explicit } else { Flow::Implicit };
            let request = Request { producer, number: 0, id, flow, asks: Asks::Init(None) };
            let (sequences, unwritten) = Default::default();
            self.dealings.producers.push(Producer {
                request,
                sequences,
                transaction: 0,
                unwritten,
            });
            self.after(100, Event::Producer((producer, 0, None)));
        }
    }
}

impl Simulation {
    pub fn wake_producer(&mut self, (index, number, answer): Call) {
        let world = &mut self.world;
        let mut producers = std::mem::take(&mut world.dealings.producers);
        let producer = &mut producers[index];
        let is_current = producer.request.number == number;
        let pause = is_current.then(|| producer.go_on(answer, world));
        let request = producer.request;
        world.dealings.producers = producers;
        match pause {
            Some(0) => self.send(request),
            Some(pause) => world.after(pause, Event::Producer((index, request.number, None))),
            None => {}
        }
    }

    /// Sends to whichever owner some instance names.
    fn send(&mut self, request: Request) {
        let world = &mut self.world;
        world.after(PATIENCE, Event::Producer((request.producer, request.number, None)));
        let partition =
            if let Asks::Write(write) = request.asks { write.partition } else { TRANSACTIONS };
        let asked = self.processes[world.rng.usize(..self.processes.len())].as_ref();
        if let Some((owner, _)) = asked.and_then(|it| it.owner_of(partition, world)) {
            // Nothing in the first protocol keeps a late one of these out of the next transaction.
            let is_prompt =
                request.flow == Flow::Explicit && !matches!(request.asks, Asks::Write(_));
            let delay = world.delay(if is_prompt { 0 } else { world.weather.slow_message }, 1500);
            world.tell(delay, owner, Input::Transaction(Message::Request(request)));
        }
    }
}

impl Producer {
    /// Chooses its next request, and gives how long it first rests.
    fn go_on(&mut self, answer: Option<Result<Author, TxnError>>, world: &mut World) -> Millis {
        let (next, pause) = match (self.request.asks, answer) {
            (Asks::Write(write), None) if world.chance(300) => {
                (Asks::End(write.author, Marker::Abort), 0)
            }
            (Asks::End(..), None) if world.chance(300) => (Asks::Init(None), 0),
            (_, None) => return 0,
            (_, Some(Err(TxnError::Concurrent))) => (self.request.asks, 20),
            (_, Some(Err(_))) => (Asks::Init(None), world.rng.u64(1..600)),
            (asks, Some(Ok(author))) => self.after(asks, author, world),
        };
        self.request = Request { asks: next, number: self.request.number + 1, ..self.request };
        pause
    }

    fn after(&mut self, answered: Asks, author: Author, world: &mut World) -> (Asks, Millis) {
        match answered {
            Asks::Add(_, partition) => return (self.write(author, partition), 0),
            Asks::Write(write) => self.sequences[write.partition] += 1,
            // Its epoch may have writes of unknown fate, which only a new one is rid of.
            Asks::End(old, Marker::Abort) if old == author => {
                return (Asks::Init(Some(author)), world.rng.u64(..400));
            }
            Asks::End(old, marker) => {
                world.dealings.outcomes[self.transaction].told_committed = marker == Marker::Commit;
                world.met.push("ended transactions");
                self.begin(old != author, world);
            }
            Asks::Init(_) => self.begin(true, world),
        }
        if world.chance(20) {
            return (Asks::Init(None), world.rng.u64(1..4000));
        }
        let pause = if matches!(answered, Asks::End(..)) { world.rng.u64(..400) } else { 0 };
        match self.unwritten.pop() {
            Some(partition) if self.request.flow == Flow::Explicit => {
                (Asks::Add(author, partition), pause)
            }
            Some(partition) => (self.write(author, partition), pause),
            None if world.chance(300) => (Asks::End(author, Marker::Abort), world.rng.u64(..400)),
            None => {
                world.dealings.outcomes[self.transaction].asked_commit = true;
                (Asks::End(author, Marker::Commit), 0)
            }
        }
    }

    fn begin(&mut self, new_epoch: bool, world: &mut World) {
        if new_epoch {
            self.sequences = vec![0; world.partitions().end];
        }
        self.unwritten = world.partitions().skip(1).collect();
        world.rng.shuffle(&mut self.unwritten);
        self.transaction = world.dealings.outcomes.len();
        world.dealings.outcomes.push(Outcome::default());
    }

    fn write(&self, author: Author, partition: usize) -> Asks {
        let (sequence, transaction) = (self.sequences[partition], self.transaction);
        Asks::Write(Write { author, partition, sequence, transaction })
    }
}
