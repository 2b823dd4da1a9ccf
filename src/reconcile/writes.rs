//! The writes that a reconcile returns. Each carries the version or the UID of the object that it was decided on,
//! so a write from a stale index fails with a conflict. `applier::executor` carries them out.

use jiff::Timestamp;

use super::autoscalers::ScalerWrite;
use super::desired::DesiredState;
use super::pods::{Action, Pods, PodsOutcome, Step};
use super::status::health::Health;
use super::status::{RecommendationWrite, SizingWrite, reasons};
use crate::index::IndexedWorkload;
use crate::model::pod::Pod;
use crate::model::reason::Reason;
use crate::model::resources::{Side, differences};
use crate::model::running::RunningPod;
use crate::model::time::earliest;
use crate::model::workload::OwnerRef;

/// Every write for one workload, in the order in which they are made.
#[derive(Debug, Default, PartialEq)]
pub struct Plan {
    /// The Sizing goes first, so that no Pod moves toward a target that is not on record.
    pub sizing: Option<SizingWrite>,
    /// HPA targets go before Pods, so that no HPA sees a smaller request against its old target.
    pub scalers: Vec<ScalerWrite>,
    pub disruption: Option<DisruptionWrite>,
    pub pods: Vec<PodWrite>,
    pub recommendations: Vec<RecommendationWrite>,

    /// Whether the plan spends a token of the limiter for disruptions. With no `disruption`, a resize restarts a Pod.
    pub disrupts: bool,
    /// Whether a Pod is waiting for a token of the limiter for resizes.
    pub is_throttled: bool,
    /// Whether to reconcile again when a ResourceQuota's headroom changes.
    pub waits_for_quota: bool,
    /// When to reconcile again even if nothing changes.
    pub recheck: Option<Timestamp>,
}

#[derive(Debug, PartialEq)]
pub struct DisruptionWrite {
    pub workload: OwnerRef,
    /// The workload's resourceVersion. An eviction names its Pod's UID instead.
    pub resource_version: String,
    pub action: Action,
    pub event: Reason,
}

/// One step on one Pod: of a resize, or of a startup boost.
#[derive(Debug, PartialEq)]
pub struct PodWrite<S = Step> {
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    /// Unset for a Pod that has outlived its workload.
    pub workload: Option<OwnerRef>,
    /// The spec that the step was decided on.
    pub spec: Pod,
    pub step: S,
}

impl Plan {
    pub(super) fn new(
        workload: &IndexedWorkload<'_>,
        sizing: Option<SizingWrite>,
        desired: &DesiredState,
        pods: Pods<'_>,
        scalers: Vec<ScalerWrite>,
        health: &Health,
    ) -> Self {
        let waits_for_quota = desired.depends_on_quota(workload) || health.is_short_of_quota;
        let plan = Self {
            sizing,
            scalers,
            waits_for_quota,
            recheck: earliest(desired.recheck, health.recheck),
            ..Self::default()
        };
        let PodsOutcome::Planned(pods) = pods.outcome else { return plan };
        let waits_for_quota = waits_for_quota || pods.pods.iter().any(|pod| pod.state.waits_for_quota());
        let disruption = pods.disruption.map(|disruption| DisruptionWrite {
            workload: workload.object.identity.clone(),
            resource_version: workload.object.resource_version.clone(),
            event: reasons::for_disruption(&disruption),
            action: disruption.action,
        });
        let steps = pods.pods.into_iter().filter_map(|pod| Some(PodWrite::new(pod.pod, Some(workload), pod.step?)));
        Self {
            disruption,
            pods: steps.collect(),
            disrupts: pods.disrupts,
            is_throttled: pods.is_throttled,
            waits_for_quota,
            recheck: earliest(plan.recheck, pods.recheck),
            ..plan
        }
    }

    /// How many tokens of the limiter for resizes the plan spends.
    pub fn resize_count(&self) -> usize {
        self.pods.iter().filter(|pod| matches!(pod.step, Step::Resize { .. })).count()
    }
}

impl<S> PodWrite<S> {
    pub(super) fn new(pod: &RunningPod, workload: Option<&IndexedWorkload<'_>>, step: S) -> Self {
        Self {
            name: pod.name.clone(),
            uid: pod.uid.clone(),
            resource_version: pod.resource_version.clone(),
            workload: workload.map(|workload| workload.object.identity.clone()),
            spec: pod.spec.clone(),
            step,
        }
    }
}

impl PodWrite {
    pub fn lowers_a_request(&self) -> bool {
        let Step::Resize { attempt, .. } = &self.step else { return false };
        // An unset request counts as less than any other.
        differences(&self.spec.sizes(), &attempt.to)
            .any(|change| change.field.0 == Side::Request && change.to < change.from)
    }
}
