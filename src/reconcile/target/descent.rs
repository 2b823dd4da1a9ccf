//! Brings a far oversized workload down from its template in steps, each of which the guard tries. The adaptive strategy
//! has no floor, and this is what stands in for one.

use jiff::{SignedDuration, Timestamp};

use crate::index::IndexedWorkload;
use crate::model::quantity::Quantity;
use crate::model::resources::{Resource, Sizes};
use crate::settings::Settings;

/// A request is far oversized if it needs less than this share of its template.
const FAR_OVERSIZED: f64 = 0.25;
/// The share of a request that a step keeps, unless the schedule has too few ticks for that.
const KEPT_BY_A_STEP: f64 = 0.5;
/// The last step comes within this time of the first, which leaves it an hour of the two days.
const LONGEST_DESCENT: SignedDuration = SignedDuration::from_hours(47);
/// More halvings than any request can take.
const MAX_STEPS: usize = 24;

pub struct Descent<'a> {
    pub workload: &'a IndexedWorkload<'a>,
    pub settings: &'a Settings,
    pub baseline: Sizes,
    pub step_began: Timestamp,
}

impl Descent<'_> {
    /// Returns the most that a step may take off the request, in percent, if it is far oversized.
    pub fn percent(&self, container: &str, resource: Resource, wanted: Quantity) -> Option<u32> {
        let share = wanted.as_f64() / self.baseline.get(container)?.requests[resource]?.as_f64();
        // Under an HPA, too small a request adds replicas, which brings the template back.
        if share >= FAR_OVERSIZED || self.workload.scaled_by(self.settings, container, resource).is_some() {
            return None;
        }
        let ticks = self.workload.ticks(self.settings);
        let steps = 1 + ticks.within(self.step_began, LONGEST_DESCENT).take(MAX_STEPS).count();
        let kept = share.powf(1.0 / steps as f64).min(KEPT_BY_A_STEP);
        Some(((1.0 - kept) * 100.0).ceil() as u32)
    }
}
