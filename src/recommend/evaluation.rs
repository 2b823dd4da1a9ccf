//! Evaluates a live workload: its Recommendation, or why the last one stays.

use crate::model::time::stored;
use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::assignment::Assignment;
use super::heap::Jvm;
use super::hysteresis::InForce;
use super::kruize::Record;
use super::learning::{self, LEARNING_RUNS, Learning};
use super::limits::LimitRatios;
use super::results::Results;
use super::{cadence, min_replicas};
use crate::api::recommendation::{Observed, RecommendationSpec, computed_name};
use crate::api::sizing::RecommenderStatus;
use crate::formats::kruize::recommendations::KruizeRecommendation;
use crate::index::{IndexedWorkload, Recommendation, runtime};
use crate::model::history::{self, History, Span, Track};
use crate::model::limit_policy::LimitKind;
use crate::model::reason::{Code, Reason};
use crate::model::resources::{Resource, Sizes};
use crate::model::scaler::Vpa;
use crate::model::time::later_by;
use crate::model::workload::WorkloadKind;
use crate::settings::recommendation_policy::{HOURLY, RecommendationMethod, RecommendationPolicy, WEEKLY};
use crate::settings::{Resolved, Settings};

/// How long a ready Pod may go unmeasured before its usage counts as stale.
const STALE_USAGE_TIMEOUT: SignedDuration = SignedDuration::from_mins(15);
/// How old Kruize's newest recommendation may be. Its remote monitoring often reports only daily.
const STALE_KRUIZE_TIMEOUT: SignedDuration = SignedDuration::from_hours(48);

const WHEN_RUNS_COUNT: &str = "a run counts once it has ended, if it lasted through a scrape";

pub struct Evidence<'a> {
    pub history: &'a History,
    /// Whether the history is only a stored summary, which serves for nothing but a raise of CPU while the source fails.
    pub is_summary: bool,
    /// The name of the source of usage, unset until that source has been read up to the present.
    pub source: Option<&'a str>,
    pub failure: Option<&'a Reason>,
    /// The time since which this process has been collecting the workload's usage.
    pub listening_since: Timestamp,
    /// What a Kruize server says of the workload, once it has been asked.
    pub kruize: Option<Result<&'a [KruizeRecommendation], &'a Reason>>,
}

/// The inputs other than usage. A change in one re-evaluates at once, and skips the 1.5% threshold for a write.
#[derive(Clone, Debug, PartialEq)]
pub struct Inputs {
    pub assignment: Assignment,
    /// Whether a rise of the load is evaluated as soon as it is seen.
    pub raises_at_once: bool,
    /// Whether there is usage of the last hour.
    is_current: bool,
    /// The containers that are recommended for.
    baseline: Sizes,
    /// The containers whose usage counts toward the learning period.
    learners: Vec<String>,
    limit_ratios: LimitRatios,
    jvms: BTreeMap<String, Jvm>,
    error: Option<Reason>,
    learning: Learning,
    horizon: jiff::SignedDuration,
}

/// Why a workload is evaluated.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trigger {
    /// Its period has passed.
    Due,
    /// Its inputs have changed, so that even a small difference counts.
    NewInputs,
    /// Its load has risen, which can only raise CPU.
    Surge,
}

/// The result of evaluating a workload. The default value means that its source has not been read yet.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Evaluation {
    /// The new Recommendation, or `None` where the last one is to stay.
    pub spec: Option<RecommendationSpec>,
    pub status: Option<RecommenderStatus>,
    /// When to evaluate again. `None` means that there was no result, so any new input is worth another try.
    pub due: Option<Timestamp>,
    /// Whether each amount that has moved too little is left as it was, so that any difference is worth a write.
    pub is_settled: bool,
}

/// Results, with the span of usage behind them.
type Computed = (Results, Option<Span>);

/// What becomes of the results that were computed.
enum ResultState<'a> {
    /// The policy only reports, so there is no Recommendation.
    ReportOnly,
    /// Someone else's Recommendation has the name that snug's would have.
    NameTaken,
    /// The steady values are new, but the startup policy cannot be used.
    StartupKept(&'a Reason),
    /// The newest usage is from this time, though Pods have been ready for a while since.
    Stale(Timestamp),
    /// There is less usage than the learning period asks for.
    Preliminary,
    /// A group has had this many runs measured, which is too few.
    TooFewRuns(u32),
    /// A node class has too little usage for a size of its own.
    YoungClass,
    Current,
}

impl ResultState<'_> {
    fn reason(&self, recommendation: &str, policy: &str, source: &str) -> Reason {
        let by = format!("by {policy} from {source}");
        match self {
            Self::ReportOnly => {
                Code::ReportOnly.because(format!("results {by} are only reported, and change no Recommendation, \
                     since the policy's kruize.mode is monitor"))
            }
            Self::NameTaken => Code::NameTaken
                .because(format!("Recommendation {recommendation} is not snug's own, but has the name \
                     that snug's needs; delete or rename it")),
            Self::StartupKept(why) => why.code.because(format!("the last startup values are kept: {}", why.message)),
            Self::Stale(newest) => {
                Code::StaleUsage.because(format!("{source} has had no usage of the workload's Pods since {newest:.0}"))
            }
            Self::Preliminary => Code::Preliminary.because(format!(
                "Recommendation {recommendation} is computed {by}, with less usage than the learning period"
            )),
            Self::TooFewRuns(runs) => Code::Preliminary.because(format!(
                "Recommendation {recommendation} is computed {by}, from {runs} of {LEARNING_RUNS} runs; {WHEN_RUNS_COUNT}"
            )),
            Self::YoungClass => {
                Code::Preliminary.because("this node class has less usage than the learning period, and no size of its own")
            }
            Self::Current => Code::Computed.because(format!("Recommendation {recommendation} is computed {by}")),
        }
    }
}

impl Inputs {
    pub fn new(workload: &IndexedWorkload<'_>, resolved: &Resolved<'_>, history: &History, now: Timestamp) -> Self {
        let (baseline, learners) = learning::containers(workload, &resolved.settings, history);
        let learning = Learning::new(workload, &resolved.settings);
        let span = history::span(history, workload.kind(), learners.iter());
        let observed = learning::observed(history, workload.kind(), learners.iter());
        let is_preliminary = observed.is_none_or(|observed| !learning.is_over(&observed));
        // After a pause, nobody knows at what hour the next Pod will start.
        let is_current = span.is_some_and(|span| now <= later_by(span.until, HOURLY));
        let mut limit_ratios = LimitRatios::new(&baseline, |name| resolved.settings.limit_rules(name));
        if resolved.settings.scales_ceilings {
            limit_ratios.note_ceilings(&workload.measured_pod(&resolved.settings));
        }
        // A limit does not follow the hour.
        let horizon =
            if is_current && !limit_ratios.pins_cpu() { cadence::horizon(workload, resolved, now) } else { WEEKLY };
        let raises_at_once = workload.raises_at_once(resolved);
        let assignment = Assignment::new(workload, &resolved.settings, is_preliminary, horizon, raises_at_once);
        Self {
            raises_at_once: raises_at_once
                && assignment.steady.as_ref().is_ok_and(|policy| policy.method.is_adaptive()),
            assignment,
            is_current,
            limit_ratios,
            jvms: jvms(workload, &resolved.settings, history),
            baseline,
            learners,
            horizon,
            error: resolved.errors.first().cloned(),
            learning,
        }
    }

    pub fn evaluate(
        &self,
        workload: &IndexedWorkload<'_>,
        evidence: &Evidence<'_>,
        trigger: Trigger,
        now: Timestamp,
    ) -> Evaluation {
        let policy = match &self.error {
            Some(error) => Err(error.clone()),
            None => self.assignment.steady.as_ref().map_err(Reason::clone),
        };
        let source = match policy.as_ref().map(|policy| &policy.method) {
            Ok(_) if evidence.is_summary => evidence.source,
            Ok(RecommendationMethod::Vpa) => Some("a VerticalPodAutoscaler"),
            Ok(RecommendationMethod::KruizeServer(_)) => evidence.kruize.map(|_| "Kruize"),
            Ok(_) => evidence.source,
            Err(_) => Some(""),
        };
        let Some(source) = source else { return Evaluation::default() };
        let stored_jvms = workload.status().and_then(|status| status.recommender.as_ref()).map(|last| &last.jvms);
        let is_jvm = |name: &&String| match stored_jvms {
            Some(jvms) if evidence.is_summary => jvms.contains(name),
            _ => reports_heap(evidence.history, name),
        };
        let status = |reason: &Reason, workings, reports, notes: &[Reason]| {
            Some(RecommenderStatus {
                policy: self.assignment.name.clone(),
                source: source.into(),
                note: reason.into(),
                workings,
                computed_at: Some(stored(now)),
                horizon: Some(format!("{:#}", self.horizon)),
                reports,
                notes: notes.iter().map(Into::into).collect(),
                jvms: self.baseline.keys().filter(is_jvm).cloned().collect(),
            })
        };
        let (policy, (mut results, span)) =
            match policy.and_then(|policy| Ok((policy, self.compute(policy, workload, evidence, now)?))) {
                Ok(computed) => computed,
                Err(reason) => {
                    let status = status(&reason, Vec::new(), Vec::new(), &[]);
                    return Evaluation { status, ..self.while_source_fails(workload, evidence, now) };
                }
            };
        let is_settled = policy.method.is_adaptive();
        if is_settled && trigger != Trigger::NewInputs {
            self.settle(&mut results, workload, trigger);
        }
        let startup = self.startup_results(workload, evidence.history, trigger);

        let name = computed_name(workload.reference());
        let is_taken = workload.recommendation_named(&name).is_some_and(|recommendation| !recommendation.is_own);
        let runs = learning::observed(evidence.history, workload.kind(), self.learners.iter()).and_then(|one| one.runs);
        let observed = span.map(|span| Observed { runs, ..span.into() });
        let of_whole = workload.reference().class().map(|_| own(workload).and_then(Recommendation::observed));
        let is_young_class = of_whole.as_ref().is_some_and(|whole| {
            !observed.as_ref().zip(whole.as_ref()).is_some_and(|(part, whole)| self.learning.admits(part, whole))
        });
        let state = if results.sizes.is_empty() {
            ResultState::ReportOnly
        } else if is_taken {
            ResultState::NameTaken
        } else if is_young_class {
            ResultState::YoungClass
        } else if let Some(Err(why)) = &self.assignment.startup {
            ResultState::StartupKept(why)
        } else if let Some(newest) = stale_since(policy, workload, evidence, span, now) {
            ResultState::Stale(newest)
        } else if observed.as_ref().is_some_and(|observed| !self.learning.is_over(observed)) {
            runs.map_or(ResultState::Preliminary, ResultState::TooFewRuns)
        } else {
            ResultState::Current
        };
        if matches!(state, ResultState::Current) && !workload.scalers().is_empty() {
            results.notes.extend(min_replicas::advise(workload, &workload.resolve(now).settings, evidence.history));
        }
        let reason = state.reason(&name, &self.assignment.name, source);
        let spec = RecommendationSpec::new(workload.reference(), &results.sizes, &startup.sizes, None);
        // A node class is one part of its DaemonSet's Recommendation, whose span it shares.
        let spec = RecommendationSpec { observed: of_whole.unwrap_or(observed), ..spec.with_heaps(&results.heaps) };
        Evaluation {
            spec: match state {
                ResultState::ReportOnly | ResultState::NameTaken | ResultState::YoungClass => None,
                _ => Some(spec),
            },
            status: status(
                &reason,
                [results.workings, startup.workings, results.caveats].concat(),
                results.reports,
                &results.notes,
            ),
            // A class has no result until its DaemonSet has a Recommendation to put that in.
            due: (!is_young_class || own(workload).is_some()).then(|| later_by(now, policy.every)),
            is_settled,
        }
    }

    /// Raises CPU to a size that lasts, once a load that it followed has been out of sight for an hour.
    fn while_source_fails(
        &self,
        workload: &IndexedWorkload<'_>,
        evidence: &Evidence<'_>,
        now: Timestamp,
    ) -> Evaluation {
        if evidence.failure.is_none() || !self.raises_at_once || self.is_current || own(workload).is_none() {
            return Evaluation::default();
        }
        self.evaluate(workload, &Evidence { failure: None, ..*evidence }, Trigger::Surge, now)
    }

    fn settle(&self, results: &mut Results, workload: &IndexedWorkload<'_>, trigger: Trigger) {
        let Some(Recommendation { sizes: Ok(recommended), heaps, origin, .. }) = own(workload) else { return };
        let followed = workload.last_approved().filter(|target| target.recommendation.name == origin.name);
        let approved = followed.map_or(recommended, |target| &target.recommended);
        let in_force = InForce { recommended, heaps, approved, raises_at_once: self.raises_at_once };
        in_force.settle(results);
        if trigger == Trigger::Surge {
            in_force.keep_all_but_cpu_raises(results);
        }
    }

    /// Computes the startup values. The last values are kept if their policy cannot be used, and through a surge.
    fn startup_results(&self, workload: &IndexedWorkload<'_>, history: &History, trigger: Trigger) -> Results {
        match self.assignment.startup.as_ref().map(Result::as_deref) {
            Some(Ok(RecommendationPolicy { method: RecommendationMethod::Rules(rules), .. }))
                if trigger != Trigger::Surge =>
            {
                Results::by_rules(rules, Track::startup, history, &self.baseline)
            }
            Some(_) => Results {
                sizes: own(workload).map(|own| own.startup.clone()).unwrap_or_default(),
                ..Results::default()
            },
            None => Results::default(),
        }
    }

    fn compute(
        &self,
        policy: &RecommendationPolicy,
        workload: &IndexedWorkload<'_>,
        evidence: &Evidence<'_>,
        now: Timestamp,
    ) -> Result<Computed, Reason> {
        if let (true, Some(failure)) = (evidence.is_summary, evidence.failure) {
            return Err(failure.clone());
        }
        let history = evidence.history;
        let baseline = &self.baseline;
        let measured = |compute: &dyn Fn() -> Result<Results, Reason>| {
            if let Some(failure) = evidence.failure {
                return Err(failure.clone());
            }
            let source = evidence.source.unwrap_or_default();
            let lack = match workload.kind() {
                WorkloadKind::Group => format!("{source} has no usage of the group's runs; {WHEN_RUNS_COUNT}"),
                _ => format!("{source} has no usage of the workload's containers past their start"),
            };
            Ok((compute()?.require_some(lack)?, history::span(history, workload.kind(), self.learners.iter())))
        };
        let (mut results, span) = match &policy.method {
            RecommendationMethod::Rules(rules) => {
                measured(&|| Results::with_heaps(rules, &policy.heap, &self.jvms, history, baseline))
            }
            RecommendationMethod::Kruize(tuning) => measured(&|| {
                let each = baseline
                    .iter()
                    .filter_map(|(name, &current)| Some((name, Record::from_history(history.get(name)?, current))));
                let records: Vec<_> = each.collect();
                let results = Results::by_kruize(tuning, records.iter().map(|(name, record)| (*name, record)));
                Ok(results.without_page_cache(history, baseline))
            }),
            RecommendationMethod::KruizeServer(tuning) => {
                let kruize = evidence.kruize.unwrap_or(Ok(&[])).map_err(Reason::clone)?;
                following_kruize(Results::from_server(tuning, kruize, baseline), workload, now)
            }
            RecommendationMethod::Vpa => following_vpa(workload, now),
        }?;
        self.limit_ratios.cover_peaks(&mut results, history, baseline);
        Ok((results, span))
    }
}

fn reports_heap(history: &History, container: &str) -> bool {
    history.get(container).is_some_and(|history| history.tracks.contains_key(&Track::HeapLow))
}

/// Returns the JVMs whose heaps snug may size. Any other JVM is sized like any container, and the sizing function keeps
/// its memory above its heap.
fn jvms(workload: &IndexedWorkload<'_>, settings: &Settings, history: &History) -> BTreeMap<String, Jvm> {
    let has_any = history.keys().any(|name| reports_heap(history, name));
    let containers =
        has_any.then(|| workload.measured_pod(settings).containers).into_iter().flatten().filter(|container| {
            reports_heap(history, &container.name)
                && container.launch.barrier.is_none()
                && runtime::keeps_heap(workload, settings, &container.name).is_none()
        });
    let each = containers.map(|container| {
        let is_kept = settings.limit_rules(&container.name).policy(Resource::Memory).policy == LimitKind::RequestsOnly;
        let fixed_limit = if is_kept { container.resources.limits.memory } else { None };
        (container.name.clone(), Jvm { original: runtime::original_heap(&container), fixed_limit })
    });
    each.collect()
}

fn following_kruize(
    (results, span): Computed,
    workload: &IndexedWorkload<'_>,
    now: Timestamp,
) -> Result<Computed, Reason> {
    if let Some(span) = span.filter(|span| now > later_by(span.until, STALE_KRUIZE_TIMEOUT)) {
        return Err(Code::StaleUsage.because(format!("Kruize's newest recommendation is from {:.0}", span.until)));
    }
    // A short term never spans a learning period, so the span grows from where it first began.
    let began = own(workload).and_then(|own| own.observed_from).unwrap_or(now);
    let span = span.map(|span| Span { from: span.from.min(began), ..span });
    Ok((results.require_some("Kruize has no experiment for the workload".into())?, span))
}

fn following_vpa(workload: &IndexedWorkload<'_>, now: Timestamp) -> Result<Computed, Reason> {
    let none = || {
        Code::SourceFailed.because(
            "the policy's source is vpa, but no VerticalPodAutoscaler in mode Off names the workload; create one",
        )
    };
    let Vpa { name, created, recommended, adverse_condition, .. } = workload.passive_vpa().ok_or_else(none)?;
    let sizes = if adverse_condition.is_none() { recommended.clone() } else { Sizes::new() };
    let lack = format!("VerticalPodAutoscaler {name} has {}", adverse_condition.as_deref().unwrap_or("no target yet"));
    let span = Span { from: created.unwrap_or(now), until: now };
    Ok((Results { sizes, ..Results::default() }.require_some(lack)?, Some(span)))
}

pub(super) fn own<'a>(workload: &IndexedWorkload<'a>) -> Option<&'a Recommendation> {
    workload.recommendations().into_iter().find(|recommendation| recommendation.is_own)
}

/// Returns the time of the newest usage, if the source answers but has had nothing recent on Pods that are ready.
fn stale_since(
    policy: &RecommendationPolicy,
    workload: &IndexedWorkload<'_>,
    evidence: &Evidence<'_>,
    span: Option<Span>,
    now: Timestamp,
) -> Option<Timestamp> {
    if !matches!(policy.method, RecommendationMethod::Rules(_) | RecommendationMethod::Kruize(_)) {
        return None;
    }
    let newest = span?.until;
    let pods = workload.pods();
    let ready_since = pods.iter().filter(|own| own.pod.ready).filter_map(|own| own.pod.since).min()?;
    (now > later_by(newest.max(ready_since).max(evidence.listening_since), STALE_USAGE_TIMEOUT)).then_some(newest)
}
