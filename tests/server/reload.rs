//! `sluicegate reload` and SIGHUP, and whose file decides a site's fan-outs.

use std::fmt::Display;

use serde_json::{Value, json};

use crate::support::{Batch, Server, Site, wait_until};

/// A fan-out of one link, whose name is its filter too.
fn fanout(name: &str, url: impl Display, keys: &str) -> String {
    format!(
        "[[fanout]]\nname = '{name}'\nurl = '{url}'\npoll_interval = '20ms'\n{keys}\n\
         [[fanout.link]]\nname = '{name}'\nfilter = '{name}'\n"
    )
}

/// A primary with one record in each of `topics`.
fn primary(config: &str, topics: &[&str]) -> Server {
    let primary = Server::start("");
    for name in topics {
        let topic = primary.client().create_topic(name, 1, &[]);
        primary.client().append(&topic, 0, &Batch::of(&["x"]));
    }
    let mut primary = primary;
    if !config.is_empty() {
        primary.restart_with(config);
    }
    primary
}

fn reload_json(server: &Server, config: &str) -> Value {
    server.set_config(config);
    serde_json::from_str(&server.run(&["reload", "--json"]).unwrap()).unwrap()
}

/// One field of each instance, as `server` has it.
fn column(server: &Server, field: &str) -> Value {
    let status = server.run(&["site", "status", "--json"]).unwrap();
    let status: Value = serde_json::from_str(&status).unwrap();
    status["instances"].as_array().unwrap().iter().map(|it| it[field].clone()).collect()
}

#[track_caller]
fn await_topic(server: &Server, name: &str) {
    wait_until(&format!("the mirror {name}"), || server.client().find_topic(name).is_some());
}

#[test]
fn it_names_what_it_changes_and_what_needs_a_restart() {
    let primary = primary("", &[]);
    let section = |name, keys| fanout(name, primary.address(), keys);
    let login = |password| format!("principal = 'ann'\npassword = '{password}'");
    let (old, new) = (login("XYZZY"), login("PLUGH"));
    let server = Server::start(&(section("a", "") + &section("b", &old) + &section("c", "")));

    let config = "topics.partitions = 3\nsite.secret = 'PLUGH'\n".to_owned()
        + &section("a", "")
        + &section("b", &new)
        + &section("d", "write_timeout = '2h'");
    let restart =
        "warning: these changes take effect only at a restart: site.secret, topics.partitions";
    let expected = format!(
        "Reloaded config.toml.\nFan-outs  d added, b changed, c removed\nRouters   no change\n\
         Forwards  no change\nQueues    no change\n\
         warning: config.toml, line 24: fanout[2].write_timeout: it is above 1h, so 1h is used\n\
         {restart}\n"
    );
    assert_eq!(server.reload(&config).unwrap(), expected);

    let again = reload_json(&server, &config);
    assert_eq!(again["fanouts"], json!({ "added": [], "changed": [], "removed": [] }));
    assert_eq!(again["needs_restart"], json!(["site.secret", "topics.partitions"]));
    assert_eq!(reload_json(&server, "")["needs_restart"], json!([]));

    let stored = std::fs::read(server.data_dir().join("metadata.redb")).unwrap();
    for text in [String::from_utf8_lossy(&stored).into_owned(), server.log()] {
        assert!(text.contains("fan") && !text.contains("XYZZY") && !text.contains("PLUGH"));
    }
}

#[test]
fn a_bad_file_changes_nothing() {
    let primary = primary("", &[]);
    let good = fanout("a", primary.address(), "");
    let server = Server::start(&good);
    let router = "[[listener]]\nrouter = 'r'\n[[router]]\nname = 'r'\n";
    let cached =
        format!("{router}pool = 'dns'\nhost = '{}'\ncache.persisted = true", primary.address());
    std::fs::write(server.data_dir().join("router-r.json"), "{").unwrap();
    for (bad, words) in [
        ("storage.synk = 1", "config.toml, line 1: storage.synk: unknown key"),
        (&fanout("b", primary.address(), "tls.ca = 'absent.pem'"), "absent.pem"),
        (&cached, "router-r.json is damaged"),
    ] {
        let error = server.reload(bad).unwrap_err();
        assert!(error.contains(words) && error.ends_with("; nothing was changed\n"), "{error}");
        assert_eq!(server.metric("sluicegate_reload_failed"), 1.0);
    }
    let shown = server.reload(&good).unwrap();
    assert!(shown.contains("Fan-outs  no change\nRouters   no change\n"), "{shown}");
    assert_eq!(server.metric("sluicegate_reload_failed"), 0.0);
}

#[test]
fn sighup_reloads_and_logs_the_outcome() {
    let (primary, mut server) = (primary("", &[]), Server::start(""));
    server.set_config("[");
    server.hang_up();
    assert!(server.wait_for_log("cannot reload").contains("line 1: not valid TOML"));
    server.set_config(&("flow.memory = '1GiB'\n".to_owned() + &fanout("a", primary.address(), "")));
    server.hang_up();
    server.wait_for_log("fan-outs: a added; routers: no change");
    assert!(server.wait_for_log("only at a restart").ends_with("flow.memory"));
}

#[test]
fn a_file_that_has_changed_is_published_at_the_next_start() {
    let primary = primary("", &["a", "b"]);
    let mut server = Server::start(&fanout("a", primary.address(), ""));
    await_topic(&server, "a");
    server.restart_with(&fanout("b", primary.address(), ""));
    await_topic(&server, "b");
    assert_eq!(column(&server, "file_differs"), json!([false]));
}

#[test]
fn max_rate_slows_a_fanout_and_a_cut_buffer_is_reported() {
    let primary = primary("", &["a"]);
    let topic = primary.client().find_topic("a").unwrap();
    primary.client().append(&topic, 0, &Batch::of(&[&"x".repeat(100_000)]));
    let keys = "max_rate = '100KB'\ninput_buffer_size = '1GiB'\noutput_buffer_size = '4KiB'";
    let began = std::time::Instant::now();
    let server = Server::start(&fanout("a", primary.address(), keys));
    wait_until("the copy", || server.metric("sluicegate_link_bytes_total") > 100_000.0);
    assert!(began.elapsed().as_millis() >= 1000, "the bytes came faster than max_rate");
    assert!(server.wait_for_log("the system grants only").contains("a.input_buffer_size"));
    assert_eq!(server.logged("output_buffer_size"), [""; 0]);
}

#[test]
#[ignore = "needs etcd"]
fn an_old_file_undoes_nothing_and_shows_in_the_status() {
    let primary = primary("", &["a", "b"]);
    let [old, new] = ["a", "b"].map(|name| fanout(name, primary.address(), ""));
    let mut site = Site::start(2, &old);
    let differing = |site: &Site| column(&site[1], "file_differs");
    assert_eq!(differing(&site), json!([false, false]));

    let edited = |id| site.config(id).replace(&old, &new);
    let [first, second] = [edited(1), edited(2)];
    site[1].reload(&first).unwrap();
    assert_eq!(differing(&site), json!([false, true]));
    site[2].terminate();
    site[2].resume();
    site[2].wait_for_log("queue rules differ from those of this instance's file");
    await_topic(&site[2], "b");
    site.add(3);
    assert_eq!(differing(&site), json!([false, true, true]));
    let shown = site[3].run(&["site", "status"]).unwrap();
    assert!(shown.contains("The fan-outs in the file of instance 2 differ"), "{shown}");

    site[2].restart_with(&second.replace("20ms", "30ms"));
    assert_eq!(differing(&site), json!([true, false, true]));
    site[3].run(&["reload"]).unwrap();
    assert_eq!(differing(&site), json!([true, true, false]));
}

#[test]
#[ignore = "needs etcd"]
fn an_instance_that_lacks_a_password_says_so() {
    let sasl = "[[listener]]\nsasl = ['SCRAM-SHA-512']\n[[security.user]]\nname = 'ann'\npassword = 'XYZZY'";
    let (primary, site) = (primary(sasl, &["a"]), Site::start(2, ""));
    let secured = fanout("a", primary.address(), "principal = 'ann'\npassword = 'XYZZY'");
    site[1].reload(&(site.config(1) + &secured)).unwrap();
    let lack = r#"cannot run fan-out a, since its file lacks the password of "ann""#;
    site[2].wait_for_log(lack);
    assert!(site[1].run(&["site", "status"]).unwrap().contains(&format!("Instance 2 {lack}.")));

    assert_eq!(
        reload_json(&site[2], &(site.config(2) + &secured))["fanouts"]["changed"],
        json!(["a"])
    );
    assert_eq!(column(&site[1], "lacks"), json!([[], []]));
    assert_eq!(site[1].logged("cannot run"), [""; 0]);
}
