//! Counts OOM kills and CPU pressure, and answers each with a temporary raise.
//!
//! This only keeps the record, which is saved before anything acts on it. `approval::floors` puts it into the target.

mod incidents;
mod raise;

use jiff::Timestamp;

use self::incidents::Sighting;
pub use self::raise::permitted;
use crate::api::reliability::{BumpUp, Incident, Reliability};
use crate::api::target::Target;
use crate::formats::knative::QUEUE_PROXY;
use crate::index::{IndexedWorkload, choice, permission};
use crate::model::event::Event;
use crate::model::reason::{Code, Reason};
use crate::model::resources::Resource;
use crate::model::time::{later_by, stored};
use crate::model::workload::WorkloadKind;
use crate::settings::Resolved;

const MAX_RECENT: usize = 20;

#[derive(Default)]
pub struct Observation {
    pub record: Reliability,
    pub news: Vec<Event>,
}

pub fn observe(workload: &IndexedWorkload<'_>, resolved: &Resolved<'_>, now: Timestamp) -> Observation {
    let mut record = workload.status().and_then(|status| status.reliability.as_deref()).cloned().unwrap_or_default();
    if !workload.is_in_enabled_namespace() {
        return Observation { record, news: Vec::new() };
    }
    let mut sightings = incidents::kills(workload, &mut record.counted, now);
    sightings.extend(incidents::pressure(workload, &mut record.episodes, now));
    let mut observation = Observation { news: sightings.iter().take(MAX_RECENT).map(Sighting::news).collect(), record };
    observation.count(&sightings);

    if resolved.settings.restore.is_some() {
        observation.record.bump_ups.clear();
    } else if permission::exclusion(workload).is_none() {
        observation.age(workload, resolved, now);
        sightings.iter().for_each(|sighting| observation.answer(sighting, workload, resolved, now));
    }
    observation
}

impl Observation {
    fn count(&mut self, sightings: &[Sighting<'_>]) {
        let record = &mut self.record;
        for Sighting { at, resource, pod, container, .. } in sightings {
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
        record.recent.drain(..record.recent.len().saturating_sub(MAX_RECENT));
    }

    /// A bump-up is forgotten once it is over and has left the target.
    fn age(&mut self, workload: &IndexedWorkload<'_>, resolved: &Resolved<'_>, now: Timestamp) {
        let Reliability { bump_ups, episodes, .. } = &mut self.record;
        for bump_up in bump_ups.iter_mut().filter(|_| resolved.errors.is_empty()) {
            let goes_on = bump_up.resource == Resource::Cpu
                && episodes.iter().any(|episode| {
                    episode.container == bump_up.container && incidents::is_high(workload, &episode.node, now)
                });
            match resolved.settings.bump_up(bump_up.resource) {
                None => bump_up.until = bump_up.until.clone().min(stored(now)),
                // Renewed once a tenth has gone, so that a long episode is not a write at every reading.
                Some(rule) if goes_on && bump_up.until.0 <= later_by(now, rule.period - rule.period / 10) => {
                    bump_up.until = stored(later_by(now, rule.period))
                }
                Some(_) => {}
            }
        }
        bump_ups.retain(|bump_up| now < bump_up.until.0 || is_in(workload.last_target(), bump_up));
    }

    fn answer(
        &mut self,
        sighting: &Sighting<'_>,
        workload: &IndexedWorkload<'_>,
        resolved: &Resolved<'_>,
        now: Timestamp,
    ) {
        let (Sighting { container, resource, .. }, settings) = (*sighting, &resolved.settings);
        let Some((rule, size)) = settings.bump_up(resource).zip(sighting.size) else { return };
        let until = stored(later_by(sighting.at, rule.period));
        if until.0 <= now {
            return;
        }
        let advised = choice::usable(&workload.recommendations(), workload.last_target()).ok().map(|(_, sizes)| sizes);
        let is_knatives = *workload.kind() == WorkloadKind::Service && container == QUEUE_PROXY;
        if is_knatives && advised.is_none_or(|sizes| !sizes.contains_key(container)) {
            return;
        }
        let requests = advised.into_iter().chain(workload.last_target().map(|target| &target.containers));
        let recommended = requests.filter_map(|sizes| sizes.get(container)?.requests[resource]).max();

        let bump_ups = &mut self.record.bump_ups;
        let earlier =
            bump_ups.extract_if(.., |other| (other.container.as_str(), other.resource) == (container, resource)).next();
        let active = earlier.clone().filter(|earlier| now < earlier.until.0);
        let steady = || raise::steady(workload, sighting.pod, container, size);
        let mut bump_up =
            active.clone().unwrap_or_else(|| raise::begin(container, resource, steady(), recommended, now));
        bump_up.until = bump_up.until.clone().max(until);
        // Ten replicas that die at one size are one step.
        if active
            .as_ref()
            .is_none_or(|active| raise::has_reached(size, permitted(workload, settings, active).0, active))
        {
            raise::step(&mut bump_up, size, recommended, &rule, now);
        }
        if bump_up.at_ceiling && !active.is_some_and(|active| active.at_ceiling) {
            self.news.push(Event::warning(at_ceiling(&bump_up)));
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
        "{container}: the {resource} bump-up is at its ceiling of {size}, limit policy aside; find the cause, or raise it"
    ))
}

/// Each bump-up's cause, size and end, and what limits it.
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
        let cause = if *resource == Resource::Cpu { "CPU pressure" } else { "an OOM kill" };
        let rest = match (is_applied, now < until.0) {
            (true, true) => "",
            (false, true) => "; it waits for the next scheduled change, or snug apply",
            (_, false) => "; it leaves with the next scheduled change, or snug apply",
        };
        let main = format!("{container}: after {cause}, at least {size} until {}{rest}", until.0);
        let main = (!size.is_empty()).then(|| Code::BumpedUp.because(main));
        main.into_iter().chain(limited).chain(bump_up.at_ceiling.then(|| at_ceiling(bump_up)))
    });
    each.collect()
}

#[cfg(test)]
mod tests;
