//! The admin port: `/health` for an orchestrator, `/ready` for publishers, `/metrics` for
//! Prometheus, and the JSON API behind the command line. It answers from the start of recovery.

mod access;
mod catalogue;
mod connections;
mod locality;
mod order;
mod ready;
mod recorder;
mod route;
mod site;

use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Router, middleware};
use tokio::net::TcpListener;

pub use access::Access;
pub use ready::Vitals;
pub use recorder::{Metrics, install_metrics};
pub use route::Routers;
pub use site::Joined;

use crate::coordinator::Coordinator;
use crate::group::Groups;
use crate::security::tls::Acceptor;
use crate::types::blocking;

/// Empty until the instance has joined its site.
pub type Coordinating = Arc<OnceLock<Arc<Coordinator<Groups>>>>;

pub struct Port {
    pub socket: TcpListener,
    pub tls: Option<Acceptor>,
    pub access: Access,
}

/// Serves until the future is dropped.
pub async fn serve(
    Port { socket, tls, access }: Port,
    metrics: Metrics,
    vitals: Arc<Vitals>,
    site: Joined,
    groups: Coordinating,
    routers: Routers,
) {
    let access = Arc::new(access);
    let routes = Router::new()
        .route(
            "/metrics",
            get(scrape).with_state((metrics.clone(), site.clone(), groups, routers.clone())),
        )
        .merge(route::routes(routers))
        .merge(site::routes(site))
        .layer(middleware::from_fn_with_state(access.clone(), access::guard))
        // What follows is open to all.
        .route("/health", get(health).with_state(vitals.clone()))
        .route("/ready", get(ready::answer).with_state((vitals, access)));
    tokio::join!(connections::accept(socket, tls, routes), metrics.keep_up());
}

async fn health(State(vitals): State<Arc<Vitals>>) -> impl IntoResponse {
    if vitals.is_serving.load(Ordering::Acquire) {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "not serving\n")
    }
}

async fn scrape(
    State((metrics, site, groups, routers)): State<(Metrics, Joined, Coordinating, Routers)>,
) -> impl IntoResponse {
    if let Some(operations) = site.get() {
        operations.measure();
    }
    routers.get().into_iter().flatten().for_each(|router| router.measure());
    let locality = blocking(move || groups.get().map(|groups| locality::render(groups))).await;
    let page = metrics.render() + &locality.unwrap_or_default();
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page)
}
