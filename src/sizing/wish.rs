//! What one container would like of one resource: its aim, within the bounds on one container.

use super::aim::{Aim, LimitRule};
use crate::api::target::Target;
use crate::model::constraints::Constraints;
use crate::model::limit_range::within_ratio;
use crate::model::pod::{Pod, Role};
use crate::model::quantity::Quantity;
use crate::model::reason::{Code, Reason};
use crate::model::resources::{Resource, Resources};

/// A part of the way from an original amount to a wished one, out of [`WHOLE`].
pub type Part = u64;
pub const WHOLE: Part = 1 << 32;

/// How much of each kind of change is granted.
#[derive(Clone, Copy)]
pub struct Reach {
    pub decreases: Part,
    pub request_increases: Part,
    pub limit_increases: Part,
}

impl Reach {
    pub const FULL: Self = Self { decreases: WHOLE, request_increases: WHOLE, limit_increases: WHOLE };
}

pub struct Wish<'a> {
    container: usize,
    resource: Resource,
    original: Pair,
    pub aim: Aim,
    rules: Vec<Rule<'a>>,
}

#[derive(Clone, Copy, PartialEq)]
struct Pair {
    request: Option<Quantity>,
    limit: Option<Quantity>,
}

/// A bound on one container, with the LimitRange that sets it.
#[derive(Clone, Copy)]
enum Rule<'a> {
    Min(Quantity, &'a str),
    Max(Quantity, &'a str),
    Ratio(Quantity, &'a str),
    PodLimit(Quantity),
}

/// A wish for each container that the target has something to say about.
pub fn wishes<'a>(
    pod: &Pod,
    target: &Target,
    resource: Resource,
    constraints: &Constraints<'a>,
    reasons: &mut Vec<Reason>,
) -> Vec<Wish<'a>> {
    let mut wishes = Vec::new();
    for (index, container) in pod.containers.iter().enumerate().filter(|(_, container)| container.role != Role::Init) {
        let mut note =
            |code: Code, message: String| reasons.push(code.because(format!("{}: {message}", container.name)));
        let Some(aim) = Aim::of(pod, container, target, resource, constraints, &mut note) else { continue };
        let original = Pair::of(&container.resources, resource);
        let rules = rules(pod, resource, constraints);
        let mut wish = Wish { container: index, resource, original, aim, rules };
        wish.obey_rules(&mut note);
        wishes.push(wish);
    }
    wishes
}

/// In the order of applying them: a ratio is met last, within the other bounds.
fn rules<'a>(pod: &Pod, resource: Resource, constraints: &Constraints<'a>) -> Vec<Rule<'a>> {
    let ranges = || constraints.limit_ranges.iter().map(|&range| (&range.container, range.name.as_str()));
    let mins = ranges().filter_map(|(bounds, name)| Some(Rule::Min(bounds.min[resource]?, name)));
    let maxes =
        ranges().filter_map(|(bounds, name)| Some(Rule::Max(bounds.max[resource]?.round_down(resource.unit()), name)));
    let pod_limit = pod.pod_level.limits[resource].map(|limit| Rule::PodLimit(limit.round_down(resource.unit())));
    let ratios = ranges().filter_map(|(bounds, name)| Some(Rule::Ratio(bounds.ratio[resource]?, name)));
    mins.chain(maxes).chain(pod_limit).chain(ratios).collect()
}

impl Wish<'_> {
    /// Moves the container as far toward the wish as `reach` allows.
    pub fn grant(&self, pod: &mut Pod, reach: Reach) {
        let request =
            self.toward(self.original.request.unwrap_or_default(), self.aim.request, reach.request_increases, reach);
        if request == Quantity::ZERO {
            return self.revoke(pod);
        }
        let wished = self.rules.iter().fold(self.unbounded(request), |pair, rule| self.apply(rule, pair));
        let limit = match (self.original.limit, wished.limit) {
            (Some(from), Some(to)) if self.aim.rule != LimitRule::FollowRequest => {
                Some(self.toward(from, to, reach.limit_increases, reach))
            }
            // Part of a new limit would be tighter than anyone asked for.
            (None, _) if reach.limit_increases < WHOLE => None,
            (_, limit) => limit,
        };
        let granted = Pair { request: Some(request), limit: limit.map(|limit| limit.max(request)) };
        self.write(pod, self.in_whole_units(self.rules.iter().fold(granted, |pair, rule| self.apply(rule, pair))));
    }

    pub fn revoke(&self, pod: &mut Pod) {
        self.write(pod, self.original);
    }

    fn write(&self, pod: &mut Pod, pair: Pair) {
        if let Some(container) = pod.containers.get_mut(self.container) {
            pair.write(&mut container.resources, self.resource);
        }
    }

    /// Settles the request under the rules, and says what each rule changed.
    fn obey_rules(&mut self, note: &mut impl FnMut(Code, String)) {
        let mut pair = self.unbounded(self.aim.request);
        for rule in &self.rules {
            let bounded = self.apply(rule, pair);
            if bounded != pair {
                let changes = bounded.alone(self.resource).changes_from(&pair.alone(self.resource)).join(" and ");
                let (code, name) = rule.describe();
                note(code, format!("{name} moves the {changes}"));
            }
            pair = bounded;
        }
        self.aim.request = pair.request.unwrap_or(self.aim.request);
    }

    fn unbounded(&self, request: Quantity) -> Pair {
        let limit = self.aim.limit(request);
        Pair { request: Some(request), limit: limit.map(|limit| limit.max(request)) }
    }

    /// A point between two amounts, rounded to a step on the side of `from`.
    fn toward(&self, from: Quantity, to: Quantity, increases: Part, reach: Reach) -> Quantity {
        let step = self.resource.step();
        let part = if to > from { increases } else { reach.decreases };
        let share = |distance: Quantity| distance.scaled(part.into(), WHOLE.into());
        match part {
            WHOLE => to,
            _ if to > from => (from + share(to - from)).round_down(step).max(from),
            _ => (from - share(from - to)).round_up(step).min(from),
        }
    }

    fn apply(&self, rule: &Rule<'_>, pair: Pair) -> Pair {
        match (*rule, pair) {
            (Rule::Min(min, _), _) => pair.map(|amount| amount.max(min)),
            (Rule::Max(max, _) | Rule::PodLimit(max), _) => pair.map(|amount| amount.min(max)),
            (Rule::Ratio(ratio, _), Pair { request: Some(request), limit: Some(limit) }) => {
                self.narrow(request, limit, ratio)
            }
            (Rule::Ratio(..), _) => pair,
        }
    }

    /// Meets a ratio by giving up headroom that snug added, then by raising the request. A limit
    /// that someone chose is never lowered for it, since that could kill the container.
    fn narrow(&self, mut request: Quantity, mut limit: Quantity, ratio: Quantity) -> Pair {
        let step = self.resource.step();
        let met = |request, limit| within_ratio(Some(request), Some(limit), ratio);
        let chosen = match self.aim.rule {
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

    /// An original amount stays as written, even a fraction of a byte.
    fn in_whole_units(&self, pair: Pair) -> Pair {
        let whole = |amount: Option<Quantity>, original| match amount {
            Some(changed) if amount != original => Some(changed.round_up(self.resource.unit())),
            _ => amount,
        };
        let request = whole(pair.request, self.original.request);
        Pair { request, limit: pair.limit.and(whole(pair.limit.max(request), self.original.limit)) }
    }
}

impl Pair {
    fn of(resources: &Resources, resource: Resource) -> Self {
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

impl Rule<'_> {
    fn describe(&self) -> (Code, String) {
        match self {
            Self::Min(_, name) => (Code::LimitRange, format!("the minimum in LimitRange {name}")),
            Self::Max(_, name) => (Code::LimitRange, format!("the maximum in LimitRange {name}")),
            Self::Ratio(_, name) => (Code::LimitRange, format!("the limit-to-request ratio in LimitRange {name}")),
            Self::PodLimit(_) => (Code::PodLevelResources, "the pod-level limit".into()),
        }
    }
}
