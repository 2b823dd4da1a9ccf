//! `snug console`: pages rendered on the server from the views that the commands print.
//!
//! The console acts with its user's credentials, so `cross_site` keeps every other site out. All text goes through
//! maud, which escapes it.

mod action;
mod chart;
mod cross_site;
mod errors;
mod kills;
mod layout;
mod overview;
mod parts;
mod period;
mod policies;
mod reasons;
mod state;
mod workload;
mod workload_path;
mod workloads;

use std::sync::Arc;

use axum::Router;
use axum::http::header;
use axum::middleware::from_fn;
use axum::routing::get;

pub use self::chart::bar;
use self::errors::no_such_page;
pub use self::state::Console;
use self::state::ConsoleState;

pub const STYLE: &str = include_str!("assets/console.css");

pub fn routes(console: Console) -> Router {
    let asset = |kind: &'static str, text: &'static str| get(async move || ([(header::CONTENT_TYPE, kind)], text));
    Router::new()
        .route("/", get(overview::page))
        .route("/workloads", get(workloads::page))
        .route("/workloads/{namespace}/{kind}/{name}", get(workload::page))
        .route("/workloads/{namespace}/{kind}/{name}/{action}", get(action::preview).post(action::confirm))
        .route("/oom-kills", get(kills::page))
        .route("/policies", get(policies::page))
        .route("/console.css", asset("text/css", STYLE))
        .route("/console.js", asset("text/javascript", include_str!("assets/console.js")))
        .route("/logo.svg", asset("image/svg+xml", include_str!("assets/logo.svg")))
        .fallback(async |console: ConsoleState| console.respond(Err(no_such_page())))
        .layer(from_fn(cross_site::check_request))
        .with_state(Arc::new(console))
}
