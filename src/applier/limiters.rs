//! The cluster's limiters. Relief has a pair of its own, so that routine changes never use up its share.

use jiff::{SignedDuration, Timestamp};

use crate::model::time::later_by;
use crate::reconcile::inputs::{FailedPrecheck, PrecheckFailure};
use crate::reconcile::lane::Lane;
use crate::reconcile::limiter::Bucket;
use crate::settings::cluster::{ClusterSettings, Rate};

/// A workload that waits for the limiter asks again at least this often, in case the rate has been raised.
const RETRY_INTERVAL: SignedDuration = SignedDuration::from_mins(1);

pub struct Limiters {
    routine: [Bucket; 2],
    relief: [Bucket; 2],
}

/// One bucket, with the rate that it has now.
pub struct Limiter<'a> {
    bucket: &'a mut Bucket,
    rate: Rate,
}

impl Limiters {
    /// Relief starts with full buckets, so that a change of leader does not hold it up.
    pub fn new(now: Timestamp) -> Self {
        Self { routine: [Bucket::empty(now), Bucket::empty(now)], relief: [Bucket::full(), Bucket::full()] }
    }

    /// Returns the limiters for resizes and for disruptions. A low rate is meant for routine changes, so relief never has
    /// less than the default.
    pub fn for_lane(&mut self, lane: Lane, settings: &ClusterSettings) -> [Limiter<'_>; 2] {
        let default = ClusterSettings::default();
        let ([resizes, disruptions], rates) = match lane {
            Lane::Routine => (&mut self.routine, [settings.resizes, settings.disruptions]),
            Lane::Relief => {
                let rates =
                    [settings.resizes.at_least(default.resizes), settings.disruptions.at_least(default.disruptions)];
                (&mut self.relief, rates)
            }
        };
        [Limiter { bucket: resizes, rate: rates[0] }, Limiter { bucket: disruptions, rate: rates[1] }]
    }
}

impl Limiter<'_> {
    pub fn available(&mut self, namespace: &str, now: Timestamp) -> usize {
        self.bucket.available(namespace, self.rate, now)
    }

    pub fn take(&mut self, namespace: &str, tokens: usize) {
        self.bucket.take(namespace, tokens, self.rate);
    }

    /// Puts the namespace in the queue, and returns when to ask again.
    pub fn wait(&mut self, namespace: &str, now: Timestamp) -> Timestamp {
        self.bucket.wait(namespace, self.rate, now).min(later_by(now, RETRY_INTERVAL))
    }

    pub fn check(&mut self, namespace: &str, now: Timestamp) -> Result<(), FailedPrecheck> {
        if self.available(namespace, now) > 0 {
            return Ok(());
        }
        Err(FailedPrecheck { cause: PrecheckFailure::RateLimited(self.rate), retry_at: self.wait(namespace, now) })
    }
}
