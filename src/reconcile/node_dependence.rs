//! Which workloads a node that comes, goes or changes can matter to, beyond those with a Pod on it.

use crate::index::IndexedWorkload;
use crate::model::placement::Node;
use crate::model::reason::Code;
use crate::model::resources::{Amounts, Resource};

/// Whether the workload's size or next step rests on nodes other than its Pods' own. Nodes bound only an increase, and
/// not even that while every Pod has a node that would hold it.
pub fn rests_on_other_nodes(workload: &IndexedWorkload<'_>) -> bool {
    let Some(status) = workload.status() else { return false };
    let reasons = status.reasons.iter().map(|note| &note.reason).chain(status.conditions.iter().map(|one| &one.reason));
    let is_bounded = reasons
        .filter_map(|reason| reason.parse().ok())
        .any(|code| matches!(code, Code::NodeCapacity | Code::ReplacementWouldNotFit));
    let lacks_room = workload.guard().is_some_and(|guard| !guard.no_room.is_empty())
        || workload.last_target().is_some_and(|target| !target.room.is_empty())
        || workload.pods().iter().any(|own| own.pod.unschedulable.is_some());
    let is_raised = status.next_pod.iter().any(|(name, next)| {
        let baseline = status.baseline.get(name).copied().unwrap_or_default();
        Resource::ALL.into_iter().any(|resource| next.requests[resource] > baseline.requests[resource])
    });
    is_bounded || lacks_room || (is_raised && !fits_at_home(workload, status.pod_requests))
}

fn fits_at_home(workload: &IndexedWorkload<'_>, requests: Amounts) -> bool {
    let Ok(constraints) = workload.constraints() else { return false };
    let holds = |node: &Node| {
        let capacity = constraints.capacity(node).or(requests);
        Resource::ALL.into_iter().all(|resource| requests[resource] <= capacity[resource])
    };
    let pods = workload.pods();
    pods.len() >= workload.replicas().max(1) as usize
        && pods.iter().all(|own| {
            let home = own.pod.node.as_ref().and_then(|name| constraints.nodes.get(name));
            home.is_some_and(|node| own.pod.spec.placement.allows(node) && holds(node))
        })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::fixtures::{Cluster, merged, owned_by, recommendation, running, workload};
    use crate::index::{CachedObject, Kind, ObjectKey};

    fn node(name: &str) -> Value {
        json!({"kind": "Node", "metadata": {"name": name}, "status": {"allocatable": {"cpu": "2", "memory": "4Gi"}}})
    }

    #[test]
    fn a_nodes_change_reaches_only_the_workloads_on_it_and_those_that_nodes_bound() {
        let mut cluster = Cluster::with([node("one"), node("two")]);
        for (name, cpu, home) in
            [("cut", "100m", "one"), ("raised", "1", "two"), ("capped", "9", "two"), ("idle", "1", "")]
        {
            cluster.apply(workload("StatefulSet", name, "app 500m/- -/-"));
            cluster.apply(recommendation("StatefulSet", name, &format!("app {cpu}/- -/-")));
            if !home.is_empty() {
                let pod = running(&format!("{name}-0"), owned_by("StatefulSet", name), "app 500m/- -/-");
                cluster.apply(merged(pod, &format!("spec: {{nodeName: {home}}}")));
            }
            cluster.reconcile(name);
        }
        let resting = cluster.index.workloads().filter(rests_on_other_nodes).map(|one| one.reference().name.clone());
        assert_eq!(resting.collect::<Vec<_>>(), ["capped", "idle"]);

        let requeues = cluster.index.record(&ObjectKey::of_cluster("one"), CachedObject::gone(&Kind::Node));
        let affected = requeues.iter().flat_map(|requeue| cluster.index.affected(requeue));
        assert_eq!(affected.map(|id| id.workload.name).collect::<Vec<_>>(), ["cut"]);
    }
}
