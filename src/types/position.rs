//! Where a record is, and under whose ownership it was written.

use std::ops::{Add, Sub};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A record's place in its partition.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
)]
pub struct Offset(pub i64);

impl Add<i64> for Offset {
    type Output = Self;

    fn add(self, records: i64) -> Self {
        Self(self.0 + records)
    }
}

impl Sub for Offset {
    type Output = i64;

    fn sub(self, earlier: Self) -> i64 {
        self.0 - earlier.0
    }
}

/// Counts a partition's changes of owner. One epoch has one owner.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
)]
pub struct LeaderEpoch(pub i32);

impl LeaderEpoch {
    /// More elections than a site holds while it does not know that another has taken over.
    const LEAP: i32 = 100_000;

    /// Kafka writes an unknown epoch as -1.
    pub fn from_wire(epoch: i32) -> Option<Self> {
        (epoch >= 0).then_some(Self(epoch))
    }

    pub fn to_wire(epoch: Option<Self>) -> i32 {
        epoch.map_or(-1, |epoch| epoch.0)
    }

    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }

    /// The first epoch of a promoted site. No two sites use one number for different records.
    pub fn leap(self) -> Self {
        Self(self.0.saturating_add(Self::LEAP))
    }
}

display_inner!(Offset, LeaderEpoch);
