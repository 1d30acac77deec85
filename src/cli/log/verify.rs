//! `log verify`, and the report that `log repair` works from.

use std::ops::ControlFlow;

use anyhow::ensure;
use indicatif::HumanBytes;
use serde::Serialize;

use super::{Selection, key_of};
use crate::cli::output::{self, count, lines, paragraphs};
use crate::cli::progress;
use crate::log::{Flaw, LogName, LogStore, Met};
use crate::server::Stopped;
use crate::types::Offset;

#[derive(Default, Serialize)]
pub struct Report {
    partitions: usize,
    /// These three count what is sound.
    batches: u64,
    records: u64,
    bytes: u64,
    pub damage: Vec<Damage>,
}

#[derive(Serialize)]
pub struct Damage {
    #[serde(skip)]
    pub log: LogName,
    topic: String,
    partition: i32,
    /// The first and the last that cannot be read, if that is known.
    pub offsets: Option<[Offset; 2]>,
    reason: String,
}

pub fn run(selection: &Selection) -> anyhow::Result<()> {
    let dir = selection.open()?;
    dir.check_metadata()?;
    let report = Report::of(&dir.draft()?, selection)?;
    output::print(&report, selection.json, Report::show)?;
    report.check(
        &dir,
        "`log repair --from BACKUP` mends it, and `log repair --give-up` keeps the rest",
    )
}

impl Report {
    pub fn of(store: &LogStore, selection: &Selection) -> anyhow::Result<Self> {
        let names = selection.names(store)?;
        let total = names.iter().map(|name| store.log(name.clone()).expected_size()).sum();
        let bar = progress::bytes(total);
        let mut report = Self { partitions: names.len(), ..Self::default() };
        for name in names {
            store.log(name.clone()).survey(Offset(i64::MIN), |met| {
                match met {
                    Met::Batch(batch) => {
                        let (header, size) = (batch.header, batch.header.size() as u64);
                        let records = if header.is_control() { 0 } else { header.record_count() };
                        report.batches += 1;
                        report.records += records as u64;
                        report.bytes += size;
                        bar.inc(size);
                    }
                    Met::Flaw(flaw) => report.damage.push(Damage::new(&name, flaw)),
                }
                ControlFlow::Continue(())
            })?;
        }
        Ok(report)
    }

    pub fn show(&self) -> String {
        let (partitions, bytes) = (count(self.partitions, "partition"), HumanBytes(self.bytes));
        let (records, nothing) = (count(self.records as usize, "record"), self.damage.is_empty());
        let verdict = if nothing { "Nothing is damaged." } else { "That much is sound." };
        let summary = format!("Read {records} of {partitions}, in {bytes}. {verdict}");
        paragraphs([lines(self.damage.iter().map(Damage::show)), summary])
    }

    /// Fails if there is damage. `cure` is that for an only copy.
    pub fn check(&self, dir: &Stopped, cure: &str) -> anyhow::Result<()> {
        let replicas = "if the partition has a sound replica, move every file out of its \
                        directory and start the instance; if not, ";
        let replicas = if dir.may_have_replicas() { replicas } else { "" };
        let places = count(self.damage.len(), "place");
        ensure!(self.damage.is_empty(), "there is damage in {places}; {replicas}{cure}");
        Ok(())
    }
}

impl Damage {
    pub fn new(log: &LogName, Flaw { damage, offsets }: Flaw) -> Self {
        let (topic, partition) = key_of(log);
        let offsets = offsets.map(|it| [it.start, it.end + -1]);
        Self { log: log.clone(), topic, partition, offsets, reason: damage.to_string() }
    }

    pub fn show(&self) -> String {
        let Self { topic, partition, reason, .. } = self;
        let offsets = match self.offsets {
            Some([first, last]) if first == last => format!(", offset {first}"),
            Some([first, last]) if first < last => format!(", offsets {first} to {last}"),
            _ => String::new(),
        };
        format!("{topic}-{partition}{offsets}: {reason}")
    }
}
