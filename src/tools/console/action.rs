//! Apply, pause, resume and restore: first a page of what will happen, and then the request.

use axum::Form;
use axum::extract::Path;
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use serde::Deserialize;
use std::collections::BTreeSet;

use super::errors::no_such_page;
use super::layout::{Page, WORKLOADS};
use super::parts;
use super::state::{Console, ConsoleState};
use super::workload_path::WorkloadPath;
use crate::api::sizing::SizingStatus;
use crate::model::resources::Field;
use crate::model::workload::WorkloadId;
use crate::tools::inspect::{previews, requests};
use crate::tools::requests::{RequestProgress, UserRequest};
use crate::tools::sizing_state::{ApprovalState, SizingState};
use crate::tools::views::preview::{ContainerChange, Preview};
use crate::tools::views::text::{capitalized, transition};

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
    /// The fingerprint of the preview that the user saw.
    seen: u32,
}

impl Action {
    fn available_for(status: &SizingStatus) -> impl Iterator<Item = Self> {
        let state = SizingState::from_status(status);
        let ruled_out = match state.approval {
            Some(ApprovalState::Excluded) => Some(Self::Apply),
            _ => state.is_paused().then_some(Self::Pause),
        };
        let all = <Self as strum::VariantArray>::VARIANTS.iter().copied();
        all.filter(move |&action| action.request().concerns(status) && Some(action) != ruled_out)
    }

    /// Draws a button for each action that fits the workload. One that the user may not take is disabled, and says why.
    pub async fn buttons(console: &Console, id: &WorkloadId, status: &SizingStatus) -> Markup {
        let checks = Self::available_for(status).map(async |action| {
            (action, requests::lacking_permission(&console.inspector.client, id, &action.request()).await)
        });
        let all = futures::future::join_all(checks).await;
        let lacks: BTreeSet<&String> = all.iter().filter_map(|(_, lack)| lack.as_ref()).collect();
        html! {
            div {
                div.actions {
                    @for (action, lack) in &all {
                        @if lack.is_some() { button.button disabled { (action) "…" } }
                        @else { a.button.primary[matches!(action, Self::Apply | Self::Resume)] href=(action.path(id)) { (action) "…" } }
                    }
                }
                @for lack in lacks { span.sub { (capitalized(lack)) "." } }
            }
        }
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
        // A pause changes no Pod, and may be wanted in a hurry.
        if action != Action::Pause && form.seen != fingerprint {
            page.warnings
                .push("The result has changed since you looked, so nothing was done. This is the new one.".into());
            return Ok(console.respond(Ok(page)));
        }
        let progress = if console.fleet.applier_warning().await.is_some() {
            requests::send(&console.inspector.client, &id, &action.request()).await?;
            RequestProgress::Unseen
        } else {
            requests::send_and_await_applier(&console.inspector, &id, &action.request()).await?
        };
        match progress {
            RequestProgress::Failed(why) => Err(anyhow::anyhow!("snug refused it: {why}")),
            RequestProgress::Unseen => {
                let hint = html! {
                    p { "Nothing has taken it up yet. snug carries it out when it runs again." }
                    a href=(parts::path(&id)) { "Back to " (id.workload.name) }
                };
                Ok(console.respond(Ok(Page { body: parts::empty("Your request is on record", hint), ..page })))
            }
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

/// Returns the preview page, and a fingerprint of what it shows.
async fn show(console: &Console, id: &WorkloadId, action: Action) -> anyhow::Result<(Page, u32)> {
    let (inspector, request) = (&console.inspector, action.request());
    let (previews, lack, warnings) = tokio::join!(
        previews::list(inspector, Some(&id.namespace), std::slice::from_ref(id), &request),
        requests::lacking_permission(&inspector.client, id, &request),
        console.fleet.state_warnings(),
    );
    let preview = previews?.pop().ok_or_else(no_such_page)?;
    let fingerprint = preview.fingerprint();
    let title = format!("{action} {}?", id.workload.name);
    let body = html! {
        form.card.confirm method="post" action=(action.path(id)) {
            p.sub { (id.namespace) " · " (id.workload.kind) }
            h1 { (title) }
            p { (request.meaning()) }
            input type="hidden" name="seen" value=(fingerprint);
            @if let Some(why) = &preview.refusal { p.notice.bad { strong { "snug would refuse." } " " (parts::prose(why)) } } @else { (effects(&preview)) }
            @if let Some(lack) = &lack { p.notice.warn { (capitalized(lack)) ", so you can only look." } }
            div.actions {
                a.button href=(parts::path(id)) { "Cancel" }
                button.button.primary disabled[preview.refusal.is_some() || lack.is_some()] { (action) }
            }
        }
    };
    Ok((Page { title, ..Page::in_tab(WORKLOADS, warnings, body) }, fingerprint))
}

fn effects(preview: &Preview) -> Markup {
    let rows = html! {
        @for ContainerChange { name, before, after } in &preview.containers {
            tr { th scope="row" { (name) } @for field in Field::ALL { td.num.changed[before[field] != after[field]] { (transition(field, before[field], after[field])) } } }
        }
    };
    let list = |lines: &[String]| html! { ul.lines { @for line in lines { li { (parts::prose(line)) } } } };
    html! {
        @for warning in &preview.warnings { p.notice.warn { (capitalized(warning)) "." } }
        h3 { "New Pods" }
        (parts::table(html! { th { "Container" } (parts::field_headings()) }, rows))
        h3 { "Running Pods" }
        (list(&preview.running_pods))
        @if !preview.notes.is_empty() { h3 { "Also" } (list(&preview.notes)) }
    }
}
