//! A partition on one instance: its [`Replica`], applied to its log.

use std::rc::Rc;

use super::etcd::Topic;
use super::fetcher::Connection;
use super::log::Batch;
use super::process::{Input, Process};
use super::world::{Plant, World, slot};
use crate::config::SyncMode;
use crate::log::Bounds;
use crate::partition::{Duty, Position, Repair, Replica, Verdict};
use crate::types::Offset;

pub struct Hosted {
    pub replica: Replica,
    pub topic: Rc<Topic>,
    pub under_repair: bool,
    /// Rises whenever the followers' connections would be told of a change.
    pub news: u64,
    /// The start and the high watermark.
    marks: (Offset, Offset),
    /// How far consumers have read here under the present duty.
    read_to: Offset,
    /// The batches whose producers wait.
    unacknowledged: Vec<Batch>,
}

#[derive(Clone, Copy, Debug)]
pub enum Chore {
    Repair(Repair),
    Discard,
    SetAside,
    /// The only one for which the partition is not idle.
    Trim(Offset),
}

impl Process {
    pub fn host(&mut self, partition: usize, world: &mut World) {
        let topic = self.image.topic(partition).clone();
        let log = world.log(self.here, partition);
        if log.emptied && topic.placement.replicas == [self.here] {
            log.reset(log.end);
        }
        self.hosted.push(Hosted {
            replica: Replica::new(self.here, world.sync),
            topic,
            under_repair: false,
            news: 0,
            marks: Default::default(),
            read_to: Offset(0),
            unacknowledged: Vec::new(),
        });
        self.change_role(partition, world);
    }

    pub fn follow_topic(&mut self, partition: usize, world: &mut World) {
        let (topic, hosted) = (self.image.topic(partition), &mut self.hosted[partition]);
        if !Rc::ptr_eq(topic, &hosted.topic) {
            hosted.topic = topic.clone();
            self.change_role(partition, world);
        }
    }

    pub fn bounds(&self, partition: usize, world: &World) -> Option<Bounds> {
        let bounds = world.disks[slot(self.here)].logs[partition].bounds();
        match world.plant {
            Some(Plant::AcknowledgeBeforeSync) => bounds.map(|it| Bounds { durable: it.end, ..it }),
            _ => bounds,
        }
    }

    fn change_role(&mut self, partition: usize, world: &mut World) {
        let end = self.bounds(partition, world).map_or(Offset(0), |bounds| bounds.end);
        let (here, hosted) = (self.here, &mut self.hosted[partition]);
        let followed = |replica: &Replica| match replica.duty {
            Duty::Follow { epoch, .. } => Some(epoch),
            _ => None,
        };
        let (Topic { placement, config }, before) = (&*hosted.topic, followed(&hosted.replica));
        match hosted.under_repair {
            false => hosted.replica.on_placement(placement, config, end),
            true => hosted.replica.duty = Duty::Idle,
        }
        if let Some(owner) = hosted.replica.owner() {
            let log = world.log(here, partition);
            log.epochs.begin(owner.epoch, log.end);
            world.audit_owner(self.id, partition, owner.epoch);
        }
        if world.plant == Some(Plant::TruncateToHighWatermark) && followed(&hosted.replica) > before
        {
            let log = world.log(here, partition);
            log.truncate(log.committed);
            world.audit_holders(partition);
        }
        (hosted.news, hosted.read_to) = (hosted.news + 1, Offset(0));
        self.publish(partition, world);
    }

    /// Works the marks out again, and serves the consumers and producers that wait.
    pub fn publish(&mut self, partition: usize, world: &mut World) {
        let (here, bounds) = (self.here, self.bounds(partition, world));
        let hosted = &mut self.hosted[partition];
        let Some(bounds) = bounds else { return hosted.news += 1 };
        hosted.replica.on_log(bounds);
        let high_watermark = hosted.replica.high_watermark();
        world.log(here, partition).committed = bounds.committed.max(high_watermark);
        let marks = (bounds.start, high_watermark);
        hosted.news += u64::from(std::mem::replace(&mut hosted.marks, marks) != marks);

        let owner = hosted.replica.owner();
        let follows = matches!(hosted.replica.duty, Duty::Follow { in_sync: true, .. });
        if (owner.is_some() || follows) && hosted.read_to < high_watermark {
            let unread = world.log(here, partition).batches_from(hosted.read_to).to_vec();
            for batch in unread.into_iter().take_while(|batch| batch.base < high_watermark) {
                world.audit_shown(here, partition, batch);
            }
            world.met.extend(follows.then_some("reads from followers"));
            hosted.read_to = high_watermark;
        }
        hosted.unacknowledged.retain(|batch| {
            let Some(owner) = owner.filter(|it| it.epoch == batch.epoch) else { return false };
            if high_watermark >= batch.end {
                world.note(Some(partition), format_args!("{here} acknowledges {batch:?}"));
                world.met.push("acknowledgements");
                world.audit_shown(here, partition, *batch);
                let last = &mut world.records[partition].last_acknowledged;
                *last = batch.value.max(*last);
            }
            high_watermark < batch.end && owner.may_commit
        });
    }

    /// Most producers ask for `acks=all`. The others append while too few replicas are in sync.
    pub fn produce(&mut self, partition: usize, world: &mut World) {
        let (acks_all, bounds) = (world.chance(850), self.bounds(partition, world));
        let owner = bounds.and(self.hosted[partition].replica.owner());
        if owner.is_some_and(|owner| !acks_all || owner.may_commit) {
            let (value, records) = (world.fresh_id(), world.rng.i64(1..=3));
            self.write(partition, value, records, acks_all, world);
        }
    }

    /// Appends as the owner.
    pub fn write(
        &mut self,
        partition: usize,
        value: u64,
        records: i64,
        acks_all: bool,
        world: &mut World,
    ) {
        let (here, hosted) = (self.here, &mut self.hosted[partition]);
        let epoch = hosted.replica.owner().expect("only an owner writes").epoch;
        let end = world.log(here, partition).end;
        let batch = Batch { value, epoch, base: end, end: end + records };
        world.note(Some(partition), format_args!("{here} appends {batch:?}"));
        hosted.unacknowledged.extend(acks_all.then_some(batch));
        hosted.news += 1;
        self.append(partition, &[batch], world);
        self.publish(partition, world);
    }

    fn append(&mut self, partition: usize, batches: &[Batch], world: &mut World) {
        batches.iter().for_each(|batch| world.log(self.here, partition).append(*batch));
        self.schedule_sync(partition, world);
    }

    fn schedule_sync(&self, partition: usize, world: &mut World) {
        let log = world.log(self.here, partition);
        if log.syncing.is_none() && log.durable < log.end {
            log.syncing = Some(log.end);
            let interval = if world.sync == SyncMode::Interval { 600 } else { 0 };
            let delay = interval + world.delay(world.weather.slow_disk, 700);
            world.tell(delay, self.id, Input::Synced(partition));
        }
    }

    pub fn on_synced(&mut self, partition: usize, world: &mut World) {
        let log = world.log(self.here, partition);
        log.durable = log.durable.max(log.syncing.take().expect("a sync was under way"));
        self.schedule_sync(partition, world);
        self.publish(partition, world);
    }

    /// Stands for retention too. The new start may lie within a batch.
    pub fn delete_records(&mut self, partition: usize, world: &mut World) {
        let Hosted { replica, marks: (start, committed), .. } = &self.hosted[partition];
        if replica.owner().is_some() && self.bounds(partition, world).is_some() {
            let to = Offset(world.rng.i64(start.0..=committed.0 + 4)).min(*committed);
            let deleted_to = &mut world.records[partition].deleted_to;
            *deleted_to = to.max(*deleted_to);
            self.perform(partition, Chore::Trim(to), world);
        }
    }

    pub fn suffer_damage(&mut self, partition: usize, world: &mut World) {
        if world.can_spare(self.here, partition) {
            world.note(Some(partition), format_args!("{} finds its log damaged", self.here));
            world.log(self.here, partition).damaged = true;
            self.publish(partition, world);
        }
    }

    pub fn position(&self, partition: usize, world: &World) -> Option<Position> {
        let log = &world.disks[slot(self.here)].logs[partition];
        self.hosted[partition].replica.position(self.bounds(partition, world)?, log)
    }

    /// Takes the owner's answer to `asked`. None means that it no longer applies.
    pub fn copy(
        &mut self,
        partition: usize,
        (asked, verdict): (Position, Verdict),
        batches: &[Batch],
        world: &mut World,
    ) -> Option<Option<Repair>> {
        let here = self.here;
        self.bounds(partition, world)
            .filter(|it| self.hosted[partition].replica.is_at(asked, *it))?;
        if let (Some(first), Some(last)) = (batches.first(), batches.last()) {
            if first.base < asked.end && !world.log(here, partition).batches.is_empty() {
                return None;
            }
            world.note(Some(partition), format_args!("{here} copies up to {last:?}"));
            self.append(partition, batches, world);
        }
        let (bounds, log) = (self.bounds(partition, world)?, world.log(here, partition));
        let repair = self.hosted[partition].replica.on_verdict(verdict, bounds, log);
        self.publish(partition, world);
        Some(repair)
    }

    pub fn begin(
        &mut self,
        partition: usize,
        chore: Chore,
        waiter: Option<Connection>,
        world: &mut World,
    ) {
        if !matches!(chore, Chore::Trim(_)) {
            self.hosted[partition].under_repair = true;
            self.change_role(partition, world);
        }
        if let Chore::Repair(_) = chore {
            world.tempt(self.here, partition);
        }
        let delay = world.delay(world.weather.slow_disk * 3, 900);
        world.tell(delay, self.id, Input::Chore(partition, chore, waiter));
    }

    pub fn perform(&mut self, partition: usize, chore: Chore, world: &mut World) {
        let (here, log) = (self.here, world.log(self.here, partition));
        let (was, works) = (log.start..log.end, log.damaged == matches!(chore, Chore::SetAside));
        if works {
            let (kind, ()) = match chore {
                Chore::Repair(Repair::Truncate(end)) => ("truncations", log.truncate(end)),
                Chore::Repair(Repair::Reset(start)) => ("resets", log.reset(start)),
                Chore::Discard => ("discarded logs", log.reset(Offset(0))),
                Chore::SetAside => ("damaged logs set aside", log.reset(Offset(0))),
                Chore::Trim(start) => ("trims", log.delete_before(start)),
            };
            world.met.push(kind);
            let was = was.start.0..was.end.0;
            world.note(Some(partition), format_args!("{here} had {was:?}, and does {chore:?}"));
            world.audit_holders(partition);
            self.schedule_sync(partition, world);
        }
        self.publish(partition, world);
        if !matches!(chore, Chore::Trim(_)) {
            self.hosted[partition].under_repair = false;
            self.change_role(partition, world);
        }
    }
}
