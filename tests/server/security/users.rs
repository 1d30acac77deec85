//! Users that Kafka's SCRAM requests make, beside those of the config file.

use std::fs;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::AlterUserScramCredentialsRequest;

use super::{PASSWORD, as_ann, with_sasl};
use crate::support::sasl::{PLAIN, SCRAM_256, SCRAM_512, delete, describe, upsert, upsertion};
use crate::support::{Etcd, Server, wait_until};

fn alter(server: &Server, request: &AlterUserScramCredentialsRequest) -> i16 {
    as_ann(server).ask(request).results[0].error_code
}

fn admits(server: &Server, mechanism: &str, user: &str, password: &str) -> bool {
    server.client().log_in(mechanism, user, password).error_code == 0
}

/// Every user, with the numbers of its mechanisms.
fn listed(server: &Server) -> Vec<String> {
    let users = as_ann(server).ask(&describe(&[])).results.into_iter().map(|user| {
        let mechanisms = Vec::from_iter(user.credential_infos.iter().map(|it| it.mechanism));
        format!("{} {mechanisms:?}", user.user)
    });
    users.collect()
}

#[test]
fn a_stored_user_lasts_until_it_is_changed_or_deleted() {
    let (mut server, user) = (Server::start(&with_sasl("", "failure_delay = '0s'")), "b/ö b");
    let first = upsertion(user, SCRAM_256, "first");
    assert_eq!(alter(&server, &upsert(first.clone())), 0);
    server.kill();
    let files = fs::read_dir(server.data_dir()).unwrap().flatten();
    let stored = Vec::from_iter(files.flat_map(|it| fs::read(it.path())).flatten());
    let stored = String::from_utf8_lossy(&stored);
    let salted = serde_json::to_string(&first.salted_password.to_vec()).unwrap();
    assert!(stored.contains("stored_key") && !stored.contains(&salted));
    server.resume();
    assert_eq!(listed(&server), ["ann [1, 2]", "b/ö b [1]"]);
    assert!(
        admits(&server, SCRAM_256, user, "first") && !admits(&server, SCRAM_512, user, "first")
    );
    assert!(admits(&server, PLAIN, user, "first") && admits(&server, PLAIN, user, "first"));
    assert_eq!(server.metric("sluicegate_password_derivations_total"), 1.0);
    assert!(!admits(&server, PLAIN, user, "wrong"));

    assert_eq!(alter(&server, &upsert(upsertion(user, SCRAM_256, "second"))), 0);
    for mechanism in [PLAIN, SCRAM_256] {
        assert!(
            admits(&server, mechanism, user, "second")
                && !admits(&server, mechanism, user, "first")
        );
    }
    assert_eq!(alter(&server, &delete(user, SCRAM_256)), 0);
    assert!(!admits(&server, PLAIN, user, "second") && !admits(&server, SCRAM_256, user, "second"));
    assert_eq!(listed(&server), ["ann [1, 2]"]);
}

#[test]
fn a_password_in_the_file_outranks_a_stored_one() {
    let config =
        |bob| with_sasl("", "failure_delay = '0s'") + "[[security.user]]\nname = 'bob'\n" + bob;
    let mut server = Server::start(&config("roles = ['ops']"));
    assert_eq!(alter(&server, &upsert(upsertion("bob", SCRAM_512, "stored"))), 0);
    assert!(admits(&server, SCRAM_512, "bob", "stored"));
    server.kill();
    server.set_config(&config("password = 'written'"));
    server.resume();
    for mechanism in [PLAIN, SCRAM_512] {
        assert!(
            admits(&server, mechanism, "bob", "written")
                && !admits(&server, mechanism, "bob", "stored")
        );
    }
    let refused = ResponseError::PolicyViolation.code();
    assert_eq!(alter(&server, &upsert(upsertion("bob", SCRAM_512, "other"))), refused);
    assert_eq!(alter(&server, &delete("bob", SCRAM_512)), 0);
    assert_eq!(alter(&server, &delete("bob", SCRAM_512)), refused);
    assert!(admits(&server, SCRAM_512, "bob", "written"));
}

#[test]
fn a_credential_that_no_password_made_is_refused() {
    let server = Server::start(&with_sasl("", ""));
    let good = || upsertion("bob", SCRAM_256, PASSWORD);
    for bad in [
        good().with_salted_password(Vec::new().into()),
        good().with_salt(vec![0; 257].into()),
        good().with_name("x".repeat(256).into()),
    ] {
        assert_eq!(alter(&server, &upsert(bad)), ResponseError::UnacceptableCredential.code());
    }
}

#[test]
#[ignore = "needs etcd"]
fn a_stored_user_follows_its_site_to_etcd_and_to_every_instance() {
    let mut first = Server::start(&with_sasl("", ""));
    assert_eq!(alter(&first, &upsert(upsertion("bob", SCRAM_256, "b"))), 0);
    first.terminate();
    let etcd = Etcd::start();
    let site = format!("site.etcd = {:?}\npeer.bind = '127.0.0.1:0'", etcd.url());
    let config = |id| format!("instance.id = {id}\n{site}\n{}", with_sasl("", ""));
    first.set_config(&config(1));
    first.resume();
    let second = Server::start(&config(2));
    assert!(admits(&second, SCRAM_256, "bob", "b"));
    assert_eq!(alter(&second, &delete("bob", SCRAM_256)), 0);
    wait_until("the other instance to refuse", || !admits(&first, SCRAM_256, "bob", "b"));
}
