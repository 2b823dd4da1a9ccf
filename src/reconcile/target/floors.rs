//! Brings a target's floors into line with its workload's bump-ups, when each one's settings allow.

use jiff::Timestamp;

use super::bump_ups::permitted;
use crate::api::pod_records::{Attempt, PodRecord};
use crate::api::reliability::BumpUp;
use crate::api::target::Target;
use crate::index::IndexedWorkload;
use crate::model::resources::{Resources, Sizes};
use crate::model::time::earliest;
use crate::settings::{Immediately, Resolved};

pub struct Floors<'a> {
    pub workload: &'a IndexedWorkload<'a>,
    pub resolved: &'a Resolved<'a>,
    pub last: Option<&'a Target>,
    /// Whether a step is being taken anyway, on demand or on schedule.
    pub is_renewed: bool,
    pub now: Timestamp,
}

impl Floors<'_> {
    /// Gives the target the floors that are due, and returns when one is next due to change.
    pub fn apply(&self, steady: Option<Target>, bump_ups: &[BumpUp]) -> (Option<Target>, Option<Timestamp>) {
        let mut floors = Sizes::new();
        let mut recheck = None;
        for bump_up in bump_ups {
            let BumpUp { container, resource, .. } = bump_up;
            let present =
                self.last.and_then(|last| last.floors.get(container)).copied().unwrap_or_default().only(*resource);
            let is_over = bump_up.until.0 <= self.now;
            let wanted = if is_over {
                Resources::default()
            } else {
                permitted(self.workload, &self.resolved.settings, bump_up).0
            };
            let called_for_at = if is_over { bump_up.until.0 } else { bump_up.raised_at.0 };
            let due = if wanted == present { None } else { self.due(bump_up, called_for_at) };
            let floor = if due.is_some_and(|due| due <= self.now) { wanted } else { present };
            if !floor.is_empty() {
                floors.entry(container.clone()).or_default().copy(*resource, &floor);
            }
            recheck = earliest(recheck, due.into_iter().chain([bump_up.until.0]).filter(|&time| time > self.now).min());
        }

        // A target with no Recommendation lasts until its Pods are back at their baseline.
        let bare =
            self.last.filter(|last| !last.has_recommendation() && (!last.floors.is_empty() || !self.is_reached()));
        let target =
            steady.or_else(|| bare.map(Target::without_floors)).or_else(|| (!floors.is_empty()).then(Target::default));
        let target = target.map(|mut target| {
            for name in floors.keys().filter(|&name| !target.containers.contains_key(name)) {
                let rules = self.resolved.settings.limit_rules(name).unless_default();
                target.limits.extend(rules.map(|rules| (name.clone(), rules)));
            }
            let request = self.workload.open_request().cloned().or(target.request.clone());
            let is_leaving = self.last.is_some_and(|last| !last.floors.is_empty()) || !self.is_reached();
            Target { bumped: !floors.is_empty() || (target.bumped && is_leaving), floors, request, ..target }
        });
        (target, recheck)
    }

    /// When a change that was called for at `since` may be made.
    fn due(&self, bump_up: &BumpUp, since: Timestamp) -> Option<Timestamp> {
        let settings = &self.resolved.settings;
        let immediately = settings.bump_up(bump_up.resource).map_or(Immediately::Always, |rule| rule.immediately);
        match (immediately, settings.auto_deploy) {
            _ if self.is_renewed => Some(self.now),
            _ if self.resolved.closed.is_some() => None,
            (Immediately::Always, _) | (Immediately::IfAutoDeployEnabled, true) => Some(self.now),
            (Immediately::Never, true) => self.workload.ticks(settings).next(Some(since), self.now),
            (_, false) => None,
        }
    }

    /// Whether every Pod had the last target at the last reconcile, with no resize under way and no patched template.
    fn is_reached(&self) -> bool {
        let tally = self.workload.tally();
        let is_busy = self.workload.pods().iter().any(|own| own.pod.annotations.contains_key(Attempt::KEY));
        !is_busy && tally.is_some_and(|pods| pods.at_target == pods.total) && self.workload.object.record.is_none()
    }
}
