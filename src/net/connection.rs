//! One client connection: reads requests, and answers them in the order that they came.
//!
//! A request starts only when all before it are answered, as in Kafka, unless it is one that may
//! overlap. So pipelined produce requests share a sync, and nothing else can tell.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::Fault;
use super::budget::Budget;
use super::frames::{Frames, is_leased};
use super::outgoing::Outgoing;
use super::transport::Transport;

/// The most requests that wait for their answers on one connection.
const MAX_OVERLAP: usize = 32;

/// A connection with nothing to do for this long, or up to twice as long, is closed. It is Kafka's
/// `connections.max.idle.ms`.
const IDLE_LIMIT: Duration = Duration::from_secs(600);

/// How long a peer that has stopped sending is still answered.
const FAREWELL: Duration = Duration::from_secs(5);

/// The pause between a last answer and the close. kafka-python drops bytes that it reads together
/// with the end of the stream, and would never say that its password is wrong.
const LINGER: Duration = Duration::from_millis(250);

/// Gives meaning to one connection's frames.
pub trait Session: Send + 'static {
    /// Whether it has yet to log in, or is in the middle of doing so again.
    fn is_stranger(&self) -> bool;

    /// Whether this request may start while earlier ones wait for their answers.
    fn may_overlap(&self, frame: &[u8]) -> bool;

    fn start(&mut self, frame: Bytes) -> Step;

    /// No request starts before this time, if it is still to come (KIP-219).
    fn muted_until(&self) -> Option<Instant>;

    /// Ends when the connection is to close, whatever it is doing. It is asked for once, after the login.
    fn dismissal(&self) -> Option<Dismissal>;
}

pub type Dismissal = Pin<Box<dyn Future<Output = ()> + Send>>;

type Later = Pin<Box<dyn Future<Output = Step> + Send>>;

/// How far a request has come. A future may be dropped if the connection closes.
pub enum Step {
    Answer(Outgoing),
    NoAnswer,
    /// An answer, and then [`Step::Dismiss`].
    Last(Outgoing),
    /// Closes the connection, once the requests before it are answered.
    Close(String),
    /// Likewise, and without a word in the log.
    Dismiss,
    /// Likewise, with a reset: KafkaJS tries its next address only after an error.
    Reject,
    /// It has yet to take effect, so no later request may start.
    Working(Later),
    /// It has taken effect, and only its answer is to come.
    Waiting(Later),
}

impl Step {
    /// Makes an answer the connection's last.
    pub fn and_close(self) -> Self {
        if let Self::Answer(answer) = self { Self::Last(answer) } else { self }
    }
}

#[derive(Default)]
struct Queue(VecDeque<Step>);

impl Queue {
    fn has_room(&self) -> bool {
        self.0.len() < MAX_OVERLAP
            && !matches!(
                self.0.back(),
                Some(
                    Step::Working(_)
                        | Step::Close(_)
                        | Step::Dismiss
                        | Step::Reject
                        | Step::Last(_)
                )
            )
    }

    fn admits(&self, session: &impl Session, frame: &[u8]) -> bool {
        self.0.is_empty() || self.has_room() && session.may_overlap(frame)
    }

    /// Drives the first request and the last. Ready once anything has changed, with the answers
    /// that are due.
    fn poll(&mut self, context: &mut Context) -> Poll<Result<Option<Outgoing>, Fault>> {
        let (mut changed, mut due) = (false, None::<Outgoing>);
        if self.0.len() > 1
            && let Some(last) = self.0.back_mut()
            && let Step::Working(work) = last
            && let Poll::Ready(next) = work.as_mut().poll(context)
        {
            (*last, changed) = (next, true);
        }
        while let Some(first) = self.0.front_mut() {
            match first {
                Step::Working(later) | Step::Waiting(later) => match later.as_mut().poll(context) {
                    Poll::Ready(next) => *first = next,
                    Poll::Pending => break,
                },
                Step::Last(answer) => {
                    due.get_or_insert_default().append(std::mem::take(answer));
                    *first = Step::Working(Box::pin(async {
                        sleep(LINGER).await;
                        Step::Dismiss
                    }));
                }
                Step::Close(_) | Step::Dismiss | Step::Reject if changed => break,
                Step::Reject => return Poll::Ready(Err(Fault::Rejected)),
                Step::Dismiss => return Poll::Ready(Err(Fault::Dismissed)),
                Step::Close(why) => return Poll::Ready(Err(Fault::Refused(std::mem::take(why)))),
                Step::Answer(_) | Step::NoAnswer => match (self.0.pop_front(), &mut due) {
                    (Some(Step::Answer(answer)), Some(due)) => due.append(answer),
                    (Some(Step::Answer(answer)), None) => due = Some(answer),
                    _ => {}
                },
            }
            changed = true;
        }
        if changed { Poll::Ready(Ok(due)) } else { Poll::Pending }
    }
}

/// Serves a stranger's requests, one at a time, until it is a stranger no more. The first of them
/// may have `begun` already.
pub(super) async fn log_in(
    begun: Option<Step>,
    transport: &mut Transport,
    frames: &mut Frames,
    session: &mut impl Session,
    budget: &Budget,
) -> Result<(), Fault> {
    let mut queue = Queue(begun.into_iter().collect());
    loop {
        while !queue.0.is_empty() {
            if let Some(answer) = poll_fn(|context| queue.poll(context)).await? {
                answer.send(transport, budget, false).await?;
            }
        }
        if !session.is_stranger() {
            return Ok(());
        }
        queue.0.push_back(session.start(frames.next_early(transport).await?));
    }
}

pub(super) async fn run(
    mut transport: Transport,
    mut frames: Frames,
    mut session: impl Session,
    budget: &Budget,
    login_timeout: Duration,
) -> Result<(), Fault> {
    let mut queue = Queue::default();
    // A request that has been read, and may not start yet.
    let mut next: Option<Bytes> = None;
    let mut ended = None;
    let (mut timer, mut active) = (pin!(sleep(IDLE_LIMIT)), false);
    loop {
        let mut muted = session.muted_until();
        if let Some(frame) = next.take_if(|frame| muted.is_none() && queue.admits(&session, frame))
        {
            let step = session.start(frame);
            // A handshake overlaps nothing, so only a request that is alone can have begun a login.
            if queue.0.is_empty() && session.is_stranger() {
                let again = log_in(Some(step), &mut transport, &mut frames, &mut session, budget);
                Box::pin(timeout(login_timeout, again)).await.map_err(|_| Fault::Late)??;
            } else {
                queue.0.push_back(step);
            }
            (active, muted) = (true, session.muted_until());
        }
        if let Some(end) = ended.take_if(|_| queue.0.is_empty()) {
            return end;
        }
        // A request that cannot start for who knows how long must not sit on the budget meanwhile.
        let may_lease = queue.has_room() && muted.is_none();
        let reading = async {
            match next {
                None => frames.next(&mut transport, may_lease).await,
                Some(_) => Err(transport.closed().await.into()),
            }
        };
        tokio::select! {
            biased;
            due = poll_fn(|context| queue.poll(context)) => {
                if let Err(Fault::Rejected) = due {
                    transport.reset_when_dropped()?;
                }
                if let Some(answers) = due? {
                    let leased = frames.holds_lease() || next.as_deref().is_some_and(is_leased);
                    answers.send(&mut transport, budget, leased).await?;
                }
            }
            frame = reading, if ended.is_none() => {
                match frame {
                    Ok(Some(frame)) => next = Some(frame),
                    Err(error @ Fault::Io(_)) => return Err(error),
                    end => {
                        ended = Some(end.map(drop));
                        timer.as_mut().reset(Instant::now() + FAREWELL);
                    }
                }
            }
            () = async { sleep_until(muted.expect("it is muted")).await }, if muted.is_some() => {}
            () = &mut timer => {
                let is_idle = !std::mem::take(&mut active) && queue.0.is_empty() && muted.is_none();
                if ended.is_some() || is_idle {
                    return ended.unwrap_or(Ok(()));
                }
                timer.as_mut().reset(Instant::now() + IDLE_LIMIT);
            }
        }
    }
}
