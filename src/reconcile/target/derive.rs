//! Works out a target from a Recommendation and the settings, once the gates have let it through.

use jiff::Timestamp;

use super::descent::Descent;
use super::{goal, heaps, step};
use crate::api::target::{JvmTarget, StepStart, Target};
use crate::index::runtime::is_labelled_no_jvm;
use crate::index::{IndexedWorkload, Recommendation};
use crate::model::limit_policy::LimitRules;
use crate::model::pod::{Container, Pod, Role};
use crate::model::resources::{Field, Resources, Sizes};
use crate::model::time::stored;
use crate::model::workload::WorkloadKind;
use crate::settings::{Method, Settings};

#[derive(Clone, Copy)]
pub struct Derivation<'a> {
    pub workload: &'a IndexedWorkload<'a>,
    pub settings: &'a Settings,
    /// The last approved target, without its bump-ups.
    pub last: Option<&'a Target>,
    pub now: Timestamp,
}

impl Derivation<'_> {
    /// Makes a target from a new Recommendation. A change of template alone never leads here, because the
    /// Recommendation knows no more than it did.
    pub fn adopt(&self, recommendation: &Recommendation, sizes: &Sizes, new_step: bool) -> Target {
        self.derive(self.basis(recommendation, sizes), &self.present(true), new_step)
    }

    /// The part of a target that says what it was made from.
    pub fn basis(&self, recommendation: &Recommendation, sizes: &Sizes) -> Target {
        Target {
            recommendation: recommendation.origin.clone(),
            computed: recommendation.is_own,
            recommended: sizes.clone(),
            approved_against: most_asked_for(self.workload, sizes, self.last),
            jvm: heaps::basis(self.workload, recommendation),
            ..Target::default()
        }
    }

    /// Works the same Recommendation out again, under the settings as they are now.
    pub fn revise(&self, last: &Target, new_step: bool) -> Target {
        let revised = self.derive(last.clone(), &self.present(false), new_step);
        let chosen = |target: &Target, name: &String| LimitRules {
            whole_cores: false,
            ..target.limits.get(name).copied().unwrap_or_default()
        };
        let has_same_limits = last.containers.keys().all(|name| chosen(&revised, name) == chosen(last, name));
        let is_same = revised.containers == last.containers && has_same_limits && revised.jvm == last.jvm;
        Target { request: if is_same { last.request.clone() } else { None }, ..revised }
    }

    /// Whether some Pod has been given the step under way, if there is one. The next step would skip it otherwise.
    pub fn step_has_been_tried(&self) -> bool {
        !self.last.is_some_and(Target::has_more_steps)
            || self.workload.method(self.settings.method) == Method::Deferred
            || self.workload.tally().is_none_or(|pods| pods.at_target > 0 || pods.total == 0)
    }

    /// Finds the first tick of the schedule after the target's step began.
    pub fn next_tick(&self, target: Option<&Target>) -> Option<Timestamp> {
        let step_began = target.and_then(|target| target.step.as_ref()).map(|step| step.at.0);
        self.workload.ticks(self.settings).next(step_began, self.now)
    }

    /// What new Pods get now, constraints aside. `with_release` counts what a new release has raised since approval.
    pub fn present(&self, with_release: bool) -> Sizes {
        let mut present = self.workload.representative_pod().all_sizes();
        let Some(last) = self.last.and(self.workload.last_target()) else { return present };
        for (name, set) in &last.containers {
            let asked = present.get(name).copied().unwrap_or_default();
            let known = last.approved_against.get(name);
            // An unset amount counts as less than any other.
            let is_raised =
                |field: Field| with_release && known.is_some_and(|known| asked[field] > known[field].max(set[field]));
            let in_force = |field| if is_raised(field) { asked[field] } else { set[field].or(asked[field]) };
            present.insert(name.clone(), Resources::from_fn(in_force));
        }
        present
    }

    fn derive(&self, basis: Target, present: &Sizes, new_step: bool) -> Target {
        let bounded = heaps::Bounded::new(self.workload, self.settings, &basis);
        let mut goal = goal::find(self.workload, self.settings, &bounded.sizes, self.last);
        let unstepped = goal.containers.clone();
        let under_way = if new_step { None } else { self.last.and_then(|last| last.step.as_ref()) };
        let at = under_way.map_or(stored(self.now), |step| step.at.clone());
        let Self { workload, settings, last, .. } = *self;
        let descent = basis.computed.then_some(Descent { workload, settings, last, under_way, step_began: at.0 });
        let step = step::limit(&mut goal, present, under_way.map(|step| &step.from), settings, descent.as_ref());
        // A step that the guard holds with no end in sight is not a new one, or each tick would be a write for ever.
        let is_withheld = self
            .workload
            .guard()
            .is_some_and(|guard| guard.approved.is_some() && (guard.soak.is_some() || !guard.floors.is_empty()));
        let unmoved = self.last.filter(|last| is_withheld && last.containers == goal.containers);
        let at = unmoved.and_then(|last| last.step.as_ref()).map_or(at, |step| step.at.clone());
        let step = StepStart { at, from: step.from, has_more: Some(step.has_more) };
        let heaps = bounded.settle(&basis.jvm, self.last, &unstepped, &mut goal);
        let exempt = goal.containers.keys().filter(|name| is_labelled_no_jvm(self.workload, name)).cloned().collect();
        let jvm = JvmTarget { heaps, exempt, ..basis.jvm.clone() };
        let adjustments = goal.reasons.iter().map(Into::into).collect();
        Target { containers: goal.containers, limits: goal.limits, jvm, adjustments, step: Some(step), ..basis }
    }
}

/// Finds the most that the template or any current Pod asks for. Pods can ask for more than their template through
/// another webhook or an earlier LimitRange, and that is no new release. Nor is a run that asks what an earlier one did.
fn most_asked_for(workload: &IndexedWorkload<'_>, recommended: &Sizes, last: Option<&Target>) -> Sizes {
    let sizes_of = |pod: Pod| {
        let counts = |one: &Container| one.role != Role::Init || recommended.contains_key(&one.name);
        pod.containers.into_iter().filter(counts).map(|container| (container.name, container.resources))
    };
    let of_earlier_runs = if *workload.kind() == WorkloadKind::Group { last } else { None };
    let of_earlier_runs = of_earlier_runs.into_iter().flat_map(|last| last.approved_against.clone());
    let of_earlier_runs = of_earlier_runs.filter(|(name, _)| recommended.contains_key(name));
    let mut most: Sizes = sizes_of(workload.baseline()).collect();
    for (name, asked) in workload.current_originals().flat_map(sizes_of).chain(of_earlier_runs) {
        let known = most.entry(name).or_insert(asked);
        for field in Field::ALL {
            if field.exceeds(asked[field], known[field]) {
                known[field] = asked[field];
            }
        }
    }
    most
}
