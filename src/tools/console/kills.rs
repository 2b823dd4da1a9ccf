//! The OOM kills of a period, in one namespace or in all.

use std::collections::{BTreeMap, BTreeSet};

use axum::extract::Query;
use axum::response::Response;
use jiff::{SignedDuration, Timestamp};
use maud::{Markup, html};

use super::layout::{KILLS, Page};
use super::parts;
use super::period::period;
use super::state::ConsoleState;
use crate::tools::inspect::fleet::FleetSnapshot;
use crate::tools::views::fleet::FleetRow;

/// Each period's name, its label and its length in hours. The last is the default.
const PERIODS: [(&str, &str, i64); 4] =
    [("1h", "Last hour", 1), ("1d", "Last day", 24), ("7d", "Last 7 days", 7 * 24), ("14d", "Last 14 days", 14 * 24)];
const MAX_ROWS: usize = 200;

pub async fn page(console: ConsoleState, Query(query): Query<BTreeMap<String, String>>) -> Response {
    let namespace = query.get("namespace").map(String::as_str).filter(|value| !value.is_empty());
    let snapshot = console.fleet.snapshot().await;
    console.respond(snapshot.and_then(|FleetSnapshot { rows, warnings }| {
        let period = period("period", query.get("period"))?;
        Ok(Page::in_tab(KILLS, warnings, body(&rows, namespace, period, Timestamp::now())))
    }))
}

fn body(rows: &[FleetRow], namespace: Option<&str>, period: Option<SignedDuration>, now: Timestamp) -> Markup {
    let [.., (_, _, longest)] = PERIODS;
    let hours = period.map_or(longest, |period| period.as_hours());
    let picked = rows.iter().filter(|row| namespace.is_none_or(|namespace| namespace == row.id.namespace));
    let mut killed: Vec<(usize, Timestamp, &FleetRow)> = picked
        .filter_map(|row| {
            let kills = row.kills.iter().copied().filter(|&at| now.duration_since(at).as_hours() < hours);
            Some((kills.clone().count(), kills.max()?, row))
        })
        .collect();
    killed.sort_by_key(|&(count, last, _)| std::cmp::Reverse((count, last)));
    let namespaces: BTreeSet<&str> = rows.iter().map(|row| row.id.namespace.as_str()).chain(namespace).collect();
    let table_rows = html! {
        @for (count, last, row) in killed.iter().take(MAX_ROWS) {
            tr { td { (parts::link(&row.id)) } td.num { (count) } td.num { (parts::time(*last)) } }
        }
    };
    html! {
        h1 { "OOM kills" }
        p.sub.lead { "The kernel kills a container that runs out of memory. snug keeps each workload's last 20 kills." }
        form.filters action=(KILLS.0) {
            select name="namespace" aria-label="Namespace" {
                option value="" { "All namespaces" }
                @for name in namespaces { option selected[namespace == Some(name)] { (name) } }
            }
            select name="period" aria-label="Period" {
                @for (name, label, length) in PERIODS { option value=(name) selected[length == hours] { (label) } }
                @if PERIODS.iter().all(|(.., length)| *length != hours) { option value={ (hours) "h" } selected { "Last " (hours) " hours" } }
            }
            button.button { "Filter" }
        }
        section.card.flush {
            @if killed.is_empty() { p.quiet { "No container was killed in this period." } }
            @else { (parts::table(html! { th { "Workload" } th.num { "Kills" } th.num { "Last" } }, table_rows)) }
            @if killed.len() > MAX_ROWS { p.quiet { "And " (killed.len() - MAX_ROWS) " more workloads." } }
        }
    }
}
