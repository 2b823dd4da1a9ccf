//! Other autoscalers.

use std::fmt;

use jiff::Timestamp;

use super::pod::Pod;
use super::quantity::Quantity;
use super::resources::{Resource, Sizes};
use super::workload::WorkloadRef;

/// An HPA or a ScaledObject, which sets a workload's replicas.
#[derive(Clone, Debug, PartialEq)]
pub struct Scaler {
    pub kind: ScalerKind,
    pub name: String,
    pub resource_version: String,
    pub workload: WorkloadRef,
    /// The metrics that it scales on by utilization, which is usage divided by the request.
    pub metrics: Vec<UtilizationMetric>,
    /// The fewest replicas that it runs, other than none.
    pub min_replicas: u32,
    /// The kind of its controller, which would undo any edit.
    pub owner: Option<String>,
    /// snug's record in its annotations, unparsed.
    pub record: Option<String>,
    pub has_annotations: bool,
    /// Whether snug is the field manager of something that it should give up.
    pub has_fields_to_release: bool,
    /// When Helm last wrote the targets, if it was the last to.
    pub helm_wrote_at: Option<jiff::Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, strum::IntoStaticStr)]
pub enum ScalerKind {
    HorizontalPodAutoscaler,
    /// KEDA's scaler, which writes an HPA of its own.
    ScaledObject,
}

#[derive(Clone, Debug, PartialEq)]
pub struct UtilizationMetric {
    pub resource: Resource,
    /// The container that is measured, or `None` for the whole Pod.
    pub container: Option<String>,
    /// The target utilization.
    pub percent: u32,
    /// The metric's position among the scaler's metrics or triggers.
    pub index: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Vpa {
    pub name: String,
    pub workload: WorkloadRef,
    pub created: Option<Timestamp>,
    /// Whether the VPA changes Pods itself, as it does in any mode but `Off`.
    pub is_active: bool,
    /// The VPA's targets, for the containers and resources that it controls.
    pub recommended: Sizes,
    /// A condition in the VPA's status that says that its targets are unreliable.
    pub adverse_condition: Option<String>,
}

impl Scaler {
    /// Whether it is the HPA of a ScaledObject.
    pub fn is_made_by_keda(&self) -> bool {
        self.owner.as_deref() == Some(ScalerKind::ScaledObject.into())
    }
}

impl fmt::Display for Scaler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}

impl UtilizationMetric {
    pub fn counts(&self, container: &str, resource: Resource) -> bool {
        self.resource == resource && self.container.as_ref().is_none_or(|name| name == container)
    }

    /// Returns the request that usage is divided by, or `None` if a container that counts has no request, which breaks
    /// the metric.
    pub fn request(&self, pod: &Pod) -> Option<Quantity> {
        let counted = pod.long_running().filter(|container| self.counts(&container.name, self.resource));
        let whole = if self.container.is_none() { pod.pod_level.requests[self.resource] } else { None };
        let sum = || counted.map(|container| container.resources.requests[self.resource]).sum();
        whole.or_else(sum).filter(|&request| request > Quantity::ZERO)
    }
}

/// Names the metric, such as `cpu` or `cpu of app`.
impl fmt::Display for UtilizationMetric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.container {
            Some(container) => write!(f, "{} of {container}", self.resource),
            None => self.resource.fmt(f),
        }
    }
}
