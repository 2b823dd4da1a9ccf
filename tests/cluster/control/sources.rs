//! Tests Prometheus, Kruize and the VerticalPodAutoscaler as sources.

use std::sync::Arc;

use axum::Router;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::routing::{get, post};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{add_node, report_running, with_kubelet};
use crate::prometheus::{DAY, Past, Prometheus, balanced};
use crate::support::api::{CLUSTER, Scope};
use crate::support::manifests::{annotated, minimal_crd, recommendation_policy, workload, yaml};
use crate::support::process::{SNUG, Snug};
use crate::support::stand_in::serve_plain;
use crate::support::{await_eq, await_true, run};
use crate::{cpu, is_near};

fn start(namespace: &str, args: &[&str]) -> (Scope, Snug) {
    add_node();
    (Scope::create(namespace, true), Snug::start(&format!("{namespace}-snug"), args))
}

#[test]
fn a_prometheus_with_a_low_limit_serves_a_scan_a_kruize_profile_and_startup_values() {
    let past = [
        Past::new("queried", "web-6d4b75cb6d-x2x4z", 0..3 * DAY, 1.0),
        Past::new("queried", "web-api-6d4b75cb6d-x2x4z", 0..3 * DAY, 2.0),
    ];
    let prometheus = Prometheus::start("127.0.0.1", &past, "{}", &["--query.max-samples=1000"]);
    let (url, scope) = (format!("http://127.0.0.1:{}", prometheus.port), Scope::create("queried", false));
    let boosted = "startup-boost.enabled: 'true', startup-boost.recommendation-policy: startup-balanced";
    scope.apply(annotated(workload("Deployment", "web"), boosted));
    scope.apply(annotated(workload("Deployment", "web-api"), "recommendation-policy: queried"));
    let scanned = yaml(&run(SNUG, &["recommend", "--prometheus-url", &url, "-n", "queried", "-o", "json"]));
    assert!(is_near(&scanned["items"][0]["spec"]["containers"][0]["requests"], balanced(), 0.03), "{scanned}");
    let replayed = yaml(&run(
        SNUG,
        &[
            "backtest",
            "--prometheus-url",
            &url,
            "-n",
            "queried",
            "--strategy",
            "balanced",
            "--warm-up",
            "2d",
            "-o",
            "json",
        ],
    ));
    let slack = replayed["strategies"][0]["memorySlack"].as_f64().unwrap();
    assert!(replayed["workloads"] == 2 && (0.24..0.3).contains(&slack), "{replayed}");

    let (scope, _snug) = start("queried", &["--prometheus-url", &url]);
    let variable = |name: &str, function: &str, inner: &str| {
        let selector = r#"{namespace="$NAMESPACE$", container=”$CONTAINER_NAME$”}[$MEASUREMENT_DURATION_IN_MIN$m]"#;
        json!({"name": name, "aggregation_functions": [{"function": function, "query": format!("{function} by(container, namespace)({inner}{selector}))")}]})
    };
    let variables = [
        variable("cpuUsage", "avg", "rate(container_cpu_usage_seconds_total"),
        variable("memoryUsage", "max", "max_over_time(container_memory_working_set_bytes"),
    ];
    let profile = json!({"name": "queried", "slo": {"function_variables": variables}}).to_string();
    run("sh", &["-c", r#"printf %s "$1" | "$0" import kruize -f - | kubectl apply -f -"#, SNUG, &profile]);
    let as_balanced = "strategyPercentile: {cpu: 95, memory: 99}, historyWindowDuration: {cpu: 24h, memory: 48h}, buffer: {cpu: 10%, memory: 20%}";
    CLUSTER.apply(recommendation_policy("queried", &format!("{as_balanced}, metricProfile: queried")));
    await_true(|| is_near(&scope.computed("web-api")["requests"], balanced().map(|amount| 2.0 * amount), 0.03));
    await_true(|| is_near(&scope.computed("web")["requests"], balanced(), 0.03));
    assert!(
        scope.computed("web")["startup"]["memory"].as_str().unwrap().len() > "999Mi".len(),
        "{}",
        scope.computed("web")
    );
    CLUSTER.delete("Namespace", "queried");
}

#[test]
fn a_heap_is_sized_from_each_librarys_metrics() {
    // Each library has its metric names, with labels, for heap in use, live data and non-heap memory. The last field is
    // the container label, which a scrape need not have.
    let libraries = [
        (
            "micrometer",
            r#"memory_used_bytes{area="heap","#,
            "gc_live_data_size_bytes{",
            r#"memory_committed_bytes{area="nonheap","#,
            "",
        ),
        (
            "jmx",
            r#"memory_bytes_used{area="heap","#,
            "memory_pool_collection_used_bytes{",
            r#"memory_bytes_committed{area="nonheap","#,
            "",
        ),
        (
            "otel",
            r#"memory_used_bytes{jvm_memory_type="heap","#,
            r#"memory_used_after_last_gc_bytes{jvm_memory_type="heap","#,
            r#"memory_committed_bytes{jvm_memory_type="non_heap","#,
            r#"container="app","#,
        ),
    ];
    let past = libraries.map(|(app, used, live, non_heap, container)| {
        let pod = format!("{app}-6d4b75cb6d-x2x4z");
        let pools =
            [(used, 60), (non_heap, 150)].into_iter().flat_map(|gauge| [(gauge, "a"), (gauge, "b")]);
        let pools = pools.chain([((live, 100), "G1 Old Gen")]);
        let gauges = pools.map(|((start, size), pool)| {
            (format!(r#"jvm_{start}{container}namespace="heaps",pod="{pod}",pool="{pool}",jvm_memory_pool_name="{pool}"}}"#), size)
        });
        Past { gauges: gauges.collect(), ..Past::new("heaps", &pod, 0..DAY, 1.0) }
    });
    let prometheus = Prometheus::start("127.0.0.1", &past, "{}", &[]);
    let (scope, _snug) = start("heaps", &["--prometheus-url", &format!("http://127.0.0.1:{}", prometheus.port)]);
    libraries.iter().for_each(|(app, ..)| _ = scope.apply(workload("Deployment", app)));
    for (app, ..) in libraries {
        await_true(|| scope.computed(app)["heap"].is_object());
        let sizes = [&scope.computed(app)["heap"]["xmx"], &scope.computed(app)["requests"]["memory"]]
            .map(|size| json!({"cpu": "1m", "memory": size}));
        assert!(is_near(&sizes[0], [1.0, 200.0], 0.02) && is_near(&sizes[1], [1.0, 600.0], 0.02), "{app}: {sizes:?}");
        await_eq(
            || {
                scope.get("Sizing", &format!("deployment-{app}"))["status"]["runtimeProfile"]["primaryRuntimeLanguage"]
                    .clone()
            },
            "java",
        );
    }
    CLUSTER.delete("Namespace", "heaps");
}

/// A fake Prometheus that reports one Pod of `web` at 300m and 100Mi on a stalling node, unless `instead` is set.
#[derive(Default)]
struct FakePrometheus {
    instead: Option<&'static str>,
    pod: String,
    starts: Vec<i64>,
}

impl FakePrometheus {
    fn answer(&mut self, headers: &HeaderMap, body: &str) -> (StatusCode, String) {
        let field = |name| {
            form_urlencoded::parse(body.as_bytes()).find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
        };
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
        if (header("authorization"), header("x-scope-orgid")) != (Some("Bearer second-token"), Some("team")) {
            return (StatusCode::UNAUTHORIZED, String::new());
        }
        let query = field("query").unwrap();
        let end = field("end").map_or(Timestamp::now().as_second(), |end| end.parse().unwrap());
        let value = if query.contains("pressure") {
            "60"
        } else if query.contains("cpu_usage") {
            "0.3"
        } else if query.contains("working_set") {
            "104857600"
        } else {
            "0"
        };
        let labels = json!({"pod": self.pod, "container": "app", "instance": "made-up"});
        let result = json!([{"metric": labels, "values": [[end, value]]}]);
        if query.contains(r#""played""#) {
            self.starts.extend(field("start").map(|start| start.parse::<i64>().unwrap()));
        }
        (
            StatusCode::OK,
            self.instead.map_or(json!({"status": "success", "data": {"result": result}}).to_string(), String::from),
        )
    }
}

#[test]
fn a_prometheus_that_fails_is_reported_and_one_that_works_also_gives_pressure() {
    let fake = Arc::new(Mutex::new(FakePrometheus {
        instead: Some(r#"{"status": "success", "isPartial": true, "data": {"result": []}}"#),
        ..FakePrometheus::default()
    }));
    let shared = fake.clone();
    let server = serve_plain(Router::new().route(
        "/prefix/api/v1/{route}",
        post(async move |headers: HeaderMap, body: String| shared.lock().answer(&headers, &body)),
    ));
    let token = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&token, "first-token").unwrap();
    let url = format!("--prometheus-url=http://127.0.0.1:{}/prefix/", server.port);
    let (scope, snug) = start(
        "played",
        &[
            &url,
            "--prometheus-header=X-Scope-OrgID=team",
            "--prometheus-bearer-token-file",
            token.path().to_str().unwrap(),
        ],
    );
    scope.apply(annotated(
        workload("Deployment", "web"),
        "reliability.cpu-pressure.cpu-bump-up.enabled: 'true', learning-period: P30D",
    ));
    fake.lock().pod = crate::name(&report_running(&scope, &scope.await_pod("web"))).into();
    let set_port = |port: u16| {
        CLUSTER.patch(
            "Node",
            "made-up/status",
            json!({"status": {"daemonEndpoints": {"kubeletEndpoint": {"Port": port}}}}),
        )
    };
    set_port(server.port);

    assert!(scope.await_recommender("web", "SourceFailed").contains("it answered 401; check the credentials"));
    std::fs::write(&token, "second-token\n").unwrap();
    await_true(|| scope.await_recommender("web", "SourceFailed").contains("partial"));
    assert_eq!((scope.computed("web"), scope.events("SourceFailed").len()), (Value::Null, 1));

    fake.lock().instead = None;
    scope.await_recommender("web", "Preliminary");
    assert!(is_near(&scope.computed("web")["requests"], [330.0, 120.0], 0.02));
    fake.lock().starts.clear();
    with_kubelet(&scope, || await_true(|| cpu(&scope.await_pod("web")) != "100m"));
    scope.await_event("CPUPressure");
    assert!(
        fake.lock().starts.iter().all(|start| Timestamp::now().as_second() - start < 600),
        "only what is new is read"
    );
    assert!(!snug.log().contains("-token"));
    set_port(0);
    CLUSTER.delete("Namespace", "played");
}

#[test]
fn a_policy_can_follow_a_kruize_server_or_a_vpa_that_is_off() {
    let cores = Arc::new(Mutex::new(Some(0.25)));
    let shared = cores.clone();
    let list = async move |uri: Uri| {
        let Some(cores) = *shared.lock() else { return (StatusCode::BAD_GATEWAY, String::new()) };
        let engine = |cores: f64| json!({"config": {"requests": {"cpu": {"amount": cores, "format": "cores"}}}});
        let term = json!({"duration_in_hours": 168, "recommendation_engines": {"cost": engine(cores), "performance": engine(1.0)}});
        let data = json!({Timestamp::now().to_string(): {"recommendation_terms": {"medium_term": term}}});
        let object = json!({"type": "deployment", "name": "web", "namespace": "following", "containers": [{"container_name": "app", "recommendations": {"data": data}}]});
        let is_remote = uri.query().unwrap().contains("rm=true");
        (StatusCode::OK, json!(Vec::from_iter(is_remote.then(|| json!({"kubernetes_objects": [object]})))).to_string())
    };
    let server = serve_plain(Router::new().route("/listRecommendations", get(list)));
    CLUSTER.apply(minimal_crd("VerticalPodAutoscaler", "verticalpodautoscalers"));
    let (scope, _snug) = start("following", &["--kruize-url", &format!("http://127.0.0.1:{}", server.port)]);
    let follow = |spec: &str| {
        CLUSTER.apply(yaml(&format!(
            "{{kind: RecommendationPolicy, metadata: {{name: following}}, spec: {{evaluationPeriod: 1s, {spec}}}}}"
        )))
    };
    follow("source: kruize, kruize: {models: [cost], terms: [medium]}");
    scope.apply(annotated(workload("Deployment", "web"), "recommendation-policy: following"));
    await_eq(|| scope.get("Sizing", "deployment-web")["status"]["podRequests"]["cpu"].clone(), "250m");

    *cores.lock() = None;
    assert!(scope.await_recommender("web", "SourceFailed").contains("502"));
    *cores.lock() = Some(0.5);
    follow("source: kruize, kruize: {mode: monitor}");
    scope.await_recommender("web", "ReportOnly");
    scope.assert_snug("explain -v deployment/web", 0, "the performance model over the medium term gives cpu request 1");
    assert_eq!(scope.computed("web")["requests"]["cpu"], "250m");

    follow("source: vpa");
    await_true(|| scope.await_recommender("web", "SourceFailed").contains("no VerticalPodAutoscaler"));
    scope.apply(yaml(
        "{kind: VerticalPodAutoscaler, metadata: {name: v}, spec: {targetRef: {kind: Deployment, name: web}, updatePolicy: {updateMode: 'Off'}},
          status: {recommendation: {containerRecommendations: [{containerName: app, target: {cpu: 35m, memory: 262144k}}]}}}",
    ));
    await_eq(|| scope.computed("web")["requests"].clone(), yaml("{cpu: 35m, memory: 250Mi}"));
    CLUSTER.delete("Namespace", "following");
}
