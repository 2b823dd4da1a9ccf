//! The checks before any disruption that take a clock or a call: the limiter, the webhook and disruption budgets.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;

use super::writer::{Writer, eviction};
use crate::api::delivery::PodRef;
use crate::cluster::{call, probe};
use crate::model::reason::{Code, Reason};
use crate::model::time::later_by;
use crate::reconcile::limiter::Bucket;
use crate::settings::cluster::Rate;

const RETRY: SignedDuration = SignedDuration::from_secs(10);

/// With when to ask again.
type Refusal = (Reason, Timestamp);

pub struct Gate<'a> {
    writer: &'a Writer<'a>,
    own_namespace: &'a str,
    bucket: Bucket,
    /// A probe of a hung webhook is slow, so its failure stands for a while. A success never does.
    failed_probe: Option<Refusal>,
}

impl<'a> Gate<'a> {
    pub fn new(writer: &'a Writer<'a>, own_namespace: &'a str) -> Self {
        Self { writer, own_namespace, bucket: Bucket::empty(Timestamp::now()), failed_probe: None }
    }

    pub async fn clear(&mut self, namespace: &str, pod: Option<&PodRef>) -> Result<(), Refusal> {
        let (rate, now) = (self.rate(), Timestamp::now());
        if self.bucket.available(namespace, rate, now) == 0 {
            let reason = Code::RateLimited
                .because(format!("the cluster allows {} disruptions in {} s", rate.quota, rate.window_seconds));
            return Err((reason, self.bucket.wait(namespace, rate, now).min(later_by(now, RETRY * 6))));
        }
        if self.failed_probe.as_ref().is_none_or(|(_, retry)| *retry <= now) {
            self.failed_probe = self.probe().await.err().map(refusal);
        }
        self.failed_probe.clone().map_or(Ok(()), Err)?;
        match pod {
            Some(pod) => self.try_eviction(namespace, pod).await.map_err(refusal),
            None => Ok(()),
        }
    }

    pub fn spend(&mut self, namespace: &str) {
        self.bucket.take(namespace, 1, self.rate());
    }

    fn rate(&self) -> Rate {
        self.writer.store.index().cluster.config.settings.disruptions
    }

    async fn probe(&self) -> Result<(), Reason> {
        let problem = match probe::is_mutating(self.writer.client, self.own_namespace).await {
            Ok(true) => None,
            Ok(false) => Some("the API server did not get a probe Pod mutated".into()),
            Err(error) => Some(error.to_string()),
        };
        self.writer.metrics.probes.count([if problem.is_none() { "mutated" } else { "failed" }]);
        problem.map_or(Ok(()), |problem| {
            Err(Code::WebhookUnreachable.because(format!("a replacement may not be sized: {problem}")))
        })
    }

    /// A dry run asks the API server itself whether a budget allows it, for a restart as for an eviction.
    async fn try_eviction(&self, namespace: &str, pod: &PodRef) -> Result<(), Reason> {
        let api = Api::<Pod>::namespaced(self.writer.client.clone(), namespace);
        match call("evict a Pod", api.evict(&pod.name, &eviction(pod, true))).await {
            Ok(_) => Ok(()),
            Err(error) if error.causes.iter().any(|cause| cause == "DisruptionBudget") => {
                Err(Code::DisruptionBudget.because("its PodDisruptionBudget allows no disruption now"))
            }
            Err(error) if error.is_race() => Err(Code::Replacing.because("it has just gone")),
            Err(error) => Err(Code::DisruptionRefused.because(error.to_string())),
        }
    }
}

fn refusal(reason: Reason) -> Refusal {
    (reason, later_by(Timestamp::now(), RETRY))
}
