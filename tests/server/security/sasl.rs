//! The exchange itself, and sessions.

use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::SaslAuthenticateRequest;

use super::{FAILED, PASSWORD, as_ann, assert_has, is_served, logins, with_sasl};
use crate::support::sasl::{
    PLAIN, SCRAM_256, SCRAM_512, authenticate, first_message, handshake, proof, upsert, upsertion,
};
use crate::support::{Batch, Client, Server, requests, wait_until};

const WITH_PASSWORDS: [&str; 3] = [PLAIN, SCRAM_256, SCRAM_512];
const ILLEGAL: i16 = ResponseError::IllegalSaslState.code();

#[test]
fn each_mechanism_admits_the_right_password() {
    let server = Server::start(&with_sasl("", ""));
    for mechanism in WITH_PASSWORDS {
        let mut client = server.client();
        assert_eq!(client.ask(&requests::api_versions()).error_code, 0);
        let answer = client.log_in(mechanism, "ann", PASSWORD);
        assert_eq!((answer.error_code, answer.session_lifetime_ms), (0, 0));
        let (topic, large) = (client.create_topic(mechanism, 1, &[]), "x".repeat(200_000));
        assert_eq!(client.append(&topic, 0, &Batch::of(&[&large])), 0);
        // A session with no end is not renewed.
        assert_eq!(client.ask(&handshake(mechanism)).error_code, ILLEGAL);
        assert_eq!(client.ask(&authenticate("")).error_code, ILLEGAL);
    }
    assert_eq!(logins(&server, "succeeded"), 3.0);
}

#[test]
fn a_failure_is_slow_final_logged_and_the_same_for_an_unknown_user() {
    let server = Server::start(&with_sasl("", "failure_delay = '150ms'"));
    for mechanism in WITH_PASSWORDS {
        let [wrong, unknown] = ["ann", "nobody\nFORGED"].map(|user| {
            let (mut client, began) = (server.client(), Instant::now());
            let answer = client.log_in(mechanism, user, "XYZZY wrong");
            assert!(began.elapsed() >= Duration::from_millis(150));
            assert!(!is_served(&mut client));
            answer
        });
        assert_eq!(wrong.error_code, FAILED);
        assert_eq!(wrong, unknown);
        assert_has(&server.wait_for_log(&format!(r#"{mechanism} as "ann""#)), "from 127.0.0.1:");
    }
    assert_eq!(logins(&server, "failed"), 6.0);
    assert_eq!(server.metric("sluicegate_password_derivations_total"), 2.0);
    assert!(!server.log().contains("XYZZY") && !server.log().contains("\nFORGED"));
}

#[test]
fn an_unknown_user_keeps_its_salt_as_a_known_one_does() {
    let terms = |server: &Server| {
        ["ann", "nobody", "nobody else"].map(|user| {
            let mut client = server.client();
            client.ask(&handshake(SCRAM_512));
            let challenge =
                client.ask(&authenticate(first_message(SCRAM_512, user, ""))).auth_bytes;
            str::from_utf8(&challenge).unwrap().split_once(",s=").unwrap().1.to_owned()
        })
    };
    let mut server = Server::start(&with_sasl("", ""));
    let before = terms(&server);
    assert!(before.iter().all(|it| it.ends_with(",i=4096")) && before[1] != before[2]);
    server.kill();
    server.resume();
    assert_eq!(terms(&server), before);
    assert_ne!(terms(&Server::start(&with_sasl("", "")))[1], before[1]);
}

#[test]
fn after_the_old_handshake_messages_have_no_header() {
    let server = Server::start(&with_sasl("", ""));
    let say = |client: &mut Client, message: &str| {
        client.send_bytes(&[&(message.len() as u32).to_be_bytes(), message.as_bytes()].concat());
        client.receive_frame()
    };
    let begin = |mechanism, password| {
        let mut client = server.client();
        assert_eq!(client.call(&handshake(mechanism), 0).error_code, 0);
        (say(&mut client, &first_message(mechanism, "ann", password)), client)
    };
    let (answer, mut client) = begin(PLAIN, PASSWORD);
    assert!(answer.unwrap().is_empty() && is_served(&mut client));
    assert_eq!(begin(PLAIN, "wrong").0, None);

    // With its nonce twice, as librdkafka before 2.6.1 has it.
    let (challenge, mut client) = begin(SCRAM_256, "");
    let [proof, signature] = proof(SCRAM_256, ["ann", PASSWORD], &challenge.unwrap(), "nonce");
    assert_eq!(say(&mut client, &proof).unwrap(), signature);
    assert!(is_served(&mut client));
}

#[test]
fn a_proof_is_of_no_use_on_another_connection() {
    let server = Server::start(&with_sasl("", ""));
    let [(mut first, challenge), (mut second, _)] = [(); 2].map(|()| {
        let mut client = server.client();
        client.ask(&handshake(SCRAM_256));
        let answer = client.ask(&authenticate(first_message(SCRAM_256, "ann", "")));
        (client, answer.auth_bytes)
    });
    let [proof, _] = proof(SCRAM_256, ["ann", PASSWORD], &challenge, "");
    assert_eq!(first.ask(&authenticate(proof.clone())).error_code, 0);
    assert_eq!(second.ask(&authenticate(proof)).error_code, FAILED);
}

#[test]
fn a_mechanism_that_is_not_offered_is_told_which_are() {
    let server = Server::start("[[listener]]\nsasl = 'scram_sha_512, PLAIN'");
    let mut client = server.client();
    let answer = client.ask(&handshake(SCRAM_256));
    assert_eq!(answer.error_code, ResponseError::UnsupportedSaslMechanism.code());
    assert_eq!(Vec::from_iter(answer.mechanisms.iter().map(|it| &**it)), [SCRAM_512, PLAIN]);
    assert_eq!(client.receive_frame(), None);
}

#[test]
fn a_session_ends_unless_the_same_user_renews_it() {
    let server = Server::start(&with_sasl("", "session_lifetime = '1s'"));
    let (mut renewed, mut lapsing) = (as_ann(&server), as_ann(&server));
    wait_until("the session to end", || !is_served(&mut lapsing));
    assert_eq!(logins(&server, "expired"), 1.0);
    assert_eq!(renewed.log_in(SCRAM_256, "ann", PASSWORD).session_lifetime_ms, 1000);
    assert_eq!(renewed.ask(&upsert(upsertion("bob", SCRAM_256, "b"))).results[0].error_code, 0);

    for login in [(SCRAM_256, "bob", "b"), (PLAIN, "ann", PASSWORD), (SCRAM_256, "ann", "wrong")] {
        let mut client = as_ann(&server);
        assert_eq!(client.log_in(login.0, login.1, login.2).error_code, FAILED, "{login:?}");
        assert!(!is_served(&mut client));
    }
    let mut halfway = as_ann(&server);
    halfway.ask(&handshake(SCRAM_256));
    assert!(!is_served(&mut halfway));
}

#[test]
fn a_request_sent_close_behind_a_login_shares_its_fate() {
    let server = Server::start(&with_sasl("", ""));
    for (password, topic) in [("wrong", "refused"), (PASSWORD, "made")] {
        let mut client = server.client();
        client.ask(&handshake(PLAIN));
        client.send(&authenticate(first_message(PLAIN, "ann", password)), 2);
        client.send(&requests::create_topics([requests::new_topic(topic, 1, &[])]), 7);
        client.try_receive::<SaslAuthenticateRequest>(2);
        assert_eq!(client.receive_frame().is_some(), password == PASSWORD);
        assert_eq!(as_ann(&server).find_topic(topic).is_some(), password == PASSWORD);
    }
}
