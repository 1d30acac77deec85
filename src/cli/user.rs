//! `sluicegate user`: the SCRAM users that a site stores, over the Kafka protocol (KIP-554).

use std::io::{self, IsTerminal};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use anyhow::{anyhow, ensure};
use kafka_protocol::messages::alter_user_scram_credentials_request::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use kafka_protocol::messages::{
    AlterUserScramCredentialsRequest, DescribeUserScramCredentialsRequest,
};
use serde::Serialize;

use super::kafka::{self, Kafka, KafkaError, check_message, text};
use super::output::{confirm, table};
use crate::config::Secret;
use crate::security::random;
use crate::security::sasl::scram::Hash;

/// Twice Kafka's least.
const ITERATIONS: NonZeroU32 = NonZeroU32::new(8192).expect("it is not zero");

#[derive(clap::Args)]
pub struct Flags {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    site: kafka::Flags,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show the users that have a password
    List,
    /// Create a user or change its password, for both SCRAMs and so for PLAIN
    Set {
        user: String,
        /// A file that holds the password [default: standard input]
        #[arg(long, value_name = "FILE")]
        from_file: Option<PathBuf>,
    },
    /// Delete a user's passwords; its ACLs stay
    Delete {
        user: String,
        /// Do not ask first
        #[arg(long)]
        yes: bool,
    },
}

#[derive(Serialize)]
struct User {
    user: String,
    mechanisms: Vec<String>,
    #[serde(skip)]
    hashes: Vec<Hash>,
}

pub fn run(flags: Flags) -> anyhow::Result<()> {
    let kafka = &mut Kafka::connect(flags.site)?;
    match flags.command {
        Command::List => {
            let users = kafka.patiently(list)?;
            kafka.print(&users, |all| {
                if all.is_empty() { "The site has no users.".into() } else { show(all) }
            })
        }
        Command::Set { user, from_file } => {
            let why = "a terminal would show the password; pipe it in, or give --from-file";
            ensure!(from_file.is_some() || !io::stdin().is_terminal(), why);
            let password =
                Secret::from_file(from_file.as_deref().unwrap_or(Path::new("/dev/stdin")))
                    .map_err(anyhow::Error::msg)?;
            for hash in Hash::ALL {
                let salt = random::<32>().to_vec();
                let upsertion = ScramCredentialUpsertion::default()
                    .with_name(text(&user))
                    .with_mechanism(hash as i8)
                    .with_iterations(ITERATIONS.get() as i32)
                    .with_salted_password(
                        hash.salted(password.expose().as_bytes(), &salt, ITERATIONS).into(),
                    )
                    .with_salt(salt.into());
                alter(
                    kafka,
                    &AlterUserScramCredentialsRequest::default().with_upsertions(vec![upsertion]),
                )?;
            }
            kafka.print(&User::new(user, Hash::ALL.into()), |it| {
                format!("Set the password of {:?}.", it.user)
            })
        }
        Command::Delete { user, yes } => {
            let found = kafka.patiently(list)?.into_iter().find(|it| it.user == user);
            let found = found.ok_or_else(|| {
                anyhow!("there is no user {user:?}; `sluicegate user list` shows those there are")
            })?;
            confirm(&show(std::slice::from_ref(&found)), "delete this user", yes)?;
            for hash in &found.hashes {
                let deletion = ScramCredentialDeletion::default()
                    .with_name(text(&user))
                    .with_mechanism(*hash as i8);
                alter(
                    kafka,
                    &AlterUserScramCredentialsRequest::default().with_deletions(vec![deletion]),
                )?;
            }
            kafka.print(&found, |it| format!("Deleted user {:?}.", it.user))
        }
    }
}

impl User {
    fn new(user: String, hashes: Vec<Hash>) -> Self {
        Self {
            user,
            mechanisms: hashes.iter().map(|it| it.mechanism().to_string()).collect(),
            hashes,
        }
    }
}

fn list(kafka: &mut Kafka) -> Result<Vec<User>, KafkaError> {
    let answer =
        kafka.ask_any(&DescribeUserScramCredentialsRequest::default().with_users(None), 0..=0)?;
    check_message(answer.error_code, &answer.error_message, "list the users")?;
    let mut users = Vec::from_iter(answer.results.iter().map(|it| {
        let has =
            |hash: &Hash| it.credential_infos.iter().any(|info| info.mechanism == *hash as i8);
        User::new(it.user.to_string(), Hash::ALL.into_iter().filter(has).collect())
    }));
    users.sort_by(|a, b| a.user.cmp(&b.user));
    Ok(users)
}

/// Kafka takes one change for a user in each request.
fn alter(kafka: &mut Kafka, request: &AlterUserScramCredentialsRequest) -> Result<(), KafkaError> {
    let results = kafka.ask_any(request, 0..=0)?.results;
    results
        .iter()
        .try_for_each(|it| check_message(it.error_code, &it.error_message, "change the user"))
}

fn show(users: &[User]) -> String {
    table(
        ["USER", "MECHANISMS"],
        users.iter().map(|it| [it.user.clone(), it.mechanisms.join(", ")]),
    )
}
