//! Clients that remember, across crashes, what they were promised.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::wire::{Outcome, Stored, Wire};
use crate::protocol::{BatchBuilder, Built, Producer};
use crate::types::{Codec, ProducerId, Timestamp};

/// The records' times are from 1970.
const KEEP: (&str, &str) = ("retention.ms", "-1");

/// Each client makes this many requests, unless the power goes first.
const STEPS: usize = 60;

pub struct Clients {
    writers: [Writer; 3],
    committers: [Committer; 2],
    churner: Churner,
}

impl Clients {
    pub fn new(rng: &mut Rng) -> Self {
        let kinds = [Kind::Plain, Kind::Trimmed, Kind::Compacted];
        let writers = kinds.map(|kind| Writer::new(kind, rng.fork()));
        // These two hash alike, so one appends to their partition while the other's sync is under way.
        let committers = ["Aa", "BB"].map(|group| Committer { group, acknowledged: 0 });
        Self { writers, committers, churner: Churner::default() }
    }

    pub async fn work(&mut self, port: u16) -> Outcome<()> {
        let [a, b, c] = &mut self.writers;
        let ([d, e], f) = (&mut self.committers, &mut self.churner);
        let writing = async { tokio::try_join!(a.work(port), b.work(port), c.work(port)) };
        tokio::try_join!(writing, d.work(port), e.work(port), f.work(port)).map(drop)
    }

    /// Checks every promise made so far.
    pub async fn verify(&mut self, port: u16) -> Outcome<()> {
        let wire = &mut Wire::connect(port).await?;
        for writer in &mut self.writers {
            writer.verify(wire).await?;
        }
        for committer in &mut self.committers {
            committer.verify(wire).await?;
        }
        self.churner.verify(wire).await
    }

    pub fn acknowledged(&self) -> usize {
        self.writers.iter().map(|it| it.acknowledged.len()).sum::<usize>()
            + self.committers.iter().map(|it| it.acknowledged as usize).sum::<usize>()
    }

    pub fn in_doubt(&self) -> usize {
        self.writers.iter().filter(|writer| writer.in_doubt.is_some()).count()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Plain,
    /// Its oldest records are deleted now and then.
    Trimmed,
    Compacted,
}

/// An idempotent producer with a topic to itself. It retries what a crash cut off.
struct Writer {
    kind: Kind,
    topic: String,
    rng: Rng,
    created: bool,
    acknowledged: Vec<Stored>,
    in_doubt: Option<Stored>,
    /// The start that was acknowledged, and the one that was asked for.
    start: (i64, i64),
}

impl Writer {
    fn new(kind: Kind, rng: Rng) -> Self {
        let topic = format!("{kind:?}");
        Self {
            kind,
            topic,
            rng,
            created: false,
            acknowledged: Vec::new(),
            in_doubt: None,
            start: (0, 0),
        }
    }

    async fn work(&mut self, port: u16) -> Outcome<()> {
        let wire = &mut Wire::connect(port).await?;
        for _ in 0..STEPS {
            // Most go through the journal, and the large ones through a sync of their own.
            let size = if self.rng.u8(..25) == 0 {
                self.rng.usize(130_000..200_000)
            } else {
                self.rng.usize(1..3000)
            };
            let (offset, key) = (self.acknowledged.len() as i64, vec![self.rng.u8(..10)]);
            self.in_doubt = Some((offset, key, vec![self.rng.u8(1..); size]));
            self.send(wire).await?;
            if self.kind == Kind::Trimmed && self.rng.u8(..10) == 0 {
                self.start.1 = self.rng.i64(self.start.1..=offset + 1);
                wire.delete_records(&self.topic, self.start.1).await?;
                self.start.0 = self.start.1;
            }
        }
        Ok(())
    }

    async fn send(&mut self, wire: &mut Wire) -> Outcome<()> {
        let Some((offset, key, value)) = &self.in_doubt else { return Ok(()) };
        let stored_at = wire.produce(&self.topic, &batch(*offset, key, value)).await?;
        assert_eq!(stored_at, *offset, "{} lost or repeated a record", self.topic);
        self.acknowledged.extend(self.in_doubt.take());
        Ok(())
    }

    async fn verify(&mut self, wire: &mut Wire) -> Outcome<()> {
        let policy = if self.kind == Kind::Compacted { "compact" } else { "delete" };
        let configs = [("segment.ms", "5"), KEEP, ("cleanup.policy", policy)];
        let existed = wire.create(&self.topic, &configs).await?;
        assert!(existed || !self.created, "{} is gone", self.topic);
        self.created = true;
        self.send(wire).await?;

        let (start, stored) = wire.read_all(&self.topic).await?;
        assert!(
            (self.start.0..=self.start.1).contains(&start),
            "the start is {start}, not {:?}",
            self.start
        );
        self.start = (start, start);
        let written = &self.acknowledged[start as usize..];
        if self.kind == Kind::Compacted {
            assert!(stored.is_sorted_by(|a, b| a.0 < b.0));
            assert!(stored.iter().all(|record| *record == written[record.0 as usize]));
            assert_eq!(latest_offsets(&stored), latest_offsets(written));
        } else {
            assert!(
                stored == written,
                "{} holds {} records of {}",
                self.topic,
                stored.len(),
                written.len()
            );
        }
        Ok(())
    }
}

fn latest_offsets(records: &[Stored]) -> BTreeMap<&[u8], i64> {
    records.iter().map(|(offset, key, _)| (&key[..], *offset)).collect()
}

/// One record a batch, so the sequence number is the offset. So is the time, which rolls segments.
fn batch(offset: i64, key: &[u8], value: &[u8]) -> Built {
    let producer = Producer { id: ProducerId(1), epoch: 0, first_sequence: offset as i32 };
    let mut builder = BatchBuilder::new(Timestamp(offset)).by(producer);
    builder.push(Some(key), Some(value));
    builder.finish(Codec::None)
}

/// Commits 1, 2, 3 and so on.
struct Committer {
    group: &'static str,
    acknowledged: i64,
}

impl Committer {
    async fn work(&mut self, port: u16) -> Outcome<()> {
        let wire = &mut Wire::connect(port).await?;
        for _ in 0..STEPS {
            wire.commit(self.group, "Plain", self.acknowledged + 1).await?;
            self.acknowledged += 1;
        }
        Ok(())
    }

    async fn verify(&mut self, wire: &mut Wire) -> Outcome<()> {
        let found = wire.committed(self.group, "Plain").await?.max(0);
        assert!(
            [0, 1].contains(&(found - self.acknowledged)),
            "{found} is committed, not {}",
            self.acknowledged
        );
        self.acknowledged = found;
        Ok(())
    }
}

/// Makes a topic, writes one record to it and deletes it, again and again.
#[derive(Default)]
struct Churner {
    round: u8,
    /// Whether this round's record was acknowledged, and its deletion not yet asked for.
    holds_record: bool,
}

impl Churner {
    async fn work(&mut self, port: u16) -> Outcome<()> {
        let wire = &mut Wire::connect(port).await?;
        for _ in 0..STEPS / 20 {
            self.holds_record = false;
            wire.delete("churn").await?;
            self.round += 1;
            wire.create("churn", &[KEEP]).await?;
            assert_eq!(wire.produce("churn", &batch(0, b"k", &[self.round])).await?, 0);
            self.holds_record = true;
        }
        Ok(())
    }

    async fn verify(&mut self, wire: &mut Wire) -> Outcome<()> {
        wire.create("churn", &[KEEP]).await?;
        let (_, stored) = wire.read_all("churn").await?;
        let this_round = [(0, b"k".to_vec(), vec![self.round])];
        assert!(stored == this_round || stored.is_empty() && !self.holds_record);
        Ok(())
    }
}
