//! Replays usage through the recommender and the gates, on the index of a cluster that has just that workload.
//!
//! A row is recorded only after its request has been taken, so no decision can see it or anything later.

pub mod score;
pub mod usage_series;

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use self::usage_series::UsageSeries;
use super::made_up;
use crate::api::keys::PREFIX;
use crate::index::{CachedObject, Index, Kind, ObjectKey};
use crate::model::history::{Recorder, SUSTAINED};
use crate::model::resources::{Amounts, Resource, Sizes};
use crate::model::time::{earlier_by, earliest, later_by};
use crate::model::workload::WorkloadId;
use crate::recommend::analysis;
use crate::recommend::evaluation::{Evidence, Inputs, Trigger};
use crate::recommend::sampling::for_kind;
use crate::reconcile::desired_state;
use crate::settings::Layer;
use crate::settings::recommendation_policy::{RecommendationMethod, RecommendationPolicy};

const HOUR: i64 = 3600;
/// How long after a load begins its raise is in force, which is the longest that an installed snug takes.
const RAISE_DELAY: SignedDuration = SignedDuration::from_mins(5);
const DEFAULTS: [(&str, &str); 2] = [("snug.dev/auto-deploy", "true"), ("snug.dev/schedule", "0 * * * *")];

pub struct Backtest {
    index: Index,
    /// Settings that apply as if each workload were annotated with them, by key.
    settings: BTreeMap<String, String>,
}

struct Replay<'a> {
    index: &'a mut Index,
    id: WorkloadId,
    recorder: Recorder,
    generation: i64,
    /// A running Pod's requests by container, for the resources that snug sizes.
    requests: BTreeMap<String, Amounts>,
}

impl Backtest {
    /// `index` holds any policies that the input has.
    pub fn new(mut index: Index, settings: BTreeMap<String, String>) -> Self {
        index.cluster.own_namespace = String::new();
        index.cluster.config.defaults = Layer::read(DEFAULTS);
        index.cluster.config.settings.waits_for_learning = settings.contains_key("learning-period");
        Self { index, settings }
    }

    /// Makes sure that there is such a strategy, and that it can be replayed.
    pub fn prepare(&mut self, strategy: &str) -> Result<(), String> {
        if let Some(baseline) = RecommendationPolicy::baseline(strategy) {
            self.index.cluster.recommendation_policies.entry(strategy.into()).or_insert(Ok(baseline));
        }
        match self.index.cluster.recommendation_policy(strategy).map_err(|reason| reason.message + ", vpa, krr")?.method
        {
            RecommendationMethod::Kruize(tuning) if tuning.reports_only => {
                Err(format!("{strategy} only reports; set its kruize.mode to auto"))
            }
            RecommendationMethod::Rules(_) | RecommendationMethod::Kruize(_) => Ok(()),
            _ => Err(format!("{strategy} follows another recommender, whose past results are unknown; name another")),
        }
    }

    /// Returns whether a policy selects the workload, and the requests in force at each row.
    pub fn replay(&mut self, series: &UsageSeries, strategy: &str) -> Result<(bool, Vec<Amounts>), String> {
        let mut annotations: BTreeMap<_, _> =
            self.settings.iter().map(|(key, value)| (format!("{PREFIX}{key}"), value.as_str())).collect();
        annotations.insert(format!("{PREFIX}recommendation-policy"), strategy);
        let mut replay = Replay::new(&mut self.index, series);
        let outcome = replay.run(series, &annotations);
        let is_selected = replay.index.workload(&replay.id).is_some_and(|workload| workload.policy().is_some());
        replay.clear();
        Ok((is_selected, outcome?))
    }
}

impl<'a> Replay<'a> {
    fn new(index: &'a mut Index, UsageSeries { subject, .. }: &UsageSeries) -> Self {
        let id = made_up::id_for(subject);
        index.record(&ObjectKey::of_cluster(&id.namespace), CachedObject::Namespace(Some(Layer::EMPTY)));
        Self { index, id, recorder: Recorder::default(), generation: 0, requests: BTreeMap::new() }
    }

    fn run(&mut self, series: &UsageSeries, annotations: &BTreeMap<String, &str>) -> Result<Vec<Amounts>, String> {
        let mut seen = Sizes::new();
        let mut requests = Vec::new();
        let mut due = None;
        let mut surge_seen_at: Option<Timestamp> = None;
        for rows in series.rows.chunk_by(|a, b| a.interval.end == b.interval.end) {
            let Some(end) = rows.first().map(|row| row.interval.end) else { continue };
            // After a gap in the usage, only the last of the reconciles that were due matters.
            let last_hour = on_the_hour(earlier_by(end, SignedDuration::from_secs(1)), 0);
            // A surge that is seen on the hour is part of that hour's reconcile.
            if let Some(now) = surge_seen_at.take_if(|at| *at < end).filter(|&at| due.is_none_or(|due| at < due))
                && self.recommend(Trigger::Surge, now)?
            {
                due = earliest(due, self.apply(now).filter(|&due| due > now));
            }
            while let Some(now) = due.filter(|&due| due < end).map(|due| last_hour.max(due)) {
                self.recommend(Trigger::Due, now)?;
                due = earliest(Some(on_the_hour(now, 1)), self.apply(now).filter(|&due| due > now));
            }
            due = due.or(Some(on_the_hour(end, 1)));
            // A run has ended once its Pod has no row, or has had none for longer than a row lasts.
            let goes_on = |pod: &str, last_sample: Timestamp| {
                let mut its_rows =
                    rows.iter().map(|row| &row.interval).filter(|row| row.pod.as_deref().unwrap_or_default() == pod);
                its_rows.any(|row| earlier_by(end, row.length.unwrap_or_default()) <= last_sample)
            };
            self.recorder.end_runs(|pod, last_sample| !goes_on(pod, last_sample));
            for row in rows {
                requests.push(self.requests.get(&row.container).copied().unwrap_or_default());
                if !seen.contains_key(&row.container) {
                    seen.insert(
                        row.container.clone(),
                        series.baseline.get(&row.container).copied().unwrap_or_default(),
                    );
                    self.deploy(&seen, annotations, end)?;
                }
                let kind = &self.id.workload.kind;
                self.recorder.record(analysis::samples(&row.container, &row.interval).map(|one| for_kind(kind, one)));
                if self.recorder.take_surge() {
                    let began = earlier_by(end, row.interval.length.unwrap_or_default().max(SUSTAINED));
                    surge_seen_at = earliest(surge_seen_at, Some(later_by(began, RAISE_DELAY).max(end)));
                }
            }
        }
        Ok(requests)
    }

    fn deploy(&mut self, baseline: &Sizes, annotations: &BTreeMap<String, &str>, now: Timestamp) -> Result<(), String> {
        made_up::record_workload(self.index, &self.id, baseline, 1, annotations)?;
        let problem =
            self.index.workload(&self.id).and_then(|workload| workload.resolve(now).errors.into_iter().next());
        problem.map_or(Ok(()), |problem| Err(problem.message))
    }

    /// Does what the applier would do, and returns when it would reconcile again.
    fn apply(&mut self, now: Timestamp) -> Option<Timestamp> {
        let workload = self.index.workload(&self.id)?;
        let resolved = workload.resolve(now);
        let desired = desired_state(&workload, &resolved, now);
        let target = if desired.next_pod.is_sized.is_ok() { desired.guarded.target.as_ref() } else { None };
        for container in &desired.next_pod.pod.containers {
            let name = &container.name;
            let has = self.requests.entry(container.name.clone()).or_default();
            let is_sized =
                |resource| has[resource].is_some() || target.is_some_and(|target| target.covers(name, resource));
            let wanted =
                Amounts::from_fn(
                    |resource| if is_sized(resource) { container.resources.requests[resource] } else { None },
                );
            let follows_load = target.is_some_and(|target| target.raises_at_once) && wanted.cpu > has.cpu;
            if follows_load
                || Resource::ALL.into_iter().any(|r| resolved.settings.drift[r].is_exceeded(has[r], wanted[r]))
            {
                *has = wanted;
            }
        }
        let recheck = desired.recheck;
        self.index.assume(&self.id, desired.into_status());
        recheck
    }

    /// Does what the recommender would do, and returns whether that changes the Recommendation.
    fn recommend(&mut self, trigger: Trigger, now: Timestamp) -> Result<bool, String> {
        let Some(workload) = self.index.workload(&self.id) else { return Ok(false) };
        let resolved = workload.resolve(now);
        // The first Recommendation waits for the hour.
        if trigger == Trigger::Surge && !(self.generation > 0 && workload.raises_at_once(&resolved)) {
            return Ok(false);
        }
        self.recorder.trim(now);
        let history = &self.recorder.history;
        let evidence = Evidence {
            history,
            is_summary: false,
            source: Some("the input"),
            failure: None,
            listening_since: now,
            kruize: None,
        };
        let evaluation = Inputs::new(&workload, &resolved, history, now).evaluate(&workload, &evidence, trigger, now);
        let Some(spec) = evaluation.writes(&workload, &resolved.settings, false).spec else { return Ok(false) };
        self.generation += 1;
        made_up::record_recommendation(self.index, &self.id, &spec, self.generation)?;
        Ok(true)
    }

    fn clear(&mut self) {
        for kind in [Kind::Recommendation, Kind::Sizing, Kind::Owner(self.id.workload.kind.clone())] {
            self.index.keys(&kind).iter().for_each(|key| _ = self.index.record(key, CachedObject::gone(&kind)));
        }
    }
}

/// Returns the start of the hour that is `hours_on` hours after the one that `time` is in.
fn on_the_hour(time: Timestamp, hours_on: i64) -> Timestamp {
    Timestamp::from_second((time.as_second().div_euclid(HOUR) + hours_on) * HOUR).unwrap_or(time)
}

#[cfg(test)]
mod tests;
