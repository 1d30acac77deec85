//! What is wrong with the settings, in one line that says where.

use std::fmt;

/// For example `sluicegate.toml, line 7: storage.sync_interval: it must be at least 1ms`.
#[derive(Debug, thiserror::Error)]
#[error("{place}: {problem}")]
pub struct ConfigError {
    /// A file and line, a variable or a flag.
    place: String,
    problem: String,
}

impl ConfigError {
    pub(super) fn new(place: impl fmt::Display, problem: impl fmt::Display) -> Self {
        Self { place: one_line(place), problem: one_line(problem) }
    }
}

fn one_line(text: impl fmt::Display) -> String {
    let visible = |c: char| if c.is_control() { c.escape_debug().to_string() } else { c.into() };
    text.to_string().chars().map(visible).collect()
}

/// Says which of `known` is most like the unknown key `given`.
pub fn unknown_key<'a>(given: &str, known: impl Iterator<Item = &'a str>) -> String {
    let likeness = |key: &str| strsim::jaro_winkler(given, key);
    let nearest = known.max_by(|a, b| likeness(a).total_cmp(&likeness(b))).unwrap_or_default();
    format!("unknown key; the nearest valid one is `{nearest}`")
}

/// Rewords the messages of serde that speak of fields and sequences.
pub fn reword(message: &str) -> String {
    if let Some(rest) = message.strip_prefix("unknown field `")
        && let Some((given, known)) = rest.rsplit_once("`, expected ")
    {
        return unknown_key(given, known.split('`').skip(1).step_by(2));
    }
    if message.ends_with("expected a sequence") {
        return "this is a list of sections; write each header in double brackets".into();
    }
    if message.starts_with("invalid type") && message.ends_with("expected a string") {
        return "expected a single value".into();
    }
    // The value may be a secret, or a key that was pasted where its table belongs.
    if message.starts_with("invalid type: string")
        && let Some((_, expected)) = message.rsplit_once(", expected ")
    {
        return format!("expected {expected}");
    }
    message.replacen("missing field", "missing key", 1).replacen(
        "unknown variant",
        "unknown value",
        1,
    )
}
