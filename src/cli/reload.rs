//! `sluicegate reload`: has a running instance read its config file again.

use super::client::{AdminFlags, Client};
use super::output::{plain, print};
use crate::admin::Reloaded;

#[derive(clap::Args)]
pub struct Flags {
    #[command(flatten)]
    admin: AdminFlags,
    /// Print JSON instead of text
    #[arg(long)]
    json: bool,
}

pub fn run(flags: Flags) -> anyhow::Result<()> {
    let done = Client::new(flags.admin)?.post("/api/v1/reload", &serde_json::json!({}))?;
    print(&done, flags.json, show)
}

fn show(done: &Reloaded) -> String {
    let summary = [
        format!("Reloaded {}.", done.file),
        format!("Fan-outs  {}", done.fanouts),
        format!("Routers   {}", done.routers),
    ];
    let cautions = done.cautions().map(|caution| format!("warning: {caution}"));
    Vec::from_iter(summary.into_iter().chain(cautions).map(|line| plain(&line))).join("\n")
}
