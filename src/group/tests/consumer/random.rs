//! Seeded runs of members of both protocols, through lost answers, crashes and compaction.
//!
//! `GROUP_SEEDS=48..5000 cargo test --lib consumer::random` runs others.

use std::collections::HashSet;

use fastrand::Rng;

use super::process::{Kind, Next, Process, TOPICS};
use super::*;

const PLACES: usize = 5;

struct World {
    group: Scenario,
    rng: Rng,
    kinds: &'static [Kind],
    places: [Option<Process>; PLACES],
    started: usize,
}

impl World {
    fn new(seed: u64) -> Self {
        use Kind::*;
        let mut group = Scenario::new();
        group.site = Image::with_racks(&["a"]);
        TOPICS.iter().for_each(|name| _ = group.site.put_topic(name, &[1; 3]));
        let mixes: [&[Kind]; 3] = [
            &[Modern],
            &[Modern, Modern, Eager, Cooperative],
            &[Modern, Eager, Cooperative, Cooperative],
        ];
        let kinds = mixes[seed as usize % mixes.len()];
        Self { group, rng: Rng::with_seed(seed), kinds, places: Default::default(), started: 0 }
    }

    fn act(&mut self) {
        let (place, roll) = (self.rng.usize(..PLACES), self.rng.u8(..100));
        let (group, rng) = (&mut self.group, &mut self.rng);
        match (roll, &mut self.places[place]) {
            (0..10, _) => drop(group.jobs.pop_front().map(|job| group.run(job()))),
            (10..14, _) => group.advance(rng.u32(..4) * SECOND),
            (14, _) => self.change_topic(),
            (15..25, None) => self.start(place),
            (_, None) => {}
            (15, process) => *process = None,
            (16 | 17, process) => process.take().unwrap().leave(group),
            (18 | 19, Some(process)) => process.lose_connection(group),
            (20 | 22, Some(process)) => process.lose_answer(group),
            (21, Some(process)) => {
                process.lose_connection(group);
                (process.topics, process.by_pattern) = (some_topics(rng), rng.bool());
            }
            (_, Some(process)) => process.take_turn(group),
        }
    }

    fn start(&mut self, place: usize) {
        self.started += 1;
        let (name, kind) = (format!("p{}", self.started), *self.rng.choice(self.kinds).unwrap());
        self.places[place] = Some(Process {
            id: if kind == Kind::Modern { name.as_str().into() } else { Name::default() },
            name,
            kind,
            instance_id: (place < 2).then(|| place.to_string().into()),
            generation: 0,
            topics: some_topics(&mut self.rng),
            by_pattern: self.rng.bool(),
            reading: PartitionSet::default(),
            told: PartitionSet::default(),
            next: Next::Join,
        });
    }

    fn change_topic(&mut self) {
        let name = self.rng.choice(TOPICS).unwrap();
        let size = self.group.site.topic(name).map_or(0, |topic| topic.partitions.len());
        if self.rng.bool() {
            return self.group.change_site(|site| _ = site.put_topic(name, &vec![1; size + 1]));
        }
        self.group.change_site(|site| site.remove_topic(name));
        // Classic members know topics by name, and would take the next one for this.
        for process in self.places.iter_mut().flatten().filter(|it| it.kind != Kind::Modern) {
            process.lose_connection(&mut self.group);
            process.lose_partitions();
        }
    }

    /// The coordinator dies with only some of its last records stored, and no answer sent.
    fn crash(&mut self, stored: usize) {
        self.group.log.truncate(self.rng.usize(stored..=self.group.log.len()));
        for process in self.places.iter_mut().flatten() {
            process.lose_connection(&mut self.group);
        }
        self.compact();
        self.group.fail_over();
    }

    /// Drops some records that later ones replace, and some tombstones that have nothing to delete.
    fn compact(&mut self) {
        let keys: Vec<_> = self.group.log.iter().map(Record::key).collect();
        let last: HashMap<_, _> = keys.iter().zip(0..).collect();
        let (mut numbered, mut kept) = (keys.iter().zip(0..), HashSet::new());
        self.group.log.retain(|record| {
            let (key, number) = numbered.next().unwrap();
            let may_go = last[key] > number || !kept.contains(key) && record.value().is_none();
            let stays = !may_go || self.rng.u8(..4) == 0;
            kept.extend(stays.then_some(key));
            stays
        });
    }

    /// A process that is no longer a member has its own timers, and stops reading. So does a static
    /// one that a classic group has left behind.
    fn stop_outcasts(&mut self) {
        let groups = &self.group.groups;
        let (classic, modern) = (groups.describe(GROUP), groups.describe_consumers(GROUP));
        let old = classic.iter().flat_map(|it| &it.members).map(|it| &it.profile.id);
        let new = modern.iter().flat_map(|it| &it.members).map(|it| &it.member.id);
        let members: Vec<_> = old.chain(new).collect();
        let generation = classic.as_ref().map(|_| groups.groups[GROUP].classic.generation().0);
        for process in self.places.iter_mut().flatten() {
            let is_left_behind = process.instance_id.is_some()
                && generation.is_ok_and(|it| it != process.generation);
            let is_outcast = !members.contains(&&process.id);
            if is_outcast || is_left_behind {
                if let Some(client) = self.group.clients.get_mut(&process.name) {
                    client.sync = client.sync.take().map(|_| Err(RebalanceInProgress));
                    client.beat = client.beat.take().map(|it| it.and(Err(UnknownMember)));
                }
                process.lose_partitions();
            }
        }
    }

    fn readers(&self) -> HashMap<crate::types::PartitionKey, &Process> {
        let mut readers = HashMap::new();
        for process in self.places.iter().flatten() {
            for key in process.reading.iter() {
                let other = readers.insert(key, process).map(|other| &other.name);
                assert_eq!(other, None, "{} reads {key:?} too", process.name);
            }
        }
        readers
    }

    fn check_replay(&mut self) {
        self.compact();
        let (live, replayed) = (&self.group.groups, self.group.replayed());
        assert_eq!(replayed.describe_consumers(GROUP), live.describe_consumers(GROUP));
    }

    /// Nothing more goes wrong, and every partition comes to be read by a subscriber.
    fn check_convergence(&mut self) {
        for round in 0..36 {
            for process in self.places.iter_mut().flatten() {
                // A classic group leaves it to its members to notice changes.
                if round == 28 && self.group.exists() {
                    process.lose_connection(&mut self.group);
                }
            }
            for place in (0..PLACES).cycle().take(4 * PLACES) {
                self.places[place].iter_mut().for_each(|it| it.take_turn(&mut self.group));
                self.group.finish_jobs();
                self.readers();
            }
            self.group.advance(3 * SECOND);
            self.stop_outcasts();
        }
        let (readers, processes) = (self.readers(), || self.places.iter().flatten());
        let mut expected = 0;
        for topic in self.group.site.topics() {
            let is_reader = |process: &Process| process.topics.contains(&&*topic.name);
            let read = readers.iter().filter(|(key, it)| key.topic == topic.id && is_reader(it));
            let wanted = if processes().any(is_reader) { topic.partitions.len() } else { 0 };
            assert_eq!(read.count(), wanted, "partitions of {}", topic.name);
            expected += wanted;
        }
        assert_eq!(readers.len(), expected);
        if processes().any(|process| process.kind == Kind::Modern) {
            assert_eq!(self.group.consumers().state, ConsumerState::Stable);
        }
    }

    fn check_end(mut self) {
        self.group.advance(DAY);
        self.group.finish_jobs();
        self.group.advance(DAY);
        assert!(self.group.waiting.is_empty(), "a request was never answered");
        let last: HashMap<_, _> = self.group.log.iter().map(|it| (it.key(), it.value())).collect();
        assert!(last.values().all(Option::is_none), "a record outlives the group");
        assert_eq!(self.group.groups.room_for(GROUP), Scenario::new().groups.room_for(GROUP));
        assert_eq!(self.group.groups.next_deadline(), None);
    }
}

fn some_topics(rng: &mut Rng) -> Vec<&'static str> {
    let mask = rng.u8(1..8);
    (0..TOPICS.len()).filter(|place| mask & (1 << place) != 0).map(|place| TOPICS[place]).collect()
}

/// Returns how often the group changed protocol.
fn play(seed: u64) -> usize {
    let (mut world, mut conversions) = (World::new(seed), 0);
    for step in 0..500 {
        let (stored, was_classic) = (world.group.log.len(), world.group.exists());
        world.act();
        if world.rng.u8(..if world.group.log.len() > stored { 20 } else { 250 }) == 0 {
            world.crash(stored);
        } else if step % 50 == 0 {
            world.check_replay();
        }
        world.stop_outcasts();
        world.readers();
        conversions += usize::from(was_classic != world.group.exists());
    }
    world.check_convergence();
    world.check_replay();
    world.check_end();
    conversions
}

#[test]
fn no_partition_has_two_readers_and_every_group_converges() {
    let seeds = std::env::var("GROUP_SEEDS").unwrap_or("0..48".to_owned());
    let (first, end) = seeds.split_once("..").expect("GROUP_SEEDS is FIRST..END");
    let seeds = first.parse().unwrap()..end.parse().unwrap();
    let conversions: usize = seeds.clone().inspect(|seed| println!("seed {seed}")).map(play).sum();
    assert!(conversions > seeds.count(), "only {conversions} changes of protocol");
}
