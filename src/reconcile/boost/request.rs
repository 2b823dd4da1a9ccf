//! Works out how much more a Pod gets while it starts.

use jiff::Timestamp;

use crate::api::pod_records::Boost;
use crate::api::target::{Budget, Target};
use crate::index::{IndexedWorkload, choice, permission};
use crate::model::constraints::Constraints;
use crate::model::limit_policy::{LimitKind, LimitPolicy, LimitRules};
use crate::model::pod::{Container, Pod, Qos};
use crate::model::quantity::Quantity;
use crate::model::reason::{Code, Reason};
use crate::model::resources::{Difference, Field, Resource, Resources, Sizes, differences};
use crate::reconcile::target;
use crate::settings::{Resolved, Settings};
use crate::sizing::in_place::InPlace;
use crate::sizing::obstacle::Obstacle;
use crate::sizing::{is_admissible, quota, size};

const KEEP_LIMIT: Option<LimitPolicy> =
    Some(LimitPolicy { policy: LimitKind::RequestsOnly, ratio: None, implied: true });

/// What a workload's Pods would like while they start.
pub struct BoostRequest<'a> {
    workload: &'a IndexedWorkload<'a>,
    settings: &'a Settings,
    steady: &'a Pod,
    target: Target,
    /// Each part of the boost that was left out, and why.
    pub reasons: Vec<Reason>,
}

impl<'a> BoostRequest<'a> {
    /// Makes the request of a Pod at its steady size, or nothing if boosts are not enabled.
    pub fn new(
        workload: &'a IndexedWorkload<'a>,
        resolved: &'a Resolved<'a>,
        steady: &'a Pod,
        now: Timestamp,
    ) -> Option<Result<Self, Reason>> {
        Some(
            Self::settings(workload, resolved)?
                .and_then(|settings| Self::with_settings(workload, settings, steady, now)),
        )
    }

    /// Returns the settings to boost by, or why there are no boosts just now, or nothing if they are not enabled.
    pub fn settings(
        workload: &IndexedWorkload<'_>,
        resolved: &'a Resolved<'_>,
    ) -> Option<Result<&'a Settings, Reason>> {
        let refusal = || permission::freeze(workload, resolved).or(resolved.closed.clone());
        resolved.settings.boost.enabled.then(|| refusal().map_or(Ok(&resolved.settings), Err))
    }

    pub fn with_settings(
        workload: &'a IndexedWorkload<'a>,
        settings: &'a Settings,
        steady: &'a Pod,
        now: Timestamp,
    ) -> Result<Self, Reason> {
        let startup = startup_values(workload, settings, now)?;
        let mut request = Self { workload, settings, steady, target: Target::default(), reasons: Vec::new() };
        for container in steady.long_running() {
            Resource::ALL.into_iter().for_each(|resource| request.add(container, resource, startup));
        }
        Ok(request)
    }

    pub fn budget(&self) -> Option<Budget> {
        quota::allot(self.workload, self.steady, &self.target, self.workload.boost_budget())
    }

    /// Returns the boosted Pod, if there is anything to give and it can be taken back in place with no restart.
    pub fn grant(
        &mut self,
        budget: Option<Budget>,
        constraints: &Constraints<'_>,
        running: Option<&Pod>,
    ) -> Result<Pod, Reason> {
        self.target.budget = budget;
        let sized = size(self.steady, &self.target, constraints, running);
        let trims = sized.reasons.into_iter().map(|reason| Code::BoostTrimmed.because(reason.message));
        self.reasons.extend(trims);
        let boosted = sized.pod.map(|pod| self.only_raises(&pod)).filter(|pod| is_admissible(pod, constraints));
        let boosted = boosted.unwrap_or_else(|| self.steady.clone());
        let way_back = InPlace::without_restart(self.workload.resize_support(), constraints);
        if let Some(Obstacle { kind, message }) = way_back.obstacle(&boosted, self.steady) {
            return Err(kind
                .code()
                .because(format!("a startup boost could not be taken back in place, so none is given: {message}")));
        }
        let nothing = || {
            Code::NoStartupValue
                .because("no startup value or startup-boost multiplier gives more than the Pod's normal requests")
        };
        if boosted == *self.steady { Err(self.reasons.pop().unwrap_or_else(nothing)) } else { Ok(boosted) }
    }

    pub fn record(&self, boosted: &Pod) -> Boost {
        let boost = &self.settings.boost;
        Boost {
            steady: self.steady.sizes(),
            boosted: boosted.sizes(),
            min_boost: boost.min_boost,
            min_ready: boost.min_ready,
            max_boost: boost.max_boost,
            again: None,
            ending: None,
            over: false,
            tries: None,
        }
    }

    /// Keeps only the raises. Limit policies and bounds can lower an amount, and the end of a boost would not bring it
    /// back.
    fn only_raises(&self, sized: &Pod) -> Pod {
        let steady = self.steady.sizes();
        let sized = sized.sizes();
        let mut sizes = steady.clone();
        for Difference { container: name, field: field @ Field(_, resource), from, to } in differences(&steady, &sized)
        {
            let is_limit_only =
                self.target.containers.get(name).is_some_and(|desired| desired.requests[resource].is_none());
            if (!is_limit_only || field == resource.limit())
                && let Some(amounts) = sizes.get_mut(name)
            {
                amounts[field] = from.max(to);
            }
        }
        self.steady.with_sizes(&sizes)
    }

    /// The highest limit that every LimitRange allows beside this request.
    fn widest_limit(&self, request: Quantity, resource: Resource) -> Option<Quantity> {
        let ranges = self.workload.constraints().ok()?.limit_ranges;
        let ratio = ranges.iter().filter_map(|range| range.container.ratio[resource]).min()?;
        Some(request.scaled(ratio.as_milli(), 1000).round_down(resource.unit()))
    }

    fn add(&mut self, container: &Container, resource: Resource, startup: Option<&Sizes>) {
        let name = &container.name;
        let boost = &self.settings.boost;
        let given = startup.and_then(|sizes| sizes.get(name)?.requests[resource]);
        // An injected sidecar is boosted only by name.
        let is_known = self.workload.template().container(name).is_some()
            || self.workload.last_target().is_some_and(|target| target.containers.contains_key(name));
        let multiplier = if boost.policy.is_none() && is_known { boost.multipliers[resource] } else { None };
        if !boost.resources[resource]
            || !self.settings.sizes(name, resource)
            || (given.is_none() && multiplier.is_none())
        {
            return;
        }
        let raised = |amount: Quantity| {
            let multiple = multiplier.map(|factor| amount.scaled(factor.as_milli(), 1000).round_up(resource.unit()));
            amount.within(given.or(multiple), None)
        };
        match self.desired(container, resource, raised) {
            Ok((resources, _)) if resources.is_empty() => {}
            Ok((resources, rules)) => {
                self.target.containers.entry(name.clone()).or_default().copy(resource, &resources);
                self.target.limits.insert(name.clone(), rules);
            }
            Err(why) => self
                .reasons
                .push(Code::BoostTrimmed.because(format!("{name}: {resource} is not boosted, because {why}"))),
        }
    }

    /// Finds the amount to ask the sizing function for, and limit rules under which it adds and removes no key.
    fn desired(
        &self,
        container: &Container,
        resource: Resource,
        raised: impl Fn(Quantity) -> Quantity,
    ) -> Result<(Resources, LimitRules), &'static str> {
        let name = &container.name;
        let steady = container.resources;
        let mut rules = self.settings.limit_rules(name);
        let chosen = rules.policy(Resource::Cpu);
        // An implied policy keeps the QoS class, as a boost must.
        let follows = steady.limits.cpu.is_some() && chosen.policy != LimitKind::RemoveLimits;
        rules.cpu = if follows { Some(LimitPolicy { implied: true, ..chosen }) } else { KEEP_LIMIT };
        rules.memory = KEEP_LIMIT;

        let is_guaranteed = self.steady.qos() == Qos::Guaranteed;
        let is_scaled_on = self.workload.scaled_by(self.settings, name, resource).is_some();
        let keeps_limit = resource == Resource::Memory || (chosen.policy == LimitKind::RequestsOnly && !chosen.implied);
        let mut desired = Resources::default();
        if container.restarts_on.contains(&resource) {
            return Err("its resizePolicy would restart the container when the boost ends");
        }
        if self.settings.boost.limits_only || is_scaled_on {
            desired.limits[resource] = match steady.limits[resource] {
                _ if resource == Resource::Memory && !is_scaled_on => None,
                Some(limit) if !is_guaranteed && (!keeps_limit || !is_scaled_on) => {
                    let widest = self.widest_limit(steady.or_zero(resource.request()), resource);
                    Some(raised(limit).within(None, widest)).filter(|&to| to > limit)
                }
                _ if is_scaled_on => {
                    return Err("a request boost would hide load from its HPA, and its limit cannot rise alone");
                }
                Some(_) => return Err("a Guaranteed Pod's limit cannot rise alone"),
                None => return Err("it has no limit to raise"),
            };
            return Ok((desired, rules));
        }
        let request = steady.requests[resource]
            .filter(|&request| request > Quantity::ZERO)
            .ok_or("it has no request, and one added for the boost could not be removed from a running Pod")?;
        if is_guaranteed && keeps_limit {
            return Err("its normal limit already equals its request");
        }
        desired.requests[resource] =
            Some(raised(request).within(None, self.settings.container(name)[resource].requests.max))
                .filter(|&to| to > request);
        Ok((desired, rules))
    }
}

/// Returns a new Pod as the scheduler will see it, with any boost.
pub fn while_starting(
    workload: &IndexedWorkload<'_>,
    steady: &Pod,
    constraints: &Constraints<'_>,
    now: Timestamp,
) -> Pod {
    let resolved = workload.resolve(now);
    let boost_request = BoostRequest::new(workload, &resolved, steady, now).and_then(Result::ok);
    let boosted = boost_request
        .and_then(|mut boost_request| boost_request.grant(workload.boost_budget().cloned(), constraints, None).ok());
    boosted.unwrap_or_else(|| steady.clone())
}

/// Finds the Recommendation's startup values. They are required only where the settings name a startup policy.
fn startup_values<'a>(
    workload: &IndexedWorkload<'a>,
    settings: &Settings,
    now: Timestamp,
) -> Result<Option<&'a Sizes>, Reason> {
    let values = choice::usable(&workload.recommendations(), workload.last_target()).and_then(|(recommendation, _)| {
        target::validity(workload, settings, recommendation, now)?;
        let none = || {
            Code::NoStartupValue.because(format!("Recommendation {} has no startup values", recommendation.origin.name))
        };
        Some(&recommendation.startup).filter(|startup| !startup.is_empty()).ok_or_else(none)
    });
    match (&settings.boost.policy, values) {
        (Some(policy), Err(why)) => {
            Err(Code::NoStartupValue.because(format!("startup policy {policy} has no usable result: {}", why.message)))
        }
        (_, values) => Ok(values.ok()),
    }
}
