//! Compares a workload's own objects with its baseline, so that a restore never rests on snug's word alone.

use crate::index::{Index, IndexedWorkload, ObjectKey, OwnPod, originals};
use crate::model::pod::Pod;
use crate::model::resources::describe_changes;
use crate::model::running::RunningPod;
use crate::model::workload::{Workload, WorkloadId, WorkloadKind, WorkloadRef};

/// Names the first thing of the workload that is not back at its owner's values.
pub fn leftover(workload: &IndexedWorkload<'_>) -> Option<String> {
    let of_pods = |own: &OwnPod<'_>| of_pod(own.pod, &originals::as_created(own.pod, workload.object));
    of_template_or_scalers(workload).or_else(|| workload.pods().iter().find_map(of_pods))
}

fn of_template_or_scalers(workload: &IndexedWorkload<'_>) -> Option<String> {
    let of_template = is_patched(workload.object).then(|| "its template is still patched".into());
    let of_scalers = || {
        let moved = workload
            .own_scalers()
            .into_iter()
            .find(|scaler| scaler.record.is_some() || scaler.has_fields_to_release)?;
        Some(format!("the utilization target of {moved} is still the one that snug set"))
    };
    of_template.or_else(of_scalers)
}

/// A patch that its owner has written over leaves only its record, which stays because removing it would start a rollout.
fn is_patched(workload: &Workload) -> bool {
    match originals::record_in(workload) {
        Ok(Some(_)) => *originals::of_template(workload) != workload.template,
        Ok(None) => workload.has_fields_to_release,
        Err(_) => true,
    }
}

/// Lists what snug has changed and keeps no Sizing for, so that nothing brings it back.
pub fn strays(index: &Index) -> Vec<(WorkloadId, String)> {
    let each = index.namespaces().flat_map(|namespace| namespace.pods().map(|pod| (&namespace.name, pod)));
    let strays = each.filter_map(|(namespace, pod)| {
        let (_, owner) = index.pod(&ObjectKey { namespace: namespace.clone(), name: pod.name.clone() })?;
        if owner.is_some_and(|owner| owner.status().is_some()) {
            return None;
        }
        let leftover = of_pod(pod, &originals::steady(pod).with_sizes(&originals::saved_on(pod).containers))?;
        let workload = WorkloadRef { kind: WorkloadKind::named("v1", "Pod"), name: pod.name.clone() };
        Some((
            WorkloadId { namespace: namespace.clone(), workload },
            format!("{leftover}; it has no Sizing, so delete it"),
        ))
    });
    let workloads = index.namespaces().flat_map(|namespace| index.workloads_in(namespace));
    let workloads = workloads.filter(|workload| workload.status().is_none()).filter_map(|workload| {
        let leftover = of_template_or_scalers(&workload)?;
        Some((workload.id(), format!("{leftover}; it has no Sizing, so label its namespace and restore again")))
    });
    workloads.chain(strays).collect()
}

fn of_pod(pod: &RunningPod, baseline: &Pod) -> Option<String> {
    let name = &pod.name;
    let mut tunables = pod.spec.containers.iter().flat_map(|container| &container.launch.tunables);
    if pod.terminating || pod.annotations.is_empty() {
        None
    } else if pod.spec.sizes() != baseline.sizes() {
        Some(format!("Pod {name} still has to go from {}", describe_changes(&pod.spec.sizes(), &baseline.sizes())))
    } else if !pod.spec.heaps().is_empty() {
        Some(format!("Pod {name} still has a JVM heap that snug set"))
    } else if let Some(ceiling) = tunables.find(|tunable| tunable.value() < tunable.own) {
        Some(format!("Pod {name} still has a {} that snug set, until it is replaced", ceiling.kind.name()))
    } else {
        (!pod.starting && !pod.is_confirmed())
            .then(|| format!("the status of Pod {name} does not show the template's size yet"))
    }
}
