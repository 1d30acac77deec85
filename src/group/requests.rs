//! Members' requests, each passed to the protocol that its group follows. A group changes protocol
//! when a member of the consumer protocol joins it, and when its last one has gone.

use metrics::counter;

use super::classic::{Claim, ClassicGroup, Generation, Join, JoinRefused, Sync};
use super::consumer::{Beat, ConsumerGroup, Epoch, Standing, Terms, Upgrade};
use super::metrics::at_limit;
use super::record::Record;
use super::shard::{check_id, check_open};
use super::{Assigned, GroupError, Groups, Joined, Name, Step, limits};
use crate::coordinator::Ticket;

const CONVERSIONS: &str = "sluicegate_group_conversions_total";

#[derive(Debug)]
pub enum Reply {
    Join(Result<Joined, JoinRefused>),
    Sync(Result<Assigned, GroupError>),
    Beat(Result<Standing, GroupError>),
}

impl Groups {
    /// Answers `ticket` with a [`Reply::Join`], now or when the rebalance has gathered its members.
    pub fn join(&mut self, id: &str, join: Join, ticket: Ticket, step: &mut Step) {
        // Kafka repeats the id only in a classic group's refusals.
        let is_classic = self.consumer(id).is_none();
        let member_id = if is_classic { join.member_id.clone() } else { Name::default() };
        if let Err(error) = self.try_join(id, join, ticket, step) {
            step.replies.push((ticket, Reply::Join(Err(JoinRefused { error, member_id }))));
        }
    }

    fn try_join(
        &mut self,
        id: &str,
        join: Join,
        ticket: Ticket,
        step: &mut Step,
    ) -> Result<(), GroupError> {
        check_id(id)?;
        let allowed = self.settings.min_session_timeout..=self.settings.max_session_timeout;
        if !join.session_timeout.is_some_and(|timeout| allowed.contains(&timeout)) {
            return Err(GroupError::InvalidSessionTimeout);
        }
        let consumers = self.consumer(id).map(ConsumerGroup::member_count);
        if !join.member_id.is_empty() && (consumers == Some(0) || !self.groups.contains_key(id)) {
            return Err(GroupError::UnknownMember);
        }
        join.check()?;
        self.admit(
            id,
            Claim { member_id: &join.member_id, instance_id: join.instance_id.as_deref() },
        )?;
        let room = self.room_for(id).ok_or_else(|| at_limit("join", GroupError::GroupFull))?;
        match consumers {
            None => self.create(id),
            Some(0) => self.downgrade(id, step),
            Some(_) => {
                return self.operate_consumer(id, step, |group, terms, step| {
                    group.join(join, ticket, terms, step)
                });
            }
        }
        let delay = self.settings.initial_rebalance_delay;
        self.operate(id, step, |group, step| group.join(join, ticket, room, delay, step))?
    }

    /// What a join must pass under either protocol.
    fn admit(&self, id: &str, claim: Claim) -> Result<(), GroupError> {
        check_open(id)?;
        self.check_unfenced(id)?;
        let has_place = self.groups.get(id).is_some_and(|group| {
            group
                .consumer()
                .map_or(group.classic.has_place_for(claim), |it| it.has_place_for(claim))
        });
        if !has_place && self.seats().are_taken() {
            return Err(at_limit("join", GroupError::GroupFull));
        }
        Ok(())
    }

    /// Answers `ticket` with a [`Reply::Sync`], now or when the leader has sent the assignment.
    pub fn sync(&mut self, id: &str, sync: &Sync, ticket: Ticket, step: &mut Step) {
        let room = self.room_for(id).unwrap_or(0);
        let answer = if self.consumer(id).is_some() {
            self.operate_consumer(id, step, |group, terms, step| group.sync(sync, terms, step))
        } else {
            let waits = self.operate(id, step, |group, step| group.sync(sync, ticket, room, step));
            let Err(error) = waits.flatten() else { return };
            Err(error)
        };
        step.replies.push((ticket, Reply::Sync(answer)));
    }

    pub fn heartbeat(
        &mut self,
        id: &str,
        claim: Claim,
        generation: Generation,
        step: &mut Step,
    ) -> Result<(), GroupError> {
        if self.consumer(id).is_some() {
            return self.operate_consumer(id, step, |group, terms, step| {
                group.heartbeat(claim, generation, terms, step.now)
            });
        }
        self.operate(id, step, |group, step| group.heartbeat(claim, generation, step.now))?
    }

    /// Returns an outcome for each of `members`.
    pub fn leave(
        &mut self,
        id: &str,
        members: &[Claim],
        step: &mut Step,
    ) -> Result<Vec<Result<(), GroupError>>, GroupError> {
        check_id(id)?;
        let outcomes = if self.consumer(id).is_some() {
            Ok(self.operate_consumer(id, step, |group, _, step| group.leave(members, step)))
        } else {
            self.operate(id, step, |group, step| group.leave(members, step))
        };
        Ok(outcomes.unwrap_or_else(|error| vec![Err(error); members.len()]))
    }

    /// Answers `ticket` with a [`Reply::Beat`], now or when the group's target has taken in the
    /// member's subscription.
    pub fn beat(&mut self, id: &str, beat: Beat, ticket: Ticket, step: &mut Step) {
        let outcome = self.prepare_for(id, &beat, step).and_then(|()| {
            self.operate_consumer(id, step, |group, terms, step| {
                group.beat(beat, ticket, terms, step)
            })
        });
        if let Err(error) = outcome {
            step.replies.push((ticket, Reply::Beat(Err(error))));
        }
    }

    /// Makes the group one of the consumer protocol, if that is what `beat` joins.
    fn prepare_for(&mut self, id: &str, beat: &Beat, step: &mut Step) -> Result<(), GroupError> {
        check_id(id)?;
        let mut names = beat.instance_id.iter().chain([&beat.member_id]);
        if names.any(|name| name.len() > limits::NAME_BYTES) {
            return Err(GroupError::NameTooLong);
        }
        match beat.epoch {
            Epoch::JOIN => self.admit(id, beat.claim())?,
            Epoch::LEAVE | Epoch::AWAY => {}
            _ => self.check_unfenced(id)?,
        }
        if self.consumer(id).is_some() {
            return Ok(());
        }
        if beat.epoch != Epoch::JOIN {
            // A member that comes from a link's primary gives up at the one error, and joins at the other.
            let has_moved_here = self.offsets(id).any(|(_, _, offset)| offset.copied);
            return Err(if has_moved_here {
                GroupError::UnknownMember
            } else {
                GroupError::GroupNotFound
            });
        }
        let live = self.groups.get(id).filter(|group| !group.is_empty()).map(|it| &it.classic);
        let upgrade = live.map(|it| Upgrade::of(it, step.image)).transpose()?.unwrap_or_default();
        let room = self.room_for(id).map(|room| room + live.map_or(0, ClassicGroup::bytes));
        if !room.is_some_and(|room| upgrade.has_room_for(&beat.member(None), room)) {
            return Err(at_limit("join", GroupError::GroupFull));
        }
        self.create(id);
        self.upgrade(id, upgrade, step);
        Ok(())
    }

    fn upgrade(&mut self, id: &str, upgrade: Upgrade, step: &mut Step) {
        let group = &self.groups[id];
        let (id, was_live) = (group.id().clone(), !group.is_empty());
        let mut consumer = ConsumerGroup::new(id.clone(), &self.settings);
        self.dissolve(&id, step);
        consumer.found(upgrade, &self.terms(&id), step);
        self.edit(&id, |group| {
            group.classic.send_away(step);
            group.consumer = Some(Box::new(consumer));
        });
        self.write(Record::Group { group: id.clone(), value: None }, step);
        if was_live {
            note_conversion(&id, "consumer");
        }
    }

    fn downgrade(&mut self, id: &str, step: &mut Step) {
        let stored = self.consumer(id).expect("the caller found it").as_classic(step);
        let id = self.groups[id].id().clone();
        if !stored.members.is_empty() {
            note_conversion(&id, "classic");
        }
        self.write(Record::Group { group: id.clone(), value: Some(stored) }, step);
        self.dissolve(&id, step);
        self.edit(&id, |group| group.classic.find_leader(step));
    }

    /// Deletes whatever records of the consumer protocol a group has.
    pub(super) fn dissolve(&mut self, id: &str, step: &mut Step) {
        self.edit(id, |group| group.consumer.take().map(|consumer| consumer.dissolve(step)));
    }

    /// Runs an operation on a group of the consumer protocol, and starts what it calls for.
    pub(super) fn operate_consumer<T>(
        &mut self,
        id: &str,
        step: &mut Step,
        operation: impl FnOnce(&mut ConsumerGroup, &Terms, &mut Step) -> T,
    ) -> T {
        let (terms, review_at) = (self.terms(id), self.next_review(step.now));
        let outcome = self.edit(id, |group| {
            group.review_by(review_at);
            group.consumer_mut().map(|group| operation(group, &terms, step))
        });
        let outcome = outcome.flatten().expect("the caller found it");
        let has_patterns = self.consumer(id).is_some_and(ConsumerGroup::has_patterns);
        let (site, terms) =
            (has_patterns.then(|| self.catalogue.names(step.image)), self.terms(id));
        self.edit(id, |group| group.consumer_mut().map(|group| group.plan(site, &terms, step)));
        if self.consumer(id).is_some_and(ConsumerGroup::can_downgrade) {
            self.downgrade(id, step);
        }
        outcome
    }

    pub(super) fn consumer(&self, id: &str) -> Option<&ConsumerGroup> {
        self.groups.get(id)?.consumer()
    }
}

fn note_conversion(id: &Name, protocol: &'static str) {
    counter!(CONVERSIONS, "to" => protocol).increment(1);
    tracing::info!(group = &**id, protocol, "group has changed its protocol");
}
