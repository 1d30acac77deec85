//! Stories about one group, `g`, on virtual time. Clients are known by their client ids.

mod bounds;
mod consumer;
mod membership;
mod offsets;
mod pending;
mod random;
mod static_members;
mod steering;
mod stored;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::{Duration, Instant};

use bytes::{BufMut, Bytes};
use uuid::Uuid;

use super::GroupError::*;
use super::consumer::{PartitionSet, Standing};
use super::record::Record;
use super::*;
use crate::config::GroupsConfig;
use crate::coordinator::{Job, Machine, Now, Stored, Ticket};
use crate::metadata::{Image, Whereabouts};
use crate::types::{Offset, PartitionIndex, Timestamp, TopicId};

const GROUP: &str = "g";
const SECOND: Duration = Duration::from_secs(1);
const SESSION: Duration = Duration::from_secs(10);
const REBALANCE: Duration = Duration::from_secs(60);
const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const RETENTION: Duration = Duration::from_secs(7 * 24 * 60 * 60);

struct Scenario {
    groups: Groups,
    site: Image,
    /// They run only when a story says so.
    jobs: VecDeque<Job<Groups>>,
    now: Now,
    log: Vec<Record>,
    clients: BTreeMap<String, Client>,
    /// Who waits for each ticket.
    waiting: HashMap<Ticket, String>,
    tickets: u64,
}

#[derive(Default)]
struct Client {
    member_id: Name,
    instance_id: Option<Name>,
    generation: i32,
    join: Option<Result<Joined, GroupError>>,
    sync: Option<Result<Bytes, GroupError>>,
    beat: Option<Result<Standing, GroupError>>,
    /// The last assignment that a heartbeat brought.
    told: PartitionSet,
}

impl Scenario {
    fn new() -> Self {
        let settings = GroupsConfig {
            initial_rebalance_delay: Duration::ZERO,
            offset_retention: RETENTION,
            min_session_timeout: 6 * SECOND,
            max_session_timeout: 1800 * SECOND,
            ..GroupsConfig::default()
        };
        Self {
            site: Image::default(),
            jobs: VecDeque::new(),
            groups: Groups::new(settings, crate::group::Seats::new(usize::MAX)),
            now: Now { instant: Instant::now(), wall: Timestamp(1_700_000_000_000) },
            log: Vec::new(),
            clients: BTreeMap::new(),
            waiting: HashMap::new(),
            tickets: 0,
        }
    }

    /// A stable group, led by the first.
    fn with_members(names: &[&str]) -> Self {
        Self::new().gather(names)
    }

    /// Each member's instance id is its name.
    fn with_static_members(names: &[&str]) -> Self {
        let mut group = Self::new();
        names.iter().for_each(|&name| group.client(name).instance_id = Some(name.into()));
        group.gather(names)
    }

    fn gather(mut self, names: &[&str]) -> Self {
        names.iter().for_each(|name| self.join(name));
        if names.len() > 1 {
            self.join(names[0]);
        }
        names.iter().for_each(|name| self.sync(name));
        assert_eq!(self.state(), State::Stable);
        self
    }

    fn run<T>(&mut self, operation: impl FnOnce(&mut Groups, &mut Step) -> T) -> T {
        let mut step = Step::at(self.now, &self.site);
        let outcome = operation(&mut self.groups, &mut step);
        let Step { records, replies, jobs, .. } = step;
        self.log.extend(records);
        self.jobs.extend(jobs);
        for (ticket, reply) in replies {
            let name = self.waiting.remove(&ticket).expect("a ticket is answered once");
            self.client(&name).receive(reply);
        }
        outcome
    }

    fn finish_jobs(&mut self) {
        while let Some(job) = self.jobs.pop_front() {
            self.run(job());
        }
    }

    fn finish_job(&mut self) {
        let job = self.jobs.pop_front().expect("a job waits");
        self.run(job());
    }

    fn change_site(&mut self, change: impl FnOnce(&mut Image)) {
        change(&mut self.site);
        self.run(Groups::on_metadata);
    }

    fn client(&mut self, name: &str) -> &mut Client {
        self.clients.entry(name.to_owned()).or_default()
    }

    fn ticket(&mut self, name: &str) -> Ticket {
        self.tickets += 1;
        self.waiting.insert(Ticket(self.tickets), name.to_owned());
        Ticket(self.tickets)
    }

    fn join(&mut self, name: &str) {
        self.join_with(name, |_| {});
    }

    fn join_with(&mut self, name: &str, adjust: impl FnOnce(&mut Join)) {
        let ticket = self.ticket(name);
        let client = self.client(name);
        client.join = None;
        let mut join = Join {
            member_id: client.member_id.clone(),
            instance_id: client.instance_id.clone(),
            client_id: name.into(),
            client_host: "/127.0.0.1".into(),
            whereabouts: Whereabouts::default(),
            session_timeout: Some(SESSION),
            rebalance_timeout: REBALANCE,
            protocol_type: "consumer".into(),
            offers: offers(&["range"]),
            nonce: Uuid::from_u128(ticket.0.into()),
            takes_id_first: false,
            can_skip_assignment: true,
        };
        adjust(&mut join);
        self.run(|groups, step| groups.join(GROUP, join, ticket, step));
    }

    /// A leader assigns each member its client id.
    fn sync(&mut self, name: &str) {
        let members = self.groups.describe(GROUP).map_or(Vec::new(), |group| group.members);
        let profiles = members.iter().map(|member| &member.profile);
        self.sync_with(name, profiles.map(|p| (&*p.id, p.client_id.as_bytes())).collect());
    }

    fn sync_with(&mut self, name: &str, assignments: Vec<(&str, &[u8])>) {
        let ticket = self.ticket(name);
        self.client(name).sync = None;
        self.run_as(name, |groups, claim, generation, step| {
            let sync = Sync { claim, generation, protocol_type: None, protocol: None, assignments };
            groups.sync(GROUP, &sync, ticket, step);
        });
    }

    fn run_as<T>(
        &mut self,
        name: &str,
        operation: impl FnOnce(&mut Groups, Claim, Generation, &mut Step) -> T,
    ) -> T {
        let client = self.client(name);
        let (member_id, instance_id) = (client.member_id.clone(), client.instance_id.clone());
        let generation = Generation(client.generation);
        let claim = Claim { member_id: &member_id, instance_id: instance_id.as_deref() };
        self.run(|groups, step| operation(groups, claim, generation, step))
    }

    fn heartbeat(&mut self, name: &str) -> Result<(), GroupError> {
        self.run_as(name, |groups, claim, at, step| groups.heartbeat(GROUP, claim, at, step))
    }

    fn leave(&mut self, name: &str) -> Result<(), GroupError> {
        self.run_as(name, |groups, claim, _, step| groups.leave(GROUP, &[claim], step))?[0]
    }

    /// A client that has never joined commits as a tool does.
    fn commit(&mut self, name: &str, topic: &str, offset: i64) -> Result<(), GroupError> {
        self.commit_all(name, vec![partition_commit(topic, 0, offset)], None)?[0]
    }

    fn commit_all(
        &mut self,
        name: &str,
        partitions: Vec<PartitionCommit>,
        retention: Option<Duration>,
    ) -> Result<Vec<Result<(), GroupError>>, GroupError> {
        self.run_as(name, |groups, claim, generation, step| {
            let generation = Some(generation).filter(|_| !claim.member_id.is_empty());
            groups.commit(
                GROUP,
                &Commit { claim, generation, knows_member_epochs: true, retention, partitions },
                step,
            )
        })
    }

    fn advance(&mut self, span: Duration) {
        let end = self.now.instant + span;
        while let Some(at) = self.groups.next_deadline().filter(|&at| at <= end) {
            self.move_clocks_to(at.max(self.now.instant));
            self.run(Groups::on_deadline);
        }
        self.move_clocks_to(end);
    }

    /// Lets time pass while these clients send heartbeats.
    fn advance_with(&mut self, alive: &[&str], span: Duration) {
        for _ in 0..span.as_secs() {
            for name in alive {
                assert!(matches!(self.heartbeat(name), Ok(()) | Err(RebalanceInProgress)));
            }
            self.advance(SECOND);
        }
    }

    fn move_clocks_to(&mut self, instant: Instant) {
        self.now = Now { instant, wall: self.now.wall.plus(instant - self.now.instant) };
    }

    /// What the stored form of the log loads as.
    fn replayed(&self) -> Groups {
        let mut groups = Groups::new(self.groups.settings.clone(), self.groups.seats().clone());
        for record in &self.log {
            groups.apply(&Record::decode(&record.key(), record.value().as_deref()).unwrap());
        }
        groups
    }

    fn restart(&mut self) {
        self.groups = self.replayed();
        self.waiting.clear();
        self.jobs.clear();
        self.groups.on_loaded(self.now);
    }

    fn state(&self) -> State {
        self.groups.describe(GROUP).unwrap().state
    }

    fn exists(&self) -> bool {
        self.groups.describe(GROUP).is_ok()
    }

    /// The members' client ids.
    fn members(&self) -> Vec<String> {
        let members = self.groups.describe(GROUP).unwrap().members;
        members.iter().map(|member| member.profile.client_id.to_string()).collect()
    }

    fn offset(&self, topic: &str) -> Option<i64> {
        self.groups.offset(GROUP, topic, PartitionIndex(0)).map(|committed| committed.offset.0)
    }

    #[track_caller]
    fn joined(&self, name: &str) -> &Joined {
        self.clients[name].join.as_ref().expect("the join still waits").as_ref().unwrap()
    }

    fn join_error(&self, name: &str) -> Option<GroupError> {
        self.clients[name].join.as_ref()?.as_ref().err().copied()
    }

    fn is_waiting(&self, name: &str) -> bool {
        self.waiting.values().any(|waiter| waiter == name)
    }

    #[track_caller]
    fn assignment(&self, name: &str) -> Result<&str, GroupError> {
        let answer = self.clients[name].sync.as_ref().expect("the sync still waits");
        answer.as_ref().map(|bytes| str::from_utf8(bytes).unwrap()).map_err(|error| *error)
    }
}

impl Client {
    fn receive(&mut self, reply: Reply) {
        match reply {
            Reply::Join(Ok(joined)) => {
                (self.member_id, self.generation) = (joined.member_id.clone(), joined.generation.0);
                self.join = Some(Ok(joined));
            }
            Reply::Join(Err(JoinRefused { error, member_id })) => {
                self.member_id = if error == UnknownMember { Name::default() } else { member_id };
                self.join = Some(Err(error));
            }
            Reply::Sync(answer) => self.sync = Some(answer.map(|assigned| assigned.assignment)),
            Reply::Beat(answer) => {
                if let Ok(Standing { epoch, assignment, .. }) = &answer {
                    self.generation = epoch.0;
                    self.told = assignment.clone().unwrap_or(self.told.clone());
                }
                self.beat = Some(answer);
            }
        }
    }
}

/// Offers whose metadata subscribes to the topic `read`.
fn offers(protocols: &[&str]) -> Vec<Offer> {
    let offer = |&protocol: &&str| Offer { protocol: protocol.into(), metadata: reading("read") };
    protocols.iter().map(offer).collect()
}

fn reading(topic: &str) -> Bytes {
    let mut subscription = Vec::new();
    subscription.put_i16(0);
    subscription.put_i32(1);
    subscription.put_i16(topic.len() as i16);
    subscription.put_slice(topic.as_bytes());
    subscription.put_i32(-1);
    subscription.into()
}

fn topic_id(topic: &str) -> TopicId {
    TopicId(Uuid::from_u128(crc32c::crc32c(topic.as_bytes()).into()))
}

fn partition_commit(topic: &str, partition: i32, offset: i64) -> PartitionCommit<'static> {
    PartitionCommit {
        topic: topic.into(),
        topic_id: topic_id(topic),
        partition: PartitionIndex(partition),
        offset: Offset(offset),
        leader_epoch: None,
        metadata: "",
    }
}
