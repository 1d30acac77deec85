//! A target that is not Sluicegate: it knows nothing of routers, and misbehaves on request.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::metadata_response::MetadataResponseBroker;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Encodable, HeaderVersion, decode_request_header_from_buffer};

use crate::support::text;

/// What a DescribeCluster is answered with, after the correlation id.
pub const LARGE_ANSWER: usize = 3 << 20;

const SERVED: [(ApiKey, i16, i16); 8] = [
    (ApiKey::Fetch, 0, 11),
    (ApiKey::Metadata, 0, 8),
    (ApiKey::ListGroups, 0, 2),
    (ApiKey::ApiVersions, 0, 3),
    (ApiKey::CreateTopics, 0, 1),
    (ApiKey::DescribeAcls, 1, 1),
    (ApiKey::DescribeCluster, 0, 0),
    (ApiKey::DescribeDelegationToken, 0, 1),
];

/// It serves until the tests end.
#[derive(Clone)]
pub struct Fake {
    pub address: SocketAddr,
    pub advertised: Arc<Mutex<SocketAddr>>,
    /// What DescribeAcls gets.
    pub acls_error: Arc<Mutex<ResponseError>>,
    /// Each request so far, with its client id.
    pub seen: Arc<Mutex<Vec<(ApiKey, String)>>>,
}

impl Fake {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let acls_error = Arc::new(ResponseError::SecurityDisabled.into());
        let fake = Self {
            address,
            advertised: Arc::new(address.into()),
            acls_error,
            seen: Arc::default(),
        };
        let serving = fake.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let fake = serving.clone();
                thread::spawn(move || while fake.answer(&stream).is_some() {});
            }
        });
        fake
    }

    fn answer(&self, mut stream: &TcpStream) -> Option<()> {
        let mut size = [0; 4];
        stream.read_exact(&mut size).ok()?;
        let mut frame = vec![0; u32::from_be_bytes(size) as usize];
        stream.read_exact(&mut frame).ok()?;
        let header = decode_request_header_from_buffer(&mut Bytes::from(frame)).unwrap();
        let key = ApiKey::try_from(header.request_api_key).unwrap();
        self.seen.lock().unwrap().push((key, header.client_id.as_deref()?.to_owned()));
        let answer = match key {
            ApiKey::ApiVersions => encode(&header, &versions()),
            ApiKey::Metadata => encode(&header, &self.metadata()),
            ApiKey::DescribeAcls => {
                let code = self.acls_error.lock().unwrap().code();
                encode(&header, &DescribeAclsResponse::default().with_error_code(code))
            }
            ApiKey::DescribeCluster => {
                [&header.correlation_id.to_be_bytes()[..], &vec![7; LARGE_ANSWER]].concat()
            }
            // It dies in the middle of its answer.
            _ => return stream.write_all(&[0, 0, 1, 0, 0]).err().and(None),
        };
        stream.write_all(&[&(answer.len() as u32).to_be_bytes(), &answer[..]].concat()).ok()
    }

    fn metadata(&self) -> MetadataResponse {
        let at = *self.advertised.lock().unwrap();
        let broker = MetadataResponseBroker::default().with_host(text(&at.ip().to_string()));
        MetadataResponse::default()
            .with_cluster_id(Some(text("fake")))
            .with_brokers(vec![broker.with_port(at.port().into())])
    }
}

fn versions() -> ApiVersionsResponse {
    let rows = SERVED.map(|(key, min, max)| {
        ApiVersion::default().with_api_key(key as i16).with_min_version(min).with_max_version(max)
    });
    ApiVersionsResponse::default().with_api_keys(rows.into())
}

fn encode<R: Encodable + HeaderVersion>(to: &RequestHeader, response: &R) -> Vec<u8> {
    let (mut bytes, version) = (Vec::new(), to.request_api_version);
    let header = ResponseHeader::default().with_correlation_id(to.correlation_id);
    header.encode(&mut bytes, R::header_version(version)).unwrap();
    response.encode(&mut bytes, version).unwrap();
    bytes
}
