//! The AutoscalingPolicies: what each selects, and its next window.

use std::collections::BTreeMap;

use axum::response::Response;
use maud::{Markup, html};

use super::layout::{POLICIES, Page};
use super::parts;
use super::state::ConsoleState;
use crate::api::policy::Mode;
use crate::settings::values;
use crate::tools::inspect::fleet::FleetSnapshot;
use crate::tools::views::policies::{PolicyOutline, WindowOutline};
use crate::tools::views::text::counted;

pub async fn page(console: ConsoleState) -> Response {
    let page = async {
        let FleetSnapshot { rows, warnings } = console.fleet.snapshot().await.unwrap_or_else(|error| FleetSnapshot {
            rows: Vec::new(),
            warnings: vec![format!("Workloads cannot be counted: {error:#}")],
        });
        let mut counts = BTreeMap::<&str, usize>::new();
        rows.iter().filter_map(|row| row.policy.as_deref()).for_each(|name| *counts.entry(name).or_default() += 1);
        let link = |name: &str| link_to_workloads(name, counts.get(name).copied(), console.inspector.scope.as_deref());
        let body = match console.inspector.policies().await {
            Err(error) if error.is_forbidden() => html! {
                h1 { "Policies" }
                p.sub.lead { "You may not read the policies themselves. A workload's page lists the settings that its policy gives it." }
                @if counts.is_empty() { p.quiet { "No policy selects your workloads." } }
                @for name in counts.keys() { section.card.policy id={ "policy-" (name) } { header { h2 { (name) } (link(name)) } } }
            },
            Ok(all) if all.is_empty() => parts::empty(
                "No policies",
                html! {
                    p { "Annotations are enough to size a workload. An AutoscalingPolicy gives many their settings, and says when they may change." }
                    pre { "kubectl explain autoscalingpolicy.spec" }
                },
            ),
            all => html! {
                h1 { "Policies" }
                p.sub.lead { "Where several select a workload, the first here wins." }
                @for (outline, _) in &all? { (card(outline, link(&outline.name))) }
            },
        };
        Ok(Page::in_tab(POLICIES, warnings, body))
    };
    console.respond(page.await)
}

fn link_to_workloads(policy: &str, count: Option<usize>, scope: Option<&str>) -> Markup {
    let place = scope.map(|namespace| format!(" in {namespace}")).unwrap_or_default();
    match count {
        Some(count) => html! { a href=(parts::search([("policy", policy)])) { (counted(count, "workload")) (place) } },
        None => html! { span.soft { "No workloads" (place) } },
    }
}

fn card(policy: &PolicyOutline, workloads: Markup) -> Markup {
    let rules = html! {
        @for rule in policy.spec.update_schedule.iter().flatten() {
            tr {
                td { (rule.name.0) }
                td { (rule.mode) @if rule.increases_only.as_ref().is_some_and(|only| values::switch(&only.0) == Ok(true)) { ", increases only" } }
                td {
                    @if let Some((schedule, duration)) = rule.schedule.as_ref().zip(rule.duration.as_ref()).filter(|(schedule, _)| !schedule.is_empty()) {
                        code { (schedule) } " for " (duration)
                    } @else { "Always" }
                }
            }
        }
    };
    html! {
        section.card.policy id={ "policy-" (policy.name) } {
            header {
                h2 { (policy.name) " " span.badge { "Priority " (policy.priority) } }
                (workloads)
            }
            @for problem in &policy.problems { p.notice.bad { strong { "Invalid" } " " (problem) } }
            dl.facts {
                div {
                    dt { "Selects" }
                    @if policy.selects.is_empty() { dd { "Nothing" } }
                    @for selection in &policy.selects { dd { (selection) } }
                }
                div { dt { "Now" } dd { (window(&policy.now)) } }
                div { dt { "Next window" } dd { @if let Some(next) = &policy.next { (window(next)) } @else { "It stays as it is" } } }
            }
            @if !rules.0.is_empty() { (parts::table(html! { th { "Rule" } th { "Mode" } th { "Active" } }, rules)) }
        }
    }
}

fn window(WindowOutline { mode, increases_only, from, until }: &WindowOutline) -> Markup {
    html! {
        span.badge.sized[*mode != Mode::Off] { (mode) @if *increases_only { ", increases only" } }
        @if let Some(from) = from { " from " (parts::time(*from)) }
        @if let Some(until) = until { " until " (parts::time(*until)) }
    }
}
