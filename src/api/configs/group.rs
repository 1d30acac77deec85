//! A group's configs (KIP-848): the pace of its members under the consumer protocol.

use std::time::Duration;

use super::alteration::{Alteration, Change};
use super::setting::{Setting, Source, Value};
use crate::api::Context;
use crate::api::failure::Failure;
use crate::config::{GroupsConfig, Kind};
use crate::metadata::{GroupConfig, Refused};

const HEARTBEAT: &str = "consumer.heartbeat.interval.ms";
const SESSION: &str = "consumer.session.timeout.ms";

pub fn settings(context: &Context, id: &str) -> Vec<Setting> {
    let own = context.metadata.image().group_configs().of(id);
    let setting = |name, doc, own: Option<Duration>, default| {
        let (time, source) = own.map_or((default, Source::Default), |it| (it, Source::Group));
        let values = vec![Value::new(name, time.as_millis(), source)];
        Setting { name, kind: Kind::Int, doc, read_only: false, values }
    };
    let groups = &context.config.groups;
    vec![
        setting(
            HEARTBEAT,
            "How often members of the consumer protocol send heartbeats.",
            own.heartbeat_interval,
            groups.consumer_heartbeat_interval,
        ),
        setting(
            SESSION,
            "How long such a member may be silent before its partitions go to others.",
            own.session_timeout,
            groups.consumer_session_timeout,
        ),
    ]
}

pub async fn alter(
    context: &Context,
    id: &str,
    asked: &Alteration<'_>,
    dry_run: bool,
) -> Result<(), Failure> {
    let change = |old| altered(old, asked, &context.config.groups).map_err(Refused::GroupConfig);
    Ok(context.metadata.configure_group(id, dry_run, change).await?)
}

fn altered(
    old: GroupConfig,
    asked: &Alteration,
    groups: &GroupsConfig,
) -> Result<GroupConfig, String> {
    let mut new = if asked.replaces { GroupConfig::default() } else { old };
    for change in &asked.changes {
        match change.name {
            HEARTBEAT => new.heartbeat_interval = time(change)?,
            SESSION => new.session_timeout = time(change)?,
            _ if change.value.is_none() => {}
            name if name.starts_with("share.") || name.starts_with("streams.") => {
                return Err(format!("{name:?} is for a kind of group that is not served"));
            }
            name => return Err(format!("Unknown group config name: {}", name.escape_debug())),
        }
    }
    let allowed = groups.min_session_timeout..=groups.max_session_timeout;
    if new.session_timeout.is_some_and(|it| !allowed.contains(&it)) {
        let [min, max] = [allowed.start(), allowed.end()].map(Duration::as_millis);
        return Err(format!(
            "{SESSION} must be from {min} to {max}, by groups.min_session_timeout and \
             groups.max_session_timeout"
        ));
    }
    let session = new.session_timeout.unwrap_or(groups.consumer_session_timeout);
    if new.heartbeat_interval.unwrap_or(groups.consumer_heartbeat_interval) >= session {
        return Err(format!("{SESSION} must be greater than {HEARTBEAT}"));
    }
    Ok(new)
}

fn time(change: &Change) -> Result<Option<Duration>, String> {
    let parse = |text: &str| match text.trim().parse::<i32>() {
        Ok(ms @ 1..) => Ok(Duration::from_millis(ms.unsigned_abs().into())),
        _ => Err(format!("{} is a whole number of milliseconds, from 1", change.name)),
    };
    change.value.map(parse).transpose()
}
