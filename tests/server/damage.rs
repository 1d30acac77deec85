//! Files that changed while the server was stopped.

use std::fs;
use std::path::Path;

use kafka_protocol::ResponseError;

use crate::support::batch::{StoredRecord, now_ms};
use crate::support::requests::LATEST;
use crate::support::{Batch, Server, Topic};

const BATCHES: i64 = 25;
const VALUE_SIZE: usize = 100_000;

/// A stopped server with two partitions of three segments each.
struct Stopped {
    server: Server,
    topic: Topic,
    records: Vec<StoredRecord>,
    /// The time of offset 0. Each later offset is one millisecond on.
    time: i64,
}

fn stopped() -> Stopped {
    let mut server = Server::start("");
    let mut client = server.client();
    let topic = client.create_topic("topic", 2, &[("segment.bytes", "1048576")]);
    let time = now_ms();
    for offset in 0..BATCHES {
        for partition in 0..2 {
            client.append(&topic, partition, &Batch::filled(VALUE_SIZE).at(time + offset));
        }
    }
    let records = client.read_records(&topic, 0);
    server.terminate();
    assert_eq!(server.files_of("topic", 0, "log").len(), 3);
    Stopped { server, topic, records, time }
}

fn edit(file: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(file).unwrap();
    change(&mut bytes);
    fs::write(file, bytes).unwrap();
}

impl Stopped {
    fn assert_intact(&self, partition: i32) {
        let mut client = self.server.client();
        for offset in (0..BATCHES).rev() {
            let fetched = client.fetch(&self.topic, partition, offset);
            assert_eq!(fetched.error_code, 0);
            assert_eq!(Batch::decode_all(&fetched.records.unwrap())[0].base_offset, offset);
            assert_eq!(client.offset_at(&self.topic, partition, self.time + offset), offset);
        }
        assert!(client.read_records(&self.topic, partition) == self.records);
        assert_eq!(client.offset_at(&self.topic, partition, LATEST), BATCHES);
        assert_eq!(client.append(&self.topic, partition, &Batch::of(&["next"])), BATCHES);
    }

    /// Reads partition 0 until it fails. Decoding checks each batch's checksum.
    fn error_of_reading(&self) -> i16 {
        let (mut client, mut offset) = (self.server.client(), 0);
        loop {
            let fetched = client.fetch(&self.topic, 0, offset);
            let batches = Batch::decode_all(&fetched.records.unwrap());
            if batches.is_empty() {
                return fetched.error_code;
            }
            for batch in batches {
                assert_eq!(batch.base_offset, offset);
                offset = batch.next_offset();
            }
        }
    }
}

#[test]
fn a_flipped_byte_takes_only_its_partition_offline() {
    let position = 2 * Batch::filled(VALUE_SIZE).encode().len();
    // A value in a sealed segment and in the active one, then an offset, which no checksum covers.
    for (segment, byte) in [(1, 500), (2, 500), (0, 7)] {
        let mut stopped = stopped();
        let file = stopped.server.files_of("topic", 0, "log").remove(segment);
        edit(&file, |bytes| bytes[position + byte] ^= 0x01);
        let damaged = fs::read(&file).unwrap();
        stopped.server.resume();

        let offline = ResponseError::KafkaStorageError.code();
        assert_eq!(stopped.error_of_reading(), offline);
        let refused =
            stopped.server.client().produce(&stopped.topic, 0, Batch::of(&["a"]).encode());
        assert_eq!(refused.error_code, offline);
        let line = stopped.server.wait_for_log(file.file_name().unwrap().to_str().unwrap());
        assert!(line.contains(&position.to_string()), "{line}");
        let report = stopped.server.run(&["doctor"]).unwrap_err();
        assert!(report.contains("damage has taken topic-0 offline"), "{report}");
        stopped.assert_intact(1);
        stopped.server.terminate();
        assert!(fs::read(&file).unwrap() == damaged, "the damaged file was changed");
    }
}

#[test]
fn a_garbage_tail_is_cut() {
    let mut stopped = stopped();
    let half_a_batch = &Batch { base_offset: BATCHES, ..Batch::filled(1000) }.encode()[..500];
    for (partition, tail) in [(0, &[0xab; 100][..]), (1, half_a_batch)] {
        let active = stopped.server.files_of("topic", partition, "log").pop().unwrap();
        edit(&active, |bytes| bytes.extend(tail));
    }
    stopped.server.resume();
    stopped.assert_intact(0);
    stopped.assert_intact(1);

    stopped.server.kill();
    stopped.server.resume();
    assert_eq!(stopped.server.client().read_records(&stopped.topic, 0).len(), BATCHES as usize + 1);
}

#[test]
fn a_deleted_or_damaged_index_is_rebuilt() {
    let harms: [fn(&Path); 3] = [
        |index| fs::remove_file(index).unwrap(),
        |index| edit(index, |bytes| bytes.truncate(bytes.len() / 2)),
        |index| edit(index, |bytes| *bytes.iter_mut().nth_back(20).unwrap() ^= 0x10),
    ];
    for harm in harms {
        let mut stopped = stopped();
        let indexes = stopped.server.files_of("topic", 0, "index");
        let first = fs::read(&indexes[0]).unwrap();
        indexes.iter().for_each(|index| harm(index));
        stopped.server.resume();
        stopped.assert_intact(0);
        stopped.server.terminate();
        assert_eq!(fs::read(&indexes[0]).unwrap(), first);
    }
}
