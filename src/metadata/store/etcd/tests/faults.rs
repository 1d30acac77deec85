//! etcd loses members, history or data.

use super::*;

/// The store starts on the leader or on a follower, and that member gets `signal`.
async fn check_outlives_its_member(leader: bool, signal: Signal) {
    let mut etcd = Etcd::start(3);
    while Operator::at(&etcd.members[0].url).await.is_at_leader().await != leader {
        etcd.members.rotate_left(1);
    }
    let mut site = etcd.site("s");
    let mut caller = Caller::join(&site).await;
    let registered = caller.commit(leased("me")).await.revision;

    etcd.members[0].signal(signal);
    caller.commit(put("after", "")).await;
    site.etcd.remove(0);
    caller.outlast_a_lease(&site).await;
    assert_eq!(caller.items["me"].1, registered);
    // Nothing can be renewed during an election, but a new leader extends every lease.
    assert!(leader || caller.store.shared.lease.lapses() == 0);
    caller.store.release().await.unwrap();
    caller.until(|it| it.keys() == ["after"]).await;
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn the_lease_outlives_a_killed_leader() {
    check_outlives_its_member(true, Signal::KILL).await;
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn the_lease_outlives_a_frozen_leader() {
    check_outlives_its_member(true, Signal::STOP).await;
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn the_lease_outlives_a_frozen_follower() {
    check_outlives_its_member(false, Signal::STOP).await;
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_member_without_a_majority_is_as_good_as_none() {
    let mut etcd = Etcd::start(2);
    let mut caller = Caller::join(&etcd.site("s")).await;
    etcd.members[1].kill();
    caller.until(|it| !it.in_touch).await;
    etcd.members[1].start();
    assert!(caller.commit(put("k", "")).await.committed);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn commits_fail_while_etcd_is_frozen() {
    let etcd = Etcd::start(1);
    let mut caller = Caller::join(&etcd.site("s")).await;
    etcd.members[0].signal(Signal::STOP);
    caller.until(|it| !it.in_touch).await;
    let refused = tokio::time::timeout(Duration::ZERO, caller.store.commit(put("early", ""))).await;
    assert!(matches!(refused, Ok(Err(MetadataError::Unavailable(_)))));

    etcd.members[0].signal(Signal::CONT);
    caller.commit(put("late", "")).await;
    assert_eq!(caller.keys(), ["late"]);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_store_waits_for_etcd_to_start() {
    let mut etcd = Etcd::start(1);
    etcd.members[0].kill();
    let store = EtcdStore::connect(&etcd.site("s"), Revision(0)).unwrap();
    let mut watch = store.watch();
    assert!(tokio::time::timeout(Duration::from_millis(500), &mut watch).await.is_err());
    etcd.members[0].start();
    assert_eq!(patiently(watch).await.unwrap().0.revision, Revision(0));
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn only_the_difference_follows_an_outage_whose_history_is_compacted() {
    let mut etcd = Etcd::start(1);
    let mut caller = Caller::join(&etcd.site("s")).await;
    for key in ["same", "changed", "removed"] {
        caller.commit(put(key, "old")).await;
    }
    let home = etcd.members[0].move_to(free_address());
    caller.until(|it| !it.in_touch).await;
    let mut other = Caller::join(&etcd.site("s")).await;
    for txn in [put("changed", "new"), put("added", ""), put("brief", "")] {
        other.commit(txn).await;
    }
    other.commit(remove("removed")).await;
    other.commit(remove("brief")).await;
    Operator::at(&etcd.members[0].url).await.compact().await;
    etcd.members[0].move_to(home);

    let Event::InTouch(difference) = caller.next().await else { panic!("still out of touch") };
    let keys: Vec<_> = difference.items.iter().map(|item| &item.key).collect();
    assert_eq!(keys, ["added", "changed", "removed"]);
    assert_eq!((caller.items, caller.revision), (other.items, other.revision));
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_slow_caller_catches_up_when_compaction_overtakes_its_watch() {
    let etcd = Etcd::start(1);
    let mut slow = Caller::join(&etcd.site("s")).await;
    let mut writer = Caller::join(&etcd.site("s")).await;
    // More than the queues and the flow-control window between etcd and the caller hold.
    for round in 0..600 {
        writer.commit(put(&(round % 7).to_string(), vec![0; 16_000])).await;
    }
    Operator::at(&etcd.members[0].url).await.compact().await;
    slow.until(|it| it.revision == writer.revision).await;
    assert!(slow.outages > 0 && slow.items == writer.items);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn deleting_the_site_fails_the_watch_and_passes_on_no_deletion() {
    let etcd = Etcd::start(1);
    let mut caller = Caller::join(&etcd.site("s")).await;
    let seen = caller.commit(put("a", "")).await.revision;
    Operator::at(&etcd.members[0].url).await.delete_site("s").await;
    assert!(matches!(caller.failure().await, MetadataError::Emptied));
    assert_eq!(caller.keys(), ["a"]);
    assert!(matches!(refusal(&etcd.site("s"), seen).await, MetadataError::Emptied));
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn an_etcd_that_comes_back_empty_is_refused() {
    let mut etcd = Etcd::start(1);
    let mut caller = Caller::join(&etcd.site("s")).await;
    caller.commit(put("a", "")).await;
    etcd.members[0].lose_data();
    assert!(matches!(caller.failure().await, MetadataError::Emptied));
    assert_eq!(caller.keys(), ["a"]);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_site_that_was_deleted_and_begun_again_unseen_is_refused() {
    let mut etcd = Etcd::start(1);
    let mut caller = Caller::join(&etcd.site("s")).await;
    caller.commit(put("a", "")).await;
    let home = etcd.members[0].move_to(free_address());
    Operator::at(&etcd.members[0].url).await.delete_site("s").await;
    Caller::join(&etcd.site("s")).await.commit(put("b", "")).await;
    etcd.members[0].move_to(home);
    assert!(matches!(caller.failure().await, MetadataError::Emptied));
    assert_eq!(caller.keys(), ["a"]);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_restored_etcd_is_refused() {
    let mut etcd = Etcd::start(1);
    let mut caller = Caller::join(&etcd.site("s")).await;
    let old = caller.commit(put("old", "")).await.revision;
    etcd.members[0].back_up();
    let new = caller.commit(put("new", "")).await.revision;
    etcd.members[0].lose_data();
    for error in [caller.failure().await, refusal(&etcd.site("s"), new).await] {
        assert_eq!(
            error.to_string(),
            MetadataError::Older { seen: new.0, found: old.0 }.to_string()
        );
    }
    assert_eq!(caller.keys(), ["new", "old"]);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn nothing_is_written_over_an_older_stamp() {
    let etcd = Etcd::start(1);
    let mut caller = Caller::join(&etcd.site("s")).await;
    let revision = caller.commit(put("a", "")).await.revision;
    caller.store.shared.see(Revision(revision.0 + 1));
    for txn in [put("b", ""), Transaction::default()] {
        assert!(matches!(caller.store.commit(txn).await, Err(MetadataError::Older { .. })));
    }
    assert_eq!(Caller::join(&etcd.site("s")).await.keys(), ["a"]);
}
