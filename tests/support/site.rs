//! Instances on one etcd, and what a client that follows the metadata would do with them.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

use kafka_protocol::messages::BrokerId;
use kafka_protocol::messages::create_topics_request::CreatableReplicaAssignment;
use kafka_protocol::messages::metadata_response::MetadataResponsePartition;

use super::batch::StoredRecord;
use super::{Batch, Client, Etcd, Server, Topic, requests, wait_for, wait_until};

/// `site[id]` is an instance.
pub struct Site {
    pub instances: BTreeMap<i32, Server>,
    pub etcd: Etcd,
    settings: String,
}

impl Site {
    /// Starts instances 1 to `count`. `settings` are dotted keys for each one's config file.
    pub fn start(count: i32, settings: &str) -> Self {
        let mut site =
            Self { instances: BTreeMap::new(), etcd: Etcd::start(), settings: settings.into() };
        (1..=count).for_each(|id| site.add(id));
        site
    }

    pub fn add(&mut self, id: i32) {
        self.instances.insert(id, Server::start(&self.config(id)));
        self.await_members(self.instances.len());
    }

    pub fn config(&self, id: i32) -> String {
        let (url, settings) = (self.etcd.url(), &self.settings);
        format!(
            "instance.id = {id}\nsite.etcd = [{url:?}]\npeer.bind = '127.0.0.1:0'\n{settings}\n"
        )
    }

    /// A connection to the running instance with the lowest id.
    pub fn client(&self) -> Client {
        self.running().next().expect("an instance is running").client()
    }

    fn running(&self) -> impl Iterator<Item = &Server> {
        self.instances.values().filter(|server| server.is_awake())
    }

    /// Waits until each running instance lists this many, or as many as run.
    pub fn await_members(&self, count: usize) {
        let count = count.min(self.running().count());
        let lists_all =
            |it: &Server| it.client().ask(&requests::metadata(&[])).brokers.len() == count;
        wait_until("the instances to know each other", || self.running().all(lists_all));
    }

    /// A topic with the site's default number of replicas.
    pub fn create_topic(&self, name: &str, partitions: i32, configs: &[(&str, &str)]) -> Topic {
        let new = requests::new_topic(name, partitions, configs).with_replication_factor(-1);
        self.client().create(new)
    }

    /// A topic of one partition on these replicas, the first of which owns it.
    pub fn create_on(&self, name: &str, replicas: &[i32], configs: &[(&str, &str)]) -> Topic {
        let assignment = CreatableReplicaAssignment::default()
            .with_broker_ids(replicas.iter().copied().map(BrokerId).collect());
        let new = requests::new_topic(name, -1, configs).with_replication_factor(-1);
        let topic = self.client().create(new.with_assignments(vec![assignment]));
        self.await_owner(&topic, 0);
        topic
    }

    /// Waits until every running instance shows partitions that pass `check`, and gives them.
    #[track_caller]
    pub fn await_partitions(
        &self,
        topic: &str,
        what: &str,
        check: impl Fn(&MetadataResponsePartition) -> bool,
    ) -> Vec<MetadataResponsePartition> {
        let shown = |server: &Server| {
            let partitions =
                server.client().ask(&requests::metadata(&[topic])).topics.remove(0).partitions;
            (!partitions.is_empty() && partitions.iter().all(&check)).then_some(partitions)
        };
        wait_for(what, || self.running().map(shown).collect::<Option<Vec<_>>>()?.pop())
    }

    /// Waits until the in-sync set of each partition is these instances, in any order.
    #[track_caller]
    pub fn await_in_sync(&self, topic: &str, ids: &[i32]) -> Vec<MetadataResponsePartition> {
        self.await_partitions(topic, &format!("{ids:?} to be in sync"), |partition| {
            let in_sync = &partition.isr_nodes;
            in_sync.len() == ids.len() && ids.iter().all(|id| in_sync.contains(&BrokerId(*id)))
        })
    }

    /// Waits until a running instance owns the partition and knows its end, and gives its id.
    #[track_caller]
    pub fn await_owner(&self, topic: &Topic, partition: i32) -> i32 {
        let request = requests::list_offsets(topic, partition, requests::LATEST);
        let owns = |it: &Server| it.client().ask(&request).topics[0].partitions[0].error_code == 0;
        let owner = || self.instances.iter().find(|(_, it)| it.is_awake() && owns(it));
        *wait_for("an owner", owner).0
    }

    /// Appends at the partition's owner, and returns the offset.
    #[track_caller]
    pub fn append(&self, topic: &Topic, partition: i32, batch: &Batch) -> i64 {
        self[self.await_owner(topic, partition)].client().append(topic, partition, batch)
    }

    #[track_caller]
    pub fn read_records(&self, topic: &Topic, partition: i32) -> Vec<StoredRecord> {
        self[self.await_owner(topic, partition)].client().read_records(topic, partition)
    }

    /// The values of [`Site::read_records`], as text.
    #[track_caller]
    pub fn read_values(&self, topic: &Topic, partition: i32) -> Vec<String> {
        let text = |record: StoredRecord| String::from_utf8(record.value.unwrap().into()).unwrap();
        self.read_records(topic, partition).into_iter().map(text).collect()
    }
}

impl Index<i32> for Site {
    type Output = Server;

    fn index(&self, id: i32) -> &Server {
        &self.instances[&id]
    }
}

impl IndexMut<i32> for Site {
    fn index_mut(&mut self, id: i32) -> &mut Server {
        self.instances.get_mut(&id).expect("the site has that instance")
    }
}
