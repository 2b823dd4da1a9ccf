//! Follows an OOM kill through a real Prometheus and Alertmanager, along the route in the docs, to a stand-in for Slack.

use std::fs::{File, read_to_string, write};
use std::process::{Child, Command};
use std::sync::Arc;

use axum::Router;
use axum::routing::post;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{WITHOUT_RECOMMENDER, add_node, report_running};
use crate::name;
use crate::prometheus::Prometheus;
use crate::support::api::{CLUSTER, Scope};
use crate::support::manifests::{merged, workload, yaml};
use crate::support::process::{Snug, free_port};
use crate::support::stand_in::serve_plain;
use crate::support::{await_true, run};

struct Alertmanager(Child);

impl Drop for Alertmanager {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Runs each of the dashboard's queries for one workload, and names the panels that have no data.
fn empty_panels(prometheus: &Prometheus, cluster: &str) -> Vec<String> {
    let dashboard: Value =
        serde_json::from_str(&read_to_string("manifests/chart/files/dashboard.json").unwrap()).unwrap();
    let has_data = |target: &Value| {
        let variables = [
            ("$cluster", cluster),
            ("$namespace", "alerted"),
            ("$workload", "deployment/web"),
            ("$__rate_interval", "1m"),
        ];
        let query = variables
            .iter()
            .fold(target["expr"].as_str().unwrap().to_owned(), |query, (name, value)| query.replace(name, value));
        let url = format!("http://127.0.0.1:{}/api/v1/query", prometheus.port);
        let answer =
            yaml(&run("curl", &["-fsS", "--noproxy", "*", &url, "--data-urlencode", &format!("query={query}")]));
        answer["data"]["result"] != json!([])
    };
    let panels = dashboard["panels"].as_array().unwrap().iter();
    panels
        .filter(|panel| !panel["targets"].as_array().unwrap().iter().any(has_data))
        .map(|panel| panel["title"].to_string())
        .collect()
}

#[test]
fn an_oom_kill_reaches_slack_with_the_name_of_its_workload() {
    add_node();
    let (scope, snug) =
        (Scope::create("alerted", true), Snug::start("alerted-snug", &[WITHOUT_RECOMMENDER, "--workload-metrics"]));
    scope.apply(merged(workload("Deployment", "web"), "metadata: {annotations: null}"));
    let mut pod = report_running(&scope, &scope.await_pod("web"));
    let now = Timestamp::now();
    let kill = format!(
        "{{restartCount: 1, lastState: {{terminated: {{reason: OOMKilled, exitCode: 137, finishedAt: '{now:.0}'}}}}}}"
    );
    let status = merged(pod["status"]["containerStatuses"][0].take(), &kill);
    scope.patch("Pod", &format!("{}/status", name(&pod)), json!({"status": {"containerStatuses": [status]}}));

    let messages = Arc::<Mutex<Vec<String>>>::default();
    let received = messages.clone();
    let receive = async move |body: String| {
        received.lock().push(body);
        "ok"
    };
    let slack = serve_plain(Router::new().route("/", post(receive)));
    let (directory, port) = (tempfile::tempdir().unwrap(), free_port());
    let path = |name: &str| format!("{}/{name}", directory.path().display());
    write(path("url"), format!("http://127.0.0.1:{}/", slack.port)).unwrap();
    let mut config = yaml(&read_to_string("docs/alertmanager.yaml").unwrap());
    config["receivers"][1]["slack_configs"][0]["api_url_file"] = path("url").into();
    config["route"]["group_wait"] = "0s".into();
    write(path("config.yaml"), config.to_string()).unwrap();
    assert!(run("tests/lab/alertmanager", &["--version"]).contains("alertmanager"));
    let mut command = Command::new("tests/lab/alertmanager");
    command.args(["--config.file", &path("config.yaml"), "--storage.path", &path("data"), "--cluster.listen-address="]);
    command.arg(format!("--web.listen-address=127.0.0.1:{port}")).stderr(File::create(path("log")).unwrap());
    let _alertmanager = Alertmanager(command.spawn().unwrap());

    let config = json!({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [std::fs::canonicalize("manifests/chart/files/alerts.yaml").unwrap()],
        "alerting": {"alertmanagers": [{"static_configs": [{"targets": [format!("127.0.0.1:{port}")]}]}]},
        "scrape_configs": [{"job_name": "snug", "honor_labels": true, "static_configs": [
            {"targets": [format!("127.0.0.1:{}", snug.http)], "labels": {"cluster": "east", "namespace": "alerted-snug"}},
        ]}],
    });
    let prometheus = Prometheus::with("127.0.0.1", "# EOF\n", &config.to_string(), &["--rules.alert.resend-delay=1s"]);
    let expected =
        ["Container app of deployment/web in alerted was OOM-killed", "snug explain -n alerted deployment/web", "east"];
    await_true(|| messages.lock().iter().any(|message| expected.iter().all(|part| message.contains(part))));

    let empty = empty_panels(&prometheus, "east");
    assert!(empty.iter().all(|title| !title.contains("orkload") && !title.contains("container")), "{empty:?}");
    assert!(empty_panels(&prometheus, "west").len() > 20);
    CLUSTER.delete("Namespace", "alerted");
}
