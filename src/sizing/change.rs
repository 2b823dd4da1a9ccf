//! Changes one resource of one container from its original to its desired size, within that container's bounds.

use super::desired::{DesiredResources, LimitRule};
use crate::api::target::Target;
use crate::model::constraints::Constraints;
use crate::model::limit_range::within_ratio;
use crate::model::pod::{CORE, Pod};
use crate::model::quantity::Quantity;
use crate::model::reason::{Code, Reason};
use crate::model::resources::{Resource, Resources};

/// A fraction of the way from an original amount to a desired one, out of [`WHOLE`].
pub type Fraction = u64;
pub const WHOLE: Fraction = 1 << 32;

/// How much of each kind of change is granted.
#[derive(Clone, Copy)]
pub struct GrantedFractions {
    pub decreases: Fraction,
    pub request_increases: Fraction,
    pub limit_increases: Fraction,
}

impl GrantedFractions {
    pub const FULL: Self = Self { decreases: WHOLE, request_increases: WHOLE, limit_increases: WHOLE };
}

pub struct DesiredChange<'a> {
    container: usize,
    resource: Resource,
    original: Pair,
    pub desired: DesiredResources,
    bounds: Vec<ContainerBound<'a>>,
}

#[derive(Clone, Copy, PartialEq)]
struct Pair {
    request: Option<Quantity>,
    limit: Option<Quantity>,
}

/// A bound on one container, with the LimitRange that sets it.
#[derive(Clone, Copy)]
enum ContainerBound<'a> {
    Min(Quantity, &'a str),
    Max(Quantity, &'a str),
    Ratio(Quantity, &'a str),
    PodLimit(Quantity),
}

/// Returns a change for each container that the target has something to say about.
pub fn desired_changes<'a>(
    pod: &Pod,
    target: &Target,
    resource: Resource,
    constraints: &Constraints<'a>,
    reasons: &mut Vec<Reason>,
) -> Vec<DesiredChange<'a>> {
    let mut changes = Vec::new();
    for (index, container) in pod.containers.iter().enumerate().filter(|(_, container)| target.reaches(container.role))
    {
        let mut note =
            |code: Code, message: String| reasons.push(code.because(format!("{}: {message}", container.name)));
        let Some(desired) = DesiredResources::new(pod, container, target, resource, constraints, &mut note) else {
            continue;
        };
        let original = Pair::read(&container.resources, resource);
        let bounds = container_bounds(pod, resource, constraints);
        let mut change = DesiredChange { container: index, resource, original, desired, bounds };
        change.settle_within_bounds(&mut note);
        changes.push(change);
    }
    changes
}

/// Lists the bounds on one container in the order in which they apply: a ratio is met last, within the other bounds.
fn container_bounds<'a>(pod: &Pod, resource: Resource, constraints: &Constraints<'a>) -> Vec<ContainerBound<'a>> {
    let ranges = || constraints.limit_ranges.iter().map(|&range| (&range.container, range.name.as_str()));
    let mins = ranges().filter_map(|(bounds, name)| Some(ContainerBound::Min(bounds.min[resource]?, name)));
    let maxes = ranges().filter_map(|(bounds, name)| {
        Some(ContainerBound::Max(bounds.max[resource]?.round_down(resource.unit()), name))
    });
    let pod_limit =
        pod.pod_level.limits[resource].map(|limit| ContainerBound::PodLimit(limit.round_down(resource.unit())));
    let ratios = ranges().filter_map(|(bounds, name)| Some(ContainerBound::Ratio(bounds.ratio[resource]?, name)));
    mins.chain(maxes).chain(pod_limit).chain(ratios).collect()
}

impl DesiredChange<'_> {
    /// Moves the container toward its desired resources, by the granted fractions.
    pub fn grant(&self, pod: &mut Pod, granted: GrantedFractions) {
        let request = self.toward(
            self.original.request.unwrap_or_default(),
            self.desired.request,
            granted.request_increases,
            granted,
        );
        if request == Quantity::ZERO {
            return self.revoke(pod);
        }
        let bounded = self.bounds.iter().fold(self.unbounded(request), |pair, bound| self.apply(bound, pair));
        let limit = match (self.original.limit, bounded.limit) {
            (Some(from), Some(to)) if self.desired.rule != LimitRule::FollowRequest => {
                Some(self.toward(from, to, granted.limit_increases, granted))
            }
            // Part of a new limit would be tighter than anyone asked for.
            (None, _) if granted.limit_increases < WHOLE => None,
            (_, limit) => limit,
        };
        let partial = Pair { request: Some(request), limit: limit.map(|limit| limit.max(request)) };
        self.write(pod, self.in_whole_units(self.bounds.iter().fold(partial, |pair, bound| self.apply(bound, pair))));
    }

    /// Goes back to whole cores where a bound has left a fraction: fewer of them after an increase, and more after a
    /// decrease.
    pub fn keep_whole_cores(&self, pod: &mut Pod) {
        if !self.desired.whole_cores {
            return;
        }
        let Some(container) = pod.containers.get(self.container) else { return };
        let pair = Pair::read(&container.resources, self.resource);
        let Some(request) = pair.request.filter(|&request| request != request.round_down(CORE)) else { return };
        let original = self.original.request.unwrap_or_default();
        let whole = if request > original {
            request.round_down(CORE).max(original)
        } else {
            request.round_up(CORE).min(original)
        };
        if whole == original {
            return self.revoke(pod);
        }
        self.write(pod, pair.map(|amount| if amount == request { whole } else { amount.max(whole) }));
    }

    pub fn revoke(&self, pod: &mut Pod) {
        self.write(pod, self.original);
    }

    fn write(&self, pod: &mut Pod, pair: Pair) {
        if let Some(container) = pod.containers.get_mut(self.container) {
            pair.write(&mut container.resources, self.resource);
        }
    }

    /// Brings the desired request within the bounds, and notes what each bound changed.
    fn settle_within_bounds(&mut self, note: &mut impl FnMut(Code, String)) {
        let mut pair = self.unbounded(self.desired.request);
        for bound in &self.bounds {
            let bounded = self.apply(bound, pair);
            if bounded != pair {
                let changes = bounded.alone(self.resource).changes_from(&pair.alone(self.resource)).join(" and ");
                let (code, name) = bound.describe();
                note(code, format!("{name} moves the {changes}"));
            }
            pair = bounded;
        }
        self.desired.request = pair.request.unwrap_or(self.desired.request);
    }

    fn unbounded(&self, request: Quantity) -> Pair {
        let limit = self.desired.limit(request);
        Pair { request: Some(request), limit: limit.map(|limit| limit.max(request)) }
    }

    /// Returns the granted point between two amounts, rounded to a step on the side of `from`.
    fn toward(&self, from: Quantity, to: Quantity, increases: Fraction, granted: GrantedFractions) -> Quantity {
        let step = self.resource.step();
        let fraction = if to > from { increases } else { granted.decreases };
        let share = |distance: Quantity| distance.scaled(fraction.into(), WHOLE.into());
        match fraction {
            WHOLE => to,
            _ if to > from => (from + share(to - from)).round_down(step).max(from),
            _ => (from - share(from - to)).round_up(step).min(from),
        }
    }

    fn apply(&self, bound: &ContainerBound<'_>, pair: Pair) -> Pair {
        match (*bound, pair) {
            (ContainerBound::Min(min, _), _) => pair.map(|amount| amount.max(min)),
            (ContainerBound::Max(max, _) | ContainerBound::PodLimit(max), _) => pair.map(|amount| amount.min(max)),
            (ContainerBound::Ratio(ratio, _), Pair { request: Some(request), limit: Some(limit) }) => {
                self.narrow(request, limit, ratio)
            }
            (ContainerBound::Ratio(..), _) => pair,
        }
    }

    /// Meets a ratio by giving up headroom that snug added, then by raising the request. A limit
    /// that someone chose is never lowered for it, since that could kill the container.
    fn narrow(&self, mut request: Quantity, mut limit: Quantity, ratio: Quantity) -> Pair {
        let step = self.resource.step();
        let met = |request, limit| within_ratio(Some(request), Some(limit), ratio);
        let chosen = match self.desired.rule {
            LimitRule::Headroom(_) => self.original.limit.unwrap_or(limit),
            LimitRule::Multiple(_) => request,
            _ => limit,
        };
        let least = chosen.min(limit).max(request);
        // Each second try is one step further, past the API server's rounding error.
        for slack in [Quantity::ZERO, step] {
            if !met(request, limit) {
                limit = (request.scaled(ratio.as_milli(), 1000).round_down(step) - slack).max(least);
            }
        }
        for slack in [Quantity::ZERO, step] {
            if !met(request, limit) {
                request = (limit.scaled(1000, ratio.as_milli()).round_up(step) + slack).min(limit);
            }
        }
        Pair { request: Some(request), limit: Some(limit) }
    }

    /// Rounds changed amounts up to whole units. An original amount stays as written, even a fraction of a byte.
    fn in_whole_units(&self, pair: Pair) -> Pair {
        let whole = |amount: Option<Quantity>, original| match amount {
            Some(changed) if amount != original => Some(changed.round_up(self.resource.unit())),
            _ => amount,
        };
        let request = whole(pair.request, self.original.request);
        let limit = pair.limit.map(|limit| limit.max(request.unwrap_or(limit)));
        Pair { request, limit: whole(limit, self.original.limit) }
    }
}

impl Pair {
    fn read(resources: &Resources, resource: Resource) -> Self {
        Self { request: resources.requests[resource], limit: resources.limits[resource] }
    }

    fn write(self, resources: &mut Resources, resource: Resource) {
        (resources.requests[resource], resources.limits[resource]) = (self.request, self.limit);
    }

    fn alone(self, resource: Resource) -> Resources {
        let mut resources = Resources::default();
        self.write(&mut resources, resource);
        resources
    }

    fn map(self, change: impl Fn(Quantity) -> Quantity) -> Self {
        Self { request: self.request.map(&change), limit: self.limit.map(&change) }
    }
}

impl ContainerBound<'_> {
    fn describe(&self) -> (Code, String) {
        match self {
            Self::Min(_, name) => (Code::LimitRange, format!("the minimum in LimitRange {name}")),
            Self::Max(_, name) => (Code::LimitRange, format!("the maximum in LimitRange {name}")),
            Self::Ratio(_, name) => (Code::LimitRange, format!("the limit-to-request ratio in LimitRange {name}")),
            Self::PodLimit(_) => (Code::PodLevelResources, "the pod-level limit".into()),
        }
    }
}
