//! Keeps each amount of the adaptive strategy where it is until it has moved enough to be worth a resize. The amounts
//! are judged one by one, so a change of CPU leaves memory alone.

use super::load::RAISE_PERCENT;
use super::results::Results;
use crate::model::heap::Heaps;
use crate::model::quantity::Quantity;
use crate::model::resources::{Resource, Sizes};

/// The least change that is written, in thousandths. It is more than one step of stored history, which a steady
/// workload crosses back and forth.
pub const WRITE_THRESHOLD: u128 = 15;
/// CPU that follows the load is cut only by more than this share, and [`LEAST_CUT`] more.
const CUT_PERCENT: u128 = 10;
const LEAST_CUT: Quantity = Quantity::milli(10);

/// What the results are compared with.
pub struct InForce<'a> {
    /// snug's own Recommendation.
    pub recommended: &'a Sizes,
    pub heaps: &'a Heaps,
    /// The Recommendation that the target follows, which is older while a cut waits for its tick.
    pub approved: &'a Sizes,
    pub raises_at_once: bool,
}

impl InForce<'_> {
    pub fn settle(&self, results: &mut Results) {
        for (name, resources) in &mut results.sizes {
            for resource in Resource::ALL {
                let follows_load = self.raises_at_once && resource == Resource::Cpu;
                let sizes = if follows_load { self.approved } else { self.recommended };
                let has = sizes.get(name).and_then(|has| has.requests[resource]);
                let Some((has, wanted)) = has.zip(resources.requests[resource]) else { continue };
                let threshold = has.scaled(WRITE_THRESHOLD, 1000);
                let (below, above) = match resource {
                    _ if follows_load => (has.scaled(CUT_PERCENT, 100) + LEAST_CUT, has.scaled(RAISE_PERCENT, 100)),
                    Resource::Cpu => (threshold, threshold),
                    Resource::Memory => (threshold, Quantity::ZERO),
                };
                if wanted != has && (has - below..=has + above).contains(&wanted) {
                    resources.requests[resource] = Some(has);
                    let [has, wanted] = [has, wanted].map(|amount| resource.show(amount));
                    results
                        .workings
                        .push(format!("{name}: {resource} stays at {has}, which is near enough to {wanted}"));
                }
            }
        }
    }

    pub fn keep_all_but_cpu_raises(&self, results: &mut Results) {
        for (name, resources) in &mut results.sizes {
            let Some(has) = self.recommended.get(name) else { continue };
            resources.requests.cpu = resources.requests.cpu.max(has.requests.cpu);
            // A heap and its memory go together.
            if !results.heaps.contains_key(name) {
                resources.copy(Resource::Memory, has);
                results.heaps.extend(self.heaps.get(name).map(|&heap| (name.clone(), heap)));
            }
        }
    }
}
