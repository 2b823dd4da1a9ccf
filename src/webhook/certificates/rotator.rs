//! Keeps the served certificate fresh, and trusted by the API server.
//!
//! Every replica runs the same loop: load the certificate, add its CA to the caBundle beside the old
//! one, and only after that start serving it. No replica therefore ever serves what the API server would refuse.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::StreamExt;
use futures::stream::select;
use jiff::Timestamp;
use kube::Client;
use kube::core::DynamicObject;
use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use super::material::Material;
use super::served::ServedCertificate;
use super::source::{CertificateError, CertificateSource};
use crate::api::keys::WEBHOOK;
use crate::cluster::watch::changes_to;
use crate::cluster::{CallError, call, post_params};
use crate::telemetry::metrics::Metrics;
use crate::webhook::registration::{WebhookKind, WebhookUrl};

/// How long every API server is given to notice a new caBundle.
const SETTLE_DELAY: Duration = Duration::from_secs(2);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// How soon to retry after another replica has won a write.
const CONFLICT_RETRY_INTERVAL: Duration = Duration::from_millis(100);

pub struct CertificateRotator {
    pub source: CertificateSource,
    pub client: Client,
    /// The URL to register, for a snug that runs outside the cluster.
    pub url: Option<WebhookUrl>,
    pub own_namespace: String,
    pub served: Arc<ServedCertificate>,
    pub metrics: Arc<Metrics>,
}

#[derive(Default)]
struct RotationState {
    serving: Option<Material>,
    /// A CA that is in the caBundle, and since when.
    trusted: Option<(Vec<u8>, Instant)>,
    /// The configurations that this process has ever written.
    written: Vec<WebhookKind>,
}

impl CertificateRotator {
    pub async fn run(self) {
        let [mutating, validating] = WebhookKind::ALL.map(|kind| changes_to(kind.api(&self.client), WEBHOOK));
        let mut changes = pin!(select(select(mutating, validating), self.source.changes()));
        let mut state = RotationState::default();
        loop {
            let pause = match self.refresh(&mut state).await {
                Ok(pause) => pause,
                Err(CertificateError::Call(error)) if error.code == Some(409) => CONFLICT_RETRY_INTERVAL,
                Err(error) => {
                    warn!(error = error.to_string(), "cannot refresh the certificate");
                    RETRY_INTERVAL
                }
            };
            tokio::select! {
                () = sleep(pause) => {}
                Some(()) = changes.next() => {}
            }
        }
    }

    /// Loads the certificate, publishes its CA, and serves it once it is trusted. Returns how long to wait before the
    /// next refresh.
    async fn refresh(&self, state: &mut RotationState) -> Result<Duration, CertificateError> {
        // The configurations are read before the source. If they hold a CA that is new to this replica, the source then
        // has that CA too, and it is not removed as stale.
        let read = async |kind: WebhookKind| {
            call("read a webhook configuration", kind.api(&self.client).get_opt(WEBHOOK)).await
        };
        let mutating = read(WebhookKind::Mutating).await;
        let validating = read(WebhookKind::Validating).await;
        let now = Timestamp::now();
        let material = self.source.load(now).await?;
        let pause = self.source.refresh_interval(&material, now);
        if state.serving.as_ref().is_some_and(|serving| serving.ca == material.ca) {
            self.serve(&material, state);
        }

        let wrote = self.publish(WebhookKind::Mutating, mutating?, &material, state, now).await?;
        state.trusted.take_if(|(ca, _)| wrote || *ca != material.ca);
        self.publish(WebhookKind::Validating, validating?, &material, state, now).await?;
        let (_, since) = state.trusted.get_or_insert_with(|| (material.ca.clone(), Instant::now()));
        let unsettled = SETTLE_DELAY.saturating_sub(since.elapsed());
        // A replica that starts under a caBundle that needs nothing has no reason to wait.
        if unsettled.is_zero() || (state.serving.is_none() && state.written.is_empty()) {
            self.serve(&material, state);
            return Ok(pause);
        }
        Ok(pause.min(unsettled))
    }

    /// Brings a configuration up to date, and returns whether that took a write.
    async fn publish(
        &self,
        kind: WebhookKind,
        stored: Option<DynamicObject>,
        material: &Material,
        state: &mut RotationState,
        now: Timestamp,
    ) -> Result<bool, CallError> {
        let api = kind.api(&self.client);
        let is_written = state.written.contains(&kind);
        let mut wanted = stored.clone().unwrap_or_else(|| DynamicObject::new(WEBHOOK, &kind.resource()));
        let before = wanted.data["webhooks"][0]["clientConfig"]["caBundle"]
            .as_str()
            .and_then(|text| BASE64_STANDARD.decode(text).ok());
        // The URL is registered only once, or two processes with different URLs would overwrite each other for ever.
        if let Some(url) = &self.url
            && (!is_written || stored.is_none())
        {
            wanted.data = serde_json::json!({"webhooks": kind.webhooks(url, &self.own_namespace)});
        }
        let bundle = material.bundle(&before.unwrap_or_default(), self.source.is_overlapping(material, now), now);
        let Some(webhooks) = wanted.data.get_mut("webhooks").and_then(|webhooks| webhooks.as_array_mut()) else {
            return Ok(false);
        };
        if !material.ca.is_empty() {
            for webhook in webhooks {
                webhook["clientConfig"]["caBundle"] = BASE64_STANDARD.encode(&bundle).into();
            }
        }
        match stored {
            Some(stored) if stored.data == wanted.data => return Ok(false),
            Some(_) => call("update a webhook configuration", api.replace(WEBHOOK, &post_params(), &wanted)).await?,
            None => call("register a webhook", api.create(&post_params(), &wanted)).await?,
        };
        info!(?kind, "updated a webhook configuration");
        if !is_written {
            state.written.push(kind);
        }
        Ok(true)
    }

    fn serve(&self, material: &Material, state: &mut RotationState) {
        if state.serving.as_ref().is_none_or(|serving| serving.key.cert != material.key.cert) {
            info!(expires = material.expires.to_string(), "serving a certificate");
            self.metrics.certificate_expiry.set(material.expires.as_second());
            self.served.replace(material.key.clone());
        }
        state.serving = Some(material.clone());
    }
}
