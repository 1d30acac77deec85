//! A regex matches only what its member may describe.

use std::collections::BTreeSet;

use uuid::Uuid;

use super::{guarded, log_in};
use crate::support::acls::*;
use crate::support::{Server, Topic, consumers, text, wait_for, wait_until};

/// The topics in each member's target, in order of member.
fn targets(server: &Server) -> Vec<BTreeSet<Uuid>> {
    let group = log_in(server, "admin").ask(&consumers::describe(&["g"])).groups.remove(0);
    let topics = group.members.into_iter().map(|it| it.target_assignment.topic_partitions);
    topics.map(|topics| topics.iter().map(|it| it.topic_id).collect()).collect()
}

fn join(server: &Server, user: &str) {
    let request = consumers::join("g", user, &[]).with_subscribed_topic_regex(Some(text(".*")));
    assert_eq!(log_in(server, user).ask(&request).error_code, 0);
}

#[test]
fn each_member_is_given_what_it_may_describe_as_rights_change_and_after_a_restart() {
    let mut server = Server::start(&guarded());
    let mut admin = log_in(&server, "admin");
    let [a, b, c] = ["a", "b", "c"].map(|name| admin.create_topic(name, 2, &[]));
    let read = |user, topic| Acl::allow(user, READ, (TOPIC, topic));
    admin.create_acls(&[Acl::allow("*", READ, (GROUP, "g")), read("ann", "a"), read("bob", "b")]);
    let ids = |topics: &[&Topic]| BTreeSet::from_iter(topics.iter().map(|it| it.id));
    join(&server, "ann");
    join(&server, "bob");
    assert_eq!(targets(&server), [ids(&[&a]), ids(&[&b])]);

    admin.create_acls(&[read("ann", "c")]);
    wait_until("the new topic", || targets(&server) == [ids(&[&a, &c]), ids(&[&b])]);

    server.kill();
    server.resume();
    wait_for("the group to load", || targets(&server).pop());
    log_in(&server, "admin").delete_acls(&read("ann", "a"));
    wait_until("the old topic to go", || targets(&server) == [ids(&[&c]), ids(&[&b])]);
}
