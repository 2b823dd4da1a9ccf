//! Carries out an agenda. Each write names the version that it was decided on, so a stale cache
//! costs a conflict and never a wrong change.

mod pods;
mod scalers;
mod workloads;

use std::time::Duration;

use futures::future::OptionFuture;
use kube::api::{DeleteParams, Patch, Preconditions};
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use tokio::time::timeout;

pub use self::workloads::eviction;
use crate::api::owned_by;
use crate::api::sizing::{Sizing, SizingSpec, sizing_name};
use crate::cluster::events::Events;
use crate::cluster::lease::Term;
use crate::cluster::raw::Raw;
use crate::cluster::store::Store;
use crate::cluster::{CallError, call, patch_params, post_params};
use crate::index::Kind;
use crate::model::workload::WorkloadId;
use crate::reconcile::{Agenda, RecommendationUpdate, SizingUpdate, Stored};
use crate::telemetry::metrics::Metrics;

/// How long to wait for the watch to bring back a Sizing that was just written.
const ECHO_DEADLINE: Duration = Duration::from_secs(2);

pub struct Writer<'a> {
    pub client: &'a Client,
    pub store: &'a Store,
    pub metrics: &'a Metrics,
    pub events: Events,
    pub term: &'a Term,
}

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error(transparent)]
    Call(#[from] CallError),
    #[error("the Lease has run out")]
    NotLeader,
    #[error("the facts changed while the pass was asking about them")]
    Outdated,
}

impl WriteError {
    fn is_refusal(&self) -> bool {
        matches!(self, Self::Call(error) if error.is_refusal())
    }
}

impl Writer<'_> {
    /// One Pod's trouble does not hold up the others.
    pub async fn carry_out(&self, id: &WorkloadId, agenda: &Agenda) -> Result<(), WriteError> {
        let saved =
            OptionFuture::from(agenda.sizing.as_ref().map(|update| self.save_sizing(id, update))).await.transpose()?;
        let mut scaled = Ok(());
        for edit in &agenda.scalers {
            scaled = scaled.and(self.edit_scaler(id, edit).await);
        }
        let mut outcome = Ok(());
        if let Some((saved, disruption)) = saved.zip(agenda.disruption.as_ref()) {
            outcome = match self.disrupt(&id.namespace, disruption).await {
                Err(WriteError::Call(error)) if error.is_refusal() => self.save_refusal(id, saved, &error).await,
                outcome => outcome,
            };
        }
        for step in agenda.pods.iter().filter(|step| scaled.is_ok() || !step.lowers_a_request()) {
            outcome = outcome.and(self.take_step(&id.namespace, step).await);
        }
        if agenda.disrupts && agenda.disruption.is_none() && outcome.is_ok() {
            self.metrics.disruptions.count(["restart"]);
        }
        for update in &agenda.recommendations {
            outcome = outcome.and(self.save_acceptance(&id.namespace, update).await);
        }
        scaled.and(outcome)
    }

    pub async fn write<T>(
        &self,
        action: &'static str,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, WriteError> {
        if !self.term.is_current() {
            return Err(WriteError::NotLeader);
        }
        Ok(call(action, request).await?)
    }

    async fn save_sizing(&self, id: &WorkloadId, update: &SizingUpdate) -> Result<Sizing, WriteError> {
        let api = Api::<Sizing>::namespaced(self.client.clone(), &id.namespace);
        let (name, params) = (sizing_name(&id.workload), post_params());
        let mut sizing =
            Sizing::new(&name, SizingSpec { target_ref: (&update.workload.reference).into(), apply_request: None });
        sizing.metadata.owner_references = owned_by(&update.workload);
        sizing.metadata.resource_version = match &update.stored {
            Stored::Own(version) => Some(version.clone()),
            Stored::Nothing => self.write("create a Sizing", api.create(&params, &sizing)).await?.resource_version(),
            // Adopting it would hand its target to a workload that it was never approved for.
            Stored::Namesake(version) => {
                let only = Preconditions { resource_version: Some(version.clone()), uid: None };
                let only = DeleteParams::default().preconditions(only);
                self.write("delete an earlier workload's Sizing", api.delete(&name, &only)).await?;
                self.write("create a Sizing", api.create(&params, &sizing)).await?.resource_version()
            }
        };
        sizing.status = Some(update.status.clone());
        let saved = self.write("update a Sizing", api.replace_status(&name, &params, &sizing)).await?;
        self.metrics.incidents.add(["oom"], update.incidents.memory);
        self.metrics.incidents.add(["cpu_pressure"], update.incidents.cpu);
        for news in &update.news {
            self.events.publish(&id.namespace, &update.workload, news).await;
        }
        // The next pass, and the next workload's quota budget, should start from this one.
        let cached =
            || Some(self.store.index().namespace(&id.namespace)?.sizing(&id.workload)?.resource_version.clone());
        let _ = timeout(ECHO_DEADLINE, self.store.until(|| (cached() == saved.resource_version()).then_some(()))).await;
        Ok(saved)
    }

    /// So that users see it, and that trying again does not drain the limiter.
    async fn save_refusal(&self, id: &WorkloadId, mut sizing: Sizing, error: &CallError) -> Result<(), WriteError> {
        if let Some(pending) = sizing.status.as_mut().and_then(|status| status.delivery.as_mut()?.pending.as_mut()) {
            pending.refusal = Some(error.to_string());
        }
        let api = Api::<Sizing>::namespaced(self.client.clone(), &id.namespace);
        self.write("update a Sizing", api.replace_status(&sizing.name_any(), &post_params(), &sizing)).await.map(drop)
    }

    async fn save_acceptance(&self, namespace: &str, update: &RecommendationUpdate) -> Result<(), WriteError> {
        // The answer holds the spec, which may be the unreadable thing that is being reported.
        let api = Raw::api(self.client, &Kind::Recommendation, Some(namespace));
        let patch = Patch::Merge(json!({
            "metadata": {"resourceVersion": update.resource_version},
            "status": {"conditions": update.conditions},
        }));
        self.write("update a Recommendation's status", api.patch_status(&update.name, &patch_params(), &patch))
            .await
            .map(drop)
    }
}
