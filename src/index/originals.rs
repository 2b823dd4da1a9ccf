//! Works out what a Pod asked for before snug changed it, from the record on the Pod.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::api::pod_records::{Attempt, Boost, Originals, PodRecord, UnreadableRecord};
use crate::api::target::Target;
use crate::model::pod::{Container, Pod};
use crate::model::resources::{Amounts, ByResource, Difference, Field, Resource, Resources, Sizes, differences};
use crate::model::running::RunningPod;
use crate::model::workload::Workload;

pub fn record_on<R: PodRecord>(pod: &RunningPod) -> Result<Option<R>, UnreadableRecord> {
    pod.annotations.get(R::KEY).map(|text| R::decode(text)).transpose()
}

/// Reads the Pod's record of originals, which is empty if it has none that can be read.
pub fn saved_on(pod: &RunningPod) -> Originals {
    record_on(pod).ok().flatten().unwrap_or_default()
}

/// Brings the Pod's record up to date with two things that it does not say yet: an owner's edit to the template that
/// the Pod came from, and what is left of a resize that was never confirmed.
pub fn so_far(pod: &RunningPod, workload: &Workload) -> Result<Originals, UnreadableRecord> {
    let mut record = record_on::<Originals>(pod)?.unwrap_or_default();
    let is_templates = workload.record.is_some() && pod.annotations.get(Originals::KEY) == workload.record.as_ref();
    // A resize saves the owner's edits first, so whatever differs after one is snug's own doing.
    if is_templates && !pod.annotations.contains_key(Attempt::KEY) {
        record.containers = of_arriving(&as_templated(&steady(pod), &workload.template, &record), &record).sizes();
    }
    with_attempt(record, pod)
}

fn with_attempt(mut record: Originals, pod: &RunningPod) -> Result<Originals, UnreadableRecord> {
    let Some(Attempt { from, to, .. }) = record_on(pod)? else { return Ok(record) };
    let has_come = |(name, count): &(String, u32)| pod.is_confirmed() || pod.restarts_of(name) >= *count;
    record.restarted.extend(restarts_under_way(pod).into_iter().filter(has_come));
    for (Container { name, resources, .. }, in_spec) in steady(pod).containers.iter().zip(&pod.spec.containers) {
        let (Some(from), Some(to)) = (from.get(name), to.get(name)) else { continue };
        let original = *record.containers.entry(name.clone()).or_insert(*from);
        let applied = record.applied.entry(name.clone()).or_insert(original);
        // A resize of a boosted Pod names the boosted amounts.
        let is_named = |&field: &Field| {
            [resources, &in_spec.resources].iter().any(|has| [from[field], to[field]].contains(&has[field]))
        };
        for field in Field::ALL.into_iter().filter(is_named) {
            applied[field] = resources[field];
        }
    }
    Ok(record)
}

/// Undoes resizes by hand. Where the template still has snug's value, any other in the Pod is no edit of the owner's.
fn as_templated(pod: &Pod, template: &Pod, record: &Originals) -> Pod {
    let mut pod = pod.clone();
    for Container { name, resources, .. } in &mut pod.containers {
        let (Some(written), Some(applied)) = (template.container(name), record.applied.get(name)) else { continue };
        for field in Field::ALL.into_iter().filter(|&field| written.resources[field] == applied[field]) {
            resources[field] = applied[field];
        }
    }
    pod
}

/// Finds the originals of a Pod at admission, or of a template. A value that another webhook or the owner has written
/// since is the new original. Whoever wrote a request and left it with no limit does not get an old limit back.
pub fn of_arriving(pod: &Pod, record: &Originals) -> Pod {
    let mut rewound = rewind(pod, record, |_, _| false);
    for (then, now) in rewound.containers.iter_mut().zip(&pod.containers) {
        let Some(applied) = record.applied.get(&now.name) else { continue };
        for resource in Resource::ALL {
            if now.resources.limits[resource].is_none()
                && now.resources.requests[resource] != applied.requests[resource]
            {
                then.resources.limits[resource] = None;
            }
        }
    }
    rewound
}

/// Finds the originals of a running Pod. A resource that the target covers always goes back to its record. Any other
/// does so only while it has the value that snug gave it, so a resize by hand is left alone.
pub fn of_running(pod: &Pod, record: &Originals, target: &Target) -> Pod {
    rewind(pod, record, |container, Field(_, resource)| target.covers(container, resource))
}

/// What the Pod arrived with, whatever has been done to it since.
pub fn as_created(pod: &RunningPod, workload: &Workload) -> Pod {
    let record = so_far(pod, workload).unwrap_or_else(|_| saved_on(pod));
    with_original_pod_level(steady(pod).with_sizes(&record.containers), &record)
}

/// The Pod with snug's own changes undone. A resize by hand stays.
pub fn before_snug(pod: &RunningPod, workload: &Workload) -> Pod {
    of_running(&steady(pod), &so_far(pod, workload).unwrap_or_default(), &Target::default())
}

/// The boost that the Pod has now.
pub fn boost_on(pod: &RunningPod) -> Option<Boost> {
    record_on::<Boost>(pod).ok().flatten().filter(|boost| !boost.over)
}

/// The Pod's spec, less any startup boost.
pub fn steady(pod: &RunningPod) -> Pod {
    unboosted(&pod.spec, boost_on(pod).as_ref())
}

/// The Pod as it would be without the boost. A value that someone else has written since stays.
pub fn unboosted(pod: &Pod, boost: Option<&Boost>) -> Pod {
    let Some(boost) = boost else { return pod.clone() };
    rewind(
        pod,
        &Originals { containers: boost.steady.clone(), applied: boost.boosted.clone(), ..Originals::default() },
        |_, _| false,
    )
}

/// The Pod's steady size, with no more memory than its cgroup is known to allow. Its status can say more.
pub fn enforced(pod: &RunningPod) -> Sizes {
    let mut sizes = steady(pod).sizes();
    let doubted = saved_on(pod).enforced;
    let unconfirmed = record_on::<Attempt>(pod).ok().flatten().map(|attempt| attempt.from);
    for (name, before) in doubted.into_iter().chain(unconfirmed).flatten() {
        if let Some(now) = sizes.get_mut(&name).filter(|now| raises_memory_limit(&before, now)) {
            now.copy(Resource::Memory, &before);
        }
    }
    sizes
}

pub fn raises_memory_limit(from: &Resources, to: &Resources) -> bool {
    Resource::Memory.limit().exceeds(to.limits.memory, from.limits.memory)
}

/// Notes that snug has resized the Pod.
pub fn note_applied(record: &mut Originals, from: &Sizes, to: &Sizes) {
    for (name, before) in from {
        let original = *record.containers.entry(name.clone()).or_insert(*before);
        record.applied.entry(name.clone()).or_insert(original);
    }
    for change in differences(from, to) {
        record.applied.entry(change.container.clone()).or_default()[change.field] = change.to;
    }
}

/// The restart counts that a resize will lead to, with those of the unconfirmed one that it replaces.
pub fn restarts_after(pod: &RunningPod, to: &Sizes) -> BTreeMap<String, u32> {
    let from = pod.spec.sizes();
    let restarts = |Difference { container, field, .. }: &Difference<'_>| {
        pod.spec.container(container).is_some_and(|container| container.restarts_on.contains(&field.1))
    };
    let names = differences(&from, to).filter(restarts).map(|change| change.container);
    let counts = names.map(|name| (name.clone(), pod.restarts_of(name).saturating_add(1)));
    restarts_under_way(pod).into_iter().chain(counts).collect()
}

/// Whether a container has restarted since snug last resized it in a way that [`excused_exits`] counts.
pub fn has_restarted_unasked(pod: &RunningPod, container: &str) -> bool {
    pod.restarts_of(container) > 0 && pod.restarts_of(container) > excused_exits(pod, container)
}

/// Counts a container's exits that its present size did not cause: those up to the last resize that restarted it, or
/// that took something from it.
pub fn excused_exits(pod: &RunningPod, container: &str) -> u32 {
    let count = restarts_under_way(pod).remove(container).or_else(|| saved_on(pod).restarted.remove(container));
    count.unwrap_or(0)
}

/// Lists the restart counts that the resize in the spec leads to. A resize that was never sent, or was refused or taken
/// back, is not in the spec.
fn restarts_under_way(pod: &RunningPod) -> BTreeMap<String, u32> {
    let sent = record_on::<Attempt>(pod).ok().flatten().filter(|attempt| attempt.to == pod.spec.sizes());
    sent.map(|attempt| attempt.restarting).unwrap_or_default()
}

/// Notes the limits that heaps may have been worked out from, before a resize moves them.
pub fn highest_limits(pod: &Pod) -> Sizes {
    let jvms = pod.long_running().filter(|container| container.launch.is_proportional());
    let each = jvms.filter_map(|Container { name, resources, launch, .. }| {
        let limits = Amounts { cpu: None, memory: Some(resources.limits.memory.max(launch.former_limit)?) };
        Some((name.clone(), Resources { limits, ..Resources::default() }))
    });
    each.collect()
}

/// Fills in what a Pod's record says of its past: the limits that its JVMs may have started under, and its increase.
pub fn with_history(mut pod: RunningPod) -> RunningPod {
    let record = with_attempt(saved_on(&pod), &pod).unwrap_or_default();
    if !record.containers.is_empty() {
        let steady = steady(&pod);
        let [now, before] = [steady.footprint(), of_running(&steady, &record, &Target::default()).footprint()];
        pod.increase =
            ByResource::from_fn(|resource| now.or_zero(resource.request()) - before.or_zero(resource.request()));
    }
    for container in &mut Arc::make_mut(&mut pod.spec).containers {
        container.launch.former_limit = record.highest.get(&container.name).and_then(|highest| highest.limits.memory);
    }
    pod
}

pub fn record_in(workload: &Workload) -> Result<Option<Originals>, UnreadableRecord> {
    workload.record.as_deref().map(Originals::decode).transpose()
}

/// The template as its owner wrote it. A value that the owner has written over snug's is the new original.
pub fn of_template(workload: &Workload) -> Cow<'_, Pod> {
    match record_in(workload) {
        Ok(Some(mut record)) => {
            record.containers = record.written.take().unwrap_or(record.containers);
            Cow::Owned(of_arriving(&workload.template, &record))
        }
        _ => Cow::Borrowed(&workload.template),
    }
}

/// Takes each amount that snug set, or that `is_managed` claims, back to its original.
fn rewind(pod: &Pod, record: &Originals, is_managed: impl Fn(&str, Field) -> bool) -> Pod {
    let mut pod = pod.clone();
    for container in &mut pod.containers {
        let Some(original) = record.containers.get(&container.name) else { continue };
        let current = container.resources;
        let applied = record.applied.get(&container.name).unwrap_or(original);
        container.resources = Resources::from_fn(|field| {
            let ours = current[field] == applied[field] || is_managed(&container.name, field);
            if ours { original[field] } else { current[field] }
        });
    }
    with_original_pod_level(pod, record)
}

fn with_original_pod_level(mut pod: Pod, record: &Originals) -> Pod {
    if let Some(lowered) = record.pod_level.filter(|lowered| lowered.applied == pod.pod_level.requests) {
        pod.pod_level.requests = lowered.original;
    }
    pod
}

/// Whether the Pod has a startup boost to end, or has restarted and so may be due another.
pub fn may_need_a_boost_step(pod: &RunningPod) -> bool {
    pod.annotations.contains_key(Boost::KEY) || pod.restarts() > 0
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::pod;

    #[test]
    fn a_limit_that_snug_removed_comes_back_only_with_the_request_that_it_set() {
        let [containers, applied] = ["a 100m/300m -/-", "a 50m/- -/-"].map(|sizes| pod(sizes).sizes());
        let record = Originals { containers, applied, ..Originals::default() };
        let cases = [("a 50m/- -/-", "a 100m/300m -/-"), ("a 1/- -/-", "a 1/- -/-"), ("a -/- -/-", "a -/- -/-")];
        for (written, original) in cases {
            assert_eq!(of_arriving(&pod(written), &record).sizes(), pod(original).sizes());
        }
    }
}
