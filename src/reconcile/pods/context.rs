//! What every step of the Pods stage reads.

use jiff::Timestamp;

use super::state::Hold;
use crate::api::guard::Guard;
use crate::api::policy::Fallback;
use crate::api::target::Target;
use crate::index::IndexedWorkload;
use crate::model::constraints::Constraints;
use crate::model::running::RunningPod;
use crate::model::updates::Strategy;
use crate::model::usage::PodUsage;
use crate::reconcile::inputs::Inputs;
use crate::settings::{Method, Settings};
use crate::sizing::obstacle::ObstacleKind;

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub workload: &'a IndexedWorkload<'a>,
    pub target: &'a Target,
    pub guard: &'a Guard,
    pub constraints: &'a Constraints<'a>,
    pub settings: &'a Settings,
    pub hold: Option<&'a Hold>,
    /// Identifies what Pods are being brought to, for the counts of tries.
    pub goal: &'a str,
    pub goal_since: Timestamp,
    pub inputs: &'a Inputs,
}

impl<'a> Context<'a> {
    pub fn now(&self) -> Timestamp {
        self.inputs.now
    }

    /// The apply method for Pods whose template is not being patched.
    pub fn method(&self) -> Method {
        match self.workload.method(self.settings.method) {
            // Pods that another method changed still have to be brought back to their baseline.
            Method::Patch if self.target.is_baseline() => Method::Hybrid,
            Method::Patch => Method::Deferred,
            method => method,
        }
    }

    /// Whether the apply method replaces a Pod that has this obstacle.
    pub fn falls_back(&self, obstacle: ObstacleKind) -> bool {
        obstacle.is_cured_by_replacement()
            && match self.method() {
                Method::Immediate | Method::Recreate => true,
                Method::InPlace => self.settings.fallback(obstacle.code()) == Fallback::Recreate,
                Method::Hybrid | Method::Deferred | Method::Patch => false,
            }
    }

    /// Whether a bump-up is there to keep a container from being killed.
    pub fn is_ahead_of_a_kill(&self) -> bool {
        let reliability = self.workload.status().and_then(|status| status.reliability.as_deref());
        !self.workload.near_limit().is_empty()
            || reliability.is_some_and(|record| record.bump_ups.iter().any(|bump_up| bump_up.before_kill))
    }

    /// Whether a rollout starts each new Pod before it stops an old one.
    pub fn must_surge(&self) -> bool {
        matches!(self.workload.object.updates.strategy, Strategy::Rolling { max_unavailable: 0, .. })
    }

    pub fn usage_of(&self, pod: &RunningPod) -> Option<&'a PodUsage> {
        self.inputs.usage.as_ref()?.get(&pod.uid)
    }
}
