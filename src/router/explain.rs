//! What `sluicegate route` shows: each step that a value would take.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Router;
use super::key::Key;
use super::rule::{Bearing, Decision, Destination, Health, Stage, Target};
use crate::config::{KeyType, Pattern, RouterConfig};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Explanation {
    pub router: String,
    pub key_type: KeyType,
    pub key: String,
    pub steps: Vec<Step>,
    pub outcome: Outcome,
    /// An address, or in a site pool an instance's id.
    pub target: Option<String>,
    /// Why there is none.
    pub reason: Option<String>,
    pub pool: Vec<Member>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Step {
    pub step: String,
    /// The setting that it goes by.
    pub rule: Option<String>,
    pub result: String,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Local,
    Homed,
    Redirected,
    Refused,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Member {
    pub target: String,
    pub filter: Option<String>,
    pub state: String,
    /// What the policy knows it by: a cluster id, or an instance's id.
    pub id: Option<String>,
    pub error: Option<String>,
}

impl Router {
    /// Routes a value of the router's key type, and keeps nothing of it.
    pub fn explain(&self, value: &str) -> Explanation {
        let (config, key) = (&self.config, Key::first_of(&self.config, [value]));
        let (image, mut state) = (self.metadata.image(), self.state.lock());
        let decision = match config.has_site_pool() {
            true => self.decide_home(&key, &image, &state),
            false => self.decide_target(&key, &mut state),
        };
        let (outcome, target) = match &decision.outcome {
            Ok(Destination::Instance(id)) => (Outcome::Homed, Some(id.to_string())),
            Ok(Destination::Remote(address)) => (Outcome::Redirected, Some(address.to_string())),
            Err(_) if !config.has_site_pool() => (Outcome::Refused, None),
            _ => (Outcome::Local, None),
        };
        Explanation {
            router: config.name.clone(),
            key_type: config.key_type,
            steps: steps(config, &key, &decision, state.bearing),
            key: key.text,
            outcome,
            target,
            reason: decision.outcome.err().map(|it| it.to_string()),
            pool: state.pool.iter().map(member).collect(),
        }
    }
}

fn steps(
    config: &RouterConfig,
    key: &Key,
    decision: &Decision,
    bearing: Option<Bearing>,
) -> Vec<Step> {
    let step = |step: &str, rule, result| Step { step: step.into(), rule, result };
    let mut steps = vec![step("key_filter", text(&config.key_filter), key.filtered.clone())];
    steps.extend(config.modulo.map(|it| step("modulo", Some(it.to_string()), key.text.clone())));
    let (site, quorum) = (config.has_site_pool(), config.remote_pool().map(|it| it.quorum_size));
    let policy = serde_json::to_value(config.policy).ok().and_then(|it| Some(it.as_str()?.into()));
    let link = config.followed_link().zip(bearing).map(|(link, it)| format!("{link} ({it})"));
    let stages = [
        (Stage::LocalFilter, !site, "local_target_filter", text(&config.local_target_filter)),
        (Stage::Link, link.is_some(), "follow_link", link),
        (Stage::TargetFilter, true, "target_filter", None),
        (Stage::Quorum, !site, "quorum_size", quorum.map(|it| it.to_string())),
        (Stage::Cache, !site || config.policy.has_history(), "cache", None),
        (Stage::Policy, true, "policy", policy),
    ];
    for (stage, _, name, rule) in stages.into_iter().filter(|it| it.1 && it.0 <= decision.stage) {
        let result = match (&decision.outcome, stage) {
            (Ok(destination), _) if stage == decision.stage => label(destination),
            (Err(_), Stage::Quorum) => "not met".into(),
            (Err(_), Stage::Link | Stage::TargetFilter) if stage == decision.stage => {
                "not available".into()
            }
            (_, Stage::Quorum) => "met".into(),
            (_, Stage::Cache) => "miss".into(),
            _ => "no match".into(),
        };
        steps.push(step(name, rule, result));
    }
    steps
}

fn member(target: &Target) -> Member {
    let (state, id, error) = match &target.health {
        Health::Unchecked => ("unchecked", None, None),
        Health::Up(name) => ("healthy", Some(name.to_string()), None),
        Health::Draining => ("draining", None, None),
        Health::Down(why) => ("down", None, Some(why.clone())),
    };
    let (filter, target) = (text(&target.filter), label(&target.destination));
    Member { target, filter, state: state.into(), id, error }
}

fn label(destination: &Destination) -> String {
    match destination {
        Destination::Here => "here".into(),
        Destination::Instance(id) => format!("instance {id}"),
        Destination::Remote(address) => address.to_string(),
    }
}

fn text(pattern: &Option<Pattern>) -> Option<String> {
    pattern.as_ref().map(Pattern::to_string)
}
