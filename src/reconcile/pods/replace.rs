//! Picks the next Pod to disrupt and the gentlest way to do it, and says what holds the others back.

use jiff::{SignedDuration, Timestamp};

use super::circuit_breaker::{self, PATIENCE};
use super::{Action, InputRequest, LOOK_AGAIN, Plan, PodPlan, Rollout};
use crate::api::delivery::{DisruptionKind, PodRef};
use crate::api::policy::Fallback;
use crate::model::reason::{Code, Reason};
use crate::model::running::RunningPod;
use crate::model::time::{earliest, later_by, stored};
use crate::model::updates::{AllowedOperations, Strategy};
use crate::settings::{FALLBACK_REASONS, Method};

pub(super) const IN_TURN: &str = "Pods are replaced in turn";

/// Time for every webhook replica to learn of a new target. Stored times drop up to a second of it.
const SETTLE: SignedDuration = SignedDuration::from_secs(3);

/// Why a disruption does not go ahead.
#[derive(Clone)]
pub(super) struct Wait {
    pub reason: Reason,
    pub recheck: Option<Timestamp>,
}

impl From<Reason> for Wait {
    fn from(reason: Reason) -> Self {
        Self { reason, recheck: None }
    }
}

impl Wait {
    /// Shows the wait on a Pod, after what made it a candidate.
    pub fn show(&self, outlook: &mut PodPlan<'_>) {
        let Reason { code, message } = &self.reason;
        let cause = match outlook.state.code {
            Code::Replacing | Code::CrashLooping => outlook.state.message.clone(),
            _ => outlook.state.to_string(),
        };
        outlook.next = match code {
            Code::JobNotDisrupted => "the next run gets the target",
            Code::Replacing => "it is replaced in its turn",
            Code::BreakerOpen => "nothing, until snug apply or a new target",
            Code::Overwritten => "it keeps its size until the template is patched again",
            Code::WouldCauseDowntime | Code::DoNotDisrupt | Code::ReplacementWouldNotDiffer => {
                "it gets the target when it is next replaced"
            }
            _ => "it goes ahead as soon as that ends",
        }
        .into();
        outlook.state = code.because(format!("{message} ({cause})"));
        outlook.recheck = earliest(outlook.recheck, self.recheck);
    }
}

impl Rollout<'_> {
    pub(super) fn replace(&self, plan: &mut Plan<'_>) {
        let line: Vec<usize> = (0..plan.pods.len()).filter(|&index| self.is_candidate(&plan.pods[index])).collect();
        let mut shared = self.workload_gate(plan).err();
        for index in line {
            let outcome = match &shared {
                // A lasting obstacle of its own says more than a wait that it shares.
                Some(wait) => Err(self.means(plan, index).err().map_or_else(|| wait.clone(), Wait::from)),
                None => self.means(plan, index).map_err(Wait::from).and_then(|kind| self.prove(plan, index, kind)),
            };
            let wait = match outcome {
                Err(wait) => Some(wait),
                Ok(kind) => {
                    let wait = self.disrupt(plan, index, kind).err();
                    shared = Some(wait.clone().unwrap_or_else(|| Code::Replacing.because(IN_TURN).into()));
                    wait
                }
            };
            if let Some(wait) = wait {
                wait.show(&mut plan.pods[index]);
            }
        }
    }

    pub(super) fn is_candidate(&self, outlook: &PodPlan<'_>) -> bool {
        let code = outlook.state.code;
        self.hold.is_none()
            && !outlook.is_rescue
            && (code == Code::Replacing || outlook.restart.is_some() || self.falls_back(code))
    }

    pub(super) fn falls_back(&self, code: Code) -> bool {
        FALLBACK_REASONS.contains(&code)
            && match self.method() {
                Method::Immediate | Method::Recreate => true,
                Method::InPlace => self.settings.fallback(code) == Fallback::Recreate,
                _ => false,
            }
    }

    /// What holds every disruption of this workload, a rescue aside.
    pub(super) fn workload_gate(&self, plan: &Plan<'_>) -> Result<(), Wait> {
        self.brakes(plan)?;
        let delivery = &plan.delivery;
        let supersedes = plan.is_broken() && self.wanted_template().is_some();
        let is_resizing =
            |pod: &PodPlan<'_>| pod.step.is_some() || matches!(pod.state.code, Code::Resizing | Code::RateLimited);
        let (code, message) = match &delivery.pending {
            Some(pending) if !supersedes || pending.target == delivery.target => (Code::Replacing, IN_TURN),
            _ if self.workload.object.updates.under_way && !supersedes => {
                (Code::WaitingForReady, "a rollout is under way")
            }
            _ if plan.pods.iter().any(is_resizing) => (Code::Replacing, "resizes in place go first"),
            _ => return self.settled(plan),
        };
        Err(code.because(message).into())
    }

    pub(super) fn brakes(&self, plan: &Plan<'_>) -> Result<(), Reason> {
        match &plan.delivery.breaker {
            Some(why) => Err(Code::BreakerOpen.because(why)),
            None if let Some(reason) = circuit_breaker::refusal(&plan.delivery) => Err(reason),
            None if self.workload.object.updates.paused => {
                Err(Code::RolloutBlocked.because(format!("the {} is paused", self.workload.kind())))
            }
            None => Ok(()),
        }
    }

    pub(super) fn settled(&self, plan: &Plan<'_>) -> Result<(), Wait> {
        let settled = later_by(plan.delivery.since.0, SETTLE);
        match self.findings.now < settled {
            true => Err(Wait { reason: Code::Replacing.because("the target is new"), recheck: Some(settled) }),
            false => Ok(()),
        }
    }

    /// How the Pod would be disrupted, going by what does not change from moment to moment.
    fn means(&self, plan: &Plan<'_>, index: usize) -> Result<DisruptionKind, Reason> {
        let PodPlan { pod, restart, state, .. } = &plan.pods[index];
        if self.workload.kind().is_batch() {
            return Err(Code::JobNotDisrupted.because("stopping a Job's Pod would lose its work"));
        }
        protection([*pod])?;
        let is_only = self.workload.object.replicas <= 1;
        let may_stop = !is_only || self.settings.allow_downtime;
        let only_pod = || downtime("it is the workload's only Pod, and a second cannot be started first");
        match restart {
            Some(_) if may_stop => return Ok(DisruptionKind::Restart),
            Some(_) if !self.falls_back(state.code) => return Err(only_pod()),
            _ => {}
        }

        let prefers_roll =
            self.method() == Method::Immediate && self.workload.allowed_operations() >= AllowedOperations::Restart;
        if !prefers_roll && !is_only {
            return Ok(DisruptionKind::Evict);
        }
        match (self.roll_blocker(), self.roll_downtime()) {
            (Some(blocker), _) if prefers_roll => Err(blocker),
            (None, Some(downtime)) if !self.settings.allow_downtime => Err(downtime),
            (None, downtime) if downtime.is_none() || (prefers_roll && !self.is_stuck_on_volume()) => {
                spares_every_pod(plan).map(|()| DisruptionKind::Roll)
            }
            _ if may_stop => Ok(DisruptionKind::Evict),
            _ => Err(only_pod()),
        }
    }

    /// Why a rollout restart would not replace every Pod.
    fn roll_blocker(&self) -> Option<Reason> {
        let why = match self.workload.object.updates.strategy {
            _ if self.workload.allowed_operations() < AllowedOperations::Restart => {
                "its template is not snug's to change"
            }
            Strategy::OnDelete => "its controller does not replace Pods for a new template",
            Strategy::Rolling { partition: 1.., .. } => "its partition keeps some Pods out of a rollout",
            _ => return None,
        };
        Some(Code::RolloutBlocked.because(why))
    }

    /// Why a rollout would leave the workload without a ready Pod.
    pub(super) fn roll_downtime(&self) -> Option<Reason> {
        let workload = self.workload.object;
        match (workload.updates.strategy, self.workload.exclusive_claim()) {
            (Strategy::Recreate, _) => Some(downtime("its strategy, Recreate, stops every Pod first")),
            (Strategy::Rolling { max_unavailable, .. }, _) if max_unavailable >= workload.replicas => {
                Some(downtime("its strategy lets a rollout stop its only ready Pods first"))
            }
            (_, Some(claim)) if self.is_stuck_on_volume() => {
                Some(downtime(&format!("a surge Pod on another node could not mount {claim}")))
            }
            _ => None,
        }
    }

    fn is_stuck_on_volume(&self) -> bool {
        self.must_surge() && self.workload.exclusive_claim().is_some()
    }

    pub(super) fn must_surge(&self) -> bool {
        matches!(self.workload.object.updates.strategy, Strategy::Rolling { max_unavailable: 0, .. })
    }

    /// Whether the workload can spare the Pod now, and the disruption would do any good.
    fn prove(&self, plan: &Plan<'_>, index: usize, kind: DisruptionKind) -> Result<DisruptionKind, Wait> {
        let (pod, now) = (plan.pods[index].pod, self.findings.now);
        self.all_available(plan)?;
        let soon = |reason| Wait { reason, recheck: Some(later_by(now, LOOK_AGAIN / 6)) };
        // A budget can span workloads, and learns of a restart only once the Pod is unready.
        let mut others = self.workload.neighbours().filter_map(|other| other.delivery()?.pending.as_ref());
        if others
            .any(|other| [kind, other.kind].contains(&DisruptionKind::Restart) && now < later_by(other.at.0, PATIENCE))
        {
            return Err(soon(Code::Replacing.because("a restart takes turns with other disruptions in the namespace")));
        }
        match kind {
            DisruptionKind::Restart => Ok(()),
            DisruptionKind::Roll => {
                self.replacement(pod).and_then(|_| self.check_rollout_fit(plan, |pod| self.successor(pod)))
            }
            _ => self.check_fit(pod, &self.replacement(pod)?, false),
        }
        .map(|()| kind)
        .map_err(|reason| if reason.code == Code::ReplacementWouldNotFit { soon(reason) } else { reason.into() })
    }

    pub(super) fn all_available(&self, plan: &Plan<'_>) -> Result<(), Wait> {
        let workload = self.workload.object;
        let ready: Vec<&RunningPod> = plan.pods.iter().map(|outlook| outlook.pod).filter(|pod| pod.ready).collect();
        let available_at =
            ready.iter().filter_map(|pod| pod.since).max().map(|since| later_by(since, workload.updates.min_ready));
        let too_soon =
            available_at.filter(|&time| workload.updates.min_ready.is_positive() && self.findings.now < time);
        if ready.len() >= (workload.replicas as usize).max(plan.pods.len()) && too_soon.is_none() {
            return Ok(());
        }
        Err(Wait { reason: Code::WaitingForReady.because("not every replica is available"), recheck: too_soon })
    }

    fn disrupt(&self, plan: &mut Plan<'_>, index: usize, kind: DisruptionKind) -> Result<(), Wait> {
        let PodPlan { pod, state, .. } = &plan.pods[index];
        let (named, cause) = (PodRef::from_pod(pod), state.clone());
        let victim = Some(named.clone()).filter(|_| kind != DisruptionKind::Roll);
        self.clear(plan, victim.as_ref())?;
        circuit_breaker::record(plan, kind, victim, self.workload.object, self.findings.now);
        let restarted_at = stored(self.findings.now).0.to_string();
        let told = |code: Code| code.because(format!("Pod {}: {cause}", named.name));
        let outlook = &mut plan.pods[index];
        match kind {
            DisruptionKind::Restart => outlook.step = outlook.restart.take(),
            DisruptionKind::Roll => plan.action = Some((Action::Roll { restarted_at }, told(Code::RolledOut))),
            _ => plan.action = Some((Action::Evict(named.clone()), told(Code::Evicted))),
        }
        (outlook.state, outlook.next) = (Code::Replacing.because(cause.message), "it is being disrupted now".into());
        Ok(())
    }

    /// Asks for clearance, and uses it once it is given.
    pub(super) fn clear(&self, plan: &mut Plan<'_>, pod: Option<&PodRef>) -> Result<(), Wait> {
        let Some(clearance) = self.findings.clearances.iter().find(|clearance| clearance.pod.as_ref() == pod) else {
            plan.question = Some(InputRequest::Clearance(pod.cloned()));
            return Err(Code::Replacing.because("it is next").into());
        };
        plan.disrupts = clearance.outcome.is_ok();
        clearance.outcome.clone().map_err(|(reason, retry)| Wait { reason, recheck: Some(retry) })
    }
}

/// A rollout stops every Pod, so what holds one holds it.
pub(super) fn spares_every_pod(plan: &Plan<'_>) -> Result<(), Reason> {
    protection(plan.pods.iter().map(|outlook| outlook.pod))?;
    let in_use = plan.pods.iter().find(|outlook| outlook.state.code == Code::MemoryInUse);
    in_use.map_or(Ok(()), |outlook| Err(outlook.state.clone()))
}

pub(super) fn protection<'a>(pods: impl IntoIterator<Item = &'a RunningPod>) -> Result<(), Reason> {
    match pods.into_iter().find_map(|pod| Some((&pod.name, pod.protected_by?))) {
        Some((name, key)) => Err(Code::DoNotDisrupt.because(format!("Pod {name} has the annotation {key}"))),
        None => Ok(()),
    }
}

fn downtime(why: &str) -> Reason {
    Code::WouldCauseDowntime.because(format!("{why}; set apply.allow-downtime to go ahead"))
}
