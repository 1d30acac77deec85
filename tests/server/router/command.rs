//! `sluicegate route`, and what `config check` says of a router.

use std::process::Command;

use serde_json::{Value, json};

use super::*;

/// Standard output, or after a failure standard error.
fn run(arguments: &[&str]) -> Result<String, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_sluicegate"));
    let output = command.current_dir(env!("CARGO_MANIFEST_DIR")).args(arguments).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

fn route(gateway: &Server, arguments: &[&str]) -> Result<String, String> {
    run(&[&["route", "--admin", &gateway.admin().to_string()], arguments].concat())
}

fn as_json(gateway: &Server, key: &str) -> Value {
    serde_json::from_str::<Value>(&route(gateway, &[key, "--json"]).unwrap()).unwrap()[0].take()
}

#[test]
fn it_shows_each_step_and_changes_nothing() {
    let target = Server::start("");
    let keys = "key_filter = '^.{3}'\nlocal_target_filter = 'FOO'\npolicy = 'round_robin'";
    let gateway = Server::start(&pool(&[target.address()], keys));
    await_healthy(&gateway, 1);
    let (shown, at) = (route(&gateway, &["BAR-1"]).unwrap(), target.address());
    let lines = shown.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" "));
    let id = target.client().ask(&requests::metadata(&[])).cluster_id.unwrap();
    let expected = format!(
        "Router r: the key \"BAR\" is redirected to {at}.\n\nSTEP RULE RESULT\n\
         key_filter ^.{{3}} BAR\nlocal_target_filter FOO no match\ntarget_filter - no match\n\
         quorum_size 1 met\ncache - miss\npolicy round_robin {at}\n\n\
         TARGET FILTER ID STATE\n{at} - {id} healthy"
    );
    assert_eq!(Vec::from_iter(lines).join("\n"), expected);
    assert_eq!(gateway.metric("sluicegate_router_cache_keys"), 0.0);
    assert_eq!(gateway.metric("sluicegate_router_decisions_total"), 0.0);

    assert_eq!(port_for(&gateway, "BAR-2"), port(&target));
    let cached = as_json(&gateway, "BAR-1");
    assert_eq!([&cached["outcome"], &cached["target"]], [&json!("redirected"), &json!(at)]);
    assert_eq!(cached["steps"].as_array().unwrap().last().unwrap()["step"], "cache");
    assert_eq!(as_json(&gateway, "FOO-1")["outcome"], "local");
}

#[test]
fn any_key_arrives_whole_and_stays_text() {
    let gateway = Server::start(&routed("local_target_filter = 'FOO'"));
    for (key, found) in [("", "NULL"), ("/a/../%41?#é", "/a/../%41?#é"), ("..", "..")] {
        let shown = as_json(&gateway, key);
        assert_eq!([&shown["key"], &shown["outcome"]], [found, "refused"]);
    }
    let shown = route(&gateway, &["\u{1b}[2J"]).unwrap();
    assert!(shown.contains("is refused: the key is not local") && !shown.contains('\u{1b}'));
}

#[test]
fn a_missing_router_is_named() {
    let gateway = Server::start(&routed("pool = 'site'"));
    assert!(route(&gateway, &["k", "--router", "r"]).unwrap().contains("at home on instance 1"));
    let refusal = route(&gateway, &["k", "--router", "x"]).unwrap_err();
    assert_eq!(refusal, "error: no router is named \"x\"; this instance has r\n");
    assert!(route(&Server::start(""), &["k"]).unwrap_err().contains("has no router"));
}

#[test]
fn config_check_sums_up_each_router() {
    let shown = run(&["config", "check", "config/symmetric/foo.toml"]).unwrap();
    let expected = "on 127.0.0.1:9092, with router by-app\nrouter by-app: keys that match \
                    \"^FOO.*\" are local, and others go to 127.0.0.1:9192\n";
    assert!(shown.contains(expected), "{shown}");
}
