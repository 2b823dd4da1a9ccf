//! Tells the Services that may answer PromQL, by the names and labels that their charts and operators give them.

use std::fmt;

use k8s_openapi::api::core::v1::{Service, ServicePort};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

/// What a server's name or label holds, its usual port, and the path of its API. Stores that keep a long past come
/// first.
const SERVERS: [(&str, i32, &str); 7] = [
    ("thanos-query-frontend", 9090, ""),
    ("thanos-quer", 9090, ""),
    ("query-frontend", 8080, "/prometheus"),
    ("vmselect", 8481, "/select/0/prometheus"),
    ("vmsingle", 8428, ""),
    ("victoria-metrics", 8428, ""),
    ("prometheus", 9090, ""),
];
/// The other parts of the same charts.
const COMPANIONS: [&str; 12] = [
    "adapter",
    "agent",
    "alert",
    "exporter",
    "grafana",
    "insert",
    "kube-state",
    "kubelet",
    "loki",
    "operator",
    "pushgateway",
    "storage",
];
const NAME_LABELS: [&str; 3] = ["app.kubernetes.io/name", "app", "app.kubernetes.io/component"];

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct QueryService {
    rank: usize,
    namespace: String,
    name: String,
    port: i32,
    path: &'static str,
}

impl QueryService {
    pub fn relay_path(&self) -> String {
        let Self { namespace, name, port, path, .. } = self;
        format!("/api/v1/namespaces/{namespace}/services/{name}:{port}/proxy{path}")
    }
}

impl fmt::Display for QueryService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Service {}/{}:{}{}", self.namespace, self.name, self.port, self.path)
    }
}

/// Lists the Services that may answer, the likeliest first.
pub fn query_services(services: &[Service]) -> Vec<QueryService> {
    let mut found: Vec<_> = services.iter().filter_map(recognize).collect();
    found.sort();
    found
}

fn recognize(Service { metadata, spec, .. }: &Service) -> Option<QueryService> {
    let name = metadata.name.clone()?;
    let labelled = NAME_LABELS.iter().filter_map(|&key| metadata.labels.as_ref()?.get(key));
    let names: Vec<&String> = labelled.chain([&name]).collect();
    let mentions = |word: &str| names.iter().any(|name| name.contains(word));
    let ports = spec.as_ref()?.ports.as_ref()?;
    let (rank, (_, usual, path)) = SERVERS.into_iter().enumerate().find(|(_, (word, ..))| mentions(word))?;
    let on_usual_port = ports.iter().find(|port| {
        port.port == usual || port.target_port.as_ref().is_some_and(|target| *target == IntOrString::Int(usual))
    });
    let on_web_port = || {
        let is_web = |port: &&ServicePort| matches!(port.name.as_deref(), Some("http" | "web" | "http-web"));
        ports.iter().find(is_web).filter(|port| port.port != 443 && !COMPANIONS.iter().any(|word| mentions(word)))
    };
    let port = on_usual_port.or_else(on_web_port)?.port;
    Some(QueryService { rank, namespace: metadata.namespace.clone()?, name, port, path })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn servers_are_told_from_their_companions_and_long_term_stores_come_first() {
        let service = |(name, label, port_name, port, target): (&str, &str, &str, i32, i32)| {
            let metadata = json!({"name": name, "namespace": "m", "labels": {"app.kubernetes.io/name": label}});
            let ports = json!([{"name": port_name, "port": port, "targetPort": target}]);
            serde_json::from_value(json!({"metadata": metadata, "spec": {"ports": ports}})).unwrap()
        };
        let services = [
            ("kps-kube-prometheus-stack-prometheus", "", "http-web", 9090, 9090),
            ("kps-kube-prometheus-stack-alertmanager", "", "http-web", 9093, 9093),
            ("kps-prometheus-node-exporter", "", "http", 9100, 9100),
            ("metrics-server", "metrics-server", "https", 443, 4443),
            ("metrics", "prometheus", "http", 80, 9090),
            ("mimir-query-frontend", "mimir", "http-metrics", 8080, 8080),
            ("vmselect-main", "vmselect", "http", 8481, 8481),
            ("vmsingle-main", "vmsingle", "http", 8429, 8429),
            ("thanos-query", "thanos", "http", 10902, 10902),
            ("shop-frontend", "frontend", "http", 80, 8080),
        ];
        let found: Vec<_> = query_services(&services.map(service)).iter().map(ToString::to_string).collect();
        let expected = [
            "thanos-query:10902",
            "mimir-query-frontend:8080/prometheus",
            "vmselect-main:8481/select/0/prometheus",
            "vmsingle-main:8429",
            "kps-kube-prometheus-stack-prometheus:9090",
            "metrics:80",
        ];
        assert_eq!(found, expected.map(|rest| format!("Service m/{rest}")));
    }
}
