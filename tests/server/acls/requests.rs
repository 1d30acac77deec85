//! What a caller gets without a right, and with it.

use std::collections::BTreeSet;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::ProduceRequest;
use regex::Regex;

use super::{TOPIC_DENIED, guarded, log_in};
use crate::support::acls::*;
use crate::support::samples::{self, Sample};
use crate::support::transactions::Producer;
use crate::support::{Batch, Client, Server, Topic, requests};

/// The requests that were not denied at every version, and all the answers as text.
fn not_denied(connect: impl Fn() -> Client, samples: &[Sample]) -> (BTreeSet<String>, String) {
    let denial = Regex::new(r"error_code: (29|30|31|53)\b").unwrap();
    let (mut names, mut answers) = (BTreeSet::new(), String::new());
    let mut client = connect();
    for sample in samples.iter().filter(|it| !format!("{:?}", it.key).starts_with("Sasl")) {
        client.send_bytes(&sample.frame);
        let answer = sample.decode(client.receive_frame().unwrap());
        if !denial.is_match(&answer) {
            names.insert(format!("{:?}", sample.key));
        }
        answers += &answer;
    }
    (names, answers)
}

#[test]
fn every_request_is_denied_without_acls_and_none_with_them() {
    let server = Server::start(&guarded());
    let mut admin = log_in(&server, "admin");
    let topic = admin.create_topic("topic", 1, &[]);
    admin.create_topic("secret", 1, &[]);
    admin.ask(&requests::offset_commit("secret", "secret", 0, 1));
    admin.append(&topic, 0, &Batch::of(&["secret"]));
    let samples = samples::all(&topic, "group");

    let (passed, answers) = not_denied(|| log_in(&server, "ann"), &samples);
    // These need nothing, list only what may be seen, or have old versions with no error code.
    let open =
        ["ApiVersions", "DescribeCluster", "DescribeLogDirs", "ListGroups", "ListTransactions"];
    assert_eq!(Vec::from_iter(passed), open);
    assert!(!answers.contains("secret"));
    assert_eq!(admin.read_records(&topic, 0).len(), 1);

    let everything = [(TOPIC, "*"), (GROUP, "*"), (TRANSACTION, "*"), CLUSTER];
    admin.create_acls(&everything.map(|resource| Acl::allow("ann", ALL, resource)));
    let (_, answers) = not_denied(|| log_in(&server, "ann"), &samples);
    assert!(!Regex::new(r"error_code: (29|30|31|53)\b").unwrap().is_match(&answers));
    assert!(answers.contains("secret"));
}

#[test]
fn a_session_serves_only_its_user_and_only_while_the_right_lasts() {
    let server = Server::start(&guarded());
    let [mut admin, mut ann, mut bob] = ["admin", "ann", "bob"].map(|it| log_in(&server, it));
    let (topic, right) = (admin.create_topic("t", 1, &[]), Acl::allow("ann", READ, (TOPIC, "t")));
    admin.create_acls(std::slice::from_ref(&right));
    let first = requests::fetch(&topic, 0, 0).with_session_epoch(0);
    let session = ann.ask(&first).session_id;
    let next = first.with_topics(Vec::new()).with_session_id(session).with_session_epoch(1);

    assert_eq!(bob.ask(&next).error_code, ResponseError::FetchSessionIdNotFound.code());
    bob.ask(&next.clone().with_session_epoch(-1));
    admin.append(&topic, 0, &Batch::of(&["value"]));
    assert_eq!(admin.delete_acls(&right), 1);

    let answer = ann.ask(&next).responses.remove(0).partitions.remove(0);
    assert_eq!((answer.error_code, answer.high_watermark), (TOPIC_DENIED, -1));
    assert!(answer.records.unwrap().is_empty());
}

#[test]
fn a_produce_is_answered_topic_by_topic_unless_its_transactional_id_is_denied() {
    let server = Server::start(&guarded());
    let [mut admin, mut ann] = ["admin", "ann"].map(|it| log_in(&server, it));
    let [own, other] = ["own", "other"].map(|it| admin.create_topic(it, 1, &[]));
    let (missing, batch) = (Topic::missing(), Batch::of(&["value"]));
    admin.create_acls(&[&own, &missing].map(|it| Acl::allow("ann", WRITE, (TOPIC, &it.name))));
    let mut codes = |mut request: ProduceRequest, version| {
        let more = [&missing, &own].map(|it| requests::produce(it, 0, batch.encode()).topic_data);
        request.topic_data.extend(more.concat());
        let topics = ann.call(&request, version).responses.into_iter();
        Vec::from_iter(topics.map(|it| it.partition_responses[0].error_code))
    };
    let plain = requests::produce(&other, 0, batch.encode());
    assert_eq!(
        codes(plain.clone(), 12),
        [TOPIC_DENIED, ResponseError::UnknownTopicOrPartition.code(), 0]
    );
    assert_eq!(codes(plain, 13), [TOPIC_DENIED, ResponseError::UnknownTopicId.code(), 0]);
    let producer = Producer { name: "denied".into(), id: 1, epoch: 0 };
    let denied = ResponseError::TransactionalIdAuthorizationFailed.code();
    assert_eq!(codes(producer.produce(&own, 0, 0, batch.clone()), 12), [denied; 3]);
    assert_eq!([&own, &other].map(|it| admin.read_records(it, 0).len()), [2, 0]);
}

#[test]
fn a_denied_producer_that_expects_no_answer_is_disconnected() {
    let server = Server::start(&guarded());
    let topic = log_in(&server, "admin").create_topic("t", 1, &[]);
    let mut ann = log_in(&server, "ann");
    ann.send_only(&requests::produce(&topic, 0, Batch::of(&["value"]).encode()).with_acks(0), 9);
    assert!(ann.receive_frame().is_none());
    assert!(log_in(&server, "admin").read_records(&topic, 0).is_empty());
}

#[test]
fn a_topic_is_created_in_passing_only_for_one_who_may_create_it() {
    let server = Server::start(&guarded());
    let mut admin = log_in(&server, "admin");
    admin.create_acls(&[
        Acl::allow("ann", WRITE, (TOPIC, "*")),
        Acl::allow("ann", CREATE, (TOPIC, "a")),
    ]);
    let request = requests::metadata(&["a", "b"]).with_allow_auto_topic_creation(true);
    let codes = log_in(&server, "ann").ask(&request).topics.into_iter().map(|it| it.error_code);
    assert_eq!(Vec::from_iter(codes), [0, TOPIC_DENIED]);
    assert!(admin.find_topic("b").is_none());
}

#[test]
fn denials_are_all_counted_and_seldom_logged() {
    let server = Server::start(&guarded());
    let names = Vec::from_iter((0..1000).map(|it| format!("forged\nline {it}")));
    log_in(&server, "ann")
        .ask(&requests::metadata(&Vec::from_iter(names.iter().map(String::as_str))));
    let series = r#"sluicegate_denials_total{resource="Topic",operation="Describe"}"#;
    assert_eq!(server.metric(series), 1000.0);
    let line = server.wait_for_log(r#"is denied Describe on Topic "forged\nline 0""#);
    assert!(line.contains("User:ann at 127.0.0.1"), "{line}");
    assert!(server.logged("is denied").len() <= 20);
}

#[test]
fn without_authorization_the_acl_requests_say_so() {
    let (server, acl) = (Server::start(""), Acl::allow("ann", READ, (TOPIC, "t")));
    let mut client = server.client();
    let codes = [
        client.ask(&create([&acl])).results[0].error_code,
        client.ask(&acl.describe()).error_code,
        client.ask(&delete([&acl])).filter_results[0].error_code,
    ];
    assert_eq!(codes, [ResponseError::SecurityDisabled.code(); 3]);
}
