//! Which recipes and queries apply to a workload, and which policies are in use.

use jiff::{SignedDuration, Timestamp};

use crate::index::{Index, IndexedWorkload};
use crate::model::reason::{Code, Reason};
use crate::settings::Settings;
use crate::settings::recommendation_policy::{ADAPTIVE, BALANCED, Method, RecommendationPolicy};

#[derive(Clone, Debug, PartialEq)]
pub struct Assignment {
    /// As the user would name it, even if it is missing.
    pub name: String,
    pub steady: Result<RecommendationPolicy, Reason>,
    pub startup: Option<Result<RecommendationPolicy, Reason>>,
}

impl Assignment {
    /// The adaptive strategy, and with it the goals, wait for the end of the learning period.
    pub fn new(
        workload: &IndexedWorkload<'_>,
        settings: &Settings,
        is_preliminary: bool,
        horizon: SignedDuration,
    ) -> Self {
        let name =
            settings.recommendation_policy.as_deref().unwrap_or(if is_preliminary { BALANCED } else { ADAPTIVE });
        let startup = settings.boost.policy.as_ref().filter(|_| settings.boost.enabled);
        Self {
            name: name.into(),
            steady: workload.recommendation_policy(name).map(|recipe| recipe.aimed(settings.goals, horizon)),
            startup: startup.map(|name| workload.recommendation_policy(name).and_then(by_percentile)),
        }
    }
}

fn by_percentile(recipe: RecommendationPolicy) -> Result<RecommendationPolicy, Reason> {
    match recipe.method {
        Method::Rules(_) if !recipe.method.is_adaptive() => Ok(recipe),
        _ => Err(Code::InvalidPolicy.because(format!(
            "RecommendationPolicy {} is used where only the percentile strategy works; name another",
            recipe.name
        ))),
    }
}

/// The first object that names a RecommendationPolicy.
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
