//! Shares quota out when a target is approved.
//!
//! At admission the cached quota lags behind a burst of Pods, so an increase is only safe if the
//! quota can afford it for every replica and the surge at once. What was granted stays granted while
//! the workload needs no more Pods and the quota is not lowered, however the headroom moves. It is taken
//! back when it keeps any workload's Pods from being created.

use std::cmp::Reverse;

use super::lasting_size;
use crate::api::target::{Budget, Target};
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
    // Nothing says how many runs a group should have.
    let headroom = if *workload.kind() == WorkloadKind::Group { None } else { quota.headroom(field) }?;
    let wanted = if workload.object.updates.under_way { workload.peak_pods() } else { workload.replicas() };
    if workload.pods().iter().filter(|own| !own.pod.terminating).count() >= wanted as usize {
        return None;
    }
    let pod = workload.representative_pod();
    Some(pod.footprint().or_zero(field) - headroom).filter(|&short| short > Quantity::ZERO && quota.covers(&pod))
}

/// Whether some workload in the namespace lacks a Pod that the quota would admit, but for snug's increases.
fn starves_a_workload(workload: &IndexedWorkload<'_>, quota: &Quota, field: Field) -> bool {
    let all = || workload.neighbours().chain([*workload]);
    let Some(least) = all().filter_map(|other| shortage(&other, quota, field)).min() else { return false };
    let increases = all().flat_map(|other| {
        let covered = other.pods().into_iter().filter(|own| quota.covers(&own.pod.spec));
        covered.map(move |own| {
            let original = originals::before_snug(own.pod, other.object);
            own.pod.spec.footprint().or_zero(field) - original.footprint().or_zero(field)
        })
    });
    increases.sum::<Quantity>() >= least
}

/// Returns what each of `pods` Pods can have of the quota, once every other workload and Pod has its share.
fn share(workload: &IndexedWorkload<'_>, quota: &Quota, field: Field, pods: u32, reclaims: bool) -> Option<Quantity> {
    let hard = quota.hard[field]?;
    let charge = |pod: &Pod| if quota.covers(pod) { pod.footprint().or_zero(field) } else { Quantity::ZERO };
    let charges = |workload: &IndexedWorkload<'_>| -> Vec<Quantity> {
        workload.pods().iter().map(|own| charge(&own.pod.spec)).collect()
    };

    let claims = workload.neighbours().map(|neighbour| {
        let baseline = neighbour.baseline();
        let expected =
            match neighbour.boost_budget().or(neighbour.last_target().and_then(|target| target.budget.as_ref())) {
                Some(budget) if quota.covers(&baseline) => budget.per_pod.or_zero(field).times(budget.pods),
                _ => charge(&baseline).times(neighbour.peak_pods()),
            };
        expected.max(charges(&neighbour).into_iter().sum())
    });
    let claimed: Quantity = claims.chain(workload.stray_pods().map(|pod| charge(&pod.spec))).sum();
    let mut own = charges(workload);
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
