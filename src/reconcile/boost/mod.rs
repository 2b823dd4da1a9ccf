//! Startup boosts: more for a Pod while it starts. This works out how much; `life` gives it back.

mod running;

use jiff::Timestamp;

pub use self::running::{BoostStep, due_at, next_step};
use super::target;
use crate::api::pod_records::Boost;
use crate::api::target::{Budget, Target};
use crate::index::{IndexedWorkload, choice, permission};
use crate::model::constraints::Constraints;
use crate::model::limit_policy::{LimitKind, LimitPolicy, LimitRules};
use crate::model::pod::{Container, Pod, Qos};
use crate::model::quantity::Quantity;
use crate::model::reason::{Code, Reason};
use crate::model::resources::{Difference, Field, Resource, Resources, Sizes, differences};
use crate::settings::{Resolved, Settings};
use crate::sizing::in_place::InPlace;
use crate::sizing::{is_admissible, quota, size};

const KEEP: Option<LimitPolicy> = Some(LimitPolicy { policy: LimitKind::RequestsOnly, ratio: None, implied: true });

/// What a workload's Pods would like while they start.
pub struct Wish<'a> {
    workload: &'a IndexedWorkload<'a>,
    settings: &'a Settings,
    steady: &'a Pod,
    target: Target,
    /// What was left out, and why.
    pub reasons: Vec<Reason>,
}

impl<'a> Wish<'a> {
    /// For a Pod at its steady size. Nothing if boosts are not enabled.
    pub fn of(
        workload: &'a IndexedWorkload<'a>,
        resolved: &'a Resolved<'a>,
        steady: &'a Pod,
        now: Timestamp,
    ) -> Option<Result<Self, Reason>> {
        let settings = &resolved.settings;
        settings.boost.enabled.then(|| {
            permission::freeze(workload, resolved).or(resolved.closed.clone()).map_or(Ok(()), Err)?;
            let startup = startup_values(workload, settings, now)?;
            let mut wish = Self { workload, settings, steady, target: Target::default(), reasons: Vec::new() };
            for container in steady.long_running() {
                Resource::ALL.into_iter().for_each(|resource| wish.add(container, resource, startup));
            }
            Ok(wish)
        })
    }

    pub fn budget(&self) -> Option<Budget> {
        quota::allot(self.workload, self.steady, &self.target, self.workload.boost_budget())
    }

    /// The boosted Pod, if there is anything to give and it can be taken back in place with no restart.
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
        let way_back =
            InPlace { support: self.workload.resize_support(), constraints, usage: None, may_restart: false };
        if let Some(Reason { code, message }) = way_back.obstacle(&boosted, self.steady) {
            return Err(code.because(format!("a boost could not be taken back: {message}")));
        }
        let nothing = || Code::NoStartupValue.because("no startup value or multiplier is above the steady requests");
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
        }
    }

    /// Limit policies and bounds can lower an amount, and the end of a boost would not bring it back.
    fn only_raises(&self, sized: &Pod) -> Pod {
        let (steady, sized) = (self.steady.sizes(), sized.sizes());
        let mut sizes = steady.clone();
        for Difference { container: name, field: field @ Field(_, resource), from, to } in differences(&steady, &sized)
        {
            let is_limit_only = self.target.containers.get(name).is_some_and(|aim| aim.requests[resource].is_none());
            if let Some(amounts) = sizes.get_mut(name).filter(|_| !is_limit_only || field == resource.limit()) {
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
        let (name, boost) = (&container.name, &self.settings.boost);
        let given = startup.and_then(|sizes| sizes.get(name)?.requests[resource]);
        // An injected sidecar is boosted only by name.
        let is_known = self.workload.template().container(name).is_some()
            || self.workload.last_target().is_some_and(|target| target.containers.contains_key(name));
        let multiplier = boost.multipliers[resource].filter(|_| boost.policy.is_none() && is_known);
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
        match self.aim(container, resource, raised) {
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

    /// The amount to ask the sizing function for, and limit rules under which it adds and removes no key.
    fn aim(
        &self,
        container: &Container,
        resource: Resource,
        raised: impl Fn(Quantity) -> Quantity,
    ) -> Result<(Resources, LimitRules), &'static str> {
        let (name, steady) = (&container.name, container.resources);
        let mut rules = self.settings.limit_rules(name);
        let chosen = rules.policy(Resource::Cpu);
        // An implied policy keeps the QoS class, as a boost must.
        let follows = steady.limits.cpu.is_some() && chosen.policy != LimitKind::RemoveLimits;
        (rules.cpu, rules.memory) = (if follows { Some(LimitPolicy { implied: true, ..chosen }) } else { KEEP }, KEEP);

        let is_guaranteed = self.steady.qos() == Qos::Guaranteed;
        let is_scaled_on = self.workload.scaled_by(self.settings, name, resource).is_some();
        let keeps_limit = resource == Resource::Memory || (chosen.policy == LimitKind::RequestsOnly && !chosen.implied);
        let mut aim = Resources::default();
        if container.restarts_on.contains(&resource) {
            return Err("its resizePolicy would restart it at the end");
        }
        if self.settings.boost.limits_only || is_scaled_on {
            aim.limits[resource] = match steady.limits[resource] {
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
            return Ok((aim, rules));
        }
        let request = steady.requests[resource]
            .filter(|&request| request > Quantity::ZERO)
            .ok_or("it has no request, and a running Pod cannot lose one")?;
        if is_guaranteed && keeps_limit {
            return Err("its steady limit already equals its request");
        }
        aim.requests[resource] =
            Some(raised(request).within(None, self.settings.container(name)[resource].requests.max))
                .filter(|&to| to > request);
        Ok((aim, rules))
    }
}

/// A new Pod as the scheduler will see it.
pub fn while_starting(
    workload: &IndexedWorkload<'_>,
    steady: &Pod,
    constraints: &Constraints<'_>,
    now: Timestamp,
) -> Pod {
    let resolved = workload.resolve(now);
    let wish = Wish::of(workload, &resolved, steady, now).and_then(Result::ok);
    let boosted = wish.and_then(|mut wish| wish.grant(workload.boost_budget().cloned(), constraints, None).ok());
    boosted.unwrap_or_else(|| steady.clone())
}

/// A named startup policy's result has to be there and be valid. Without one, there need be none.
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

#[cfg(test)]
mod tests;
