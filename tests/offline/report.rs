use crate::snug;

fn usage(kind: &str, is_running: impl Fn(i64) -> bool) -> String {
    let rows = (0..8 * 288)
        .filter(|&row| is_running(row))
        .map(|row| format!("{},shop,{kind},web,0.1,100Mi,2,2Gi\n", 1_700_000_100 + 300 * row));
    format!("time,namespace,kind,workload,cpu,memory,cpu_request,memory_request\n{}", rows.collect::<String>())
}

fn report(input: &str, flags: &[&str]) -> serde_json::Value {
    snug(&[&["report", "-f", "-", "-o", "json"], flags].concat(), input).json()
}

#[test]
fn a_cron_job_counts_only_for_the_time_that_it_runs() {
    let requested = |input: String| report(&input, &[])["total"]["requested"]["cpu"].as_f64().unwrap();
    assert_eq!(requested(usage("Deployment", |_| true)), 2.0);
    let of_job = requested(usage("CronJob", |row| row % 288 < 24));
    assert!((0.15..0.2).contains(&of_job), "{of_job}");
}

#[test]
fn manifests_beside_the_usage_add_replicas_and_what_holds_a_saving() {
    let manifests = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: shop, annotations: \
        {snug.dev/update-resources: cpu}}, spec: {replicas: 3, template: {spec: {containers: [{name: app, resources: \
        {requests: {cpu: 2, memory: 2Gi}}}]}}}}";
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, manifests).unwrap();
    let report = report(&usage("Deployment", |_| true), &["-f", file.path().to_str().unwrap(), "--cpu-price", "0.1"]);
    assert_eq!([&report["total"]["requested"]["cpu"], &report["total"]["available"]["memory"]], [6.0, 0.0]);
    assert_eq!(report["total"]["requested"]["cost"].as_f64().unwrap().round(), 438.0);
    assert_eq!(report["held"][0]["fix"], "add memory to snug.dev/update-resources");
}

#[test]
fn every_format_has_the_saving_and_those_for_people_state_their_prices_period_and_coverage() {
    let input = usage("Deployment", |_| true);
    let printed = |format| {
        snug(&["report", "-f", "-", "--cpu-price=0.1", "--memory-price=0", "--currency=€", "--format", format], &input)
            .out
    };
    let cost = available_cost(&printed("json"));
    for format in ["table", "markdown", "html"] {
        let parts = [
            &format!("€{cost:.0} a month"),
            "€0.1 for a core",
            "2023-11-14",
            "a size for 1 of 1 workload",
            "Nodes are not counted",
        ];
        parts.iter().for_each(|part| assert!(printed(format).contains(part), "{part}: {}", printed(format)));
    }
    assert!(printed("csv").contains(&format!(",{cost:.2},")));
}

fn available_cost(json: &str) -> f64 {
    serde_json::from_str::<serde_json::Value>(json).unwrap()["total"]["available"]["cost"].as_f64().unwrap()
}

#[test]
fn with_nothing_to_size_it_says_where_usage_comes_from() {
    let ran = snug(&["report", "-f", "-"], "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}");
    assert!(ran.code == 1 && ran.err.contains("--prometheus-url") && ran.out.is_empty(), "{}", ran.err);
}
