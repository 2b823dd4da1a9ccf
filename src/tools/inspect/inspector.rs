//! A connection with a person's own credentials, and the single reads that the tools make through it.

use anyhow::{Context, anyhow};
use jiff::Timestamp;
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use k8s_openapi::api::apps::v1::Deployment;
use kube::api::ListParams;
use kube::{Api, Client};
use serde_json::Value;

use super::sizings;
use crate::api::keys::{CLUSTER_DEFAULTS, DEFAULT_NAMESPACE, WEBHOOK};
use crate::api::sizing::{Sizing, sizing_name};
use crate::api::usage_history::UsageHistory;
use crate::cluster::raw::Raw;
use crate::cluster::{CallError, call};
use crate::index::Kind;
use crate::model::history::History;
use crate::model::workload::WorkloadId;
use crate::settings::cluster::ClusterConfig;
use crate::settings::policy::Policy;
use crate::tools::views::policies::PolicyOutline;

#[derive(Clone)]
pub struct Inspector {
    pub client: Client,
    pub own_namespace: String,
    /// The only namespace to look in, or `None` for all.
    pub scope: Option<String>,
}

impl Inspector {
    pub async fn new(client: Client, scope: Option<String>) -> Self {
        let webhooks = registration(&client).await.ok().flatten().and_then(|found| found.webhooks).unwrap_or_default();
        // The probe's entry selects snug's namespace by name.
        let mut selected = webhooks.into_iter().filter_map(|webhook| webhook.namespace_selector?.match_labels);
        let own_namespace = selected.find_map(|mut labels| labels.remove("kubernetes.io/metadata.name"));
        Self { client, own_namespace: own_namespace.unwrap_or(DEFAULT_NAMESPACE.into()), scope }
    }

    /// Fails if the cluster cannot be reached. Otherwise every later call would fail, and blame its own object.
    pub async fn check_connection(&self) -> Result<(), CallError> {
        call("reach the cluster", self.client.apiserver_version()).await.map(drop)
    }

    /// Explains why a namespace, or for `None` the whole cluster, lies outside the scope. Returns `None` if it is
    /// inside.
    pub fn out_of_scope(&self, namespace: Option<&str>) -> Option<String> {
        let scope = self.scope.as_deref().filter(|&scope| Some(scope) != namespace)?;
        Some(format!("snug was started for namespace {scope} alone; -n picks another"))
    }

    pub async fn sizing(&self, id: &WorkloadId) -> anyhow::Result<Sizing> {
        if let Some(limit) = self.out_of_scope(Some(&id.namespace)) {
            return Err(sizings::Missing(limit).into());
        }
        let mut found = sizings::list(&self.client, Some(&id.namespace), Some(&id.workload)).await?;
        found.pop().ok_or_else(|| sizings::missing(&id.workload))
    }

    /// Reads a workload's usage, and when it was saved. Returns `None` until snug has saved some.
    pub async fn history(&self, id: &WorkloadId) -> anyhow::Result<Option<(History, Timestamp)>> {
        let api = Api::<UsageHistory>::namespaced(self.client.clone(), &id.namespace);
        let Some(stored) = call("read the usage", api.get_opt(&sizing_name(&id.workload))).await? else {
            return Ok(None);
        };
        let history = stored.spec.open().map_err(|problem| anyhow!(problem)).context("cannot read the usage")?;
        Ok(Some((history, stored.spec.saved_at.0)))
    }

    pub async fn config(&self) -> Result<ClusterConfig, CallError> {
        let api = Raw::api(&self.client, &Kind::ClusterConfig, Some(&self.own_namespace));
        let stored = call("read cluster-defaults", api.get_opt(CLUSTER_DEFAULTS)).await?;
        Ok(stored.and_then(|stored| ClusterConfig::read(stored.json()).ok()).unwrap_or_default())
    }

    /// Lists snug's own Deployments. There are none when snug runs outside the cluster.
    pub async fn deployments(&self) -> Result<Vec<Deployment>, CallError> {
        let api = Api::namespaced(self.client.clone(), &self.own_namespace);
        let ours = ListParams::default().labels("app.kubernetes.io/name=snug");
        Ok(call("list snug's Deployments", api.list(&ours)).await?.items)
    }

    /// Lists the plurals of snug's kinds that the cluster serves. Anyone may ask for these.
    pub async fn kinds(&self) -> Result<Vec<String>, CallError> {
        match call("list snug's kinds", self.client.list_api_group_resources("snug.dev/v1")).await {
            Err(error) if error.code == Some(404) => Ok(Vec::new()),
            listed => Ok(listed?.resources.into_iter().map(|resource| resource.name).collect()),
        }
    }

    /// Lists the objects of a cluster-scoped kind as they are stored, in order of name.
    pub async fn objects(&self, kind: &Kind) -> Result<Vec<Value>, CallError> {
        let api = Raw::api(&self.client, kind, None);
        let mut all = Vec::new();
        let take = |object: Raw| all.extend(serde_json::from_str::<Value>(object.json()));
        Raw::each(&api, "list policies", ListParams::default().limit(500), take).await.map(|()| all)
    }

    /// Lists the AutoscalingPolicies, strongest first, each with its stored object.
    pub async fn policies(&self) -> Result<Vec<(PolicyOutline, Value)>, CallError> {
        let objects = self.objects(&Kind::AutoscalingPolicy).await?.into_iter();
        let mut all: Vec<_> =
            objects.filter_map(|object| Some((Policy::read(&object.to_string()).ok()?, object))).collect();
        all.sort_by_cached_key(|(policy, _)| policy.rank());
        Ok(all
            .into_iter()
            .map(|(policy, object)| (PolicyOutline::new(&policy, &object, Timestamp::now()), object))
            .collect())
    }
}

pub async fn registration(client: &Client) -> Result<Option<MutatingWebhookConfiguration>, CallError> {
    call("read the webhook's configuration", Api::all(client.clone()).get_opt(WEBHOOK)).await
}
