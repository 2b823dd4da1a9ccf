//! Grants as large a fraction of the containers' desired changes as the Pod's bounds allow, the same for each
//! container.
//!
//! Requests come before limits: headroom above a request is the first thing given up.

use super::bounds::{Bound, Test};
use super::change::{DesiredChange, Fraction, GrantedFractions, WHOLE};
use crate::model::pod::Pod;
use crate::model::reason::Reason;
use crate::model::resources::{Resource, Resources};

/// A kind of change, and the bounds that can stand in its way.
struct ChangeKind {
    fraction: fn(&mut GrantedFractions) -> &mut Fraction,
    checks: fn(Test) -> bool,
}

const CHANGE_KINDS: [ChangeKind; 3] = [
    ChangeKind { fraction: |granted| &mut granted.decreases, checks: |test| !matches!(test, Test::AtMost(_)) },
    ChangeKind { fraction: |granted| &mut granted.request_increases, checks: |test| matches!(test, Test::AtMost(_)) },
    ChangeKind { fraction: |granted| &mut granted.limit_increases, checks: |_| true },
];

/// Scales back the changes to one resource until the bounds hold. `pod` arrives with every change granted in full.
pub fn fit(
    pod: &mut Pod,
    resource: Resource,
    changes: &[DesiredChange<'_>],
    bounds: &[Bound<'_>],
    reasons: &mut Vec<Reason>,
    quota_headroom: &mut Option<Reason>,
) {
    let bounds = || bounds.iter().filter(|bound| bound.field.1 == resource);
    if changes.is_empty() || bounds().all(|bound| bound.holds(pod)) {
        return;
    }
    let sums = |pod: &Pod| Resources::from_fn(|field| pod.container_sum(field));
    let grant = |pod: &mut Pod, granted: GrantedFractions| changes.iter().for_each(|change| change.grant(pod, granted));
    let desired = sums(pod);

    let mut granted = GrantedFractions { limit_increases: 0, ..GrantedFractions::FULL };
    let mut binding: Vec<&Bound<'_>> = Vec::new();
    for kind in &CHANGE_KINDS {
        let (fraction, obstacle) = greatest_fraction(|fraction| {
            *(kind.fraction)(&mut granted) = fraction;
            grant(pod, granted);
            bounds().find(|bound| (kind.checks)(bound.test) && !bound.holds(pod))
        });
        *(kind.fraction)(&mut granted) = fraction;
        binding.extend(obstacle);
    }
    grant(pod, granted);
    // A floor and a ceiling can leave too narrow a gap for whole steps. The original size always lies between them.
    if let Some(broken) = bounds().find(|bound| !bound.holds(pod)) {
        changes.iter().for_each(|change| change.revoke(pod));
        binding.push(broken);
    }

    let described = sums(pod).changes_from(&desired).join(" and ");
    if described.is_empty() {
        return;
    }
    for bound in binding {
        let reason = bound.explain(&described);
        if reasons.contains(&reason) {
            continue;
        }
        if bound.is_quota_headroom() {
            *quota_headroom = Some(reason.clone());
        }
        reasons.push(reason);
    }
}

/// Finds by bisection the greatest fraction that meets no obstacle, and the obstacle just beyond it.
fn greatest_fraction<T>(mut obstacle_at: impl FnMut(Fraction) -> Option<T>) -> (Fraction, Option<T>) {
    let Some(mut obstacle) = obstacle_at(WHOLE) else { return (WHOLE, None) };
    let (mut clear, mut blocked) = (0, WHOLE);
    while blocked - clear > 1 {
        let middle = clear.midpoint(blocked);
        match obstacle_at(middle) {
            Some(found) => (blocked, obstacle) = (middle, found),
            None => clear = middle,
        }
    }
    (clear, Some(obstacle))
}
