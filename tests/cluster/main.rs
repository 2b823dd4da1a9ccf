//! Tests snug against a real cluster. `make test` runs each module under its tier of `tests/lab/cluster`, one test at a
//! time unless they share a snug, because a cluster has one webhook configuration.

#![expect(clippy::unwrap_used, clippy::panic, reason = "a helper that fails should fail its test")]

mod control;
mod delivery;
mod emulated;
mod faults;
mod node;
mod prometheus;
mod release;
#[expect(dead_code, reason = "only the offline tests check restrictions")]
#[path = "../released/mod.rs"]
mod released;
mod steady;
#[path = "../support/mod.rs"]
mod support;
mod usage;

use serde_json::Value;

use crate::support::api::{CLUSTER, Scope};
use crate::support::await_eq;
use crate::support::metrics::DOCS;
use crate::support::process::SNUG;

impl Scope {
    /// Waits until a workload has `count` Pods, and returns them.
    #[track_caller]
    fn await_pods(&self, app: &str, count: usize) -> Vec<Value> {
        let mut pods = Vec::new();
        let count_pods = || {
            pods = self.list("Pod");
            pods.retain(|pod| {
                pod["metadata"]["labels"]["app"] == app && pod["metadata"]["deletionTimestamp"].is_null()
            });
            pods.len()
        };
        await_eq(count_pods, count);
        pods
    }

    #[track_caller]
    fn await_pod(&self, app: &str) -> Value {
        self.await_pods(app, 1).remove(0)
    }

    /// Waits for a Sizing's Ready condition to have this reason.
    #[track_caller]
    fn await_state(&self, sizing: &str, reason: &str) {
        await_eq(|| self.reason("Sizing", sizing, "Ready"), reason);
    }

    #[track_caller]
    fn await_event(&self, reason: &str) {
        await_eq(|| self.events(reason).is_empty(), false);
    }

    /// Lists the messages of snug's Events with this reason. A repeat that was folded into a series is listed again.
    #[track_caller]
    fn events(&self, reason: &str) -> Vec<String> {
        assert!(DOCS.contains(&format!("`{reason}`")), "the docs have no reason {reason}");
        let events = self.list("Event").into_iter();
        let ours = events.filter(|event| event["reportingComponent"] == "snug" && event["reason"] == reason);
        let times = |event: &Value| event["series"]["count"].as_u64().unwrap_or(1) as usize;
        ours.flat_map(|event| vec![event["message"].as_str().unwrap().into(); times(&event)]).collect()
    }

    /// Runs a command in this namespace, and returns its exit code and all that it printed but its progress.
    fn snug(&self, command: &str) -> (i32, String) {
        let output = std::process::Command::new(SNUG).args(command.split(' ')).args(["-n", &self.0]).output().unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        let lines = printed.split_inclusive('\n').filter(|line| !line.starts_with("progress: "));
        (output.status.code().unwrap(), lines.collect())
    }

    /// Writes a kubeconfig for a user who has this ClusterRole in the namespace, and nothing else.
    fn kubeconfig_with_role(&self, role: &str) -> tempfile::NamedTempFile {
        let file = tempfile::NamedTempFile::new().unwrap();
        let script = r#"kubectl -n "$1" create rolebinding member --clusterrole "$2" --serviceaccount "$1:default" &&
            token=$(kubectl -n "$1" create token default) && kubectl config view --flatten > "$0" && export KUBECONFIG=$0 &&
            kubectl config set-credentials admin --token "$token" && kubectl config set-context lab --namespace "$1""#;
        support::run("sh", &["-c", script, file.path().to_str().unwrap(), &self.0, role]);
        file
    }

    #[track_caller]
    fn assert_snug(&self, command: &str, code: i32, part: &str) {
        let ran = self.snug(command);
        assert!(ran.0 == code && ran.1.contains(part), "{command}: {ran:?}");
    }

    /// Waits for the recommender's condition on a Deployment to have this reason, and returns its message.
    #[track_caller]
    fn await_recommender(&self, deployment: &str, reason: &str) -> String {
        let sizing = format!("deployment-{deployment}");
        await_eq(|| self.reason("Sizing", &sizing, "RecommenderReady"), reason);
        self.get("Sizing", &sizing)["status"]["recommender"]["message"].as_str().unwrap().into()
    }

    /// Returns the first container of a Deployment's computed Recommendation.
    fn computed(&self, deployment: &str) -> Value {
        self.get("Recommendation", &format!("snug-deployment-{deployment}"))["spec"]["containers"][0].clone()
    }

    fn ready_pods(&self) -> Vec<Value> {
        let is_ready = |pod: &Value| {
            let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
            pod["metadata"]["deletionTimestamp"].is_null()
                && conditions.any(|c| c["type"] == "Ready" && c["status"] == "True")
        };
        self.list("Pod").into_iter().filter(is_ready).collect()
    }

    #[track_caller]
    fn await_ready_pods(&self, count: usize) -> Vec<Value> {
        await_eq(|| self.ready_pods().len(), count);
        self.ready_pods()
    }
}

fn uids(pods: &[Value]) -> Vec<&Value> {
    pods.iter().map(|pod| &pod["metadata"]["uid"]).collect()
}

fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

/// Returns the resources of the Pod's first container.
fn resources(pod: &Value) -> Value {
    pod["spec"]["containers"][0]["resources"].clone()
}

fn cpu(pod: &Value) -> Value {
    resources(pod)["requests"]["cpu"].clone()
}

/// Checks that the amounts are within the fraction `share` of the expected millicores and mebibytes.
fn is_near(amounts: &Value, expected: [f64; 2], share: f64) -> bool {
    [("cpu", "m"), ("memory", "Mi")].into_iter().zip(expected).all(|((resource, unit), expected)| {
        let amount = amounts[resource].as_str().and_then(|amount| amount.strip_suffix(unit)?.parse::<f64>().ok());
        amount.is_some_and(|amount| (amount / expected - 1.0).abs() <= share)
    })
}

fn ca_bundle() -> String {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let configuration = CLUSTER.get("MutatingWebhookConfiguration", "snug");
    let encoded = configuration["webhooks"][0]["clientConfig"]["caBundle"].as_str().unwrap_or_default();
    String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap()).unwrap()
}
