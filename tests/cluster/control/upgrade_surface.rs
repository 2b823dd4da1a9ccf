//! Checks the parts of each release's public surface that need a cluster, over the objects that the release stored.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{add_node, report_running, with_kubelet};
use crate::name;
use crate::release::{HOME, TENANT, etcd, start_kubelet, start_prometheus, start_snug};
use crate::released::Release;
use crate::released::surface::{Surface, each};
use crate::support::api::{CLUSTER, Scope};
use crate::support::console::Console;
use crate::support::manifests::{container, merged, pod_of, review, workload};
use crate::support::metrics::{documented, parse};
use crate::support::process::{SNUG, Snug};
use crate::support::{await_eq, await_true, run};

#[test]
fn every_released_output_tool_route_and_metric_is_still_served() {
    for release in Release::all() {
        let (scope, _stored) = (Scope(TENANT.into()), etcd::load(&release));
        let (_kubelet, prometheus) = (start_kubelet(), start_prometheus());
        add_node();
        // Deletes a history to force a checkpoint: snug saves a missing one at once, and any other only after an hour.
        scope.delete("UsageHistory", "deployment-monitored");
        let snug = start_snug(&[&format!("--prometheus-url=http://127.0.0.1:{}", prometheus.port)]);
        await_true(|| snug.metric("snug_history_checkpoints_total") > 0 && snug.metric("snug_reconciles_total") > 0);

        let workloads: Vec<Value> =
            scope.list("Sizing").iter().map(|sizing| sizing["spec"]["targetRef"].clone()).collect();
        await_eq(|| tools(&workloads).lost_since(&release, "mcp"), [""; 0]);
        assert_eq!(routes(&snug).lost_since(&release, "routes"), [""; 0]);
        await_eq(|| outputs(&scope, &workloads).lost_since(&release, "cluster-outputs"), [""; 0]);
        provoke_every_metric(&scope);
        if Release::being_locked().is_some() {
            let unserved =
                || documented().into_keys().filter(|name| !snug.get("/metrics").contains(name)).collect::<Vec<_>>();
            await_eq(unserved, [""; 0]);
        }
        await_eq(|| metrics(&snug).lost_since(&release, "metrics"), [""; 0]);
    }
}

/// Records the exit code and the shape of the output of each command that reads or changes a cluster.
fn outputs(scope: &Scope, workloads: &[Value]) -> Surface {
    let mut surface = Surface::default();
    for workload in workloads.iter().filter(|workload| workload["kind"] == "Deployment") {
        add_output(&mut surface, "explain", &format!("deployment/{} -o json", workload["name"].as_str().unwrap()));
    }
    let commands = [
        ("status", "-o json"),
        ("status", "deployment/none"),
        ("explain", "deployment/none"),
        ("doctor", "-o json"),
        ("export", "-o json"),
        ("export --format csv", ""),
        ("export --format kruize", ""),
        ("apply", "deployment/none"),
        ("apply", "deployment/paused -o json"),
        ("apply", "deployment/resize-failed --wait --timeout 1s -o json"),
        ("apply", "deployment/applied -o json"),
        ("pause", "deployment/applied --wait -o json"),
        ("restore", "deployment/applied -o json"),
        ("resume", "deployment/applied --wait -o json"),
    ];
    commands.iter().for_each(|(command, arguments)| add_output(&mut surface, command, arguments));
    for condition in scope.list("Sizing").iter().flat_map(|sizing| each(&sizing["status"]["conditions"])) {
        surface.add(format!("Sizing: condition {}", condition["type"].as_str().unwrap()));
    }
    surface
}

fn add_output(surface: &mut Surface, command: &str, arguments: &str) {
    // `snug doctor` takes snug's own namespace, where the other commands take the workloads'.
    let namespace = if command == "doctor" { HOME } else { TENANT };
    let line = format!("{command} {arguments}");
    let output = Command::new(SNUG).args(line.split_whitespace()).args(["-n", namespace]).output().unwrap();
    surface.add(format!("{}: exits {}", line.trim_end(), output.status.code().unwrap()));
    if let Ok(printed) = serde_json::from_slice(&output.stdout) {
        surface.add_shape(&format!("{command} $"), &printed);
    } else if command.ends_with("csv") {
        let header = output.stdout.lines().next().unwrap().unwrap();
        (0..).zip(header.split(',')).for_each(|(index, name)| surface.add(format!("{command}: column {index} {name}")));
    }
}

/// Records the arguments of each MCP tool, and the shape of its answers.
fn tools(workloads: &[Value]) -> Surface {
    let mut server =
        Command::new(SNUG).args(["mcp", "-n", TENANT]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, mut output) = (server.stdin.take().unwrap(), BufReader::new(server.stdout.take().unwrap()).lines());
    let mut ids = 0..;
    let mut ask = move |method: &str, params: Value| {
        writeln!(input, "{}", json!({"jsonrpc": "2.0", "id": ids.next(), "method": method, "params": params})).unwrap();
        let mut answer: Value = serde_json::from_str(&output.next().unwrap().unwrap()).unwrap();
        assert!(answer["result"].is_object() && answer["result"]["isError"] != true, "{params}: {answer}");
        if method == "initialize" {
            writeln!(input, "{}", json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).unwrap();
        }
        answer["result"].take()
    };
    let client = json!({"name": "test", "version": "0"});
    ask("initialize", json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}));

    let mut surface = Surface::default();
    for tool in each(&ask("tools/list", json!({}))["tools"]) {
        surface.add_schema(&format!("{} arguments", tool["name"].as_str().unwrap()), &tool["inputSchema"]);
    }
    let about = |workload: &Value| json!({"namespace": TENANT, "kind": workload["kind"], "name": workload["name"]});
    let measured = about(&json!({"kind": "Deployment", "name": "measured"}));
    let calls = [
        ("get_workload_autoscaler_configuration", json!({})),
        ("list_recommendation_policies", json!({})),
        ("get_recommendation_policy", json!({"name": "measured"})),
        ("list_autoscaling_policies", json!({})),
        ("get_autoscaling_policy", json!({"name": "governed"})),
        ("list_workloads", json!({})),
        ("list_workloads", json!({"limit": 1})),
        ("get_workload_runtime_metrics", merged(measured, "metric: jvm")),
    ];
    for (tool, arguments) in calls.into_iter().chain(workloads.iter().map(|one| ("get_workload_detail", about(one)))) {
        let mut answer = ask("tools/call", json!({"name": tool, "arguments": arguments}))["structuredContent"].take();
        // The explanation is the output of `snug explain`, whose shape is locked separately.
        if let Some(explanation) = answer.pointer_mut("/data/explanation").and_then(Value::as_object_mut) {
            explanation.clear();
        }
        surface.add_shape(&format!("{tool} $"), &answer);
    }
    drop(ask);
    assert!(server.wait().unwrap().success());
    surface
}

fn routes(snug: &Snug) -> Surface {
    let (mut surface, ca) = (Surface::default(), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&ca, crate::ca_bundle()).unwrap();
    let status = |url: String, flags: &[&str]| {
        let fixed = ["--silent", "--noproxy", "*", "--output", "/dev/null", "--write-out", "%{http_code}", &url];
        run("curl", &[&fixed, flags].concat())
    };
    for path in ["/healthz", "/readyz", "/metrics"] {
        surface.add(format!("serve GET {path}: {}", status(format!("http://127.0.0.1:{}{path}", snug.http), &[])));
    }
    let body = review(TENANT, &pod_of(&workload("Deployment", "web"))).to_string();
    for path in ["/mutate", "/validate"] {
        let flags = ["--cacert", ca.path().to_str().unwrap(), "--json", &body];
        surface
            .add(format!("serve POST {path}: {}", status(format!("https://127.0.0.1:{}{path}", snug.https), &flags)));
    }
    let console = Console::start(&["-n", TENANT]);
    let page = format!("/workloads/{TENANT}/deployment/resized");
    for path in ["/", "/workloads", "/policies", &page, &format!("{page}/pause")] {
        surface.add(format!("console GET {path}: {}", console.fetch(path, &[]).0));
    }
    surface
}

/// Causes the events that snug's metrics count, because a family of metrics is served only once it has a series.
fn provoke_every_metric(scope: &Scope) {
    let mut stray = pod_of(&merged(workload("ReplicaSet", "stray"), "{apiVersion: apps/v1, metadata: {uid: unseen}}"));
    stray["spec"]["schedulingGates"] = json!([{"name": "snug.dev/test"}]);
    scope.create_pod(&stray, false).unwrap();

    let mut unreadable = merged(workload("Deployment", "unreadable"), "spec: {replicas: 0}");
    unreadable["spec"]["template"]["spec"]["containers"] = json!([container("app", "limits: {cpu: 100E}")]);
    scope.apply(unreadable);

    let mut killed = scope.await_pod("paused");
    let kill = json!({"reason": "OOMKilled", "exitCode": 137, "finishedAt": Timestamp::now()});
    killed["status"]["containerStatuses"][0]["lastState"] = json!({"terminated": kill});
    scope.patch("Pod", &format!("{}/status", name(&killed)), json!({"status": killed["status"]}));

    report_running(scope, &scope.await_pod("mid-boost"));
    with_kubelet(scope, || scope.assert_snug("restore deployment/patched --wait --timeout 80s", 0, "Restored"));
    with_kubelet(scope, || scope.assert_snug("restore deployment/jvm --replace --wait --timeout 80s", 0, "Restored"));
    // Deleting the CRD makes snug's watch of ScaledObjects fail.
    CLUSTER.delete("CustomResourceDefinition", "scaledobjects.keda.sh");
    await_true(|| CLUSTER.get("CustomResourceDefinition", "scaledobjects.keda.sh").is_null());
}

/// Records the type of each metric family, and the name and label names of each series.
fn metrics(snug: &Snug) -> Surface {
    let mut surface = Surface::default();
    for line in snug.get("/metrics").lines() {
        if let Some((family, kind)) = line.strip_prefix("# TYPE ").and_then(|rest| rest.split_once(' ')) {
            surface.add(format!("{family}: {kind}"));
        } else if !line.starts_with('#') {
            let (series, labels) = parse(line);
            surface.add(format!("{series}: series"));
            labels.iter().for_each(|(label, _)| surface.add(format!("{series}: label {label}")));
        }
    }
    surface
}
