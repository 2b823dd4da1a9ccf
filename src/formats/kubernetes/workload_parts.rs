//! The parts of a spec that Kubernetes' workloads and other projects' have in common.

use jiff::SignedDuration;
use serde::Deserialize;

use super::pod::{PodSpec, equalities};
use super::{Metadata, Text, TextMap};
use crate::model::pod::Pod;
use crate::model::selector::{Labels, Selector};
use crate::model::updates::{self};
use crate::model::workload::{OwnerRef, Workload, WorkloadKind, WorkloadRef};

pub(super) const ARGO_REVISION: &str = "rollout.argoproj.io/revision";

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Text<'_>")]
pub(super) struct Count(pub u32);

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct LabelSelector<'a> {
    #[serde(borrow)]
    match_labels: TextMap<'a>,
    match_expressions: Selector,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Template<'a> {
    #[serde(borrow)]
    pub metadata: Metadata<'a>,
    spec: Option<PodSpec<'a>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct RollingUpdate<'a> {
    #[serde(borrow)]
    max_surge: Option<Text<'a>>,
    max_unavailable: Option<Text<'a>>,
    partition: Option<Count>,
}

impl Template<'_> {
    /// Builds the fields that every kind has. The rest default to a single Pod that nothing replaces.
    pub fn workload(&self, kind: &WorkloadKind, metadata: &Metadata<'_>) -> Workload {
        let reference = WorkloadRef { kind: kind.clone(), name: (&metadata.name).into() };
        let identity = OwnerRef { reference, uid: (&metadata.uid).into() };
        Workload {
            resource_version: (&metadata.resource_version).into(),
            created: metadata.creation_timestamp,
            labels: metadata.labels.to_labels(),
            owner: metadata.parent_cr(),
            template_keys: self.metadata.all_annotations().map(|(key, _)| key.into()).collect(),
            template_labels: if *kind == WorkloadKind::Job { self.metadata.labels.to_labels() } else { Labels::new() },
            claims: self.spec.iter().flat_map(PodSpec::claims).collect(),
            ..Workload::new(identity, self.spec.as_ref().map_or_else(Pod::default, PodSpec::to_pod))
        }
    }
}

impl From<LabelSelector<'_>> for Selector {
    fn from(LabelSelector { match_labels, match_expressions }: LabelSelector<'_>) -> Self {
        Self([match_expressions.0, equalities(&match_labels).0].concat())
    }
}

impl RollingUpdate<'_> {
    /// Returns the strategy, and how many extra Pods it may run.
    pub fn read(&self, kind: &WorkloadKind, replicas: u32) -> Result<(updates::Strategy, u32), String> {
        let (surge, unavailable) = match kind {
            WorkloadKind::Deployment | WorkloadKind::Rollout => ("25%", "25%"),
            _ => ("0", "1"),
        };
        let pods = |name: &str, written: &Option<Text<'_>>, default: &str, round_up: bool| {
            let text = written.as_ref().map_or(default, |text| &text.0);
            let of_replicas =
                |percent: u32| replicas.saturating_mul(percent).saturating_add(99 * u32::from(round_up)) / 100;
            let pods = text.strip_suffix('%').map_or_else(|| text.parse(), |percent| percent.parse().map(of_replicas));
            pods.map_err(|_| format!("{name}: {text:?} is not a count; write it like 1 or 25%"))
        };
        let surge = pods("maxSurge", &self.max_surge, surge, true)?;
        let unavailable = pods("maxUnavailable", &self.max_unavailable, unavailable, *kind == WorkloadKind::DaemonSet)?;
        // A controller that cannot surge, as in any restart by Argo, takes one Pod down in order to make progress.
        let max_unavailable = unavailable.max((surge == 0 || *kind == WorkloadKind::Rollout).into());
        let partition = self.partition.map_or(0, |count| count.0);
        Ok((updates::Strategy::Rolling { max_unavailable, partition }, surge.min(replicas)))
    }
}

impl Count {
    pub fn seconds(count: Option<Self>) -> SignedDuration {
        SignedDuration::from_secs(count.map_or(0, |count| count.0.into()))
    }
}

impl TryFrom<Text<'_>> for Count {
    type Error = String;

    fn try_from(Text(text): Text<'_>) -> Result<Self, String> {
        text.parse().map(Self).map_err(|_| format!("{text:?} is not a count; write a whole number such as 3"))
    }
}
