//! Brings a workload's running Pods to its target.
//!
//! - `resize`: what can be done to each Pod in place, going by `reach` and `failure`.
//! - `replace`: for a Pod that needs more, the gentlest disruption, if `proof` shows that it would help.
//! - `rescue`: a Pod that is down at the wrong size, which only a new Pod cures.
//! - `canary`: the Pod that has a decrease before the others.
//! - `template`: the other way, under `PatchImmediateRollout`.
//! - `ledger`: a workload has one disruption at a time. This follows it up, and keeps the breaker.

mod canary;
pub mod circuit_breaker;
mod crash_loop;
mod failure;
pub mod goal;
mod proof;
mod replace;
mod resize;
mod template;

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

pub use self::canary::Canary;
pub use self::resize::Step;
pub use self::template::TemplatePatch;
use crate::api::delivery::{Delivery, PodRef};
use crate::api::target::Target;
use crate::index::{IndexedWorkload, OwnPod};
use crate::model::constraints::Constraints;
use crate::model::reason::{Code, Reason};
use crate::model::running::RunningPod;
use crate::model::time::{earliest, later_by};
use crate::model::updates::Strategy;
use crate::model::usage::Usage;
use crate::model::workload::WorkloadKind;
use crate::settings::{Method, Settings};

/// For what no watch reports on: memory in use, and room on nodes.
const LOOK_AGAIN: SignedDuration = SignedDuration::from_secs(30);

/// What the applier knows besides the facts. It starts with no answers, and finds those that it is asked for.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    pub now: Timestamp,
    /// How many resizes the limiter allows.
    pub resizes: usize,
    pub usage: Option<Usage>,
    /// One pass may ask about several disruptions, if the first is refused.
    pub clearances: Vec<Clearance>,
}

/// Whether the limiter, the webhook and any disruption budget allow a disruption.
#[derive(Clone, Debug)]
pub struct Clearance {
    /// Unset for a rollout.
    pub pod: Option<PodRef>,
    /// A refusal comes with when to ask again.
    pub outcome: Result<(), (Reason, Timestamp)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum InputRequest {
    /// Of the Pods on these nodes.
    Usage(BTreeSet<String>),
    Clearance(Option<PodRef>),
}

/// A write that disrupts Pods, or may.
#[derive(Debug, PartialEq)]
pub enum Action {
    Evict(PodRef),
    Roll { restarted_at: String },
    Patch(TemplatePatch),
}

pub struct Rollout<'a> {
    pub workload: &'a IndexedWorkload<'a>,
    pub target: &'a Target,
    pub constraints: &'a Constraints<'a>,
    pub settings: &'a Settings,
    /// Why nothing new may start.
    pub hold: Option<&'a Reason>,
    pub canary: Option<&'a Canary<'a>>,
    pub findings: &'a Findings,
}

pub struct Plan<'a> {
    pub pods: Vec<PodPlan<'a>>,
    pub delivery: Delivery,
    /// With what to tell users of it.
    pub action: Option<(Action, Reason)>,
    /// Until this is answered, nothing in the plan may be acted on.
    pub question: Option<InputRequest>,
    /// Why the workload as a whole is short of its target, whatever its Pods show.
    pub shortfall: Option<Reason>,
    /// Whether it has used its clearance.
    pub disrupts: bool,
    /// Whether a Pod is waiting for the limiter for resizes.
    pub is_throttled: bool,
    /// When to look again even if nothing changes.
    pub recheck: Option<Timestamp>,
}

#[derive(Debug)]
pub struct PodPlan<'a> {
    pub pod: &'a RunningPod,
    pub state: Reason,
    /// What happens next, and when.
    pub next: String,
    pub step: Option<Step>,
    /// A step that restarts a container, and so waits its turn as a disruption.
    restart: Option<Step>,
    needs_usage: bool,
    is_rescue: bool,
    recheck: Option<Timestamp>,
}

impl<'a> Rollout<'a> {
    pub fn plan(&self, delivery: Delivery) -> Plan<'a> {
        let mut plan = Plan {
            pods: Vec::new(),
            delivery,
            action: None,
            question: None,
            shortfall: self.canary.map(|canary| canary.state.clone()),
            disrupts: false,
            is_throttled: false,
            recheck: None,
        };
        let pods = self.workload.pods().into_iter().filter(|own| !own.pod.terminating);
        let pods: Vec<_> =
            pods.map(|own| OwnPod { outgoing: own.outgoing && !self.is_left_behind(own.pod), ..own }).collect();
        let wanted_template = self.wanted_template();
        plan.pods = match &wanted_template {
            Some(wanted) => pods.into_iter().map(|own| self.outlook_under(wanted, own)).collect(),
            None => pods.into_iter().map(|own| self.outlook_of_any(own)).collect(),
        };
        if self.findings.usage.is_none() {
            let unsure = plan.pods.iter().filter(|outlook| outlook.needs_usage);
            let nodes: BTreeSet<String> = unsure.filter_map(|outlook| outlook.pod.node.clone()).collect();
            if !nodes.is_empty() {
                return Plan { question: Some(InputRequest::Usage(nodes)), ..plan };
            }
        }

        circuit_breaker::follow_up(&mut plan, self.workload.object, self.findings.now);
        self.ration_resizes(&mut plan);
        self.rescue(&mut plan, wanted_template.as_ref());
        match wanted_template {
            _ if plan.disrupts || plan.question.is_some() => {}
            Some(wanted) => self.patch(&mut plan, wanted),
            None => self.replace(&mut plan),
        }
        plan.delivery.reached |= plan.is_done();
        for outlook in &mut plan.pods {
            if outlook.state.code == Code::MemoryInUse && outlook.recheck.is_none() {
                outlook.recheck = Some(later_by(self.findings.now, LOOK_AGAIN));
            }
            plan.recheck = earliest(plan.recheck, outlook.recheck);
        }
        plan
    }

    /// Whether a restored template's controller will never get to this Pod, so that snug has to.
    fn is_left_behind(&self, pod: &RunningPod) -> bool {
        let is_waited_for = *self.workload.kind() == WorkloadKind::StatefulSet && !pod.ready;
        self.target.is_baseline() && (is_waited_for || self.workload.object.updates.strategy == Strategy::OnDelete)
    }

    /// How Pods are treated where the template is not.
    fn method(&self) -> Method {
        match self.workload.method(self.settings.method) {
            // Going back, when it was another method that changed them.
            Method::Patch if self.target.is_baseline() => Method::Hybrid,
            Method::Patch => Method::Deferred,
            method => method,
        }
    }

    fn ration_resizes(&self, plan: &mut Plan<'_>) {
        let resizing = plan.pods.iter_mut().filter(|outlook| matches!(outlook.step, Some(Step::Resize { .. })));
        for outlook in resizing.skip(self.findings.resizes) {
            plan.is_throttled = true;
            *outlook = PodPlan::of(outlook.pod, Code::RateLimited.because("the limiter for resizes is used up"));
        }
    }
}

impl Plan<'_> {
    pub fn off_target(&self) -> usize {
        self.pods.iter().filter(|outlook| !outlook.state.code.is_arrival()).count()
    }

    /// Whether Pods may be down because of their size: snug's last disruption went wrong or is overtaken, or one is OOM-killed.
    fn is_broken(&self) -> bool {
        let delivery = &self.delivery;
        delivery.misses > 0
            || delivery.pending.as_ref().is_some_and(|last| last.target != delivery.target)
            || self.pods.iter().flat_map(|outlook| &outlook.pod.statuses).any(|status| status.is_down_by_oom)
    }

    /// Whether there is nothing left to do or to wait for.
    pub fn is_done(&self) -> bool {
        let idle = self.delivery.pending.is_none() && self.pods.iter().all(|outlook| outlook.step.is_none());
        idle && self.off_target() == 0 && self.shortfall.is_none()
    }
}

impl<'a> PodPlan<'a> {
    pub fn of(pod: &'a RunningPod, state: Reason) -> Self {
        let next = match state.code {
            Code::Resizing => "it is done when its status shows the new size",
            Code::RateLimited => "it goes ahead as soon as the limiter allows",
            Code::ContainerNotRunning => "it is looked at again once it runs",
            Code::MemoryInUse => "its limit is lowered once it uses less; snug keeps checking",
            Code::AwaitingBoostEnd => "it goes to the target when its boost ends",
            Code::HPATargetPending => "it is resized as soon as the HPA has that target",
            Code::QuotaHeadroom => "it grows once the quota has room",
            Code::InvalidSetting | Code::Unreadable | Code::ContainerNotFound => "nothing, until that is corrected",
            Code::AutoDeployOff | Code::WindowClosed => "it goes ahead when that ends, or with snug apply",
            _ => "it gets the target when it is next replaced",
        };
        Self {
            pod,
            state,
            next: next.into(),
            step: None,
            restart: None,
            needs_usage: false,
            is_rescue: false,
            recheck: None,
        }
    }

    fn doing(self, step: Step) -> Self {
        Self { step: Some(step), ..self }
    }

    fn until(self, time: Timestamp, words: &str) -> Self {
        Self { next: format!("{words} {time:.0}"), recheck: Some(time), ..self }
    }
}

#[cfg(test)]
mod tests;
