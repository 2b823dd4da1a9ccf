//! Finds a Pod's workload from its name alone, for Pods that no longer exist.

use std::collections::BTreeSet;

use super::workload::{WorkloadKind, WorkloadRef};

/// Kubernetes truncates a generated name's prefix to this length, and adds five characters.
pub const LONGEST_START: usize = 58;

const NEVER_GENERATED: [char; 9] = ['a', 'e', 'i', 'o', 'u', 'y', '0', '1', '3'];

/// Returns the workload that named the Pod. If several could have, the longest name wins, so that `web` never takes the
/// Pods of `web-api`.
pub fn owner<'a>(pod: &str, workloads: &'a BTreeSet<WorkloadRef>) -> Option<&'a WorkloadRef> {
    use WorkloadKind::*;
    let whole = pod.rmatch_indices('-').find_map(|(at, _)| {
        let name = &pod[..at];
        let rest = &pod[at + 1..];
        let kinds = [StatefulSet, CronJob, Rollout, Deployment, DaemonSet, ReplicaSet, Job, Service].into_iter();
        kinds
            .filter(|kind| is_ending(kind, rest))
            .find_map(|kind| workloads.get(&WorkloadRef { kind, name: name.into() }))
            .or_else(|| {
                let mut of_other_kinds = workloads.iter().rev().take_while(|workload| workload.kind.is_custom());
                of_other_kinds.find(|workload| workload.name == name && is_ending(&workload.kind, rest))
            })
    });
    whole.or_else(|| {
        if pod.len() != LONGEST_START + 5 {
            return None;
        }
        let start = pod.get(..LONGEST_START)?;
        let mut fitting = workloads.iter().filter(|workload| is_truncated_from(start, workload));
        match (fitting.next(), fitting.next()) {
            (Some(only), None) => Some(only),
            _ => None,
        }
    })
}

/// Whether a workload of this kind names its Pods by adding `rest` to its own name.
fn is_ending(kind: &WorkloadKind, rest: &str) -> bool {
    use WorkloadKind::*;
    let is_number = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    // A CronJob names its Jobs by the minutes since 1970.
    let is_time = |part: &str| is_number(part) && part.len() == 8 && part.starts_with(['2', '3']);
    let is_hash = |part: &str| {
        let is_no_word = part.contains(|c: char| c.is_ascii_digit()) || part.chars().all(|c| "bcdf".contains(c));
        (5..=10).contains(&part.len()) && is_no_word && !part.contains(NEVER_GENERATED) && !is_time(part)
    };
    match (kind, &rest.split('-').collect::<Vec<_>>()[..]) {
        // Other controllers name Pods as one of these does. A DeploymentConfig's have a number, as an indexed Job's do.
        (Custom(_), _) => [StatefulSet, Job, Deployment].iter().any(|kind| is_ending(kind, rest)),
        (StatefulSet, [ordinal]) => is_number(ordinal),
        (_, [.., random]) if random.len() != 5 => false,
        (DaemonSet | ReplicaSet | Job, [random]) => !random.contains(NEVER_GENERATED),
        (Job, [index, _]) => is_number(index) && index.len() < 6,
        (Deployment | Rollout, [hash, _]) => is_hash(hash),
        (Service, [revision, "deployment", hash, _]) => is_number(revision) && is_hash(hash),
        (CronJob, [time, _]) => is_time(time),
        (CronJob, [time, index, _]) => is_time(time) && is_number(index),
        _ => false,
    }
}

fn is_truncated_from(start: &str, workload: &WorkloadRef) -> bool {
    let name = format!("{}-", workload.name);
    let is_part_of_a_hash =
        |rest: &str| rest.len() <= 10 && rest.chars().all(|c| c.is_ascii_digit() || "bcdf".contains(c));
    let has_hashes = matches!(workload.kind, WorkloadKind::Deployment | WorkloadKind::Rollout | WorkloadKind::CronJob);
    name.starts_with(start) || (has_hashes && start.strip_prefix(&name).is_some_and(is_part_of_a_hash))
}

#[cfg(test)]
mod tests {
    use super::WorkloadKind::*;
    use super::*;

    #[test]
    fn a_pod_belongs_to_the_one_workload_that_could_have_named_it() {
        let long = "a".repeat(52);
        let named = [
            (Deployment, "web"),
            (Deployment, "web-api"),
            (DaemonSet, "web-node2"),
            (CronJob, "web"),
            (StatefulSet, "db"),
            (Job, "load"),
            (Rollout, "canary"),
            (Service, "hello"),
            (Deployment, &long),
            (WorkloadKind::named("apps.kruise.io/v1alpha1", "CloneSet"), "clones"),
            (WorkloadKind::named("apps.openshift.io/v1", "DeploymentConfig"), "config"),
        ];
        let workloads = named.map(|(kind, name)| WorkloadRef { kind, name: name.into() }).into();
        let cases = [
            ("web-6d4b75cb6d-x2x4z", "deployment/web"),
            ("web-api-6d4b75cb6d-x2x4z", "deployment/web-api"),
            ("web-node2-x2x4z", "daemonset/web-node2"),
            ("web-29012345-x2x4z", "cronjob/web"),
            ("db-12", "statefulset/db"),
            ("canary-6d4b75cb6d-x2x4z", "rollout/canary"),
            ("hello-00002-deployment-6d4b75cb6d-x2x4z", "service/hello"),
            ("load-3-x2x4z", "job/load"),
            (&format!("{long}-6d4b7x2x4z"), &format!("deployment/{long}")),
            ("clones-x2x4z", "cloneset/clones"),
            ("config-12-x2x4z", "deploymentconfig/config"),
            ("config-12-deploy", ""),
            ("web-gone-6d4b75cb6d-x2x4z", ""),
            ("web-a1b2c3d-q7w2z", ""),
            ("web-agent-x2x4z", ""),
            ("db-backup-0", ""),
            ("load-tests", ""),
            ("web", ""),
        ];
        for (pod, expected) in cases {
            assert_eq!(owner(pod, &workloads).map(ToString::to_string).unwrap_or_default(), expected, "{pod}");
        }
    }
}
