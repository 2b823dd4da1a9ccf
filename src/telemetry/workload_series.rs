//! The series that name a workload. The leader replaces them all at once, so that no scrape sees half of them.

use std::fmt;
use std::sync::Arc;

use arc_swap::ArcSwap;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;
use strum::{EnumMessage, VariantArray};

#[derive(Clone, Copy, Debug, PartialEq, EnumMessage, VariantArray, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum WorkloadMetric {
    /// One container's CPU request
    ContainerCpuRequestCores,
    /// One container's memory request
    ContainerMemoryRequestBytes,
    /// When a container was last OOM-killed
    ContainerLastOomKillTimestampSeconds,
    /// 1 while a container's bump-up can go no higher
    ContainerBumpUpAtCeiling,
    /// CPU savings over all replicas
    WorkloadCpuSavingsCores,
    /// Memory savings over all replicas
    WorkloadMemorySavingsBytes,
    /// The replicas that take room on a node
    WorkloadReplicas,
    /// 1 for the state that a workload is in
    WorkloadState,
    /// 1 for each way in which a workload needs a person
    WorkloadTrouble,
    /// When snug last took back a change of a workload
    WorkloadLastRevertTimestampSeconds,
    /// 1 for each kind of write that snug has given up on
    WorkloadWriteGivenUp,
}

#[derive(Debug)]
pub struct Sample {
    pub metric: WorkloadMetric,
    /// The values are names of Kubernetes objects, or constants, and so need no escapes.
    pub labels: Vec<(&'static str, Arc<str>)>,
    pub value: f64,
}

#[derive(Clone, Debug, Default)]
pub struct WorkloadSeries(Arc<ArcSwap<Vec<Sample>>>);

impl WorkloadSeries {
    pub fn replace(&self, samples: Vec<Sample>) {
        self.0.store(samples.into());
    }
}

impl Collector for WorkloadSeries {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let all = self.0.load();
        for metric in WorkloadMetric::VARIANTS.iter().filter(|&&metric| all.iter().any(|one| one.metric == metric)) {
            let help = metric.get_documentation().unwrap_or_default();
            let mut family = encoder.encode_descriptor(metric.into(), help, None, MetricType::Gauge)?;
            for Sample { labels, value, .. } in all.iter().filter(|sample| sample.metric == *metric) {
                let labels: Vec<(&str, &str)> = labels.iter().map(|(name, value)| (*name, &**value)).collect();
                family.encode_family(&labels)?.encode_gauge(value)?;
            }
        }
        Ok(())
    }
}
