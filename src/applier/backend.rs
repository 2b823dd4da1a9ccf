//! All that the applier needs of the world. `kubernetes` provides it for real, and the simulation in memory, so both
//! run the same worker and the same executor.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;

use jiff::Timestamp;

use crate::api::delivery::PodRef;
use crate::api::sizing::SizingStatus;
use crate::cluster::CallError;
use crate::index::Index;
use crate::model::event::Event;
use crate::model::pod::Pod;
use crate::model::resources::Sizes;
use crate::model::scaler::Scaler;
use crate::model::usage::Usage;
use crate::model::workload::{OwnerRef, WorkloadId, WorkloadRef};
use crate::reconcile::pods::TemplatePatch;
use crate::reconcile::status::RecommendationWrite;
use crate::reconcile::writes::FieldRelease;
use crate::telemetry::metrics::Metrics;

pub trait Backend {
    fn now(&self) -> Timestamp;

    /// The index must not be held across an `await`.
    fn index(&self) -> impl Deref<Target = Index>;

    fn metrics(&self) -> &Metrics;

    /// Sends one write to the API server, and returns the resourceVersion that it leaves.
    async fn write(&self, namespace: &str, write: ApiWrite<'_>) -> Result<String, WriteError>;

    /// Queues an Event. No action waits for one.
    fn publish(&self, namespace: &str, workload: &OwnerRef, event: Event);

    /// Asks the API server itself for a Pod's resourceVersion.
    async fn pod_version(&self, namespace: &str, name: &str) -> Result<Option<String>, CallError>;

    /// Waits a short while for the index to hold this version of a workload's Sizing, or a later one.
    async fn await_sizing(&self, id: &WorkloadId, resource_version: &str);

    /// Reads what a workload's Pods on these nodes use.
    async fn usage(&self, id: &WorkloadId, nodes: &BTreeSet<String>) -> Usage;

    /// Whether the API server gets a probe Pod mutated.
    async fn webhook_mutates(&self) -> Result<bool, CallError>;

    async fn dry_run_eviction(&self, namespace: &str, pod: &PodRef) -> Result<(), CallError>;
}

/// One write to the API server. Each names the version or the UID of the object that it was decided on.
#[derive(Debug)]
pub enum ApiWrite<'a> {
    CreateSizing {
        workload: &'a OwnerRef,
    },
    DeleteSizing {
        workload: &'a OwnerRef,
        resource_version: &'a str,
    },
    SetSizingStatus {
        workload: &'a OwnerRef,
        resource_version: &'a str,
        status: &'a SizingStatus,
    },
    SetRecommendationStatus(&'a RecommendationWrite),
    SetScalerTargets(&'a Scaler),
    Evict(&'a PodRef),
    /// Sets a Pod's `activeDeadlineSeconds` to one, so that its kubelet fails it and its controller makes another.
    ExpirePod(&'a PodRef),
    RestartWorkload {
        workload: &'a WorkloadRef,
        resource_version: &'a str,
        restarted_at: &'a str,
    },
    PatchTemplate {
        workload: &'a WorkloadRef,
        resource_version: &'a str,
        patch: &'a TemplatePatch,
    },
    ReleaseFields(&'a FieldRelease),
    /// Sets or removes snug's records on a Pod, which a resize cannot carry.
    AnnotatePod {
        pod: PodPrecondition<'a>,
        records: BTreeMap<&'static str, Option<String>>,
    },
    ResizePod {
        pod: PodPrecondition<'a>,
        spec: &'a Pod,
        sizes: &'a Sizes,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct PodPrecondition<'a> {
    pub name: &'a str,
    pub uid: &'a str,
    /// Unset for a write that only records what has already happened to the Pod.
    pub resource_version: Option<&'a str>,
}

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error(transparent)]
    Call(#[from] CallError),
    #[error("this replica's leader Lease has run out")]
    NotLeader,
    #[error("snug's cache of the cluster kept changing while the reconcile was fetching its inputs")]
    Outdated,
    #[error("snug's cache of the cluster is behind the API server")]
    Behind,
    #[error("the reconcile panicked, which is a bug in snug")]
    Panicked,
}

impl WriteError {
    pub fn is_refusal(&self) -> bool {
        matches!(self, Self::Call(error) if error.is_refusal())
    }
}
