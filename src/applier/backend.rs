//! All that the applier needs of the world. `kubernetes` provides it for real, and the simulation in memory, so both
//! run the same worker and the same executor.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;

use jiff::Timestamp;
use kube::core::ObjectMeta;

use crate::api::delivery::PodRef;
use crate::api::sizing::SizingStatus;
use crate::cluster::CallError;
use crate::index::{Index, Kind};
use crate::model::event::Event;
use crate::model::pod::Pod;
use crate::model::resources::Sizes;
use crate::model::scaler::Scaler;
use crate::model::usage::Usage;
use crate::model::workload::{OwnerRef, WorkloadId, WorkloadRef};
use crate::reconcile::pods::TemplatePatch;
use crate::reconcile::status::RecommendationWrite;
use crate::telemetry::metrics::Metrics;

pub trait Backend {
    fn now(&self) -> Timestamp;

    /// The index must not be held across an `await`.
    fn index(&self) -> impl Deref<Target = Index>;

    fn metrics(&self) -> &Metrics;

    /// Sends one write to the API server, and returns the metadata of the object that it leaves.
    async fn write(&self, namespace: &str, write: ApiWrite<'_>) -> Result<ObjectMeta, WriteError>;

    async fn publish(&self, namespace: &str, workload: &OwnerRef, event: &Event);

    /// Waits a short while for the index to hold this version of a workload's Sizing.
    async fn await_sizing(&self, id: &WorkloadId, resource_version: &str);

    /// Reads what the Pods on these nodes use.
    async fn usage(&self, nodes: &BTreeSet<String>) -> Usage;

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
    /// Removes snug from the field managers of an object that it has just put back as it was. Otherwise the owner's
    /// next server-side apply would conflict with a snug that is long gone.
    ReleaseFields {
        kind: Kind,
        written: &'a ObjectMeta,
    },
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
    /// Only the first write of a step names a version, since that write changes it.
    pub resource_version: Option<&'a str>,
}

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error(transparent)]
    Call(#[from] CallError),
    #[error("the Lease has run out")]
    NotLeader,
    #[error("the index kept changing while the reconcile was fetching its inputs")]
    Outdated,
}

impl WriteError {
    pub fn is_refusal(&self) -> bool {
        matches!(self, Self::Call(error) if error.is_refusal())
    }
}
