//! Measures a single process that has all three roles.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::Bench;
use crate::empty::EmptyServer;
use crate::load::Load;
use crate::measure::{cpu_time, peak_memory, resident_mebibytes, time_lists};
use crate::population::{REPLICAS, add_pod, locate, pod_name};
use crate::recommender::{use_restless_policy, use_steady_policy};
use crate::support::api::Scope;
use crate::support::during::during;
use crate::support::manifests::recommendation;
use crate::support::process::Snug;
use crate::support::proxy::Proxy;
use crate::support::{await_eq, await_true};

const IDLE_PERIOD: Duration = Duration::from_secs(90);
const CHANGES: usize = 200;
const CHURN_MINUTES: u32 = 20;

pub fn measure(bench: &Bench) {
    let listing = time_lists(&["Pod"]);
    let began = Instant::now();
    let direct = bench.start(&[]);
    println!("Ready after {:.1?}; its lists alone take {listing:.1?}", began.elapsed());
    drop(direct);

    let proxy = Proxy::start();
    let snug = bench.start(&[&proxy.flag()]);
    bench.await_state(&snug, "sized");
    measure_idle(&snug, &proxy);
    change_recommendations(bench);
    admit_while_busy(bench, &snug, &proxy);
    println!("{}", peak_memory(snug.child.id()));
}

fn measure_idle(snug: &Snug, proxy: &Proxy) {
    let began = Instant::now();
    let cpu = cpu_time(snug.child.id());
    sleep(IDLE_PERIOD);
    let mut writes = BTreeMap::<String, usize>::new();
    for call in proxy.calls_since(began).iter().filter(|call| call.is_write) {
        *writes.entry(call.resource()).or_default() += 1;
    }
    let millicores = (cpu_time(snug.child.id()) - cpu).as_millis() / u128::from(IDLE_PERIOD.as_secs());
    println!("At rest for {IDLE_PERIOD:?}: {millicores}m of CPU, and these writes: {writes:?}");
}

/// Changes Recommendations one at a time, slowly enough that the resize limiter delays none.
fn change_recommendations(bench: &Bench) {
    let workloads = || (0..CHANGES).map(|change| locate(change * bench.workloads / CHANGES));
    let time = |(scope, name): (Scope, String)| {
        // A kept cluster may hold the last run's size.
        let last = scope.get("Recommendation", &name)["spec"]["containers"][0]["requests"]["cpu"].clone();
        let requests = if last == "2000m" { "{cpu: 5000m, memory: 1Gi}" } else { "{cpu: 2000m, memory: 1Gi}" };
        bench.kubelets.take_resize(&name);
        let began = Instant::now();
        let mut sent = None;
        scope.apply(recommendation("Deployment", &name, requests));
        await_true(|| {
            sent = bench.kubelets.take_resize(&name);
            sent.is_some()
        });
        await_eq(|| scope.reason("Sizing", &format!("deployment-{name}"), "Ready"), "AtTarget");
        sleep(Duration::from_millis(200).saturating_sub(began.elapsed()));
        sent.unwrap() - began
    };
    let mut times: Vec<Duration> = workloads().map(time).collect();
    times.sort();
    let [median, p99] = [50, 99].map(|rank| times[CHANGES * rank / 100].as_millis());
    println!("From a Recommendation to its resize, of {CHANGES}: p50 {median} ms, p99 {p99} ms");
}

/// The empty handler takes the same load at the same time, to show what the busy machine alone costs.
fn admit_while_busy(bench: &Bench, snug: &Snug, proxy: &Proxy) {
    let load = &Load::new(bench);
    let empty = EmptyServer::start(bench.certs.path());
    let servers = [(empty.child.id(), empty.port), (snug.child.id(), snug.https)];
    let report = |name: &str| {
        let run = |(pid, port)| move || load.run(pid, port, Some(500), Duration::from_secs(15));
        let samples =
            std::thread::scope(|threads| servers.map(|server| threads.spawn(run(server))).map(|run| run.join()));
        let [empty, snug] = samples.map(|sample| sample.unwrap());
        let [p99, slowest] = [
            [empty.p99_micros, snug.p99_micros].map(|micros| micros / 1e3),
            [empty.slowest, snug.slowest].map(|time| time.as_secs_f64() * 1e3),
        ];
        println!("| {name} | {:.1} | {:.1} | {:.0} | {:.0} |", p99[0], p99[1], slowest[0], slowest[1]);
    };
    println!("\n| Admission, ms | p99, empty | p99, snug | Slowest, empty | Slowest, snug |\n|---|--:|--:|--:|--:|");
    report("At rest");
    use_restless_policy();
    report("During recommender passes");
    use_steady_policy();
    let expired = Instant::now();
    proxy.faults.expiry.notify_waiters();
    report("During a relist of everything");
    for kind in ["pods", "replicasets", "sizings"] {
        await_true(|| proxy.calls_since(expired).iter().any(|call| call.is_watch && call.resource() == kind));
    }
    println!();
}

/// Replaces Pods one after another, all over the cluster. That takes too long to do at both sizes.
pub fn measure_churn(bench: &Bench) {
    if !bench.is_full() {
        return println!("Left for the full size.");
    }
    let snug = bench.start(&[]);
    let replaced = AtomicUsize::new(0);
    bench.await_state(&snug, "sized");
    let replace = || {
        let number = replaced.fetch_add(1, Relaxed);
        let index = number * 53 % bench.workloads;
        let replica = number / bench.workloads % REPLICAS;
        locate(index).0.delete("Pod", &pod_name(index, replica));
        add_pod(index, replica);
    };
    let pid = snug.child.id();
    let minute = Duration::from_secs(60);
    let cpu = cpu_time(pid);
    let resident: Vec<u64> = during(50, replace, || {
        (0..CHURN_MINUTES).inspect(|_| sleep(minute)).map(|_| resident_mebibytes(pid)).collect()
    });
    let millicores = (cpu_time(pid) - cpu).as_millis() / u128::from((minute * CHURN_MINUTES).as_secs());
    println!("{replaced:?} Pods replaced, with {millicores}m of CPU. Memory each minute, MiB: {resident:?}");
    println!("{}", peak_memory(pid));
}
