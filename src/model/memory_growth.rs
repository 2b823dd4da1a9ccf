//! Tells from readings of RSS which containers are about to be killed at their memory limit. RSS has no page cache,
//! which fills any limit and does no harm.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::limited_container::LimitedContainer;
use super::time::earlier_by;

/// How far back growth is measured. It takes in a container that grows in one step a minute.
const GROWTH_WINDOW: SignedDuration = SignedDuration::from_secs(75);
/// A limit is near if the growth would reach it within this time, which a reading and a resize take well under.
const LOOK_AHEAD: SignedDuration = SignedDuration::from_mins(2);
/// The share of the limit below which growth is ordinary. snug's own limits leave a known peak at 83%.
const GROWING_FROM: f64 = 0.85;
/// The share of the limit that is near with no growth at all.
const FULL_FROM: f64 = 0.95;

/// Each container's recent readings in bytes, by its Pod's UID and its name.
#[derive(Default)]
pub struct Growth(BTreeMap<(String, String), Vec<(Timestamp, f64)>>);

impl Growth {
    /// Takes the newest reading of each container, and returns those that are near their limit.
    pub fn advance(&mut self, readings: Vec<(LimitedContainer, Timestamp, f64)>) -> BTreeSet<LimitedContainer> {
        let mut before = std::mem::take(&mut self.0);
        let near = readings.into_iter().filter_map(|(container, at, rss)| {
            let key = (container.pod_uid.clone(), container.name.clone());
            let mut earlier = before.remove(&key).unwrap_or_default();
            earlier.retain(|(then, _)| (earlier_by(at, GROWTH_WINDOW)..at).contains(then));
            let growth = earlier.first().map(|(then, had)| (rss - had) / at.duration_since(*then).as_secs_f64());
            earlier.push((at, rss));
            self.0.insert(key, earlier);
            let limit = container.limit.as_f64();
            let will_reach = growth.is_some_and(|growth| rss + growth * LOOK_AHEAD.as_secs_f64() >= limit);
            // No container can have more than its limit, so such a reading is from before the limit fell.
            let is_near = (limit * if will_reach { GROWING_FROM } else { FULL_FROM }..=limit).contains(&rss);
            is_near.then_some(container)
        });
        near.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{later, limited_container};

    #[test]
    fn a_limit_is_near_when_it_is_nearly_full_or_growth_would_soon_reach_it() {
        let cases: [(&[f64], Option<usize>); 7] = [
            (&[90.0; 9], None),
            (&[95.0], Some(0)),
            (&[101.0], None),
            (&[75.0, 77.5, 80.0, 82.5, 85.0, 87.5], Some(4)),
            (&[80.0, 80.0, 80.0, 80.0, 80.0, 80.0, 90.0], Some(6)),
            (&[10.0, 50.0, 83.0, 83.0], None),
            (&[86.0, 86.5, 87.0, 87.5], None),
        ];
        for (readings, expected) in cases {
            let container = limited_container("p", "100");
            let mut growth = Growth::default();
            let first_near = readings.iter().zip(0..).position(|(&rss, sweep)| {
                !growth.advance(vec![(container.clone(), later(&format!("{}s", 15 * sweep)), rss)]).is_empty()
            });
            assert_eq!(first_near, expected, "{readings:?}");
        }
    }
}
