//! The rules that span several keys.

use std::collections::HashSet;
use std::net::IpAddr;

use bytesize::ByteSize;

use super::error::unknown_key;
use super::{Config, ListenerConfig, TOPIC_KEYS, TopicConfig, TopicConfigError, TopicOverrides};

/// A broken rule, and the key to blame.
pub struct Fault {
    pub path: String,
    pub problem: String,
}

fn fault(path: impl Into<String>, problem: impl Into<String>) -> Result<(), Fault> {
    Err(Fault { path: path.into(), problem: problem.into() })
}

pub fn check(config: &Config) -> Result<(), Fault> {
    if config.instance.data_dir.as_os_str().is_empty() {
        return fault("instance.data_dir", "it is empty");
    }
    if config.instance.data_dir.starts_with("~") {
        return fault("instance.data_dir", "only a shell expands `~`; write the path in full");
    }
    if config.groups.min_session_timeout > config.groups.max_session_timeout {
        return fault("groups.min_session_timeout", "it is above groups.max_session_timeout");
    }
    listeners(config)?;
    topic_defaults(&config.topics.config)?;
    fanouts(config)
}

fn listeners(config: &Config) -> Result<(), Fault> {
    if config.listeners.is_empty() {
        return fault("listener", "at least one is needed");
    }
    let mut names = HashSet::new();
    let mut binds = HashSet::from([&config.admin.bind]);
    for (index, listener) in config.listeners.iter().enumerate() {
        let path = format!("listener[{index}]");
        if !names.insert(&listener.name) {
            return fault(path + ".name", format!("{:?} is already in use", listener.name));
        }
        if listener.bind.port != 0 && !binds.insert(&listener.bind) {
            let problem = format!("another listener or admin.bind has {} too", listener.bind);
            return fault(path + ".bind", problem);
        }
        advertised(listener, &path)?;
        request_size(listener, &path, config.flow.memory)?;
    }
    Ok(())
}

fn advertised(listener: &ListenerConfig, path: &str) -> Result<(), Fault> {
    let Some(address) = &listener.advertise else { return Ok(()) };
    if address.port == 0 || address.host.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified()) {
        return fault(format!("{path}.advertise"), format!("no client can connect to {address}"));
    }
    Ok(())
}

/// One request must leave room for the others.
fn request_size(listener: &ListenerConfig, path: &str, memory: usize) -> Result<(), Fault> {
    if listener.max_request_size <= memory / 2 {
        return Ok(());
    }
    let [request, memory] = [listener.max_request_size, memory].map(|size| ByteSize(size as u64));
    let problem = format!("{request} is more than half of flow.memory ({memory}); change either");
    fault(format!("{path}.max_request_size"), problem)
}

fn topic_defaults(defaults: &TopicOverrides) -> Result<(), Fault> {
    match TopicConfig::resolve(&[defaults]) {
        Ok(_) => Ok(()),
        Err(TopicConfigError::Unknown(name)) => {
            let known = TOPIC_KEYS.iter().map(|key| key.name);
            fault(format!("topics.config.{name}"), unknown_key(&name, known))
        }
        Err(TopicConfigError::Invalid { name, value, reason }) => {
            fault(format!("topics.config.{name}"), format!("{value:?} is refused: {reason}"))
        }
        Err(conflict) => fault("topics.config", conflict.to_string()),
    }
}

/// Fan-outs and links are each known by their name alone, throughout the site.
fn fanouts(config: &Config) -> Result<(), Fault> {
    let mut fanout_names = HashSet::new();
    let mut link_names = HashSet::new();
    for (index, fanout) in config.fanouts.iter().enumerate() {
        let path = format!("fanout[{index}]");
        if !fanout_names.insert(&fanout.name) {
            return fault(path + ".name", format!("{:?} is already in use", fanout.name));
        }
        if fanout.links.is_empty() {
            return fault(path, "it would copy nothing; add a [[fanout.link]]");
        }
        for (index, link) in fanout.links.iter().enumerate() {
            if !link_names.insert(&link.name) {
                let problem = format!("{:?} is already in use", link.name);
                return fault(format!("{path}.link[{index}].name"), problem);
            }
        }
    }
    Ok(())
}
