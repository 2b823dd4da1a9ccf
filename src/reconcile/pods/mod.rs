//! The Pods stage: brings a workload's running Pods to the target that is in force.
//!
//! - `goal`: what Pods are brought to, which is the target or their baseline.
//! - `resize`: the next step in place for each Pod. `failure` reads a resize that did not work.
//! - `relief`: what a Pod is owed because its size has done harm, which no method or hold keeps from it.
//! - `replace`: the gentlest disruption, for a Pod that needs more than a resize.
//! - `template`: the other way to deliver a target, under `PatchImmediateRollout`.
//! - `rescue`: the replacement of a Pod that is down at a size that has done harm.
//! - `crash_loop`: the eviction of a Pod that is down at any other wrong size.
//! - `gates` and `proof`: what every disruption must pass first.
//! - `circuit_breaker`: follows up the workload's one disruption, and stops them when they do not help.

mod circuit_breaker;
mod context;
mod crash_loop;
pub mod failure;
mod gates;
mod goal;
mod plan;
mod proof;
mod relief;
mod replace;
mod rescue;
mod resize;
mod state;
mod template;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use self::context::Context;
use self::goal::RolloutGoal;
pub use self::plan::{Action, PlannedDisruption, PodPlan, PodsPlan, Step, TemplatePatch};
pub use self::state::{Blocker, Hold, PodProgress, PodState, Shortfall};
use super::backoff;
use super::guard::{Canary, Guarded};
use super::inputs::{InputRequest, Inputs};
use crate::api::delivery::{Delivery, DisruptionKind};
use crate::api::pod_records::{Attempt, PodRecord};
use crate::index::{IndexedWorkload, OwnPod};
use crate::model::reason::Reason;
use crate::model::resources::Sizes;
use crate::model::running::RunningPod;
use crate::model::time::later_by;
use crate::model::updates::Strategy;
use crate::model::workload::WorkloadKind;
use crate::settings::{Resolved, Settings};

/// How often to look at a Pod that uses too much memory for its new limit. No watch reports on that.
const MEMORY_RECHECK_INTERVAL: SignedDuration = SignedDuration::from_secs(30);

/// What the stage makes of a workload's running Pods.
pub struct Pods<'a> {
    /// Whether Pods are going back to their baseline.
    pub to_baseline: bool,
    pub outcome: PodsOutcome<'a>,
}

pub enum PodsOutcome<'a> {
    /// There is no target, and no way back to take.
    LeftAlone,
    /// A LimitRange or a ResourceQuota cannot be read, so no Pod is changed.
    Unreadable(Reason),
    Planned(Box<PodsPlan<'a>>),
}

pub fn plan<'a>(
    workload: &IndexedWorkload<'a>,
    resolved: &Resolved<'_>,
    guarded: &Guarded,
    inputs: &Inputs,
) -> Result<Pods<'a>, InputRequest> {
    let Some(goal) = goal::choose(workload, resolved, guarded, inputs.now) else {
        return Ok(Pods { to_baseline: false, outcome: PodsOutcome::LeftAlone });
    };
    let outcome = match workload.constraints() {
        Err(problem) => PodsOutcome::Unreadable(problem),
        Ok(constraints) => {
            let RolloutGoal { target, settings, hold, delivery } = &goal;
            let context = Context {
                workload,
                target,
                guard: &guarded.record,
                constraints: &constraints,
                settings,
                hold: hold.as_ref(),
                goal_since: backoff::goal_since(Some(delivery), Some(&guarded.record)),
                goal: &backoff::goal(Some(delivery), Some(&guarded.record)),
                inputs,
            };
            let canary = guarded.canary.as_ref().map(|canary| (canary, resolved.settings.for_canary()));
            PodsOutcome::Planned(plan_steps(&context, workload.pods(), canary, delivery.clone())?.into())
        }
    };
    Ok(Pods { to_baseline: goal.target.is_baseline() && !matches!(goal.hold, Some(Hold::ReliefOnly(_))), outcome })
}

fn plan_steps<'a>(
    context: &Context<'_>,
    pods: Vec<OwnPod<'a>>,
    canary: Option<(&Canary, Settings)>,
    delivery: Delivery,
) -> Result<PodsPlan<'a>, InputRequest> {
    let wanted_template = template::wanted(context);
    let plan_pod = |own: OwnPod<'a>| {
        let own = OwnPod { outgoing: own.outgoing && !is_left_behind(context, &delivery, own.pod), ..own };
        match (&wanted_template, &canary) {
            (Some(_), _) if is_being_relieved(context, own.pod) => resize::plan_pod(context, own),
            (Some(wanted), _) => template::plan_pod(context, wanted, own),
            (None, Some((canary, settings))) if canary.is(own.pod) => plan_canary(context, canary, settings, own),
            (None, _) => resize::plan_pod(context, own),
        }
    };
    let pods: Vec<PodPlan<'a>> = pods.into_iter().filter(|own| !own.pod.terminating).map(plan_pod).collect();
    require_usage(&pods, context.inputs)?;

    let is_canary = |plan: &&PodPlan<'_>| canary.as_ref().is_some_and(|(canary, _)| canary.is(plan.pod));
    let canary_is_too_large = pods.iter().filter(is_canary).any(|plan| plan.is_too_large);
    let soaking = canary.map(|(canary, _)| Shortfall::Soaking(canary.progress.clone()));
    let mut plan = PodsPlan::new(pods, Delivery { canary_is_too_large, ..delivery }, soaking);
    circuit_breaker::follow_up(&mut plan, context.workload.object, context.now());
    limit_resizes(&mut plan, context.inputs);
    rescue::next_pod(context, &mut plan)?;
    crash_loop::evict(context, &mut plan, wanted_template.as_ref())?;
    if !plan.disrupts {
        match &wanted_template {
            Some(wanted) => template::patch(context, &mut plan, wanted)?,
            None => replace::next_pod(context, &mut plan)?,
        }
    }
    plan.delivery.reached |= plan.is_done();
    plan.recheck = next_recheck(&plan, context.now());
    Ok(plan)
}

/// Under `PatchImmediateRollout`, relief is all that snug resizes a Pod for.
fn is_being_relieved(context: &Context<'_>, pod: &RunningPod) -> bool {
    pod.annotations.contains_key(Attempt::KEY)
        || relief::owed(context, pod).is_some()
        || relief::may_be_below_a_floor(context, pod)
}

/// Whether snug has to bring a Pod of an earlier revision back to its baseline. A rollout can be stuck for good, so only
/// that of a template which snug has just restored is waited for.
fn is_left_behind(context: &Context<'_>, delivery: &Delivery, pod: &RunningPod) -> bool {
    let is_rolling_back = delivery.pending.as_ref().is_some_and(|pending| pending.kind == DisruptionKind::Patch);
    let is_waited_for = *context.workload.kind() == WorkloadKind::StatefulSet && !pod.ready;
    let is_never_replaced = is_waited_for || context.workload.object.updates.strategy == Strategy::OnDelete;
    context.target.is_baseline() && (is_never_replaced || !is_rolling_back)
}

/// Brings the canary to the decreases on trial. It is never replaced for them, since its replacement would not have
/// them.
fn plan_canary<'a>(context: &Context<'_>, canary: &Canary, settings: &Settings, own: OwnPod<'a>) -> PodPlan<'a> {
    let mut plan = resize::plan_pod(&Context { target: &canary.target, settings, hold: None, ..*context }, own);
    if plan.state.obstacle().is_some_and(|obstacle| obstacle.kind.is_cured_by_replacement()) {
        plan.state = PodState::Soaking(canary.progress.clone());
    }
    plan
}

fn require_usage(pods: &[PodPlan<'_>], inputs: &Inputs) -> Result<(), InputRequest> {
    let unsure = pods.iter().filter(|plan| plan.needs_usage);
    let nodes: BTreeSet<String> = unsure.filter_map(|plan| plan.pod.node.clone()).collect();
    if inputs.usage.is_none() && !nodes.is_empty() { Err(InputRequest::Usage(nodes)) } else { Ok(()) }
}

/// With too few tokens for all, the Pod that was OOM-killed last goes first, and those that are backing off go last.
/// Among Pods that are backing off, the one tried longest ago goes first, since its back-off may be for an earlier target.
fn limit_resizes(plan: &mut PodsPlan<'_>, inputs: &Inputs) {
    let mut due: Vec<_> = plan.pods.iter_mut().filter(|pod| pod.resizes_to().is_some()).collect();
    due.sort_by_key(|plan| {
        (inputs.backing_off.get(&plan.pod.name), Reverse(plan.pod.kills().map(|kill| kill.at).max()))
    });
    for pod in due.into_iter().skip(inputs.resize_tokens) {
        plan.is_rate_limited = true;
        plan.rate_limited.extend(pod.first_resize().map(|to| (pod.pod, to.clone())));
        *pod = PodPlan::new(pod.pod, PodState::RateLimited);
    }
}

fn next_recheck(plan: &PodsPlan<'_>, now: Timestamp) -> Option<Timestamp> {
    let of_pods = plan.pods.iter().filter_map(|pod| {
        let for_memory = pod.state.waits_for_less_memory_in_use().then(|| later_by(now, MEMORY_RECHECK_INTERVAL));
        pod.recheck.or(for_memory)
    });
    let removal_ends = plan.delivery.removal.as_ref().map(|removal| removal.until.0);
    let protection_ends = plan.running_pods().filter_map(|pod| pod.protected_until).filter(|&end| now < end);
    of_pods.chain(plan.recheck).chain(removal_ends).chain(protection_ends).min()
}

impl<'a> Pods<'a> {
    pub fn plan(&self) -> Option<&PodsPlan<'a>> {
        match &self.outcome {
            PodsOutcome::Planned(plan) => Some(plan),
            PodsOutcome::LeftAlone | PodsOutcome::Unreadable(_) => None,
        }
    }

    /// The resizes that are not retries. An HPA's target goes ahead of no others, or it would swing with each one.
    pub fn first_resizes(&self) -> Vec<(&'a RunningPod, &Sizes)> {
        let pods = self.plan().into_iter().flat_map(|plan| &plan.pods);
        pods.filter_map(|plan| Some((plan.pod, plan.first_resize()?))).collect()
    }

    /// The same for the resizes that wait for the limiter.
    pub fn rate_limited_resizes(&self) -> Vec<(&'a RunningPod, &Sizes)> {
        self.plan().into_iter().flat_map(|plan| &plan.rate_limited).map(|(pod, to)| (*pod, to)).collect()
    }

    pub fn is_resizing(&self) -> bool {
        self.plan().is_some_and(|plan| plan.is_rate_limited || plan.pods.iter().any(|pod| pod.resizes_to().is_some()))
    }

    /// Holds back the resizes of the Pods with these UIDs, each until the HPA named beside it has its new target.
    pub fn awaiting_hpa_targets(mut self, waiting: &BTreeMap<String, String>) -> Self {
        if let PodsOutcome::Planned(plan) = &mut self.outcome {
            for pod in &mut plan.pods {
                if let Some(hpa) = waiting.get(&pod.pod.uid) {
                    // A restart that is not sent must not stay on record, where it would count as one that had no effect.
                    if matches!(pod.state, PodState::BeingDisrupted(_)) {
                        (plan.delivery.pending, plan.disrupts) = (None, false);
                    }
                    *pod = PodPlan::new(pod.pod, PodState::AwaitingHpaTarget(hpa.clone()));
                }
            }
        }
        self
    }
}

#[cfg(test)]
mod tests;
