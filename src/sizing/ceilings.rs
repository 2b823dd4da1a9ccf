//! Keeps the ceilings of Go and Node.js in their owner's proportion to a container's size.

use crate::api::target::Target;
use crate::formats::kubernetes::tunables::spelled;
use crate::model::ceiling::Ceiling;
use crate::model::pod::{Container, Pod};
use crate::model::reason::{Code, Reason};
use crate::model::resources::Resource;

/// Whether the target moves this container's ceilings. A patched template has only resources written to it.
fn follows_size(container: &Container, target: &Target) -> bool {
    target.scales_ceilings && !target.in_template && !container.launch.tunables.is_empty()
}

/// Lists the ceilings that a new Pod's limit has to hold, which are those that do not follow its size.
pub fn fixed(container: &Container, target: &Target) -> Vec<Ceiling> {
    let follows = |ceiling: &Ceiling| follows_size(container, target) && container.launch.is_tunable(ceiling.source);
    container.ceilings.iter().filter(|ceiling| !follows(ceiling)).copied().collect()
}

pub fn give(original: &Pod, sized: &mut Pod, target: &Target, reasons: &mut Vec<Reason>) {
    for (before, Container { name, resources, launch, .. }) in original.containers.iter().zip(&mut sized.containers) {
        for tunable in &mut launch.tunables {
            let value = tunable.in_proportion(&before.resources, resources);
            // A runtime may fill whatever it is given, and snug's next Recommendation would then be higher still.
            let is_capped = target.computed && tunable.kind.resource() == Resource::Memory && value > tunable.own;
            tunable.given = (follows_size(before, target) && !is_capped && value != tunable.own).then_some(value);
            if let Some(given) = tunable.given {
                let [own, given] = [tunable.own, given].map(|value| spelled(tunable.kind, value));
                let message = format!("{name}: a new Pod's {} is {given}, in place of {own}", tunable.kind.name());
                reasons.push(Code::CeilingScaled.because(message));
            }
        }
    }
}
