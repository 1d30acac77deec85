//! `log repair`.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use indicatif::HumanBytes;
use serde::Serialize;

use super::verify::{Damage, Report};
use super::{Selection, key_of};
use crate::cli::output::{self, confirm, lines, paragraphs};
use crate::disk::OsDisk;
use crate::log::LogName;
use crate::server::Stopped;

const HAS_REPLICAS: &str = "This instance is part of a site. Go on only if no other has a sound \
                            replica, for this one would not get these records back from it.";

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("cure").required(true).multiple(true))]
pub struct Flags {
    /// Take the damaged bytes from this backup of the data directory; later records stay
    #[arg(long, value_name = "BACKUP", group = "cure")]
    from: Option<PathBuf>,
    /// Drop the batches that are still damaged; the others keep their offsets
    #[arg(long, group = "cure")]
    give_up: bool,
    /// Do not ask first
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    selection: Selection,
}

#[derive(Serialize)]
struct Repaired {
    bytes_from_backup: Option<u64>,
    given_up: Vec<Damage>,
    /// As things stand afterwards.
    #[serde(flatten)]
    report: Report,
}

pub fn run(Flags { from, give_up, yes, selection }: &Flags) -> anyhow::Result<()> {
    let dir = selection.open()?;
    ensure!(
        dir.path
            .join("checkpoint")
            .metadata()
            .map_or(true, |it| it.uid() == rustix::process::geteuid().as_raw()),
        "{} is another user's, who could not use the files that a repair makes; run it as that user",
        dir.path.display()
    );
    let is_itself =
        from.as_ref().is_some_and(|it| it.canonicalize().ok() == dir.path.canonicalize().ok());
    ensure!(!is_itself, "--from names the data directory itself; name a backup of it");
    let backup = from.as_deref().map(Stopped::open).transpose()?;
    let survey = || Report::of(&dir.draft()?, selection);
    let mut done = Repaired { bytes_from_backup: None, given_up: Vec::new(), report: survey()? };
    if let Some(backup) = backup.filter(|_| !done.report.damage.is_empty()) {
        let draft = dir.draft()?;
        let mend = |name: LogName| {
            let (topic, partition) = key_of(&name);
            draft.log(name).mend(&backup.path, &OsDisk)?.with_context(|| {
                format!(
                    "the backup holds other records of {topic}-{partition} at the same offsets, as \
                     one from before a restore does; none were taken, so name another backup"
                )
            })
        };
        done.bytes_from_backup =
            Some(logs_of(&done.report.damage).map(mend).sum::<Result<_, _>>()?);
        done.report = survey()?;
    }
    if *give_up {
        done.given_up = done.report.damage.extract_if(.., |it| it.offsets.is_some()).collect();
    }
    if !done.given_up.is_empty() {
        let caution = if dir.may_have_replicas() { HAS_REPLICAS } else { "" };
        let plan = paragraphs([lines(done.given_up.iter().map(Damage::show)), caution.into()]);
        confirm(&plan, "give these records up", *yes)?;
        drop_batches(&dir, &done.given_up)?;
        done.report = survey()?;
    }
    output::print(&done, selection.json, Repaired::show)?;
    let cure = match done.report.damage.iter().any(|it| it.offsets.is_some()) {
        true => "try another backup, or keep the rest with --give-up",
        false => "restore the whole directory, or move every file out of the partition's",
    };
    done.report.check(&dir, cure)
}

fn logs_of(damage: &[Damage]) -> impl Iterator<Item = LogName> {
    damage.chunk_by(|a, b| a.log == b.log).map(|run| run[0].log.clone())
}

fn drop_batches(dir: &Stopped, damage: &[Damage]) -> anyhow::Result<()> {
    let draft = dir.draft()?;
    logs_of(damage).try_for_each(|name| draft.log(name).pad(&OsDisk))?;
    let store = dir.recover()?;
    logs_of(damage).try_for_each(|name| store.log(name).give_up_damage())?;
    Ok(store.close()?)
}

impl Repaired {
    fn show(&self) -> String {
        let mended = self.bytes_from_backup.map(|bytes| match bytes {
            0 => "The backup has none of the damaged batches; it may be older, or another site's."
                .into(),
            _ => format!("Took {} from the backup.", HumanBytes(bytes)),
        });
        let given_up = self.given_up.iter().map(|it| format!("Gave up {}", it.show()));
        let kept = "The files that held them are kept as *.damaged; remove those when they are not wanted.";
        let kept = (!self.given_up.is_empty()).then(|| kept.to_owned());
        paragraphs([lines(mended.into_iter().chain(given_up).chain(kept)), self.report.show()])
    }
}
