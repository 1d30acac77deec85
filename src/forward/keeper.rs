//! Looks after a forward's lanes, in an outage too: follows the metadata, keeps this site's copy of
//! the positions, and applies what retention and the queue rules call for.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::lane::Lane;
use super::running::Forward;
use super::{Forwards, copies, status};
use crate::config::{Overflow, Start};
use crate::types::blocking;

/// It bounds how old this site's copy of a position is, and so what `at_least_once` sends again.
const PERIOD: Duration = Duration::from_millis(250);

/// Changes of the metadata that come in a burst are looked at together, and take a tenth of a
/// thread at most.
const SETTLING: Duration = Duration::from_millis(10);

pub async fn run(site: Arc<Forwards>, forward: Arc<Forward>) {
    let mut changes = site.metadata.changes();
    changes.mark_changed();
    loop {
        let mut settling = SETTLING;
        if timeout(PERIOD, changes.changed()).await.is_ok() {
            let began = Instant::now();
            forward.review_lanes(&site);
            settling += 9 * began.elapsed();
        }
        let fault = tend(&site, &forward).await.err();
        if let Some(why) = fault.as_ref().filter(|_| forward.warnings.is_due()) {
            tracing::warn!("forward {}: {why}", forward.config.name);
        }
        forward.contact.lock().own_fault = fault;
        status::publish(&forward.config.name, Some(forward.gauges(&site)));
        sleep(settling).await;
    }
}

async fn tend(site: &Forwards, forward: &Arc<Forward>) -> Result<(), String> {
    let loaded = copies::load(site, forward).await;
    let mut lanes = forward.lanes();
    lanes.retain(|lane| lane.state.lock().is_loaded);
    let overtaken = Vec::from_iter(lanes.iter().filter(|lane| lane.is_overtaken()).cloned());
    if !overtaken.is_empty() {
        let forward = forward.clone();
        blocking(move || overtaken.iter().for_each(|lane| forward.trim(lane, false))).await;
    }
    let saved = copies::save(site, forward).await;
    pause_on_overflow(site, forward, &lanes).await?;
    loaded.and(saved)?;
    note_beginning(site, forward).await
}

async fn pause_on_overflow(
    site: &Forwards,
    forward: &Forward,
    lanes: &[Arc<Lane>],
) -> Result<(), String> {
    let is_paused = forward.pause(&site.metadata.image()).is_some();
    let overflows = lanes.iter().filter_map(|lane| {
        let (max, lag) = (lane.limit_of(Overflow::Unsubscribe)?, lane.lag());
        let grace = &mut lane.state.lock().grace;
        // It is resumed with a full queue, and would be paused again at once.
        *grace = if lag <= max {
            0
        } else if is_paused {
            lag
        } else {
            lag.min(*grace)
        };
        (lag > max + *grace)
            .then(|| format!("it fell more than {max} records behind on {}", lane.partition))
    });
    let Some(why) = overflows.reduce(|first, _| first) else { return Ok(()) };
    let name = &forward.config.name;
    let paused = site.metadata.order_forward(name, |it| it.paused = Some(why.clone()));
    paused.await.map_err(|error| format!("it cannot be paused: {error}"))?;
    for lane in lanes {
        let lag = lane.lag();
        lane.state.lock().grace = lag;
    }
    metrics::counter!("sluicegate_flow_unsubscribed_total", "subscriber" => "forward").increment(1);
    tracing::warn!("forward {name} is paused until `sluicegate forward resume`: {why}");
    Ok(())
}

/// Each lane's start is stored by now, so any that comes later is one of a new partition.
async fn note_beginning(site: &Forwards, forward: &Forward) -> Result<(), String> {
    let (Forward { config, coverage, .. }, here) = (forward, site.metadata.here());
    let is_noted = site
        .metadata
        .image()
        .forward_orders(&config.name)
        .is_some_and(|it| it.begun.get(&here) == Some(coverage));
    if config.start == Start::Latest && !is_noted {
        let noted = site
            .metadata
            .order_forward(&config.name, |it| drop(it.begun.insert(here, coverage.clone())));
        noted.await.map_err(|error| format!("its start cannot be stored: {error}"))?;
    }
    Ok(())
}
