//! Groups that change protocol. The members named `old` speak the classic one.

use super::*;

impl Scenario {
    /// A stable classic group whose one member has all four partitions.
    fn with_old_member() -> Self {
        let mut group = Self::with_partitions(4);
        group.join_owning("old", &[]);
        group.lead("old", &[("old", &[0, 1, 2, 3])]);
        group
    }

    fn join_owning(&mut self, name: &str, owned: &[i32]) {
        let offers = classic_offers(&["read"], listed(&self.partitions(owned), &self.site));
        self.join_with(name, |join| join.offers = offers);
        self.finish_jobs();
    }

    fn lead(&mut self, leader: &str, shares: &[(&str, &[i32])]) {
        let shares = shares.iter().map(|(name, indexes)| {
            let assignment = classic_assignment(listed(&self.partitions(indexes), &self.site));
            (self.clients[*name].member_id.clone(), assignment)
        });
        let shares: Vec<_> = shares.collect();
        self.sync_with(leader, shares.iter().map(|(id, bytes)| (&**id, &bytes[..])).collect());
    }

    fn synced(&mut self, name: &str) -> Result<Vec<i32>, GroupError> {
        self.sync_with(name, Vec::new());
        let share = classic::Share::read(&self.client(name).sync.take().unwrap()?).unwrap();
        Ok(share.partitions.into_iter().flat_map(|(_, indexes)| indexes).collect())
    }

    /// `old` and `new` have two partitions each.
    fn mixed() -> Self {
        let mut group = Self::with_old_member();
        group.enter("new").unwrap();
        group.join_owning("old", &[]);
        assert_eq!(group.synced("old").unwrap().len(), 2);
        group.settle(&["new"]);
        group
    }
}

#[test]
fn a_cooperative_member_hands_over_in_two_joins() {
    let mut group = Scenario::with_old_member();
    group.commit("old", "read", 7).unwrap();
    group.enter("new").unwrap();
    assert!(!group.exists(), "DescribeGroups finds only classic groups");
    assert_eq!(group.heartbeat("old"), Err(RebalanceInProgress));
    assert_eq!(group.commit("old", "read", 8), Ok(()));

    group.join_owning("old", &[0, 1, 2, 3]);
    let kept = group.synced("old").unwrap();
    assert_eq!((kept.len(), group.joined("old").generation), (2, Generation(1)));
    assert_eq!(group.obey("new").unwrap().assignment, None);

    group.join_owning("old", &kept);
    assert_eq!((group.synced("old"), group.heartbeat("old")), (Ok(kept), Ok(())));
    group.settle(&["new"]);
    assert_eq!((group.told("new").len(), group.offset("read")), (2, Some(8)));
}

#[test]
fn what_a_cooperative_member_is_giving_up_at_the_upgrade_stays_its_own() {
    let mut group = Scenario::with_old_member();
    group.join_owning("old", &[0, 1, 2, 3]);
    group.lead("old", &[("old", &[0, 1])]);
    group.enter("new").unwrap();
    assert!(group.told("new").is_empty());
    group.join_owning("old", &[0, 1]);
    group.settle(&["new"]);
    assert_eq!(group.told("new"), [2, 3]);
}

#[test]
fn an_upgrade_in_a_rebalance_sends_the_waiting_members_round_again() {
    let mut group = Scenario::with_old_member();
    group.join_owning("old2", &[]);
    assert!(group.is_waiting("old2"));
    group.enter("new").unwrap();
    assert_eq!(group.join_error("old2"), Some(RebalanceInProgress));
    for name in ["old", "old2"] {
        group.join_owning(name, &[]);
        assert!(!group.synced(name).unwrap().is_empty());
    }
    group.settle(&["new"]);
}

#[test]
fn a_classic_member_rejoins_when_what_it_awaits_is_free() {
    let mut group = Scenario::with_consumers(&["new"], 2);
    group.join_with("old", |join| join.takes_id_first = true);
    assert_eq!(group.join_error("old"), Some(MemberIdRequired));
    group.join_owning("old", &[]);
    assert_eq!((group.synced("old"), group.heartbeat("old")), (Ok(vec![]), Ok(())));
    group.obey("new").unwrap();
    group.obey("new").unwrap();
    assert_eq!(group.heartbeat("old"), Err(RebalanceInProgress));
    group.join_owning("old", &[]);
    assert_eq!(group.synced("old").unwrap().len(), 1);
}

#[test]
fn a_classic_member_must_share_a_protocol_and_state_its_epoch() {
    let mut group = Scenario::mixed();
    group.join("other");
    assert_eq!(group.join_error("other"), Some(InconsistentProtocol));
    let unreadable = vec![Offer { protocol: "own".into(), metadata: "?".into() }];
    group.join_with("other", |join| join.offers = unreadable);
    assert_eq!(group.join_error("other"), Some(InconsistentProtocol));
    group.client("old").generation = 1;
    assert_eq!(group.heartbeat("old"), Err(IllegalGeneration));
    assert_eq!(group.commit("old", "read", 1), Err(IllegalGeneration));
    group.client("new").member_id = "new".into();
    assert_eq!(group.heartbeat("new"), Err(UnknownMember));
}

#[test]
fn a_classic_member_goes_if_it_falls_silent_or_does_not_join_or_sync() {
    let mut group = Scenario::mixed();
    group.advance(SESSION);
    assert_eq!(group.consumer_ids(), ["new"]);

    for joins in [false, true] {
        let mut group = Scenario::with_old_member();
        group.enter("new").unwrap();
        if joins {
            group.join_owning("old", &[]);
        }
        for _ in 0..REBALANCE.as_secs() {
            assert_eq!(group.heartbeat("old").is_ok(), joins);
            group.advance_obeying(&["new"], SECOND);
        }
        assert_eq!(group.consumer_ids(), ["new"]);
    }
}

#[test]
fn a_group_is_classic_again_once_its_last_new_member_has_gone() {
    for (dies, fails_over) in [(false, false), (true, false), (false, true)] {
        let mut group = Scenario::mixed();
        if dies {
            group.advance_with(&["old"], CONSUMER_SESSION);
        } else {
            group.quit("new", Epoch::LEAVE);
        }
        if fails_over {
            group.fail_over();
        }
        assert_eq!(group.groups.describe_consumers(GROUP), Err(GroupNotFound));
        assert_eq!(group.commit("old", "read", 1), Ok(()));
        assert_eq!(group.heartbeat("old"), Err(RebalanceInProgress));
        group.join_owning("old", &[]);
        assert_eq!(group.joined("old").members.len(), 1, "it leads");
    }
}

#[test]
fn a_classic_member_that_is_behind_catches_up_before_the_downgrade() {
    let mut group = Scenario::with_old_member();
    group.enter("new").unwrap();
    group.quit("new", Epoch::LEAVE);
    assert_eq!(group.heartbeat("old"), Err(RebalanceInProgress));
    assert_eq!(group.commit("old", "read", 1), Ok(()));
    group.join_owning("old", &[0, 1, 2, 3]);
    assert_eq!(group.members(), ["old"]);
    assert_eq!(group.commit("old", "read", 2), Ok(()));
}

#[test]
fn a_static_member_changes_protocol_by_restarting() {
    let mut group = Scenario::with_partitions(4);
    for name in ["old", "new", "old2"] {
        group.client(name).instance_id = Some("one".into());
    }
    group.join_owning("old", &[]);
    group.lead("old", &[("old", &[0, 1, 2, 3])]);
    assert_eq!(group.enter("new").unwrap().epoch, Epoch(1));
    assert_eq!(group.told("new"), [0, 1, 2, 3]);
    assert_eq!(group.heartbeat("old"), Err(FencedInstance));
    group.quit("new", Epoch::AWAY);
    group.join_owning("old2", &[]);
    assert_eq!(group.members(), ["old2"]);
}

#[test]
fn an_empty_group_takes_the_protocol_of_its_next_member_and_keeps_its_offsets() {
    let mut group = Scenario::with_partitions(1);
    group.commit("tool", "read", 7).unwrap();
    assert_eq!(group.enter("new").unwrap().epoch, Epoch(1));
    group.quit("new", Epoch::LEAVE);
    group.join_with("connect", |join| join.protocol_type = "connect".into());
    assert_eq!(group.joined("connect").generation, Generation(1));
    group.leave("connect").unwrap();
    assert_eq!(group.enter("new").unwrap().epoch, Epoch(1));
    group.restart();
    assert_eq!(group.offset("read"), Some(7));
}

#[test]
fn groups_of_other_kinds_and_assignors_with_data_of_their_own_are_not_upgraded() {
    let mut connect = Scenario::with_partitions(1);
    connect.join_with("old", |join| join.protocol_type = "connect".into());
    let mut custom = Scenario::with_partitions(1);
    custom.join_owning("old", &[]);
    let share = classic::Share { user_data: Some("data".into()), ..classic::Share::default() };
    let id = custom.clients["old"].member_id.clone();
    custom.sync_with("old", vec![(&id, &share.write())]);
    for mut group in [connect, custom] {
        let records = group.log.len();
        assert_eq!(group.enter("new"), Err(NotUpgradable));
        assert_eq!((group.heartbeat("old"), group.log.len()), (Ok(()), records));
    }
}

#[test]
fn the_data_of_a_stock_assignor_does_not_stop_an_upgrade() {
    let mut group = Scenario::with_partitions(1);
    group.join_with("old", |join| join.offers = offers(&["cooperative-sticky"]));
    let share = classic::Share { user_data: Some("data".into()), ..classic::Share::default() };
    let id = group.clients["old"].member_id.clone();
    group.sync_with("old", vec![(&id, &share.write())]);
    assert!(group.enter("new").is_ok());
}

#[test]
fn a_group_that_would_be_too_large_stays_classic() {
    let mut group = Scenario::with_old_member();
    group.join_owning("old", &[]);
    let many = Vec::from_iter(0..(limits::MEMBERSHIP_BYTES / limits::PARTITION_COST) as i32);
    group.lead("old", &[("old", &many)]);
    assert_eq!(group.enter("new"), Err(GroupFull));
    assert_eq!(group.heartbeat("old"), Ok(()));
}

#[test]
fn a_conversion_that_a_crash_cuts_short_loses_no_member() {
    type Change = fn(&mut Scenario);
    let upgrade: Change = |group| group.send("new", joining);
    let downgrade: Change = |group| group.send("new", |beat| beat.epoch = Epoch::LEAVE);
    let starts: [fn() -> Scenario; 2] = [Scenario::with_old_member, Scenario::mixed];
    for (start, change) in starts.into_iter().zip([upgrade, downgrade]) {
        for kept in 0..12 {
            let mut group = start();
            let before = group.log.len();
            change(&mut group);
            group.log.truncate(before + kept);
            group.fail_over();
            group.advance_with(&["old"], CONSUMER_SESSION);
            assert_eq!(group.members(), ["old"], "with {kept} records");
        }
    }
}

#[test]
fn a_claim_that_the_leader_overruled_does_not_outlast_the_upgrade() {
    let mut group = Scenario::with_old_member();
    group.join_owning("stale", &[0, 1, 2, 3]);
    group.join_owning("old", &[0, 1, 2, 3]);
    group.lead("old", &[("old", &[0, 1, 2, 3])]);
    group.enter("new").unwrap();
    assert!(group.consumers().members.iter().all(|it| it.share.revoking.is_empty()));
    group.join_owning("stale", &[]);
    assert_eq!(group.synced("stale"), Ok(vec![]), "`old` still reads them all");
}

#[test]
fn what_two_members_claim_at_the_upgrade_waits_for_both() {
    let mut group = Scenario::with_old_member();
    group.join_owning("old2", &[0, 1, 2, 3]);
    group.join_owning("old", &[0, 1, 2, 3]);
    group.lead("old", &[]);
    group.enter("new").unwrap();
    group.join_owning("old2", &[]);
    assert_eq!(group.synced("old2"), Ok(vec![]), "`old` may still read them all");
    for name in ["old", "old2"] {
        group.join_owning(name, &[]);
        assert!(!group.synced(name).unwrap().is_empty());
    }
}

#[test]
fn a_member_syncs_after_the_upgrade_in_the_protocol_that_it_was_told_before() {
    let mut group = Scenario::with_old_member();
    let owned = listed(&group.partitions(&[0, 1]), &group.site);
    let both = [offers(&["preferred"]), classic_offers(&["read"], owned)].concat();
    group.join_with("old2", |join| join.offers = both);
    group.join_owning("old", &[2, 3]);
    group.lead("old", &[("old", &[2, 3])]);
    assert_eq!(group.joined("old2").protocol.as_deref(), Some("own"));
    group.enter("new").unwrap();
    assert!(group.told("new").is_empty(), "only the chosen offer lists what `old2` reads");

    let ticket = group.ticket("old2");
    group.run_as("old2", |groups, claim, generation, step| {
        let (protocol_type, protocol) = (Some("consumer"), Some("own"));
        let sync = Sync { claim, generation, protocol_type, protocol, assignments: Vec::new() };
        groups.sync(GROUP, &sync, ticket, step);
    });
    assert!(group.client("old2").sync.take().unwrap().is_ok());
}
