//! The writes that a reconcile returns. Each carries the version or the UID of the object that it was decided on,
//! so a write from a stale index fails with a conflict. `applier::executor` carries them out.

use jiff::Timestamp;

use super::autoscalers::{Autoscalers, ScalerWrite};
use super::backoff;
use super::desired::DesiredState;
use super::pods::{Action, Pods, PodsOutcome, Step};
use super::status::health::Health;
use super::status::{RecommendationWrite, SizingWrite, reasons};
use crate::index::{IndexedWorkload, Kind};
use crate::model::pod::Pod;
use crate::model::quantity::Quantity;
use crate::model::reason::Reason;
use crate::model::resources::{Field, Side, differences};
use crate::model::running::{PodVersion, RunningPod};
use crate::model::scaler::Scaler;
use crate::model::time::earliest;
use crate::model::workload::OwnerRef;

/// The share of what a quota has left from which a plan's raises matter to its neighbours.
const SCARCE_PERCENT: u128 = 5;

/// Every write for one workload, in the order in which they are made.
#[derive(Debug, Default, PartialEq)]
pub struct Plan {
    /// A canary whose soak passes, and a Pod that is evicted for being down. Nothing is written unless the API server
    /// has these versions of them.
    pub rests_on: Vec<PodVersion>,
    /// The Sizing goes first, so that no Pod moves toward a target that is not on record.
    pub sizing: Option<SizingWrite>,
    /// HPA targets go before Pods, so that no HPA sees a smaller request against its old target.
    pub scalers: Vec<ScalerWrite>,
    pub disruption: Option<DisruptionWrite>,
    pub pods: Vec<PodWrite>,
    pub recommendations: Vec<RecommendationWrite>,
    pub releases: Vec<FieldRelease>,
    /// A group or a node class whose Sizing is deleted, with that Sizing's resourceVersion.
    pub expired: Option<(OwnerRef, String)>,
    /// A warning that no status can hold.
    pub warning: Option<Reason>,

    /// Whether the plan spends a token of the limiter for disruptions. With no `disruption`, a resize restarts a Pod.
    pub disrupts: bool,
    /// Whether a Pod is waiting for a token of the limiter for resizes.
    pub is_rate_limited: bool,
    /// Whether to reconcile again when a ResourceQuota's headroom changes.
    pub waits_for_quota: bool,
    /// Whether its writes may change what a neighbour finds left of a ResourceQuota by enough to matter.
    pub takes_scarce_quota: bool,
    /// When to reconcile again even if nothing changes.
    pub recheck: Option<Timestamp>,
}

/// Removes snug from the field managers of an object that is back as its owner wrote it. Otherwise the owner's next
/// server-side apply would conflict with a snug that is long gone.
#[derive(Debug, PartialEq)]
pub struct FieldRelease {
    pub kind: Kind,
    pub name: String,
    pub resource_version: String,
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
    /// Identifies what the Pod is being brought to, for the counts of tries.
    pub goal: String,
}

impl Plan {
    pub(super) fn new(
        workload: &IndexedWorkload<'_>,
        sizing: Option<SizingWrite>,
        desired: &DesiredState,
        pods: Pods<'_>,
        autoscalers: Autoscalers,
        health: &Health,
    ) -> Self {
        let waits_for_quota = desired.depends_on_quota(workload) || health.is_short_of_quota;
        let mut plan = Self {
            rests_on: desired.guarded.passed_canary.iter().cloned().collect(),
            sizing,
            scalers: autoscalers.writes,
            waits_for_quota,
            recheck: [desired.recheck, autoscalers.recheck, health.recheck].into_iter().flatten().min(),
            ..Self::default()
        };
        let PodsOutcome::Planned(pods) = pods.outcome else { return plan };
        let waits_for_quota = waits_for_quota || pods.pods.iter().any(|pod| pod.state.waits_for_quota());
        plan.rests_on.extend(pods.evicted_for_being_down().map(PodVersion::from));
        let disruption = pods.disruption.map(|disruption| DisruptionWrite {
            workload: workload.object.identity.clone(),
            resource_version: workload.object.resource_version.clone(),
            event: reasons::for_disruption(&disruption),
            action: disruption.action,
        });
        let goal = backoff::goal(Some(&pods.delivery), Some(&desired.guarded.record));
        plan.scalers.iter_mut().for_each(|write| write.goal.clone_from(&goal));
        let steps = pods.pods.into_iter().filter_map(|pod| {
            Some(PodWrite { goal: goal.clone(), ..PodWrite::new(pod.pod, Some(workload), pod.step?) })
        });
        let steps: Vec<PodWrite> = steps.collect();
        Self {
            takes_scarce_quota: disruption.is_some() || raises_scarce_quota(workload, &steps),
            disruption,
            pods: steps,
            disrupts: pods.disrupts,
            is_rate_limited: pods.is_rate_limited,
            waits_for_quota,
            recheck: earliest(plan.recheck, pods.recheck),
            ..plan
        }
    }

    pub(super) fn to_expire(workload: &IndexedWorkload<'_>) -> Self {
        let expired =
            workload.sizing().map(|sizing| (workload.object.identity.clone(), sizing.resource_version.clone()));
        Self { expired, ..Self::default() }
    }

    /// Plans to give up snug's fields in a template or a scaler, unless it is about to write there again.
    pub(super) fn release_idle_fields(&mut self, workload: Option<&IndexedWorkload<'_>>, scalers: &[&Scaler]) {
        let template = workload.map(|workload| workload.object);
        let template = template.filter(|object| self.disruption.is_none() && object.has_fields_to_release);
        let template = template.map(|object| FieldRelease {
            kind: Kind::Owner(object.identity.reference.kind.clone()),
            name: object.identity.reference.name.clone(),
            resource_version: object.resource_version.clone(),
        });
        let idle = scalers.iter().filter(|scaler| self.scalers.is_empty() && scaler.has_fields_to_release);
        let idle = idle.map(|scaler| FieldRelease {
            kind: Kind::Scaler(scaler.kind),
            name: scaler.name.clone(),
            resource_version: scaler.resource_version.clone(),
        });
        self.releases = template.into_iter().chain(idle).collect();
    }

    /// How many tokens of the limiter for resizes the plan spends.
    pub fn resize_count(&self) -> usize {
        self.pods.iter().filter(|pod| matches!(pod.step, Step::Resize { .. })).count()
    }
}

fn raises_scarce_quota(workload: &IndexedWorkload<'_>, steps: &[PodWrite]) -> bool {
    let quotas = workload.constraints().map(|constraints| constraints.quotas).unwrap_or_default();
    Field::ALL.into_iter().any(|field| {
        let raises = steps.iter().filter_map(|pod| match &pod.step {
            Step::Resize { attempt, .. } => {
                Some(pod.spec.with_sizes(&attempt.to).total().or_zero(field) - pod.spec.total().or_zero(field))
            }
            _ => None,
        });
        let raised = raises.fold(Quantity::ZERO, |sum, raise| sum + raise);
        quotas.iter().filter_map(|quota| quota.headroom(field)).any(|left| raised > left.scaled(SCARCE_PERCENT, 100))
    })
}

impl<S> PodWrite<S> {
    pub(super) fn new(pod: &RunningPod, workload: Option<&IndexedWorkload<'_>>, step: S) -> Self {
        Self {
            name: pod.name.clone(),
            uid: pod.uid.clone(),
            resource_version: pod.resource_version.clone(),
            workload: workload.map(|workload| workload.object.identity.clone()),
            spec: Pod::clone(&pod.spec),
            step,
            goal: String::new(),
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
