//! One regex's way through the site's topics, which can stop after any name and resume.

use std::sync::Arc;

use super::pattern::{Names, compile_sized};
use crate::group::Name;

/// The work that is left to one job. Its unit is one byte of a compiled regex against one byte of a
/// name, since a match can take as long as their product.
pub struct Budget(usize);

impl Budget {
    /// About 2,000 bytes of names for the largest regex, and 128,000 for an ordinary one.
    const SLICE: usize = 1 << 29;
    /// For each byte of a regex, as it is compiled and as it is written.
    const COMPILING: (usize, usize) = (128, 1024);
    /// For a name whose fate is known.
    const RECALLING: usize = 128;
    const AUTHORIZING: usize = 2048;

    pub fn of_slice() -> Self {
        Self(Self::SLICE)
    }

    pub fn is_spent(&self) -> bool {
        self.0 == 0
    }

    pub fn spend_on_rights(&mut self, names: usize) {
        self.spend(names * Self::AUTHORIZING);
    }

    fn spend(&mut self, work: usize) {
        self.0 = self.0.saturating_sub(work);
    }
}

#[derive(Clone, Default)]
pub struct Search {
    /// The names of the last whole pass, and those of them that matched.
    done: Option<(Names, Names)>,
    pass: Option<Pass>,
}

/// It keeps to the names that it began with, so topics that keep coming cannot keep it from ending.
#[derive(Clone)]
struct Pass {
    among: Names,
    tried: usize,
    found: Vec<Name>,
}

impl Search {
    pub fn matched(&self) -> Option<&Names> {
        self.done.as_ref().map(|(_, matched)| matched)
    }

    pub fn is_among(&self, names: &Names) -> bool {
        self.done.as_ref().is_some_and(|(among, _)| Arc::ptr_eq(among, names))
    }

    /// How many matches it holds.
    pub fn count(&self) -> usize {
        let found = self.pass.as_ref().map_or(0, |pass| pass.found.len());
        found.max(self.matched().map_or(0, |matched| matched.len()))
    }

    /// Gets at least one name further. The regex is tried only on names that it has not yet met.
    pub fn advance(&mut self, pattern: &str, among: &Names, budget: &mut Budget) {
        let fresh = || Pass { among: among.clone(), tried: 0, found: Vec::new() };
        let mut pass = self.pass.take().unwrap_or_else(fresh);
        let (known, matched) = self.done.clone().unwrap_or_default();
        let rest = &pass.among[pass.tried..];
        let (mut is_known, mut was_matched) = (finder(&known, rest), finder(&matched, rest));
        let mut is_match = matcher(pattern);
        for name in rest {
            budget.spend(Budget::RECALLING);
            let matches = if is_known(name) { was_matched(name) } else { is_match(name, budget) };
            pass.found.extend(matches.then(|| name.clone()));
            pass.tried += 1;
            if budget.is_spent() {
                break;
            }
        }
        if pass.tried < pass.among.len() {
            self.pass = Some(pass);
        } else {
            let found = if *pass.found == *matched { matched.clone() } else { pass.found.into() };
            self.done = Some((pass.among, found));
        }
    }
}

/// Says whether `list` has each of `names`, when it is asked in their order.
fn finder<'a>(list: &'a [Name], names: &[Name]) -> impl FnMut(&Name) -> bool + use<'a> {
    let start = names.first().map_or(0, |first| list.partition_point(|it| it < first));
    let mut rest = list[start..].iter().peekable();
    move |name| {
        while rest.next_if(|it| *it < name).is_some() {}
        rest.next_if_eq(&name).is_some()
    }
}

/// Compiles when it is first asked. A stored regex that no longer compiles matches nothing.
fn matcher(pattern: &str) -> impl FnMut(&str, &mut Budget) -> bool {
    let mut compiled = None;
    move |name, budget| {
        let (regex, size) = compiled.get_or_insert_with(|| {
            let (regex, size) = compile_sized(pattern);
            budget.spend(size * Budget::COMPILING.0 + pattern.len() * Budget::COMPILING.1);
            (regex.ok(), size)
        });
        regex.as_ref().is_some_and(|regex| {
            budget.spend(*size * name.len());
            regex.is_match(name.as_bytes())
        })
    }
}
