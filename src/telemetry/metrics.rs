//! Prometheus metrics. Every label value here is a constant, so the number of series is bounded.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use super::workload_series::WorkloadSeries;

pub struct Metrics {
    registry: Registry,
    pub admissions: Counters<2>,
    pub admission_reasons: Counters<1>,
    pub admission_seconds: Histogram,
    pub owner_lookups: Counters<1>,
    pub certificate_expiry: Gauge,
    pub leader: Gauge,
    pub reconciles: Counters<1>,
    pub reconcile_seconds: Histogram,
    pub queue_depth: Gauges,
    pub queue_wait: Durations,
    pub rate_limited_workloads: Gauge,
    pub resizes: Counters<1>,
    pub disruptions: Counters<1>,
    pub boosts: Counters<1>,
    pub incidents: Counters<1>,
    pub probes: Counters<1>,
    pub kubelet_reads: Counters<1>,
    pub source_reads: Counters<2>,
    pub evaluations: Counter,
    pub checkpoints: Counters<1>,
    pub watch_errors: Counters<1>,
    pub stale_watches: Gauge,
    pub unreadable_objects: Counters<1>,
    pub refused_connections: Counter,
    pub workloads: Gauges,
    pub problems: Gauges,
    pub cpu: Gauges,
    pub memory: Gauges,
    pub overdue_boosts: Gauge,
    pub probe_failing: Gauge,
    pub by_workload: WorkloadSeries,
    pub unreported_workloads: Gauge,
    /// When a write that only this process counts was last given up, by its workload's UID.
    pub blocked_writes: Mutex<HashMap<String, Timestamp>>,
}

/// A family of counters with `N` labels.
pub struct Counters<const N: usize> {
    labels: [&'static str; N],
    family: Family<[(&'static str, &'static str); N], Counter>,
}

impl<const N: usize> Counters<N> {
    fn register(registry: &mut Registry, name: &str, labels: [&'static str; N], help: &str) -> Self {
        Self { labels, family: register(registry, name, help, Family::default()) }
    }

    pub fn count(&self, values: [&'static str; N]) {
        self.add(values, 1);
    }

    pub fn add(&self, values: [&'static str; N], amount: u64) {
        self.family.get_or_create(&std::array::from_fn(|index| (self.labels[index], values[index]))).inc_by(amount);
    }
}

/// A family of gauges with one label.
pub struct Gauges {
    label: &'static str,
    family: Family<[(&'static str, &'static str); 1], Gauge<f64, AtomicU64>>,
}

impl Gauges {
    fn register(registry: &mut Registry, name: &str, label: &'static str, help: &str) -> Self {
        Self { label, family: register(registry, name, help, Family::default()) }
    }

    pub fn set(&self, value: &'static str, amount: f64) {
        self.family.get_or_create(&[(self.label, value)]).set(amount);
    }
}

/// A family of histograms of seconds, with one label.
pub struct Durations {
    label: &'static str,
    family: Family<[(&'static str, &'static str); 1], Histogram>,
}

impl Durations {
    fn register(registry: &mut Registry, name: &str, label: &'static str, help: &str) -> Self {
        let family = Family::new_with_constructor(from_milliseconds_to_minutes as fn() -> Histogram);
        Self { label, family: register(registry, name, help, family) }
    }

    pub fn observe(&self, value: &'static str, duration: Duration) {
        self.family.get_or_create(&[(self.label, value)]).observe(duration.as_secs_f64());
    }
}

fn from_milliseconds_to_minutes() -> Histogram {
    Histogram::new(exponential_buckets(1.0 / 1024.0, 4.0, 10))
}

fn register<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::with_prefix("snug");
        let by_workload = WorkloadSeries::default();
        registry.register_collector(Box::new(by_workload.clone()));
        let r = &mut registry;
        let durations = Histogram::new(exponential_buckets(0.000_025, 4.0, 9));
        Self {
            admissions: Counters::register(r, "admissions", ["result", "dry_run"], "Admission reviews"),
            admission_reasons: Counters::register(r, "admission_reasons", ["reason"], "Caps and skips at admission"),
            admission_seconds: register(r, "admission_duration_seconds", "Time to answer a review", durations),
            owner_lookups: Counters::register(r, "owner_lookups", ["result"], "API calls made during admission"),
            certificate_expiry: register(
                r,
                "certificate_expiry_timestamp_seconds",
                "When the served certificate expires",
                Gauge::default(),
            ),
            leader: register(r, "leader", "1 while this replica leads", Gauge::default()),
            reconciles: Counters::register(r, "reconciles", ["result"], "Reconciles of one workload"),
            reconcile_seconds: register(
                r,
                "reconcile_duration_seconds",
                "Time to reconcile a workload",
                from_milliseconds_to_minutes(),
            ),
            queue_depth: Gauges::register(r, "queue_depth", "lane", "Workloads that wait for a reconcile"),
            queue_wait: Durations::register(
                r,
                "queue_wait_seconds",
                "lane",
                "Time that a workload waited for its reconcile",
            ),
            rate_limited_workloads: register(
                r,
                "rate_limited_workloads",
                "Workloads whose resizes wait for the limiter",
                Gauge::default(),
            ),
            resizes: Counters::register(r, "resizes", ["result"], "In-place resizes"),
            disruptions: Counters::register(r, "disruptions", ["kind"], "Evictions, restarts, rollouts and patches"),
            boosts: Counters::register(r, "boost_resizes", ["result"], "Resizes that end or repeat a startup boost"),
            incidents: Counters::register(r, "reliability_events", ["kind"], "OOM kills and episodes of CPU pressure"),
            probes: Counters::register(
                r,
                "webhook_probes",
                ["result"],
                "Dry runs that ask whether the webhook mutates",
            ),
            kubelet_reads: Counters::register(r, "kubelet_reads", ["result"], "Requests for a kubelet's usage"),
            source_reads: Counters::register(r, "source_reads", ["source", "result"], "Reads of Prometheus and Kruize"),
            evaluations: register(r, "evaluations", "Recommendations computed", Counter::default()),
            checkpoints: Counters::register(r, "history_checkpoints", ["result"], "Writes of a UsageHistory"),
            watch_errors: Counters::register(r, "watch_errors", ["kind"], "Failed lists and watches"),
            stale_watches: register(r, "stale_watches", "Kinds whose watch keeps failing", Gauge::default()),
            refused_connections: register(r, "refused_connections", "Connections past the limit", Counter::default()),
            unreadable_objects: Counters::register(r, "unreadable_objects", ["kind"], "Objects that could not be read"),
            workloads: Gauges::register(r, "workloads", "state", "Workloads in labelled namespaces"),
            problems: Gauges::register(r, "workloads_in_trouble", "trouble", "Workloads that need a person"),
            cpu: Gauges::register(r, "cpu_requests_cores", "stage", "CPU requests over all replicas"),
            memory: Gauges::register(r, "memory_requests_bytes", "stage", "Memory requests over all replicas"),
            overdue_boosts: register(r, "boosts_overdue", "Pods whose boost should have ended", Gauge::default()),
            probe_failing: register(
                r,
                "webhook_probe_failing",
                "1 while the webhook is not mutating",
                Gauge::default(),
            ),
            unreported_workloads: register(
                r,
                "workloads_unreported",
                "Workloads past the cap on series",
                Gauge::default(),
            ),
            by_workload,
            blocked_writes: Mutex::default(),
            registry,
        }
    }

    /// Clears the gauges that describe the whole cluster, because only the leader reports them.
    pub fn step_down(&self) {
        [&self.queue_depth, &self.workloads, &self.problems, &self.cpu, &self.memory]
            .iter()
            .for_each(|gauges| gauges.family.clear());
        [
            &self.leader,
            &self.overdue_boosts,
            &self.probe_failing,
            &self.rate_limited_workloads,
            &self.unreported_workloads,
        ]
        .iter()
        .for_each(|gauge| _ = gauge.set(0));
        self.by_workload.replace(Vec::new());
    }

    /// Renders every metric in the OpenMetrics text format.
    pub fn render(&self) -> String {
        let mut text = String::new();
        encode(&mut text, &self.registry).map(|()| text).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use strum::VariantArray;

    use super::*;
    use crate::telemetry::workload_series::{Sample, WorkloadMetric};

    #[test]
    fn every_metric_that_an_alert_or_the_dashboard_uses_exists_with_its_labels() {
        // A family shows only once it has a series.
        let m = Metrics::new();
        [&m.queue_depth, &m.workloads, &m.problems, &m.cpu, &m.memory].iter().for_each(|gauges| gauges.set("", 0.0));
        let counters =
            [&m.reconciles, &m.resizes, &m.disruptions, &m.boosts, &m.incidents, &m.kubelet_reads, &m.watch_errors];
        counters.iter().for_each(|counters| counters.count([""]));
        [&m.admissions, &m.source_reads].iter().for_each(|counters| counters.count(["", ""]));
        let labels =
            ["namespace", "workload", "container", "stage", "savings", "state", "trouble", "write", "resource"];
        let sample = |&metric| Sample { metric, labels: labels.map(|name| (name, "".into())).into(), value: 1.0 };
        m.by_workload.replace(WorkloadMetric::VARIANTS.iter().map(sample).collect());
        let served = m.render();

        let files = ["alerts.yaml", "dashboard.json"]
            .map(|name| std::fs::read_to_string(format!("manifests/chart/files/{name}")).unwrap());
        for rest in files.iter().flat_map(|text| text.split("snug_").skip(1)) {
            let (name, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_lowercase() && c != '_').unwrap());
            let label = rest.strip_prefix('{').and_then(|rest| rest.split('=').next()).unwrap_or_default();
            // Whoever scrapes snug adds the cluster's label.
            let label = if label == "cluster" { "" } else { label };
            let is_match =
                |line: &str| line.split([' ', '{']).next() == Some(&format!("snug_{name}")) && line.contains(label);
            let is_histogram = served.contains(&format!("# TYPE snug_{name} histogram"));
            assert!(is_histogram || served.lines().any(is_match), "snug_{name} {label}");
        }
    }
}
