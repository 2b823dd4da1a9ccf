//! The public usage traces that the benchmarks replay. They are in `traces`, beside the directory in `SAMPLES`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::read_to_string;
use std::sync::LazyLock;

use flate2::read::GzDecoder;

pub const SLOT_SECONDS: i64 = 300;
pub const SLOTS_IN_A_DAY: usize = 288;
/// Each trace is scaled to this mean of CPU and this peak of memory, so that one template suits them all.
const MEAN_CORES: f64 = 0.2;
const PEAK_BYTES: f64 = 600.0 * 1024.0 * 1024.0;

/// Whole days of cores and bytes, with one pair for each slot.
pub type Trace = Vec<[f64; 2]>;

pub static TRACES: LazyLock<Vec<Trace>> =
    LazyLock::new(|| ["google-2011", "bitbrains-2013", "materna-2016"].into_iter().flat_map(read).collect());

fn read(fleet: &str) -> impl Iterator<Item = Trace> {
    let samples = std::env::var("SAMPLES").unwrap_or("../shared/samples".into());
    let path = format!("{samples}/../traces/{fleet}.csv.gz");
    let file = File::open(&path)
        .unwrap_or_else(|error| panic!("{path}: {error}; docs/contributing/testing.md names the traces"));
    let mut traces = BTreeMap::<String, Trace>::new();
    for line in read_to_string(GzDecoder::new(file)).unwrap().lines().skip(1) {
        let cells: Vec<&str> = line.split(',').collect();
        traces.entry(cells[1].into()).or_default().push([cells[2], cells[3]].map(|cell| cell.parse().unwrap()));
    }
    traces.into_values().map(scaled)
}

fn scaled(mut trace: Trace) -> Trace {
    trace.truncate(trace.len() / SLOTS_IN_A_DAY * SLOTS_IN_A_DAY);
    let mean = trace.iter().map(|[cores, _]| cores).sum::<f64>() / trace.len() as f64;
    let peak = trace.iter().map(|[_, bytes]| *bytes).fold(0.0, f64::max);
    // A container, unlike a virtual machine, never reports no memory at all.
    let scale = |[cores, bytes]: [f64; 2]| [cores / mean * MEAN_CORES, (bytes / peak).max(0.01) * PEAK_BYTES];
    trace.into_iter().map(scale).collect()
}

/// Returns a workload's usage in a slot. Workloads that share a trace are at different places in it.
pub fn usage(workload: usize, slot: usize) -> [f64; 2] {
    let trace = &TRACES[workload % TRACES.len()];
    trace[(slot + workload / TRACES.len() * 37) % trace.len()]
}
