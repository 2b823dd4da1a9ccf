//! Checks that the API server reaches the webhook, and names the chart's value that fixes what is in the way.

use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use k8s_openapi::api::apps::v1::Deployment;
use kube::ResourceExt;

use super::check::{CheckResult, REINSTALL};
use crate::cluster::{call, probe};
use crate::tools::inspect::{Inspector, registration};
use crate::tools::views::checkup::Health::{Failed, Ok as Passed, Warning};

/// The ports on which the API server of a private GKE cluster may reach nodes and Pods.
const OPEN_ON_GKE: [i32; 2] = [443, 10250];
const AKS_ENFORCER: &str = "admissionsenforcer";
const AKS_OPT_OUT: &str = "admissions.enforcer/disabled";

/// What is known of the way from the API server to the webhook.
#[derive(Default)]
struct Route {
    /// The API server's version, which names some clouds, as in `v1.34.1-gke.100`.
    version: String,
    port: Option<i32>,
    is_on_host_network: bool,
    has_no_ready_pod: bool,
    /// Why the Deployment's Pods cannot be created.
    refusal: Option<String>,
}

pub async fn check(inspector @ Inspector { client, own_namespace, .. }: &Inspector) -> CheckResult {
    let registered = registration(client).await?.unwrap_or_default();
    if registered.webhooks.iter().flatten().all(|entry| entry.name != "pods.snug.dev") {
        return Ok(Failed
            .because("no MutatingWebhookConfiguration named snug sends Pods to the webhook")
            .fix(REINSTALL));
    }
    match probe::is_mutating(client, own_namespace).await {
        Ok(true) if is_rewritten_by_aks(&registered) => Ok(Warning
            .because("AKS has rewritten the webhook's namespaceSelector, so snug's next upgrade will conflict")
            .fix("run helm upgrade once with --force-conflicts; this release's chart opts out of the rewriting")),
        Ok(true) => Ok(Passed.because("the API server reaches the webhook, which changed a dry-run Pod")),
        Ok(false) => {
            let version = call("read the cluster's version", client.apiserver_version()).await?.git_version;
            let deployments = inspector.deployments().await.unwrap_or_default();
            let route = deployments.iter().find(|one| one.name_any() == "snug").map(Route::read).unwrap_or_default();
            let problem = "a dry-run Pod came back unchanged by snug's webhook, so new Pods keep their template's size";
            Ok(Failed.because(problem).fix(Route { version, ..route }.fix(own_namespace)))
        }
        Err(error) if error.is_refusal() && !error.is_forbidden() => Ok(Failed
            .because(error.to_string())
            .fix(format!("let Pods labelled snug.dev/probe into {own_namespace}, or snug replaces no Pod"))),
        Err(error) => Err(error),
    }
}

fn is_rewritten_by_aks(registered: &MutatingWebhookConfiguration) -> bool {
    registered.managed_fields().iter().any(|entry| entry.manager.as_deref() == Some(AKS_ENFORCER))
        && !registered.annotations().contains_key(AKS_OPT_OUT)
}

impl Route {
    fn read(Deployment { spec, status, .. }: &Deployment) -> Self {
        let pod = spec.template.spec.as_ref();
        let mut ports = pod.iter().flat_map(|pod| &pod.containers).flat_map(|one| one.ports.iter().flatten());
        let mut conditions = status.iter().flat_map(|status| status.conditions.iter().flatten());
        Self {
            version: String::new(),
            port: ports.find(|port| port.name.as_deref() == Some("https")).map(|port| port.container_port),
            is_on_host_network: pod.is_some_and(|pod| pod.host_network == Some(true)),
            has_no_ready_pod: status.as_ref().and_then(|status| status.ready_replicas).unwrap_or(0) == 0,
            refusal: conditions
                .find(|one| one.type_.as_deref() == Some("ReplicaFailure"))
                .and_then(|one| one.message.clone()),
        }
    }

    fn fix(&self, namespace: &str) -> String {
        let port = self.port.unwrap_or(8443);
        match self {
            Self { refusal: Some(refusal), is_on_host_network: true, .. } if refusal.contains("PodSecurity") => {
                format!("hostNetwork needs the label pod-security.kubernetes.io/enforce=privileged on {namespace}")
            }
            Self { refusal: Some(refusal), .. } => format!("let snug's Pods be created: {refusal:.300}"),
            Self { has_no_ready_pod: true, is_on_host_network: true, .. } => format!(
                "none of snug's Pods in {namespace} is ready; with hostNetwork, set webhook.port and healthPort to \
                 ports that are free on the nodes"
            ),
            Self { has_no_ready_pod: true, .. } => {
                format!("none of snug's Pods is ready; see why with kubectl -n {namespace} describe pods")
            }
            Self { is_on_host_network: false, version, .. }
                if version.contains("-gke") && !OPEN_ON_GKE.contains(&port) =>
            {
                format!("a private GKE cluster's firewall blocks port {port}; set the chart's webhook.port=10250")
            }
            Self { is_on_host_network: false, version, .. } if version.contains("-eks") => format!(
                "EKS's API server cannot reach Pods on an overlay network, so there set the chart's hostNetwork=true; \
                 with the VPC CNI, let the nodes' security group admit it on port {port}"
            ),
            _ => format!(
                "check that snug's Pods in {namespace} are ready, and that no firewall or NetworkPolicy keeps the API \
                 server from their port {port}; the chart's webhook.port and hostNetwork change how they are reached"
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_obstacle_is_answered_with_the_value_that_removes_it() {
        let refused =
            json!({"conditions": [{"type": "ReplicaFailure", "status": "True", "message": "violates PodSecurity"}]});
        let ready = json!({"readyReplicas": 2});
        for (version, port, host_network, status, expected) in [
            ("v1.34.1-gke.100", 8443, false, &ready, "webhook.port=10250"),
            ("v1.34.1-gke.100", 10250, false, &ready, "NetworkPolicy keeps the API server from their port 10250"),
            ("v1.34.1-eks-3025e55", 8443, false, &ready, "hostNetwork=true"),
            ("v1.34.1-eks-3025e55", 9443, true, &ready, "their port 9443"),
            ("v1.34.1-eks-3025e55", 8443, true, &refused, "enforce=privileged on home"),
            ("v1.34.1", 8443, true, &json!({}), "healthPort"),
            ("v1.34.1-gke.100", 8443, false, &json!({}), "describe pods"),
        ] {
            let containers = json!([{"name": "snug", "ports": [{"name": "https", "containerPort": port}]}]);
            let spec =
                json!({"selector": {}, "template": {"spec": {"hostNetwork": host_network, "containers": containers}}});
            let deployment = serde_json::from_value(json!({"spec": spec, "status": status})).unwrap();
            let fix = Route { version: version.into(), ..Route::read(&deployment) }.fix("home");
            assert!(fix.contains(expected), "{version}: {fix}");
        }
    }
}
