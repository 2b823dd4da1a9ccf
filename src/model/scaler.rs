//! Other autoscalers.

use std::fmt;

use jiff::Timestamp;

use super::pod::Pod;
use super::quantity::Quantity;
use super::resources::{Resource, Sizes};
use super::workload::WorkloadRef;

/// Something that sets a workload's replicas.
#[derive(Clone, Debug, PartialEq)]
pub struct Scaler {
    pub kind: ScalerKind,
    pub name: String,
    pub resource_version: String,
    pub workload: WorkloadRef,
    /// What it scales on by utilization, and so divides by the request.
    pub metrics: Vec<UtilizationMetric>,
    /// The kind of its controller, which would undo any edit.
    pub owner: Option<String>,
    /// snug's record in its annotations, unparsed.
    pub record: Option<String>,
    pub has_annotations: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, strum::IntoStaticStr)]
pub enum ScalerKind {
    HorizontalPodAutoscaler,
    /// KEDA's, which writes an HPA of its own.
    ScaledObject,
}

#[derive(Clone, Debug, PartialEq)]
pub struct UtilizationMetric {
    pub resource: Resource,
    /// Unset for the whole Pod.
    pub container: Option<String>,
    /// The utilization that it aims for.
    pub percent: u32,
    /// Its place among the metrics or triggers.
    pub index: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Vpa {
    pub name: String,
    pub workload: WorkloadRef,
    pub created: Option<Timestamp>,
    /// In any mode but `Off`, it changes Pods itself.
    pub is_active: bool,
    /// Its targets, for the containers and resources that it controls.
    pub recommended: Sizes,
    /// A condition of its own that speaks against them.
    pub doubt: Option<String>,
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

    /// What usage is divided by. Unset if a container that counts has no request, which breaks the metric.
    pub fn request(&self, pod: &Pod) -> Option<Quantity> {
        let counted = pod.long_running().filter(|container| self.counts(&container.name, self.resource));
        let whole = pod.pod_level.requests[self.resource].filter(|_| self.container.is_none());
        let sum = || counted.map(|container| container.resources.requests[self.resource]).sum();
        whole.or_else(sum).filter(|&request| request > Quantity::ZERO)
    }
}

/// Such as `cpu` or `cpu of app`.
impl fmt::Display for UtilizationMetric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.container {
            Some(container) => write!(f, "{} of {container}", self.resource),
            None => self.resource.fmt(f),
        }
    }
}
