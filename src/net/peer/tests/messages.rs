//! What a proven channel carries.

use std::sync::Arc;

use fastrand::Rng;
use tokio::time::timeout;

use super::*;
use crate::config::TopicConfig;
use crate::disk::OsDisk;
use crate::log::{LogName, LogStore, Payload, SegmentFile, StoreOptions, Wanted};
use crate::net::Outgoing;
use crate::protocol::BatchBuilder;
use crate::types::{Codec, LeaderEpoch, Offset, Timestamp};

const MOMENT: Duration = Duration::from_millis(1);

fn noise(size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    Rng::with_seed(size as u64).fill(&mut bytes);
    bytes
}

/// A real segment of over `size` bytes, and what it holds.
fn segment(dir: &tempfile::TempDir, size: usize) -> (SegmentFile, Vec<u8>) {
    let options = StoreOptions { sync_delay: None, max_open_files: 8 };
    let store = LogStore::open(Arc::new(OsDisk), dir.path().into(), options).unwrap();
    let (log, now) = (store.log(LogName("topic-0".into())), Timestamp(1));
    let mut batch = BatchBuilder::new(now);
    batch.push(None, Some(&noise(size)));
    log.append(
        batch.finish(Codec::None).batch(),
        None,
        LeaderEpoch(0),
        &TopicConfig::default(),
        now,
    )
    .unwrap();
    let wanted = Wanted {
        from: Offset(0),
        to: Offset(1),
        max_bytes: 0,
        at_least_one: true,
        list_aborted: false,
        may_copy: false,
    };
    let Payload::InFile { file, position, len } = log.read_fresh(wanted).unwrap().unwrap().payload
    else {
        panic!("it may not be copied");
    };
    let mut content = vec![0; (position + len) as usize];
    file.open().unwrap().read_at(&mut content, 0).unwrap();
    store.close().unwrap();
    (file, content)
}

async fn pass(from: &mut Channel, to: &mut Channel, message: Outgoing) -> bytes::Bytes {
    tokio::try_join!(from.send(message), to.receive()).unwrap().1
}

#[tokio::test]
async fn messages_of_every_size_arrive_whole_and_in_order() {
    let around_the_own_buffer = (32 << 10) - 6..(32 << 10) + 2;
    let sizes: Vec<_> = [0, 1, 100, 0, 8 << 20, 100, 200 << 10]
        .into_iter()
        .chain(around_the_own_buffer)
        .chain([0])
        .collect();
    for authority in [None, Some(&Authority::new())] {
        let (mut a, mut b) = connect(sides(authority)).await;
        let sending = async {
            for &size in &sizes {
                a.send(noise(size).into()).await.unwrap();
            }
        };
        let receiving = async {
            for &size in &sizes {
                assert!(b.receive().await.unwrap() == noise(size), "{size}");
            }
        };
        tokio::join!(sending, receiving);
        assert_eq!(pass(&mut b, &mut a, b"back".to_vec().into()).await, "back");
    }
}

#[tokio::test]
async fn holes_are_filled_from_their_files() {
    let dir = tempfile::tempdir().unwrap();
    let (file, content) = segment(&dir, 300_000);
    for authority in [None, Some(&Authority::new())] {
        let (mut a, mut b) = connect(sides(authority)).await;
        let (mut message, mut expected) = (Outgoing::default(), Vec::new());
        for (before, range) in [("", 7..300_000), ("", 0..5), ("between", 9..99), ("end", 3..3)] {
            message.bytes.extend(before.as_bytes());
            message.push_file(file.clone(), range.start as u64, range.len() as u64);
            expected.extend([before.as_bytes(), &content[range]].concat());
        }
        assert!(pass(&mut a, &mut b, message).await == expected);

        let [mut too_large, mut past_the_end] = <[Outgoing; 2]>::default();
        too_large.push_file(file.clone(), 0, 3 << 30);
        check_fails(a.send(too_large).await, "is over the limit");
        past_the_end.push_file(file.clone(), 1 << 30, 1);
        assert!(matches!(a.send(past_the_end).await, Err(ChannelError::Io(_))));
    }
}

#[tokio::test]
async fn tls_holds_nothing_back_from_a_full_socket() {
    let [dialler, acceptor] = sides(Some(&Authority::new())).map(|side| side.credentials());
    let (listener, address) = port().await;
    rustix::net::sockopt::set_socket_send_buffer_size(&listener, 4096).unwrap();
    let ends =
        tokio::try_join!(Channel::dial(&address, ACCEPTOR, &dialler), accept(&listener, &acceptor));
    let (mut a, (_, mut b)) = ends.unwrap();
    for size in [250_000, 260_000, 300_000] {
        assert!(pass(&mut b, &mut a, noise(size).into()).await == noise(size));
    }
}

#[tokio::test]
async fn a_dropped_receive_loses_nothing() {
    for authority in [None, Some(&Authority::new())] {
        let (mut a, mut b) = connect(sides(authority)).await;
        for size in [100, 200_000] {
            let frame = [&(size as u32).to_be_bytes()[..], &noise(size)].concat();
            for piece in [&frame[..2], &frame[2..50], &frame[50..size]] {
                tokio::select! {
                    sent = a.send_raw(piece, Outgoing::default()) => sent.unwrap(),
                    early = b.receive() => panic!("{early:?}"),
                }
                assert!(timeout(MOMENT, b.receive()).await.is_err());
            }
            let last =
                tokio::try_join!(a.send_raw(&frame[size..], Outgoing::default()), b.receive());
            assert!(last.unwrap().1 == noise(size));
        }
    }
}

#[tokio::test]
async fn a_large_buffer_is_used_again_once_its_message_is_dropped() {
    let (mut a, mut b) = connect(sides(None)).await;
    let first = pass(&mut a, &mut b, noise(1_000_000).into()).await;
    let second = pass(&mut a, &mut b, noise(900_000).into()).await;
    assert!(first == noise(1_000_000) && second == noise(900_000));
    let address = first.as_ptr();
    drop(first);
    // Had the buffer been freed, this would be likely to get its place.
    let _decoy = Vec::<u8>::with_capacity(1 << 20);
    assert_eq!(pass(&mut a, &mut b, noise(800_000).into()).await.as_ptr(), address);
}

#[tokio::test]
async fn a_quiet_side_is_given_up_even_by_receives_that_keep_being_dropped() {
    let failure_timeout = Duration::from_millis(50);
    let (mut a, _b) = connect(sides(None).map(|side| Side { failure_timeout, ..side })).await;
    let outcome = async {
        loop {
            if let Ok(outcome) = timeout(MOMENT, a.receive()).await {
                return outcome;
            }
        }
    };
    check_fails(
        timeout(Duration::from_secs(30), outcome).await.unwrap(),
        "no byte has moved for 50ms",
    );
}

#[tokio::test]
async fn a_side_that_does_not_read_is_given_up() {
    for authority in [None, Some(&Authority::new())] {
        let failure_timeout = Duration::from_millis(50);
        let (mut a, _b) =
            connect(sides(authority).map(|side| Side { failure_timeout, ..side })).await;
        check_fails(a.send(vec![0; 64 << 20].into()).await, "no byte has moved for 50ms");
    }
}

#[tokio::test]
async fn nothing_follows_a_message_that_was_only_partly_sent() {
    let (mut a, mut b) = connect(sides(None)).await;
    assert!(timeout(MOMENT, a.send(vec![0; 64 << 20].into())).await.is_err());
    check_fails(a.send(Outgoing::default()).await, "only partly sent");
    drop(a);
    check_fails(b.receive().await, "the connection was closed");
}
