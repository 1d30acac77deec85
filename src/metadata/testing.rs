//! Images for the tests of other layers, made with no store.

use std::sync::Arc;

use super::image::Update;
use super::{Image, Instance, Layout, NewTopic, Placement, Revision, Topic, plan};
use crate::config::TopicsConfig;
use crate::security::acl::Acl;
use crate::types::{InstanceId, TopicId};

impl Image {
    /// An instance in each of `racks`, with ids from 1.
    pub fn with_racks(racks: &[&str]) -> Self {
        let mut image = Self::default();
        racks.iter().for_each(|rack| image.add_instance(rack));
        image
    }

    pub fn add_instance(&mut self, rack: &str) {
        let id = InstanceId(self.instances().len() as i32 + 1);
        let instance = Instance { rack: rack.into(), ..Instance::default() };
        self.advance(Update { instances: vec![(id, Some(instance))], ..Update::default() });
    }

    /// Makes a topic, or changes it under the same id, to have a partition for each of `owners`.
    pub fn put_topic(&mut self, name: &str, owners: &[i32]) -> TopicId {
        let mut topic = self.topic(name).map_or_else(|| blank(name), |it| Topic::clone(it));
        let placement = |&id| Placement::new(vec![InstanceId(id)], |_| true).expect("it serves");
        topic.partitions = owners.iter().map(placement).collect();
        let id = topic.id;
        self.advance(Update { topics: vec![Arc::new(topic)], ..Update::default() });
        id
    }

    pub fn remove_topic(&mut self, name: &str) {
        let removed_topics = self.topic(name).cloned().into_iter().collect();
        self.advance(Update { removed_topics, ..Update::default() });
    }

    pub fn put_acl(&mut self, acl: Acl) {
        self.advance(Update { acls: vec![(acl.id(), Some(acl))], ..Update::default() });
    }

    fn advance(&mut self, update: Update) {
        self.apply(Update { revision: Revision(self.revision.0 + 1), ..update });
    }
}

fn blank(name: &str) -> Topic {
    let (mut site, here) = (Image::with_racks(&[""]), InstanceId(1));
    let presence =
        super::instance::Presence { process: uuid::Uuid::nil(), stage: super::Stage::Serving };
    site.advance(Update { present: vec![(here, Some(presence))], ..Update::default() });
    let new = NewTopic { layout: Layout::Explicit(vec![vec![here]]), ..NewTopic::named(name) };
    plan::create(&site, &TopicsConfig::default(), &new).expect("the name is valid")
}
