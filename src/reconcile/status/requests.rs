//! What the scheduler counts for one of a workload's Pods.

use std::collections::BTreeMap;

use crate::api::sizing::EffectiveRequests;
use crate::index::{IndexedWorkload, OwnPod, originals};
use crate::model::pod::{Pin, Pod};
use crate::model::quantity::Quantity;
use crate::model::reason::{Code, Reason};
use crate::model::resources::{Amounts, Resource, Resources, Sizes};
use crate::model::running::RunningPod;
use crate::settings::Settings;

pub fn effective(
    workload: &IndexedWorkload<'_>,
    settings: &Settings,
    next_pod: &Pod,
    recommended: &Sizes,
) -> EffectiveRequests {
    let pods = lasting_pods(workload);
    let running: Vec<Pod> =
        pods.iter().filter(|own| !own.pod.terminating).map(|own| originals::steady(own.pod)).collect();
    let pods = if running.is_empty() { std::slice::from_ref(next_pod) } else { &running };
    EffectiveRequests {
        baseline: workload.representative_pod().footprint().requests,
        requested: mean(pods.iter().map(|pod| pod.footprint().requests).collect()),
        recommended: mean(pods.iter().map(|pod| as_recommended(pod, recommended, settings)).collect()),
    }
}

/// Returns what each container has on average in the Pods. It is empty where that is what the next Pod gets.
pub fn running(workload: &IndexedWorkload<'_>, next_pod: &Pod) -> Sizes {
    let pods = lasting_pods(workload).into_iter().map(|own| own.pod);
    let (means, next) = (mean_sizes(pods.filter(|pod| !pod.terminating)), next_pod.sizes());
    let each = next.iter().map(|(name, next)| (name.clone(), *means.get(name).unwrap_or(next)));
    Some(each.collect::<Sizes>()).filter(|running| *running != next).unwrap_or_default()
}

/// Counts the Pods that no node has room for.
pub fn unschedulable(workload: &IndexedWorkload<'_>) -> Option<u32> {
    let pods = lasting_pods(workload);
    let waiting = pods.iter().filter(|own| own.pod.unschedulable.is_some()).count() as u32;
    // A rollout's surge can wait for room while every replica runs.
    let missing = workload.replicas().saturating_sub(pods.len() as u32 - waiting);
    Some(waiting.min(missing)).filter(|&count| count > 0)
}

/// Names what keeps a running Pod's request above a new Pod's, where only a new Pod can be rid of it.
pub fn running_pins(workload: &IndexedWorkload<'_>, next_pod: &Pod) -> Vec<Reason> {
    let pods = lasting_pods(workload);
    let pinned = Resource::ALL.into_iter().filter_map(|resource| {
        let next = next_pod.total().or_zero(resource.request());
        let mut above =
            pods.iter().map(|own| &own.pod.spec).filter(|pod| pod.total().or_zero(resource.request()) > next);
        let pin = above.find_map(|pod| pod.pin(resource))?;
        Some(Code::RequestPinned.because(format!(
            "a running Pod's {resource} request stays above {} until it is replaced, because of {}",
            resource.show(next),
            pin.describe()
        )))
    });
    pinned.collect()
}

/// Lists the Pods that the status counts. A Job's are left out, since each that comes or goes would cost a write.
fn lasting_pods<'a>(workload: &IndexedWorkload<'a>) -> Vec<OwnPod<'a>> {
    if workload.kind().is_batch() { Vec::new() } else { workload.pods() }
}

/// Returns what each container has on average, any startup boost aside.
pub fn mean_sizes<'a>(pods: impl Iterator<Item = &'a RunningPod>) -> Sizes {
    let mut all = BTreeMap::<String, (Vec<Amounts>, Vec<Amounts>)>::new();
    for (name, resources) in pods.flat_map(|pod| originals::steady(pod).sizes()) {
        all.entry(name).or_default().extend([(resources.requests, resources.limits)]);
    }
    let means = |(requests, limits)| Resources { requests: mean(requests), limits: mean(limits) };
    all.into_iter().map(|(name, each)| (name, means(each))).collect()
}

fn as_recommended(pod: &Pod, recommended: &Sizes, settings: &Settings) -> Amounts {
    let mut pod = pod.with_requests(recommended);
    for resource in Resource::ALL {
        if settings.lowers_pod_level && !recommended.is_empty() && pod.pin(resource) == Some(Pin::PodLevel) {
            pod.pod_level.requests[resource] = pod.container_sum(resource.request());
        }
    }
    pod.footprint().requests
}

/// Returns the mean of each resource that any of them has.
fn mean(all: Vec<Amounts>) -> Amounts {
    Amounts::from_fn(|resource| {
        let sum: Quantity = all.iter().filter_map(|requests| requests[resource]).reduce(|a, b| a + b)?;
        Some(sum.scaled(1, all.len() as u128).round_up(resource.unit()))
    })
}
