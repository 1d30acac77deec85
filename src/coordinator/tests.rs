//! The runtime on real logs and a simulated disk, with a machine that holds one number.

use std::path::Path;
use std::pin::pin;
use std::task::{Context, Waker};

use super::*;
use crate::config::{Config, SyncMode};
use crate::disk::sim::SimDisk;
use crate::log::{LogStore, StoreOptions};
use crate::metadata::{EmbeddedStore, Instance, Layout, NewTopic};
use crate::partition::Partitions;
use crate::types::{InstanceId, LeaderEpoch, PartitionIndex};

const TOPIC: &str = "registers";
/// It lives in the second of two partitions, and `b` in the first.
const KEY: &str = "a";

#[derive(Default)]
struct Register(u8);

/// Its one value that no release can read stands for a newer format.
struct Set(u8);
const NEWER: u8 = u8::MAX;

impl Stored for Set {
    fn key(&self) -> Vec<u8> {
        KEY.into()
    }

    fn value(&self) -> Option<Vec<u8>> {
        Some(vec![self.0])
    }

    fn decode(_: &[u8], value: Option<&[u8]>) -> Result<Self, Unreadable> {
        match value {
            Some(&[value]) if value != NEWER => Ok(Self(value)),
            _ => Err(Unreadable::Malformed),
        }
    }
}

impl Machine for Register {
    type Record = Set;
    type Reply = ();

    fn apply(&mut self, record: &Set) {
        self.0 = record.0;
    }

    fn on_loaded(&mut self, _: Now) {}

    fn on_metadata(&mut self, _: &mut Step<Self>) {}

    fn next_deadline(&self) -> Option<std::time::Instant> {
        None
    }

    fn on_deadline(&mut self, _: &mut Step<Self>) {}
}

struct Site {
    disk: SimDisk,
    metadata: Arc<Metadata>,
    coordinator: Coordinator<Register>,
}

impl Site {
    async fn start(sync_delay: Option<Duration>) -> Self {
        let (dir, here) = (Path::new("/data"), InstanceId(1));
        let disk = SimDisk::with_dir(dir);
        let store = EmbeddedStore::create(&SimDisk::with_dir(dir), &dir.join("metadata")).unwrap();
        let (metadata, mut feed) = Metadata::load(store, &Config::default()).await.unwrap();
        let options = StoreOptions { sync_delay, max_open_files: 16 };
        let logs = Arc::new(LogStore::open(Arc::new(disk.clone()), dir.into(), options).unwrap());
        let partitions = Arc::new(Partitions::new(here, SyncMode::Always, logs, &metadata.image()));
        let (followed, follower) = (metadata.clone(), partitions.clone());
        tokio::spawn(async move { followed.follow(&mut feed, &*follower).await });
        metadata.claim().await.unwrap();
        metadata.announce(&Instance::default()).await.unwrap();
        let layout = Layout::Counts { partitions: Some(2), replicas: None };
        metadata.create_topic(&NewTopic { layout, ..NewTopic::named(TOPIC) }, false).await.unwrap();
        let topic = partitions.topic(TOPIC).unwrap();
        let coordinator = Coordinator::start(
            &topic,
            &metadata,
            Register::default,
            Arc::new(|_| Box::pin(std::future::pending())),
        );
        let site = Self { disk, metadata, coordinator };
        assert_eq!(site.get().await, Ok(0));
        site
    }

    async fn set(&self, value: u8) -> Result<(), CoordinatorError> {
        let set = |register: &mut Register, step: &mut Step<Register>| {
            register.apply(&Set(value));
            step.records.push(Set(value));
        };
        self.coordinator.run(KEY, set).await
    }

    async fn get(&self) -> Result<u8, CoordinatorError> {
        self.coordinator.run(KEY, |register, _| register.0).await
    }

    /// Asks again for as long as a client would look for its coordinator.
    async fn get_after_load(&self) -> Result<u8, CoordinatorError> {
        loop {
            match self.get().await {
                Err(CoordinatorError::Loading | CoordinatorError::NotOwner) => {}
                answer => return answer,
            }
            tokio::task::yield_now().await;
        }
    }

    async fn begin_epoch(&self) {
        let id = self.metadata.image().topic(TOPIC).unwrap().id;
        let floors = [(PartitionIndex(1), LeaderEpoch(10))];
        self.metadata.raise_epochs(id, &floors).await.unwrap();
    }
}

fn is_waiting(future: std::pin::Pin<&mut impl Future>) -> bool {
    future.poll(&mut Context::from_waker(Waker::noop())).is_pending()
}

#[tokio::test]
async fn operations_overlap_and_no_answer_shows_what_is_not_committed() {
    let site = Site::start(Some(Duration::from_secs(3600))).await;
    let mut seen = 0;
    {
        let mut write = pin!(site.set(7));
        assert!(is_waiting(write.as_mut()));
        let mut read = pin!(site.coordinator.run(KEY, |register, _| seen = register.0));
        assert!(is_waiting(read.as_mut()));
        site.begin_epoch().await;
        assert_eq!(write.await, Err(CoordinatorError::NotOwner));
        assert_eq!(read.await, Err(CoordinatorError::NotOwner));
    }
    assert_eq!(seen, 7, "the read ran without waiting for the write");
}

#[tokio::test]
async fn a_new_epoch_sends_waiters_away_and_loads_the_log() {
    let site = Site::start(None).await;
    site.set(7).await.unwrap();
    let mut waiter = pin!(site.coordinator.ask(KEY, |register, _, _| register.0 = 8));
    assert!(is_waiting(waiter.as_mut()));
    site.begin_epoch().await;
    assert_eq!(waiter.await, Err(CoordinatorError::NotOwner));
    assert_eq!(site.get_after_load().await, Ok(7));
}

#[tokio::test]
async fn a_job_holds_up_no_operation_and_never_reaches_a_later_machine() {
    let site = Site::start(None).await;
    let (finish, gate) = std::sync::mpsc::channel();
    let (started, running) = oneshot::channel();
    let work = move || started.send(()).map(|()| gate.recv().unwrap()).unwrap();
    let slow = site.coordinator.run(KEY, |_, step| step.offload(work, |it, n, _| it.0 = n));
    slow.await.unwrap();
    running.await.unwrap();
    site.set(7).await.unwrap();
    site.begin_epoch().await;
    assert_eq!(site.get_after_load().await, Ok(7));
    finish.send(8).unwrap();

    let quick = site.coordinator.ask(KEY, |_, ticket, step| {
        step.offload(
            || 10,
            move |register, more, step| {
                register.0 += more;
                step.replies.push((ticket, ()));
            },
        );
    });
    quick.await.unwrap();
    assert_eq!(site.get().await, Ok(17));
}

#[tokio::test]
async fn a_failed_append_is_undone_by_loading_again() {
    let site = Site::start(None).await;
    site.set(1).await.unwrap();
    site.disk.set_full(true);
    assert_eq!(site.set(2).await, Err(CoordinatorError::NotOwner));
    site.disk.set_full(false);
    assert_eq!(site.get_after_load().await, Ok(1));
    assert_eq!(site.set(3).await, Ok(()));
}

#[tokio::test]
async fn an_unreadable_record_stops_its_shard_alone() {
    let site = Site::start(None).await;
    site.set(NEWER).await.unwrap();
    site.begin_epoch().await;
    assert_eq!(site.get_after_load().await, Err(CoordinatorError::Unavailable));
    assert_eq!(site.coordinator.run("b", |register, _| register.0).await, Ok(0));
}

/// The expected partitions came from Apache Kafka 4.1.2. One key hashes to `i32::MIN`.
#[test]
fn keys_live_where_kafka_puts_them() {
    let keys = ["", "g", "my-group", "polygenelubricants", "grüppe-😀", "console-consumer-12345"];
    assert_eq!(keys.map(|key| shard_index(key, 50)), [0, 3, 12, 0, 14, 6]);
}
