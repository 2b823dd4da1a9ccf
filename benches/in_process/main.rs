//! The real store, dispatcher, worker and reconciler, on a cluster that is held in memory. `docs/operate/performance.md` has
//! the method. `WORKLOADS` sets the size.
//!
//! snug has no library, so this is built from the same source files.

#![expect(clippy::unwrap_used, clippy::panic, reason = "a benchmark that cannot run should stop")]
#![expect(dead_code, unused_imports, reason = "the benchmark reaches only some of these modules")]

#[path = "../../src/api/mod.rs"]
mod api;
#[path = "../../src/applier/mod.rs"]
mod applier;
#[path = "../../src/tools/backtest/mod.rs"]
mod backtest;
#[path = "../../src/cluster/mod.rs"]
mod cluster;
#[path = "../../src/formats/mod.rs"]
mod formats;
#[path = "../../src/index/mod.rs"]
mod index;
#[path = "../../src/tools/made_up.rs"]
mod made_up;
#[path = "../../src/model/mod.rs"]
mod model;
#[path = "../../src/recommend/mod.rs"]
mod recommend;
#[path = "../../src/reconcile/mod.rs"]
mod reconcile;
#[path = "../../src/settings/mod.rs"]
mod settings;
#[path = "../../src/sizing/mod.rs"]
mod sizing;
#[path = "../../src/telemetry/mod.rs"]
mod telemetry;
#[path = "../common/traces.rs"]
mod traces;
#[path = "../../src/usage/mod.rs"]
mod usage;

mod api_server;
mod load;
mod population;
mod recommendations;

use std::collections::BTreeMap;
use std::time::Duration;

use cap::Cap;
use mimalloc::MiMalloc;
use tokio::time::{Instant, sleep};

use self::api_server::ApiServer;
use self::applier::dispatcher::Dispatcher;
use self::index::{CachedObject, Index, watched_limits};
use self::model::resources::Resource;
use self::population::Population;
use self::reconcile::fleet_summary::FleetSummary;

#[global_allocator]
static ALLOCATOR: Cap<MiMalloc> = Cap::new(MiMalloc, usize::MAX);

const REPLAY_MINUTES: u32 = 20;
const KILLS: usize = 300;
const KILL_INTERVAL: Duration = Duration::from_millis(200);
const BACKLOG_MINUTES: u32 = 3;

/// The clock is paused, and so jumps ahead whenever nothing has work to do.
#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() {
    let workloads = std::env::var("WORKLOADS").map_or(50_000, |count| count.parse().unwrap());
    let (server, population) = (&ApiServer::new(), &Population::new(workloads));
    let dispatcher = Dispatcher { backend: server, store: &server.store };
    let measure = async {
        population.fill(server).await;
        println!("{workloads} workloads, {} Pods and {} nodes", server.count("Pod"), server.count("Node"));
        tokio::select! {
            () = load::churn(server, population) => {}
            () = async { replay(server, population).await; backlog(server, population).await } => {}
        }
    };
    tokio::select! {
        () = measure => report_memory(server, workloads),
        () = dispatcher.run() => {}
        () = server.run_kubelets() => {}
    }
}

/// Writes the Recommendations that the default strategy makes of the traces.
async fn replay(server: &ApiServer, population: &Population) {
    println!("\n## The default strategy, for {REPLAY_MINUTES} minutes\n");
    let (began, waiting) = (server.begin_measuring(), async {
        let mut waiting = Vec::new();
        for _ in 0..REPLAY_MINUTES {
            sleep(Duration::from_mins(1)).await;
            waiting.push(count_rate_limited(server));
        }
        waiting
    });
    tokio::select! {
        () = load::follow_traces(server, population) => {}
        waiting = waiting => println!("Workloads waiting for the limiter, each minute: {waiting:?}"),
    }
    server.report(began);
}

/// Raises every Recommendation at once, and then has Pods OOM-killed in real time.
async fn backlog(server: &ApiServer, population: &Population) {
    println!("\n## Every workload changes at once\n");
    load::raise_all(server, population);
    tokio::time::resume();
    let mut longest_stall = Duration::ZERO;
    let mut times = tokio::select! {
        times = load::kill_pods(server, population, KILLS, KILL_INTERVAL) => times,
        () = scan(server) => Vec::new(),
        () = watch_for_stalls(&mut longest_stall) => Vec::new(),
    };
    tokio::time::pause();
    times.sort();
    let [median, p99] = [50, 99].map(|rank| times[times.len() * rank / 100]);
    println!("From an OOM kill to its raise, of {}: p50 {median:.2?}, p99 {p99:.2?}", times.len());
    println!("The longest that a renewal of the Lease would have waited: {longest_stall:.0?}");
    let began = server.begin_measuring();
    sleep(Duration::from_mins(BACKLOG_MINUTES.into())).await;
    server.report(began);
    println!("Workloads still waiting: {}", count_rate_limited(server));
    let raises = load::raises_made(server, population);
    println!("Workloads raised so far, by the size of the raise in millicores: {raises:?}");
}

/// Goes over every workload as the leader's gauges and its watches of limits do.
async fn scan(server: &ApiServer) {
    loop {
        let (mut summary, now) = (FleetSummary::default(), server.time());
        let scans = async {
            server.store.visit_workloads(|workload| summary.add(workload, now)).await;
            for resource in Resource::ALL {
                server.store.visit_workloads(|workload| _ = watched_limits::list(workload, resource, now)).await;
            }
        };
        tokio::join!(scans, sleep(usage::kubelets::SWEEP_INTERVAL));
    }
}

async fn watch_for_stalls(longest: &mut Duration) {
    loop {
        let began = Instant::now();
        sleep(Duration::from_millis(10)).await;
        *longest = began.elapsed().max(*longest);
    }
}

fn count_rate_limited(server: &ApiServer) -> usize {
    let index = server.store.index();
    let reasons = index.workloads().filter_map(|workload| Some(&workload.status()?.condition("Ready")?.reason));
    reasons.filter(|reason| *reason == "RateLimited").count()
}

/// Fills a second index with the cluster as it has ended up, and counts the bytes that each kind takes there.
fn report_memory(server: &ApiServer, workloads: usize) {
    let mut index = Index::new("snug-system");
    let mut bytes = BTreeMap::<&str, isize>::new();
    server.each(|kind, key, json| {
        let before = ALLOCATOR.allocated();
        index.record(key, CachedObject::read(kind, json).unwrap());
        *bytes.entry(kind.label()).or_default() += ALLOCATOR.allocated() as isize - before as isize;
    });
    println!("\n## The index\n\n{} MiB in all. Bytes for each workload:", bytes.values().sum::<isize>() >> 20);
    bytes.iter().for_each(|(kind, bytes)| println!("{kind}: {}", bytes / workloads as isize));
}
