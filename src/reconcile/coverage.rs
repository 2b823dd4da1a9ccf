//! How much of a namespace's requests snug sizes, what makes up the rest, and what would cover that.

use std::collections::{BTreeMap, HashMap};

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::causes::{self, Cause, Uncovered};
use crate::index::{Index, IndexedWorkload, NamespaceIndex, choice};
use crate::model::group::may_be_a_run;
use crate::model::pod::Pin;
use crate::model::quantity::Quantity;
use crate::model::resources::{ByResource, Resource, Sizes};
use crate::model::running::RunningPod;
use crate::model::workload::{WorkloadKind, WorkloadRef};
use crate::settings::Settings;

/// The most examples that a gap names.
const MAX_EXAMPLES: usize = 3;
const LONGEST_RUN: SignedDuration = SignedDuration::from_hours(24);

/// Requests are in cores and bytes, and are those of the Pods that exist now.
#[derive(Debug, Default, Serialize)]
pub struct Coverage {
    pub namespace: String,
    pub requested: ByResource<f64>,
    pub covered: ByResource<f64>,
    /// What makes up the rest, largest first.
    pub gaps: Vec<Gap>,
}

#[derive(Debug, Serialize)]
pub struct Gap {
    pub cause: Cause,
    pub requested: ByResource<f64>,
    /// A few of the workloads or Pods.
    pub examples: Vec<String>,
    pub fix: String,
}

struct SizedWorkload<'a> {
    workload: IndexedWorkload<'a>,
    settings: Settings,
    /// What a user's Recommendation names, which is sized whatever the settings say of measuring it.
    named: Sizes,
    /// Whether it is a group with no size, all of whose Pods have outlasted any run.
    never_learns: bool,
}

impl Coverage {
    /// Sums up each labelled namespace that has Pods.
    pub fn list(index: &Index, now: Timestamp) -> Vec<Self> {
        let labelled =
            index.namespaces().filter(|namespace| namespace.is_enabled() && namespace.pods().next().is_some());
        labelled.map(|namespace| Self::new(index, namespace, now)).collect()
    }

    /// The covered share of a resource, from 0 to 1. Where nothing is requested, nothing is left out.
    pub fn share(&self, resource: Resource) -> f64 {
        if self.requested[resource] > 0.0 { self.covered[resource] / self.requested[resource] } else { 1.0 }
    }

    fn new(index: &Index, namespace: &NamespaceIndex, now: Timestamp) -> Self {
        let workloads: Vec<SizedWorkload<'_>> =
            index.workloads_in(namespace).map(|one| SizedWorkload::new(one, now)).collect();
        let by_pod: HashMap<&String, &SizedWorkload<'_>> = workloads
            .iter()
            .flat_map(|one| one.workload.pods().into_iter().map(move |own| (&own.pod.name, one)))
            .collect();
        let mut coverage = Self { namespace: namespace.name.clone(), ..Self::default() };
        let mut gaps = BTreeMap::<Uncovered, (ByResource<f64>, Vec<String>)>::new();
        let key =
            likely_group_key(namespace.pods().filter(|pod| !by_pod.get(&pod.name).is_some_and(|one| one.lasts())));
        for pod in namespace.pods() {
            let workload = by_pod.get(&pod.name).filter(|one| one.lasts());
            let example =
                by_pod.get(&pod.name).map_or(format!("pod/{}", pod.name), |one| one.workload.reference().to_string());
            for resource in Resource::ALL {
                let requested = pod.spec.footprint().or_zero(resource.request());
                let parts = match workload {
                    Some(workload) => workload.uncovered(pod, resource),
                    None => vec![(without_workload(namespace, pod, key), requested)],
                };
                coverage.requested[resource] += requested.as_f64();
                coverage.covered[resource] += (requested - parts.iter().map(|(_, amount)| *amount).sum()).as_f64();
                for (uncovered, amount) in parts.into_iter().filter(|(_, amount)| *amount > Quantity::ZERO) {
                    let (sum, examples) = gaps.entry(uncovered).or_default();
                    sum[resource] += amount.as_f64();
                    if examples.len() < MAX_EXAMPLES && !examples.contains(&example) {
                        examples.push(example.clone());
                    }
                }
            }
        }
        coverage.gaps = gaps
            .into_iter()
            .map(|((cause, fix), (requested, examples))| Gap { cause, requested, examples, fix })
            .collect();
        let whole = coverage.requested;
        let weight =
            |gap: &Gap| Resource::ALL.iter().map(|&r| gap.requested[r] / whole[r].max(f64::MIN_POSITIVE)).sum::<f64>();
        coverage.gaps.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
        coverage
    }
}

impl<'a> SizedWorkload<'a> {
    fn new(workload: IndexedWorkload<'a>, now: Timestamp) -> Self {
        let usable = choice::usable(&workload.recommendations(), workload.last_target()).ok();
        let named = usable.filter(|(recommendation, _)| !recommendation.is_own).map(|(_, sizes)| sizes.clone());
        let is_old = |pod: &RunningPod| pod.created.is_some_and(|created| now.duration_since(created) > LONGEST_RUN);
        let never_learns = *workload.kind() == WorkloadKind::Group
            && workload.recommendations().iter().all(|one| one.is_own)
            && workload.last_target().is_none()
            && workload.pods().iter().all(|own| is_old(own.pod));
        Self { workload, settings: workload.resolve(now).settings, named: named.unwrap_or_default(), never_learns }
    }

    /// A Job that runs once has ended before snug could learn anything of it.
    fn lasts(&self) -> bool {
        *self.workload.kind() != WorkloadKind::Job || !self.workload.recommendations().is_empty()
    }

    fn uncovered(&self, pod: &RunningPod, resource: Resource) -> Vec<(Uncovered, Quantity)> {
        let (spec, request) = (&pod.spec, resource.request());
        if let Some(suspended) = causes::suspension(&self.workload, &self.settings) {
            return vec![(suspended, spec.footprint().or_zero(request))];
        }
        if self.never_learns {
            let fix = "these Pods never finish, so snug cannot learn a size for their group; name their owner \
                 in an AutoscalingPolicy, or the group in a Recommendation";
            return vec![((Cause::NoLastingOwner, fix.into()), spec.footprint().or_zero(request))];
        }
        let of_containers = spec.long_running().filter_map(|container| {
            Some((
                causes::left_out(&self.workload, &self.settings, &self.named, spec, container, resource)?,
                container.resources.or_zero(request),
            ))
        });
        let pinned = spec.pin(resource).and_then(|pin| {
            let (cause, fix) = match pin {
                Pin::PodLevel if self.settings.lowers_pod_level => (
                    Cause::PodLevelRequests,
                    "snug lowers pod-level requests only in new Pods in which every container has a request".into(),
                ),
                Pin::PodLevel => (Cause::PodLevelRequests, pin.remedy()),
                Pin::InitContainer(name) if self.named.get(name).is_some_and(|named| named.has(resource)) => {
                    return None;
                }
                Pin::InitContainer(_) => (Cause::InitContainers, "name the init container in a Recommendation".into()),
            };
            Some(((cause, fix), spec.total().or_zero(request) - spec.running_request(resource)))
        });
        let overhead = spec.overhead[resource]
            .map(|amount| ((Cause::Overhead, "only the RuntimeClass can change it".into()), amount));
        of_containers.chain(pinned).chain(overhead).collect()
    }
}

fn without_workload(namespace: &NamespaceIndex, pod: &RunningPod, likely_key: Option<&str>) -> Uncovered {
    let controller = pod.controller.as_ref().map(|owner| namespace.owners.root(owner));
    let has_label = namespace.group_labelled(|key| pod.labels.get(key).map(String::as_str)).is_some();
    if has_label && namespace.is_full(&WorkloadRef::group("")) {
        let fix = "the namespace has too many groups; set snug.dev/group-by to a label with fewer values";
        return (Cause::NoLastingOwner, fix.into());
    }
    match (controller, likely_key) {
        (Some(owner), _) if has_label && owner.reference.kind == WorkloadKind::Job => (
            Cause::NoLastingOwner,
            "a Job with settings of its own stays out of its group; move them to the group's Sizing".into(),
        ),
        (Some(owner), _) if !may_be_a_run(pod.controller.as_ref()) => (
            Cause::UnknownOwner,
            format!("name {} in an AutoscalingPolicy, and in the chart's otherKinds", owner.reference.kind),
        ),
        (_, Some(key)) if pod.labels.contains_key(key) => {
            let keys = [namespace.group_keys(), &[key.to_owned()]].concat().join(",");
            (Cause::NoLastingOwner, format!("annotate the namespace with snug.dev/group-by={keys}"))
        }
        _ => (Cause::NoLastingOwner, "give them a label, and name it in the namespace's snug.dev/group-by".into()),
    }
}

/// Picks the label that most of these Pods have. One whose value is new for each run is of no use for a group.
fn likely_group_key<'a>(pods: impl Iterator<Item = &'a RunningPod>) -> Option<&'a str> {
    let mut counts = BTreeMap::<&str, usize>::new();
    for pod in pods {
        let lasts = |value: &str| !value.contains(|c: char| c.is_ascii_digit()) && !value.is_empty();
        let keys = pod.labels.iter().filter(|(key, value)| lasts(value) && !key.ends_with("job-name") && *key != "run");
        keys.for_each(|(key, _)| *counts.entry(key).or_default() += 1);
    }
    counts.into_iter().rev().max_by_key(|&(_, count)| count).map(|(key, _)| key)
}
