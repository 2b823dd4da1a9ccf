//! What every page of the console is given.

use crate::tools::views::text;
use std::sync::Arc;

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use maud::{Markup, html};

use super::layout::{self, Page};
use super::{errors, parts};
use crate::model::resources::ByResource;
use crate::tools::inspect::Inspector;
use crate::tools::inspect::fleet::Fleet;
use crate::tools::views::fleet::Prices;

pub struct Console {
    pub inspector: Inspector,
    pub fleet: Fleet,
    /// The name that the user knows the cluster by.
    pub cluster: String,
    pub prices: Prices,
    /// The symbol that goes before an amount of money.
    pub currency: String,
}

pub type ConsoleState = axum::extract::State<Arc<Console>>;

impl Console {
    pub fn respond(&self, page: anyhow::Result<Page>) -> Response {
        let (status, page) = page.map_or_else(errors::page, |page| (StatusCode::OK, page));
        let html = layout::render(page, &self.cluster, self.inspector.scope.as_deref());
        (status, Html(html.into_string())).into_response()
    }

    /// Formats what the amounts cost for a month. Returns `None` if no price is set.
    pub fn money(&self, amounts: ByResource<f64>) -> Option<String> {
        Some(text::money(&self.currency, self.prices.monthly(amounts)?))
    }

    pub fn saving(&self, amounts: ByResource<f64>) -> Markup {
        match self.money(amounts) {
            Some(money) if self.prices.weigh(amounts) >= 0.0 => {
                html! { strong { (money) } span.sub { (parts::both(amounts)) } }
            }
            _ => html! { (parts::both(amounts)) },
        }
    }
}
