//! Names a set of topics. A `filter` and a `selector` are two spellings that compile to the same
//! matcher, which never selects an internal topic.

mod parse;
#[cfg(test)]
mod tests;

use regex::bytes::Regex;
use serde::{Deserialize, Serialize};

use super::is_internal_topic;
use parse::SelectorError;

/// A compiled filter or selector. Two are equal if they are written alike.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Written", into = "Written")]
pub struct Selector {
    written: Written,
    patterns: Vec<Pattern>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Written {
    Filter(String),
    Selector(String),
}

#[derive(Clone, Debug)]
struct Pattern {
    shape: Shape,
    reach: Reach,
}

/// What a name must look like. Every regex is anchored at both ends.
#[derive(Clone, Debug)]
enum Shape {
    Exact(String),
    Levels(Vec<Regex>),
    Whole(Regex),
}

/// Which part of the tree around a matching name is selected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Reach {
    Match,
    Descendants,
    MatchAndDescendants,
}

impl Selector {
    /// Compiles a comma list of names with `*` wildcards, such as `prices, prices.*`.
    pub fn from_filter(text: &str) -> Result<Self, SelectorError> {
        Written::Filter(text.into()).try_into()
    }

    /// Compiles a selector, such as `?prices//`.
    pub fn from_selector(text: &str) -> Result<Self, SelectorError> {
        Written::Selector(text.into()).try_into()
    }

    /// Whether it is the filter `*`.
    pub fn is_everything(&self) -> bool {
        matches!(&self.written, Written::Filter(text) if text.trim() == "*")
    }

    pub fn selects(&self, topic: &str) -> bool {
        !is_internal_topic(topic) && self.patterns.iter().any(|pattern| pattern.selects(topic))
    }
}

impl PartialEq for Selector {
    fn eq(&self, other: &Self) -> bool {
        self.written == other.written
    }
}

impl TryFrom<Written> for Selector {
    type Error = SelectorError;

    fn try_from(written: Written) -> Result<Self, SelectorError> {
        let patterns = match &written {
            Written::Filter(text) => parse::filter(text)?,
            Written::Selector(text) => parse::selector(text)?,
        };
        Ok(Self { written, patterns })
    }
}

impl From<Selector> for Written {
    fn from(selector: Selector) -> Self {
        selector.written
    }
}

impl Pattern {
    fn selects(&self, topic: &str) -> bool {
        let mut ancestors = topic.match_indices('.').map(|(end, _)| &topic[..end]);
        (self.reach != Reach::Descendants && self.shape.fits(topic))
            || (self.reach != Reach::Match && ancestors.any(|name| self.shape.fits(name)))
    }
}

impl Shape {
    fn fits(&self, name: &str) -> bool {
        match self {
            Self::Exact(exact) => exact == name,
            Self::Whole(regex) => regex.is_match(name.as_bytes()),
            Self::Levels(regexes) => {
                let levels = name.split('.');
                levels.clone().count() == regexes.len()
                    && levels.zip(regexes).all(|(level, regex)| regex.is_match(level.as_bytes()))
            }
        }
    }
}
