//! What transactions say between instances: calls on one connection to each, answered in any order.
//!
//! A message is a call's number and then the call or its answer, in postcard. An empty one is
//! echoed, so that silence means a broken connection. A call may be repeated or come late.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use super::courier::Addressed;
use super::metrics::count_refusal;
use super::{Flow, Name, Participant, TxnError};
use crate::log::Ending;
use crate::metadata::Metadata;
use crate::net::{Channel, ChannelError, Credentials, Outgoing, Purpose};
use crate::types::{Address, Author, InstanceId, LeaderEpoch, PartitionKey};

/// The most calls to one instance that wait to be sent, and the most that wait for their answers.
const MAX_CALLS: usize = 4096;

const PULSE: Duration = Duration::from_millis(500);

#[derive(Serialize, Deserialize)]
pub enum Call {
    /// From a partition's owner to a transaction's coordinator.
    Enlist(Enlistment),
    /// The other way.
    Mark(Ending, Addressed),
}

#[derive(Serialize, Deserialize)]
pub struct Enlistment {
    pub id: Name,
    pub author: Author,
    pub partitions: Vec<Participant>,
    pub flow: Flow,
}

/// Whether each partition is in the transaction, and the epoch of the coordinator that says so.
pub type Enlisted = Result<(Vec<bool>, LeaderEpoch), TxnError>;

#[derive(Serialize, Deserialize)]
pub enum Answer {
    Enlisted(Enlisted),
    Marked(Vec<PartitionKey>),
}

#[derive(Debug, thiserror::Error)]
enum LinkError {
    #[error(transparent)]
    Channel(#[from] ChannelError),
    #[error("its message cannot be read: {0}")]
    Malformed(#[from] postcard::Error),
}

type Queued = (Call, oneshot::Sender<Answer>);

/// A connection is made by the first call that needs it, and ends when this is dropped.
pub struct Peers {
    metadata: Arc<Metadata>,
    /// A site of one has none.
    credentials: Option<Arc<Credentials>>,
    links: Mutex<HashMap<InstanceId, mpsc::Sender<Queued>>>,
}

impl Peers {
    pub fn new(metadata: Arc<Metadata>, credentials: Option<Arc<Credentials>>) -> Self {
        Self { metadata, credentials, links: Mutex::default() }
    }

    /// None if there is no answer, in which case the call may yet take effect.
    pub async fn call(&self, to: InstanceId, call: Call) -> Option<Answer> {
        let (waiter, answer) = oneshot::channel();
        if let Err(mpsc::error::TrySendError::Full(_)) = self.link(to)?.try_send((call, waiter)) {
            count_refusal("calls");
        }
        answer.await.ok()
    }

    fn link(&self, to: InstanceId) -> Option<mpsc::Sender<Queued>> {
        let mut links = self.links.lock();
        links.retain(|_, link| !link.is_closed());
        if let Some(link) = links.get(&to) {
            return Some(link.clone());
        }
        let address = self.metadata.image().instances().get(&to)?.peer.clone()?;
        let (me, (link, calls)) = (self.credentials.clone()?, mpsc::channel(MAX_CALLS));
        tokio::spawn(async move {
            // Replication warns of an instance that cannot be reached.
            if let Err(error) = carry(&address, to, &me, calls).await {
                tracing::debug!("transactions lost their connection to instance {to}: {error}");
            }
        });
        links.insert(to, link.clone());
        Some(link)
    }
}

async fn carry(
    address: &Address,
    to: InstanceId,
    me: &Credentials,
    mut calls: mpsc::Receiver<Queued>,
) -> Result<(), LinkError> {
    let mut channel = Channel::dial_for(Purpose::Transactions, address, to, me).await?;
    let (mut waiters, mut sent) = (HashMap::<u64, oneshot::Sender<Answer>>::new(), 0);
    let mut pulse = tokio::time::interval(PULSE);
    pulse.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            biased;
            message = channel.receive() => {
                let message = message?;
                if !message.is_empty() {
                    let (number, answer): (u64, _) = postcard::from_bytes(&message)?;
                    // Its caller may have gone.
                    drop(waiters.remove(&number).map(|waiter| waiter.send(answer)));
                }
            }
            _ = pulse.tick() => channel.send(Outgoing::default()).await?,
            queued = calls.recv(), if waiters.len() < MAX_CALLS => {
                let Some((call, waiter)) = queued else { return Ok(()) };
                sent += 1;
                waiters.insert(sent, waiter);
                channel.send(encode(sent, &call)).await?;
            }
        }
    }
}

/// Answers one instance's calls until its connection ends. It is for that one to limit them.
pub async fn serve<F: Future<Output = Answer> + Send + 'static>(
    from: InstanceId,
    channel: Channel,
    answer: impl Fn(Call) -> F,
) {
    if let Err(error @ LinkError::Malformed(_)) = answer_calls(channel, answer).await {
        tracing::warn!("closing the connection of instance {from}: {error}");
    }
}

async fn answer_calls<F: Future<Output = Answer> + Send + 'static>(
    mut channel: Channel,
    answer: impl Fn(Call) -> F,
) -> Result<(), LinkError> {
    let mut answers = JoinSet::new();
    loop {
        tokio::select! {
            Some(Ok(message)) = answers.join_next() => channel.send(message).await?,
            message = channel.receive() => {
                let message = message?;
                if message.is_empty() {
                    channel.send(Outgoing::default()).await?;
                    continue;
                }
                let (number, call) = postcard::from_bytes(&message)?;
                let answered = answer(call);
                answers.spawn(async move { encode(number, &answered.await) });
            }
        }
    }
}

fn encode(number: u64, body: &impl Serialize) -> Outgoing {
    postcard::to_stdvec(&(number, body)).expect("a vector takes any message").into()
}
