//! Leased keys, and what ends them.

use std::sync::Arc;

use super::*;

#[tokio::test]
#[ignore = "needs etcd"]
async fn leased_keys_last_as_long_as_their_store() {
    let etcd = Etcd::start(1);
    let site = etcd.site("s");
    let (mut stays, mut goes) = (Caller::join(&site).await, Caller::join(&site).await);
    stays.commit(leased("stays")).await;
    goes.commit(put("plain", "")).await;
    let revision = goes.commit(leased("goes")).await.revision;
    stays.until(|it| it.revision == revision).await;

    let tasks = Arc::downgrade(&goes.store.shared);
    drop(goes.store);
    stays.until(|it| !it.items.contains_key("goes")).await;
    assert_eq!((stays.keys(), stays.revision), (vec!["plain", "stays"], revision));
    assert_eq!(tasks.strong_count(), 0);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn release_removes_leased_keys_for_good() {
    let etcd = Etcd::start(1);
    let mut caller = Caller::join(&etcd.site("s")).await;
    caller.commit(leased("me")).await;
    caller.store.release().await.unwrap();
    assert!(Caller::join(&etcd.site("s")).await.items.is_empty());

    assert!(caller.store.commit(leased("me")).await.is_err());
    caller.commit(put("plain", "")).await;
    assert_eq!(caller.keys(), ["plain"]);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_lost_lease_is_an_outage_and_then_there_is_a_fresh_one() {
    let etcd = Etcd::start(1);
    let operator = Operator::at(&etcd.members[0].url).await;
    let mut caller = Caller::join(&etcd.site_with_short_lease("s")).await;
    // A renewal finds the first loss, and a commit the second.
    for commits_at_once in [false, true] {
        caller.commit(leased("me")).await;
        let (shared, outages) = (caller.store.shared.clone(), caller.outages);
        let mut connection = shared.connection.subscribe();
        let connection = connection.wait_for(Option::is_some).await.unwrap().clone().unwrap();
        operator.revoke(shared.lease.id(&connection).await.unwrap()).await;
        if commits_at_once {
            caller.commit(leased("other")).await;
        }
        caller.until(|it| it.outages > outages && it.in_touch).await;
        assert!(!caller.items.contains_key("me"));
    }
    assert_eq!(caller.keys(), ["other"]);
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_lease_that_goes_unrenewed_is_an_outage_before_its_keys_vanish() {
    let etcd = Etcd::start(1);
    let store = EtcdStore::without_renewal(&etcd.site_with_short_lease("s"), Revision(0));
    let mut caller = Caller::of(store.unwrap()).await;
    caller.commit(leased("me")).await;
    assert!(matches!(caller.next().await, Event::OutOfTouch));
    assert!(matches!(caller.next().await, Event::InTouch(_)));
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_lease_that_only_an_election_has_lengthened_is_not_taken_for_renewed() {
    let mut etcd = Etcd::start(1);
    let mut alive = Caller::join(&etcd.site("s")).await;
    alive.commit(leased("alive")).await;
    assert!(alive.store.is_renewed("alive").await.unwrap());

    let store = EtcdStore::without_renewal(&etcd.site("s"), Revision(0));
    Caller::of(store.unwrap()).await.commit(leased("dead")).await;
    let elect = async {
        tokio::time::sleep(Duration::from_secs(2)).await;
        etcd.members[0].kill();
        etcd.members[0].start();
    };
    let (renewed, ()) = tokio::join!(alive.store.is_renewed("dead"), elect);
    assert!(!matches!(renewed, Ok(true)));
}
