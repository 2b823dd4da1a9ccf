//! Tests OpenShift's DeploymentConfig, with a CRD in its place and the real controller of ReplicationControllers.

use serde_json::json;

use super::{WITHOUT_RECOMMENDER, add_node};
use crate::cpu;
use crate::support::api::{CLUSTER, Scope};
use crate::support::manifests::{minimal_crd, owned_by, pod_of, recommendation, workload};
use crate::support::process::Snug;
use crate::support::{await_eq, await_true};

#[test]
fn the_pods_of_each_release_of_a_deployment_config_are_sized_as_one_workload() {
    add_node();
    CLUSTER.apply(minimal_crd("DeploymentConfig", "deploymentconfigs"));
    let (scope, _snug) = (Scope::create("shifted", true), Snug::start("shifted-snug", &[WITHOUT_RECOMMENDER]));
    let mut config = workload("DeploymentConfig", "web");
    config["spec"]["selector"] = json!({"app": "web"});
    await_true(|| scope.try_apply(config.clone()).is_ok());
    scope.apply(recommendation("DeploymentConfig", "web", "cpu: 250m"));

    for release in ["web-1", "web-2"] {
        let metadata = json!({"name": release, "ownerReferences": owned_by(&scope.get("DeploymentConfig", "web"))});
        let mut controller = json!({"kind": "ReplicationController", "metadata": metadata, "spec": config["spec"]});
        // OpenShift's deployer scales a release up from none.
        controller["spec"]["replicas"] = 0.into();
        let pod = pod_of(&scope.apply(controller));
        await_eq(|| cpu(&scope.create_pod(&pod, true).unwrap()).clone(), "250m");
        scope.patch("ReplicationController", release, json!({"spec": {"replicas": 1}}));
    }
    await_eq(|| scope.list("Pod").iter().map(|pod| cpu(pod).clone()).collect::<Vec<_>>(), ["250m", "250m"]);
    await_eq(|| scope.get("Sizing", "deploymentconfig-web")["status"]["replicas"].clone(), 2);
    CLUSTER.delete("Namespace", "shifted");
}
