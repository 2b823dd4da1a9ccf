//! Where a Recommendation leads: the resources that snug may size, within their bounds, and their limit rules.

use crate::api::target::Target;
use crate::index::IndexedWorkload;
use crate::model::limit_policy::LimitRules;
use crate::model::quantity::Quantity;
use crate::model::reason::{Code, Reason};
use crate::model::resources::{Resource, Resources, Sizes};
use crate::model::small_map::SmallMap;
use crate::reconcile::autoscalers::{self, HpaHold};
use crate::settings::Settings;

#[derive(Default)]
pub struct TargetGoal {
    pub containers: Sizes,
    pub limits: SmallMap<LimitRules>,
    pub reasons: Vec<Reason>,
}

pub fn find(
    workload: &IndexedWorkload<'_>,
    settings: &Settings,
    recommended: &Sizes,
    last: Option<&Target>,
) -> TargetGoal {
    let mut goal = TargetGoal::default();
    for (name, recommended) in &autoscalers::shrink::under_target(workload, settings, recommended) {
        let mut resources = Resources::default();
        let chosen = settings.container(name);
        let mut note = |code: Code, message: String| goal.reasons.push(code.because(format!("{name}: {message}")));
        for resource in Resource::ALL.into_iter().filter(|&resource| recommended.has(resource)) {
            if !settings.resources[resource] {
                note(Code::NotOptimized, format!("{resource} is not sized, because it is not among update-resources"));
            } else if !settings.sizes(name, resource) {
                note(
                    Code::NotOptimized,
                    format!(
                        "{resource} is not sized, because containers.{resource}.optimization-policy is DoNotOptimize"
                    ),
                );
            } else if let Some(HpaHold { reason, goes_back }) = autoscalers::hold(workload, settings, name, resource) {
                // The last size is kept, since going back to the template would move the HPA as much as going on would.
                if !goes_back && let Some(kept) = last.and_then(|last| last.containers.get(name)) {
                    resources.copy(resource, kept);
                }
                note(reason.code, reason.message);
            } else {
                resources.copy(resource, recommended);
                let ceiling =
                    leak_ceiling(workload, name, resource).filter(|&most| Some(most) < recommended.requests[resource]);
                if let Some(most) = ceiling.map(|most| resource.show(most)) {
                    note(
                        Code::BumpUpLimited,
                        format!(
                            "the {resource} request stops at {most}, because its temporary raises \
                             have reached their ceiling; look for a leak"
                        ),
                    );
                }
                let request = ceiling.or(recommended.requests[resource]);
                let bounds = chosen[resource].requests;
                let bounded = request.map(|request| request.within(bounds.min, bounds.max));
                if bounded != request {
                    let [from, to] = [request, bounded].map(|amount| resource.request().show(amount));
                    let bound = if bounded > request { "min" } else { "max" };
                    note(
                        Code::RequestBounds,
                        format!("containers.{resource}.requests.{bound} moves the {resource} request {from} to {to}"),
                    );
                }
                resources.requests[resource] = bounded;
            }
        }
        if !resources.is_empty() {
            goal.containers.insert(name.clone(), resources);
            let rules = settings.limit_rules(name).unless_default();
            goal.limits.extend(rules.map(|rules| (name.clone(), rules)));
        }
    }
    goal.reasons.extend(autoscalers::keep_scalable(workload, settings, &mut goal.containers));
    goal
}

/// Keeps snug's own Recommendation from following a leak past the ceiling at which its bump-up has stopped.
fn leak_ceiling(workload: &IndexedWorkload<'_>, container: &str, resource: Resource) -> Option<Quantity> {
    let mut bump_ups = workload.status()?.reliability.as_deref()?.bump_ups.iter();
    let bump_up = bump_ups.find(|one| one.at_ceiling && one.container == container && one.resource == resource)?;
    let is_computed = workload.recommendations().iter().all(|recommendation| recommendation.is_own);
    // A ceiling can be below what the container had to begin with.
    let most = bump_up.size.requests.memory.max(bump_up.first.requests.memory);
    if is_computed && resource == Resource::Memory { most } else { None }
}
