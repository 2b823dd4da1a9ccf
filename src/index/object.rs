//! One object, reduced to what deciding needs.

use crate::api::actions::Requester;
use crate::model::small_map::SmallMap;
use std::collections::BTreeSet;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use serde::Deserialize;

use super::kind::Kind;
use super::originals;
use crate::api::TargetRef;
use crate::api::keys::{ENABLED_LABEL, MANAGER, PREFIX};
use crate::api::metric_profile::MetricProfileSpec;
use crate::api::pod_records::{Originals, PodRecord};
use crate::api::recommendation::{Observed, RecommendationSpec, RecommendationStatus, computed_name};
use crate::api::scale_point::OriginalTargets;
use crate::api::sizing::{SizingSpec, SizingStatus, owner_of_records};
use crate::api::target::{Origin, Target};
use crate::formats::knative;
use crate::formats::kubernetes::workload::{WorkloadObject, read_workload};
use crate::formats::kubernetes::{Object, constraints, managed_fields, parse, running, scalers};
use crate::formats::promql::Profile;
use crate::model::guard_signals::GuardSignals;
use crate::model::heap::Heaps;
use crate::model::limit_range::LimitRange;
use crate::model::limited_container::LimitedContainer;
use crate::model::placement::Node;
use crate::model::quota::Quota;
use crate::model::resize_support::ResizeSupport;
use crate::model::resources::Sizes;
use crate::model::running::RunningPod;
use crate::model::scaler::{Scaler, ScalerKind, Vpa};
use crate::model::usage::Pressure;
use crate::model::workload::{IntermediateOwner, Workload, WorkloadId, WorkloadKind, WorkloadRef};
use crate::settings::Layer;
use crate::settings::cluster::ClusterConfig;
use crate::settings::policy::Policy;
use crate::settings::recommendation_policy::RecommendationPolicy;
use crate::settings::switch::SwitchedOff;

/// One object as the index holds it. `None` stands for an object that is gone, or of no interest.
#[expect(clippy::large_enum_variant, reason = "each is taken apart as soon as it is made")]
pub enum CachedObject {
    ClusterConfig(ClusterConfig),
    Switch(Option<SwitchedOff>),
    /// Since when the watch of a kind has been failing. Unset once it has caught up again.
    Stale(Kind, Option<Timestamp>),
    /// An object that snug must not take to be absent, although it cannot read it.
    Unreadable(UnreadableObject),
    KnativeConfig(knative::Config),
    AutoscalingPolicy(Option<Policy>),
    RecommendationPolicy(Option<Result<RecommendationPolicy, String>>),
    MetricProfile(Option<Result<StoredProfile, String>>),
    Node(Option<Node>),
    /// A node's CPU pressure, which comes from its kubelet and not from a watch.
    Pressure(Option<Pressure>),
    /// Whether a node pins cores to containers, which only its kubelet can say.
    PinsCores(bool),
    /// Every container that is throttled under a CPU limit that snug has lowered.
    Throttled(BTreeSet<LimitedContainer>),
    /// Every container whose memory is about to reach a limit that snug could raise.
    NearLimit(BTreeSet<LimitedContainer>),
    /// What Prometheus says of a workload with a guarded decrease.
    GuardSignals(WorkloadId, Option<GuardSignals>),
    /// What API discovery says this cluster can resize.
    Support(ResizeSupport),
    /// Whether the objects of a custom workload kind can be read. Unset once nothing names the kind.
    Access(WorkloadKind, Option<Result<(), String>>),
    /// The settings of a namespace that has opted in.
    Namespace(Option<Layer>),
    /// An unreadable constraint is remembered, because no Pod in its namespace can be sized safely without it.
    LimitRange(Option<Result<LimitRange, String>>),
    Quota(Option<Result<Quota, String>>),
    Scaler(ScalerKind, Option<Scaler>),
    Vpa(Option<Vpa>),
    /// Whether several nodes can mount a PersistentVolumeClaim at once.
    Claim(bool),
    Owner(WorkloadKind, Option<Owner>),
    Recommendation(Option<Recommendation>),
    Sizing(Option<StoredSizing>),
    Pod(Option<RunningPod>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct UnreadableObject {
    pub kind: Kind,
    /// The workload that it names, if that much can be read.
    pub workload: Option<WorkloadRef>,
    pub problem: String,
}

/// Something that can own Pods.
#[derive(Clone, Debug, PartialEq)]
pub enum Owner {
    Workload(Box<WorkloadEntry>),
    IntermediateOwner(IntermediateOwner),
}

/// A workload, and the settings in its annotations.
#[derive(Clone, Debug, PartialEq)]
pub struct WorkloadEntry {
    pub workload: Workload,
    pub layer: Layer,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Recommendation {
    pub origin: Origin,
    pub resource_version: String,
    pub created: Option<Timestamp>,
    /// Whether snug's recommender wrote it, and not a user.
    pub is_own: bool,
    /// When the usage behind it began, if it says.
    pub observed_from: Option<Timestamp>,
    /// How many of a group's runs that usage is of, if it says.
    pub runs: Option<u32>,
    /// When that usage ended, or else when it was last written.
    pub made: Option<Timestamp>,
    pub workload: WorkloadRef,
    pub sizes: Result<Sizes, String>,
    pub startup: Sizes,
    pub heaps: Heaps,
    pub conditions: Vec<Condition>,
    /// The Recommendation as each of its node classes has it, by the value of the node label.
    pub classes: Vec<(String, Self)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StoredSizing {
    pub workload: WorkloadRef,
    pub uid: String,
    /// A group's own settings, which have no other object to be on.
    pub layer: Option<Box<Layer>>,
    /// The UID of the workload that it was written for.
    pub owner_uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub apply_request: Option<String>,
    pub requested_by: SmallMap<Requester>,
    pub status: SizingStatus,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StoredProfile {
    pub profile: Profile,
    pub warnings: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Targeted {
    target_ref: TargetRef,
}

impl CachedObject {
    pub fn read(kind: &Kind, json: &str) -> Result<Self, String> {
        Ok(match kind {
            Kind::ClusterConfig => Self::ClusterConfig(ClusterConfig::read(json)?),
            Kind::Switch => Self::Switch(Some(SwitchedOff::read(json))),
            Kind::KnativeConfig => Self::KnativeConfig(knative::Config::read(json)?),
            Kind::AutoscalingPolicy => Self::AutoscalingPolicy(Some(Policy::read(json)?)),
            Kind::RecommendationPolicy => Self::RecommendationPolicy(Some(RecommendationPolicy::read(json))),
            Kind::MetricProfile => Self::MetricProfile(Some(StoredProfile::read(json))),
            Kind::Node => Self::Node(Some(constraints::read_node(json)?)),
            Kind::Namespace => {
                let metadata = parse::<Object<'_>>(json)?.metadata;
                // A namespace that is being deleted refuses new objects.
                let enabled =
                    metadata.labels.get(ENABLED_LABEL) == Some("true") && metadata.deletion_timestamp.is_none();
                Self::Namespace(enabled.then(|| Layer::from_object(&metadata)))
            }
            Kind::LimitRange => Self::LimitRange(Some(Ok(constraints::read_limit_range(json)?))),
            Kind::Quota => Self::Quota(Some(Ok(constraints::read_quota(json)?))),
            Kind::Scaler(kind) => {
                Self::Scaler(*kind, scalers::read_scaler(*kind, json, OriginalTargets::KEY, MANAGER)?)
            }
            Kind::Vpa => Self::Vpa(Some(scalers::read_vpa(json)?)),
            Kind::Claim => Self::Claim(constraints::is_shared_claim(json)?),
            Kind::Owner(kind) => Self::Owner(kind.clone(), Owner::read(kind, json)?),
            Kind::Recommendation => Self::Recommendation(Some(Recommendation::read(json)?)),
            Kind::Sizing => Self::Sizing(Some(StoredSizing::read(json)?)),
            Kind::Pod => Self::Pod(running::read_pod(json, PREFIX)?.map(|pod| {
                let outside_resizes = managed_fields::outside_resizes(json, MANAGER);
                originals::with_history(RunningPod { outside_resizes, ..pod })
            })),
        })
    }

    pub fn gone(kind: &Kind) -> Self {
        match kind {
            Kind::ClusterConfig => Self::ClusterConfig(ClusterConfig::default()),
            Kind::Switch => Self::Switch(None),
            Kind::KnativeConfig => Self::KnativeConfig(knative::Config::default()),
            Kind::AutoscalingPolicy => Self::AutoscalingPolicy(None),
            Kind::RecommendationPolicy => Self::RecommendationPolicy(None),
            Kind::MetricProfile => Self::MetricProfile(None),
            Kind::Node => Self::Node(None),
            Kind::Namespace => Self::Namespace(None),
            Kind::LimitRange => Self::LimitRange(None),
            Kind::Quota => Self::Quota(None),
            Kind::Scaler(kind) => Self::Scaler(*kind, None),
            Kind::Vpa => Self::Vpa(None),
            Kind::Claim => Self::Claim(false),
            Kind::Owner(kind) => Self::Owner(kind.clone(), None),
            Kind::Recommendation => Self::Recommendation(None),
            Kind::Sizing => Self::Sizing(None),
            Kind::Pod => Self::Pod(None),
        }
    }

    /// What to make of an object that [`CachedObject::read`] refused.
    pub fn unreadable(kind: &Kind, json: &str, problem: String) -> Self {
        match kind {
            Kind::LimitRange => Self::LimitRange(Some(Err(problem))),
            Kind::Quota => Self::Quota(Some(Err(problem))),
            Kind::Sizing | Kind::Scaler(_) | Kind::Vpa => {
                Self::Unreadable(UnreadableObject { kind: kind.clone(), workload: scalers::read_target(json), problem })
            }
            _ => Self::gone(kind),
        }
    }

    /// The kind of object that this takes the place of, where that may be an unreadable one.
    pub(super) fn kind_if_ever_unreadable(&self) -> Option<Kind> {
        match self {
            Self::Sizing(_) => Some(Kind::Sizing),
            Self::Scaler(kind, _) => Some(Kind::Scaler(*kind)),
            Self::Vpa(_) => Some(Kind::Vpa),
            _ => None,
        }
    }

    /// Lists what is wrong with a policy or a profile, and what in it has no effect.
    pub fn review(&self) -> (Vec<String>, Vec<String>) {
        match self {
            Self::AutoscalingPolicy(Some(policy)) => {
                (policy.problems.clone(), policy.layer.warnings.iter().map(|warning| warning.message.clone()).collect())
            }
            Self::RecommendationPolicy(Some(Ok(RecommendationPolicy { warnings, .. })))
            | Self::MetricProfile(Some(Ok(StoredProfile { warnings, .. }))) => (Vec::new(), warnings.clone()),
            Self::RecommendationPolicy(Some(Err(problem))) | Self::MetricProfile(Some(Err(problem))) => {
                (vec![problem.clone()], Vec::new())
            }
            _ => (Vec::new(), Vec::new()),
        }
    }
}

impl Owner {
    /// A workload that is being deleted counts as gone, or its Sizing would be made again as fast as it is collected.
    pub fn read(kind: &WorkloadKind, json: &str) -> Result<Option<Self>, String> {
        Ok(Some(match read_workload(kind, json, Originals::KEY, MANAGER)? {
            (metadata, WorkloadObject::Workload(_)) if metadata.deletion_timestamp.is_some() => return Ok(None),
            (metadata, WorkloadObject::Workload(mut workload)) => {
                let mut layer = Layer::from_object(&metadata);
                workload.template_keys.retain(|key| Layer::is_setting(key));
                workload.template_keys.shrink_to_fit();
                layer.warnings.extend(Layer::misplaced(&workload.template_keys));
                layer.refuse_group_by();
                Self::Workload(Box::new(WorkloadEntry { workload: *workload, layer }))
            }
            (_, WorkloadObject::IntermediateOwner(intermediate_owner)) => Self::IntermediateOwner(intermediate_owner),
        }))
    }

    pub fn uid(&self) -> &str {
        match self {
            Self::Workload(entry) => &entry.workload.identity.uid,
            Self::IntermediateOwner(intermediate_owner) => &intermediate_owner.uid,
        }
    }

    pub fn entry(&self) -> Option<&WorkloadEntry> {
        match self {
            Self::Workload(entry) => Some(entry),
            Self::IntermediateOwner(_) => None,
        }
    }
}

impl Recommendation {
    /// Only an unreadable `targetRef` is an error. Any other mistake is kept, to be reported.
    fn read(json: &str) -> Result<Self, String> {
        let Object { metadata, spec, .. } = parse::<Object<'_, Targeted>>(json)?;
        let target = spec.ok_or("spec is missing; add spec.targetRef and spec.containers")?.target_ref;
        let spec = parse::<Object<'_, RecommendationSpec>>(json).and_then(|object| object.spec.ok_or_else(String::new));
        let spec = spec.map(RecommendationSpec::with_lasting_names);
        let status = parse::<Object<'_, Targeted, RecommendationStatus>>(json).ok().and_then(|object| object.status);
        let workload = WorkloadRef::from(&target);
        let observed = spec.as_ref().ok().and_then(|spec| spec.observed.as_ref());
        let whole = Self {
            is_own: metadata.name.0 == computed_name(&workload) && metadata.has_owner(&owner_of_records(&workload)),
            observed_from: observed.map(|observed| observed.from.0),
            runs: observed.and_then(|observed| observed.runs),
            made: observed.map(|observed| observed.until.0).or_else(|| managed_fields::last_written(json, "spec")),
            origin: Origin {
                name: (&metadata.name).into(),
                uid: (&metadata.uid).into(),
                generation: metadata.generation,
            },
            resource_version: (&metadata.resource_version).into(),
            created: metadata.creation_timestamp,
            workload,
            startup: spec.as_ref().map(RecommendationSpec::startup).unwrap_or_default(),
            heaps: spec.as_ref().map(RecommendationSpec::heaps).unwrap_or_default(),
            sizes: spec.as_ref().map_err(String::clone).and_then(RecommendationSpec::sizes),
            conditions: Vec::new(),
            classes: Vec::new(),
        };
        let classes = spec.iter().filter(|spec| spec.sizes().is_ok()).flat_map(|spec| {
            spec.node_classes.iter().map(|class| {
                let spec = spec.for_class(class);
                (
                    class.value.clone(),
                    Self { sizes: spec.sizes(), startup: spec.startup(), heaps: spec.heaps(), ..whole.clone() },
                )
            })
        });
        Ok(Self { classes: classes.collect(), conditions: status.unwrap_or_default().conditions, ..whole })
    }

    pub fn observed(&self) -> Option<Observed> {
        Some(Observed { from: Time(self.observed_from?), until: Time(self.made?), runs: self.runs })
    }

    /// Returns the Recommendation as this workload has it. A node class that it leaves out has the whole DaemonSet's.
    pub fn for_workload(&self, workload: &WorkloadRef) -> &Self {
        let own = workload.class().and_then(|class| self.classes.iter().find(|(value, _)| value == class));
        own.map_or(self, |(_, own)| own)
    }
}

impl StoredProfile {
    fn read(json: &str) -> Result<Self, String> {
        let spec = parse::<Object<'_, MetricProfileSpec>>(json)?.spec.unwrap_or_default();
        let (profile, unused) = Profile::read(&spec.queries).map_err(|problem| format!("spec.queries.{problem}"))?;
        let warnings = unused.iter().map(|name| format!("spec.queries.{name:.100} is not a query that snug makes"));
        Ok(Self { profile, warnings: warnings.take(10).collect() })
    }
}

impl StoredSizing {
    fn read(json: &str) -> Result<Self, String> {
        let Object { metadata, spec, status } = parse::<Object<'_, SizingSpec, SizingStatus>>(json)?;
        let spec = spec.ok_or("spec is missing")?;
        let mut status = status.unwrap_or_default();
        let approved = status.guard.as_mut().and_then(|guard| guard.approved.as_deref_mut());
        status.target.as_deref_mut().into_iter().chain(approved).for_each(Target::migrate);
        Ok(Self {
            workload: (&spec.target_ref).into(),
            uid: (&metadata.uid).into(),
            layer: (spec.target_ref.kind() == WorkloadKind::Group).then(|| Layer::from_object(&metadata).into()),
            apply_request: spec.apply_request,
            requested_by: spec.requested_by,
            owner_uid: metadata.controller().map(|owner| owner.uid).unwrap_or_default(),
            resource_version: (&metadata.resource_version).into(),
            generation: metadata.generation,
            // The parser leaves each list room to grow, which a copy does not have.
            status: status.clone(),
        })
    }
}
