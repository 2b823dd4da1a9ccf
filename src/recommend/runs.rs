//! Sizes a group for the peaks of its runs. A run keeps its size to its end, and may begin at any hour.

use super::estimate::Estimate;
use super::percentile::percentile;
use crate::model::history::{ContainerHistory, RETENTION, Track};
use crate::model::resources::Resource;
use crate::settings::OptimizationGoal;

/// The share of the quarter hours whose CPU peak is held. Too little CPU only slows a run, so one burst in thousands
/// does not size them all.
const CPU_PERCENTILE: u32 = 95;

pub fn estimate(goal: OptimizationGoal, resource: Resource, history: &ContainerHistory) -> Option<Estimate> {
    // A run can reach its peak between two scrapes, so the margin is wider than that of a workload that lasts.
    let margin_percent = match goal {
        OptimizationGoal::Savings => 10.0,
        OptimizationGoal::Balanced => 20.0,
        OptimizationGoal::Reliability => 40.0,
    };
    let steady = history.tracks.get(&Track::steady(resource))?;
    let (peak, what) = match (resource, history.tracks.get(&Track::CpuPeak)) {
        (Resource::Cpu, Some(peaks)) => {
            let (peak, _) = percentile(peaks, Track::CpuPeak.slots_in(RETENTION), CPU_PERCENTILE)?;
            (peak, format!("p{CPU_PERCENTILE} of the runs' peaks"))
        }
        _ => (history.peak(Track::steady(resource))?, "the highest peak of any run".into()),
    };
    let working = format!("{what}, {}, + {margin_percent}%,", resource.show(resource.rounded(peak)));
    Some(Estimate { value: peak * (1.0 + margin_percent / 100.0), working, slots: steady.codes.len() })
}
