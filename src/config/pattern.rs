//! The regular expressions of routers and links.

use std::fmt;

use regex::Regex;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The longest pattern, in bytes. An instance publishes its own to the site.
const MAX_LENGTH: usize = 4096;

#[derive(Clone, Debug)]
pub struct Pattern {
    anywhere: Regex,
    whole: Regex,
}

impl Pattern {
    pub fn new(text: &str) -> Result<Self, String> {
        if !(1..=MAX_LENGTH).contains(&text.len()) {
            return Err(format!("a regular expression takes 1 to {MAX_LENGTH} bytes"));
        }
        let compile = |pattern: &str| {
            Regex::new(pattern).map_err(|error| {
                // The lines before the last draw the pattern.
                let error = error.to_string();
                let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
                let hint = if text.starts_with('*') { r#"; ".*" is any text"# } else { "" };
                format!("{text:?} is not a regular expression: {cause}{hint}")
            })
        };
        Ok(Self { anywhere: compile(text)?, whole: compile(&format!("^(?:{text})$"))? })
    }

    /// The first match, wherever it lies.
    pub fn find<'a>(&self, text: &'a str) -> Option<&'a str> {
        self.anywhere.find(text).map(|found| found.as_str())
    }

    /// Whether it matches the whole of `text`.
    pub fn matches(&self, text: &str) -> bool {
        self.whole.is_match(text)
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.anywhere.as_str() == other.anywhere.as_str()
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.anywhere.fmt(f)
    }
}

impl Serialize for Pattern {
    fn serialize<S: Serializer>(&self, target: S) -> Result<S::Ok, S::Error> {
        target.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Pattern {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        Self::new(&String::deserialize(source)?).map_err(D::Error::custom)
    }
}
