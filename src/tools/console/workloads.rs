//! The list of workloads.

use crate::tools::views::text::capitalized;
use std::collections::{BTreeMap, BTreeSet};

use axum::extract::Query;
use axum::response::Response;
use maud::{Markup, html};
use strum::VariantArray;

use super::layout::{Page, WORKLOADS};
use super::parts;
use super::state::{Console, ConsoleState};
use crate::model::resources::Resource;
use crate::reconcile::fleet_summary::Phase;
use crate::tools::inspect::fleet::FleetSnapshot;
use crate::tools::views::fleet::{Filter, FleetRow, Order};
use crate::tools::views::text::grouped;
use crate::tools::views::text::roughly;

const PER_PAGE: usize = 50;

/// The list's query string. An empty or unknown value counts as absent.
struct ListQuery(BTreeMap<String, String>);

impl ListQuery {
    fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    fn one_of<T: VariantArray + Copy + Into<&'static str>>(&self, key: &str) -> Option<T> {
        T::VARIANTS.iter().copied().find(|&one| self.get(key) == Some(one.into()))
    }

    fn filter(&self) -> Filter {
        let [search, namespace, policy] = ["search", "namespace", "policy"].map(|key| self.get(key).map(String::from));
        Filter { search, namespace, policy, state: self.one_of("state"), sort: self.one_of("sort").unwrap_or_default() }
    }

    /// Builds the URL of the same list with one parameter changed, back at its first page unless that is the parameter.
    fn with(&self, key: &str, value: &str) -> String {
        let kept = ["search", "namespace", "state", "policy", "sort", "reverse"].into_iter();
        let kept = kept.filter(|&other| other != key && (other, key) != ("reverse", "sort"));
        parts::search(kept.filter_map(|key| Some((key, self.get(key)?))).chain([(key, value)]))
    }
}

pub async fn page(console: ConsoleState, Query(parameters): Query<BTreeMap<String, String>>) -> Response {
    console.respond(console.fleet.snapshot().await.map(|FleetSnapshot { rows, warnings }| {
        Page::in_tab(
            WORKLOADS,
            warnings,
            if rows.is_empty() { parts::no_workloads() } else { body(&console, &rows, &ListQuery(parameters)) },
        )
    }))
}

fn body(console: &Console, rows: &[FleetRow], query: &ListQuery) -> Markup {
    let filter = query.filter();
    let mut picked = filter.pick(rows, console.prices);
    let is_reversed = query.get("reverse") == Some("true");
    if is_reversed {
        picked.reverse();
    }
    let pages = picked.len().div_ceil(PER_PAGE).max(1);
    let page = query.get("page").and_then(|page| page.parse().ok()).unwrap_or(1).clamp(1, pages);
    let heading = |order: Order, label: &str, is_number: bool| {
        let direction =
            if matches!(order, Order::Name | Order::State) != is_reversed { "ascending" } else { "descending" };
        let link = if filter.sort == order && !is_reversed {
            query.with("reverse", "true")
        } else {
            query.with("sort", order.into())
        };
        html! { th.num[is_number] aria-sort=[(filter.sort == order).then_some(direction)] { a href=(link) { (label) } } }
    };
    let head = html! {
        (heading(Order::Name, "Workload", false))
        (heading(Order::State, "State", false))
        (heading(Order::Replicas, "Replicas", true))
        (heading(Order::Cpu, "CPU requested", true))
        (heading(Order::Memory, "Memory requested", true))
        (heading(Order::Savings, if console.money(Default::default()).is_some() { "Available a month" } else { "Available" }, true))
    };
    let shown =
        html! { @for row in picked.iter().skip((page - 1) * PER_PAGE).take(PER_PAGE) { (table_row(console, row)) } };
    html! {
        h1 { "Workloads" }
        (form(rows, query))
        section.card.flush.stacked {
            @if picked.is_empty() {
                p.quiet { "No workload matches. " a href="/workloads" { "Clear the filters" } }
            } @else {
                (parts::table(head, shown))
            }
        }
        details {
            summary { "What the states mean" }
            ul.lines { @for &phase in Phase::VARIANTS { li { (parts::state(phase)) " " (parts::phase_meaning(phase)) } } }
        }
        nav.pages aria-label="Pages" {
            span.sub { (grouped(picked.len() as u64)) " of " (grouped(rows.len() as u64)) " workloads · page " (page) " of " (pages) }
            @if page > 1 { a.button rel="prev" href=(query.with("page", &(page - 1).to_string())) { "Previous" } }
            @if page < pages { a.button rel="next" href=(query.with("page", &(page + 1).to_string())) { "Next" } }
        }
    }
}

fn form(rows: &[FleetRow], query: &ListQuery) -> Markup {
    let namespaces: BTreeSet<&str> =
        rows.iter().map(|row| row.id.namespace.as_str()).chain(query.get("namespace")).collect();
    let policies: BTreeSet<&str> =
        rows.iter().filter_map(|row| row.policy.as_deref()).chain(query.get("policy")).collect();
    let states = Phase::VARIANTS.iter().map(|&phase| (phase.into(), parts::phase_name(phase)));
    let select = |key: &str, all: &str, options: Vec<(&str, &str)>| {
        html! {
            select name=(key) aria-label=(capitalized(key)) {
                option value="" { (all) }
                @for (value, label) in options { option value=(value) selected[query.get(key) == Some(value)] { (label) } }
            }
        }
    };
    html! {
        form.filters action="/workloads" role="search" {
            input #search type="search" name="search" value=[query.get("search")] placeholder="Search by name, or press /" aria-label="Search";
            (select("namespace", "All namespaces", namespaces.into_iter().map(|name| (name, name)).collect()))
            (select("state", "Any state", states.collect()))
            @if !policies.is_empty() { (select("policy", "Any policy", policies.into_iter().map(|name| (name, name)).collect())) }
            @for key in ["sort", "reverse"] { @if let Some(value) = query.get(key) { input type="hidden" name=(key) value=(value); } }
            button.button { "Filter" }
        }
    }
}

fn table_row(console: &Console, row: &FleetRow) -> Markup {
    let footprint = &row.footprint;
    let is_batch = row.replicas.is_none();
    html! {
        tr {
            td { (parts::link(&row.id)) }
            td {
                (parts::state_of(row))
                span.sub.cause title=(row.reason) {
                    @if let Some((problem, _)) = row.problems.first() { (parts::problem_name(*problem)) }
                    @else { (capitalized(&parts::prose(&row.cause))) }
                }
            }
            td.num data-label="Replicas" { @if let Some(replicas) = row.replicas { (replicas) } @else { "–" } }
            @for resource in Resource::ALL {
                td.num data-label=(parts::title(resource)) {
                    @if is_batch { "–" } @else { (roughly(resource, footprint.requested[resource])) }
                    @if !is_batch && let Some(used) = row.used { span.sub { "uses " (roughly(resource, used[resource])) } }
                }
            }
            td.num data-label="Available" { @if footprint.requested == footprint.attainable { "–" } @else { (console.saving(footprint.available())) } }
        }
    }
}
