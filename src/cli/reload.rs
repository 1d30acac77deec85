//! `sluicegate reload`: has a running instance read its config file again.

use super::client::{AdminFlags, Client};
use super::output::plain;
use crate::admin::Reloaded;

#[derive(clap::Args)]
pub struct Flags {
    #[command(flatten)]
    admin: AdminFlags,
}

pub fn run(flags: Flags) -> anyhow::Result<()> {
    let client = Client::new(flags.admin)?;
    client.print(&client.post("/api/v1/reload", &serde_json::json!({}))?, show)
}

fn show(done: &Reloaded) -> String {
    let parts = done.parts().map(|(part, changes)| format!("{part:10}{changes}"));
    let summary = [format!("Reloaded {}.", done.file)].into_iter().chain(parts);
    let cautions = done.cautions().map(|caution| format!("warning: {caution}"));
    Vec::from_iter(summary.chain(cautions).map(|line| plain(&line))).join("\n")
}
