//! Arithmetic on times that cannot fail, and the earliest of several.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

pub fn later_by(time: Timestamp, duration: SignedDuration) -> Timestamp {
    time.saturating_add(duration).unwrap_or(time)
}

pub fn earlier_by(time: Timestamp, duration: SignedDuration) -> Timestamp {
    time.saturating_sub(duration).unwrap_or(time)
}

/// Returns the back-off after this many tries. The wait doubles with each, and stops growing at the tenth.
pub fn doubling(first: SignedDuration, tries: u32) -> SignedDuration {
    first.saturating_mul(1 << (tries.clamp(1, 10) - 1))
}

/// Truncates a time to the second, as Kubernetes stores it, so that it reads back equal.
pub fn stored(time: Timestamp) -> Time {
    Time(Timestamp::from_second(time.as_second()).unwrap_or(time))
}

pub fn earliest(a: Option<Timestamp>, b: Option<Timestamp>) -> Option<Timestamp> {
    a.into_iter().chain(b).min()
}
