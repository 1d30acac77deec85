//! `sluicegate serve`: settles the settings and the log, then hands over to the server.

use std::path::PathBuf;
use std::{env, io};

use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use crate::config::{LogConfig, LogFormat, Override, Source};
use crate::server;
use crate::types::{MESSAGES, SUBSCRIPTIONS};

const DEFAULT_FILE: &str = "./sluicegate.toml";

#[derive(clap::Args)]
pub struct Flags {
    /// The config file [default: ./sluicegate.toml, if there is one]
    #[arg(long, value_name = "FILE", env = "SLUICEGATE_CONFIG")]
    config: Option<PathBuf>,
    /// Where Kafka clients connect [default: 127.0.0.1:9092]
    #[arg(long, value_name = "ADDR", env = "SLUICEGATE_LISTEN")]
    listen: Option<String>,
    /// The address given to clients [default: the one that they connected to]
    #[arg(long, value_name = "ADDR", env = "SLUICEGATE_ADVERTISE")]
    advertise: Option<String>,
    /// Where /health, /metrics and the JSON API are served [default: 127.0.0.1:9640]
    #[arg(long, value_name = "ADDR", env = "SLUICEGATE_ADMIN")]
    admin: Option<String>,
    /// Where everything is stored [default: ./data]
    #[arg(long, value_name = "DIR", env = "SLUICEGATE_DATA_DIR")]
    data_dir: Option<String>,
}

pub fn run(mut flags: Flags) -> anyhow::Result<()> {
    let file = flags.config.take().or_else(default_file);
    let mut overrides = Override::from_environment(env::vars_os())?;
    overrides.extend(flags.into_overrides());
    let source = Source { file, overrides };
    let config = source.load()?;
    start_logging(config.log);
    if let Some(file) = &source.file {
        tracing::info!(file = &*file.to_string_lossy(), "read the config file");
        // It may have been exported only to save typing in commands.
        if env::var_os("SLUICEGATE_ADMIN").is_some() {
            tracing::info!("SLUICEGATE_ADMIN is set, so the file's admin.bind does not count");
        }
    }
    config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    Ok(server::run(config, source)?)
}

/// A dangling link counts: starting without the settings that it stood for would be a surprise.
fn default_file() -> Option<PathBuf> {
    Some(PathBuf::from(DEFAULT_FILE)).filter(|file| file.symlink_metadata().is_ok())
}

impl Flags {
    fn into_overrides(self) -> impl Iterator<Item = Override> {
        [
            ("--listen or SLUICEGATE_LISTEN", "listener.bind", self.listen),
            ("--advertise or SLUICEGATE_ADVERTISE", "listener.advertise", self.advertise),
            ("--admin or SLUICEGATE_ADMIN", "admin.bind", self.admin),
            ("--data-dir or SLUICEGATE_DATA_DIR", "instance.data_dir", self.data_dir),
        ]
        .into_iter()
        .filter_map(|(source, key, value)| {
            Some(Override { source: source.into(), key: key.into(), value: value? })
        })
    }
}

fn start_logging(log: LogConfig) {
    let level = |is_on| if is_on { LevelFilter::INFO } else { LevelFilter::OFF };
    let logs = Targets::new()
        .with_default(level(log.main))
        .with_target(SUBSCRIPTIONS, level(log.subscriptions))
        .with_target(MESSAGES, level(log.messages));
    // Reporting a closed standard error on standard error would panic, and stop the server.
    let lines = tracing_subscriber::fmt().with_writer(io::stderr).log_internal_errors(false);
    match log.format {
        LogFormat::Text => lines.with_target(false).finish().with(logs).init(),
        LogFormat::Json => lines.json().flatten_event(true).finish().with(logs).init(),
    }
}
