//! Follows up a workload's one disruption, and opens the circuit breaker when replacements do not help.

use jiff::{SignedDuration, Timestamp};

use super::plan::{PodsPlan, Wait};
use super::state::{Blocker, PodState, Shortfall};
use crate::api::delivery::{Delivery, Disruption, DisruptionKind, PodRef};
use crate::api::pod_records::Attempt;
use crate::api::tries::Tries;
use crate::index::originals::record_on;
use crate::model::running::RunningPod;
use crate::model::time::{earliest, later_by, stored};
use crate::model::updates::Strategy;
use crate::model::workload::Workload;
use crate::reconcile::backoff::{self, DISRUPTION, NextTry, REPLACEMENT};

/// How long each Pod that a disruption stops has to be replaced by a ready one.
const RECOVERY_TIMEOUT: SignedDuration = SignedDuration::from_mins(10);
/// A rollout is given the time of at most this many Pods, which comes to a day.
const MAX_TIMED_PODS: u32 = 144;
/// A disruption that has not shown in the cluster by now was never sent. Sending it twice would be safe too, since it
/// names the version of its object.
const UNSENT_TIMEOUT: SignedDuration = SignedDuration::from_secs(5);
/// The least wait after a refusal, since whatever refuses is seldom changed sooner.
const REFUSAL_RETRY_INTERVAL: SignedDuration = SignedDuration::from_mins(5);
/// How long snug goes on taking Pods back to their baseline after their policy has gone. Each disruption renews it.
pub const REMOVAL_TIMEOUT: SignedDuration = SignedDuration::from_mins(10);
/// The breaker opens after this many evictions in a row that did not help.
const MAX_MISSES: u32 = 2;

/// Carries the record of disruptions over to `target`. A new target gets a single try past an open breaker.
pub fn delivery_for(previous: Option<&Delivery>, target: &str, now: Timestamp) -> Delivery {
    match previous {
        // A time in the future comes from a clock that was wrong, and must not hold relief up.
        Some(previous) if previous.target == target => {
            Delivery { since: previous.since.clone().min(stored(now)), ..previous.clone() }
        }
        _ => Delivery {
            target: target.into(),
            since: stored(now),
            pending: previous.and_then(|previous| previous.pending.clone()).filter(|pending| pending.refusal.is_none()),
            misses: previous.map_or(0, |previous| previous.misses.min(MAX_MISSES - 1)),
            rescues: 0,
            breaker: None,
            canary_is_too_large: false,
            reached: false,
            patched: false,
            repatched: previous.and_then(|previous| previous.repatched.clone()),
            replaced: None,
            setbacks: None,
            overruled: previous.map(|previous| previous.overruled.clone()).unwrap_or_default(),
            removal: None,
        },
    }
}

/// Keeps the last disruption pending until it has ended or timed out, and then counts whether it helped.
pub fn follow_up(plan: &mut PodsPlan<'_>, workload: &Workload, now: Timestamp) {
    let ready = plan.running_pods().filter(|pod| pod.ready).count();
    let is_whole = ready >= workload.replicas as usize && !workload.updates.under_way;
    if let Some(refused) = plan.delivery.pending.as_ref().filter(|pending| pending.refusal.is_some()) {
        let retry_at = later_by(refused.at.0, REFUSAL_RETRY_INTERVAL);
        if (refused.at.0..retry_at).contains(&now) {
            plan.recheck = earliest(plan.recheck, Some(retry_at));
            return;
        }
        if let Some(refused) = plan.delivery.pending.take() {
            count_setback(&refused, &mut plan.delivery);
        }
    }
    if let Some(mut pending) = plan.delivery.pending.take() {
        pending.begun |= has_begun(&pending, plan, workload);
        let is_patch = pending.kind == DisruptionKind::Patch;
        let is_for_this_target = pending.target == plan.delivery.target;
        // If the workload is two generations on, the patch was made and undone, even if no reconcile saw it.
        plan.delivery.patched |= is_patch && is_for_this_target && workload.updates.generation > pending.generation + 1;
        let is_over = (is_whole || (is_patch && workload.updates.strategy == Strategy::OnDelete))
            && !is_restarting(&pending, plan);
        let deadline = deadline(&pending, workload);
        // An unsent disruption that lies in the future comes from a clock that was wrong.
        if !(pending.begun && is_over) && now < deadline && (pending.begun || pending.at.0 <= now) {
            plan.recheck = earliest(plan.recheck, Some(deadline));
            plan.shortfall = Some(Shortfall::Recovering(deadline));
            plan.delivery.pending = Some(pending);
            return;
        }
        if pending.begun && is_for_this_target {
            count_replacements(&pending, workload, &mut plan.delivery);
            count_outcome(&pending, is_over, plan);
        } else if is_for_this_target {
            count_setback(&pending, &mut plan.delivery);
        }
    }
    if is_whole && plan.off_target().next().is_none() {
        plan.delivery.misses = 0;
        plan.delivery.breaker = None;
    } else if next_replacement(plan, workload, now) == NextTry::GivenUp {
        plan.delivery.breaker = plan.delivery.breaker.take().or_else(|| why_replacements_do_not_last(plan));
    }
}

/// When another Pod may be replaced. Half as many again as there are replicas are expected, since Pods can also be
/// created while the webhook is away.
pub fn next_replacement(plan: &PodsPlan<'_>, workload: &Workload, now: Timestamp) -> NextTry {
    let pods = workload.replicas.max(plan.pods.len() as u32);
    let expected = pods.saturating_add(pods / 2).saturating_sub(1).max(1);
    REPLACEMENT.beyond(expected).next_try(plan.delivery.replaced.as_ref(), &workload.identity.uid, now)
}

fn why_replacements_do_not_last(plan: &PodsPlan<'_>) -> Option<String> {
    let due =
        plan.pods.iter().find(|pod| matches!(pod.state, PodState::NeedsReplacement(_) | PodState::Obstructed(_)))?;
    let who = due.pod.outside_resizes.first().map_or("something", |resize| &resize.owner.manager);
    Some(format!("{who:.100} keeps changing replaced Pods away from the target size"))
}

fn count_replacements(pending: &Disruption, workload: &Workload, delivery: &mut Delivery) {
    delivery.setbacks = None;
    // Rescues and the patches that answer an overwrite each have a count of their own.
    let is_repatch = delivery.repatched.as_ref().is_some_and(|last| last.at == pending.at);
    let more = match pending.kind {
        DisruptionKind::Evict | DisruptionKind::Restart => 0,
        DisruptionKind::Roll | DisruptionKind::Patch if !is_repatch => workload.replicas.saturating_sub(1),
        _ => return,
    };
    let tries = backoff::tried(delivery.replaced.as_ref(), "", pending.at.0);
    delivery.replaced = Some(Tries { count: tries.count.saturating_add(more), ..tries });
}

fn count_setback(pending: &Disruption, delivery: &mut Delivery) {
    let unseen = || "snug's last eviction or rollout had no effect, perhaps because of an admission webhook".into();
    let obstacle = Some(pending.refusal.clone().unwrap_or_else(unseen));
    delivery.setbacks = Some(Tries { obstacle, ..backoff::tried(delivery.setbacks.as_ref(), "", pending.at.0) });
}

/// Blocks disruptions after one that was refused or had no effect.
pub fn check_setbacks(delivery: &Delivery, workload: &Workload, now: Timestamp) -> Result<(), Wait> {
    let (message, retry_at) = match (&delivery.pending, &delivery.setbacks) {
        (Some(Disruption { refusal: Some(refusal), at, .. }), _) => {
            (refusal.clone(), Some(later_by(at.0, REFUSAL_RETRY_INTERVAL)))
        }
        (_, setbacks) => match DISRUPTION.next_try(setbacks.as_ref(), &workload.identity.uid, now) {
            NextTry::Now => return Ok(()),
            next => (setbacks.as_ref().and_then(|tries| tries.obstacle.clone()).unwrap_or_default(), next.time()),
        },
    };
    Err(Wait { blocker: Blocker::Refused { message, retry_at }, recheck: retry_at })
}

/// Puts a disruption on record, before it is made.
pub fn record(plan: &mut PodsPlan<'_>, kind: DisruptionKind, pod: Option<PodRef>, workload: &Workload, now: Timestamp) {
    if let Some(removal) = &mut plan.delivery.removal {
        removal.until = stored(later_by(now, REMOVAL_TIMEOUT));
    }
    plan.delivery.pending = Some(Disruption {
        kind,
        at: stored(now),
        target: plan.delivery.target.clone(),
        pod,
        generation: workload.updates.generation,
        off_target: plan.off_target().count(),
        begun: false,
        refusal: None,
    });
}

fn deadline(pending: &Disruption, workload: &Workload) -> Timestamp {
    let pods = if pending.pod.is_some() { 1 } else { workload.replicas.clamp(1, MAX_TIMED_PODS) as i32 };
    later_by(pending.at.0, if pending.begun { RECOVERY_TIMEOUT * pods } else { UNSENT_TIMEOUT })
}

fn disrupted_pod<'a>(pending: &Disruption, plan: &PodsPlan<'a>) -> Option<&'a RunningPod> {
    let uid = &pending.pod.as_ref()?.uid;
    plan.running_pods().find(|pod| pod.uid == *uid)
}

fn has_begun(pending: &Disruption, plan: &PodsPlan<'_>, workload: &Workload) -> bool {
    let pod = disrupted_pod(pending, plan);
    match pending.kind {
        DisruptionKind::Evict | DisruptionKind::Rescue => pod.is_none(),
        DisruptionKind::Restart => pod.is_none_or(|pod| !pod.ready || is_restarting(pending, plan)),
        DisruptionKind::Roll => workload.updates.restarted_at == Some(pending.at.0.to_string()),
        DisruptionKind::Patch => workload.updates.generation > pending.generation,
    }
}

/// Whether the disrupted Pod's spec has the resize, and snug has not confirmed it yet.
fn is_restarting(pending: &Disruption, plan: &PodsPlan<'_>) -> bool {
    let Some(pod) = disrupted_pod(pending, plan) else { return false };
    let attempt = record_on::<Attempt>(pod).ok().flatten();
    attempt.is_some_and(|attempt| attempt.failure.is_none() && attempt.to == pod.spec.sizes())
}

/// Judges a disruption by how many Pods are off target, since snug's clock cannot tell which Pods are its replacements.
fn count_outcome(pending: &Disruption, is_over: bool, plan: &mut PodsPlan<'_>) {
    let off_target = plan.off_target().count();
    let (misses, why) = match pending.kind {
        DisruptionKind::Evict if off_target < pending.off_target => (0, ""),
        DisruptionKind::Evict => (
            plan.delivery.misses + 1,
            "evicted Pods came back without the target size, perhaps because of another webhook",
        ),
        DisruptionKind::Roll | DisruptionKind::Patch if !is_over => (MAX_MISSES, "a rollout did not finish in time"),
        DisruptionKind::Roll if off_target > 0 => {
            (MAX_MISSES, "Pods came back from a rollout without the target size, perhaps because of another webhook")
        }
        _ => return,
    };
    plan.delivery.misses = misses;
    plan.delivery.breaker = (misses >= MAX_MISSES).then(|| why.into());
}
