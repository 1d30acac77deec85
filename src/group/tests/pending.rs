//! Offsets that are committed in transactions.

use fastrand::Rng;

use super::*;
use crate::protocol::Marker;
use crate::types::ProducerId;

const TOPIC: &str = "read";
const FIRST: ProducerId = ProducerId(1);

impl Scenario {
    pub(super) fn commit_pending(
        &mut self,
        producer: ProducerId,
        (member_id, generation): (&str, i32),
        offset: i64,
    ) -> Result<(), GroupError> {
        let commit = Commit {
            claim: Claim { member_id, instance_id: None },
            generation: (generation >= 0).then_some(Generation(generation)),
            knows_member_epochs: true,
            retention: None,
            partitions: vec![partition_commit(TOPIC, 0, offset)],
        };
        self.run(|groups, step| groups.commit_pending(GROUP, &commit, producer, step))?[0]
    }
}

#[test]
fn a_producer_is_checked_as_the_member_that_it_names() {
    let mut group = Scenario::with_members(&["a"]);
    let member = group.client("a").member_id.clone();
    assert_eq!(group.commit_pending(FIRST, ("", -1), 1), Ok(()));
    assert_eq!(group.commit_pending(FIRST, ("stranger", 1), 2), Err(UnknownMember));
    group.join("b");
    group.join("a");
    assert_eq!(group.commit_pending(FIRST, (&member, 2), 3), Ok(()));
    assert_eq!(group.commit_pending(FIRST, (&member, 1), 4), Err(IllegalGeneration));
    assert_eq!(group.offset(TOPIC), None);
    group.groups.apply_marker(Marker::Commit, FIRST);
    assert_eq!(group.offset(TOPIC), Some(3));
}

#[test]
fn nothing_expires_under_a_pending_offset_and_all_of_it_does_afterwards() {
    let mut group = Scenario::new();
    group.commit("tool", TOPIC, 1).unwrap();
    group.commit("tool", "other", 1).unwrap();
    group.commit_pending(FIRST, ("", -1), 2).unwrap();
    group.advance(RETENTION + DAY);
    assert_eq!((group.offset(TOPIC), group.offset("other")), (Some(1), None));
    assert_eq!(group.run(|groups, step| groups.delete(GROUP, step)), Err(GroupNotEmpty));
    group.groups.apply_marker(Marker::Abort, FIRST);
    group.advance(DAY);
    assert!(!group.exists());
}

/// Compaction keeps only the last record that is not aborted, so that one must be what counts.
#[test]
fn the_last_record_that_is_not_aborted_wins_whichever_transaction_ends_first() {
    for seed in 0..300 {
        let (mut group, mut rng) = (Scenario::new(), Rng::with_seed(seed));
        // Each record's offset, and its producer while that is undecided.
        let mut records: Vec<(Option<i64>, Option<ProducerId>)> = Vec::new();
        for offset in 0..30 {
            let producer = ProducerId(rng.i64(0..3));
            match rng.u8(..10) {
                0 => {
                    records.push((group.commit("tool", TOPIC, offset).ok().map(|()| offset), None))
                }
                1 => {
                    let key = [(TOPIC, PartitionIndex(0))];
                    let _or_no_group = group.run(|it, step| it.delete_offsets(GROUP, &key, step));
                    records = vec![(None, None)];
                }
                2..6 => {
                    group.commit_pending(producer, ("", -1), offset).unwrap();
                    records.push((Some(offset), Some(producer)));
                }
                6..8 => {
                    group.groups.apply_marker(Marker::Abort, producer);
                    records.retain(|it| it.1 != Some(producer));
                }
                _ => {
                    group.groups.apply_marker(Marker::Commit, producer);
                    records.iter_mut().for_each(|it| _ = it.1.take_if(|own| *own == producer));
                }
            }
            let last = records.iter().rfind(|it| it.1.is_none()).and_then(|it| it.0);
            let pending = group.groups.is_pending(GROUP, TOPIC, PartitionIndex(0));
            let expected = (last, records.iter().any(|it| it.1.is_some()));
            assert_eq!((group.offset(TOPIC), pending), expected, "seed {seed}");
        }
    }
}

#[test]
fn a_full_shard_takes_pending_offsets_in_place_of_its_own_within_a_headroom() {
    let metadata = "x".repeat(limits::OFFSET_METADATA_CHARS);
    let mut group = Scenario::new();
    let commit = |group: &mut Scenario, producer, index| {
        let offset = PartitionCommit { metadata: &metadata, ..partition_commit(TOPIC, index, 1) };
        let commit = Commit {
            claim: Claim { member_id: "", instance_id: None },
            generation: None,
            knows_member_epochs: true,
            retention: None,
            partitions: vec![offset],
        };
        group.run(|groups, step| groups.commit_pending(GROUP, &commit, producer, step)).is_ok()
    };
    let held = (0..).take_while(|index| commit(&mut group, FIRST, *index)).count() as i32;
    group.groups.apply_marker(Marker::Commit, FIRST);
    assert!(!commit(&mut group, FIRST, held), "the shard is full");

    let taken = (0..held).take_while(|index| commit(&mut group, FIRST, *index)).count();
    let fit = limits::PENDING_HEADROOM / crate::group::offsets::weight(GROUP, TOPIC, &metadata);
    assert!((fit..=fit + 1).contains(&taken), "{taken} were taken, where {fit} fit");
    assert!(!commit(&mut group, ProducerId(2), 0));
    group.groups.apply_marker(Marker::Commit, FIRST);
    assert!(commit(&mut group, ProducerId(2), 0));
}
