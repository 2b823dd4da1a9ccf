//! What keeps happening to the cluster while the leader is measured.

use std::thread::sleep;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::json;

use crate::Bench;
use crate::kubelets::node_name;
use crate::population::{
    DAEMON_SETS, PLATFORM, REPLICAS, add_daemons, add_pod, create, locate, pod_name, start_pod, with_no_settings,
};
use crate::support::api::{CLUSTER, Scope};
use crate::support::during::during;

const RUN_SECONDS: usize = 30;
const GROUPS: usize = 10;
const SPARE_NODE: &str = "spare";

/// Each second while `measure` runs, a node comes or goes with its DaemonSets' Pods, one grouped Job starts as another
/// ends, and a Deployment's Pod is replaced.
pub fn amid<T>(bench: &Bench, measure: impl FnOnce() -> T) -> T {
    let (began, platform) = (Instant::now(), Scope(PLATFORM.into()));
    // A cluster that is kept may still have the Jobs of an earlier run.
    let batch = Timestamp::now().as_second();
    let run = |second: usize| format!("run-{batch}-{second}");
    let mut second = 0_usize;
    let step = || {
        if CLUSTER.get("Node", SPARE_NODE).is_null() {
            bench.kubelets.add_spare(SPARE_NODE);
            add_daemons(SPARE_NODE);
        } else {
            DAEMON_SETS.iter().for_each(|name| platform.delete("Pod", &format!("{name}-{SPARE_NODE}")));
            CLUSTER.delete("Node", SPARE_NODE);
        }
        let mut job = with_no_settings("Job", &format!("build-{}", second % GROUPS));
        job["metadata"] = json!({"name": run(second)});
        start_pod(&platform, &create(&platform, job), &run(second), &node_name(second % 10));
        if let Some(ended) = second.checked_sub(RUN_SECONDS) {
            ["Pod", "Job"].into_iter().for_each(|kind| platform.delete(kind, &run(ended)));
        }
        let index = second * 53 % bench.workloads;
        locate(index).0.delete("Pod", &pod_name(index, REPLICAS - 1));
        add_pod(index, REPLICAS - 1);
        second += 1;
        sleep(Duration::from_secs(second as u64).saturating_sub(began.elapsed()));
    };
    let measured = during(0, step, measure);
    println!("The cluster churned {second} times in {:.0?}", began.elapsed());
    measured
}
