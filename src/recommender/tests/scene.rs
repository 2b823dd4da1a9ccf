//! A cluster with one workload, and leaders that run against it.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use axum::http::Method;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::cluster::fake_api::{FakeApi, FakeRequest, Reply};
use crate::cluster::lease::Term;
use crate::cluster::store::Store;
use crate::cluster::watch::Watcher;
use crate::fixtures::{NOW, intermediate_owner, later, merged, owned_by, running, workload, yaml};
use crate::index::Kind;
use crate::model::workload::WorkloadKind;
use crate::recommender::{HistoryStore, Recommender};
use crate::telemetry::metrics::Metrics;
use crate::usage::endpoint::Endpoint;
use crate::usage::kubelets::Kubelets;
use crate::usage::prometheus::Prometheus;

/// The name of the Sizing and of the UsageHistory of the Deployment `web`.
pub const WEB: &str = "deployment-web";

thread_local! {
    /// The instant of the paused clock at which the time is [`NOW`]. A paused test runs all its tasks on one thread.
    static EPOCH: Cell<Option<Instant>> = const { Cell::new(None) };
}

pub fn clock() -> Timestamp {
    NOW + EPOCH.get().unwrap().elapsed()
}

/// A cluster with one Deployment, `web`, whose one Pod has long used 200m and 100Mi. Its policy, `peak`, recommends the
/// highest usage and is evaluated each minute.
pub struct Scene {
    pub api: FakeApi,
    pub prometheus: Option<FakeApi>,
    pub kruize: Option<FakeApi>,
    pub watcher: Watcher,
}

pub struct Leader {
    stop: CancellationToken,
    task: JoinHandle<()>,
}

impl Scene {
    pub async fn new() -> Self {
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

    pub fn lead(&self) -> Leader {
        self.lead_for(Duration::from_hours(1000))
    }

    pub fn lead_for(&self, term: Duration) -> Leader {
        self.lead_with(term, HistoryStore::Cluster)
    }

    pub fn lead_with(&self, term: Duration, history_store: HistoryStore) -> Leader {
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
    pub fn fail(&self, method: Method, resource: &'static str, reply: Reply) {
        self.api.intercept(move |request| {
            if request.method == method && request.resource == resource {
                Some(reply.clone())
            } else {
                pod_metrics("200m")(request)
            }
        });
    }

    pub fn heal(&self) {
        self.api.intercept(pod_metrics("200m"));
    }

    pub fn sweep_seconds(&self) -> Vec<u64> {
        self.api.requests(is_sweep).iter().map(|request| request.at.as_secs()).collect()
    }

    pub fn save_seconds(&self) -> Vec<u64> {
        self.api.seconds_of(Method::PATCH, "usagehistories")
    }

    /// Returns the recommended CPU request in cores.
    pub fn recommended_cpu(&self) -> Option<f64> {
        let recommendation = self.api.list("recommendations").pop()?;
        let cpu = recommendation["spec"]["containers"][0]["requests"]["cpu"].as_str().unwrap();
        Some(crate::fixtures::quantity(cpu).as_f64())
    }

    /// Checks the recommended CPU request, which stored history rounds up a little.
    #[track_caller]
    pub fn assert_recommends(&self, cores: f64) {
        let recommended = self.recommended_cpu();
        assert!(recommended.is_some_and(|cpu| (cores..cores * 1.05).contains(&cpu)), "{recommended:?}");
    }

    pub fn reason(&self) -> Value {
        self.api.get("sizings", WEB).unwrap()["status"]["recommender"]["reason"].clone()
    }

    pub fn put_history(&self, spec: &str) {
        let metadata = json!({"name": WEB, "ownerReferences": owned_by("Deployment", "web")});
        let history = json!({"metadata": metadata, "spec": {"targetRef": target_ref(), "savedAt": NOW}});
        self.api.put("usagehistories", merged(history, &format!("spec: {{{spec}}}")));
    }

    pub fn event_reasons(&self) -> Vec<Value> {
        self.api.list("events").iter().map(|event| event["reason"].clone()).collect()
    }
}

impl Leader {
    pub async fn stop(self) {
        self.stop.cancel();
        self.task.await.unwrap();
    }
}

pub fn deployment() -> Value {
    merged(
        workload("Deployment", "web", "app 1/- 1Gi/-"),
        "metadata: {annotations: {snug.dev/recommendation-policy: peak}}",
    )
}

pub fn target_ref() -> Value {
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"})
}

pub fn is_sweep(request: &FakeRequest) -> bool {
    request.path.starts_with("/apis/metrics.k8s.io/")
}

/// Answers as metrics.k8s.io does.
pub fn pod_metrics(cpu: &'static str) -> impl Fn(&FakeRequest) -> Option<Reply> {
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
