//! Keeps page cache from raising memory. Cache grows to whatever the limit is, so a size that followed it would only
//! ever rise. It still holds a cut back, since a database may depend on it.

use crate::model::history::{ContainerHistory, Track};

/// Under a full limit the kernel keeps at least a tenth as much cache inactive as active. Memory beyond that which is
/// not RSS is a memory-backed volume or shared memory, which cannot be reclaimed.
const MOST_ACTIVE_PER_INACTIVE: f64 = 10.0;
/// What the kernel and mapped programs add to any process's RSS.
const OVERHEAD: f64 = 1.1;

/// Lowers an amount that was worked out from the working set to what the container's own memory calls for, but not
/// below what its template has.
pub fn without_raise(amount: f64, template: Option<f64>, history: &ContainerHistory) -> f64 {
    own_share(history).map_or(amount, |share| amount.min((amount * share).max(template.unwrap_or(0.0))))
}

/// Returns the share of the highest working set that is not cache, over the time for which that is known.
fn own_share(history: &ContainerHistory) -> Option<f64> {
    let since = history.tracks.get(&Track::Rss)?.first * Track::Rss.seconds();
    let peak = |track: Track| history.peak_since(track, since);
    let working_set = [Track::Memory, Track::StartupMemory].into_iter().filter_map(peak).reduce(f64::max)?;
    let unreclaimable = peak(Track::InactiveFile).map_or(0.0, |cache| working_set - cache * MOST_ACTIVE_PER_INACTIVE);
    Some(peak(Track::Rss)?.max(unreclaimable) * OVERHEAD / working_set).filter(|share| *share < 1.0)
}
