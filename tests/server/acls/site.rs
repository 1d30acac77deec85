//! ACLs across instances, links and routers.

use std::process::Command;

use kafka_protocol::messages::MetadataRequest;

use super::storage::many;
use super::{TOPIC_DENIED, USERS, guarded, log_in};
use crate::support::acls::*;
use crate::support::{Batch, Server, Site, requests, wait_for, wait_until};

#[test]
#[ignore = "needs etcd"]
fn acls_move_into_etcd_and_an_instance_that_ignores_them_is_named() {
    let mut first = Server::start(&guarded());
    let topic = log_in(&first, "admin").create_topic("t", 1, &[]);
    log_in(&first, "admin").create_acls(&many(300));
    first.terminate();
    let site = Site::start(0, USERS);
    let config = |id| site.config(id) + "security.authorize = true";
    first.set_config(&config(1));
    first.resume();
    let second = Server::start(&config(2));
    assert_eq!(log_in(&second, "admin").count_acls(&Acl::any()), 300);

    let mut ann = log_in(&first, "ann");
    assert_eq!(ann.fetch(&topic, 0, 0).error_code, TOPIC_DENIED);
    log_in(&second, "admin").create_acls(&[Acl::allow("ann", READ, (TOPIC, "t"))]);
    wait_until("the ACL to arrive", || ann.fetch(&topic, 0, 0).error_code == 0);
    assert_eq!(log_in(&second, "admin").delete_acls(&Acl::any()), 301);
    assert_eq!(log_in(&first, "admin").count_acls(&Acl::any()), 0);

    assert!(first.logged("lacks security.authorize").is_empty());
    let third = Server::start(&site.config(3));
    for server in [&first, &second, &third] {
        server.wait_for_log("instance 3 lacks security.authorize");
    }
    let status = Command::new(env!("CARGO_BIN_EXE_sluicegate"))
        .args(["site", "status", "--admin", &first.admin().to_string()])
        .output();
    assert!(String::from_utf8(status.unwrap().stdout).unwrap().contains("Instance 3 IGNORES ACLS"));
}

#[test]
fn a_link_copies_what_it_may_read_and_describe_the_configs_of() {
    let primary = Server::start(&guarded());
    let mut admin = log_in(&primary, "admin");
    for name in ["hidden", "shared"] {
        let topic = admin.create_topic(name, 1, &[]);
        admin.append(&topic, 0, &Batch::of(&["value"]));
    }
    admin.create_acls(&[READ, DESCRIBE_CONFIGS].map(|it| Acl::allow("ann", it, (TOPIC, "shared"))));
    let secondary = Server::start(&format!(
        "[[fanout]]\nname = 'hq'\nurl = '{}'\nprincipal = 'ann'\npassword = 'p'\nsasl = 'PLAIN'\n\
         [[fanout.link]]\nname = 'all'\nfilter = '*'\n",
        primary.address()
    ));
    let mut client = secondary.client();
    let mirror = wait_for("the mirror", || client.find_topic("shared"));
    wait_until("the record", || client.fetch(&mirror, 0, 0).high_watermark == 1);
    assert!(client.find_topic("hidden").is_none());
    assert!(primary.logged("is denied").is_empty());
}

#[test]
fn a_router_that_authorizes_shows_the_way_and_lends_no_rights() {
    let target = Server::start("");
    for name in ["hidden", "shared"] {
        target.client().create_topic(name, 1, &[]);
    }
    let router = format!(
        "[[router]]\nname = 'r'\nlocal_target_filter = 'local'\npool = 'static'\n\
         targets = [{{ address = '{}' }}]",
        target.address()
    );
    let gateway = Server::start(&(guarded().replace("{ sasl", "{ router = 'r', sasl") + &router));
    let right = Acl::allow("ann", DESCRIBE, (TOPIC, "s")).prefixed();
    log_in(&gateway, "admin").named("local").create_acls(&[right]);

    let mut ann = log_in(&gateway, "ann");
    let all = ann.ask(&MetadataRequest::default().with_topics(None));
    assert_eq!(all.brokers[0].port, i32::from(target.address().port()));
    assert_eq!(
        Vec::from_iter(all.topics.iter().map(|it| it.name.as_ref().unwrap().as_str())),
        ["shared"]
    );
    let named =
        ann.call(&requests::metadata(&["hidden", "some"]).with_allow_auto_topic_creation(true), 1);
    assert_eq!(Vec::from_iter(named.topics.iter().map(|it| it.error_code)), [3, TOPIC_DENIED]);
    ann.send(&requests::delete_topics(&["shared"], 5), 5);
    assert!(ann.receive_frame().is_none());
    let exists = ["shared", "some"].map(|name| target.client().find_topic(name).is_some());
    assert_eq!(exists, [true, false]);
}
