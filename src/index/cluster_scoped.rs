//! What the index holds outside any namespace: the cluster's settings, its policies and its nodes.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;

use super::kind::Kind;
use super::nodes::Nodes;
use super::object::StoredProfile;
use crate::api::metric_profile::DEFAULT_PROFILE;
use crate::formats::knative;
use crate::formats::promql::{BUILT_IN, Profile};
use crate::model::guard_signals::GuardSignals;
use crate::model::limited_container::ByWorkload;
use crate::model::reason::{Code, Reason};
use crate::model::resize_support::ResizeSupport;
use crate::model::workload::{WorkloadId, WorkloadKind};
use crate::settings::cluster::ClusterConfig;
use crate::settings::policy::Policy;
use crate::settings::recommendation_policy::{PRESETS, RecommendationPolicy};
use crate::settings::switch::SwitchedOff;

pub struct ClusterScoped {
    pub own_namespace: String,
    pub config: ClusterConfig,
    pub off: Option<SwitchedOff>,
    /// Who last ran `snug on`, if this process saw it.
    pub switched_on_by: Option<String>,
    /// The kinds whose watch keeps failing, each with since when. The index may lack any later change of those.
    pub stale: HashMap<Kind, Timestamp>,
    pub knative: knative::Config,
    /// The custom workload kinds that snug has tried to read, and how that went.
    pub access: BTreeMap<WorkloadKind, Result<(), String>>,
    /// The AutoscalingPolicies, strongest first.
    pub policies: Vec<Policy>,
    pub recommendation_policies: BTreeMap<String, Result<RecommendationPolicy, String>>,
    pub profiles: BTreeMap<String, Result<StoredProfile, String>>,
    pub nodes: Nodes,
    pub signals: BTreeMap<WorkloadId, GuardSignals>,
    pub throttled: ByWorkload,
    pub near_limit: ByWorkload,
    pub support: ResizeSupport,
}

impl ClusterScoped {
    pub(super) fn new(own_namespace: &str) -> Self {
        Self {
            own_namespace: own_namespace.into(),
            config: ClusterConfig::default(),
            off: None,
            switched_on_by: None,
            stale: HashMap::new(),
            knative: knative::Config::default(),
            access: BTreeMap::new(),
            policies: Vec::new(),
            recommendation_policies: BTreeMap::new(),
            profiles: BTreeMap::new(),
            nodes: Nodes::default(),
            signals: BTreeMap::new(),
            throttled: ByWorkload::default(),
            near_limit: ByWorkload::default(),
            support: ResizeSupport::ASSUMED,
        }
    }

    /// Sets or removes an AutoscalingPolicy, and returns whether its spec changed.
    pub(super) fn put_policy(&mut self, name: &str, policy: Option<Policy>) -> bool {
        let version = |policy: &Policy| (policy.uid.clone(), policy.generation);
        let before = self.policies.extract_if(.., |other| other.name == name).next();
        let changed = before.as_ref().map(version) != policy.as_ref().map(version);
        self.policies.extend(policy);
        self.policies.sort_by_cached_key(Policy::rank);
        changed
    }

    /// Finds a RecommendationPolicy. An object takes the place of the preset with its name.
    pub fn recommendation_policy(&self, name: &str) -> Result<RecommendationPolicy, Reason> {
        match self.recommendation_policies.get(name) {
            Some(read) => read
                .clone()
                .map_err(|problem| Code::InvalidPolicy.because(format!("RecommendationPolicy {name}: {problem}"))),
            None => RecommendationPolicy::preset(name).ok_or_else(|| {
                let presets = PRESETS.join(", ");
                Code::PolicyNotFound
                    .because(format!("there is no RecommendationPolicy {name}; create it, or name one of {presets}"))
            }),
        }
    }

    pub fn metric_profile(&self, name: &str) -> Result<&Profile, Reason> {
        match self.profiles.get(name) {
            Some(Ok(read)) => Ok(&read.profile),
            Some(Err(problem)) => Err(Code::InvalidPolicy.because(format!("MetricProfile {name}: {problem}"))),
            None if name == DEFAULT_PROFILE => Ok(&BUILT_IN),
            None => Err(Code::PolicyNotFound.because(format!("there is no MetricProfile {name}; create it"))),
        }
    }
}
