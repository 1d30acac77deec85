//! A relay gives its client no right that the client lacks.

use super::*;
use crate::support::acls::*;
use crate::support::sasl::PLAIN;

const DENIED: i16 = ResponseError::TopicAuthorizationFailed.code();

#[test]
fn a_target_with_acls_is_only_asked_the_way() {
    // An ACL for the gateways' address, which their client does not share.
    let mut target = Server::start("[security]\nauthorize = true\nsuper_users = ['ANONYMOUS']");
    let right = |on| Acl { host: "127.0.0.1".into(), ..Acl::allow("ANONYMOUS", ALL, on) };
    target.client().create_topic("kept", 1, &[]);
    target.client().create_acls(&[(TOPIC, "*"), (GROUP, "*"), CLUSTER].map(right));
    target.restart_with("[security]\nauthorize = true\nsuper_users = ['root']");
    let near = Server::start(&pool(&[target.address()], ""));
    let far = Server::start(&pool(&[near.address()], ""));

    for gateway in [&near, &far] {
        let connect = || Client::connect_from([127, 0, 0, 2].into(), gateway.address());
        let (mut client, port) = (connect(), i32::from(target.address().port()));
        let answer = client.ask(&requests::metadata(&["new"]).with_allow_auto_topic_creation(true));
        assert_eq!((answer.brokers[0].port, answer.topics[0].error_code), (port, 3));
        assert_eq!(client.call(&requests::find_coordinator("g", 3), 3).port, port);
        client.send(&requests::delete_topics(&["kept"], 5), 5);
        assert_eq!(client.receive_frame(), None);
        let mut client = connect();
        client.send(&create([&Acl::allow("ANONYMOUS", ALL, CLUSTER)]), 3);
        assert_eq!(client.receive_frame(), None);
        gateway.wait_for_log("DeleteTopics from anonymous client \"test\" is not relayed");
    }
    assert_eq!(["kept", "new"].map(|it| target.client().find_topic(it).is_some()), [true, false]);
    assert_eq!(target.client().count_acls(&Acl::any()), 3);
}

#[test]
fn this_sites_acls_screen_what_a_router_asks_under_its_credentials() {
    let user = |name| format!("[[security.user]]\nname = '{name}'\npassword = 'p'\n");
    let target = Server::start(&format!("[[listener]]\nsasl = 'PLAIN'\n{}", user("gateway")));
    let mut direct = target.client().logged_in(PLAIN, "gateway", "p");
    let [hidden, _] = ["hidden", "shared"].map(|name| direct.create_topic(name, 1, &[]));
    let keys = format!(
        "local_target_filter = 'local'\nprincipal = 'gateway'\npassword = 'p'\nsasl = 'PLAIN'\n\
         [security]\nauthorize = true\nsuper_users = ['admin']\n{}{}",
        user("admin"),
        user("ann")
    );
    let config = pool(&[target.address()], &keys).replace("router = ", "sasl = 'PLAIN'\nrouter = ");
    let gateway = Server::start(&config);
    let [admin, mut ann] = ["admin", "ann"].map(|it| gateway.client().logged_in(PLAIN, it, "p"));
    let rights = [TOPIC, GROUP].map(|it| Acl::allow("ann", DESCRIBE, (it, "shared")));
    admin.named("local").create_acls(&rights);

    for (version, all) in [(0, Some(Vec::new())), (12, None)] {
        let topics = ann.call(&MetadataRequest::default().with_topics(all), version).topics;
        assert_eq!(
            Vec::from_iter(topics.iter().map(|it| it.name.as_ref().unwrap().as_str())),
            ["shared"]
        );
    }
    assert_eq!(ann.ask(&requests::metadata(&["hidden"])).topics[0].error_code, DENIED);
    let mut by_id = requests::metadata(&["hidden"]);
    by_id.topics.as_mut().unwrap()[0].topic_id = hidden.id;
    for version in 10..=12 {
        let topic = ann.call(&by_id, version).topics.remove(0);
        assert!(topic.error_code != 0 && topic.partitions.is_empty(), "{topic:?}");
    }
    let codes =
        ["shared", "hidden"].map(|it| ann.call(&requests::find_coordinator(it, 3), 3).error_code);
    assert_eq!(codes, [0, ResponseError::GroupAuthorizationFailed.code()]);
}
