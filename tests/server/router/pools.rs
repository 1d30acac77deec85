//! Static and DNS pools: health, quorum, pins and the cache.

use std::fs;

use super::*;

fn two_targets() -> [Server; 2] {
    [(); 2].map(|()| Server::start(""))
}

fn gateway_to(targets: &[Server], keys: &str) -> Server {
    let addresses: Vec<_> = targets.iter().map(Server::address).collect();
    Server::start(&pool(&addresses, &format!("{BRISK}\n{keys}")))
}

#[test]
fn a_key_leaves_a_target_that_is_down_and_stays_where_it_went() {
    let mut targets = two_targets();
    let gateway = gateway_to(&targets, "policy = 'first_element'");
    let mut connected = gateway.client().named("early");
    assert_eq!(sent_to(&mut connected), port(&targets[0]));
    targets[0].kill();
    assert_eq!(sent_to(&mut connected), None);
    await_healthy(&gateway, 1);
    assert_eq!(port_for(&gateway, "early"), port(&targets[1]));
    targets[0].resume();
    await_healthy(&gateway, 2);
    assert_eq!(port_for(&gateway, "early"), port(&targets[1]));
    assert_eq!(port_for(&gateway, "late"), port(&targets[0]));
}

#[test]
fn a_pinned_key_is_refused_rather_than_sent_elsewhere() {
    let mut targets = two_targets();
    let [pinned, other] = targets.each_ref().map(Server::address);
    let gateway = Server::start(&routed(format!(
        "pool = 'static'\n{BRISK}\nquorum_timeout = '100ms'\nlocal_target_enabled = true\n\
         targets = [{{ address = '{other}' }}, {{ address = '{pinned}', filter = 'BAR.*' }}]"
    )));
    await_healthy(&gateway, 3);
    assert_eq!(port_for(&gateway, "BAR-1"), port(&targets[0]));
    targets[0].kill();
    await_healthy(&gateway, 2);
    assert_eq!(port_for(&gateway, "BAR-1"), None);
    gateway.wait_for_log("the key is pinned to a target that is down");
    assert!(port_for(&gateway, "BAZ-1").is_some());
}

#[test]
fn below_the_quorum_a_connection_waits_and_is_then_refused() {
    let mut targets = two_targets();
    targets[1].terminate();
    let keys =
        |wait| format!("quorum_size = 2\nquorum_timeout = '{wait}'\nlocal_target_filter = 'own'");
    let [hasty, patient] = ["50ms", "1m"].map(|wait| gateway_to(&targets, &keys(wait)));
    await_healthy(&hasty, 1);
    hasty.wait_for_log("is down");
    assert_eq!(port_for(&hasty, "app"), None);
    hasty.wait_for_log("healthy targets: 1, below the quorum of 2");
    assert_eq!(port_for(&hasty, "own"), port(&hasty));

    let mut waiting = patient.client();
    waiting.send(&requests::metadata(&[]), 12);
    targets[1].resume();
    let sent_to = waiting.receive::<MetadataRequest>(12).brokers[0].port as u16;
    assert!(targets.iter().any(|it| port(it) == Some(sent_to)));
}

#[test]
fn least_connections_counts_keys_and_not_their_connections() {
    let targets = two_targets();
    let gateway = gateway_to(&targets, "policy = 'least_connections'");
    let mut open = Vec::new();
    for (name, target) in [("a", 0), ("a", 0), ("a", 0), ("b", 1), ("c", 0), ("d", 1), ("a", 0)] {
        open.push(gateway.client().named(name));
        assert_eq!(sent_to(open.last_mut().unwrap()), port(&targets[target]), "{name}");
    }
    assert_eq!(gateway.metric("sluicegate_router_cache_keys"), 4.0);
}

#[test]
fn gateways_that_list_each_other_agree_on_every_key() {
    let mut pair = two_targets();
    let [first, second] = pair.each_ref().map(Server::address);
    let keys = format!("{BRISK}\nquorum_size = 2");
    // One counts itself in; the other finds itself behind a name.
    pair[0].restart_with(&pool(&[second], &format!("{keys}\nlocal_target_enabled = true")));
    pair[1]
        .restart_with(&pool(&[format!("localhost:{}", second.port()), first.to_string()], &keys));
    let ports = |gateway| Vec::from_iter((0..40).map(|n| port_for(gateway, &format!("app-{n}"))));
    let found = ports(&pair[0]);
    assert_eq!(found, ports(&pair[1]));
    assert!(found.contains(&port(&pair[0])) && found.contains(&port(&pair[1])));
    assert!(!found.contains(&None));
}

#[test]
fn a_dns_pool_has_the_addresses_of_its_host() {
    let target = Server::start("");
    let host = format!("localhost:{}", target.address().port());
    let gateway = Server::start(&routed(format!("pool = 'dns'\nhost = '{host}'")));
    assert_eq!(port_for(&gateway, "app"), port(&target));
    gateway.wait_for_log(&format!("{} is up", target.address()));
}

#[test]
fn a_persisted_cache_outlasts_a_crash_and_a_newer_one_is_left_alone() {
    let targets = two_targets();
    let mut gateway = gateway_to(&targets, "policy = 'round_robin'\ncache = { persisted = true }");
    let [first, second] = targets.each_ref().map(port);
    assert_eq!(["a", "b", "c"].map(|it| port_for(&gateway, it)), [first, second, first]);
    gateway.kill();
    gateway.resume();
    assert_eq!(
        ["b", "c", "a", "d"].map(|it| port_for(&gateway, it)),
        [second, first, first, second]
    );

    gateway.terminate();
    let file = gateway.data_dir().join("router-r.json");
    for (contents, cause) in [(r#"{"format":2}"#, "has format 2"), (r#"{"form"#, "is damaged")] {
        fs::write(&file, contents).unwrap();
        assert!(gateway.refusal().contains(cause), "{}", gateway.log());
        assert_eq!(fs::read_to_string(&file).unwrap(), contents);
    }
}

#[test]
fn a_cache_of_format_1_is_read() {
    let targets = two_targets();
    let keys = "policy = 'first_element'\ncache = { persisted = true, timeout = '1h' }";
    let mut gateway = gateway_to(&targets, keys);
    gateway.terminate();
    let id = targets[1].client().ask(&requests::metadata(&[])).cluster_id.unwrap();
    let kept = format!(r#"[[15154266338359012955,"{id}",null],[4952883123889572249,"{id}",0]]"#);
    let file = gateway.data_dir().join("router-r.json");
    fs::write(file, format!(r#"{{"format":1,"keys":{kept}}}"#)).unwrap();
    gateway.resume();
    await_healthy(&gateway, 2);
    // The second key has been idle since 1970.
    assert_eq!(["a", "abc"].map(|it| port_for(&gateway, it)), [&targets[1], &targets[0]].map(port));
}

#[test]
fn a_full_cache_drops_idle_keys() {
    let targets = two_targets();
    let gateway = gateway_to(&targets, "cache = { size = 2 }");
    (0..5).for_each(|n| assert!(port_for(&gateway, &n.to_string()).is_some()));
    wait_until("three evictions", || gateway.metric("sluicegate_router_cache_evictions") == 3.0);
    assert_eq!(gateway.metric("sluicegate_router_cache_keys"), 2.0);
}
