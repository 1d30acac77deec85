//! The rules that span several keys.

use std::collections::HashSet;

use bytesize::ByteSize;

use super::error::unknown_key;
use super::{
    Config, FanoutConfig, KeyType, ListenerConfig, Mechanism, RouterConfig, SiteConfig,
    Subscribers, TOPIC_KEYS, TopicConfig, TopicConfigError, TopicOverrides,
};
use crate::types::Address;

/// A broken rule, and the key to blame.
pub struct Fault {
    pub path: String,
    pub problem: String,
}

pub fn fault(path: impl Into<String>, problem: impl Into<String>) -> Result<(), Fault> {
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
    if config.groups.consumer_heartbeat_interval >= config.groups.consumer_session_timeout {
        return fault(
            "groups.consumer_heartbeat_interval",
            "it must be below groups.consumer_session_timeout",
        );
    }
    etcd(&config.site)?;
    listeners(config)?;
    peer(config)?;
    security(config)?;
    topic_configs("topics.config", &config.topics.config)?;
    fanouts(config)?;
    forwards(config)?;
    routers(config)
}

fn etcd(site: &SiteConfig) -> Result<(), Fault> {
    match (&site.etcd_user, &site.etcd_password) {
        (Some(_), None) => return fault("site.etcd_user", "it needs site.etcd_password too"),
        (None, Some(_)) => {
            let form = if site.etcd_password_file.is_some() { "_file" } else { "" };
            return fault(format!("site.etcd_password{form}"), "it needs site.etcd_user too");
        }
        _ => {}
    }
    match (site.etcd.iter().any(|url| url.tls), &site.etcd_tls) {
        (true, None) => {
            fault("site.etcd", r#"https needs a CA to trust; add etcd_tls = { ca = "ca.pem" }"#)
        }
        (false, Some(_)) => fault("site.etcd_tls", "no URL in site.etcd starts with https://"),
        (true, Some(tls)) if tls.cert.is_some() != tls.key.is_some() => {
            fault("site.etcd_tls", "`cert` and `key` go together")
        }
        _ => Ok(()),
    }
}

/// The peer port is opened only with etcd.
fn peer(config: &Config) -> Result<(), Fault> {
    let Config { site, peer, .. } = config;
    if !site.has_etcd() {
        return Ok(());
    }
    advertised(config, "peer", &peer.bind, peer.advertise.as_ref())?;
    if site.secret.is_none() && !peer.bind.is_loopback() {
        let problem = "other machines can reach it; set site.secret, the same on every instance";
        return fault("peer.bind", problem);
    }
    if clash(&peer.bind, &config.admin.bind) {
        return fault("peer.bind", format!("admin.bind has port {} too", peer.bind.port));
    }
    match config.listeners.iter().position(|listener| clash(&peer.bind, &listener.bind)) {
        Some(index) => fault(
            format!("listener[{index}].bind"),
            format!("peer.bind has port {} too; change either", peer.bind.port),
        ),
        None => Ok(()),
    }
}

fn security(config: &Config) -> Result<(), Fault> {
    let (admin, oauth) = (&config.admin, config.security.oauthbearer.as_ref());
    if admin.token.is_none() && !admin.bind.is_loopback() {
        let problem = "other machines can reach it; set admin.token, or SLUICEGATE_ADMIN__TOKEN";
        return fault("admin.bind", problem);
    }
    if oauth.is_some_and(|it| it.ca.is_some() && !it.jwks.has_tls()) {
        return fault("security.oauthbearer.ca", "it has a use only if `jwks` is an https URL");
    }
    match config.listeners.iter().position(|it| it.sasl.contains(&Mechanism::OAuthBearer)) {
        Some(index) if oauth.is_none() => {
            fault(format!("listener[{index}].sasl"), "OAUTHBEARER needs security.oauthbearer")
        }
        _ => Ok(()),
    }
}

fn clash(a: &Address, b: &Address) -> bool {
    let same_host = a.host == b.host || a.ip().is_some() && a.ip() == b.ip();
    a.port != 0 && a.port == b.port && (same_host || a.is_unspecified() || b.is_unspecified())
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
        advertised(config, &path, &listener.bind, listener.advertise.as_ref())?;
        request_size(listener, &path, config.flow.memory)?;
    }
    Ok(())
}

/// An instance on its own can advertise the address that a connection arrived on. In a site, the
/// others have to be told one.
fn advertised(
    config: &Config,
    path: &str,
    bind: &Address,
    advertise: Option<&Address>,
) -> Result<(), Fault> {
    match advertise {
        Some(address) if address.port == 0 || address.is_unspecified() => {
            fault(format!("{path}.advertise"), format!("no client can connect to {address}"))
        }
        None if bind.is_unspecified() && config.site.has_etcd() => {
            let problem =
                format!("{bind} does not say where others find this instance; add `advertise`");
            fault(format!("{path}.bind"), problem)
        }
        _ => Ok(()),
    }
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

fn topic_configs(path: &str, configs: &TopicOverrides) -> Result<(), Fault> {
    match TopicConfig::resolve(&[configs]) {
        Ok(_) => Ok(()),
        Err(TopicConfigError::Unknown(name)) => {
            let known = TOPIC_KEYS.iter().map(|key| key.name);
            fault(format!("{path}.{name}"), unknown_key(&name, known))
        }
        Err(TopicConfigError::Invalid { name, value, reason }) => {
            fault(format!("{path}.{name}"), format!("{value:?} is refused: {reason}"))
        }
        Err(conflict) => fault(path, conflict.to_string()),
    }
}

pub fn routers(config: &Config) -> Result<(), Fault> {
    for (index, listener) in config.listeners.iter().enumerate() {
        let Some(name) = &listener.router else { continue };
        let problem = match config.routers.iter().find(|it| it.name == *name).map(|it| it.key_type)
        {
            None => format!("no [[router]] is named {name:?}"),
            Some(KeyType::SniHost) if listener.tls.is_none() => {
                format!("the key of {name:?} needs `tls` on this listener")
            }
            Some(KeyType::UserName | KeyType::RoleName) if !listener.authenticates() => {
                format!("the key of {name:?} needs `sasl`, or a `client_ca`, on this listener")
            }
            Some(_) => continue,
        };
        return fault(format!("listener[{index}].router"), problem);
    }
    let mut names = HashSet::new();
    for (index, router @ RouterConfig { name, .. }) in config.routers.iter().enumerate() {
        if config.site.has_etcd() && router.remote_pool().is_some() && router.policy.has_history() {
            let problem =
                "each instance of the site would give a key another target; use consistent_hash";
            return fault(format!("router[{index}].policy"), problem);
        }
        let mut links = config.fanouts.iter().flat_map(|fanout| &fanout.links);
        if let Some(link) = router.followed_link().filter(|link| links.all(|it| it.name != *link)) {
            let problem = format!("no [[fanout.link]] is named {link:?}");
            return fault(format!("router[{index}].follow_link"), problem);
        }
        let path = format!("router[{index}].name");
        if !names.insert(name) {
            return fault(path, format!("{name:?} is already in use"));
        }
        if !config.listeners.iter().any(|listener| listener.router.as_ref() == Some(name)) {
            return fault(path, format!("no listener uses it; give one router = {name:?}"));
        }
    }
    Ok(())
}

/// Commands take the name of a link or of a whole fan-out, so a name may mean only one of them.
fn fanouts(config: &Config) -> Result<(), Fault> {
    let mut fanout_names = HashSet::new();
    for (index, FanoutConfig { name, links, .. }) in config.fanouts.iter().enumerate() {
        if !fanout_names.insert(name) {
            return fault(format!("fanout[{index}].name"), format!("{name:?} is already in use"));
        }
        if links.is_empty() {
            let problem = "it would copy nothing; add a [[fanout.link]]";
            return fault(format!("fanout[{index}]"), problem);
        }
    }
    let mut link_names = HashSet::new();
    for (index, fanout) in config.fanouts.iter().enumerate() {
        for (position, link) in fanout.links.iter().enumerate() {
            let (path, name) = (format!("fanout[{index}].link[{position}]"), &link.name);
            if !link_names.insert(name) {
                return fault(path + ".name", format!("{name:?} is already in use"));
            }
            if *name != fanout.name && fanout_names.contains(name) {
                let problem = format!("{name:?} names another fan-out, and commands take either");
                return fault(path + ".name", problem);
            }
            if let Some(twin) =
                fanout.links[..position].iter().find(|it| it.selector == link.selector)
            {
                return fault(path, format!("it selects the same topics as {:?}", twin.name));
            }
            if *name == fanout.name && fanout.links.len() > 1 {
                let problem = format!("{name:?} names its whole fan-out, which has other links");
                return fault(path + ".name", problem);
            }
            topic_configs(&format!("{path}.config"), &link.config)?;
        }
    }
    Ok(())
}

fn forwards(config: &Config) -> Result<(), Fault> {
    let mut names = HashSet::new();
    for (index, name) in config.forwards.iter().map(|it| &it.name).enumerate() {
        if !names.insert(name) {
            return fault(format!("forward[{index}].name"), format!("{name:?} is already in use"));
        }
    }
    for (index, rule) in config.flow.queues.iter().enumerate() {
        if let Subscribers::Forward(name) = &rule.subscribers
            && !names.contains(name)
        {
            let problem = format!("no [[forward]] is named {name:?}");
            return fault(format!("flow.queue[{index}].forward"), problem);
        }
    }
    Ok(())
}
