//! The checks before any disruption that take a clock or a call: the limiter, the webhook and disruption budgets.

use jiff::{SignedDuration, Timestamp};

use super::backend::Backend;
use crate::api::delivery::PodRef;
use crate::model::time::later_by;
use crate::reconcile::inputs::{FailedPrecheck, PrecheckFailure};
use crate::reconcile::limiter::Bucket;
use crate::settings::cluster::Rate;

const RETRY_INTERVAL: SignedDuration = SignedDuration::from_secs(10);
/// A workload that waits for the limiter asks again at least this often, in case the rate has been raised.
const LIMITER_RETRY_INTERVAL: SignedDuration = SignedDuration::from_mins(1);

pub struct Prechecker {
    disruptions: Bucket,
    /// A probe of a hung webhook is slow, so its failure stands for a while. A success never does.
    failed_probe: Option<FailedPrecheck>,
}

impl Prechecker {
    pub fn new(now: Timestamp) -> Self {
        Self { disruptions: Bucket::empty(now), failed_probe: None }
    }

    /// Checks the disruption of a Pod, or with none named, a rollout.
    pub async fn check(
        &mut self,
        backend: &impl Backend,
        namespace: &str,
        pod: Option<&PodRef>,
    ) -> Result<(), FailedPrecheck> {
        let rate = rate(backend);
        let now = backend.now();
        if self.disruptions.available(namespace, rate, now) == 0 {
            let retry_at = self.disruptions.wait(namespace, rate, now).min(later_by(now, LIMITER_RETRY_INTERVAL));
            return Err(FailedPrecheck { cause: PrecheckFailure::RateLimited(rate), retry_at });
        }
        let retry_later = |cause| FailedPrecheck { cause, retry_at: later_by(backend.now(), RETRY_INTERVAL) };
        if let Some(pod) = pod {
            try_eviction(backend, namespace, pod).await.map_err(retry_later)?;
        }
        if self.failed_probe.as_ref().is_none_or(|failed| failed.retry_at <= now) {
            self.failed_probe = probe(backend).await.err().map(retry_later);
        }
        self.failed_probe.clone().map_or(Ok(()), Err)
    }

    pub fn spend(&mut self, backend: &impl Backend, namespace: &str) {
        self.disruptions.take(namespace, 1, rate(backend));
    }
}

fn rate(backend: &impl Backend) -> Rate {
    backend.index().cluster.config.settings.disruptions
}

async fn probe(backend: &impl Backend) -> Result<(), PrecheckFailure> {
    let outcome = match backend.webhook_mutates().await {
        Ok(true) => Ok(()),
        Ok(false) => Err("the API server did not get a probe Pod mutated".into()),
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
