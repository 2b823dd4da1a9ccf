use crate::fixtures::{self, Cluster, NOW, later, owned_by, running, workload};
use crate::index::ObjectKey;
use crate::model::history::Sample;
use crate::model::usage::{CpuReading, Reading};
use crate::model::workload::WorkloadKind;
use crate::recommend::owners::Owners;
use crate::recommend::sampling::{for_kind, sample};

/// Samples a container that began running at `NOW`.
fn sampled(ready_since: Option<&str>, before: Option<Reading>, reading: Reading) -> Option<Sample> {
    let mut pod = running("p", owned_by("Job", "web"), "app -/- -/-");
    pod["status"]["containerStatuses"][0]["state"]["running"]["startedAt"] = NOW.to_string().into();
    pod["status"]["conditions"] = serde_json::json!([{"type": "Ready", "status": if ready_since.is_some() { "True" } else { "False" }, "lastTransitionTime": later(ready_since.unwrap_or("0s"))}]);
    let cluster = Cluster::with([pod]);
    let (pod, _) = cluster.index.pod(&ObjectKey { namespace: "shop".into(), name: "p".into() }).unwrap();
    sample(pod, "app", &reading, before.as_ref(), NOW)
}

fn counter(at: &str, seconds: f64) -> Reading {
    Reading {
        at: later(at),
        started: Some(NOW),
        cpu: Some(CpuReading::Counter(seconds)),
        memory: Some(1e8),
        ..Reading::default()
    }
}

#[test]
fn cpu_is_a_rate_only_between_two_readings_of_one_run_with_no_gap() {
    let earlier_run = Reading { started: Some(later("-1h")), ..counter("-5s", 900.0) };
    let cases = [
        (Some(counter("80s", 10.0)), counter("100s", 15.0), Some(Some(0.25))),
        (None, counter("20s", 40.0), Some(Some(2.0))),
        (Some(earlier_run), counter("20s", 40.0), Some(Some(2.0))),
        (Some(counter("80s", 10.0)), counter("100s", 5.0), Some(None)),
        (Some(counter("80s", 10.0)), counter("1h", 15.0), Some(None)),
        (None, counter("1h", 15.0), Some(None)),
        (Some(counter("80s", 10.0)), counter("80s", 10.0), None),
        (None, earlier_run, None),
    ];
    for (before, reading, expected) in cases {
        assert_eq!(sampled(Some("0s"), before, reading).map(|sample| sample.cpu), expected, "{before:?} {reading:?}");
    }
}

#[test]
fn a_start_lasts_a_minute_or_until_ready_and_a_job_has_none() {
    let cases = [
        (Some("1s"), 50, true),
        (Some("1s"), 60, false),
        (Some("3m"), 170, true),
        (Some("3m"), 180, false),
        (None, 590, true),
        (None, 600, false),
    ];
    for (ready_since, from, is_startup) in cases {
        let [before, reading] = [from, from + 15].map(|at| counter(&format!("{at}s"), at.into()));
        let sample = sampled(ready_since, Some(before), reading).unwrap();
        assert_eq!(
            (sample.is_startup, for_kind(&WorkloadKind::CronJob, sample).is_startup),
            (is_startup, false),
            "{from}"
        );
    }
}

#[test]
fn a_pod_that_exists_counts_for_its_owner_whatever_its_name_and_an_injected_container_for_nobody() {
    let cluster = Cluster::with([
        workload("StatefulSet", "db", "app -/- -/-"),
        running("db-1", serde_json::json!([]), "app -/- -/-"),
        running("adopted", owned_by("StatefulSet", "db"), "app -/- -/-"),
    ]);
    let samples = [("db-0", "app"), ("db-0", "proxy"), ("db-1", "app"), ("adopted", "app")].map(|(pod, container)| {
        Sample { pod: pod.into(), container: container.into(), ..fixtures::sample("1m", 1.0, 1e8) }
    });
    let sorted = Owners::new(&cluster.index, cluster.index.namespace("shop").unwrap(), NOW).sort(samples.to_vec());
    assert_eq!(sorted.into_values().collect::<Vec<_>>(), [[samples[0].clone(), samples[3].clone()]]);
}

#[test]
fn usage_that_no_container_could_have_had_is_dropped() {
    let node = fixtures::yaml("{kind: Node, metadata: {name: node}, status: {allocatable: {cpu: 8, memory: 8Gi}}}");
    let on_node = format!("{{metadata: {{creationTimestamp: '{NOW}'}}, spec: {{nodeName: node}}}}");
    let limited = fixtures::merged(running("db-0", owned_by("StatefulSet", "db"), "app -/1 -/-"), &on_node);
    let cluster = Cluster::with([node, workload("StatefulSet", "db", "app -/1 -/-"), limited]);
    let cases = [
        ("db-0", "1m", 1.1, 8e9, [true, true]),
        ("db-0", "1m", 3.0, 2e10, [false, false]),
        ("db-0", "-1h", 3.0, 1e8, [true, true]),
        ("db-1", "1m", 3.0, 1e8, [true, true]),
        ("db-1", "1m", 718.0, 1e8, [false, true]),
    ];
    for (pod, end, cpu, memory, expected) in cases {
        let sample = Sample { pod: pod.into(), ..fixtures::sample(end, cpu, memory) };
        let mut sorted = Owners::new(&cluster.index, cluster.index.namespace("shop").unwrap(), NOW).sort(vec![sample]);
        let kept = sorted.pop_first().unwrap().1.remove(0);
        assert_eq!([kept.cpu.is_some(), kept.memory.is_some()], expected, "{pod} {end} {cpu}");
    }
}
