//! The arithmetic of a bump-up, and what the user's other settings leave of it.

use jiff::Timestamp;

use crate::api::reliability::BumpUp;
use crate::api::target::Target;
use crate::index::{IndexedWorkload, originals};
use crate::model::limit_policy::LimitKind;
use crate::model::pod::Qos;
use crate::model::quantity::Quantity;
use crate::model::reason::{Code, Reason};
use crate::model::resources::{Resource, Resources};
use crate::model::running::RunningPod;
use crate::model::time::stored;
use crate::settings::{BumpUpRule, Ceiling, Settings};
use crate::sizing::size;

/// Makes a bump-up that has taken no step yet.
pub fn begin(
    container: &str,
    resource: Resource,
    steady: Resources,
    recommended: Option<Quantity>,
    now: Timestamp,
) -> BumpUp {
    BumpUp {
        container: container.into(),
        resource,
        size: Resources::default(),
        first: basis(resource, steady, recommended),
        raised_at: stored(now),
        until: stored(now),
        at_ceiling: false,
        before_kill: false,
    }
}

/// Finds what a container had, less any raise that an earlier bump-up has left on its Pod, so that ceilings do not
/// compound.
pub fn steady(workload: &IndexedWorkload<'_>, pod: &RunningPod, container: &str, had: Resources) -> Resources {
    let target = workload.last_target().map(Target::without_floors).unwrap_or_default();
    let record = originals::so_far(pod, workload.object).unwrap_or_default();
    let original = originals::of_running(&pod.spec.with_sizes(&originals::enforced(pod)), &record, &target);
    let sized = workload.constraints().ok().and_then(|rules| size(&original, &target, &rules.lasting(), None).pod);
    let [asked, given] =
        [Some(original), sized].map(|pod| pod.and_then(|pod| pod.sizes().remove(container)).unwrap_or_default());
    Resources::from_fn(|field| had[field].map(|had| had.within(None, asked[field].max(given[field]))))
}

/// Picks the amounts to bump up: the higher request, and for memory the limit that did the killing.
fn basis(resource: Resource, had: Resources, recommended: Option<Quantity>) -> Resources {
    let mut basis = Resources::default();
    basis.requests[resource] = Some(had.or_zero(resource.request()).within(recommended, None));
    if resource == Resource::Memory {
        basis.limits.memory = had.limits.memory;
    }
    basis
}

/// Whether a container really had what the bump-up gives. A limit is what kills, so it decides where there is one.
pub fn has_reached(had: Resources, floor: Resources, bump_up: &BumpUp) -> bool {
    let resource = bump_up.resource;
    match had.limits[resource].zip(floor.limits[resource]) {
        Some((limit, least)) => limit >= least && floor.limits == bump_up.size.limits,
        None => had.requests[resource] >= bump_up.size.requests[resource],
    }
}

pub fn step(bump_up: &mut BumpUp, had: Resources, recommended: Option<Quantity>, rule: &BumpUpRule, now: Timestamp) {
    let resource = bump_up.resource;
    let basis = basis(resource, had, recommended);
    let before = bump_up.size;
    let bumped = |amount: Quantity| {
        let added = amount.scaled(rule.percent.into(), 100).max(rule.min).min(rule.max);
        (amount + added).round_up(resource.step())
    };
    for field in [resource.request(), resource.limit()] {
        let Some(from) = basis[field] else { continue };
        let first = *bump_up.first[field].get_or_insert(from);
        let ceiling = match rule.ceiling {
            Ceiling::Times(factor) => {
                first.scaled(factor.as_milli(), 1000).round_down(resource.step()).max(bumped(first))
            }
            Ceiling::Amount(amount) => amount,
        };
        // The limit comes last, and so decides where there is one.
        bump_up.at_ceiling = bumped(from) > ceiling;
        bump_up.size[field] = before[field].max(Some(bumped(from).min(ceiling)).filter(|&to| to > Quantity::ZERO));
    }
    if bump_up.size != before {
        bump_up.raised_at = stored(now);
    }
}

/// Finds the floor that the settings let a bump-up set, and why if that is less than it asks.
pub fn permitted(workload: &IndexedWorkload<'_>, settings: &Settings, bump_up: &BumpUp) -> (Resources, Option<Reason>) {
    let BumpUp { container, resource, size, .. } = bump_up;
    let resource = *resource;
    let mut floor = *size;
    let limited = |why: &str| Some(Code::BumpUpLimited.because(format!("{container}: {why}")));
    if !settings.sizes(container, resource) {
        return (
            Resources::default(),
            limited(&format!(
                "its {resource} gets no temporary raise, because update-resources or DoNotOptimize leaves it out"
            )),
        );
    }
    // After an OOM kill, staying alive comes before the HPA's arithmetic.
    if resource == Resource::Cpu
        && let Some(hpa) = workload.scaled_by(settings, container, resource)
    {
        return (
            Resources::default(),
            limited(&format!("its cpu gets no temporary raise, because {hpa} scales on it")),
        );
    }

    let bounds = settings.container(container)[resource];
    let policy = settings.limit_rules(container).policy(resource);
    let limit_is_request = policy.implied && workload.baseline().qos() == Qos::Guaranteed;
    let most_as_request = if limit_is_request { bounds.requests.max } else { None };
    let most = bounds.limits.max.into_iter().chain(most_as_request).min();
    floor.requests[resource] =
        floor.requests[resource].map(|request| request.within(bounds.requests.min, bounds.requests.max));
    floor.limits[resource] = floor.limits[resource].map(|limit| limit.within(None, most));
    if policy.policy == LimitKind::RequestsOnly && !policy.implied && floor.limits[resource].take().is_some() {
        return (
            floor,
            limited(
                "the memory limit that killed it is not raised, because \
                 containers.memory.optimization-policy keeps limits",
            ),
        );
    }
    let why = match (floor.requests[resource] >= size.requests[resource], floor.limits == size.limits) {
        (true, true) => return (floor, None),
        (_, false) if most == bounds.limits.max => "limits.max holds the limit",
        (_, false) => "requests.max holds the request, and with it the Guaranteed Pod's limit,",
        (false, _) => "requests.max holds the request",
    };
    (floor, limited(&format!("containers.{resource}.{why} below the temporary raise to {size}")))
}
