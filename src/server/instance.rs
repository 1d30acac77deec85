//! Starts and stops everything that lies behind the listeners, on any disk.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::archive::Archivist;
use super::data_dir::DataDir;
use super::joining::{Joined, join};
use super::peer_port::Desks;
use super::rules::SiteRules;
use super::{ServerError, peer_port, witness};
use crate::admin::Inspector;
use crate::api::Services;
use crate::config::Config;
use crate::coordinator::Coordinator;
use crate::disk::Disk;
use crate::fanout::Fanouts;
use crate::flow::{Board, Flow};
use crate::forward::Forwards;
use crate::group::{Groups, Seats};
use crate::log::LogStore;
use crate::metadata;
use crate::net::Credentials;
use crate::partition::{self, Partitions};
use crate::replication::Replication;
use crate::router::{self, Routers};
use crate::security::Realm;
use crate::site;
use crate::site::operations::Operations;
use crate::txn::Transactor;
use crate::types::{Address, Incarnation, OFFSETS_TOPIC, blocking};

/// How long a stop waits for the handover.
const HANDOVER_PATIENCE: Duration = Duration::from_secs(15);

/// How long clients are told of the new owners before their connections close.
const FAREWELL: Duration = Duration::from_millis(250);

/// How long a start waits to learn the groups' positions, without which no queue rule holds.
const QUEUE_PATIENCE: Duration = Duration::from_secs(2);

/// Where the others reach this instance.
#[derive(Default)]
pub struct Ports {
    pub listeners: BTreeMap<String, Address>,
    /// Only a site on etcd has one.
    pub peer: Option<(Address, TcpListener)>,
    /// The addresses that a client on its host would connect from.
    pub hosts: BTreeSet<IpAddr>,
}

/// Dropping it stops its tasks.
pub struct Instance {
    pub services: Arc<Services>,
    pub routers: Arc<Routers>,
    pub rules: Arc<SiteRules>,
    pub forwards: Arc<Forwards>,
    pub inspector: Arc<Inspector>,
    pub storage: Storage,
    pub archivist: Arc<Archivist>,
    incarnation: Incarnation,
    /// These end only when the instance cannot go on.
    vital: JoinSet<ServerError>,
    /// Holds its place in the site.
    membership: JoinSet<ServerError>,
    _tasks: JoinSet<()>,
}

/// What outlasts the tasks.
#[derive(Clone)]
pub struct Storage {
    pub logs: Arc<LogStore>,
    dir: Arc<DataDir>,
}

impl Instance {
    pub async fn start(
        config: Arc<Config>,
        disk: Arc<dyn Disk>,
        ports: Ports,
        max_open_files: usize,
    ) -> Result<Self, ServerError> {
        let here = config.instance.id;
        let dir = Arc::new(DataDir::open(disk, config.instance.data_dir.clone(), here)?);
        let record = metadata::Instance {
            rack: config.instance.rack(),
            listeners: ports.listeners,
            filters: router::site_filters(&config),
            peer: ports.peer.as_ref().map(|(address, _)| address.clone()),
            hosts: ports.hosts,
            authorizes: config.security.authorize,
            ..Default::default()
        };
        let Joined { metadata, mut feed, store, incarnation, archivist } =
            join(&config, &dir, record, max_open_files).await?;
        let sync = config.storage.sync;
        let partitions = Arc::new(Partitions::new(here, sync, store.clone(), &metadata.image()));

        let (mut vital, mut membership, mut tasks) =
            (JoinSet::new(), JoinSet::new(), JoinSet::new());
        let (followed, follower) = (metadata.clone(), partitions.clone());
        vital.spawn(async move { followed.follow(&mut feed, &*follower).await.into() });
        let staying = site::stay(metadata.clone(), incarnation);
        membership.spawn(async { staying.await.into() });
        tasks.spawn(site::control(metadata.clone(), config.site.clone()));
        tasks.spawn(site::watch_authorization(metadata.clone()));
        tasks.spawn(partition::keep_up(partitions.clone(), config.storage.cleanup_interval));
        tasks.spawn(partition::remove_deleted(partitions.clone(), metadata.clone()));
        let rules = SiteRules::new(&config, metadata.clone());
        tasks.spawn(rules.clone().follow());

        let routers = Routers::start(&config, metadata.clone(), dir.disk.clone()).await?;

        let seed = metadata.image().site().expect("it has joined one").salt_seed;
        let own = config.clone();
        let realm = Arc::new(blocking(move || Realm::new(&own, &seed)).await?);
        tasks.spawn(realm.clone().keep_current());

        let offsets = partitions.topic(OFFSETS_TOPIC).expect("joining the site made it");
        let settings = config.groups.clone();
        let (seats, board) =
            (Seats::new(config.flow.max_subscriptions), Arc::new(Board::default()));
        let blank = move || Groups::new(settings.clone(), seats.clone());
        let groups =
            Arc::new(Coordinator::start(&offsets, &metadata, blank, board.attendant(&metadata)));

        let cluster = metadata.image().cluster_id().clone();
        let me = ports.peer.as_ref().map(|_| Credentials::new(&config, cluster, incarnation));
        let me = me.transpose()?.map(Arc::new);
        let transactor = Arc::new(Transactor::new(
            config.transactions,
            metadata.clone(),
            partitions.clone(),
            groups.clone(),
            me.clone(),
        ));
        tasks.spawn(transactor.clone().take_office());
        let fanouts = Arc::new(Fanouts::new(
            metadata.clone(),
            partitions.clone(),
            groups.clone(),
            me.clone(),
        ));
        tasks.spawn(fanouts.clone().run(rules.fanouts.subscribe()));
        let flow = Arc::new(Flow::new(
            &config,
            board,
            metadata.clone(),
            partitions.clone(),
            groups.clone(),
            me.clone(),
        ));
        tasks.spawn(flow.clone().run());
        let forwards = Arc::new(Forwards::new(
            metadata.clone(),
            partitions.clone(),
            groups.clone(),
            flow.clone(),
            me.clone(),
        ));
        tasks.spawn(forwards.clone().run(rules.forwards.subscribe()));
        let inspector = Arc::new(Inspector::new(
            metadata.clone(),
            partitions.clone(),
            groups.clone(),
            flow.clone(),
            me.clone(),
        ));
        if let Some(((_, port), me)) = ports.peer.zip(me) {
            let replication = Replication::new(
                config.site.clone(),
                me.clone(),
                metadata.clone(),
                partitions.clone(),
            );
            tasks.spawn(replication.clone().run());
            let (transactor, fanouts) = (transactor.clone(), fanouts.clone());
            let desks = Desks {
                replication,
                transactor,
                fanouts,
                flow: flow.clone(),
                forwards: forwards.clone(),
                inspector: inspector.clone(),
            };
            tasks.spawn(peer_port::serve(port, me, desks));
            tasks.spawn(witness::keep(dir.clone(), metadata.clone(), archivist.clone()));
            tasks.spawn(archivist.clone().keep());
        }

        if !metadata.image().queue_rules().is_empty() {
            let _else_without_some =
                timeout(QUEUE_PATIENCE, flow.board.await_sheets(offsets.partitions.len())).await;
        }

        let services = Services {
            config,
            metadata,
            partitions,
            groups,
            realm,
            transactor,
            fanouts,
            flow,
            shared: Default::default(),
        };
        let (services, storage) = (Arc::new(services), Storage { logs: store, dir });
        Ok(Self {
            services,
            routers,
            rules,
            forwards,
            inspector,
            storage,
            archivist,
            incarnation,
            vital,
            membership,
            _tasks: tasks,
        })
    }

    pub fn operations(&self) -> Operations {
        Operations::new(self.services.metadata.clone(), self.services.config.site.clone())
    }

    /// Waits for something that the instance cannot go on after.
    pub async fn failed(&mut self) -> ServerError {
        tokio::select! {
            error = self.storage.logs.failed() => {
                let _if_the_disk_takes_it = self.storage.dir.distrust_cache();
                error.into()
            }
            Some(Ok(error)) = self.vital.join_next() => error,
            Some(Ok(error)) = self.membership.join_next() => error,
        }
    }

    /// Hands its partitions to the others, while it still answers.
    pub async fn leave(&mut self) {
        self.forwards.wind_down().await;
        if !self.services.config.site.has_etcd() {
            return;
        }
        self.membership.shutdown().await;
        let why = match timeout(
            HANDOVER_PATIENCE,
            site::leave(&self.services.metadata, self.incarnation),
        )
        .await
        {
            Ok(Ok(())) => {
                tracing::info!("this instance's partitions are handed over");
                return sleep(FAREWELL).await;
            }
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("it takes over {HANDOVER_PATIENCE:?}"),
        };
        tracing::warn!("stopping without a handover, so the others must wait for the lease: {why}");
    }
}

impl Storage {
    /// Syncs everything. Nothing may append afterwards.
    pub fn close(&self) -> Result<(), ServerError> {
        self.logs.close()?;
        Ok(self.dir.note_synced()?)
    }
}
