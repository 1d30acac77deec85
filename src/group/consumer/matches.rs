//! What each of a group's regexes matches, and how much of that its members may describe.
//!
//! Matches are not stored: they follow from the site's topics and ACLs. Jobs work them out a slice
//! at a time, so a costly regex delays only the members that use it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::Member;
use super::pattern::Names;
use super::search::{Budget, Search};
use crate::group::Name;
use crate::metadata::Image;
use crate::security::acl::{Operation, Resource, Rights};

/// A regex, and the rights of its member if ACLs bind that. Members with the same share a list.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Lens {
    pattern: Name,
    rights: Option<Rights>,
}

impl Lens {
    /// `None` for a member without a regex.
    pub fn of(member: &Member, image: &Image) -> Option<Self> {
        let pattern = member.subscription.pattern.clone()?;
        let rights = member.subject.as_ref().map(|it| image.acls().rights(it, Resource::Topic));
        Some(Self { pattern, rights })
    }
}

#[derive(Clone)]
struct View {
    matched: Names,
    visible: Names,
}

#[derive(Clone, Default)]
pub struct Matches {
    searches: HashMap<Name, Arc<Search>>,
    views: HashMap<Lens, View>,
    /// The site's topics, if nothing is left to do for them.
    among: Option<Names>,
    /// Which lens the next slice begins with.
    turn: usize,
}

impl Matches {
    /// Whatever the rights. `None` until the regex has been through the site's topics once.
    pub fn of(&self, pattern: &str) -> Option<&Names> {
        self.searches.get(pattern)?.matched()
    }

    pub fn through(&self, lens: &Lens) -> Option<&Names> {
        self.views.get(lens).map(|view| &view.visible)
    }

    pub fn are_among(&self, names: &Names) -> bool {
        self.among.as_ref().is_some_and(|among| Arc::ptr_eq(among, names))
    }

    pub fn is_whole(&self) -> bool {
        self.among.is_some()
    }

    /// There is a new lens to look through.
    pub fn reopen(&mut self) {
        self.among = None;
    }

    pub fn retain(&mut self, lenses: &[Lens]) {
        let patterns: HashSet<_> = lenses.iter().map(|lens| &lens.pattern).collect();
        let lenses: HashSet<_> = lenses.iter().collect();
        self.searches.retain(|pattern, _| patterns.contains(pattern));
        self.views.retain(|lens, _| lenses.contains(lens));
        self.among.take_if(|_| lenses.is_empty());
    }

    /// Whether every lens shows what it did in `older`. Blocks.
    pub fn is_like(&self, older: &Self) -> bool {
        self.views.iter().all(|(lens, view)| older.through(lens) == Some(&view.visible))
    }

    /// How many names it holds.
    pub fn count(&self) -> usize {
        let found = self.searches.values().map(|search| search.count());
        found.chain(self.views.keys().map(|lens| self.narrowed_count(lens))).sum()
    }

    /// How many of them it holds for this lens.
    pub fn count_for(&self, lens: &Lens) -> usize {
        self.searches.get(&lens.pattern).map_or(0, |it| it.count()) + self.narrowed_count(lens)
    }

    /// Does one slice of the work, for `lenses` in turn. Blocks.
    pub fn advanced(&self, lenses: &[Lens], among: &Names) -> Self {
        let (mut next, mut budget) = (self.clone(), Budget::of_slice());
        next.retain(lenses);
        for lens in lenses.iter().cycle().skip(self.turn).take(lenses.len()) {
            if budget.is_spent() {
                break;
            }
            next.advance(lens, among, &mut budget);
            next.turn = (next.turn + 1) % lenses.len();
        }
        next.among = lenses.iter().all(|it| next.is_current(it, among)).then(|| among.clone());
        next
    }

    fn advance(&mut self, lens: &Lens, among: &Names, budget: &mut Budget) {
        let search = self.searches.entry(lens.pattern.clone()).or_default();
        if !search.is_among(among) {
            Arc::make_mut(search).advance(&lens.pattern, among, budget);
        }
        let Some(matched) = search.matched().cloned() else { return };
        if self.shows(lens, &matched) {
            return;
        }
        let visible = lens.rights.as_ref().map_or(matched.clone(), |rights| {
            budget.spend_on_rights(matched.len());
            matched.iter().filter(|name| rights.allow(Operation::Describe, name)).cloned().collect()
        });
        self.views.insert(lens.clone(), View { matched, visible });
    }

    fn is_current(&self, lens: &Lens, among: &Names) -> bool {
        let search = self.searches.get(&lens.pattern).filter(|search| search.is_among(among));
        search.and_then(|it| it.matched()).is_some_and(|matched| self.shows(lens, matched))
    }

    fn shows(&self, lens: &Lens, matched: &Names) -> bool {
        self.views.get(lens).is_some_and(|view| Arc::ptr_eq(&view.matched, matched))
    }

    fn narrowed_count(&self, lens: &Lens) -> usize {
        self.through(lens).filter(|_| lens.rights.is_some()).map_or(0, |names| names.len())
    }
}
