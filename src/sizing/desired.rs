//! The resources that a container should have by its target, before any constraint of the cluster's.

use super::{ceilings, heap};
use crate::api::target::Target;
use crate::model::ceiling;
use crate::model::constraints::Constraints;
use crate::model::limit_policy::{LimitKind, LimitRules, Ratio};
use crate::model::pod::{CORE, Container, Pod, Qos};
use crate::model::quantity::Quantity;
use crate::model::reason::Code;
use crate::model::resources::Resource;

#[derive(Clone, Copy)]
pub struct DesiredResources {
    pub request: Quantity,
    pub rule: LimitRule,
    /// Whether the user chose a limit that equals the request, which may then change the QoS class.
    pub is_equal_by_choice: bool,
    pub whole_cores: bool,
    resource: Resource,
    original_limit: Option<Quantity>,
    /// The least limit, which comes from a bump-up, a heap or a ceiling.
    floor_limit: Option<Quantity>,
    min: Option<Quantity>,
    max: Option<Quantity>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum LimitRule {
    /// An existing limit rises to this multiple of the request; none is added.
    Headroom(Factor),
    Multiple(Factor),
    FollowRequest,
    Exactly(Quantity),
    Keep,
    Remove,
}

/// A numerator and a denominator.
pub type Factor = (u128, u128);

impl DesiredResources {
    /// Returns `None` if the target says nothing of this resource, or the resource cannot be changed.
    pub fn new(
        pod: &Pod,
        container: &Container,
        target: &Target,
        resource: Resource,
        constraints: &Constraints<'_>,
        note: &mut impl FnMut(Code, String),
    ) -> Option<Self> {
        if !target.covers(&container.name, resource) {
            return None;
        }
        let [targeted, floor] =
            [&target.containers, &target.floors].map(|sizes| sizes.get(&container.name).copied().unwrap_or_default());
        let original = container.resources.requests[resource];
        let original_limit = container.resources.limits[resource];
        if original_limit == Some(Quantity::ZERO) {
            note(
                Code::ZeroLimit,
                format!("{resource} is left as it is, because a limit of 0 allows no request; remove that limit"),
            );
            return None;
        }
        let rules = target.limits.get(&container.name).copied().unwrap_or_default();
        let LimitRules { min, max, .. } = rules;
        let policy = rules.policy(resource);
        let guaranteed = policy.implied && pod.pod_level.is_empty() && pod.qos() == Qos::Guaranteed;
        let recommended = if policy.implied { targeted.limits[resource] } else { None };
        if guaranteed && recommended.is_some_and(|limit| Some(limit) != targeted.requests[resource]) {
            note(
                Code::QoSPreserved,
                format!("the {resource} limit follows the request, so that the Pod stays Guaranteed"),
            );
        }

        // A JVM would take headroom as heap and fill it, and the next Recommendation would be higher still.
        let feeds_heap = policy.implied && resource == Resource::Memory && container.launch.is_proportional();
        let ratio = if feeds_heap { (1, 1) } else { (policy.ratio.unwrap_or(Ratio::DEFAULT).as_milli(), 1000) };
        let rule = match (recommended, policy.policy, original_limit.zip(original)) {
            _ if guaranteed => LimitRule::FollowRequest,
            (Some(limit), ..) => LimitRule::Exactly(limit),
            (_, LimitKind::RequestsRaiseLimitsIfNeeded, _) => LimitRule::Headroom(ratio),
            // A bump-up alone knows nothing of usage, so it neither adds a limit nor lowers one.
            (_, LimitKind::RequestsAndLimits, _) if !targeted.has(resource) => LimitRule::Headroom(ratio),
            (_, LimitKind::RequestsAndLimits, _) => LimitRule::Multiple(ratio),
            (_, LimitKind::KeepRatio, Some((limit, request))) if request > Quantity::ZERO => {
                LimitRule::Multiple((limit.as_milli(), request.as_milli()))
            }
            (_, LimitKind::RequestsOnly | LimitKind::KeepRatio, _) => LimitRule::Keep,
            (_, LimitKind::RemoveLimits, _) => {
                if original_limit.is_some()
                    && let Some(object) = limit_required_by(pod, resource, constraints)
                {
                    note(Code::LimitRequired, format!("the {resource} limit is kept, because {object} needs one"));
                    LimitRule::Headroom((1, 1))
                } else {
                    LimitRule::Remove
                }
            }
        };
        // Kubernetes itself copies a lone limit to the request.
        let recommended_request = targeted.requests[resource].or(original).or(recommended);
        let (for_heap, what) = match resource {
            Resource::Memory => heap::floor(container, target).unwrap_or_default(),
            Resource::Cpu => Default::default(),
        };
        let heap_limit = if rule == LimitRule::Keep { None } else { for_heap.limits.memory };
        let floor_limit = floor.limits[resource].into_iter().chain(heap_limit).max();
        let guaranteed_floor = if guaranteed { floor_limit } else { None };
        let least_requests =
            [recommended_request, floor.requests[resource], for_heap.requests.memory, guaranteed_floor];
        let request = least_requests.into_iter().flatten().max()?;
        let is_equal_by_choice = !policy.implied
            && matches!(rule, LimitRule::Headroom((a, b)) | LimitRule::Multiple((a, b)) if a == b)
            && policy.ratio.is_some();
        let mut desired = Self {
            request,
            rule,
            is_equal_by_choice,
            whole_cores: rules.whole_cores && resource == Resource::Cpu,
            resource,
            original_limit,
            floor_limit,
            min: min[resource],
            max: max[resource],
        };
        let unfloored = recommended_request.and_then(|request| Self { floor_limit: None, ..desired }.limit(request));
        let binding =
            for_heap.requests.memory.filter(|&least| recommended_request.is_none_or(|request| request < least));
        if let Some(least) =
            binding.or(for_heap.limits.memory.filter(|&least| unfloored.is_some_and(|limit| limit < least)))
        {
            note(
                Code::JVMHeapFloor,
                format!("memory stays at {} or more, to leave its JVM room for {what}", resource.show(least)),
            );
        }
        desired.keep_above_ceilings(container, target, note);
        desired.round_to_whole_cores(note);
        desired.keep_request_under_limit(note);
        desired.keep_what_a_release_raised(container, target, note);
        Some(desired)
    }

    /// Returns the limit that goes with a request. The result may be below the request.
    pub fn limit(&self, request: Quantity) -> Option<Quantity> {
        let bounded = |limit: Quantity| limit.within(self.min, self.max);
        let times = |(numerator, denominator): Factor| {
            let product = request.scaled(numerator, denominator);
            // A whole multiple is as round as the request is.
            let is_whole = numerator.is_multiple_of(denominator) || Some(product) == self.original_limit;
            bounded(if is_whole { product } else { product.round_up(self.resource.step()) })
        };
        let limit = match self.rule {
            LimitRule::Headroom(factor) => self.original_limit.map(|limit| limit.max(times(factor))),
            LimitRule::Multiple(factor) => Some(times(factor)),
            LimitRule::FollowRequest => Some(request),
            LimitRule::Exactly(limit) => Some(bounded(limit)),
            LimitRule::Keep => self.original_limit,
            LimitRule::Remove => None,
        };
        limit.map(|limit| limit.within(self.floor_limit, None))
    }

    /// Keeps a memory limit from falling below what the container says it may use, unless the user states that limit.
    fn keep_above_ceilings(&mut self, container: &Container, target: &Target, note: &mut impl FnMut(Code, String)) {
        let (Resource::Memory, Some(limit)) = (self.resource, self.limit(self.request)) else { return };
        let Some((needed, source)) = ceiling::least_limit(&ceilings::fixed(container, target), self.request) else {
            return;
        };
        let most = self.original_limit.into_iter().chain(target.stated_memory_limit(&container.name)).min();
        let least = needed.round_up(self.resource.step()).within(None, most);
        if limit >= least {
            return;
        }
        let kept = if least < Quantity::MAX {
            self.floor_limit = Some(least);
            format!("the memory limit stays at {}", self.resource.show(least))
        } else {
            self.rule = LimitRule::Keep;
            "no memory limit is added".into()
        };
        // A request that was to equal its limit still does, or the Pod's QoS class would change.
        if limit == self.request && self.rule != LimitRule::Keep {
            self.request = least;
        }
        let unread = if needed < Quantity::MAX { "" } else { ", which snug cannot read" };
        note(Code::RuntimeCeiling, format!("{kept}, to leave room for {source}{unread}"));
    }

    fn round_to_whole_cores(&mut self, note: &mut impl FnMut(Code, String)) {
        let whole = self.request.round_up(CORE);
        if self.whole_cores && whole != self.request {
            let [from, to] = [self.request, whole].map(|amount| self.resource.show(amount));
            note(Code::WholeCores, format!("the cpu request is rounded up from {from} to {to}, to keep whole cores"));
            self.request = whole;
        }
    }

    fn keep_request_under_limit(&mut self, note: &mut impl FnMut(Code, String)) {
        let resource = self.resource;
        let targeted = self.resource.show(self.request);
        let (least, most) = match self.rule {
            LimitRule::FollowRequest => (self.min, self.max),
            LimitRule::Exactly(_) => (None, self.max),
            _ => (None, self.limit(self.request).map(|limit| limit.round_down(resource.unit()))),
        };
        let capped = self.request.within(least, most);
        if capped != self.request {
            let shown = resource.show(capped);
            note(
                Code::LimitCapsRequest,
                format!("the {resource} request is {shown} and not {targeted}, to match its limit"),
            );
            self.request = capped;
        }
        if self.limit(capped).is_some_and(|limit| limit < capped) {
            let shown = resource.show(capped);
            note(Code::LimitBelowRequest, format!("the {resource} limit is raised to the request of {shown}"));
        }
    }

    fn keep_what_a_release_raised(
        &mut self,
        container: &Container,
        target: &Target,
        note: &mut impl FnMut(Code, String),
    ) {
        let Some(known) = target.approved_against.get(&container.name) else { return };
        let mut is_kept = |field, desired: Option<Quantity>| {
            let asked = container.resources[field];
            let kept = desired.is_some() && field.exceeds(asked, known[field]) && field.exceeds(asked, desired);
            if kept {
                let asked = field.show(asked);
                let known = field.show(known[field]);
                let why = format!("this release asks for more: {field} {asked} is kept, where the last had {known}");
                let until = if target.computed { "snug has seen its usage" } else { "you update the Recommendation" };
                note(Code::NewRelease, format!("{why}. That holds until {until}"));
            }
            kept
        };
        if is_kept(self.resource.request(), Some(self.request)) {
            self.request = container.resources.or_zero(self.resource.request());
        }
        if self.rule != LimitRule::FollowRequest && is_kept(self.resource.limit(), self.limit(self.request)) {
            self.rule = LimitRule::Keep;
        }
    }
}

/// Names the LimitRange or quota that would put a removed limit back, or refuse the Pod without it.
fn limit_required_by(pod: &Pod, resource: Resource, constraints: &Constraints<'_>) -> Option<String> {
    let range = constraints.limit_ranges.iter().find(|range| {
        let demands = [range.defaults.limits, range.container.ratio, range.pod.max, range.pod.ratio];
        demands.iter().any(|amounts| amounts[resource].is_some())
    });
    let quota = constraints.quotas.iter().find(|quota| quota.covers(pod) && quota.hard.limits[resource].is_some());
    let range = range.map(|range| format!("LimitRange {}", range.name));
    range.or(quota.map(|quota| format!("ResourceQuota {}", quota.name)))
}
