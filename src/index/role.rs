//! What each role of `snug serve` needs in its index. A test holds that each decides as it would with all of it.

use super::kind::Kind;
use super::object::{CachedObject, Owner};
use crate::api::sizing::SizingStatus;
use crate::model::workload::WorkloadKind;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Webhook,
    Applier,
    Recommender,
}

impl Role {
    pub fn watches(self, kind: &Kind) -> bool {
        match self {
            Self::Webhook => !matches!(kind, Kind::Pod | Kind::Claim | Kind::MetricProfile),
            Self::Applier => true,
            Self::Recommender => *kind != Kind::Claim,
        }
    }
}

impl CachedObject {
    /// Drops what admission does not read.
    pub fn keep_for_admission(&mut self) {
        match self {
            Self::Sizing(Some(sizing)) => {
                let mut status = std::mem::take(&mut sizing.status);
                status.boost.iter_mut().for_each(|boost| boost.pods = Vec::new());
                let recommender = status.recommender.take().filter(|recommender| !recommender.jvms.is_empty());
                let SizingStatus { target, policy, answer, boost, pod_requests, injected, .. } = status;
                let mut kept = SizingStatus {
                    target,
                    policy,
                    answer,
                    boost,
                    pod_requests,
                    injected,
                    recommender,
                    ..Default::default()
                };
                // With no target on record, admission approves one, and that reads what earlier targets have left.
                if kept.target.is_none() {
                    (kept.guard, kept.scaler_moves) = (status.guard, status.scaler_moves);
                }
                // A group has no template but its baseline, so a group needs the baseline even with a target.
                if kept.target.is_none() || sizing.workload.kind == WorkloadKind::Group {
                    kept.baseline = status.baseline;
                }
                sizing.status = kept;
            }
            Self::Vpa(vpa) => _ = vpa.take_if(|vpa| !vpa.is_active),
            Self::Recommendation(Some(recommendation)) => recommendation.conditions = Vec::new(),
            Self::Owner(_, Some(Owner::Workload(entry))) => entry.workload.ownership = Vec::new(),
            _ => {}
        }
    }
}
