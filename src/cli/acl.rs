//! `sluicegate acl`: shows, creates and deletes ACLs, over the Kafka protocol.

use anyhow::{anyhow, ensure};
use kafka_protocol::messages::create_acls_request::AclCreation;
use kafka_protocol::messages::delete_acls_request::DeleteAclsFilter;
use kafka_protocol::messages::{CreateAclsRequest, DeleteAclsRequest};

use super::kafka::{self, Kafka, KafkaError, check_message, text};
use super::output::{confirm, count, paragraphs, table};
use crate::net::acls;
use crate::security::acl::{Acl, CLUSTER, Operation, Pattern, Permission, Resource, WILDCARD};

/// The most ACLs in one request.
const AT_ONCE: usize = 1000;

#[derive(clap::Args)]
pub struct Flags {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    site: kafka::Flags,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show the ACLs, or those that have all the parts given
    List(Parts),
    /// Create an ACL for each operation on each resource given
    Create(Parts),
    /// Delete the ACLs that `list` shows for the same flags
    Delete {
        #[command(flatten)]
        parts: Parts,
        /// Do not ask first
        #[arg(long)]
        yes: bool,
    },
}

#[derive(clap::Args)]
struct Parts {
    /// Whom it is about: a name, or * for everyone
    #[arg(long)]
    user: Option<String>,
    /// Such as read, write, create, describe or all; several take commas
    #[arg(long = "operation", value_name = "OPERATION", value_delimiter = ',', value_parser = operation)]
    operations: Vec<Operation>,
    /// A topic, or * for all; may be repeated
    #[arg(long = "topic", value_name = "TOPIC")]
    topics: Vec<String>,
    /// A group, likewise
    #[arg(long = "group", value_name = "GROUP")]
    groups: Vec<String>,
    /// A transactional id, likewise
    #[arg(long = "transactional-id", value_name = "ID")]
    transactional_ids: Vec<String>,
    /// The site as a whole
    #[arg(long)]
    cluster: bool,
    /// Each name stands for all that begin with it
    #[arg(long)]
    prefixed: bool,
    /// It denies, where it would otherwise allow
    #[arg(long)]
    deny: bool,
    /// The address that the user connects from [default: any]
    #[arg(long)]
    host: Option<String>,
}

fn operation(name: &str) -> Result<Operation, String> {
    let mut all = (0..=i8::MAX).filter_map(Operation::from_code);
    let names = Vec::from_iter(all.clone().map(|it| format!("{it:?}"))).join(", ");
    all.find(|it| format!("{it:?}").eq_ignore_ascii_case(&name.replace(['-', '_'], "")))
        .ok_or(format!("the operations are {names}"))
}

pub fn run(flags: Flags) -> anyhow::Result<()> {
    let kafka = &mut Kafka::connect(flags.site)?;
    let (acls, verb) = match flags.command {
        Command::List(parts) => (kafka.patiently(|kafka| find(kafka, &parts))?, None),
        Command::Create(parts) => {
            let acls = parts.each()?;
            acls.chunks(AT_ONCE)
                .try_for_each(|some| kafka.patiently(|kafka| create(kafka, some)))?;
            (acls, Some("Created"))
        }
        Command::Delete { parts, yes } => {
            let acls = kafka.patiently(|kafka| find(kafka, &parts))?;
            ensure!(
                !acls.is_empty(),
                "there is no such ACL; `sluicegate acl list` shows those there are"
            );
            confirm(&show(&acls), "delete these", yes)?;
            acls.chunks(AT_ONCE)
                .try_for_each(|some| kafka.patiently(|kafka| delete(kafka, some)))?;
            (acls, Some("Deleted"))
        }
    };
    let ending = verb.map(|verb| format!("{verb} {}.", count(acls.len(), "ACL")));
    kafka.print(&acls, |acls| paragraphs([show(acls)].into_iter().chain(ending)))
}

impl Parts {
    fn principal(&self) -> Option<String> {
        self.user
            .as_ref()
            .map(|name| format!("User:{}", name.strip_prefix("User:").unwrap_or(name)))
    }

    fn resources(&self) -> Vec<(Resource, &str)> {
        let named = [
            (Resource::Topic, &self.topics),
            (Resource::Group, &self.groups),
            (Resource::TransactionalId, &self.transactional_ids),
        ];
        let named = named
            .into_iter()
            .flat_map(|(kind, names)| names.iter().map(move |it| (kind, it.as_str())));
        named.chain(self.cluster.then_some((Resource::Cluster, CLUSTER))).collect()
    }

    fn each(&self) -> anyhow::Result<Vec<Acl>> {
        let (principal, resources) =
            (self.principal().ok_or(anyhow!("an ACL needs --user"))?, self.resources());
        ensure!(!self.operations.is_empty(), "an ACL needs --operation");
        ensure!(
            !resources.is_empty(),
            "an ACL needs --topic, --group, --transactional-id or --cluster"
        );
        let acl = |(resource, name): (Resource, &str), operation| Acl {
            resource,
            name: name.into(),
            pattern: if self.prefixed && resource != Resource::Cluster {
                Pattern::Prefixed
            } else {
                Pattern::Literal
            },
            principal: principal.as_str().into(),
            host: self.host.as_deref().unwrap_or(WILDCARD).into(),
            operation,
            permission: if self.deny { Permission::Deny } else { Permission::Allow },
        };
        Ok(resources
            .iter()
            .flat_map(|it| self.operations.iter().map(|operation| acl(*it, *operation)))
            .collect())
    }

    fn picks(&self, acl: &Acl) -> bool {
        let resources = self.resources();
        (resources.is_empty() || resources.contains(&(acl.resource, &acl.name)))
            && (self.operations.is_empty() || self.operations.contains(&acl.operation))
            && (!self.prefixed
                || acl.pattern == Pattern::Prefixed
                || self.cluster && acl.resource == Resource::Cluster)
            && (!self.deny || acl.permission == Permission::Deny)
    }
}

fn find(kafka: &mut Kafka, parts: &Parts) -> Result<Vec<Acl>, KafkaError> {
    let request = acls::describe_all()
        .with_principal_filter(parts.principal().as_deref().map(text))
        .with_host_filter(parts.host.as_deref().map(text));
    let answer = kafka.ask_any(&request, acls::VERSIONS)?;
    check_message(answer.error_code, &answer.error_message, "list the ACLs")?;
    let mut found = acls::described(&answer);
    found.retain(|it| parts.picks(it));
    found.sort();
    Ok(found)
}

fn create(kafka: &mut Kafka, acls: &[Acl]) -> Result<(), KafkaError> {
    let creations = acls.iter().map(|acl| {
        AclCreation::default()
            .with_resource_type(acl.resource as i8)
            .with_resource_name(text(&acl.name))
            .with_resource_pattern_type(acl.pattern as i8)
            .with_principal(text(&acl.principal))
            .with_host(text(&acl.host))
            .with_operation(acl.operation as i8)
            .with_permission_type(acl.permission as i8)
    });
    let results = kafka
        .ask_any(&CreateAclsRequest::default().with_creations(creations.collect()), 1..=3)?
        .results;
    results
        .iter()
        .try_for_each(|it| check_message(it.error_code, &it.error_message, "create the ACLs"))
}

/// Each by a filter of its own, so that none goes that was not shown.
fn delete(kafka: &mut Kafka, acls: &[Acl]) -> Result<(), KafkaError> {
    let filters = acls.iter().map(|acl| {
        DeleteAclsFilter::default()
            .with_resource_type_filter(acl.resource as i8)
            .with_resource_name_filter(Some(text(&acl.name)))
            .with_pattern_type_filter(acl.pattern as i8)
            .with_principal_filter(Some(text(&acl.principal)))
            .with_host_filter(Some(text(&acl.host)))
            .with_operation(acl.operation as i8)
            .with_permission_type(acl.permission as i8)
    });
    let results = kafka
        .ask_any(&DeleteAclsRequest::default().with_filters(filters.collect()), 1..=3)?
        .filter_results;
    let outcomes = results.iter().flat_map(|it| {
        let each = it.matching_acls.iter().map(|it| (it.error_code, &it.error_message));
        each.chain([(it.error_code, &it.error_message)])
    });
    outcomes
        .into_iter()
        .try_for_each(|(code, message)| check_message(code, message, "delete the ACLs"))
}

fn show(acls: &[Acl]) -> String {
    let rows = acls.iter().map(
        |Acl { resource, name, pattern, principal, host, operation, permission }| {
            let [permission, operation, resource, pattern] = [
                format!("{permission:?}"),
                format!("{operation:?}"),
                format!("{resource:?}"),
                format!("{pattern:?}"),
            ];
            [
                principal.to_string(),
                host.to_string(),
                permission,
                operation,
                resource,
                pattern,
                name.to_string(),
            ]
        },
    );
    match acls {
        [] => "There are no such ACLs.".into(),
        _ => {
            table(["USER", "HOST", "PERMISSION", "OPERATION", "RESOURCE", "PATTERN", "NAME"], rows)
        }
    }
}
