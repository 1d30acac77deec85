//! One topic's layout while it is worked on, and the choices that are made a partition at a time.

use super::roster::{Load, Roster, Seat, Share};

pub struct Draft<'a> {
    pub roster: &'a Roster,
    /// The partitions that may change. Others are only counted.
    pub rows: Vec<Row>,
    /// The seat that gives up none of the topic, unless it drains.
    pub anchor: Option<Seat>,
    topic: Load,
    /// By rack: what its open seats have of the topic, less their even part rounded down.
    racks: Load,
    /// It includes the topic.
    site: &'a mut Load,
}

pub struct Row {
    pub partition: usize,
    pub replicas: Vec<Seat>,
    /// How many of the first replicas must stay where they are.
    pub pinned: usize,
}

/// How much a seat has: of the topic, then in its rack, then of the site. The least is given more.
pub type Burden = (i64, i64, i64);

impl<'a> Draft<'a> {
    /// The topic is to end up with this many partitions, and this many replicas in all.
    pub fn new(roster: &'a Roster, site: &'a mut Load, partitions: usize, replicas: usize) -> Self {
        let mut racks = Load::none(roster);
        for (share, total) in [(Share::Owners, partitions), (Share::Replicas, replicas)] {
            for seat in &roster.open {
                racks.add(share, roster.rack[*seat], -((total / roster.open.len()) as i64));
            }
        }
        Self { roster, rows: Vec::new(), anchor: None, topic: Load::none(roster), racks, site }
    }

    /// Counts a partition that is to stay as it is.
    pub fn count(&mut self, replicas: &[Seat]) {
        self.count_in_topic(replicas, 1);
    }

    /// Takes in a partition that may change, and returns its row.
    pub fn take(&mut self, partition: usize, replicas: Vec<Seat>) -> usize {
        self.count(&replicas);
        self.rows.push(Row { partition, pinned: replicas.len(), replicas });
        self.rows.len() - 1
    }

    pub fn edit(&mut self, row: usize, change: impl FnOnce(&mut Vec<Seat>)) {
        let mut replicas = std::mem::take(&mut self.rows[row].replicas);
        self.count_in_topic(&replicas, -1);
        self.site.count(&replicas, -1);
        change(&mut replicas);
        self.count_in_topic(&replicas, 1);
        self.site.count(&replicas, 1);
        self.rows[row].replicas = replicas;
    }

    pub fn burden(&self, share: Share, seat: Seat) -> Burden {
        let rack = self.racks.of(share, self.roster.rack[seat]);
        (self.topic.of(share, seat), rack, self.site.of(share, seat))
    }

    /// Gives a row the best of `seats` as one more replica. False if it has them all.
    pub fn add_replica(&mut self, row: usize, seats: &[Seat]) -> bool {
        let best = self.best_addition(row, seats);
        best.map(|seat| self.edit(row, |replicas| replicas.push(seat))).is_some()
    }

    /// Takes away the replica that a row can best do without.
    pub fn drop_replica(&mut self, row: usize) {
        let (roster, replicas) = (self.roster, &self.rows[row].replicas);
        let worst = replicas.iter().copied().max_by_key(|&seat| {
            let crowding = roster.in_rack_of(seat, replicas);
            (
                Some(seat) != self.anchor,
                roster.standing[seat],
                crowding,
                self.burden(Share::Replicas, seat),
            )
        });
        self.edit(row, |replicas| replicas.retain(|seat| Some(*seat) != worst));
    }

    /// Replaces a row's draining replicas for as long as an open seat can take one.
    pub fn drain(&mut self, row: usize) {
        let roster = self.roster;
        while let replicas = &self.rows[row].replicas
            && let Some(slot) = replicas.iter().position(|seat| roster.is_draining(*seat))
            && roster.open.iter().any(|seat| !replicas.contains(seat))
        {
            self.edit(row, |replicas| _ = replicas.remove(slot));
            self.rows[row].pinned = self.rows[row].pinned.saturating_sub(1);
            self.add_replica(row, &roster.open);
        }
    }

    /// Makes the anchor a row's preferred owner, if it serves.
    pub fn return_to_anchor(&mut self, row: usize) {
        let Some(anchor) = self.anchor.filter(|seat| self.roster.is_open(*seat)) else { return };
        if !self.rows[row].replicas.contains(&anchor) {
            self.edit(row, |replicas| replicas.push(anchor));
            self.drop_replica(row);
        }
        self.promote(row, anchor, 0);
    }

    /// Moves a row's replicas out of racks that have two more of them than another could have.
    pub fn spread_over_racks(&mut self, row: usize) {
        let roster = self.roster;
        while let Some(spare) = self.best_addition(row, &roster.open) {
            let replicas = &self.rows[row].replicas;
            let crowding = |seat| roster.in_rack_of(seat, replicas);
            let crowded = (replicas.iter().copied())
                .filter(|&seat| roster.is_open(seat) && crowding(seat) > crowding(spare) + 1)
                .filter(|&seat| Some(seat) != self.anchor)
                .max_by_key(|&seat| (crowding(seat), self.burden(Share::Replicas, seat)));
            let Some(crowded) = crowded else { return };
            self.replace(row, crowded, spare);
        }
    }

    pub fn replace(&mut self, row: usize, old: Seat, new: Seat) {
        self.edit(row, |all| all.iter_mut().filter(|it| **it == old).for_each(|it| *it = new));
    }

    /// Puts a row's replica in this slot, and the one that was there in its place.
    pub fn promote(&mut self, row: usize, seat: Seat, slot: usize) {
        self.edit(row, |replicas| {
            let from = replicas.iter().position(|it| *it == seat).expect("it is a replica");
            replicas.swap(from, slot);
        });
    }

    /// Orders each row's followers so that no one instance inherits most of a failed one's work.
    /// Returns whether it changed any.
    pub fn even_out_heirs(&mut self) -> bool {
        let (mut changed, mut sweeps) = (true, 0);
        while std::mem::take(&mut changed) {
            sweeps += 1;
            for row in 0..self.rows.len() {
                let [owner, heir, ref others @ ..] = self.rows[row].replicas[..] else { continue };
                let inherits = |seat: &Seat| self.inherits(owner, *seat);
                let open = others.iter().copied().filter(|seat| self.roster.is_open(*seat));
                let (of_topic, of_site) = inherits(&heir);
                if let Some(best) = open.min_by_key(inherits)
                    && inherits(&best) < (of_topic - 1, of_site - 1)
                {
                    self.promote(row, best, 1);
                    changed = true;
                }
            }
        }
        sweeps > 1
    }

    fn inherits(&self, owner: Seat, heir: Seat) -> (i64, i64) {
        (self.topic.heirs[owner][heir], self.site.heirs[owner][heir])
    }

    fn best_addition(&self, row: usize, seats: &[Seat]) -> Option<Seat> {
        let (roster, replicas) = (self.roster, &self.rows[row].replicas);
        seats.iter().copied().filter(|seat| !replicas.contains(seat)).min_by_key(|&seat| {
            let share = if replicas.is_empty() { Share::Owners } else { Share::Replicas };
            let (topic, rack, site) = self.burden(share, seat);
            let (inherits, inherits_in_site) = match replicas[..] {
                [owner] => self.inherits(owner, seat),
                _ => (0, 0),
            };
            let fit = (roster.standing[seat], roster.in_rack_of(seat, replicas));
            (fit, inherits, topic, rack, inherits_in_site, site)
        })
    }

    fn count_in_topic(&mut self, replicas: &[Seat], times: i64) {
        self.topic.count(replicas, times);
        for (slot, seat) in replicas.iter().enumerate().filter(|it| self.roster.is_open(*it.1)) {
            let rack = self.roster.rack[*seat];
            self.racks.add(Share::Replicas, rack, times);
            self.racks.add(Share::Owners, rack, if slot == 0 { times } else { 0 });
        }
    }
}
