//! Keeps a workload from being reconciled on Pods that do not show snug's own last write yet. Such a reconcile would send
//! the same step again, only to have it refused as a conflict.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use crate::index::{Index, ObjectKey};
use crate::model::running::PodVersion;
use crate::model::time::later_by;
use crate::model::workload::WorkloadId;

/// How long the watch may take to bring a write back.
pub const WATCH_TIMEOUT: SignedDuration = SignedDuration::from_secs(2);

/// Each workload's last write to a Pod, and its deadline. Pods come in one watch, in order, so the last stands for all.
#[derive(Default)]
pub struct UnseenWrites(HashMap<WorkloadId, (PodVersion, Timestamp)>);

impl UnseenWrites {
    pub fn note(&mut self, id: &WorkloadId, written: PodVersion, now: Timestamp) {
        self.0.insert(id.clone(), (written, later_by(now, WATCH_TIMEOUT)));
    }

    /// Returns until when the workload waits, unless the write arrives sooner and requeues it.
    pub fn wait(&mut self, index: &Index, id: &WorkloadId, now: Timestamp) -> Option<Timestamp> {
        let (written, deadline) = self.0.remove(id)?;
        let (pod, _) = index.pod(&ObjectKey { namespace: id.namespace.clone(), name: written.name.clone() })?;
        if deadline <= now || is_at_least(&pod.resource_version, &written.resource_version) {
            return None;
        }
        self.0.insert(id.clone(), (written, deadline));
        Some(deadline)
    }
}

/// Compares two resourceVersions of one kind, which are numbers that only rise.
pub fn is_at_least(version: &str, least: &str) -> bool {
    (version.len(), version) >= (least.len(), least)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{Cluster, NOW, deployment_id, later, merged, owned_by, running};

    #[test]
    fn a_workload_waits_until_its_pod_shows_the_write_or_is_gone_or_the_watch_is_overdue() {
        for (name, version, after, waits) in [
            ("web-0", "99", "1s", true),
            ("web-0", "100", "1s", false),
            ("web-0", "101", "1s", false),
            ("web-0", "99", "2s", false),
            ("another", "99", "1s", false),
        ] {
            let pod = running(name, owned_by("Deployment", "web"), "app 1/- -/-");
            let index = Cluster::with([merged(pod, &format!("metadata: {{resourceVersion: '{version}'}}"))]).index;
            let (mut unseen, id) = (UnseenWrites::default(), deployment_id("web"));
            unseen.note(&id, PodVersion { name: "web-0".into(), resource_version: "100".into() }, NOW);
            let asked_twice = [(); 2].map(|()| unseen.wait(&index, &id, later(after)));
            assert_eq!(asked_twice, [waits.then(|| later("2s")); 2], "{name} {version} {after}");
        }
    }
}
