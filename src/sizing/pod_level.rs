//! What a Pod requests beyond its running containers, which can cancel what they give back.

use crate::api::target::Target;
use crate::model::pod::{Pin, Pod};
use crate::model::reason::{Code, Reason};
use crate::model::resources::Resource;

/// Lowers each pod-level request to the containers' sum, where the target has sized that resource and the Pod stays
/// valid and in its QoS class. A container with no request of its own lives on the Pod's, which then stays.
pub fn follow_containers(sized: &mut Pod, target: &Target, is_admissible: impl Fn(&Pod) -> bool) {
    if !target.lowers_pod_level || target.in_template {
        return;
    }
    for resource in Resource::ALL {
        let request = resource.request();
        let follows = sized.pin(resource) == Some(Pin::PodLevel)
            && sized.long_running().all(|container| container.resources[request].is_some())
            && sized.long_running().any(|container| target.covers(&container.name, resource));
        if !follows {
            continue;
        }
        let mut lowered = sized.clone();
        lowered.pod_level[request] = sized.container_sum(request);
        if lowered.qos() == sized.qos() && is_admissible(&lowered) {
            *sized = lowered;
        }
    }
}

/// Names what keeps the Pod's request from falling as far as its containers' have.
pub fn pins(original: &Pod, sized: &Pod, target: &Target) -> impl Iterator<Item = Reason> {
    Resource::ALL.into_iter().filter_map(move |resource| {
        let is_lower = sized.running_request(resource) < original.running_request(resource);
        let pin = if is_lower { sized.pin(resource)? } else { return None };
        let [of_pod, of_containers] =
            [sized.total().or_zero(resource.request()), sized.running_request(resource)].map(|one| resource.show(one));
        let remedy = match pin {
            Pin::PodLevel if target.lowers_pod_level => {
                "snug lowers those only where every container has a request, and never in a Guaranteed Pod".into()
            }
            _ => pin.remedy(),
        };
        Some(Code::RequestPinned.because(format!(
            "the Pod's {resource} request is {of_pod} and not {of_containers}, because of {}; {remedy}",
            pin.describe()
        )))
    })
}
