//! Keeps a group's target up to date, through jobs on another thread.
//!
//! A group has one job at a time. Its result is taken even if members have come and gone meanwhile,
//! and the next job catches up, so a stream of arrivals cannot hold a group back.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use metrics::counter;

use super::growth::distinct_names;
use super::matches::{Lens, Matches};
use super::members::Session;
use super::pattern::Names;
use super::round::{Cause, Round, Seated};
use super::{Change, ConsumerGroup, Epoch, Member, PartitionSet, Terms};
use crate::config::GroupsConfig;
use crate::coordinator::Now;
use crate::group::locality::{Settling, Terrain};
use crate::group::metrics::REBALANCES;
use crate::group::{Groups, Name, Step, limits};
use crate::metadata::Image;
use crate::security::acl::{Resource, Rights, Subject};
use crate::types::TopicId;

pub struct Planner {
    /// What the job works on. It holds this weakly, so it ends with the group.
    job: Option<Arc<dyn Send + Sync>>,
    /// Why the target is to be looked at, though the group's epoch is unchanged.
    doubt: Option<Cause>,
    matches: Matches,
    /// How many matches count against the limits. It is lowered only when they are all known.
    reserved_matches: usize,
    /// The rights that the last round went by.
    rights: HashMap<Subject, Rights>,
    /// Its topics, with their sizes.
    present: Vec<(TopicId, usize)>,
    /// The sum of those.
    partitions: usize,
    /// The names in its subscriptions and matches that no topic had.
    absent: Vec<Name>,
    settling: Settling,
}

impl Planner {
    /// Topics may have changed while nobody watched.
    pub fn new(settings: &GroupsConfig) -> Self {
        Self {
            job: None,
            doubt: Some(Cause::Topics),
            matches: Matches::default(),
            reserved_matches: 0,
            rights: HashMap::new(),
            present: Vec::new(),
            absent: Vec::new(),
            partitions: 0,
            settling: Settling::new(settings.locality_delay),
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.settling.deadline()
    }

    pub fn on_deadline(&mut self, now: Instant) {
        if self.settling.take_due(now) {
            self.doubt = Some(Cause::Owners);
        }
    }

    fn topics_have_changed(&self, image: &Image) -> bool {
        let size = |id| image.topic_by_id(id).map(|topic| topic.partitions.len());
        self.present.iter().any(|&(id, partitions)| size(id) != Some(partitions))
            || self.absent.iter().any(|name| image.topic(name).is_some())
            || self.rights.iter().any(|(subject, rights)| *rights != rights_of(subject, image))
    }

    fn watch(&mut self, terrain: &Terrain, absent: Vec<Name>, rights: HashMap<Subject, Rights>) {
        self.present = terrain.topics().iter().map(|it| (it.id, it.partitions.len())).collect();
        (self.partitions, self.absent, self.rights) = (terrain.partition_count(), absent, rights);
        self.settling.watch(Some(terrain.clone()));
    }
}

fn rights_of(subject: &Subject, image: &Image) -> Rights {
    image.acls().rights(subject, Resource::Topic)
}

impl ConsumerGroup {
    pub fn has_patterns(&self) -> bool {
        self.members.patterns.keys().len() > 0
    }

    /// Whether a change of metadata may concern it.
    pub fn is_behind(&self, image: &Image) -> bool {
        let planner = &self.planner;
        self.members.count() > 0
            && (self.has_patterns()
                || planner.doubt.is_some()
                || planner.settling.is_behind(image)
                || planner.topics_have_changed(image))
    }

    pub fn on_metadata(&mut self, step: &mut Step) {
        let planner = &mut self.planner;
        if planner.topics_have_changed(step.image) {
            planner.doubt.get_or_insert(Cause::Topics);
        }
        if planner.settling.is_behind(step.image) {
            planner.settling.observe(step.image, step.now.instant);
        }
    }

    pub(super) fn review_topics(&mut self) {
        self.planner.doubt = Some(Cause::Topics);
    }

    pub fn review_locality_later(&mut self, now: Now) {
        self.planner.settling.restart(now.instant);
    }

    /// Starts the next job, if one is needed. `site` names every topic if the group has regexes.
    pub fn plan(&mut self, site: Option<Names>, terms: &Terms, step: &mut Step) {
        let planner = &self.planner;
        let is_due = self.epoch() != self.target_epoch() || planner.doubt.is_some();
        match site {
            _ if planner.job.is_some() => {}
            Some(site)
                if !planner.matches.are_among(&site)
                    || is_due && self.unmatched(step.image).next().is_some() =>
            {
                self.start_matching(site, step);
            }
            _ if is_due => self.start_round(terms, step),
            _ => {}
        }
    }

    pub(super) fn has_matched_all(&self) -> bool {
        self.members.patterns.keys().all(|pattern| self.planner.matches.of(pattern).is_some())
    }

    /// Names may repeat.
    pub(super) fn topic_names(&self) -> impl Iterator<Item = &Name> {
        let matches = self.members.patterns.keys().filter_map(|it| self.planner.matches.of(it));
        self.members.topics.keys().chain(matches.flat_map(|names| names.iter()))
    }

    /// What the group's partitions and matches count against the limits.
    pub(super) fn assigned_bytes(&self) -> usize {
        self.reserved_partitions() * limits::PARTITION_COST
            + self.planner.reserved_matches * limits::TOPIC_COST
    }

    /// What a member's regex gives it. `None` if it has none, or one that has yet to be matched.
    pub(super) fn matched(&self, member: &Member, image: &Image) -> Option<&Names> {
        self.planner.matches.through(&Lens::of(member, image)?)
    }

    fn reserved_partitions(&self) -> usize {
        self.planner.partitions.max(self.members.targeted())
    }

    /// The sessions of the members whose regexes have yet to be matched.
    fn unmatched(&self, image: &Image) -> impl Iterator<Item = &Session> {
        let members = self.members.iter().filter(|(it, _)| it.subscription.pattern.is_some());
        members.filter(|(it, _)| self.matched(it, image).is_none()).map(|(_, session)| session)
    }

    /// Each once.
    fn lenses(&self, image: &Image) -> Vec<Lens> {
        let lenses = self.members.iter().filter_map(|(member, _)| Lens::of(member, image));
        let mut seen = HashSet::new();
        lenses.filter(|lens| seen.insert(lens.clone())).collect()
    }

    fn start_matching(&mut self, site: Names, step: &mut Step) {
        let input = (self.planner.matches.clone(), self.lenses(step.image), site);
        let work = |(old, lenses, site): &(Matches, Vec<Lens>, Names)| {
            let new = old.advanced(lenses, site);
            (!new.is_like(old), new)
        };
        self.offload(input, work, step, |group, _, (differ, matches), terms, step| {
            let growth = matches.count().saturating_sub(group.planner.reserved_matches);
            let mut room = terms.room;
            if group.fits(growth * limits::TOPIC_COST, room) {
                room -= growth * limits::TOPIC_COST;
            } else {
                group.refuse_new_matches(&matches, step);
            }
            group.planner.matches = matches;
            if differ {
                group.planner.doubt.get_or_insert(Cause::Topics);
            }
            // At once, or topics that keep coming would keep the assignor from its turn.
            group.start_round(&Terms { room, ..*terms }, step);
        });
    }

    /// Drops what no member needs any more, and asks for what one lacks.
    fn tidy_matches(&mut self, image: &Image) {
        let lenses = self.lenses(image);
        let planner = &mut self.planner;
        planner.matches.retain(&lenses);
        if lenses.iter().any(|lens| planner.matches.through(lens).is_none()) {
            planner.matches.reopen();
        }
        let is_whole = lenses.is_empty() || planner.matches.is_whole();
        let kept = if is_whole { 0 } else { planner.reserved_matches };
        planner.reserved_matches = planner.matches.count().max(kept);
    }

    fn start_round(&mut self, terms: &Terms, step: &mut Step) {
        let image = step.image;
        self.tidy_matches(image);
        // Such a member would lose its partitions. One with a new regex is just left waiting.
        if self.unmatched(image).any(|session| session.is_covered) {
            return;
        }
        let doubt = self.planner.doubt.take();
        if self.members.count() == 0 {
            return self.planner.watch(&Terrain::default(), Vec::new(), HashMap::new());
        }
        let is_due = self.epoch() != self.target_epoch();
        let Some(cause) = is_due.then_some(Cause::Members).or(doubt) else { return };
        let members = self.seat_members(image);
        let mut names = distinct_names(members.iter().filter_map(|it| it.matched.as_ref()));
        names.extend(self.members.topics.keys());
        let terrain = Terrain::of(image, names.iter().map(|name| &***name));
        let absent = names.into_iter().filter(|it| image.topic(it).is_none()).cloned().collect();
        let growth = terrain.partition_count().saturating_sub(self.reserved_partitions());
        if !self.fits(growth * limits::PARTITION_COST, terms.room) && self.refuse_new_topics(step) {
            return self.start_round(terms, step);
        }
        let subjects = members.iter().filter_map(|it| it.member.subject.as_ref());
        let rights = subjects.map(|it| (it.clone(), rights_of(it, image))).collect();
        self.planner.watch(&terrain, absent, rights);
        let (epoch, assignor) = (self.epoch(), self.members.assignor());
        let round = Round { epoch, cause, assignor, terrain, members };
        self.offload(round, Round::decide, step, Self::finish_round);
    }

    fn seat_members(&self, image: &Image) -> Vec<Seated> {
        let members = self.members.iter().map(|(member, session)| Seated {
            member: member.clone(),
            matched: self.matched(member, image).cloned(),
            matches: Lens::of(member, image).map_or(0, |it| self.planner.matches.count_for(&it)),
            is_new: !session.is_covered,
            home: image.home(&member.whereabouts).map(|home| home.rack.into()),
            target: self.target(&member.id),
        });
        members.collect()
    }

    fn finish_round(
        &mut self,
        round: &Round,
        targets: Option<Vec<PartitionSet>>,
        terms: &Terms,
        step: &mut Step,
    ) {
        if round.cause != Cause::Members && self.epoch() != round.epoch {
            // It has no epoch of its own, and the next round answers its question too.
            return;
        }
        if let Some(targets) = targets {
            let mut epoch = round.epoch;
            if round.cause != Cause::Members {
                self.raise_epoch(step);
                epoch = self.epoch();
            }
            self.adopt(round, targets, epoch, step);
        }
        for seated in &round.members {
            let Some(id) = self.successor(seated) else { continue };
            let subscription = &seated.member.subscription;
            let is_matched = subscription.pattern.is_none() || seated.matched.is_some();
            if is_matched && self.member(&id).subscription == *subscription {
                let session = self.members.session(&id);
                (session.is_covered, session.matches) = (true, seated.matches);
                if let Some(request) = session.waiting.take() {
                    self.serve(&id, request, terms, step);
                }
            }
        }
    }

    fn adopt(&mut self, round: &Round, targets: Vec<PartitionSet>, epoch: Epoch, step: &mut Step) {
        for (seated, target) in round.members.iter().zip(targets) {
            if let Some(id) = self.successor(seated).filter(|id| self.target(id) != target) {
                self.write(Change::Target(id, Some(target)), step);
            }
        }
        self.write(Change::TargetEpoch(Some(epoch)), step);
        counter!(REBALANCES).increment(1);
        let (epoch, members, assignor) = (epoch.0, round.members.len(), round.assignor.name());
        tracing::info!(group = &*self.id, epoch, members, assignor, "group has a new target");
    }

    /// The id that a round's member has now: a static one may have restarted meanwhile.
    fn successor(&self, Seated { member, .. }: &Seated) -> Option<Name> {
        let restarted = member.instance_id.as_ref().and_then(|it| self.members.of_instance(it));
        restarted.or(self.members.get(&member.id)).map(|member| member.id.clone())
    }

    fn offload<I: Send + Sync + 'static, T: Send + 'static>(
        &mut self,
        input: I,
        work: fn(&I) -> T,
        step: &mut Step,
        then: fn(&mut Self, &I, T, &Terms, &mut Step),
    ) {
        let (id, input) = (self.id.clone(), Arc::new(input));
        let weak = Arc::downgrade(&input);
        self.planner.job = Some(input);
        let work = move || Some((work(&*weak.upgrade()?), weak));
        step.offload(work, move |groups: &mut Groups, done, step| {
            let Some((result, input)) = done.and_then(|(it, weak)| Some((it, weak.upgrade()?)))
            else {
                return;
            };
            groups.operate_consumer(&id, step, |group, terms, step| {
                group.planner.job = None;
                then(group, &input, result, terms, step);
            });
        });
    }
}
