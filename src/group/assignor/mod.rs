//! Shares partitions among a group's members. It knows numbers only, and nothing of Kafka.

/// A rack, numbered from 0 within one problem.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Rack(pub u32);

/// A place in [`Problem::members`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Seat(pub u32);

/// The order of members and of topics breaks ties, so callers keep it the same between rounds.
#[derive(Clone, Debug, Default)]
pub struct Problem {
    /// Each topic's partitions.
    pub topics: Vec<Vec<Partition>>,
    /// The different sets of topics that members read, as ascending places in `topics`.
    pub subscriptions: Vec<Vec<usize>>,
    pub members: Vec<Member>,
}

#[derive(Clone, Copy, Debug)]
pub struct Member {
    /// A place in [`Problem::subscriptions`].
    pub subscription: usize,
    pub home: Option<Rack>,
}

#[derive(Clone, Copy, Debug)]
pub struct Partition {
    /// Its owner's.
    pub rack: Option<Rack>,
    /// Who had it before. That member may no longer subscribe to its topic.
    pub holder: Option<Seat>,
}

/// Who gets each partition, laid out as [`Problem::topics`]. `None` only if nobody subscribes.
pub type Assignment = Vec<Vec<Option<Seat>>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    /// Fair, then local, then sticky.
    LocalSticky,
    /// The same, with one partition number across all topics as the unit. All subscriptions must
    /// be equal.
    LocalStickyByNumber,
    /// Kafka's `uniform`: fair, then sticky.
    Uniform,
    /// Kafka's `range`.
    Range,
}
