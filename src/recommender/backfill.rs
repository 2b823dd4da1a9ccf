//! Brings each workload's history up to date from Prometheus: first its whole past, and after that only what is new.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::StreamExt;
use jiff::{SignedDuration, Timestamp};
use tokio::time::sleep;
use tracing::warn;

use super::session::LeaderSession;
use super::usage_state::UsageState;
use crate::api::metric_profile::DEFAULT_PROFILE;
use crate::api::usage_history::Cursor;
use crate::formats::promql::Profile;
use crate::index::Index;
use crate::model::history::Sample;
use crate::model::reason::Code;
use crate::model::time::{earlier_by, stored};
use crate::model::workload::{WorkloadId, WorkloadKind, WorkloadRef};
use crate::recommend::owners::Owners;
use crate::usage::prometheus::{Pace, Prometheus};

const SOURCE: &str = "Prometheus";
const MAX_CONCURRENT_READS: usize = 4;
/// Pages of the past are full, and so are what takes memory.
const MAX_CONCURRENT_READS_OF_THE_PAST: usize = 2;
/// The pause after a round in which a read failed.
const RETRY_INTERVAL: Duration = Duration::from_secs(10);
/// A workload that is this far behind is read apart from the rest, so that the past of the rest is not read again.
const MAX_PRESENT_LAG: SignedDuration = SignedDuration::from_hours(2);
/// How late a sample may reach the server and still be read.
const MAX_SAMPLE_DELAY: SignedDuration = SignedDuration::from_hours(1);

/// Which of the two loops reads a workload. There are two so that a long read of the past does not hold up the present.
#[derive(Clone, Copy, PartialEq)]
enum Period {
    Present,
    Past,
}

/// Workloads of one namespace that one series of queries serves.
struct Batch {
    namespace: String,
    profile: Profile,
    /// Identifies the server and the queries. A cursor with another fingerprint does not count.
    fingerprint: String,
    period: Period,
    pace: Pace,
    /// The time from which each workload is read. `None` means its whole past, and so is earlier than any time.
    starts: BTreeMap<WorkloadRef, Option<Timestamp>>,
}

/// The read that one workload needs next.
struct DueRead {
    /// The time to read from, or `None` for the whole past.
    start: Option<Timestamp>,
    pace: Pace,
    period: Period,
}

pub async fn run(session: &LeaderSession<'_>, prometheus: &Prometheus) {
    tokio::join!(keep_reading(session, prometheus, Period::Present), keep_reading(session, prometheus, Period::Past));
}

async fn keep_reading(session: &LeaderSession<'_>, prometheus: &Prometheus, period: Period) {
    let mut last_error = None;
    loop {
        let batches = futures::stream::iter(claim_batches(session, prometheus, period));
        let reads = batches.map(|batch| read(session, prometheus, batch));
        let at_once = if period == Period::Past { MAX_CONCURRENT_READS_OF_THE_PAST } else { MAX_CONCURRENT_READS };
        let results: Vec<_> = reads.buffer_unordered(at_once).collect().await;
        let error = results.into_iter().find_map(Result::err);
        if error != last_error
            && let Some(error) = &error
        {
            warn!(error, "usage is unknown");
        }
        sleep(if error.is_some() { RETRY_INTERVAL } else { session.round_interval() }).await;
        last_error = error;
    }
}

/// Groups the workloads whose reads are due in this period, and marks each as being read so that the other loop skips
/// it.
fn claim_batches(session: &LeaderSession<'_>, prometheus: &Prometheus, period: Period) -> Vec<Batch> {
    let now = session.now();
    let mut batches = BTreeMap::<_, Batch>::new();
    let mut fingerprints = BTreeMap::<String, String>::new();
    session.for_each_state(|workload, state| {
        if state.reads.is_in_progress {
            return;
        }
        // A workload whose policy is missing waits, since that policy may name a profile.
        let Some(policy) = state.policy() else { return };
        let profile_name = policy.metric_profile.as_deref().unwrap_or(DEFAULT_PROFILE).to_owned();
        let profile = match workload.metric_profile(&profile_name) {
            Ok(profile) => profile,
            Err(reason) => return state.finish_read(SOURCE, Err(reason)),
        };
        let fingerprint = fingerprints.entry(profile_name.clone()).or_insert_with(|| prometheus.fingerprint(profile));
        // Injected sidecars were left out of what has been read without them.
        let has_injected = workload.status().is_some_and(|status| !status.injected.is_empty());
        let fingerprint = &format!("{fingerprint}{}", if has_injected { "+injected" } else { "" });
        let Some(due) = due_read(state, fingerprint, !workload.measured_pods().is_empty(), now) else {
            return state.finish_read(SOURCE, Ok(()));
        };
        if due.period != period {
            return;
        }
        state.reads.is_in_progress = true;
        let namespace = workload.namespace_name();
        let batch =
            batches.entry((namespace.to_owned(), profile_name, has_injected, due.pace)).or_insert_with(|| Batch {
                namespace: namespace.to_owned(),
                profile: profile.clone(),
                fingerprint: fingerprint.clone(),
                period,
                pace: due.pace,
                starts: BTreeMap::new(),
            });
        batch.starts.insert(state.workload.reference.clone(), due.start);
    });
    batches.into_values().collect()
}

/// Returns the read that a workload needs, or `None` if it is up to date.
fn due_read(state: &UsageState, fingerprint: &str, has_pods: bool, now: Timestamp) -> Option<DueRead> {
    let spans = state.history().values().filter_map(|history| history.span);
    let newest_sample = spans.map(|span| span.until).max();
    let pace = if newest_sample.is_none() && has_pods { Pace::Eager } else { Pace::Settled };
    let Some(cursor) = state.reads.cursor.as_ref().filter(|cursor| cursor.source == fingerprint) else {
        return Some(DueRead { start: None, pace, period: Period::Past });
    };
    let read_until = cursor.until.0;
    let lag = pace.horizon(now).duration_since(read_until);
    if !lag.is_positive() {
        return None;
    }
    let start = match newest_sample {
        // Running Pods have usage, so the time since their newest sample is read again in case samples arrive late.
        Some(newest) if has_pods => newest.clamp(earlier_by(read_until, MAX_SAMPLE_DELAY), read_until),
        _ => read_until,
    };
    let period = if lag < MAX_PRESENT_LAG { Period::Present } else { Period::Past };
    Some(DueRead { start: Some(start), pace, period })
}

async fn read(session: &LeaderSession<'_>, prometheus: &Prometheus, batch: Batch) -> Result<(), String> {
    let id = |workload: &WorkloadRef| WorkloadId { namespace: batch.namespace.clone(), workload: workload.clone() };
    let owners_in = |index: &Index| Some(Owners::new(index, index.namespace(&batch.namespace)?, session.now()));
    let Some(mut owners) = owners_in(&session.store.index()) else { return Ok(()) };
    // A group's Pods can have any names.
    let name = |workload: &WorkloadRef| (workload.kind != WorkloadKind::Group).then(|| workload.whole().name);
    let names: Vec<String> = batch.starts.keys().map(name).collect::<Option<_>>().unwrap_or_default();
    let labels = if batch.starts.keys().any(WorkloadRef::is_derived) { owners.wanted_labels() } else { Vec::new() };
    // `None` sorts first, so one workload that needs its whole past makes the batch read all of it.
    let earliest_start = batch.starts.values().min().copied().flatten();
    let mut pages = prometheus.pages(&batch.profile, &batch.namespace, &names, earliest_start, batch.pace);
    let result = loop {
        let (samples, until) = match pages.next().await {
            Ok(Some(page)) => page,
            Ok(None) => break Ok(()),
            Err(error) => break Err(error),
        };
        match pages.describe_pods(&labels).await {
            Ok(described) => owners.learn(&described),
            Err(error) => break Err(error),
        }
        let mut by_workload = owners.sort(samples);
        for (workload, start) in &batch.starts {
            let is_wanted = |time: Timestamp| start.is_none_or(|start| start < time);
            if is_wanted(until) {
                let samples = by_workload.remove(workload).into_iter().flatten().filter(|sample| is_wanted(sample.end));
                session.with_state(&id(workload), |_, state| {
                    record_page(state, &batch, samples, until);
                    state.end_runs(|pod, last_sample| owners.has_ended(pod, last_sample, until));
                });
            }
        }
    };
    if result.is_ok() && earliest_start.is_none() {
        let warnings = prometheus.missing_series(&batch.profile, &batch.namespace).await;
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    }
    session.metrics.source_reads.count(["prometheus", if result.is_ok() { "read" } else { "failed" }]);
    for workload in batch.starts.keys() {
        session.with_state(&id(workload), |_, state| {
            state.reads.is_in_progress = false;
            state.finish_read(SOURCE, result.clone().map_err(|error| Code::SourceFailed.because(error)));
            if batch.period == Period::Past {
                state.request_evaluation();
            }
        });
    }
    result
}

fn record_page(state: &mut UsageState, batch: &Batch, samples: impl Iterator<Item = Sample>, until: Timestamp) {
    if state.reads.cursor.as_ref().is_none_or(|cursor| cursor.source != batch.fingerprint) {
        state.recorder.start_over();
    }
    state.record(samples);
    state.reads.cursor = Some(Cursor { source: batch.fingerprint.clone(), until: stored(until) });
    // Evaluations wait until the whole past is read, because half of a history would give a recommendation for the
    // past.
    if batch.period == Period::Past && state.reads.failure().is_none() {
        state.reads.source = None;
    }
}
