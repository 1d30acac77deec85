//! What owners and followers do to keep one log between them.

use std::fs;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::BrokerId;
use kafka_protocol::messages::fetch_request::ReplicaState;

use super::{BRISK, await_mark, copy_dir, replace_dir};
use crate::support::requests::{self, EARLIEST, LATEST};
use crate::support::{Batch, Site, Topic, wait_until};

fn site_with(values: &[&str], configs: &[(&str, &str)]) -> (Site, Topic) {
    let site = Site::start(3, BRISK);
    let topic = site.create_on("topic", &[1, 2, 3], configs);
    site.append(&topic, 0, &Batch::of(values));
    (site, topic)
}

/// Stops the others one by one, so that `id` must own the partition.
fn leave_alone(site: &mut Site, id: i32) {
    site.await_in_sync("topic", &[1, 2, 3]);
    [1, 2, 3].into_iter().filter(|other| *other != id).for_each(|other| site[other].terminate());
}

#[test]
#[ignore = "needs etcd"]
fn a_new_owner_has_every_acknowledged_record_and_knows_a_retry() {
    let (mut site, topic) = site_with(&["a"], &[]);
    let batch = Batch::of(&["b"]).idempotent(7, 0, 0);
    site.append(&topic, 0, &batch);
    for (id, first) in [(10, 1), (11, 2)] {
        let early = Batch::of(&["f"]).idempotent(id, 0, first);
        let refused = site[2].client().produce(&topic, 0, early.encode());
        assert_eq!(refused.error_code, ResponseError::NotLeaderOrFollower.code());
        assert_eq!(refused.current_leader.leader_id, 1);
    }
    site[1].kill();
    assert_eq!(site.append(&topic, 0, &batch), 1);
    assert_eq!(site.append(&topic, 0, &Batch::of(&["c"]).idempotent(7, 0, 1)), 2);
    assert_eq!(site.read_values(&topic, 0), ["a", "b", "c"]);

    // The batch before it may yet come, by way of the old owner.
    let ahead = Batch::of(&["e"]).idempotent(7, 0, 3);
    assert_eq!(
        [(); 2].map(|()| site[2].client().produce(&topic, 0, ahead.encode()).error_code),
        [ResponseError::NotLeaderOrFollower.code(), ResponseError::OutOfOrderSequenceNumber.code()]
    );

    // So may a producer's very first, unless the producer has only been forgotten.
    let send = |id, first| {
        let batch = Batch::of(&["f"]).idempotent(id, 0, first);
        ResponseError::try_from_code(site[2].client().produce(&topic, 0, batch.encode()).error_code)
    };
    let retry = Some(ResponseError::NotLeaderOrFollower);
    assert_eq!([send(8, 1), send(8, 0), send(8, 1)], [retry, None, None]);
    assert_eq!([send(9, 5), send(9, 5)], [retry, None]);
    assert_eq!([send(10, 0), send(10, 1)], [None, None]);
    assert_eq!([1, 0, 1, 2].map(|first| send(11, first)), [retry, None, None, None]);

    let refused = site[3].client().produce(&topic, 0, batch.encode());
    assert_eq!(refused.error_code, ResponseError::NotLeaderOrFollower.code());
    assert_eq!(refused.current_leader.leader_id, 2);
}

#[test]
#[ignore = "needs etcd"]
fn an_old_owner_drops_what_it_alone_had() {
    let (mut site, topic) = site_with(&["a"], &[]);
    site[2].kill();
    site[3].kill();
    let unreplicated = requests::produce(&topic, 0, Batch::of(&["x", "y"]).encode()).with_acks(1);
    assert_eq!(
        site[1].client().ask(&unreplicated).responses[0].partition_responses[0].error_code,
        0
    );
    site[1].terminate();
    site[2].resume();
    site[3].resume();
    site.await_in_sync("topic", &[2, 3]);
    site.append(&topic, 0, &Batch::of(&["b"]));

    site[1].resume();
    site.await_in_sync("topic", &[1, 2, 3]);
    assert_eq!(site[1].metric("sluicegate_replica_truncations_total"), 1.0);
    site[2].terminate();
    assert_eq!(site.await_owner(&topic, 0), 1);
    assert_eq!(site.read_values(&topic, 0), ["a", "b"]);
}

#[test]
#[ignore = "needs etcd"]
fn below_a_majority_nothing_is_committed_and_a_client_cannot_stand_in_for_a_replica() {
    let (mut site, topic) = site_with(&["a"], &[]);
    leave_alone(&mut site, 1);
    site.await_in_sync("topic", &[1]);
    let mut client = site[1].client();
    let refused = client.produce(&topic, 0, Batch::of(&["refused"]).encode());
    assert_eq!(refused.error_code, ResponseError::NotEnoughReplicas.code());
    client.ask(&requests::produce(&topic, 0, Batch::of(&["b"]).encode()).with_acks(1));

    for offset in [1, 2] {
        let as_replica = ReplicaState::default().with_replica_id(BrokerId(2));
        let mut answer =
            client.ask(&requests::fetch(&topic, 0, offset).with_replica_state(as_replica));
        let answer = answer.responses.remove(0).partitions.remove(0);
        assert_eq!((answer.high_watermark, answer.records.unwrap().len()), (1, 0));
    }
    site.await_in_sync("topic", &[1]);
    site[2].resume();
    wait_until("the commit", || client.offset_at(&topic, 0, LATEST) == 2);
}

#[test]
#[ignore = "needs etcd"]
fn a_follower_that_stalls_is_left_behind_and_later_taken_back() {
    let settings = "site.failure_timeout = '50s'\nsite.replica_lag_timeout = '1s'";
    let mut site = Site::start(3, settings);
    let topic = site.create_on("topic", &[1, 2, 3], &[]);
    site[3].pause();
    site.append(&topic, 0, &Batch::of(&["a"]));
    site.await_in_sync("topic", &[1, 2]);
    site[3].wake();
    site.await_in_sync("topic", &[1, 2, 3]);

    [2, 3].into_iter().for_each(|id| site[id].pause());
    let expulsions = |id| site[1].logged(&format!("instance {id} is over 1s behind")).len();
    let before = [2, 3].map(expulsions);
    site[1].client().ask(&requests::produce(&topic, 0, Batch::of(&["b"]).encode()).with_acks(1));
    wait_until("both to be named", || expulsions(2) > before[0] && expulsions(3) > before[1]);
}

#[test]
#[ignore = "needs etcd"]
fn a_replica_that_missed_commits_is_elected_only_if_the_topic_asks() {
    let (mut site, topic) = site_with(&["a"], &[]);
    site[3].terminate();
    site.append(&topic, 0, &Batch::of(&["b"]));
    site[2].terminate();
    site[1].terminate();
    site[3].resume();
    site[3].wait_for_log("instance 1 is away");
    site.await_partitions("topic", "no owner", |it| it.leader_id == -1);

    let unclean = [(requests::SET, "unclean.leader.election.enable", Some("true"))];
    let request = requests::incremental_alter_configs(requests::TOPIC, "topic", &unclean);
    assert_eq!(site.client().ask(&request).responses[0].error_code, 0);
    site.await_partitions("topic", "an unclean election", |it| it.leader_id == 3);
    site[1].resume();
    site.await_in_sync("topic", &[1, 3]);
    site[3].terminate();
    site[2].resume();
    assert_eq!(site.read_values(&topic, 0), ["a"]);
}

#[test]
#[ignore = "needs etcd"]
fn an_owner_that_returns_with_less_than_it_had_gives_way_and_is_refilled() {
    let (mut site, topic) = site_with(&["0"], &[]);
    let (dir, backup) = (site[1].data_dir(), site[1].data_dir().with_extension("backup"));
    site[1].terminate();
    copy_dir(&dir, &backup);
    site[1].resume();
    let losses: [&dyn Fn(&Site); 3] =
        [&|_| replace_dir(&dir, &backup), &|_| fs::remove_dir_all(&dir).unwrap(), &|site| {
            site[1].files_of("topic", 0, "log").iter().for_each(|it| fs::remove_file(it).unwrap())
        }];
    let mut values = vec!["0".to_owned()];
    for lose in losses {
        site.await_in_sync("topic", &[1, 2, 3]);
        values.push(values.len().to_string());
        site.append(&topic, 0, &Batch::of(&[values.last().unwrap()]));
        // It stops last, as the owner and the only replica in sync.
        leave_alone(&mut site, 1);
        site[1].terminate();
        lose(&site);
        [1, 2, 3].into_iter().for_each(|id| site[id].resume());
        site.await_in_sync("topic", &[1, 2, 3]);
        site[2].terminate();
        site[2].resume();
        site.await_in_sync("topic", &[1, 2, 3]);
        site[3].terminate();
        assert_eq!(site.await_owner(&topic, 0), 1);
        assert_eq!(site.read_values(&topic, 0), values);
        site[3].resume();
    }
}

#[test]
#[ignore = "needs etcd"]
fn a_snapshot_of_a_running_instance_is_known_to_be_old_once_the_site_has_changed() {
    let (mut site, topic) = site_with(&["a"], &[]);
    let (dir, snapshot) = (site[1].data_dir(), site[1].data_dir().with_extension("snapshot"));
    site[1].pause();
    copy_dir(&dir, &snapshot);
    site[1].wake();
    site.append(&topic, 0, &Batch::of(&["b"]));
    let earlier = await_mark(&site[1]);
    site.create_on("another", &[2], &[]);
    wait_until("a later mark", || await_mark(&site[1]) > earlier);
    [1, 2, 3].into_iter().for_each(|id| site[id].kill());
    replace_dir(&dir, &snapshot);
    [1, 2, 3].into_iter().for_each(|id| site[id].resume());
    site[1].wait_for_log("or a later state of this one");
    assert_eq!(site.read_values(&topic, 0), ["a", "b"]);
}

#[test]
#[ignore = "needs etcd"]
fn without_syncing_a_kill_loses_nothing_and_a_new_boot_is_not_trusted() {
    let mut site = Site::start(3, &format!("{BRISK}\nstorage.sync = 'interval'"));
    let topic = site.create_on("topic", &[1, 2, 3], &[]);
    site.append(&topic, 0, &Batch::of(&["a"]));
    [1, 2, 3].into_iter().for_each(|id| site[id].kill());
    let file = site[1].data_dir().join("identity.json");
    let mut identity: serde_json::Value =
        serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    identity["unsynced"] = "an earlier boot".into();
    fs::write(file, identity.to_string()).unwrap();
    [1, 2].into_iter().for_each(|id| site[id].resume());
    assert_eq!(site.await_owner(&topic, 0), 2);
    assert_eq!(site.read_values(&topic, 0), ["a"]);
}

#[test]
#[ignore = "needs etcd"]
fn an_owner_that_finds_damage_gives_way_keeps_the_files_and_copies_afresh() {
    let (mut site, topic) = site_with(&["a", "b"], &[]);
    site[1].terminate();
    let file = site[1].files_of("topic", 0, "log").remove(0);
    let mut bytes = fs::read(&file).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(&file, &bytes).unwrap();
    site[1].resume();
    site.await_in_sync("topic", &[1, 2, 3]);
    site[2].terminate();

    assert_eq!(site.await_owner(&topic, 0), 1);
    assert_eq!(
        site[1].client().fetch(&topic, 0, 0).error_code,
        ResponseError::KafkaStorageError.code()
    );
    site[1].wait_for_log("set aside");
    site.await_in_sync("topic", &[1, 3]);
    site[2].resume();
    site.await_in_sync("topic", &[1, 2, 3]);
    site[3].terminate();
    assert_eq!(site.await_owner(&topic, 0), 1);
    assert_eq!(site.read_values(&topic, 0), ["a", "b"]);
    assert!(site[1].files_of("topic", 0, "log").iter().any(|it| fs::read(it).unwrap() == bytes));
}

#[test]
#[ignore = "needs etcd"]
fn deleted_records_stay_deleted_on_every_replica_even_one_that_was_away() {
    let (mut site, topic) = site_with(&["a"], &[]);
    site[3].terminate();
    for value in ["b", "c", "d"] {
        site.append(&topic, 0, &Batch::of(&[value]));
    }
    let answer = site[1].client().ask(&requests::delete_records(&topic, 0, 3));
    assert_eq!(answer.topics[0].partitions[0].low_watermark, 3);
    site[1].kill();
    site[3].resume();
    assert_eq!(site[site.await_owner(&topic, 0)].client().offset_at(&topic, 0, EARLIEST), 3);
    site.await_in_sync("topic", &[2, 3]);
    site[1].resume();
    site.await_in_sync("topic", &[1, 2, 3]);
    leave_alone(&mut site, 3);
    site[1].resume();
    assert_eq!(site.await_owner(&topic, 0), 3);
    assert_eq!(site.read_values(&topic, 0), ["d"]);
}

#[test]
#[ignore = "needs etcd"]
fn a_deleted_topic_is_removed_by_an_instance_that_was_away() {
    let (mut site, _) = site_with(&["a"], &[]);
    site[3].terminate();
    assert_eq!(
        site[2].client().ask(&requests::delete_topics(&["topic"], 6)).responses[0].error_code,
        0
    );
    let topic = site.create_topic("topic", 1, &[]);
    site.append(&topic, 0, &Batch::of(&["new"]));
    site[3].resume();
    site.await_in_sync("topic", &[1, 2, 3]);
    for id in [1, 2, 3] {
        wait_until("the old log to go", || site[id].files_of("topic", 0, "log").len() == 1);
    }
}

#[test]
#[ignore = "needs etcd"]
fn a_compacted_log_of_several_segments_is_copied_with_its_gaps() {
    let mut site = Site::start(3, &format!("{BRISK}\nstorage.cleanup_interval = '50ms'"));
    let configs = [
        ("cleanup.policy", "compact"),
        ("segment.bytes", "1048576"),
        ("min.cleanable.dirty.ratio", "0"),
    ];
    let topic = site.create_on("topic", &[1, 2, 3], &configs);
    site[3].terminate();
    let value = "v".repeat(200_000);
    for round in 0..30 {
        site.append(&topic, 0, &Batch::keyed(&[(&(round % 3).to_string(), Some(&value))]));
    }
    wait_until("compaction", || site.read_records(&topic, 0).len() <= 8);
    site[3].resume();
    leave_alone(&mut site, 3);
    site[1].resume();
    assert_eq!(site.await_owner(&topic, 0), 3);
    let offsets: Vec<_> = site.read_records(&topic, 0).iter().map(|it| it.offset).collect();
    assert!(offsets.len() <= 8 && offsets.ends_with(&[27, 28, 29]), "{offsets:?}");
}

#[test]
#[ignore = "needs etcd"]
fn an_owner_that_may_have_been_deposed_does_not_call_a_batch_out_of_sequence() {
    let mut site = Site::start(1, BRISK);
    let topic = site.create_on("topic", &[1], &[]);
    let numbered = |sequence| Batch::of(&["a"]).idempotent(7, 0, sequence);
    site.append(&topic, 0, &numbered(0));
    let mut client = site.client();
    let mut skip = || client.produce(&topic, 0, numbered(5).encode());
    assert_eq!(skip().error_code, ResponseError::OutOfOrderSequenceNumber.code());
    site.etcd.kill();
    wait_until("an error to retry", || {
        skip().error_code == ResponseError::NotLeaderOrFollower.code()
    });
    assert_eq!(skip().current_leader.leader_id, -1, "the client must ask who owns it");
    assert_eq!(site.append(&topic, 0, &numbered(1)), 1);
}

#[test]
#[ignore = "needs etcd"]
fn an_owner_that_may_have_been_deposed_does_not_tell_a_reader_that_it_is_too_far_on() {
    let mut site = Site::start(1, BRISK);
    let topic = site.create_on("topic", &[1], &[]);
    site.append(&topic, 0, &Batch::of(&["a"]));
    let mut client = site.client();
    // Beyond the end, beyond its epoch's end, in a later epoch, and before the start.
    let mut errors = || {
        let mut ask = |offset, epoch| {
            let partition = requests::fetch_partition(0, offset).with_last_fetched_epoch(epoch);
            client.ask(&requests::fetch_many(&topic, [partition])).responses[0].partitions[0]
                .error_code
        };
        let mut codes = vec![ask(5, -1), ask(5, 0), ask(1, 9), ask(-1, -1)];
        let end = client.ask(&requests::offset_for_leader_epoch(&topic, 0, 9));
        codes.push(end.topics[0].partitions[0].error_code);
        Vec::from_iter(codes.into_iter().map(ResponseError::try_from_code))
    };
    let wrong = Some(ResponseError::OffsetOutOfRange);
    assert_eq!(errors(), [wrong, None, wrong, wrong, None]);
    site.etcd.kill();
    let retry = Some(ResponseError::NotLeaderOrFollower);
    assert_eq!(errors(), [retry, retry, retry, wrong, retry]);
    assert_eq!(site.client().fetch(&topic, 0, 0).high_watermark, 1);
}
