//! What the Pods stage decides: a state and a next step for each Pod, and at most one disruption for the workload.

use jiff::Timestamp;

use super::state::{Blocker, PodState, Shortfall};
use crate::api::delivery::{Delivery, PodRef};
use crate::api::pod_records::{Attempt, Originals};
use crate::model::pod::Role;
use crate::model::resources::{Field, Resources, Sizes};
use crate::model::running::RunningPod;
use crate::model::time::earliest;

pub struct PodsPlan<'a> {
    pub pods: Vec<PodPlan<'a>>,
    /// The record of disruptions, which is saved before any is made.
    pub delivery: Delivery,
    pub disruption: Option<PlannedDisruption>,
    pub shortfall: Option<Shortfall>,
    /// Whether the plan has used a pre-check that passed, and so spends a token of the limiter for disruptions.
    pub disrupts: bool,
    /// Whether a Pod is waiting for the limiter for resizes.
    pub is_rate_limited: bool,
    /// The resizes that wait for the limiter, unless they are retries.
    pub rate_limited: Vec<(&'a RunningPod, Sizes)>,
    /// When to reconcile again even if nothing changes.
    pub recheck: Option<Timestamp>,
}

#[derive(Debug)]
pub struct PodPlan<'a> {
    pub pod: &'a RunningPod,
    pub state: PodState,
    pub step: Option<Step>,
    /// When the resize that is under way is given up, or the one that failed is tried again.
    pub deadline: Option<Timestamp>,
    /// A step that restarts a container, and so has to wait its turn as a disruption.
    pub(super) restart: Option<Step>,
    /// Whether the plan could change once the Pod's memory in use is known.
    pub(super) needs_usage: bool,
    /// Whether the Pod is known to use too much memory for the limit that it is due.
    pub(super) is_too_large: bool,
    pub(super) recheck: Option<Timestamp>,
}

/// One step of a resize in place.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Save both records, then resize to `attempt.to`.
    Resize { originals: Originals, attempt: Attempt },
    /// Save the failed attempt, then resize to `back`, if any way back is open.
    Withdraw { attempt: Attempt, back: Option<Sizes> },
    /// Save what snug has now set, and remove the attempt.
    Confirm { originals: Originals, attempt: Attempt },
    /// Save what snug has set so far, and remove an attempt that is of no more use.
    Forget { originals: Originals },
}

pub struct PlannedDisruption {
    pub action: Action,
    /// The Pod that called for it. Unset for a template patch.
    pub pod: Option<String>,
    pub cause: PodState,
}

/// A write that disrupts Pods, or may.
#[derive(Debug, PartialEq)]
pub enum Action {
    Evict(PodRef),
    /// Ends a Pod that is down and that a disruption budget lets nobody evict, by giving it a deadline that has passed.
    Expire(PodRef),
    Roll {
        restarted_at: String,
    },
    Patch(Box<TemplatePatch>),
}

#[derive(Debug, PartialEq)]
pub struct TemplatePatch {
    pub containers: Vec<ContainerPatch>,
    /// Unset when the template goes back to its owner.
    pub record: Option<Originals>,
}

#[derive(Debug, PartialEq)]
pub struct ContainerPatch {
    pub name: String,
    pub role: Role,
    /// The amounts that change and those that snug already owns, because an apply deletes whatever it leaves out.
    pub set: Resources,
    pub remove: Vec<Field>,
}

/// A blocker, and when to reconcile again if no watch would report its end.
#[derive(Clone)]
pub(super) struct Wait {
    pub blocker: Blocker,
    pub recheck: Option<Timestamp>,
}

impl From<Blocker> for Wait {
    fn from(blocker: Blocker) -> Self {
        Self { blocker, recheck: None }
    }
}

impl Blocker {
    pub(super) fn until(self, recheck: Timestamp) -> Wait {
        Wait { blocker: self, recheck: Some(recheck) }
    }
}

impl<'a> PodsPlan<'a> {
    pub(super) fn new(pods: Vec<PodPlan<'a>>, delivery: Delivery, shortfall: Option<Shortfall>) -> Self {
        Self {
            pods,
            delivery,
            disruption: None,
            shortfall,
            disrupts: false,
            is_rate_limited: false,
            rate_limited: Vec::new(),
            recheck: None,
        }
    }

    pub fn off_target(&self) -> impl Iterator<Item = &PodPlan<'a>> {
        self.pods.iter().filter(|plan| !plan.state.has_arrived())
    }

    /// Whether there is nothing left to do or to wait for.
    pub fn is_done(&self) -> bool {
        let is_idle = self.delivery.pending.is_none() && self.pods.iter().all(|plan| plan.step.is_none());
        is_idle && self.off_target().next().is_none() && self.shortfall.is_none()
    }

    /// The Pod that this plan evicts past the checks that protect a ready one.
    pub fn evicted_for_being_down(&self) -> Option<&'a RunningPod> {
        let name = self.disruption.as_ref().filter(|disruption| disruption.cause.is_down())?.pod.as_ref()?;
        self.running_pods().find(|pod| pod.name == *name)
    }

    pub(super) fn running_pods(&self) -> impl Iterator<Item = &'a RunningPod> {
        self.pods.iter().map(|plan| plan.pod)
    }

    /// Whether Pods may be down because of their size: snug's last disruption went wrong or a new target has overtaken
    /// it, or a container is down after an OOM kill.
    pub(super) fn may_be_broken_by_size(&self) -> bool {
        let delivery = &self.delivery;
        delivery.misses > 0
            || delivery.pending.as_ref().is_some_and(|last| last.target != delivery.target)
            || self.running_pods().flat_map(|pod| &pod.statuses).any(|status| status.is_down_by_oom())
    }

    /// Whether a disruption is on record and has not shown in the cluster yet.
    pub(super) fn has_unseen_disruption(&self) -> bool {
        self.delivery.pending.as_ref().is_some_and(|pending| !pending.begun)
    }
}

impl<'a> PodPlan<'a> {
    pub(super) fn new(pod: &'a RunningPod, state: PodState) -> Self {
        Self {
            pod,
            state,
            step: None,
            deadline: None,
            restart: None,
            needs_usage: false,
            is_too_large: false,
            recheck: None,
        }
    }

    /// The sizes that this reconcile sends the Pod to.
    pub fn resizes_to(&self) -> Option<&Sizes> {
        match &self.step {
            Some(Step::Resize { attempt, .. }) => Some(&attempt.to),
            _ => None,
        }
    }

    pub fn first_resize(&self) -> Option<&Sizes> {
        let is_retry = matches!(&self.step, Some(Step::Resize { originals, .. }) if originals.tries.is_some());
        if is_retry { None } else { self.resizes_to() }
    }

    pub(super) fn with_step(self, step: Step) -> Self {
        Self { step: Some(step), ..self }
    }

    pub(super) fn with_deadline(self, deadline: Timestamp) -> Self {
        Self { deadline: Some(deadline), recheck: Some(deadline), ..self }
    }

    /// Marks the Pod as waiting, and keeps what made it due a disruption.
    pub(super) fn block(&mut self, wait: Wait) {
        self.state = PodState::Blocked { blocker: wait.blocker, cause: self.state.clone().into() };
        self.recheck = earliest(self.recheck, wait.recheck);
    }
}
