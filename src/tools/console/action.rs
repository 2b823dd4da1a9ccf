//! Apply, pause, resume and restore: first a page of what will happen, and then the request.

use anyhow::Context;
use axum::Form;
use axum::extract::Path;
use axum::response::{IntoResponse, Redirect, Response};
use jiff::Timestamp;
use maud::{Markup, html};
use serde::Deserialize;

use super::errors::no_such_page;
use super::layout::{Page, WORKLOADS};
use super::parts;
use super::state::{Console, ConsoleState};
use super::workload_path::WorkloadPath;
use crate::api::sizing::SizingStatus;
use crate::model::resources::Field;
use crate::model::workload::WorkloadId;
use crate::tools::inspect::requests;
use crate::tools::inspect::snapshot::{self, Snapshot};
use crate::tools::preview;
use crate::tools::requests::{RequestProgress, UserRequest};
use crate::tools::sizing_state::{NoteKind, SizingState};
use crate::tools::views::pods::sentence;
use crate::tools::views::text::transition;

#[derive(Clone, Copy, PartialEq, strum::Display, strum::EnumString, strum::VariantArray)]
#[strum(ascii_case_insensitive)]
pub enum Action {
    Restore,
    Pause,
    Resume,
    Apply,
}

#[derive(Deserialize)]
pub struct ActionPath {
    action: String,
}

#[derive(Deserialize)]
pub struct Confirmation {
    /// The fingerprint of the recommendation that the user saw in the preview.
    seen: u32,
}

impl Action {
    pub fn available_for(status: &SizingStatus) -> impl Iterator<Item = Self> {
        let is_paused = SizingState::from_status(status).is_paused();
        let all = <Self as strum::VariantArray>::VARIANTS.iter().copied();
        all.filter(move |&action| action.request().concerns(status) && !(action == Self::Pause && is_paused))
    }

    pub fn button(self, id: &WorkloadId) -> Markup {
        html! { a.button.primary[matches!(self, Self::Apply | Self::Resume)] href=(self.path(id)) { (self) "…" } }
    }

    fn path(self, id: &WorkloadId) -> String {
        format!("{}/{}", parts::path(id), self.to_string().to_lowercase())
    }

    fn request(self) -> UserRequest {
        match self {
            Self::Apply => requests::apply_now(),
            Self::Pause => UserRequest::Pause,
            Self::Resume => UserRequest::Resume,
            Self::Restore => UserRequest::Restore { replace: false },
        }
    }

    fn meaning(self) -> &'static str {
        match self {
            Self::Apply => {
                "The recommendation becomes the target now, whatever the schedule and the learning period. Bounds, step limits and the guard still hold."
            }
            Self::Pause => {
                "snug stops changing this workload. Running Pods keep their size, and new ones get their template's."
            }
            Self::Resume => "snug takes this workload up again.",
            Self::Restore => "Pods go back to what their template asks for, and the workload is paused.",
        }
    }
}

pub async fn preview(
    console: ConsoleState,
    Path(path): Path<WorkloadPath>,
    Path(action_path): Path<ActionPath>,
) -> Response {
    let shown = async { show(&console, &path.sizing(&console).await?.id(), action_path.action()?).await };
    console.respond(shown.await.map(|(page, _)| page))
}

pub async fn confirm(
    console: ConsoleState,
    Path(path): Path<WorkloadPath>,
    Path(action_path): Path<ActionPath>,
    Form(form): Form<Confirmation>,
) -> Response {
    let outcome = async {
        let id = path.sizing(&console).await?.id();
        let action = action_path.action()?;
        let (mut page, fingerprint) = show(&console, &id, action).await?;
        if action == Action::Apply && form.seen != fingerprint {
            page.warnings.push(
                "The recommendation has changed since you looked, so nothing was applied. This is the new one.".into(),
            );
            return Ok(console.respond(Ok(page)));
        }
        match requests::send_and_await_applier(&console.inspector, &id, &action.request()).await? {
            RequestProgress::Failed(why) => Err(anyhow::anyhow!("snug refused it: {why}")),
            RequestProgress::Unseen => Err(anyhow::anyhow!("it is on record, but snug has not taken it up yet")),
            _ => Ok(Redirect::to(&parts::path(&id)).into_response()),
        }
    };
    outcome.await.unwrap_or_else(|error| console.respond(Err(error)))
}

impl ActionPath {
    fn action(&self) -> anyhow::Result<Action> {
        self.action.parse().map_err(|_| no_such_page())
    }
}

/// Returns the preview page, and a fingerprint of the recommendation that it is based on.
async fn show(console: &Console, id: &WorkloadId, action: Action) -> anyhow::Result<(Page, u32)> {
    let snapshot = Snapshot::take(&console.inspector, Some(&id.namespace), snapshot::is_read_by_applier).await?;
    let warnings = snapshot.warning().into_iter().collect();
    let request = action.request();
    let before = snapshot.index.workload(id).and_then(|workload| workload.status().cloned());
    let after = preview::preview(snapshot.index, id, &request, Timestamp::now());
    let (before, mut after) = before.zip(after).context("the workload cannot be read, or has gone")?;
    if action == Action::Restore {
        // A patched template is restored only after the reconcile that was previewed, so the baseline is filled in
        // here.
        after.next_pod.extend(after.baseline.clone());
    }
    let fingerprint = crc32fast::hash(serde_json::json!(after.recommended).to_string().as_bytes());
    let title = format!("{action} {}?", id.workload.name);
    let body = html! {
        form.card.confirm method="post" action=(action.path(id)) {
            p.sub { (id.namespace) " · " (id.workload.kind) }
            h1 { (title) }
            p { (action.meaning()) }
            input type="hidden" name="seen" value=(fingerprint);
            @let refusal = match request.progress(&after) { RequestProgress::Failed(why) => Some(why), _ => None };
            @if let Some(why) = &refusal { p.notice.bad { strong { "snug would refuse." } " " (why) } } @else { (effects(&before, &after)) }
            div.actions {
                a.button href=(parts::path(id)) { "Cancel" }
                button.button.primary disabled[refusal.is_some()] { (action) }
            }
        }
    };
    Ok((Page { title, ..Page::in_tab(WORKLOADS, warnings, body) }, fingerprint))
}

fn effects(before: &SizingStatus, after: &SizingStatus) -> Markup {
    // Includes the decreases that the guard withholds at first, since the request still leads to them.
    let withheld = after.guard.iter().flat_map(|guard| &guard.soak).flat_map(|soak| &soak.decreases);
    let mut eventual = after.next_pod.clone();
    withheld.for_each(|decrease| {
        eventual.entry(decrease.container.clone()).or_default().copy(decrease.resource, &decrease.to)
    });
    let rows = html! {
        @for (name, then) in &eventual {
            @let now = before.next_pod.get(name).copied().unwrap_or_default();
            tr { th scope="row" { (name) } @for field in Field::ALL { td.num.changed[now[field] != then[field]] { (transition(field, now[field], then[field])) } } }
        }
    };
    let pods = after.pods.clone().unwrap_or_default();
    let (soaking, notes): (Vec<_>, Vec<_>) =
        after.reasons.iter().partition(|note| NoteKind::from_note(note) == NoteKind::Soaking);
    html! {
        h3 { "New Pods" }
        (parts::table(html! { th { "Container" } (parts::field_headings()) }, rows))
        h3 { "Running Pods" }
        ul.lines {
            @if pods.off_target.is_empty() { li { "None changes at once." } }
            @for pod in pods.off_target.iter().take(10) { li { strong { (pod.name) } " " (sentence(&pod.note.to_string(), &pod.next)) } }
            @if pods.off_target.len() > 10 { li { "And " (pods.total.saturating_sub(pods.at_target + 10)) " more." } }
            @if !soaking.is_empty() { li { "One Pod tries the decrease first. The others, and new ones, get it once that has soaked with no harm." } }
        }
        @if !notes.is_empty() { h3 { "Also" } ul.lines { @for note in notes { li { (note) } } } }
    }
}
