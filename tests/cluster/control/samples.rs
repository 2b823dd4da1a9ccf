//! Tests the built-in queries on a real Prometheus whose series are wrong in the ways that real ones are.

use std::collections::BTreeMap;
use std::fmt::Write;

use jiff::Timestamp;

use crate::is_near;
use crate::prometheus::Prometheus;
use crate::support::api::Scope;
use crate::support::manifests::{merged, recommendation_policy, workload};

const MINUTES: i64 = 60;
const CPU: &str = "container_cpu_usage_seconds_total";
const MI: f64 = 1_048_576.0;

/// OpenMetrics text, by metric.
#[derive(Default)]
struct Scrapes(BTreeMap<&'static str, String>);

impl Scrapes {
    /// Adds a series with a sample at each minute of the last hour. `value` is given the minutes since the first.
    fn add(&mut self, metric: &'static str, (namespace, app): (&str, &str), labels: &str, value: impl Fn(f64) -> f64) {
        let start = Timestamp::now().as_second() / 300 * 300 - 60 * MINUTES - 30;
        let labels = format!(r#"namespace="{namespace}",pod="{app}-6d4b75cb6d-x2x4z",container="app"{labels}"#);
        for minute in 0..MINUTES {
            let text = self.0.entry(metric).or_default();
            writeln!(text, "{metric}{{{labels}}} {} {}", value(minute as f64), start + 60 * minute).unwrap();
        }
    }
}

/// A counter that has run for long, at this many cores.
fn steady(cores: f64) -> impl Fn(f64) -> f64 {
    move |minute| 1e5 + cores * 60.0 * minute
}

#[test]
fn no_single_series_or_sample_is_trusted() {
    // Each uses 250m and 60Mi, but for the page cache, which leaves the template's 64Mi.
    let expected = [
        ("cached", 64.0),
        ("copied", 60.0),
        ("per-core", 60.0),
        ("steps-back", 60.0),
        ("unstamped", 60.0),
        ("whole", 60.0),
    ];
    let mut scrapes = Scrapes::default();
    let of = |app| ("doubted", app);
    for (app, _) in expected {
        scrapes.add("container_memory_working_set_bytes", of(app), "", |_| {
            if app == "cached" { 900.0 * MI } else { 60.0 * MI }
        });
    }
    scrapes.add("container_memory_rss", of("cached"), "", |_| 2.0 * MI);
    scrapes.add("container_memory_usage_bytes", of("cached"), "", |_| 1200.0 * MI);
    scrapes.add(CPU, of("cached"), "", steady(0.25));
    for copy in ["0", "1"] {
        scrapes.add(CPU, of("copied"), &format!(r#",prometheus_replica="{copy}""#), steady(0.25));
        scrapes.add(CPU, of("per-core"), &format!(r#",cpu="cpu0{copy}""#), steady(0.125));
        scrapes.add(CPU, of("whole"), &format!(r#",cpu="cpu0{copy}""#), steady(0.125));
        scrapes.add(CPU, ("shared", "web"), &format!(r#",cluster="c{copy}""#), steady(0.25));
    }
    scrapes.add(CPU, of("whole"), r#",cpu="total""#, steady(0.25));
    scrapes.add(CPU, of("steps-back"), "", |minute| steady(0.25)(if minute == 32.0 { 30.9 } else { minute }));
    // It takes four cores for its first minute, and its scrape has dropped the time of its start.
    scrapes.add(CPU, of("unstamped"), "", |minute| steady(0.25)(minute) + 225.0 * minute.min(1.0));
    let prometheus =
        Prometheus::with("127.0.0.1", &(scrapes.0.into_values().collect::<String>() + "# EOF\n"), "{}", &[]);

    let [scope, shared] = ["doubted", "shared"].map(|name| Scope::create(name, false));
    let idle = |app| merged(workload("Deployment", app), "spec: {replicas: 0}");
    expected.iter().for_each(|(app, _)| _ = scope.apply(idle(app)));
    shared.apply(idle("web"));
    let policy = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&policy, recommendation_policy("peak", "").to_string()).unwrap();
    let command =
        format!("recommend -f {} --prometheus-url http://127.0.0.1:{}", policy.path().display(), prometheus.port);

    let (_, said) = scope.snug(&format!("{command} -o json"));
    let list = serde_json::Deserializer::from_str(&said).into_iter::<serde_json::Value>().next().unwrap().unwrap();
    assert_eq!(list["items"].as_array().unwrap().len(), expected.len(), "{said}");
    for (item, (app, memory)) in list["items"].as_array().unwrap().iter().zip(expected) {
        assert!(is_near(&item["spec"]["containers"][0]["requests"], [250.0, memory], 0.04), "{app}: {item}");
    }
    shared.assert_snug(
        &command,
        1,
        "several clusters, such as c0 and c1; pick this one with --prometheus-cluster-label",
    );
}
