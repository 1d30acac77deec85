//! ACLs that follow a link.

use super::*;
use crate::support::acls::{Acl, CLUSTER, DESCRIBE, GROUP, READ, TOPIC, WRITE};

const GUARDED: &str = "security.authorize = true\nsecurity.super_users = ['ANONYMOUS']\n";

#[track_caller]
fn wait_for_acls(server: &Server, expected: &[&Acl]) {
    let mut client = server.client();
    wait_until("the ACLs", || {
        client.count_acls(&Acl::any()) == expected.len()
            && expected.iter().all(|acl| client.count_acls(acl) == 1)
    });
}

#[test]
fn the_acls_of_a_links_topics_and_groups_follow_and_no_other_is_touched() {
    let primary = Server::start(GUARDED);
    for name in ["a.x", "a.y", "b"] {
        primary.client().create_topic(name, 1, &[]);
    }
    let read = |on| Acl::allow("ann", READ, on);
    let (group, shared) = (read((GROUP, "g")), Acl::allow("bob", WRITE, (TOPIC, "a.x")));
    let others = [read((TOPIC, "b")), Acl::allow("ann", DESCRIBE, CLUSTER)];
    primary.client().create_acls(&[read((TOPIC, "*")), group.clone(), shared.clone()]);
    primary.client().create_acls(&others);
    let mut secondary = Server::start(GUARDED);
    secondary.client().create_acls(std::slice::from_ref(&shared));
    secondary
        .reload(&(GUARDED.to_owned() + &fanout_with(primary.address(), "a.*", "", "acls = true")))
        .unwrap();
    let (x, y) = (read((TOPIC, "a.x")), read((TOPIC, "a.y")));
    wait_for_acls(&secondary, &[&x, &y, &group, &shared]);

    link(&secondary, "promote all --topic a.y").unwrap();
    secondary.kill();
    primary.client().delete_acls(&Acl::any());
    secondary.resume();
    wait_for_acls(&secondary, &[&y, &shared]);
}

#[test]
fn a_primary_without_acls_is_reported_and_its_records_are_copied() {
    let (primary, topic) = primary_with_topic();
    let config = GUARDED.to_owned() + &fanout_with(primary.address(), "*", "", "acls = true");
    let secondary = Server::start(&config);
    wait_for_copy(&primary, &secondary, &topic, 0);
    let report = "cannot copy ACLs: it answers DescribeAcls with SecurityDisabled";
    wait_until("the report", || link(&secondary, "status").unwrap().contains(report));
}
