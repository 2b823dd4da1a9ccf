//! Polls for what is true now: containers' usage, nodes' pressure, and a Kruize server's recommendations.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::sleep;

use super::state::Book;
use super::{Answers, Shift};
use crate::index::IndexedWorkload;
use crate::model::reason::Code;
use crate::model::usage::Pressure;
use crate::model::workload::WorkloadId;
use crate::recommend::sampling::{for_kind, sample};
use crate::settings::recommendation_policy::RecommendationMethod;
use crate::usage::embedded::Sweep;
use crate::usage::kruize;
use crate::usage::kubelets::SWEEP_EVERY;

const IDLE: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_secs(15);

impl Shift<'_> {
    pub async fn collect(&self) {
        let recommender = self.recommender;
        loop {
            if self.measured().is_empty() {
                sleep(IDLE).await;
                continue;
            }
            let addresses = recommender.store.index().watched_kubelets();
            let take = async {
                let sweep = Sweep::take(&recommender.client, &recommender.kubelets, addresses).await;
                self.each_book(|index, book| book.take(index, &sweep));
            };
            tokio::join!(take, sleep(SWEEP_EVERY));
        }
    }

    /// What no source of usage reports: nodes' pressure, and the sizes in force.
    pub async fn note_circumstances(&self) {
        loop {
            self.each_book(|workload, book| {
                let (now, pods) = (Timestamp::now(), workload.pods());
                for node in pods.iter().filter_map(|own| own.pod.node.as_ref()) {
                    if let Some(Pressure::High { stall, .. }) = workload.nodes().recent_pressure(node, now) {
                        book.recorder.record_pressure(now, *stall);
                    }
                }
                if let Some(status) = workload.status().filter(|_| !pods.is_empty()) {
                    book.recorder.record_sizes(now, |container, resource| status.sizes_of(container, resource));
                }
            });
            sleep(SWEEP_EVERY).await;
        }
    }

    /// As often as the keenest policy that follows it evaluates.
    pub async fn poll_kruize(&self) {
        let Some(server) = &self.recommender.kruize else {
            *self.advised.lock() =
                Some(Err(Code::SourceFailed.because("snug was started without --kruize-url; add it")));
            return;
        };
        let mut polled: Option<tokio::time::Instant> = None;
        loop {
            sleep(IDLE).await;
            let Some(every) = self.books.lock().values().filter_map(Book::follows_kruize_every).min() else { continue };
            let every = if matches!(*self.advised.lock(), Some(Err(_))) { every.min(RETRY) } else { every };
            if polled.is_some_and(|polled| polled.elapsed() < every) {
                continue;
            }
            let answer = kruize::recommendations(server).await;
            self.recommender.metrics.source_reads.count(["kruize", if answer.is_ok() { "read" } else { "failed" }]);
            let sorted = answer.map_err(|error| Code::SourceFailed.because(error)).map(|all| {
                let mut sorted = Answers::new();
                for (workload, advised) in
                    all.into_iter().filter_map(|advised| Some((advised.subject.workload()?, advised)))
                {
                    sorted
                        .entry(WorkloadId { namespace: advised.subject.namespace.clone(), workload })
                        .or_default()
                        .push(advised);
                }
                sorted
            });
            (*self.advised.lock(), polled) = (Some(sorted), Some(tokio::time::Instant::now()));
            self.books
                .lock()
                .values_mut()
                .filter(|book| book.follows_kruize_every().is_some())
                .for_each(Book::look_again);
        }
    }
}

impl Book {
    /// It has failed only if none of the workload's Pods could be read.
    fn take(&mut self, workload: &IndexedWorkload<'_>, sweep: &Sweep) {
        let (now, pods, template) = (Timestamp::now(), workload.pods(), workload.template());
        self.readings.retain(|uid, _| pods.iter().any(|own| own.pod.uid == *uid));
        let (mut samples, mut error, mut is_read) = (Vec::new(), None, false);
        for pod in pods.iter().map(|own| own.pod) {
            let read = sweep.of(workload.namespace_name(), pod);
            error = read.err().or(error);
            let Ok(Some(readings)) = read else { continue };
            is_read = true;
            let known = self.readings.entry(pod.uid.clone()).or_default();
            for (name, reading) in
                readings.iter().filter(|(name, _)| template.long_running().any(|container| container.name == *name))
            {
                let before = known.insert(name.clone(), *reading);
                samples.extend(
                    sample(pod, name, reading, before.as_ref(), now).map(|sample| for_kind(workload.kind(), sample)),
                );
            }
        }
        self.record(samples);
        self.cursor = None;
        self.report(sweep.source(), error.filter(|_| !is_read).map(|why| Code::SourceFailed.because(why)));
    }

    fn follows_kruize_every(&self) -> Option<Duration> {
        let recipe = self.last.as_ref()?.inputs.assignment.steady.as_ref().ok()?;
        matches!(recipe.method, RecommendationMethod::KruizeServer(_)).then(|| recipe.every.unsigned_abs())
    }
}
