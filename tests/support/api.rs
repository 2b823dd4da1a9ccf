//! Makes blocking JSON calls to the lab's API server.

use std::sync::LazyLock;

use axum::http::Request;
use kube::Client;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::await_true;

static CONNECTION: LazyLock<(Runtime, Client)> = LazyLock::new(|| {
    // Refuses to run outside the lab, so that no test touches the cluster in a developer's own kubeconfig.
    assert!(std::env::var_os("LAB").is_some(), "this needs the lab's cluster: run `make test` or `make bench`");
    let runtime = Runtime::new().unwrap();
    let client = runtime.block_on(Client::try_default()).unwrap();
    (runtime, client)
});

/// Returns the shared client, for async callers.
pub fn client() -> Client {
    CONNECTION.1.clone()
}

pub fn send(method: &str, path: &str, content_type: &str, body: &Value) -> kube::Result<String> {
    let (runtime, client) = &*CONNECTION;
    let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
    let request = Request::builder().method(method).uri(path).header("content-type", content_type).body(body).unwrap();
    runtime.block_on(client.request_text(request))
}

/// Sends a request and parses the response. An error holds the API server's message.
pub fn request(method: &str, path: &str, content_type: &str, body: &Value) -> Result<Value, String> {
    match send(method, path, content_type, body) {
        Ok(answer) => Ok(serde_json::from_str(&answer).unwrap()),
        Err(kube::Error::Api(status)) => Err(status.message),
        Err(other) => panic!("{method} {path}: {other}"),
    }
}

/// Reads an object, or returns `None` if the API server says that this very object is not found. Any other error
/// panics, even the 404 for a kind that is not served, which names no object.
#[track_caller]
fn read(path: &str) -> Option<Value> {
    let mut answer = Ok(String::new());
    // The API server answers 429 while it fills its cache of a new kind.
    await_true(|| {
        answer = send("GET", path, "application/json", &Value::Null);
        !matches!(&answer, Err(kube::Error::Api(status)) if status.code == 429)
    });
    let names_this_object = |name: &str| path.ends_with(&format!("/{name}"));
    match answer {
        Ok(text) => Some(serde_json::from_str(&text).unwrap()),
        Err(kube::Error::Api(status))
            if status.code == 404
                && status.details.as_ref().is_some_and(|details| names_this_object(&details.name)) =>
        {
            None
        }
        Err(error) => panic!("GET {path}: {error}"),
    }
}

pub fn plural(kind: &str) -> String {
    match kind.to_lowercase() {
        kind if kind == "podmetrics" => "pods".into(),
        kind if kind.ends_with('s') => kind + "es",
        kind => kind.strip_suffix('y').map_or(format!("{kind}s"), |stem| format!("{stem}ies")),
    }
}

pub fn api_version(kind: &str) -> &'static str {
    match kind {
        "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet" | "ControllerRevision" => "apps/v1",
        "Job" | "CronJob" => "batch/v1",
        "AutoscalingPolicy" | "RecommendationPolicy" | "MetricProfile" => "snug.dev/v1",
        "Recommendation" | "Sizing" | "UsageHistory" | "Group" => "snug.dev/v1",
        "PodMetrics" => "metrics.k8s.io/v1beta1",
        "Rollout" => "argoproj.io/v1alpha1",
        "Service" | "Configuration" | "Revision" => "serving.knative.dev/v1",
        "DeploymentConfig" => "apps.openshift.io/v1",
        "ScaledObject" => "keda.sh/v1alpha1",
        "Widget" | "Gadget" => "example.com/v1",
        "Lease" => "coordination.k8s.io/v1",
        "PodDisruptionBudget" => "policy/v1",
        "HorizontalPodAutoscaler" => "autoscaling/v2",
        "VerticalPodAutoscaler" => "autoscaling.k8s.io/v1",
        "MutatingWebhookConfiguration" | "ValidatingAdmissionPolicy" | "ValidatingAdmissionPolicyBinding" => {
            "admissionregistration.k8s.io/v1"
        }
        "CustomResourceDefinition" => "apiextensions.k8s.io/v1",
        "RuntimeClass" => "node.k8s.io/v1",
        "PriorityClass" => "scheduling.k8s.io/v1",
        _ => "v1",
    }
}

/// A namespace to make calls in. An empty name means the cluster scope.
#[derive(Clone)]
pub struct Scope(pub String);

pub const CLUSTER: Scope = Scope(String::new());

impl Scope {
    pub fn path(&self, kind: &str, name: &str) -> String {
        let version = api_version(kind);
        let root = if version == "v1" { "api" } else { "apis" };
        let namespace = if self.0.is_empty() { String::new() } else { format!("namespaces/{}/", self.0) };
        format!("/{root}/{version}/{namespace}{}/{name}", plural(kind)).trim_end_matches('/').into()
    }

    /// Reads an object, or returns null if there is no such object.
    #[track_caller]
    pub fn get(&self, kind: &str, name: &str) -> Value {
        read(&self.path(kind, name)).unwrap_or_default()
    }

    /// Reads an object that must exist. Use this to assert that a field is absent, which a missing object would pass.
    #[track_caller]
    pub fn existing(&self, kind: &str, name: &str) -> Value {
        let object = self.get(kind, name);
        assert!(object.is_object(), "there is no {}", self.path(kind, name));
        object
    }

    #[track_caller]
    pub fn list(&self, kind: &str) -> Vec<Value> {
        self.existing(kind, "")["items"].as_array().unwrap().clone()
    }

    pub fn try_apply(&self, mut object: Value) -> Result<Value, String> {
        let kind = object["kind"].as_str().unwrap().to_owned();
        object["apiVersion"] = api_version(&kind).into();
        let path = self.path(&kind, object["metadata"]["name"].as_str().unwrap());
        request("PATCH", &format!("{path}?fieldManager=test&force=true"), "application/apply-patch+yaml", &object)
    }

    #[track_caller]
    pub fn apply(&self, object: Value) -> Value {
        self.try_apply(object).unwrap()
    }

    /// Applies a JSON merge patch. `name` may end in a subresource.
    #[track_caller]
    pub fn patch(&self, kind: &str, name: &str, patch: Value) -> Value {
        request("PATCH", &self.path(kind, name), "application/merge-patch+json", &patch).unwrap()
    }

    #[track_caller]
    pub fn delete(&self, kind: &str, name: &str) {
        request("DELETE", &self.path(kind, name), "application/json", &json!({"propagationPolicy": "Background"}))
            .unwrap();
    }

    pub fn create_pod(&self, pod: &Value, dry_run: bool) -> Result<Value, String> {
        let query = if dry_run { "?dryRun=All" } else { "" };
        request("POST", &(self.path("Pod", "") + query), "application/json", pod)
    }

    /// Lets a Pod of a [`gated`](super::manifests::gated) workload become ready.
    pub fn open_gate(&self, pod: &Value) {
        let path = self.path("Pod", pod["metadata"]["name"].as_str().unwrap()) + "/status";
        let status = json!({"status": {"conditions": [{"type": "snug.dev/test", "status": "True"}]}});
        request("PATCH", &path, "application/strategic-merge-patch+json", &status).unwrap();
    }

    /// Creates a namespace with the default ServiceAccount that its Pods need.
    pub fn create(name: &str, enabled: bool) -> Self {
        let labels = if enabled { json!({"snug.dev/enabled": "true"}) } else { json!({}) };
        CLUSTER.apply(json!({"kind": "Namespace", "metadata": {"name": name, "labels": labels}}));
        let scope = Self(name.into());
        scope.apply(json!({"kind": "ServiceAccount", "metadata": {"name": "default"}}));
        scope
    }

    /// Returns the reason of an object's condition, such as a Sizing's or a Recommendation's.
    pub fn reason(&self, kind: &str, name: &str, condition: &str) -> Value {
        let object = self.get(kind, name);
        let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
        conditions.find(|found| found["type"] == condition).map(|found| found["reason"].clone()).unwrap_or_default()
    }
}
