//! `site restore`: the one `site` command that asks etcd, and no instance.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, anyhow, ensure};
use serde::Serialize;

use crate::cli::output::{confirm, count};
use crate::cli::progress::Countdown;
use crate::config::{Config, Override};
use crate::metadata::{ARCHIVE_FILE, Archive, EtcdStore, Image, Revision};
use crate::types::{ClusterId, InstanceId};

/// How long etcd may take to answer at all.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Flags {
    /// Each instance's data directory, or the site.json from it; the newest is taken
    #[arg(required = true, value_name = "FILE")]
    copies: Vec<PathBuf>,
    /// An instance's config file, whose [site] names the new etcd
    #[arg(long, value_name = "FILE", env = "SLUICEGATE_CONFIG")]
    config: PathBuf,
    /// Do not ask first, if some instance's file is not among them
    #[arg(long)]
    yes: bool,
}

#[derive(Serialize)]
pub struct Restored {
    name: String,
    cluster_id: ClusterId,
    /// The instance whose copy was taken.
    from: InstanceId,
    revision: Revision,
    topics: usize,
}

pub fn run(flags: &Flags) -> anyhow::Result<Restored> {
    let site =
        Config::load(Some(&flags.config), &Override::from_environment(env::vars_os())?)?.site;
    ensure!(site.has_etcd(), "{} has no site.etcd to restore to", flags.config.display());
    let copies: Vec<_> = flags.copies.iter().map(|it| read(it)).collect::<Result<_, _>>()?;
    let (newest, image) = copies.iter().max_by_key(|(it, _)| it.revision).context("name a file")?;
    ensure!(
        copies.iter().all(|(_, it)| it.cluster_id() == image.cluster_id()),
        "these files are of different sites; name only those of one"
    );
    let lacking =
        image.instances().keys().filter(|id| copies.iter().all(|(it, _)| it.instance != **id));
    let lacking = Vec::from_iter(lacking.map(|id| format!("instance {id}")));
    if !lacking.is_empty() {
        let plan = format!(
            "No file is that of {}. If it has seen later metadata, it will refuse to start, and \
             records that only it holds are at risk.",
            lacking.join(", nor of ")
        );
        confirm(&plan, "restore without it", flags.yes)?;
    }
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let (store, bar) = (EtcdStore::connect(&site, Revision(0))?, Countdown::of("revisions"));
        anyhow::Ok(newest.restore(&store, PATIENCE, |left| bar.show(left, "")).await?)
    })?;
    let topics = image.topics().filter(|it| !it.is_internal()).count();
    let (cluster_id, from, revision) =
        (image.cluster_id().clone(), newest.instance, newest.revision);
    Ok(Restored { name: site.name, cluster_id, from, revision, topics })
}

fn read(path: &Path) -> anyhow::Result<(Archive, Image)> {
    let file = &if path.is_dir() { path.join(ARCHIVE_FILE) } else { path.into() };
    let read = || {
        let archive: Archive = serde_json::from_slice(&fs::read(file)?)?;
        let image = archive.image()?;
        ensure!(image.site().is_some(), "it holds no site");
        Ok((archive, image))
    };
    read().map_err(|why| {
        anyhow!("cannot use {} as a data directory's site.json: {why}", file.display())
    })
}

pub fn show(Restored { name, from, topics, .. }: &Restored) -> String {
    let topics = count(*topics, "topic");
    format!(
        "etcd has site {name} as instance {from} last saw it, with {topics}. Start the instances."
    )
}
