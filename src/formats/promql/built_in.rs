//! The queries of the built-in profile.

use std::collections::BTreeMap;

use super::placeholders::{CLUSTER, MINUTES, NAMESPACE};
use super::variable::Variable;
use crate::model::usage::BUSY_PERCENT;

/// The labels by which a store that several clusters share commonly tells them apart.
pub const CLUSTER_LABELS: [&str; 3] = ["cluster", "cluster_name", "k8s_cluster_name"];

/// Returns the queries for a standard scrape of kubelets. Where scrapes are further apart than a step, the latest
/// samples stand in.
pub fn queries() -> BTreeMap<Variable, String> {
    let selector =
        |metric: &str| format!(r#"container_{metric}{{namespace="{NAMESPACE}",container!="",container!="POD"}}"#);
    let cpu = selector("cpu_usage_seconds_total");
    let memory = selector("memory_working_set_bytes");
    let highest = |series: &str| format!("max_over_time({series}[{MINUTES}m])");
    // PromQL takes a counter that steps back for one that began again at zero, which gives a rate of hundreds of cores.
    // The rate just after is too high as well, as the counter catches up.
    let steady =
        |function: &str, span: &str| format!("({function}({cpu}[{span}m]) unless resets({cpu}[{span}m300s]) > 0)");
    // cAdvisor can give a series for each core, the total, or both. Any other label marks a copy.
    let of_all_cores =
        |rate: String| format!(r#"sum without (cpu) (label_replace({rate}, "cores", "all", "cpu", "total"))"#);
    let mean = of_all_cores(format!("{} or ({} and {cpu})", steady("rate", MINUTES), steady("irate", "11")));
    let mean = (Variable::Cpu, format!("max by (pod, container, {}) ({mean})", CLUSTER_LABELS.join(", ")));
    let per_pod = [
        (Variable::CpuPeak, format!("max_over_time({}[{MINUTES}m:1m])", of_all_cores(steady("irate", "3")))),
        (Variable::Throttle, format!("rate({}[5m])", selector("cpu_cfs_throttled_seconds_total"))),
        (Variable::Memory, format!("{} or {memory}", highest(&memory))),
        (Variable::RssPeak, format!("{} or {}", highest(&selector("memory_rss")), selector("memory_rss"))),
        (Variable::InactiveFile, format!("{} - {}", highest(&selector("memory_usage_bytes")), highest(&memory))),
        (Variable::MemoryLow, format!("min_over_time({memory}[{MINUTES}m])")),
        (Variable::MemoryPressure, format!("100 * rate({}[5m])", selector("pressure_memory_waiting_seconds_total"))),
        (Variable::IoPressure, format!("100 * rate({}[5m])", selector("pressure_io_waiting_seconds_total"))),
    ];
    let stalls = |metric: &str, labels: &str| {
        format!("rate({metric}_pressure_cpu_waiting_seconds_total{{{labels}{CLUSTER}}}[2m])")
    };
    // A container that its own limit throttles stalls a node that has CPU to spare.
    let root_share = format!(
        r#"max by (instance) (rate(container_cpu_usage_seconds_total{{id="/",{CLUSTER}}}[2m])) / max by (instance) (machine_cpu_cores{{{CLUSTER}}})"#
    );
    let node_share = format!(r#"1 - avg by (instance) (rate(node_cpu_seconds_total{{mode="idle",{CLUSTER}}}[2m]))"#);
    let pressure = format!(
        "100 * ({} or {}) unless on (instance) (100 * ({root_share} or {node_share}) < {BUSY_PERCENT})",
        stalls("container", r#"id="/","#),
        stalls("node", "")
    );
    // The oldest run in a step decides, so that the peak before a restart is not taken for the start after it.
    let started = selector("start_time_seconds");
    let started = format!("min by (pod, container) (min_over_time({started}[{MINUTES}m]) or {started})");
    // Some scrapes drop the start time, and a container's first sample then stands in for it.
    let first_seen = format!("time() + 0 * ({} unless {memory} offset {MINUTES}m60s)", highest(&memory));
    let started = format!("{started} or min by (pod, container) ({first_seen})");
    let queries = per_pod.map(|(variable, query)| (variable, format!("max by (pod, container) ({query})")));
    let other_queries = [mean, (Variable::Started, started), (Variable::NodePressure, pressure)];
    queries.into_iter().chain(other_queries).chain(jvm_queries()).collect()
}

/// Returns the JVM queries, under the metric names of Micrometer, jmx_exporter old and new, and OpenTelemetry. A JVM
/// may report through several.
fn jvm_queries() -> [(Variable, String); 4] {
    let sum = |metric: &str, label: &str| {
        // Each replica of Prometheus can have a copy of each pool's series.
        let pools = "pod, container, job, instance, id, pool, jvm_memory_pool_name";
        format!(
            r#"sum by (pod, container, job, instance) (max by ({pools}) (jvm_{metric}{{namespace="{NAMESPACE}",{label}}}))"#
        )
    };
    let any = |sums: [String; 3]| format!("max by (pod, container) ({})", sums.join(" or "));
    let of_area = |measure: &str, area: &str, kind: &str| {
        let name = format!("memory_{measure}_bytes");
        let area = format!(r#"area="{area}""#);
        any([
            sum(&name, &area),
            sum(&format!("memory_bytes_{measure}"), &area),
            sum(&name, &format!(r#"jvm_memory_type="{kind}""#)),
        ])
    };
    // A young collection says nothing of what the old generation holds.
    let old = r#"=~"(?i).*(old|tenured|zheap|shenandoah).*""#;
    let live = [
        sum("memory_used_after_last_gc_bytes", &format!("jvm_memory_pool_name{old}")),
        sum("memory_pool_collection_used_bytes", &format!("pool{old}")),
        sum("gc_live_data_size_bytes", ""),
    ];
    [
        (Variable::HeapUsed, of_area("used", "heap", "heap")),
        (Variable::HeapCommitted, of_area("committed", "heap", "heap")),
        (Variable::HeapLive, any(live)),
        (Variable::NonHeapCommitted, of_area("committed", "nonheap", "non_heap")),
    ]
}
