//! Keeps page cache from raising memory. Cache grows to whatever the limit is, so a size that followed it would only
//! ever rise. It still holds a cut back, since a database may depend on it.

use std::ops::Range;

use crate::model::history::{ContainerHistory, Track};

/// Under a full limit the kernel keeps at least a tenth as much cache inactive as active. Memory beyond that which is
/// not RSS is a memory-backed volume or shared memory, which cannot be reclaimed.
const MOST_ACTIVE_PER_INACTIVE: f64 = 10.0;
/// What the kernel and mapped programs add to any process's RSS.
const OVERHEAD: f64 = 1.1;

/// Lowers an amount that was worked out from the working set to what the container's own memory calls for, but not
/// below what its template has.
pub fn without_raise(amount: f64, template: Option<f64>, history: &ContainerHistory) -> f64 {
    // With no figure for inactive cache, shared memory looks like cache, and only a template keeps that safe.
    let is_safe = template.is_some() || history.tracks.contains_key(&Track::InactiveFile);
    let share = if is_safe { own_share(history) } else { None };
    share.map_or(amount, |share| amount.min((amount * share).max(template.unwrap_or(0.0))))
}

/// Returns the share of the highest working set that is not cache. All of it counts from before RSS was measured.
fn own_share(history: &ContainerHistory) -> Option<f64> {
    let since = history.tracks.get(&Track::Rss)?.first * Track::Rss.seconds();
    let working_set = |seconds: Range<i64>| {
        let peaks = [Track::Memory, Track::StartupMemory].map(|track| history.peak_in(track, seconds.clone()));
        peaks.into_iter().flatten().fold(0.0, f64::max)
    };
    let (unmeasured, measured) = (working_set(i64::MIN..since), working_set(since..i64::MAX));
    let cache = history.peak(Track::InactiveFile).map_or(measured, |cache| cache * MOST_ACTIVE_PER_INACTIVE);
    let own = history.peak(Track::Rss)?.max(measured - cache) * OVERHEAD;
    Some(own.max(unmeasured) / measured.max(unmeasured)).filter(|share| *share < 1.0)
}
