use std::io::Write;

use crate::snug;

fn usage(rows: &[&str]) -> String {
    let rows = rows.iter().zip(1..).map(|(row, index)| format!("{},web,{row},1,1Gi\n", 1_800_000_000 - 300 * index));
    format!("time,workload,cpu,memory,cpu_request,memory_request\n{}", rows.collect::<String>())
}

#[test]
fn the_table_shows_what_each_container_would_save() {
    let ran = snug(&["recommend", "-f", "-"], &usage(&["0.1,100Mi"; 3]));
    let row: Vec<&str> =
        ran.out.lines().nth(1).unwrap().split("   ").map(str::trim).filter(|cell| !cell.is_empty()).collect();
    assert_eq!(row, ["-", "deployment/web", "app", "1", "1 → 250m", "1Gi → 308Mi", "750m", "716Mi", "15m", "15m"]);
    assert!(ran.out.contains("the policy's minimum request (requestMin) decides the cpu of 250m"), "{}", ran.out);
    assert!(
        ran.out.contains("By balanced. The workloads request 1 core and 1 GiB. snug would save 750m CPU and 716 MiB.")
    );
}

#[test]
fn with_a_week_of_usage_a_weekly_peak_counts_and_the_window_is_the_one_that_was_used() {
    let rows: Vec<&str> =
        (0..14 * 288).map(|row| if row % (7 * 288) == 5 * 288 { "0.1,6000Mi" } else { "0.1,2000Mi" }).collect();
    let table = snug(&["recommend", "-f", "-"], &usage(&rows)).out;
    let row: Vec<&str> = table.lines().nth(1).unwrap().split_whitespace().collect();
    assert!(table.contains("1Gi → 62") && table.contains("By adaptive.") && row.ends_with(&["8d", "8d"]), "{table}");
    let table = snug(&["recommend", "-f", "-", "--policy", "balanced"], &usage(&rows)).out;
    assert!(table.lines().nth(1).unwrap().split_whitespace().rev().take(2).eq(["2d", "24h"]), "{table}");
}

#[test]
fn recommendations_follow_the_documented_policy_and_can_be_applied() {
    let directory = tempfile::tempdir().unwrap();
    let policy = include_str!("../../docs/concepts/recommender.md")
        .split("```yaml\n")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    std::fs::write(directory.path().join("policy.yaml"), policy).unwrap();
    let file = std::fs::File::create(directory.path().join("usage.csv.gz")).unwrap();
    flate2::write::GzEncoder::new(file, flate2::Compression::fast()).write_all(usage(&["9,20Mi"]).as_bytes()).unwrap();
    let ran = snug(&["recommend", "-n", "shop", "-o", "json", "-f", directory.path().to_str().unwrap()], "");
    let object = &ran.json()["items"][0];
    assert_eq!(
        (&object["metadata"]["namespace"], &object["spec"]["containers"][0]["requests"]["cpu"]),
        (&"shop".into(), &"2".into())
    );
    assert_eq!(snug(&["validate", "-f", "-"], &format!("{policy}---\n{}", ran.out)).code, 0);
}

#[test]
fn impossible_samples_are_reported_and_never_become_a_recommendation() {
    let ran = snug(&["recommend", "-f", "-", "-o", "json"], &usage(&["NaN,-1", "inf,0", ","]));
    assert!(ran.code == 1 && ran.out.contains(r#""items": []"#), "{}", ran.out);
    assert!(ran.err.contains("is left out, as are 2 more") && ran.err.contains("no usable samples"), "{}", ran.err);
}

#[test]
fn flags_that_cannot_work_together_are_bad_usage_and_repeat_no_secret() {
    let cases: [(&[&str], &str); 6] = [
        (&["--model", "cost,performance"], "give one of each"),
        (&["--policy", "thrifty"], "name one of adaptive, balanced"),
        (&["--policy", "balanced", "-o", "kruize"], "needs the strategy kruize"),
        (&["--prometheus-url", "ftp://me:secret@127.0.0.1"], "write it like https://"),
        (&["--prometheus-url", "http://127.0.0.1:1", "--prometheus-header", "a secret"], "write it like X-Scope"),
        (&["--prometheus-username", "me"], "--prometheus-password-file"),
    ];
    for (flags, hint) in cases {
        let ran = snug(&[&["recommend", "-f", "-"], flags].concat(), &usage(&["1,1Gi"]));
        assert!(ran.code == 2 && ran.err.contains(hint) && !ran.err.contains("secret"), "{flags:?}: {}", ran.err);
    }
}

#[test]
fn the_busiest_pod_counts_and_a_row_with_a_wrong_year_is_pointed_out() {
    let rows = "time,pod,cpu\n1800000001,a,2\n1800000002,b,0.1\n1800000003,c,0.1\n";
    assert!(snug(&["recommend", "-f", "-", "--policy", "cost-savings"], rows).out.contains("→ 2"));
    assert!(
        snug(&["recommend", "-f", "-"], &format!("{rows}1900000000,a,0.1")).out.contains("the 3 intervals before 2030")
    );
}

#[test]
fn a_scan_needs_a_cluster() {
    let ran = snug(&["recommend", "--prometheus-url", "http://127.0.0.1:1"], "");
    assert!(ran.code == 1 && ran.err.contains("cannot find a cluster"), "{}", ran.err);
}

#[test]
fn groups_and_node_classes_give_recommendations_that_validate() {
    let rows = (1..=30).flat_map(|run| {
        let time = 1_800_000_000 - 300 * run;
        [
            format!("{time},ci,group,Load_X,build-x{run}k2p,0.5,100Mi\n"),
            format!("{time},ci,daemonset,agent@big,app,2,100Mi\n"),
            format!("{time},ci,daemonset,agent@small,app,0.1,100Mi\n"),
        ]
    });
    let usage = format!("time,namespace,kind,workload,container,cpu,memory\n{}", rows.collect::<String>());
    let ran = snug(&["recommend", "-f", "-", "-o", "json"], &usage);
    assert!(!ran.err.contains("no such name"), "{}", ran.err);
    let items = serde_json::from_str::<serde_json::Value>(&ran.out).unwrap()["items"].take();
    let (agent, group) = (&items[0]["spec"], &items[1]["spec"]);
    assert_eq!(agent["containers"], agent["nodeClasses"][0]["containers"]);
    assert_eq!(agent["nodeClasses"][1]["value"], "small");
    assert!(group["containers"][0]["name"] == "build" && group["containers"][1].is_null(), "{group}");
    assert_eq!(snug(&["validate", "-f", "-"], &ran.out).code, 0);
}

#[test]
fn a_table_is_read_in_its_own_units_and_what_is_left_out_is_named() {
    let ran =
        snug(&["recommend", "-f", "-"], "date;deployment;CPU (m);Memory (MiB);node\n15.01.2027 8:00;web;900;100;a\n");
    let plain = snug(&["recommend", "-f", "-"], "time,workload,cpu,memory\n1800000000,web,0.9,100Mi\n");
    assert_eq!((ran.code, ran.out), (0, plain.out));
    assert_eq!(ran.err, "warning: standard input: these columns are left out: node\n");
}
