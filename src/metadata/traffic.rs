//! Counts bytes by whether they leave this instance's rack.

use metrics::Counter;

/// Where the other end of a connection is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distance {
    SameRack,
    OtherRack,
    /// A client with no home.
    Unknown,
}

impl Distance {
    pub fn between(one: Option<&str>, other: Option<&str>) -> Self {
        match one.zip(other) {
            Some((one, other)) if one == other => Self::SameRack,
            Some(_) => Self::OtherRack,
            None => Self::Unknown,
        }
    }
}

/// A counter with a `rack` label.
pub struct Traffic([Counter; 3]);

impl Traffic {
    pub fn named(name: &'static str) -> Self {
        Self(["same", "other", "unknown"].map(|rack| metrics::counter!(name, "rack" => rack)))
    }

    pub fn count(&self, distance: Distance, bytes: u64) {
        self.0[distance as usize].increment(bytes);
    }
}
