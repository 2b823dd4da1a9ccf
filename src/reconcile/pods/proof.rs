//! Proof before disruption: that a Pod's replacement would differ from it, and would fit.

use jiff::SignedDuration;

use super::context::Context;
use super::plan::PodsPlan;
use super::state::Blocker;
use crate::index::originals;
use crate::model::pod::{Pod, Role};
use crate::model::quantity::Quantity;
use crate::model::resources::{Amounts, Field, Resources};
use crate::model::running::RunningPod;
use crate::model::workload::WorkloadKind;
use crate::reconcile::boost;
use crate::sizing::lasting_size;

/// How often to look again for room for a template patch or a crash-looping Pod's replacement. No watch reports on it.
pub const ROOM_RECHECK_INTERVAL: SignedDuration = SignedDuration::from_secs(30);

/// What the webhook would make of the Pod that follows this one, its boost aside.
pub fn replacement_for(context: &Context<'_>, pod: &RunningPod) -> Pod {
    let steady = originals::steady(pod);
    let record = originals::so_far(pod, context.workload.object).unwrap_or_default();
    let original = context.workload.defaulted(&originals::of_running(&steady, &record, context.target));
    lasting_size(&original, context.target, context.constraints)
}

/// Returns the Pod's replacement, if that would be any different.
pub fn would_differ(context: &Context<'_>, pod: &RunningPod) -> Result<Pod, Blocker> {
    let record = originals::saved_on(pod);
    let replacement = replacement_for(context, pod);
    let mut containers = pod.spec.containers.iter().zip(&replacement.containers);
    let has_short_ceiling = containers.any(|(now, then)| now.short_ceilings(then).next().is_some());
    if record.target.as_ref() == Some(&context.target.id)
        && record.applied == pod.spec.sizes()
        && pod.is_confirmed()
        && !has_short_ceiling
    {
        let why = "the Pod was created for this target size, and only the room in quotas or on nodes has changed since";
        return Err(Blocker::WouldNotDiffer(why));
    }
    if !pod.spec.differs_from(&replacement) && pod.is_confirmed() {
        return Err(Blocker::WouldNotDiffer("a new Pod would get the same resources"));
    }
    let mut pairs = pod.spec.containers.iter().zip(&replacement.containers).filter(|(now, then)| {
        now.role != Role::Init && (now.resources != then.resources || now.needs_new_process(then))
    });
    let is_only_injected =
        pairs.clone().next().is_some() && pairs.all(|(now, _)| context.workload.is_injected(&now.name));
    if context.settings.sizes_injected && is_only_injected {
        return Err(Blocker::WouldNotDiffer("only an injected sidecar would differ, and no Pod is replaced for one"));
    }
    Ok(replacement)
}

/// Checks that a rollout's Pods would fit. A DaemonSet's each need room on their own node. Other Pods are alike, so
/// the first speaks for all.
pub fn rollout_would_fit(
    context: &Context<'_>,
    plan: &PodsPlan<'_>,
    replacement: impl Fn(&RunningPod) -> Pod,
) -> Result<(), Blocker> {
    let mut pods = plan.running_pods().take(if context.constraints.daemon_share.is_some() { usize::MAX } else { 1 });
    pods.try_for_each(|pod| {
        // A surge Pod has to fit while the old one is still there.
        let freed = if context.must_surge() { Resources::default() } else { pod.spec.footprint() };
        fits(context, pod, &replacement(pod), freed)
    })
}

/// Checks that the replacement of an evicted Pod would fit.
pub fn would_fit(context: &Context<'_>, pod: &RunningPod, replacement: &Pod) -> Result<(), Blocker> {
    fits(context, pod, replacement, pod.spec.footprint())
}

/// The same for a Pod that is down for good. Its replacement may have to wait until increases are backed out, which
/// happens only for a Pod that waits.
pub fn rescue_would_fit(context: &Context<'_>, pod: &RunningPod, replacement: &Pod) -> Result<(), Blocker> {
    let Context { workload, constraints, .. } = context;
    let [wanted, original] = [replacement, &originals::before_snug(pod, workload.object)].map(|pod| pod.footprint());
    // An unset request counts as less than any other.
    let least = Amounts::from_fn(|resource| wanted.requests[resource].min(original.requests[resource]));
    let home = pod.node.as_ref().and_then(|name| constraints.nodes.get(name));
    let would_be_cleared = home.is_some_and(|home| {
        replacement.placement.allows_now(home)
            && workload.nodes().occupancy.has_room_without_increases(home, pod, least)
    });
    if would_be_cleared {
        fits_quotas(context, replacement, pod.spec.footprint())
    } else {
        would_fit(context, pod, replacement)
    }
}

fn fits(context: &Context<'_>, pod: &RunningPod, replacement: &Pod, freed: Resources) -> Result<(), Blocker> {
    fits_quotas(context, replacement, freed)?;
    if fits_a_node(context, pod, replacement, freed) {
        return Ok(());
    }
    Err(Blocker::WouldNotFit("no node has room for a replacement; set largestNode if nodes are added on demand".into()))
}

fn fits_quotas(context: &Context<'_>, replacement: &Pod, freed: Resources) -> Result<(), Blocker> {
    let wanted = replacement.footprint();
    let baseline = context.workload.baseline().footprint();
    // A ReplicaSet creates the replacement while the old Pod still holds its quota. If only the template fits by then,
    // the template is what the replacement gets.
    let waits_for_old_pod = matches!(context.workload.kind(), WorkloadKind::StatefulSet | WorkloadKind::DaemonSet);
    for quota in context.constraints.quotas.iter().filter(|quota| quota.covers(replacement)) {
        let is_short = |&field: &Field| {
            // An unset amount counts as less than any other.
            let is_freed_in_time = waits_for_old_pod || wanted[field] <= baseline[field];
            let freed = if is_freed_in_time { freed.or_zero(field) } else { Quantity::ZERO };
            quota.headroom(field).is_some_and(|headroom| wanted.or_zero(field) > headroom + freed)
        };
        if let Some(field) = Field::ALL.into_iter().find(is_short) {
            let why = format!("ResourceQuota {} has too little {field} left for a replacement", quota.name);
            return Err(Blocker::WouldNotFit(why));
        }
    }
    Ok(())
}

fn fits_a_node(context: &Context<'_>, pod: &RunningPod, replacement: &Pod, freed: Resources) -> bool {
    let Context { workload, constraints, .. } = context;
    let is_daemon = constraints.daemon_share.is_some();
    let placement = &replacement.placement;
    let nodes_come_on_demand = !constraints.largest_node.is_empty() && !is_daemon;
    if nodes_come_on_demand {
        return true;
    }
    // A Pod with no node has nothing to lose.
    let Some(home) = &pod.node else { return true };
    let must_stay = is_daemon || workload.is_tied_to_its_nodes() || workload.template().placement.node_name.is_some();
    let siblings = if placement.is_one_per_node && !must_stay { workload.pods() } else { Vec::new() };
    // Admission trims a boost to the quota's headroom, but not to a node's.
    let wanted = boost::while_starting(workload, replacement, &constraints.lasting(), context.now()).footprint();
    constraints.nodes_or(must_stay.then_some(home)).any(|node| {
        let is_home = node.name == *home;
        let may_move_there = || {
            !must_stay
                && constraints.nodes.get(home).is_none_or(|home| placement.shares_topology(home, node))
                && siblings.iter().all(|own| own.pod.node.as_ref() != Some(&node.name))
        };
        let freed = if is_home { freed.requests } else { Amounts::default() };
        (is_home || may_move_there())
            && (is_daemon || placement.allows_now(node))
            && workload.nodes().occupancy.has_room(node, wanted.requests, freed)
    })
}
