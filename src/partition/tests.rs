//! Stories of [`Replica`] and its [`Owner`](super::owner::Owner). A log is written as the epoch of
//! each of its records.

use std::time::{Duration, Instant};

use super::owner::{Asker, Proposal};
use super::replica::{History, Position, Repair, Replica, Verdict};
use crate::config::{SyncMode, TopicConfig};
use crate::log::{Bounds, Epochs};
use crate::metadata::{Fence, Holdings, Placement};
use crate::types::{Incarnation, InstanceId, LeaderEpoch, Offset};

const A: usize = 0;
const B: usize = 1;
const C: usize = 2;

const LAG_TIMEOUT: Duration = Duration::from_secs(10);

fn id(replica: usize) -> InstanceId {
    InstanceId(replica as i32)
}

#[derive(Default)]
struct Log {
    /// Those before `start` mean nothing.
    records: Vec<i32>,
    start: usize,
    unsynced: usize,
    committed: usize,
    epochs: Epochs,
}

impl Log {
    fn end(&self) -> Offset {
        Offset(self.records.len() as i64)
    }

    fn bounds(&self) -> Bounds {
        let [start, unsynced, committed] = [self.start, self.unsynced, self.committed];
        let (start, committed) = (Offset(start as i64), Offset(committed as i64));
        Bounds { start, durable: self.end() + -(unsynced as i64), committed, end: self.end() }
    }

    fn append(&mut self, epoch: i32) {
        self.epochs.truncate(self.end());
        self.epochs.begin(LeaderEpoch(epoch), self.end());
        self.records.push(epoch);
    }

    fn repair(&mut self, repair: Repair) {
        match repair {
            Repair::Truncate(end) => {
                self.records.truncate(end.0 as usize);
                self.epochs.truncate(end);
                self.committed = self.committed.min(self.records.len());
            }
            Repair::Reset(Offset(start)) => {
                let start = start as usize;
                *self = Self { records: vec![-1; start], start, ..Self::default() };
            }
        }
    }
}

impl History for Log {
    fn epoch_of_last_record(&self) -> Option<LeaderEpoch> {
        self.records[self.start..].last().copied().map(LeaderEpoch)
    }

    fn end_of_epoch(&self, epoch: LeaderEpoch) -> Option<(LeaderEpoch, Offset)> {
        self.epochs.end_of(epoch, self.end())
    }
}

struct Story {
    placement: Placement,
    config: TopicConfig,
    replicas: Vec<Replica>,
    logs: Vec<Log>,
    incarnation: Incarnation,
    mirror: bool,
    now: Instant,
}

impl Story {
    /// All are in sync, and A is the owner under `epoch`. None has been told yet.
    fn untold(epoch: i32, records: &[&[i32]]) -> Self {
        let ids = (0..records.len()).map(id);
        let placement = Placement::new(ids.clone().collect(), |_| true).unwrap();
        let log = |records: &&[i32]| {
            let mut log = Log::default();
            records.iter().for_each(|epoch| log.append(*epoch));
            log
        };
        Self {
            placement: Placement { epoch: LeaderEpoch(epoch), ..placement },
            config: TopicConfig::default(),
            replicas: ids.map(|id| Replica::new(id, SyncMode::Always)).collect(),
            logs: records.iter().map(log).collect(),
            incarnation: Incarnation(1),
            mirror: false,
            now: Instant::now(),
        }
    }

    fn new(epoch: i32, records: &[&[i32]]) -> Self {
        let mut story = Self::untold(epoch, records);
        story.change(|_, _| {});
        story
    }

    fn change(&mut self, change: impl FnOnce(&mut Placement, &TopicConfig)) {
        change(&mut self.placement, &self.config);
        for (replica, log) in self.replicas.iter_mut().zip(&mut self.logs) {
            replica.on_placement(&self.placement, &self.config, log.end());
            if replica.owner().is_some() && !self.mirror {
                log.epochs.begin(self.placement.epoch, log.end());
            }
            replica.on_log(log.bounds());
        }
    }

    fn expel(&mut self, replica: usize) {
        self.change(|it, config| it.expel(|other| other == id(replica), config));
    }

    fn owner(&self) -> usize {
        self.placement.owner.unwrap().0 as usize
    }

    fn produce(&mut self) {
        let owner = self.owner();
        self.logs[owner].append(self.placement.epoch.0);
    }

    fn committed(&mut self) -> i64 {
        let owner = self.owner();
        self.replicas[owner].on_log(self.logs[owner].bounds());
        self.replicas[owner].high_watermark().0
    }

    fn position(&self, follower: usize) -> Option<Position> {
        self.replicas[follower].position(self.logs[follower].bounds(), &self.logs[follower])
    }

    fn state(&mut self, follower: usize, at: Position) -> Verdict {
        let asker = Asker { id: id(follower), incarnation: self.incarnation, admissible: true };
        let owner = self.owner();
        let log = &self.logs[owner];
        self.replicas[owner].on_position(asker, at, log.bounds(), log).0
    }

    /// States the follower's position, and leaves the answer untaken.
    fn report(&mut self, follower: usize) -> Verdict {
        self.state(follower, self.position(follower).unwrap())
    }

    /// Asks until the owner has nothing more to say. Gives the repairs that it took.
    fn catch_up(&mut self, follower: usize) -> Vec<Repair> {
        let mut repairs = Vec::new();
        for _round in 0..10 {
            let verdict = self.report(follower);
            let (theirs, log) = (self.logs[self.owner()].records.clone(), &mut self.logs[follower]);
            if let Verdict::Agreed { .. } = verdict {
                theirs[log.records.len()..].iter().for_each(|epoch| log.append(*epoch));
            }
            if let Some(repair) = self.replicas[follower].on_verdict(verdict, log.bounds(), log) {
                log.repair(repair);
                repairs.push(repair);
            }
            self.replicas[follower].on_log(log.bounds());
        }
        repairs
    }

    fn review_after(&mut self, seconds: u64) -> Vec<Proposal> {
        self.now += Duration::from_secs(seconds);
        let owner = self.owner();
        let end = self.logs[owner].end();
        self.replicas[owner].owner_mut().unwrap().review(end, self.now, LAG_TIMEOUT)
    }

    fn settle(&mut self, proposal: Proposal) {
        let owners = self.replicas.iter_mut().filter_map(Replica::owner_mut);
        owners.for_each(|owner| owner.on_settled(proposal));
    }

    fn store(&mut self, proposal: Proposal) {
        self.change(|it, config| proposal.apply(it, config));
        self.settle(proposal);
    }
}

fn cut_at(end: i64) -> Repair {
    Repair::Truncate(Offset(end))
}

#[test]
fn a_record_is_committed_once_every_in_sync_replica_has_synced_it() {
    let mut story = Story::new(0, &[&[0], &[0], &[0]]);
    (story.logs[A].unsynced, story.logs[C].unsynced) = (1, 1);
    story.report(B);
    assert_eq!((story.committed(), story.position(C)), (0, None));
    story.logs[C].unsynced = 0;
    story.report(C);
    assert_eq!(story.committed(), 0);
    story.logs[A].unsynced = 0;
    assert_eq!(story.committed(), 1);
}

#[test]
fn nothing_is_committed_while_too_few_are_in_sync() {
    let mut story = Story::new(0, &[&[], &[]]);
    story.expel(B);
    story.produce();
    story.catch_up(B);
    assert_eq!(story.committed(), 0);
    let admission = story.review_after(0)[0];
    story.store(admission);
    assert_eq!(story.committed(), 1);
}

/// The first scenario of KIP-101.
#[test]
fn a_follower_keeps_the_records_that_it_does_not_know_to_be_committed() {
    let mut story = Story::new(0, &[&[0, 0], &[0, 0]]);
    story.report(B);
    assert_eq!((story.committed(), story.replicas[B].high_watermark()), (2, Offset(0)));
    story.change(|it, config| it.restart(id(A), Holdings::All, config));
    assert_eq!(story.catch_up(B), []);
}

/// The second.
#[test]
fn logs_of_one_length_are_cut_where_their_epochs_part() {
    let mut story = Story::new(1, &[&[0, 1], &[0, 0]]);
    assert_eq!(story.catch_up(B), [cut_at(1)]);
    assert_eq!(story.logs[B].records, [0, 1]);
}

/// KIP-279.
#[test]
fn epochs_that_the_owner_never_saw_are_cut_one_after_another() {
    let mut story = Story::new(5, &[&[0, 2, 2, 4], &[0, 1, 3, 3]]);
    assert_eq!(story.catch_up(B), [cut_at(2), cut_at(1)]);
    assert_eq!(story.logs[B].records, [0, 2, 2, 4]);
}

#[test]
fn an_answer_from_an_epoch_that_has_ended_is_neither_given_nor_taken() {
    let mut story = Story::new(0, &[&[0], &[0]]);
    let asked = story.position(B).unwrap();
    story.change(|it, config| it.restart(id(A), Holdings::All, config));
    assert_eq!(story.state(B, asked), Verdict::Refused);
    assert!(!story.replicas[B].is_at(asked, story.logs[B].bounds()));
}

#[test]
fn an_answer_is_not_taken_once_the_log_has_moved_on() {
    let mut story = Story::new(0, &[&[0, 0], &[0]]);
    let asked = story.position(B).unwrap();
    assert!(story.replicas[B].is_at(asked, story.logs[B].bounds()));
    story.catch_up(B);
    assert!(!story.replicas[B].is_at(asked, story.logs[B].bounds()));
}

#[test]
fn records_that_the_owner_can_no_longer_vouch_for_are_dropped() {
    for stray in [&[0, 0][..], &[0, 0, 0], &[0, 0, 0, 0]] {
        let mut story = Story::new(1, &[&[0, 1, 1, 1], stray]);
        story.logs[A].start = 3;
        story.logs[A].epochs.forget_before(Offset(3));
        assert_eq!(story.catch_up(B), [Repair::Reset(Offset(3))]);
    }
}

#[test]
fn a_follower_that_knows_its_records_are_committed_outlasts_their_deletion() {
    let mut story = Story::new(1, &[&[0, 0], &[0, 0]]);
    story.catch_up(B);
    story.logs[A].start = 2;
    story.logs[A].epochs.forget_before(Offset(2));
    assert_eq!(story.catch_up(B), []);
}

#[test]
fn a_follower_is_expelled_for_lag_and_awaited_until_that_is_stored() {
    let mut story = Story::new(0, &[&[], &[], &[]]);
    story.report(C);
    story.produce();
    story.catch_up(B);
    assert_eq!((story.review_after(0), story.review_after(9)), (vec![], vec![]));
    let expulsion = story.review_after(1)[0];
    assert_eq!((expulsion.follower, story.committed()), (id(C), 0));
    story.store(expulsion);
    assert_eq!(story.committed(), 1);
}

#[test]
fn a_follower_that_is_always_a_little_behind_stays_in_sync() {
    let mut story = Story::new(0, &[&[], &[]]);
    for _ in 0..5 {
        story.catch_up(B);
        story.produce();
        assert_eq!(story.review_after(9), []);
    }
}

#[test]
fn an_admission_counts_from_its_proposal_until_it_is_settled() {
    let mut story = Story::new(0, &[&[], &[], &[]]);
    story.expel(C);
    story.report(C);
    story.produce();
    story.catch_up(B);
    let admission = story.review_after(0)[0];
    assert_eq!(admission.fence(), Fence::Serving(id(C), story.incarnation));
    assert_eq!((story.committed(), story.review_after(60)), (0, vec![admission]));
    story.settle(admission);
    assert_eq!(story.committed(), 1);
}

#[test]
fn an_admission_is_void_once_its_epoch_has_ended() {
    let mut story = Story::new(0, &[&[], &[], &[]]);
    story.expel(C);
    story.report(C);
    let admission = story.review_after(0)[0];
    story.change(|it, config| it.hand_over(id(A), |_| true, config));
    story.store(admission);
    assert_eq!(story.placement.in_sync, [id(B)]);
}

#[test]
fn a_follower_is_not_admitted_short_of_what_an_earlier_owner_may_have_committed() {
    let mut story = Story::new(1, &[&[0, 0], &[0, 0], &[0]]);
    story.expel(C);
    story.report(C);
    assert_eq!((story.committed(), story.review_after(0)), (0, vec![]));
    story.catch_up(C);
    assert_eq!(story.review_after(0)[0].follower, id(C));
}

#[test]
fn a_report_from_before_a_restart_does_not_outweigh_a_later_one() {
    let mut story = Story::new(0, &[&[0], &[0], &[0]]);
    let before = story.position(B).unwrap();
    (story.logs[B], story.incarnation) = (Log::default(), Incarnation(2));
    story.report(B);
    story.incarnation = Incarnation(1);
    story.state(B, before);
    story.report(C);
    assert_eq!(story.committed(), 0);
}

#[test]
fn a_mirrors_follower_is_cut_only_where_it_runs_past_its_owner() {
    for (records, repairs) in
        [(&[3][..], vec![]), (&[3, 4, 4], vec![cut_at(2)]), (&[3, 4, 4, 7], vec![cut_at(2)])]
    {
        let mut story = Story { mirror: true, ..Story::untold(9, &[&[3, 4], records]) };
        story.change(|_, _| {});
        assert_eq!(story.catch_up(B), repairs);
        assert_eq!((story.committed(), &story.logs[B].records), (2, &vec![3, 4]));
    }
}

#[test]
fn an_owner_that_was_restored_from_a_copy_resigns_before_any_log_is_cut() {
    let mut story = Story::untold(1, &[&[0], &[0, 0, 0], &[0, 0]]);
    story.logs[B].committed = 2;
    story.change(|_, _| {});
    assert_eq!((story.catch_up(B), story.catch_up(C)), (vec![], vec![]));
    let resignation = story.review_after(0)[0];
    story.store(resignation);
    story.change(|it, config| it.elect(|_| true, config));
    story.catch_up(A);
    assert_eq!((story.owner(), &story.logs[A].records), (B, &vec![0, 0, 0]));
}

#[test]
fn an_owner_that_was_elected_at_a_loss_does_not_resign() {
    let mut story = Story::untold(1, &[&[0], &[0, 0]]);
    story.logs[B].committed = 2;
    story.change(|it, _| it.in_sync = vec![id(A)]);
    assert_eq!(story.catch_up(B), [cut_at(1)]);
}
