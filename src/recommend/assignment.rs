//! Which RecommendationPolicies apply to a workload, and which are in use.

use jiff::{SignedDuration, Timestamp};

use crate::index::{Index, IndexedWorkload};
use crate::model::reason::{Code, Reason};
use crate::model::workload::WorkloadKind;
use crate::settings::Settings;
use crate::settings::recommendation_policy::{ADAPTIVE, BALANCED, RecommendationMethod, RecommendationPolicy};

#[derive(Clone, Debug, PartialEq)]
pub struct Assignment {
    /// The steady policy's name, even if there is no such policy.
    pub name: String,
    pub steady: Result<RecommendationPolicy, Reason>,
    pub startup: Option<Result<Box<RecommendationPolicy>, Reason>>,
}

impl Assignment {
    /// Picks the workload's policies. The adaptive strategy, and with it the goals, become the default only once the
    /// learning period ends.
    pub fn new(
        workload: &IndexedWorkload<'_>,
        settings: &Settings,
        is_preliminary: bool,
        horizon: SignedDuration,
        raises_at_once: bool,
    ) -> Self {
        let name = settings.recommendation_policy.as_deref().unwrap_or(default_policy(workload.kind(), is_preliminary));
        let startup = if settings.boost.enabled { settings.boost.policy.as_ref() } else { None };
        Self {
            name: name.into(),
            steady: workload
                .recommendation_policy(name)
                .map(|policy| policy.with_goals(settings.goals, horizon, raises_at_once))
                .map(|policy| RecommendationPolicy { method: policy.method.for_kind(workload.kind()), ..policy }),
            startup: startup
                .map(|name| workload.recommendation_policy(name).and_then(require_percentile).map(Box::new)),
        }
    }
}

/// A group's peaks need no days of usage to be found.
pub fn default_policy(kind: &WorkloadKind, is_preliminary: bool) -> &'static str {
    if is_preliminary && *kind != WorkloadKind::Group { BALANCED } else { ADAPTIVE }
}

fn require_percentile(policy: RecommendationPolicy) -> Result<RecommendationPolicy, Reason> {
    match policy.method {
        RecommendationMethod::Rules(_) if !policy.method.is_adaptive() => Ok(policy),
        _ => Err(Code::InvalidPolicy.because(format!(
            "RecommendationPolicy {} is used where only the percentile strategy works; name another",
            policy.name
        ))),
    }
}

/// Describes the first object that names this RecommendationPolicy.
pub fn user_of(index: &Index, name: &str, now: Timestamp) -> Option<String> {
    let policy =
        index.cluster.policies.iter().find(|policy| policy.recommendation_policies.iter().any(|named| named == name));
    policy.map(|policy| format!("AutoscalingPolicy {}", policy.name)).or_else(|| {
        let workload = index.workloads().find(|workload| {
            let Settings { recommendation_policy, boost, .. } = workload.resolve(now).settings;
            [recommendation_policy, boost.policy].iter().flatten().any(|named| named == name)
        })?;
        Some(format!("{} in namespace {}", workload.reference(), workload.namespace_name()))
    })
}
