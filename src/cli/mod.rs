//! The command line. A command that fails prints one line that names the cause, and exits with 1.

mod acl;
mod client;
mod credentials;
mod doctor;
mod examples;
mod forward;
mod goal;
mod group;
mod kafka;
mod link;
mod log;
mod offsets;
mod output;
mod progress;
mod ready;
mod reload;
mod route;
mod serve;
mod site;
mod topic;
mod user;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::config::Config;
use crate::security::check_files;

#[derive(Parser)]
#[command(version, about)]
enum Command {
    /// Run an instance until SIGTERM or Ctrl-C
    Serve(serve::Flags),
    /// Work with config files
    #[command(subcommand)]
    Config(ConfigCommand),
    /// Show, change, write and read topics
    Topic(topic::Flags),
    /// Show consumer groups, set their positions, or delete them
    Group(group::Flags),
    /// Show, verify, promote or reverse a site's links
    Link(link::Flags),
    /// Show, pause or resume a site's forwards, or skip a record
    Forward(forward::Flags),
    /// Say whether a publish would be taken now, and fail if not
    Ready(ready::Flags),
    /// Show or change a running site
    Site(site::Flags),
    /// Show, create and delete the users that a site stores
    User(user::Flags),
    /// Show, create and delete ACLs
    Acl(acl::Flags),
    /// Show where a running instance's routers would send a key, and change nothing
    Route(route::Flags),
    /// Have a running instance read its config file again, and apply its fan-outs, forwards, queue rules and routers
    Reload(reload::Flags),
    /// Dial every advertised address, primary and target, check certificates, disk and file limits, and say what to change
    Doctor(doctor::Flags),
    /// Check, print or repair the data directory of a stopped instance
    Log(log::Flags),
    /// Print the script that has a shell complete these commands
    Completions { shell: clap_complete::Shell },
}

#[derive(Subcommand)]
enum ConfigCommand {
    /// Say whether a file is valid, without starting anything
    Check { file: PathBuf },
}

fn definition() -> clap::Command {
    examples::add(Command::command(), "")
}

pub fn main() -> ExitCode {
    let command = Command::from_arg_matches(&definition().get_matches());
    let outcome = match command.unwrap_or_else(|error| error.exit()) {
        Command::Serve(flags) => serve::run(flags),
        Command::Config(ConfigCommand::Check { file }) => check(&file),
        Command::Topic(flags) => topic::run(flags),
        Command::User(flags) => user::run(flags),
        Command::Acl(flags) => acl::run(flags),
        Command::Group(flags) => group::run(flags),
        Command::Link(flags) => link::run(flags),
        Command::Forward(flags) => forward::run(flags),
        Command::Ready(flags) => ready::run(flags),
        Command::Site(flags) => site::run(flags),
        Command::Route(flags) => route::run(flags),
        Command::Reload(flags) => reload::run(flags),
        Command::Doctor(flags) => doctor::run(flags),
        Command::Log(flags) => log::run(flags),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut definition(), "sluicegate", &mut script);
            output::write_out(&script).map(drop)
        }
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // It may quote what a server or a client chose.
            eprintln!("error: {}", output::plain(&error.to_string()));
            ExitCode::FAILURE
        }
    }
}

/// Shows the main settings as they were understood. The environment plays no part.
fn check(file: &Path) -> anyhow::Result<()> {
    let config = Config::load(Some(file), &[])?;
    check_files(&config)?;
    config.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    let mut out = io::stdout().lock();
    writeln!(out, "The file is valid.")?;
    writeln!(out, "instance {}, data in {:?}", config.instance.id, config.instance.data_dir)?;
    for listener in &config.listeners {
        let router = listener.router.as_ref().map(|name| format!(", with router {name}"));
        writeln!(
            out,
            "listener {} on {}{}",
            listener.name,
            listener.bind,
            router.unwrap_or_default()
        )?;
    }
    for router in &config.routers {
        writeln!(out, "router {}: {}", router.name, route::summary(router))?;
    }
    if config.site.has_etcd() {
        let etcd: Vec<_> = config.site.etcd.iter().map(ToString::to_string).collect();
        writeln!(out, "site {} on etcd at {}", config.site.name, etcd.join(","))?;
        let tls = if config.peer.tls.is_some() { "with" } else { "without" };
        writeln!(out, "peer port on {}, {tls} TLS", config.peer.bind)?;
    }
    writeln!(out, "admin on {}", config.admin.bind)?;
    for fanout in &config.fanouts {
        let url: Vec<_> = fanout.url.iter().map(ToString::to_string).collect();
        let links: Vec<_> = fanout.links.iter().map(|link| link.name.as_str()).collect();
        writeln!(out, "fan-out {} from {}: {}", fanout.name, url.join(","), links.join(", "))?;
    }
    for forward in &config.forwards {
        let target: Vec<_> = forward.target.iter().map(ToString::to_string).collect();
        writeln!(out, "forward {} to {}", forward.name, target.join(","))?;
    }
    for rule in &config.flow.queues {
        writeln!(out, "queue rule: {rule}")?;
    }
    Ok(())
}
