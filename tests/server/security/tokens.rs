//! OAUTHBEARER, and where its keys come from.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::thread;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use rustls::{ServerConnection, StreamOwned};
use serde_json::{Value, json};

use super::{FAILED, assert_has, is_served};
use crate::support::batch::now_ms;
use crate::support::sasl::{BEARER, authenticate, first_message, handshake};
use crate::support::{Authority, Server, wait_until};

/// One key, and a file that publishes it.
pub struct Issuer {
    id: String,
    pair: EcdsaKeyPair,
    pub files: Authority,
    file: PathBuf,
}

impl Issuer {
    pub fn new() -> Self {
        let pair = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap();
        let (id, files) = (uuid::Uuid::new_v4().to_string(), Authority::new());
        let mut issuer = Self { id, pair, files, file: PathBuf::new() };
        issuer.file = issuer.files.write("jwks.json", &issuer.keys());
        issuer
    }

    fn keys(&self) -> String {
        let (x, y) = self.pair.public_key().as_ref()[1..].split_at(32);
        let [x, y] = [x, y].map(|it| BASE64.encode(it));
        json!({ "keys": [{ "kty": "EC", "crv": "P-256", "kid": self.id, "x": x, "y": y }] })
            .to_string()
    }

    pub fn token(&self, claims: &Value) -> String {
        let header = json!({ "alg": "ES256", "kid": self.id });
        let signed = [&header, claims].map(|part| BASE64.encode(part.to_string())).join(".");
        let signature = self.pair.sign(&SystemRandom::new(), signed.as_bytes()).unwrap();
        format!("{signed}.{}", BASE64.encode(signature))
    }

    /// The line for `[security]`. Each of `more` keys has a comma before it.
    pub fn table(&self, more: &str) -> String {
        table(&format!("jwks = {:?}{more}", self.file))
    }
}

fn table(keys: &str) -> String {
    format!("oauthbearer = {{ issuer = 'us', audience = 'kafka', {keys} }}")
}

pub fn config(table: &str) -> String {
    format!("[[listener]]\nsasl = ['OAUTHBEARER']\n[security]\nfailure_delay = '0s'\n{table}\n")
}

pub fn claims() -> Value {
    claims_with("exp", now_ms() / 1000 + 3600)
}

pub fn claims_with(name: &str, value: impl Into<Value>) -> Value {
    let mut claims = json!({ "iss": "us", "aud": "kafka", "sub": "ann", "exp": 1e10 });
    claims[name] = value.into();
    claims
}

fn admits(server: &Server, issuer: &Issuer) -> bool {
    server.client().log_in(BEARER, "", &issuer.token(&claims())).error_code == 0
}

#[test]
fn a_token_is_checked_and_never_logged() {
    let issuer = Issuer::new();
    let server = Server::start(&config(&issuer.table("")));
    let good = issuer.token(&claims());
    assert!(is_served(&mut server.client().logged_in(BEARER, "", &good)));
    let body = good.split('.').nth(1).unwrap();
    let under =
        |algorithm| BASE64.encode(json!({ "alg": algorithm, "kid": issuer.id }).to_string());
    let other = issuer.token(&claims_with("sub", "root"));
    for (token, reason) in [
        (issuer.token(&claims_with("iss", "them")), "another issuer"),
        (issuer.token(&claims_with("aud", "web")), "another audience"),
        (issuer.token(&claims_with("exp", 1000)), "has expired"),
        (issuer.token(&claims_with("nbf", 1e10)), "not valid yet"),
        (format!("{}.{body}.", under("none")), "algorithm is not"),
        (good.replace(body, other.split('.').nth(1).unwrap()), "signature is wrong"),
    ] {
        let mut client = server.client();
        client.ask(&handshake(BEARER));
        let challenge = client.ask(&authenticate(first_message(BEARER, "", &token)));
        assert_eq!(challenge.auth_bytes, r#"{"status":"invalid_token"}"#, "{reason}");
        assert_eq!(client.ask(&authenticate(first_message(BEARER, "", &good))).error_code, FAILED);
        assert!(!is_served(&mut client));
        server.wait_for_log(reason);
    }
    assert!(!server.log().contains("eyJ"));
}

#[test]
fn a_session_ends_with_its_token() {
    let issuer = Issuer::new();
    let server = Server::start(&config(&issuer.table(", clock_skew = '0s'")));
    let brief = issuer.token(&claims_with("exp", now_ms() as f64 / 1000.0 + 2.0));
    let [mut renewed, mut lapsing] =
        [(); 2].map(|()| server.client().logged_in(BEARER, "", &brief));
    let lifetime = renewed.log_in(BEARER, "", &issuer.token(&claims())).session_lifetime_ms;
    assert!((3_500_000..=3_600_000).contains(&lifetime), "{lifetime}");
    wait_until("the session to end", || !is_served(&mut lapsing));
    assert!(is_served(&mut renewed));
}

#[test]
fn a_new_key_in_the_file_works_at_once_and_the_old_one_no_more() {
    let (old, new) = (Issuer::new(), Issuer::new());
    let server = Server::start(&config(&old.table("")));
    assert!(admits(&server, &old));
    old.files.write("jwks.json", &new.keys());
    assert!(admits(&server, &new) && !admits(&server, &old));

    old.files.write("jwks.json", "{");
    assert_has(&Server::stopped(&config(&old.table(""))).refusal(), "it is not JSON");
}

#[test]
fn keys_are_fetched_seldom_within_limits_and_from_a_verified_server() {
    let (old, new, authority) = (Issuer::new(), Issuer::new(), Authority::new());
    let (listener, tls) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), authority.issue_local().server());
    let url = format!("jwks = 'https://{}/keys?v=1'", listener.local_addr().unwrap());
    let page = Arc::new(Mutex::new(old.keys()));
    let served = page.clone();
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let mut stream = StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), socket);
            let lines = BufReader::new(&mut stream).lines().map_while(Result::ok);
            let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
            if head.first().is_some_and(|line| line == "GET /keys?v=1 HTTP/1.1") {
                let page = served.lock().unwrap().clone();
                let answer =
                    format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{page}", page.len());
                let _may_be_cut_off =
                    stream.write_all(answer.as_bytes()).and_then(|()| stream.flush());
            }
        }
    });
    let trusting = |ca: &PathBuf| Server::start(&config(&table(&format!("{url}, ca = {ca:?}"))));
    let (server, distrustful) = (trusting(&authority.ca), trusting(&old.files.ca));
    assert!(admits(&server, &old) && !admits(&distrustful, &old));
    distrustful.wait_for_log("invalid peer certificate");

    *page.lock().unwrap() = new.keys() + &" ".repeat(1 << 20);
    let before = server.metric("sluicegate_jwks_reads_total");
    thread::scope(|scope| {
        (0..20).for_each(|_| _ = scope.spawn(|| assert!(!admits(&server, &new))))
    });
    assert!(server.metric("sluicegate_jwks_reads_total") < before + 10.0);
    assert_has(&server.wait_for_log("1 earlier keys stay in use"), "length limit");
    assert!(admits(&server, &old));
    *page.lock().unwrap() = new.keys();
    wait_until("the new key", || admits(&server, &new));
}
