//! What a Sizing says of its workload's running Pods.

use super::reasons;
use super::requests::mean_sizes;
use crate::api::sizing::{PodNote, PodTally};
use crate::index::{OwnPod, originals};
use crate::model::reason::{Code, Reason};
use crate::model::resources::describe_changes;
use crate::reconcile::boost;
use crate::reconcile::pods::{PodPlan, PodProgress, PodsPlan, Shortfall};

const MAX_LISTED_PODS: usize = 100;

pub fn tally(plan: &PodsPlan<'_>) -> PodTally {
    let listed = plan.off_target().take(MAX_LISTED_PODS).map(|pod| PodNote {
        name: pod.pod.name.clone(),
        note: (&reasons::for_pod(&pod.state)).into(),
        next: reasons::next_for_pod(pod),
    });
    let means = mean_sizes(plan.pods.iter().map(|pod| pod.pod));
    PodTally {
        total: plan.pods.len(),
        at_target: plan.pods.len() - plan.off_target().count(),
        requests: means.into_iter().map(|(name, resources)| (name, resources.requests)).collect(),
        off_target: listed.collect(),
    }
}

/// Picks the Pod that the `Ready` condition speaks of: one that is down, then one that is stuck, then one on its way.
fn reported_pod<'a>(plan: &'a PodsPlan<'a>) -> Option<&'a PodPlan<'a>> {
    plan.off_target().min_by_key(|pod| (!pod.state.is_down(), pod.state.progress() != PodProgress::Stuck))
}

/// Whether [`readiness`] names a failing Pod itself, with what snug does about it.
pub fn replaces_a_failing_pod(plan: &PodsPlan<'_>) -> bool {
    plan.pods.iter().any(|pod| pod.state.is_down())
}

/// Whether what the `Ready` condition reports calls for a warning Event.
pub fn readiness_warns(plan: &PodsPlan<'_>) -> bool {
    match (reported_pod(plan), &plan.shortfall) {
        (Some(pod), _) => pod.state.warns(),
        (None, Some(Shortfall::TemplateNotPatched(blocker))) => blocker.warns(),
        (None, _) => false,
    }
}

/// Whether every Pod is at the target.
pub fn readiness(plan: &PodsPlan<'_>) -> Result<Reason, Reason> {
    match (reported_pod(plan), &plan.shortfall) {
        (None, None) => Ok(Code::AtTarget.because("every Pod is at the target")),
        (None, Some(shortfall)) => Err(reasons::for_shortfall(shortfall)),
        (Some(pod), _) => {
            let Reason { code, message } = reasons::for_pod(&pod.state);
            let count = plan.off_target().count();
            Err(code.because(format!(
                "{count} of {} Pods are not at the target size; {}: {message}",
                plan.pods.len(),
                pod.pod.name
            )))
        }
    }
}

/// Lists the Pods that have a startup boost now, each with when it ends.
pub fn boosted(pods: &[OwnPod<'_>]) -> Vec<PodNote> {
    let notes = pods.iter().filter_map(|&OwnPod { pod, .. }| {
        let boost = originals::boost_on(pod)?;
        let cause = if boost.again.is_some() { "after a restart" } else { "at its start" };
        let state = Code::Boosted.because(format!("{cause}, {}", describe_changes(&boost.steady, &boost.boosted)));
        let due = boost::due_at(pod, &boost);
        let next = if pod.ready {
            format!("the boost ends at {due:.0} if the Pod stays ready")
        } else {
            format!("the boost ends once the Pod has been ready for {:#}, or else at {due:.0}", boost.min_ready)
        };
        Some(PodNote { name: pod.name.clone(), note: (&state).into(), next })
    });
    notes.take(MAX_LISTED_PODS).collect()
}
