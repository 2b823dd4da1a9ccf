//! Watches every Sizing and a summary of every UsageHistory, for as long as the console or the MCP server runs.

use crate::cluster::call;
use std::time::Duration;

use anyhow::anyhow;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::Lease;

use super::inspector::Inspector;
use super::reflector::Reflector;
use super::sizings;
use crate::api::keys::APPLIER;
use crate::api::sizing::Sizing;
use crate::api::usage_history::UsageHistory;
use crate::cluster::raw::Raw;
use crate::tools::views::fleet::{FleetRow, MeanUsage};

const SIZING_LIST_TIMEOUT: Duration = Duration::from_secs(30);
/// The list of usage is far larger than that of Sizings, and a page is worth showing without it.
const USAGE_LIST_TIMEOUT: Duration = Duration::from_millis(500);
const LEASE_LIST_TIMEOUT: Duration = Duration::from_millis(500);
/// snug counts as stopped after this long without a renewal. That is far longer than a Lease lasts, since this
/// machine's clock may differ from the leader's.
const LEASE_RENEWAL_TIMEOUT: SignedDuration = SignedDuration::from_mins(1);

pub const NOT_RUNNING: &str =
    "snug is not running, so this is as it last left it, and a request waits until it is back. Run snug doctor.";

pub struct Fleet {
    inspector: Inspector,
    sizings: Reflector<Sizing>,
    usage: Reflector<MeanUsage>,
    /// When each Lease was last renewed.
    renewals: Reflector<Timestamp>,
}

pub struct FleetSnapshot {
    pub rows: Vec<FleetRow>,
    pub warnings: Vec<String>,
}

impl Fleet {
    pub fn watch(inspector @ Inspector { client, scope, own_namespace }: &Inspector) -> Self {
        let used = |object: &Raw| {
            let spec = serde_json::from_str::<UsageHistory>(object.json()).ok()?.spec;
            Some(MeanUsage::from_history(&spec.open().ok()?, spec.saved_at.0))
        };
        let renewal = |object: &Raw| Some(serde_json::from_str::<Lease>(object.json()).ok()?.spec?.renew_time?.0);
        Self {
            inspector: inspector.clone(),
            renewals: Reflector::start(Raw::api_of::<Lease>(client, Some(own_namespace)), renewal),
            sizings: Reflector::start(Raw::api_of::<Sizing>(client, scope.as_deref()), sizings::read),
            usage: Reflector::start(Raw::api_of::<UsageHistory>(client, scope.as_deref()), used),
        }
    }

    /// Warns that snug is off, or is not running.
    pub async fn state_warnings(&self) -> Vec<String> {
        let sizings = self.sizings.current(Duration::ZERO).await.objects.unwrap_or_default();
        let sizings: Vec<&Sizing> = sizings.values().map(AsRef::as_ref).collect();
        let (off, stopped) = tokio::join!(self.inspector.off_notice(sizings), self.applier_warning());
        off.map(|off| format!("{off}.")).into_iter().chain(stopped).collect()
    }

    /// Returns a warning if no replica applies sizes. Someone who may not read the Lease gets none.
    pub async fn applier_warning(&self) -> Option<String> {
        let seen = self.renewals.current(LEASE_LIST_TIMEOUT).await;
        if seen.failure.is_some() {
            return None;
        }
        let renewals = seen.objects?;
        let is_running = renewals.iter().any(|(lease, at)| lease.name == APPLIER && is_recent(at));
        (!is_running).then(|| NOT_RUNNING.into())
    }

    pub async fn snapshot(&self) -> anyhow::Result<FleetSnapshot> {
        let sizings = self.sizings.current(SIZING_LIST_TIMEOUT).await;
        let usage = self.usage.current(USAGE_LIST_TIMEOUT).await;
        let Some(all) = sizings.objects else {
            let failure = sizings.failure.unwrap_or("the cluster has not listed its Sizings yet".into());
            let hint =
                if self.inspector.scope.is_some() { ". If your namespace is another, name it with -n" } else { "" };
            return Err(anyhow!("{failure}{hint}"));
        };
        let now = Timestamp::now();
        let used = |key| usage.objects.as_ref()?.get(key).map(AsRef::as_ref);
        let rows = all.iter().map(|(key, sizing)| FleetRow::new(sizing, used(key), now)).collect();
        let usage_failure = usage.failure.or(usage.objects.is_none().then(|| "it is still being read".into()));
        let warnings = [
            sizings.failure.map(|failure| format!("This may be out of date: {failure}")),
            usage_failure.map(|usage_failure| format!("Usage may be missing: {usage_failure}")),
        ];
        Ok(FleetSnapshot {
            rows,
            warnings: self.state_warnings().await.into_iter().chain(warnings.into_iter().flatten()).collect(),
        })
    }
}

/// Whether the applier's Lease is there, and is no longer renewed.
pub async fn has_stopped(Inspector { client, own_namespace, .. }: &Inspector) -> bool {
    let api = kube::Api::<Lease>::namespaced(client.clone(), own_namespace);
    let lease = call("read the Lease", api.get(APPLIER)).await.ok();
    lease.and_then(|lease| lease.spec?.renew_time).is_some_and(|renewed| !is_recent(&renewed.0))
}

fn is_recent(renewal: &Timestamp) -> bool {
    Timestamp::now().duration_since(*renewal) < LEASE_RENEWAL_TIMEOUT
}
