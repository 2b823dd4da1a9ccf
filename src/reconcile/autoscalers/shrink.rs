//! `hpa.shrink-at-min-replicas`: takes back the CPU that an HPA's fewest replicas leave idle, and returns it as soon as
//! the HPA adds one. The HPA is never edited.
//!
//! A shrunk request keeps utilization under the target, and reaches the template's before the load would have scaled
//! out. Only a jump that outruns the raise adds replicas early, and each of those makes the next shrink wait longer.

use jiff::{SignedDuration, Timestamp};

use super::original_targets::original;
use crate::api::target::{Shrink, Target};
use crate::index::IndexedWorkload;
use crate::model::pod::Pod;
use crate::model::quantity::Quantity;
use crate::model::reason::Code;
use crate::model::resources::{Resource, Resources, Sizes};
use crate::model::scaler::UtilizationMetric;
use crate::model::time::{doubling, later_by, stored};
use crate::settings::Settings;

/// The request, as a percentage of the one at which the recommended CPU would just meet the HPA's target.
const REQUEST_PERCENT: u128 = 105;
/// How long Pods keep their template after the HPA is back at its minimum. By then the last hour's peak is theirs alone.
const FIRST_WAIT: SignedDuration = SignedDuration::from_hours(1);
const LONGEST_WAIT: SignedDuration = SignedDuration::from_hours(7 * 24);

/// Lists the metrics to stay under, which is none where snug may not shrink.
fn metrics<'a>(workload: &IndexedWorkload<'a>, settings: &Settings) -> Vec<&'a UtilizationMetric> {
    if !workload.may_shrink(settings) || !workload.resizes_without_restart(settings) {
        return Vec::new();
    }
    let mut all = workload.utilization_metrics(settings);
    all.retain(|(_, metric)| metric.resource == Resource::Cpu);
    let asked = workload.representative_pod();
    let is_usable = all.iter().all(|(scaler, metric)| {
        metric.percent > 0 && metric.request(&asked).is_some() && original(scaler, metric) == metric.percent
    });
    if is_usable { all.into_iter().map(|(_, metric)| metric).collect() } else { Vec::new() }
}

pub fn is_on(workload: &IndexedWorkload<'_>, settings: &Settings) -> bool {
    !metrics(workload, settings).is_empty()
}

/// Turns what containers need into the requests that keep them under the HPA's target. A container that needs all of its
/// template is left at that.
pub fn under_target(workload: &IndexedWorkload<'_>, settings: &Settings, recommended: &Sizes) -> Sizes {
    let mut sizes = recommended.clone();
    let metrics = metrics(workload, settings);
    if metrics.is_empty() {
        return sizes;
    }
    let asked = workload.representative_pod();
    let each = metrics.iter().flat_map(|metric| requests_for(metric, &asked, settings, recommended));
    let requests: Vec<(&String, Quantity)> = each.collect();
    for (name, resources) in &mut sizes {
        if metrics.iter().any(|metric| metric.counts(name, Resource::Cpu)) {
            let most = requests.iter().filter(|(other, _)| *other == name).map(|&(_, request)| request).max();
            let template = asked.container(name).and_then(|container| container.resources.requests.cpu);
            resources.copy(Resource::Cpu, &Resources::default());
            resources.requests.cpu = most.filter(|&most| Some(most) < template);
        }
    }
    sizes
}

/// An HPA adds its containers up, so those with CPU to spare make up for those that have none.
fn requests_for<'p>(
    metric: &UtilizationMetric,
    asked: &'p Pod,
    settings: &Settings,
    recommended: &Sizes,
) -> Vec<(&'p String, Quantity)> {
    let counted = asked.long_running().filter(|container| metric.counts(&container.name, Resource::Cpu));
    let needs = counted.map(|container| {
        let template = container.resources.or_zero(Resource::Cpu.request());
        let used = recommended.get(&container.name).and_then(|recommended| recommended.requests.cpu);
        let need = used.map_or(template, |used| {
            used.scaled(REQUEST_PERCENT, 1)
                .round_up(Quantity::milli(metric.percent.into()))
                .scaled(1, metric.percent.into())
        });
        (
            &container.name,
            if settings.sizes(&container.name, Resource::Cpu) { need } else { need.max(template) },
            template,
        )
    });
    let needs: Vec<_> = needs.collect();
    // Subtracting amounts stops at zero.
    let lacking: Quantity = needs.iter().map(|&(_, need, template)| need - template).sum();
    let spare: Quantity = needs.iter().map(|&(_, need, template)| template - need).sum();
    let each = needs.into_iter().map(|(name, need, template)| {
        let made_up = (template - need).scaled(lacking.as_milli(), spare.as_milli());
        (name, (need + made_up).round_up(Resource::Cpu.step()))
    });
    each.collect()
}

/// Follows the HPA's replicas, and takes CPU out of the target while there are more than its fewest and for a time after.
pub fn follow_replicas(
    workload: &IndexedWorkload<'_>,
    settings: &Settings,
    target: &mut Target,
    last: Option<&Target>,
    now: Timestamp,
) {
    target.adjustments.retain(|note| !Code::is_among(&note.reason, &[Code::AtMinReplicas, Code::ScaledOut]));
    let metrics = metrics(workload, settings);
    if metrics.is_empty() {
        return target.shrink = None;
    }
    let is_counted = |name: &String| metrics.iter().any(|metric| metric.counts(name, Resource::Cpu));
    let is_shrunk =
        |target: &Target| target.containers.iter().any(|(name, set)| is_counted(name) && set.has(Resource::Cpu));
    let before = last.and_then(|last| last.shrink.clone()).unwrap_or_default();
    let was_shrunk = workload.last_target().is_some_and(is_shrunk);
    let shrink = next(before, workload.is_above_min_replicas(), was_shrunk, now);
    let wait = match &shrink.resumes_at {
        _ if shrink.scaled_out => Some("while the HPA runs more than its minReplicas".into()),
        Some(resumes) if now < resumes.0 => Some(format!("until {}, since the HPA has only just scaled in", resumes.0)),
        _ => None,
    };
    let note = match wait {
        Some(wait) => {
            return_cpu(target, &metrics);
            Some(Code::ScaledOut.because(format!("cpu stays at the template's size {wait}")))
        }
        None => is_shrunk(target).then(|| {
            Code::AtMinReplicas.because(
                "the HPA is at its minReplicas, so cpu is sized to keep utilization just under the HPA's target",
            )
        }),
    };
    target.adjustments.extend(note.iter().map(Into::into));
    target.shrink = Some(shrink);
}

/// Keeps a target that nothing else may change, but for its CPU once the HPA scales out. New Pods would otherwise be
/// shrunk too, and drive the HPA to its maximum.
pub fn while_frozen(workload: &IndexedWorkload<'_>, last: &Target, now: Timestamp) -> Target {
    let mut target = last.clone();
    let Some(shrink) = last.shrink.clone().filter(|shrink| !shrink.scaled_out && workload.is_above_min_replicas())
    else {
        return target;
    };
    return_cpu(&mut target, &Vec::from_iter(workload.own_scalers().iter().flat_map(|scaler| &scaler.metrics)));
    target.adjustments.retain(|note| !Code::is_among(&note.reason, &[Code::AtMinReplicas]));
    Target { shrink: Some(next(shrink, true, false, now)), ..target }.with_id()
}

fn return_cpu(target: &mut Target, metrics: &[&UtilizationMetric]) {
    for (name, resources) in &mut target.containers {
        if metrics.iter().any(|metric| metric.counts(name, Resource::Cpu)) {
            resources.copy(Resource::Cpu, &Resources::default());
        }
    }
    target.containers.retain(|_, resources| !resources.is_empty());
}

fn next(before: Shrink, is_scaled_out: bool, was_shrunk: bool, now: Timestamp) -> Shrink {
    match (before.scaled_out, is_scaled_out) {
        (false, true) => {
            let is_recent = before.resumes_at.as_ref().is_some_and(|resumed| now < later_by(resumed.0, LONGEST_WAIT));
            let earlier = if is_recent { before.strikes } else { 0 };
            // A load that scales out at the template's request too shows that the strikes were not the shrink's doing.
            let strikes = if was_shrunk { earlier.saturating_add(1) } else { earlier.saturating_sub(1) };
            Shrink { scaled_out: true, resumes_at: None, strikes }
        }
        (true, false) => {
            let wait = doubling(FIRST_WAIT, before.strikes.max(1)).min(LONGEST_WAIT);
            Shrink { scaled_out: false, resumes_at: Some(stored(later_by(now, wait))), ..before }
        }
        _ => before,
    }
}
