//! Takes out of an answer what must differ between two servers, and nothing else.
//!
//! An id becomes its rank of first appearance, so an answer with the wrong id still differs.

use std::sync::LazyLock;

use kafka_protocol::messages::ApiKey;
use regex::{Captures, Regex};

use crate::side::Target;
use crate::support::batch::now_ms;
use crate::tree::Tree;

static UUID: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}").unwrap());
const NIL: &str = "00000000-0000-0000-0000-000000000000";

/// The fields that name an item of a list; the first that is set counts.
const IDENTITIES: [&str; 17] = [
    "name",
    "topic",
    "topic_id",
    "resource_name",
    "group_id",
    "transactional_id",
    "member_id",
    "group_instance_id",
    "key",
    "api_key",
    "partition_index",
    "partition",
    "index",
    "log_dir",
    "user",
    "mechanism",
    "producer_id",
];

pub struct Normaliser<'a> {
    target: &'a Target,
    /// What the names of this scenario's topics and groups start with.
    prefix: String,
    ids: Vec<String>,
}

impl<'a> Normaliser<'a> {
    pub fn new(target: &'a Target, prefix: String) -> Self {
        Self { target, prefix, ids: Vec::new() }
    }

    pub fn alias(&mut self, id: &str) -> String {
        let known = self.ids.iter().position(|known| known == id);
        let rank = known.unwrap_or_else(|| {
            self.ids.push(id.to_owned());
            self.ids.len() - 1
        });
        format!("<id {rank}>")
    }

    pub fn tree(&mut self, key: ApiKey, field: &str, tree: Tree) -> Tree {
        match tree {
            Tree::Leaf(text) => Tree::Leaf(self.leaf(field, &text)),
            Tree::Fields(fields) => self.fields(key, fields),
            Tree::List(items) if order_matters(key, field) => {
                Tree::List(items.into_iter().map(|item| self.tree(key, field, item)).collect())
            }
            Tree::List(items) => {
                let named = self.by_identity(items);
                self.fields(key, named)
            }
        }
    }

    fn fields(&mut self, key: ApiKey, fields: Vec<(String, Tree)>) -> Tree {
        let field = |(name, value): (String, Tree)| {
            let value = self.tree(key, &name, value);
            (name, value)
        };
        Tree::Fields(fields.into_iter().map(field).collect())
    }

    /// Kafka fills most lists from hash tables, so their items are matched by name.
    fn by_identity(&mut self, items: Vec<Tree>) -> Vec<(String, Tree)> {
        let mut named: Vec<(String, Tree)> = Vec::new();
        for item in items {
            let mut values = IDENTITIES
                .iter()
                .filter_map(|field| Some((*field, item.field(field)?.to_string())));
            let identity =
                values.find(|(_, value)| !["None", "\"\"", NIL].contains(&value.as_str()));
            let identity =
                identity.map(|(field, value)| self.leaf(field, &value)).unwrap_or_default();
            let mut name = format!("[{}]", identity.trim_matches('"'));
            while named.iter().any(|(taken, _)| *taken == name) {
                name.push('\'');
            }
            named.push((name, item));
        }
        named.sort_by(|left, right| left.0.cmp(&right.0));
        named
    }

    fn is_port(&self, number: Option<i64>) -> bool {
        let mut addresses = self.target.anonymous.iter().chain([&self.target.address]);
        addresses.any(|address| number == Some(address.port().into()))
    }

    fn leaf(&mut self, field: &str, text: &str) -> String {
        let number = text.parse::<i64>().ok();
        let is_clock = number.is_some_and(|time| (self.target.started..=now_ms()).contains(&time));
        match field {
            "error_message" | "batch_index_error_message" => "<wording>".to_owned(),
            "documentation" if text != "None" => "<wording>".to_owned(),
            "cluster_id" if text.trim_matches('"') == self.target.cluster_id => {
                "<cluster>".to_owned()
            }
            "port" if self.is_port(number) => "<port>".to_owned(),
            "log_dir" if text.starts_with("\"/") => "<path>".to_owned(),
            "total_bytes" | "usable_bytes" if number > Some(0) => "<disk>".to_owned(),
            "timestamp"
            | "max_timestamp"
            | "base_timestamp"
            | "last_timestamp"
            | "transaction_start_time_ms"
            | "log_append_time_ms"
                if is_clock =>
            {
                "<clock>".to_owned()
            }
            "finalized_features_epoch" if number >= Some(0) => "<epoch>".to_owned(),
            "session_id" if number > Some(0) => self.alias(text),
            "producer_id" if number >= Some(0) => self.alias(text),
            _ => {
                let text = text.replace(&self.prefix, "");
                let alias =
                    |id: &Captures| if &id[0] == NIL { NIL.to_owned() } else { self.alias(&id[0]) };
                UUID.replace_all(&text, alias).into_owned()
            }
        }
    }
}

fn order_matters(key: ApiKey, field: &str) -> bool {
    matches!(key, ApiKey::Fetch | ApiKey::DescribeTopicPartitions)
        || field == "synonyms"
        || field.ends_with("_nodes")
}
