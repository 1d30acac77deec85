//! Stands between a connection and the handlers, on a listener that has a router.
//!
//! Each request goes where its own client id belongs: a connection whose id changes is routed
//! again. Only a request that belongs here reaches a handler that stores or reads anything.

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{
    ApiKey, DescribeAclsRequest, FindCoordinatorRequest, MetadataRequest,
};
use tokio::sync::Mutex;

use super::access::{Guarded, screened};
use super::context::{Caller, Context};
use super::misdirected::Refusable;
use super::session::Arrival;
use super::table::Redirected;
use super::{Handler, api_versions};
use crate::net::{Budget, Dismissal, Step, Tags};
use crate::router::{Destination, Introduction, Origin, Relay, Route, Router};
use crate::types::{Address, InstanceId};

pub struct Gate {
    router: Arc<Router>,
    budget: Arc<Budget>,
    has_begun: bool,
    /// Set if the connection says that another router, or a link, has made it.
    introduction: Option<Introduction>,
    /// Filled by the request that has it decided, before which no later one starts.
    passage: Arc<OnceLock<Arc<Passage>>>,
    /// Whether `local_target_filter` keeps it here, whatever becomes of a link.
    is_local: Arc<AtomicBool>,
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
        let (passage, is_local) = Default::default();
        Self { router, budget, has_begun: false, introduction: None, passage, is_local }
    }

    /// Ends when the link that the connection follows leads elsewhere.
    pub fn dismissal(&self) -> Option<Dismissal> {
        let (mut turns, is_local) = (self.router.turns()?, self.is_local.clone());
        Some(Box::pin(
            async move { while turns.changed().await.is_ok() && is_local.load(Relaxed) {} },
        ))
    }

    pub fn home(&self) -> Option<InstanceId> {
        self.passage.get()?.home()
    }

    /// `tags` are those of the request's header. Only the first request's count: a relay's later
    /// ones are its client's.
    pub fn note(&mut self, tags: &Tags) -> Result<(), String> {
        if !std::mem::replace(&mut self.has_begun, true) {
            let malformed = |error| format!("a router's introduction is malformed: {error}");
            self.introduction = Introduction::find(tags).map_err(malformed)?;
        }
        Ok(())
    }

    pub fn admit(&mut self, request: Arrival) -> Step {
        let caller = request.context.caller.clone();
        let holds = |it: &&Arc<Passage>| it.client_id == caller.client_id && it.route.is_current();
        if let Some(passage) = self.passage.get().filter(holds) {
            return passage.pass(request);
        }
        if self.router.is_retired() {
            return Step::Dismiss;
        }
        let claimed = match &self.introduction {
            Some(Introduction::Check) => return answer_check(request),
            Some(Introduction::Relay(origin)) => Some(origin.clone()),
            Some(Introduction::Link) if self.router.turns().is_some() => {
                self.is_local.store(true, Relaxed);
                return request.serve();
            }
            Some(Introduction::Link) | None => None,
        };
        self.passage = Arc::default();
        let (router, budget, decided) =
            (self.router.clone(), self.budget.clone(), self.passage.clone());
        let is_local = self.is_local.clone();
        Step::Working(Box::pin(async move {
            let Some(passage) = Passage::find(router, budget, &caller, claimed).await else {
                return Step::Reject;
            };
            is_local.store(passage.route.is_local, Relaxed);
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

/// It creates no topic and reports no rights. Versions before 4 cannot say so.
async fn relay_metadata(relay: &mut Relay, asked: MetadataRequest, context: &Context) -> Step {
    // At version 0, no topics mean all.
    let topics = asked.topics.filter(|topics| context.version > 0 || !topics.is_empty());
    let newest = context.version.max(4);
    // An older version would drop the ids, and so ask something other than what was screened.
    let by_name = topics.iter().flatten().all(|it| it.name.is_some() && it.topic_id.is_nil());
    let oldest = if by_name { 4 } else { newest };
    let harmless =
        MetadataRequest::default().with_topics(topics).with_allow_auto_topic_creation(false);
    relay_screened(relay, harmless, oldest..=newest, context).await
}

/// Asks and answers only as much as this site's ACLs allow.
async fn relay_screened<R: Guarded<Response: Default>>(
    relay: &mut Relay,
    request: R,
    versions: RangeInclusive<i16>,
    context: &Context,
) -> Step {
    let mut has_failed = false;
    let failure = &mut has_failed;
    let ask = |allowed| async move {
        let answer = relay.call(&allowed, versions).await;
        *failure = answer.is_none();
        answer.unwrap_or_default()
    };
    let answer = screened(request, context, ask).await;
    if has_failed { Step::Dismiss } else { context.answer(&answer) }
}

impl Passage {
    async fn find(
        router: Arc<Router>,
        budget: Arc<Budget>,
        caller: &Caller,
        claimed: Option<Origin>,
    ) -> Option<Self> {
        let is_relay = claimed.is_some();
        let origin = match claimed {
            Some(claimed) => router.weigh(claimed, origin_of(caller), &caller.principal)?,
            None => origin_of(caller),
        };
        let (client_id, who) =
            (caller.client_id.clone(), format!("{caller} at {}", origin.source_ip));
        let route = router.route(&origin.known(&client_id), &origin.trail, &who).await?;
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
            (Destination::Remote(_), Redirected::Refused(refuse)) => request.start(refuse),
            (Destination::Remote(target), _) => {
                Step::Working(Box::pin(self.clone().relay(target.clone(), request)))
            }
            // No router relays these.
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
        let mut relay = self.relay.lock().await;
        if relay.is_none() {
            let (client_id, origin) = (self.client_id.clone(), self.origin.clone());
            *relay = Relay::open(self.router.clone(), target, client_id, origin).await;
        }
        let Some(relay) = &mut *relay else { return Step::Reject };
        if let Redirected::Negotiated = request.row.redirected {
            return request.context.answer(&api_versions::shared_with(&relay.versions));
        }
        let is_bound = request.context.subject().is_some();
        match if is_bound { Some(true) } else { relay.may_lend_rights().await } {
            Some(true) => self.show_way(relay, request).await.unwrap_or_else(|malformed| malformed),
            Some(false) => {
                let answer =
                    relay.forward(request.row.api_key(), request.into_frame(), &self.budget);
                answer.await.map_or(Step::Dismiss, Step::Answer)
            }
            None => Step::Dismiss,
        }
    }

    /// Relays only what leads the client to the target, where it has its own rights.
    async fn show_way(&self, relay: &mut Relay, mut request: Arrival) -> Result<Step, Step> {
        let (context, version) = (request.context.clone(), request.context.version);
        Ok(match request.row.api_key() {
            ApiKey::Metadata => relay_metadata(relay, request.decode()?, &context).await,
            ApiKey::FindCoordinator => {
                let asked: FindCoordinatorRequest = request.decode()?;
                relay_screened(relay, asked, version..=version, &context).await
            }
            // The router before this one asks whether it may relay everything.
            ApiKey::DescribeAcls if self.is_relay => {
                let asked: DescribeAclsRequest = request.decode()?;
                context.answer(&asked.refusal(ResponseError::ClusterAuthorizationFailed, version))
            }
            key => {
                self.router.withhold(key, &context.caller);
                Step::Dismiss
            }
        })
    }
}
