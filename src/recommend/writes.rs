//! Whether an evaluation is worth a write.

use super::evaluation::{Evaluation, own};
use super::hysteresis::WRITE_THRESHOLD;
use super::learning::Learning;
use crate::api::recommendation::RecommendationSpec;
use crate::api::sizing::RecommenderStatus;
use crate::index::{IndexedWorkload, Recommendation};
use crate::model::quantity::Quantity;
use crate::model::reason::Code;
use crate::model::resources::{Difference, Sizes, differences};
use crate::settings::Settings;

/// The parts of an evaluation that differ from what the cluster holds.
#[derive(Debug, Default, PartialEq)]
pub struct Writes {
    pub spec: Option<RecommendationSpec>,
    pub status: Option<RecommenderStatus>,
}

impl Evaluation {
    /// Picks what to write. Unless `is_exact`, a Recommendation that is near enough stays, so that a steady workload
    /// causes no writes.
    pub fn writes(&self, workload: &IndexedWorkload<'_>, settings: &Settings, is_exact: bool) -> Writes {
        let spec = self.spec.as_ref().filter(|spec| {
            own(workload).is_none_or(|own| {
                is_outdated(own, spec, workload, settings, is_exact) || (self.is_settled && own.sizes != spec.sizes())
            })
        });
        let status = self.status.as_ref().zip(workload.status()).filter(|(status, sizing)| {
            sizing
                .recommender
                .as_deref()
                .is_none_or(|stored| stored != *status && (spec.is_some() || !says_the_same(stored, status)))
        });
        let status = status.map(|(status, _)| status.clone());
        Writes { spec: spec.cloned(), status }
    }
}

/// Whether a stored status is as good as the new one. The workings change too often to be worth a write.
fn says_the_same(stored: &RecommenderStatus, new: &RecommenderStatus) -> bool {
    // A stored status has only its code to show that its message is a server's error, in which ports and request ids
    // differ at each try.
    let holds_server_error = Code::SourceFailed.is(&stored.note.reason);
    let stable_part = |status: &RecommenderStatus| {
        let mut stable = RecommenderStatus { workings: Vec::new(), computed_at: None, ..status.clone() };
        if holds_server_error {
            let words = status.note.message.split(' ');
            stable.note.message = words.filter(|word| !word.contains(|c: char| c.is_ascii_digit())).collect();
        }
        stable
    };
    stable_part(stored) == stable_part(new)
}

fn is_outdated(
    own: &Recommendation,
    spec: &RecommendationSpec,
    workload: &IndexedWorkload<'_>,
    settings: &Settings,
    is_exact: bool,
) -> bool {
    let is_far = |stored: Quantity, new: Quantity| {
        stored.distance(new) > stored.scaled(if is_exact { 0 } else { WRITE_THRESHOLD }, 1000)
    };
    let differs = |stored: &Sizes, new: &Sizes| {
        let counts = |change: Difference<'_>| change.from.zip(change.to).is_none_or(|(a, b)| is_far(a, b));
        !stored.keys().eq(new.keys()) || differences(stored, new).any(counts)
    };
    let heaps = spec.heaps();
    let moves_heap = !own.heaps.keys().eq(heaps.keys())
        || own.heaps.values().zip(heaps.values()).any(|(a, b)| is_far(a.xms, b.xms) || is_far(a.xmx, b.xmx));
    let (Ok(stored), Ok(new), Some(observed)) = (&own.sizes, spec.sizes(), &spec.observed) else {
        return own.sizes != spec.sizes();
    };
    let Some(before) = own.observed() else { return true };
    let (until, learning) = (before.until.0, Learning::new(workload, settings));
    let raises = workload.guard().into_iter().flat_map(|guard| &guard.raises);
    moves_heap
        || differs(stored, &new)
        || differs(&own.startup, &spec.startup())
        || learning.is_over(&before) != learning.is_over(observed)
        || (!learning.is_over(observed) && before.runs != observed.runs)
        || raises
            .filter_map(|raise| raise.learned_at(settings.guard.release_hold))
            .any(|time| until < time && time <= observed.until.0)
        || settings.validity_period.is_some_and(|period| observed.until.0.duration_since(until) > period / 2)
}
