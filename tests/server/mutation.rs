//! Seeded mutations of every request at every version, against a server with 1 GiB of memory.
//!
//! `MUTATIONS` sets how many each sample gets, and `MUTATION_SEED` the seed.

use std::io::{Read, Write};
use std::time::Duration;

use fastrand::Rng;

use crate::support::batch::repair_crc;
use crate::support::{Batch, Codec, Server, requests, samples};

const MEMORY_CAP: &str = "-v 1048576";
/// The length, the key and the version: `bad_input` lies about those.
const KEPT: usize = 8;
/// A mutant may ask for a long wait. It is left waiting, which is a test too.
const ANSWER_WAIT: Duration = Duration::from_millis(50);

/// Counts and lengths at their extremes, in fixed and in variable width.
const EXTREMES: [&[u8]; 10] = [
    &[0x7f, 0xff, 0xff, 0xff],
    &[0x80, 0, 0, 0],
    &[0xff; 4],
    &[0x01, 0, 0, 0],
    &[0, 0, 0, 0],
    &[0x7f, 0xff],
    &[0xff, 0xff, 0xff, 0xff, 0x07],
    &[0xfe, 0xff, 0xff, 0xff, 0x0f],
    &[0x7f, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff],
    &[0x80, 0, 0, 0, 0, 0, 0, 0],
];

pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect(name))
}

pub fn mutate(rng: &mut Rng, bytes: &mut Vec<u8>, kept: usize) {
    for _ in 0..rng.usize(1..=2) {
        if bytes.len() <= kept {
            return;
        }
        let at = rng.usize(kept..bytes.len());
        let extreme = rng.choice(EXTREMES).unwrap();
        match rng.u8(..10) {
            0..3 => bytes[at] ^= 1 << rng.u8(..8),
            3 => bytes[at] = rng.u8(..),
            4 => bytes.truncate(at),
            5 => drop(bytes.splice(at..=at, extreme.iter().copied())),
            6 => bytes.extend_from_within(at..),
            _ => bytes[at..].iter_mut().zip(extreme).for_each(|(byte, new)| *byte = *new),
        }
    }
}

/// Writes the length that ends at `end`, of everything after it.
fn repair_length(bytes: &mut [u8], end: usize) {
    let length = (bytes.len() - end) as u32;
    bytes[end - 4..end].copy_from_slice(&length.to_be_bytes());
}

/// Sends one frame on a connection of its own. Says whether an answer began to come.
fn is_answered(server: &Server, frame: &[u8]) -> bool {
    let client = server.client();
    let mut stream = client.stream();
    // Closing with a reset leaves no TIME_WAIT, of which a long run would have one on every port.
    rustix::net::sockopt::set_socket_linger(stream, Some(Duration::ZERO)).unwrap();
    stream.set_read_timeout(Some(ANSWER_WAIT)).unwrap();
    stream.write_all(frame).and_then(|()| stream.read_exact(&mut [0; 4])).is_ok()
}

fn assert_healthy(server: &mut Server, name: &str) {
    assert!(server.is_running(), "{name}: the server has stopped");
    let mut client = server.client();
    let topic = client.create_topic(name, 1, &[]);
    client.append(&topic, 0, &Batch::of(&["alive"]));
    assert_eq!(client.read_records(&topic, 0)[0].value.as_deref(), Some(&b"alive"[..]));
}

#[test]
fn mutated_requests_never_stop_the_server() {
    let mut rng = Rng::with_seed(setting("MUTATION_SEED", 1));
    let mut server = Server::start_limited("", MEMORY_CAP);
    let topic = server.client().create_topic("target", 1, &[]);
    let (mut sent, mut answered) = (0, 0);
    for sample in samples::all(&topic, "group") {
        for _ in 0..setting("MUTATIONS", 40) {
            let mut mutant = sample.frame.clone();
            mutate(&mut rng, &mut mutant, KEPT);
            repair_length(&mut mutant, 4);
            answered += usize::from(is_answered(&server, &mutant));
            sent += 1;
            assert!(
                server.is_running(),
                "{:?} v{} stopped the server: {mutant:02x?}",
                sample.key,
                sample.version
            );
        }
        assert_healthy(&mut server, &format!("after-{:?}-{}", sample.key, sample.version));
    }
    println!("sent {sent} mutated requests, of which {answered} were answered");
    assert!(answered > sent / 10 && answered < sent, "the mutations are too harsh or too mild");
    server.kill();
    server.resume();
    assert_healthy(&mut server, "restarted");
}

#[test]
fn mutated_batches_are_refused_or_stored_readable() {
    let mut rng = Rng::with_seed(setting("MUTATION_SEED", 1));
    let mut server = Server::start_limited("[storage]\nsync = \"interval\"", MEMORY_CAP);
    let mut client = server.client();
    let topic = client.create_topic("target", 1, &[("retention.ms", "-1")]);
    let mut good = Batch::keyed(&[("a", Some("one")), ("b", None), ("c", Some("three"))]);
    good.records[0].headers.push((Some("name".into()), Some("value".into())));

    let (sent, mut accepted) = (setting("MUTATIONS", 40) * 100, 0);
    for _ in 0..sent {
        let batch = good.clone().compressed(rng.choice(Codec::ALL).unwrap());
        let answer = client.produce(&topic, 0, mutated_batch(&mut rng, &batch).into());
        accepted += usize::from(answer.error_code == 0);
    }
    println!("sent {sent} mutated batches, of which {accepted} were accepted");
    assert!(accepted > 0 && accepted < sent as usize, "the mutations are too harsh or too mild");

    server.kill();
    server.resume();
    let mut client = server.client();
    let offsets: Vec<_> =
        client.read_records(&topic, 0).iter().map(|record| record.offset).collect();
    assert_eq!(offsets, Vec::from_iter(0..client.offset_at(&topic, 0, requests::LATEST)));
}

/// Mutates the records before compression, or the whole batch after it, and repairs the checksum.
fn mutated_batch(rng: &mut Rng, batch: &Batch) -> Vec<u8> {
    if rng.bool() {
        let mut plain = batch.plain_records();
        mutate(rng, &mut plain, 0);
        return batch.around(&batch.codec.compress(&plain)).into();
    }
    let mut bytes = batch.encode().to_vec();
    mutate(rng, &mut bytes, 12);
    repair_length(&mut bytes, 12);
    repair_crc(&mut bytes);
    bytes
}
