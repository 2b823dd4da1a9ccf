//! Tells a person's resize of a Pod, which snug respects, from a controller's undoing of snug's own.

use super::originals;
use super::workload::IndexedWorkload;
use crate::model::running::{OutsideResize, RunningPod};
use crate::model::updates::Ownership;

/// The field managers that only a person's tools use.
const PEOPLES_TOOLS: [&str; 2] = ["kubectl", "k9s"];

impl IndexedWorkload<'_> {
    /// Lists the amounts of a Pod that snug leaves as someone has resized them, until `snug apply` overrules that.
    pub fn resizes_by_hand<'p>(&self, pod: &'p RunningPod) -> Vec<&'p OutsideResize> {
        let is_overruled = |resize: &OutsideResize| {
            self.open_request().is_some()
                || self.delivery().is_some_and(|delivery| delivery.overruled.contains(&identify(pod, resize)))
        };
        pod.outside_resizes.iter().filter(|resize| !is_undoing(pod, resize) && !is_overruled(resize)).collect()
    }
}

/// Whether a controller has put back the very amount that the Pod had before snug changed it.
pub fn is_undoing(pod: &RunningPod, resize: &OutsideResize) -> bool {
    let Ownership { manager, container, field } = &resize.owner;
    let original = originals::saved_on(pod).containers.get(container).map(|resources| resources[*field]);
    let now = pod.spec.container(container).map(|container| container.resources[*field]);
    original == now && !PEOPLES_TOOLS.iter().any(|tool| manager.starts_with(tool))
}

pub fn identify(pod: &RunningPod, resize: &OutsideResize) -> String {
    format!("{} {}", pod.uid, resize.at)
}
