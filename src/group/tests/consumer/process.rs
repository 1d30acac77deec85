//! A consumer of either protocol that does one thing at each turn, and knows what it is reading.

use super::*;
use crate::group::classic::StoredMember;
use crate::types::PartitionKey;

pub const TOPICS: [&str; 3] = ["t0", "t1", "t2"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Modern,
    Eager,
    Cooperative,
}

pub struct Process {
    /// Its client id, under which answers arrive.
    pub name: String,
    pub kind: Kind,
    pub id: Name,
    pub instance_id: Option<Name>,
    pub generation: i32,
    pub topics: Vec<&'static str>,
    pub by_pattern: bool,
    pub reading: PartitionSet,
    pub told: PartitionSet,
    pub next: Next,
}

pub enum Next {
    Heartbeat,
    /// For a modern member, a heartbeat that leaves nothing out.
    Join,
    Sync(Vec<StoredMember>),
}

impl Process {
    pub fn take_turn(&mut self, group: &mut Scenario) {
        if self.read_answer(group) || group.is_waiting(&self.name) {
            return;
        }
        let client = group.client(&self.name);
        (client.member_id, client.generation) = (self.id.clone(), self.generation);
        client.instance_id = self.instance_id.clone();
        let has_revoked = self.reading != self.told;
        self.reading = self.told.clone();
        match std::mem::replace(&mut self.next, Next::Heartbeat) {
            next if self.kind == Kind::Modern => {
                self.beat(group, matches!(next, Next::Join), has_revoked);
            }
            Next::Heartbeat if !has_revoked => {
                group.heartbeat(&self.name).unwrap_or_else(|error| self.on_error(error));
            }
            Next::Heartbeat | Next::Join => {
                if self.kind == Kind::Eager {
                    self.lose_partitions();
                }
                let offers = classic_offers(&self.topics, listed(&self.reading, &group.site));
                group.join_with(&self.name, |join| join.offers = offers);
            }
            Next::Sync(members) => {
                let shares = lead(&members, &group.site);
                let shares =
                    members.iter().zip(&shares).map(|(it, share)| (&*it.profile.id, &**share));
                group.sync_with(&self.name, shares.collect());
            }
        }
    }

    /// Whatever answer is on its way never arrives, and it starts again with a whole request.
    pub fn lose_connection(&mut self, group: &mut Scenario) {
        self.lose_answer(group);
        self.next = Next::Join;
    }

    /// A modern member carries on as if nothing had happened, as librdkafka does.
    pub fn lose_answer(&mut self, group: &mut Scenario) {
        group.waiting.values_mut().filter(|name| **name == self.name).for_each(String::clear);
        let client = group.client(&self.name);
        (client.join, client.sync, client.beat) = (None, None, None);
        if self.kind != Kind::Modern || self.generation == 0 {
            self.next = Next::Join;
        }
    }

    pub fn leave(self, group: &mut Scenario) {
        if self.kind == Kind::Modern {
            let epoch = if self.instance_id.is_some() { Epoch::AWAY } else { Epoch::LEAVE };
            group.send(&self.name, |beat| beat.epoch = epoch);
        } else if self.instance_id.is_none() {
            assert!(matches!(group.leave(&self.name), Ok(()) | Err(UnknownMember)));
        }
    }

    pub fn lose_partitions(&mut self) {
        (self.reading, self.told) = Default::default();
    }

    fn beat(&self, group: &mut Scenario, is_full: bool, has_revoked: bool) {
        group.send(&self.name, |beat| {
            beat.owned = (is_full || has_revoked).then(|| self.reading.clone());
            if is_full {
                let (names, pattern) = match self.by_pattern {
                    true => (&[][..], self.topics.join("|")),
                    false => (&self.topics[..], String::new()),
                };
                (beat.topics, beat.pattern) = (topics(names), Some(pattern.into()));
                beat.rebalance_timeout = Some(20 * SECOND);
            }
        });
    }

    fn read_answer(&mut self, group: &mut Scenario) -> bool {
        let client = group.clients.entry(self.name.clone()).or_default();
        let outcome = if let Some(answer) = client.beat.take() {
            answer.map(|standing| {
                self.generation = standing.epoch.0;
                standing.assignment.into_iter().for_each(|told| self.accept(told));
            })
        } else if let Some(answer) = client.join.take() {
            answer.map(|joined| {
                (self.id, self.generation) = (joined.member_id, joined.generation.0);
                self.next = Next::Sync(joined.members);
            })
        } else if let Some(answer) = client.sync.take() {
            answer.map(|bytes| {
                let share = classic::Share::read(&bytes).unwrap();
                let known = share
                    .partitions
                    .iter()
                    .filter_map(|(name, indexes)| Some((group.site.topic(name)?.id, &indexes[..])));
                self.accept(PartitionSet::from_wire(known));
            })
        } else {
            return false;
        };
        outcome.unwrap_or_else(|error| self.on_error(error));
        true
    }

    /// It starts on new partitions at once, and gives up the others at its next turn.
    fn accept(&mut self, told: PartitionSet) {
        self.reading = self.reading.iter().chain(told.iter()).collect();
        self.told = told;
    }

    fn on_error(&mut self, error: GroupError) {
        self.next = Next::Join;
        match error {
            RebalanceInProgress => return,
            IllegalGeneration => {}
            UnknownMember | FencedInstance if self.kind != Kind::Modern => {
                self.id = Name::default()
            }
            UnknownMember | FencedInstance | FencedMemberEpoch | GroupNotFound
            | UnreleasedInstance => self.generation = 0,
            _ => panic!("{} was refused with {error:?}", self.name),
        }
        self.lose_partitions();
    }
}

/// A leader's answer: partitions go round the members, but not while another still owns them.
fn lead(members: &[StoredMember], site: &Image) -> Vec<Bytes> {
    let stated = members.iter().map(|it| classic::Subscription::read(&it.subscription).unwrap());
    let stated: Vec<_> = stated.collect();
    let mut shares = vec![Vec::new(); members.len()];
    for topic in site.topics() {
        let reads = |&seat: &usize| stated[seat].topics.iter().any(|name| **name == *topic.name);
        let readers = (0..members.len()).filter(reads).cycle();
        for (index, reader) in (0..topic.partitions.len() as i32).zip(readers) {
            let owns = |seat: usize| {
                let mut owned = stated[seat].owned.iter();
                owned.any(|(name, indexes)| **name == *topic.name && indexes.contains(&index))
            };
            if (0..members.len()).all(|seat| seat == reader || !owns(seat)) {
                shares[reader].push(PartitionKey { topic: topic.id, index: PartitionIndex(index) });
            }
        }
    }
    let write = |keys| classic_assignment(listed(&PartitionSet::from_iter(keys), site));
    shares.into_iter().map(write).collect()
}
