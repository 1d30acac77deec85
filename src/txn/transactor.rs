//! One instance's part in transactions. Until a site's first transactional producer comes there is
//! no transactions topic, and so no shard, task or connection.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::courier::Courier;
use super::marking::Marking;
use super::peers::{Answer, Call, Enlisted, Enlistment, Peers};
use super::{Step, Transactions, TxnError};
use crate::config::TransactionsConfig;
use crate::coordinator::{Coordinator, CoordinatorError, Machine, internal_topic};
use crate::metadata::{Metadata, MetadataError, Refused};
use crate::net::{Channel, Credentials, serve_calls};
use crate::partition::Partitions;
use crate::types::{
    InstanceId, LeaderEpoch, PartitionIndex, ProducerId, Seldom, TRANSACTIONS_TOPIC,
};

/// How long a request waits for its producer's last transaction to end. That takes a few syncs,
/// and a client that is told to try again rests for 20 to 100 ms.
const ENDING_PATIENCE: Duration = Duration::from_secs(1);

pub struct Transactor {
    settings: TransactionsConfig,
    courier: Arc<Courier>,
    shards: OnceLock<Shards>,
}

struct Shards {
    coordinator: Coordinator<Transactions>,
    /// Each is told when one of its shard's transactions has ended.
    completed: Arc<[Notify]>,
}

impl Transactor {
    pub fn new(
        settings: TransactionsConfig,
        metadata: Arc<Metadata>,
        partitions: Arc<Partitions>,
        groups: Arc<Coordinator<impl Machine>>,
        credentials: Option<Arc<Credentials>>,
    ) -> Self {
        let (marking, peers) =
            (Marking::new(partitions, groups), Peers::new(metadata.clone(), credentials));
        let courier = Arc::new(Courier { metadata, marking, peers, warning: Seldom::default() });
        Self { settings, courier, shards: OnceLock::new() }
    }

    /// Starts the shards once the site has the topic, whether or not a request comes for them.
    pub async fn take_office(self: Arc<Self>) {
        self.courier.metadata.wait_for(|image| image.topic(TRANSACTIONS_TOPIC).map(drop)).await;
        self.shards();
    }

    /// Makes the transactions topic if the site lacks it. After a failure the producer asks again.
    pub async fn found(&self) {
        if self.courier.metadata.image().topic(TRANSACTIONS_TOPIC).is_some() {
            return;
        }
        let mut new = internal_topic(TRANSACTIONS_TOPIC, "uncompressed");
        // Whatever `storage.sync` says, no power cut may keep a marker and lose its decision.
        new.overrides.insert("flush.messages".into(), "1".into());
        match self.courier.metadata.create_topic(&new, false).await {
            Ok(_) | Err(MetadataError::Refused(Refused::Exists)) => {}
            Err(error) if self.courier.warning.is_due() => {
                tracing::warn!("transactions cannot begin without {TRANSACTIONS_TOPIC}: {error}");
            }
            Err(_) => {}
        }
    }

    /// None while the site has no transactions topic.
    pub fn coordinator(&self) -> Option<&Coordinator<Transactions>> {
        self.shards().map(|shards| &shards.coordinator)
    }

    /// The partition of the transactions topic that holds `id`.
    pub fn partition_of(&self, id: &str) -> Option<PartitionIndex> {
        Some(self.coordinator()?.partition_of(id))
    }

    /// Runs an operation on the shard of `id`, and again if it met a transaction that then ended.
    pub async fn run<T>(
        &self,
        id: &str,
        operation: impl Fn(&mut Transactions, &mut Step) -> Result<T, TxnError>,
    ) -> Result<T, TxnError> {
        self.run_under_epoch(id, operation).await.map(|(result, _)| result)
    }

    /// Runs an operation for each of `items`, on the shard of its id. None waits for an ending.
    pub async fn run_each<I, T>(
        &self,
        items: &[I],
        id: impl Fn(&I) -> &str,
        operation: impl FnMut(&I, &mut Transactions, &mut Step) -> Result<T, TxnError>,
    ) -> Vec<Result<T, TxnError>> {
        let Some(coordinator) = self.coordinator() else {
            return items.iter().map(|_| Err(CoordinatorError::NotOwner.into())).collect();
        };
        coordinator.run_each(items, id, operation).await.into_iter().map(|it| it?).collect()
    }

    pub fn marking(&self) -> &Marking {
        &self.courier.marking
    }

    /// Answers another instance until its connection ends.
    pub async fn serve(self: Arc<Self>, from: InstanceId, channel: Channel) {
        serve_calls(from, channel, |call| self.clone().answer(call)).await;
    }

    async fn answer(self: Arc<Self>, call: Call) -> Answer {
        match call {
            Call::Enlist(asked) => Answer::Enlisted(self.enlist_here(&asked).await),
            Call::Mark(ending, partitions) => {
                Answer::Marked(self.courier.receive(ending, partitions).await)
            }
        }
    }

    /// Asks the transaction's coordinator, wherever that is.
    pub(super) async fn enlist(&self, asked: Enlistment) -> Enlisted {
        let unavailable = TxnError::Coordinator(CoordinatorError::Unavailable);
        let Courier { metadata, peers, .. } = &*self.courier;
        let owner = self
            .partition_of(&asked.id)
            .and_then(|index| metadata.image().topic(TRANSACTIONS_TOPIC)?.placement(index)?.owner);
        match owner.ok_or(unavailable)? {
            owner if owner == metadata.here() => self.enlist_here(&asked).await,
            owner => match peers.call(owner, Call::Enlist(asked)).await {
                Some(Answer::Enlisted(enlisted)) => enlisted,
                _ => Err(unavailable),
            },
        }
    }

    async fn enlist_here(&self, asked: &Enlistment) -> Enlisted {
        let Enlistment { id, author, partitions, flow } = asked;
        self.run_under_epoch(id, |it, step| it.enlist(id, *author, partitions, *flow, step)).await
    }

    async fn run_under_epoch<T>(
        &self,
        id: &str,
        operation: impl Fn(&mut Transactions, &mut Step) -> Result<T, TxnError>,
    ) -> Result<(T, LeaderEpoch), TxnError> {
        let Shards { coordinator, completed } = self.shards().ok_or(CoordinatorError::NotOwner)?;
        let deadline = Instant::now() + ENDING_PATIENCE;
        loop {
            let ended = completed[coordinator.partition_of(id).0 as usize].notified();
            let (result, epoch) = coordinator.run_under_epoch(id, &operation).await?;
            let waits = matches!(result, Err(TxnError::Concurrent)) && Instant::now() < deadline;
            if !waits || timeout_at(deadline, ended).await.is_err() {
                return result.map(|result| (result, epoch));
            }
        }
    }

    fn shards(&self) -> Option<&Shards> {
        if let Some(shards) = self.shards.get() {
            return Some(shards);
        }
        let topic = self.courier.marking.partitions.topic(TRANSACTIONS_TOPIC)?;
        Some(self.shards.get_or_init(|| {
            let completed: Arc<[_]> = topic.partitions.iter().map(|_| Notify::new()).collect();
            let (settings, courier, told) =
                (self.settings, self.courier.clone(), completed.clone());
            let coordinator = Coordinator::start(
                &topic,
                &self.courier.metadata,
                move || Transactions::new(settings, ProducerId::random_start()),
                Arc::new(move |tenure| Box::pin(courier.clone().attend(tenure, told.clone()))),
            );
            Shards { coordinator, completed }
        }))
    }
}
