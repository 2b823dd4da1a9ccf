//! Brings each book up to date from Prometheus: its whole past at first sight, and after that only what is new.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::StreamExt;
use jiff::{SignedDuration, Timestamp};
use tokio::time::sleep;
use tracing::warn;

use super::Shift;
use super::state::Book;
use crate::api::metric_profile::DEFAULT_PROFILE;
use crate::api::usage_history::Cursor;
use crate::formats::promql::Profile;
use crate::index::Index;
use crate::model::reason::Code;
use crate::model::time::{earlier_by, stored};
use crate::model::workload::{WorkloadId, WorkloadRef};
use crate::recommend::sampling::Owners;
use crate::usage::prometheus::{Pace, Prometheus};

const SOURCE: &str = "Prometheus";
const AT_ONCE: usize = 4;
const REST: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_secs(10);
/// Workloads that are further behind are read apart, so that their neighbours' past is not read again.
const NEARLY_CURRENT: SignedDuration = SignedDuration::from_hours(2);
/// How late a sample may reach the server and still be read.
const LATEST: SignedDuration = SignedDuration::from_hours(1);

/// Workloads of one namespace that one series of queries serves.
struct Batch {
    namespace: String,
    profile: Profile,
    source: String,
    is_current: bool,
    pace: Pace,
    members: BTreeMap<WorkloadRef, Option<Timestamp>>,
}

/// The next read for one workload.
struct Due {
    from: Option<Timestamp>,
    pace: Pace,
    is_current: bool,
}

impl Book {
    fn due(&self, source: &str, has_pods: bool, now: Timestamp) -> Option<Due> {
        let cursor = self.cursor.as_ref().filter(|cursor| cursor.source == source).map(|cursor| cursor.until.0);
        let newest = self.recorder.history.values().filter_map(|history| history.span).map(|span| span.until).max();
        let pace = if newest.is_none() && has_pods { Pace::Eager } else { Pace::Settled };
        let behind = cursor.map_or(SignedDuration::MAX, |cursor| pace.horizon(now).duration_since(cursor));
        let awaited = newest.filter(|_| has_pods);
        let from =
            cursor.map(|cursor| awaited.map_or(cursor, |newest| newest.clamp(earlier_by(cursor, LATEST), cursor)));
        behind.is_positive().then_some(Due { from, pace, is_current: behind < NEARLY_CURRENT })
    }
}

impl Shift<'_> {
    pub async fn backfill(&self, prometheus: &Prometheus) {
        tokio::join!(self.keep_reading(prometheus, true), self.keep_reading(prometheus, false));
    }

    /// The present and the past have a loop each, so that a long read of one holds up none of the other.
    async fn keep_reading(&self, prometheus: &Prometheus, is_current: bool) {
        let mut logged = None;
        loop {
            let reads =
                futures::stream::iter(self.batches(prometheus, is_current)).map(|batch| self.read(prometheus, batch));
            let outcomes: Vec<_> = reads.buffer_unordered(AT_ONCE).collect().await;
            let error = outcomes.into_iter().find_map(Result::err);
            if let Some(error) = error.as_ref().filter(|_| error != logged) {
                warn!(error, "usage is unknown");
            }
            sleep(if error.is_some() { RETRY } else { REST }).await;
            logged = error;
        }
    }

    fn batches(&self, prometheus: &Prometheus, is_current: bool) -> Vec<Batch> {
        let (mut batches, now) = (BTreeMap::<_, Batch>::new(), Timestamp::now());
        let mut sources: BTreeMap<String, String> = BTreeMap::new();
        self.each_book(|workload, book| {
            // A workload whose policy is missing waits, since that policy may name a profile.
            let Some(Ok(recipe)) =
                book.last.as_ref().filter(|_| !book.is_being_read).map(|last| &last.inputs.assignment.steady)
            else {
                return;
            };
            let name = recipe.metric_profile.as_deref().unwrap_or(DEFAULT_PROFILE).to_owned();
            let profile = match workload.metric_profile(&name) {
                Ok(profile) => profile,
                Err(reason) => return book.report(SOURCE, Some(reason)),
            };
            let source = sources.entry(name.clone()).or_insert_with(|| prometheus.fingerprint(profile));
            let Some(due) = book.due(source, !workload.pods().is_empty(), now) else {
                return book.report(SOURCE, None);
            };
            if due.is_current != is_current {
                return;
            }
            let (namespace, Due { from, pace, .. }) = (workload.namespace_name().to_owned(), due);
            book.is_being_read = true;
            let new = || Batch {
                namespace: namespace.clone(),
                profile: profile.clone(),
                source: source.clone(),
                is_current,
                pace,
                members: BTreeMap::new(),
            };
            batches
                .entry((namespace.clone(), name, pace))
                .or_insert_with(new)
                .members
                .insert(book.workload.reference.clone(), from);
        });
        batches.into_values().collect()
    }

    async fn read(&self, prometheus: &Prometheus, batch: Batch) -> Result<(), String> {
        let id = |workload: &WorkloadRef| WorkloadId { namespace: batch.namespace.clone(), workload: workload.clone() };
        let owners_in = |index: &Index| Some(Owners::new(index, index.namespace(&batch.namespace)?));
        let Some(mut owners) = owners_in(&self.recommender.store.index()) else { return Ok(()) };
        let names: Vec<String> = batch.members.keys().map(|workload| workload.name.clone()).collect();
        let from = batch.members.values().min().copied().flatten();
        let mut pages = prometheus.pages(&batch.profile, &batch.namespace, &names, from, batch.pace);
        let outcome = loop {
            let (samples, until) = match pages.next().await {
                Ok(Some(page)) => page,
                end => break end.map(drop),
            };
            let mut sorted = owners.sort(samples);
            for (workload, &from) in batch.members.iter().filter(|(_, from)| **from < Some(until)) {
                self.with_book(&id(workload), |_, book| {
                    if book.cursor.as_ref().is_none_or(|cursor| cursor.source != batch.source) {
                        book.recorder.start_over();
                    }
                    book.record(sorted.remove(workload).into_iter().flatten().filter(|sample| Some(sample.end) > from));
                    book.cursor = Some(Cursor { source: batch.source.clone(), until: stored(until) });
                    // Half of a history would give a recommendation for the past.
                    book.source = book.source.filter(|_| batch.is_current || book.failure().is_some());
                });
            }
        };
        self.recommender.metrics.source_reads.count(["prometheus", if outcome.is_ok() { "read" } else { "failed" }]);
        for workload in batch.members.keys() {
            self.with_book(&id(workload), |_, book| {
                book.is_being_read = false;
                book.report(SOURCE, outcome.clone().err().map(|error| Code::SourceFailed.because(error)));
                if !batch.is_current {
                    book.look_again();
                }
            });
        }
        outcome
    }
}
