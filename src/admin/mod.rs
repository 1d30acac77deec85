//! The admin port: `/health` for an orchestrator, `/ready` for publishers, `/metrics` for
//! Prometheus, the console, and the JSON API behind it and the command line. It answers from the
//! start of recovery.

mod access;
mod browse;
mod catalogue;
mod connections;
mod console;
mod doctor;
mod forwards;
mod inspect;
mod lag;
mod links;
mod locality;
mod openapi;
mod order;
mod ready;
mod recorder;
mod reload;
mod route;
mod site;

use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router, middleware};
use tokio::net::TcpListener;

pub use access::Access;
use browse::Inspecting;
use doctor::Examining;
use forwards::Forwarding;
pub use inspect::Inspector;
use links::Linking;
pub use order::Failure;
pub use ready::{Readiness, Vitals};
pub use recorder::{Metrics, install_metrics};
use reload::Reloading;
pub use reload::{Changes, Published, ReloadError, ReloadOrder, Reloaded};
use route::Routers;
use site::Joined;

use crate::coordinator::Coordinator;
use crate::group::Groups;
use crate::security::tls::Acceptor;
use crate::types::blocking;

/// What the routes ask. Each is empty until the instance has joined its site.
#[derive(Clone, Default)]
pub struct Parts {
    pub site: Joined,
    pub groups: Coordinating,
    pub routers: Routers,
    pub reloading: Reloading,
    pub doctor: Examining,
    pub links: Linking,
    pub forwards: Forwarding,
    pub inspector: Inspecting,
}

type Coordinating = Arc<OnceLock<Arc<Coordinator<Groups>>>>;

pub struct Port {
    pub socket: TcpListener,
    pub tls: Option<Acceptor>,
    pub max_watchers: usize,
    pub access: Access,
}

/// Serves until the future is dropped.
pub async fn serve(
    Port { socket, tls, max_watchers, access }: Port,
    metrics: Metrics,
    vitals: Arc<Vitals>,
    parts: Parts,
) {
    let Parts { site, routers, reloading, doctor, links, forwards, inspector, .. } = parts.clone();
    let access = Arc::new(access);
    let guarded = Router::new()
        .route("/metrics", get(scrape).with_state((metrics.clone(), parts)))
        .route("/api/v1/openapi.json", get(async || Json(openapi::document())))
        .merge(route::routes(routers))
        .merge(reload::routes(reloading))
        .merge(doctor::routes(doctor))
        .merge(links::routes(links))
        .merge(forwards::routes(forwards))
        .merge(site::routes(site))
        .merge(browse::routes(inspector))
        .layer(middleware::from_fn_with_state(access.clone(), access::guard));
    let open =
        ready::routes((vitals.clone(), access)).route("/health", get(health).with_state(vitals));
    // In this order, a path that is neither's meets the guard.
    let routes = open.merge(console::routes()).merge(guarded);
    tokio::join!(connections::accept(socket, tls, max_watchers, routes), metrics.keep_up());
}

async fn health(State(vitals): State<Arc<Vitals>>) -> impl IntoResponse {
    if vitals.is_serving.load(Ordering::Acquire) {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "not serving\n")
    }
}

async fn scrape(
    State((metrics, Parts { site, groups, routers, inspector, .. })): State<(Metrics, Parts)>,
) -> impl IntoResponse {
    if let Some(operations) = site.get() {
        operations.measure();
    }
    routers.get().into_iter().flat_map(|it| it.all()).for_each(|router| router.measure());
    let locality = blocking(move || groups.get().map(|groups| locality::render(groups))).await;
    let mut page = metrics.render() + &locality.unwrap_or_default();
    if let Some(inspector) = inspector.get() {
        page += &lag::render(inspector).await;
    }
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page)
}
