//! What follows the primary.

use std::collections::BTreeMap;

use super::*;

#[test]
fn selected_topics_are_copied_batch_for_batch_and_take_no_writes() {
    let (primary, _) = primary_with_topic();
    let mut client = primary.client();
    let old = client.create_topic("prices.old", 1, &[]);
    for codec in Codec::ALL {
        client.append(&old, 0, &Batch::of(&["a", "b"]).compressed(codec));
    }
    let secondary = secondary_of(&primary, "prices.*, absent");
    let mirror = wait_for_copy(&primary, &secondary, &old, 0);

    let new = client.create_topic("prices.new", 1, &[]);
    wait_for_copy(&primary, &secondary, &new, 0);
    client.ask(&requests::create_partitions("prices.new", 3));
    client.append(&new, 2, &Batch::of(&["c"]).idempotent(7, 0, 0));
    wait_for_copy(&primary, &secondary, &new, 2);

    assert_ne!(mirror.id, old.id);
    assert_eq!(secondary.client().find_topic("t"), None);
    assert_eq!(client.find_topic("absent"), None);
    let refusal = secondary.client().produce(&mirror, 0, Batch::of(&["x"]).encode());
    assert!(!ResponseError::try_from_code(refusal.error_code).unwrap().is_retriable());
    wait_for_topics(&secondary, "mirroring", 2.0);
    assert!(secondary.metric(r#"sluicegate_link_bytes_total{link="all"}"#) > 7.0 * 61.0);
}

#[test]
fn a_mirror_resumes_after_either_side_is_killed_and_is_readable_meanwhile() {
    let (mut primary, topic) = primary_with_topic();
    let mut secondary = secondary_of(&primary, "*");
    let mirror = wait_for_copy(&primary, &secondary, &topic, 0);

    for _ in 0..3 {
        primary.kill();
        wait_for_state(&secondary, "lost");
        assert!(!secondary.client().read_records(&mirror, 0).is_empty());
        primary.resume();
        primary.client().append(&topic, 0, &Batch::of(&["after the primary's restart"]));
        wait_for_copy(&primary, &secondary, &topic, 0);
    }
    let owner = secondary.client().ask(&requests::metadata(&["t"])).topics.remove(0).partitions;
    let last = secondary.client().read_batches(&mirror, 0).pop().unwrap();
    assert!(last.leader_epoch >= 3 && owner[0].leader_epoch >= last.leader_epoch);

    secondary.kill();
    primary.client().append(&topic, 0, &Batch::of(&["while the secondary was down"]));
    secondary.resume();
    wait_for_copy(&primary, &secondary, &topic, 0);
    wait_for_state(&secondary, "live");
}

#[test]
fn among_more_topics_than_a_poll_describes_each_gets_its_turn() {
    let primary = Server::start("");
    let (mut there, names) = (primary.client(), Vec::from_iter((0..120).map(|n| format!("t{n}"))));
    there.ask(&requests::create_topics(names.iter().map(|it| requests::new_topic(it, 1, &[]))));
    let secondary = secondary_of(&primary, "*");
    wait_for_topics(&secondary, "mirroring", 120.0);
    let change = [(SET, "retention.bytes", Some("7"))];
    names
        .iter()
        .for_each(|it| drop(there.ask(&requests::incremental_alter_configs(TOPIC, it, &change))));
    let mut here = secondary.client();
    for name in &names {
        wait_until("the new config", || {
            let described =
                here.ask(&requests::describe_configs(TOPIC, name, &["retention.bytes"]));
            described.results[0].configs[0].value.as_deref() == Some("7")
        });
    }
}

#[test]
fn configs_follow_the_primary_with_its_site_defaults() {
    let primary = Server::start("topics.config = { 'retention.ms' = '-1' }");
    let topic = primary.client().create_topic("t", 1, &[("max.message.bytes", "9000000")]);
    primary.client().append(&topic, 0, &Batch::filled(8_000_000));
    let own_defaults = "topics.config = { 'cleanup.policy' = 'compact' }\n";
    let secondary = Server::start(&(own_defaults.to_owned() + &fanout(primary.address(), "*")));
    wait_for_copy(&primary, &secondary, &topic, 0);
    assert_eq!(config_of(&secondary, "t", "retention.ms"), "-1");
    assert_eq!(config_of(&secondary, "t", "cleanup.policy"), "delete");

    let change = [(SET, "retention.bytes", Some("123456789"))];
    primary.client().ask(&requests::incremental_alter_configs(TOPIC, "t", &change));
    wait_until("the change", || config_of(&secondary, "t", "retention.bytes") == "123456789");
}

#[test]
fn a_mirror_keeps_what_the_primary_keeps_whatever_its_own_cleanup_would_drop() {
    let primary = Server::start("storage.cleanup_interval = '1h'");
    let topic = primary.client().create_topic("t", 1, &[("retention.ms", "1")]);
    primary.client().append(&topic, 0, &Batch::of(&["expired"]));
    let eager = "storage.cleanup_interval = '10ms'\n".to_owned();
    let secondary = Server::start(&(eager + &fanout(primary.address(), "*")));
    wait_for_copy(&primary, &secondary, &topic, 0);

    // The second drop shows that a whole round of cleanup has passed since the copy.
    let mut client = secondary.client();
    let local = client.create_topic("local", 1, &[("retention.ms", "1")]);
    for end in 1..=2 {
        client.append(&local, 0, &Batch::of(&["expired"]));
        wait_until("retention", || client.offset_at(&local, 0, EARLIEST) == end);
    }
    wait_for_copy(&primary, &secondary, &topic, 0);
}

#[test]
fn a_mirror_starts_where_the_primary_does() {
    let (primary, topic) = primary_with_topic();
    let mut client = primary.client();
    client.append(&topic, 0, &Batch::of(&["a", "b", "c"]));
    client.ask(&requests::delete_records(&topic, 0, 2));
    let secondary = secondary_of(&primary, "*");
    wait_for_copy(&primary, &secondary, &topic, 0);

    client.ask(&requests::delete_records(&topic, 0, 4));
    wait_for_copy(&primary, &secondary, &topic, 0);
    assert_eq!(secondary.metric(r#"sluicegate_link_missed_offsets_total{link="all"}"#), 0.0);
}

#[test]
fn a_mirror_that_was_overtaken_goes_on_and_says_what_it_missed() {
    // The primary's new start is inside a batch, and then at its very end.
    for (start, missed) in [(3, "1 to 2"), (5, "1 to 4")] {
        let (primary, topic) = primary_with_topic();
        let mut secondary = secondary_of(&primary, "*");
        wait_for_copy(&primary, &secondary, &topic, 0);
        secondary.terminate();
        primary.client().append(&topic, 0, &Batch::of(&["a", "b", "c", "d"]));
        primary.client().ask(&requests::delete_records(&topic, 0, start));

        secondary.resume();
        wait_for_copy(&primary, &secondary, &topic, 0);
        primary.client().append(&topic, 0, &Batch::of(&["e"]));
        wait_for_copy(&primary, &secondary, &topic, 0);

        check_reported_once(&primary, &secondary, &format!("missed offsets {missed}"));
        let counted = secondary.metric(r#"sluicegate_link_missed_offsets_total{link="all"}"#);
        assert_eq!(counted, (start - 1) as f64);
        secondary.kill();
        secondary.resume();
        wait_for_copy(&primary, &secondary, &topic, 0);
    }
}

#[test]
fn a_hub_takes_ten_primaries_under_their_prefixes() {
    let primaries = [(); 10].map(|()| primary_with_topic());
    let mut config = String::new();
    for (n, (primary, topic)) in primaries.iter().enumerate() {
        for codec in Codec::ALL {
            primary.client().append(topic, 0, &Batch::of(&[&n.to_string()]).compressed(codec));
        }
        let edge = fanout_with(primary.address(), "*", "", &format!("prefix = 'edge{n}.'\n"));
        config += &edge.replace("'hq'", &format!("'edge{n}'")).replace("'all'", &format!("'l{n}'"));
    }
    let hub = Server::start(&config);
    for (n, (primary, topic)) in primaries.iter().enumerate() {
        let mirror = wait_for("a mirror", || hub.client().find_topic(&format!("edge{n}.t")));
        let expected = Ok(primary.client().read_batches(topic, 0));
        wait_until("the copy", || hub.client().try_read_batches(&mirror, 0) == expected);
    }
}

#[test]
fn a_chain_of_three_agrees_on_each_keys_last_value_and_offset() {
    const EAGER: &str = "storage.cleanup_interval = '10ms'\n";
    let first = Server::start(EAGER);
    let second = Server::start(&(EAGER.to_owned() + &fanout(first.address(), "*")));
    let third = Server::start(&(EAGER.to_owned() + &fanout(second.address(), "*")));
    let compact =
        [("cleanup.policy", "compact"), ("max.compaction.lag.ms", "1"), ("segment.ms", "1")];
    let (mut client, mut random) = (first.client(), fastrand::Rng::with_seed(3));
    let (plain, keyed) =
        (client.create_topic("plain", 1, &[]), client.create_topic("keyed", 1, &compact));
    let mut expected = BTreeMap::new();
    for n in 0..200 {
        let (key, value) = (random.usize(..10).to_string(), n.to_string());
        let batch = Batch::keyed(&[(&key, Some(&value))]);
        client.append(&plain, 0, &batch);
        expected.insert(key.into_bytes(), (client.append(&keyed, 0, &batch), value.into_bytes()));
    }
    wait_for_copy(&first, &third, &plain, 0);
    for site in [&first, &second, &third] {
        let keyed = wait_for("the topic", || site.client().find_topic("keyed"));
        wait_until("the last values", || {
            let batches = site.client().try_read_batches(&keyed, 0).unwrap_or_default();
            let records = Vec::from_iter(batches.iter().flat_map(Batch::stored_records));
            let is_compacted = records.len() < 100;
            let last = records
                .into_iter()
                .map(|it| (it.key.unwrap().to_vec(), (it.offset, it.value.unwrap().to_vec())));
            is_compacted && BTreeMap::from_iter(last) == expected
        });
    }
    assert!(link(&third, "verify all").unwrap().contains("agree with the primary."));
}

#[test]
fn a_links_own_retention_keeps_what_the_primary_drops() {
    let (primary, topic) = primary_with_topic();
    let own = "config = { 'retention.ms' = '-1' }";
    let secondary = Server::start(&fanout_with(primary.address(), "*", "", own));
    wait_for_copy(&primary, &secondary, &topic, 0);
    primary.client().ask(&requests::delete_records(&topic, 0, 1));
    write(&primary, "t", &["second"]);
    wait_until("both records", || values(&secondary, "t").len() == 2);
    assert_eq!(config_of(&secondary, "t", "retention.ms"), "-1");
    assert!(link(&secondary, "verify all --wait 60s").unwrap().contains("Batches alike: 1 ("));
}

#[test]
fn delete_with_source_deletes_the_mirror() {
    let (primary, topic) = primary_with_topic();
    let secondary =
        Server::start(&fanout_with(primary.address(), "*", "", "delete_with_source = true"));
    wait_for_copy(&primary, &secondary, &topic, 0);
    primary.client().ask(&requests::delete_topics(&["t"], 6));
    wait_until("the deletion", || secondary.client().find_topic("t").is_none());
}

#[test]
fn a_groups_offsets_follow_until_it_commits_here() {
    let (primary, topic) = primary_with_topic();
    write(&primary, "t", &["b", "c", "d"]);
    let secondary = Server::start(&fanout_with(primary.address(), "*", "", "groups = 'app.*'"));
    wait_for_copy(&primary, &secondary, &topic, 0);
    for (group, offset) in [("other", 1), ("app", 1), ("app-beyond", 9), ("app-moved", 1)] {
        commit(&primary, group, "t", offset);
    }
    wait_for_commit(&secondary, "app-moved", "t", 1);
    wait_for_commit(&secondary, "app-beyond", "t", 4);

    commit(&secondary, "app-moved", "t", 2);
    commit(&primary, "app-moved", "t", 3);
    for offset in [3, 2] {
        commit(&primary, "app", "t", offset);
        wait_for_commit(&secondary, "app", "t", offset);
    }
    assert_eq!(["app-moved", "other"].map(|it| committed(&secondary, it, "t")), [Some(2), None]);
}
