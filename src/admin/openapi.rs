//! The admin port's routes as an OpenAPI document, whose schemas come from the types themselves.
//! This gives `docs/openapi.json`, and `docs/http-api.md` its table.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::inspect::group::{GroupDetail, GroupQuery};
use super::inspect::groups::{GroupList, GroupsQuery};
use super::inspect::instances::InstanceList;
use super::inspect::records::{RecordPage, RecordsQuery};
use super::inspect::topics::{TopicDetail, TopicList, TopicsQuery};
use super::ready::Asked;
use super::{Failure, Readiness, Reloaded};
use crate::doctor::Finding;
use crate::fanout::failover::promote::{PromoteOrder, Promoted};
use crate::fanout::failover::reset::{Reset, ResetOrder};
use crate::fanout::failover::reverse::{ReverseOrder, Reversed};
use crate::fanout::orders::PauseOrder;
use crate::fanout::status::Status as Links;
use crate::fanout::verify::{Verified, VerifyOrder};
use crate::forward::orders::{Skip, Skipped};
use crate::forward::status::Status as Forwards;
use crate::router::explain::Explanation;
use crate::site::operations::{DrainOrder, RebalanceOrder, Rebalanced, RemoveOrder, Removed};
use crate::site::status::Status as Site;

const JSON: &str = "application/json";

type Describe = fn(&mut SchemaGenerator) -> Schema;

struct Route {
    method: &'static str,
    path: &'static str,
    summary: &'static str,
    query: Option<Describe>,
    body: Option<Describe>,
    media_type: &'static str,
    answer: Describe,
}

#[rustfmt::skip]
fn routes() -> Vec<Route> {
    vec![
        text("/health", "text/plain", "200 once the instance has recovered and joined its site; 503 before that, and while it hands over"),
        get::<Readiness>("/ready", "Whether a record would be taken: 200 or 503").asking::<Asked>(),
        text("/ready/events", "text/event-stream", "The same as server-sent events, one for each change").asking::<Asked>(),
        text("/metrics", "text/plain", "The instance's metrics, for Prometheus"),
        get::<Value>("/api/v1/openapi.json", "This API's description"),
        get::<Vec<Finding>>("/api/v1/doctor", "What the instance finds when it examines itself"),
        get::<Vec<Explanation>>("/api/v1/route/{key}", "Where each router would send a key"),
        get::<Vec<Explanation>>("/api/v1/route/", "The same for the empty key"),
        Route { method: "post", ..get::<Reloaded>("/api/v1/reload", "Reads the config file again") },
        get::<Site>("/api/v1/site", "The instances, and the topics that need attention"),
        post::<DrainOrder, Site>("/api/v1/site/drain", "Begins a drain, which is over when the instance's `to_drain` and `stranded` are 0"),
        post::<RebalanceOrder, Rebalanced>("/api/v1/site/rebalance", "Begins the moves that even out the site"),
        post::<RemoveOrder, Removed>("/api/v1/site/remove", "Forgets a stopped instance"),
        get::<InstanceList>("/api/v1/instances", "How each instance stands"),
        get::<TopicList>("/api/v1/topics", "The topics, a page at a time").asking::<TopicsQuery>(),
        get::<TopicDetail>("/api/v1/topics/{name}", "A topic's partitions, replicas and configs"),
        get::<RecordPage>("/api/v1/topics/{name}/records", "A page of a partition's records").asking::<RecordsQuery>(),
        get::<GroupList>("/api/v1/groups", "The groups, with their lag").asking::<GroupsQuery>(),
        get::<GroupDetail>("/api/v1/group", "A group's members and offsets").asking::<GroupQuery>(),
        get::<Links>("/api/v1/links", "Each fan-out, link and mirror"),
        post::<PauseOrder, Links>("/api/v1/links/pause", "Stops copying"),
        post::<PauseOrder, Links>("/api/v1/links/resume", "Goes on copying"),
        post::<VerifyOrder, Verified>("/api/v1/links/verify", "Compares mirrors with the primary; repeat it with the answer's `next` as `from`"),
        post::<PromoteOrder, Promoted>("/api/v1/links/promote", "Makes mirrors writable; repeat it until the answer is `done`"),
        post::<ReverseOrder, Reversed>("/api/v1/links/reverse", "Makes an old primary follow"),
        post::<ResetOrder, Reset>("/api/v1/links/reset", "Sets diverged mirrors aside, and copies them afresh"),
        get::<Forwards>("/api/v1/forwards", "Each forward's state and lag"),
        post::<PauseOrder, Forwards>("/api/v1/forwards/pause", "Stops sending"),
        post::<PauseOrder, Forwards>("/api/v1/forwards/resume", "Goes on sending"),
        post::<Skip, Vec<Skipped>>("/api/v1/forwards/skip", "Moves each stopped partition past one record"),
    ]
}

fn get<A: JsonSchema>(path: &'static str, summary: &'static str) -> Route {
    let answer = SchemaGenerator::subschema_for::<A>;
    Route { method: "get", path, summary, query: None, body: None, media_type: JSON, answer }
}

fn post<B: JsonSchema, A: JsonSchema>(path: &'static str, summary: &'static str) -> Route {
    Route {
        method: "post",
        body: Some(SchemaGenerator::subschema_for::<B>),
        ..get::<A>(path, summary)
    }
}

fn text(path: &'static str, media_type: &'static str, summary: &'static str) -> Route {
    Route { media_type, ..get::<String>(path, summary) }
}

impl Route {
    fn asking<Q: JsonSchema>(self) -> Self {
        Self { query: Some(Q::json_schema), ..self }
    }

    fn operation(&self, types: &mut SchemaGenerator) -> Value {
        let content = |kind: &str, schema: Schema| json!({ kind: { "schema": schema } });
        let answer = content(self.media_type, (self.answer)(types));
        let failure = content(JSON, types.subschema_for::<Failure>());
        let mut operation = json!({
            "summary": self.summary,
            "parameters": self.parameters(types),
            "responses": {
                "200": { "description": "The answer", "content": answer },
                "default": { "description": "A refusal or a failure", "content": failure },
            },
        });
        if let Some(body) = self.body {
            operation["requestBody"] =
                json!({ "required": true, "content": content(JSON, body(types)) });
        }
        if matches!(self.path, "/health" | "/ready") {
            operation["responses"]["503"] =
                json!({ "description": "It is not", "content": answer });
        }
        operation
    }

    fn parameters(&self, types: &mut SchemaGenerator) -> Vec<Value> {
        let named = self.path.split('/').filter_map(|it| it.strip_prefix('{')?.strip_suffix('}'));
        let named = named.map(|name| json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } }));
        let query = self.query.map(|describe| describe(types).to_value()).unwrap_or_default();
        let fields = query["properties"].as_object().into_iter().flatten().map(|(name, schema)| {
            let required =
                query["required"].as_array().is_some_and(|all| all.contains(&json!(name)));
            json!({ "name": name, "in": "query", "required": required, "schema": schema })
        });
        named.chain(fields).collect()
    }
}

pub fn document() -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|it| it.definitions_path = "/components/schemas".into());
    let (mut types, mut paths) = (settings.into_generator(), Map::new());
    for route in routes() {
        paths.insert(route.path.into(), json!({ route.method: route.operation(&mut types) }));
    }
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Sluicegate's admin port",
            "version": "1",
            "description": "In a description, None stands for null.",
        },
        "security": [{ "token": [] }, {}],
        "paths": paths,
        "components": {
            "schemas": types.take_definitions(true),
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
        },
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::fs;

    use super::*;

    const ROOT: &str = env!("CARGO_MANIFEST_DIR");

    #[test]
    fn the_reference_is_current() {
        let [page, spec] =
            ["http-api.md", "openapi.json"].map(|name| format!("{ROOT}/docs/{name}"));
        let written = fs::read_to_string(&page).unwrap();
        let (prose, _) = written.split_once("|---|---|\n").unwrap();
        let row = |it: &Route| {
            format!("| `{} {}` | {} |\n", it.method.to_uppercase(), it.path, it.summary)
        };
        let table = format!("{prose}|---|---|\n{}", routes().iter().map(row).collect::<String>());
        for (path, expected) in [(page, table), (spec, format!("{:#}\n", document()))] {
            if std::env::var_os("UPDATE_DOCS").is_some() {
                fs::write(path, expected).unwrap();
            } else {
                let is_current = fs::read_to_string(&path).unwrap() == expected;
                assert!(is_current, "{path} is stale; run UPDATE_DOCS=1 cargo test reference");
            }
        }
    }

    /// axum cannot list its routes, so they are read from the source.
    #[test]
    fn every_route_is_described_with_its_method() {
        let pattern = regex::Regex::new(r#"\.route\(\s*"(/[^"]*)",\s*(get|post)\("#).unwrap();
        let files = fs::read_dir(format!("{ROOT}/src/admin")).unwrap().map(|it| it.unwrap().path());
        let source: String =
            files.filter(|it| it.is_file()).map(|it| fs::read_to_string(it).unwrap()).collect();
        let served =
            pattern.captures_iter(&source).map(|it| (it[1].replace('*', ""), it[2].to_owned()));
        let described = routes().into_iter().map(|it| (it.path.to_owned(), it.method.to_owned()));
        assert_eq!(BTreeSet::from_iter(served), BTreeSet::from_iter(described));
    }
}
