//! Makes the batch that carries a partition's next committed records to the target.
//!
//! Each record gains this site's id in a header, which is what keeps it from going round in a
//! circle. So batches are built anew, with the compression that they had.

use std::ops::{ControlFlow, Range};

use super::bookmark::fingerprint;
use crate::metadata::Topic;
use crate::partition::{Partition, PartitionError};
use crate::protocol::{Batch, BatchBuilder, BatchError, Built, MAX_INFLATED, Record};
use crate::types::{ClusterId, Codec, Offset, PartitionIndex};

/// Its value is the cluster ids of the sites that a record has passed, in order, with commas.
const PATH: &[u8] = b"sluicegate.path";

/// The most bytes that one parcel is read from, if little of them is to be sent.
const EFFORT: usize = 16 << 20;

/// It bounds the memory that a batch takes before it is compressed.
const BEST_RATIO: f64 = 1.0 / 16.0;

pub struct Terms {
    pub here: ClusterId,
    pub target: ClusterId,
    pub include_mirrors: bool,
    pub max_hops: usize,
}

pub struct Parcel {
    /// None if nothing before `next` is to be sent.
    pub batch: Option<Built>,
    /// The offset of its first record.
    pub first: Offset,
    /// The offset and the fingerprint of its last.
    pub last: (Offset, u32),
    pub next: Offset,
    /// Its bytes, if each record compressed as well as the batch that it came from.
    pub estimate: usize,
    pub tally: Tally,
}

impl Parcel {
    pub fn bytes(&self) -> usize {
        self.batch.as_ref().map_or(0, |it| it.batch().body.len())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub sent: u64,
    /// They have passed the target.
    pub circled: u64,
    pub too_far: u64,
}

impl Tally {
    pub fn plus(self, other: Self) -> Self {
        Self {
            sent: self.sent + other.sent,
            circled: self.circled + other.circled,
            too_far: self.too_far + other.too_far,
        }
    }
}

pub enum PackError {
    Partition(PartitionError),
    /// The batch that ends here cannot be read. Only a mirror can hold such a one.
    Batch(BatchError, Offset),
}

struct Packer<'a> {
    terms: &'a Terms,
    from: Offset,
    limit: usize,
    size: usize,
    builder: Option<(BatchBuilder, Offset)>,
    codec: Codec,
    last: (Offset, u32),
    tally: Tally,
    path: Vec<u8>,
    headers: Vec<u8>,
}

/// Makes a batch of about `limit` bytes at most, or of one record. Blocks.
pub fn pack(
    partition: &Partition,
    range: Range<Offset>,
    limit: usize,
    terms: &Terms,
    scratch: &mut Vec<u8>,
) -> Result<Parcel, PackError> {
    let mut aim = limit;
    loop {
        let parcel = pack_by_estimate(partition, range.clone(), aim, terms, scratch)?;
        // A part of a batch may compress far worse than the whole, and be too much for the line.
        if parcel.tally.sent < 2 || parcel.bytes() <= limit + limit / 2 {
            return Ok(parcel);
        }
        aim = parcel.estimate * limit / parcel.bytes();
    }
}

fn pack_by_estimate(
    partition: &Partition,
    range: Range<Offset>,
    limit: usize,
    terms: &Terms,
    scratch: &mut Vec<u8>,
) -> Result<Parcel, PackError> {
    let (topic, mut packer, mut fault) =
        (partition.topic(), Packer::new(terms, range.start, limit), None);
    let next = partition.read_committed(range, EFFORT, |batch| {
        let base = batch.header.base_offset();
        let Some(via) = terms.mirrored_via(&topic, partition.index(), base) else {
            return ControlFlow::Continue(());
        };
        packer.take(batch, &via, scratch).unwrap_or_else(|error| {
            fault = Some(PackError::Batch(error, batch.header.end_offset()));
            ControlFlow::Break(packer.from.max(base))
        })
    });
    match (fault, packer.finish(next.map_err(PackError::Partition)?)) {
        (Some(fault), Parcel { batch: None, .. }) => Err(fault),
        (_, parcel) => Ok(parcel),
    }
}

impl Terms {
    /// The sites from which links have brought a batch here. None if that keeps it from being sent.
    fn mirrored_via<'a>(
        &self,
        topic: &'a Topic,
        index: PartitionIndex,
        at: Offset,
    ) -> Option<Vec<&'a ClusterId>> {
        let Some(lineage) = &topic.lineage else { return Some(Vec::new()) };
        let (writer, primary) =
            (lineage.writer_of(index, at), topic.mirror().map(|it| &it.primary.cluster));
        let via =
            Vec::from_iter([writer].into_iter().filter(|it| **it != self.here).chain(primary));
        (via.is_empty() || self.include_mirrors && lineage.origin.cluster != self.target)
            .then_some(via)
    }
}

impl<'a> Packer<'a> {
    fn new(terms: &'a Terms, from: Offset, limit: usize) -> Self {
        let (builder, last, tally, path, headers) = Default::default();
        Self {
            terms,
            from,
            limit,
            size: 0,
            builder,
            codec: Codec::None,
            last,
            tally,
            path,
            headers,
        }
    }

    /// Breaks at the first record that does not fit.
    fn take(
        &mut self,
        batch: &Batch,
        via: &[&ClusterId],
        scratch: &mut Vec<u8>,
    ) -> Result<ControlFlow<Offset>, BatchError> {
        let (codec, from, mut last) = (batch.header.codec()?, self.from, None);
        // A batch that is split has to be decompressed twice.
        if self.builder.is_some() && self.size + batch.body.len() > self.limit {
            return Ok(ControlFlow::Break(batch.header.base_offset().max(from)));
        }
        let mut records = batch.records(scratch, MAX_INFLATED)?;
        let ratio = (batch.body.len() as f64 / records.bytes_left() as f64).clamp(BEST_RATIO, 1.0);
        let outcome = loop {
            let record = match records.next() {
                Some(Ok(record)) if record.offset < from => continue,
                Some(Ok(record)) => record,
                end => break end.transpose().map(|_| ControlFlow::Continue(())),
            };
            match self.extend_path(&record, via) {
                Err(Barred::Circle) => self.tally.circled += 1,
                Err(Barred::TooFar) => self.tally.too_far += 1,
                Ok(()) if self.push(record, ratio) => last = Some(record),
                Ok(()) => break Ok(ControlFlow::Break(record.offset)),
            }
            self.from = record.offset + 1;
        };
        if let Some(record) = last {
            self.last = (record.offset, fingerprint(&record));
            self.codec = if self.codec == Codec::None { codec } else { self.codec };
        }
        outcome
    }

    /// Leaves in `path` the header that the record is to have.
    fn extend_path(&mut self, record: &Record, via: &[&ClusterId]) -> Result<(), Barred> {
        let (Terms { here, target, max_hops, .. }, path) = (self.terms, &mut self.path);
        let passed =
            record.headers().filter(|(key, _)| *key == PATH).last().and_then(|(_, value)| value);
        let passed = passed.into_iter().flat_map(|it| it.split(|byte| *byte == b','));
        let others = passed.chain(via.iter().map(|it| it.0.as_bytes()));
        let mut hops = 0;
        path.clear();
        for site in others.filter(|it| !it.is_empty() && *it != here.0.as_bytes()) {
            if site == target.0.as_bytes() {
                return Err(Barred::Circle);
            } else if hops < *max_hops && !path.split(|byte| *byte == b',').any(|it| it == site) {
                path.extend_from_slice(site);
                path.push(b',');
                hops += 1;
            }
        }
        path.extend_from_slice(here.0.as_bytes());
        if hops < *max_hops { Ok(()) } else { Err(Barred::TooFar) }
    }

    /// Says whether it fitted.
    fn push(&mut self, record: Record, ratio: f64) -> bool {
        let own = record.headers().filter(|(key, _)| *key != PATH);
        let record =
            record.with_headers(own.chain([(PATH, Some(&self.path[..]))]), &mut self.headers);
        let size = self.size + (record.size_bound() as f64 * ratio) as usize;
        if self.builder.is_some() && size > self.limit {
            return false;
        }
        self.size = size;
        let (builder, _) = self
            .builder
            .get_or_insert_with(|| (BatchBuilder::new(record.timestamp), record.offset));
        builder.push_renumbered(record);
        self.tally.sent += 1;
        true
    }

    fn finish(self, next: Offset) -> Parcel {
        let first = self.builder.as_ref().map_or(next, |(_, first)| *first);
        let batch = self.builder.map(|(builder, _)| builder.finish(self.codec));
        Parcel { batch, first, last: self.last, next, estimate: self.size, tally: self.tally }
    }
}

enum Barred {
    Circle,
    TooFar,
}
