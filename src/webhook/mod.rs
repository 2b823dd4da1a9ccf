//! The webhooks. The mutating one always allows, and on any doubt it changes nothing.

pub mod certificates;
pub mod connections;
mod lookup;
mod patch;
pub mod registration;
mod review;
pub mod server;
mod validation;

use std::sync::Arc;

use jiff::Timestamp;
use kube::Client;
use tracing::debug;

use self::lookup::OwnerLookup;
use self::review::{Answer, BadReview, PodView, Request};
use crate::api::keys::PROBE;
use crate::cluster::store::Store;
use crate::model::reason::{Code, Reason};
use crate::reconcile::admission::{Arrival, Verdict, admit};
use crate::telemetry::metrics::Metrics;

pub struct Webhook {
    store: Arc<Store>,
    metrics: Arc<Metrics>,
    owners: OwnerLookup,
}

impl Webhook {
    pub fn new(client: Client, store: Arc<Store>, metrics: Arc<Metrics>) -> Self {
        Self { owners: OwnerLookup::new(client, metrics.clone()), store, metrics }
    }

    /// Answers an AdmissionReview. Nothing here writes to the cluster, so a dry run gets the real answer.
    async fn review(&self, body: &[u8]) -> Result<Vec<u8>, BadReview> {
        let Request { uid, namespace, dry_run, pod } = review::read(body)?;
        let (patch, reasons) = match pod {
            Ok(Some(pod)) => self.size(&namespace, &pod).await,
            Ok(None) => (None, Vec::new()),
            Err(problem) => (None, vec![Code::Unreadable.because(problem)]),
        };
        let result = if patch.is_some() { "sized" } else { "unchanged" };
        debug!(namespace = namespace.as_ref(), result, dry_run, ?reasons, "admitted a Pod");
        self.metrics.admissions.count([result, if dry_run { "true" } else { "false" }]);
        for reason in reasons.iter().filter(|_| !dry_run) {
            self.metrics.admission_reasons.count([reason.code.into()]);
        }
        Ok(Answer { uid: &uid, patch, reasons: &reasons }.encode())
    }

    async fn size(&self, namespace: &str, view: &PodView<'_>) -> (Option<json_patch::Patch>, Vec<Reason>) {
        if !self.store.unsynced().is_empty() {
            return (None, vec![Code::NotSynced.because("snug has not read the cluster's constraints yet")]);
        }
        let pod = view.spec.to_pod();
        let arrival = Arrival { namespace, metadata: &view.metadata, pod: &pod };
        let decide = |owner: Option<&_>| admit(&self.store.index_at_once(), &arrival, owner, Timestamp::now());
        let verdict = match decide(None) {
            // snug may have no right to fetch another project's object, so it waits for the watch.
            Verdict::OwnerUnknown(owner) if !owner.reference.kind.is_built_in() => {
                let is_known = || self.store.index_at_once().namespace(namespace)?.identified(&owner).map(drop);
                let _ = tokio::time::timeout(lookup::DEADLINE, self.store.until(is_known)).await;
                decide(None)
            }
            // Even after a failed lookup, the watch may have caught up in the meantime.
            Verdict::OwnerUnknown(owner) => decide(self.owners.fetch(namespace, &owner).await.as_deref()),
            verdict => verdict,
        };
        match verdict {
            Verdict::Change { sizes, heaps, records, reasons } => {
                (Some(patch::narrow(view, &pod, &sizes, &heaps, records)), reasons)
            }
            Verdict::Unchanged(reasons) => (None, reasons),
            Verdict::Probe => {
                (Some(json_patch::Patch(patch::annotate(view, vec![(PROBE, Some("answered".into()))]))), Vec::new())
            }
            Verdict::OwnerUnknown(owner) => {
                (None, vec![Code::NoWorkload.because(format!("{} was not found in time", owner.reference))])
            }
        }
    }
}
