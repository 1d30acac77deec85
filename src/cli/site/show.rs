//! The `site` commands' answers as text.

use crate::cli::output::{count, plain, table};
use crate::site::operations::{Rebalanced, Removed};
use crate::site::status::{Concerns, Etcd, InstanceStatus, State, Status, TopicStatus};

pub fn status(status: &Status) -> String {
    let Status { name, cluster_id, .. } = status;
    let controller = status.controller.map_or("none".into(), |id| format!("instance {id}"));
    let etcd = match status.etcd {
        Etcd::Unused => "not used",
        Etcd::InTouch => "in touch",
        Etcd::OutOfTouch => "OUT OF TOUCH; this is what the instance last knew",
    };
    let instances = table(
        ["INSTANCE", "STATE", "RACK", "OWNS", "HOLDS", "CLIENTS", "PEER", "RELEASE"],
        status.instances.iter().map(instance_row),
    );
    let lax = status.ignoring_acls.iter().map(|id| {
        format!(
            "Instance {id} IGNORES ACLS, and lets anyone do anything; set security.authorize.\n\n"
        )
    });
    let lax: String = lax.collect();
    let files: String = status.instances.iter().filter_map(file_note).collect();
    let topics = match status.topics.is_empty() {
        true if status.etcd == Etcd::Unused => {
            "Every partition has an owner, which holds its only copy.".into()
        }
        true if matches!(status.etcd, Etcd::OutOfTouch) => {
            "Failures since then do not show.".into()
        }
        true => "Every partition has an owner, and all its replicas in sync.".into(),
        false => table(
            [
                "TOPIC",
                "PARTITIONS",
                "SHORT",
                "UNDER-REPLICATED",
                "BELOW MIN",
                "OWNERLESS",
                "MOVING",
            ],
            status.topics.iter().map(topic_row),
        ),
    };
    format!(
        "Site        {name}\nCluster id  {cluster_id}\nController  {controller}\netcd        {etcd}\n\n\
         {instances}\n\n{lax}{files}{topics}"
    )
}

fn file_note(it: &InstanceStatus) -> Option<String> {
    let id = it.id;
    let lacks = it.lacks.iter().map(|lack| plain(&format!("Instance {id} {lack}.")) + "\n");
    let lacks: String = lacks.collect();
    it.file_differs.then(|| {
        format!(
            "The fan-outs in the file of instance {id} differ from the site's; bring it up to date, \
             and reload.\n{lacks}\n"
        )
    })
}

fn instance_row(it: &InstanceStatus) -> [String; 8] {
    let state = match it.state {
        State::Joining => "joining",
        State::Serving => "serving",
        State::Leaving => "leaving",
        State::Stopped => "stopped",
    };
    let listeners = it.listeners.iter().map(|(name, address)| match it.listeners.len() {
        1 => address.to_string(),
        _ => format!("{name}={address}"),
    });
    [
        it.id.to_string(),
        format!("{state}{}", if it.draining { ", draining" } else { "" }),
        it.rack.clone(),
        it.owned.to_string(),
        it.held.to_string(),
        listeners.collect::<Vec<_>>().join(","),
        it.peer.as_ref().map_or("-".into(), ToString::to_string),
        it.release.clone(),
    ]
}

fn topic_row(it: &TopicStatus) -> [String; 7] {
    let Concerns { short, under_replicated, below_min_in_sync, ownerless, moving } = it.concerns;
    let cell = |count: usize| if count == 0 { "-".into() } else { count.to_string() };
    let wanted =
        it.wanted_replicas.filter(|_| short > 0).map(|it| format!(" (want {it} replicas)"));
    [
        it.name.clone(),
        cell(it.partitions),
        cell(short) + &wanted.unwrap_or_default(),
        cell(under_replicated),
        cell(below_min_in_sync),
        cell(ownerless),
        cell(moving),
    ]
}

pub fn drained(it: &InstanceStatus) -> String {
    let (id, left) = (it.id, it.to_drain + it.stranded);
    if !it.draining {
        format!(
            "Instance {id} takes replicas again; `sluicegate site rebalance` gives it its share."
        )
    } else if left > 0 {
        format!("Instance {id} is draining, with {} to go.", count(left, "partition"))
    } else if it.held > 0 {
        let (held, owned) = (count(it.held, "replica"), count(it.owned, "partition"));
        format!(
            "Instance {id} owns {owned}, and keeps {held} until another instance can take them."
        )
    } else {
        format!("Instance {id} is drained, and holds nothing.")
    }
}

pub fn rebalanced(plan: &Rebalanced, ending: &str) -> String {
    if plan.topics.is_empty() {
        return "Nothing needs to move.".into();
    }
    let rows = plan.topics.iter().map(|it| {
        [
            it.name.clone(),
            it.partitions.to_string(),
            it.new_owners.to_string(),
            it.copies.to_string(),
        ]
    });
    let table = table(["TOPIC", "PARTITIONS CHANGED", "NEW OWNERS", "REPLICAS COPIED"], rows);
    format!("{table}\n\n{ending}")
}

pub fn to_remove(&Removed { instance, replicas, lost }: &Removed) -> String {
    let (replicas, lost) = (count(replicas, "replica"), count(lost, "partition"));
    format!("Instance {instance} has {replicas}. It alone holds all records of {lost}.")
}

pub fn removed(&Removed { instance, replicas, lost }: &Removed) -> String {
    let mut text =
        format!("Instance {instance} is removed, with its {}.", count(replicas, "replica"));
    if lost > 0 {
        text += &format!(
            " The records that it alone held, of {}, are given up.",
            count(lost, "partition")
        );
    }
    text
}
