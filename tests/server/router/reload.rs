//! Routers that a reload adds, changes and removes.

use super::*;

#[test]
fn a_router_comes_changes_and_goes_while_placed_connections_stay() {
    let (target, gateway) = (Server::start(""), Server::start(""));
    let reload = |config: &str| gateway.reload(config).unwrap().lines().nth(2).unwrap().to_owned();
    let redirecting = pool(&[target.address()], "local_target_filter = 'FOO'");
    assert_eq!(reload(&redirecting), "Routers   r added");
    let mut placed = ["FOO", "BAR"].map(|id| gateway.client().named(id));
    assert_eq!(placed.each_mut().map(sent_to), [port(&gateway), port(&target)]);
    assert_eq!(reload(&redirecting), "Routers   no change");

    assert_eq!(reload(&redirecting.replace("FOO", "BAR")), "Routers   r changed");
    assert_eq!(["FOO", "BAR"].map(|id| port_for(&gateway, id)), [port(&target), port(&gateway)]);
    assert_eq!(placed.each_mut().map(sent_to), [port(&gateway), port(&target)]);
    let [renamed, _] = placed;
    assert_eq!(sent_to(&mut renamed.named("BAZ")), None, "the old router decides nothing new");

    assert_eq!(reload(""), "Routers   r removed");
    assert_eq!(port_for(&gateway, "FOO"), port(&gateway));
    assert_eq!(gateway.metric("sluicegate_router_targets"), 0.0);
    assert_eq!(gateway.logged("restart"), [""; 0]);
}

#[test]
fn keys_keep_their_targets_when_their_router_changes() {
    let targets = [(); 2].map(|()| Server::start(""));
    let config = |keys| {
        let addresses = targets.each_ref().map(Server::address);
        pool(&addresses, &format!("policy = 'round_robin'\n{keys}"))
    };
    let mut gateway = Server::start(&config(""));
    let expected = [port(&targets[1]), port(&targets[0])];
    assert_eq!(["a", "b"].map(|id| port_for(&gateway, id)), [expected[1], expected[0]]);
    gateway.reload(&config("cache.persisted = true")).unwrap();
    assert_eq!(["b", "a"].map(|id| port_for(&gateway, id)), expected);

    assert!(port_for(&gateway, "written with the others").is_some());
    gateway.kill();
    gateway.resume();
    assert_eq!(["b", "a"].map(|id| port_for(&gateway, id)), expected);
}

#[test]
fn a_site_pools_new_filter_is_published() {
    let gateway = Server::start(&routed("pool = 'site'\nlocal_target_filter = 'old'"));
    gateway.reload(&routed("pool = 'site'\nlocal_target_filter = 'new'")).unwrap();
    let shown = gateway.run(&["route", "k"]).unwrap();
    assert!(shown.contains("instance 1  new"), "{shown}");
}
