//! Bad frames, bad batches and bad manners cost their sender, and nobody else.

use std::io::Write;
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::ProduceRequest;

use crate::support::requests::{self, LATEST, TOPIC};
use crate::support::{Batch, Client, Codec, Server, Topic, broken, frame, wait_until};

const MIB: usize = 1 << 20;
const SMALL_BUDGET: &str = r#"
flow.memory = "8MiB"
[[listener]]
name = "clients"
max_request_size = "4MiB"
"#;

fn sized(payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_be_bytes(), payload].concat()
}

/// Metadata v1, with no client id, and this for a body.
fn metadata(body: &[u8]) -> Vec<u8> {
    sized(&[&[0, 3, 0, 1, 0, 0, 0, 0, 0xff, 0xff], body].concat())
}

#[test]
fn a_bad_frame_closes_its_connection_with_one_log_line() {
    let server = Server::start("");
    let mut bystander = server.client();
    let frames = [
        ("negative length", vec![0xff; 4]),
        ("oversized", (100 * MIB as u32 + 1).to_be_bytes().to_vec()),
        ("HTTP", b"GET / HTTP/1.1\r\n\r\n".to_vec()),
        ("empty", sized(&[])),
        ("half a header", sized(&[0, 3, 0])),
        ("unknown key", sized(&[0x7f, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff])),
        ("unknown version", sized(&[0, 3, 0, 99, 0, 0, 0, 0, 0xff, 0xff, 0])),
        ("client id beyond the frame", sized(&[0, 3, 0, 1, 0, 0, 0, 0, 0x7f, 0xff])),
        ("no body", metadata(&[])),
        ("count beyond the frame", metadata(&[0x7f, 0xff, 0xff, 0xff])),
        ("string beyond the frame", metadata(&[0, 0, 0, 1, 0x7f, 0xff, b'a'])),
        ("truncated", metadata(&[0, 0, 0, 0])[..10].to_vec()),
    ];
    for (earlier, (name, frame)) in frames.iter().enumerate() {
        let mut client = server.client();
        client.send_bytes(frame);
        if *name == "truncated" {
            client.finish_sending();
        }
        assert_eq!(client.receive_frame(), None, "{name}");
        let lines = || server.logged("closing connection").len();
        wait_until(&format!("a line about the {name} frame"), || lines() > earlier);
        assert_eq!(bystander.ask(&requests::api_versions()).error_code, 0);
        assert_eq!(lines(), earlier + 1, "{name}");
    }
}

#[test]
fn bytes_after_the_last_field_are_ignored() {
    let server = Server::start("");
    let mut client = server.client();
    client.send_bytes(&metadata(&[0, 0, 0, 0, 1, 2, 3]));
    assert!(client.receive_frame().is_some());
}

#[test]
fn a_broken_batch_is_refused_and_stores_nothing() {
    let server = Server::start("");
    let mut client = server.client();
    let topic = client.create_topic("topic", 1, &[]);
    let refusals = [ResponseError::CorruptMessage.code(), ResponseError::InvalidRecord.code()];
    for (name, records) in broken::all() {
        let answer = client.produce(&topic, 0, records);
        assert!(refusals.contains(&answer.error_code), "{name}: {answer:?}");
    }
    assert_eq!(client.append(&topic, 0, &Batch::of(&["first"])), 0);
}

/// The differential test cannot send these.
#[test]
fn requests_that_kafka_never_answers_are_refused() {
    let server = Server::start("");
    let mut client = server.client();
    let topic = client.create_topic("topic", 1, &[]);

    let mut null = requests::produce(&topic, 0, Batch::of(&["a"]).encode());
    null.topic_data[0].partition_data[0].records = None;
    let answer = client.ask(&null);
    assert_eq!(
        answer.responses[0].partition_responses[0].error_code,
        ResponseError::InvalidRecord.code()
    );

    let mut twice = requests::alter_configs(TOPIC, "topic", &[]);
    twice.resources.extend_from_within(..);
    let codes: Vec<_> = client.ask(&twice).responses.iter().map(|one| one.error_code).collect();
    assert_eq!(codes, [ResponseError::InvalidRequest.code(); 2]);
}

#[test]
fn a_batch_may_decompress_to_64_mib_and_no_more() {
    let server = Server::start_limited("", "-v 1048576");
    let mut client = server.client();
    let topic = client.create_topic("topic", 1, &[("max.message.bytes", "10000000")]);
    let (large, bomb) = (Batch::filled(63 * MIB), Batch::filled(65 * MIB));
    for codec in Codec::COMPRESSING {
        let answer = client.produce(&topic, 0, bomb.clone().compressed(codec).encode());
        assert_eq!(answer.error_code, ResponseError::MessageTooLarge.code(), "{codec:?}");
        client.append(&topic, 0, &large.clone().compressed(codec));
    }
    assert_eq!(client.offset_at(&topic, 0, LATEST), Codec::COMPRESSING.len() as i64);
}

#[test]
fn many_bombs_at_once_fit_in_the_memory_cap() {
    let server = Server::start_limited("", "-v 1048576");
    let topic = server.client().create_topic("topic", 1, &[]);
    let request =
        requests::produce(&topic, 0, Batch::filled(65 * MIB).compressed(Codec::Zstd).encode());
    let mut clients: Vec<_> = (0..24).map(|_| server.client()).collect();
    clients.iter_mut().for_each(|client| client.send(&request, 13));
    for client in &mut clients {
        let answer = client.receive::<ProduceRequest>(13);
        assert_eq!(
            answer.responses[0].partition_responses[0].error_code,
            ResponseError::MessageTooLarge.code()
        );
    }
}

/// Moves twice the budget through the server, each way.
fn assert_served(server: &Server) {
    let mut client = server.client();
    let topic = client.create_topic("healthy", 1, &[]);
    for _ in 0..32 {
        client.append(&topic, 0, &Batch::filled(MIB / 2));
    }
    assert_eq!(client.read_batches(&topic, 0).len(), 32);
}

/// Sends as much as the server will take, and keeps the connection open.
fn push(server: &Server, bytes: &[u8]) -> Client {
    let client = server.client();
    client.stream().set_write_timeout(Some(Duration::from_millis(50))).unwrap();
    // The server is free to stop reading, or to close.
    client.stream().write_all(bytes).ok();
    client
}

#[test]
fn half_frames_cannot_hold_the_memory_budget() {
    let server = Server::start(SMALL_BUDGET);
    let whole =
        frame(&requests::produce(&Topic::missing(), 0, Batch::filled(2 * MIB).encode()), 13, 0);
    let cuts = [4, 100, MIB, whole.len() - 1];
    let stalled: Vec<_> =
        cuts.repeat(4).into_iter().map(|cut| push(&server, &whole[..cut])).collect();
    assert_served(&server);
    drop(stalled);
}

#[test]
fn clients_that_never_read_cannot_hold_the_memory_budget() {
    let server = Server::start(SMALL_BUDGET);
    let mut client = server.client();
    let topic = client.create_topic("topic", 500, &[]);
    client.append(&topic, 0, &Batch::filled(MIB - 100));
    // Records are sent from their file, and metadata from memory.
    let fetches = frame(&requests::fetch(&topic, 0, 0), 12, 0).repeat(100);
    let listings = frame(&requests::metadata(&["topic"]), 12, 0).repeat(1000);
    let deaf = [&fetches, &listings].repeat(3).into_iter().map(|frames| push(&server, frames));
    let deaf: Vec<_> = deaf.collect();
    assert_served(&server);
    drop(deaf);
}

#[test]
fn a_request_of_many_heavy_batches_lets_other_clients_go_first() {
    let server = Server::start("instance.network_threads = 1");
    let (mut heavy, mut light) = (server.client(), server.client());
    let topic = heavy.create_topic("topic", 1, &[]);
    // Each of these decompresses to megabytes before it proves to be cut short.
    let batch = Batch::filled(3 * MIB).compressed(Codec::Zstd);
    let packed = Codec::Zstd.compress(&batch.plain_records());
    let mut request = requests::produce(&topic, 0, batch.around(&packed[..packed.len() - 1]));
    let partitions = &mut request.topic_data[0].partition_data;
    *partitions = vec![partitions[0].clone(); 2000];
    for (place, value) in [(0, "first"), (1999, "last")] {
        partitions[place].records = Some(Batch::of(&[value]).encode());
    }
    heavy.send(&request, 13);
    wait_until("the first batch", || light.offset_at(&topic, 0, LATEST) > 0);
    assert_eq!(light.append(&topic, 0, &Batch::of(&["between"])), 1);
    let answer = heavy.receive::<ProduceRequest>(13);
    assert_eq!(answer.responses[0].partition_responses[1999].base_offset, 2);
}

#[test]
fn an_answer_blames_a_bounded_number_of_records() {
    let server = Server::start("");
    let mut client = server.client();
    let topic = client.create_topic("topic", 1, &[("cleanup.policy", "compact")]);
    let mut request = requests::produce(&topic, 0, Batch::of(&["keyless"; 1500]).encode());
    request.topic_data[0].partition_data.extend_from_within(..);
    let answers = &client.ask(&request).responses[0].partition_responses;
    let outcomes: Vec<_> =
        answers.iter().map(|it| (it.error_code, it.record_errors.len())).collect();
    let invalid = ResponseError::InvalidRecord.code();
    assert_eq!(outcomes, [(invalid, 1000), (invalid, 0)]);
}

#[test]
fn answers_that_nobody_reads_cannot_pile_up() {
    let server = Server::start(SMALL_BUDGET);
    server.client().create_topic("topic", 1, &[]);
    let mut request =
        requests::describe_configs(TOPIC, "topic", &[]).with_include_documentation(true);
    request.resources = vec![request.resources[0].clone(); 3000];
    let deaf: Vec<_> = (0..4).map(|_| push(&server, &frame(&request, 3, 0))).collect();
    server.wait_for_log("flow.memory is used up");
    assert_served(&server);
    drop(deaf);
}

#[test]
fn a_client_that_leaves_behind_a_long_poll_gives_up_its_place() {
    let server = Server::start("[[listener]]\nmax_connections = 1");
    let mut leaver = server.client();
    let topic = leaver.create_topic("topic", 1, &[]);
    leaver.send(&requests::fetch(&topic, 0, 0).with_min_bytes(1).with_max_wait_ms(i32::MAX), 12);
    leaver.send(&requests::api_versions(), 3);
    drop(leaver);
    assert_eq!(server.client().ask(&requests::api_versions()).error_code, 0);
    server.wait_for_log("allows no more");
}

#[test]
fn a_failed_write_is_refused_and_reported() {
    let server = Server::start("");
    let mut client = server.client();
    let topic = client.create_topic("topic", 1, &[]);
    let obstacle = server.data_dir().join(format!("logs/topic-0.{}", topic.id.simple()));
    std::fs::write(&obstacle, "").unwrap();
    let answer = client.produce(&topic, 0, Batch::of(&["a"]).encode());
    assert_eq!(answer.error_code, ResponseError::KafkaStorageError.code());
    server.wait_for_log("cannot create");
    assert_eq!(server.metric("sluicegate_storage_errors_total"), 1.0);
    std::fs::remove_file(obstacle).unwrap();
    assert_eq!(client.append(&topic, 0, &Batch::of(&["a"])), 0);
}

#[test]
fn an_answer_is_paid_for_though_a_small_request_waits_behind_it() {
    let server = Server::start("");
    // Creating the first topic takes long enough for the request behind it to be read.
    let invalid: Vec<_> = (0..20_000).map(|number| format!("{number:!>1000}")).collect();
    let names: Vec<_> = ["new"].into_iter().chain(invalid.iter().map(String::as_str)).collect();
    let request = requests::metadata(&names).with_allow_auto_topic_creation(true);
    let mut deaf = server.client();
    deaf.send_bytes(&[frame(&request, 12, 0), frame(&requests::api_versions(), 3, 1)].concat());
    deaf.stream().peek(&mut [0]).unwrap();
    assert!(server.metric("sluicegate_flow_memory_bytes") >= 20_000_000.0);
}
