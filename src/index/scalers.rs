//! Finds what sets a workload's replicas, and which requests it divides usage by.

use super::workload::IndexedWorkload;
use crate::formats::knative::{self, Scaling};
use crate::model::resources::Resource;
use crate::model::scaler::{Scaler, UtilizationMetric};
use crate::model::workload::{Workload, WorkloadKind};
use crate::settings::{Preserve, Settings};

impl<'a> IndexedWorkload<'a> {
    /// Lists the HPAs and ScaledObjects that name the workload itself.
    pub fn own_scalers(&self) -> Vec<&'a Scaler> {
        self.namespace.scalers_of(self.reference())
    }

    /// Lists its own scalers, the HPAs that Knative has made for its Revisions, and the scalers of its parent CR.
    pub fn scalers(&self) -> Vec<&'a Scaler> {
        let Self { namespace, object: Workload { identity, owner, .. }, .. } = *self;
        let intermediates = namespace.owners.intermediate_owners.keys_in_group(&identity.uid);
        let revisions = intermediates.filter(|name| name.kind == WorkloadKind::Deployment);
        let names = [identity].into_iter().chain(owner).map(|named| &named.reference).chain(revisions);
        names.flat_map(|name| namespace.scalers_of(name)).collect()
    }

    pub fn keda_hpa(&self) -> Option<&'a Scaler> {
        self.namespace.keda_hpa(self.reference())
    }

    /// Lists every utilization metric that scales the workload, unless the settings ignore HPAs.
    pub fn utilization_metrics(&self, settings: &Settings) -> Vec<(&'a Scaler, &'a UtilizationMetric)> {
        if settings.hpa.ignore {
            return Vec::new();
        }
        let scalers = self.scalers().into_iter();
        scalers.flat_map(|scaler| scaler.metrics.iter().map(move |metric| (scaler, metric))).collect()
    }

    /// Whether `hpa.shrink-at-min-replicas` is on, for scalers that set this workload's replicas and no other's.
    pub fn may_shrink(&self, settings: &Settings) -> bool {
        let hpa = settings.hpa;
        (hpa.shrinks && hpa.preserve == Preserve::No && !hpa.leave_alone)
            && *self.kind() != WorkloadKind::Service
            && self.scalers().iter().all(|scaler| scaler.workload == *self.reference())
    }

    pub fn is_above_min_replicas(&self) -> bool {
        self.own_scalers().iter().any(|scaler| self.replicas() > scaler.min_replicas)
    }

    pub fn knative_scaling(&self, settings: &Settings) -> Scaling {
        if *self.kind() == WorkloadKind::Service && !settings.hpa.ignore {
            self.cluster.knative.scaling(&self.object.autoscaling)
        } else {
            Scaling::Free
        }
    }

    /// Lists the autoscaling annotations that Knative would refuse.
    pub fn knative_problems(&self) -> Vec<String> {
        knative::problems(&self.object.autoscaling, &self.cluster.knative)
    }

    /// Names the scaler that would add or remove replicas if this request changed.
    pub fn scaled_by(&self, settings: &Settings, container: &str, resource: Resource) -> Option<String> {
        let by_knative = resource == Resource::Cpu && self.knative_scaling(settings) == Scaling::CpuUtilization;
        let mut metrics = self.utilization_metrics(settings).into_iter();
        let scaler = metrics.find(|(_, metric)| metric.counts(container, resource));
        scaler.map(|(scaler, _)| scaler.to_string()).or(by_knative.then(|| "Knative".into()))
    }
}
