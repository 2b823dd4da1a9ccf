//! The webhook configurations, for a snug that runs outside the cluster. The chart has its own
//! copies, and a test keeps them alike.

use std::str::FromStr;

use axum::http::Uri;
use kube::core::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, Client};
use serde_json::{Value, json};

use crate::api::keys::{ENABLED_LABEL, PROBE, SYSTEM_NAMESPACES};

pub const MUTATE: &str = "/mutate";
pub const VALIDATE: &str = "/validate";

/// The URL at which the API server can reach this process.
#[derive(Clone, Debug)]
pub struct WebhookUrl {
    url: String,
    pub host: String,
}

impl FromStr for WebhookUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FIX: &str = "write it as https://HOST:PORT";
        let uri: Uri = text.parse().map_err(|_| FIX)?;
        let authority = uri.authority().filter(|authority| !authority.as_str().contains('@')).ok_or(FIX)?;
        if uri.scheme_str() != Some("https") || !["", "/", MUTATE].contains(&uri.path()) || uri.query().is_some() {
            return Err(FIX);
        }
        Ok(Self { url: format!("https://{authority}"), host: authority.host().trim_matches(['[', ']']).into() })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WebhookKind {
    Mutating,
    Validating,
}

impl WebhookKind {
    pub const ALL: [Self; 2] = [Self::Mutating, Self::Validating];

    pub fn resource(self) -> ApiResource {
        let kind = format!("{self:?}WebhookConfiguration");
        ApiResource::from_gvk(&GroupVersionKind::gvk("admissionregistration.k8s.io", "v1", &kind))
    }

    pub fn api(self, client: &Client) -> Api<DynamicObject> {
        Api::all_with(client.clone(), &self.resource())
    }

    pub fn webhooks(self, url: &WebhookUrl, own_namespace: &str) -> Value {
        const NAMESPACE: &str = "kubernetes.io/metadata.name";
        let webhook = |name: &str, path: &str, mut own: Value| {
            let shared = json!({
                "name": name,
                "admissionReviewVersions": ["v1"],
                "clientConfig": {"url": format!("{}{path}", url.url)},
                "failurePolicy": "Ignore",
                "sideEffects": "None",
                "timeoutSeconds": 3,
            });
            json_patch::merge(&mut own, &shared);
            own
        };
        if self == Self::Validating {
            let policies = [
                rule("snug.dev", &["autoscalingpolicies", "metricprofiles"], &["CREATE", "UPDATE"], "Cluster"),
                rule("snug.dev", &["recommendationpolicies"], &["CREATE", "UPDATE", "DELETE"], "Cluster"),
            ];
            return json!([webhook("policies.snug.dev", VALIDATE, json!({"rules": policies}))]);
        }

        let pods = [rule("", &["pods"], &["CREATE"], "Namespaced")];
        let excluded: Vec<&str> = SYSTEM_NAMESPACES.into_iter().chain([own_namespace]).collect();
        let enabled = json!({
            "matchLabels": {ENABLED_LABEL: "true"},
            "matchExpressions": [{"key": NAMESPACE, "operator": "NotIn", "values": excluded}],
        });
        let own = json!({"matchLabels": {NAMESPACE: own_namespace}});
        let probes = json!({"matchLabels": {PROBE: "true"}});
        json!([
            webhook(
                "pods.snug.dev",
                MUTATE,
                json!({"rules": pods, "namespaceSelector": enabled, "reinvocationPolicy": "IfNeeded"})
            ),
            webhook(
                "probe.snug.dev",
                MUTATE,
                json!({"rules": pods, "namespaceSelector": own, "objectSelector": probes})
            ),
        ])
    }
}

fn rule(group: &str, resources: &[&str], operations: &[&str], scope: &str) -> Value {
    json!({"apiGroups": [group], "apiVersions": ["v1"], "resources": resources, "operations": operations, "scope": scope})
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::manifests;

    #[test]
    fn the_configurations_match_the_charts_but_for_the_address() {
        let objects = manifests::read(include_bytes!("../../manifests/install.yaml")).unwrap().values;
        for kind in WebhookKind::ALL {
            let mut chart = objects.iter().find(|object| object["kind"] == kind.resource().kind).unwrap().clone();
            for webhook in chart["webhooks"].as_array_mut().unwrap() {
                let path = webhook["clientConfig"]["service"]["path"].as_str().unwrap();
                webhook["clientConfig"] = json!({"url": format!("https://127.0.0.1:8443{path}")});
            }
            let ours = kind.webhooks(&"https://127.0.0.1:8443".parse().unwrap(), "snug-system");
            assert_eq!(
                (chart["metadata"]["name"].as_str(), &chart["webhooks"]),
                (Some(crate::api::keys::WEBHOOK), &ours)
            );
        }
    }

    #[test]
    fn a_url_is_https_with_a_host_and_little_else() {
        let url: WebhookUrl = "https://[::1]:8443/".parse().unwrap();
        assert_eq!((url.url.as_str(), url.host.as_str()), ("https://[::1]:8443", "::1"));
        for text in ["127.0.0.1:8443", "http://localhost", "https://user@localhost", "https://localhost/other", ""] {
            assert!(text.parse::<WebhookUrl>().is_err(), "{text}");
        }
    }
}
