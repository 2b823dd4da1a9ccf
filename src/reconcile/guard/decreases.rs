//! Finds the decreases between two targets, and takes one back out of a target.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::api::guard::{Decrease, LastGood};
use crate::api::target::Target;
use crate::model::constraints::Constraints;
use crate::model::limit_policy::LimitRules;
use crate::model::pod::Pod;
use crate::model::resources::{Amounts, Resource, Resources, Side, Sizes};
use crate::model::time::stored;
use crate::sizing::lasting_size;

/// Sizes a Pod under a target. Quota and room only ever hold back an increase, so they are left out.
pub fn pod_under(target: &Target, representative_pod: &Pod, constraints: &Constraints<'_>) -> Pod {
    let without_budget = Target { budget: None, room: Amounts::default(), ..target.clone() };
    lasting_size(representative_pod, &without_budget, constraints)
}

pub fn sizes_under(target: &Target, representative_pod: &Pod, constraints: &Constraints<'_>) -> Sizes {
    pod_under(target, representative_pod, constraints).sizes()
}

/// Lists the decreases from `from`, the sizes under the last `good` target, to `to`.
pub fn between(good: &Target, from: &Sizes, to: &Sizes, now: Timestamp) -> Vec<Decrease> {
    let each = to.iter().flat_map(|(name, to)| {
        Resource::ALL.map(|resource| {
            let part = |resources: Option<&Resources>| resources.copied().unwrap_or_default().only(resource);
            Decrease {
                container: name.clone(),
                resource,
                from: part(from.get(name)),
                to: part(Some(to)),
                good: LastGood {
                    resources: part(good.containers.get(name)),
                    approved_against: part(good.approved_against.get(name)),
                    limits: good.limits.get(name).copied().unwrap_or_default(),
                    heap: good.jvm.heaps.get(name).copied(),
                },
                at: stored(now),
                background: BTreeMap::new(),
                pods: 0,
                spread: None,
            }
        })
    });
    each.filter(|decrease| decrease.lowered().next().is_some()).collect()
}

/// Puts back what the decreases lower, and leaves what rises with them. If several lower one amount, the first counts.
pub fn without<'a>(target: &Target, decreases: impl DoubleEndedIterator<Item = &'a Decrease>) -> Target {
    let mut target = target.clone();
    for decrease @ Decrease { container, resource, good, .. } in decreases.rev() {
        for field in decrease.lowered() {
            target.containers.entry(container.clone()).or_default()[field] = good.resources[field];
            // A target that left this resource alone has no template values to remember.
            if good.resources.has(*resource) {
                target.approved_against.entry(container.clone()).or_default()[field] = good.approved_against[field];
            }
            if field.0 == Side::Limit {
                target.limits.entry(container.clone()).or_default().copy(*resource, &good.limits);
            }
        }
        if *resource == Resource::Memory {
            target.jvm.heaps.remove(container);
            target.jvm.heaps.extend(good.heap.map(|heap| (container.clone(), heap)));
        }
    }
    target.containers.retain(|_, resources| !resources.is_empty());
    target.limits.retain(|_, rules| *rules != LimitRules::default());
    target.with_id()
}

/// Whether a Pod of these sizes has some of the decrease, and no other below it.
pub fn is_in(decrease: &Decrease, sizes: &Sizes) -> bool {
    let Some(has) = sizes.get(&decrease.container) else { return false };
    decrease
        .lowered()
        .any(|field| field.exceeds(decrease.from[field], has[field]) && !field.exceeds(decrease.to[field], has[field]))
}

/// Whether `sizes` has less of anything than there was before the decrease.
pub fn is_below(decrease: &Decrease, sizes: &Sizes) -> bool {
    sizes
        .get(&decrease.container)
        .is_some_and(|has| decrease.lowered().any(|field| field.exceeds(decrease.from[field], has[field])))
}

/// Whether `sizes` has more than `least` of anything that the decrease lowers.
pub fn is_above(decrease: &Decrease, sizes: &Sizes, least: &Resources) -> bool {
    sizes
        .get(&decrease.container)
        .is_some_and(|has| decrease.lowered().any(|field| field.exceeds(has[field], least[field])))
}

/// Describes decreases, such as `app: cpu request 100m to 50m`.
pub fn describe<'a>(decreases: impl IntoIterator<Item = &'a Decrease>) -> String {
    let each = decreases.into_iter().map(|decrease| {
        let lowered = decrease
            .lowered()
            .map(|field| format!("{field} {} to {}", field.show(decrease.from[field]), field.show(decrease.to[field])));
        format!("{}: {}", decrease.container, lowered.collect::<Vec<_>>().join(", "))
    });
    each.collect::<Vec<_>>().join("; ")
}
