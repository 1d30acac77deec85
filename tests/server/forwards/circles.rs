//! Sites that forward to each other.

use super::*;
use crate::support::requests::{self, LATEST};

/// Each forwards to the next, and has one record of its own in `t`.
fn ring<const N: usize>(keys: &str) -> [Server; N] {
    let sites = [(); N].map(|()| Server::start(""));
    for (number, site) in sites.iter().enumerate() {
        write(site, &site.client().create_topic("t", 1, &[]), &[&number.to_string()]);
    }
    for (site, next) in sites.iter().zip(sites.iter().cycle().skip(1)) {
        site.reload(&forward(next.address(), keys)).unwrap();
    }
    sites
}

fn link_to(primary: &Server) -> String {
    let fanout =
        format!("[[fanout]]\nname = 'f'\nurl = '{}'\npoll_interval = '20ms'", primary.address());
    fanout + "\n[[fanout.link]]\nname = 'l'\nfilter = '*'\n"
}

/// Once no site has anything left to send, nothing can set one off again.
#[track_caller]
fn check_quiet_with(sites: &[Server], topic: &str, expected: &[&str]) {
    let values = |site| {
        let mut values = read(site, topic, 0);
        values.sort();
        values.concat()
    };
    let end = |site: &Server| {
        site.client().offset_at(&site.client().find_topic(topic).unwrap(), 0, LATEST)
    };
    wait_until("every record", || sites.iter().map(values).eq(expected.iter().copied()));
    let ends = Vec::from_iter(sites.iter().map(end));
    sites.iter().for_each(|site| wait_for_quiet(site, &[topic]));
    assert_eq!(Vec::from_iter(sites.iter().map(end)), ends);
}

#[test]
fn a_pair_and_a_ring_end_with_each_record_once_on_each_site() {
    check_quiet_with(&ring::<2>(""), "t", &["01"; 2]);
    let sites = ring::<3>("");
    check_quiet_with(&sites, "t", &["012"; 3]);
    assert_eq!(
        sites[0].metric(r#"sluicegate_forward_unsent_total{forward="up",reason="circle"}"#),
        1.0
    );
}

#[test]
fn no_record_goes_beyond_max_hops() {
    let sites = ring::<3>("max_hops = 1");
    check_quiet_with(&sites, "t", &["02", "01", "12"]);
    sites[0].wait_for_log("leaves out 1 records of t-0, which have made max_hops");
}

#[test]
fn prefixes_do_not_pile_up() {
    let sites = ring::<2>("prefix = 'p.'");
    for (site, theirs) in sites.iter().zip(["1", "0"]) {
        wait_for_values(site, "p.t", &[theirs]);
        wait_for_quiet(site, &["t", "p.t"]);
    }
    assert!(sites.iter().all(|site| site.client().find_topic("p.p.t").is_none()));
}

#[test]
fn an_edge_sends_no_mirror_back_to_its_hub_and_another_site_only_if_asked() {
    let (hub, third, edge) = (Server::start(""), Server::start(""), Server::start(""));
    write(&hub, &hub.client().create_topic("down", 1, &[]), &["from the hub"]);
    write(&edge, &edge.client().create_topic("own", 1, &[]), &["from the edge"]);
    let link = link_to(&hub);
    let aside = |keys| forward(third.address(), keys).replace("'up'", "'aside'");
    let config = |keys| {
        [link.clone(), forward(hub.address(), "include_mirrors = true"), aside(keys)].concat()
    };
    edge.reload(&config("")).unwrap();
    wait_for_values(&third, "own", &["from the edge"]);
    wait_for_values(&edge, "down", &["from the hub"]);
    let check = || {
        wait_for_quiet(&edge, &["own", "down"]);
        for site in [&edge, &hub] {
            wait_for_values(site, "own", &["from the edge"]);
            wait_for_values(site, "down", &["from the hub"]);
        }
    };
    check();
    assert!(third.client().find_topic("down").is_none());

    edge.reload(&config("include_mirrors = true")).unwrap();
    wait_for_values(&third, "down", &["from the hub"]);
    let there = third.client().find_topic("down").unwrap();
    let ids = [&hub, &edge]
        .map(|site| site.client().ask(&requests::metadata(&[])).cluster_id.unwrap().to_string());
    assert_eq!(
        third.client().read_batches(&there, 0)[0].records[0].headers[0].1,
        Some(ids.join(",").into())
    );
    check();
}

#[test]
fn a_promoted_site_sends_only_the_records_that_it_took_itself() {
    let (primary, hub) = (Server::start(""), Server::start(""));
    write(&primary, &primary.client().create_topic("t", 1, &[]), &["mirrored"]);
    let link = link_to(&primary);
    let secondary = Server::start(&(link + &forward(hub.address(), "")));
    wait_for_values(&secondary, "t", &["mirrored"]);
    secondary.run(&["link", "promote", "l"]).unwrap();
    write(&secondary, &secondary.client().find_topic("t").unwrap(), &["own"]);
    wait_for_values(&hub, "t", &["own"]);
}

#[test]
fn a_hub_fails_over_with_its_edges_positions() {
    let (hub, edge) = (Server::start(""), Server::start(""));
    let topic = edge.client().create_topic("t", 1, &[]);
    write(&edge, &topic, &["left out"; 20]);
    edge.reload(&forward(hub.address(), "start = 'latest'")).unwrap();
    wait_for_status(&edge, "/state", "live");
    write(&edge, &topic, &["a"]);
    wait_for_values(&hub, "t", &["a"]);
    let secondary = Server::start(&link_to(&hub));
    wait_for_values(&secondary, "t", &["a"]);
    wait_until("the groups to agree", || {
        secondary.run(&["link", "verify", "l"]).is_ok_and(|it| it.contains("and 1 group"))
    });
    secondary.run(&["link", "promote", "l"]).unwrap();
    write(&edge, &topic, &["b"]);
    wait_for_status(&edge, "/state", "stopped");
    edge.reload(&forward(secondary.address(), "")).unwrap();
    wait_for_values(&secondary, "t", &["a", "b"]);
}
