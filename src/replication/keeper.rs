//! Keeps the stored in-sync sets true to what this instance knows: as owner, of its followers; as
//! a replica, of its own logs.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::timeout;

use super::Replication;
use crate::config::TopicConfig;
use crate::metadata::{Fence, Holdings, MetadataError, Placement, Refused};
use crate::partition::{Change, Partition, Proposal};
use crate::types::{PartitionKey, Seldom, blocking};

const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// The time between looks while nothing happens that could call for one.
const IDLE_PAUSE: Duration = Duration::from_secs(30);

/// Runs for ever.
pub async fn run(shared: Arc<Replication>) {
    let lag_timeout = shared.config.replica_lag_timeout;
    let (pause, warning) = (LONGEST_PAUSE.min(lag_timeout / 4), Seldom::default());
    let (mut seen, mut stirred, mut looked) = (None, Instant::now(), Instant::now());
    loop {
        let is_proposed = timeout(pause, shared.proposed.notified()).await.is_ok();
        let signs = Some((shared.metadata.image().changed_at, shared.partitions.store.events()));
        let now = Instant::now();
        if std::mem::replace(&mut seen, signs) != signs || is_proposed {
            stirred = now;
        }
        // A look this long after the last stir has found every follower that was behind then.
        if looked > stirred + 2 * lag_timeout && now < looked + IDLE_PAUSE {
            continue;
        }
        looked = now;
        let finder = shared.clone();
        let findings = blocking(move || find(&finder, lag_timeout)).await;
        if !findings.proposals.is_empty() || !findings.damaged.is_empty() {
            stirred = now;
        }
        if let Err(error) = act_on(findings, &shared, lag_timeout).await
            && warning.is_due()
        {
            tracing::warn!("an in-sync set cannot be changed for now: {error}");
        }
    }
}

/// What one look at every partition finds to do.
#[derive(Default)]
struct Findings {
    proposals: BTreeMap<Fence, Vec<(Arc<Partition>, Proposal)>>,
    damaged: Vec<(Arc<Partition>, Holdings)>,
}

/// It takes too long for a network thread when there are many.
fn find(shared: &Arc<Replication>, lag_timeout: Duration) -> Findings {
    let (now, mut found) = (Instant::now(), Findings::default());
    for hosted in shared.partitions.topics() {
        for partition in &hosted.partitions {
            for proposal in partition.review(now, lag_timeout) {
                found
                    .proposals
                    .entry(proposal.fence())
                    .or_default()
                    .push((partition.clone(), proposal));
            }
            found.damaged.extend(partition.should_withdraw().map(|held| (partition.clone(), held)));
            if let Some(surgery) = partition.discard() {
                tokio::spawn(shared.clone().chore(|| surgery.perform()));
            }
        }
    }
    found
}

async fn act_on(
    Findings { proposals, damaged }: Findings,
    shared: &Arc<Replication>,
    lag_timeout: Duration,
) -> Result<(), MetadataError> {
    for (fence, proposals) in proposals {
        // After any other error a write may yet land, so its proposals stand.
        match store(shared, fence, &proposals, Proposal::apply).await {
            Ok(()) => report(&proposals, lag_timeout),
            Err(MetadataError::Refused(Refused::Fenced)) => {}
            Err(error) => return Err(error),
        }
        proposals.iter().for_each(|(partition, proposal)| partition.settle(*proposal));
    }
    let here = shared.metadata.here();
    store(shared, Fence::Member, &damaged, |held, it, config| it.withdraw(here, *held, config))
        .await?;
    for surgery in damaged.iter().filter_map(|(partition, _)| partition.set_aside()) {
        tokio::spawn(shared.clone().chore(|| surgery.perform()));
    }
    Ok(())
}

/// Applies each change to its partition's placement, in few transactions.
async fn store<C>(
    shared: &Replication,
    fence: Fence,
    changes: &[(Arc<Partition>, C)],
    apply: impl Fn(&C, &mut Placement, &TopicConfig),
) -> Result<(), MetadataError> {
    let mut by_key = HashMap::<_, Vec<_>>::new();
    changes.iter().for_each(|(it, change)| by_key.entry(it.key()).or_default().push(change));
    let mut topics: Vec<_> = changes.iter().map(|(it, _)| it.key().topic).collect();
    topics.dedup();
    let stored = shared.metadata.edit_each(&topics, fence, |_, topic| {
        topic.with_placements(|index, placement| {
            let changes = by_key.get(&PartitionKey { topic: topic.id, index });
            changes
                .into_iter()
                .flatten()
                .for_each(|change| apply(change, placement, &topic.config));
        })
    });
    stored.await
}

/// One line for each follower and kind of change.
fn report(proposals: &[(Arc<Partition>, Proposal)], lag_timeout: Duration) {
    let mut alike = BTreeMap::new();
    for (partition, proposal) in proposals {
        alike.entry((proposal.follower, proposal.change)).or_insert((partition, 0)).1 += 1;
    }
    for ((id, change), (first, count)) in alike {
        let which = match count - 1 {
            0 => first.to_string(),
            others => format!("{first} and {others} more"),
        };
        let change = match change {
            Change::Resign => {
                tracing::error!(
                    "instance {id} has committed records that are missing here, as after a restore \
                     from a backup; another replica takes over: {which}"
                );
                "resigned"
            }
            Change::Expel => {
                tracing::warn!(
                    "instance {id} is over {lag_timeout:?} behind, or cannot reach this one's peer \
                     port, and is out of sync: {which}"
                );
                "expelled"
            }
            Change::Admit(_) => {
                tracing::info!("instance {id} has caught up: {which}");
                "admitted"
            }
        };
        metrics::counter!("sluicegate_in_sync_changes_total", "change" => change).increment(count);
    }
}
