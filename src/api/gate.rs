//! Stands between a connection and the handlers, on a listener that has a router.
//!
//! Each request goes where its own client id belongs: a connection whose id changes is routed
//! again. Only a request that belongs here reaches a handler that stores or reads anything.

use std::sync::{Arc, OnceLock};

use kafka_protocol::messages::{ApiKey, MetadataRequest};
use tokio::sync::Mutex;

use super::context::Caller;
use super::session::Arrival;
use super::table::Redirected;
use super::{Handler, api_versions};
use crate::net::{Budget, Step, Tags};
use crate::router::{Destination, Introduction, Known, Origin, Relay, Route, Router, shows_way};
use crate::types::{Address, InstanceId};

pub struct Gate {
    router: Arc<Router>,
    budget: Arc<Budget>,
    /// Set if another router has made this connection.
    introduction: Option<Introduction>,
    /// Filled by the request that has it decided, before which no later one starts.
    passage: Arc<OnceLock<Arc<Passage>>>,
}

/// The way that a connection's requests take while its client id stays the same.
struct Passage {
    route: Route,
    client_id: String,
    origin: Origin,
    /// Whether the connection says that it is another router's relay.
    is_relay: bool,
    router: Arc<Router>,
    budget: Arc<Budget>,
    /// Opened for the first request that needs it.
    relay: Mutex<Option<Relay>>,
}

impl Gate {
    pub fn new(router: Arc<Router>, budget: Arc<Budget>) -> Self {
        Self { router, budget, introduction: None, passage: Arc::default() }
    }

    pub fn home(&self) -> Option<InstanceId> {
        self.passage.get()?.home()
    }

    /// `tags` are those of the request's header.
    pub fn note(&mut self, tags: &Tags) -> Result<(), String> {
        let malformed = |error| format!("a router's introduction is malformed: {error}");
        if let found @ Some(_) = Introduction::find(tags).map_err(malformed)? {
            (self.introduction, self.passage) = (found, Arc::default());
        }
        Ok(())
    }

    pub fn admit(&mut self, request: Arrival) -> Step {
        let caller = request.context.caller.clone();
        let holds = |it: &&Arc<Passage>| it.client_id == caller.client_id && it.route.is_current();
        if let Some(passage) = self.passage.get().filter(holds) {
            return passage.pass(request);
        }
        let claimed = match &self.introduction {
            Some(Introduction::Check) => return answer_check(request),
            Some(Introduction::Relay(origin)) => Some(origin.clone()),
            None => None,
        };
        self.passage = Arc::default();
        let (router, budget, decided) =
            (self.router.clone(), self.budget.clone(), self.passage.clone());
        Step::Working(Box::pin(async move {
            let Some(passage) = Passage::find(router, budget, &caller, claimed).await else {
                return Step::Dismiss;
            };
            decided.get_or_init(|| Arc::new(passage)).pass(request)
        }))
    }
}

/// A check learns which site this is, and nothing of its topics.
fn answer_check(request: Arrival) -> Step {
    match request.row.api_key() {
        ApiKey::ApiVersions => request.serve(),
        // At version 0, no topics would mean all.
        ApiKey::Metadata if request.context.version > 0 => Step::Working(Box::pin(async move {
            let no_topics = MetadataRequest::default().with_topics(Some(Vec::new()));
            request.context.answer(&no_topics.handle(&request.context).await)
        })),
        other => Step::Close(format!("a router's check has no use for {other:?}")),
    }
}

fn origin_of(caller: &Caller) -> Origin {
    let user = Some(&caller.principal).filter(|it| !it.is_anonymous()).map_or("", |it| it.name());
    Origin {
        source_ip: caller.peer.ip(),
        sni_host: caller.sni_host.clone().unwrap_or_default(),
        user_name: user.to_owned(),
        roles: caller.services.realm.roles(user).to_vec(),
        trail: Vec::new(),
    }
}

/// Asks under the router's own credentials, so it creates no topic and reports no rights. Versions
/// before 4 cannot say so.
async fn relay_metadata(relay: &mut Relay, mut request: Arrival) -> Step {
    let version = request.context.version;
    let asked: MetadataRequest = match request.decode() {
        Ok(asked) => asked,
        Err(malformed) => return malformed,
    };
    // At version 0, no topics mean all.
    let topics = asked.topics.filter(|topics| version > 0 || !topics.is_empty());
    let harmless =
        MetadataRequest::default().with_topics(topics).with_allow_auto_topic_creation(false);
    let answer = relay.call(&harmless, 4..=version.max(4)).await;
    answer.map_or(Step::Dismiss, |answer| request.context.answer(&answer))
}

impl Passage {
    async fn find(
        router: Arc<Router>,
        budget: Arc<Budget>,
        caller: &Caller,
        claimed: Option<Origin>,
    ) -> Option<Self> {
        let is_relay = claimed.is_some();
        let origin = claimed.unwrap_or_else(|| origin_of(caller));
        let (source_ip, client_id) = (origin.source_ip, caller.client_id.clone());
        let Origin { sni_host, user_name, roles, .. } = &origin;
        let known =
            Known { source_ip: Some(source_ip), client_id: &client_id, sni_host, user_name, roles };
        let route =
            router.route(&known, &origin.trail, &format!("{caller} at {source_ip}")).await?;
        Some(Self { route, client_id, origin, is_relay, router, budget, relay: Mutex::default() })
    }

    fn home(&self) -> Option<InstanceId> {
        match self.route.destination {
            Destination::Instance(id) => Some(id),
            _ => None,
        }
    }

    fn pass(self: &Arc<Self>, mut request: Arrival) -> Step {
        match (&self.route.destination, request.row.redirected) {
            (_, Redirected::Kept) => request.serve(),
            // No router that logs in sends these, so naming another user or role gains nothing.
            (_, Redirected::Relayed)
                if self.is_relay
                    && !request.context.caller.principal.is_anonymous()
                    && !shows_way(request.row.api_key()) =>
            {
                Step::Close(format!(
                    "{} is a relay, and sends {}",
                    request.context.caller,
                    request.row.name()
                ))
            }
            (Destination::Remote(_), Redirected::Refused(refuse)) => request.start(refuse),
            (Destination::Remote(target), _) => {
                Step::Working(Box::pin(self.clone().relay(target.clone(), request)))
            }
            // No router relays these, and the source of a relay is only a claim.
            (_, Redirected::Refused(refuse)) if self.is_relay => request.start(refuse),
            _ => {
                if request.context.caller.routed != self.home() {
                    Arc::make_mut(&mut request.context.caller).routed = self.home();
                }
                request.serve()
            }
        }
    }

    async fn relay(self: Arc<Self>, target: Address, request: Arrival) -> Step {
        let key = request.row.api_key();
        if !self.router.may_relay(key, &request.context.caller) {
            return Step::Dismiss;
        }
        let mut relay = self.relay.lock().await;
        if relay.is_none() {
            let (client_id, origin) = (self.client_id.clone(), self.origin.clone());
            *relay = Relay::open(self.router.clone(), target, client_id, origin).await;
        }
        let Some(relay) = &mut *relay else { return Step::Dismiss };
        if let Redirected::Negotiated = request.row.redirected {
            return request.context.answer(&api_versions::shared_with(&relay.versions));
        }
        if key == ApiKey::Metadata && self.router.has_credentials() {
            return relay_metadata(relay, request).await;
        }
        let answer = relay.forward(key, request.into_frame(), &self.budget);
        answer.await.map_or(Step::Dismiss, Step::Answer)
    }
}
