//! Shares quota out when a target is approved.
//!
//! At admission the cached quota lags behind a burst of Pods, so an increase is only safe if the
//! quota can afford it for every replica and the surge at once. What was granted stays granted while
//! the workload needs no more Pods and the quota is not lowered, however the headroom moves. It is taken
//! back when it keeps any workload's Pods from being created.

use std::cmp::Reverse;

use super::lasting_size;
use crate::api::target::{Budget, Target};
use crate::index::quota_ledger::{Claim, Ledger};
use crate::index::{IndexedWorkload, originals};
use crate::model::pod::Pod;
use crate::model::quantity::Quantity;
use crate::model::quota::Quota;
use crate::model::resources::{Field, Resources};
use crate::model::workload::WorkloadKind;

/// Returns the budget for taking Pods like `original` to the target, or `None` if no quota covers them.
pub fn allot(
    workload: &IndexedWorkload<'_>,
    original: &Pod,
    target: &Target,
    previous: Option<&Budget>,
) -> Option<Budget> {
    let Ok(constraints) = workload.constraints() else { return previous.cloned() };
    let quotas: Vec<&Quota> = constraints.quotas.iter().copied().filter(|quota| quota.covers(original)).collect();
    if quotas.iter().all(|quota| quota.hard.is_empty()) {
        return None;
    }
    let pods = workload.peak_pods();
    let hard = Resources::from_fn(|field| quotas.iter().filter_map(|quota| quota.hard[field]).min());
    let footprint_under = |ceiling: Resources| {
        let target = Target { budget: Some(Budget { pods, ceiling, ..Budget::default() }), ..target.clone() };
        lasting_size(original, &target, &constraints).footprint()
    };

    let wanted = footprint_under(Resources::default());
    let is_lowered = |before: &Budget| {
        Field::ALL
            .into_iter()
            .any(|field| hard[field].is_some_and(|now| before.hard[field].is_none_or(|then| now < then)))
    };
    let is_raised = |field: Field| wanted[field] > original.footprint()[field];
    let starves_a_workload = quotas.iter().any(|quota| {
        Field::ALL.into_iter().any(|field| is_raised(field) && starves_a_workload(workload, quota, field))
    });
    let reclaims = starves_a_workload || previous.is_some_and(|previous| previous.reclaims);
    let granted = previous
        .filter(|previous| pods <= previous.pods && !is_lowered(previous) && !starves_a_workload)
        .map(|previous| previous.per_pod)
        .unwrap_or_default();
    let ceiling = Resources::from_fn(|field| {
        let assured = original.footprint().or_zero(field).max(granted.or_zero(field));
        let wanted = wanted[field].filter(|&wanted| wanted > assured)?;
        let affordable =
            quotas.iter().filter_map(|quota| share(workload, quota, field, pods, reclaims)).min()?.max(assured);
        (affordable < wanted).then_some(affordable)
    });
    Some(Budget { pods, per_pod: footprint_under(ceiling), ceiling, hard, reclaims: reclaims && !ceiling.is_empty() })
}

/// Finds how much more of the field a quota would need, to admit a missing Pod of the workload at its template's size.
pub fn shortage(workload: &IndexedWorkload<'_>, quota: &Quota, field: Field) -> Option<Quantity> {
    let headroom = quota.headroom(field)?;
    Some(missing_pod(workload, quota)[field]? - headroom).filter(|&short| short > Quantity::ZERO)
}

/// Returns what the quota would charge for a Pod that the workload lacks, which is nothing if it lacks none.
fn missing_pod(workload: &IndexedWorkload<'_>, quota: &Quota) -> Resources {
    let wanted = if workload.object.updates.under_way { workload.peak_pods() } else { workload.replicas() };
    let has_all = workload.pods().iter().filter(|own| !own.pod.terminating).count() >= wanted as usize;
    // Nothing says how many runs a group should have.
    if has_all || *workload.kind() == WorkloadKind::Group {
        return Resources::default();
    }
    charge(quota, &workload.representative_pod())
}

fn charge(quota: &Quota, pod: &Pod) -> Resources {
    if quota.covers(pod) { pod.footprint() } else { Resources::default() }
}

fn claim(workload: &IndexedWorkload<'_>, quota: &Quota) -> Claim {
    let baseline = workload.baseline();
    let (per_pod, pods) =
        match workload.boost_budget().or(workload.last_target().and_then(|target| target.budget.as_ref())) {
            Some(budget) if quota.covers(&baseline) => (budget.per_pod, budget.pods),
            _ => (charge(quota, &baseline), workload.peak_pods()),
        };
    let covered = workload.pods().into_iter().filter(|own| quota.covers(&own.pod.spec));
    let footprints: Vec<_> = covered
        .map(|own| (own.pod.spec.footprint(), originals::before_snug(own.pod, workload.object).footprint()))
        .collect();
    Claim {
        held: Resources::from_fn(|field| {
            Some(per_pod.or_zero(field).times(pods).max(footprints.iter().map(|(now, _)| now.or_zero(field)).sum()))
        }),
        increases: Resources::from_fn(|field| {
            Some(footprints.iter().map(|(now, before)| now.or_zero(field) - before.or_zero(field)).sum())
        }),
        missing_pod: missing_pod(workload, quota),
    }
}

/// Whether some workload in the namespace lacks a Pod that the quota would admit, but for snug's increases.
fn starves_a_workload(workload: &IndexedWorkload<'_>, quota: &Quota, field: Field) -> bool {
    let Some(headroom) = quota.headroom(field) else { return false };
    let would_fit = |ledger: &Ledger| {
        ledger.least_need_above(field, headroom).is_some_and(|need| ledger.increases.or_zero(field) >= need - headroom)
    };
    workload.with_ledger(&quota.name, |one| claim(one, quota), would_fit)
}

/// Returns what each of `pods` Pods can have of the quota, once every other workload and Pod has its share.
fn share(workload: &IndexedWorkload<'_>, quota: &Quota, field: Field, pods: u32, reclaims: bool) -> Option<Quantity> {
    let hard = quota.hard[field]?;
    let held = |pod: &Pod| charge(quota, pod).or_zero(field);
    let of_others = |ledger: &Ledger| ledger.held_by_others(workload.reference(), field);
    let of_others = workload.with_ledger(&quota.name, |one| claim(one, quota), of_others);
    let claimed = of_others + workload.stray_pods().map(|pod| held(&pod.spec)).sum();
    let mut own: Vec<Quantity> = workload.pods().iter().map(|own| held(&own.pod.spec)).collect();
    // The index and the quota's status can each lag behind the other, so believe the larger figure. While Pods are
    // being shrunk, the status still counts what they have just given back.
    let counted_elsewhere =
        if reclaims { Quantity::ZERO } else { quota.used.or_zero(field) - own.iter().copied().sum() };
    let used_elsewhere = claimed.max(counted_elsewhere);

    // A Pod that holds more than an even share keeps it unless that is reclaimed, which leaves less for the rest.
    let (mut left, mut sharers) = (hard - used_elsewhere, u128::from(pods.max(1)));
    own.sort_by_key(|&held| Reverse(held));
    for held in own {
        if !reclaims && sharers > 1 && held > left.scaled(1, sharers) {
            (left, sharers) = (left - held, sharers - 1);
        }
    }
    Some(left.scaled(1, sharers).round_down(field.1.step()))
}
