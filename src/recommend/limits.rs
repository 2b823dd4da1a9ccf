//! Sizes limits as limits. A request may follow the load, but where a limit is derived from it, it has to hold the worst
//! that the container has ever been seen to do.

use super::page_cache;
use super::results::Results;
use crate::model::history::{ContainerHistory, History, Track};
use crate::model::limit_policy::{LimitKind, LimitRules, Ratio};
use crate::model::pod::{Container, Pod};
use crate::model::resources::{ByResource, Resource, Resources, Side, Sizes};
use crate::model::small_map::SmallMap;

/// What a limit has above the highest sample, in percent. A CPU sample is a mean over a minute or more, which hides the
/// bursts that a limit throttles.
const HEADROOM_PERCENT: ByResource<f64> = ByResource { cpu: 50.0, memory: 20.0 };
/// What a memory limit that another recommender has chosen has above the peak of the starts, which that may not know.
const STARTUP_HEADROOM_PERCENT: f64 = 10.0;

/// Each container's limits as multiples of its requests, where they are derived from those.
#[derive(Clone, Debug, PartialEq)]
pub struct LimitRatios {
    of_limits: SmallMap<ByResource<Option<f64>>>,
    /// Each container's Go or Node.js ceiling as a multiple of its memory request, where it follows that.
    of_ceilings: SmallMap<f64>,
}

impl LimitRatios {
    pub fn new(baseline: &Sizes, rules: impl Fn(&str) -> LimitRules) -> Self {
        let of_container =
            |name: &str, resources| ByResource::from_fn(|resource| ratio(rules(name), resources, resource));
        let of_limits =
            baseline.iter().map(|(name, resources)| (name.clone(), of_container(name, resources))).collect();
        Self { of_limits, of_ceilings: SmallMap::new() }
    }

    /// Notes the ceilings that follow the memory request, directly or through the limit.
    pub fn note_ceilings(&mut self, pod: &Pod) {
        for Container { name, resources, launch, .. } in pod.long_running() {
            let each = launch.tunables.iter().filter(|tunable| tunable.kind.resource() == Resource::Memory).filter_map(
                |tunable| {
                    let basis = tunable.basis(resources);
                    let of_request = if basis.0 == Side::Limit { self.of_limits.get(name)?.memory? } else { 1.0 };
                    Some(tunable.own.as_f64() / resources[basis]?.as_f64() * of_request)
                },
            );
            self.of_ceilings.extend(each.reduce(f64::min).map(|ratio| (name.clone(), ratio)));
        }
    }

    /// Whether some container's CPU request is also its limit.
    pub fn pins_cpu(&self) -> bool {
        self.of_limits.values().any(|ratios| ratios.cpu == Some(1.0))
    }

    /// Raises the results until each limit holds the peaks and the starts of all history.
    pub fn cover_peaks(&self, results: &mut Results, history: &History, baseline: &Sizes) {
        for (name, resources) in &mut results.sizes {
            let (Some(history), before) = (history.get(name), *resources) else { continue };
            for resource in Resource::ALL {
                let Some(ratio) = self.of_limits.get(name).and_then(|ratios| ratios[resource]) else { continue };
                let original = baseline.get(name).and_then(|baseline| baseline.limits[resource]);
                let least = least_limit(history, resource, original.map(|limit| limit.as_f64()));
                let least = least.map(|limit| resource.rounded(limit / ratio));
                resources.requests[resource] = before.requests[resource].map(|request| request.within(least, None));
            }
            // A ceiling has to hold the peak as a limit does. It never rises above the owner's, so neither does this.
            let for_ceiling = self.of_ceilings.get(name).zip(peak(history, &[Track::Memory, Track::StartupMemory]));
            let for_ceiling =
                for_ceiling.map(|(ratio, peak)| Resource::Memory.rounded((peak / ratio).min(Resource::Memory.most())));
            let for_ceiling = for_ceiling.min(baseline.get(name).and_then(|baseline| baseline.requests.memory));
            resources.requests.memory = resources.requests.memory.map(|request| request.within(for_ceiling, None));
            let for_starts = peak(history, &[Track::StartupMemory])
                .map(|peak| with_headroom(peak, STARTUP_HEADROOM_PERCENT, Resource::Memory));
            let for_starts = for_starts.map(|least| Resource::Memory.rounded(least));
            resources.limits.memory = before.limits.memory.map(|limit| limit.within(for_starts, None));
            if *resources != before {
                let changes = resources.changes_from(&before).join(", ");
                results.workings.push(format!(
                    "{name}: its limit must hold its peaks and starts with room to spare, which moves the {changes}"
                ));
            }
        }
    }
}

fn least_limit(history: &ContainerHistory, resource: Resource, original: Option<f64>) -> Option<f64> {
    let headroom = HEADROOM_PERCENT[resource];
    match resource {
        Resource::Memory => {
            let least = with_headroom(peak(history, &[Track::Memory, Track::StartupMemory])?, headroom, resource);
            Some(page_cache::without_raise(least, original, history))
        }
        // Many programs take all the CPU that they are allowed while they start, so a peak never raises that limit.
        Resource::Cpu => {
            let peak = peak(history, &[Track::Cpu, Track::SustainedCpu, Track::CpuPeak, Track::StartupCpu])?;
            Some(with_headroom(peak, headroom, resource).min(original.unwrap_or(f64::MAX)))
        }
    }
}

fn with_headroom(peak: f64, percent: f64, resource: Resource) -> f64 {
    (peak * (1.0 + percent / 100.0)).min(resource.most())
}

fn peak(history: &ContainerHistory, tracks: &[Track]) -> Option<f64> {
    tracks.iter().filter_map(|&track| history.peak(track)).reduce(f64::max)
}

fn ratio(rules: LimitRules, baseline: &Resources, resource: Resource) -> Option<f64> {
    let original =
        |resource: Resource| Some(baseline.limits[resource]?.as_f64() / baseline.requests[resource]?.as_f64());
    let policy = rules.policy(resource);
    match policy.policy {
        // A limit follows its request in a Guaranteed Pod, and no Pod is that without memory at its limit.
        _ if policy.implied => {
            original(resource).filter(|&ratio| ratio == 1.0 && original(Resource::Memory) == Some(1.0))
        }
        LimitKind::RequestsAndLimits => Some(policy.ratio.unwrap_or(Ratio::DEFAULT).as_milli() as f64 / 1000.0),
        LimitKind::KeepRatio => original(resource).filter(|ratio| ratio.is_normal()),
        _ => None,
    }
}
