//! Reaches a site as a Kafka client does: first at the addresses that it is given, and then at
//! those that the site advertises.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::future::join_all;
use kafka_protocol::messages::MetadataRequest;
use tokio::time::timeout;

use super::addresses::PATIENCE;
use super::{Finding, Verdict};
use crate::config::ConnectionConfig;
use crate::net::{Client, ClientError, ClientSettings};
use crate::router::Introduction;
use crate::types::{Address, ClusterId};

/// More instances than this are not dialled: the other side says how many there are.
const MAX_INSTANCES: usize = 256;

const ADVERTISE: &str = "its listener's `advertise` (Apache Kafka: advertised.listeners)";

pub struct Destination<'a> {
    pub role: Role,
    /// That of the fan-out or the forward.
    pub name: &'a str,
    pub entrances: &'a [Address],
    pub connection: &'a ConnectionConfig,
    /// The site that dials.
    pub own: Option<&'a ClusterId>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// The one that the command line names.
    Site,
    Primary {
        is_standby: bool,
    },
    Target,
}

struct Answer {
    cluster: String,
    instances: BTreeSet<(i32, Address)>,
}

impl Destination<'_> {
    pub async fn dial(&self) -> Vec<Finding> {
        let mut findings = match ClientSettings::new(self.name, self.connection) {
            Ok(settings) => self.enter(&settings).await,
            Err(error) => vec![Finding::failure(self.subject(), error, "correct that file")],
        };
        // Nothing depends on it before a failback.
        if self.role == (Role::Primary { is_standby: true }) {
            let failures = findings.iter_mut().filter(|it| it.verdict == Verdict::Failure);
            failures.for_each(|it| it.verdict = Verdict::Warning);
        }
        findings
    }

    fn subject(&self) -> String {
        match self.role {
            Role::Site => "the site".into(),
            Role::Primary { .. } => format!("the primary of fan-out {}", self.name),
            Role::Target => format!("the target of forward {}", self.name),
        }
    }

    /// What names the entrances.
    fn key(&self) -> &str {
        match self.role {
            Role::Site => "--bootstrap",
            Role::Primary { .. } => "the fan-out's `url`",
            Role::Target => "the forward's `target`",
        }
    }

    async fn enter(&self, settings: &ClientSettings) -> Vec<Finding> {
        let (subject, key) = (self.subject(), self.key());
        let answers = join_all(self.entrances.iter().map(|it| self.ask(it, settings))).await;
        let first =
            answers.iter().zip(self.entrances).find_map(|(it, at)| Some((it.as_ref().ok()?, at)));
        let judge = |(answer, at): (&Result<Answer, ClientError>, _)| match (answer, first) {
            (Err(error), _) => {
                let cure = self
                    .cure(error)
                    .unwrap_or_else(|| format!("start it, open the way to it, or correct {key}"));
                let verdict = if first.is_some() { Verdict::Warning } else { Verdict::Failure };
                Finding {
                    verdict,
                    ..Finding::failure(&subject, format_args!("{at}: {error}"), cure)
                }
            }
            (Ok(it), _) if self.own.is_some_and(|own| own.to_string() == it.cluster) => {
                Finding::failure(
                    &subject,
                    format_args!("{at} is this site itself"),
                    format_args!("correct {key}"),
                )
            }
            (Ok(it), Some((first, other))) if it.cluster != first.cluster => {
                let found = format_args!("{at} and {other} are of different sites");
                Finding::failure(&subject, found, format_args!("name only one site in {key}"))
            }
            (Ok(it), _) => {
                Finding::ok(&subject, format_args!("{at} answers, as cluster {}", it.cluster))
            }
        };
        let mut findings = Vec::from_iter(answers.iter().zip(self.entrances).map(judge));
        if let Some((first, entrance)) = first {
            let mut by_address = BTreeMap::<_, Vec<_>>::new();
            for (id, address) in first.instances.iter().take(MAX_INSTANCES) {
                by_address.entry(address).or_default().push(*id);
            }
            let follow = by_address
                .iter()
                .map(|(at, ids)| self.follow(ids, at, (first, entrance), settings));
            findings.extend(join_all(follow).await);
        }
        findings
    }

    /// Dials the address that these instances advertise.
    async fn follow(
        &self,
        ids: &[i32],
        at: &Address,
        (site, entrance): (&Answer, &Address),
        settings: &ClientSettings,
    ) -> Finding {
        let subject = format!("instance {} of {}", ids[0], self.subject());
        let wrong = |what: &dyn std::fmt::Display, cure: Option<String>| {
            let usual = || match site.instances.len() {
                1 => format!(
                    "set {ADVERTISE} to an address that reaches it from here, such as {entrance}"
                ),
                _ => format!(
                    "set {ADVERTISE} to an address that reaches it from here, and no other instance"
                ),
            };
            Finding::failure(
                &subject,
                format_args!("advertises {at}, {what}"),
                cure.unwrap_or_else(usual),
            )
        };
        if let [_, other, ..] = ids {
            return wrong(&format_args!("and so does instance {other}"), None);
        } else if at.is_unspecified() {
            return wrong(&"which is an address to bind and not to dial", None);
        }
        match self.ask(at, settings).await {
            Err(error) => wrong(&format_args!("which fails: {error}"), self.cure(&error)),
            Ok(it) if it.cluster != site.cluster => {
                wrong(&format_args!("where cluster {} answers", it.cluster), None)
            }
            Ok(_) if at.is_loopback() && !entrance.is_loopback() => Finding {
                verdict: Verdict::Warning,
                ..wrong(&"which only its own machine can reach", None)
            },
            Ok(_) => Finding::ok(&subject, format_args!("advertises {at}, and answers there")),
        }
    }

    async fn ask(&self, at: &Address, settings: &ClientSettings) -> Result<Answer, ClientError> {
        let ask = async {
            let mut client = match self.role {
                Role::Primary { .. } => {
                    let tags = Introduction::Link.tags().expect("it is one byte");
                    Client::connect_with(at, settings, tags).await?.0
                }
                Role::Site | Role::Target => Client::connect(at, settings).await?,
            };
            let no_topics = MetadataRequest::default().with_topics(Some(Vec::new()));
            client.call(&no_topics, 4..=12, Duration::ZERO).await
        };
        let answer = timeout(PATIENCE, ask).await.map_err(|_| ClientError::Silent(PATIENCE))??;
        let instances = answer.brokers.iter().map(|it| {
            (
                it.node_id.0,
                Address { host: it.host.to_string(), port: it.port.try_into().unwrap_or(0) },
            )
        });
        Ok(Answer {
            instances: instances.collect(),
            cluster: answer.cluster_id.unwrap_or_default().to_string(),
        })
    }

    /// None if the fault lies with the address.
    fn cure(&self, error: &ClientError) -> Option<String> {
        let (tls, login) = match self.role {
            Role::Site => {
                ("--tls and the --tls-* flags", "--principal, --sasl and --password-file")
            }
            _ => ("the section's `tls`", "the section's `principal`, `sasl` and password"),
        };
        match error {
            ClientError::NeedsTls => Some(format!("set {tls}")),
            ClientError::Tls(_) => Some(format!("check {tls}, and that its certificate is in date and has that name")),
            ClientError::Unwelcome | ClientError::Login { .. } => Some(format!("check {login}")),
            ClientError::Dismissed => Some("check that it is a Kafka port, and with `sluicegate route` that its router takes this client".into()),
            _ => None,
        }
    }
}
