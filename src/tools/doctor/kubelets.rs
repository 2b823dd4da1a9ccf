//! Checks that snug can read kubelets, which it needs whatever its source of usage is.

use std::time::Duration;

use axum::http::Request;
use futures::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use tokio::time::timeout;

use crate::cluster::call;
use crate::tools::inspect::Inspector;
use crate::tools::views::checkup::Diagnosis;
use crate::tools::views::checkup::Health::Warning;

/// Some clouds' firewalls drop the API server's calls to a Pod's port.
const METRICS_TIMEOUT: Duration = Duration::from_secs(3);

/// Warns of a replica whose every read of a kubelet has failed. Returns `None` too if the user may not see its metrics.
pub async fn check(Inspector { client, own_namespace, .. }: &Inspector) -> Option<Diagnosis> {
    let api = Api::<Pod>::namespaced(client.clone(), own_namespace);
    let ours = ListParams::default().labels("app.kubernetes.io/name=snug");
    let pods = call("list snug's Pods", api.list(&ours)).await.ok()?;
    let metrics = pods.iter().map(async |pod| {
        let mut ports = pod.spec.iter().flat_map(|spec| &spec.containers).flat_map(|one| one.ports.iter().flatten());
        let port = ports.find(|port| port.name.as_deref() == Some("http"))?.container_port;
        let path = format!("/api/v1/namespaces/{own_namespace}/pods/{}:{port}/proxy/metrics", pod.name_any());
        timeout(METRICS_TIMEOUT, client.request_text(Request::get(path).body(Vec::new()).ok()?)).await.ok()?.ok()
    });
    join_all(metrics).await.iter().flatten().any(|metrics| has_only_failed(metrics)).then(|| {
        Warning
            .because("snug cannot read any kubelet, so it cannot see memory in use or CPU pressure")
            .fix("for self-signed kubelets, set the chart's value kubeletInsecureTLS=true; otherwise snug's log has the cause")
    })
}

fn has_only_failed(metrics: &str) -> bool {
    let has_any = |result: &str| {
        let series = format!(r#"snug_kubelet_reads_total{{result="{result}"}} "#);
        metrics.lines().filter_map(|line| line.strip_prefix(&series)).any(|count| count != "0")
    };
    has_any("failed") && !has_any("read")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::telemetry::metrics::Metrics;

    #[test]
    fn only_a_replica_that_has_tried_and_never_read_a_kubelet_is_warned_of() {
        for (results, expected) in [(&[][..], false), (&["failed"], true), (&["failed", "read"], false)] {
            let metrics = Metrics::new();
            results.iter().for_each(|&result| metrics.kubelet_reads.count([result]));
            assert_eq!(has_only_failed(&metrics.render()), expected, "{results:?}");
        }
    }
}
