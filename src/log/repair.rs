//! Brings a damaged log back, while nothing else uses it: with bytes from a backup, or without the
//! batches that are beyond help.

use std::collections::HashMap;
use std::ops::{ControlFlow, Range};
use std::path::Path;
use std::sync::Arc;

use super::error::LogError;
use super::index::Block;
use super::ledger::{Ending, Ledger};
use super::rewrite::Rewrite;
use super::segment::Segment;
use super::state::Log;
use super::survey::{Flaw, Met};
use crate::disk::{Disk, DiskError, Doing, File};
use crate::protocol::{Batch, BatchBuilder, Batches, Built, Header, Marker};
use crate::types::{Author, Codec, LeaderEpoch, Offset, ProducerId, Timestamp};

impl Log {
    /// Writes to `disk` what the data directory `backup` has of the damaged blocks. Gives the bytes
    /// that it wrote, or None if the backup holds other records: after a restore, a directory takes
    /// the same offsets and epochs again.
    pub fn mend(&self, backup: &Path, disk: &dyn Disk) -> Result<Option<u64>, LogError> {
        let (spares, mut patches) = (backup.join("logs").join(&*self.name.0), Vec::new());
        for segment in self.expected_segments() {
            let spare = Segment::new(&self.store.files, &spares, segment.outline.clone());
            let mut found = Vec::new();
            for number in 0..segment.block_count() {
                let Some(block) = segment.known_block(number)?.or(spare.known_block(number)?)
                else {
                    continue;
                };
                match segment.patch_from(&spare, &block)? {
                    None => return Ok(None),
                    Some(0) => {}
                    Some(len) => found.push(Block { len, ..block }),
                }
            }
            patches.extend((!found.is_empty()).then_some((segment, spare, found)));
        }
        for (segment, spare, blocks) in &patches {
            let (file, path) = (self.open_for_repair(segment, disk)?, segment.data.path());
            for block in blocks {
                file.write_at(&spare.remains_of(block)?, &[], block.position)
                    .doing("write", path)?;
            }
            file.sync().syncing(path)?;
        }
        Ok(Some(patches.iter().flat_map(|(_, _, blocks)| blocks).map(|it| it.len).sum()))
    }

    /// Gives each missing or short file on `disk` its size, so that the log can be opened there.
    pub fn pad(&self, disk: &dyn Disk) -> Result<(), LogError> {
        for segment in self.expected_segments() {
            let (file, path) = (self.open_for_repair(&segment, disk)?, segment.data.path());
            if file.size().doing("read", path)? < segment.size() {
                file.set_size(segment.size()).doing("write", path)?;
            }
        }
        Ok(())
    }

    fn open_for_repair(
        &self,
        segment: &Segment,
        disk: &dyn Disk,
    ) -> Result<Arc<dyn File>, DiskError> {
        disk.create_dir(&self.dir).doing("create", &self.dir)?;
        let file = disk.open(segment.data.path(), true).doing("create", segment.data.path())?;
        [&self.dir, &self.store.logs_dir].into_iter().try_for_each(|dir| disk.sync_dir(dir))?;
        Ok(file)
    }

    /// Writes each damaged segment anew with its sound batches, and renames its file `*.damaged`.
    /// Every other record keeps its offset.
    pub fn give_up_damage(&self) -> Result<(), LogError> {
        let (segments, ledger) =
            self.serving().map(|it| (it.segments.clone(), it.ledger.clone()))?;
        let is_flaw = |met: Met| match met {
            Met::Batch(_) => ControlFlow::Continue(()),
            Met::Flaw(_) => ControlFlow::Break(()),
        };
        for (place, segment) in segments.into_iter().enumerate() {
            if segment.survey(Offset(i64::MIN), &mut { is_flaw })?.is_continue() {
                continue;
            }
            let sound =
                self.write_anew(&segment, |output| copy_sound(&segment, &ledger, output))?;
            self.serving()?.segments[place] = sound;
            // The file is not removed while this holds it.
            self.persist(vec![segment.clone()])?;
            let path = segment.data.path();
            self.store
                .disk
                .rename(path, &path.with_extension("damaged"))
                .doing("set aside", path)?;
            self.store.disk.sync_dir(&self.dir)?;
        }
        Ok(())
    }
}

impl Segment {
    /// How many of the block's leading bytes to take from `spare`. None if that has other records.
    fn patch_from(&self, spare: &Self, block: &Block) -> Result<Option<u64>, LogError> {
        let (mut own, spare) = (self.remains_of(block)?, spare.remains_of(block)?);
        let present = own.len();
        own.resize(block.len as usize, 0);
        let mut len = 0;
        for theirs in Batches(&spare).map_while(|it| it.ok().filter(|it| it.verify().is_ok())) {
            if is_other_than(&own[len..], &theirs, block) {
                return Ok(None);
            }
            len += theirs.header.size();
        }
        // The two may differ in an offset or an epoch, and the backup's may be the wrong one.
        let is_sound = present == own.len() && self.check_block(block, &own).is_ok();
        let is_news = len > present || own[..len] != spare[..len];
        Ok(Some(if is_news && !is_sound { len as u64 } else { 0 }))
    }

    /// As much of the block as the file has.
    fn remains_of(&self, block: &Block) -> Result<Vec<u8>, LogError> {
        let len = self.data.size()?.saturating_sub(block.position).min(block.len);
        let mut bytes = vec![0; len as usize];
        if len > 0 {
            self.data.read(&mut bytes, block.position)?;
        }
        Ok(bytes)
    }
}

/// Whether `bytes` begin with another batch than `theirs`, and not with that or with its ruin.
fn is_other_than(bytes: &[u8], theirs: &Batch, block: &Block) -> bool {
    let Ok(own) = Header::parse(bytes) else { return false };
    let is_legible = own.base_offset() == theirs.header.base_offset()
        && own.end_offset() <= block.end
        && (1..=i64::from(own.last_offset_delta()) + 1).contains(&own.record_count().into());
    is_legible
        && own.stored_checksum() != theirs.header.stored_checksum()
        && !bytes[Header::SIZE..].starts_with(theirs.body)
}

fn copy_sound(segment: &Segment, ledger: &Ledger, output: &mut Rewrite) -> Result<(), LogError> {
    let (written, mut epochs, mut outcome) = (segment.outline.written, HashMap::new(), Ok(()));
    let _broken_by_an_error = segment.survey(Offset(i64::MIN), &mut |met| {
        outcome = match met {
            Met::Batch(batch) => {
                epochs.extend(batch.header.producer().map(|it| (it.id, it.epoch)));
                output.push(batch, written)
            }
            Met::Flaw(Flaw { offsets, .. }) => {
                stand_ins(offsets.unwrap_or_default(), ledger, &epochs).try_for_each(
                    |(offset, built)| {
                        let Batch { mut header, body } = built.batch();
                        header.stamp(offset, ledger.epochs.at(offset).unwrap_or(LeaderEpoch(-1)));
                        output.push(&Batch { header, body }, written)
                    },
                )
            }
        };
        if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    Ok(outcome?)
}

/// What takes the place of lost offsets. Without its abort marker, a reader would drop a producer's
/// later records too; and without a batch at the last offset, it might never get past it.
fn stand_ins(
    lost: Range<Offset>,
    ledger: &Ledger,
    epochs: &HashMap<ProducerId, i16>,
) -> impl Iterator<Item = (Offset, Built)> {
    let mut aborted = ledger.transactions.aborted_in(lost.start, lost.end);
    aborted.retain(|it| lost.contains(&it.marker));
    aborted.sort_by_key(|it| it.marker);
    let last = Some(lost.end + -1).filter(|it| lost.contains(it));
    let last = last.filter(|last| aborted.last().is_none_or(|it| it.marker < *last));
    let markers = aborted.into_iter().map(|it| {
        let author =
            Author { id: it.producer, epoch: epochs.get(&it.producer).copied().unwrap_or(0) };
        let ending =
            Ending { author, marker: Marker::Abort, coordinator: LeaderEpoch(0), serial: None };
        (it.marker, ending.build(Timestamp::NONE))
    });
    markers.chain(last.map(|last| (last, BatchBuilder::new(Timestamp::NONE).finish(Codec::None))))
}
