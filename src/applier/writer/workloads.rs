//! Evictions, rollout restarts and template patches.

use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, EvictParams, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Resource, ResourceExt};
use serde_json::{Value, json};

use super::pods::spec_patch;
use super::{WriteError, Writer};
use crate::api::delivery::PodRef;
use crate::api::keys::MANAGER;
use crate::api::pod_records::{Originals, PodRecord};
use crate::cluster::raw::Raw;
use crate::cluster::{call, patch_params, post_params};
use crate::index::Kind;
use crate::model::event::Event;
use crate::model::resources::Field;
use crate::model::updates::RESTARTED_AT;
use crate::model::workload::{WorkloadKind, WorkloadRef};
use crate::reconcile::WorkloadAction;
use crate::reconcile::pods::{Action, TemplatePatch};

const MAX_CONFLICTS: usize = 10;

/// With the Pod's UID, because a StatefulSet's names recur.
pub fn eviction(pod: &PodRef, dry_run: bool) -> EvictParams {
    let only = Preconditions { uid: Some(pod.uid.clone()), resource_version: None };
    EvictParams {
        delete_options: Some(DeleteParams { dry_run, ..DeleteParams::default() }.preconditions(only)),
        post_options: PostParams { dry_run, ..post_params() },
    }
}

impl Writer<'_> {
    pub(super) async fn disrupt(&self, namespace: &str, disruption: &WorkloadAction) -> Result<(), WriteError> {
        let WorkloadAction { workload, resource_version, action, news } = disruption;
        let api = Raw::api(self.client, &Kind::Owner(workload.reference.kind.clone()), Some(namespace));
        let kind = match action {
            Action::Evict(pod) => {
                let pods = Api::<Pod>::namespaced(self.client.clone(), namespace);
                self.write("evict a Pod", pods.evict(&pod.name, &eviction(pod, false))).await?;
                "evict"
            }
            Action::Roll { restarted_at } => {
                let template = json!({"metadata": {"annotations": {RESTARTED_AT: restarted_at}}});
                let patch = Patch::Merge(match workload.reference.kind {
                    WorkloadKind::Rollout => {
                        json!({"metadata": {"resourceVersion": resource_version}, "spec": {"restartAt": restarted_at}})
                    }
                    _ => with_template(&workload.reference, resource_version, template),
                });
                self.write("restart a workload", api.patch(&workload.reference.name, &patch_params(), &patch)).await?;
                "roll"
            }
            Action::Patch(patch) => {
                self.patch_template(&api, &workload.reference, resource_version, patch).await?;
                "patch"
            }
        };
        self.metrics.disruptions.count([kind]);
        self.events.publish(namespace, workload, &Event::normal(news.clone())).await;
        Ok(())
    }

    async fn patch_template(
        &self,
        api: &Api<Raw>,
        workload: &WorkloadRef,
        version: &str,
        patch: &TemplatePatch,
    ) -> Result<(), WriteError> {
        let applied = |version: &str| Patch::Apply(with_template(workload, version, template(patch, false)));
        let (name, force) = (&workload.name, PatchParams::apply(MANAGER).force());
        if patch.record.is_some() && patch.containers.iter().all(|container| container.remove.is_empty()) {
            return self.write("apply to a template", api.patch(name, &force, &applied(version))).await.map(drop);
        }
        // An apply cannot remove another manager's field. This patch makes the whole change, so
        // that there is one rollout, and what follows only settles who owns the fields.
        let whole = Patch::Strategic(with_template(workload, version, template(patch, true)));
        let mut latest = self.write("patch a template", api.patch(name, &patch_params(), &whole)).await?;
        if patch.record.is_none() {
            return self.give_up_ownership(api, name, &latest).await;
        }
        // The controller answers the patch with writes to the status, which must not undo this step.
        let generation = latest.meta().generation;
        for _ in 0..MAX_CONFLICTS {
            let apply = applied(&latest.resource_version().unwrap_or_default());
            match self.write("apply to a template", api.patch(name, &force, &apply)).await {
                Err(WriteError::Call(error)) if error.is_race() => {
                    latest = call("read a workload", api.get(name)).await?
                }
                outcome => return outcome.map(drop),
            }
            if latest.meta().generation != generation {
                break;
            }
        }
        Ok(())
    }

    /// Or else the owner's next server-side apply would conflict with a snug that is long gone.
    pub(super) async fn give_up_ownership(&self, api: &Api<Raw>, name: &str, written: &Raw) -> Result<(), WriteError> {
        let object: Value = serde_json::from_str(written.json()).unwrap_or_default();
        let entries = object["metadata"]["managedFields"].as_array().into_iter().flatten();
        let others: Vec<&Value> = entries.filter(|entry| entry["manager"] != MANAGER).collect();
        let patch = Patch::Merge(json!({"metadata": {"uid": object["metadata"]["uid"], "managedFields": others}}));
        self.write("release snug's fields", api.patch(name, &patch_params(), &patch)).await.map(drop)
    }
}

fn template(patch: &TemplatePatch, with_removals: bool) -> Value {
    let containers = patch.containers.iter().map(|container| {
        let mut resources = json!(container.set);
        for Field(side, resource) in container.remove.iter().filter(|_| with_removals) {
            resources[side.key()][resource.name()] = Value::Null;
        }
        (container.role, &container.name, resources)
    });
    let record = patch.record.as_ref().map(Originals::encode);
    json!({"metadata": {"annotations": {Originals::KEY: record}}, "spec": spec_patch(containers)})
}

fn with_template(WorkloadRef { kind, name }: &WorkloadRef, resource_version: &str, template: Value) -> Value {
    let spec = match kind {
        WorkloadKind::CronJob => json!({"jobTemplate": {"spec": {"template": template}}}),
        _ => json!({"template": template}),
    };
    let metadata = json!({"name": name, "resourceVersion": resource_version});
    json!({"apiVersion": kind.api_version(), "kind": kind, "metadata": metadata, "spec": spec})
}
