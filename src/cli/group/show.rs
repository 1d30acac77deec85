//! The `group` commands' answers as text.

use std::collections::HashMap;

use super::describe::{Group, Partition};
use super::list::Listed;
use super::membership::Membership;
use crate::cli::output::{cell, count, plain, table};

pub fn list(groups: &[Listed]) -> String {
    if groups.is_empty() {
        return "There are no groups.".into();
    }
    let rows = groups.iter().map(|it| {
        let protocol = protocol(&it.protocol, &it.protocol_type);
        [it.group.clone(), it.state.clone(), protocol, it.coordinator.to_string()]
    });
    table(["GROUP", "STATE", "PROTOCOL", "COORDINATOR"], rows)
}

pub fn group(group: &Group) -> String {
    let Membership { state, assignor, members, .. } = &group.membership;
    let share = match group.assigned {
        0 => "-".into(),
        // Rounded down, so that 100% means all.
        all => {
            format!("{}%, {} of {}", 100 * group.local / all, group.local, count(all, "partition"))
        }
    };
    let summary = [
        ("Group", group.group.clone()),
        ("State", state.clone()),
        ("Protocol", protocol(group.membership.protocol, &group.membership.protocol_type)),
        ("Assignor", cell(assignor)),
        ("Local", share),
    ];
    let mut parts = vec![summary.map(|(name, it)| format!("{name:10}{}", plain(&it))).join("\n")];
    parts.push(if members.is_empty() { "It has no members.".into() } else { members_table(group) });
    parts.extend(group.unsubscribed_on.iter().map(|it| {
        plain(&format!(
            "It fell too far behind on {it}, and is unsubscribed until `group seek` sets that."
        ))
    }));
    if !group.partitions.is_empty() {
        let heading =
            ["TOPIC", "PARTITION", "OWNER", "RACK", "LOCAL", "COMMITTED", "END", "LAG", "MEMBER"];
        parts.push(table(heading, group.partitions.iter().map(partition_row)));
    }
    parts.join("\n\n")
}

fn members_table(group: &Group) -> String {
    let mut local = HashMap::new();
    for partition in group.partitions.iter().filter(|it| it.local == Some(true)) {
        *local.entry(partition.member.as_ref()).or_insert(0) += 1;
    }
    let rows = group.membership.members.iter().map(|it| {
        [
            it.id.clone(),
            it.client_id.clone(),
            it.host.clone(),
            cell(&it.home.as_ref().map(|home| &home.rack)),
            cell(&it.home.as_ref().map(|home| &home.reason)),
            it.assigned.len().to_string(),
            local.get(&Some(&it.id)).unwrap_or(&0).to_string(),
        ]
    });
    table(["MEMBER", "CLIENT ID", "HOST", "HOME", "REASON", "PARTITIONS", "LOCAL"], rows)
}

fn partition_row(it: &Partition) -> [String; 9] {
    [
        it.topic.clone(),
        it.partition.to_string(),
        cell(&it.owner),
        cell(&it.rack),
        cell(&it.local.map(|local| if local { "yes" } else { "no" })),
        cell(&it.committed),
        cell(&it.end),
        cell(&it.lag),
        cell(&it.member),
    ]
}

/// The type is worth a word only if the members are not consumers.
fn protocol(protocol: &str, protocol_type: &str) -> String {
    match protocol_type {
        "" | "consumer" => protocol.into(),
        other => format!("{protocol} ({other})"),
    }
}
