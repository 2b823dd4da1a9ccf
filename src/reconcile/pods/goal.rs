//! Chooses what running Pods are brought to: the target, their baseline, or nothing.

use std::borrow::Cow;

use jiff::Timestamp;

use super::circuit_breaker::{self, REMOVAL_TIMEOUT};
use super::state::Hold;
use crate::api::delivery::{Delivery, Removal};
use crate::api::policy::OnRemoval;
use crate::api::target::Target;
use crate::index::{IndexedWorkload, outside_resizes, permission};
use crate::model::reason::{Code, Reason};
use crate::model::resources::Resource;
use crate::model::time::{later_by, stored};
use crate::reconcile::guard::Guarded;
use crate::settings::{Immediately, Method, Resolved, Restore, Settings};

/// The most resizes by hand that one `snug apply` overrules.
const MAX_OVERRULED: usize = 100;

pub struct RolloutGoal<'a> {
    pub target: Cow<'a, Target>,
    pub settings: Cow<'a, Settings>,
    pub hold: Option<Hold>,
    pub delivery: Delivery,
}

pub fn choose<'a>(
    workload: &IndexedWorkload<'_>,
    resolved: &'a Resolved<'_>,
    guarded: &'a Guarded,
    now: Timestamp,
) -> Option<RolloutGoal<'a>> {
    if let Some(restore) = permission::restore(workload, &resolved.settings) {
        return Some(restored(workload, resolved, restore, now));
    }
    if let Some(why) = permission::exclusion(workload) {
        return relief_only(workload, resolved, guarded, why, now);
    }
    let Some(target) = &guarded.target else {
        let why = Code::NoRecommendation.because("no size has been approved for the workload");
        return without_its_policy(workload, resolved, now)
            .or_else(|| relief_only(workload, resolved, guarded, why, now));
    };
    let mut delivery = circuit_breaker::delivery_for(workload.delivery(), &target.id, now);
    if workload.open_request().is_some() {
        delivery.repatched = None;
    }
    note_overruled_resizes(workload, &mut delivery);
    // A revert has to be exact, and nothing holds it back.
    let (settings, hold) = if guarded.record.reverting {
        (Cow::Owned(resolved.settings.exact()), None)
    } else {
        let hold = frozen(workload, resolved).or_else(|| awaiting_request(resolved, target, &delivery));
        (Cow::Borrowed(&resolved.settings), hold)
    };
    Some(RolloutGoal { target: Cow::Borrowed(target), settings, hold, delivery })
}

/// Goes on undoing a decrease that has failed or an increase that has no room, where snug does nothing else.
fn relief_only<'a>(
    workload: &IndexedWorkload<'_>,
    resolved: &'a Resolved<'_>,
    guarded: &'a Guarded,
    why: Reason,
    now: Timestamp,
) -> Option<RolloutGoal<'a>> {
    if guarded.record.floors.is_empty() && guarded.record.no_room.is_empty() {
        return None;
    }
    let target = guarded.target.as_ref().map_or_else(Cow::default, Cow::Borrowed);
    let delivery = Delivery { removal: None, ..circuit_breaker::delivery_for(workload.delivery(), &target.id, now) };
    Some(RolloutGoal {
        target,
        settings: Cow::Borrowed(&resolved.settings),
        hold: Some(Hold::ReliefOnly(why)),
        delivery,
    })
}

/// Adds every resize by hand while `snug apply` asks, and forgets those that no Pod shows any more.
fn note_overruled_resizes(workload: &IndexedWorkload<'_>, delivery: &mut Delivery) {
    let pods = workload.pods();
    let each =
        pods.iter().flat_map(|own| own.pod.outside_resizes.iter().map(|one| outside_resizes::identify(own.pod, one)));
    let mut overruled: Vec<String> =
        each.filter(|resize| workload.open_request().is_some() || delivery.overruled.contains(resize)).collect();
    overruled.dedup();
    overruled.truncate(MAX_OVERRULED);
    delivery.overruled = overruled;
}

/// Takes Pods back to their baseline, for `snug restore` or `snug off --restore`.
fn restored<'a>(
    workload: &IndexedWorkload<'_>,
    resolved: &Resolved<'_>,
    restore: Restore,
    now: Timestamp,
) -> RolloutGoal<'a> {
    let is_for_all = permission::cluster_restore(workload).is_some();
    let method = match restore {
        Restore::Replace => Some(Method::InPlace),
        Restore::ByItsMethod if is_for_all && resolved.settings.method == Method::Deferred => Some(Method::Hybrid),
        Restore::ByItsMethod => None,
    };
    RolloutGoal {
        target: Cow::Owned(Target::default()),
        settings: Cow::Owned(resolved.settings.for_restoring(method, &[])),
        hold: if is_for_all { None } else { invalid_settings(resolved) },
        delivery: Delivery { removal: None, ..circuit_breaker::delivery_for(workload.delivery(), "", now) },
    }
}

/// Takes Pods back to their baseline, because their AutoscalingPolicy has gone.
fn without_its_policy<'a>(
    workload: &IndexedWorkload<'_>,
    resolved: &Resolved<'_>,
    now: Timestamp,
) -> Option<RolloutGoal<'a>> {
    let mut delivery = circuit_breaker::delivery_for(workload.delivery(), "", now);
    let begun = permission::lost_policy(workload, resolved)
        .map(|policy| Removal { policy: policy.clone(), until: stored(later_by(now, REMOVAL_TIMEOUT)) });
    delivery.removal = begun.or(delivery.removal).filter(|removal| now < removal.until.0);
    let policy = &delivery.removal.as_ref()?.policy;
    let method = match policy.on_policy_removal {
        OnRemoval::Off => return None,
        OnRemoval::Recreate => Method::Recreate,
        OnRemoval::InPlace => Method::InPlace,
    };
    let settings = Cow::Owned(resolved.settings.for_restoring(Some(method), &policy.holds));
    Some(RolloutGoal { target: Cow::Owned(Target::default()), settings, hold: frozen(workload, resolved), delivery })
}

fn frozen(workload: &IndexedWorkload<'_>, resolved: &Resolved<'_>) -> Option<Hold> {
    permission::suspension(workload, &resolved.settings).map(Hold::Suspended).or_else(|| invalid_settings(resolved))
}

fn invalid_settings(resolved: &Resolved<'_>) -> Option<Hold> {
    resolved.errors.first().cloned().map(Hold::InvalidSettings)
}

/// Holds a target where changes are manual, unless `snug apply` asked for it or it is a bump-up that goes at once.
fn awaiting_request(resolved: &Resolved<'_>, target: &Target, delivery: &Delivery) -> Option<Hold> {
    let is_immediate = |resource| {
        (target.floors.is_empty() || target.floors.values().any(|floor| floor.has(resource)))
            && resolved.settings.bump_up(resource).is_some_and(|rule| rule.immediately == Immediately::Always)
    };
    let is_bump_up = target.bumped && resolved.closed.is_none() && Resource::ALL.into_iter().any(is_immediate);
    // Inside a closed window, a request counts only until it has been met.
    let is_requested = target.request.is_some() && !(delivery.reached && resolved.closed.is_some());
    if is_requested || is_bump_up { None } else { resolved.manual().map(Hold::Manual) }
}
