//! The stored format. The expected bytes came from Apache Kafka 4.1.2's own serializers.

use super::*;
use crate::coordinator::Unreadable;
use crate::group::classic::{Profile, StoredGroup, StoredMember};
use crate::types::LeaderEpoch;

fn offset_record() -> Record {
    let committed = Committed {
        copied: false,
        fenced: false,
        offset: Offset(42),
        leader_epoch: Some(LeaderEpoch(7)),
        metadata: "m".into(),
        topic_id: TopicId(Uuid::from_u128(9)),
        committed_at: Timestamp(1000),
        expires_at: None,
    };
    let (group, topic) = ("g".into(), "t".into());
    Record::Offset { group, topic, partition: PartitionIndex(3), value: Some(committed) }
}

fn group_record() -> Record {
    let profile = Profile {
        id: "m".into(),
        instance_id: None,
        client_id: "i".into(),
        client_host: "h".into(),
        whereabouts: Whereabouts::default(),
        rebalance_timeout: REBALANCE,
        session_timeout: SESSION,
    };
    let stored = StoredGroup {
        protocol_type: Some("c".into()),
        generation: Generation(5),
        protocol: Some("r".into()),
        leader: Some("m".into()),
        since: Timestamp(1000),
        members: vec![StoredMember {
            profile,
            subscription: "s".into(),
            assignment: "a".into(),
            target: None,
        }],
    };
    Record::Group { group: "g".into(), value: Some(stored) }
}

#[track_caller]
pub fn check(record: Record, key: &str, value: &str) {
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    assert_eq!(hex(&record.key()), key);
    assert_eq!(hex(&record.value().unwrap()), value);
    assert_eq!(Record::decode(&record.key(), record.value().as_deref()), Ok(record));
}

#[test]
fn records_have_kafkas_layout() {
    check(
        offset_record(),
        "000100016700017400000003",
        "0004000000000000002a00000007026d00000000000003e801001000000000000000000000000000000009",
    );
    check(
        group_record(),
        "0002000167",
        "00040263000000050272026d00000000000003e802026d00026902680000ea6000002710027302610000",
    );
}

pub fn check_newer_version(record: &Record) {
    let (mut key, mut value) = (record.key(), record.value().unwrap());
    value[1] += 1;
    assert!(matches!(Record::decode(&key, Some(&value)), Err(Unreadable::Version { .. })));
    key[1] = 99;
    assert!(matches!(Record::decode(&key, None), Err(Unreadable::Version { found: 99, .. })));
}

pub fn check_cut_value(record: &Record) {
    let (key, value) = (record.key(), record.value().unwrap());
    for length in 0..value.len() {
        assert_eq!(Record::decode(&key, Some(&value[..length])), Err(Unreadable::Malformed));
    }
}

#[test]
fn a_newer_version_is_refused() {
    [offset_record(), group_record()].iter().for_each(check_newer_version);
}

#[test]
fn a_cut_value_is_refused() {
    [offset_record(), group_record()].iter().for_each(check_cut_value);
}
