//! How often a workload's size can change, and so how long each has to last.

use jiff::{SignedDuration, Timestamp};

use crate::index::IndexedWorkload;
use crate::model::time::earlier_by;
use crate::settings::policy::is_unattended;
use crate::settings::recommendation_policy::{DAILY, HOURLY, WEEKLY};
use crate::settings::{Method, Resolved};

/// Returns how long the next size has to last. Without a regular schedule that is a week, which takes in every pattern
/// that snug knows.
pub fn horizon(
    workload: &IndexedWorkload<'_>,
    Resolved { settings, policy, .. }: &Resolved<'_>,
    now: Timestamp,
) -> SignedDuration {
    let is_regular = is_unattended(settings, *policy) && workload.method(settings.method) != Method::Deferred;
    // A limit on increases would keep a request that had followed the load down from following it up.
    let is_slow_to_rise = settings.max_percent_increase.is_some() && workload.resizes_without_restart(settings);
    if !is_regular || is_slow_to_rise {
        return WEEKLY;
    }
    // A cron's tick stays open for an hour, so a size made now may be taken up at the last one or at the next.
    let periods = [earlier_by(now, HOURLY), now].map(|time| workload.ticks(settings).period(time));
    let period = periods.into_iter().flatten().max().unwrap_or(WEEKLY);
    if period < DAILY && !workload.resizes_without_restart(settings) { DAILY } else { period }
}
