//! Which replica a reader is given, and how bytes are counted, by where the client runs.

use std::net::Ipv4Addr;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::{BrokerId, FetchRequest};

use super::BRISK;
use crate::support::{Batch, Client, Server, Site, Topic, requests, text, wait_for};

const NOT_HERE: i16 = ResponseError::NotLeaderOrFollower.code();

/// The address that only instance `id` binds.
fn host(id: u8) -> Ipv4Addr {
    Ipv4Addr::new(127, 0, 0, 10 + id)
}

/// Instances 1 and 2 in rack a and 3 in rack b, and a topic with one record that 1 owns.
fn two_racks() -> (Site, Topic) {
    let mut site = Site::start(0, BRISK);
    for (id, rack) in [(1, "a"), (2, "a"), (3, "b")] {
        let config = site.config(id.into()).replace("'127.0.0.1:0'", &format!("'{}:0'", host(id)));
        let server = Server::start(&format!("{config}instance.rack = '{rack}'"));
        site.instances.insert(id.into(), server);
    }
    site.await_members(3);
    let topic = site.create_on("topic", &[1, 2, 3], &[]);
    site.append(&topic, 0, &Batch::of(&["a"]));
    (site, topic)
}

fn fetch(client: &mut Client, request: &FetchRequest, version: i16) -> PartitionData {
    client.call(request, version).responses.remove(0).partitions.remove(0)
}

#[test]
#[ignore = "needs etcd"]
fn a_consumer_is_sent_to_the_replica_in_its_rack_which_never_calls_an_offset_wrong() {
    let (site, topic) = two_racks();
    let fetch = |id: i32, rack: &str, offset| {
        let request = requests::fetch(&topic, 0, offset).with_rack_id(text(rack));
        fetch(&mut site[id].client(), &request, 11)
    };
    assert_eq!(fetch(1, "b", 0).preferred_read_replica, 3);
    for rack in ["", "a", "elsewhere"] {
        assert_eq!(fetch(1, rack, 0).preferred_read_replica, -1);
        assert_eq!(fetch(3, rack, 0).error_code, NOT_HERE);
    }
    let records = wait_for("the follower's watermark", || {
        fetch(3, "b", 0).records.filter(|it| !it.is_empty())
    });
    assert_eq!(Some(records), fetch(1, "", 0).records);
    assert_eq!(fetch(3, "b", 5).error_code, NOT_HERE);
    assert_eq!(fetch(1, "b", 5).error_code, ResponseError::OffsetOutOfRange.code());
}

#[test]
#[ignore = "needs etcd"]
fn a_reader_that_names_no_rack_is_sent_home_and_is_served_if_it_stays() {
    let (site, topic) = two_racks();
    let request = requests::fetch(&topic, 0, 0);
    let as_software = |software, from, request: &FetchRequest, version| {
        let mut client = Client::connect_from(from, site[1].address());
        client.ask(&requests::api_versions().with_client_software_name(text(software)));
        [(); 2].map(|()| {
            let answer = fetch(&mut client, request, version);
            assert_eq!(answer.records.unwrap().is_empty(), answer.preferred_read_replica != -1);
            answer.preferred_read_replica.0
        })
    };
    let sent_to = |from, request: &_, version| as_software("librdkafka", from, request, version);
    assert_eq!(sent_to(host(3), &request, 12), [3, -1]);
    assert_eq!(sent_to(host(3), &request.clone().with_rack_id(text("none")), 17), [3, -1]);
    assert_eq!(sent_to(host(3), &request, 11), [-1; 2]);
    assert_eq!(sent_to(host(3), &request.clone().with_replica_id(BrokerId(-2)), 12), [-1; 2]);
    assert_eq!(as_software("unheard-of", host(3), &request, 12), [-1; 2]);
    for at_the_owners_or_nowhere in [host(1), host(2), host(4), Ipv4Addr::LOCALHOST] {
        assert_eq!(sent_to(at_the_owners_or_nowhere, &request, 12), [-1; 2]);
    }

    for as_the_follower_sees_it in [host(3), host(1), host(4)] {
        let mut client = Client::connect_from(as_the_follower_sees_it, site[3].address());
        wait_for("the follower's watermark", || {
            let answer = fetch(&mut client, &request, 12);
            assert_eq!((answer.error_code, answer.preferred_read_replica.0), (0, -1));
            answer.records.filter(|it| !it.is_empty())
        });
        assert_eq!(fetch(&mut client, &requests::fetch(&topic, 0, 5), 12).error_code, NOT_HERE);
    }
}

#[test]
#[ignore = "needs etcd"]
fn bytes_are_counted_by_the_rack_of_the_other_end() {
    let (site, topic) = two_racks();
    let batch = Batch::of(&["a"]);
    let batches = |id: i32, name: &str| {
        let bytes =
            |rack| site[id].metric(&format!("sluicegate_{name}_bytes_total{{rack=\"{rack}\""));
        ["same", "other", "unknown"].map(|rack| bytes(rack) / batch.encode().len() as f64)
    };
    for from in [1, 2, 2, 3, 3] {
        let mut client = Client::connect_from(host(from), site[1].address());
        let offset = client.append(&topic, 0, &batch);
        client.fetch(&topic, 0, offset);
    }
    site[1].client().fetch(&topic, 0, 5);
    site[1].client().ask(&requests::fetch(&topic, 0, 5).with_rack_id(text("a")));

    assert_eq!(batches(1, "produced"), [3.0, 2.0, 1.0]);
    assert_eq!(batches(1, "fetched"), [4.0, 2.0, 1.0]);
    assert_eq!(batches(1, "replica_sent"), [6.0, 6.0, 0.0]);
    assert_eq!(batches(2, "replica_taken"), [6.0, 0.0, 0.0]);
    assert_eq!(batches(3, "replica_taken"), [0.0, 6.0, 0.0]);
}
