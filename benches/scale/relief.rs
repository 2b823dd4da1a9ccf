//! Measures how soon an OOM kill is answered behind a backlog, and where that time goes.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::json;

use crate::Bench;
use crate::population::{Mode, in_parallel, locate, pod_name};
use crate::reaction::await_resize;
use crate::support::manifests::recommendation;
use crate::support::proxy::{Call, Proxy};

const KILLS: usize = 100;
const KILL_INTERVAL: Duration = Duration::from_millis(300);
/// At the limiter's default rate, this many workloads take longer to resize than the kills go on for.
const BACKLOG: usize = 400;

struct Kill {
    workload: usize,
    at: Instant,
}

/// Gives the limiter a backlog, and then has other workloads' Pods OOM-killed.
pub fn kill_behind_a_backlog(bench: &Bench, proxy: &Proxy) {
    let sized = (0..bench.workloads).filter(|&index| Mode::for_workload(index) == Mode::Sized);
    let (changed, killed): (Vec<usize>, Vec<usize>) = sized.partition(|&index| index % 10 < 8);
    // A workload that an earlier run killed is at its template's size already, and would need less relief.
    let killed: Vec<usize> = killed.into_iter().filter(|&workload| !was_killed(workload)).collect();
    let spread = |all: &[usize], count: usize, number: usize| all[number * all.len() / count.min(all.len())];
    in_parallel(0..BACKLOG.min(changed.len()), |number| raise(spread(&changed, BACKLOG, number)));
    let began = Instant::now();
    let kills: Vec<Kill> = std::thread::scope(|threads| {
        let kills = (0..KILLS.min(killed.len())).map(|number| {
            sleep(KILL_INTERVAL);
            let workload = spread(&killed, KILLS, number);
            threads.spawn(move || kill(bench, workload))
        });
        kills.collect::<Vec<_>>().into_iter().map(|kill| kill.join().unwrap()).collect()
    });
    let seconds = began.elapsed().as_secs_f64();
    let writes: Vec<Call> = proxy.calls_since(began).into_iter().filter(|call| call.is_write).collect();

    println!("\n| Behind a backlog | Count | p50 | p99 |\n|---|--:|--:|--:|");
    let after_each_kill = |path: fn(usize) -> String| {
        let first = |kill: &Kill| {
            let path = path(kill.workload);
            let calls = writes.iter().filter(|call| call.has_succeeded && call.path.ends_with(&path));
            calls.filter_map(|call| call.at.checked_duration_since(kill.at)).min()
        };
        kills.iter().filter_map(first).collect()
    };
    let sizing = |workload| format!("/deployment-{}/status", locate(workload).1);
    print_row("From an OOM kill to the next write of its Sizing", after_each_kill(sizing));
    print_row(
        "To the raise of the killed Pod",
        after_each_kill(|workload| format!("/{}/resize", pod_name(workload, 0))),
    );
    print_row("One write, in the API server", writes.iter().map(|call| call.took).collect());
    let mut rates = BTreeMap::<String, f64>::new();
    for call in &writes {
        *rates.entry(call.resource() + if call.has_succeeded { "" } else { ", failed" }).or_default() += 1.0 / seconds;
    }
    println!("\nWrites a second: {:.0}, of {rates:.1?}", rates.values().sum::<f64>());
}

fn print_row(name: &str, mut times: Vec<Duration>) {
    times.sort();
    let [median, p99] = [50, 99].map(|rank| times[times.len() * rank / 100]);
    println!("| {name} | {} | {median:.2?} | {p99:.2?} |", times.len());
}

/// Gives a workload more CPU, even in a cluster that is kept and holds the raises of earlier runs.
fn raise(workload: usize) {
    let (scope, name) = locate(workload);
    let earlier_runs = scope.get("Recommendation", &name)["metadata"]["generation"].as_u64().unwrap_or(0);
    scope.apply(recommendation("Deployment", &name, &format!("{{cpu: {}m}}", 1500 + 500 * earlier_runs)));
}

fn was_killed(workload: usize) -> bool {
    let (scope, name) = locate(workload);
    scope.get("Sizing", &format!("deployment-{name}"))["status"]["reliability"]["oomKills"].as_u64() > Some(0)
}

/// Kills a workload's first Pod, and waits for the workload to be resized.
fn kill(bench: &Bench, workload: usize) -> Kill {
    let (scope, name) = locate(workload);
    let pod = pod_name(workload, 0);
    let mut statuses = scope.get("Pod", &pod)["status"]["containerStatuses"].take();
    let now = Timestamp::now();
    let kill = json!({"reason": "OOMKilled", "exitCode": 137, "startedAt": statuses[0]["state"]["running"]["startedAt"], "finishedAt": now});
    let restarted =
        json!({"restartCount": 1, "lastState": {"terminated": kill}, "state": {"running": {"startedAt": now}}});
    json_patch::merge(&mut statuses[0], &restarted);
    bench.kubelets.take_resize(&name);
    // The clock starts before the kill is written, since snug can see it sooner than this call returns.
    let at = Instant::now();
    scope.patch("Pod", &format!("{pod}/status"), json!({"status": {"containerStatuses": statuses}}));
    await_resize(bench, &name);
    Kill { workload, at }
}
