//! The header, tabs and footer that surround every page.

use crate::tools::views::text::{self, capitalized};
use maud::{DOCTYPE, Markup, html};

pub const OVERVIEW: (&str, &str) = ("/", "Overview");
pub const WORKLOADS: (&str, &str) = ("/workloads", "Workloads");
pub const KILLS: (&str, &str) = ("/oom-kills", "OOM kills");
pub const POLICIES: (&str, &str) = ("/policies", "Policies");

pub struct Page {
    pub title: String,
    /// The path and the label of the tab that the page is under.
    pub tab: Option<(&'static str, &'static str)>,
    pub warnings: Vec<String>,
    /// Whether the page keeps itself up to date, because something on it is under way.
    pub is_live: bool,
    pub body: Markup,
}

impl Page {
    pub fn new(title: &str, body: Markup) -> Self {
        Self { title: title.into(), tab: None, warnings: Vec::new(), is_live: false, body }
    }

    pub fn in_tab(tab: (&'static str, &'static str), warnings: Vec<String>, body: Markup) -> Self {
        Self { tab: Some(tab), warnings, ..Self::new(tab.1, body) }
    }
}

/// `scope` is the one namespace that the console shows, or `None` for all.
pub fn render(page: Page, cluster: &str, scope: Option<&str>) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (page.title) " · snug" }
                link rel="icon" href="/logo.svg";
                link rel="stylesheet" href="/console.css";
                script src="/console.js" {}
            }
            body {
                a.skip href="#main" { "Skip to the content" }
                header.top {
                    a.brand href="/" { img src="/logo.svg" alt="" width="24" height="24"; "snug" }
                    nav aria-label="Main" {
                        @for tab in [OVERVIEW, WORKLOADS, KILLS, POLICIES] {
                            a href=(tab.0) aria-current=[(page.tab == Some(tab)).then_some("page")] { (tab.1) }
                        }
                    }
                    span.place { (cluster) " · " (scope.unwrap_or("all namespaces")) }
                    button #theme type="button" aria-label="Switch between light and dark" title="Light or dark" { "◐" }
                }
                main #main data-live[page.is_live] {
                    @for warning in &page.warnings { p.notice.warn role="status" { (capitalized(&text::with_times(warning, text::time))) } }
                    (page.body)
                }
                footer { "snug " (env!("CARGO_PKG_VERSION")) " · Times are in UTC." }
            }
        }
    }
}
