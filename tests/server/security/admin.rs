//! The admin port.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread;
use std::time::{Duration, Instant};

use super::{assert_has, run};
use crate::support::{Authority, Server};

const TOKENS: &str = "[admin]\ntoken = 'XYZZY-all'\nread_token = 'XYZZY-read'\n";

/// The status of the answer.
fn status(server: &Server, request: &str, headers: &str) -> u16 {
    let (body, headers) = (r#"{"dry_run":true}"#, headers.replace('\n', "\r\n"));
    let fixed = format!("Content-Type: application/json\r\nContent-Length: {}", body.len());
    let rest =
        if request.starts_with("POST") { format!("{fixed}\r\n\r\n{body}") } else { "\r\n".into() };
    server.http(&format!("{request} HTTP/1.1\r\n{headers}\r\n{rest}"))[9..12].parse().unwrap()
}

#[test]
fn a_token_allows_what_it_is_for_and_health_needs_none() {
    let server = Server::start(TOKENS);
    let requests = [
        "GET /health",
        "GET /metrics",
        "GET /api/v1/site",
        "POST /api/v1/site/rebalance",
        "GET /x",
    ];
    for (authorization, expected) in [
        ("X: none", [200, 401, 401, 401, 401]),
        ("Authorization: Bearer XYZZY-al", [200, 401, 401, 401, 401]),
        ("Authorization: Basic XYZZY-all", [200, 401, 401, 401, 401]),
        ("Authorization: Bearer XYZZY-read", [200, 200, 200, 403, 404]),
        ("authorization: bearer XYZZY-all", [200, 200, 200, 200, 404]),
    ] {
        let headers = format!("Host: localhost\n{authorization}");
        assert_eq!(requests.map(|it| status(&server, it, &headers)), expected, "{authorization}");
    }
    let get =
        "GET /metrics HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer XYZZY-read\r\n\r\n";
    assert_has(&server.http(get), "sluicegate_admin_requests_refused_total 13");
    assert!(!server.log().contains("XYZZY"));
}

#[test]
fn guesses_from_one_address_take_turns_however_many_connections_they_use() {
    let server = Server::start(&format!("{TOKENS}[security]\nfailure_delay = '100ms'"));
    let ask = |request, token| {
        status(&server, request, &format!("Host: localhost\nAuthorization: Bearer {token}"))
    };
    let began = Instant::now();
    thread::scope(|scope| {
        for (request, expected) in [("GET /metrics", 401), ("GET /ready?topic=t", 503)].repeat(3) {
            scope.spawn(move || assert_eq!(ask(request, "guess"), expected));
        }
    });
    assert_eq!(ask("GET /metrics", "XYZZY-all"), 200);
    assert!(began.elapsed() >= Duration::from_millis(600));
}

#[test]
fn strangers_cannot_have_a_request_with_a_token_closed() {
    let (server, body) = (Server::start(TOKENS), r#"{"dry_run":true}"#);
    let mut order = TcpStream::connect(server.admin()).unwrap();
    let head = format!(
        "POST /api/v1/site/rebalance HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n\
         Authorization: Bearer XYZZY-all\r\nContent-Type: application/json\r\n\
         Content-Length: {}\r\n\r\n",
        body.len()
    );
    order.write_all(head.as_bytes()).unwrap();
    // It is asked for its body once it has passed the guard.
    order.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();
    let _idle = Vec::from_iter((0..100).map(|_| TcpStream::connect(server.admin()).unwrap()));
    assert_eq!(status(&server, "GET /health", "Host: localhost"), 200);
    order.write_all(body.as_bytes()).unwrap();
    assert_has(&std::io::read_to_string(order).unwrap(), "HTTP/1.1 200");
}

#[test]
fn on_loopback_a_foreign_page_reads_nothing() {
    let server = Server::start("");
    for (headers, expected) in [
        ("Host: localhost:9640", 200),
        ("Host: localhost:9640\nOrigin: http://localhost:9640", 200),
        ("Host: localhost:9640\nOrigin: http://localhost:3000", 403),
        ("Host: localhost:9640\nOrigin: null", 403),
        ("Host: shop.example\nOrigin: http://shop.example", 403),
    ] {
        assert_eq!(status(&server, "GET /metrics", headers), expected, "{headers}");
        assert_eq!(status(&server, "GET /health", headers), 200);
    }
}

#[test]
fn beyond_loopback_a_token_is_required() {
    let files = Authority::new();
    let check =
        |text: &str| run(&["config", "check", files.write("c.toml", text).to_str().unwrap()], &[]);
    assert_has(&check("admin.bind = '0.0.0.0:9640'").unwrap_err(), "set admin.token");
    check(&format!("{TOKENS}bind = '0.0.0.0:9640'")).unwrap();
}

#[test]
fn a_command_brings_the_token_over_tls() {
    let (authority, other) = (Authority::new(), Authority::new());
    let server = Server::start(&format!("{TOKENS}tls = {{ {} }}", authority.issue_local().keys()));
    let (admin, file) = (server.admin().to_string(), authority.write("token", "XYZZY-all\r\n"));
    let site = |arguments: &[&str], trusted: &Authority, token| {
        let common = ["site", "--admin", &admin, "--admin-ca", trusted.ca.to_str().unwrap()];
        run(&[&common, arguments].concat(), &[("SLUICEGATE_ADMIN_TOKEN", token)])
    };
    site(&["status"], &authority, "XYZZY-read").unwrap();
    site(&["rebalance", "--admin-token-file", file.to_str().unwrap()], &authority, "").unwrap();
    assert_has(&site(&["rebalance"], &authority, "XYZZY-read").unwrap_err(), "allows no change");
    assert_has(&site(&["status"], &authority, "").unwrap_err(), "SLUICEGATE_ADMIN_TOKEN");
    assert_has(&site(&["status"], &other, "XYZZY-all").unwrap_err(), "invalid peer certificate");
    assert_has(&run(&["site", "status", "--admin", &admin], &[]).unwrap_err(), "if it has TLS");
}
