//! Evaluates each workload when it is due, and writes what has changed.

use std::time::Duration;

use futures::StreamExt;
use jiff::{SignedDuration, Timestamp};
use kube::api::Patch;
use serde_json::json;
use tokio::time::sleep;

use super::Shift;
use super::state::{Book, Look};
use crate::api::owned_by;
use crate::api::recommendation::{Recommendation, computed_name};
use crate::api::sizing::sizing_name;
use crate::cluster::patch_params;
use crate::cluster::raw::Raw;
use crate::index::{IndexedWorkload, Kind};
use crate::model::time::later_by;
use crate::model::workload::{OwnerRef, WorkloadId};
use crate::recommend::evaluation::{Evidence, Inputs};
use crate::recommend::writes::Writes;

const REST: Duration = Duration::from_secs(2);
const RETRY: SignedDuration = SignedDuration::from_secs(20);
const AT_ONCE: usize = 4;

impl Shift<'_> {
    pub async fn publish(&self) {
        loop {
            self.open_books();
            futures::stream::iter(self.measured()).for_each_concurrent(AT_ONCE, |id| self.visit(id)).await;
            sleep(REST).await;
        }
    }

    async fn visit(&self, id: WorkloadId) {
        let decided = self.with_book(&id, |index, book| Some((book.workload.clone(), self.decide(&id, index, book)?)));
        if let Some((workload, writes)) = decided.flatten()
            && !self.carry_out(&id, &workload, writes).await
        {
            self.with_book(&id, |_, book| book.retry_at = Some(later_by(Timestamp::now(), RETRY)));
        }
        tokio::task::consume_budget().await;
    }

    fn decide(&self, id: &WorkloadId, workload: &IndexedWorkload<'_>, book: &mut Book) -> Option<Writes> {
        let now = Timestamp::now();
        let resolved = workload.resolve(now);
        let inputs = Inputs::new(workload, &resolved, &book.recorder.history, now);
        let is_changed = book.last.as_ref().is_some_and(|last| last.inputs != inputs);
        if is_changed || book.last.as_ref().is_none_or(|last| last.evaluation.due.is_none_or(|due| due <= now)) {
            book.recorder.trim(now);
            let advised = self.advised.lock();
            let evidence = Evidence {
                history: &book.recorder.history,
                source: book.source,
                failure: book.failure(),
                listening_since: book.opened,
                kruize: advised.as_ref().map(|all| Ok(all.as_ref()?.get(id).map_or(&[][..], Vec::as_slice))),
            };
            let evaluation = inputs.evaluate(workload, &evidence, now);
            if evaluation.due.is_some() {
                self.recommender.metrics.evaluations.inc();
            }
            book.last = Some(Look { inputs, evaluation, is_exact: is_changed });
        }
        let last = book.last.as_ref().filter(|_| book.retry_at.is_none_or(|at| at <= now))?;
        Some(last.evaluation.writes(workload, &resolved.settings, last.is_exact))
    }

    async fn carry_out(&self, id: &WorkloadId, workload: &OwnerRef, Writes { spec, status }: Writes) -> bool {
        let api = |kind| Raw::api(&self.recommender.client, &kind, Some(&id.namespace));
        if let Some(spec) = spec {
            let name = computed_name(&id.workload);
            let mut recommendation = Recommendation::new(&name, spec);
            recommendation.metadata.owner_references = owned_by(workload);
            let (params, patch) = (patch_params().force(), Patch::Apply(recommendation));
            if !self.write("write a Recommendation", id, api(Kind::Recommendation).patch(&name, &params, &patch)).await
            {
                return false;
            }
        }
        let Some(status) = status else { return true };
        let (name, patch) = (sizing_name(&id.workload), Patch::Merge(json!({"status": {"recommender": status}})));
        self.write("update a Sizing", id, api(Kind::Sizing).patch_status(&name, &patch_params(), &patch)).await
    }
}
