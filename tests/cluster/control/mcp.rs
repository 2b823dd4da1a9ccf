use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use integer_encoding::VarInt;
use jiff::Timestamp;
use serde_json::json;

use super::{WITHOUT_RECOMMENDER, add_node, set_cluster_settings, with_kubelet};
use crate::support::api::{CLUSTER, Scope};
use crate::support::manifests::{merged, policy, recommendation, workload};
use crate::support::process::{SNUG, Snug};
use crate::support::{await_eq, run};

/// Encodes a stored series of an hour ago: a heap's peak of 2 GiB, and no wait for memory or I/O.
fn series() -> String {
    let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::default());
    let hour = Timestamp::now().as_second() / 3600 - 1;
    let numbers = [11, hour, 1, 3319, 24, hour, 1, 1, 25, hour, 1, 1];
    encoder.write_all(&numbers.map(VarInt::encode_var_vec).concat()).unwrap();
    BASE64_STANDARD.encode(encoder.finish().unwrap())
}

#[test]
fn the_protocols_own_client_calls_every_tool_and_pages_through_a_list() {
    add_node();
    let (scope, _snug) = (Scope::create("assisted", true), Snug::start("assisted-snug", &[WITHOUT_RECOMMENDER]));
    set_cluster_settings(&scope, "limiterBurst: 7");
    CLUSTER.apply(policy("assisted", "inplace", ""));
    for (index, replicas) in [2, 0, 0, 0, 0].into_iter().enumerate() {
        scope
            .apply(merged(workload("Deployment", &format!("app-{index}")), &format!("spec: {{replicas: {replicas}}}")));
    }
    scope.apply(recommendation("Deployment", "app-0", "{cpu: 250m}"));
    let target = json!({"kind": "Deployment", "name": "app-0"});
    let spec = json!({"targetRef": target, "version": 1, "savedAt": Timestamp::now(), "containers": [{"name": "app", "series": series()}]});
    scope.apply(json!({"kind": "UsageHistory", "metadata": {"name": "deployment-app-0"}, "spec": spec}));
    with_kubelet(&scope, || {
        scope.await_ready_pods(2);
        await_eq(|| scope.get("Sizing", "deployment-app-0")["status"]["pods"]["atTarget"].clone(), 2);
    });
    await_eq(|| CLUSTER.get("AutoscalingPolicy", "assisted")["status"]["managedWorkloadCount"].clone(), 5);
    await_eq(|| scope.list("Sizing").len(), 5);
    run("node", &["tests/clients/mcp.js", SNUG, "assisted"]);
    CLUSTER.delete("AutoscalingPolicy", "assisted");
    CLUSTER.delete("Namespace", "assisted");
}
