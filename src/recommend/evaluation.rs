//! One look at a live workload: its Recommendation, or why the last one stays.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::adaptive::{HOURLY, WEEKLY};
use super::assignment::Assignment;
use super::cadence;
use super::heap::Jvm;
use super::kruize::Record;
use super::results::{Results, limit_ratio};
use crate::api::recommendation::{RecommendationSpec, computed_name};
use crate::api::sizing::RecommenderStatus;
use crate::formats::kruize::recommendations::Advised;
use crate::index::{IndexedWorkload, Recommendation, runtime};
use crate::model::history::{self, History, Span, Track};
use crate::model::limit_policy::LimitKind;
use crate::model::reason::{Code, Reason};
use crate::model::resources::{Resource, Sizes};
use crate::model::scaler::Vpa;
use crate::model::small_map::SmallMap;
use crate::model::time::later_by;
use crate::settings::recommendation_policy::{Method, RecommendationPolicy};
use crate::settings::{Resolved, Settings};

/// How long a ready Pod may go unmeasured.
const SILENCE: SignedDuration = SignedDuration::from_mins(15);
/// Remote monitoring often reports daily.
const SILENCE_OF_KRUIZE: SignedDuration = SignedDuration::from_hours(48);

pub struct Evidence<'a> {
    pub history: &'a History,
    /// Where usage comes from. Unset until that has been read up to the present.
    pub source: Option<&'a str>,
    pub failure: Option<&'a Reason>,
    /// Since when this process has been collecting it.
    pub listening_since: Timestamp,
    /// What a Kruize server says of the workload, once it has been asked.
    pub advised: Option<Result<&'a [Advised], &'a Reason>>,
}

/// What a result follows at once, and exactly.
#[derive(Clone, Debug, PartialEq)]
pub struct Inputs {
    pub assignment: Assignment,
    baseline: Sizes,
    limit_ratios: SmallMap<f64>,
    jvms: BTreeMap<String, Jvm>,
    error: Option<Reason>,
    learning_period: SignedDuration,
}

/// The default one has nothing to say yet.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Evaluation {
    /// Unset where the last Recommendation is to stay.
    pub spec: Option<RecommendationSpec>,
    pub status: Option<RecommenderStatus>,
    /// Unset if it has no result, and so should be tried again as soon as there is news.
    pub due: Option<Timestamp>,
}

/// With the usage behind them.
type Found = (Results, Option<Span>);

impl Inputs {
    pub fn new(workload: &IndexedWorkload<'_>, resolved: &Resolved<'_>, history: &History, now: Timestamp) -> Self {
        let (baseline, learning_period) = (workload.baseline().sizes(), learning_period(workload, &resolved.settings));
        let span = history::span(history, workload.kind(), baseline.keys());
        let is_preliminary = span.is_none_or(|span| span.length() < learning_period);
        // After a pause, nobody knows at what hour the next Pod will start.
        let is_current = span.is_some_and(|span| now <= later_by(span.until, HOURLY));
        let horizon = if is_current { cadence::horizon(workload, resolved, now) } else { WEEKLY };
        let assignment = Assignment::new(workload, &resolved.settings, is_preliminary, horizon);
        let ratios = baseline.iter().filter_map(|(name, resources)| {
            Some((name.clone(), limit_ratio(resolved.settings.limit_rules(name).policy(Resource::Memory), resources)?))
        });
        Self {
            assignment,
            limit_ratios: ratios.collect(),
            jvms: jvms(workload, &resolved.settings, history),
            baseline,
            error: resolved.errors.first().cloned(),
            learning_period,
        }
    }

    pub fn evaluate(&self, workload: &IndexedWorkload<'_>, evidence: &Evidence<'_>, now: Timestamp) -> Evaluation {
        let recipe = self.error.clone().map_or(self.assignment.steady.as_ref().map_err(Reason::clone), Err);
        let source = match recipe.as_ref().map(|recipe| &recipe.method) {
            Ok(Method::Vpa) => Some("a VerticalPodAutoscaler"),
            Ok(Method::KruizeServer(_)) => evidence.advised.map(|_| "Kruize"),
            Ok(_) => evidence.source,
            Err(_) => Some(""),
        };
        let Some(source) = source else { return Evaluation::default() };
        let status = |reason: &Reason, workings, reports| {
            Some(RecommenderStatus {
                policy: self.assignment.name.clone(),
                source: source.into(),
                note: reason.into(),
                workings,
                reports,
                jvms: self.baseline.keys().filter(|name| reports_heap(evidence.history, name)).cloned().collect(),
            })
        };
        let (recipe, (results, span)) =
            match recipe.and_then(|recipe| Ok((recipe, self.compute(recipe, workload, evidence, now)?))) {
                Ok(found) => found,
                Err(reason) => {
                    return Evaluation { spec: None, status: status(&reason, Vec::new(), Vec::new()), due: None };
                }
            };
        let startup = match &self.assignment.startup {
            Some(Ok(RecommendationPolicy { method: Method::Rules(rules), .. })) => {
                Results::by_rules(rules, Track::startup, evidence.history, &self.baseline)
            }
            Some(_) => Results {
                sizes: own(workload).map(|own| own.startup.clone()).unwrap_or_default(),
                ..Results::default()
            },
            None => Results::default(),
        };

        let name = computed_name(workload.reference());
        let is_taken = workload.recommendation_named(&name).is_some_and(|recommendation| !recommendation.is_own);
        let by = format!("by {} from {source}", self.assignment.name);
        let reason = match &self.assignment.startup {
            _ if results.sizes.is_empty() => {
                Code::ReportOnly.because(format!("results {by} are reported, and change no Recommendation"))
            }
            _ if is_taken => {
                Code::NameTaken.because(format!("Recommendation {name} is not snug's own; delete or rename it"))
            }
            Some(Err(reason)) => reason.code.because(format!("the last startup values are kept: {}", reason.message)),
            _ if let Some(stale) = staleness(recipe, workload, evidence, span, now) => stale,
            _ if span.is_some_and(|span| span.length() < self.learning_period) => Code::Preliminary
                .because(format!("Recommendation {name} is computed {by}, with less usage than the learning period")),
            _ => Code::Computed.because(format!("Recommendation {name} is computed {by}")),
        };
        let spec = RecommendationSpec::new(workload.reference(), &results.sizes, &startup.sizes, span)
            .with_heaps(&results.heaps);
        Evaluation {
            spec: Some(spec).filter(|spec| !spec.containers.is_empty() && !is_taken),
            status: status(&reason, [results.workings, startup.workings, results.caveats].concat(), results.reports),
            due: Some(later_by(now, recipe.every)),
        }
    }

    fn compute(
        &self,
        recipe: &RecommendationPolicy,
        workload: &IndexedWorkload<'_>,
        evidence: &Evidence<'_>,
        now: Timestamp,
    ) -> Result<Found, Reason> {
        let (history, baseline) = (evidence.history, &self.baseline);
        let measured = |compute: &dyn Fn() -> Result<Results, Reason>| {
            evidence.failure.cloned().map_or(Ok(()), Err)?;
            let lack =
                format!("{} has no usage of its containers past their start", evidence.source.unwrap_or_default());
            Ok((compute()?.or_else(lack)?, history::span(history, workload.kind(), baseline.keys())))
        };
        let (mut results, span) = match &recipe.method {
            Method::Rules(rules) => {
                measured(&|| Results::with_heaps(rules, &recipe.heap, &self.jvms, history, baseline))
            }
            Method::Kruize(tuning) => measured(&|| {
                let each = baseline
                    .iter()
                    .filter_map(|(name, &current)| Some((name, Record::of_history(history.get(name)?, current))));
                Ok(Results::by_kruize(tuning, each.collect::<Vec<_>>().iter().map(|(name, record)| (*name, record))))
            }),
            Method::KruizeServer(tuning) => {
                let advised = evidence.advised.unwrap_or(Ok(&[])).map_err(Reason::clone)?;
                following_kruize(Results::from_server(tuning, advised, baseline), workload, now)
            }
            Method::Vpa => following_vpa(workload, now),
        }?;
        results.leave_room(history, &recipe.method, |name| self.limit_ratios.get(name).copied());
        Ok((results, span))
    }
}

fn reports_heap(history: &History, container: &str) -> bool {
    history.get(container).is_some_and(|history| history.tracks.contains_key(&Track::HeapLow))
}

/// Any other JVM is sized like any container, and the sizing function keeps its memory above its heap.
fn jvms(workload: &IndexedWorkload<'_>, settings: &Settings, history: &History) -> BTreeMap<String, Jvm> {
    let has_any = history.keys().any(|name| reports_heap(history, name));
    let containers = has_any.then(|| workload.baseline().containers).into_iter().flatten().filter(|container| {
        reports_heap(history, &container.name)
            && container.launch.barrier.is_none()
            && runtime::keeps_heap(workload, settings, &container.name).is_none()
    });
    let each = containers.map(|container| {
        let is_kept = settings.limit_rules(&container.name).policy(Resource::Memory).policy == LimitKind::RequestsOnly;
        let fixed_limit = container.resources.limits.memory.filter(|_| is_kept);
        (container.name.clone(), Jvm { original: runtime::original_heap(&container), fixed_limit })
    });
    each.collect()
}

fn following_kruize((results, span): Found, workload: &IndexedWorkload<'_>, now: Timestamp) -> Result<Found, Reason> {
    if let Some(span) = span.filter(|span| now > later_by(span.until, SILENCE_OF_KRUIZE)) {
        return Err(Code::StaleUsage.because(format!("Kruize's newest recommendation is from {:.0}", span.until)));
    }
    // A short term never spans a learning period, so the span grows from where it first began.
    let began = own(workload).and_then(|own| own.observed_from).unwrap_or(now);
    let span = span.map(|span| Span { from: span.from.min(began), ..span });
    Ok((results.or_else("Kruize has no experiment for it".into())?, span))
}

fn following_vpa(workload: &IndexedWorkload<'_>, now: Timestamp) -> Result<Found, Reason> {
    let none = || Code::SourceFailed.because("no VerticalPodAutoscaler in mode Off names it; create one");
    let Vpa { name, created, recommended, doubt, .. } = workload.passive_vpa().ok_or_else(none)?;
    let sizes = if doubt.is_none() { recommended.clone() } else { Sizes::new() };
    let lack = format!("VerticalPodAutoscaler {name} has {}", doubt.as_deref().unwrap_or("no target yet"));
    let span = Span { from: created.unwrap_or(now), until: now };
    Ok((Results { sizes, ..Results::default() }.or_else(lack)?, Some(span)))
}

pub(super) fn own<'a>(workload: &IndexedWorkload<'a>) -> Option<&'a Recommendation> {
    workload.recommendations().into_iter().find(|recommendation| recommendation.is_own)
}

pub(super) fn learning_period(workload: &IndexedWorkload<'_>, settings: &Settings) -> SignedDuration {
    if workload.cluster_settings().waits_for_learning { settings.learning_period } else { SignedDuration::ZERO }
}

/// A source that answers, but has nothing on Pods that run.
fn staleness(
    recipe: &RecommendationPolicy,
    workload: &IndexedWorkload<'_>,
    evidence: &Evidence<'_>,
    span: Option<Span>,
    now: Timestamp,
) -> Option<Reason> {
    let (newest, pods) =
        (span.filter(|_| matches!(recipe.method, Method::Rules(_) | Method::Kruize(_)))?.until, workload.pods());
    let ready_since = pods.iter().filter(|own| own.pod.ready).filter_map(|own| own.pod.since).min()?;
    (now > later_by(newest.max(ready_since).max(evidence.listening_since), SILENCE)).then(|| {
        Code::StaleUsage
            .because(format!("{} has had no usage of its Pods since {newest:.0}", evidence.source.unwrap_or_default()))
    })
}
