//! Warns of settings that are valid, and leave more open than their author may think.

use std::net::SocketAddr;

use crate::config::{Config, KeySource, ListenerConfig, Mechanism};

fn is_exposed(bound: SocketAddr) -> bool {
    !bound.ip().to_canonical().is_loopback()
}

pub fn warn_of_listener(listener: &ListenerConfig, bound: SocketAddr) {
    let reveals = |it: &&Mechanism| matches!(it, Mechanism::Plain | Mechanism::OAuthBearer);
    let what = match listener.sasl.iter().find(reveals) {
        _ if !is_exposed(bound) => return,
        _ if !listener.authenticates() => {
            "has no authentication; give it `sasl`, or a `client_ca`".into()
        }
        Some(it) if listener.tls.is_none() => {
            format!("takes {it} secrets in the clear; give it `tls`")
        }
        _ => return,
    };
    tracing::warn!("listener {:?} can be reached from other machines, and {what}", listener.name);
}

pub fn warn_of_the_rest(config: &Config, admin: SocketAddr) {
    if is_exposed(admin) && config.admin.tls.is_none() {
        tracing::warn!("the admin port takes its token in the clear; set admin.tls");
    }
    let links = config.fanouts.iter().flat_map(|fanout| &fanout.links);
    for link in links.filter(|link| link.acls && !config.security.authorize) {
        tracing::warn!(
            "link {} copies ACLs, which bind nobody without security.authorize",
            link.name
        );
    }
    let offered = || config.listeners.iter().flat_map(|listener| &listener.sasl);
    let has_passwords = config.security.users.iter().any(|user| user.password.is_some());
    if has_passwords && offered().all(|it| *it == Mechanism::OAuthBearer) {
        tracing::warn!("no listener's `sasl` asks for the passwords of [[security.user]]");
    }
    let Some(oauth) = &config.security.oauthbearer else { return };
    if !offered().any(|it| *it == Mechanism::OAuthBearer) {
        tracing::warn!("no listener's `sasl` has OAUTHBEARER, so security.oauthbearer is unused");
    } else if matches!(oauth.jwks, KeySource::Url(_)) && !oauth.jwks.has_tls() {
        tracing::warn!("whoever can answer for security.oauthbearer.jwks can log in; use https");
    }
}
