use super::*;
use crate::coordinator::Unreadable;
use crate::txn::Flow::{Explicit, Implicit};

#[test]
fn a_commit_is_decided_once_and_holds_the_id_until_its_markers_are_written() {
    let (mut story, author) = Scenario::ongoing();
    story.add(author, 1).unwrap();
    assert_eq!(story.end(author, Commit, Explicit), Ok(author));
    assert_eq!(story.add(author, 2), Err(Concurrent));
    assert_eq!(story.end(author, Abort, Explicit), Err(Concurrent));
    assert_eq!(story.init(None), Err(Concurrent));

    let partitions = vec![partition(0).0, partition(1).0];
    assert_eq!(story.deliver(), [Decision { id: ID.into(), author, marker: Commit, partitions }]);
    assert_eq!(story.end(author, Commit, Explicit), Ok(author));
    assert_eq!(story.end(author, Abort, Explicit), Err(InvalidState));
    assert_eq!(story.deliver(), []);
}

#[test]
fn a_new_coordinator_finishes_what_was_decided() {
    let (mut story, author) = Scenario::ongoing();
    story.end(author, Commit, Implicit).unwrap();
    let begun = story.machine.take_decisions();
    story.fail_over();
    story.advance(2 * TIMEOUT);
    assert_eq!(story.deliver(), begun);
    story.fail_over();
    assert_eq!(story.end(author, Commit, Implicit), Ok(next(author)));
}

#[test]
fn a_new_producer_aborts_the_open_transaction_and_fences_the_old() {
    let (mut story, old) = Scenario::ongoing();
    assert_eq!(story.init(None), Err(Concurrent));
    let [abort] = &story.deliver()[..] else { panic!("one transaction was open") };
    assert_eq!((abort.author, abort.marker), (next(old), Abort));
    let new = story.init(None).unwrap();
    assert_eq!(new, next(next(old)));

    story.add(new, 0).unwrap();
    assert_eq!(story.add(old, 0), Err(Fenced));
    assert_eq!(story.end(old, Commit, Explicit), Err(Fenced));
    assert_eq!(story.init(Some(old)), Err(Fenced));
    assert_eq!(story.entry().phase, Phase::Ongoing);
}

#[test]
fn a_producer_is_fenced_from_the_abort_on_unless_it_asked_for_that_itself() {
    let (mut story, old) = Scenario::ongoing();
    assert_eq!(story.init(None), Err(Concurrent));
    story.deliver();
    story.fail_over();
    assert_eq!(story.init(Some(old)), Err(Fenced));
    assert_eq!(story.end(old, Abort, Implicit), Err(Fenced));

    let (mut story, own) = Scenario::ongoing();
    assert_eq!(story.init(Some(own)), Err(Concurrent));
    story.deliver();
    assert_eq!(story.init(Some(own)), Ok(next(own)));
}

#[test]
fn a_fenced_commit_is_not_taken_for_a_retry_of_its_successors() {
    let mut story = Scenario::new();
    let (old, new) = (story.init(None).unwrap(), story.init(None).unwrap());
    story.add(new, 0).unwrap();
    story.end(new, Commit, Explicit).unwrap();
    story.deliver();
    assert_eq!(story.end(old, Commit, Implicit), Err(Fenced));
}

#[test]
fn a_producer_takes_its_next_epoch_once_however_often_it_asks() {
    let mut story = Scenario::new();
    let first = story.init(None).unwrap();
    assert_eq!(story.init(Some(first)), Ok(next(first)));
    story.fail_over();
    assert_eq!(story.init(Some(first)), Ok(next(first)));
}

#[test]
fn a_late_end_cannot_end_the_next_transaction() {
    let (mut story, first) = Scenario::ongoing();
    let second = story.end(first, Abort, Implicit).unwrap();
    story.deliver();
    let enlist = |story: &mut Scenario, author| {
        story.run(|it, step| it.enlist(ID, author, &[partition(3)], Implicit, step))
    };
    assert_eq!(enlist(&mut story, first), Err(Fenced));
    assert_eq!(enlist(&mut story, second), Ok(vec![true]));
    assert_eq!(story.end(first, Abort, Implicit), Err(Fenced));
}

#[test]
fn only_an_abort_of_the_second_version_ends_a_transaction_that_never_began() {
    let mut story = Scenario::new();
    let author = story.init(None).unwrap();
    assert_eq!(story.end(author, Abort, Explicit), Err(InvalidState));
    assert_eq!(story.end(author, Commit, Implicit), Err(InvalidState));
    assert_eq!(story.end(author, Abort, Implicit), Ok(next(author)));
}

#[test]
fn a_partition_is_verified_only_while_its_transaction_is_open() {
    let (mut story, author) = Scenario::ongoing();
    let verify = |story: &Scenario| story.machine.verify(ID, author, &[partition(0), partition(1)]);
    assert_eq!(verify(&story), Ok(vec![true, false]));
    story.end(author, Abort, Explicit).unwrap();
    assert_eq!(verify(&story), Err(Concurrent));
    story.deliver();
    assert_eq!(verify(&story), Ok(vec![false, false]));
}

#[test]
fn a_transaction_times_out_from_its_start_and_its_producer_may_recover() {
    let (mut story, author) = Scenario::ongoing();
    story.advance(TIMEOUT - SECOND);
    story.add(author, 1).unwrap();
    story.fail_over();
    assert_eq!(story.deliver(), []);
    story.advance(SECOND);
    assert_eq!(story.deliver()[0].marker, Abort);
    assert_eq!(story.end(author, Commit, Explicit), Err(Fenced));
    assert_eq!(story.end(author, Commit, Implicit), Err(Fenced));
    assert_eq!(story.end(author, Abort, Implicit), Ok(next(author)));
    assert_eq!(story.init(Some(author)), Ok(next(author)));
}

#[test]
fn the_last_epoch_gives_way_to_a_new_producer_id() {
    let (mut story, _) = Scenario::ongoing();
    let last = story.exhaust();
    let fresh = story.end(last, Commit, Implicit).unwrap();
    assert!(fresh.id != last.id && fresh.epoch == 0);
    story.fail_over();
    assert_eq!(story.deliver()[0].author, Author { epoch: i16::MAX, ..last });
    assert_eq!(story.end(last, Commit, Implicit), Ok(fresh));
    assert_eq!(story.add(last, 0), Err(UnknownProducer));

    let last = story.exhaust();
    let fresh = story.init(Some(last)).unwrap();
    assert!(fresh.id != last.id && fresh.epoch == 0);
    assert_eq!(story.init(Some(last)), Ok(fresh));

    story.add(fresh, 0).unwrap();
    let last = story.exhaust();
    story.advance(TIMEOUT);
    story.deliver();
    assert_ne!(story.init(Some(last)).unwrap().id, last.id);
}

#[test]
fn an_idle_id_is_forgotten() {
    let (mut story, author) = Scenario::ongoing();
    story.end(author, Commit, Explicit).unwrap();
    story.deliver();
    story.advance(story.machine.settings.id_retention - SECOND);
    assert_eq!(story.entry().author, author);
    story.advance(SECOND);
    story.fail_over();
    assert_eq!(story.add(author, 0), Err(UnknownProducer));
    assert_ne!(story.init(Some(author)).unwrap().id, author.id);
}

#[test]
fn ids_and_timeouts_are_checked() {
    let mut story = Scenario::new();
    let most = story.machine.settings.max_timeout;
    let mut init = |id: &str, timeout| story.run(|it, step| it.init(id, timeout, None, step)).err();
    assert_eq!(init("", Some(most)), Some(InvalidId));
    assert_eq!(init(&"x".repeat(limits::ID_BYTES + 1), Some(most)), Some(InvalidId));
    for timeout in [None, Some(Duration::ZERO), Some(most + SECOND)] {
        assert_eq!(init(ID, timeout), Some(InvalidTimeout));
    }
    assert_eq!(init(&"x".repeat(limits::ID_BYTES), Some(most)), None);
}

#[test]
fn a_full_shard_refuses_only_growth() {
    let (mut story, author) = Scenario::ongoing();
    let long = |n: usize| format!("{n:0>width$}", width = limits::ID_BYTES);
    let init = |story: &mut Scenario, n| {
        story.run(|it, step| it.init(&long(n), Some(TIMEOUT), None, step))
    };
    let authors: Vec<_> = (0..).map_while(|n| init(&mut story, n).ok()).collect();
    assert_eq!(authors.len(), limits::SHARD_ID_BYTES / (limits::ID_BYTES + limits::ID_COST));
    assert_eq!(init(&mut story, authors.len()), Err(Full));

    let many: Vec<_> = (0..=limits::TRANSACTION_PARTITIONS as i32).map(partition).collect();
    let mut add = |n: usize, partitions| {
        story.run(|it, step| it.add(&long(n), authors[n], partitions, Explicit, step))
    };
    assert_eq!(add(0, &many), Err(Full));
    let fit = (0..).take_while(|n| add(*n, &many[1..]).is_ok()).count();
    assert_eq!(fit, (limits::SHARD_PARTITIONS - 1) / limits::TRANSACTION_PARTITIONS);
    assert_eq!(story.end(author, Commit, Implicit), Ok(next(author)));
}

#[test]
fn a_newer_or_cut_record_is_refused() {
    let (story, _) = Scenario::ongoing();
    let (key, Some(value)) = story.log.last().unwrap() else { panic!("it is no tombstone") };
    for cut in 0..value.len() {
        assert_eq!(Record::decode(key, Some(&value[..cut])), Err(Unreadable::Malformed));
    }
    let newer = Record::decode(key, Some(&[&[0, 2], &value[2..]].concat()));
    assert!(matches!(newer, Err(Unreadable::Version { found: 2, .. })));
}
