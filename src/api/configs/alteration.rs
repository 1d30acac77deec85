//! Changes to configs, in the one form to which AlterConfigs and IncrementalAlterConfigs both come.

use kafka_protocol::ResponseError;

use super::{Resource, TOPIC, custody, group, invalid, throttles, topic, topic_name};
use crate::api::Context;
use crate::api::failure::Failure;
use crate::api::wire::repeated;
use crate::config::{Kind, TopicKey};
use crate::metadata::Topic;

/// What a request asks of one resource.
pub struct Alteration<'a> {
    pub kind: i8,
    pub name: &'a str,
    /// Whether the configs that it leaves out are deleted.
    pub replaces: bool,
    pub changes: Vec<Change<'a>>,
}

pub struct Change<'a> {
    pub(super) name: &'a str,
    pub(super) operation: Operation,
    /// Once checked, it is None exactly for a deletion.
    pub(super) value: Option<&'a str>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Operation {
    Set,
    Delete,
    Append,
    Subtract,
    Unknown,
}

impl<'a> Change<'a> {
    pub fn set(name: &'a str, value: Option<&'a str>) -> Self {
        Self { name, operation: Operation::Set, value }
    }

    /// With one of KIP-339's operations.
    pub fn new(code: i8, name: &'a str, value: Option<&'a str>) -> Self {
        use Operation::{Append, Delete, Set, Subtract, Unknown};
        let known = [Set, Delete, Append, Subtract];
        let operation = known.get(code as usize).copied().unwrap_or(Unknown);
        Self { name, operation, value: value.filter(|_| operation != Delete) }
    }

    fn check(&self, kind: i8) -> Result<(), Failure> {
        let fail = |error, why| Err(Failure::new(error, format!("{:?} {why}", self.name)));
        let is_list =
            kind == TOPIC && TopicKey::find(self.name).is_some_and(|key| key.kind == Kind::List);
        match self.operation {
            Operation::Delete => Ok(()),
            _ if self.value.is_none() => fail(ResponseError::InvalidRequest, "has no value"),
            Operation::Unknown => fail(ResponseError::InvalidRequest, "has an unknown operation"),
            Operation::Append | Operation::Subtract if !is_list => {
                fail(ResponseError::InvalidConfig, "is not a list")
            }
            Operation::Set | Operation::Append | Operation::Subtract => Ok(()),
        }
    }
}

/// Each alteration is made whole or not at all. Gives an outcome for each.
pub async fn alter_all(
    context: &Context,
    alterations: &[Alteration<'_>],
    dry_run: bool,
) -> Vec<Result<(), Failure>> {
    context.catch_up_on(alterations, |it| topic_name(it.kind, it.name)).await;
    let twice = repeated(alterations.iter().map(|it| (it.kind, it.name)));
    let mut outcomes = Vec::new();
    for alteration in alterations {
        outcomes.push(match twice.contains(&(alteration.kind, alteration.name)) {
            true => Err(Failure::repeated()),
            false => alter(context, alteration, dry_run).await,
        });
    }
    outcomes
}

async fn alter(context: &Context, asked: &Alteration<'_>, dry_run: bool) -> Result<(), Failure> {
    if let Some(name) = repeated(asked.changes.iter().map(|it| it.name)).iter().next() {
        return Err(invalid(format!("{name:?} is given twice")));
    }
    asked.changes.iter().try_for_each(|change| change.check(asked.kind))?;
    if asked.kind == TOPIC && asked.name.is_empty() {
        return Err(invalid("the defaults for topics are in the config file"));
    }
    match Resource::find(context, asked.kind, asked.name)? {
        Resource::Topic(topic) if custody::concerns(asked) => {
            custody::alter(context, &topic, asked, dry_run).await
        }
        Resource::Topic(topic) => {
            let change = |topic: &Topic| topic::altered(topic, asked);
            Ok(context.metadata.configure(topic.id, dry_run, change).await?)
        }
        Resource::Group(id) => group::alter(context, id, asked, dry_run).await,
        Resource::Instance(id) => throttles::alter(context, id, asked, dry_run).await,
        Resource::AllInstances => match asked.changes.iter().find(|it| it.value.is_some()) {
            Some(change) => Err(invalid(format!(
                "{:?} cannot be set for all instances at once; each has its config file",
                change.name
            ))),
            None => Ok(()),
        },
    }
}
