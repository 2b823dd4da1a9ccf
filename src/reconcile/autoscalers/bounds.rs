//! How far requests may go without changing when replicas are added.

use super::holds::hold;
use super::original_targets::{allowed_range, immovable, original, preserves_scale_point};
use crate::formats::knative::Scaling;
use crate::index::IndexedWorkload;
use crate::model::pod::Pod;
use crate::model::quantity::Quantity;
use crate::model::reason::{Code, Reason};
use crate::model::resources::{Resource, Resources, Sizes};
use crate::model::scaler::UtilizationMetric;
use crate::settings::{Preserve, Settings};

/// Memory stays this far above a target, because an HPA lets usage pass its target by a tenth before it acts,
/// and a new Pod takes time to help.
const PERCENT_OF_MEMORY_TARGET: u128 = 120;

/// Holds wanted sizes to what the workload's scalers can follow, and says what it held.
pub fn keep_scalable(workload: &IndexedWorkload<'_>, settings: &Settings, wanted: &mut Sizes) -> Vec<Reason> {
    if let Scaling::Memory(target) = workload.knative_scaling(settings) {
        return Vec::from_iter(stay_above(target, &workload.representative_pod(), wanted));
    }
    let mut all = workload.utilization_metrics(settings);
    all.retain(|(scaler, _)| preserves_scale_point(settings) && immovable(workload, scaler).is_none());
    // Containers' metrics go first. A Pod's bound takes containers back toward their originals, which keeps each within
    // its own.
    all.sort_by_key(|(_, metric)| metric.container.is_none());
    let held = all.into_iter().filter_map(|(scaler, metric)| {
        let asked = workload.representative_pod();
        let percent = original(scaler, metric);
        let resource = metric.resource;
        let (from, to) = (metric.request(&asked)?, metric.request(&asked.with_requests(wanted))?);
        let targets = allowed_range(settings, resource, percent);
        let most = from.scaled(percent.into(), (*targets.start()).into());
        let least =
            from.times(percent).round_up(Quantity::milli((*targets.end()).into())).scaled(1, (*targets.end()).into());
        let (target, reached) = match settings.hpa.preserve {
            _ if to < least => (targets.end(), least),
            Preserve::Always if to > most => (targets.start(), most),
            _ => return None,
        };
        go_part_way(metric, &asked, wanted, reached.distance(from), to.distance(from));
        let [reached, to] = [metric.request(&asked.with_requests(wanted))?, to].map(|amount| resource.show(amount));
        Some(Code::HPATargetBounds.because(format!(
            "the request for {metric} stops at {reached}, short of {to}, where the utilization target of \
             {scaler} reaches {target}%, the furthest that snug may move it"
        )))
    });
    held.collect()
}

/// Takes out of any target, even one that is only kept, the requests whose HPA has its owner's target again. A scaler
/// can change under a target.
pub fn keep_safe(workload: &IndexedWorkload<'_>, settings: &Settings, sizes: &mut Sizes) {
    for (name, resources) in sizes.iter_mut() {
        let goes_back =
            |&resource: &Resource| hold(workload, settings, name, resource).is_some_and(|hold| hold.goes_back);
        Resource::ALL
            .into_iter()
            .filter(goes_back)
            .for_each(|resource| resources.copy(resource, &Resources::default()));
    }
    sizes.retain(|_, resources| !resources.is_empty());
    if let Scaling::Memory(target) = workload.knative_scaling(settings) {
        stay_above(target, &workload.representative_pod(), sizes);
    }
}

/// Gives each container that the metric counts the same part of its change, rounded toward its original.
fn go_part_way(metric: &UtilizationMetric, asked: &Pod, wanted: &mut Sizes, part: Quantity, whole: Quantity) {
    let resource = metric.resource;
    for container in asked.long_running().filter(|container| metric.counts(&container.name, resource)) {
        let Some(to) = wanted.get_mut(&container.name).and_then(|wanted| wanted.requests[resource].as_mut()) else {
            continue;
        };
        let from = container.resources.or_zero(resource.request());
        let change = to.distance(from).scaled(part.as_milli(), whole.as_milli()).round_down(resource.step());
        *to = if *to > from { from + change } else { from - change };
    }
}

/// Keeps memory above Knative's target, or a Pod would be killed or evicted before a second one was added. The largest
/// container takes the difference.
fn stay_above(target: Quantity, asked: &Pod, wanted: &mut Sizes) -> Option<Reason> {
    let memory = Resource::Memory;
    let least = target.scaled(PERCENT_OF_MEMORY_TARGET, 100).round_up(memory.step());
    let lack = least - asked.with_requests(wanted).container_sum(memory.request()).unwrap_or_default();
    if lack == Quantity::ZERO {
        return None;
    }
    let sized = wanted.iter_mut().filter(|(name, wanted)| wanted.has(memory) && asked.container(name).is_some());
    let (name, largest) = sized.max_by_key(|(_, wanted)| wanted.requests.memory)?;
    let request =
        largest.requests.memory.or(asked.container(name)?.resources.requests.memory).unwrap_or_default() + lack;
    largest.requests.memory = Some(request);
    largest.limits.memory = largest.limits.memory.map(|limit| limit.max(request));
    let [request, target] = [request, target].map(|amount| memory.show(amount));
    let message =
        format!("{name}: the memory request is {request}, to stay above the {target} at which Knative adds Pods");
    Some(Code::KnativeMemoryTarget.because(message))
}
