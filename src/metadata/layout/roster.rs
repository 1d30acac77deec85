//! The instances that replicas can be laid out on, and how much each of them carries.

use twox_hash::XxHash32;

use crate::metadata::Image;
use crate::types::InstanceId;

/// An instance's place in the [`Roster`].
pub type Seat = usize;

/// In the order in which instances are given new replicas.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    /// It serves and is not draining. Only these are evened out.
    Open,
    Stopped,
    Draining,
}

pub struct Roster {
    ids: Vec<InstanceId>,
    pub standing: Vec<Standing>,
    /// Each seat's rack, named by the first seat in it.
    pub rack: Vec<Seat>,
    pub open: Vec<Seat>,
}

/// What is to be spread evenly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Share {
    Owners,
    Replicas,
}

/// What some partitions come to, seat by seat.
pub struct Load {
    shares: Vec<[i64; 2]>,
    /// For each preferred owner, how many of its partitions each other seat would take over.
    pub heirs: Vec<Vec<i64>>,
}

impl Roster {
    pub fn of(image: &Image) -> Self {
        let all = image.instances();
        let standing = all.iter().map(|(id, it)| match (it.orders.draining, image.serves(*id)) {
            (true, _) => Standing::Draining,
            (false, true) => Standing::Open,
            (false, false) => Standing::Stopped,
        });
        let standing: Vec<_> = standing.collect();
        let first_in = |rack: &str| all.values().take_while(|it| it.rack != rack).count();
        Self {
            ids: all.keys().copied().collect(),
            rack: all.values().map(|it| first_in(&it.rack)).collect(),
            open: (0..all.len()).filter(|seat| standing[*seat] == Standing::Open).collect(),
            standing,
        }
    }

    pub fn size(&self) -> usize {
        self.ids.len()
    }

    pub fn is_open(&self, seat: Seat) -> bool {
        self.standing[seat] == Standing::Open
    }

    pub fn is_draining(&self, seat: Seat) -> bool {
        self.standing[seat] == Standing::Draining
    }

    pub fn id(&self, seat: Seat) -> InstanceId {
        self.ids[seat]
    }

    pub fn ids(&self, seats: &[Seat]) -> Vec<InstanceId> {
        seats.iter().map(|seat| self.id(*seat)).collect()
    }

    pub fn seats(&self, ids: &[InstanceId]) -> impl Iterator<Item = Seat> {
        ids.iter().filter_map(|id| self.ids.binary_search(id).ok())
    }

    /// How many of `replicas` share a rack with `seat`.
    pub fn in_rack_of(&self, seat: Seat, replicas: &[Seat]) -> usize {
        replicas.iter().filter(|other| self.rack[**other] == self.rack[seat]).count()
    }
}

impl Load {
    pub fn none(roster: &Roster) -> Self {
        let size = roster.size();
        Self { shares: vec![[0; 2]; size], heirs: vec![vec![0; size]; size] }
    }

    /// The whole site's, once its moves are over.
    pub fn of_site(roster: &Roster, image: &Image) -> Self {
        let mut load = Self::none(roster);
        for (replicas, partitions) in image.layouts() {
            load.count(&Vec::from_iter(roster.seats(replicas)), *partitions);
        }
        load
    }

    /// Stands in for the site's where many topics are decided on one image. By the real one they
    /// would all pick the same instance; by this, each has a favourite of its own.
    pub fn drawn_for(roster: &Roster, topic: &str) -> Self {
        let draw = |id: &InstanceId| XxHash32::oneshot(id.0 as u32, topic.as_bytes()).into();
        Self { shares: roster.ids.iter().map(|id| [draw(id); 2]).collect(), ..Self::none(roster) }
    }

    pub fn of(&self, share: Share, seat: Seat) -> i64 {
        self.shares[seat][share as usize]
    }

    pub fn add(&mut self, share: Share, seat: Seat, amount: i64) {
        self.shares[seat][share as usize] += amount;
    }

    /// Counts so many partitions in, or with a negative number out.
    pub fn count(&mut self, replicas: &[Seat], times: i64) {
        replicas.iter().for_each(|seat| self.add(Share::Replicas, *seat, times));
        if let [owner, rest @ ..] = replicas {
            self.add(Share::Owners, *owner, times);
            rest.iter().take(1).for_each(|heir| self.heirs[*owner][*heir] += times);
        }
    }
}
