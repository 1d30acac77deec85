//! Commits and listings while all is well.

use super::super::watcher::PAGE_KEYS;
use super::*;

fn provided(key: &str, revision: Option<Revision>, txn: Transaction) -> Transaction {
    Transaction { unchanged: vec![(key.into(), revision)], ..txn }
}

fn writes(keys: std::ops::Range<usize>, len: usize) -> Transaction {
    let writes = keys.map(|key| (key.to_string(), Some(vec![0; len]))).collect();
    Transaction { writes, ..Transaction::default() }
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_write_on_a_stale_revision_changes_nothing() {
    let etcd = Etcd::start(1);
    let mut a = Caller::join(&etcd.site("s")).await;
    let mut b = Caller::join(&etcd.site("s")).await;
    let check = |revision| provided("k", revision, Transaction::default());
    assert_eq!(a.commit(check(None)).await, Outcome { committed: true, revision: Revision(0) });

    let first = a.commit(provided("k", None, put("k", "a"))).await.revision;
    let lost = Outcome { committed: false, revision: first };
    assert_eq!(b.commit(provided("k", None, put("k", "b"))).await, lost);
    assert_eq!(b.commit(check(None)).await, lost);
    assert_eq!(b.commit(check(Some(first))).await, Outcome { committed: true, revision: first });
    assert_eq!(b.items["k"], (b"a".to_vec(), first));

    let second = b.commit(provided("k", Some(first), remove("k"))).await;
    assert!(second.committed && second.revision > first);
    assert!(!a.commit(provided("k", Some(first), put("k", "a"))).await.committed);
    assert!(a.items.is_empty());
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn each_commit_is_one_change_even_if_it_alters_nothing() {
    let etcd = Etcd::start(1);
    let mut writer = Caller::join(&etcd.site("s")).await;
    let mut reader = Caller::join(&etcd.site("s")).await;
    let mut twice = put("k", "first");
    twice.absorb(put("k", "last"));
    for (txn, items) in [(writes(0..3, 1), 3), (remove("absent"), 0), (twice, 1)] {
        let revision = writer.commit(txn).await.revision;
        let change = loop {
            if let Event::Changed(change) | Event::InTouch(change) = reader.next().await
                && change.revision >= revision
            {
                break change;
            }
        };
        assert_eq!((change.revision, change.items.len()), (revision, items));
    }
    assert_eq!(reader.items["k"].0, b"last");
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn the_largest_transaction_fits_and_a_larger_is_refused() {
    let etcd = Etcd::start(1);
    let mut caller = Caller::join(&etcd.site("s")).await;
    caller.commit(put("0", "")).await;
    let count = Transaction::MAX_OPERATIONS;
    let mut largest = writes(0..count, Transaction::MAX_BYTES / count - 10);
    largest.unchanged = (0..count).map(|key| (format!("no{key}"), None)).collect();
    assert!(caller.commit(largest).await.committed);
    for too_large in [writes(0..count + 1, 1), writes(0..1, Transaction::MAX_BYTES)] {
        let error = caller.store.commit(too_large).await.unwrap_err();
        assert!(error.to_string().contains("too large for one transaction"), "{error}");
    }
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_listing_may_have_many_pages_and_large_ones() {
    let etcd = Etcd::start(1);
    let mut writer = Caller::join(&etcd.site("s")).await;
    let count = 2 * PAGE_KEYS as usize + 100;
    for first in (0..count).step_by(100) {
        // A page of these is more than gRPC's usual limit of 4 MiB.
        writer.commit(writes(first..first + 100, 10_000)).await;
    }
    let reader = Caller::join(&etcd.site("s")).await;
    assert_eq!((reader.items.len(), reader.revision), (count, writer.revision));
    assert!(reader.items == writer.items);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn sites_that_share_etcd_see_nothing_of_each_other() {
    let etcd = Etcd::start(1);
    let mut east = Caller::join(&etcd.site("east")).await;
    let mut other = Caller::join(&etcd.site("east0")).await;
    let revision = east.commit(put("mine", "")).await.revision;
    other.commit(put("theirs", "")).await;
    assert_eq!(east.commit(Transaction::default()).await.revision, revision);
    assert_eq!(other.keys(), ["theirs"]);

    let again = Caller::join(&etcd.site("east")).await;
    assert_eq!((again.keys(), again.revision), (vec!["mine"], revision));
}
