//! What a Recommendation must pass to be approved unasked: learning, validity, thresholds and the schedule.

use jiff::Timestamp;

use super::goal::goal;
use super::{asked_for, follows, heaps, step};
use crate::api::target::{JvmTarget, StepStart, Target};
use crate::index::runtime::is_labelled_no_jvm;
use crate::index::{IndexedWorkload, Recommendation};
use crate::model::reason::{Code, Reason};
use crate::model::resources::{ByResource, Field, Resources, Sizes};
use crate::model::time::{later_by, stored};
use crate::settings::{Method, Settings};

pub struct Review<'a> {
    pub workload: &'a IndexedWorkload<'a>,
    pub settings: &'a Settings,
    pub last: Option<&'a Target>,
    pub now: Timestamp,
}

pub struct Held {
    pub reason: Reason,
    /// When time alone lifts it.
    pub until: Option<Timestamp>,
}

impl From<Reason> for Held {
    fn from(reason: Reason) -> Self {
        Self { reason, until: None }
    }
}

impl Review<'_> {
    pub fn consider(&self, recommendation: &Recommendation, sizes: &Sizes) -> Result<Target, Held> {
        let stepping = self.last.is_some_and(step::has_more);
        let current = self.last.filter(|last| follows(last, recommendation, sizes));
        if let Some(current) = current.filter(|_| !stepping) {
            return Ok(self.revise(current, false));
        }
        self.learning(recommendation)?;
        validity(self.workload, self.settings, recommendation, self.now)?;
        let tick = self.next_tick(self.last);
        let due = tick.is_some_and(|tick| tick <= self.now);
        // The steps after the first are no new change, so thresholds cannot strand them.
        if let Some(current) = current {
            return Ok(self.revise(current, due && self.is_tried()));
        }
        self.thresholds(recommendation, sizes)?;
        if recommendation.is_own && !due {
            let when = tick.map_or("only by snug apply, as the schedule is @never".into(), |tick| format!("at {tick}"));
            let reason = Code::AwaitingSchedule
                .because(format!("Recommendation {} is considered {when}", recommendation.origin.name));
            return Err(Held { reason, until: tick });
        }
        Ok(self.adopt(recommendation, sizes, (due || !stepping) && self.is_tried()))
    }

    /// A target from a Recommendation. A change of template alone never leads here: the
    /// Recommendation knows no more than it did.
    pub fn adopt(&self, recommendation: &Recommendation, sizes: &Sizes, new_step: bool) -> Target {
        let basis = Target {
            recommendation: recommendation.origin.clone(),
            recommended: sizes.clone(),
            approved_against: asked_for(self.workload),
            jvm: heaps::basis(self.workload, recommendation),
            ..Target::default()
        };
        self.derive(basis, &self.present(true), new_step)
    }

    /// The same Recommendation under the settings as they are now.
    pub fn revise(&self, last: &Target, new_step: bool) -> Target {
        let revised = self.derive(last.clone(), &self.present(false), new_step);
        let is_same =
            (&revised.containers, &revised.limits, &revised.jvm) == (&last.containers, &last.limits, &last.jvm);
        Target { request: last.request.clone().filter(|_| is_same), ..revised }
    }

    /// Whether some Pod has been given the step under way, if there is one. The next would skip it otherwise.
    pub fn is_tried(&self) -> bool {
        let pods = self.workload.tally();
        !self.last.is_some_and(step::has_more)
            || self.workload.method(self.settings.method) == Method::Deferred
            || pods.is_none_or(|pods| pods.at_target > 0 || pods.total == 0)
    }

    pub fn next_step(&self, target: &Target) -> Option<Timestamp> {
        step::has_more(target).then(|| self.next_tick(Some(target)))?
    }

    fn derive(&self, basis: Target, present: &Sizes, new_step: bool) -> Target {
        let bounded = heaps::Bounded::of(self.workload, self.settings, &basis);
        let mut goal = goal(self.workload, self.settings, &bounded.sizes, self.last);
        let unstepped = goal.containers.clone();
        let earlier = self.last.and_then(|last| last.step.as_ref()).filter(|_| !new_step);
        let from = step::limit(&mut goal, present, earlier.map(|step| &step.from), self.settings);
        let step = StepStart { at: earlier.map_or(stored(self.now), |step| step.at.clone()), from };
        let heaps = bounded.settle(&basis.jvm, self.last, &unstepped, &mut goal);
        let exempt = goal.containers.keys().filter(|name| is_labelled_no_jvm(self.workload, name)).cloned().collect();
        let jvm = JvmTarget { heaps, exempt, ..basis.jvm.clone() };
        let adjustments = goal.reasons.iter().map(Into::into).collect();
        Target { containers: goal.containers, limits: goal.limits, jvm, adjustments, step: Some(step), ..basis }
    }

    /// What new Pods get now, constraints aside, with or without what a new release has raised.
    fn present(&self, with_release: bool) -> Sizes {
        let mut present = self.workload.representative_pod().sizes();
        let Some(last) = self.last.and(self.workload.last_target()) else { return present };
        for (name, set) in &last.containers {
            let (asked, known) = (present.get(name).copied().unwrap_or_default(), last.approved_against.get(name));
            let is_raised =
                |field: Field| with_release && known.is_some_and(|known| asked[field] > known[field].max(set[field]));
            let in_force = |field| set[field].filter(|_| !is_raised(field)).or(asked[field]);
            present.insert(name.clone(), Resources::from_fn(in_force));
        }
        present
    }

    fn next_tick(&self, target: Option<&Target>) -> Option<Timestamp> {
        self.workload
            .ticks(self.settings)
            .next(target.and_then(|target| target.step.as_ref()).map(|step| step.at.0), self.now)
    }

    fn learning(&self, recommendation: &Recommendation) -> Result<(), Held> {
        if !recommendation.is_own || !self.workload.cluster_settings().waits_for_learning {
            return Ok(());
        }
        let began = recommendation.observed_from.or(self.workload.object.created).unwrap_or(self.now);
        let ends = later_by(began, self.settings.learning_period);
        // A span of usage has to cover the period. Only a newer Recommendation can make it do so.
        let (reached, until) = match recommendation.observed_from {
            Some(_) => (recommendation.made.unwrap_or(self.now), None),
            None => (self.now, Some(ends)),
        };
        let message = format!(
            "Recommendation {} is preliminary until {ends}; snug apply applies it now",
            recommendation.origin.name
        );
        if reached >= ends { Ok(()) } else { Err(Held { reason: Code::LearningPeriod.because(message), until }) }
    }

    fn thresholds(&self, recommendation: &Recommendation, sizes: &Sizes) -> Result<(), Held> {
        let thresholds = self.settings.thresholds;
        if thresholds == ByResource::default() {
            return Ok(());
        }
        let present = self.present(true);
        let is_worthwhile =
            goal(self.workload, self.settings, sizes, self.last).containers.iter().any(|(name, wanted)| {
                let present = present.get(name).copied().unwrap_or_default();
                let mut fields = Field::ALL.into_iter().filter(|&field| wanted[field].is_some());
                fields.any(|field| thresholds[field.1].is_exceeded(present[field], wanted[field]))
            });
        let moves_heap = recommendation.heaps.iter().any(|(name, heap)| {
            let present = self.last.and_then(|last| last.jvm.recommended.get(name));
            thresholds.memory.is_exceeded(present.map(|heap| heap.xmx), Some(heap.xmx))
        });
        let message =
            format!("Recommendation {} changes no resource by more than its thresholds", recommendation.origin.name);
        if is_worthwhile || moves_heap { Ok(()) } else { Err(Code::BelowThreshold.because(message).into()) }
    }
}

pub fn validity(
    workload: &IndexedWorkload<'_>,
    settings: &Settings,
    recommendation: &Recommendation,
    now: Timestamp,
) -> Result<(), Reason> {
    match expiry(workload, settings, recommendation).filter(|&expiry| expiry <= now) {
        Some(expiry) => Err(Code::Expired
            .because(format!("Recommendation {} expired at {expiry}; update it", recommendation.origin.name))),
        None => Ok(()),
    }
}

/// A validity period counts only if it exceeds the schedule's, or a Recommendation would expire before its tick.
pub fn expiry(
    workload: &IndexedWorkload<'_>,
    settings: &Settings,
    recommendation: &Recommendation,
) -> Option<Timestamp> {
    let (made, validity) = recommendation.made.zip(settings.validity_period)?;
    workload.ticks(settings).period(made).is_none_or(|period| validity > period).then(|| later_by(made, validity))
}
