//! What the recommender knows of one workload: its usage, its last evaluation, and what has been saved.

use std::collections::HashMap;

use jiff::Timestamp;

use crate::api::tries::Tries;
use crate::api::usage_history::Cursor;
use crate::model::history::{History, Recorder, Sample, summary};
use crate::model::reason::Reason;
use crate::model::usage::Reading;
use crate::model::workload::OwnerRef;
use crate::recommend::evaluation::{Evaluation, Inputs};
use crate::settings::recommendation_policy::RecommendationPolicy;

/// How many reads must fail in a row before the failure is reported. A single failed read is routine.
const REPORTED_FAILURES: u32 = 2;

pub struct UsageState {
    pub workload: OwnerRef,
    /// When this leader began to track the workload.
    pub tracked_since: Timestamp,
    pub recorder: Recorder,
    /// The stored summary, until the source has been read up to the present. Its peaks overstate usage, so it is kept
    /// out of the recorder.
    summary: Option<History>,
    pub reads: ReadState,
    pub last_evaluation: Option<LastEvaluation>,
    /// The rounds in a row in which the Recommendation or the Sizing's status had to be written.
    pub publish_tries: Option<Tries>,
    pub checkpoint: CheckpointState,
}

/// How far the reading of a workload's usage has come.
#[derive(Default)]
pub struct ReadState {
    /// The name of the source of usage. It is `None`, which holds back evaluations, until the source has been read up
    /// to the present or has failed.
    pub source: Option<&'static str>,
    /// How far Prometheus has been read.
    pub cursor: Option<Cursor>,
    /// Whether a read of Prometheus is under way.
    pub is_in_progress: bool,
    /// The last reading of each container, by Pod UID and then by container name.
    pub last_readings: HashMap<String, HashMap<String, Reading>>,
    last_failure: Option<Reason>,
    failures_in_a_row: u32,
}

pub struct LastEvaluation {
    pub inputs: Inputs,
    pub evaluation: Evaluation,
    /// Whether a change of inputs caused the evaluation. Its result is then written even if it differs very little.
    pub is_exact: bool,
}

/// How a workload's history compares with its stored UsageHistory.
#[derive(Default)]
pub struct CheckpointState {
    /// Counts the changes to the history.
    pub revision: u64,
    pub saved_revision: u64,
    /// When the next save is due. It is `None` until a UsageHistory has been loaded, or a save has been tried.
    pub next_save: Option<Timestamp>,
    /// Whether a later release wrote the stored UsageHistory, which must then not be overwritten.
    pub is_from_later_release: bool,
}

impl UsageState {
    pub fn new(workload: &OwnerRef, now: Timestamp) -> Self {
        Self {
            workload: workload.clone(),
            tracked_since: now,
            recorder: Recorder::default(),
            summary: None,
            reads: ReadState::default(),
            last_evaluation: None,
            publish_tries: None,
            checkpoint: CheckpointState::default(),
        }
    }

    /// Goes on from a stored summary. The recorder takes only the tracks that no source of usage can give again.
    pub fn restore_summary(&mut self, summary: History) {
        self.recorder = Recorder::new(summary::without_usage(&summary));
        self.summary = Some(summary);
    }

    pub fn has_only_a_summary(&self) -> bool {
        self.summary.is_some()
    }

    /// Returns the history to evaluate.
    pub fn history(&self) -> &History {
        self.summary.as_ref().unwrap_or(&self.recorder.history)
    }

    /// A stored summary is not replaced by a past that has been read only in part.
    pub fn has_something_to_save(&self) -> bool {
        let CheckpointState { revision, saved_revision, is_from_later_release, .. } = self.checkpoint;
        revision != saved_revision && !is_from_later_release && !self.has_only_a_summary()
    }

    pub fn record(&mut self, samples: impl IntoIterator<Item = Sample>) {
        if self.recorder.record(samples) {
            self.checkpoint.revision += 1;
        }
    }

    /// Counts a group's runs that have ended, going by each one's name and last sample.
    pub fn end_runs(&mut self, has_ended: impl Fn(&str, Timestamp) -> bool) {
        if self.recorder.end_runs(has_ended) {
            self.checkpoint.revision += 1;
            self.request_evaluation();
        }
    }

    /// Notes how a read of `source` went, and asks for an evaluation if a reported failure begins or ends.
    pub fn finish_read(&mut self, source: &'static str, result: Result<(), Reason>) {
        let reads = &mut self.reads;
        let was_failing = reads.failure().is_some();
        reads.failures_in_a_row = if result.is_ok() { 0 } else { reads.failures_in_a_row.saturating_add(1) };
        reads.last_failure = result.err();
        let is_failing = reads.failure().is_some();
        if let Some(summary) = self.summary.take_if(|_| reads.last_failure.is_none()) {
            summary::keep_learning(&summary, &mut self.recorder.history);
            // A summary gives other inputs than the whole past, which must not count as a change of them.
            self.last_evaluation = None;
        }
        if reads.last_failure.is_none() || is_failing {
            reads.source = Some(source);
        }
        if was_failing != is_failing {
            self.request_evaluation();
        }
    }

    /// Makes the next evaluation due at once.
    pub fn request_evaluation(&mut self) {
        if let Some(last) = &mut self.last_evaluation {
            last.evaluation.due = None;
        }
    }

    /// Returns the policy for steady usage that the last evaluation found, unless it was missing or invalid.
    pub fn policy(&self) -> Option<&RecommendationPolicy> {
        self.last_evaluation.as_ref()?.inputs.assignment.steady.as_ref().ok()
    }
}

impl ReadState {
    /// Returns why reads fail, once enough of them have failed in a row.
    pub fn failure(&self) -> Option<&Reason> {
        if self.failures_in_a_row >= REPORTED_FAILURES { self.last_failure.as_ref() } else { None }
    }
}
