//! Measures a single process that has all three roles, on the default strategy and amid churn.

use std::collections::{BTreeMap, BTreeSet};
use std::thread::sleep;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::empty::EmptyServer;
use crate::load::Load;
use crate::measure::{cpu_time, peak_memory, resident_mebibytes, time_lists};
use crate::population::Mode;
use crate::support::api::Scope;
use crate::support::await_true;
use crate::support::during::during;
use crate::support::process::Snug;
use crate::support::proxy::Proxy;
use crate::{Bench, churn, reaction, relief};

/// Long enough for every workload's usage to be read and evaluated once more.
const STEADY_MINUTES: u32 = 5;

pub fn measure(bench: &Bench) {
    let listing = time_lists(&["Pod"]);
    let (proxy, began) = (Proxy::start(), Instant::now());
    let snug = bench.start(&[&proxy.flag()]);
    println!("Ready after {:.1?}; lists in pages alone take {listing:.1?}", began.elapsed());
    bench.await_caught_up(&snug);
    println!("Every workload was evaluated after {:.0?}", began.elapsed());
    watch_the_lease(|| {
        churn::amid(bench, || {
            measure_steady(&snug, &proxy);
            reaction::change_one_workload(bench, &proxy);
            relief::kill_behind_a_backlog(bench, &proxy);
            println!("{}, before the relist", peak_memory(snug.child.id()));
            admit_while_busy(bench, &snug, &proxy);
        })
    });
    println!("{}", peak_memory(snug.child.id()));
}

fn watch_the_lease(measure: impl FnOnce()) {
    let mut renewals = BTreeSet::<Timestamp>::new();
    let note = || {
        let lease = Scope("snug-system".into()).get("Lease", "snug-applier");
        renewals.insert(lease["spec"]["renewTime"].as_str().unwrap().parse().unwrap());
    };
    during(500, note, measure);
    let gaps = renewals.iter().zip(renewals.iter().skip(1)).map(|(before, after)| after.duration_since(*before));
    println!("The longest time between renewals of the Lease: {:.1?}", gaps.max().unwrap().unsigned_abs());
}

fn measure_steady(snug: &Snug, proxy: &Proxy) {
    let (began, pid) = (Instant::now(), snug.child.id());
    let counters = ["snug_kubelet_reads_total", "snug_reconciles_total", "snug_evaluations_total"];
    let (cpu, before) = (cpu_time(pid), counters.map(|counter| snug.metric(counter)));
    let each_minute = |_| {
        sleep(Duration::from_mins(1));
        (resident_mebibytes(pid), snug.metric("snug_queue_depth"))
    };
    let samples: Vec<_> = (0..STEADY_MINUTES).map(each_minute).collect();
    let seconds = began.elapsed().as_secs_f64();
    let millicores = (cpu_time(pid) - cpu).as_secs_f64() * 1000.0 / seconds;
    println!("CPU: {millicores:.0}m. Memory in MiB and the queue's depth, each minute: {samples:?}");
    let mut rates = BTreeMap::<String, f64>::new();
    for call in proxy.calls_since(began).iter().filter(|call| call.is_write) {
        *rates.entry(call.resource()).or_default() += 1.0 / seconds;
    }
    println!("Writes a second: {rates:.1?}");
    for (counter, before) in counters.into_iter().zip(before) {
        println!("{counter}, a second: {:.1}", (snug.metric(counter) - before) as f64 / seconds);
    }
}

/// The empty handler takes the same load at the same time, to show what the busy machine alone costs.
fn admit_while_busy(bench: &Bench, snug: &Snug, proxy: &Proxy) {
    let load = &Load::new(bench, Mode::Sized);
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
    report("Amid the usual work");
    let expired = Instant::now();
    proxy.faults.expiry.notify_waiters();
    report("During a relist of everything");
    for kind in ["pods", "replicasets", "sizings"] {
        await_true(|| proxy.calls_since(expired).iter().any(|call| call.is_watch && call.resource() == kind));
    }
    println!();
}
