//! Measures how soon the leader acts in a busy cluster, and what one change costs.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::Bench;
use crate::population::QUIET;
use crate::support::api::Scope;
use crate::support::await_eq;
use crate::support::manifests::recommendation;
use crate::support::proxy::Proxy;

const CHANGES: usize = 20;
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
    println!("From a Recommendation to its resize, of {CHANGES}: median {median:.2?}, slowest {slowest:.2?}");
    let mut writes = BTreeMap::<String, f64>::new();
    for call in proxy.calls_since(began).iter().filter(|call| call.is_write && call.path.contains("/quiet/")) {
        *writes.entry(call.resource()).or_default() += 1.0 / CHANGES as f64;
    }
    println!("Writes for one change of 3 replicas: {:.1}, of {writes:.1?}", writes.values().sum::<f64>());
}

pub fn await_resize(bench: &Bench, workload: &str) -> Option<Instant> {
    let began = Instant::now();
    let polls = std::iter::repeat_with(|| sleep(Duration::from_millis(50)));
    polls.take_while(|()| began.elapsed() < RESIZE_TIMEOUT).find_map(|()| bench.kubelets.take_resize(workload))
}
