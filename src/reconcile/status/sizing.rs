//! Puts a Sizing's status together from the result of every stage.

use super::actions;
use super::results::StageResults;
use super::{changes, conditions, pods, requests};
use crate::api::forecast::Forecast;
use crate::api::policy::Fallback;
use crate::api::sizing::{ApplyAnswer, BoostStatus, PolicyInEffect, SizingStatus};
use crate::index::{choice, permission, runtime};
use crate::reconcile::derived;
use crate::reconcile::forecast::Forecaster;
use crate::reconcile::pods::{Blocker, Shortfall};
use crate::settings::FALLBACK_REASONS;

pub fn status(results: &StageResults<'_>) -> SizingStatus {
    let StageResults { workload, resolved, desired, previous, .. } = *results;
    let plan = results.pods.plan();
    let is_overwritten =
        plan.is_some_and(|plan| matches!(plan.shortfall, Some(Shortfall::TemplateNotPatched(Blocker::Overwritten(_)))));
    let next_pod = if is_overwritten { &workload.defaulted(&workload.object.template) } else { &desired.next_pod.pod };
    let delivery = results.delivery();
    // With no size to count against, a tally would only cost a write for each Pod that comes or goes.
    let tally = if results.pods_have_a_goal() && delivery.is_some() { plan.map(pods::tally) } else { None };
    let recommendation = choice::usable(&workload.recommendations(), workload.last_target());
    let followed = recommendation.as_ref().ok().map(|&(followed, _)| followed);
    let baseline = workload.baseline();
    let profile = runtime::profile(workload, &baseline);
    let (heap_baselines, heaps_are_known) = runtime::heap_baselines(workload, &baseline);
    let of_runtime = conditions::of_runtime(workload, &baseline, profile.as_ref(), heaps_are_known);
    let mut injected = workload.measured_pod(&resolved.settings).sizes();
    injected.retain(|name, _| baseline.container(name).is_none());
    let status = SizingStatus {
        settings: resolved.layers.in_effect(&resolved.settings),
        policy: policy(results),
        answer: answer(results).or_else(|| previous.answer.clone()),
        baseline: baseline.sizes(),
        injected,
        effective_requests: None,
        forecast: None,
        unschedulable: requests::unschedulable(workload),
        idle_since: derived::idle_since(workload, results.now),
        grouped_by: derived::grouped_by(workload),
        replicas: (!workload.kind().is_batch()).then(|| workload.replicas()),
        recommended: recommendation.as_ref().map(|&(_, sizes)| sizes.clone()).unwrap_or_default(),
        user_recommendation: followed.filter(|one| !one.is_own).map(|one| one.origin.name.clone()),
        runtime_profile: profile.map(Box::new),
        jvm_heap_baselines: heap_baselines,
        target: desired.guarded.target.clone().map(Box::new),
        guard: unless_empty(desired.guarded.record.clone()),
        next_pod: next_pod.sizes(),
        running: if tally.is_some() { Default::default() } else { requests::running(workload, next_pod) },
        next_heaps: next_pod.heaps(),
        pod_requests: next_pod.footprint().requests,
        reasons: desired
            .next_pod
            .notes
            .iter()
            .cloned()
            .chain(requests::running_pins(workload, next_pod).iter().map(Into::into))
            .collect(),
        pods: tally,
        delivery: delivery.cloned().map(Box::new),
        boost: unless_empty(boosts(results)),
        reliability: unless_empty(desired.incidents.record.clone()),
        recommender: results.recommender().cloned().map(Box::new),
        scaler_moves: results.autoscalers.counts.clone(),
        conditions: conditions::list(results, recommendation.map(|(recommendation, _)| recommendation), of_runtime),
        changes: changes::list(results),
        actions: Vec::new(),
    };
    let effective = requests::effective(workload, &resolved.settings, next_pod, &status.recommended);
    let forecaster =
        Forecaster { workload, resolved, desired, recommended: &status.recommended, requested: effective.requested };
    let is_worth_saying = |forecast: &Forecast| forecast.requests != effective.recommended || !forecast.held.is_empty();
    SizingStatus {
        effective_requests: (effective != status.summed_requests()).then(|| effective.into()),
        forecast: forecaster.forecast(results.now).filter(is_worth_saying).map(Box::new),
        actions: actions::list(workload, previous, &status, results.now),
        ..status
    }
}

fn unless_empty<T: Default + PartialEq>(record: T) -> Option<Box<T>> {
    (record != T::default()).then(|| Box::new(record))
}

/// Answers a request from `snug apply`.
fn answer(results: &StageResults<'_>) -> Option<ApplyAnswer> {
    let request = results.workload.open_request()?.clone();
    let outcome = match (&results.desired.approval.outcome, &results.desired.guarded.awaiting_release_usage) {
        // The answer must not say that a Recommendation is in force when its decrease is not even being tried.
        (Ok(_), Some(withheld)) => withheld,
        (Ok(outcome) | Err(outcome), _) => outcome,
    };
    Some(ApplyAnswer { request, note: outcome.into() })
}

fn boosts(results: &StageResults<'_>) -> BoostStatus {
    let workload = results.workload;
    let next_pod = results.desired.next_pod.boost.as_ref().and_then(|boost| boost.as_ref().ok());
    BoostStatus {
        next_pod: next_pod.map(|boosted| boosted.pod.sizes()).unwrap_or_default(),
        budget: next_pod.and_then(|boosted| boosted.budget.clone()),
        pods: if workload.is_in_enabled_namespace() { pods::boosted(&workload.pods()) } else { Vec::new() },
    }
}

/// Records the workload's AutoscalingPolicy. A removed one is remembered until snug is free to act on its removal.
fn policy(results: &StageResults<'_>) -> Option<PolicyInEffect> {
    let StageResults { workload, resolved, previous, .. } = results;
    match (resolved.policy, &previous.policy) {
        (Some(policy), Some(last)) if !policy.problems.is_empty() && policy.name == last.name => Some(last.clone()),
        (Some(policy), _) => {
            let held = FALLBACK_REASONS.into_iter().filter(|&code| resolved.settings.fallback(code) == Fallback::Hold);
            let holds = held.map(|code| code.to_string()).collect();
            let default_limits = policy.default_limits.clone();
            Some(PolicyInEffect {
                name: policy.name.clone(),
                on_policy_removal: policy.on_removal,
                holds,
                default_limits,
            })
        }
        (None, last) if permission::freeze(workload, resolved).is_some() => last.clone(),
        (None, _) => None,
    }
}
