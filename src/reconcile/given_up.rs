//! Reads from the counts in the cluster which of a workload's writes snug has given up on.

use super::backoff::{self, Backoff, DISRUPTION, RESIZE, TEMPLATE};
use crate::api::sizing::SCALE_POINT_PRESERVED;
use crate::api::tries::Tries;
use crate::index::{IndexedWorkload, originals};
use crate::model::reason::Code;

/// Names each kind of write that only a person or a new target will start again.
pub fn writes(workload: &IndexedWorkload<'_>) -> Vec<&'static str> {
    let is_spent = |backoff: Backoff, tries: Option<&Tries>| tries.is_some_and(|tries| tries.count >= backoff.most);
    let (delivery, pods) = (workload.delivery(), workload.pods());
    let goal = backoff::goal(delivery, workload.guard());
    let off_target = workload.tally().into_iter().flat_map(|tally| &tally.off_target);
    let mut off_target = off_target.filter_map(|listed| pods.iter().find(|own| own.pod.name == listed.name));
    let has_spent_resize = off_target
        .any(|own| is_spent(RESIZE, originals::saved_on(own.pod).tries.as_ref().filter(|tries| tries.goal == goal)));
    let mut boosts = pods.iter().filter_map(|own| originals::boost_on(own.pod));
    let scaler =
        workload.status().and_then(|status| status.condition_among(SCALE_POINT_PRESERVED, &[Code::HPATargetReverted]));
    let all = [
        ("resize", has_spent_resize),
        ("boost", boosts.any(|boost| is_spent(RESIZE, boost.tries.as_ref()))),
        ("disruption", is_spent(DISRUPTION, delivery.and_then(|delivery| delivery.setbacks.as_ref()))),
        ("replacement", delivery.is_some_and(|delivery| delivery.breaker.is_some())),
        ("template", is_spent(TEMPLATE, delivery.and_then(|delivery| delivery.repatched.as_ref()))),
        ("autoscaler", scaler.is_some()),
    ];
    all.into_iter().filter_map(|(write, is_given_up)| is_given_up.then_some(write)).collect()
}
