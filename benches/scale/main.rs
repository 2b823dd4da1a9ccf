//! snug beside a real API server that holds 500 workloads, and then 5,000. `docs/performance.md` has the method.
//!
//! The arguments name the parts to run. A cluster that is kept between runs is filled only once.

#![expect(clippy::unwrap_used, clippy::panic, reason = "a benchmark that cannot run should stop")]

mod admission;
mod console;
mod empty;
mod history;
mod kubelets;
mod leader;
mod load;
mod measure;
mod population;
mod recommender;
#[expect(dead_code, reason = "shared with the cluster tests")]
#[path = "../../tests/support/mod.rs"]
mod support;

use std::time::Duration;

use tempfile::TempDir;

use self::kubelets::Kubelets;
use self::support::process::{Snug, free_port};
use self::support::{await_within, run};

const SIZES: [usize; 2] = [500, 5000];
const SETTLE_TIMEOUT: Duration = Duration::from_secs(900);

type Part = (&'static str, fn(&Bench));
const PARTS: [Part; 5] = [
    ("admission", admission::measure),
    ("leader", leader::measure),
    ("churn", leader::measure_churn),
    ("console", console::measure),
    ("recommender", recommender::measure),
];

struct Bench {
    workloads: usize,
    kubelets: Kubelets,
    certs: TempDir,
}

fn main() {
    if let Ok(address) = std::env::var(empty::ADDRESS) {
        return empty::serve(&address);
    }
    let named: Vec<String> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let parts: Vec<Part> =
        PARTS.into_iter().filter(|(name, _)| named.is_empty() || named.contains(&name.to_string())).collect();
    assert!(parts.len() >= named.len(), "the parts are {:?}", PARTS.map(|(name, _)| name));

    let certs = tempfile::tempdir().unwrap();
    run("certs/generate", &[certs.path().to_str().unwrap(), "127.0.0.1"]);
    let mut bench = Bench { workloads: population::count(), kubelets: Kubelets::start(), certs };
    for size in SIZES {
        if bench.workloads <= size {
            population::grow(&mut bench, size);
            for (name, measure) in &parts {
                println!("\n## {name}, at {size} workloads\n");
                measure(&bench);
            }
        }
    }
}

impl Bench {
    fn is_full(&self) -> bool {
        self.workloads == SIZES[1]
    }

    /// Starts snug and waits until it is ready, which includes being registered if it has the webhook's role.
    fn start(&self, args: &[&str]) -> Snug {
        let https = free_port();
        let url = format!("--webhook-url=https://127.0.0.1:{https}");
        let certs = format!("--cert-dir={}", self.certs.path().display());
        let snug = Snug::spawn("snug-system", https, &[args, &[&url, &certs, "--kubelet-insecure-tls"]].concat());
        snug.await_ready();
        snug
    }

    /// Waits until snug leads, has evaluated every workload, and counts them all as being in this state.
    fn await_state(&self, snug: &Snug, state: &str) {
        let series = format!(r#"snug_workloads{{state="{state}"}} {}"#, self.workloads);
        await_within(SETTLE_TIMEOUT, || snug.metric("snug_evaluations_total") >= self.workloads as u64, true);
        await_within(SETTLE_TIMEOUT, || snug.get("/metrics").contains(&series), true);
    }
}
