//! Measures how soon the leader acts in a busy cluster, and what one change costs.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::json;

use crate::Bench;
use crate::population::{Mode, QUIET, in_parallel, locate, pod_name};
use crate::support::api::Scope;
use crate::support::await_eq;
use crate::support::manifests::recommendation;
use crate::support::proxy::Proxy;

const CHANGES: usize = 20;
const KILLS: usize = 100;
const KILL_INTERVAL: Duration = Duration::from_millis(300);
/// At the limiter's default rate, this many workloads take longer to resize than the kills go on for.
const BACKLOG: usize = 400;
const RESIZE_TIMEOUT: Duration = Duration::from_secs(90);

/// Raises the three replicas of one Deployment, again and again.
pub fn change_one_workload(bench: &Bench, proxy: &Proxy) {
    let scope = Scope(QUIET.into());
    let change = |millicores: f64| {
        bench.kubelets.take_resize(QUIET);
        let began = Instant::now();
        scope.apply(recommendation("Deployment", QUIET, &format!("{{cpu: {millicores:.0}m}}")));
        let sent = await_resize(bench, QUIET).unwrap();
        await_eq(|| scope.reason("Sizing", &format!("deployment-{QUIET}"), "Ready"), "AtTarget");
        sent - began
    };
    change(100.0);
    let began = Instant::now();
    let mut times: Vec<Duration> = (1..=CHANGES).map(|step| change(100.0 * 1.3_f64.powi(step as i32))).collect();
    times.sort();
    let [median, slowest] = [times[CHANGES / 2], times[CHANGES - 1]];
    println!("From a Recommendation to its resize, of {CHANGES}: median {median:.0?}, slowest {slowest:.0?}");
    let mut writes = BTreeMap::<String, f64>::new();
    for call in proxy.calls_since(began).iter().filter(|call| call.is_write && call.path.contains("/quiet/")) {
        *writes.entry(call.resource()).or_default() += 1.0 / CHANGES as f64;
    }
    println!("Writes for one change of 3 replicas: {:.1}, of {writes:.1?}", writes.values().sum::<f64>());
}

/// Gives the limiter a backlog, and then has other workloads' Pods OOM-killed.
pub fn kill_behind_a_backlog(bench: &Bench) {
    let sized: Vec<usize> = (0..bench.workloads).filter(|&index| Mode::for_workload(index) == Mode::Sized).collect();
    let (changed, killed): (Vec<usize>, Vec<usize>) = sized.iter().partition(|&index| index % 10 < 8);
    let spread = |all: &[usize], count: usize, number: usize| all[number * all.len() / count.min(all.len())];
    // A cluster that has grown holds the last size's changes.
    let requests = format!("{{cpu: {}m}}", 1000 + bench.workloads / 10);
    in_parallel(0..BACKLOG.min(changed.len()), |number| {
        let (scope, name) = locate(spread(&changed, BACKLOG, number));
        scope.apply(recommendation("Deployment", &name, &requests));
    });
    let mut times: Vec<Duration> = std::thread::scope(|threads| {
        let kills = (0..KILLS.min(killed.len())).map(|number| {
            sleep(KILL_INTERVAL);
            let index = spread(&killed, KILLS, number);
            threads.spawn(move || kill(bench, index))
        });
        kills.collect::<Vec<_>>().into_iter().filter_map(|kill| kill.join().unwrap()).collect()
    });
    println!("Kills that had no raise: {}", KILLS.min(killed.len()) - times.len());
    times.sort();
    let [median, p99] = [50, 99].map(|rank| times[times.len() * rank / 100]);
    println!("From an OOM kill to its raise, behind a backlog, of {}: p50 {median:.0?}, p99 {p99:.0?}", times.len());
}

fn kill(bench: &Bench, index: usize) -> Option<Duration> {
    let (scope, name) = locate(index);
    let pod = pod_name(index, 0);
    let mut statuses = scope.get("Pod", &pod)["status"]["containerStatuses"].take();
    let now = Timestamp::now();
    let kill = json!({"reason": "OOMKilled", "exitCode": 137, "startedAt": statuses[0]["state"]["running"]["startedAt"], "finishedAt": now});
    let restarted =
        json!({"restartCount": 1, "lastState": {"terminated": kill}, "state": {"running": {"startedAt": now}}});
    json_patch::merge(&mut statuses[0], &restarted);
    bench.kubelets.take_resize(&name);
    scope.patch("Pod", &format!("{pod}/status"), json!({"status": {"containerStatuses": statuses}}));
    let began = Instant::now();
    Some(await_resize(bench, &name)?.saturating_duration_since(began))
}

fn await_resize(bench: &Bench, workload: &str) -> Option<Instant> {
    let began = Instant::now();
    let polls = std::iter::repeat_with(|| sleep(Duration::from_millis(50)));
    polls.take_while(|()| began.elapsed() < RESIZE_TIMEOUT).find_map(|()| bench.kubelets.take_resize(workload))
}
