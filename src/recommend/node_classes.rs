//! Puts what was computed for a DaemonSet and for each of its node classes into one Recommendation.

use std::collections::BTreeMap;

use super::evaluation::own;
use crate::api::recommendation::{NodeClass, RecommendationSpec};
use crate::index::{IndexedWorkload, Recommendation};
use crate::model::workload::WorkloadRef;

/// Returns the Recommendation to write, if any part of it is new. `new` has the parts that are, by workload. A class
/// that has expired is dropped at the next write.
pub fn merged(
    workload: &IndexedWorkload<'_>,
    mut new: BTreeMap<WorkloadRef, RecommendationSpec>,
) -> Option<RecommendationSpec> {
    if new.is_empty() {
        return None;
    }
    let stored = own(workload);
    let stored_classes = stored.map_or(&[][..], |stored| &stored.classes);
    let whole = new.remove(workload.reference()).or_else(|| as_spec(stored?))?;
    let classes = workload.classes().filter_map(|class| {
        let value = class.reference().class()?;
        let kept = || as_spec(&stored_classes.iter().find(|(other, _)| other == value)?.1);
        Some(NodeClass { value: value.into(), containers: new.remove(class.reference()).or_else(kept)?.containers })
    });
    Some(RecommendationSpec { node_classes: classes.collect(), ..whole })
}

fn as_spec(stored: &Recommendation) -> Option<RecommendationSpec> {
    let spec = RecommendationSpec::new(&stored.workload, stored.sizes.as_ref().ok()?, &stored.startup, None);
    Some(RecommendationSpec { observed: stored.observed(), ..spec.with_heaps(&stored.heaps) })
}
