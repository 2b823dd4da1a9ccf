//! How much of a namespace snug covers, in words.

use crate::model::resources::{ByResource, Resource};
use crate::reconcile::coverage::{Coverage, Gap};

pub fn summary(coverage: &Coverage) -> String {
    // Rounding down keeps 100% for a namespace with no gap.
    let [cpu, memory] = Resource::ALL.map(|resource| (coverage.share(resource) * 100.0 + 1e-9).floor());
    format!("In {}, snug covers {cpu}% of the CPU and {memory}% of the memory that Pods request", coverage.namespace)
}

pub fn describe(gap: &Gap) -> String {
    format!("{}; {}", what(gap), gap.fix)
}

pub fn what(Gap { cause, requested, examples, .. }: &Gap) -> String {
    format!("{} go to {cause}, as in {}", amounts(*requested), examples.join(", "))
}

fn amounts(requested: ByResource<f64>) -> String {
    let present = Resource::ALL.into_iter().filter(|&resource| requested[resource] > 0.0);
    let each =
        present.map(|resource| format!("{} of {resource}", resource.show(resource.rounded(requested[resource]))));
    each.collect::<Vec<_>>().join(" and ")
}
