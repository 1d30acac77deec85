//! A site on an etcd as it is run in earnest: with several endpoints, TLS and a user.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::generate_simple_self_signed;
use serde_json::{Value, json};

use crate::support::{Batch, Etcd, Server, Site, requests, wait_for};

/// Through etcd's JSON gateway, as `etcdctl` would through gRPC.
fn administer(etcd: &Etcd, path: &str, body: Value) {
    let address = etcd.url().replace("http://", "");
    let mut stream = wait_for("etcd", || TcpStream::connect(&address).ok());
    let (body, mut answer) = (body.to_string(), String::new());
    let head = format!("POST /v3/auth/{path} HTTP/1.0\r\nContent-Length: {}", body.len());
    stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
    stream.read_to_string(&mut answer).unwrap();
    assert!(answer.starts_with("HTTP/1.0 200"), "{answer}");
}

#[test]
#[ignore = "needs etcd"]
fn a_site_logs_in_over_tls_at_whichever_endpoint_answers() {
    let mut site = Site::start(0, "");
    for name in ["root", "gate"] {
        administer(&site.etcd, "user/add", json!({"name": name, "password": "sesame"}));
        administer(&site.etcd, "role/add", json!({"name": name}));
        administer(&site.etcd, "user/grant", json!({"user": name, "role": name}));
    }
    let [key, end] =
        ["/sluicegate/default/", "/sluicegate/default0"].map(|it| BASE64_STANDARD.encode(it));
    let permission = json!({"permType": "READWRITE", "key": key, "range_end": end});
    administer(&site.etcd, "role/grant", json!({"name": "gate", "perm": permission}));
    administer(&site.etcd, "enable", json!({}));

    let (dir, issued) =
        (tempfile::tempdir().unwrap(), generate_simple_self_signed(["etcd".into()]).unwrap());
    let write = |name: &str, text: String| {
        std::fs::write(dir.path().join(name), text).unwrap();
        dir.path().join(name).display().to_string()
    };
    let (cert, key) =
        (write("cert", issued.cert.pem()), write("key", issued.signing_key.serialize_pem()));
    let password = write("password", "sesame\n".into());
    // etcd has this host to itself, and listens on one of the two ports at a time.
    let first = site.etcd.url().replace("http", "https");
    let host = first["https://".len()..].rsplit_once(':').unwrap().0;
    let second = format!("https://{}", TcpListener::bind((host, 0)).unwrap().local_addr().unwrap());
    let listen_at = |etcd: &mut Etcd, url: &str| {
        etcd.kill();
        let urls =
            [format!("--listen-client-urls={url}"), format!("--advertise-client-urls={url}")];
        etcd.resume_with(
            &[urls, [format!("--cert-file={cert}"), format!("--key-file={key}")]].concat(),
        );
    };
    listen_at(&mut site.etcd, &second);
    for id in [1, 2] {
        let config = format!(
            "instance.id = {id}\npeer.bind = '127.0.0.1:0'\n[site]\netcd = [{first:?}, {second:?}]\n\
             etcd_user = 'gate'\netcd_password_file = {password:?}\n\
             etcd_tls = {{ ca = {cert:?}, server_name = 'etcd' }}"
        );
        site.instances.insert(id, Server::start(&config));
    }
    site.await_members(2);

    listen_at(&mut site.etcd, &first);
    let create = requests::new_topic("topic", 1, &[]).with_replication_factor(2);
    let create = requests::create_topics([create]);
    let topic = wait_for("etcd's other endpoint", || {
        site.client().ask(&create);
        site.client().find_topic("topic")
    });
    site.await_in_sync("topic", &[1, 2]);
    site.append(&topic, 0, &Batch::of(&["a"]));
    assert_eq!(site.read_values(&topic, 0), ["a"]);
    assert!(site.instances.values().all(|it| it.logged("sesame").is_empty()));
}
