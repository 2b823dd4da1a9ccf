//! Tells how pressing a workload is before its reconcile, so that it waits neither in the same queue nor for the same
//! limiter as less pressing work.

use crate::index::{IndexedWorkload, originals, permission};
use crate::model::resources::{ByResource, Resource};
use crate::model::running::RunningPod;
use crate::model::start::has_lost_readiness;

/// The most pressing lane comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Lane {
    /// A Pod is failing, or is about to.
    Urgent,
    /// Pods are on their way back from a size that did harm, which takes each up to three resizes, or are being restored.
    Relief,
    Routine,
}

impl Lane {
    /// A sign of harm is looked into at once. Until harm is proven, the workload's changes keep to their own limiter.
    pub fn for_queue(workload: &IndexedWorkload<'_>) -> Self {
        if may_be_harmed(workload) { Self::Urgent } else { Self::for_limiters(workload) }
    }

    pub fn for_limiters(workload: &IndexedWorkload<'_>) -> Self {
        let pods = workload.pods();
        let is_urgent = !workload.throttled().is_empty()
            || !workload.near_limit().is_empty()
            || workload.pods_with_unsaved_kills().next().is_some()
            || pods.iter().any(|own| is_failing(own.pod));
        if is_urgent {
            return Self::Urgent;
        }
        let is_relief = workload.guard().is_some_and(|guard| guard.reverting)
            || is_shrunk_but_scaled_out(workload)
            || pods.iter().any(|own| is_owed_relief(workload, own.pod))
            || permission::restore(workload, &workload.layers(&[]).settings()).is_some();
        if is_relief { Self::Relief } else { Self::Routine }
    }
}

fn may_be_harmed(workload: &IndexedWorkload<'_>) -> bool {
    let Some(guard) = workload.guard().filter(|guard| guard.decreases().next().is_some()) else { return false };
    let is_unready =
        |pod: &RunningPod| !pod.terminating && has_lost_readiness(pod) && workload.nodes().is_working_under(pod);
    guard.suspicion.is_some()
        || matches!(workload.guard_signals(), Some(Ok([_, alarms])) if !alarms.is_empty())
        || (!workload.kind().is_batch() && workload.pods().iter().any(|own| is_unready(own.pod)))
}

/// An HPA goes on adding replicas until the Pods have their template's request back.
fn is_shrunk_but_scaled_out(workload: &IndexedWorkload<'_>) -> bool {
    let is_on_its_way = || workload.tally().is_some_and(|pods| pods.at_target < pods.total);
    let shrink = workload.last_target().and_then(|target| target.shrink.as_ref());
    shrink.is_some_and(|shrink| workload.is_above_min_replicas() && (!shrink.scaled_out || is_on_its_way()))
}

fn is_failing(pod: &RunningPod) -> bool {
    let is_crowded_out = pod.unschedulable.is_some() && pod.increase != ByResource::default();
    let has_crashed = !pod.ready && pod.statuses.iter().any(|status| status.last_exit.is_some());
    !pod.annotations.is_empty() && !pod.terminating && (is_crowded_out || has_crashed || pod.termination.is_some())
}

/// Whether the Sizing says that the Pod has too little memory for a bump-up, is below a floor or has to give room back.
fn is_owed_relief(workload: &IndexedWorkload<'_>, pod: &RunningPod) -> bool {
    let target = workload.last_target();
    let lacks_a_bump_up = target.into_iter().flat_map(|target| &target.floors).any(|(name, least)| {
        let has = pod.spec.container(name).map(|container| container.resources).unwrap_or_default();
        let mut memory = [Resource::Memory.request(), Resource::Memory.limit()].into_iter();
        memory.any(|field| least[field].is_some() && field.exceeds(least[field], has[field]))
    });
    let is_below_a_floor = workload.guard().into_iter().flat_map(|guard| &guard.floors).any(|floor| {
        let before = originals::saved_on(pod).containers.get(&floor.container).copied();
        before.zip(originals::enforced(pod).get(&floor.container)).is_some_and(|(before, has)| floor.bars(&before, has))
    });
    let is_reclaimed = target.and_then(|target| target.budget.as_ref()).is_some_and(|budget| budget.reclaims)
        || workload.guard().is_some_and(|guard| guard.no_room.iter().any(|record| !record.nodes.is_empty()));
    lacks_a_bump_up || is_below_a_floor || (is_reclaimed && pod.increase != ByResource::default())
}
