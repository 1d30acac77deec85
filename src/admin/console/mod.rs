//! The console's pages, from the binary. They hold no data and so need no token: they ask for it,
//! and send it with each request to the JSON API.

use axum::Router;
use axum::http::header;
use axum::routing::get;

/// Nothing comes from elsewhere or runs inline, and the browser refuses to turn a string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! files {
    ($($name:literal),+ $(,)?) => {
        &[("/", include_str!("index.html")), $((concat!("/console/", $name), include_str!($name))),+]
    };
}

const FILES: &[(&str, &str)] = files![
    "api.js",
    "base.css",
    "bytes.js",
    "dom.js",
    "findings.js",
    "format.js",
    "group.js",
    "groups.js",
    "icon.svg",
    "lag.js",
    "main.js",
    "map.css",
    "map.js",
    "overview.js",
    "parts.css",
    "readiness.js",
    "record.js",
    "records.js",
    "routes.js",
    "tables.css",
    "topic.js",
    "topics.js",
    "tree.js",
    "view.js",
    "widgets.js",
];

pub fn routes() -> Router {
    FILES.iter().fold(Router::new(), |router, &(path, body)| {
        let kind = match path.rsplit_once('.') {
            Some((_, "js")) => "text/javascript; charset=utf-8",
            Some((_, "css")) => "text/css; charset=utf-8",
            Some((_, "svg")) => "image/svg+xml",
            _ => "text/html; charset=utf-8",
        };
        let headers = [
            (header::CONTENT_TYPE, kind),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            // After an upgrade, old scripts must not meet the new API.
            (header::CACHE_CONTROL, "no-cache"),
        ];
        router.route(path, get((headers, body)))
    })
}
