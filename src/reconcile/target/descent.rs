//! Brings a far oversized workload down from its template in steps, each of which the guard tries. The adaptive strategy
//! has no floor, and this is what stands in for one.

use jiff::{SignedDuration, Timestamp};

use crate::api::target::{StepStart, Target};
use crate::index::IndexedWorkload;
use crate::model::quantity::Quantity;
use crate::model::resources::{Resource, Sizes};
use crate::model::workload::WorkloadKind;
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
    /// The last approved target.
    pub last: Option<&'a Target>,
    /// The step of that target, unless a new one begins.
    pub under_way: Option<&'a StepStart>,
    pub step_began: Timestamp,
}

impl Descent<'_> {
    /// Returns the least that the request may be in this step, if it is on its way down from its template.
    pub fn least(&self, container: &str, resource: Resource, from: Quantity, wanted: Quantity) -> Option<Quantity> {
        let Self { workload, settings, last, .. } = *self;
        let request = |sizes: &Sizes| sizes.get(container)?.requests[resource];
        let reached = last.and_then(|last| request(&last.containers));
        // A request that is down already follows its load in one cut. Under an HPA, too small a request adds replicas,
        // which brings the template back. A group is sized for its peak, and has no canary to try a step.
        if (reached.is_some() && !last.is_some_and(Target::has_more_steps))
            || workload.scaled_by(settings, container, resource).is_some()
            || !workload.is_adaptive(settings)
            || *workload.kind() == WorkloadKind::Group
        {
            return None;
        }
        if reached.is_some() && self.under_way.is_some_and(|step| request(&step.from).is_some()) {
            return reached;
        }
        let share = wanted.as_f64() / request(&workload.baseline().sizes())?.as_f64();
        let steps = || 1 + workload.ticks(settings).within(self.step_began, LONGEST_DESCENT).take(MAX_STEPS).count();
        let kept = (share < FAR_OVERSIZED).then(|| share.powf(1.0 / steps() as f64).min(KEPT_BY_A_STEP))?;
        Some(from.scaled((kept * 1000.0) as u128, 1000).round_down(resource.step()))
    }
}
