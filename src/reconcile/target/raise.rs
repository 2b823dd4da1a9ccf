//! Takes the raises of CPU out of a Recommendation that waits for a tick or a threshold, and approves those alone.

use super::derive::Derivation;
use crate::api::target::Target;
use crate::index::Recommendation;
use crate::model::resources::Sizes;

/// Returns `None` if `sizes`, which are the Recommendation's or some of them, raise no CPU request.
/// The step under way goes on, so no tick is used up.
pub fn cpu_alone(derivation: &Derivation<'_>, recommendation: &Recommendation, sizes: &Sizes) -> Option<Target> {
    let approved = derivation.last.map(|last| last.recommended.clone()).unwrap_or_default();
    let present = derivation.present(false);
    let mut raised = approved.clone();
    for (name, wanted) in sizes {
        let has = [&approved, &present].iter().find_map(|sizes| sizes.get(name)?.requests.cpu);
        if has.is_some() && wanted.requests.cpu > has {
            raised.entry(name.clone()).or_default().requests.cpu = wanted.requests.cpu;
        }
    }
    if raised == approved {
        return None;
    }
    let mut basis = derivation.last.cloned().unwrap_or_else(|| derivation.basis(recommendation, &raised));
    // The target names this version only once none of it is left waiting.
    if recommendation.sizes.as_ref() == Ok(&raised) && recommendation.heaps.is_empty() {
        basis.recommendation = recommendation.origin.clone();
    }
    Some(derivation.revise(&Target { recommended: raised, ..basis }, false))
}
