//! What the caller has been told, which turns etcd's listings and events into changes.

use std::collections::BTreeMap;

use super::keys::{Keys, STAMP, check_stamp};
use super::messages::{KeyEvent, KeyValue};
use crate::metadata::MetadataError;
use crate::metadata::store::{Change, Item, Revision};

/// All of a site's keys at one of etcd's revisions.
pub struct Listing {
    pub revision: u64,
    pub entries: Vec<KeyValue>,
}

pub struct View {
    keys: Keys,
    stamp: Option<KeyValue>,
    written: BTreeMap<String, Revision>,
}

impl View {
    pub fn new(keys: Keys) -> Self {
        Self { keys, stamp: None, written: BTreeMap::new() }
    }

    pub fn revision(&self) -> Revision {
        Revision(self.stamp.as_ref().map_or(0, |stamp| stamp.mod_revision))
    }

    /// Moves to `listing`, and gives the difference. `seen` dates from before it was asked for.
    pub fn replace(&mut self, listing: Listing, seen: Revision) -> Result<Change, MetadataError> {
        let stamp = listing.entries.iter().find(|entry| self.is_stamp(entry)).cloned();
        check_stamp(Revision(stamp.as_ref().map_or(0, |stamp| stamp.mod_revision)), seen)?;
        // A stamp that was made anew belongs to a site that began after this one was deleted.
        if let Some((old, new)) = self.stamp.as_ref().zip(stamp.as_ref())
            && old.create_revision != new.create_revision
        {
            return Err(MetadataError::Emptied);
        }
        self.stamp = stamp;

        let mut unlisted = std::mem::take(&mut self.written);
        let listed = listing.entries.into_iter().map(|entry| KeyEvent { deleted: false, entry });
        let mut items: Vec<_> = listed.filter_map(|event| self.note(event)).collect();
        items.retain(|item| unlisted.remove(&item.key) != Some(item.revision));
        let revision = Revision(listing.revision);
        items.extend(unlisted.into_keys().map(|key| Item { key, value: None, revision }));
        Ok(Change { revision: self.revision(), items })
    }

    /// Takes the events of one of etcd's revisions.
    pub fn apply(&mut self, events: Vec<KeyEvent>) -> Result<Change, MetadataError> {
        match events.iter().find(|event| self.is_stamp(&event.entry)) {
            Some(KeyEvent { deleted: true, .. }) => return Err(MetadataError::Emptied),
            Some(KeyEvent { entry, .. }) => self.stamp = Some(entry.clone()),
            None => {}
        }
        let items = events.into_iter().filter_map(|event| self.note(event)).collect();
        Ok(Change { revision: self.revision(), items })
    }

    fn is_stamp(&self, entry: &KeyValue) -> bool {
        self.keys.short(&entry.key) == Some(STAMP)
    }

    fn note(&mut self, KeyEvent { deleted, entry }: KeyEvent) -> Option<Item> {
        let key = self.keys.short(&entry.key).filter(|&key| key != STAMP)?.to_owned();
        let revision = Revision(entry.mod_revision);
        if deleted {
            self.written.remove(&key);
        } else {
            self.written.insert(key.clone(), revision);
        }
        Some(Item { key, value: (!deleted).then_some(entry.value), revision })
    }
}
