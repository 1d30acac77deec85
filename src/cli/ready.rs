//! `sluicegate ready`: `/ready`, for scripts.

use std::time::{Duration, Instant};

use anyhow::bail;

use super::client::{AdminFlags, Client, NoAnswer};
use crate::admin::Readiness;
use crate::types::check_topic_name;

const RETRY_DELAY: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Flags {
    /// Ask about this topic too
    #[arg(long)]
    topic: Option<String>,
    /// Wait up to this long for it to be ready, such as 30s
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    wait: Option<Duration>,
    #[command(flatten)]
    admin: AdminFlags,
}

pub fn run(Flags { topic, wait, admin }: Flags) -> anyhow::Result<()> {
    // No character of a topic's name needs escaping.
    topic.as_deref().map_or(Ok(()), check_topic_name)?;
    let topic = topic.map(|name| format!("&topic={name}")).unwrap_or_default();
    let wait = wait.unwrap_or_default();
    let client = Client::new(admin)?.waiting(wait);
    let began = Instant::now();
    let answer: Readiness = loop {
        let left = wait.saturating_sub(began.elapsed());
        match client.get(&format!("/ready?wait={}ms{topic}", left.as_millis())) {
            // It may be starting.
            Err(error) if error.is::<NoAnswer>() && !left.is_zero() => {
                std::thread::sleep(RETRY_DELAY)
            }
            answer => break answer?,
        }
    };
    client.print(&answer, |it| if it.ready { "ready" } else { "not ready" }.into())?;
    match answer {
        Readiness { ready: true, .. } => Ok(()),
        Readiness { reasons, .. } if reasons.is_empty() => {
            bail!("the reasons need the admin token")
        }
        Readiness { reasons, .. } => bail!(reasons.join("; ")),
    }
}
