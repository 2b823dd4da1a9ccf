use std::io::ErrorKind::WouldBlock;
use std::net::TcpStream;
use std::process::Command;

use serde_json::{Value, json};

use crate::ca_bundle;
use crate::support::api::Scope;
use crate::support::during::during;
use crate::support::manifests::{merged, pod_of, recommendation, review, workload};
use crate::support::process::{Snug, free_port};
use crate::support::{await_eq, await_true, run};

struct Reply {
    /// The status code and the HTTP version, such as `200 1.1`.
    status: String,
    connection: String,
    body: Value,
}

fn post(snug: &Snug, body: &str, flags: &[&str]) -> Reply {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("ca"), ca_bundle()).unwrap();
    std::fs::write(directory.path().join("body"), body).unwrap();
    let mut curl = Command::new("curl");
    curl.current_dir(&directory).args([
        "--silent",
        "--noproxy",
        "*",
        "--cacert",
        "ca",
        "--data-binary",
        "@body",
        "--output",
        "reply",
    ]);
    curl.args(["--write-out", "%{http_code} %{http_version}\n%header{connection}"]).args(flags);
    let printed = String::from_utf8(
        curl.arg(format!("https://127.0.0.1:{}/mutate?timeout=3s", snug.https)).output().unwrap().stdout,
    )
    .unwrap();
    let (status, connection) = printed.split_once('\n').unwrap();
    let body =
        serde_json::from_slice(&std::fs::read(directory.path().join("reply")).unwrap_or_default()).unwrap_or_default();
    Reply { status: status.into(), connection: connection.into(), body }
}

fn sizable_review(namespace: &str) -> Value {
    let scope = Scope::create(namespace, true);
    scope.apply(recommendation("ReplicaSet", "web", "cpu: 250m"));
    let pod = pod_of(&scope.apply(merged(workload("ReplicaSet", "web"), "spec: {replicas: 0}")));
    scope.await_state("replicaset-web", "AtTarget");
    review(namespace, &pod)
}

#[test]
fn reviews_are_answered_over_http_1_and_2() {
    let snug = Snug::start("protocols-snug", &[]);
    let review = sizable_review("protocols").to_string();
    for (flag, status) in [("--http1.1", "200 1.1"), ("--http2", "200 2")] {
        let reply = post(&snug, &review, &[flag]);
        assert_eq!((reply.status.as_str(), &reply.body["response"]["patchType"]), (status, &json!("JSONPatch")));
    }
    assert!(snug.log().lines().all(|line| serde_json::from_str::<Value>(line).unwrap()["message"].is_string()));
}

#[test]
fn a_bad_review_gets_a_4xx_and_the_server_carries_on() {
    let snug = Snug::start("garbage-snug", &[]);
    let good = sizable_review("garbage");
    let deep = good
        .to_string()
        .replace("\"oldObject\":null", &format!("\"oldObject\":{}{}", "[".repeat(100_000), "]".repeat(100_000)));
    for (body, status) in
        [("{".into(), "400 1.1"), ("{}".into(), "400 1.1"), (deep, "400 1.1"), (" ".repeat(8 << 20), "413 1.1")]
    {
        assert_eq!(post(&snug, &body, &["--http1.1"]).status, status);
    }
    assert_eq!(
        post(&snug, &" ".repeat(8 << 20), &["--http1.1", "--header", "Transfer-Encoding: chunked"]).status,
        "413 1.1"
    );

    let unreadable = merged(good.clone(), "request: {object: {spec: {containers: 7}}}");
    let response = &post(&snug, &unreadable.to_string(), &[]).body["response"];
    assert_eq!(
        (&response["allowed"], &response["uid"], &response["patch"]),
        (&json!(true), &good["request"]["uid"], &Value::Null)
    );
    assert!(response["auditAnnotations"]["reasons"].as_str().unwrap().starts_with("Unreadable: spec.containers"));
    assert!(post(&snug, &good.to_string(), &[]).body["response"]["patch"].is_string());
}

#[test]
fn after_sigterm_it_is_unready_and_still_admits_until_a_second_signal() {
    let mut snug = Snug::start("drain-snug", &["--shutdown-delay", "1h"]);
    let review = sizable_review("drain").to_string();
    snug.signal("TERM");
    await_eq(|| snug.get("/readyz"), "waiting for shutdown\n");
    let reply = post(&snug, &review, &["--http1.1"]);
    assert_eq!((reply.body["response"]["patch"].is_string(), reply.connection.as_str()), (true, "close"));
    snug.signal("TERM");
    assert!(snug.child.wait().unwrap().success());
}

#[test]
fn it_is_not_ready_until_it_has_read_everything() {
    let home = Scope::create("unsynced-snug", false);
    let kubeconfig = tempfile::NamedTempFile::new().unwrap();
    let mut config: Value =
        serde_json::from_str(&run("kubectl", &["config", "view", "--flatten", "-o", "json"])).unwrap();
    config["users"][0]["user"]["as"] = "nobody".into();
    std::fs::write(&kubeconfig, config.to_string()).unwrap();

    let snug =
        Snug::spawn(&home.0, free_port(), &["--roles", "applier", "--kubeconfig", kubeconfig.path().to_str().unwrap()]);
    await_true(|| snug.metric("snug_watch_errors_total") > 0);
    assert_eq!(snug.get("/healthz"), "ok\n");
    assert!(snug.get("/readyz").contains("the list of LimitRanges"));
    run("kubectl", &["create", "clusterrolebinding", "nobody", "--clusterrole", "cluster-admin", "--user", "nobody"]);
    snug.await_ready();
}

#[test]
fn a_flood_of_silent_connections_is_cut_off_and_another_address_is_still_answered() {
    let snug = Snug::start("flooded-snug", &[]);
    let review = sizable_review("flooded").to_string();
    let flood: Vec<_> = (0..400).map(|_| TcpStream::connect(("127.0.0.1", snug.https)).unwrap()).collect();
    flood.iter().for_each(|stream| stream.set_nonblocking(true).unwrap());
    let open =
        || flood.iter().filter(|stream| stream.peek(&mut [0]).is_err_and(|error| error.kind() == WouldBlock)).count();
    await_true(|| (1..=256).contains(&open()));
    assert_eq!(post(&snug, &review, &["--http1.1", "--interface", "127.0.0.2"]).status, "200 1.1");
    await_eq(open, 0);
}

#[test]
fn slow_bodies_share_a_bounded_budget_hold_up_no_review_and_time_out() {
    let snug = Snug::start("slow-snug", &[]);
    let review = sizable_review("slow").to_string();
    // Each request sends its 6 MiB at once, and never the rest that its Content-Length announces.
    let body = " ".repeat(6 << 20);
    let send = || post(&snug, &body, &["--http1.1", "--header", "Content-Length: 7000000"]).status;
    let flood =
        || std::thread::scope(|threads| [(); 14].map(|()| threads.spawn(send)).map(|sent| sent.join().unwrap()));
    let statuses = during(500, || assert_eq!(post(&snug, &review, &["--http1.1"]).status, "200 1.1"), flood);
    assert!((1..=10).contains(&statuses.iter().filter(|status| *status == "408 1.1").count()), "{statuses:?}");
}
