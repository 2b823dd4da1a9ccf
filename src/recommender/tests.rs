//! The recommender's loops on a paused clock, with real watches of the fake API server.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use axum::http::Method;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Recommender;
use crate::api::usage_history::UsageHistorySpec;
use crate::cluster::fake_api::{FakeApi, FakeRequest, Reply, wait};
use crate::cluster::lease::Term;
use crate::cluster::store::Store;
use crate::cluster::watch::Watcher;
use crate::fixtures::{NOW, intermediate_owner, later, merged, owned_by, running, workload, yaml};
use crate::index::Kind;
use crate::model::history::{RETENTION, Track};
use crate::model::workload::WorkloadKind;
use crate::telemetry::metrics::Metrics;
use crate::usage::endpoint::Endpoint;
use crate::usage::kubelets::Kubelets;
use crate::usage::prometheus::Prometheus;

/// The name of the Sizing and of the UsageHistory of the Deployment `web`.
const WEB: &str = "deployment-web";
const DAY: i64 = 86_400;

thread_local! {
    /// The instant of the paused clock at which the time is [`NOW`]. A paused test runs all its tasks on one thread.
    static EPOCH: Cell<Option<Instant>> = const { Cell::new(None) };
}

fn clock() -> Timestamp {
    NOW + EPOCH.get().unwrap().elapsed()
}

/// A cluster with one Deployment, `web`, whose one Pod has long used 200m and 100Mi. Its policy, `peak`, recommends the
/// highest usage and is evaluated each minute.
struct Scene {
    api: FakeApi,
    prometheus: Option<FakeApi>,
    kruize: Option<FakeApi>,
    watcher: Watcher,
}

struct Leader {
    stop: CancellationToken,
    task: JoinHandle<()>,
}

impl Scene {
    async fn new() -> Self {
        EPOCH.set(Some(Instant::now()));
        let api = FakeApi::default();
        api.intercept(pod_metrics("200m"));
        api.put("namespaces", yaml("{kind: Namespace, metadata: {name: shop, labels: {snug.dev/enabled: 'true'}}}"));
        let policy = "{metadata: {name: peak}, spec: {strategyType: percentile, evaluationPeriod: 1m,
            strategyPercentile: {cpu: 100, memory: 100}, historyWindowDuration: {cpu: 24h, memory: 24h}}}";
        api.put("recommendationpolicies", yaml(policy));
        api.put("deployments", deployment());
        api.put("replicasets", intermediate_owner("ReplicaSet", "web-1", owned_by("Deployment", "web")));
        let mut pod = running("web-1-a", owned_by("ReplicaSet", "web-1"), "app 1/- 1Gi/-");
        pod["status"]["containerStatuses"][0]["state"]["running"]["startedAt"] = json!(later("-720h"));
        api.put("pods", pod);
        let metadata = json!({"name": WEB, "ownerReferences": owned_by("Deployment", "web")});
        api.put("sizings", json!({"metadata": metadata, "spec": {"targetRef": target_ref()}}));

        let owners = [WorkloadKind::Deployment, WorkloadKind::ReplicaSet].map(Kind::Owner);
        let kinds = [Kind::Namespace, Kind::RecommendationPolicy, Kind::Pod, Kind::Recommendation, Kind::Sizing];
        let kinds: Vec<Kind> = kinds.into_iter().chain(owners).collect();
        let watcher = Watcher {
            client: api.client(),
            store: Store::new("snug-system", kinds.clone()).into(),
            metrics: Metrics::new().into(),
            own_namespace: "snug-system".into(),
            knative_namespace: "knative-serving".into(),
            admission_only: false,
            streams_lists: false,
        };
        for kind in kinds {
            tokio::spawn(watcher.clone().run(kind));
        }
        watcher.store.synced().await;
        Self { api, prometheus: None, kruize: None, watcher }
    }

    async fn with_prometheus() -> (Self, FakeApi) {
        let prometheus = FakeApi::default();
        prometheus.intercept(answer_range_query);
        (Self { prometheus: Some(prometheus.clone()), ..Self::new().await }, prometheus)
    }

    fn lead(&self) -> Leader {
        self.lead_for(Duration::from_hours(1000))
    }

    fn lead_for(&self, term: Duration) -> Leader {
        self.lead_with(term, super::HistoryStore::Cluster)
    }

    fn lead_with(&self, term: Duration, history_store: super::HistoryStore) -> Leader {
        let Watcher { client, store, metrics, .. } = self.watcher.clone();
        // The cluster has no Nodes, so no kubelet is ever called.
        let kubelets = Kubelets::new(kube::Config::new("https://127.0.0.1".parse().unwrap()), false, metrics.clone());
        let endpoint = |server: &FakeApi| Endpoint::with_client("http://fake", server.client());
        let prometheus = self.prometheus.as_ref().map(|server| Prometheus::with_clock(endpoint(server), None, clock));
        let recommender = Recommender {
            client,
            store,
            metrics,
            kubelets: kubelets.into(),
            prometheus: prometheus.map(Arc::new),
            kruize: self.kruize.as_ref().map(endpoint),
            history_store,
            identity: "snug-0".into(),
        };
        let term = Term::ending_at(Instant::now() + term);
        let stop = CancellationToken::new();
        let stopped = stop.clone();
        Leader { stop, task: tokio::spawn(async move { recommender.lead_with_clock(&term, &stopped, clock).await }) }
    }

    /// Answers every request of one method and resource with `reply`, while metrics.k8s.io goes on working.
    fn fail(&self, method: Method, resource: &'static str, reply: Reply) {
        self.api.intercept(move |request| {
            if request.method == method && request.resource == resource {
                Some(reply.clone())
            } else {
                pod_metrics("200m")(request)
            }
        });
    }

    fn heal(&self) {
        self.api.intercept(pod_metrics("200m"));
    }

    fn sweep_seconds(&self) -> Vec<u64> {
        self.api.requests(is_sweep).iter().map(|request| request.at.as_secs()).collect()
    }

    fn save_seconds(&self) -> Vec<u64> {
        self.api.seconds_of(Method::PATCH, "usagehistories")
    }

    /// Returns the recommended CPU request in cores.
    fn recommended_cpu(&self) -> Option<f64> {
        let recommendation = self.api.list("recommendations").pop()?;
        let cpu = recommendation["spec"]["containers"][0]["requests"]["cpu"].as_str().unwrap();
        Some(crate::fixtures::quantity(cpu).as_f64())
    }

    /// Checks the recommended CPU request, which stored history rounds up a little.
    #[track_caller]
    fn assert_recommends(&self, cores: f64) {
        let recommended = self.recommended_cpu();
        assert!(recommended.is_some_and(|cpu| (cores..cores * 1.05).contains(&cpu)), "{recommended:?}");
    }

    fn reason(&self) -> Value {
        self.api.get("sizings", WEB).unwrap()["status"]["recommender"]["reason"].clone()
    }

    fn put_history(&self, spec: &str) {
        let metadata = json!({"name": WEB, "ownerReferences": owned_by("Deployment", "web")});
        let history = json!({"metadata": metadata, "spec": {"targetRef": target_ref(), "savedAt": NOW}});
        self.api.put("usagehistories", merged(history, &format!("spec: {{{spec}}}")));
    }

    fn event_reasons(&self) -> Vec<Value> {
        self.api.list("events").iter().map(|event| event["reason"].clone()).collect()
    }
}

impl Leader {
    async fn stop(self) {
        self.stop.cancel();
        self.task.await.unwrap();
    }
}

fn deployment() -> Value {
    merged(
        workload("Deployment", "web", "app 1/- 1Gi/-"),
        "metadata: {annotations: {snug.dev/recommendation-policy: peak}}",
    )
}

fn target_ref() -> Value {
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"})
}

fn is_sweep(request: &FakeRequest) -> bool {
    request.path.starts_with("/apis/metrics.k8s.io/")
}

/// Answers as metrics.k8s.io does.
fn pod_metrics(cpu: &'static str) -> impl Fn(&FakeRequest) -> Option<Reply> {
    move |request| {
        is_sweep(request).then(|| {
            Reply::Json(json!({"items": [{
                "metadata": {"namespace": "shop", "name": "web-1-a"},
                "timestamp": clock(),
                "window": "15s",
                "containers": [{"name": "app", "usage": {"cpu": cpu, "memory": "100Mi"}}],
            }]}))
        })
    }
}

fn is_cpu_query(request: &FakeRequest) -> bool {
    request.params["query"].contains("(rate(container_cpu_usage_seconds_total")
}

/// Returns a range query's `start`, `end` or `step`.
fn seconds(request: &FakeRequest, name: &str) -> i64 {
    request.params[name].parse().unwrap()
}

/// Answers as a Prometheus that has the Pod's CPU and memory for the last three days.
fn answer_range_query(request: &FakeRequest) -> Option<Reply> {
    let is_memory_query = request.params["query"].contains("max_over_time(container_memory_working_set_bytes");
    let mut result = Vec::new();
    if is_cpu_query(request) || is_memory_query {
        let value = if is_memory_query { "104857600" } else { "0.2" };
        let times = (seconds(request, "start")..=seconds(request, "end")).step_by(seconds(request, "step") as usize);
        let values: Vec<Value> =
            times.filter(|&at| at > NOW.as_second() - 3 * DAY).map(|at| json!([at, value])).collect();
        if !values.is_empty() {
            result.push(json!({"metric": {"pod": "web-1-a", "container": "app"}, "values": values}));
        }
    }
    Some(Reply::Json(json!({"status": "success", "data": {"resultType": "matrix", "result": result}})))
}

/// Lists the first and last point of each query for CPU so far, in seconds after [`NOW`].
fn ranges_read(prometheus: &FakeApi) -> Vec<[i64; 2]> {
    let range = |request: &FakeRequest| ["start", "end"].map(|name| seconds(request, name) - NOW.as_second());
    prometheus.requests(is_cpu_query).iter().map(range).collect()
}

#[tokio::test(start_paused = true)]
async fn usage_is_collected_every_fifteen_seconds_even_after_a_failed_sweep() {
    let scene = Scene::new().await;
    scene.lead();
    wait("20s").await;
    scene.fail(Method::GET, "pods", Reply::Status(503));
    wait("15s").await;
    scene.heal();
    wait("30s").await;
    assert_eq!(scene.sweep_seconds(), [0, 15, 30, 45, 60]);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_collected_until_there_is_a_workload() {
    let scene = Scene::new().await;
    scene.api.delete("deployments", "web");
    wait("1s").await;
    scene.lead();
    wait("59s").await;
    scene.api.put("deployments", deployment());
    wait("2s").await;
    assert_eq!(scene.sweep_seconds(), [61]);
}

#[tokio::test(start_paused = true)]
async fn a_steady_workload_is_evaluated_each_minute_and_causes_no_writes() {
    let scene = Scene::new().await;
    scene.lead();
    wait("30s").await;
    scene.assert_recommends(0.2);
    assert_eq!(scene.reason(), "Preliminary");
    let writes = scene.api.writes().len();
    let evaluations = scene.watcher.metrics.evaluations.get();
    wait("30m").await;
    assert_eq!(scene.api.writes().len(), writes);
    assert_eq!(scene.watcher.metrics.evaluations.get() - evaluations, 30);
}

#[tokio::test(start_paused = true)]
async fn more_usage_is_published_at_the_next_evaluation_and_a_changed_policy_at_once() {
    let scene = Scene::new().await;
    scene.lead();
    wait("5m 10s").await;
    scene.api.intercept(pod_metrics("800m"));
    wait("40s").await;
    scene.assert_recommends(0.2);
    wait("20s").await;
    let raised = scene.recommended_cpu().unwrap();
    assert!(raised > 0.3, "{raised}");

    let policy = scene.api.get("recommendationpolicies", "peak").unwrap();
    scene.api.put("recommendationpolicies", merged(policy, "spec: {limits: {requestMin: {cpu: 2}}}"));
    wait("3s").await;
    scene.assert_recommends(2.0);
}

#[tokio::test(start_paused = true)]
async fn a_failed_write_of_a_recommendation_backs_off_and_holds_back_the_status() {
    let scene = Scene::new().await;
    scene.fail(Method::PATCH, "recommendations", Reply::Status(500));
    scene.lead();
    wait("50s").await;
    assert_eq!(scene.reason(), Value::Null);
    scene.heal();
    wait("2m").await;
    assert_eq!(scene.api.seconds_of(Method::PATCH, "recommendations"), [2, 4, 6, 16, 34, 74]);
    assert_eq!(scene.reason(), "Preliminary");
}

#[tokio::test(start_paused = true)]
async fn nothing_is_written_after_the_term_has_ended() {
    let scene = Scene::new().await;
    let leader = scene.lead_for(Duration::from_secs(1));
    wait("5m").await;
    leader.stop().await;
    assert!(scene.watcher.metrics.evaluations.get() > 0);
    assert!(scene.api.writes().is_empty());
}

#[tokio::test(start_paused = true)]
async fn history_is_saved_once_there_is_usage_then_hourly_and_at_shutdown() {
    let scene = Scene::new().await;
    let leader = scene.lead();
    wait("65m").await;
    leader.stop().await;
    assert_eq!(scene.save_seconds(), [10, 3610, 3900]);
}

#[tokio::test(start_paused = true)]
async fn a_history_that_has_not_changed_is_not_saved_again() {
    let scene = Scene::new().await;
    let leader = scene.lead();
    wait("12s").await;
    scene.api.delete("pods", "web-1-a");
    wait("65m").await;
    leader.stop().await;
    assert_eq!(scene.save_seconds(), [10]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_save_is_retried_after_two_minutes() {
    let scene = Scene::new().await;
    scene.fail(Method::PATCH, "usagehistories", Reply::Status(500));
    scene.lead();
    wait("3m").await;
    scene.heal();
    wait("10m").await;
    assert_eq!(scene.save_seconds(), [10, 130, 250]);
}

#[tokio::test(start_paused = true)]
async fn a_save_that_hangs_delays_shutdown_by_only_twenty_seconds() {
    let scene = Scene::new().await;
    let leader = scene.lead();
    wait("50s").await;
    scene.fail(Method::PATCH, "usagehistories", Reply::Hang);
    leader.stop().await;
    assert_eq!(scene.api.elapsed().as_secs(), 70);
}

#[tokio::test(start_paused = true)]
async fn the_next_leader_goes_on_from_the_saved_history_and_writes_nothing() {
    let scene = Scene::new().await;
    let first = scene.lead();
    wait("10m").await;
    first.stop().await;
    let writes = scene.api.writes().len();
    // A leader that had lost the history would recommend this lower usage.
    scene.api.intercept(pod_metrics("50m"));
    scene.lead();
    wait("10m").await;
    scene.assert_recommends(0.2);
    assert_eq!(scene.api.writes().len(), writes);
}

#[tokio::test(start_paused = true)]
async fn a_workload_does_not_inherit_the_history_of_an_earlier_one_with_its_name() {
    let scene = Scene::new().await;
    let first = scene.lead();
    wait("10m").await;
    first.stop().await;
    let mut history = scene.api.get("usagehistories", WEB).unwrap();
    history["metadata"]["ownerReferences"][0]["uid"] = "earlier".into();
    scene.api.put("usagehistories", history);
    scene.api.intercept(pod_metrics("50m"));
    scene.lead();
    wait("10s").await;
    scene.assert_recommends(0.05);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_collected_or_written_until_the_stored_histories_have_loaded() {
    let scene = Scene::new().await;
    scene.fail(Method::GET, "usagehistories", Reply::Status(500));
    scene.lead();
    wait("18s").await;
    assert!(scene.api.writes().is_empty());
    scene.heal();
    wait("5s").await;
    assert_eq!(scene.api.seconds_of(Method::GET, "usagehistories"), [0, 5, 10, 15, 20]);
    assert_eq!(scene.sweep_seconds(), [20]);
}

#[tokio::test(start_paused = true)]
async fn a_corrupt_history_is_reported_once_and_rebuilt() {
    let scene = Scene::new().await;
    scene.put_history("version: 1, containers: [{name: app, series: garbage}]");
    let first = scene.lead();
    wait("12s").await;
    assert_eq!(scene.save_seconds(), [10]);
    first.stop().await;
    scene.lead();
    wait("12s").await;
    assert_eq!(scene.event_reasons(), ["HistoryCorrupt"]);
}

#[tokio::test(start_paused = true)]
async fn a_history_of_a_later_release_is_reported_and_never_overwritten() {
    let scene = Scene::new().await;
    scene.put_history("version: 2");
    let leader = scene.lead();
    wait("1m").await;
    leader.stop().await;
    scene.assert_recommends(0.2);
    assert_eq!(scene.event_reasons(), ["HistoryCorrupt"]);
    assert!(scene.save_seconds().is_empty());
}

#[tokio::test(start_paused = true)]
async fn prometheus_is_read_for_the_whole_past_once_and_then_for_each_new_five_minutes() {
    let (scene, prometheus) = Scene::with_prometheus().await;
    scene.lead();
    wait("2m").await;
    scene.assert_recommends(0.2);
    let past = ranges_read(&prometheus);
    assert_eq!((past[0][0], past[past.len() - 1][1]), (300 - RETENTION.as_secs(), 0));
    assert!(past.windows(2).all(|pair| (1..=300).contains(&(pair[1][0] - pair[0][1]))), "{past:?}");

    let writes = scene.api.writes().len();
    wait("15m").await;
    assert_eq!(ranges_read(&prometheus)[past.len()..], [[300, 300], [600, 600], [900, 900]]);
    assert_eq!(scene.api.writes().len(), writes);
    assert!(scene.sweep_seconds().is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_waits_of_a_workloads_own_pods_are_saved_and_a_refused_query_leaves_one_unknown() {
    let (scene, prometheus) = Scene::with_prometheus().await;
    prometheus.intercept(|request| {
        let series =
            |pod, percent| json!({"metric": {"pod": pod, "container": "app"}, "value": [NOW.as_second(), percent]});
        let data = json!({"resultType": "vector", "result": [series("web-1-a", "12"), series("other", "90")]});
        match &request.params["query"] {
            query if query.contains("pressure_io") => Some(Reply::Json(json!({"status": "success", "data": data}))),
            query if query.contains("pressure_memory") => Some(Reply::Status(500)),
            _ => answer_range_query(request),
        }
    });
    let leader = scene.lead();
    wait("7m").await;
    leader.stop().await;
    let saved = scene.api.get("usagehistories", WEB).unwrap()["spec"].take();
    let history = serde_json::from_value::<UsageHistorySpec>(saved).unwrap().open().unwrap();
    let stalls = [Track::IoStall, Track::MemoryStall].map(|track| history["app"].peak(track).map(f64::round));
    assert_eq!(stalls, [Some(12.0), None]);
    scene.assert_recommends(0.2);
}

#[tokio::test(start_paused = true)]
async fn the_next_leader_reads_prometheus_from_the_saved_cursor() {
    let (scene, prometheus) = Scene::with_prometheus().await;
    let first = scene.lead();
    wait("2m").await;
    first.stop().await;
    let before = ranges_read(&prometheus).len();
    wait("20m").await;
    scene.lead();
    wait("10s").await;
    assert_eq!(ranges_read(&prometheus)[before..], [[300, 1200]]);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_recommended_or_saved_from_half_of_the_past() {
    let (scene, prometheus) = Scene::with_prometheus().await;
    prometheus.intercept(|request| {
        if seconds(request, "end") > NOW.as_second() - DAY { Some(Reply::Hang) } else { answer_range_query(request) }
    });
    scene.lead();
    wait("25s").await;
    assert!(ranges_read(&prometheus).iter().any(|[_, end]| (-2 * DAY..=-DAY).contains(end)));
    assert!(scene.api.writes().is_empty());
    prometheus.intercept(answer_range_query);
    wait("30s").await;
    scene.assert_recommends(0.2);
}

#[tokio::test(start_paused = true)]
async fn a_failing_prometheus_is_retried_every_ten_seconds_and_reported_from_the_second_failure() {
    let (scene, prometheus) = Scene::with_prometheus().await;
    prometheus.intercept(|_| Some(Reply::Status(503)));
    scene.lead();
    wait("11s").await;
    assert_eq!(scene.reason(), Value::Null);
    wait("30s").await;
    assert_eq!(prometheus.seconds_of(Method::POST, "query_range"), [2, 12, 22, 32]);
    assert_eq!((scene.reason(), scene.api.writes().len()), (json!("SourceFailed"), 1));
    prometheus.intercept(answer_range_query);
    wait("5s").await;
    assert_eq!(scene.reason(), "Preliminary");
}

#[tokio::test(start_paused = true)]
async fn kruize_is_polled_only_for_a_policy_that_follows_it_and_sooner_after_a_failure() {
    let kruize = FakeApi::default();
    kruize.intercept(|_| Some(Reply::Status(500)));
    let scene = Scene { kruize: Some(kruize.clone()), ..Scene::new().await };
    scene.lead();
    wait("61s").await;
    assert!(kruize.requests(|_| true).is_empty());

    let policy = "{metadata: {name: peak}, spec: {source: kruize, evaluationPeriod: 5m}}";
    scene.api.put("recommendationpolicies", yaml(policy));
    wait("10s").await;
    assert_eq!(scene.reason(), "SourceFailed");
    kruize.intercept(|_| Some(Reply::Json(json!([]))));
    wait("6m").await;
    // A poll asks for two lists at once.
    let mut polls: Vec<u64> = kruize.requests(|_| true).iter().map(|request| request.at.as_secs()).collect();
    polls.dedup();
    assert_eq!(Vec::from_iter(polls.windows(2).map(|pair| pair[1] - pair[0])), [16, 300]);
}

#[tokio::test(start_paused = true)]
async fn with_only_a_summary_stored_the_next_leader_reads_the_past_again_and_changes_nothing_meanwhile() {
    let (scene, prometheus) = Scene::with_prometheus().await;
    let first = scene.lead_with(Duration::from_hours(1), super::HistoryStore::Prometheus);
    wait("2m").await;
    first.stop().await;
    let before = ranges_read(&prometheus).len();

    prometheus.intercept(|_| Some(Reply::Status(503)));
    let second = scene.lead();
    wait("1m").await;
    scene.assert_recommends(0.2);
    assert_eq!(scene.reason(), "SourceFailed");
    assert_eq!(ranges_read(&prometheus)[before][0], ranges_read(&prometheus)[0][0]);

    prometheus.intercept(answer_range_query);
    wait("1m").await;
    scene.assert_recommends(0.2);
    second.stop().await;
    let before = ranges_read(&prometheus).len();
    scene.lead();
    wait("10s").await;
    assert_eq!(ranges_read(&prometheus).len(), before);
}
