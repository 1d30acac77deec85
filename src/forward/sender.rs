//! The task that sends: holds one session after another, and ships whatever is due.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use super::Forwards;
use super::lane::Lane;
use super::pace::{self, Budget, Wait};
use super::running::Forward;
use super::session::Session;
use super::shipment::Shipment;
use super::status::State;
use super::target::{TIMEOUT, TargetError};
use crate::net::ClientSettings;
use crate::partition::Source;

/// The least time from one shipment to the next, unless there is a backlog. Each costs the target
/// several syncs.
const SPACING: Duration = Duration::from_millis(20);

/// What outlasts a session.
struct Sender {
    site: Arc<Forwards>,
    forward: Arc<Forward>,
    /// None until the files that it needs have been read.
    settings: Option<ClientSettings>,
    budget: Budget,
    failures: u32,
    /// Set if the last session may have left a transaction open. The next aborts that first, and
    /// then waits this long.
    owed: Option<Duration>,
}

pub async fn run(site: Arc<Forwards>, forward: Arc<Forward>) {
    let mut sender = Sender {
        site: site.clone(),
        forward: forward.clone(),
        settings: None,
        budget: Budget::new(forward.config.connection.max_rate),
        failures: 0,
        owed: None,
    };
    loop {
        site.metadata.wait_for(|image| forward.pause(image).is_none().then_some(())).await;
        let paused = async {
            site.metadata.wait_for(|image| forward.pause(image).map(drop)).await;
            forward.turn.acquire().await
        };
        tokio::select! {
            _turn = paused => forward.contact.lock().state = State::Connecting,
            Err(error) = sender.hold_session() => sender.on_failure(error).await,
        }
    }
}

impl Sender {
    async fn on_failure(&mut self, error: TargetError) {
        let forward = &self.forward;
        forward.lanes().iter().for_each(|lane| lane.state.lock().is_busy = false);
        metrics::counter!("sluicegate_forward_failures_total", "forward" => forward.config.name.clone()).increment(1);
        if matches!(error, TargetError::Spoilt) {
            return;
        }
        self.budget.on_failure();
        self.failures = self.failures.saturating_add(1);
        // One failure alone is most often a closed connection, or a partition's new owner.
        if self.failures == 2 {
            tracing::warn!(
                "forward {} cannot send, and keeps trying: {error}",
                forward.config.name
            );
        }
        {
            let mut contact = forward.contact.lock();
            (contact.state, contact.last_error) = (State::Retrying, Some(error.to_string()));
        }
        let wait = pace::backoff(forward.config.connection.retry_delay, self.failures, Wait::Short);
        match &mut self.owed {
            Some(owed) => *owed = wait,
            None => drop(timeout(wait, forward.nudged.notified()).await),
        }
    }

    fn on_answer(&mut self, session: &Session) {
        if std::mem::take(&mut self.failures) >= 2 {
            tracing::info!("forward {} reaches its target again", self.forward.config.name);
        }
        let mut contact = self.forward.contact.lock();
        (contact.state, contact.last_error) = (State::Live, None);
        contact.target = Some(session.target.cluster.clone());
    }

    async fn hold_session(&mut self) -> Result<Infallible, TargetError> {
        let (forward, owed) = (self.forward.clone(), self.owed.take());
        let config = &forward.config;
        let settings = match &self.settings {
            Some(settings) => settings,
            None => self.settings.insert(ClientSettings::new(
                &format!("forward {}", config.name),
                &config.connection,
            )?),
        };
        let mut session = Session::open(&self.site, forward.clone(), settings, self.budget).await?;
        sleep(owed.unwrap_or_default()).await;
        let mut checked = Instant::now();
        loop {
            let check_at = checked + config.connection.idle_timeout;
            if check_at <= Instant::now() {
                session.target.check().await?;
                checked = Instant::now();
                continue;
            }
            let (due, next_retry) = due(&forward);
            if due.is_empty() {
                self.on_answer(&session);
                // Appends to lanes that rest would have it look at all of them again and again.
                sleep(SPACING / 4).await;
                let until = next_retry.map_or(check_at, |at| at.min(check_at));
                let _woken_or_not = timeout_at(until, forward.woken.notified()).await;
                continue;
            }
            let routes = session.prepare(&self.site, due).await?;
            let Ok(turn) = forward.turn.acquire().await else {
                return std::future::pending().await;
            };
            self.owed = session.transactor.as_ref().map(|_| Duration::ZERO);
            let limit = if self.owed.is_some() { TIMEOUT } else { Duration::MAX };
            let began = Instant::now();
            let shipped = timeout(limit, Shipment::new(&mut session).send(routes)).await;
            self.budget = session.budget;
            let shipped = shipped.map_err(|_| TargetError::TooSlow)??;
            drop(turn);
            self.owed = None;
            self.on_answer(&session);
            sleep(shipped.throttle).await;
            if !shipped.has_backlog {
                sleep_until(began + SPACING).await;
            }
        }
    }
}

/// The lanes that have records and may send them, and when the next that rests may.
fn due(forward: &Forward) -> (Vec<Arc<Lane>>, Option<Instant>) {
    let (mut lanes, mut next_retry, now) = (forward.lanes(), None::<Instant>, Instant::now());
    lanes.retain(|lane| {
        let marks = lane.partition.marks_and_wake(Some(lane.epoch), Source::Owner, &forward.woken);
        let mut state = lane.state.lock();
        let Some(marks) = marks.ok().filter(|_| state.is_loaded) else { return false };
        if state.bookmark.offset_in(&lane.partition) >= marks.last_stable {
            state.trouble = None;
            return false;
        }
        let rests_until = state.trouble.as_ref().map(|it| it.retry_at).filter(|at| *at > now);
        next_retry = next_retry.into_iter().chain(rests_until).min();
        rests_until.is_none()
    });
    (lanes, next_retry)
}
