//! Shares quota out when a target is approved.
//!
//! At admission the cached quota lags behind a burst of Pods, so an increase is only safe if the
//! quota can afford it for every replica and the surge at once. What was granted stays granted while
//! the workload needs no more Pods and the quota is not lowered, however the headroom moves.

use std::cmp::Reverse;

use super::lasting_size;
use crate::api::target::{Budget, Target};
use crate::index::IndexedWorkload;
use crate::model::pod::Pod;
use crate::model::quantity::Quantity;
use crate::model::quota::Quota;
use crate::model::resources::{Field, Resources};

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
    let granted = previous
        .filter(|previous| pods <= previous.pods && !is_lowered(previous))
        .map(|previous| previous.per_pod)
        .unwrap_or_default();
    let ceiling = Resources::from_fn(|field| {
        let assured = original.footprint().or_zero(field).max(granted.or_zero(field));
        let wanted = wanted[field].filter(|&wanted| wanted > assured)?;
        let affordable = quotas.iter().filter_map(|quota| share(workload, quota, field, pods)).min()?.max(assured);
        (affordable < wanted).then_some(affordable)
    });
    Some(Budget { pods, per_pod: footprint_under(ceiling), ceiling, hard })
}

/// Returns what each of `pods` Pods can have of the quota, once every other workload and Pod has its share.
fn share(workload: &IndexedWorkload<'_>, quota: &Quota, field: Field, pods: u32) -> Option<Quantity> {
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
    // The index and the quota's status can each lag behind the other, so believe the larger figure.
    let used_elsewhere = claimed.max(quota.used.or_zero(field) - own.iter().copied().sum());

    // A Pod that holds more than an even share keeps it, which leaves less for the rest.
    let (mut left, mut sharers) = (hard - used_elsewhere, u128::from(pods.max(1)));
    own.sort_by_key(|&held| Reverse(held));
    for held in own {
        if sharers > 1 && held > left.scaled(1, sharers) {
            (left, sharers) = (left - held, sharers - 1);
        }
    }
    Some(left.scaled(1, sharers).round_down(field.1.step()))
}
