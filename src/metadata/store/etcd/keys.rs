//! A site's part of etcd's keys, and its transactions in etcd's terms.
//!
//! Others may share etcd, so its revision says nothing about the site. Every transaction that
//! writes also rewrites one hidden key, the stamp, and the stamp's revision is the site's.

use std::collections::BTreeMap;

use super::messages::{Compare, Delete, Operation, Put, Range, RangeReply, Txn, TxnReply};
use crate::metadata::MetadataError;
use crate::metadata::store::{Outcome, Revision, Transaction};

pub const STAMP: &str = "stamp";

#[derive(Clone)]
pub struct Keys {
    prefix: String,
}

impl Keys {
    pub fn of_site(name: &str) -> Self {
        Self { prefix: format!("/sluicegate/{name}/") }
    }

    pub fn full(&self, key: &str) -> Vec<u8> {
        [self.prefix.as_bytes(), key.as_bytes()].concat()
    }

    /// None for a key that no instance can have written.
    pub fn short<'a>(&self, full: &'a [u8]) -> Option<&'a str> {
        str::from_utf8(full).ok()?.strip_prefix(&self.prefix)
    }

    pub fn all(&self) -> Range {
        let mut end = self.full("");
        *end.last_mut().expect("the prefix ends with a slash") += 1;
        Range { key: self.full(""), end, ..Range::default() }
    }

    pub fn stamp(&self) -> Range {
        Range { key: self.full(STAMP), ..Range::default() }
    }

    /// It fails against a stamp below `seen`. Unless it writes the stamp, it reads it.
    pub fn request(&self, txn: Transaction, lease: i64, seen: Revision) -> Txn {
        let unchanged = txn.unchanged.iter().map(|(key, revision)| {
            Compare::written_at(self.full(key), revision.unwrap_or_default().0)
        });
        let current = seen.0.checked_sub(1).map(|it| Compare::written_after(self.full(STAMP), it));
        let compare = unchanged.chain(current).collect();

        let read_stamp = vec![Operation { range: Some(self.stamp()), ..Operation::default() }];
        if txn.writes_nothing() {
            return Txn { compare, success: read_stamp.clone(), failure: read_stamp };
        }
        let writes = txn.writes.into_iter().map(|(key, value)| (key, value.map(|it| (it, 0))));
        let leased = txn.leased.into_iter().map(|(key, value)| (key, Some((value, lease))));
        // etcd refuses two writes of one key. The last counts, as in the embedded store.
        let mut last = BTreeMap::new();
        last.extend(writes.chain(leased).chain([(STAMP.to_owned(), Some((Vec::new(), 0)))]));
        let success = last.into_iter().map(|(key, value)| self.write(&key, value)).collect();
        Txn { compare, success, failure: read_stamp }
    }

    fn write(&self, key: &str, value_and_lease: Option<(Vec<u8>, i64)>) -> Operation {
        let (key, nothing) = (self.full(key), Operation::default());
        match value_and_lease {
            Some((value, lease)) => Operation { put: Some(Put { key, value, lease }), ..nothing },
            None => Operation { delete: Some(Delete { key, end: Vec::new() }), ..nothing },
        }
    }
}

/// What became of a [`Keys::request`] that was made with `seen`.
pub fn outcome(reply: &TxnReply, seen: Revision) -> Result<Outcome, MetadataError> {
    let read = reply.replies.first().and_then(|first| first.range.as_ref());
    let revision = read.map_or(Revision(reply.header.revision), stamp_in);
    check_stamp(revision, seen)?;
    Ok(Outcome { committed: reply.succeeded, revision })
}

/// Reads the reply to [`Keys::stamp`].
pub fn stamp_in(reply: &RangeReply) -> Revision {
    Revision(reply.found.first().map_or(0, |stamp| stamp.mod_revision))
}

/// `seen` must date from before the request that found the stamp.
pub fn check_stamp(found: Revision, seen: Revision) -> Result<(), MetadataError> {
    match found {
        _ if found >= seen => Ok(()),
        Revision(0) => Err(MetadataError::Emptied),
        Revision(found) => Err(MetadataError::Older { seen: seen.0, found }),
    }
}
