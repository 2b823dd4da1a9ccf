//! The one function that sizes a Pod. The webhook, the applier and `snug plan` all call [`size`].
//!
//! 1. `desired` and `change`: what each container should have, and then that within the bounds on one container.
//! 2. `bounds`: what the Pod as a whole must stay within.
//! 3. `fit`: what fraction of the way from its original to its desired resources each container is granted.
//! 4. Last, the result is judged as the API server would judge it, whatever the steps above believed.
//!
//! `heap` wraps these steps: a JVM gets the target's heap only if its memory comes out large enough. `ceilings`
//! and `pod_level` then bring along what follows the containers' sizes.

mod bounds;
mod ceilings;
mod change;
mod desired;
mod fit;
mod heap;
pub mod in_place;
pub mod obstacle;
mod pod_level;
pub mod quota;

use self::change::GrantedFractions;
use crate::api::target::Target;
use crate::model::constraints::Constraints;
use crate::model::pod::{Pod, Qos, Role};
use crate::model::quantity::Quantity;
use crate::model::quota::Quota;
use crate::model::reason::{Code, Reason};
use crate::model::resources::{Field, Resource, Side, Sizes};

#[derive(Clone, Debug, PartialEq)]
pub struct SizedPod {
    /// The Pod at its new size, or `None` when no size is known to be valid and the Pod must be left as it is.
    pub pod: Option<Pod>,
    pub reasons: Vec<Reason>,
    /// Set if a quota's present headroom held the Pod back, to the last of `reasons` that says so.
    pub quota_headroom: Option<Reason>,
}

/// Sizes a Pod from its original resources. If the Pod exists, `running` is its present spec, and what it already holds
/// of a quota or a node is never taken from it.
pub fn size(original: &Pod, target: &Target, constraints: &Constraints<'_>, running: Option<&Pod>) -> SizedPod {
    let mut cramped = Vec::new();
    loop {
        let mut reasons = skipped_containers(original, target);
        let launched = heap::give(original, target, &cramped, &mut reasons);
        let mut sized = size_resources(&launched, target, constraints, running, reasons);
        let Some(pod) = &mut sized.pod else { return sized };
        if let Some(name) = heap::cramped(pod, target) {
            cramped.push(name.clone());
            continue;
        }
        ceilings::give(original, pod, target, &mut sized.reasons);
        pod_level::follow_containers(pod, target, |pod| is_admissible(pod, constraints));
        sized.reasons.extend(pod_level::pins(original, pod, target));
        return sized;
    }
}

/// Returns the size that a new Pod ends up with, whatever the quotas' headroom is at the moment.
pub fn lasting_size(original: &Pod, target: &Target, constraints: &Constraints<'_>) -> Pod {
    size(original, target, &constraints.lasting(), None).pod.unwrap_or_else(|| original.clone())
}

fn size_resources(
    original: &Pod,
    target: &Target,
    constraints: &Constraints<'_>,
    running: Option<&Pod>,
    mut reasons: Vec<Reason>,
) -> SizedPod {
    if let Some(reason) = bounds::best_effort_barrier(original, constraints) {
        reasons.push(reason);
        return SizedPod { pod: None, reasons, quota_headroom: None };
    }

    let changes =
        Resource::ALL.map(|resource| change::desired_changes(original, target, resource, constraints, &mut reasons));
    let mut pod = original.clone();
    changes.iter().flatten().for_each(|change| change.grant(&mut pod, GrantedFractions::FULL));

    let bounds = bounds::for_pod(original, &pod, target, constraints, running);
    let mut quota_headroom = None;
    for (resource, changes) in Resource::ALL.into_iter().zip(&changes) {
        fit::fit(&mut pod, resource, changes, &bounds, &mut reasons, &mut quota_headroom);
        changes.iter().for_each(|change| change.keep_whole_cores(&mut pod));
        if let Some(objection) = objection(&pod, resource, constraints) {
            changes.iter().for_each(|change| change.revoke(&mut pod));
            reasons.push(objection);
        }
    }
    let class_is_chosen = changes.iter().flatten().any(|change| change.desired.is_equal_by_choice);
    if original.qos() == Qos::Burstable && pod.qos() == Qos::Guaranteed && !class_is_chosen {
        pod = stay_burstable(&pod, original, constraints, &bounds);
        reasons.push(Code::QoSPreserved.because("a request is kept below its limit, so that the Pod stays Burstable"));
    }
    SizedPod { pod: is_admissible(&pod, constraints).then_some(pod), reasons, quota_headroom }
}

/// Whether the API server would accept these resources, quota aside.
pub fn is_admissible(pod: &Pod, constraints: &Constraints<'_>) -> bool {
    Resource::ALL.into_iter().all(|resource| objection(pod, resource, constraints).is_none())
}

/// Whether a Pod that could be created as it `arrived` still can be as `sized`. That is only in doubt where it was sized
/// from other originals, as when a patched template has been copied with its record.
pub fn is_no_worse(arrived: &Pod, sized: &Pod, constraints: &Constraints<'_>) -> bool {
    let fits_quota = |quota: &&Quota, field: Field| {
        let mut pairs = arrived.containers.iter().zip(&sized.containers);
        let is_dropped =
            pairs.any(|(before, after)| before.resources[field].is_some() && after.resources[field].is_none());
        let [before, after] = [arrived, sized].map(|pod| pod.footprint().or_zero(field));
        !quota.covers(sized)
            || quota.headroom(field).is_none_or(|headroom| !is_dropped && after <= before.max(headroom))
    };
    is_admissible(sized, constraints)
        && constraints.quotas.iter().all(|quota| Field::ALL.into_iter().all(|field| fits_quota(quota, field)))
        && bounds::fits_a_node(arrived, sized, constraints)
}

/// Returns the sizes to write: the Pod's own values, with both the request and the limit of each resource that was
/// sized. Otherwise Kubernetes would copy a new limit into a missing request.
pub fn to_write(written: &Pod, defaulted: &Pod, sized: &Pod) -> Sizes {
    let containers = written.containers.iter().zip(&defaulted.containers).zip(&sized.containers);
    let merged = containers.map(|((written, defaulted), sized)| {
        let mut resources = written.resources;
        for fields in Resource::ALL.map(|resource| [resource.request(), resource.limit()]) {
            if fields.iter().any(|&field| sized.resources[field] != defaulted.resources[field]) {
                fields.iter().for_each(|&field| resources[field] = sized.resources[field]);
            }
        }
        (written.name.clone(), resources)
    });
    merged.collect()
}

fn objection(pod: &Pod, resource: Resource, constraints: &Constraints<'_>) -> Option<Reason> {
    let (request, limit) = (resource.request(), resource.limit());
    let above =
        |amount: Option<Quantity>, most: Option<Quantity>| amount.zip(most).is_some_and(|(amount, most)| amount > most);
    let unchanged = |code: Code, rule: &str| code.because(format!("{resource} is left as it is: no size fits {rule}"));

    if pod.containers.iter().any(|container| above(container.resources[request], container.resources[limit])) {
        return Some(unchanged(Code::LimitBelowRequest, "under a container's limit"));
    }
    if above(pod.container_sum(request), pod.pod_level[request].or(pod.pod_level[limit]))
        || pod.long_running().any(|c| c.role == Role::Regular && above(c.resources[limit], pod.pod_level[limit]))
    {
        return Some(unchanged(Code::PodLevelResources, "the pod-level resources"));
    }
    let range = constraints.limit_ranges.iter().find(|range| !range.admits(pod, resource))?;
    Some(unchanged(Code::LimitRange, &format!("LimitRange {}", range.name)))
}

fn skipped_containers(pod: &Pod, target: &Target) -> Vec<Reason> {
    let skipped = target.containers.keys().filter_map(|name| match pod.container(name) {
        None => Some(Code::ContainerNotFound.because(format!(
            "{name}: the Recommendation names this container, which is not in the \
                 Pod; it is sized if a webhook injects it"
        ))),
        Some(container) if !target.reaches(container.role) => Some(Code::InitContainer.because(format!(
            "{name}: an init container that is no sidecar is sized only by the webhook, from a user's Recommendation"
        ))),
        Some(_) => None,
    });
    skipped.collect()
}

/// Opens the smallest gap between a request and its limit, in a resource that was changed anyway.
fn stay_burstable(pod: &Pod, original: &Pod, constraints: &Constraints<'_>, bounds: &[bounds::Bound<'_>]) -> Pod {
    for side in Side::ALL {
        for resource in Resource::ALL {
            for (index, before) in original.containers.iter().enumerate() {
                let mut candidate = pod.clone();
                let resources = &mut candidate.containers[index].resources;
                let (request, limit) = (resource.request(), resource.limit());
                if (resources[request], resources[limit]) == (before.resources[request], before.resources[limit]) {
                    continue;
                }
                match side {
                    Side::Request => resources[request] = Some(resources.or_zero(request) - resource.step()),
                    Side::Limit => resources[limit] = Some(resources.or_zero(limit) + resource.step()),
                }
                let fits =
                    resources.or_zero(request) > Quantity::ZERO && bounds.iter().all(|bound| bound.holds(&candidate));
                if fits && is_admissible(&candidate, constraints) {
                    return candidate;
                }
            }
        }
    }
    original.clone()
}

#[cfg(test)]
mod ceiling_tests;
#[cfg(test)]
mod limit_tests;
#[cfg(test)]
mod properties;
#[cfg(test)]
mod tests;
