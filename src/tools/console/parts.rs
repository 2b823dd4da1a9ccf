//! The pieces that several pages share.

use jiff::Timestamp;
use maud::{Markup, html};

use crate::model::resources::{ByResource, Resource};
use crate::model::workload::WorkloadId;
use crate::reconcile::fleet_summary::{Phase, Problem};
use crate::tools::sizing_state::Exclusion;
use crate::tools::views::fleet::FleetRow;
use crate::tools::views::text::{self, capitalized};

pub fn path(WorkloadId { namespace, workload }: &WorkloadId) -> String {
    let encoded = |part: &str| percent_encoding::utf8_percent_encode(part, UNSAFE_IN_A_SEGMENT).to_string();
    format!("/workloads/{}/{}/{}", encoded(namespace), encoded(&workload.kind.lowercase()), encoded(&workload.name))
}

const UNSAFE_IN_A_SEGMENT: &percent_encoding::AsciiSet = &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'.');

/// Builds the URL of the list of workloads, with these filters.
pub fn search<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    format!("/workloads?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish())
}

pub fn link(id: &WorkloadId) -> Markup {
    html! { a.name href=(path(id)) { (id.workload.name) } span.sub { (id.namespace) " · " (id.workload.kind) } }
}

pub fn phase_name(phase: Phase) -> &'static str {
    match phase {
        Phase::Attention => "Needs attention",
        Phase::Recommended => "Not applied",
        Phase::Changing => "Changing",
        Phase::Learning => "Learning",
        Phase::Paused => "Paused",
        Phase::Sized => "Sized",
    }
}

pub fn phase_meaning(phase: Phase) -> &'static str {
    match phase {
        Phase::Attention => "Something is wrong that a person should look at.",
        Phase::Recommended => "snug has a size for it, and has not given that to any Pod.",
        Phase::Changing => "Its Pods are on their way to a new size.",
        Phase::Learning => "snug has too little of its usage to recommend a size.",
        Phase::Paused => "snug changes nothing: it is paused, snug is off, or its namespace has not opted in.",
        Phase::Sized => "Every Pod has the size that snug chose.",
    }
}

pub fn state(phase: Phase) -> Markup {
    html! { span class={ "badge " (<&str>::from(phase)) } title=(phase_meaning(phase)) { (phase_name(phase)) } }
}

/// Draws a workload's phase. A workload says "Paused" only if Resume would take it up again.
pub fn state_of(row: &FleetRow) -> Markup {
    let (name, meaning) = match (row.phase, row.exclusion) {
        (Phase::Paused, Some(Exclusion::NotOptedIn)) => {
            ("Not opted in", "Its namespace lacks the label snug.dev/enabled=true.")
        }
        (Phase::Paused, Some(Exclusion::SwitchedOff)) => {
            ("snug is off", "snug changes nothing in this cluster until you run snug on.")
        }
        (phase, _) => return state(phase),
    };
    html! { span.badge.paused title=(meaning) { (name) } }
}

pub fn problem_name(problem: Problem) -> &'static str {
    match problem {
        Problem::BreakerOpen => "Replacements stopped",
        Problem::BumpUpAtCeiling => "Raised to its ceiling",
        Problem::OomKilled => "OOM kill",
        Problem::Invalid => "Invalid setting",
        Problem::Reverted => "Decrease reverted",
        Problem::Stuck => "Pods are held",
        Problem::Conflict => "Another autoscaler",
        Problem::StaleUsage => "No fresh usage",
    }
}

pub fn title(resource: Resource) -> &'static str {
    if resource == Resource::Cpu { "CPU" } else { "Memory" }
}

/// Formats a saving, such as `2 cores · 1.5 GiB`. What is negative is said to be more.
pub fn both(amounts: ByResource<f64>) -> String {
    let [less, more] = [amounts, amounts * -1.0].map(|amounts| text::both(amounts.at_least_zero(), " · "));
    capitalized(&match (less.as_str(), more.as_str()) {
        (_, "nothing") => less,
        ("nothing", _) => format!("none; it takes {more} more"),
        _ => format!("{less}; it takes {more} more"),
    })
}

pub fn time(at: Timestamp) -> Markup {
    let is_this_year = at.strftime("%Y").to_string() == Timestamp::now().strftime("%Y").to_string();
    html! { time datetime=(at) { (text::time(at)) @if !is_this_year { (at.strftime(", %Y")) } } }
}

/// Fits a stored message to the console, which shows times as people write them and has buttons for commands.
pub fn prose(message: &str) -> String {
    let buttons = ["apply", "resume"].into_iter().fold(message.to_owned(), |message, verb| {
        let button = capitalized(verb);
        message
            .replace(&format!("run snug {verb}"), &format!("choose {button}"))
            .replace(&format!("snug {verb}"), &button)
    });
    text::with_times(&buttons, text::time)
}

pub fn empty(title: &str, hint: Markup) -> Markup {
    html! { section.card.empty { h1 { (title) } (hint) } }
}

pub fn no_workloads() -> Markup {
    let hint = html! {
        p { "snug sizes the workloads of namespaces that opt in. They appear here within seconds." }
        pre { "kubectl label namespace NAME snug.dev/enabled=true" }
        p { "If one has opted in already, " code { "snug doctor" } " says what is wrong." }
    };
    empty("No workloads yet", hint)
}

/// Wraps a table so that it scrolls by itself on a narrow screen.
pub fn table(head: Markup, rows: Markup) -> Markup {
    html! { div.scroll tabindex="0" { table { thead { tr { (head) } } tbody { (rows) } } } }
}

pub fn field_headings() -> Markup {
    html! { @for label in ["CPU request", "Memory request", "CPU limit", "Memory limit"] { th.num { (label) } } }
}
