use super::tests::{check_refusal, check_same};
use super::*;

const FORWARD: &str = "[[forward]]\nname = 'up'\ntarget = 'h:1'\nfilter = '*'\n";

fn queue(keys: &str) -> String {
    format!("{FORWARD}[[flow.queue]]\nfilter = 't'\n{keys}")
}

#[test]
fn a_rule_that_could_not_work_says_why() {
    for (keys, why) in [
        ("group = 'g'\noverflow_policy = 'drop_update'", "a Fetch names no group"),
        ("client_id = 'c'", "count from a committed position"),
        ("client_id = 'c'\noverflow_policy = 'unsubscribe'", "only drop_update takes `client_id`"),
        ("", "exactly one of `group`, `client_id` and `forward`"),
        ("group = 'g'\nforward = 'up'", "exactly one of"),
        ("forward = 'down'", r#"no [[forward]] is named "down""#),
        (
            "group = 'g'\noverflow_policy = 'unsubscribe'\nbackpressure = 'wait'",
            "is for reject_message",
        ),
        ("group = 'g'\nmax_client_queue = 0", "not a whole number from 1"),
        ("group = 'g'\nselector = '>t'", "a `filter` or a `selector`, and not both"),
    ] {
        let refusal = Config::parse(&queue(keys)).unwrap_err().to_string();
        assert!(refusal.contains(why), "{keys}: {refusal}");
    }
}

#[test]
fn a_forward_takes_every_policy_in_any_spelling() {
    for policy in ["reject_message", "drop_update", "unsubscribe"] {
        let keys = format!("forward = 'up'\noverflow_policy = '{policy}'");
        let shouted = format!("FORWARD = 'up'\r\noverflowPolicy = '{}'", policy.to_uppercase());
        check_same(&queue(&shouted), &queue(&keys));
    }
}

#[test]
fn forwards_have_different_names() {
    check_refusal(&FORWARD.repeat(2), r#"6: forward[1].name: "up" is already in use"#);
}
