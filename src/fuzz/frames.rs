//! Requests to a whole instance, and the answers of another site.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use bytes::{BufMut, Bytes};
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Decodable, Encodable, Message};
use tokio::runtime::Runtime;
use tokio::time::timeout;

use super::batches::{reseal, sample};
use crate::api::ClientSession;
use crate::config::Config;
use crate::disk::{Disk, DraftDisk};
use crate::net::{Accepted, Session, Step};
use crate::protocol::decode;
use crate::security::Principal;
use crate::server::instance::Instance;
use crate::types::Codec;

const CONFIG: &str = "instance.data_dir = '/nowhere'\ngroups.initial_rebalance_delay = '0s'";

/// One instance takes this many inputs, so that they meet what earlier ones have left.
const INPUTS: usize = 500;

/// A request that asks for a longer wait is dropped, as when its client goes away.
const PATIENCE: Duration = Duration::from_millis(5);

struct Running {
    instance: Instance,
    runtime: Runtime,
    inputs: usize,
}

thread_local! {
    static RUNNING: RefCell<Option<Running>> = const { RefCell::new(None) };
}

impl Running {
    fn start() -> Self {
        let config = Arc::new(Config::parse(CONFIG).unwrap());
        let disk = Arc::new(DraftDisk::default());
        disk.create_dir(&config.instance.data_dir).unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let instance = runtime.block_on(Instance::start(config, disk, Default::default(), 64));
        let running = Self { instance: instance.unwrap(), runtime, inputs: 0 };
        let topic = metadata_request::MetadataRequestTopic::default()
            .with_name(Some(TopicName("t".into())));
        let creating = MetadataRequest::default().with_topics(Some(vec![topic]));
        running.serve(&framed(ApiKey::Metadata, 4, &encoded(&creating, 4)), Duration::MAX);
        running
    }

    fn serve(&self, mut input: &[u8], patience: Duration) {
        let (services, address) = (self.instance.services.clone(), ([127, 0, 0, 1], 1).into());
        let listener = Arc::new(services.config.listeners[0].clone());
        let accepted = Accepted {
            local: address,
            peer: address,
            sni_host: None,
            principal: Principal::anonymous(),
        };
        let mut session = ClientSession::new(services, listener, accepted);
        while let Some((len, rest)) = input.split_first_chunk() {
            let frame;
            (frame, input) = rest.split_at(rest.len().min(u16::from_be_bytes(*len).into()));
            let mut frame = frame.to_vec();
            (0..frame.len()).for_each(|start| reseal(&mut frame[start..]));
            let answer = async {
                let mut step = session.start(frame.into());
                while let Step::Working(later) | Step::Waiting(later) = step {
                    step = later.await;
                }
            };
            let _answered_or_not = self.runtime.block_on(async { timeout(patience, answer).await });
        }
    }
}

/// One connection's frames, each after a length of two bytes.
pub fn serve(input: &[u8]) {
    let mut running = RUNNING.take().filter(|it| it.inputs < INPUTS).unwrap_or_else(Running::start);
    running.inputs += 1;
    running.serve(input, PATIENCE);
    RUNNING.set(Some(running));
}

fn encoded(message: &impl Encodable, version: i16) -> Vec<u8> {
    let mut bytes = Vec::new();
    message.encode(&mut bytes, version).unwrap();
    bytes
}

fn framed(key: ApiKey, version: i16, body: &[u8]) -> Vec<u8> {
    let header =
        RequestHeader::default().with_request_api_key(key as i16).with_request_api_version(version);
    let header = encoded(&header, key.request_header_version(version));
    let mut frame = Vec::new();
    frame.put_u16((header.len() + body.len()) as u16);
    [frame, header, body.to_vec()].concat()
}

/// A Produce that is taken, and for each request bodies that begin as most do: with a list, a name,
/// or nothing, in either encoding.
pub fn requests() -> Vec<Vec<u8>> {
    let data = PartitionProduceData::default().with_records(Some(sample(Codec::None).into()));
    let topic = TopicProduceData::default()
        .with_name(TopicName("t".into()))
        .with_partition_data(vec![data]);
    let produce = ProduceRequest::default().with_acks(-1).with_topic_data(vec![topic]);
    let starts: [&[u8]; 5] = [b"\0\0\0\x01\0\x01t", b"\0\x01t", b"\x02\x02t", b"\x02t", b""];
    let versions = ApiKey::iter()
        .flat_map(|key| [key.valid_versions().min, key.valid_versions().max].map(|it| (key, it)));
    let others = versions.flat_map(|(key, version)| {
        starts.map(|start| framed(key, version, &[start, &[0; 48]].concat()))
    });
    others
        .chain([3, 12].map(|version| framed(ApiKey::Produce, version, &encoded(&produce, version))))
        .collect()
}

/// No bytes make it abort. Whatever it makes of them is an honest message once it is encoded, and
/// the crate's own decoder, which is safe on those, must agree with the guarded one.
fn read<T: Decodable + Encodable + Message>(version: u8, mut bytes: Bytes) {
    let (version, mut honest) =
        (i16::from(version).clamp(T::VERSIONS.min, T::VERSIONS.max), Vec::new());
    if decode::<T>(&mut bytes, version).is_ok_and(|it| it.encode(&mut honest, version).is_ok()) {
        let mut honest = Bytes::from(honest);
        let guarded = decode::<T>(&mut honest.clone(), version).unwrap();
        assert_eq!(
            encoded(&guarded, version),
            encoded(&T::decode(&mut honest, version).unwrap(), version)
        );
    }
}

const READERS: [fn(u8, Bytes); 12] = [
    read::<ApiVersionsResponse>,
    read::<MetadataResponse>,
    read::<FetchResponse>,
    read::<ProduceResponse>,
    read::<ListOffsetsResponse>,
    read::<OffsetFetchResponse>,
    read::<ListGroupsResponse>,
    read::<DescribeConfigsResponse>,
    read::<DescribeAclsResponse>,
    read::<SaslAuthenticateResponse>,
    read::<ConsumerProtocolSubscription>,
    read::<ConsumerProtocolAssignment>,
];

/// Which message, its version, and its bytes.
pub fn read_answer(input: &[u8]) {
    if let [kind, version, bytes @ ..] = input {
        READERS[usize::from(*kind) % READERS.len()](*version, Bytes::copy_from_slice(bytes));
    }
}

pub fn answers() -> Vec<Vec<u8>> {
    let seed = |kind, version, fill| [vec![kind, version], vec![fill; 64]].concat();
    (0..READERS.len() as u8).flat_map(|kind| [seed(kind, 0, 0), seed(kind, 20, 2)]).collect()
}
