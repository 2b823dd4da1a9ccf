//! Loads each workload's history from its UsageHistory, and saves it there hourly and at shutdown.

use std::time::Duration;

use futures::StreamExt;
use jiff::{SignedDuration, Timestamp};
use kube::api::{ListParams, Patch};
use serde::Deserialize;
use tokio::time::{sleep, timeout};
use tracing::warn;

use super::session::{HistoryStore, LeaderSession};
use super::usage_state::UsageState;
use crate::api::sizing::sizing_name;
use crate::api::usage_history::{UsageHistory, UsageHistorySpec, VERSION, restore, store, store_summary};
use crate::api::{TargetRef, owned_by};
use crate::cluster::events::Events;
use crate::cluster::raw::Raw;
use crate::cluster::{CallError, patch_params};
use crate::formats::kubernetes::{Object, parse};
use crate::model::event::Event;
use crate::model::history::Recorder;
use crate::model::reason::Code;
use crate::model::time::{later_by, stored};
use crate::model::workload::{OwnerRef, WorkloadId};

const LOAD_RETRY_INTERVAL: Duration = Duration::from_secs(5);
const SAVE_INTERVAL: SignedDuration = SignedDuration::from_hours(1);
const SAVE_RETRY_INTERVAL: SignedDuration = SignedDuration::from_mins(2);
/// How often to check which saves are due.
const CHECK_INTERVAL: Duration = Duration::from_secs(10);
/// How long the saves at shutdown may take, which must fit within a Pod's 30 seconds of grace.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_CONCURRENT_SAVES: usize = 2;
const MAX_CONCURRENT_SAVES_AT_SHUTDOWN: usize = 16;
const PAGE_SIZE: u32 = 100;

/// The fields that every version of a UsageHistory's spec has.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SpecHeader {
    target_ref: TargetRef,
    #[serde(default)]
    version: i64,
}

/// A stored UsageHistory that could not be used.
struct UnusableHistory {
    namespace: String,
    workload: OwnerRef,
    problem: String,
}

/// Loads every stored history, retrying until the list succeeds. Nothing may be collected before then, or a short
/// history would be saved over a long one.
pub async fn load(session: &LeaderSession<'_>, events: &Events) {
    while let Err(error) = try_load(session, events).await {
        warn!(
            error = error.to_string(),
            "cannot load usage; if the CRD is missing, run: snug crds | kubectl apply --server-side -f -"
        );
        sleep(LOAD_RETRY_INTERVAL).await;
    }
}

async fn try_load(session: &LeaderSession<'_>, events: &Events) -> Result<(), CallError> {
    let api = Raw::api_of::<UsageHistory>(session.client, None);
    let mut unusable = Vec::new();
    let visit = |object: Raw| unusable.extend(load_one(session, &object).err());
    Raw::each(&api, "list UsageHistories", ListParams::default().limit(PAGE_SIZE), visit).await?;
    for UnusableHistory { namespace, workload, problem } in unusable {
        session.metrics.unreadable_objects.count(["UsageHistory"]);
        events.publish(&namespace, &workload, &Event::warning(Code::HistoryCorrupt.because(problem))).await;
    }
    Ok(())
}

/// Creates a workload's state from its UsageHistory. The state starts empty if the stored history is unusable.
fn load_one(session: &LeaderSession<'_>, object: &Raw) -> Result<(), UnusableHistory> {
    let Some((id, workload, version)) = identify(session, object) else { return Ok(()) };
    let name = sizing_name(&id.workload);
    let mut state = UsageState::new(&workload, session.now());
    let result = if version > VERSION {
        state.checkpoint.is_from_later_release = true;
        Err(format!("UsageHistory {name} is of version {version}; it is left as it is, and new usage is not saved"))
    } else {
        restore_into(&mut state, object.json()).map_err(|problem| format!("UsageHistory {name} is rebuilt: {problem}"))
    };
    session.states.lock().insert(id.clone(), state.into());
    result.map_err(|problem| UnusableHistory { namespace: id.namespace, workload, problem })
}

/// Finds the workload that a UsageHistory belongs to, and the version of its encoding. Returns `None` if the object
/// does not have the name that snug would give it, or if its workload is gone or was replaced by another of the same
/// name.
fn identify(session: &LeaderSession<'_>, object: &Raw) -> Option<(WorkloadId, OwnerRef, i64)> {
    let Object { metadata, spec, .. } = parse::<Object<'_, SpecHeader>>(object.json()).ok()?;
    let SpecHeader { target_ref, version } = spec?;
    let id = WorkloadId { namespace: object.key().namespace, workload: (&target_ref).into() };
    let index = session.store.index();
    let indexed = index.workload(&id)?;
    let (workload, expected) = (indexed.object.identity.clone(), indexed.owner_of_records()?);
    if metadata.name.0 != sizing_name(&id.workload) || metadata.controller().is_some_and(|owner| owner != expected) {
        return None;
    }
    Some((id, workload, version))
}

fn restore_into(state: &mut UsageState, json: &str) -> Result<(), String> {
    let spec = parse::<Object<'_, UsageHistorySpec>>(json)?.spec.ok_or("it has no spec")?;
    let history = restore(&spec.containers)?;
    if spec.summary == Some(true) {
        state.restore_summary(history);
    } else {
        state.recorder = Recorder::new(history);
    }
    // Stored times that lie in the future come from a wrong clock, and must not put off reading or saving.
    state.reads.cursor = spec.cursor.filter(|cursor| cursor.until.0 <= state.tracked_since);
    state.checkpoint.next_save = Some(later_by(spec.saved_at.0.min(state.tracked_since), SAVE_INTERVAL));
    Ok(())
}

/// Saves each changed history when it is due.
pub async fn run(session: &LeaderSession<'_>) {
    loop {
        sleep(CHECK_INTERVAL).await;
        let now = session.now();
        save_changed(session, |state| is_due(state, now), MAX_CONCURRENT_SAVES).await;
    }
}

/// Saves every changed history, due or not, for as long as a shutdown allows.
pub async fn save_all(session: &LeaderSession<'_>) {
    if timeout(SHUTDOWN_TIMEOUT, save_changed(session, |_| true, MAX_CONCURRENT_SAVES_AT_SHUTDOWN)).await.is_err() {
        warn!("some usage of the last hour was not saved in time");
    }
}

/// Whether a periodic save is due. Saves wait until the past has been read, and the first also waits for steady usage.
/// Otherwise the stored history would hold very little for an hour.
fn is_due(state: &UsageState, now: Timestamp) -> bool {
    if state.reads.source.is_none() {
        return false;
    }
    match state.checkpoint.next_save {
        // A time that is more than one interval away was set before the clock went back.
        Some(due) => due <= now || due > later_by(now, SAVE_INTERVAL),
        None => state.recorder.history.values().any(|history| history.span.is_some()),
    }
}

async fn save_changed(session: &LeaderSession<'_>, is_wanted: impl Fn(&UsageState) -> bool, concurrency: usize) {
    let needs_save = |state: &UsageState| state.has_something_to_save() && is_wanted(state);
    let ids: Vec<WorkloadId> =
        session.states.lock().iter().filter(|(_, state)| needs_save(state)).map(|(id, _)| id.clone()).collect();
    futures::stream::iter(ids).for_each_concurrent(concurrency, |id| save(session, id)).await;
}

async fn save(session: &LeaderSession<'_>, id: WorkloadId) {
    let now = session.now();
    // The history is copied out, so that no lock is held while it is compressed.
    let copy = session.with_state(&id, |workload, state| {
        let owner = workload.owner_of_records()?;
        Some((owner, state.checkpoint.revision, state.reads.cursor.clone(), state.recorder.history.clone()))
    });
    let Some((owner, revision, cursor, history)) = copy.flatten() else { return };
    let name = sizing_name(&id.workload);
    let is_summary = session.history_store == HistoryStore::Prometheus;
    let spec = UsageHistorySpec {
        target_ref: (&id.workload).into(),
        version: VERSION,
        saved_at: stored(now),
        // With no cursor, the next leader of any release reads the whole past again.
        cursor: if is_summary { None } else { cursor },
        summary: is_summary.then_some(true),
        containers: if is_summary { store_summary(history) } else { store(&history) },
    };
    let mut object = UsageHistory::new(&name, spec);
    object.metadata.owner_references = owned_by(&owner);
    let api = Raw::api_of::<UsageHistory>(session.client, Some(&id.namespace));
    let is_saved = session
        .write("write a UsageHistory", &id, api.patch(&name, &patch_params().force(), &Patch::Apply(object)))
        .await;
    session.metrics.checkpoints.count([if is_saved { "saved" } else { "failed" }]);
    session.with_state(&id, |_, state| {
        if is_saved {
            state.checkpoint.saved_revision = revision;
        }
        state.checkpoint.next_save = Some(later_by(now, if is_saved { SAVE_INTERVAL } else { SAVE_RETRY_INTERVAL }));
    });
}
