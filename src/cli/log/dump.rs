//! `log dump`. It shows what is stored, so uncommitted and aborted records too.

use std::io::Write;
use std::ops::ControlFlow;

use anyhow::ensure;
use serde::Serialize;

use super::verify::Damage;
use super::{Selection, key_of};
use crate::cli::output::{count, plain, write_out};
use crate::cli::topic::shown::{self, Printer};
use crate::log::Met;
use crate::protocol::{Batch, MAX_INFLATED, Marker};
use crate::types::{LeaderEpoch, Offset, ProducerId};

const PRINT_BYTES: usize = 64 << 10;

#[derive(clap::Args)]
pub struct Flags {
    /// Begin at this offset
    #[arg(long, value_name = "OFFSET", default_value_t = 0)]
    from: i64,
    /// Print each record's partition, offset, time, headers, key and value, in place of the batches
    #[arg(long)]
    records: bool,
    #[command(flatten)]
    selection: Selection,
}

#[derive(Serialize)]
struct Shown<'a> {
    topic: &'a str,
    partition: i32,
    offsets: [Offset; 2],
    records: i32,
    bytes: usize,
    codec: String,
    epoch: Option<LeaderEpoch>,
    max_timestamp: i64,
    producer: Option<Producer>,
    /// `commit` or `abort`.
    marker: Option<&'static str>,
}

#[derive(Serialize)]
struct Producer {
    id: ProducerId,
    epoch: i16,
    sequence: i32,
    transactional: bool,
}

pub fn run(flags: &Flags) -> anyhow::Result<()> {
    let dir = flags.selection.open()?;
    let (store, fields) = (dir.draft()?, shown::Flags::all());
    let mut printer = Printer::new(&fields, flags.selection.json);
    let (mut damaged, mut is_read) = (0, Ok(true));
    for name in flags.selection.names(&store)? {
        let key = key_of(&name);
        store.log(name.clone()).survey(Offset(flags.from), |met| {
            is_read = match met {
                Met::Batch(batch) => flags.print(&key, batch, &mut printer),
                Met::Flaw(flaw) => {
                    damaged += 1;
                    let is_read = write_out(&std::mem::take(&mut printer.out));
                    eprintln!("warning: {}", plain(&Damage::new(&name, flaw).show()));
                    is_read
                }
            };
            if let Ok(true) = is_read { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        if !matches!(is_read, Ok(true)) {
            return is_read.map(drop);
        }
    }
    write_out(&printer.out)?;
    ensure!(damaged == 0, "left out the damage in {}; see `log repair`", count(damaged, "place"));
    Ok(())
}

impl Flags {
    /// Says whether anyone still reads.
    fn print(
        &self,
        key: &(String, i32),
        batch: &Batch,
        printer: &mut Printer,
    ) -> anyhow::Result<bool> {
        if batch.header.end_offset().0 <= self.from || self.records && batch.header.is_control() {
            return Ok(true);
        } else if self.records {
            for record in batch.records(&mut Vec::new(), MAX_INFLATED)? {
                Some(record?)
                    .filter(|it| it.offset.0 >= self.from)
                    .iter()
                    .try_for_each(|it| printer.push(key, it))?;
            }
        } else {
            let shown = Shown::new(key, batch)?;
            let line =
                if self.selection.json { serde_json::to_string(&shown)? } else { shown.text() };
            writeln!(printer.out, "{}", plain(&line))?;
        }
        Ok(printer.out.len() < PRINT_BYTES || write_out(&std::mem::take(&mut printer.out))?)
    }
}

impl<'a> Shown<'a> {
    fn new((topic, partition): &'a (String, i32), batch: &Batch) -> anyhow::Result<Self> {
        let header = &batch.header;
        Ok(Self {
            topic,
            partition: *partition,
            offsets: [header.base_offset(), header.end_offset() + -1],
            records: header.record_count(),
            bytes: header.size(),
            codec: format!("{:?}", header.codec()?).to_lowercase(),
            epoch: header.leader_epoch(),
            max_timestamp: header.max_timestamp().0,
            producer: header.producer().map(|it| Producer {
                id: it.id,
                epoch: it.epoch,
                sequence: it.first_sequence,
                transactional: header.is_transactional(),
            }),
            marker: batch.marker().map(|it| if it == Marker::Commit { "commit" } else { "abort" }),
        })
    }

    fn text(&self) -> String {
        let Self { topic, partition, offsets: [first, last], bytes, codec, .. } = self;
        let what =
            self.marker.map_or(count(self.records as usize, "record"), |it| format!("{it} marker"));
        let parts = [
            Some(format!("{topic}-{partition} {first} to {last}: {what} in {bytes} bytes")),
            (codec != "none").then(|| codec.clone()),
            Some(shown::time(self.max_timestamp)),
            self.epoch.map(|it| format!("epoch {it}")),
            self.producer
                .as_ref()
                .map(|Producer { id, epoch, .. }| format!("producer {id} in its epoch {epoch}")),
            self.producer
                .as_ref()
                .filter(|it| it.sequence >= 0)
                .map(|it| format!("sequence {}", it.sequence)),
            self.producer.as_ref().filter(|it| it.transactional).map(|_| "transactional".into()),
        ];
        Vec::from_iter(parts.into_iter().flatten()).join(", ")
    }
}
