//! The owner of the transactions topic: it loads the machine, runs it, and delivers its decisions.

use std::time::Duration;

use uuid::Uuid;

use super::super::process::Process;
use super::super::world::{Event, Millis, Plant, World};
use super::{Asks, Content, Guarded, Message, Request, Said, TRANSACTIONS};
use crate::config::TransactionsConfig;
use crate::coordinator::{Machine, Now, Step, Stored};
use crate::log::Ending;
use crate::metadata::Image;
use crate::txn::{Name, Participant, Phase, Record, Transactions, TxnError};
use crate::types::{
    LeaderEpoch, Offset, PartitionIndex, PartitionKey, ProducerId, Timestamp, TopicId,
};

const TIMEOUT: Duration = Duration::from_millis(2500);
const RETRY_DELAY: Millis = 200;

pub struct Office {
    epoch: LeaderEpoch,
    machine: Transactions,
    deliveries: Vec<Delivery>,
}

struct Delivery {
    id: Name,
    ending: Ending,
    left: Vec<usize>,
    /// None until the decision is committed.
    send_at: Option<Millis>,
}

impl Office {
    pub fn is_at_rest(&self) -> bool {
        self.machine.list().all(|(_, it)| matches!(it.phase, Phase::Empty | Phase::Ended(_)))
    }
}

impl Process {
    /// Drops the machine when its epoch ends, and loads one when an epoch begins.
    pub(super) fn keep_office(&mut self, world: &mut World) {
        let owned = self.owned_epoch(TRANSACTIONS, world);
        if owned == self.part.office.as_ref().map(|office| office.epoch) {
            return;
        }
        self.part.office = owned.map(|epoch| {
            let first_id = ProducerId((world.fresh_id() as i64) << 16);
            let mut machine = Transactions::new(TransactionsConfig::default(), first_id);
            for batch in world.log(self.here, TRANSACTIONS).batches.clone() {
                if let Some(Content::Stored(key, value)) = world.dealings.contents.get(&batch.value)
                {
                    machine.apply(&Record::decode(key, value.as_deref()).expect("it was encoded"));
                }
            }
            machine.on_loaded(now(world));
            let ending = machine.list().any(|(_, it)| matches!(it.phase, Phase::Ending(_)));
            world.met.extend(ending.then_some("decisions finished by another coordinator"));
            Office { epoch, machine, deliveries: Vec::new() }
        });
    }

    /// Runs an operation and appends its records. None unless this is the coordinator.
    fn step<T>(
        &mut self,
        world: &mut World,
        operation: impl FnOnce(&mut Transactions, &mut Step<Transactions>) -> T,
    ) -> Option<T> {
        let (office, image) = (self.part.office.as_mut()?, Image::default());
        let mut step = Step::at(now(world), &image);
        let result = operation(&mut office.machine, &mut step);
        for record in step.records {
            let shown = record.entry.as_ref().map(|it| (it.author, it.phase));
            world.note(None, format_args!("{} stores {}: {shown:?}", self.here, record.id));
            self.store(TRANSACTIONS, Content::Stored(record.key(), record.value()), world);
        }
        Some(result)
    }

    pub(super) fn coordinate(&mut self, request: Request, world: &mut World) {
        let Request { id, flow, asks, .. } = request;
        let answer = self.step(world, |machine, step| match asks {
            Asks::Init(was) => machine.init(id, Some(TIMEOUT), was, step),
            Asks::Add(author, partition) => {
                machine.add(id, author, &[participant(partition)], flow, step).map(|()| author)
            }
            Asks::End(author, marker) => machine.end(id, author, marker, flow, step),
            Asks::Write(_) => unreachable!("it goes to the partition's owner"),
        });
        match answer.map(|answer| Said::ToProducer(request, answer)) {
            Some(said) if world.plant == Some(Plant::AnswerBeforeDecisionCommits) => {
                self.say(said, world)
            }
            Some(said) => self.hold(TRANSACTIONS, said, world),
            None => {}
        }
    }

    pub(super) fn enlist(&mut self, guarded: Guarded, world: &mut World) {
        let Guarded { request: Request { id, flow, .. }, write, .. } = guarded;
        let partitions = [participant(write.partition)];
        let answer =
            self.step(world, |it, step| it.enlist(id, write.author, &partitions, flow, step));
        if let Some((answer, office)) = answer.zip(self.part.office.as_ref()) {
            let answer =
                answer.and_then(|added| added[0].then_some(office.epoch).ok_or(TxnError::NotAdded));
            self.hold(
                TRANSACTIONS,
                Said::ToProcess(guarded.at, Message::Enlisted(guarded, answer)),
                world,
            );
        }
    }

    pub(super) fn run_office(&mut self, world: &mut World) {
        let Some(office) = &self.part.office else { return };
        if let Some(at) = office.machine.next_deadline()
            && self.is_due((at - world.began).as_millis() as Millis, world)
        {
            world.met.push("transactions that timed out");
            self.step(world, Transactions::on_deadline);
        }
        self.take_decisions(world);
        let mut deliveries = std::mem::take(&mut self.office().deliveries);
        for done in deliveries.extract_if(.., |it| it.send_at.is_some() && it.left.is_empty()) {
            self.step(world, |machine, step| machine.complete(&done.id, step));
        }
        for Delivery { ending, left, send_at, .. } in &mut deliveries {
            if send_at.is_some_and(|at| self.is_due(at, world)) {
                for &partition in &*left {
                    let Some((owner, epoch)) = self.owner_of(partition, world) else { continue };
                    let mark = Message::Mark { from: self.id, ending: *ending, partition, epoch };
                    self.say(Said::ToProcess(owner, mark), world);
                }
                self.is_due(*send_at.insert(world.now + RETRY_DELAY), world);
            }
        }
        self.office().deliveries = deliveries;
    }

    fn take_decisions(&mut self, world: &mut World) {
        for decision in self.office().machine.take_decisions() {
            let (epoch, serial) = (self.office().epoch, world.log(self.here, TRANSACTIONS).end);
            let (author, marker) = (decision.author, decision.marker);
            let ending = Ending { author, marker, coordinator: epoch, serial: Some(serial) };
            let left = decision.partitions.iter().map(|key| key.index.0 as usize).collect();
            let send_at = (world.plant == Some(Plant::MarkBeforeDecisionCommits)).then_some(0);
            self.office().deliveries.push(Delivery { id: decision.id, ending, left, send_at });
            self.hold(
                TRANSACTIONS,
                Said::ToProcess(self.id, Message::Decided(epoch, serial)),
                world,
            );
            // Before any disk has the decision.
            if world.chance(world.weather.ambush) {
                world.after(0, Event::Ambush(self.here, TRANSACTIONS));
            }
        }
    }

    pub(super) fn on_decided(&mut self, epoch: LeaderEpoch, serial: Offset, world: &World) {
        for delivery in self.part.office.iter_mut().flat_map(|office| &mut office.deliveries) {
            if (delivery.ending.coordinator, delivery.ending.serial) == (epoch, Some(serial)) {
                delivery.send_at = Some(world.now);
            }
        }
    }

    pub(super) fn on_marked(&mut self, ending: Ending, partition: usize) {
        let deliveries = self.part.office.iter_mut().flat_map(|office| &mut office.deliveries);
        for delivery in deliveries.filter(|it| it.ending == ending) {
            delivery.left.retain(|left| *left != partition);
        }
    }

    fn office(&mut self) -> &mut Office {
        self.part.office.as_mut().expect("this is the coordinator")
    }
}

fn now(world: &World) -> Now {
    Now { instant: world.instant(), wall: Timestamp(world.now as i64) }
}

fn participant(partition: usize) -> Participant {
    let key = PartitionKey { topic: TopicId(Uuid::nil()), index: PartitionIndex(partition as i32) };
    (key, "topic".into())
}
