//! TLS and users.

use serde::Deserialize;

use super::*;
use crate::config::{ClientTls, PeerTls, Secret};
use crate::security::testing::Authority;

fn as_user(site: SiteConfig, password: &str) -> SiteConfig {
    let password = Secret::deserialize(toml::Value::from(password)).unwrap();
    SiteConfig { etcd_user: Some("gate".into()), etcd_password: Some(password), ..site }
}

async fn check_refused(site: SiteConfig, words: &str) {
    let error = refusal(&site, Revision(0)).await;
    assert!(matches!(&error, MetadataError::Store(text) if text.contains(words)), "{error}");
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn both_ends_check_certificates() {
    let (authority, strangers) = (Authority::new(), Authority::new());
    let (server, stranger) = (authority.issue("etcd"), strangers.issue("gate"));
    let flags = [
        format!("--cert-file={}", server.cert.display()),
        format!("--key-file={}", server.key.display()),
        format!("--trusted-ca-file={}", server.ca.display()),
        "--client-cert-auth".into(),
    ];
    let etcd = Etcd::start_with(1, &flags);
    let site = |tls| SiteConfig { etcd_tls: Some(tls), ..etcd.site("s") };
    let PeerTls { ca, cert, key } = authority.issue("gate");
    let good = ClientTls {
        ca: Some(ca),
        cert: Some(cert),
        key: Some(key),
        server_name: Some("etcd".into()),
    };
    let mut caller = Caller::join(&site(good.clone())).await;
    assert!(caller.commit(leased("me")).await.committed);

    for bad in [
        ClientTls { ca: Some(stranger.ca), ..good.clone() },
        ClientTls { server_name: None, ..good.clone() },
        ClientTls { cert: None, key: None, ..good.clone() },
        ClientTls { cert: Some(stranger.cert), key: Some(stranger.key), ..good },
    ] {
        check_refused(site(bad), "check site.etcd_tls").await;
    }
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_user_needs_the_password_and_the_permission() {
    let etcd = Etcd::start(1);
    Operator::at(&etcd.members[0].url).await.admit_only("gate", "sesame", "s").await;
    let mut caller = Caller::join(&as_user(etcd.site("s"), "sesame")).await;
    assert!(caller.commit(put("k", "")).await.committed);

    check_refused(as_user(etcd.site("s"), "barley"), "check site.etcd_user").await;
    check_refused(as_user(etcd.site("other"), "sesame"), "let the user read and write").await;
    check_refused(etcd.site("s"), "set site.etcd_user").await;
}

#[tokio::test]
#[ignore = "needs etcd"]
async fn a_token_is_got_whenever_etcd_wants_one() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "the key that signs tokens").unwrap();
    let key = file.path();
    // Unlike etcd's simple tokens, these expire even while they are in use.
    let tokens = format!("--auth-token=jwt,priv-key={},sign-method=HS256,ttl=2s", key.display());
    let mut etcd = Etcd::start_with(1, &[tokens]);
    let site = as_user(etcd.site("s"), "sesame");
    let mut caller = Caller::join(&site).await;
    caller.commit(leased("me")).await;

    Operator::at(&etcd.members[0].url).await.admit_only("gate", "sesame", "s").await;
    assert!(caller.store.commit(put("signed", "")).await.unwrap().committed);
    caller.outlast_a_lease(&site).await;
    assert!(caller.store.commit(put("renewed", "")).await.unwrap().committed);

    etcd.members[0].kill();
    etcd.members[0].start();
    caller.commit(put("restarted", "")).await;
    assert_eq!(caller.keys(), ["me", "renewed", "restarted", "signed"]);
}
