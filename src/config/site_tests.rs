use std::fs;
use std::time::Duration;

use super::Config;
use super::tests::{check_refusal, check_same, with_variables};

const SITE: &str = r#"[site]
name = "eu"
etcd = ["https://a:2379", "https://[::1]:2379"]
etcd_user = "gate"
etcd_password = "XYZZY-1"
etcd_tls = { ca = "ca.pem", server_name = "etcd" }
secret = "XYZZY-2"
failure_timeout = "2s"

[peer]
bind = "0.0.0.0:9093"
advertise = "gw-1:9093"
tls = { cert = "gw.pem", key = "gw.key", ca = "ca.pem" }
"#;

const ON_ETCD: &str = "site.etcd = 'http://a:1'\n";

fn without(key: &str) -> String {
    SITE.replace(&format!("\n{key} ="), "\n#")
}

#[test]
fn a_site_is_read_into_types() {
    let Config { site, peer, .. } = Config::parse(SITE).unwrap();
    let urls: Vec<_> = site.etcd.iter().map(ToString::to_string).collect();
    assert_eq!(urls, ["https://a:2379", "https://[::1]:2379"]);
    assert_eq!(site.etcd_password.unwrap().expose(), "XYZZY-1");
    assert_eq!(site.secret.unwrap().expose(), "XYZZY-2");
    assert_eq!(site.failure_timeout, Duration::from_secs(2));
    assert_eq!(peer.tls.unwrap().key.to_str(), Some("gw.key"));
    check_same(&SITE.replace('\n', "\r\n").replace("etcd_tls = { ca", "ETCD-TLS = { CA"), SITE);
}

#[test]
fn the_environment_can_set_a_whole_site() {
    let variables = [
        ("SLUICEGATE_SITE__ETCD", "http://a:1/, HTTPS://b:2"),
        ("SLUICEGATE_SITE__ETCD_TLS__CA", "ca.pem"),
        ("SLUICEGATE_SITE__SECRET", " as it is "),
    ];
    let site = with_variables("", &variables).unwrap().site;
    let urls: Vec<_> = site.etcd.iter().map(ToString::to_string).collect();
    assert_eq!(urls, ["http://a:1", "https://b:2"]);
    assert_eq!(site.secret.unwrap().expose(), " as it is ");
}

#[test]
fn a_secret_may_be_in_a_file_of_its_own() {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("secret");
    let text = format!("[site]\nsecret_file = {file:?}\n");
    check_refusal(&text, &format!("2: site.secret_file: cannot read {file:?}"));
    fs::write(&file, "\n").unwrap();
    check_refusal(&text, &format!("2: site.secret_file: {file:?} is empty"));
    fs::write(&file, "\u{feff}open sesame\r\n").unwrap();
    check_refusal(&format!("{text}secret = 'a'"), "2: site.secret_file: site.secret is set too");
    let text = format!("{text}etcd_user = 'gate'\netcd_password_file = {file:?}");
    let site = Config::parse(&text).unwrap().site;
    assert_eq!(site.secret.unwrap().expose(), "open sesame");
    assert_eq!(site.etcd_password.unwrap().expose(), "open sesame");
}

#[test]
fn no_part_of_a_secret_is_printed() {
    assert!(!format!("{:?}", Config::parse(SITE).unwrap()).contains("XYZZY"));
    for mistake in [
        "secret = XYZZY",
        "secret = \"XYZZY",
        "secret = \"XY\\ZZY\"",
        "secret = \"XY\"ZZY\"",
        "secret = \"XY\nZZY\"",
        "secret XYZZY",
        "secret: XYZZY",
        "secret = ['XYZZY']",
        "secret = { value = 'XYZZY' }",
        "secret = 'XYZZY'\nsecret = 'XYZZY'",
        "secret = 'XYZZY'\nSECRET = 'XYZZY'",
        "secret = 'XYZZY'\nnmae = 'a'",
        "secert = 'XYZZY'",
        "etcd_password = 'XYZZY'",
        "etcd = 'http://gate:XY,ZZY@a:1'",
        "etcd_tls = 'XYZZY'",
        "etcd_tls = { ca = 'a', key = '-----BEGIN PRIVATE KEY----- XYZZY' }",
    ] {
        let message = with_variables(&format!("[site]\n{mistake}"), &[]).unwrap_err();
        assert!(message.starts_with("my.toml, line "), "{message}");
        assert!(!message.contains(['X', 'Y', 'Z']), "{message}");
    }
    check_refusal("site.secret = “a”", "1: not valid TOML at '“'");
}

#[test]
fn a_bad_site_value_says_what_is_expected() {
    check_refusal("site.name = 'a/b'", r#"1: site.name: "a/b" is not a name"#);
    check_refusal("site.secret = ''", "1: site.secret: it is empty");
    check_refusal(
        "site.failure_timeout = '1999ms'",
        "1: site.failure_timeout: it must be at least 2s",
    );
    check_refusal("site.etcd = { a = 1 }", "1: site.etcd: expected a list of URLs");
    for url in ["", "a:1", "http://a", "http://a:0", "grpc://a:1", "http://a:1/v3"] {
        check_refusal(
            &format!("site.etcd = '{url}'"),
            &format!("1: site.etcd: {url:?} is not http"),
        );
    }
}

#[test]
fn the_keys_for_etcd_must_fit_together() {
    check_refusal(&without("etcd_password"), "4: site.etcd_user: it needs site.etcd_password");
    check_refusal(&without("etcd_user"), "5: site.etcd_password: it needs site.etcd_user");
    check_refusal(&without("etcd_tls"), "3: site.etcd: https needs a CA");
    check_refusal(&SITE.replace("https", "http"), "6: site.etcd_tls: no URL");
    check_refusal(&SITE.replace("server_name", "cert"), "6: site.etcd_tls: `cert` and `key` go");
}

#[test]
fn a_peer_port_beyond_loopback_needs_the_secret() {
    check_refusal(&without("secret"), "11: peer.bind: other machines can reach it");
    check_refusal(&format!("{ON_ETCD}peer.bind = 'gw-1:1'"), "2: peer.bind: other machines");
    for bind in ["127.0.0.2:1", "[::1]:1", "localhost:1"] {
        assert!(Config::parse(&format!("{ON_ETCD}peer.bind = '{bind}'")).is_ok());
    }
}

#[test]
fn in_a_site_a_wildcard_needs_an_advertised_address() {
    let listener = "[[listener]]\nbind = '[::]:9092'";
    assert!(Config::parse(listener).is_ok());
    check_refusal(&format!("{ON_ETCD}{listener}"), "3: listener[0].bind: [::]:9092 does not say");
    check_refusal(&without("advertise"), "11: peer.bind: 0.0.0.0:9093 does not say");
    check_refusal(&SITE.replace("gw-1", "0.0.0.0"), "12: peer.advertise: no client");
}

#[test]
fn the_peer_port_is_its_own_once_it_is_opened() {
    let listener = "[[listener]]\nbind = 'localhost:9093'";
    assert!(Config::parse(listener).is_ok());
    check_refusal(&format!("{ON_ETCD}{listener}"), "3: listener[0].bind: peer.bind has port 9093");
    check_refusal(&SITE.replace("0:9093", "0:9640"), "11: peer.bind: admin.bind has port 9640");
}
