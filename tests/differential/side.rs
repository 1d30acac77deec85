//! One run of a scenario against one server, and the transcript that it leaves.

use std::any::Any;
use std::fmt::{self, Debug, Display};
use std::net::SocketAddr;
use std::panic::{AssertUnwindSafe, catch_unwind};

use kafka_protocol::messages::*;
use kafka_protocol::protocol::Request;

use crate::access::PASSWORD;
use crate::cases::Scenario;
use crate::normalise::Normaliser;
use crate::support::acls::Acl;
use crate::support::requests::{self, LATEST, SET, TOPIC};
use crate::support::sasl::PLAIN;
use crate::support::{Batch, Client, Topic, wait_until};
use crate::tree::Tree;

const HOUR_MS: i64 = 3_600_000;

/// A server under comparison.
pub struct Target {
    pub address: SocketAddr,
    /// Set if `address` needs a login, where `admin` is a super user. This port needs none.
    pub anonymous: Option<SocketAddr>,
    pub cluster_id: String,
    /// When the test began. Later timestamps come from a server's clock; the tests' own are earlier.
    pub started: i64,
    /// Keeps this run's topics and groups apart from whatever else the server holds.
    prefix: String,
}

impl Target {
    /// Waits for what Kafka sets up at its first use.
    pub fn prepare(address: SocketAddr, anonymous: Option<SocketAddr>, started: i64) -> Self {
        let mut client = connect(address, anonymous);
        wait_until("producer ids", || client.ask(&requests::init_producer_id()).error_code == 0);
        wait_until("a coordinator", || {
            client.call(&requests::find_coordinator("any", 0), 0).error_code == 0
        });
        let cluster_id = client.ask(&DescribeClusterRequest::default()).cluster_id.to_string();
        let target = Self {
            address,
            anonymous,
            cluster_id,
            started,
            prefix: format!("diff{:08x}-", fastrand::u32(..)),
        };
        settle(&mut client, &format!("{}fence", target.prefix));
        wait_until("groups to load", || client.ask(&ListGroupsRequest::default()).error_code == 0);
        client.coordinator_of("any");
        let transactions = ListTransactionsRequest::default();
        settle(&mut client, &format!("{}fence", target.prefix));
        wait_until("transactions to load", || client.ask(&transactions).error_code == 0);
        target
    }

    pub fn clean_up(&self) {
        let mut client = connect(self.address, self.anonymous);
        if self.anonymous.is_some() {
            client.delete_acls(&Acl::any());
        }
        let topics = client.ask(&MetadataRequest::default().with_topics(None)).topics;
        let names = topics.iter().filter_map(|topic| Some(topic.name.as_ref()?.as_str()));
        let ours: Vec<_> = names.filter(|name| name.starts_with(&self.prefix)).collect();
        // Each costs a sync, so on a busy disk one request for all might outlast the client's patience.
        for some in ours.chunks(10) {
            client.call(&requests::delete_topics(some, 5), 5);
        }
    }
}

fn connect(address: SocketAddr, anonymous: Option<SocketAddr>) -> Client {
    let client = Client::connect(address);
    if anonymous.is_some() { client.logged_in(PLAIN, "admin", PASSWORD) } else { client }
}

/// Kafka's broker applies the controller's changes a moment late, in order, and shows each before
/// it has acted on it. So once it shows a second later change, it has acted on all earlier ones.
fn settle(client: &mut Client, fence: &str) {
    client.ask(&requests::create_topics([requests::new_topic(fence, 1, &[])]));
    for _ in 0..2 {
        let (key, value) = ("retention.ms", fastrand::u32(1..).to_string());
        client.ask(&requests::incremental_alter_configs(TOPIC, fence, &[(SET, key, Some(&value))]));
        wait_until("a config change to show", || {
            let shown =
                client.ask(&requests::describe_configs(TOPIC, fence, &[key])).results.remove(0);
            shown.configs.iter().any(|config| config.value.as_deref() == Some(&value))
        });
    }
}

pub struct Answer {
    pub case: String,
    pub key: ApiKey,
    pub version: i16,
    pub tree: Tree,
}

pub struct Transcript {
    pub scenario: &'static str,
    pub answers: Vec<Answer>,
    panic: Option<String>,
}

impl Transcript {
    pub fn failure(&self) -> Option<String> {
        self.panic.as_ref().map(|panic| format!("{} stopped {panic}", self.scenario))
    }
}

impl Display for Transcript {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.answers.iter().try_for_each(|Answer { case, key, version, tree }| {
            writeln!(out, "{} / {case} / {key:?} v{version}: {tree}", self.scenario)
        })
    }
}

/// A request that waits on a connection of its own.
pub struct Pending<R>(Client, std::marker::PhantomData<R>);

/// What a scenario talks to. It cannot tell which server that is.
pub struct Side<'a> {
    /// For requests that only set the stage.
    pub client: Client,
    /// The version under test. A request that lacks it is sent at its nearest.
    pub version: i16,
    pub target: &'a Target,
    /// No other run of a scenario has it.
    pub index: usize,
    prefix: String,
    normaliser: Normaliser<'a>,
    answers: Vec<Answer>,
}

impl<'a> Side<'a> {
    pub fn play(target: &'a Target, index: usize, scenario: &Scenario) -> Transcript {
        let prefix = format!("{}{index:03}-", target.prefix);
        let mut side = Self {
            client: connect(target.address, target.anonymous),
            version: scenario.version,
            target,
            index,
            normaliser: Normaliser::new(target, prefix.clone()),
            prefix,
            answers: Vec::new(),
        };
        let panic =
            catch_unwind(AssertUnwindSafe(|| (scenario.run)(&mut side))).err().map(|panic| {
                let message = panic.downcast_ref::<String>().map_or("a panic", String::as_str);
                format!("at v{} on {}: {message}", scenario.version, target.address)
            });
        Transcript { scenario: scenario.name, answers: side.answers, panic }
    }

    pub fn version_of<R: Request>(&self) -> i16 {
        self.version.clamp(R::VERSIONS.min, R::VERSIONS.max)
    }

    /// A name for a topic or a group that no other run of a scenario has.
    pub fn name(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    /// A recent time that is the same on both sides.
    pub fn time(&self) -> i64 {
        self.target.started - HOUR_MS
    }

    /// A batch that is the same on both sides.
    pub fn batch(&self, values: &[&str]) -> Batch {
        Batch::of(values).at(self.time())
    }

    /// Creates a topic, and waits until all of it serves.
    pub fn topic(&mut self, name: &str, partitions: i32, configs: &[(&str, &str)]) -> Topic {
        let topic = self.client.create_topic(&self.name(name), partitions, configs);
        self.normaliser.alias(&topic.id.to_string());
        for partition in 0..partitions {
            let request = requests::list_offsets(&topic, partition, LATEST);
            wait_until("a new partition", || {
                self.client.ask(&request).topics[0].partitions[0].error_code == 0
            });
        }
        topic
    }

    /// Waits until every change of metadata made so far has taken effect.
    pub fn settle(&mut self) {
        let fence = self.name("fence");
        settle(&mut self.client, &fence);
    }

    /// Sends a request and records its answer, or that the connection closed.
    pub fn check<R: Request<Response: Reply>>(&mut self, case: &str, request: &R) -> R::Response {
        self.check_part(case, request, |_| {})
    }

    /// Like [`Side::check`], where `trim` removes what belongs to other scenarios.
    pub fn check_part<R: Request<Response: Reply>>(
        &mut self,
        case: &str,
        request: &R,
        trim: impl FnOnce(&mut R::Response),
    ) -> R::Response {
        let version = self.version_of::<R>();
        self.client.send(request, version);
        let mut answer = self.client.try_receive::<R>(version);
        match &mut answer {
            Some(answer) => trim(answer),
            None => self.client = self.connect(),
        }
        self.record_answer::<R>(case, answer)
    }

    /// Sends a request that will wait for something.
    pub fn begin<R: Request>(&self, request: &R) -> Pending<R> {
        let mut client = self.connect();
        client.send(request, self.version_of::<R>());
        Pending(client, std::marker::PhantomData)
    }

    pub fn finish<R: Request<Response: Reply>>(
        &mut self,
        case: &str,
        mut pending: Pending<R>,
    ) -> R::Response {
        let answer = pending.0.try_receive::<R>(self.version_of::<R>());
        self.record_answer::<R>(case, answer)
    }

    pub fn connect(&self) -> Client {
        connect(self.target.address, self.target.anonymous)
    }

    fn record_answer<R: Request<Response: Reply>>(
        &mut self,
        case: &str,
        answer: Option<R::Response>,
    ) -> R::Response {
        let tree = answer.as_ref().map_or_else(|| Tree::Leaf("closed".to_owned()), tree_of);
        self.record(case, ApiKey::try_from(R::KEY).unwrap(), self.version_of::<R>(), tree);
        answer.unwrap_or_default()
    }

    pub fn record(&mut self, case: &str, key: ApiKey, version: i16, tree: Tree) {
        let tree = self.normaliser.tree(key, "", tree);
        self.answers.push(Answer { case: case.to_owned(), key, version, tree });
    }
}

pub trait Reply: Any + Debug + Default {}
impl<T: Any + Debug + Default> Reply for T {}

/// Fetched records are compared by their size and as decoded batches, since a clock may be in them.
fn tree_of(answer: &impl Reply) -> Tree {
    let Some(mut fetched) = (answer as &dyn Any).downcast_ref::<FetchResponse>().cloned() else {
        return Tree::of(answer);
    };
    let partitions = fetched.responses.iter_mut().flat_map(|topic| &mut topic.partitions);
    let mut batches = Vec::new();
    for records in partitions.filter_map(|partition| partition.records.as_mut()) {
        batches.extend(Batch::decode_all(records));
        *records = format!("{} bytes", records.len()).into();
    }
    let Tree::Fields(mut fields) = Tree::of(&fetched) else { unreachable!() };
    fields.push(("batches".to_owned(), Tree::of(&batches)));
    Tree::Fields(fields)
}
