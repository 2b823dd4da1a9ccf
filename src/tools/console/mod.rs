//! `snug console`: pages rendered on the server from the views that the commands print.
//!
//! It acts with its user's credentials, so `visitors` keeps every other site out. All text goes through maud, which escapes it.

mod action;
mod chart;
mod cross_site;
mod layout;
mod overview;
mod parts;
mod policies;
mod workload;
mod workloads;

use std::sync::Arc;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::middleware::from_fn;
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use maud::html;

use self::layout::Page;
use super::inspect::Inspector;
use super::inspect::fleet::Fleet;
use super::inspect::sizings::Missing;
use super::views::fleet::Prices;
use crate::cluster::CallError;

pub struct Console {
    pub inspector: Inspector,
    pub fleet: Fleet,
    /// What the user knows the cluster as.
    pub cluster: String,
    pub prices: Prices,
    /// Goes before an amount of money.
    pub currency: String,
}

type Shared = axum::extract::State<Arc<Console>>;

impl Console {
    pub fn routes(self) -> Router {
        let asset = |kind: &'static str, text: &'static str| get(async move || ([(header::CONTENT_TYPE, kind)], text));
        Router::new()
            .route("/", get(overview::page))
            .route("/workloads", get(workloads::page))
            .route("/workloads/{namespace}/{kind}/{name}", get(workload::page))
            .route("/workloads/{namespace}/{kind}/{name}/{action}", get(action::preview).post(action::confirm))
            .route("/policies", get(policies::page))
            .route("/console.css", asset("text/css", include_str!("assets/console.css")))
            .route("/console.js", asset("text/javascript", include_str!("assets/console.js")))
            .route("/logo.svg", asset("image/svg+xml", include_str!("assets/logo.svg")))
            .fallback(async |console: Shared| console.respond(Err(no_such_page())))
            .layer(from_fn(cross_site::screen))
            .with_state(Arc::new(self))
    }

    fn respond(&self, page: anyhow::Result<Page>) -> Response {
        let (status, page) = page.map_or_else(failure, |page| (StatusCode::OK, page));
        (status, Html(layout::render(self, page).into_string())).into_response()
    }
}

fn no_such_page() -> anyhow::Error {
    Missing("there is no such page".into()).into()
}

fn failure(error: anyhow::Error) -> (StatusCode, Page) {
    let is_forbidden = error.downcast_ref::<CallError>().is_some_and(CallError::is_forbidden);
    let (status, title, recommendation) = match error.is::<Missing>() {
        true => (StatusCode::NOT_FOUND, "Not found", html! { a href="/workloads" { "See all workloads" } }),
        false if is_forbidden => (
            StatusCode::FORBIDDEN,
            "You may not do that",
            html! { "The console has your own permissions in the cluster." },
        ),
        false => (
            StatusCode::BAD_GATEWAY,
            "That did not work",
            html! { "Reload to try again, or run " code { "snug doctor" } "." },
        ),
    };
    (
        status,
        Page::new(
            title,
            parts::empty(title, html! { p { (parts::capitalized(&format!("{error:#}"))) "." } p { (recommendation) } }),
        ),
    )
}
