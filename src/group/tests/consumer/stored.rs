//! The stored format. The expected bytes came from Apache Kafka 4.1.2's own serializers.

use super::super::stored::{check, check_cut_value, check_newer_version};
use super::*;
use crate::group::consumer::{Change, ClassicTerms, Head, Member, Progress, Share, Subscription};
use crate::types::InstanceId;

fn samples() -> [(Change, &'static str, &'static str); 5] {
    let partitions = |indexes| PartitionSet::from_wire([(TopicId(Uuid::from_u128(9)), indexes)]);
    let offers = vec![Offer { protocol: "r".into(), metadata: "s".into() }];
    let subscription = Subscription { topics: ["t".into()].into(), pattern: Some("p".into()) };
    let member = Member {
        id: "m".into(),
        instance_id: Some("i".into()),
        client_id: "c".into(),
        client_host: "h".into(),
        whereabouts: Whereabouts::default(),
        subscription: subscription.into(),
        subject: None,
        rebalance_timeout: REBALANCE,
        assignor: Some(Assignor::Range),
        classic: Some(ClassicTerms { session_timeout: SESSION, offers }.into()),
    };
    let share = Share {
        epoch: Epoch(3),
        previous_epoch: Epoch(2),
        progress: Progress::Revoking,
        assigned: partitions(&[1][..]),
        revoking: partitions(&[2, 3]),
    };
    [
        (
            Change::Head(Some(Head { epoch: Epoch(5), since: Timestamp(1000) })),
            "0003000167",
            "00000000000501904e0800000000000003e8",
        ),
        (Change::TargetEpoch(Some(Epoch(4))), "0006000167", "00000000000400"),
        (
            Change::Member("m".into(), Some(member.into())),
            "000500016700016d",
            "00000269000263026802027402700000ea600672616e676501000c010000271002027202730000",
        ),
        (
            Change::Target("m".into(), Some(partitions(&[1]))),
            "000700016700016d",
            "0000020000000000000000000000000000000902000000010000",
        ),
        (
            Change::Share("m".into(), Some(share)),
            "000800016700016d",
            "0000000000030000000201020000000000000000000000000000000902000000010002\
             000000000000000000000000000000090300000002000000030000",
        ),
    ]
}

#[test]
fn records_have_kafkas_layout_and_are_read_whole_or_not_at_all() {
    for (change, key, value) in samples() {
        let record = Record::Consumer { group: GROUP.into(), change };
        check_newer_version(&record);
        check_cut_value(&record);
        check(record, key, value);
    }
}

#[test]
fn a_members_whereabouts_are_stored() {
    let whereabouts = Whereabouts {
        rack: Some("east".into()),
        routed: Some(InstanceId(2)),
        host: Some([10, 0, 0, 1].into()),
    };
    let mut group = Scenario::with_partitions(1);
    group.enter_with("a", |beat| beat.whereabouts = whereabouts.clone()).unwrap();
    group.restart();
    assert_eq!(group.consumers().members[0].member.whereabouts, whereabouts);
}
