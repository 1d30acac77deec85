//! The addresses of an instance's own site: its listeners, its peers, etcd, and its routers' pools.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::Finding;
use crate::config::{Config, ListenerConfig, Targets};
use crate::metadata::Metadata;
use crate::net::{Channel, Credentials};
use crate::types::{Address, Incarnation, InstanceId};

/// For each address. All are dialled at once.
pub const PATIENCE: Duration = Duration::from_secs(10);

pub async fn check(config: &Config, site: Option<&Metadata>) -> Vec<Finding> {
    let listeners = join_all(config.listeners.iter().map(|it| listener(it, site.is_some())));
    let etcd = config.site.etcd.iter().map(|it| ("etcd".to_owned(), &it.address, "site.etcd"));
    let pools = config.routers.iter().flat_map(|router| {
        let addresses = match router.remote_pool().map(|it| &it.targets) {
            Some(Targets::Static(targets)) => targets.iter().map(|it| &it.address).collect(),
            Some(Targets::Dns(address)) => vec![address],
            Some(Targets::Link(_)) | None => Vec::new(),
        };
        addresses
            .into_iter()
            .map(|at| (format!("a target of router {}", router.name), at, "the router's pool"))
    });
    let plain = join_all(etcd.chain(pools).map(async |(subject, at, key)| match knock(at).await {
        Ok(()) => Finding::ok(subject, format_args!("{at} takes connections")),
        Err(why) => Finding::failure(
            subject,
            format_args!("{at}: {why}"),
            format_args!("start it, open the way to it, or correct {key}"),
        ),
    }));
    let (listeners, peers, plain) = tokio::join!(listeners, peers(config, site), plain);
    [listeners, peers, plain].into_iter().flatten().collect()
}

async fn knock(at: &Address) -> Result<(), String> {
    match timeout(PATIENCE, TcpStream::connect((at.host.as_str(), at.port))).await {
        Ok(connected) => connected.map(drop).map_err(|error| error.to_string()),
        Err(_) => Err(format!("no connection within {PATIENCE:?}")),
    }
}

/// An advertised address is for clients, and need not work from here, so these only warn.
async fn listener(
    ListenerConfig { name, bind, advertise, .. }: &ListenerConfig,
    is_running: bool,
) -> Finding {
    let subject = format!("listener {name}");
    let Some(at) = advertise else {
        return Finding::ok(
            subject,
            format_args!("binds {bind}, and advertises the address that a client has dialled"),
        );
    };
    let reached = match is_running {
        true => knock(at).await,
        false => tokio::net::lookup_host((at.host.as_str(), at.port))
            .await
            .map(drop)
            .map_err(|it| it.to_string()),
    };
    match reached {
        Err(why) => {
            let cure = "correct `advertise`, unless `doctor --bootstrap` on a client's machine finds it right";
            Finding::warning(
                subject,
                format_args!("advertises {at}, which fails from the instance itself: {why}"),
                cure,
            )
        }
        Ok(()) if at.is_loopback() && !bind.is_loopback() => {
            let found =
                format_args!("binds {bind}, and advertises {at}, which only one machine can reach");
            Finding::warning(
                subject,
                found,
                "if clients run elsewhere, set `advertise` to a name that they know",
            )
        }
        Ok(()) => Finding::ok(subject, format_args!("binds {bind}, and advertises {at}")),
    }
}

async fn peers(config: &Config, site: Option<&Metadata>) -> Vec<Finding> {
    let Some(site) = site else { return Vec::new() };
    let (cluster, others) = {
        let image = site.image();
        let others = image.instances().iter().filter(|(id, _)| **id != site.here());
        let others = others.filter_map(|(id, it)| Some((*id, it.peer.clone()?, image.serves(*id))));
        (image.cluster_id().clone(), Vec::from_iter(others))
    };
    let me = match Credentials::new(config, cluster, Incarnation::default()) {
        Ok(me) => me,
        Err(error) => return vec![Finding::failure("the peer port", error, "correct that file")],
    };
    let dial = async |(id, at, serves): &(InstanceId, Address, bool)| {
        let subject = format!("the peer port of instance {id}");
        if !serves {
            return Finding::failure(
                subject,
                "that instance does not serve",
                format_args!("start it, or forget it with `sluicegate site remove {id}`"),
            );
        }
        match Channel::dial(at, *id, &me).await {
            Ok(_) => Finding::ok(subject, format_args!("{at} answers, and has the site's secret")),
            Err(error) => Finding::failure(
                subject,
                format_args!("{at}: {error}"),
                "correct that instance's peer.advertise, or open the way to it",
            ),
        }
    };
    join_all(others.iter().map(dial)).await
}
