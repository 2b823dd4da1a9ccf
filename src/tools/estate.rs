//! A cluster's workloads with their usage, as an installed snug has them or would have them.
//!
//! A workload that has no Sizing is put through the recommender's and the applier's own decisions, so that a report
//! before an install gives the figures that the console gives after it.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::made_up;
use super::views::fleet::{FleetRow, MeanUsage};
use crate::api::recommendation::RecommendationSpec;
use crate::index::{CachedObject, Index, IndexedWorkload, ObjectKey};
use crate::model::history::History;
use crate::model::intervals::Subject;
use crate::model::resources::Sizes;
use crate::model::usage::Usage;
use crate::model::workload::{WorkloadId, WorkloadKind};
use crate::recommend::analysis::OfflineAnalysis;
use crate::recommend::evaluation::{Evidence, Inputs, Trigger};
use crate::recommend::node_classes;
use crate::reconcile::reconcile_offline;
use crate::settings::Layer;

pub struct Estate {
    pub index: Index,
    pub usage: BTreeMap<WorkloadId, PastUsage>,
    pub now: Timestamp,
}

pub struct PastUsage {
    pub history: History,
    /// The time up to which the history is complete.
    pub until: Timestamp,
}

impl Estate {
    pub fn new(index: Index, now: Timestamp) -> Self {
        Self { index, usage: BTreeMap::new(), now }
    }

    /// Takes a namespace to be labelled, with these settings.
    pub fn opt_in(&mut self, namespace: &str, settings: Layer) {
        if !self.index.namespace(namespace).is_some_and(|namespace| namespace.is_enabled()) {
            self.index.record(&ObjectKey::of_cluster(namespace), CachedObject::Namespace(Some(settings)));
        }
    }

    /// Adds usage from files, and makes up each workload that has no manifest. Returns the workload of each subject.
    pub fn add_files(&mut self, analyses: &[OfflineAnalysis]) -> BTreeMap<Subject, WorkloadId> {
        let spans = analyses.iter().flat_map(|analysis| analysis.history.values()).filter_map(|history| history.span);
        let until = spans.map(|span| span.until).max().unwrap_or(self.now);
        let mut ids = BTreeMap::new();
        for OfflineAnalysis { subject, history, current, pods, .. } in
            analyses.iter().filter(|one| !one.subject.is_namespace())
        {
            let mut id = made_up::id_for(subject);
            let named = subject.workload().map(|workload| WorkloadId { workload, ..id.clone() });
            id = named.filter(|named| self.index.workload(named).is_some()).unwrap_or(id);
            id = self.same_but_for_namespace(subject, &id, analyses).unwrap_or(id);
            if self.usage.contains_key(&id) && !subject.cluster.is_empty() {
                id.workload.name += &format!(".{}", subject.cluster);
            }
            self.opt_in(&id.namespace, Layer::EMPTY);
            let is_known = self.index.workload(&id).is_some();
            if is_known || made_up::record_workload(&mut self.index, &id, current, *pods, &BTreeMap::new()).is_ok() {
                self.usage.insert(id.clone(), PastUsage { history: history.clone(), until });
                ids.insert(subject.clone(), id);
            }
        }
        ids
    }

    /// Finds the one manifest for a subject, where either of the two names no namespace.
    fn same_but_for_namespace(
        &self,
        subject: &Subject,
        id: &WorkloadId,
        all: &[OfflineAnalysis],
    ) -> Option<WorkloadId> {
        if self.index.workload(id).is_some() {
            return None;
        }
        let namespaces = self.index.namespaces().map(|namespace| &namespace.name);
        let mut found = namespaces
            .filter(|name| subject.namespace.is_empty() || *name == "default")
            .map(|name| WorkloadId { namespace: name.clone(), workload: id.workload.clone() })
            .filter(|other| self.index.workload(other).is_some() && !self.usage.contains_key(other));
        let (Some(only), None) = (found.next(), found.next()) else { return None };
        let namesakes = all.iter().filter(|other| made_up::id_for(&other.subject).workload == id.workload);
        (namesakes.count() == 1).then_some(only)
    }

    /// Whether an installed snug has reconciled the workload.
    pub fn is_installed_for(workload: &IndexedWorkload<'_>) -> bool {
        workload.status().is_some_and(|status| !status.conditions.is_empty())
    }

    /// Sizes each workload that has no Sizing. `chosen` has any sizes that stand in for the recommender's.
    pub fn size_the_rest(&mut self, chosen: &BTreeMap<WorkloadId, Sizes>) {
        let is_wanted =
            |workload: &IndexedWorkload<'_>| !Self::is_installed_for(workload) || chosen.contains_key(&workload.id());
        let mut ids: Vec<WorkloadId> = self.index.workloads().filter(is_wanted).map(|workload| workload.id()).collect();
        // DaemonSets go first, since what they are given decides the room that nodes have for the rest.
        ids.sort_by_key(|id| (id.workload.kind != WorkloadKind::DaemonSet, id.workload.class().is_some()));
        for id in &ids {
            // A group's Recommendation belongs to its Sizing, which therefore has to come first.
            if id.workload.is_derived() {
                self.reconcile(id);
            }
            let spec = chosen.get(id).map(|sizes| RecommendationSpec::new(&id.workload, sizes, &Sizes::new(), None));
            self.recommend(id, spec);
            self.reconcile(id);
        }
    }

    fn recommend(&mut self, id: &WorkloadId, chosen: Option<RecommendationSpec>) -> Option<()> {
        let (workload, now) = (self.index.workload(id)?, self.now);
        let spec = chosen.or_else(|| {
            let history = &self.usage.get(id)?.history;
            let evidence = Evidence {
                history,
                is_summary: false,
                source: Some("its usage"),
                failure: None,
                listening_since: now,
                kruize: None,
            };
            Inputs::new(&workload, &workload.resolve(now), history, now)
                .evaluate(&workload, &evidence, Trigger::NewInputs, now)
                .spec
        })?;
        let whole = workload.whole();
        let (id, spec) = (whole.id(), node_classes::merged(&whole, [(id.workload.clone(), spec)].into())?);
        made_up::record_recommendation(&mut self.index, &id, &spec, 1).ok()
    }

    fn reconcile(&mut self, id: &WorkloadId) {
        if let Some(write) = reconcile_offline(&self.index, id, &Usage::default(), &Ok(()), self.now).sizing {
            self.index.assume(id, write.status);
        }
    }

    /// Lists the rows that the console would.
    pub fn rows(&self) -> Vec<FleetRow> {
        let each = self.index.workloads().filter_map(|workload| {
            let id = workload.id();
            let used = self.usage.get(&id).map(|past| MeanUsage::from_history(&past.history, past.until));
            Some(FleetRow::from_status(id, workload.status()?, used.as_ref(), self.now))
        });
        each.collect()
    }
}
