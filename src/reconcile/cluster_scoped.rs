//! The writes that belong to no one workload.

use std::collections::HashMap;

use jiff::Timestamp;

use super::conditions::Conditions;
use crate::api::policy::{ManagedWorkload, PolicyStatus};
use crate::api::recommendation::ACCEPTED;
use crate::index::Index;
use crate::model::reason::Code;
use crate::model::time::later_by;

const MAX_LISTED_WORKLOADS: usize = 1000;

#[derive(Debug, PartialEq)]
pub enum ClusterWrite {
    PolicyStatus {
        name: String,
        uid: String,
        resource_version: String,
        status: PolicyStatus,
    },
    /// Sets or clears the time on `cluster-defaults` from which workloads count as new.
    NewWorkloadsSince {
        resource_version: String,
        since: Option<Timestamp>,
    },
}

pub fn writes(index: &Index, now: Timestamp) -> Vec<ClusterWrite> {
    if !index.cluster.stale.is_empty() {
        return Vec::new();
    }
    let mut managed: HashMap<&str, Vec<ManagedWorkload>> = HashMap::new();
    let has_policies = !index.cluster.policies.is_empty();
    for workload in has_policies.then(|| index.workloads()).into_iter().flatten() {
        let Some(policy) = workload.policy() else { continue };
        let namespace = workload.namespace_name().to_owned();
        let name = workload.reference().name.clone();
        managed.entry(&policy.name).or_default().push(ManagedWorkload {
            namespace,
            kind: workload.kind().to_string(),
            name,
        });
    }
    let statuses = index.cluster.policies.iter().filter_map(|policy| {
        let workloads = managed.remove(policy.name.as_str()).unwrap_or_default();
        let outcome = if policy.problems.is_empty() {
            Ok(Code::Valid.because("every field has a usable value"))
        } else {
            Err(Code::InvalidPolicy.because(policy.problems.join(". ")))
        };
        let conditions = Conditions { previous: &policy.status.conditions, generation: policy.generation, now };
        let status = PolicyStatus {
            observed_generation: Some(policy.generation),
            mode: Some(policy.windows.mode(now)),
            managed_workload_count: Some(workloads.len()),
            managed_workloads: Some(workloads.into_iter().take(MAX_LISTED_WORKLOADS).collect()),
            conditions: vec![conditions.make(ACCEPTED, &outcome)],
        };
        let (name, uid) = (policy.name.clone(), policy.uid.clone());
        let resource_version = policy.resource_version.clone();
        (status != policy.status).then_some(ClusterWrite::PolicyStatus { name, uid, resource_version, status })
    });

    // While the ConfigMap has a mistake, the switch may only look as if it were off.
    let config = &index.cluster.config;
    let since = config.new_workloads_since();
    let stamp = (since != config.stamp && config.defaults.errors.is_empty())
        .then(|| ClusterWrite::NewWorkloadsSince { resource_version: config.resource_version.clone(), since });
    statuses.chain(stamp).collect()
}

/// When a policy's mode may next change.
pub fn next_edge(index: &Index, now: Timestamp) -> Option<Timestamp> {
    index.cluster.policies.iter().filter_map(|policy| policy.windows.next_edge(now)).min()
}

pub fn cleans_up(index: &Index) -> bool {
    let config = &index.cluster.config;
    index.cluster.off.is_none()
        && config.settings.enabled
        && config.settings.cleans_preempted_pods
        && config.defaults.errors.is_empty()
}

pub fn is_due_for_clean_up(index: &Index, namespace: &str, preempted: Timestamp, now: Timestamp) -> bool {
    cleans_up(index)
        && index.namespace(namespace).is_some_and(|namespace| namespace.is_enabled())
        && later_by(preempted, index.cluster.config.settings.preempted_pod_ttl) <= now
}
