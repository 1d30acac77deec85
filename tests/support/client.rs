//! A blocking Kafka client that hides nothing: no retries, no negotiation, no routing.

use std::collections::VecDeque;
use std::io::{ErrorKind, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpStream, ToSocketAddrs};
use std::sync::Arc;

use bytes::{BufMut, Bytes};
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::produce_response::PartitionProduceResponse;
use kafka_protocol::messages::{RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request};
use rustix::net;
use rustls::{ClientConfig, ClientConnection};

use super::batch::StoredRecord;
use super::{Batch, PATIENCE, Topic, requests, text};

/// A whole request frame, with its length in front.
pub fn frame<R: Request>(request: &R, version: i16, correlation_id: i32) -> Vec<u8> {
    frame_as("test", request, version, correlation_id)
}

fn frame_as<R: Request>(
    client_id: &str,
    request: &R,
    version: i16,
    correlation_id: i32,
) -> Vec<u8> {
    let header = RequestHeader::default()
        .with_request_api_key(R::KEY)
        .with_request_api_version(version)
        .with_correlation_id(correlation_id)
        .with_client_id(Some(text(client_id)));
    let mut frame = vec![0; 4];
    header.encode(&mut frame, R::header_version(version)).unwrap();
    if let Err(error) = request.encode(&mut frame, version) {
        panic!("{} v{version} does not encode: {error}", std::any::type_name::<R>());
    }
    let length = frame.len() as i32 - 4;
    (&mut frame[..4]).put_i32(length);
    frame
}

/// Decodes a response frame without its length, to the last byte. Returns its correlation id too.
pub fn decode_response<R: Request>(mut frame: Bytes, version: i16) -> (i32, R::Response) {
    let name = std::any::type_name::<R::Response>();
    let header = ResponseHeader::decode(&mut frame, R::Response::header_version(version)).unwrap();
    let response = R::Response::decode(&mut frame, version)
        .unwrap_or_else(|error| panic!("{name} v{version} does not decode: {error}"));
    assert!(frame.is_empty(), "{} bytes follow {name} v{version}", frame.len());
    (header.correlation_id, response)
}

/// One connection.
pub struct Client {
    stream: TcpStream,
    tls: Option<Box<ClientConnection>>,
    client_id: String,
    next_id: i32,
    unanswered: VecDeque<i32>,
}

impl Client {
    pub fn connect(address: impl ToSocketAddrs) -> Self {
        Self::over(TcpStream::connect(address).unwrap())
    }

    /// Connects from this address, as a client on another host would.
    pub fn connect_from(host: Ipv4Addr, address: SocketAddr) -> Self {
        let socket = net::socket(net::AddressFamily::INET, net::SocketType::STREAM, None).unwrap();
        rustix::io::fcntl_setfd(&socket, rustix::io::FdFlags::CLOEXEC).unwrap();
        net::bind(&socket, &SocketAddr::from((host, 0))).unwrap();
        net::connect(&socket, &address).unwrap();
        Self::over(socket.into())
    }

    /// The handshake comes with the first request. If it fails, the connection counts as closed.
    pub fn over_tls(self, config: Arc<ClientConfig>, host: &str) -> Self {
        let tls = ClientConnection::new(config, host.to_owned().try_into().unwrap()).unwrap();
        Self { tls: Some(tls.into()), ..self }
    }

    fn over(stream: TcpStream) -> Self {
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_write_timeout(Some(PATIENCE)).unwrap();
        Self {
            stream,
            tls: None,
            client_id: "test".into(),
            next_id: 1,
            unanswered: VecDeque::new(),
        }
    }

    /// Goes by this client id from now on.
    pub fn named(self, client_id: &str) -> Self {
        Self { client_id: client_id.into(), ..self }
    }

    /// Sends a request at its newest version and returns the answer.
    #[track_caller]
    pub fn ask<R: Request>(&mut self, request: &R) -> R::Response {
        self.call(request, R::VERSIONS.max)
    }

    #[track_caller]
    pub fn call<R: Request>(&mut self, request: &R, version: i16) -> R::Response {
        self.send(request, version);
        self.receive::<R>(version)
    }

    /// Sends a request, and leaves its answer to [`Client::receive`].
    pub fn send<R: Request>(&mut self, request: &R, version: i16) {
        self.unanswered.push_back(self.next_id);
        self.send_only(request, version);
    }

    /// Sends a request that must never be answered.
    pub fn send_only<R: Request>(&mut self, request: &R, version: i16) {
        self.send_bytes(&frame_as(&self.client_id, request, version, self.next_id));
        self.next_id += 1;
    }

    /// The next answer, which must be to the oldest unanswered request.
    #[track_caller]
    pub fn receive<R: Request>(&mut self, version: i16) -> R::Response {
        let answer = self.try_receive::<R>(version);
        answer.unwrap_or_else(|| panic!("request {} v{version} closed the connection", R::KEY))
    }

    /// Like [`Client::receive`], with `None` if the server closes the connection instead.
    pub fn try_receive<R: Request>(&mut self, version: i16) -> Option<R::Response> {
        let (id, response) = decode_response::<R>(self.receive_frame()?, version);
        assert_eq!(Some(id), self.unanswered.pop_front(), "an answer is out of order");
        Some(response)
    }

    /// Writes raw bytes. If the server has closed the connection, the next read says so.
    pub fn send_bytes(&mut self, bytes: &[u8]) {
        let written = match &mut self.tls {
            Some(tls) => rustls::Stream::new(&mut **tls, &mut self.stream).write_all(bytes),
            None => self.stream.write_all(bytes),
        };
        if let Err(error) = written {
            assert!(is_closure(error.kind()), "cannot write to the server: {error}");
        }
    }

    /// The next frame without its length, or `None` if the server closes the connection.
    pub fn receive_frame(&mut self) -> Option<Bytes> {
        let length = self.read(4)?;
        self.read(u32::from_be_bytes(length.try_into().unwrap()) as usize).map(Bytes::from)
    }

    fn read(&mut self, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        let read = match &mut self.tls {
            Some(tls) => rustls::Stream::new(&mut **tls, &mut self.stream).read_exact(&mut bytes),
            None => self.stream.read_exact(&mut bytes),
        };
        match read {
            Ok(()) => Some(bytes),
            Err(error) if is_closure(error.kind()) => None,
            Err(error) => panic!("the server neither answered nor closed: {error}"),
        }
    }

    /// Tells the server that nothing more will be sent.
    pub fn finish_sending(&self) {
        self.stream.shutdown(Shutdown::Write).unwrap();
    }

    pub fn stream(&self) -> &TcpStream {
        &self.stream
    }
}

fn is_closure(kind: ErrorKind) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionReset, InvalidData, UnexpectedEof};
    matches!(kind, UnexpectedEof | ConnectionReset | BrokenPipe | InvalidData)
}

/// Shorthands for what most tests do on the way to their subject.
impl Client {
    #[track_caller]
    pub fn create_topic(&mut self, name: &str, partitions: i32, configs: &[(&str, &str)]) -> Topic {
        self.create(requests::new_topic(name, partitions, configs))
    }

    #[track_caller]
    pub fn create(&mut self, new: CreatableTopic) -> Topic {
        let name = new.name.to_string();
        let created = self.ask(&requests::create_topics([new])).topics.remove(0);
        assert_eq!(created.error_code, 0, "creating {name}: {:?}", created.error_message);
        Topic { name, id: created.topic_id }
    }

    /// The topic of this name, if it exists.
    pub fn find_topic(&mut self, name: &str) -> Option<Topic> {
        let found = self.ask(&requests::metadata(&[name])).topics.remove(0);
        (found.error_code == 0).then(|| Topic { name: name.to_owned(), id: found.topic_id })
    }

    /// Produces with `acks=all`, and returns the partition's answer, error or not.
    pub fn produce(
        &mut self,
        topic: &Topic,
        partition: i32,
        records: Bytes,
    ) -> PartitionProduceResponse {
        let mut answer = self.ask(&requests::produce(topic, partition, records));
        answer.responses.remove(0).partition_responses.remove(0)
    }

    /// Produces a batch that must be accepted, and returns its offset.
    #[track_caller]
    pub fn append(&mut self, topic: &Topic, partition: i32, batch: &Batch) -> i64 {
        let answer = self.produce(topic, partition, batch.encode());
        assert_eq!(answer.error_code, 0, "{answer:?}");
        answer.base_offset
    }

    /// One fetch that does not wait. Returns the partition's answer, error or not.
    pub fn fetch(&mut self, topic: &Topic, partition: i32, offset: i64) -> PartitionData {
        self.ask(&requests::fetch(topic, partition, offset))
            .responses
            .remove(0)
            .partitions
            .remove(0)
    }

    /// The offset that ListOffsets finds for a timestamp, or for a special one such as `LATEST`.
    #[track_caller]
    pub fn offset_at(&mut self, topic: &Topic, partition: i32, timestamp: i64) -> i64 {
        let answer = self.ask(&requests::list_offsets(topic, partition, timestamp));
        let found = &answer.topics[0].partitions[0];
        assert_eq!(found.error_code, 0, "{found:?}");
        found.offset
    }

    /// Every batch from the partition's start to its high watermark.
    #[track_caller]
    pub fn read_batches(&mut self, topic: &Topic, partition: i32) -> Vec<Batch> {
        let read = self.try_read_batches(topic, partition);
        read.unwrap_or_else(|code| panic!("reading {}-{partition} gave error {code}", topic.name))
    }

    /// Or the error code.
    pub fn try_read_batches(&mut self, topic: &Topic, partition: i32) -> Result<Vec<Batch>, i16> {
        let succeeded = |code| if code == 0 { Ok(()) } else { Err(code) };
        let start = self.ask(&requests::list_offsets(topic, partition, requests::EARLIEST));
        succeeded(start.topics[0].partitions[0].error_code)?;
        let (mut offset, mut batches) = (start.topics[0].partitions[0].offset, Vec::new());
        loop {
            let answer = self.fetch(topic, partition, offset);
            succeeded(answer.error_code)?;
            let fetched = Batch::decode_all(&answer.records.unwrap());
            let Some(last) = fetched.last() else { return Ok(batches) };
            offset = last.next_offset();
            batches.extend(fetched);
        }
    }

    /// The records of [`Client::read_batches`].
    #[track_caller]
    pub fn read_records(&mut self, topic: &Topic, partition: i32) -> Vec<StoredRecord> {
        self.read_batches(topic, partition).iter().flat_map(Batch::stored_records).collect()
    }
}
