use super::*;

const A: InstanceId = InstanceId(1);
const B: InstanceId = InstanceId(2);
const C: InstanceId = InstanceId(3);
const D: InstanceId = InstanceId(4);

fn on(replicas: &[InstanceId]) -> (Placement, TopicConfig) {
    (Placement::new(replicas.to_vec(), |_| true).unwrap(), TopicConfig::default())
}

fn only(wanted: InstanceId) -> impl Fn(InstanceId) -> bool {
    move |id| id == wanted
}

#[test]
fn a_replica_that_left_while_commits_went_on_is_never_elected() {
    let (mut placement, config) = on(&[A, B, C]);
    for leaver in [C, B, A] {
        placement.expel(only(leaver), &config);
    }
    placement.elect(only(C), &config);
    assert_eq!((placement.owner, &placement.eligible), (None, &vec![B, A]));

    placement.elect(only(B), &config);
    assert_eq!((placement.owner, &placement.in_sync), (Some(B), &vec![B]));
    assert!(!placement.may_commit(&config));
    placement.admit(C, &config);
    assert!(placement.may_commit(&config) && placement.eligible.is_empty());
}

#[test]
fn an_empty_disk_never_owns_what_another_replica_may_hold() {
    let (mut placement, config) = on(&[A, B, C]);
    placement.expel(|id| id != A, &config);
    placement.restart(A, Holdings::Nothing, &config);
    placement.elect(|_| true, &config);
    assert_eq!(placement.owner, Some(B));
}

#[test]
fn after_a_crash_of_all_with_unsynced_records_the_last_to_start_is_elected() {
    let (mut placement, config) = on(&[A, B, C]);
    for id in [A, C, B] {
        placement.restart(id, Holdings::Most, &config);
    }
    placement.elect(|_| true, &config);
    assert_eq!((placement.owner, placement.in_sync), (Some(B), vec![B]));
}

#[test]
fn a_sole_replica_stays_the_owner_under_a_new_epoch_whatever_it_lost() {
    for holdings in [Holdings::All, Holdings::Most, Holdings::Nothing] {
        let (mut placement, config) = on(&[A]);
        placement.restart(A, holdings, &config);
        assert_eq!((placement.owner, placement.epoch), (Some(A), LeaderEpoch(1)));
    }
}

#[test]
fn a_move_commits_throughout_and_ends_when_its_new_replicas_are_in_sync() {
    let (mut placement, config) = on(&[A]);
    placement.begin_move(vec![B, C, D], &config).unwrap();
    for id in [B, C, D] {
        placement.finish_move(&config);
        assert!(placement.moving.is_some() && placement.may_commit(&config));
        placement.admit(id, &config);
    }
    placement.finish_move(&config);
    placement.elect(|_| true, &config);
    assert_eq!((&placement.replicas, placement.owner), (&vec![B, C, D], Some(B)));
    assert_eq!((placement.in_sync, placement.moving), (vec![B, C, D], None));
}

#[test]
fn a_move_is_not_cancelled_when_only_its_new_replica_holds_the_records() {
    let (mut placement, config) = on(&[A]);
    placement.begin_move(vec![B, C], &config).unwrap();
    placement.admit(B, &config);
    placement.expel(only(A), &config);
    assert_eq!(placement.cancel_move(&config), Err(WouldLoseRecords));
    placement.admit(A, &config);
    assert_eq!(placement.cancel_move(&config), Ok(()));
    assert_eq!((placement.replicas, placement.in_sync), (vec![A], vec![A]));
}

#[test]
fn a_partition_that_has_no_holder_depends_on_each_of_its_replicas() {
    let (mut placement, config) = on(&[A, B]);
    assert!(!placement.depends_on(A));
    placement.restart(A, Holdings::Most, &config);
    placement.restart(B, Holdings::Nothing, &config);
    assert_eq!([A, B, C].map(|id| placement.depends_on(id)), [true, true, false]);
}
