//! A Sizing's conditions.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::results::StageResults;
use super::{pods, read_back};
use crate::api::delivery::Delivery;
use crate::api::sizing::{
    BOOST_READY, BREAKER_OPEN, HEAP_BASELINE_READY, KNATIVE_VALID, READY, RECOMMENDATION_READY, RECOMMENDER_READY,
    RUNTIME_DETECTED, RuntimeProfile, SCALE_POINT_PRESERVED, SETTINGS_VALID, TARGET_APPROVED,
};
use crate::index::{IndexedWorkload, Recommendation, permission, runtime};
use crate::model::pod::Pod;
use crate::model::reason::{Code, Reason};
use crate::model::resources::describe_changes;
use crate::model::workload::WorkloadKind;
use crate::reconcile::conditions::Conditions;
use crate::reconcile::desired::NextPod;
use crate::reconcile::pods::PodsOutcome;
use crate::settings::Resolved;

/// A condition's type, and whether it is true and why. It is left out of the status if it has no outcome.
pub type Entry = (&'static str, Option<Result<Reason, Reason>>);

pub fn list(
    results: &StageResults<'_>,
    recommendation: Result<&Recommendation, Reason>,
    of_runtime: [Entry; 2],
) -> Vec<Condition> {
    let StageResults { workload, resolved, desired, previous, now, .. } = *results;
    let selected = |chosen: &Recommendation| Code::Selected.because(format!("Recommendation {}", chosen.origin.name));
    let entries = [
        (SETTINGS_VALID, Some(settings_are_valid(resolved))),
        (RECOMMENDATION_READY, Some(recommendation.map(selected))),
        (TARGET_APPROVED, Some(desired.next_pod.is_sized.clone())),
        (READY, Some(readiness(results))),
        (RECOMMENDER_READY, results.recommender().and_then(read_back::recommender_readiness)),
        (BREAKER_OPEN, results.delivery().and_then(breaker)),
        (BOOST_READY, boost(&desired.next_pod)),
        (SCALE_POINT_PRESERVED, results.autoscalers.outcome.clone()),
        (KNATIVE_VALID, knative(workload)),
    ];
    let generation = workload.sizing().map_or(1, |stored| stored.generation);
    let conditions = Conditions { previous: &previous.conditions, generation, now };
    entries.into_iter().chain(of_runtime).filter_map(|(kind, outcome)| Some(conditions.make(kind, &outcome?))).collect()
}

pub fn of_runtime(
    workload: &IndexedWorkload<'_>,
    baseline: &Pod,
    profile: Option<&RuntimeProfile>,
    heaps_are_known: Option<Result<Reason, Reason>>,
) -> [Entry; 2] {
    let problems = runtime::label_problems(workload, baseline);
    let detected = if problems.is_empty() {
        profile.map(|profile| {
            let each =
                profile.container_runtime_languages.iter().map(|(name, language)| format!("{name} runs {language}"));
            Ok(Code::Detected.because(each.collect::<Vec<_>>().join(", ")))
        })
    } else {
        Some(Err(Code::InvalidSetting.because(problems.join(". "))))
    };
    [(RUNTIME_DETECTED, detected), (HEAP_BASELINE_READY, heaps_are_known)]
}

fn settings_are_valid(resolved: &Resolved<'_>) -> Result<Reason, Reason> {
    let problems: Vec<&str> = resolved.errors.iter().take(10).map(|error| error.message.as_str()).collect();
    if problems.is_empty() {
        Ok(Code::Valid.because("every setting has a usable value"))
    } else {
        Err(Code::InvalidSetting.because(problems.join(". ")))
    }
}

fn readiness(results: &StageResults<'_>) -> Result<Reason, Reason> {
    let is_sized = results.desired.next_pod.is_sized.clone();
    if !results.pods_have_a_goal() {
        return is_sized;
    }
    if permission::cluster_restore(results.workload).is_none() {
        settings_are_valid(results.resolved)?;
    }
    let at_target = match &results.pods.outcome {
        PodsOutcome::LeftAlone => return results.workload.constraints().and(is_sized),
        PodsOutcome::Unreadable(problem) => return Err(problem.clone()),
        PodsOutcome::Planned(plan) => match &results.health.failure {
            Some(failure) if pods::replaces_a_failing_pod(plan) => pods::readiness(plan)
                .map_err(|remedy| remedy.code.because(format!("{}. {}", failure.message, remedy.message)))?,
            Some(failure) if !results.pods.to_baseline => return Err(failure.clone()),
            _ => pods::readiness(plan)?,
        },
    };
    if !results.pods.to_baseline {
        Ok(at_target)
    } else if results.resolved.settings.restore.is_some() {
        Err(Code::Restored.because("every Pod is at the template's size, and the workload is paused"))
    } else if permission::cluster_restore(results.workload).is_some() {
        Err(Code::Restored.because("every Pod is at the template's size, and snug is off"))
    } else {
        is_sized
    }
}

fn breaker(delivery: &Delivery) -> Option<Result<Reason, Reason>> {
    let why = delivery.breaker.as_ref()?;
    Some(Ok(Code::BreakerOpen
        .because(format!("{why}, so snug replaces no more Pods until you run snug apply or the target size changes"))))
}

fn boost(next_pod: &NextPod) -> Option<Result<Reason, Reason>> {
    Some(match next_pod.boost.as_ref()? {
        Ok(boosted) => Ok(Code::Boosted.because(describe_changes(&next_pod.pod.sizes(), &boosted.pod.sizes()))),
        Err(why) => Err(why.clone()),
    })
}

fn knative(workload: &IndexedWorkload<'_>) -> Option<Result<Reason, Reason>> {
    if *workload.kind() != WorkloadKind::Service {
        return None;
    }
    let problems = workload.knative_problems();
    Some(if problems.is_empty() {
        Ok(Code::Valid.because("Knative accepts every autoscaling annotation"))
    } else {
        Err(Code::InvalidKnativeAnnotation.because(problems.join(". ")))
    })
}
