//! The card that says why a workload has its size.

use maud::{Markup, html};

use super::parts;
use crate::api::sizing::{
    BOOST_READY, BREAKER_OPEN, HEAP_BASELINE_READY, KNATIVE_VALID, READY, RECOMMENDATION_READY, RECOMMENDER_READY,
    RUNTIME_DETECTED, SCALE_POINT_PRESERVED, SETTINGS_VALID, TARGET_APPROVED,
};
use crate::tools::views::explanation::{Explanation, Section};

fn lines_under((title, lines): &Section) -> Markup {
    html! { @if !lines.is_empty() { h3 { (parts::prose(title)) } ul.lines { @for line in lines { li { (parts::prose(line)) } } } } }
}

fn condition_name(kind: &str) -> &str {
    match kind {
        RECOMMENDER_READY => "Usage is measured",
        RECOMMENDATION_READY => "It has a recommendation",
        TARGET_APPROVED => "A size is approved",
        READY => "Its Pods have that size",
        SETTINGS_VALID => "Its settings are valid",
        BREAKER_OPEN => "Replacements are stopped",
        BOOST_READY => "It has a startup boost",
        SCALE_POINT_PRESERVED => "Its HPA scales as before",
        KNATIVE_VALID => "Its Knative settings are valid",
        RUNTIME_DETECTED => "Its runtime is known",
        HEAP_BASELINE_READY => "Its original heap is known",
        other => other,
    }
}

pub fn card(explanation: &Explanation) -> Markup {
    let workings = html! { @for section in explanation.derivation() { (lines_under(&section)) } };
    html! {
        section.card {
            header { h2 { "Why this size" } }
            @for section in explanation.adjustments() { (lines_under(&section)) }
            h3 { "Checks" }
            ul.conditions {
                @for state in &explanation.conditions {
                    li {
                        span.mark.yes[state.status == "True"] role="img" aria-label=(state.status) { @if state.status == "True" { "✓" } @else { "–" } }
                        div { strong title=(state.r#type) { (condition_name(&state.r#type)) } " " span.soft { @if state.status == "True" { (parts::prose(&state.note.message)) } @else { (parts::prose(&state.note.to_string())) } } }
                    }
                }
            }
            @if !workings.0.is_empty() { details { summary { "How the recommendation came about" } (workings) } }
        }
    }
}
