//! Grants as much of the containers' wishes as the Pod's bounds allow, each in proportion to its change.
//!
//! Requests come before limits: headroom above a request is the first thing given up.

use super::bounds::{Bound, Test};
use super::wish::{Part, Reach, WHOLE, Wish};
use crate::model::pod::Pod;
use crate::model::reason::Reason;
use crate::model::resources::{Resource, Resources};

/// One kind of change, and the bounds that can stand in its way.
struct Stage {
    part: fn(&mut Reach) -> &mut Part,
    checks: fn(Test) -> bool,
}

const STAGES: [Stage; 3] = [
    Stage { part: |reach| &mut reach.decreases, checks: |test| !matches!(test, Test::AtMost(_)) },
    Stage { part: |reach| &mut reach.request_increases, checks: |test| matches!(test, Test::AtMost(_)) },
    Stage { part: |reach| &mut reach.limit_increases, checks: |_| true },
];

/// `pod` arrives with every wish granted in full.
pub fn fit(pod: &mut Pod, resource: Resource, wishes: &[Wish<'_>], bounds: &[Bound<'_>], reasons: &mut Vec<Reason>) {
    let bounds = || bounds.iter().filter(|bound| bound.field.1 == resource);
    if wishes.is_empty() || bounds().all(|bound| bound.holds(pod)) {
        return;
    }
    let sums = |pod: &Pod| Resources::from_fn(|field| pod.container_sum(field));
    let grant = |pod: &mut Pod, reach: Reach| wishes.iter().for_each(|wish| wish.grant(pod, reach));
    let wished = sums(pod);

    let mut reach = Reach { limit_increases: 0, ..Reach::FULL };
    let mut binding: Vec<&Bound<'_>> = Vec::new();
    for stage in &STAGES {
        let (part, obstacle) = furthest(|part| {
            *(stage.part)(&mut reach) = part;
            grant(pod, reach);
            bounds().find(|bound| (stage.checks)(bound.test) && !bound.holds(pod))
        });
        *(stage.part)(&mut reach) = part;
        binding.extend(obstacle);
    }
    grant(pod, reach);
    // A floor and a ceiling can leave too narrow a gap for whole steps. The original is always in it.
    if let Some(broken) = bounds().find(|bound| !bound.holds(pod)) {
        wishes.iter().for_each(|wish| wish.revoke(pod));
        binding.push(broken);
    }

    let changes = sums(pod).changes_from(&wished).join(" and ");
    for reason in binding.iter().filter(|_| !changes.is_empty()).map(|bound| bound.explain(&changes)) {
        if !reasons.contains(&reason) {
            reasons.push(reason);
        }
    }
}

/// The greatest part that meets no obstacle, found by halving, and the obstacle just beyond it.
fn furthest<T>(mut obstacle_at: impl FnMut(Part) -> Option<T>) -> (Part, Option<T>) {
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
