//! What a log takes from transactional producers and their coordinators.

use super::*;
use crate::types::Author;

const AUTHOR: Author = Author { id: ProducerId(1), epoch: 0 };

fn pass(rig: &Rig, coordinator: i32) -> Option<Pass> {
    Some(Pass { since: rig.end(), coordinator: LeaderEpoch(coordinator), fresh_epoch: false })
}

fn send(rig: &Rig, sequence: i32, pass: Option<Pass>) -> Result<i64, SequenceError> {
    let mut builder = BatchBuilder::new(rig.now).by(producer(1, sequence)).transactional();
    builder.push(None, None);
    let built = builder.finish(Codec::None);
    let sent = rig.log.append(built.batch(), pass, LeaderEpoch(0), &rig.config, rig.now);
    sent.map(|at| at.base.0).map_err(refusal)
}

fn mark(rig: &Rig, coordinator: i32, serial: Option<i64>) -> Result<bool, SequenceError> {
    let (coordinator, serial) = (LeaderEpoch(coordinator), serial.map(Offset));
    let ending = Ending { author: AUTHOR, marker: Marker::Abort, coordinator, serial };
    let marked = rig.log.mark(&ending, LeaderEpoch(0), &rig.config, rig.now);
    marked.map(|(is_new, _)| is_new).map_err(refusal)
}

fn refusal(error: LogError) -> SequenceError {
    let LogError::Sequence(refusal) = error else { panic!("{error}") };
    refusal
}

fn open_from(rig: &Rig) -> Option<Offset> {
    rig.log.active_producers().unwrap()[0].open_from
}

#[test]
fn a_transaction_begins_only_by_a_pass_that_no_marker_has_overtaken() {
    let rig = Rig::new(1 << 20);
    assert_eq!(send(&rig, 0, None), Err(SequenceError::NotInTransaction));
    let overtaken = pass(&rig, 3);
    mark(&rig, 3, Some(1)).unwrap();
    assert_eq!(send(&rig, 0, overtaken), Err(SequenceError::NotInTransaction));
    assert_eq!(send(&rig, 0, pass(&rig, 2)), Err(SequenceError::NotInTransaction));
    assert_eq!(send(&rig, 0, pass(&rig, 3)), Ok(1));
    assert_eq!(send(&rig, 1, None), Ok(2));
}

#[test]
fn a_late_marker_does_not_end_the_next_transaction() {
    let rig = Rig::new(1 << 20);
    assert_eq!(mark(&rig, 3, Some(10)), Ok(true));
    send(&rig, 0, pass(&rig, 3)).unwrap();
    assert_eq!(mark(&rig, 3, Some(10)), Ok(false));
    let (found, current) = (LeaderEpoch(2), LeaderEpoch(3));
    assert_eq!(mark(&rig, 2, Some(99)), Err(SequenceError::CoordinatorFenced { found, current }));
    assert_eq!(open_from(&rig), Some(Offset(1)));
    assert_eq!(mark(&rig, 3, None), Ok(true));
    assert_eq!(open_from(&rig), None);
}

#[test]
fn a_marker_that_was_cut_is_written_again() {
    let rig = Rig::new(1 << 20);
    send(&rig, 0, pass(&rig, 0)).unwrap();
    mark(&rig, 0, Some(10)).unwrap();
    rig.log.truncate(Offset(1)).unwrap();
    assert_eq!(open_from(&rig), Some(Offset(0)));
    assert_eq!(mark(&rig, 0, Some(10)), Ok(true));
}

#[test]
fn a_producer_is_not_forgotten_while_its_transaction_is_open() {
    let rig = Rig::new(1 << 20);
    let expire = || rig.log.state.lock().ledger.expire_producers(Timestamp(i64::MAX));
    send(&rig, 0, pass(&rig, 0)).unwrap();
    expire();
    assert_eq!(open_from(&rig), Some(Offset(0)));
    mark(&rig, 0, None).unwrap();
    expire();
    assert_eq!(rig.log.active_producers().unwrap(), []);
}
