//! snug beside a real API server and a real Prometheus. `docs/operate/performance.md` has the method.
//!
//! `WORKLOADS` lists the sizes, and the arguments name the parts to run. A cluster that is kept between runs is filled only once.

#![expect(clippy::unwrap_used, clippy::panic, reason = "a benchmark that cannot run should stop")]

mod admission;
mod churn;
mod console;
mod empty;
mod history;
mod kubelets;
mod leader;
mod load;
mod measure;
mod population;
#[expect(dead_code, reason = "shared with the cluster tests")]
#[path = "../../tests/cluster/prometheus.rs"]
mod prometheus;
mod reaction;
mod recommender;
mod relief;
#[expect(dead_code, reason = "shared with the cluster tests")]
#[path = "../../tests/support/mod.rs"]
mod support;
#[path = "../common/traces.rs"]
mod traces;

use std::time::Duration;

use tempfile::TempDir;

use self::kubelets::Kubelets;
use self::prometheus::Prometheus;
use self::support::process::{Snug, free_port};
use self::support::{await_within, run};

const SIZES: &str = "5000,15000";
const SETTLE_TIMEOUT: Duration = Duration::from_secs(1800);

type Part = (&'static str, fn(&Bench));
const PARTS: [Part; 4] = [
    ("admission", admission::measure),
    ("leader", leader::measure),
    ("console", console::measure),
    ("recommender", recommender::measure),
];

struct Bench {
    workloads: usize,
    kubelets: Kubelets,
    prometheus: Prometheus,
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
    let kubelets = Kubelets::start();
    let job = format!("{{job_name: kubelet, static_configs: [{{targets: ['127.0.0.1:{}']}}]}}", kubelets.cadvisor.port);
    let config = format!("{{global: {{scrape_interval: 30s, scrape_timeout: 25s}}, scrape_configs: [{job}]}}");
    let prometheus = Prometheus::with("127.0.0.1", "# EOF\n", &config, &[]);
    let mut bench = Bench { workloads: population::count(), kubelets, prometheus, certs };
    for size in std::env::var("WORKLOADS").unwrap_or(SIZES.into()).split(',').map(|size| size.parse().unwrap()) {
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
    /// Starts snug and waits until it is ready, which includes being registered if it has the webhook's role.
    fn start(&self, args: &[&str]) -> Snug {
        let https = free_port();
        let url = format!("--webhook-url=https://127.0.0.1:{https}");
        let certs = format!("--cert-dir={}", self.certs.path().display());
        let prometheus = format!("--prometheus-url=http://127.0.0.1:{}", self.prometheus.port);
        let flags = [&url, &certs, &prometheus, "--kubelet-insecure-tls"];
        let snug = Snug::spawn("snug-system", https, &[args, &flags].concat());
        await_within(SETTLE_TIMEOUT, || snug.get("/readyz"), "ok\n");
        snug
    }

    /// Waits until snug leads, has evaluated every workload and has nothing queued.
    fn await_caught_up(&self, snug: &Snug) {
        await_within(SETTLE_TIMEOUT, || snug.metric("snug_evaluations_total") >= self.workloads as u64, true);
        await_within(SETTLE_TIMEOUT, || snug.metric("snug_queue_depth") < 20, true);
    }
}
