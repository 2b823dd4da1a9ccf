//! How much of a namespace snug covers, in words.

use super::text;
use crate::model::resources::Resource;
use crate::reconcile::coverage::{Coverage, Gap};

pub fn summary(coverage: &Coverage) -> String {
    let [cpu, memory] = Resource::ALL.map(|resource| percent(coverage.share(resource)));
    format!("In {}, snug covers {cpu}% of the CPU and {memory}% of the memory that Pods request", coverage.namespace)
}

pub fn describe(gap: &Gap) -> String {
    format!("{}; {}", what(gap), gap.fix)
}

pub fn what(Gap { cause, requested, examples, .. }: &Gap) -> String {
    format!("{} go to {cause}, as in {}", text::both(*requested, " and "), examples.join(", "))
}

/// Rounds a share down, which keeps 100% for where there is no gap.
pub fn percent(share: f64) -> f64 {
    (share * 100.0 + 1e-9).floor()
}
