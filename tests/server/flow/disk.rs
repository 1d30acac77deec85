use std::fs::{self, File};
use std::io::Write;

use kafka_protocol::ResponseError::KafkaStorageError;

use super::{commit, error, records, unready};
use crate::support::requests::{self, EARLIEST, SET, TOPIC};
use crate::support::{Batch, Client, Server, Topic, wait_until};

const LOW: &str = "the instance is low on disk space";

/// Writes until it is refused, and gives the batches that were acknowledged.
fn fill(client: &mut Client, topic: &Topic) -> usize {
    let refusals = (0..).map(|_| error(client, topic, &Batch::filled(100_000)));
    let (taken, refusal) = refusals.enumerate().find(|(_, it)| it.is_some()).unwrap();
    assert_eq!(refusal, Some(KafkaStorageError));
    taken
}

#[track_caller]
fn wait_for_room(server: &Server) {
    server.run(&["ready", "--wait", "1m"]).unwrap();
}

#[test]
fn below_min_free_disk_only_producers_are_refused() {
    let mut server = Server::start("");
    let topic = server.client().create_topic("t", 1, &[]);
    server.client().append(&topic, 0, &records(2));
    server.restart_with("flow.min_free_disk = '1000PB'");
    let mut client = server.client();
    assert_eq!(error(&mut client, &topic, &records(1)), Some(KafkaStorageError));
    assert_eq!(unready(&server, "t").as_deref(), Some(LOW));
    assert_eq!(client.read_records(&topic, 0).len(), 2);
    commit(&mut client, "g", &topic, 2);
    assert_eq!(
        client.ask(&requests::delete_records(&topic, 0, 1)).topics[0].partitions[0].error_code,
        0
    );
}

#[test]
#[ignore = "needs user namespaces"]
fn producers_that_fill_the_disk_lose_nothing_and_retention_makes_room() {
    for min_free in ["0", "8MiB"] {
        let config =
            format!("flow.min_free_disk = '{min_free}'\nstorage.cleanup_interval = '50ms'");
        let server = Server::start_on_disk(&config, "32m");
        let mut client = server.client();
        let topic = client.create_topic("t", 1, &[("segment.bytes", "1048576")]);
        let taken = fill(&mut client, &topic);
        wait_until(LOW, || unready(&server, "t").as_deref() == Some(LOW));
        assert!(taken > 50 && client.read_batches(&topic, 0).len() == taken, "{taken}");
        commit(&mut client, "g", &topic, 1);

        let change = requests::incremental_alter_configs(
            TOPIC,
            "t",
            &[(SET, "retention.bytes", Some("1048576"))],
        );
        assert_eq!(client.ask(&change).responses[0].error_code, 0);
        wait_for_room(&server);
        assert!(client.offset_at(&topic, 0, EARLIEST) > 0);
        assert_eq!(client.append(&topic, 0, &records(1)), taken as i64);
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn on_a_disk_that_another_fills_all_but_producers_go_on() {
    let server = Server::start_on_disk("flow.min_free_disk = '1MiB'", "32m");
    let mut client = server.client();
    let [kept, doomed] = ["kept", "doomed"].map(|name| client.create_topic(name, 1, &[]));
    client.append(&kept, 0, &records(3));
    (0..8).for_each(|_| _ = client.append(&doomed, 0, &Batch::filled(1_000_000)));
    let filler = server.own_disk().join("filler");
    let mut file = File::create(&filler).unwrap();
    let mut take_the_rest = || while file.write_all(&[1; 4096]).is_ok() {};

    take_the_rest();
    wait_until(LOW, || unready(&server, "kept").as_deref() == Some(LOW));
    assert_eq!(error(&mut client, &kept, &records(1)), Some(KafkaStorageError));
    commit(&mut client, "g", &kept, 3);
    assert_eq!(client.ask(&requests::delete_topics(&["doomed"], 6)).responses[0].error_code, 0);
    wait_for_room(&server);
    assert_eq!(client.append(&kept, 0, &records(1)), 3);

    // This time it takes the reserve's room too.
    take_the_rest();
    wait_until("the reserve to go", || !server.own_disk().join("reserve").exists());
    take_the_rest();
    std::thread::scope(|scope| {
        let creation = scope.spawn(|| server.client().create_topic("wide", 5000, &[]));
        server.wait_for_log("a change to the metadata waits for the disk");
        assert_eq!(client.read_records(&kept, 0).len(), 4);
        File::create(&filler).and_then(|_| fs::remove_file(&filler)).unwrap();
        creation.join().unwrap();
    });
    wait_for_room(&server);
    assert_eq!(client.append(&kept, 0, &records(1)), 4);
}
