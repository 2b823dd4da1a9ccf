//! Sums up Sizings: each workload's phase, the problems that need a person, and what is requested in all.

use std::ops::AddAssign;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::boost;
use super::status::read_back::OBSTACLES;
use crate::api::sizing::{
    BREAKER_OPEN, EffectiveRequests, READY, RECOMMENDATION_READY, RECOMMENDER_READY, SCALE_POINT_PRESERVED,
    SETTINGS_VALID, SizingStatus, TARGET_APPROVED,
};
use crate::index::{Index, IndexedWorkload, Requeue, originals};
use crate::model::reason::Code;
use crate::model::resources::{Amounts, ByResource, Resource};
use crate::model::time::later_by;

/// How long an OOM kill asks for attention.
const OOM_KILL_WINDOW: SignedDuration = SignedDuration::from_hours(24);
/// How long after its time a boost may take to end.
const BOOST_END_TIMEOUT: SignedDuration = SignedDuration::from_mins(2);

/// A workload's phase. Those that ask most of a person come first.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Phase {
    Attention,
    /// The workload has a Recommendation, and no target.
    Recommended,
    Changing,
    Learning,
    Paused,
    Sized,
}

/// Something that needs a person. The most pressing come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::IntoStaticStr, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Problem {
    BreakerOpen,
    BumpUpAtCeiling,
    OomKilled,
    Invalid,
    Reverted,
    Stuck,
    Conflict,
    StaleUsage,
}

/// Requests in cores and bytes, as the scheduler counts them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Footprint {
    pub baseline: ByResource<f64>,
    pub requested: ByResource<f64>,
    /// The requested amount stands in where nothing is recommended.
    pub recommended: ByResource<f64>,
    /// What is requested once snug has applied all of the Recommendation that it may.
    pub attainable: ByResource<f64>,
    /// The savings that a setting, an autoscaler or a heap keeps snug from.
    pub held: ByResource<f64>,
}

#[derive(Debug, Default)]
pub struct FleetSummary {
    pub phases: Vec<Phase>,
    /// Each problem, once for each workload that has it.
    pub problems: Vec<Problem>,
    pub footprint: Footprint,
    pub newest_pod: Option<Timestamp>,
}

/// Reads a workload's problems from its stored status, each with a message.
pub fn problems(status: &SizingStatus, now: Timestamp) -> Vec<(Problem, String)> {
    use Code::*;
    let condition = |kind, codes: &[Code]| status.condition_among(kind, codes).map(|found| found.message.clone());
    let note = |code| {
        status.reasons.iter().find(|note| Code::is_among(&note.reason, &[code])).map(|note| note.message.clone())
    };
    let mut incidents = status.reliability.iter().flat_map(|all| &all.recent);
    let kill = incidents
        .rfind(|incident| incident.resource == Resource::Memory && now < later_by(incident.at.0, OOM_KILL_WINDOW));
    let failures = [PodResizePending, ResizeFailed, ResizeRefused, Unreadable];
    let all = [
        (Problem::BreakerOpen, condition(BREAKER_OPEN, &[BreakerOpen])),
        (Problem::BumpUpAtCeiling, note(BumpUpAtCeiling)),
        (
            Problem::OomKilled,
            kill.map(|kill| format!("at {}, container {} of Pod {}", kill.at.0, kill.container, kill.pod)),
        ),
        (
            Problem::Invalid,
            condition(SETTINGS_VALID, &[InvalidSetting])
                .or(condition(RECOMMENDATION_READY, &[InvalidRecommendation]))
                .or(condition(RECOMMENDER_READY, &[PolicyNotFound, InvalidPolicy])),
        ),
        (Problem::Reverted, note(BackingOff)),
        (Problem::Stuck, condition(READY, &OBSTACLES).or(condition(READY, &failures))),
        (
            Problem::Conflict,
            condition(TARGET_APPROVED, &[ManagedByVPA]).or(condition(SCALE_POINT_PRESERVED, &[HPATargetReverted])),
        ),
        (Problem::StaleUsage, condition(RECOMMENDER_READY, &[StaleUsage, SourceFailed])),
    ];
    all.into_iter().filter_map(|(problem, message)| Some((problem, message?))).collect()
}

impl Phase {
    pub fn from_status(status: &SizingStatus, has_problem: bool) -> Self {
        use Code::*;
        let is_true = |kind| status.condition(kind).is_some_and(|condition| condition.status == "True");
        let is_soaking = status.guard.as_ref().is_some_and(|guard| guard.soak.is_some());
        match status.condition_among(TARGET_APPROVED, &[Paused, Restoring, NamespaceNotEnabled, SwitchedOff]) {
            _ if has_problem => Self::Attention,
            Some(_) => Self::Paused,
            None if is_true(READY) && !is_soaking => Self::Sized,
            None if is_true(TARGET_APPROVED) => Self::Changing,
            None if is_true(RECOMMENDATION_READY) => Self::Recommended,
            None => Self::Learning,
        }
    }
}

impl Footprint {
    pub fn per_pod(status: &SizingStatus) -> Self {
        let EffectiveRequests { baseline, requested, recommended } = status.effective_requests();
        let attainable = status.forecast.as_ref().map_or(recommended, |forecast| forecast.requests);
        let holds = status.forecast.iter().flat_map(|forecast| &forecast.held);
        let held = holds.fold(Amounts::default(), |all, hold| all.or(hold.amounts));
        let [baseline, requested, recommended, attainable, held] =
            [baseline, requested, recommended, attainable, held].map(|amounts| amounts.to_figures());
        Self { baseline, requested, recommended, attainable, held }
    }

    /// Sums over all replicas. A Job has none, as it holds nothing between its runs.
    pub fn from_status(status: &SizingStatus) -> Self {
        Self::per_pod(status).times(status.scheduled_replicas().unwrap_or(0).into())
    }

    pub fn times(self, pods: f64) -> Self {
        let Self { baseline, requested, recommended, attainable, held } = self;
        let [baseline, requested, recommended, attainable, held] =
            [baseline, requested, recommended, attainable, held].map(|one| one * pods);
        Self { baseline, requested, recommended, attainable, held }
    }

    /// The saving so far, which is negative where more is requested than at first.
    pub fn saved(&self) -> ByResource<f64> {
        self.baseline - self.requested
    }

    /// The saving still to be had, which is negative where more is needed.
    pub fn available(&self) -> ByResource<f64> {
        self.requested - self.attainable
    }
}

impl AddAssign for Footprint {
    fn add_assign(&mut self, other: Self) {
        self.baseline += other.baseline;
        self.requested += other.requested;
        self.recommended += other.recommended;
        self.attainable += other.attainable;
        self.held += other.held;
    }
}

impl FleetSummary {
    pub fn add(&mut self, workload: &IndexedWorkload<'_>, now: Timestamp) {
        self.newest_pod = workload.pods().iter().map(|own| own.pod.created).fold(self.newest_pod, Option::max);
        if workload.unreadable_sizing().is_some() {
            self.phases.push(Phase::Attention);
            self.problems.push(Problem::Stuck);
        }
        let Some(status) = workload.status() else { return };
        let problems = problems(status, now);
        self.phases.push(Phase::from_status(status, !problems.is_empty()));
        self.problems.extend(problems.iter().map(|(problem, _)| *problem));
        self.footprint += Footprint::from_status(status);
    }
}

/// Counts the startup boosts that should have ended a while ago.
pub fn overdue_boosts(index: &Index, now: Timestamp) -> usize {
    let ends = index.affected_boosts(&Requeue::Cluster).into_iter().filter_map(|key| {
        let (pod, _) = index.pod(&key).filter(|(pod, _)| !pod.terminating)?;
        originals::boost_on(pod).map(|boost| boost.ending.unwrap_or(boost::due_at(pod, &boost)))
    });
    ends.filter(|&end| later_by(end, BOOST_END_TIMEOUT) < now).count()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{Cluster, NOW, annotated, later, merged, owned_by, recommendation, running, workload};

    fn cluster(settings: &str, pods: [&str; 2], recommended: Option<&str>) -> Cluster {
        let web = merged(annotated(workload("StatefulSet", "web", "app 1/- 1Gi/-"), settings), "spec: {replicas: 2}");
        let pods =
            pods.iter().enumerate().map(|(n, pod)| running(&format!("web-{n}"), owned_by("StatefulSet", "web"), pod));
        let recommendation = recommended.map(|sizes| recommendation("StatefulSet", "web", sizes));
        Cluster::with([web].into_iter().chain(pods).chain(recommendation))
    }

    #[test]
    fn a_workload_stands_by_what_it_waits_for() {
        let (large, small) = ("app 1/- 1Gi/-", "app 250m/- 1Gi/-");
        let cases = [
            ("", [large; 2], None, Phase::Learning, None),
            ("auto-deploy: 'false'", [large; 2], Some(small), Phase::Recommended, None),
            ("", [small, large], Some(small), Phase::Changing, None),
            ("", [small; 2], Some(small), Phase::Sized, None),
            ("disable-proactive-update: 'true'", [large; 2], Some(small), Phase::Paused, None),
            ("schedule: often", [large; 2], Some(small), Phase::Attention, Some(Problem::Invalid)),
            ("", ["app -/- -/-"; 2], Some(small), Phase::Attention, Some(Problem::Stuck)),
        ];
        for (settings, pods, recommendation, phase, problem) in cases {
            let mut cluster = cluster(settings, pods, recommendation);
            cluster.reconcile("web");
            let mut summary = FleetSummary::default();
            cluster.index.workloads().for_each(|workload| summary.add(&workload, NOW));
            assert_eq!((summary.phases, summary.problems), (vec![phase], Vec::from_iter(problem)), "{settings}");
        }
    }

    #[test]
    fn savings_count_only_the_pods_that_have_changed() {
        let pods = ["app 250m/- 1Gi/-", "app 1/- 1Gi/-"];
        let status = cluster("apply.method: WebhookDeferredRollout", pods, Some("app 250m/- -/-")).status("web");
        let footprint = Footprint::from_status(&status);
        assert_eq!([footprint.saved(), footprint.available()], [ByResource { cpu: 0.75, memory: 0.0 }; 2]);
    }

    #[test]
    fn a_boost_is_overdue_two_minutes_after_its_end() {
        let sizes = |cpu: &str| json!({"app": {"requests": {"cpu": cpu}}});
        let record = json!({"v": 1, "steady": sizes("1"), "boosted": sizes("2"), "minBoost": "1m", "minReady": "0s", "maxBoost": "15m"});
        let mut pod = running("stray", owned_by("StatefulSet", "gone"), "app 2/- -/-");
        pod["metadata"]["annotations"] = json!({"snug.dev/startup-boost": record.to_string()});
        pod["metadata"]["creationTimestamp"] = json!(NOW);
        let index = Cluster::with([pod]).index;
        assert_eq!(["3m", "3m1s"].map(|age| overdue_boosts(&index, later(age))), [0, 1]);
    }
}
