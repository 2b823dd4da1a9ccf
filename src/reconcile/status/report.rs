//! Puts decisions into the words of a status: conditions, the Pod tally, the list of changes and Events.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use crate::api::sizing::{
    BOOST_READY, BREAKER_OPEN, Change, PodNote, PodTally, READY, RECOMMENDATION_READY, RECOMMENDER_READY,
    SETTINGS_VALID, SizingStatus, TARGET_APPROVED,
};
use crate::api::target::Target;
use crate::index::{originals, runtime};
use crate::model::event::Event;
use crate::model::reason::{Code, Reason};
use crate::model::resources::{Amounts, Resource, describe};
use crate::model::running::RunningPod;
use crate::model::small_map::SmallMap;
use crate::reconcile::pods::Plan;

pub const MAX_CHANGES: usize = 20;
pub const MAX_LISTED_PODS: usize = 100;

/// Writes conditions so that one whose status has not changed keeps its time.
pub struct Conditions<'a> {
    pub previous: &'a [Condition],
    pub generation: i64,
    pub now: Timestamp,
}

impl Conditions<'_> {
    /// True for `Ok`, false for `Err`.
    pub fn of(&self, kind: &str, outcome: &Result<Reason, Reason>) -> Condition {
        let (status, reason) = match outcome {
            Ok(reason) => ("True", reason),
            Err(reason) => ("False", reason),
        };
        let unchanged = self.previous.iter().find(|before| before.type_ == kind && before.status == status);
        Condition {
            type_: kind.into(),
            status: status.into(),
            reason: reason.code.to_string(),
            message: reason.message.clone(),
            observed_generation: Some(self.generation),
            last_transition_time: unchanged.map_or(Time(self.now), |before| before.last_transition_time.clone()),
        }
    }
}

pub fn tally(plan: &Plan<'_>) -> PodTally {
    let off_target = plan.pods.iter().filter(|outlook| !outlook.state.code.is_arrival()).take(MAX_LISTED_PODS);
    let listed = off_target.map(|outlook| PodNote {
        name: outlook.pod.name.clone(),
        note: (&outlook.state).into(),
        next: outlook.next.clone(),
    });
    let (total, requests) = (plan.pods.len(), mean_requests(plan.pods.iter().map(|outlook| outlook.pod)));
    PodTally { total, at_target: total - plan.off_target(), requests, off_target: listed.collect() }
}

fn mean_requests<'a>(pods: impl Iterator<Item = &'a RunningPod>) -> SmallMap<Amounts> {
    let mut all = BTreeMap::<String, Vec<Amounts>>::new();
    for (name, resources) in pods.flat_map(|pod| originals::steady(pod).sizes()) {
        all.entry(name).or_default().push(resources.requests);
    }
    let mean = |each: &[Amounts], resource: Resource| {
        let sum = each.iter().filter_map(|requests| requests[resource]).reduce(|a, b| a + b)?;
        Some(sum.scaled(1, each.len() as u128).round_up(resource.unit()))
    };
    all.into_iter().map(|(name, each)| (name, Amounts::from_fn(|resource| mean(&each, resource)))).collect()
}

/// Whether every Pod is at the target. A Pod that is stuck says more than one that is on its way.
pub fn readiness(plan: &Plan<'_>) -> Result<Reason, Reason> {
    let off_target = plan.pods.iter().filter(|outlook| !outlook.state.code.is_arrival());
    match (off_target.min_by_key(|outlook| outlook.state.code.is_progress()), &plan.shortfall) {
        (None, None) => Ok(Code::AtTarget.because("every Pod is at the target")),
        (None, Some(shortfall)) => Err(shortfall.clone()),
        (Some(outlook), _) => {
            let (count, total, Reason { code, message }) = (plan.off_target(), plan.pods.len(), &outlook.state);
            Err(code.because(format!("{count} of {total} Pods are off target; {}: {message}", outlook.pod.name)))
        }
    }
}

pub fn changes(previous: &SizingStatus, messages: impl Iterator<Item = String>, now: Timestamp) -> Vec<Change> {
    let mut changes = previous.changes.clone();
    changes.extend(messages.map(|message| Change { at: Time(now), message }));
    changes.split_off(changes.len().saturating_sub(MAX_CHANGES))
}

/// What is new about a target.
pub fn approval(last: Option<&Target>, target: &Target) -> Option<Reason> {
    let floors = last.map(|last| last.floors.clone()).unwrap_or_default();
    let is_steady = !target.has_recommendation()
        || last.is_some_and(|last| {
            (&last.recommendation, &last.containers) == (&target.recommendation, &target.containers)
        });
    if is_steady && floors != target.floors {
        return Some(match target.floors.is_empty() {
            true => Code::BumpUpEnded.because(format!("the bump-up has ended: {}", describe(&floors))),
            false => Code::BumpedUp.because(format!("the target is bumped up to {}", describe(&target.floors))),
        });
    }
    target.has_recommendation().then_some(())?;
    let what = match last {
        _ if target.request.is_some() && last.is_none_or(|last| last.request != target.request) => {
            "is applied on demand"
        }
        Some(last) if last.recommendation == target.recommendation && last.id == target.id => return None,
        Some(last)
            if last.recommendation == target.recommendation
                && last.step.as_ref().map(|step| &step.at) != target.step.as_ref().map(|step| &step.at) =>
        {
            "takes its next step"
        }
        Some(last) if last.recommendation == target.recommendation => "follows a change of settings",
        _ => "is approved",
    };
    let parts = [describe(&target.containers), runtime::describe(&target.jvm.heaps)]
        .into_iter()
        .filter(|part| !part.is_empty());
    let sizes = parts.reduce(|sizes, heaps| format!("{sizes}; {heaps}")).unwrap_or("nothing is sized".into());
    Some(Code::Approved.because(format!("Recommendation {} {what}: {sizes}", target.recommendation.name)))
}

/// What is new in a status. Coming from the stored one, it survives a restart without repeating itself.
pub fn news(previous: &SizingStatus, status: &SizingStatus) -> Vec<Event> {
    use Code::*;
    let mut news = Vec::new();
    // These follow from Events of their own.
    let told = [BumpedUp, BumpUpAtCeiling, Soaking, Watching, BackingOff];
    let notes = status.reasons.iter().filter(|note| !Code::is_among(&note.reason, &told));
    for note in notes.filter(|note| previous.reasons.iter().all(|before| before.reason != note.reason)) {
        let warning = Code::is_among(
            &note.reason,
            &[UnknownSetting, UnsupportedSetting, Unreadable, BumpUpLimited, GuardConditionUnknown],
        );
        news.push(Event { warning, reason: note.reason.clone(), message: note.message.clone() });
    }
    for condition in &status.conditions {
        let (before, Ok(code)) = (previous.condition(&condition.type_), condition.reason.parse()) else { continue };
        let is_new = before.is_none_or(|before| before.reason != condition.reason);
        let warning = match (condition.type_.as_str(), code) {
            (SETTINGS_VALID | RECOMMENDATION_READY, InvalidSetting | InvalidRecommendation) => {
                before.is_none_or(|before| before.message != condition.message).then_some(true)
            }
            (TARGET_APPROVED, ManagedByVPA | LearningPeriod | BelowThreshold | Expired) | (READY, Restored) => {
                is_new.then_some(false)
            }
            (
                RECOMMENDER_READY,
                SourceFailed | StaleUsage | PolicyNotFound | InvalidPolicy | NameTaken | JVMHeapUnknown
                | JVMHeapConflict,
            ) => is_new.then_some(true),
            (BOOST_READY, Boosted | WindowClosed | Paused | Restoring | InvalidSetting) => None,
            (BREAKER_OPEN | BOOST_READY, _) | (_, HPATargetReverted | InvalidKnativeAnnotation) => {
                is_new.then_some(true)
            }
            (READY, code) if OBSTACLES.contains(&code) => is_new.then_some(true),
            _ => None,
        };
        let told = |warning| Event { warning, reason: condition.reason.clone(), message: condition.message.clone() };
        news.extend(warning.map(told));
    }
    news
}

/// What keeps a running Pod from its target. A failed resize has its own Event.
pub const OBSTACLES: [Code; 18] = [
    Code::RestartRequired,
    Code::ResizeUnsupported,
    Code::PodNotResizable,
    Code::QoSChangeForbidden,
    Code::MemoryLimitsAddForbidden,
    Code::ResourceLimitsRemoveForbidden,
    Code::ResourceRequestsRemoveForbidden,
    Code::ResourceMemoryLimitCannotBeDecreased,
    Code::MemoryInUse,
    Code::JVMHeapDrift,
    Code::Overwritten,
    Code::WebhookUnreachable,
    Code::DisruptionBudget,
    Code::DisruptionRefused,
    Code::DoNotDisrupt,
    Code::RolloutBlocked,
    Code::WouldCauseDowntime,
    Code::ReplacementWouldNotFit,
];
