//! The cluster's limiters. Each lane has its own for resizes, so that less pressing work never uses up its share.

use jiff::{SignedDuration, Timestamp};

use crate::index::ClusterScoped;
use crate::model::time::later_by;
use crate::reconcile::inputs::{FailedPrecheck, PrecheckFailure};
use crate::reconcile::lane::Lane;
use crate::reconcile::limiter::Bucket;
use crate::settings::cluster::{ClusterSettings, Rate};

/// A workload that waits for the limiter asks again at least this often, in case the rate has been raised.
const RETRY_INTERVAL: SignedDuration = SignedDuration::from_mins(1);

pub struct Limiters {
    routine: [Bucket; 2],
    relief_resizes: Bucket,
    urgent_resizes: Bucket,
    /// The urgent lane shares this bucket, so that it adds no disruptions.
    relief_disruptions: Bucket,
}

/// One bucket, with the rate that it has now.
pub struct Limiter<'a> {
    bucket: &'a mut Bucket,
    rate: Rate,
}

impl Limiters {
    /// Relief starts with full buckets, so that a change of leader does not hold it up.
    pub fn new(now: Timestamp) -> Self {
        Self {
            routine: [Bucket::empty(now), Bucket::empty(now)],
            relief_resizes: Bucket::full(),
            urgent_resizes: Bucket::full(),
            relief_disruptions: Bucket::full(),
        }
    }

    /// Returns the limiters for resizes and for disruptions. A low rate is meant for routine changes, so relief never has
    /// less than the default.
    pub fn for_lane(&mut self, lane: Lane, cluster: &ClusterScoped) -> [Limiter<'_>; 2] {
        let (settings, default) = (&cluster.config.settings, ClusterSettings::default());
        let resize_rate = settings.resize_rate(cluster.nodes.occupancy.bound_pods);
        let relief_rates = [resize_rate.at_least(default.resizes), settings.disruptions.at_least(default.disruptions)];
        let ([resizes, disruptions], rates) = match lane {
            Lane::Urgent => ([&mut self.urgent_resizes, &mut self.relief_disruptions], relief_rates),
            Lane::Relief => ([&mut self.relief_resizes, &mut self.relief_disruptions], relief_rates),
            Lane::Routine => (self.routine.each_mut(), [resize_rate, settings.disruptions]),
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

    /// Puts the namespace in the queue, and returns when to ask again. A workload with `ahead` tokens to go to others in
    /// its namespace asks halfway to its turn, so that a long backlog does not wake as a whole for each token.
    pub fn wait(&mut self, namespace: &str, ahead: usize, now: Timestamp) -> Timestamp {
        let next_token = self.bucket.wait(namespace, self.rate, now);
        let halfway = self.rate.time_for((ahead * self.bucket.waiting_namespaces()).div_ceil(2));
        later_by(next_token, halfway).min(later_by(now, RETRY_INTERVAL))
    }

    pub fn check(&mut self, namespace: &str, now: Timestamp) -> Result<(), FailedPrecheck> {
        if self.available(namespace, now) > 0 {
            return Ok(());
        }
        Err(FailedPrecheck { cause: PrecheckFailure::RateLimited(self.rate), retry_at: self.wait(namespace, 0, now) })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{Cluster, NOW};
    use crate::settings::cluster::ClusterConfig;

    #[test]
    fn relief_that_has_used_up_its_limiters_leaves_a_failing_pod_resizes_and_no_further_disruptions() {
        let (mut limiters, cluster) = (Limiters::new(NOW), Cluster::with([]).index.cluster);
        for mut limiter in limiters.for_lane(Lane::Relief, &cluster) {
            let all = limiter.available("shop", NOW);
            limiter.take("shop", all);
        }
        assert_eq!(limiters.for_lane(Lane::Urgent, &cluster).map(|mut one| one.available("shop", NOW)), [100, 0]);
    }

    #[test]
    fn the_rate_of_resizes_grows_with_the_cluster_unless_a_user_has_chosen_it() {
        let own = json!({"settings.yaml": "resizeLimiterQuotaPerWindow: 20"});
        for (data, pods, expected) in [(json!({}), 1000, 50), (json!({}), 150_000, 20), (own, 150_000, 50)] {
            let settings = ClusterConfig::read(&json!({"data": data}).to_string()).unwrap().settings;
            let rate = settings.resize_rate(pods);
            assert_eq!((rate.time_for(1).as_millis(), rate.burst), (expected, 100), "{pods} {data}");
        }
    }
}
