//! The checks before any disruption that take a call: disruption budgets and the webhook.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

use super::backend::Backend;
use crate::api::delivery::PodRef;
use crate::model::time::later_by;
use crate::reconcile::backoff::PRECHECK;
use crate::reconcile::inputs::{FailedPrecheck, PrecheckFailure};

const PROBE_RETRY_INTERVAL: SignedDuration = SignedDuration::from_secs(10);
/// How long after its back-off a blocked eviction is forgotten.
const BLOCK_RETENTION: SignedDuration = SignedDuration::from_mins(10);

/// A failure stands until its next try is due. A success never does.
#[derive(Default)]
pub struct Prechecker {
    failed_probe: Mutex<Option<FailedPrecheck>>,
    /// The evictions that are blocked, by the Pod's UID, each with how many tries in a row have been.
    blocked: Mutex<HashMap<String, (u32, FailedPrecheck)>>,
}

impl Prechecker {
    /// Checks the disruption of a Pod, or with none named, a rollout.
    pub async fn check(
        &self,
        backend: &impl Backend,
        namespace: &str,
        pod: Option<&PodRef>,
    ) -> Result<(), FailedPrecheck> {
        if let Some(pod) = pod {
            self.check_eviction(backend, namespace, pod).await?;
        }
        let standing = self.failed_probe.lock().clone().filter(|failed| stands(failed, backend.now()));
        standing.map_or(Ok(()), Err)?;
        let retry_later = |cause| FailedPrecheck { cause, retry_at: later_by(backend.now(), PROBE_RETRY_INTERVAL) };
        let outcome = probe(backend).await.map_err(retry_later);
        *self.failed_probe.lock() = outcome.clone().err();
        outcome
    }

    async fn check_eviction(
        &self,
        backend: &impl Backend,
        namespace: &str,
        pod: &PodRef,
    ) -> Result<(), FailedPrecheck> {
        let count = match self.blocked.lock().get(&pod.uid) {
            Some((_, failed)) if stands(failed, backend.now()) => return Err(failed.clone()),
            earlier => earlier.map_or(1, |(count, _)| count.saturating_add(1)),
        };
        let outcome = try_eviction(backend, namespace, pod).await;
        let now = backend.now();
        let outcome = outcome.map_err(|cause| FailedPrecheck { cause, retry_at: PRECHECK.due(count, now, &pod.uid) });
        let mut blocked = self.blocked.lock();
        blocked.retain(|uid, (_, failed)| *uid != pod.uid && now < later_by(failed.retry_at, BLOCK_RETENTION));
        blocked.extend(outcome.clone().err().map(|failed| (pod.uid.clone(), (count, failed))));
        outcome
    }
}

/// A try that is due later than any back-off allows was set by a clock that was wrong.
fn stands(failed: &FailedPrecheck, now: Timestamp) -> bool {
    now < failed.retry_at && failed.retry_at < later_by(now, BLOCK_RETENTION)
}

async fn probe(backend: &impl Backend) -> Result<(), PrecheckFailure> {
    let outcome = match backend.webhook_mutates().await {
        Ok(true) => Ok(()),
        Ok(false) => Err("a dry-run Pod came back unchanged by snug's webhook; run snug doctor".into()),
        Err(error) => Err(error.to_string()),
    };
    backend.metrics().probes.count([if outcome.is_ok() { "mutated" } else { "failed" }]);
    outcome.map_err(PrecheckFailure::WebhookUnreachable)
}

/// Asks the API server itself whether a budget lets the Pod stop, for a restart as for an eviction.
async fn try_eviction(backend: &impl Backend, namespace: &str, pod: &PodRef) -> Result<(), PrecheckFailure> {
    backend.dry_run_eviction(namespace, pod).await.map_err(|error| {
        if error.causes.iter().any(|cause| cause == "DisruptionBudget") {
            PrecheckFailure::DisruptionBudget
        } else if error.is_race() {
            PrecheckFailure::PodGone
        } else {
            PrecheckFailure::EvictionRefused(error.to_string())
        }
    })
}
