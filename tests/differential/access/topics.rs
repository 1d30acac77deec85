//! Listing, creating, deleting and configuring topics.

use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::describe_topic_partitions_request::Cursor;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::*;

use super::{Turn, merged, strs};
use crate::support::requests::{self, BROKER, SET, TOPIC};
use crate::support::text;

const KEY: &str = "retention.ms";

fn names(turn: &Turn) -> [String; 4] {
    turn.topics().map(|topic| topic.name)
}

pub fn metadata(turn: &mut Turn) {
    let (version, [own, hidden, _, missing]) = (turn.version, names(turn));
    let with_operations = |request: MetadataRequest| {
        request
            .with_allow_auto_topic_creation(version < 4)
            .with_include_topic_authorized_operations(version >= 8)
            .with_include_cluster_authorized_operations((8..=10).contains(&version))
    };
    turn.check("named", &with_operations(requests::metadata(&[&own, &hidden, &missing, "a b"])));
    turn.check("only hidden", &with_operations(requests::metadata(&[&hidden])));
    let all = MetadataRequest::default().with_topics((version == 0).then(Vec::new));
    turn.check("all", &with_operations(all));
    if version >= 10 {
        let by_id = |id| MetadataRequestTopic::default().with_name(None).with_topic_id(id);
        let ids = [turn.own.id, turn.hidden.id].map(by_id).into();
        turn.check("by id", &with_operations(MetadataRequest::default().with_topics(Some(ids))));
    }
}

pub fn auto_create(turn: &mut Turn) {
    let request = requests::metadata(&strs(&names(turn))).with_allow_auto_topic_creation(true);
    // Sluicegate describes a new topic at once, and Kafka says that it is unknown.
    turn.check_part("missing", &request, |answer| {
        answer.topics.retain(|it| ![0, 3].contains(&it.error_code));
    });
}

pub fn describe_partitions(turn: &mut Turn) {
    let named = requests::describe_topic_partitions(&strs(&names(turn)));
    let all = requests::describe_topic_partitions(&[]);
    // Kafka gives the denied ones in the order of a hash table.
    let sort = |answer: &mut DescribeTopicPartitionsResponse| {
        answer.topics.sort_by_key(|it| (it.error_code == 29).then(|| it.name.clone()));
    };
    turn.check_part("named", &named, sort);
    turn.check("only hidden", &requests::describe_topic_partitions(&[&turn.hidden.name]));
    turn.check("all", &all);
    turn.check("one page", &all.clone().with_response_partition_limit(1));
    for name in turn.both() {
        let cursor = Some(Cursor::default().with_topic_name(text(&name)));
        turn.check_part("named from a cursor", &named.clone().with_cursor(cursor.clone()), sort);
        turn.check("all from a cursor", &all.clone().with_cursor(cursor));
    }
}

pub fn create(turn: &mut Turn) {
    let new = |name: &String| requests::new_topic(name, 1, &[]);
    turn.check_part("all", &requests::create_topics(names(turn).iter().map(new)), |answer| {
        let configs = answer.topics.iter_mut().filter_map(|it| it.configs.as_mut());
        configs.for_each(|configs| configs.retain(|it| &*it.name == KEY));
    });
    turn.check("twice", &requests::create_topics([&turn.hidden.name; 2].map(new)));
}

pub fn delete(turn: &mut Turn) {
    let (version, fresh) = (turn.version, turn.fresh());
    turn.check("missing", &requests::delete_topics(&strs(&fresh), version));
    turn.check("twice", &requests::delete_topics(&[&*turn.hidden.name; 2], version));
    for name in &fresh {
        turn.admin.create_topic(name, 1, &[]);
    }
    turn.check("by name", &requests::delete_topics(&strs(&fresh), version));
    if version >= 6 {
        let ids = fresh.map(|name| turn.admin.create_topic(&format!("{name}-id"), 1, &[]).id);
        let ids = ids.into_iter().chain([crate::support::Topic::missing().id]);
        for id in ids {
            let asked = DeleteTopicState::default().with_name(None).with_topic_id(id);
            turn.check("by id", &requests::delete_topics(&[], version).with_topics(vec![asked]));
        }
    }
}

pub fn grow(turn: &mut Turn) {
    let each = names(turn).map(|name| requests::create_partitions(&name, 2));
    turn.check("all", &merged(each, |it| &mut it.topics));
    let twice = [(); 2].map(|()| requests::create_partitions(&turn.hidden.name, 2));
    turn.check("twice", &merged(twice, |it| &mut it.topics));
}

pub fn describe_configs(turn: &mut Turn) {
    let topics = names(turn).map(|name| requests::describe_configs(TOPIC, &name, &[KEY]));
    let broker = requests::describe_configs(BROKER, "1", &["no.such.config"]);
    turn.check("all", &merged(topics.into_iter().chain([broker]), |it| &mut it.resources));
}

pub fn alter_configs(turn: &mut Turn) {
    let alter = |name: &str, value| requests::alter_configs(TOPIC, name, &[(KEY, value)]);
    let each = names(turn).map(|name| alter(&name, Some("1000")));
    turn.check("all", &merged(each, |it| &mut it.resources));
    turn.check("no value", &alter(&turn.hidden.name, None));
}

pub fn alter_incrementally(turn: &mut Turn) {
    let alter =
        |name: &str| requests::incremental_alter_configs(TOPIC, name, &[(SET, KEY, Some("1000"))]);
    turn.check("all", &merged(names(turn).map(|name| alter(&name)), |it| &mut it.resources));
    turn.check("twice", &merged([&*turn.hidden.name; 2].map(alter), |it| &mut it.resources));
    let throttle = [(SET, requests::SEND_RATE, Some("1000000"))];
    let broker = requests::incremental_alter_configs(BROKER, "1", &throttle);
    turn.check("broker", &broker.with_validate_only(true));
}
