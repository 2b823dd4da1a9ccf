//! What the status stage reads.

use jiff::Timestamp;

use super::health::Health;
use crate::api::delivery::Delivery;
use crate::api::sizing::{RecommenderStatus, SizingStatus};
use crate::index::IndexedWorkload;
use crate::reconcile::autoscalers::Autoscalers;
use crate::reconcile::desired::DesiredState;
use crate::reconcile::pods::{Pods, PodsOutcome};
use crate::settings::Resolved;

pub struct StageResults<'a> {
    pub workload: &'a IndexedWorkload<'a>,
    pub resolved: &'a Resolved<'a>,
    pub desired: &'a DesiredState,
    pub pods: &'a Pods<'a>,
    pub autoscalers: &'a Autoscalers,
    pub health: &'a Health,
    /// The stored status, which is blank before the first write.
    pub previous: &'a SizingStatus,
    pub now: Timestamp,
}

impl StageResults<'_> {
    /// Whether running Pods have a size to be counted against: the target, or their baseline on the way back.
    pub fn pods_have_a_goal(&self) -> bool {
        self.pods.to_baseline || self.desired.next_pod.is_sized.is_ok()
    }

    /// The record of disruptions to keep. It goes once a removed policy's Pods are back, or there is no target.
    pub fn delivery(&self) -> Option<&Delivery> {
        match &self.pods.outcome {
            PodsOutcome::Planned(plan) if plan.delivery.removal.is_some() && plan.is_done() => None,
            PodsOutcome::Planned(plan) => Some(&plan.delivery),
            PodsOutcome::LeftAlone if self.desired.guarded.target.is_none() => None,
            PodsOutcome::LeftAlone | PodsOutcome::Unreadable(_) => self.previous.delivery.as_deref(),
        }
    }

    /// The recommender's own part of the status, which the applier carries over.
    pub fn recommender(&self) -> Option<&RecommenderStatus> {
        if self.workload.is_in_enabled_namespace() { self.previous.recommender.as_deref() } else { None }
    }
}
