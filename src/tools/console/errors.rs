//! The pages that say why a request failed.

use crate::tools::views::text::capitalized;
use axum::http::StatusCode;
use maud::html;

use super::layout::Page;
use super::parts;
use crate::cluster::CallError;
use crate::tools::inspect::sizings::Missing;

pub fn no_such_page() -> anyhow::Error {
    Missing("there is no such page".into()).into()
}

pub fn page(error: anyhow::Error) -> (StatusCode, Page) {
    let (status, title, hint) = if error.is::<Missing>() {
        (StatusCode::NOT_FOUND, "Not found", html! { a href="/workloads" { "See all workloads" } })
    } else if error.downcast_ref::<CallError>().is_some_and(CallError::is_forbidden) {
        (StatusCode::FORBIDDEN, "You may not do that", html! { "The console has your own permissions in the cluster." })
    } else {
        let hint = html! { "Reload to try again, or run " code { "snug doctor" } "." };
        (StatusCode::BAD_GATEWAY, "That did not work", hint)
    };
    let body = html! { p { (capitalized(&format!("{error:#}"))) "." } p { (hint) } };
    (status, Page::new(title, parts::empty(title, body)))
}
