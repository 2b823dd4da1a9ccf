//! Decides what to do with a Pod that is being created: finds its workload, and sizes it to the target in force.

use std::borrow::Cow;

use jiff::{SignedDuration, Timestamp};

use super::boost::BoostRequest;
use super::{guard, target};
use crate::api::keys::PROBE;
use crate::api::pod_records::{Boost, Originals, PodLevelRequests, PodRecord};
use crate::api::target::{Budget, Target};
use crate::formats::knative;
use crate::formats::kubernetes::Metadata;
use crate::index::{
    AdmissionEntry, Index, IndexedWorkload, NamespaceIndex, Owner, Role, WorkloadEntry, originals, permission,
};
use crate::model::constraints::Constraints;
use crate::model::limit_range::with_defaults;
use crate::model::pod::{Pod, Role as PodRole};
use crate::model::reason::{Code, Reason};
use crate::model::resources::Amounts;
use crate::model::time::{earliest, later_by};
use crate::model::workload::{OwnerRef, WorkloadKind, WorkloadRef};
use crate::sizing::{self, quota};

/// The API server's limit on all of an object's annotations together.
const MAX_ANNOTATION_BYTES: usize = 256 << 10;

/// How long Pods are still sized while a watch fails. That outlasts a restart of the API server.
const STALE_TIMEOUT: SignedDuration = SignedDuration::from_secs(30);

pub struct Arrival<'a> {
    pub namespace: &'a str,
    pub metadata: &'a Metadata<'a>,
    pub pod: &'a Pod,
}

/// Annotations to set or remove.
pub type Records = Vec<(&'static str, Option<String>)>;

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Unchanged(Vec<Reason>),
    Change {
        /// The Pod that arrived, with the resources, heaps and ceilings that it is to be written with.
        pod: Box<Pod>,
        records: Records,
        reasons: Vec<Reason>,
    },
    /// The applier is asking whether the webhook works.
    Probe,
    /// The Pod's owner is not in the index. Ask again once it has been fetched, or a watch has brought it.
    OwnerUnknown(OwnerRef),
}

pub fn admit(index: &Index, arrival: &Arrival<'_>, fetched: Option<&Owner>, now: Timestamp) -> Verdict {
    let unchanged = |code: Code, message: &str| Verdict::Unchanged(vec![code.because(message)]);
    if arrival.namespace == index.cluster.own_namespace && arrival.metadata.labels.get(PROBE).is_some() {
        return Verdict::Probe;
    }
    let Some(namespace) = index.namespace(arrival.namespace).filter(|namespace| namespace.is_enabled()) else {
        return unchanged(
            Code::NamespaceNotEnabled,
            "the namespace has not opted in with the label snug.dev/enabled=true, or is one that snug never touches",
        );
    };
    let mut stale = index.cluster.stale.iter().filter(|(kind, _)| Role::Webhook.watches(kind));
    if let Some((kind, _)) = stale.find(|(_, since)| later_by(**since, STALE_TIMEOUT) <= now) {
        return unchanged(
            Code::NotSynced,
            &format!("snug's watch of {}s keeps failing, so the Pod keeps its template's size", kind.name()),
        );
    }
    let controller = arrival.metadata.controller();
    if let Some(verdict) = admit_run(index, namespace, arrival, controller.as_ref(), now) {
        return verdict;
    }
    let Some(controller) = controller else {
        return unchanged(Code::NoWorkload, "no workload controls the Pod");
    };
    let root = namespace.owners.root(if let Some(Owner::IntermediateOwner(intermediate)) = fetched {
        &intermediate.parent
    } else {
        &controller
    });
    let by_name = || match root.reference.kind {
        _ if *root == controller => parent_by_name(namespace, &controller.reference, arrival.metadata, now),
        WorkloadKind::Deployment => service_by_name(namespace, &root.reference.name, arrival.metadata),
        _ => None,
    };
    let owner = namespace.owners.identified(root).or(fetched.and_then(Owner::entry)).or_else(by_name);
    let kind = &root.reference.kind;
    let may_come = fetched.is_none() && (!kind.is_custom() || matches!(index.cluster.access.get(kind), Some(Ok(()))));
    match owner.map(|entry| IndexedWorkload::new(&index.cluster, namespace, entry)) {
        Some(workload) if workload.for_admission().is_named() => {
            let node = arrival.pod.placement.pinned_node();
            let class = node.and_then(|node| namespace.class_on(&index.cluster, workload.reference(), node));
            let class = class.and_then(|class| namespace.owners.named(&class));
            let workload = class.map_or(workload, |class| IndexedWorkload::new(&index.cluster, namespace, class));
            admit_for(&workload.for_admission(), arrival, now).unwrap_or_else(|reason| Verdict::Unchanged(vec![reason]))
        }
        None if may_come => Verdict::OwnerUnknown(if kind.is_built_in() { &controller } else { root }.clone()),
        _ => unchanged(Code::NoWorkload, "the Pod's controller belongs to no known workload"),
    }
}

/// Sizes a Pod that belongs to a group. Its labels say so, and its Job need not have reached the index.
fn admit_run(
    index: &Index,
    namespace: &NamespaceIndex,
    arrival: &Arrival<'_>,
    controller: Option<&OwnerRef>,
    now: Timestamp,
) -> Option<Verdict> {
    let group = namespace.group_of(controller, |key| arrival.metadata.labels.get(key))?;
    if controller.is_some_and(|owner| parent_by_name(namespace, &owner.reference, arrival.metadata, now).is_some()) {
        return None;
    }
    let Some(entry) = namespace.owners.named(&group) else {
        return Some(Verdict::Unchanged(vec![
            Code::NoRecommendation.because(format!("{group} has had no run yet, so snug has no size for its Pods")),
        ]));
    };
    let mut pod = arrival.pod.clone();
    pod.take_lasting_names(&[&arrival.metadata.name.0, controller.map_or("", |owner| &owner.reference.name)]);
    let workload = IndexedWorkload::new(&index.cluster, namespace, entry).for_admission();
    let verdict = admit_for(&workload, &Arrival { pod: &pod, ..*arrival }, now);
    Some(verdict.unwrap_or_else(|reason| Verdict::Unchanged(vec![reason])))
}

/// Tells a workload from the name of its ReplicaSet or Job, whose first Pods can outrun the watch. The Pod's labels
/// must confirm it.
fn parent_by_name<'a>(
    namespace: &'a NamespaceIndex,
    controller: &WorkloadRef,
    pod: &Metadata<'_>,
    now: Timestamp,
) -> Option<&'a WorkloadEntry> {
    let (name, suffix) = controller.name.rsplit_once('-')?;
    let is_scheduled = || {
        let scheduled = Timestamp::from_second(suffix.parse::<i64>().ok()?.checked_mul(60)?).ok()?;
        Some(now.duration_since(scheduled).abs() < SignedDuration::from_hours(1))
    };
    let kind = match controller.kind {
        WorkloadKind::Job if is_scheduled()? => WorkloadKind::CronJob,
        WorkloadKind::ReplicaSet if pod.labels.get("rollouts-pod-template-hash") == Some(suffix) => {
            WorkloadKind::Rollout
        }
        WorkloadKind::ReplicaSet if pod.labels.get("pod-template-hash") == Some(suffix) => WorkloadKind::Deployment,
        _ => return None,
    };
    let parent = namespace.owners.named(&WorkloadRef { kind, name: name.into() });
    let parent = parent.filter(|parent| parent.workload.selector.matches(|key| pod.labels.get(key)));
    parent.or_else(|| service_by_name(namespace, name, pod))
}

/// Tells a Knative Service from the Pod's labels. A Revision that is new or was scaled to zero has no Deployment in the
/// index, and a lookup would hold up the request that is waiting for its cold start.
fn service_by_name<'a>(
    namespace: &'a NamespaceIndex,
    deployment: &str,
    pod: &Metadata<'_>,
) -> Option<&'a WorkloadEntry> {
    if deployment.ends_with("-deployment") { namespace.owners.identified(&knative::service_of(pod)?) } else { None }
}

/// Works out all that depends on the workload's settings and not on the Pod, and when time alone may change that.
fn compile(workload: &IndexedWorkload<'_>, now: Timestamp) -> (AdmissionEntry, Option<Timestamp>) {
    let resolved = workload.resolve(now);
    let approval = workload.last_target().is_none().then(|| target::approve(workload, &resolved, &[], now));
    let until = earliest(resolved.recheck, approval.as_ref().and_then(|approval| approval.recheck));
    let entry = AdmissionEntry {
        suspension: permission::suspension(workload, &resolved.settings).or_else(|| workload.unreadable_sizing()),
        no_target: approval.and_then(|approval| approval.outcome.err()),
        boost: BoostRequest::settings(workload, &resolved).map(|settings| settings.map(|one| one.clone().into())),
    };
    (entry, until)
}

fn target_for<'a>(workload: &IndexedWorkload<'a>, now: Timestamp) -> Result<Cow<'a, Target>, Reason> {
    let target = match workload.last_target() {
        // The Pods of a scale-up come before the applier's next reconcile, and a budget for fewer would starve them.
        Some(target) if is_outgrown(workload, target.budget.as_ref()) => {
            let budget = quota::allot(workload, &workload.representative_pod(), target, target.budget.as_ref());
            Cow::Owned(Target { budget, ..target.clone() })
        }
        Some(target) => Cow::Borrowed(target),
        // A new workload's first Pods, and a Job's only one, come before its first Sizing.
        None => {
            let resolved = workload.resolve(now);
            let approval = target::approve(workload, &resolved, &[], now);
            approval.outcome?;
            Cow::Owned(
                guard::evaluate(workload, &resolved, approval.target.as_ref(), false, now).target.unwrap_or_default(),
            )
        }
    };
    if target.in_template && !target.bridging {
        return Err(Code::TemplatePatched.because(
            "under apply.method PatchImmediateRollout, snug sizes the template and leaves new Pods as they are",
        ));
    }
    Ok(target)
}

/// Whether the workload now needs more Pods than its quota was shared out for.
fn is_outgrown(workload: &IndexedWorkload<'_>, budget: Option<&Budget>) -> bool {
    // How many Pods each node class has, only the Pods can say.
    budget.is_some_and(|budget| budget.pods < workload.peak_pods() && !workload.is_split_by_class())
}

/// Sizes and boosts a Pod whose workload is known.
fn admit_for(workload: &IndexedWorkload<'_>, arrival: &Arrival<'_>, now: Timestamp) -> Result<Verdict, Reason> {
    let entry = workload.admission_entry(now, || compile(workload, now));
    if let Some(reason) = &entry.suspension {
        return Err(reason.clone());
    }
    let constraints = workload.constraints()?;

    // A sidecar that was injected a moment ago has not been given its defaults yet.
    let arrived = with_defaults(arrival.pod, &constraints.limit_ranges);
    let earlier_boost = record_in::<Boost>(arrival);
    let unboosted = earlier_boost.as_ref().map(|boost| originals::unboosted(&arrived, Some(boost)));
    let unboosted = unboosted.as_ref().unwrap_or(&arrived);
    let (steady, originals, mut reasons) = match entry.no_target.clone().map_or_else(|| target_for(workload, now), Err)
    {
        Ok(target) => to_target(unboosted, record_in(arrival), &target, &constraints),
        Err(reason) => (None, None, vec![reason]),
    };
    let steady = steady.as_ref().unwrap_or(unboosted);

    let boost = entry.boost.as_ref().and_then(|settings| {
        let request = settings.as_ref().map_err(Reason::clone);
        let request = request.and_then(|settings| BoostRequest::with_settings(workload, settings, steady, now));
        let boost = request.and_then(|request| to_boost(workload, request, &constraints, &mut reasons));
        boost.map_err(|reason| reasons.push(reason)).ok()
    });
    let (pod, boost) = boost.as_ref().map_or((steady, None), |(pod, record)| (pod, Some(record)));
    let mut records: Vec<_> = originals.map(|record| (Originals::KEY, Some(record.encode()))).into_iter().collect();
    if boost != earlier_boost.as_ref() {
        records.push((Boost::KEY, boost.map(Boost::encode)));
    }
    if records.is_empty() && *pod == arrived {
        return Ok(Verdict::Unchanged(reasons));
    }

    let others = arrival.metadata.all_annotations().filter(|(key, _)| records.iter().all(|(ours, _)| ours != key));
    let all = others.chain(records.iter().filter_map(|(key, value)| Some((*key, value.as_deref()?))));
    if all.map(|(key, value)| key.len() + value.len()).sum::<usize>() > MAX_ANNOTATION_BYTES {
        return Err(
            Code::AnnotationsFull.because("the Pod's annotations leave no room to record its original resources")
        );
    }
    let mut written = pod.with_sizes(&sizing::to_write(arrival.pod, &arrived, pod));
    // A pod-level request that is not in the spec yet is the API server's to work out.
    written.pod_level.requests =
        Amounts::from_fn(|resource| arrival.pod.pod_level.requests[resource].and(pod.pod_level.requests[resource]));
    Ok(Verdict::Change { pod: written.into(), records, reasons })
}

fn record_in<R: PodRecord>(arrival: &Arrival<'_>) -> Option<R> {
    R::decode(arrival.metadata.annotation(R::KEY)?).ok()
}

/// Returns the Pod at its target, and its record of originals if that has to be written.
fn to_target(
    arrived: &Pod,
    earlier: Option<Originals>,
    target: &Target,
    constraints: &Constraints<'_>,
) -> (Option<Pod>, Option<Originals>, Vec<Reason>) {
    let size = |original: &Pod| sizing::size(original, target, constraints, None);
    let rewound = earlier.as_ref().map(|record| originals::of_arriving(arrived, record));
    let from_record = rewound
        .as_ref()
        .map(|original| (original, size(original)))
        .filter(|(_, sized)| sized.pod.as_ref().is_none_or(|pod| sizing::is_no_worse(arrived, pod, constraints)));
    let (original, sizing::SizedPod { pod, reasons, .. }) = from_record.unwrap_or_else(|| (arrived, size(arrived)));
    let record = pod.as_ref().filter(|&sized| earlier.is_some() || sized != arrived);
    let record = record.map(|sized| record_of(original, sized, target));
    (pod, record.filter(|record| Some(record) != earlier.as_ref()), reasons)
}

fn record_of(original: &Pod, sized: &Pod, target: &Target) -> Originals {
    let pairs = original.containers.iter().zip(&sized.containers);
    let recorded = pairs.filter(|(before, after)| before.role != PodRole::Init || before.resources != after.resources);
    let [before, after] = [original, sized].map(|pod| pod.pod_level.requests);
    Originals {
        containers: recorded.clone().map(|(before, _)| (before.name.clone(), before.resources)).collect(),
        applied: recorded.map(|(_, after)| (after.name.clone(), after.resources)).collect(),
        pod_level: (before != after).then_some(PodLevelRequests { original: before, applied: after }),
        target: Some(target.id.clone()),
        ..Originals::default()
    }
}

fn to_boost(
    workload: &IndexedWorkload<'_>,
    mut request: BoostRequest<'_>,
    constraints: &Constraints<'_>,
    reasons: &mut Vec<Reason>,
) -> Result<(Pod, Boost), Reason> {
    let stored = workload.boost_budget().filter(|&budget| !is_outgrown(workload, Some(budget)));
    let boosted = request.grant(stored.cloned().or_else(|| request.budget()), constraints, None)?;
    reasons.append(&mut request.reasons);
    let record = request.record(&boosted);
    Ok((boosted, record))
}

#[cfg(test)]
mod tests;
