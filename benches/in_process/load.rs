//! What happens to the cluster while it is measured.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::api_server::{ApiServer, key};
use crate::model::quantity::Quantity;
use crate::model::resources::Amounts;
use crate::population::{CI, DAEMON_SETS, Population, add_daemons, add_node, add_pod, pod_key, recommend, template};
use crate::traces::SLOT_SECONDS;

const SECOND: Duration = Duration::from_secs(1);
const RUN_SECONDS: usize = 30;
const GROUPS: usize = 10;
const RELIEF_TIMEOUT: Duration = Duration::from_secs(30);

/// Each second, a node comes or goes with its DaemonSets' Pods, and one grouped Job starts as another ends.
pub async fn churn(server: &ApiServer, population: &Population) {
    for second in 0_usize.. {
        let node = population.nodes + second / 2;
        if second % 2 == 0 {
            add_node(server, node);
            add_daemons(server, node);
        } else {
            (0..DAEMON_SETS).for_each(|index| server.delete("Pod", &pod_key(index, node)));
            server.delete("Node", &key("", &format!("node-{node}")));
        }
        let run = |second: usize| key(CI, &format!("run-{second}"));
        let job = json!({"spec": {"template": template(&format!("build-{}", second % GROUPS))}});
        add_pod(server, &run(second), &server.merge("Job", &run(second), &job), second % population.nodes);
        if let Some(ended) = second.checked_sub(RUN_SECONDS) {
            ["Pod", "Job"].into_iter().for_each(|kind| server.delete(kind, &run(ended)));
        }
        sleep(SECOND).await;
    }
}

/// Moves each workload on by a slot every five minutes, each at its own second.
pub async fn follow_traces(server: &ApiServer, population: &Population) {
    let period = SLOT_SECONDS as usize;
    for second in period.. {
        for index in (second % period..population.workloads).step_by(period) {
            let [before, now] = [1, 0].map(|ago| population.recommendations.get(index, second / period - ago));
            if before != now {
                recommend(server, index, now);
            }
        }
        sleep(SECOND).await;
    }
}

/// The CPU that a workload is raised to, in millicores, which is above what nearly any has.
fn raise_of(index: usize) -> u128 {
    1000 * (1 + index as u128 % 3)
}

pub fn raise_all(server: &ApiServer, population: &Population) {
    for index in DAEMON_SETS..population.workloads {
        let cpu = Some(Quantity::milli(raise_of(index)));
        recommend(server, index, Amounts { cpu, ..population.recommendations.get(index, 0) });
    }
}

pub fn raises_made(server: &ApiServer, population: &Population) -> BTreeMap<u128, usize> {
    let mut counts = BTreeMap::new();
    for index in DAEMON_SETS..population.workloads {
        let indexed = server.store.index();
        let (pod, _) = indexed.pod(&pod_key(index, 0)).unwrap();
        let is_raised = pod.spec.containers[0].resources.requests.cpu == Some(Quantity::milli(raise_of(index)));
        *counts.entry(raise_of(index)).or_default() += usize::from(is_raised);
    }
    counts
}

/// Has Pods OOM-killed all over the cluster, and returns how long each waited for its resize.
pub async fn kill_pods(server: &ApiServer, population: &Population, count: usize, interval: Duration) -> Vec<Duration> {
    let began = Instant::now();
    let kill = async |number: usize| {
        // A kill counts from when it was due, even if the thread was too busy to deliver it.
        let due = began + interval * number as u32;
        tokio::time::sleep_until(due).await;
        let index = DAEMON_SETS + number * (population.workloads - DAEMON_SETS) / count;
        let pod = pod_key(index, 1);
        let now = server.time();
        server.edit("Pod", &pod, |pod| {
            let kill = json!({"reason": "OOMKilled", "exitCode": 137, "startedAt": pod["status"]["startTime"], "finishedAt": now});
            let restarted = json!({"restartCount": 1, "lastState": {"terminated": kill}, "state": {"running": {"startedAt": now}}});
            json_patch::merge(&mut pod["status"]["containerStatuses"][0], &restarted);
        });
        loop {
            if let Some(sent) = server.resized.borrow().get(&pod).filter(|sent| **sent > due) {
                return *sent - due;
            }
            if due.elapsed() > RELIEF_TIMEOUT {
                let sizing = server.get("Sizing", &key(&pod.namespace, &format!("deployment-web-{index}")));
                println!("{} has had no raise: {}", pod.name, json!([sizing, server.get("Pod", &pod)]));
                return RELIEF_TIMEOUT;
            }
            sleep(Duration::from_millis(50)).await;
        }
    };
    futures::future::join_all((0..count).map(kill)).await
}
