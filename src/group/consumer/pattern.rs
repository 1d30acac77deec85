//! Subscriptions by regex. Clients write RE2's syntax, and a regex must match a whole name.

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

/// The `regex` crate tells a compiled regex's size only by refusing a limit, so these are tried.
const SIZES: [usize; 3] = [4 << 10, 32 << 10, limits::COMPILED_REGEX_BYTES];

/// Blocks, for a time that the limits bound.
pub fn check_pattern(pattern: &str) -> Result<(), PatternError> {
    compile(pattern).map(drop)
}

pub fn compile(pattern: &str) -> Result<Regex, PatternError> {
    compile_within(pattern, limits::COMPILED_REGEX_BYTES)
}

/// Also gives a size that it does not exceed.
pub fn compile_sized(pattern: &str) -> (Result<Regex, PatternError>, usize) {
    let mut attempts = SIZES.into_iter().map(|size| (compile_within(pattern, size), size));
    let found = attempts.find(|(it, size)| it.is_ok() || *size == limits::COMPILED_REGEX_BYTES);
    found.expect("the last size is the limit")
}

fn compile_within(pattern: &str, size: usize) -> Result<Regex, PatternError> {
    if pattern.len() > limits::NAME_BYTES {
        return Err(PatternError::TooLong);
    }
    // Topic names are ASCII, as RE2's `\w` and `\d` are. Unicode classes are slow to compile.
    let build = |source: &str| {
        let (mut builder, cache) = (RegexBuilder::new(source), limits::COMPILED_REGEX_BYTES);
        builder.unicode(false).size_limit(size).dfa_size_limit(cache).build()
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
