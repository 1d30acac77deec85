//! Topics that are not copied, and their cures.

use std::process::Command;

use super::*;

#[test]
fn a_topic_that_is_deleted_and_made_again_leaves_its_mirror_alone_until_that_is_deleted() {
    let (primary, topic) = primary_with_topic();
    let mut secondary = secondary_of(&primary, "*");
    let mirror = wait_for_copy(&primary, &secondary, &topic, 0);
    let kept = secondary.client().read_batches(&mirror, 0);

    primary.client().ask(&requests::delete_topics(&["t"], 6));
    wait_for_topics(&secondary, "gone", 1.0);
    secondary.terminate();
    secondary.resume();
    wait_for_topics(&secondary, "gone", 1.0);
    let again = primary.client().create_topic("t", 1, &[]);
    primary.client().append(&again, 0, &Batch::of(&["a", "b", "c"]));
    wait_for_topics(&secondary, "diverged", 1.0);
    check_reported_once(&primary, &secondary, "another origin");
    assert_eq!(secondary.client().read_batches(&mirror, 0), kept);

    secondary.client().ask(&requests::delete_topics(&["t"], 6));
    wait_for_copy(&primary, &secondary, &again, 0);
    wait_for_topics(&secondary, "diverged", 0.0);
}

#[test]
fn another_site_at_the_url_is_another_origin() {
    let (primary, topic) = primary_with_topic();
    let mut secondary = secondary_of(&primary, "*");
    let mirror = wait_for_copy(&primary, &secondary, &topic, 0);
    let (stranger, namesake) = primary_with_topic();
    stranger.client().append(&namesake, 0, &Batch::of(&["not ours"]));

    secondary.terminate();
    secondary.set_config(&fanout(stranger.address(), "*"));
    secondary.resume();

    wait_for_topics(&secondary, "diverged", 1.0);
    check_reported_once(&stranger, &secondary, "another origin");
    assert_eq!(secondary.client().read_records(&mirror, 0).len(), 1);
}

#[test]
fn a_primary_restored_from_a_backup_stops_the_mirror_even_once_it_has_grown_past_it() {
    for regrown in [&["x"][..], &["x", "y", "z"]] {
        let (mut primary, topic) = primary_with_topic();
        let (data, backup) = (primary.data_dir(), primary.data_dir().with_extension("backup"));
        assert!(Command::new("cp").arg("-R").args([&data, &backup]).status().unwrap().success());
        primary.client().append(&topic, 0, &Batch::of(&["lost", "on the primary"]));
        let mut secondary = secondary_of(&primary, "*");
        let mirror = wait_for_copy(&primary, &secondary, &topic, 0);
        let kept = secondary.client().read_batches(&mirror, 0);
        secondary.terminate();

        primary.terminate();
        std::fs::remove_dir_all(&data).unwrap();
        std::fs::rename(&backup, &data).unwrap();
        primary.resume();
        primary.client().append(&topic, 0, &Batch::of(regrown));
        secondary.resume();

        wait_for_topics(&secondary, "diverged", 1.0);
        check_reported_once(&primary, &secondary, "has lost records of partition 0");
        assert_eq!(secondary.client().read_batches(&mirror, 0), kept);
    }
}

#[test]
fn a_local_topic_of_the_same_name_is_left_alone() {
    let (primary, _) = primary_with_topic();
    let mut secondary = Server::start("");
    let local = secondary.client().create_topic("t", 1, &[]);
    secondary.terminate();
    secondary.set_config(&fanout(primary.address(), "*"));
    secondary.resume();

    wait_for_topics(&secondary, "conflict", 1.0);
    check_reported_once(&primary, &secondary, "a local topic has this name");
    assert_eq!(secondary.client().append(&local, 0, &Batch::of(&["ours"])), 0);
}

#[test]
fn a_topic_that_two_links_select_is_not_copied() {
    let (primary, _) = primary_with_topic();
    let second_link = "[[fanout.link]]\nname = 'just-t'\nselector = '>t'";
    let secondary = Server::start(&(fanout(primary.address(), "*") + second_link));

    wait_for_topics(&secondary, "conflict", 1.0);
    check_reported_once(&primary, &secondary, "link just-t selects it too");
    assert_eq!(secondary.client().find_topic("t"), None);
}

#[test]
fn a_second_fanout_does_not_write_to_the_first_ones_mirror() {
    let (primary, topic) = primary_with_topic();
    let first = fanout(primary.address(), "t").replace("'hq'", "'a'").replace("'all'", "'first'");
    let mut secondary = Server::start(&first);
    wait_for_copy(&primary, &secondary, &topic, 0);
    secondary.terminate();
    secondary.set_config(&(first + &fanout(primary.address(), "*")));
    secondary.resume();

    wait_for_topics(&secondary, "conflict", 1.0);
    check_reported_once(&primary, &secondary, "it is a mirror of link first");
    primary.client().append(&topic, 0, &Batch::of(&["once"]));
    wait_for_copy(&primary, &secondary, &topic, 0);
}

#[test]
fn a_chain_keeps_the_origin_so_a_cycle_copies_nothing_back() {
    let (mut first, topic) = primary_with_topic();
    let second = secondary_of(&first, "*");
    let third = secondary_of(&second, "*");
    wait_for_copy(&first, &third, &topic, 0);
    let theirs = third.client().create_topic("theirs", 1, &[]);
    first.client().ask(&requests::delete_topics(&["t"], 6));

    first.terminate();
    first.set_config(&fanout(third.address(), "*"));
    first.resume();

    wait_for_copy(&third, &first, &theirs, 0);
    wait_for_topics(&first, "mirroring", 1.0);
    assert_eq!(first.client().find_topic("t"), None);
}

#[test]
fn a_diverged_mirror_stays_stopped_after_a_restart() {
    let (mut primary, topic) = primary_with_topic();
    let (data, backup) = (primary.data_dir(), primary.data_dir().with_extension("backup"));
    primary.terminate();
    assert!(Command::new("cp").arg("-R").args([&data, &backup]).status().unwrap().success());
    primary.resume();
    primary.client().append(&topic, 0, &Batch::of(&["lost"]));
    let mut secondary = secondary_of(&primary, "*");
    let mirror = wait_for_copy(&primary, &secondary, &topic, 0);

    // The restored primary takes the same epoch again, so soon nothing shows that it differs.
    primary.terminate();
    std::fs::remove_dir_all(&data).unwrap();
    std::fs::rename(&backup, &data).unwrap();
    primary.resume();
    secondary.wait_for_log("has lost records");
    secondary.kill();
    for value in ["new", "newer"] {
        primary.client().append(&topic, 0, &Batch::of(&[value]));
    }
    secondary.resume();
    wait_for_topics(&secondary, "diverged", 1.0);
    assert_eq!(secondary.client().offset_at(&mirror, 0, LATEST), 2);
}

#[test]
fn reset_asks_first_and_sets_a_diverged_mirror_aside() {
    let (primary, topic) = primary_with_topic();
    let secondary = secondary_of(&primary, "*");
    wait_for_copy(&primary, &secondary, &topic, 0);
    assert_eq!(link(&secondary, "reset all").unwrap(), "No topic has diverged.\n");
    primary.client().ask(&requests::delete_topics(&["t"], 6));
    primary.client().create_topic("t", 1, &[]);
    write(&primary, "t", &["anew"]);
    wait_for_topics(&secondary, "diverged", 1.0);
    check_refused(&secondary, "verify all", "DIFFERENT: t: the primary's topic has another origin");
    check_refused(&secondary, "promote all", "another origin");

    check_refused(&secondary, "reset all", "give --yes");
    assert_eq!(values(&secondary, "t"), [(0, "first".into())]);
    let reset = link_json(&secondary, "reset all --yes");
    wait_for_same(&primary, &secondary, "t");
    let aside = reset["topics"][0]["set_aside_as"].as_str().unwrap();
    assert_eq!(values(&secondary, aside), [(0, "first".into())]);
    assert!(link(&secondary, "status").unwrap().contains(aside));
}

#[test]
fn verify_finds_a_batch_that_differs_though_both_sides_end_alike() {
    let (mut primary, topic) = primary_with_topic();
    write(&primary, "t", &["last"]);
    let secondary = secondary_of(&primary, "*");
    wait_for_copy(&primary, &secondary, &topic, 0);
    assert_eq!(link_json(&secondary, "verify all")["batches"], 2);

    primary.terminate();
    let file = &primary.files_of("t", 0, "log")[0];
    let (mut log, first) = (std::fs::read(file).unwrap(), Batch::of(&["first"]).encode().len());
    let value = log.windows(5).position(|it| it == b"first").unwrap();
    log[value] = b'F';
    let end = value + "first".len() + 1;
    crate::support::batch::repair_crc(&mut log[end - first..end]);
    std::fs::write(file, log).unwrap();
    primary.resume();
    check_refused(&secondary, "verify all", "DIFFERENT: t-0: the batches differ at offset 0");
}

#[test]
fn delete_when_lost_spares_a_mirror_that_has_diverged() {
    let (mut primary, topic) = primary_with_topic();
    let keys = "delete_when_lost = true\nreconnect_timeout = '0s'";
    let secondary = Server::start(&fanout_with(primary.address(), "*", keys, ""));
    primary.client().create_topic("u", 1, &[]);
    wait_for_copy(&primary, &secondary, &topic, 0);
    primary.client().ask(&requests::delete_topics(&["t"], 6));
    primary.client().create_topic("t", 1, &[]);
    wait_for_topics(&secondary, "diverged", 1.0);
    wait_for_topics(&secondary, "mirroring", 1.0);
    primary.kill();
    wait_until("the other's deletion", || secondary.client().find_topic("u").is_none());
    assert_eq!(values(&secondary, "t"), [(0, "first".into())]);
}
