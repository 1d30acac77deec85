//! `sluicegate doctor`, on set-ups that are wrong in the usual ways.

use std::time::Duration;

use crate::support::{Authority, Server, Site};

/// Nothing listens there.
const NOWHERE: &str = "127.0.0.1:1";

/// Checks that a line with this verdict has these words, and is followed by this cure.
#[track_caller]
fn check_found(report: &str, verdict: &str, words: &str, cure: &str) {
    let lines = Vec::from_iter(report.lines().chain([""]));
    let is_it = |pair: &[&str]| {
        pair[0].starts_with(verdict) && pair[0].contains(words) && pair[1].contains(cure)
    };
    assert!(lines.windows(2).any(is_it), "{report}");
}

fn examine_file(config: &str) -> Result<String, String> {
    let server = Server::stopped(config);
    let mut command = server.command_against(&["doctor", "--config", "config.toml"]);
    let output = command
        .env_remove("SLUICEGATE_BOOTSTRAP")
        .current_dir(server.data_dir().parent().unwrap())
        .output()
        .unwrap();
    let report = String::from_utf8(output.stdout).unwrap();
    if output.status.success() { Ok(report) } else { Err(report) }
}

#[test]
fn a_sound_set_up_passes_with_its_primary_and_its_target() {
    let other = Server::start("");
    let at = other.address();
    let server = Server::start(&format!(
        "[[fanout]]\nname = 'hq'\nurl = '{at}'\n[[fanout.link]]\nname = 'all'\nfilter = 'a.*'\n\
         [[forward]]\nname = 'up'\ntarget = '{at}'\nfilter = 'b.*'"
    ));
    let report = server.run(&["doctor"]).unwrap();
    check_found(
        &report,
        "ok",
        &format!("instance 1 of the site: advertises {}", server.address()),
        "",
    );
    for whose in ["the primary of fan-out hq", "the target of forward up"] {
        check_found(&report, "ok", &format!("instance 1 of {whose}: advertises {at}"), "");
    }
    check_found(&report, "ok", "the instance: is ready", "");
}

#[test]
fn a_wrong_advertised_address_is_named_with_the_one_that_works() {
    let other = Server::start("");
    for (advertised, words) in
        [(NOWHERE.to_owned(), "which fails"), (other.address().to_string(), "where cluster")]
    {
        let server = Server::start(&format!("[[listener]]\nadvertise = '{advertised}'"));
        let (found, cure) =
            (format!("advertises {advertised}, {words}"), format!("such as {}", server.address()));
        check_found(&server.run(&["doctor"]).unwrap_err(), "FAILED", &found, &cure);

        let edge =
            format!("[[forward]]\nname = 'up'\ntarget = '{}'\nfilter = '*'", server.address());
        check_found(
            &examine_file(&edge).unwrap_err(),
            "FAILED",
            &format!("forward up: {found}"),
            &cure,
        );
    }
}

#[test]
fn a_primary_that_is_away_or_wants_a_login_or_is_the_site_itself_fails() {
    let guarded = Server::start(
        "[[listener]]\nsasl = ['PLAIN']\n[[security.user]]\nname = 'u'\npassword = 'p'",
    );
    let server = Server::start("");
    let fanout = |url: &dyn std::fmt::Display, keys| {
        format!(
            "[[fanout]]\nname = 'hq'\nurl = '{url}'\n{keys}\n[[fanout.link]]\nname = 'all'\nfilter = '*'"
        )
    };
    let wrong_password = "principal = 'u'\nsasl = 'PLAIN'\npassword = 'hunter2'";
    for (config, words, cure) in [
        (fanout(&NOWHERE, ""), "Connection refused", "correct the fan-out's `url`"),
        (fanout(&guarded.address(), ""), "a login is needed", "`principal`"),
        (fanout(&guarded.address(), wrong_password), "cannot log in", "password"),
        (fanout(&server.address(), ""), "is this site itself", "`url`"),
    ] {
        server.reload(&config).unwrap();
        let report = server.run(&["doctor"]).unwrap_err();
        check_found(&report, "FAILED", words, cure);
        assert!(!report.contains("hunter2"));
    }
    server.reload(&fanout(&NOWHERE, "standby = true")).unwrap();
    check_found(&server.run(&["doctor"]).unwrap(), "warning", "Connection refused", "`url`");
}

#[test]
fn a_certificate_must_be_in_date_and_have_the_advertised_name() {
    let authority = Authority::new();
    let today = rcgen::date_time_ymd(1970, 1, 1) + std::time::UNIX_EPOCH.elapsed().unwrap();
    let day = Duration::from_hours(24);
    for (host, term, verdict, words, cure) in [
        ("localhost", today - day..today + day * 40, "ok", "is valid until", ""),
        ("localhost", today - day..today + day * 20, "warning", "expires at", "renew it"),
        ("localhost", today - day * 2..today - day, "FAILED", "expired at", "renew it"),
        ("localhost", today + day..today + day * 40_000, "FAILED", "is not valid before", "clock"),
        (
            "other",
            today - day..today + day * 40,
            "FAILED",
            "lacks the advertised name localhost",
            "alternative names",
        ),
    ] {
        let pair = authority
            .issue_with("gw", &[host], |it| (it.not_before, it.not_after) = (term.start, term.end));
        let tls = format!("tls = {{ cert = {:?}, key = {:?} }}", pair.cert, pair.key);
        let report = examine_file(&format!("[[listener]]\nadvertise = 'localhost:9092'\n{tls}"));
        assert_eq!(report.is_err(), verdict == "FAILED");
        check_found(&report.unwrap_or_else(|it| it), verdict, &format!("gw.pem: {words}"), cure);
    }
}

#[test]
fn the_instances_own_disk_and_file_limit_are_checked() {
    let mut server = Server::start_limited("flow.min_free_disk = '1000TB'", "-n 1000");
    let report = server.run(&["doctor"]).unwrap_err();
    check_found(&report, "warning", "open files: the limit is 1000", "LimitNOFILE");
    check_found(&report, "FAILED", "so no records are taken", "free some space");
    check_found(&report, "FAILED", "is not ready: the instance is low on disk space", "");

    server.terminate();
    check_found(
        &server.run(&["doctor"]).unwrap_err(),
        "FAILED",
        "no answer from an admin port",
        "--config",
    );
}

#[test]
#[ignore = "needs etcd"]
fn a_peer_address_that_cannot_be_reached_is_found_from_another_instance() {
    let mut site = Site::start(2, "");
    let lost = Server::start(&format!("{}peer.advertise = '{NOWHERE}'", site.config(3)));
    site.instances.insert(3, lost);
    site.await_members(3);
    let report = site[1].run(&["doctor"]).unwrap_err();
    check_found(&report, "ok", "the peer port of instance 2", "");
    check_found(&report, "ok", "etcd: ", "");
    check_found(
        &report,
        "FAILED",
        &format!("the peer port of instance 3: {NOWHERE}"),
        "peer.advertise",
    );
}
