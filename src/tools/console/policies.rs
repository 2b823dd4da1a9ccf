//! The AutoscalingPolicies: what each selects, and its next window.

use crate::settings::values;
use crate::tools::views::text::counted;
use axum::response::Response;
use maud::{Markup, html};

use super::layout::{POLICIES, Page};
use super::parts;
use super::state::ConsoleState;
use crate::api::policy::Mode;
use crate::tools::views::policies::{PolicyOutline, WindowOutline};

pub async fn page(console: ConsoleState) -> Response {
    let warnings = console.fleet.state_warnings().await;
    console.respond(console.inspector.policies().await.map_err(Into::into).map(|all| {
        let hint = html! {
            p { "Annotations are enough to size a workload. An AutoscalingPolicy gives many their settings, and says when they may change." }
            pre { "kubectl explain autoscalingpolicy.spec" }
        };
        let body = html! {
            @if all.is_empty() { (parts::empty("No policies", hint)) } @else {
                h1 { "Policies" }
                p.sub.lead { "Where several select a workload, the first here wins." }
                @for (outline, _) in &all { (card(outline, console.inspector.scope.as_deref())) }
            }
        };
        Page::in_tab(POLICIES, warnings, body)
    }))
}

fn card(policy: &PolicyOutline, scope: Option<&str>) -> Markup {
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
                a href=(parts::search([("policy", policy.name.as_str())])) {
                    @match (scope, policy.managed_workload_count) {
                        (Some(namespace), _) => { "Its workloads in " (namespace) },
                        (_, Some(count)) => (counted(count, "workload")),
                        _ => "Its workloads",
                    }
                }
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
