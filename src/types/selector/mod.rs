//! Names a set of topics. A `filter` and a `selector` are two spellings that compile to the same
//! matcher, which never selects an internal topic.

mod parse;
#[cfg(test)]
mod tests;

use regex::bytes::Regex;

use super::is_internal_topic;
use parse::SelectorError;

/// A compiled filter or selector.
#[derive(Clone, Debug)]
pub struct Selector {
    patterns: Vec<Pattern>,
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
        parse::filter(text).map(|patterns| Self { patterns })
    }

    /// Compiles a selector, such as `?prices//`.
    pub fn from_selector(text: &str) -> Result<Self, SelectorError> {
        parse::selector(text).map(|patterns| Self { patterns })
    }

    pub fn selects(&self, topic: &str) -> bool {
        !is_internal_topic(topic) && self.patterns.iter().any(|pattern| pattern.selects(topic))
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
