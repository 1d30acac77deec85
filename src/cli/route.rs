//! `sluicegate route`: shows where a running instance's routers would send a key.

use crate::config::{PoolConfig, RemotePool, RouterConfig, Targets};

/// What `config check` says of a router.
pub fn summary(router: &RouterConfig) -> String {
    let others = match &router.pool {
        None => "are refused".into(),
        Some(PoolConfig::Site) => "get a home among the site's instances".into(),
        Some(PoolConfig::Remote(RemotePool { targets: Targets::Dns(host), .. })) => {
            format!("go to the addresses of {host}")
        }
        Some(PoolConfig::Remote(RemotePool { targets: Targets::Static(targets), .. })) => {
            let addresses: Vec<_> = targets.iter().map(|it| it.address.to_string()).collect();
            format!("go to {}", addresses.join(","))
        }
    };
    match &router.local_target_filter {
        Some(local) => {
            format!("keys that match {:?} are local, and others {others}", local.to_string())
        }
        None => format!("all keys {others}"),
    }
}
