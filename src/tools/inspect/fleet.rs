//! Every Sizing and a summary of every UsageHistory, for as long as the console or the MCP server runs.

use std::time::Duration;

use anyhow::anyhow;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::Lease;

use super::inspector::Inspector;
use super::reflector::Mirror;
use super::sizings;
use crate::api::keys::APPLIER;
use crate::api::sizing::Sizing;
use crate::api::usage_history::UsageHistory;
use crate::cluster::raw::Raw;
use crate::tools::views::fleet::{Row, Used};

const PATIENCE: Duration = Duration::from_secs(30);
/// Usage is far larger, and the rest is worth showing without it.
const PATIENCE_FOR_USAGE: Duration = Duration::from_millis(500);
/// Far longer than a Lease lasts, since this machine's clock may differ from the leader's.
const SILENCE: SignedDuration = SignedDuration::from_mins(1);

pub struct Fleet {
    sizings: Mirror<Sizing>,
    usage: Mirror<Used>,
    /// When each Lease was last renewed.
    renewals: Mirror<Timestamp>,
}

pub struct Survey {
    pub rows: Vec<Row>,
    pub warnings: Vec<String>,
}

impl Fleet {
    pub fn watch(Inspector { client, scope, home }: &Inspector) -> Self {
        let used =
            |object: &Raw| Some(Used::of(&serde_json::from_str::<UsageHistory>(object.json()).ok()?.spec.open().ok()?));
        let renewal = |object: &Raw| Some(serde_json::from_str::<Lease>(object.json()).ok()?.spec?.renew_time?.0);
        Self {
            renewals: Mirror::start(Raw::api_of::<Lease>(client, Some(home)), renewal),
            sizings: Mirror::start(Raw::api_of::<Sizing>(client, scope.as_deref()), sizings::read),
            usage: Mirror::start(Raw::api_of::<UsageHistory>(client, scope.as_deref()), used),
        }
    }

    /// A warning if no replica applies sizes. Someone who may not read the Lease gets none.
    pub async fn silence(&self) -> Option<String> {
        let seen = self.renewals.look(PATIENCE_FOR_USAGE).await;
        let renewals = seen.objects.filter(|_| seen.failure.is_none())?;
        let is_recent = |at: &Timestamp| Timestamp::now().duration_since(*at) < SILENCE;
        let is_running = renewals.iter().any(|(lease, at)| lease.name == APPLIER && is_recent(at));
        (!is_running).then(|| "snug is not running, so this is as it last left it. Run snug doctor.".into())
    }

    pub async fn survey(&self) -> anyhow::Result<Survey> {
        let (sizings, usage) = (self.sizings.look(PATIENCE).await, self.usage.look(PATIENCE_FOR_USAGE).await);
        let Some(all) = sizings.objects else {
            return Err(anyhow!(sizings.failure.unwrap_or("the cluster has not listed its Sizings yet".into())));
        };
        let now = Timestamp::now();
        let used = |address| usage.objects.as_ref()?.get(address).map(AsRef::as_ref);
        let rows = all.iter().map(|(address, sizing)| Row::of(sizing, used(address), now)).collect();
        let lack = usage.failure.or(usage.objects.is_none().then(|| "it is still being read".into()));
        let warnings = [
            self.silence().await,
            sizings.failure.map(|failure| format!("This may be out of date: {failure}")),
            lack.map(|lack| format!("Usage may be missing: {lack}")),
        ];
        Ok(Survey { rows, warnings: warnings.into_iter().flatten().collect() })
    }
}
