//! Tests snug against other projects' real files, and against Kruize's own results for real usage. `SAMPLES` names the
//! directory that holds them.

#![expect(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

fn samples(directory: &str, start: &str) -> Vec<String> {
    let directory = PathBuf::from(std::env::var("SAMPLES").unwrap()).join(directory);
    let entries = std::fs::read_dir(directory).unwrap().map(Result::unwrap);
    let named = entries.filter(|entry| entry.file_name().to_str().unwrap().starts_with(start));
    let found: Vec<String> = named.map(|entry| entry.path().display().to_string()).collect();
    assert!(!found.is_empty(), "no sample starts with {start}");
    found
}

/// Runs snug, and returns the JSON that it printed and its warnings.
fn snug(args: &[&str]) -> (Value, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_snug")).args(args).output().unwrap();
    let warnings = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{args:?}: {warnings}");
    (serde_json::from_slice(&output.stdout).unwrap(), warnings)
}

#[test]
fn every_expected_value_of_the_oracles_is_matched() {
    for file in samples("kruize", "oracle-") {
        let text = std::fs::read_to_string(&file).unwrap();
        let (header, rows): (&str, Vec<&str>) = (text.lines().next().unwrap(), text.lines().skip(1).collect());
        let columns: Vec<&str> = header.split(',').collect();
        let first = columns.iter().position(|name| name.starts_with("cost_")).unwrap();
        let cases: Vec<usize> =
            (0..rows.len()).filter(|&row| !rows[row].split(',').nth(first + 1).unwrap().is_empty()).collect();

        // Each case becomes a workload of its own, whose usage is every row up to and including the case's row.
        let mut input = format!("namespace,{header}\n");
        cases.iter().for_each(|case| input.extend(rows[..=*case].iter().map(|row| format!("{case:05},{row}\n"))));
        let path = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&path, input).unwrap();
        let (results, _) = snug(&[
            "recommend",
            "-o",
            "kruize",
            "--accelerator",
            "NVIDIA-A100-SXM4-40GB",
            "-f",
            path.path().to_str().unwrap(),
        ]);
        assert_eq!(results.as_array().unwrap().len(), cases.len());

        for (case, result) in cases.iter().zip(results.as_array().unwrap()) {
            let object = &result["kubernetes_objects"][0];
            let data = &object.get("namespaces").unwrap_or(&object["containers"][0])["recommendations"]["data"];
            let terms = &data[rows[*case].split(',').next().unwrap()]["recommendation_terms"];
            for (column, expected) in columns.iter().zip(rows[*case].split(',')).skip(first) {
                let words: Vec<&str> = column.split('_').collect();
                let resources =
                    &terms[format!("{}_term", words[1])]["recommendation_engines"][words[0]]["config"]["resources"];
                let amount = resources["requests"][words[3]]["amount"].as_f64();
                let matches = match (words[3], expected.parse::<f64>()) {
                    ("accelerator", _) if expected.is_empty() => !resources.to_string().contains("nvidia"),
                    ("accelerator", _) => resources["limits"][expected]["amount"] == 1.0,
                    (_, Ok(expected)) => {
                        amount.is_some_and(|amount| (amount - expected).abs() <= 1e-9 * expected.max(1.0))
                    }
                    (_, Err(_)) => amount.is_none(),
                };
                assert!(matches, "{file}, row {case}, {column}: {expected:?} is not in {resources}");
            }
        }
        println!("{file}: {} values", cases.len() * (columns.len() - first));
    }
}

#[test]
fn every_knative_case_is_judged_as_knative_judges_it() {
    let file: Value = serde_json::from_slice(&std::fs::read(&samples("knative", "cases")[0]).unwrap()).unwrap();
    let cases = file.as_array().unwrap();
    assert_eq!(cases.len(), 81);
    for case in cases {
        let template = json!({"metadata": {"annotations": case["annotations"]}, "spec": {"containers": [{}]}});
        let service = json!({"apiVersion": "serving.knative.dev/v1", "kind": "Service", "metadata": {"name": "case"}, "spec": {"template": template}});
        let config = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "config-autoscaler"}, "data": case["config"]});
        let input = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&input, format!("{service}\n---\n{config}")).unwrap();
        let ran = Command::new(env!("CARGO_BIN_EXE_snug"))
            .args(["validate", "-o", "json", "-f"])
            .arg(input.path())
            .output()
            .unwrap();
        let report: Value = serde_json::from_slice(&ran.stdout).unwrap();
        let errors = report["findings"].as_array().unwrap().iter().filter(|finding| finding["severity"] == "error");
        let mut blamed: Vec<&str> =
            errors.map(|error| error["message"].as_str().unwrap().split(' ').next().unwrap()).collect();
        blamed.sort_unstable();
        assert_eq!(
            json!([ran.status.success(), blamed]),
            json!([case["valid"], case["keys_blamed"]]),
            "{}",
            case["name"]
        );
    }
    let [config, services] = ["config-", "services-"].map(|start| samples("knative", start).remove(0));
    assert_eq!(snug(&["validate", "-o", "json", "-f", &config, &services]).0, json!({"objects": 4, "findings": []}));
}

#[test]
fn every_other_sample_is_read() {
    let mut unread: Vec<String> =
        ["kruize", "krr", "vpa", "cloudpilot"].iter().flat_map(|system| samples(system, "")).collect();
    unread.retain(|file| !file.contains("oracle-"));
    let cases = [
        ("kruize", "recs-terms-namespace", "", "never applies"),
        ("kruize", "recs-terms-accelerator", "Recommendation", "nvidia.com/mig-"),
        ("kruize", "recs-", "Recommendation", ""),
        ("kruize", "metric-profile-", "MetricProfile", ""),
        ("kruize", "performance-profile-", "MetricProfile", ""),
        ("kruize", "update-results-accelerator", "Recommendation", ""),
        ("kruize", "update-results-namespace", "", "never applies"),
        ("kruize", "list-experiments-", "Recommendation", "no usable samples"),
        ("krr", "", "Recommendation", "Not enough data"),
        ("vpa", "vpa-crd", "", "skipped"),
        ("vpa", "", "Recommendation", ""),
        ("cloudpilot", "", "RecommendationPolicy", ""),
    ];
    for (system, start, kind, warning) in cases {
        let named = samples(system, start);
        for file in unread.extract_if(.., |file| named.contains(file)) {
            let command: &[&str] = if file.contains("results") { &["recommend"] } else { &["import", system] };
            let (list, warnings) = snug(&[command, &["-o", "json", "-f", &file]].concat());
            assert!(
                list["items"][0]["kind"].as_str().unwrap_or_default() == kind && warnings.contains(warning),
                "{file}: {list} {warnings}"
            );
        }
    }
    assert_eq!(unread, [""; 0]);
}

#[test]
fn adaptive_costs_less_than_vpas_rule_and_overruns_less() {
    let trace = samples("../traces", "google-2011").remove(0);
    let scores = snug(&["backtest", "-f", &trace, "--warm-up", "72h", "--strategy", "adaptive,vpa", "-o", "json"]).0;
    let [adaptive, vpa] = [0, 1].map(|place| &scores["strategies"][place]);
    for figure in ["cpuSamplesOver", "cpuUseOver", "memoryDaysOver"] {
        assert!(adaptive[figure].as_f64().unwrap() < vpa[figure].as_f64().unwrap(), "{figure}: {scores}");
    }
    for (figure, most) in [("/againstVpa/coreHours", 0.93), ("/againstVpa/gibHours", 0.97), ("/cpuChangesPerDay", 10.0)]
    {
        assert!(adaptive.pointer(figure).unwrap().as_f64().unwrap() <= most, "{figure}: {adaptive}");
    }
}
