//! The real backend: turns each write into a call to the API server.

mod patches;
mod scalers;
mod templates;

use std::collections::BTreeSet;
use std::ops::Deref;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, Preconditions};
use kube::core::ObjectMeta;
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tracing::warn;

use super::backend::{ApiWrite, Backend, WriteError};
use super::unseen_writes::{WATCH_TIMEOUT, is_at_least};
use crate::api::delivery::PodRef;
use crate::api::keys::MANAGER;
use crate::api::owned_by;
use crate::api::sizing::{Sizing, SizingSpec, sizing_name};
use crate::cluster::lease::Term;
use crate::cluster::raw::Raw;
use crate::cluster::store::Store;
use crate::cluster::{CallError, call, patch_params, post_params, probe};
use crate::index::{Index, Kind};
use crate::model::event::Event;
use crate::model::usage::Usage;
use crate::model::workload::{OwnerRef, WorkloadId, WorkloadRef};
use crate::reconcile::pods::TemplatePatch;
use crate::reconcile::status::RecommendationWrite;
use crate::reconcile::writes::FieldRelease;
use crate::telemetry::metrics::Metrics;
use crate::usage::kubelets::Kubelets;
use crate::usage::memory_in_use::MemoryInUse;
use crate::usage::prometheus::Prometheus;

/// How often to try for the ownership of a template's fields while its controller keeps writing the workload's status.
const MAX_APPLY_TRIES: usize = 10;

/// An Event, with the namespace and the workload that it is for.
pub type QueuedEvent = (String, OwnerRef, Event);

pub struct Kubernetes<'a> {
    pub client: &'a Client,
    pub store: &'a Store,
    pub metrics: &'a Metrics,
    pub kubelets: &'a Kubelets,
    pub prometheus: Option<&'a Prometheus>,
    pub own_namespace: &'a str,
    pub events: mpsc::Sender<QueuedEvent>,
    pub term: &'a Term,
}

impl Backend for Kubernetes<'_> {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn index(&self) -> impl Deref<Target = Index> {
        self.store.index()
    }

    fn metrics(&self) -> &Metrics {
        self.metrics
    }

    async fn write(&self, namespace: &str, write: ApiWrite<'_>) -> Result<String, WriteError> {
        let sizings = || Api::<Sizing>::namespaced(self.client.clone(), namespace);
        let pods = || Api::<Pod>::namespaced(self.client.clone(), namespace);
        // Objects that users write are left as text, because the answer may hold the very mistake that is being
        // reported.
        let raw = |kind: Kind| Raw::api(self.client, &kind, Some(namespace));
        let params = patch_params();
        let written = match write {
            ApiWrite::CreateSizing { workload } => {
                self.send("create a Sizing", sizings().create(&post_params(), &blank_sizing(workload))).await?.metadata
            }
            ApiWrite::DeleteSizing { workload, resource_version } => {
                let only = Preconditions { resource_version: Some(resource_version.into()), uid: None };
                let only = DeleteParams::default().preconditions(only);
                let name = sizing_name(&workload.reference);
                self.send("delete a Sizing", sizings().delete(&name, &only)).await?;
                ObjectMeta::default()
            }
            ApiWrite::SetSizingStatus { workload, resource_version, status } => {
                let mut sizing = blank_sizing(workload);
                sizing.metadata.resource_version = Some(resource_version.into());
                sizing.status = Some(status.clone());
                let name = sizing_name(&workload.reference);
                self.send("update a Sizing", sizings().replace_status(&name, &post_params(), &sizing)).await?.metadata
            }
            ApiWrite::SetRecommendationStatus(RecommendationWrite { name, resource_version, conditions, .. }) => {
                let patch =
                    json!({"metadata": {"resourceVersion": resource_version}, "status": {"conditions": conditions}});
                let action = "update a Recommendation's status";
                metadata(
                    &self
                        .send(action, raw(Kind::Recommendation).patch_status(name, &params, &Patch::Merge(patch)))
                        .await?,
                )
            }
            ApiWrite::SetScalerTargets(scaler) => {
                let patch = Patch::<()>::Json(scalers::patch(scaler));
                let api = raw(Kind::Scaler(scaler.kind));
                metadata(&self.send("move a scaler's target", api.patch(&scaler.name, &params, &patch)).await?)
            }
            ApiWrite::Evict(pod) => {
                self.send("evict a Pod", pods().evict(&pod.name, &patches::eviction(pod, false))).await?;
                ObjectMeta::default()
            }
            ApiWrite::ExpirePod(pod) => {
                let patch = Patch::Merge(patches::expire(pod));
                self.send("end a Pod that is down", pods().patch_metadata(&pod.name, &params, &patch)).await?.metadata
            }
            ApiWrite::RestartWorkload { workload, resource_version, restarted_at } => {
                let patch = Patch::Merge(templates::restart(workload, resource_version, restarted_at));
                let api = raw(Kind::Owner(workload.kind.clone()));
                metadata(&self.send("restart a workload", api.patch(&workload.name, &params, &patch)).await?)
            }
            ApiWrite::PatchTemplate { workload, resource_version, patch } => {
                let api = raw(Kind::Owner(workload.kind.clone()));
                metadata(&self.patch_template(&api, workload, resource_version, patch).await?)
            }
            ApiWrite::ReleaseFields(FieldRelease { kind, name, resource_version }) => {
                let api = raw(kind.clone());
                let stored = read_by_name(&api, name).await?.ok_or(WriteError::Behind)?;
                let patch = Patch::Merge(patches::release_fields(&with_managers(&stored), resource_version));
                metadata(&self.send("release snug's fields", api.patch(name, &params, &patch)).await?)
            }
            ApiWrite::AnnotatePod { pod, records } => {
                let patch = Patch::Merge(patches::annotate(pod, &records));
                self.send("annotate a Pod", pods().patch_metadata(pod.name, &params, &patch)).await?.metadata
            }
            ApiWrite::ResizePod { pod, spec, sizes } => {
                let patch = Patch::Strategic(patches::resize(pod, spec, sizes));
                self.send("resize a Pod", pods().patch_resize(pod.name, &params, &patch)).await?.metadata
            }
        };
        Ok(written.resource_version.unwrap_or_default())
    }

    fn publish(&self, namespace: &str, workload: &OwnerRef, event: Event) {
        if let Err(full) = self.events.try_send((namespace.into(), workload.clone(), event)) {
            let (_, _, Event { reason, message, .. }) = full.into_inner();
            warn!(namespace, workload = workload.reference.to_string(), reason, detail = message, "an Event is lost");
        }
    }

    async fn pod_version(&self, namespace: &str, name: &str) -> Result<Option<String>, CallError> {
        let pod = read_by_name(&Raw::api(self.client, &Kind::Pod, Some(namespace)), name).await?;
        Ok(pod.and_then(|pod| pod.resource_version()))
    }

    async fn await_sizing(&self, id: &WorkloadId, resource_version: &str) {
        let has_arrived = || {
            let index = self.store.index();
            let indexed = index.namespace(&id.namespace)?.sizing(&id.workload)?.resource_version.as_str();
            // The recommender may have written a later version.
            is_at_least(indexed, resource_version).then_some(())
        };
        let _ = timeout(WATCH_TIMEOUT.unsigned_abs(), self.store.until(has_arrived)).await;
    }

    async fn usage(&self, id: &WorkloadId, nodes: &BTreeSet<String>) -> Usage {
        let Self { client, store, kubelets, prometheus, .. } = *self;
        MemoryInUse { client, store, kubelets, prometheus }.read(id, nodes).await
    }

    async fn webhook_mutates(&self) -> Result<bool, CallError> {
        probe::is_mutating(self.client, self.own_namespace).await
    }

    async fn dry_run_eviction(&self, namespace: &str, pod: &PodRef) -> Result<(), CallError> {
        let pods = Api::<Pod>::namespaced(self.client.clone(), namespace);
        call("evict a Pod", pods.evict(&pod.name, &patches::eviction(pod, true))).await.map(drop)
    }
}

impl Kubernetes<'_> {
    /// Sends a write, unless the Lease has run out.
    pub async fn send<T>(
        &self,
        action: &'static str,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, WriteError> {
        if !self.term.is_current() {
            return Err(WriteError::NotLeader);
        }
        Ok(call(action, request).await?)
    }

    /// Changes a template by server-side apply, so that snug owns just the amounts that it sets.
    async fn patch_template(
        &self,
        api: &Api<Raw>,
        workload: &WorkloadRef,
        version: &str,
        patch: &TemplatePatch,
    ) -> Result<Raw, WriteError> {
        let name = &workload.name;
        let force = PatchParams::apply(MANAGER).force();
        let apply = async |version: &str| {
            let configuration = Patch::Apply(templates::apply(workload, version, patch));
            self.send("apply to a template", api.patch(name, &force, &configuration)).await
        };
        if patch.record.is_some() && patch.containers.iter().all(|container| container.remove.is_empty()) {
            return apply(version).await;
        }
        // An apply cannot remove another manager's field. This patch makes the whole change, so that there is one
        // rollout, and the apply after it only settles who owns the fields.
        let whole = Patch::Strategic(templates::with_removals(workload, version, patch));
        let mut latest = self.send("patch a template", api.patch(name, &patch_params(), &whole)).await?;
        if patch.record.is_none() {
            return Ok(latest);
        }
        // The controller answers the patch with writes to the status, so the apply may conflict. It is tried again for
        // as long as the spec stays the one that snug wrote.
        let generation = latest.meta().generation;
        for _ in 0..MAX_APPLY_TRIES {
            match apply(&latest.resource_version().unwrap_or_default()).await {
                Err(WriteError::Call(error)) if error.is_race() => {
                    latest = call("read a workload", api.get(name)).await?
                }
                outcome => return outcome,
            }
            if latest.meta().generation != generation {
                return Ok(latest);
            }
        }
        Err(WriteError::Behind)
    }
}

fn blank_sizing(workload: &OwnerRef) -> Sizing {
    let spec =
        SizingSpec { target_ref: (&workload.reference).into(), apply_request: None, requested_by: Default::default() };
    let mut sizing = Sizing::new(&sizing_name(&workload.reference), spec);
    sizing.metadata.owner_references = owned_by(workload);
    sizing
}

/// Reads an object by a list, since snug may list more kinds than it may get.
async fn read_by_name(api: &Api<Raw>, name: &str) -> Result<Option<Raw>, CallError> {
    let named = ListParams::default().fields(&format!("metadata.name={name}"));
    Ok(call("read an object afresh", api.list(&named)).await?.items.pop())
}

fn metadata(object: &Raw) -> ObjectMeta {
    object.meta().clone()
}

/// Reads all of an object's metadata, with the field managers that a [`Raw`] leaves unparsed.
fn with_managers(object: &Raw) -> ObjectMeta {
    #[derive(serde::Deserialize)]
    struct Head {
        metadata: ObjectMeta,
    }
    serde_json::from_str::<Head>(object.json()).map_or_else(|_| object.meta().clone(), |head| head.metadata)
}
