//! Routers with `follow_link`.

use super::*;

fn following(url: impl Display, router: &str, fanout: &str) -> String {
    routed(format!("follow_link = 'l'\nlocal_target_filter = 'reader'\n{BRISK}\n{router}"))
        + &format!("[[fanout]]\nname = 'hq'\nurl = '{url}'\n{fanout}\n")
        + "[[fanout.link]]\nname = 'l'\nfilter = '*'\n"
}

/// The words of what `sluicegate route` shows.
fn explained(gateway: &Server) -> String {
    Vec::from_iter(gateway.run(&["route", "app"]).unwrap().split_whitespace()).join(" ")
}

#[test]
fn clients_go_to_the_primary_and_are_not_served_here_while_it_is_down() {
    let [mut primary, mut stopped] = [(); 2].map(|()| Server::start(""));
    stopped.pause();
    let (at, url) = (primary.address(), format!("{},{}", stopped.address(), primary.address()));
    let secondary = Server::start(&following(url, "quorum_timeout = '50ms'", ""));
    await_healthy(&secondary, 1);
    assert_eq!(port_for(&secondary, "app"), port(&primary));
    assert_eq!(port_for(&secondary, "reader"), port(&secondary));
    let steps =
        format!("local_target_filter reader no match follow_link l (not promoted) {at} TARGET");
    assert!(explained(&secondary).contains(&steps), "{}", explained(&secondary));

    primary.kill();
    wait_until("the refusal", || {
        explained(&secondary).contains("no address of the link's primary")
    });
    assert_eq!(port_for(&secondary, "app"), None);
    assert_eq!(port_for(&secondary, "reader"), port(&secondary));
}

#[test]
fn when_the_link_leads_elsewhere_the_connections_that_follow_it_are_closed() {
    let primary = Server::start("");
    let config = |fanout| following(primary.address(), "", fanout);
    let secondary = Server::start(&config("standby = true"));
    assert!(explained(&secondary).ends_with("follow_link l (on standby) here"));
    let mut reader = secondary.client().named("reader");
    for (next, now) in [("", &secondary), ("standby = true", &primary)] {
        let mut client = secondary.client().named("app");
        assert_eq!([&mut client, &mut reader].map(sent_to), [port(now), port(&secondary)]);
        assert!(secondary.reload(&config(next)).unwrap().contains("Routers   no change"));
        assert_eq!(client.receive_frame(), None, "it is closed without having asked anything");
    }
    assert_eq!(port_for(&secondary, "app"), port(&secondary));
    assert_eq!(sent_to(&mut reader), port(&secondary));
}

#[test]
fn a_router_that_is_replaced_leaves_no_relay_behind() {
    let (primary, secondary) = (Server::start(""), Server::start(""));
    secondary.reload(&following(primary.address(), "", "")).unwrap();
    let mut client = secondary.client().named("app");
    assert_eq!(sent_to(&mut client), port(&primary));
    secondary.reload(&following(primary.address(), "idle_timeout = '9s'", "")).unwrap();
    assert_eq!(client.receive_frame(), None);
    assert_eq!(port_for(&secondary, "app"), port(&primary));
}
