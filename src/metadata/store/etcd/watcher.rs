//! Stays in touch with etcd: lists the site, follows its changes, and on any doubt starts over
//! with the next member.
//!
//! etcd closes a connection that pings more often than every 5 s, and a member that is cut off
//! from the others answers pings anyway. So the sign of life is a linearizable read of the stamp.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use super::connection::{Connection, WatchStream};
use super::keys::stamp_in;
use super::messages::{CreateWatch, KeyEvent, Range, WatchReply};
use super::view::{Listing, View};
use super::{PATIENCE, Shared};
use crate::metadata::MetadataError;
use crate::metadata::store::{Change, Event, Revision};

const PROBE_INTERVAL: Duration = Duration::from_millis(500);

/// For dialling, a probe or a renewal.
const SILENCE: Duration = Duration::from_millis(1500);

/// For a page of the listing, which may be large. The probes go on meanwhile.
const PAGE_PATIENCE: Duration = Duration::from_secs(30);
pub const PAGE_KEYS: u64 = 500;

/// Between one round of the members and the next.
const ROUND_PAUSE: Duration = Duration::from_millis(200);
const WARNING_INTERVAL: Duration = Duration::from_secs(30);

pub struct Watcher {
    shared: Arc<Shared>,
    view: View,
    /// The member to try next.
    next: usize,
}

pub struct Session {
    connection: Connection,
    stream: WatchStream,
    /// The lease's count of lapses when the session began.
    lapses: u64,
}

impl Watcher {
    /// Waits for etcd, and gives everything that it holds of the site.
    pub async fn start(shared: Arc<Shared>) -> Result<(Self, Session, Change), MetadataError> {
        let mut watcher = Self { view: View::new(shared.keys.clone()), shared, next: 0 };
        let may_pass = |error: &_| matches!(error, MetadataError::Unavailable(_));
        let (session, all) = watcher.find(may_pass, Instant::now()).await?;
        tracing::info!("in touch with etcd at {}", session.connection.url());
        Ok((watcher, session, all))
    }

    /// Ends only when etcd has lost the site's data.
    pub async fn run(mut self, mut session: Session, events: &mpsc::Sender<Event>) {
        let failure = loop {
            let Err(error) = self.follow(session, events).await;
            self.shared.set_connection(None);
            if !can_be_outlasted(&error) {
                break error;
            }
            tracing::warn!("out of touch with etcd: {}", cause(&error));
            tell(events, Event::OutOfTouch).await;
            match self.find(can_be_outlasted, Instant::now() + WARNING_INTERVAL).await {
                Ok((found, difference)) => {
                    session = found;
                    tracing::info!("in touch with etcd again, at {}", session.connection.url());
                    tell(events, Event::InTouch(difference)).await;
                }
                Err(error) => break error,
            }
        };
        tell(events, Event::Failed(failure)).await;
    }

    /// Tries the members in turn, for as long as their errors `may_pass`.
    async fn find(
        &mut self,
        may_pass: fn(&MetadataError) -> bool,
        mut warn_at: Instant,
    ) -> Result<(Session, Change), MetadataError> {
        let members = self.shared.members.clone();
        loop {
            let mut causes = Vec::new();
            for _ in &members.urls {
                let index = self.next;
                self.next = members.after(index);
                match self.open(index).await {
                    Err(error) if may_pass(&error) => causes.push(cause(&error)),
                    result => return result,
                }
            }
            if warn_at <= Instant::now() {
                tracing::warn!("waiting for etcd: {}", causes.join("; "));
                warn_at = Instant::now() + WARNING_INTERVAL;
            }
            sleep(ROUND_PAUSE).await;
        }
    }

    async fn open(&mut self, index: usize) -> Result<(Session, Change), MetadataError> {
        let Shared { members, lease, .. } = &*self.shared;
        let connection = members.within(index, SILENCE, members.dial(index)).await?;
        // Always afresh: an etcd that was restored hangs on a token from its own future.
        let sign_in = async { connection.sign_in().await.map_err(|it| connection.explain(&it)) };
        members.within(index, PATIENCE, sign_in).await?;

        let seen = self.shared.seen();
        let opening = async {
            members.within(index, SILENCE, lease.renew(&connection)).await?;
            let lapses = lease.lapses();
            let listing = list(&self.shared, &connection).await?;
            let watch = watch(&self.shared, &connection, listing.revision + 1);
            Ok((lapses, listing, members.within(index, PATIENCE, watch).await?))
        };
        let probing = async {
            loop {
                probe(&self.shared, &connection).await?;
            }
        };
        let opened: Result<_, MetadataError> = tokio::select! {
            opened = opening => opened,
            silent = probing => silent,
        };
        let (lapses, listing, stream) = opened?;

        let change = self.view.replace(listing, seen)?;
        self.shared.see(change.revision);
        self.shared.set_connection(Some(connection.clone()));
        Ok((Session { connection, stream, lapses }, change))
    }

    async fn follow(
        &mut self,
        Session { connection, mut stream, lapses }: Session,
        events: &mpsc::Sender<Event>,
    ) -> Result<Infallible, MetadataError> {
        let shared = &*self.shared;
        // Asked before each change too, so that the caller hears of a lapse before its effects.
        let check_lease = || match shared.lease.lapses() == lapses {
            true => Ok(()),
            false => Err(MetadataError::Unavailable("this instance's lease has lapsed".into())),
        };
        let mut probing = pin!(probe(shared, &connection));
        let mut behind_since = None;
        loop {
            tokio::select! {
                biased;
                reply = next_reply(&connection, &mut stream) => {
                    behind_since = None;
                    for revision in by_revision(reply?.events) {
                        check_lease()?;
                        let change = self.view.apply(revision)?;
                        shared.see(change.revision);
                        tell(events, Event::Changed(change)).await;
                    }
                }
                stamp = &mut probing => {
                    if stamp? > self.view.revision()
                        && behind_since.get_or_insert_with(Instant::now).elapsed() > SILENCE
                    {
                        return Err(connection.unavailable("the watch has stalled"));
                    }
                    check_lease()?;
                    probing.set(probe(shared, &connection));
                }
            }
        }
    }
}

/// Once the instance serves, a refused password or certificate is no reason to stop it.
fn can_be_outlasted(error: &MetadataError) -> bool {
    matches!(error, MetadataError::Unavailable(_) | MetadataError::Store(_))
}

fn cause(error: &MetadataError) -> String {
    match error {
        MetadataError::Unavailable(cause) | MetadataError::Store(cause) => cause.clone(),
        other => other.to_string(),
    }
}

async fn tell(events: &mpsc::Sender<Event>, event: Event) {
    // The task that runs the watcher ends when the receiver goes.
    events.send(event).await.ok();
}

async fn probe(shared: &Shared, connection: &Connection) -> Result<Revision, MetadataError> {
    sleep(PROBE_INTERVAL).await;
    let read = connection.call(shared.keys.stamp());
    Ok(stamp_in(&shared.members.within(connection.index, SILENCE, read).await?))
}

async fn list(shared: &Shared, connection: &Connection) -> Result<Listing, MetadataError> {
    let mut range = Range { limit: PAGE_KEYS, ..shared.keys.all() };
    let mut entries = Vec::new();
    loop {
        let read = connection.call(range.clone());
        let page = shared.members.within(connection.index, PAGE_PATIENCE, read).await?;
        if range.revision == 0 {
            range.revision = page.header.revision;
        }
        entries.extend(page.found);
        match entries.last().filter(|_| page.more) {
            Some(last) => range.key = [&last.key[..], &[0]].concat(),
            None => return Ok(Listing { revision: range.revision, entries }),
        }
    }
}

async fn watch(
    shared: &Shared,
    connection: &Connection,
    start_revision: u64,
) -> Result<WatchStream, MetadataError> {
    let Range { key, end, .. } = shared.keys.all();
    let opened = connection.watch(CreateWatch { key, end, start_revision }).await;
    let mut stream = opened.map_err(|status| connection.explain(&status))?;
    // The first reply says whether the watch was made, and has no events.
    next_reply(connection, &mut stream).await?;
    Ok(stream)
}

async fn next_reply(
    connection: &Connection,
    stream: &mut WatchStream,
) -> Result<WatchReply, MetadataError> {
    let cause = match stream.replies.message().await.map_err(|it| connection.explain(&it))? {
        Some(reply) if reply.compact_revision > 0 => "compaction overtook the watch".to_owned(),
        Some(reply) if reply.canceled => format!("the watch was ended ({})", reply.cancel_reason),
        Some(reply) => return Ok(reply),
        None => "the watch was ended".to_owned(),
    };
    Err(connection.unavailable(&cause))
}

fn by_revision(events: Vec<KeyEvent>) -> impl Iterator<Item = Vec<KeyEvent>> {
    let mut events = events.into_iter().peekable();
    std::iter::from_fn(move || {
        let revision = events.peek()?.entry.mod_revision;
        let same = || events.next_if(|event| event.entry.mod_revision == revision);
        Some(std::iter::from_fn(same).collect())
    })
}
