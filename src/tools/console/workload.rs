//! The page of a single workload: its charts, and why it is the size that it is.

use crate::tools::views::summary::Reader;
use crate::tools::views::text::capitalized;
use std::collections::BTreeMap;
use std::ops::Range;

use axum::extract::{Path, Query};
use axum::response::Response;
use jiff::Timestamp;
use maud::{Markup, html};

use super::action::Action;
use super::layout::{Page, WORKLOADS};
use super::period::period;
use super::state::{Console, ConsoleState};
use super::workload_path::WorkloadPath;
use super::{chart, parts, reasons};
use crate::api::sizing::SizingStatus;
use crate::model::history::History;
use crate::model::resources::{Field, Resource};
use crate::reconcile::fleet_summary::Phase;
use crate::tools::inspect::pods::list_pods;
use crate::tools::views::explanation::{ContainerStages, Explanation, Setting};
use crate::tools::views::fleet::FleetRow;
use crate::tools::views::pods::PodRow;
use crate::tools::views::text::amount;
use crate::tools::views::timeline::Timeline;

/// The name of each period that a chart can show, and its length in hours.
const RANGES: [(&str, i64); 5] = [("1h", 1), ("6h", 6), ("1d", 24), ("7d", 7 * 24), ("15d", 15 * 24)];
const MAX_PODS: usize = 200;

pub async fn page(
    console: ConsoleState,
    Path(path): Path<WorkloadPath>,
    Query(query): Query<BTreeMap<String, String>>,
) -> Response {
    console.respond(build(&console, path, query.get("range")).await)
}

async fn build(console: &Console, path: WorkloadPath, range: Option<&String>) -> anyhow::Result<Page> {
    let sizing = path.sizing(console).await?;
    let now = Timestamp::now();
    let row = FleetRow::new(&sizing, None, now);
    let status = sizing.status.clone().unwrap_or_default();
    let (pods, history, buttons) = tokio::join!(
        list_pods(&console.inspector, &row.id, &status),
        console.inspector.history(&row.id),
        Action::buttons(console, &row.id, &status),
    );
    let mut warnings = console.fleet.state_warnings().await;
    warnings.extend(history.as_ref().err().map(|error| format!("{error:#}")));
    let (history, saved) = history.ok().flatten().unzip();
    let history = history.unwrap_or_default();
    let explanation = Explanation::new(sizing, &history, Reader::Console, now);

    let began = history
        .values()
        .filter_map(|one| Some(one.span?.from))
        .chain(explanation.history().last().map(|(at, _)| *at))
        .min();
    let age = began.map_or(0, |began| now.duration_since(began).as_hours()).min(7 * 24 - 1);
    let (_, hours) = RANGES.into_iter().find(|&(_, hours)| hours > age).unwrap_or(RANGES[0]);
    let seconds = period("range", range)?.map_or(hours * 3600, |range| range.as_secs());
    let period = now.as_second() - seconds..now.as_second();
    let body = html! {
        (heading(console, &row, &explanation, buttons))
        @for (problem, message) in &row.problems { p.notice.bad { strong { (parts::problem_name(*problem)) } " " (parts::prose(message)) } }
        div.toolbar {
            span.sub {
                @if let Some(saved) = saved { "Usage is of the busiest Pod, up to " (parts::time(saved)) ". snug saves it hourly." }
                @else { "snug has recorded no usage yet. It does within minutes of a Pod's start, and then hourly." }
            }
            nav.segments aria-label="Period" {
                @for (name, hours) in RANGES { a href={ "?range=" (name) } aria-current=[(hours * 3600 == seconds).then_some("true")] { (name) } }
            }
        }
        @for stages in &explanation.containers { (container(stages, &status, &history, &period)) }
        div.grid.two { (reasons::card(&explanation)) (history_card(&explanation)) }
        (pod_list(pods))
        (settings(&explanation.settings))
    };
    let is_live = row.phase == Phase::Changing || status.pods.as_ref().is_some_and(|pods| pods.at_target < pods.total);
    Ok(Page { title: row.id.workload.to_string(), is_live, ..Page::in_tab(WORKLOADS, warnings, body) })
}

fn heading(console: &Console, row: &FleetRow, explanation: &Explanation, buttons: Markup) -> Markup {
    let id = &row.id;
    let footprint = &row.footprint;
    let savings = [
        ("Saved", footprint.saved(), "Against the template's requests"),
        ("Still available", footprint.available(), "What applying the recommendation saves"),
        ("Held", footprint.held, "What a setting or an autoscaler keeps"),
    ];
    let setting = |key| explanation.setting(key).map_or("", |setting| &setting.value);
    html! {
        div.heading {
            div {
                p.sub { a href=(parts::search([("namespace", id.namespace.as_str())])) { (id.namespace) } " · " (id.workload.kind) }
                h1 { (id.workload.name) " " (parts::state_of(row)) }
            }
            (buttons)
        }
        p.card.answer #answer { @for sentence in &explanation.summary { (parts::prose(sentence)) " " } }
        dl.facts.card {
            @if let Some(replicas) = row.replicas { div { dt { "Replicas" } dd { (replicas) } } }
            div { dt { "Method" } dd { (setting("apply.method")) span.sub { "How a new size reaches the Pods" } } }
            div { dt { "Auto-deploy" } dd { (setting("auto-deploy")) span.sub { "Whether snug applies sizes unasked" } } }
            @if let Some(policy) = &row.policy { div { dt { "Policy" } dd { a href={ "/policies#policy-" (policy) } { (policy) } } } }
            @for (label, amounts, meaning) in savings {
                @if row.replicas.is_some() && (label != "Held" || !row.holds.is_empty()) {
                    div {
                        dt { (label) }
                        dd {
                            (parts::both(amounts))
                            @if console.prices.weigh(amounts) > 0.0 && let Some(money) = console.money(amounts) {
                                span.soft { ", or " (money) " a month" }
                            }
                            span.sub { (meaning) }
                        }
                    }
                }
            }
        }
    }
}

fn container(stages: &ContainerStages, status: &SizingStatus, history: &History, period: &Range<i64>) -> Markup {
    let name = &stages.name;
    let blank = Default::default();
    let rows = html! {
        @for (stage, resources) in stages.each() {
            tr { th scope="row" { (capitalized(stage)) span.sub { (stage_meaning(stage)) } } @for field in Field::ALL { td.num { (amount(field, resources[field])) } } }
        }
    };
    html! {
        section.card {
            header { h2 { "Container " code { (name) } } @if let Some(runtime) = &stages.runtime { span.badge { (runtime) } } }
            div.grid.two {
                @for resource in Resource::ALL {
                    (chart::timeline(name, &Timeline::new(status, history.get(name).unwrap_or(&blank), name, resource, period.clone())))
                }
            }
            (parts::table(html! { th { "Stage" } (parts::field_headings()) }, rows))
        }
    }
}

fn stage_meaning(stage: &str) -> &'static str {
    match stage {
        "baseline" => "What the template asks for",
        "recommended" => "What its usage, or your Recommendation, calls for",
        "target" => "What snug has approved, within your bounds",
        "bump-up" => "The least it gets after an OOM kill or CPU pressure",
        "next Pod" => "What a new Pod gets",
        "running Pods" => "What its Pods have now, on average",
        _ => "What it gets while a startup boost lasts",
    }
}

fn history_card(explanation: &Explanation) -> Markup {
    let all = explanation.history();
    html! {
        section.card {
            header { h2 { "History" } }
            @if all.is_empty() { p.quiet { "snug has changed nothing here, and seen no OOM kill." } }
            ol.history tabindex=[(all.len() > 6).then_some(0)] { @for (at, message) in &all { li { (parts::time(*at)) span { (parts::prose(message)) } } } }
        }
    }
}

fn pod_list(pods: anyhow::Result<Vec<PodRow>>) -> Markup {
    let head = html! { th { "Pod" } th { "State" } th { "Ready" } th.num { "Restarts" } th.num { "CPU request" } th.num { "Memory request" } };
    let row = |pod: &PodRow| {
        html! {
            tr {
                td.tight { (pod.name) span.sub { (pod.node.as_deref().unwrap_or("no node yet")) } }
                td { (pod.state.as_deref().unwrap_or("–")) span.sub { (parts::prose(&pod.message)) } }
                td { @if pod.ready { "Yes" } @else { span.badge.attention { "No" } } }
                td.num { (pod.restarts) }
                @for resource in Resource::ALL { td.num { (amount(resource.request(), pod.requests[resource])) } }
            }
        }
    };
    html! {
        section.card #pods {
            header { h2 { "Pods" } }
            @match pods {
                Err(error) => p.quiet { (capitalized(&format!("{error:#}"))) "." },
                Ok(pods) if pods.is_empty() => p.quiet { "It has none now." },
                Ok(pods) => {
                    (parts::table(head, html! { @for pod in pods.iter().take(MAX_PODS) { (row(pod)) } }))
                    @if pods.len() > MAX_PODS { p.quiet { "And " (pods.len() - MAX_PODS) " more." } }
                },
            }
        }
    }
}

fn settings(all: &[Setting]) -> Markup {
    let (defaults, set): (Vec<_>, Vec<_>) = all.iter().partition(|setting| setting.source == "built-in");
    let table = |settings: &[&Setting]| {
        let rows =
            html! { @for one in settings { tr { td { code { (one.key) } } td { (one.value) } td { (one.source) } } } };
        parts::table(html! { th { "Key" } th { "Value" } th { "Set by" } }, rows)
    };
    html! {
        section.card #settings {
            header { h2 { "Settings" } }
            @if set.is_empty() { p.quiet { "Every setting has its default." } } @else { (table(&set)) }
            details { summary { (defaults.len()) " at their defaults" } (table(&defaults)) }
        }
    }
}
