//! The mutating webhook, which sizes each new Pod. It always allows the Pod, and on any doubt it changes nothing.

use std::sync::Arc;

use jiff::Timestamp;
use kube::Client;
use tracing::debug;

use super::lookup::{LOOKUP_TIMEOUT, OwnerLookup};
use super::patch;
use super::review::{self, BadReview, MutationRequest, MutationResponse, PodView};
use crate::api::keys::PROBE;
use crate::cluster::store::Store;
use crate::model::reason::{Code, Reason};
use crate::reconcile::admission::{Arrival, Verdict, admit};
use crate::telemetry::metrics::Metrics;
use crate::telemetry::panics::contain_async;

pub struct Webhook {
    pub(super) store: Arc<Store>,
    pub(super) metrics: Arc<Metrics>,
    owners: OwnerLookup,
}

impl Webhook {
    pub fn new(client: Client, store: Arc<Store>, metrics: Arc<Metrics>) -> Self {
        Self { owners: OwnerLookup::new(client, metrics.clone()), store, metrics }
    }

    /// Answers an AdmissionReview. Nothing here writes to the cluster, so a dry run gets the real answer.
    pub(super) async fn review(&self, body: &[u8]) -> Result<Vec<u8>, BadReview> {
        let MutationRequest { uid, namespace, dry_run, pod } = review::read(body)?;
        let (patch, reasons) = match pod {
            Ok(Some(pod)) => contain_async(self.patch_for(&namespace, &pod)).await.unwrap_or_else(|| {
                (None, vec![Code::Unreadable.because("sizing the Pod panicked, which is a bug in snug")])
            }),
            Ok(None) => (None, Vec::new()),
            Err(problem) => (None, vec![Code::Unreadable.because(problem)]),
        };
        let result = if patch.is_some() { "sized" } else { "unchanged" };
        debug!(namespace = namespace.as_ref(), result, dry_run, ?reasons, "admitted a Pod");
        self.metrics.admissions.count([result, if dry_run { "true" } else { "false" }]);
        if !dry_run {
            for reason in &reasons {
                self.metrics.admission_reasons.count([reason.code.into()]);
            }
        }
        Ok(MutationResponse { uid: &uid, patch, reasons: &reasons }.encode())
    }

    /// Decides what to change in a new Pod. Returns the patch, if any, and the reasons for caps and skips.
    async fn patch_for(&self, namespace: &str, view: &PodView<'_>) -> (Option<json_patch::Patch>, Vec<Reason>) {
        if !self.store.unsynced().is_empty() {
            return (
                None,
                vec![
                    Code::NotSynced
                        .because("snug has not finished reading the cluster yet, so the Pod keeps its template's size"),
                ],
            );
        }
        let pod = view.spec.to_pod();
        let arrival = Arrival { namespace, metadata: &view.metadata, pod: &pod };
        let decide = |owner: Option<&_>| admit(&self.store.index_at_once(), &arrival, owner, Timestamp::now());
        let verdict = match decide(None) {
            // snug may have no right to fetch an object of a custom kind, so it waits for the watch.
            Verdict::OwnerUnknown(owner) if !owner.reference.kind.is_built_in() => {
                let is_known = || {
                    let index = self.store.index_at_once();
                    let owners = &index.namespace(namespace)?.owners;
                    owners.identified(owners.root(&owner)).map(drop)
                };
                let _ = tokio::time::timeout(LOOKUP_TIMEOUT, self.store.until(is_known)).await;
                decide(None)
            }
            // Even after a failed lookup, the watch may have caught up in the meantime.
            Verdict::OwnerUnknown(owner) => decide(self.owners.fetch(namespace, &owner).await.as_deref()),
            verdict => verdict,
        };
        match verdict {
            Verdict::Change { pod: sized, records, reasons } => {
                (Some(patch::narrow(view, &pod, &sized, records)), reasons)
            }
            Verdict::Unchanged(reasons) => (None, reasons),
            Verdict::Probe => {
                (Some(json_patch::Patch(patch::annotate(view, vec![(PROBE, Some("answered".into()))]))), Vec::new())
            }
            Verdict::OwnerUnknown(owner) => (
                None,
                vec![Code::NoWorkload.because(format!(
                    "the Pod's owner {} was not found in time, so the Pod keeps its template's size",
                    owner.reference
                ))],
            ),
        }
    }
}
