//! Keeps a group's target up to date, through jobs on another thread.
//!
//! A group has one job at a time. Its result is taken even if members have come and gone meanwhile,
//! and the next job catches up, so a stream of arrivals cannot hold a group back.

use std::sync::Arc;
use std::time::Instant;

use metrics::counter;

use super::pattern::{Matches, Names};
use super::round::{Cause, Round, Seated};
use super::visible::Visible;
use super::{Change, ConsumerGroup, Epoch, PartitionSet, Terms};
use crate::config::GroupsConfig;
use crate::coordinator::Now;
use crate::group::locality::{Settling, Terrain};
use crate::group::metrics::{REBALANCES, at_limit};
use crate::group::{GroupError, Groups, Name, Step, limits};
use crate::metadata::Image;
use crate::types::TopicId;

pub struct Planner {
    /// What the job works on. It holds this weakly, so it ends with the group.
    job: Option<Arc<dyn Send + Sync>>,
    /// Why the target is to be looked at, though the group's epoch is unchanged.
    doubt: Option<Cause>,
    matches: Matches,
    visible: Visible,
    /// The topics of the last round, with their sizes.
    present: Vec<(TopicId, usize)>,
    /// The names in its subscriptions that no topic had.
    absent: Vec<Name>,
    /// The bytes that its partitions and matches take.
    reserved: usize,
    settling: Settling,
}

impl Planner {
    /// Topics may have changed while nobody watched.
    pub fn new(settings: &GroupsConfig) -> Self {
        Self {
            job: None,
            doubt: Some(Cause::Topics),
            matches: Matches::default(),
            visible: Visible::default(),
            present: Vec::new(),
            absent: Vec::new(),
            reserved: 0,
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
            || self.visible.is_behind(image)
    }

    fn watch(&mut self, terrain: &Terrain, absent: Vec<Name>, reserved: usize) {
        self.present = terrain.topics().iter().map(|it| (it.id, it.partitions.len())).collect();
        (self.absent, self.reserved) = (absent, reserved);
        self.settling.watch(Some(terrain.clone()));
    }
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
                if !planner.matches.are_among(&site) || is_due && !self.has_matched_all() =>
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
        self.members.topics.keys().chain(self.matched_names())
    }

    /// What the group's partitions count against the limits.
    pub(super) fn assigned_bytes(&self) -> usize {
        self.planner.reserved.max(self.members.targeted() * limits::PARTITION_COST)
    }

    fn matched_names(&self) -> impl Iterator<Item = &Name> {
        let matches = self.members.patterns.keys().filter_map(|it| self.planner.matches.of(it));
        matches.flat_map(|names| names.iter())
    }

    fn start_matching(&mut self, site: Names, step: &mut Step) {
        let patterns: Vec<_> = self.members.patterns.keys().cloned().collect();
        let input = (self.planner.matches.clone(), patterns, site);
        let work = |(old, patterns, site): &(Matches, Vec<Name>, Names)| {
            let new = old.updated(patterns, site.clone());
            (!new.is_like(old), new)
        };
        self.offload(input, work, step, |group, _, (differ, matches), terms, step| {
            group.planner.matches = matches;
            if differ {
                group.planner.doubt.get_or_insert(Cause::Topics);
            }
            // At once, or topics that keep coming would keep the assignor from its turn.
            group.start_round(terms, step);
        });
    }

    fn start_round(&mut self, terms: &Terms, step: &mut Step) {
        self.planner.matches.retain(|pattern| self.members.patterns.of(pattern) > 0);
        // A regex that came during the last job needs another.
        let unmatched = (!self.has_matched_all()).then_some(Cause::Topics);
        let doubt = std::mem::replace(&mut self.planner.doubt, unmatched);
        if self.members.count() == 0 {
            self.planner.visible = Visible::default();
            return self.planner.watch(&Terrain::default(), Vec::new(), 0);
        }
        let is_due = self.epoch() != self.target_epoch();
        let Some(cause) = is_due.then_some(Cause::Members).or(doubt) else { return };
        let (image, mut visible) = (step.image, Visible::default());
        let members = self.members.iter().map(|(member, _)| Seated {
            member: member.clone(),
            matched: visible.matched(member, &self.planner.matches, image),
            home: image.home(&member.whereabouts).map(|home| home.rack.into()),
            target: self.target(&member.id),
        });
        let members = members.collect();
        let names = self.members.topics.keys().chain(visible.names());
        let terrain = Terrain::of(image, names.map(|name| &**name));
        let partitions: usize = terrain.topics().iter().map(|it| it.partitions.len()).sum();
        let matched = self.matched_names().count().max(visible.names().count());
        let bytes = partitions * limits::PARTITION_COST + matched * limits::TOPIC_COST;
        if !self.fits(bytes.saturating_sub(self.assigned_bytes()), terms.room)
            && self.refuse_newcomers(step)
        {
            return self.start_round(terms, step);
        }
        let absent = self.members.topics.keys().filter(|name| image.topic(name).is_none());
        self.planner.watch(&terrain, absent.cloned().collect(), bytes);
        self.planner.visible = visible;
        let round = Round {
            epoch: self.epoch(),
            cause,
            assignor: self.members.assignor(),
            terrain,
            members,
        };
        self.offload(round, Round::decide, step, Self::finish_round);
    }

    /// Removes the members whose new subscriptions await a target, and says if there were any.
    fn refuse_newcomers(&mut self, step: &mut Step) -> bool {
        let ids = self.members.ids_where(|session| session.waiting.is_some());
        if !ids.is_empty() {
            self.dismiss(&ids, at_limit("join", GroupError::GroupFull), step);
        }
        !ids.is_empty()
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
                session.is_covered = true;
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
        tracing::info!(group = ?self.id, epoch, members, assignor, "group has a new target");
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
