//! `sluicegate doctor`: dials a site from here as a client would, and has an instance examine itself.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::ensure;

use super::client::{AdminFlags, Client, NoAnswer};
use super::credentials::CredentialFlags;
use super::kafka::{DEFAULT_BOOTSTRAP, DEFAULT_CLIENT_ID, check_length};
use super::output::{count, lines, paragraphs};
use crate::admin::Readiness;
use crate::config::{Config, ConnectionConfig, Override};
use crate::doctor::{self, Destination, Finding, Role, Verdict};
use crate::types::Address;

#[derive(clap::Args)]
pub struct Flags {
    /// Dial this site from here, as a client would. With none of --bootstrap, --admin and --config, the first two have their defaults
    #[arg(long, value_name = "ADDR", env = "SLUICEGATE_BOOTSTRAP", value_delimiter = ',')]
    bootstrap: Vec<Address>,
    /// The client id to send, which a router may go by
    #[arg(long, value_name = "ID", default_value = DEFAULT_CLIENT_ID)]
    client_id: String,
    /// Examine this config file on this machine, in place of a running instance
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    admin: AdminFlags,
    #[command(flatten)]
    credentials: CredentialFlags,
}

pub fn run(
    Flags { mut bootstrap, client_id, config, admin, credentials }: Flags,
) -> anyhow::Result<()> {
    check_length("client id", &client_id)?;
    let asks_instance = config.is_none() && (admin.is_named() || bootstrap.is_empty());
    if bootstrap.is_empty() && config.is_none() && !admin.is_named() {
        bootstrap.push(DEFAULT_BOOTSTRAP.parse()?);
    }
    let (client, connection) =
        (Client::new(admin)?, ConnectionConfig { client_id, ..credentials.into_config()? });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let site = Destination {
        role: Role::Site,
        name: "the command",
        entrances: &bootstrap,
        connection: &connection,
        own: None,
    };
    let mut findings = runtime.block_on(site.dial());
    if let Some(file) = &config {
        findings.extend(runtime.block_on(examine_file(file))?);
    } else if asks_instance {
        findings.extend(ask_instance(&client));
    }
    client.print(&findings, |it| show(it))?;
    let failures = findings.iter().filter(|it| it.verdict == Verdict::Failure).count();
    ensure!(failures == 0, "{} failed; each says what to change", count(failures, "check"));
    Ok(())
}

async fn examine_file(file: &Path) -> anyhow::Result<Vec<Finding>> {
    let config = Config::load(Some(file), &Override::from_environment(env::vars_os())?)?;
    let warnings =
        config.warnings.iter().map(|it| Finding::warning(file.display(), it, "correct the file"));
    Ok(warnings.chain(doctor::examine(&config, None).await).collect())
}

fn ask_instance(client: &Client) -> Vec<Finding> {
    const SUBJECT: &str = "the instance";
    let asked = client.get("/api/v1/doctor").and_then(|findings: Vec<Finding>| {
        let Readiness { reasons, .. } = client.get("/ready")?;
        let cure = "see its log, and `sluicegate site status`";
        let readiness = match reasons.is_empty() {
            true => Finding::ok(SUBJECT, "is ready"),
            false => Finding::failure(
                SUBJECT,
                format_args!("is not ready: {}", reasons.join("; ")),
                cure,
            ),
        };
        Ok([readiness].into_iter().chain(findings).collect())
    });
    asked.unwrap_or_else(|error| {
        let cure = match error.is::<NoAnswer>() {
            true => "start it; or examine its file with `doctor --config FILE`",
            false => "do so and ask again, or examine its file with `doctor --config FILE`",
        };
        vec![Finding::failure(SUBJECT, error, cure)]
    })
}

/// The worst come last, where the eye is.
fn show(findings: &[Finding]) -> String {
    let with = |verdict, word: &'static str| {
        lines(findings.iter().filter(|it| it.verdict == verdict).flat_map(|it| {
            let cure = it.cure.as_ref().map(|cure| format!("{:9}To do: {cure}.", ""));
            [format!("{word:9}{}: {}", it.subject, it.found)].into_iter().chain(cure)
        }))
    };
    paragraphs([
        with(Verdict::Ok, "ok"),
        with(Verdict::Warning, "warning"),
        with(Verdict::Failure, "FAILED"),
    ])
}
