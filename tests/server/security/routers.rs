//! Routers on secured listeners, and with secured targets.

use kafka_protocol::messages::{CreateTopicsRequest, MetadataRequest};

use super::{PASSWORD, as_ann, is_served, with_sasl};
use crate::support::sasl::PLAIN;
use crate::support::{Authority, Client, Server, requests, wait_until};

const OTHERS: &str = "[[security.user]]\nname = 'bob'\npassword = 'b'\nroles = ['dev', 'eu-ops']\n\
    [[security.user]]\nname = 'cy'\npassword = 'c'\nroles = ['us-ops', 'eu-ops']\n";

fn routed(keys: &str) -> String {
    with_sasl("router = 'r'", "") + OTHERS + "[[router]]\nname = 'r'\n" + keys
}

fn everyone(server: &Server) -> [Client; 3] {
    [("ann", PASSWORD), ("bob", "b"), ("cy", "c")]
        .map(|(user, password)| server.client().logged_in(PLAIN, user, password))
}

/// A pool of one target, which the router logs in to as Ann.
fn pool(target: &Server) -> String {
    let address = target.address();
    format!(
        "pool = 'static'\ntargets = [{{ address = '{address}' }}]\nprincipal = 'ann'\npassword = '{PASSWORD}'\n"
    )
}

#[test]
fn a_key_may_be_the_user_or_its_first_fitting_role() {
    for (keys, local) in [
        ("key_type = 'user_name'\nlocal_target_filter = 'cy'", [false, false, true]),
        (
            "key_type = 'role_name'\nkey_filter = '.*-ops'\nlocal_target_filter = 'eu.*'",
            [false, true, false],
        ),
    ] {
        let server = Server::start(&routed(keys));
        assert_eq!(everyone(&server).each_mut().map(is_served), local, "{keys}");
    }
}

#[test]
fn a_key_may_be_the_host_that_tls_asked_for() {
    let authority = Authority::new();
    let pair = authority.issue("gw", &["eu.example", "us.example", "127.0.0.1"]);
    let server = Server::start(&format!(
        "[[listener]]\nrouter = 'r'\ntls = {{ {} }}\n\
         [[router]]\nname = 'r'\nkey_type = 'sni_host'\nlocal_target_filter = 'eu.example|NULL'",
        pair.keys()
    ));
    let served = ["EU.example", "us.example", "127.0.0.1"]
        .map(|host| is_served(&mut server.client().over_tls(authority.client(None), host)));
    assert_eq!(served, [true, false, true]);
}

#[test]
fn a_relay_lends_no_rights() {
    let target = Server::start(&with_sasl("", ""));
    let gateway = Server::start(&format!(
        "[[listener]]\nrouter = 'r'\n[[router]]\nname = 'r'\n{}",
        pool(&target)
    ));
    let (mut client, port) = (gateway.client(), i32::from(target.address().port()));
    assert_eq!(client.ask(&requests::api_versions()).error_code, 0);
    for version in 0..=13 {
        let creating = requests::metadata(&["wished"]).with_allow_auto_topic_creation(true);
        let asking = creating.with_include_topic_authorized_operations(version >= 8);
        let answer = client.call::<MetadataRequest>(&asking, version);
        assert_eq!((answer.brokers[0].port, answer.topics[0].error_code), (port, 3));
        assert_eq!(answer.topics[0].topic_authorized_operations, i32::MIN);
    }
    assert_eq!(client.call(&requests::find_coordinator("g", 3), 3).port, port);
    client.send(&requests::create_topics([requests::new_topic("wished", 1, &[])]), 7);
    assert_eq!(client.try_receive::<CreateTopicsRequest>(7), None);
    gateway.wait_for_log("is not relayed where there are ACLs or credentials");
    assert!(as_ann(&target).find_topic("wished").is_none());
}

#[test]
fn a_target_with_the_same_rule_sees_the_clients_user_and_not_the_routers() {
    let target = Server::start(&routed(
        "key_type = 'user_name'\nlocal_target_filter = 'bob'\ntrusted_relays = ['User:ann']",
    ));
    let own = "key_type = 'user_name'\nlocal_target_filter = 'cy'\n";
    let gateway = Server::start(&routed(&(own.to_owned() + &pool(&target))));
    let healthy = r#"sluicegate_router_targets{router="r",state="healthy"}"#;
    wait_until("the check to log in", || gateway.metric(healthy) == 1.0);
    let [mut ann, mut bob, mut cy] = everyone(&gateway);
    let port = |client: &mut Client| client.ask(&requests::metadata(&[])).brokers[0].port as u16;
    assert_eq!([port(&mut bob), port(&mut cy)], [&target, &gateway].map(|it| it.address().port()));
    assert!(!is_served(&mut ann));
}
