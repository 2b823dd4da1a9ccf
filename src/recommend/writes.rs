//! Whether an evaluation is worth a write.

use jiff::Timestamp;

use super::evaluation::{Evaluation, learning_period, own};
use crate::api::recommendation::RecommendationSpec;
use crate::api::sizing::RecommenderStatus;
use crate::index::{IndexedWorkload, Recommendation};
use crate::model::quantity::Quantity;
use crate::model::reason::Code;
use crate::model::resources::{Difference, Sizes, differences};
use crate::settings::Settings;

/// In thousandths. One step of stored history, which a steady workload crosses back and forth, is less.
const WORTH_A_WRITE: u128 = 15;

/// What differs from the cluster.
#[derive(Debug, Default, PartialEq)]
pub struct Writes {
    pub spec: Option<RecommendationSpec>,
    pub status: Option<RecommenderStatus>,
}

impl Evaluation {
    /// Unless `is_exact`, a Recommendation that is near enough stays, so that a steady workload causes no writes.
    pub fn writes(&self, workload: &IndexedWorkload<'_>, settings: &Settings, is_exact: bool) -> Writes {
        let spec = self
            .spec
            .as_ref()
            .filter(|spec| own(workload).is_none_or(|own| is_outdated(own, spec, workload, settings, is_exact)));
        let status = self.status.as_ref().zip(workload.status()).filter(|(status, sizing)| {
            sizing
                .recommender
                .as_deref()
                .is_none_or(|stored| stored != *status && (spec.is_some() || gist(stored) != gist(status)))
        });
        let status = status.map(|(status, _)| status.clone());
        Writes { spec: spec.cloned(), status }
    }
}

/// Without what changes too often to be worth a write, such as the ports and request ids in a server's error.
fn gist(status: &RecommenderStatus) -> RecommenderStatus {
    let mut gist = RecommenderStatus { workings: Vec::new(), ..status.clone() };
    if Code::SourceFailed.is(&gist.note.reason) {
        gist.note.message =
            status.note.message.split(' ').filter(|word| !word.contains(|c: char| c.is_ascii_digit())).collect();
    }
    gist
}

fn is_outdated(
    own: &Recommendation,
    spec: &RecommendationSpec,
    workload: &IndexedWorkload<'_>,
    settings: &Settings,
    is_exact: bool,
) -> bool {
    let is_far = |stored: Quantity, new: Quantity| {
        stored.distance(new) > stored.scaled(if is_exact { 0 } else { WORTH_A_WRITE }, 1000)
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
    let Some((from, until)) = own.observed_from.zip(own.made) else { return true };
    let has_learned =
        |from: Timestamp, until: Timestamp| until.duration_since(from) >= learning_period(workload, settings);
    let raises = workload.guard().into_iter().flat_map(|guard| &guard.raises);
    moves_heap
        || differs(stored, &new)
        || differs(&own.startup, &spec.startup())
        || has_learned(from, until) != has_learned(observed.from.0, observed.until.0)
        || raises
            .filter_map(|raise| raise.learned_at(settings.guard.release_hold))
            .any(|time| until < time && time <= observed.until.0)
        || settings.validity_period.is_some_and(|period| observed.until.0.duration_since(until) > period / 2)
}
