//! Counts OOM kills and CPU pressure, and answers each with a temporary raise.
//!
//! This only keeps the record, which is saved before anything acts on it. `target::floors` puts it into the target.

mod incidents;
mod raise;

use crate::model::keep_last_of_each;
use jiff::Timestamp;

use self::incidents::NewIncident;
pub use self::raise::permitted;
use crate::api::reliability::{BumpUp, Incident, Reliability};
use crate::api::target::Target;
use crate::formats::knative::QUEUE_PROXY;
use crate::index::{IndexedWorkload, choice, originals, permission};
use crate::model::event::Event;
use crate::model::reason::{Code, Reason};
use crate::model::resources::Resource;
use crate::model::time::{later_by, stored};
use crate::model::workload::WorkloadKind;
use crate::settings::Resolved;

const MAX_RECENT: usize = 20;

/// The record of incidents and bump-ups, and an Event for each that is new.
#[derive(Default)]
pub struct Incidents {
    pub record: Reliability,
    pub events: Vec<Event>,
}

pub fn observe(workload: &IndexedWorkload<'_>, resolved: &Resolved<'_>, now: Timestamp) -> Incidents {
    let mut record = workload.status().and_then(|status| status.reliability.as_deref()).cloned().unwrap_or_default();
    if !workload.is_in_enabled_namespace() {
        return Incidents { record, events: Vec::new() };
    }
    let mut found = incidents::kills(workload, &mut record.counted, now);
    found.extend(incidents::pressure(workload, &mut record.episodes, now));
    let mut incidents = Incidents { events: found.iter().take(MAX_RECENT).map(NewIncident::event).collect(), record };
    incidents.count(&found);

    if resolved.settings.restore.is_some() {
        incidents.record.bump_ups.clear();
    } else if permission::exclusion(workload).is_none() {
        incidents.age(workload, resolved, now);
        found.iter().for_each(|incident| incidents.respond(incident, workload, resolved, now));
        incidents::near_limit(workload, now)
            .iter()
            .for_each(|near| incidents.raise_before_kill(near, workload, resolved, now));
    }
    incidents
}

impl Incidents {
    fn count(&mut self, found: &[NewIncident<'_>]) {
        let record = &mut self.record;
        for NewIncident { at, resource, pod, container, .. } in found {
            let count =
                if *resource == Resource::Cpu { &mut record.cpu_pressure_events } else { &mut record.oom_kills };
            *count = count.saturating_add(1);
            record.recent.push(Incident {
                at: stored(*at),
                resource: *resource,
                pod: pod.name.clone(),
                container: (*container).into(),
            });
        }
        keep_last_of_each(&mut record.recent, MAX_RECENT, |incident| incident.resource == Resource::Memory);
    }

    /// Forgets a bump-up once it is over and has left the target.
    fn age(&mut self, workload: &IndexedWorkload<'_>, resolved: &Resolved<'_>, now: Timestamp) {
        // While a setting is invalid, a rule may only look as if it were off.
        if resolved.errors.is_empty() {
            self.renew_or_end(workload, resolved, now);
        }
        self.record.bump_ups.retain(|bump_up| now < bump_up.until.0 || is_in(workload.last_target(), bump_up));
    }

    fn renew_or_end(&mut self, workload: &IndexedWorkload<'_>, resolved: &Resolved<'_>, now: Timestamp) {
        let Reliability { bump_ups, episodes, .. } = &mut self.record;
        for bump_up in bump_ups {
            let goes_on = bump_up.resource == Resource::Cpu
                && episodes.iter().any(|episode| {
                    episode.container == bump_up.container && incidents::is_high(workload, &episode.node, now)
                });
            match resolved.settings.bump_up(bump_up.resource) {
                None => bump_up.until = bump_up.until.clone().min(stored(now)),
                // A bump-up is renewed once a tenth of it has gone, so a long episode is not a write at every reading.
                Some(rule) if goes_on && bump_up.until.0 <= later_by(now, rule.period - rule.period / 10) => {
                    bump_up.until = stored(later_by(now, rule.period))
                }
                Some(_) => {}
            }
        }
    }

    /// Answers memory that nears its limit as a kill would be. It is seen at every reading, so only a step is recorded.
    fn raise_before_kill(
        &mut self,
        near: &NewIncident<'_>,
        workload: &IndexedWorkload<'_>,
        resolved: &Resolved<'_>,
        now: Timestamp,
    ) {
        let before = self.record.bump_ups.clone();
        self.respond(near, workload, resolved, now);
        let is_its = |bump_up: &BumpUp| bump_up.container == near.container && bump_up.resource == Resource::Memory;
        let earlier = before.iter().find(|earlier| is_its(earlier) && now < earlier.until.0);
        let has_stepped = |bump_up: &BumpUp| {
            now < bump_up.until.0
                && earlier
                    .is_none_or(|earlier| (earlier.size, earlier.at_ceiling) != (bump_up.size, bump_up.at_ceiling))
        };
        let Some(bump_up) = self.record.bump_ups.iter_mut().find(|bump_up| is_its(bump_up) && has_stepped(bump_up))
        else {
            return self.record.bump_ups = before;
        };
        bump_up.before_kill = earlier.is_none_or(|earlier| earlier.before_kill);
        let limit = Resource::Memory.limit().show(near.size.and_then(|size| size.limits.memory));
        let message = format!(
            "Pod {}: container {} is about to reach its memory limit of {limit}",
            near.pod.name, near.container
        );
        self.events.push(Event::warning(Code::MemoryNearLimit.because(message)));
    }

    /// Begins a bump-up for an incident, or raises or extends the one that is active.
    fn respond(
        &mut self,
        incident: &NewIncident<'_>,
        workload: &IndexedWorkload<'_>,
        resolved: &Resolved<'_>,
        now: Timestamp,
    ) {
        let NewIncident { container, resource, .. } = *incident;
        let settings = &resolved.settings;
        let Some((rule, size)) = settings.bump_up(resource).zip(incident.size) else { return };
        let until = stored(later_by(incident.at, rule.period));
        // The guard answers a kill under a lowered limit with the baseline, and a bump-up would stop short of that.
        let original = originals::before_snug(incident.pod, workload.object).sizes().remove(container);
        let is_lowered = original.is_some_and(|original| originals::raises_memory_limit(&size, &original));
        if until.0 <= now || (resource == Resource::Memory && is_lowered) {
            return;
        }
        let recommended_sizes =
            choice::usable(&workload.recommendations(), workload.last_target()).ok().map(|(_, sizes)| sizes);
        let is_queue_proxy = *workload.kind() == WorkloadKind::Service && container == QUEUE_PROXY;
        if is_queue_proxy && recommended_sizes.is_none_or(|sizes| !sizes.contains_key(container)) {
            return;
        }
        let requests = recommended_sizes.into_iter().chain(workload.last_target().map(|target| &target.containers));
        let recommended = requests.filter_map(|sizes| sizes.get(container)?.requests[resource]).max();

        let bump_ups = &mut self.record.bump_ups;
        let earlier =
            bump_ups.extract_if(.., |other| (other.container.as_str(), other.resource) == (container, resource)).next();
        let active = earlier.clone().filter(|earlier| now < earlier.until.0);
        let steady = || raise::steady(workload, incident.pod, container, size);
        let mut bump_up =
            active.clone().unwrap_or_else(|| raise::begin(container, resource, steady(), recommended, now));
        bump_up.until = bump_up.until.clone().max(until);
        bump_up.before_kill = false;
        // Ten replicas that die at one size are one step.
        if active
            .as_ref()
            .is_none_or(|active| raise::has_reached(size, permitted(workload, settings, active).0, active))
        {
            raise::step(&mut bump_up, size, recommended, &rule, now);
        }
        if bump_up.at_ceiling && !active.is_some_and(|active| active.at_ceiling) {
            self.events.push(Event::warning(at_ceiling(&bump_up)));
        }
        bump_ups.extend(Some(bump_up).filter(|bump_up| !bump_up.size.is_empty()).or(earlier));
        bump_ups.sort_by_key(|bump_up| (bump_up.container.clone(), bump_up.resource.name()));
    }
}

fn is_in(target: Option<&Target>, bump_up: &BumpUp) -> bool {
    target.and_then(|target| target.floors.get(&bump_up.container)).is_some_and(|floor| floor.has(bump_up.resource))
}

fn at_ceiling(BumpUp { container, resource, size, .. }: &BumpUp) -> Reason {
    Code::BumpUpAtCeiling.because(format!(
        "{container}: the temporary {resource} raise is at its ceiling of {size}, before any limit \
         policy; find out why it needs more, or raise {resource}-bump-up.ceiling"
    ))
}

/// Describes each bump-up's cause, size and end, and what limits it.
pub fn describe(
    workload: &IndexedWorkload<'_>,
    resolved: &Resolved<'_>,
    bump_ups: &[BumpUp],
    target: Option<&Target>,
    now: Timestamp,
) -> Vec<Reason> {
    let each = bump_ups.iter().filter(|bump_up| now < bump_up.until.0 || is_in(target, bump_up)).flat_map(|bump_up| {
        let BumpUp { container, resource, until, .. } = bump_up;
        let (size, limited) = permitted(workload, &resolved.settings, bump_up);
        let floor = target.and_then(|target| target.floors.get(container)).copied().unwrap_or_default();
        let is_applied = [resource.request(), resource.limit()].iter().all(|&field| floor[field] == size[field]);
        let cause = match resource {
            Resource::Cpu => "CPU pressure",
            Resource::Memory if bump_up.before_kill => "it came near its memory limit",
            Resource::Memory => "an OOM kill",
        };
        let rest = match (is_applied, now < until.0) {
            (true, true) => "",
            (false, true) => "; the raise waits for the next scheduled change, or snug apply",
            (_, false) => "; the raise is removed with the next scheduled change, or snug apply",
        };
        let main = format!("{container}: after {cause}, a temporary raise to at least {size} until {}{rest}", until.0);
        let main = (!size.is_empty()).then(|| Code::BumpedUp.because(main));
        main.into_iter().chain(limited).chain(bump_up.at_ceiling.then(|| at_ceiling(bump_up)))
    });
    each.collect()
}

#[cfg(test)]
mod tests;
