//! What running Pods are brought to: the target, the baseline, or nothing.

use std::borrow::Cow;

use jiff::Timestamp;

use super::circuit_breaker::{self, PATIENCE};
use crate::api::delivery::{Delivery, Removal};
use crate::api::policy::OnRemoval;
use crate::api::target::Target;
use crate::index::{IndexedWorkload, permission};
use crate::model::reason::Reason;
use crate::model::resources::Resource;
use crate::model::time::{later_by, stored};
use crate::reconcile::guard::Guarded;
use crate::settings::{Immediately, Method, Resolved, Restore, Settings};

pub struct Course<'a> {
    pub target: Cow<'a, Target>,
    pub settings: Cow<'a, Settings>,
    /// Why nothing new may start. A resize that is under way is still seen through.
    pub hold: Option<Reason>,
    pub delivery: Delivery,
}

impl<'a> Course<'a> {
    pub fn of(
        workload: &IndexedWorkload<'_>,
        resolved: &'a Resolved<'_>,
        guarded: &'a Guarded,
        now: Timestamp,
    ) -> Option<Self> {
        if permission::exclusion(workload).is_some() {
            return None;
        }
        let (settings, previous) = (&resolved.settings, workload.delivery());
        let frozen = permission::freeze(workload, resolved);
        if let Some(target) = &guarded.target {
            let is_always = |resource| {
                (target.floors.is_empty() || target.floors.values().any(|floor| floor.has(resource)))
                    && settings.bump_up(resource).is_some_and(|rule| rule.immediately == Immediately::Always)
            };
            let is_reacting = target.bumped && resolved.closed.is_none() && Resource::ALL.into_iter().any(is_always);
            let mut delivery = circuit_breaker::open(previous, &target.id, now);
            // Inside a closed window, a request counts only until it has been met.
            let is_asked = target.request.is_some() && !(delivery.reached && resolved.closed.is_some());
            let hold = frozen.or_else(|| resolved.manual().filter(|_| !is_asked && !is_reacting));
            if workload.open_request().is_some() {
                delivery.repatched = None;
            }
            let (settings, hold) = match guarded.record.reverting {
                true => (Cow::Owned(settings.exact()), None),
                false => (Cow::Borrowed(settings), hold),
            };
            return Some(Self { target: Cow::Borrowed(target), settings, hold, delivery });
        }

        let mut delivery = circuit_breaker::open(previous, "", now);
        let (method, hold) = match settings.restore {
            Some(restore) => {
                delivery.removal = None;
                ((restore == Restore::Replace).then_some(Method::InPlace), resolved.errors.first().cloned())
            }
            None => {
                let begun = permission::lost_policy(workload, resolved)
                    .map(|policy| Removal { policy: policy.clone(), until: stored(later_by(now, PATIENCE)) });
                delivery.removal = begun.or(delivery.removal).filter(|removal| now < removal.until.0);
                match delivery.removal.as_ref()?.policy.on_policy_removal {
                    OnRemoval::Off => return None,
                    OnRemoval::Recreate => (Some(Method::Recreate), frozen),
                    OnRemoval::InPlace => (Some(Method::InPlace), frozen),
                }
            }
        };
        let holds = delivery.removal.as_ref().map(|removal| removal.policy.holds.clone()).unwrap_or_default();
        Some(Self {
            target: Cow::Owned(Target::default()),
            settings: Cow::Owned(settings.for_restoring(method, &holds)),
            hold,
            delivery,
        })
    }

    pub fn is_to_baseline(&self) -> bool {
        self.target.is_baseline()
    }
}
