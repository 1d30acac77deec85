//! Evens out a draft's replicas or its preferred owners.
//!
//! The fullest seat passes one to the emptiest, again and again, so that little is moved. Where no
//! partition allows that, one goes along a chain of seats, which leaves those between as they were.
//! Each step lowers the sum of the squared burdens, so it ends.

use std::cmp::Reverse;
use std::collections::VecDeque;

use super::draft::{Burden, Draft, Row};
use super::roster::{Seat, Share};

/// As a `site_level`: nothing is moved for the sake of the site alone.
pub const TOPIC_ONLY: i64 = i64::MAX;
/// As a `site_level`: whatever evens out the site is moved.
pub const SITE_TOO: i64 = i64::MIN;

/// A step that leaves the topic as even as it was is still taken if it evens out the site, and the
/// giver has more of the site than `site_level`. Returns whether anything changed.
pub fn level(draft: &mut Draft, share: Share, site_level: i64) -> bool {
    let size = draft.roster.size();
    let (rows_of, searched) = (vec![Vec::new(); size], vec![0; size * size]);
    let mut leveller = Leveller { draft, share, site_level, rows_of, searched };
    (0..leveller.draft.rows.len()).for_each(|row| leveller.list(row));
    let mut changed = false;
    while leveller.round() {
        changed = true;
    }
    changed
}

struct Leveller<'a, 'b> {
    draft: &'a mut Draft<'b>,
    share: Share,
    site_level: i64,
    /// The rows that each seat is in. A row that changes is listed again.
    rows_of: Vec<Vec<usize>>,
    /// For each giver and taker, how much of the giver's list has nothing to pass.
    searched: Vec<usize>,
}

impl Leveller<'_, '_> {
    /// Goes on until each seat has once had nothing to give. Returns whether any had.
    fn round(&mut self) -> bool {
        let (mut givers, mut changed) = (self.draft.roster.open.clone(), false);
        while let Some(giver) = givers.iter().copied().max_by_key(|seat| self.burden(*seat)) {
            let chain = self.chain_from(giver);
            if chain.is_empty() {
                givers.retain(|seat| *seat != giver);
            }
            for (row, from, to) in chain {
                match self.share {
                    Share::Owners => self.draft.promote(row, to, 0),
                    Share::Replicas => self.draft.replace(row, from, to),
                }
                self.list(row);
                changed = true;
            }
        }
        changed
    }

    /// The fewest passes that take one from `giver` to a seat that is better off with it.
    fn chain_from(&mut self, giver: Seat) -> Vec<(usize, Seat, Seat)> {
        let mut unreached = self.draft.roster.open.clone();
        unreached.retain(|seat| *seat != giver);
        if !unreached.iter().any(|taker| self.improves(giver, *taker)) {
            return Vec::new();
        }
        unreached
            .sort_by_cached_key(|seat| (Reverse(self.improves(giver, *seat)), self.burden(*seat)));
        let mut chains = VecDeque::from([(giver, Vec::new())]);
        while let Some((from, chain)) = chains.pop_front() {
            for to in std::mem::take(&mut unreached) {
                let Some(row) = self.find(from, to) else {
                    unreached.push(to);
                    continue;
                };
                let longer = [&chain[..], &[(row, from, to)]].concat();
                if self.improves(giver, to) {
                    return longer;
                }
                chains.push_back((to, longer));
            }
        }
        Vec::new()
    }

    fn improves(&self, giver: Seat, taker: Seat) -> bool {
        let rack = &self.draft.roster.rack;
        let (from, to) = (self.burden(giver), self.burden(taker));
        let left = (from.0 - 1, from.1 - 1);
        let found = (to.0, to.1 - i64::from(rack[giver] == rack[taker]));
        found < left || found == left && to.2 < from.2 - 1 && from.2 > self.site_level
    }

    /// A row in which `from` can pass to `to`.
    fn find(&mut self, from: Seat, to: Seat) -> Option<usize> {
        let pair = from * self.rows_of.len() + to;
        while let Some(&row) = self.rows_of[from].get(self.searched[pair]) {
            if self.can_pass(&self.draft.rows[row], from, to) {
                return Some(row);
            }
            self.searched[pair] += 1;
        }
        None
    }

    fn can_pass(&self, Row { replicas, pinned, .. }: &Row, from: Seat, to: Seat) -> bool {
        let roster = self.draft.roster;
        match self.share {
            _ if Some(from) == self.draft.anchor => false,
            Share::Owners => replicas[0] == from && replicas.contains(&to),
            Share::Replicas => {
                replicas.iter().skip(*pinned).any(|seat| *seat == from)
                    && !replicas.contains(&to)
                    && (roster.rack[from] == roster.rack[to]
                        || roster.in_rack_of(to, replicas) < roster.in_rack_of(from, replicas))
            }
        }
    }

    fn list(&mut self, row: usize) {
        self.draft.rows[row].replicas.iter().for_each(|seat| self.rows_of[*seat].push(row));
    }

    fn burden(&self, seat: Seat) -> Burden {
        self.draft.burden(self.share, seat)
    }
}
