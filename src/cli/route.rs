//! `sluicegate route`: shows where a running instance's routers would send a key.

use anyhow::ensure;

use super::client::{AdminFlags, Client};
use super::output::{plain, table};
use crate::config::{PoolConfig, RemotePool, RouterConfig, Targets};
use crate::router::explain::{Explanation, Member, Outcome, Step};

#[derive(clap::Args)]
pub struct Flags {
    /// A client id, IP address, host, user or role, whichever the router goes by
    key: String,
    /// Only this router [default: all]
    #[arg(long, value_name = "NAME")]
    router: Option<String>,
    #[command(flatten)]
    admin: AdminFlags,
}

pub fn run(flags: Flags) -> anyhow::Result<()> {
    let key: String = flags.key.bytes().map(|byte| format!("%{byte:02X}")).collect();
    let client = Client::new(flags.admin)?;
    let mut all: Vec<Explanation> = client.get(&format!("/api/v1/route/{key}"))?;
    ensure!(!all.is_empty(), "this instance has no router; add a [[router]] to its config file");
    if let Some(wanted) = &flags.router {
        let names = Vec::from_iter(all.iter().map(|it| plain(&it.router))).join(", ");
        all.retain(|it| it.router == *wanted);
        ensure!(!all.is_empty(), "no router is named {wanted:?}; this instance has {names}");
    }
    client.print(&all, |all| Vec::from_iter(all.iter().map(show)).join("\n\n"))
}

fn show(route: &Explanation) -> String {
    let or_none = |text: &Option<String>| text.clone().unwrap_or_else(|| "-".into());
    let target = or_none(&route.target);
    let fate = match route.outcome {
        Outcome::Local => "is served here".into(),
        Outcome::Homed => format!("is at home on instance {target}"),
        Outcome::Redirected => format!("is redirected to {target}"),
        Outcome::Refused => "is refused".into(),
    };
    let reason = route.reason.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
    let step = |it: &Step| [it.step.clone(), or_none(&it.rule), it.result.clone()];
    let member = |it: &Member| {
        let state =
            it.error.as_ref().map_or(it.state.clone(), |why| format!("{}: {why}", it.state));
        [it.target.clone(), or_none(&it.filter), or_none(&it.id), state]
    };
    let mut parts = vec![
        plain(&format!("Router {}: the key {:?} {fate}{reason}.", route.router, route.key)),
        table(["STEP", "RULE", "RESULT"], route.steps.iter().map(step)),
    ];
    if !route.pool.is_empty() {
        parts.push(table(["TARGET", "FILTER", "ID", "STATE"], route.pool.iter().map(member)));
    }
    parts.join("\n\n")
}

/// What `config check` says of a router.
pub fn summary(router: &RouterConfig) -> String {
    let others = match &router.pool {
        None => "are refused".into(),
        Some(PoolConfig::Site) => "get a home among the site's instances".into(),
        Some(PoolConfig::Remote(RemotePool { targets: Targets::Dns(host), .. })) => {
            format!("go to the addresses of {host}")
        }
        Some(PoolConfig::Remote(RemotePool { targets: Targets::Link(link), .. })) => {
            format!("go to the site that takes the writes of link {link}")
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
