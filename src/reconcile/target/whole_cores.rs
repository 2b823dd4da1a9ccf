//! Which containers keep whole cores. A static CPU manager pins cores only to a Guaranteed container with a whole number
//! of them, and one that is given a fraction loses them in silence.

use crate::api::pod_records::Attempt;
use crate::api::target::Target;
use crate::index::{IndexedWorkload, originals};
use crate::model::resources::Resource;
use crate::model::running::{Progress, RunningPod};
use crate::settings::Settings;

pub fn mark(workload: &IndexedWorkload<'_>, settings: &Settings, target: &mut Target, last: Option<&Target>) {
    let pod = workload.representative_pod();
    let was_pinned = |name: &String| last.and_then(|last| last.limits.get(name)).is_some_and(|rules| rules.whole_cores);
    for container in pod.long_running() {
        let name = &container.name;
        let is_pinned = || {
            pod.with_whole_cores().any(|whole| whole.name == *name)
                && (was_pinned(name)
                    // Admission cannot know, and a Pod that starts with a fraction has lost its cores for good.
                    || !workload.sees_pods()
                    || workload.nodes().pinning().any(|node| pod.placement.allows(node))
                    || workload.pods().iter().any(|own| was_refused_by_cpu_manager(own.pod)))
        };
        if target.covers(name, Resource::Cpu) && settings.whole_cores.unwrap_or_else(is_pinned) {
            target.limits.entry(name.clone()).or_default().whole_cores = true;
        } else if let Some(rules) = target.limits.get_mut(name) {
            rules.whole_cores = false;
        }
    }
    target.limits.retain(|_, rules| rules.unless_default().is_some());
}

/// A kubelet whose configuration cannot be read still names its CPU manager when it refuses a resize.
fn was_refused_by_cpu_manager(pod: &RunningPod) -> bool {
    let failure = originals::record_on::<Attempt>(pod).ok().flatten().and_then(|attempt| attempt.failure);
    let refusal = match &pod.progress {
        Progress::Infeasible(message) => Some(message),
        _ => failure.as_ref().map(|failure| &failure.message),
    };
    refusal.is_some_and(|message| message.contains("CPU Manager"))
}
