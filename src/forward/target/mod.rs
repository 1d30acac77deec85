//! What a forward asks of its target. Kafka's messages go no further than this module.
//!
//! Transactions take the flow from before KIP-890, which every target has. Its hazard is a request
//! that comes late, so after any doubt the sender takes a new epoch, which fences those.

mod positions;
mod records;
mod topics;
mod transactions;

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{FindCoordinatorRequest, FindCoordinatorResponse};
use kafka_protocol::protocol::{Request, StrBytes};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

pub use self::positions::Place;
pub use self::records::{Fate, Refusal};
pub use self::topics::Shape;
pub use self::transactions::{TIMEOUT, Transactor};
use crate::metadata::MetadataError;
use crate::net::{Client, ClientError, ClientSettings};
use crate::security::FileError;
use crate::types::{Address, ClusterId};

/// From where one request takes many keys (KIP-699).
const FIND_COORDINATOR: RangeInclusive<i16> = 4..=6;

/// The most groups or topics in one request.
const NAMES: usize = 200;

/// Kafka closes a connection that has been idle for twice as long.
const IDLE_LIMIT: Duration = Duration::from_secs(300);

/// The first wait for a coordinator. It doubles up to the second.
const COORDINATOR_WAITS: [Duration; 2] = [Duration::from_millis(2), Duration::from_millis(100)];

/// Stands for what an answer should have had, and has not.
const LEFT_OUT: ResponseError = ResponseError::UnknownServerError;

#[derive(Debug, thiserror::Error)]
pub enum TargetError {
    #[error("{:?}: {}", .0.to_string(), .1)]
    Client(Address, ClientError),
    #[error("the target answers {0} with {1:?}")]
    Refused(&'static str, ResponseError),
    #[error("the target has no cluster id")]
    NoClusterId,
    #[error("the target's address now leads to another site")]
    OtherSite,
    #[error("the target's address leads to this site")]
    ThisSite,
    #[error("a transaction did not end within {TIMEOUT:?}")]
    TooSlow,
    /// The lanes at fault have been told.
    #[error("a transaction had to be aborted")]
    Spoilt,
    #[error("it cannot make sure of what this instance owns: {0}")]
    Metadata(#[from] MetadataError),
    #[error(transparent)]
    File(#[from] FileError),
}

/// A partition of one of the target's topics.
pub type Slot = (String, i32);

/// A quota mutes the connection that carries the batches, and a transaction must end all the same.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Line {
    Batches,
    Control,
}

#[derive(Clone, Copy)]
enum KeyType {
    Group = 0,
    Transaction = 1,
}

/// What it knows is as of its making, or of its last [`Target::check`]. After an error it is dropped.
pub struct Target {
    pub cluster: ClusterId,
    settings: ClientSettings,
    entrance: Address,
    controller: Option<Address>,
    /// A connection is out of here while it is in use, so one whose request is cut short is closed.
    connections: Mutex<HashMap<(Address, Line), (Client, Instant)>>,
    coordinators: HashMap<String, Address>,
    topics: HashMap<String, Result<Shape, ResponseError>>,
}

impl Target {
    /// Tries each address in turn.
    pub async fn connect(
        addresses: &[Address],
        settings: &ClientSettings,
    ) -> Result<Self, TargetError> {
        let mut failure = None;
        for entrance in addresses {
            let (connections, coordinators, topics) = Default::default();
            let (cluster, settings, entrance) =
                (ClusterId(String::new()), settings.clone(), entrance.clone());
            let mut target = Self {
                cluster,
                settings,
                entrance,
                controller: None,
                connections,
                coordinators,
                topics,
            };
            match target.describe(&[]).await {
                Ok(cluster) => return Ok(Self { cluster, ..target }),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        Err(failure.expect("a forward has a target"))
    }

    /// Makes sure that it is still there, and forgets what may have changed.
    pub async fn check(&mut self) -> Result<(), TargetError> {
        self.connections.get_mut().retain(|_, (_, used)| used.elapsed() < IDLE_LIMIT);
        self.topics.clear();
        self.survey(&[]).await
    }

    async fn with_connection<T>(
        &self,
        at: &Address,
        line: Line,
        work: impl AsyncFnOnce(&mut Client) -> Result<T, ClientError>,
    ) -> Result<T, TargetError> {
        let (key, failed) = ((at.clone(), line), |error| TargetError::Client(at.clone(), error));
        let open = self.connections.lock().remove(&key);
        let mut client = match open {
            Some((client, _)) => client,
            None => Client::connect(at, &self.settings).await.map_err(failed)?,
        };
        let done = work(&mut client).await.map_err(failed)?;
        self.connections.lock().insert(key, (client, Instant::now()));
        Ok(done)
    }

    async fn call<R: Request>(
        &self,
        at: &Address,
        request: &R,
        versions: RangeInclusive<i16>,
    ) -> Result<R::Response, TargetError> {
        self.with_connection(at, Line::Control, async |it| {
            it.call(request, versions, Duration::ZERO).await
        })
        .await
    }

    /// Asks again for as long as a coordinator is on its way, or is ending the last transaction.
    async fn call_in_turn<R: Request>(
        &self,
        at: &Address,
        request: &R,
        versions: RangeInclusive<i16>,
        codes: impl Fn(&R::Response) -> Vec<i16>,
    ) -> Result<R::Response, TargetError> {
        let (deadline, [mut wait, longest]) = (Instant::now() + TIMEOUT, COORDINATOR_WAITS);
        let is_passing = |code| {
            use ResponseError::*;
            matches!(
                outcome(code),
                Err(ConcurrentTransactions | CoordinatorLoadInProgress | CoordinatorNotAvailable)
            )
        };
        loop {
            let answer = self.call(at, request, versions.clone()).await?;
            if !codes(&answer).into_iter().any(is_passing) || Instant::now() > deadline {
                return Ok(answer);
            }
            sleep(wait).await;
            wait = longest.min(2 * wait);
        }
    }

    /// Afterwards `coordinators` has each of the keys.
    async fn locate(
        &mut self,
        key_type: KeyType,
        mut unknown: Vec<String>,
    ) -> Result<(), TargetError> {
        unknown.retain(|key| !self.coordinators.contains_key(key));
        for some in unknown.chunks(NAMES) {
            let request = FindCoordinatorRequest::default()
                .with_key_type(key_type as i8)
                .with_coordinator_keys(some.iter().map(|key| text(key)).collect());
            let codes = |it: &FindCoordinatorResponse| {
                it.coordinators.iter().map(|it| it.error_code).collect()
            };
            let answer =
                self.call_in_turn(&self.entrance, &request, FIND_COORDINATOR, codes).await?;
            for key in some {
                let found =
                    answer.coordinators.iter().find(|it| it.key.as_str() == key).ok_or(LEFT_OUT);
                let found = found
                    .and_then(|it| outcome(it.error_code).map(|()| address(&it.host, it.port)));
                self.coordinators.insert(key.clone(), found.map_err(refused("FindCoordinator"))?);
            }
        }
        Ok(())
    }
}

fn text<T: From<StrBytes>>(text: &str) -> T {
    StrBytes::from_string(text.to_owned()).into()
}

fn address(host: &str, port: i32) -> Address {
    Address { host: host.to_owned(), port: port.try_into().unwrap_or(0) }
}

fn outcome(code: i16) -> Result<(), ResponseError> {
    ResponseError::try_from_code(code).map_or(Ok(()), Err)
}

fn refused(request: &'static str) -> impl Fn(ResponseError) -> TargetError {
    move |error| TargetError::Refused(request, error)
}

/// Puts the items of each topic together, as requests have them.
fn by_topic<'a, T>(
    items: impl Iterator<Item = (&'a str, T)>,
) -> impl Iterator<Item = (&'a str, Vec<T>)> {
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    items.for_each(|(topic, item)| topics.entry(topic).or_default().push(item));
    topics.into_iter()
}
