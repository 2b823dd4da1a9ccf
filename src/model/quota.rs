//! ResourceQuotas on CPU and memory, and which Pods they cover.

use super::pod::{Pod, Qos, ScopeTraits};
use super::quantity::Quantity;
use super::resources::{Field, Resources};
use super::selector::Selector;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Quota {
    pub name: String,
    pub hard: Resources,
    pub used: Resources,
    /// The quota's scopes, as requirements whose keys are the scopes' names.
    pub scopes: Selector,
}

impl Quota {
    pub fn headroom(&self, field: Field) -> Option<Quantity> {
        Some(self.hard[field]? - self.used.or_zero(field))
    }

    /// Whether the quota counts the Pod once it has requests.
    pub fn covers(&self, pod: &Pod) -> bool {
        self.covers_as(&pod.scope, Qos::Burstable)
    }

    pub fn covers_as(&self, pod: &ScopeTraits, qos: Qos) -> bool {
        self.scopes.matches(|scope| match scope {
            "PriorityClass" => pod.priority_class.as_deref(),
            "Terminating" => pod.has_deadline.then_some(""),
            "NotTerminating" => (!pod.has_deadline).then_some(""),
            "BestEffort" => (qos == Qos::BestEffort).then_some(""),
            "NotBestEffort" => (qos != Qos::BestEffort).then_some(""),
            "CrossNamespacePodAffinity" => pod.cross_namespace_affinity.then_some(""),
            "VolumeAttributesClass" => None,
            // An unknown scope from a newer Kubernetes may cover the Pod, so assume that it does.
            _ => Some(""),
        })
    }
}
