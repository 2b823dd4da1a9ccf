use serde_json::json;

use crate::snug;

const START: i64 = 1_800_000_000;

/// Builds a CSV with half a core and 1000Mi in each quarter of an hour, and twice that in the last row.
fn usage(hours: i64) -> String {
    let rows = (1..=hours * 4)
        .map(|row| format!("{},web,{}\n", START + 900 * row, if row == hours * 4 { "1,2000Mi" } else { "0.5,1000Mi" }));
    format!("time,workload,cpu,memory\n{}", rows.collect::<String>())
}

#[test]
fn strategies_are_scored_side_by_side() {
    let table = snug(&["backtest", "-f", "-"], &usage(3)).out;
    assert!(table.starts_with("STRATEGY   CORE-HOURS   ×TODAY   ×VPA   GIB-HOURS"), "{table}");
    let names: Vec<_> = table.lines().take(5).filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(names, ["STRATEGY", "adaptive", "balanced", "vpa", "krr"]);

    let flags = "backtest -f - -o json --strategy vpa --warm-up 1h --cpu-price 2 --memory-price 1024";
    let mut outcome = snug(&flags.split(' ').collect::<Vec<_>>(), &usage(49)).json()["strategies"][0].take();
    let ratios = ["againstToday", "againstVpa"]
        .map(|other| outcome.as_object_mut().unwrap().remove(other).unwrap()["cost"].take());
    assert_eq!(ratios, [json!(null), json!(1.0)]);
    outcome.as_object_mut().unwrap().values_mut().filter(|value| value.is_f64()).for_each(|value| {
        *value = json!((value.as_f64().unwrap() * 1000.0).round() / 1000.0);
    });
    // The strategy requests 573m and 1156Mi for 48 hours, and usage exceeds that in one row of 192.
    let expected = json!({
        "name": "vpa", "cpuSlack": 0.123, "cpuSamplesOver": 0.005, "memorySlack": 0.13, "memoryDaysOver": 0.5,
        "changes": 0, "coreHours": 27.504, "gibHours": 54.188, "cost": 55543.008,
        "cpuUseOver": 0.004, "memoryUseOver": 0.004, "cpuChangesPerDay": 0.0,
    });
    assert_eq!(outcome, expected);
}

#[test]
fn the_bill_is_compared_with_todays_requests_and_with_vpa_even_if_that_is_not_shown() {
    let input = usage(12).replace("memory\n", "memory,cpu_request,memory_request\n").replace("Mi\n", "Mi,2,2000Mi\n");
    let scores = snug(&["backtest", "-f", "-", "--strategy", "krr", "-o", "json"], &input).json();
    let [krr] = &scores["strategies"].as_array().unwrap()[..] else { panic!("{scores}") };
    let percent = |other: &str, hours: &str| (krr[other][hours].as_f64().unwrap() * 100.0).round();
    assert_eq!([percent("againstToday", "coreHours"), percent("againstToday", "gibHours")], [25.0, 58.0]);
    assert_eq!([percent("againstVpa", "coreHours"), percent("againstVpa", "gibHours")], [87.0, 100.0]);
}

#[test]
fn a_series_has_the_rows_of_its_input_and_is_empty_until_there_is_a_value() {
    let input = "Time;Workload;CPU;Memory\r\n2027-01-15T08:30:00Z;=web;1;1Gi\r\n2027-01-15T08:30:00Z;job/a,b;;1Gi\r\n\
        2027-01-15T09:30:00Z;=web;9;9Gi\r\n2027-01-15T09:30:00Z;job/a,b;;1Gi\r\n";
    let expected = "time,workload,cpu,memory\n2027-01-15T08:30:00Z,'=web,,\n2027-01-15T08:30:00Z,\"job/a,b\",,\n\
        2027-01-15T09:30:00Z,'=web,1,1237319680\n2027-01-15T09:30:00Z,\"job/a,b\",,1237319680\n";
    assert_eq!(snug(&["backtest", "-f", "-", "--series", "--strategy", "krr"], input).out, expected);
}

#[test]
fn policies_among_the_files_choose_the_strategy_and_the_windows() {
    let policies = tempfile::NamedTempFile::new().unwrap();
    let text = "{kind: RecommendationPolicy, metadata: {name: capped}, spec: {strategyType: adaptive, limits: {requestMax: {cpu: 200m}}}}\n---\n\
        {kind: AutoscalingPolicy, metadata: {name: noon}, spec: {recommendationPolicyName: capped, updateResources: [cpu],
          targetRefs: [{apiVersion: apps/v1, kind: Deployment}], updateSchedule: [{name: noon, mode: inplace, schedule: '0 12 * * *', duration: 1h}]}}";
    std::fs::write(&policies, text).unwrap();
    let series = snug(&["backtest", "--series", "-f", "-", policies.path().to_str().unwrap()], &usage(5)).out;
    let requests: Vec<_> = series.lines().skip(1).map(|line| line.split_once(",web,").unwrap().1).collect();
    assert_eq!(requests, [vec![","; 16], vec!["0.2,"; 4]].concat());
}

#[test]
fn a_stored_history_is_replayed() {
    let spec = json!({
        "targetRef": {"kind": "Deployment", "name": "web"}, "version": 1, "savedAt": "2027-01-15T08:15:00Z",
        "containers": [{"name": "app", "series": "eJxjath2h5XtAv95/mv8xxgZmLgAOtcFlQ=="}],
    });
    let history = json!({"apiVersion": "snug.dev/v1", "kind": "UsageHistory", "metadata": {"name": "deployment-web"}, "spec": spec});
    let ran = snug(&["backtest", "-f", "-", "--series"], &json!({"kind": "List", "items": [history]}).to_string());
    assert_eq!(ran.out, "time,workload,cpu,memory\n1800000300,web,,\n1800000900,web,,\n");
    assert!(ran.err.contains("no row has a request"), "{}", ran.err);
}

#[test]
fn a_mistake_says_what_to_write() {
    let cases = [
        ("--strategy best", 2, "name one of adaptive"),
        ("--series --strategy vpa,krr", 2, "one strategy"),
        ("--schedule often", 2, "write @hourly"),
        ("--set lerning-period=P1D", 2, "learning-period"),
        ("--cpu-price NaN", 2, "write a number"),
    ];
    for (flags, code, part) in cases {
        let ran = snug(&[vec!["backtest", "-f", "-"], flags.split(' ').collect()].concat(), &usage(2));
        assert!(ran.code == code && ran.err.contains(part), "{flags}: {}", ran.err);
    }
    assert_eq!(snug(&["backtest", "-f", "-"], "time,workload,cpu,memory\n").code, 1);
}

#[test]
fn rows_of_single_pods_and_of_whole_days_are_each_paid_for_and_printed() {
    let rows = (0..11).flat_map(|day| ["a", "b"].map(|pod| format!("{},web,{pod},1,1Gi\n", START + 86_400 * day)));
    let input = format!("time,workload,pod,cpu,memory\n{}", rows.collect::<String>());
    assert_eq!(snug(&["backtest", "-f", "-", "--series"], &input).out.lines().count(), 23);
    let scores = snug(&["backtest", "-f", "-", "--strategy", "krr", "-o", "json"], &input).json();
    assert_eq!(scores["strategies"][0]["coreHours"], 480.0);
}

#[test]
fn the_last_tick_of_the_day_sizes_for_the_night() {
    let rows = (1..24 * 10).map(|hour| {
        let time = START + 3600 * hour;
        format!("{time},web,{},1Gi\n", if (20..23).contains(&(time / 3600 % 24)) { 2.0 } else { 0.25 })
    });
    let input = format!("time,workload,cpu,memory\n{}", rows.collect::<String>());
    let flags = [
        "backtest",
        "-f",
        "-",
        "--strategy=adaptive",
        "--schedule=0 9-17 * * *",
        "--set=apply.method=recreate",
        "--warm-up=72h",
        "-ojson",
    ];
    assert_eq!(snug(&flags, &input).json()["strategies"][0]["cpuSamplesOver"], 0.0);
}
