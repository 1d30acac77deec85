//! ACLs last, and are bounded.

use kafka_protocol::ResponseError;

use super::{USERS, guarded, log_in};
use crate::support::Server;
use crate::support::acls::*;

/// More than one of etcd's transactions holds.
pub fn many(count: usize) -> Vec<Acl> {
    (0..count).map(|it| Acl::allow("ann", READ, (TOPIC, &format!("t/{it}")))).collect()
}

#[test]
fn acls_outlast_a_crash_and_a_time_without_authorization() {
    let mut server = Server::start(&guarded());
    log_in(&server, "admin").create_acls(&many(300));
    assert_eq!(log_in(&server, "admin").delete_acls(&many(1)[0]), 1);
    server.kill();
    server.set_config(USERS);
    server.resume();
    server.wait_for_log("instance 1 lacks security.authorize");
    server.kill();
    server.set_config(&guarded());
    server.resume();
    assert_eq!(log_in(&server, "admin").count_acls(&Acl::any()), 299);
    assert_eq!(server.metric("sluicegate_acls"), 299.0);
    assert_eq!(log_in(&server, "admin").delete_acls(&Acl::any()), 299);
    assert_eq!(log_in(&server, "admin").count_acls(&Acl::any()), 0);
}

#[test]
fn what_is_past_a_limit_or_unknown_changes_nothing() {
    let server = Server::start(&guarded());
    let (mut admin, invalid) = (log_in(&server, "admin"), ResponseError::InvalidRequest.code());
    let good = many(1).remove(0);
    let bad = [
        Acl { name: "x".repeat(2048), ..good.clone() },
        Acl { resource: 0, ..good.clone() },
        Acl { pattern: MATCH, ..good.clone() },
        Acl { operation: 99, ..good.clone() },
        Acl { permission: ANY, ..good },
    ];
    for acls in [&bad[..], &many(10_001)] {
        assert!(admin.ask(&create(acls)).results.iter().all(|it| it.error_code == invalid));
    }
    admin.create_acls(&many(101));
    for filters in [vec![Acl::any(); 100], vec![Acl { operation: 0, ..Acl::any() }]] {
        assert_eq!(admin.ask(&delete(&filters)).filter_results[0].error_code, invalid);
    }
    assert_eq!(admin.count_acls(&Acl::any()), 101);
}

#[test]
fn super_users_may_be_written_as_kafka_writes_them() {
    let pasted = guarded().replace("['admin']", "'User:CN=x,O=ann; User:bob'");
    let server = Server::start(&pasted);
    let codes = ["admin", "ann", "bob"]
        .map(|it| log_in(&server, it).ask(&Acl::any().describe()).error_code);
    assert_eq!(codes, [31, 31, 0]);
    let refusal = Server::stopped(&guarded().replace("['admin']", "['User:*']")).refusal();
    assert!(refusal.contains("is no wildcard"), "{refusal}");
}
