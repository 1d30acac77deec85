//! One config of a resource, with every value that bears on it.

use kafka_protocol::protocol::StrBytes;

use crate::config::Kind;

/// Kafka's `ConfigSource` codes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Topic = 1,
    Instance = 2,
    File = 4,
    Default = 5,
    Group = 8,
}

pub struct Value {
    /// The name that it has at its source.
    pub name: &'static str,
    pub text: StrBytes,
    pub source: Source,
}

pub struct Setting {
    pub name: &'static str,
    pub kind: Kind,
    pub doc: &'static str,
    pub read_only: bool,
    /// The one in force, then those that it overrides.
    pub values: Vec<Value>,
}

impl Value {
    pub(super) fn new(name: &'static str, text: impl ToString, source: Source) -> Self {
        Self { name, text: text.to_string().into(), source }
    }
}

impl Setting {
    pub fn value(&self) -> &Value {
        &self.values[0]
    }

    pub(super) fn fixed(kind: Kind, doc: &'static str, value: Value) -> Self {
        Self { name: value.name, kind, doc, read_only: true, values: vec![value] }
    }
}
