//! Follows up a workload's one disruption, and opens the breaker when replacements do not help.

use jiff::{SignedDuration, Timestamp};

use super::Plan;
use crate::api::delivery::{Delivery, Disruption, DisruptionKind, PodRef};
use crate::api::pod_records::{Attempt, PodRecord};
use crate::model::reason::{Code, Reason};
use crate::model::running::RunningPod;
use crate::model::time::{earliest, later_by, stored};
use crate::model::updates::Strategy;
use crate::model::workload::Workload;

/// How long a Pod has to become ready, or to take a size. Rollouts, rescues and the guard all wait this long.
pub const PATIENCE: SignedDuration = SignedDuration::from_mins(10);
/// A disruption that has left no trace by now was never sent. Even if it was, sending it again
/// is safe, since each names the version of its object.
const TRACE: SignedDuration = SignedDuration::from_secs(5);
const REFUSAL_PAUSE: SignedDuration = SignedDuration::from_mins(5);
const MAX_MISSES: u32 = 2;

/// The record for `target`. A new one gets a single try past an open breaker.
pub fn open(previous: Option<&Delivery>, target: &str, now: Timestamp) -> Delivery {
    match previous {
        Some(previous) if previous.target == target => previous.clone(),
        _ => Delivery {
            target: target.into(),
            since: stored(now),
            pending: previous.and_then(|previous| previous.pending.clone()).filter(|pending| pending.refusal.is_none()),
            misses: previous.map_or(0, |previous| previous.misses.min(MAX_MISSES - 1)),
            rescues: 0,
            breaker: None,
            reached: false,
            patched: false,
            repatched: previous.and_then(|previous| previous.repatched.clone()),
            removal: None,
        },
    }
}

pub(super) fn follow_up(plan: &mut Plan<'_>, workload: &Workload, now: Timestamp) {
    let ready = plan.pods.iter().filter(|outlook| outlook.pod.ready).count();
    let is_whole = ready >= workload.replicas as usize && !workload.updates.under_way;
    if let Some(refused) = plan.delivery.pending.as_ref().filter(|pending| pending.refusal.is_some()) {
        let retry = later_by(refused.at.0, REFUSAL_PAUSE);
        if now < retry {
            plan.recheck = earliest(plan.recheck, Some(retry));
            return;
        }
        plan.delivery.pending = None;
    }
    if let Some(mut pending) = plan.delivery.pending.take() {
        pending.begun |= has_begun(&pending, plan, workload);
        let is_patch = pending.kind == DisruptionKind::Patch;
        // Two edits on, the patch was made and undone, even if no pass saw it.
        plan.delivery.patched |=
            is_patch && pending.target == plan.delivery.target && workload.updates.generation > pending.generation + 1;
        let is_over = (is_whole || (is_patch && workload.updates.strategy == Strategy::OnDelete))
            && !is_restarting(&pending, plan);
        let pods = if pending.pod.is_some() { 1 } else { workload.replicas.clamp(1, 144) as i32 };
        let deadline = later_by(pending.at.0, if pending.begun { PATIENCE * pods } else { TRACE });
        if !(pending.begun && is_over) && now < deadline {
            plan.recheck = earliest(plan.recheck, Some(deadline));
            plan.shortfall =
                Some(Code::Replacing.because(format!("waiting until {deadline} for every replica to be ready")));
            plan.delivery.pending = Some(pending);
            return;
        }
        if pending.begun && pending.target == plan.delivery.target {
            judge(&pending, is_over, plan);
        }
    }
    if is_whole && plan.off_target() == 0 {
        (plan.delivery.misses, plan.delivery.breaker) = (0, None);
    }
}

pub(super) fn refusal(delivery: &Delivery) -> Option<Reason> {
    let pending = delivery.pending.as_ref()?;
    let retry = later_by(pending.at.0, REFUSAL_PAUSE);
    Some(Code::DisruptionRefused.because(format!("{}; the next try is at {retry}", pending.refusal.as_ref()?)))
}

/// Puts a disruption on record, before it is made.
pub(super) fn record(
    plan: &mut Plan<'_>,
    kind: DisruptionKind,
    pod: Option<PodRef>,
    workload: &Workload,
    now: Timestamp,
) {
    if let Some(removal) = &mut plan.delivery.removal {
        removal.until = stored(later_by(now, PATIENCE));
    }
    plan.delivery.pending = Some(Disruption {
        kind,
        at: stored(now),
        target: plan.delivery.target.clone(),
        pod,
        generation: workload.updates.generation,
        off_target: plan.off_target(),
        begun: false,
        refusal: None,
    });
}

fn victim<'a>(pending: &Disruption, plan: &Plan<'a>) -> Option<&'a RunningPod> {
    let uid = &pending.pod.as_ref()?.uid;
    plan.pods.iter().map(|outlook| outlook.pod).find(|pod| pod.uid == *uid)
}

fn has_begun(pending: &Disruption, plan: &Plan<'_>, workload: &Workload) -> bool {
    let pod = victim(pending, plan);
    match pending.kind {
        DisruptionKind::Evict | DisruptionKind::Rescue => pod.is_none(),
        DisruptionKind::Restart => pod.is_none_or(|pod| !pod.ready || is_restarting(pending, plan)),
        DisruptionKind::Roll => workload.updates.restarted_at == Some(pending.at.0.to_string()),
        DisruptionKind::Patch => workload.updates.generation > pending.generation,
    }
}

/// Whether the Pod's spec has the resize, and snug has not confirmed it yet.
fn is_restarting(pending: &Disruption, plan: &Plan<'_>) -> bool {
    let pod = victim(pending, plan);
    let attempt = pod.and_then(|pod| Attempt::decode(pod.annotations.get(Attempt::KEY)?).ok());
    attempt.zip(pod).is_some_and(|(attempt, pod)| attempt.failure.is_none() && attempt.to == pod.spec.sizes())
}

/// By counting Pods, since no clock of snug's can say which are the replacements.
fn judge(pending: &Disruption, is_over: bool, plan: &mut Plan<'_>) {
    let off_target = plan.off_target();
    let Delivery { misses, breaker, .. } = &mut plan.delivery;
    let (now_missed, why) = match pending.kind {
        DisruptionKind::Evict if off_target < pending.off_target => (0, ""),
        DisruptionKind::Evict => (*misses + 1, "evicted Pods came back off target, perhaps through another webhook"),
        DisruptionKind::Roll | DisruptionKind::Patch if !is_over => (MAX_MISSES, "a rollout did not finish in time"),
        DisruptionKind::Roll if off_target > 0 => {
            (MAX_MISSES, "Pods came back off target from a rollout, perhaps through another webhook")
        }
        _ => return,
    };
    *misses = now_missed;
    *breaker = (now_missed >= MAX_MISSES).then(|| why.into());
}
