//! `site restore`: a site whose etcd is lost for good.

use std::fs;
use std::path::PathBuf;

use super::{BRISK, await_mark, copy_dir, replace_dir};
use crate::support::{Batch, Etcd, Site};

fn copy_of(site: &Site, id: i32) -> PathBuf {
    site[id].data_dir().join("site.json")
}

/// Gives the site an empty etcd, and stops its instances.
fn lose_etcd(site: &mut Site) {
    site.etcd = Etcd::start();
    for id in Vec::from_iter(site.instances.keys().copied()) {
        site[id].set_config(&site.config(id));
        if site[id].is_running() {
            site[id].kill();
        }
    }
}

fn restore(site: &Site, copies: &[PathBuf], flags: &[&str]) -> Result<String, String> {
    let config = site[1].data_dir().with_file_name("config.toml");
    let files = [&config].into_iter().chain(copies).map(|it| it.to_str().unwrap());
    site[1].run(&Vec::from_iter(
        ["site", "restore", "--config"].into_iter().chain(files).chain(flags.iter().copied()),
    ))
}

#[test]
#[ignore = "needs etcd"]
fn a_site_goes_on_with_a_new_etcd_from_the_newest_copy_and_refuses_an_older() {
    let mut site = Site::start(3, BRISK);
    let topic = site.create_on("topic", &[3, 2, 1], &[]);
    site.append(&topic, 0, &Batch::of(&["on all"]));
    site[3].terminate();
    site.await_in_sync("topic", &[1, 2]);
    site.append(&topic, 0, &Batch::of(&["not on 3"]));
    // More keys than one of etcd's transactions takes.
    (0..70).for_each(|n| drop(site.create_topic(&format!("later-{n}"), 1, &[])));
    for id in [1, 2] {
        await_mark(&site[id]);
        site[id].terminate();
    }

    lose_etcd(&mut site);
    assert!(site[1].refusal().contains("`sluicegate site restore`"));
    let stale = [copy_of(&site, 3)];
    let asked = restore(&site, &stale, &[]).unwrap_err();
    assert!(asked.contains("No file is that of instance 1, nor of instance 2"), "{asked}");
    restore(&site, &stale, &["--yes"]).unwrap();
    assert!(site[1].refusal().contains("restored to an older state"));
    let all = [1, 2, 3].map(|id| copy_of(&site, id));
    assert!(restore(&site, &all, &[]).unwrap_err().contains("etcd has a site under that name"));

    lose_etcd(&mut site);
    assert!(
        restore(&site, &all, &[]).unwrap().contains("as instance 2 last saw it, with 71 topics")
    );
    [3, 1, 2].into_iter().for_each(|id| site[id].resume());
    site.await_in_sync("topic", &[1, 2, 3]);
    site.append(&topic, 0, &Batch::of(&["after"]));
    assert_eq!(site.read_values(&topic, 0), ["on all", "not on 3", "after"]);
    assert!(site.client().find_topic("later-69").is_some());
}

#[test]
#[ignore = "needs etcd"]
fn the_directories_of_a_stopped_site_are_its_whole_backup() {
    let mut site = Site::start(2, BRISK);
    let topic = site.create_on("topic", &[1, 2], &[]);
    site.append(&topic, 0, &Batch::of(&["backed up"]));
    let backup = |site: &Site, id| site[id].data_dir().with_file_name("backup");
    for id in [1, 2] {
        site[id].terminate();
        copy_dir(&site[id].data_dir(), &backup(&site, id));
    }
    [1, 2].into_iter().for_each(|id| site[id].resume());
    site.await_in_sync("topic", &[1, 2]);
    site.append(&topic, 0, &Batch::of(&["later"]));

    lose_etcd(&mut site);
    [1, 2].into_iter().for_each(|id| replace_dir(&site[id].data_dir(), &backup(&site, id)));
    let all = [1, 2].map(|id| copy_of(&site, id));
    let newer = all[0].with_extension("newer");
    fs::write(
        &newer,
        fs::read_to_string(&all[0]).unwrap().replacen(r#""format":1"#, r#""format":2"#, 1),
    )
    .unwrap();
    assert!(restore(&site, &[newer], &[]).unwrap_err().contains("only a newer Sluicegate"));
    restore(&site, &all, &[]).unwrap();
    [1, 2].into_iter().for_each(|id| site[id].resume());
    site.await_in_sync("topic", &[1, 2]);
    assert_eq!(site.read_values(&topic, 0), ["backed up"]);
}

#[test]
#[ignore = "needs etcd"]
fn a_copy_is_current_enough_whenever_etcd_and_its_instance_die_together() {
    let mut site = Site::start(1, BRISK);
    site.create_on("topic", &[1], &[]);
    let has_topic =
        || fs::read_to_string(copy_of(&site, 1)).is_ok_and(|it| it.contains("topics/topic"));
    crate::support::wait_until("the copy to have the topic", has_topic);
    for round in 0..4 {
        site.create_topic(&format!("round-{round}"), 1, &[]);
        // The moment at which the directory has noted the most.
        await_mark(&site[1]);
        site[1].kill();
        lose_etcd(&mut site);
        restore(&site, &[site[1].data_dir()], &[]).unwrap();
        site[1].resume();
    }
    assert!(site.client().find_topic("topic").is_some());
}
