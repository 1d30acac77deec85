//! Subscriptions by regex. Clients write RE2's syntax, and a regex must match a whole name.
//!
//! Matches are not stored: they follow from the site's topics, and are worked out on another thread
//! when a group meets a new regex and when topics have come or gone.

use std::collections::HashMap;
use std::sync::Arc;

use regex::bytes::{Regex, RegexBuilder};

use crate::group::{Name, limits};
use crate::metadata::{Image, Revision};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum PatternError {
    #[error("the regex is longer than {} bytes", limits::NAME_BYTES)]
    TooLong,
    #[error("the regex is not valid: {0}")]
    Invalid(String),
}

/// The names of the site's topics, shared by a shard's groups. It is replaced only when they change.
#[derive(Default)]
pub struct Catalogue {
    names: Names,
    checked_at: Option<Revision>,
}

/// In order.
pub type Names = Arc<[Name]>;

impl Catalogue {
    pub fn names(&mut self, image: &Image) -> Names {
        let names = || image.topics().map(|topic| &topic.name);
        let is_checked = self.checked_at.replace(image.changed_at) == Some(image.changed_at);
        if !is_checked && !names().eq(self.names.iter()) {
            self.names = names().cloned().collect();
        }
        self.names.clone()
    }
}

/// What each of a group's regexes matches.
#[derive(Clone, Default)]
pub struct Matches {
    by_pattern: HashMap<Name, Names>,
    among: Names,
}

impl Matches {
    pub fn of(&self, pattern: &str) -> Option<&Names> {
        self.by_pattern.get(pattern)
    }

    pub fn are_among(&self, names: &Names) -> bool {
        Arc::ptr_eq(&self.among, names)
    }

    pub fn retain(&mut self, is_used: impl Fn(&str) -> bool) {
        self.by_pattern.retain(|pattern, _| is_used(pattern));
        if self.by_pattern.is_empty() {
            self.among = Names::default();
        }
    }

    pub fn is_like(&self, other: &Self) -> bool {
        self.by_pattern == other.by_pattern
    }

    /// Tries each regex on the names that it has not yet met. Blocks.
    pub fn updated(&self, patterns: &[Name], among: Names) -> Self {
        let new: Vec<_> = among.iter().filter(|it| self.among.binary_search(it).is_err()).collect();
        let by_pattern = patterns.iter().map(|pattern| {
            let mut matched = match self.of(pattern) {
                Some(known) => {
                    let kept = known.iter().filter(|name| among.binary_search(name).is_ok());
                    kept.cloned().chain(select(pattern, new.iter().copied())).collect()
                }
                None => select(pattern, among.iter()),
            };
            matched.sort_unstable();
            (pattern.clone(), matched.into())
        });
        Self { by_pattern: by_pattern.collect(), among }
    }
}

/// A stored regex that no longer compiles matches nothing.
fn select<'a>(pattern: &str, names: impl ExactSizeIterator<Item = &'a Name>) -> Vec<Name> {
    let Some(Ok(regex)) = (names.len() > 0).then(|| compile(pattern)) else { return Vec::new() };
    names.filter(|name| regex.is_match(name.as_bytes())).cloned().collect()
}

/// Blocks, for a time that the limits bound.
pub fn check_pattern(pattern: &str) -> Result<(), PatternError> {
    compile(pattern).map(drop)
}

pub fn compile(pattern: &str) -> Result<Regex, PatternError> {
    if pattern.len() > limits::NAME_BYTES {
        return Err(PatternError::TooLong);
    }
    // Topic names are ASCII, as RE2's `\w` and `\d` are. Unicode classes are slow to compile.
    let build = |source: &str| {
        let (mut builder, limit) = (RegexBuilder::new(source), limits::COMPILED_REGEX_BYTES);
        builder.unicode(false).size_limit(limit).dfa_size_limit(limit).build()
    };
    let source = from_re2(pattern);
    // On its own first, or `a)|(b` would escape the anchors.
    build(&source).and_then(|_| build(&format!("^(?:{source})$"))).map_err(|error| {
        let drawing = error.to_string();
        let reason = drawing.lines().last().unwrap_or_default();
        PatternError::Invalid(reason.trim_start_matches("error: ").to_owned())
    })
}

/// Rewrites two things that RE2 accepts and the `regex` crate does not: `\Q...\E`, which Java's
/// `Pattern.quote` makes, and a dash after a class, as in `[\w-.]`.
fn from_re2(mut pattern: &str) -> String {
    let mut source = String::new();
    while let Some((before, after)) = pattern.split_once('\\') {
        source.push_str(before);
        let (escaped, rest) = after.split_at(after.ceil_char_boundary(1));
        pattern = rest;
        if escaped == "Q" {
            let (quoted, rest) = rest.split_once(r"\E").unwrap_or((rest, ""));
            source.push_str(&regex::escape(quoted));
            pattern = rest;
        } else {
            source.extend(["\\", escaped]);
            if rest.starts_with('-') && "dDsSwW".contains(escaped) {
                source.push('\\');
            }
        }
    }
    source + pattern
}
