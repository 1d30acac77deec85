//! Calls to other instances, on one connection to each, answered in any order.
//!
//! A message is a call's number and then the call or its answer, in postcard. An empty one is
//! echoed, so that silence means a broken connection.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use super::{Channel, ChannelError, Credentials, Purpose};
use crate::net::Outgoing;
use crate::types::{Address, InstanceId};

/// The most calls to one instance that wait to be sent, and the most that wait for their answers.
const MAX_CALLS: usize = 4096;

const PULSE: Duration = Duration::from_millis(500);

pub trait Message: Serialize + DeserializeOwned + Send + 'static {}

impl<T: Serialize + DeserializeOwned + Send + 'static> Message for T {}

#[derive(Debug)]
pub enum Unanswered {
    TooMany,
    /// The call may yet take effect.
    Lost,
}

#[derive(Debug, thiserror::Error)]
enum CallError {
    #[error(transparent)]
    Channel(#[from] ChannelError),
    #[error("its message cannot be read: {0}")]
    Malformed(#[from] postcard::Error),
}

type Queued<C, A> = (C, oneshot::Sender<A>);

/// A connection is made by the first call that needs it, and ends when this is dropped.
pub struct Calls<C, A> {
    purpose: Purpose,
    /// A site of one has none.
    credentials: Option<Arc<Credentials>>,
    lines: Mutex<HashMap<InstanceId, mpsc::Sender<Queued<C, A>>>>,
}

impl<C: Message, A: Message> Calls<C, A> {
    pub fn new(purpose: Purpose, credentials: Option<Arc<Credentials>>) -> Self {
        Self { purpose, credentials, lines: Mutex::default() }
    }

    pub async fn call(&self, to: InstanceId, at: Address, call: C) -> Result<A, Unanswered> {
        let (waiter, answer) = oneshot::channel();
        let line = self.line(to, at).ok_or(Unanswered::Lost)?;
        if let Err(TrySendError::Full(_)) = line.try_send((call, waiter)) {
            return Err(Unanswered::TooMany);
        }
        answer.await.map_err(|_| Unanswered::Lost)
    }

    fn line(&self, to: InstanceId, at: Address) -> Option<mpsc::Sender<Queued<C, A>>> {
        let mut lines = self.lines.lock();
        lines.retain(|_, line| !line.is_closed());
        if let Some(line) = lines.get(&to) {
            return Some(line.clone());
        }
        let (purpose, me) = (self.purpose, self.credentials.clone()?);
        let (line, calls) = mpsc::channel(MAX_CALLS);
        tokio::spawn(async move {
            let dialled = Channel::dial_for(purpose, &at, to, &me);
            // Replication warns of an instance that cannot be reached.
            if let Err(error) = async { carry(dialled.await?, calls).await }.await {
                tracing::debug!("{purpose:?} lost their connection to instance {to}: {error}");
            }
        });
        lines.insert(to, line.clone());
        Some(line)
    }
}

async fn carry<C: Message, A: Message>(
    mut channel: Channel,
    mut calls: mpsc::Receiver<Queued<C, A>>,
) -> Result<(), CallError> {
    let (mut waiters, mut sent) = (HashMap::<u64, oneshot::Sender<A>>::new(), 0);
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
                let message = encode(sent, &call);
                channel.send(message).await?;
            }
        }
    }
}

/// Answers one instance's calls until its connection ends. It is for that one to limit them.
pub async fn serve_calls<C: Message, F: Future<Output: Message> + Send + 'static>(
    from: InstanceId,
    channel: Channel,
    answer: impl Fn(C) -> F,
) {
    if let Err(error @ CallError::Malformed(_)) = answer_calls(channel, answer).await {
        tracing::warn!("closing the connection of instance {from}: {error}");
    }
}

async fn answer_calls<C: Message, F: Future<Output: Message> + Send + 'static>(
    mut channel: Channel,
    answer: impl Fn(C) -> F,
) -> Result<(), CallError> {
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
