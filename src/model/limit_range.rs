//! LimitRanges, and the defaults that Kubernetes gives a Pod before any webhook sees it.

use super::pod::Pod;
use super::quantity::Quantity;
use super::resources::{Amounts, Resource, Resources};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LimitRange {
    pub name: String,
    pub container: Bounds,
    pub pod: Bounds,
    pub defaults: Resources,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Bounds {
    pub min: Amounts,
    pub max: Amounts,
    /// The greatest limit ÷ request.
    pub ratio: Amounts,
}

impl LimitRange {
    /// Whether the LimitRanger admission plugin would accept the Pod's `resource`.
    pub fn admits(&self, pod: &Pod, resource: Resource) -> bool {
        self.pod.admit(&pod.total(), resource)
            && pod.containers.iter().all(|container| self.container.admit(&container.resources, resource))
    }
}

impl Bounds {
    fn admit(&self, resources: &Resources, resource: Resource) -> bool {
        let (request, limit) = (resources[resource.request()], resources[resource.limit()]);
        let mut amounts = request.iter().chain(&limit);
        self.min[resource].is_none_or(|min| request.is_some() && amounts.clone().all(|&amount| amount >= min))
            && self.max[resource].is_none_or(|max| limit.is_some() && amounts.all(|&amount| amount <= max))
            && self.ratio[resource].is_none_or(|ratio| within_ratio(request, limit, ratio))
    }
}

/// Checks a limit-to-request ratio in floating point, as the API server does: it refuses 110m ÷ 100m under a ratio of
/// 1.1. Exact arithmetic here would approve Pods that the API server turns away.
pub fn within_ratio(request: Option<Quantity>, limit: Option<Quantity>, ratio: Quantity) -> bool {
    let float = |amount: Option<Quantity>| amount.unwrap_or_default().as_milli() as f64;
    let (request, limit) = (float(request), float(limit));
    request > 0.0 && limit > 0.0 && limit / request * 1000.0 <= ratio.as_milli() as f64
}

/// Returns the Pod that a template becomes on its way to admission.
pub fn with_defaults(template: &Pod, ranges: &[&LimitRange]) -> Pod {
    let mut pod = template.clone();
    for container in &mut pod.containers {
        container.resources.requests = container.resources.requests.or(container.resources.limits);
    }
    if !pod.pod_level.limits.is_empty() {
        let summed = Amounts::from_fn(|resource| pod.container_sum(resource.request()));
        pod.pod_level.requests = pod.pod_level.requests.or(summed).or(pod.pod_level.limits);
    }
    for range in ranges {
        for container in &mut pod.containers {
            container.resources = Resources::from_fn(|field| container.resources[field].or(range.defaults[field]));
        }
    }
    pod
}
