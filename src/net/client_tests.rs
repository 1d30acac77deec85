//! The outbound client's connection keys, against a server that does no more than each test needs.

use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest, ApiVersionsResponse};
use kafka_protocol::protocol::Encodable;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::Instant;

use super::{Client, ClientError, ClientSettings, Tags};
use crate::config::ConnectionConfig;
use crate::types::Address;

async fn listen() -> (TcpListener, Address) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string().parse().unwrap();
    (listener, address)
}

/// Answers ApiVersions: the first time with one row, and from then on with `rows`, of 6 bytes each.
async fn answer(mut stream: TcpStream, rows: usize) {
    let row = ApiVersion::default().with_api_key(ApiKey::ApiVersions as i16);
    let mut count = 1;
    while let Ok(length) = stream.read_u32().await {
        let mut request = vec![0; length as usize];
        stream.read_exact(&mut request).await.unwrap();
        let mut body = request[4..8].to_vec();
        let table = vec![row.clone(); std::mem::replace(&mut count, rows)];
        ApiVersionsResponse::default().with_api_keys(table).encode(&mut body, 0).unwrap();
        let frame = [&(body.len() as u32).to_be_bytes(), &body[..]].concat();
        stream.write_all(&frame).await.unwrap();
    }
}

async fn client_of(rows: usize, settings: &ClientSettings) -> Client {
    let (listener, address) = listen().await;
    tokio::spawn(async move { answer(listener.accept().await.unwrap().0, rows).await });
    Client::connect(&address, settings).await.unwrap()
}

async fn ask(client: &mut Client) -> usize {
    client.call(&ApiVersionsRequest::default(), 0..=0, Duration::ZERO).await.unwrap().api_keys.len()
}

fn settings(config: ConnectionConfig) -> ClientSettings {
    ClientSettings::new("test", &config).unwrap()
}

#[tokio::test]
async fn a_first_request_that_nobody_reads_fails_at_write_timeout() {
    let (_deaf, address) = listen().await;
    let write_timeout = Duration::from_millis(20);
    let settings = settings(ConnectionConfig { write_timeout, ..Default::default() });
    let bulk = Tags::from([(1, Bytes::from(vec![0; 32 << 20]))]);
    let error = Client::connect_with(&address, &settings, bulk).await.err().unwrap();
    assert!(matches!(error, ClientError::WriteTimeout(it) if it == write_timeout), "{error}");
}

#[tokio::test]
async fn connections_share_max_rate_and_a_small_answer_overtakes_a_large_one() {
    let settings = settings(ConnectionConfig { max_rate: Some(100_000), ..Default::default() });
    let began = Instant::now();
    let (mut a, mut b) = (client_of(5000, &settings).await, client_of(5000, &settings).await);
    let mut small = client_of(1, &settings).await;
    let mut large = std::pin::pin!(async { tokio::join!(ask(&mut a), ask(&mut b)) });
    for _ in 0..3 {
        tokio::select! {
            biased;
            _ = &mut large => panic!("the small answers had to wait for the large ones"),
            rows = ask(&mut small) => assert_eq!(rows, 1),
        }
    }
    assert_eq!(large.await, (5000, 5000));
    assert!(began.elapsed() >= Duration::from_millis(590), "60,000 bytes came too fast");
}

#[tokio::test]
async fn waiting_for_max_rate_is_not_silence() {
    let config = ConnectionConfig { max_rate: Some(100_000), ..Default::default() };
    let settings =
        settings(ConnectionConfig { idle_timeout: Duration::from_millis(500), ..config });
    let mut client = client_of(1, &settings).await;
    let ((), rows) = tokio::join!(biased; settings.pay(80_000), ask(&mut client));
    assert_eq!(rows, 1);
}
