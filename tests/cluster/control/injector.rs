//! A second webhook, which runs after snug's.

use axum::Router;
use axum::routing::post;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::api::{CLUSTER, Scope};
use crate::support::manifests::merged;
use crate::support::stand_in::{StandIn, serve};

/// Starts a webhook that applies one JSON Patch operation to new Pods in one namespace, until the result is dropped.
pub fn start(scope: &Scope, operation: Value, reinvocation: &str) -> StandIn {
    start_for(scope, "{resources: [pods], operations: [CREATE]}", operation, reinvocation)
}

/// The same, for the calls that `rule` names.
pub fn start_for(scope: &Scope, rule: &str, operation: Value, reinvocation: &str) -> StandIn {
    let inject = async move |body: String| {
        let review: Value = serde_json::from_str(&body).unwrap();
        let patch = BASE64_STANDARD.encode(json!([operation]).to_string());
        let response =
            json!({"uid": review["request"]["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
        let reply = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
        ([("content-type", "application/json")], reply.to_string())
    };
    let server = serve([127, 0, 0, 1], Router::new().route("/", post(inject)));

    let webhook = json!({
        "name": "injector.example.com",
        "reinvocationPolicy": reinvocation,
        "rules": [merged(json!({"apiGroups": [""], "apiVersions": ["v1"]}), rule)],
        "clientConfig": {"url": format!("https://127.0.0.1:{}/", server.port), "caBundle": BASE64_STANDARD.encode(&server.certificate)},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": scope.0}},
    });
    let fixed = "{admissionReviewVersions: [v1], sideEffects: None, failurePolicy: Ignore}";
    CLUSTER.apply(json!({"kind": "MutatingWebhookConfiguration", "metadata": {"name": "z-injector"}, "webhooks": [merged(webhook, fixed)]}));
    server
}
