//! Compares a mirror's batches with its source's. A header holds its batch's checksum, so each side's
//! batches are checked against their own headers, and only those are compared.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::{Place, Verified};
use crate::fanout::Fanouts;
use crate::fanout::calls::End;
use crate::fanout::cursor::{Position, agree};
use crate::fanout::fetcher::Portion;
use crate::fanout::orders::OrderError;
use crate::fanout::primary::{Edge, Fetched, Primary, Source, SourcePartition};
use crate::fanout::running::Fanout;
use crate::metadata::Topic;
use crate::protocol::{Batches, Header};
use crate::site::{Desk, Question};
use crate::types::{Address, Offset, PartitionIndex, PartitionKey, blocking};

/// How much of a mirror one question reads.
const READ_BYTES: usize = 16 << 20;

pub struct Comparer<'a> {
    fanout: &'a Fanout,
    found: &'a mut Verified,
    until: Instant,
    connections: HashMap<Address, Primary>,
    portion: Portion,
}

/// A mirror's partition, and its source.
struct Pair<'a> {
    topic: &'a Topic,
    own: &'a End,
    owner: &'a Address,
    source: SourcePartition,
}

enum Progress {
    To(Offset),
    Done,
    /// Nothing more is compared of the partition.
    Differs(String),
}

impl<'a> Comparer<'a> {
    pub fn new(fanout: &'a Fanout, found: &'a mut Verified, until: Instant) -> Self {
        Self { fanout, found, until, connections: HashMap::new(), portion: Portion::default() }
    }

    /// Gives where it has come to, if its time is up.
    pub async fn compare(
        &mut self,
        topic: &Topic,
        source: &Source,
        from: Option<&Place>,
    ) -> Result<Option<Place>, OrderError> {
        let ends = self.fanout.site.ends([topic.id].into()).await;
        let count = topic.partitions.len().min(source.owners.len()) as i32;
        for index in (from.map_or(0, |it| it.partition.0)..count).map(PartitionIndex) {
            let own = ends.get(&PartitionKey { topic: topic.id, index });
            let Some((own, (owner, source))) = own.zip(source.partition(index)) else {
                let why = format!("{}-{index} has no owner on one side; try again", topic.name);
                return Err(OrderError::Refused(why));
            };
            let pair = Pair { topic, own, owner, source };
            let resumed = from.filter(|it| it.partition == index).map(|it| it.offset);
            let mut offset = resumed.unwrap_or(own.start).max(own.start);
            loop {
                match self.step(&pair, offset).await? {
                    Progress::To(next) => offset = next,
                    Progress::Done => break,
                    Progress::Differs(how) => {
                        self.found.differences.push(format!("{}-{index}: {how}", topic.name));
                        break;
                    }
                }
                if Instant::now() > self.until {
                    return Ok(Some(Place {
                        topic: topic.name.to_string(),
                        partition: index,
                        offset,
                    }));
                }
            }
            if Instant::now() > self.until {
                let (partition, offset) = (PartitionIndex(index.0 + 1), Offset(0));
                return Ok(Some(Place { topic: topic.name.to_string(), partition, offset }));
            }
        }
        Ok(None)
    }

    async fn step(&mut self, pair: &Pair<'_>, offset: Offset) -> Result<Progress, OrderError> {
        let Pair { topic, own, owner, source } = pair;
        let primary = match self.connections.entry(Address::clone(owner)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(self.fanout.connect(owner).await?),
        };
        let (began, wanted) = (Instant::now(), [(source, Position { offset, last_epoch: None })]);
        let answer = primary.fetch(&wanted, self.portion.bytes(), Duration::ZERO).await?.remove(0);
        let refused = |error| {
            let (name, index) = (&source.name, source.index);
            OrderError::Refused(format!("for {name}-{index} the primary answers {error:?}"))
        };
        let ahead =
            || Progress::Differs(format!("the primary ends before offset {}", own.committed));
        let (batches, extent) = match answer {
            Fetched::Batches(batches, extent) => (batches, extent),
            Fetched::Failed(error) => return Err(refused(error)),
            Fetched::OutOfRange | Fetched::Diverging { .. } => {
                let start =
                    primary.edges(&[source], Edge::Start).await?.remove(0).map_err(refused)?;
                return Ok(if start > offset { Progress::To(start) } else { ahead() });
            }
        };
        self.portion.adapt(batches.len(), began.elapsed());
        if extent.high_watermark < own.committed {
            return Ok(ahead());
        } else if extent.start < own.start && topic.mirror().is_some_and(|it| !it.own_retention) {
            return Ok(Progress::Differs(format!("the mirror lacks offset {}", extent.start)));
        }
        let theirs = match blocking(move || checked_headers(&batches)).await {
            Ok(theirs) => theirs,
            Err(why) => return Ok(Progress::Differs(format!("on the primary, {why}"))),
        };
        let end = theirs.last().map_or(own.committed, Header::end_offset).min(own.committed);
        if offset < end {
            return self.compare_range(pair, offset..end, theirs).await;
        }
        let lag = extent.high_watermark - own.reached;
        if lag > 0 {
            self.found.behind.push(format!("{}-{} is {lag} behind", topic.name, source.index));
        }
        Ok(Progress::Done)
    }

    async fn compare_range(
        &mut self,
        Pair { topic, source, .. }: &Pair<'_>,
        offsets: Range<Offset>,
        theirs: Vec<Header>,
    ) -> Result<Progress, OrderError> {
        let key = PartitionKey { topic: topic.id, index: source.index };
        let owner = topic.placement(key.index).and_then(|it| it.owner);
        let read =
            async { self.fanout.site.ask(owner?, Headers { key, offsets: offsets.clone() }).await };
        let silent = || format!("the owner of {}-{} does not answer", topic.name, key.index);
        let own = match read.await.ok_or_else(|| OrderError::Refused(silent()))? {
            Ok(own) => Vec::from_iter(own.chunks(Header::SIZE).flat_map(Header::parse)),
            Err(why) => return Ok(Progress::Differs(why)),
        };
        let end = own.last().map_or(offsets.end, Header::end_offset).min(offsets.end);
        let mut sides: BTreeMap<_, [Option<Header>; 2]> = BTreeMap::new();
        for (side, headers) in [own, theirs].into_iter().enumerate() {
            let within = |it: &Header| it.base_offset() < end && it.end_offset() > offsets.start;
            for header in headers.into_iter().filter(within) {
                let at = header.base_offset();
                sides.entry(at).or_default()[side] = Some(header);
            }
        }
        for (at, sides) in sides {
            let how = match sides {
                [Some(own), Some(theirs)] if own == theirs => {
                    self.found.batches += 1;
                    self.found.bytes += own.size() as u64;
                    continue;
                }
                [Some(own), Some(theirs)] if !agree(&own, &theirs) => "the batches differ",
                _ if topic.config.compact => {
                    self.found.compacted += 1;
                    continue;
                }
                [Some(_), Some(_)] => "the batches differ",
                [None, _] => "the mirror lacks the batch",
                [_, None] => "the primary lacks the batch",
            };
            return Ok(Progress::Differs(format!("{how} at offset {at}")));
        }
        Ok(Progress::To(end))
    }
}

/// A batch that the answer cuts short is left out.
fn checked_headers(batches: &[u8]) -> Result<Vec<Header>, String> {
    let check = |batch: crate::protocol::Batch| match batch.verify() {
        Ok(()) => Ok(batch.header),
        Err(error) => Err(format!("the batch at offset {}: {error}", batch.header.base_offset())),
    };
    Batches(batches).flatten().map(check).collect()
}

/// For a partition's owner: the headers of its first batches that reach into `offsets`.
#[derive(Serialize, Deserialize)]
pub struct Headers {
    key: PartitionKey,
    offsets: Range<Offset>,
}

impl Question<Fanouts> for Headers {
    type Answer = Result<Vec<u8>, String>;

    async fn answer(self, site: &Fanouts) -> Self::Answer {
        let partition = site.partitions.by_key(self.key).ok_or("the mirror has been deleted")?;
        blocking(move || {
            let read = partition.copy_out(self.offsets, READ_BYTES);
            let (batches, _) =
                read.map_err(|error| format!("the mirror cannot be read: {error}"))?;
            Ok(checked_headers(&batches)?.iter().flat_map(Header::as_bytes).copied().collect())
        })
        .await
    }
}
