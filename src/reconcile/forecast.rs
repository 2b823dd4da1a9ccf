//! What a workload's Pods will request once snug has done all that it may, and what keeps them above their need.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::causes::{self, Cause, Uncovered};
use super::desired::DesiredState;
use super::target;
use crate::api::forecast::{Forecast, HeldSaving};
use crate::api::target::Target;
use crate::index::IndexedWorkload;
use crate::model::constraints::Constraints;
use crate::model::pod::{Container, Pin, Pod};
use crate::model::quantity::Quantity;
use crate::model::resources::{Amounts, Resource, Sizes};
use crate::settings::{Resolved, Settings};
use crate::sizing::lasting_size;

pub struct Forecaster<'a> {
    pub workload: &'a IndexedWorkload<'a>,
    pub resolved: &'a Resolved<'a>,
    pub desired: &'a DesiredState,
    pub recommended: &'a Sizes,
    /// What one Pod requests now.
    pub requested: Amounts,
}

impl Forecaster<'_> {
    /// Returns `None` for a workload with no usable Recommendation.
    pub fn forecast(&self, now: Timestamp) -> Option<Forecast> {
        let Self { workload, resolved, desired, .. } = *self;
        if self.recommended.is_empty() {
            return None;
        }
        let invalid = || resolved.errors.first().map(|error| (Cause::InvalidSetting, error.message.clone()));
        if let Some(frozen) = causes::suspension(workload, &resolved.settings).or_else(invalid) {
            return Some(self.with_holds(self.requested, &desired.next_pod.pod, |_| frozen.clone()));
        }
        let target = target::eventual(workload, resolved, &desired.incidents.record.bump_ups, now).ok()?;
        // The room on nodes is left out, or each node that comes or goes could change every Sizing.
        let no_nodes = BTreeMap::new();
        let constraints = Constraints { nodes: &no_nodes, daemon_share: None, ..workload.constraints().ok()? };
        let mut pod = lasting_size(&workload.representative_pod(), &target, &constraints);
        let mut reverted = Vec::new();
        for floor in &desired.guarded.record.floors {
            let sized = pod.containers.iter_mut().find(|container| container.name == floor.container);
            if let Some((sized, next)) = sized.zip(desired.next_pod.pod.container(&floor.container))
                && floor.bars(&next.resources, &sized.resources)
            {
                sized.resources.copy(floor.resource, &next.resources);
                reverted.push(floor.resource);
            }
        }
        Some(self.with_holds(pod.footprint().requests, &pod, |resource| {
            if reverted.contains(&resource) {
                return (Cause::Reverted, "see snug explain; snug apply tries the size again".into());
            }
            self.cause(&pod, &target, resource)
        }))
    }

    fn with_holds(&self, requests: Amounts, pod: &Pod, cause: impl Fn(Resource) -> Uncovered) -> Forecast {
        let held = Resource::ALL.into_iter().filter_map(|resource| {
            let needs = pod.long_running().filter_map(|container| self.need(container, resource));
            let needed = needs.chain(pod.overhead[resource]).sum();
            let amount = requests[resource].min(self.requested[resource])? - needed;
            let is_recommended = self.recommended.values().any(|sizes| sizes.requests[resource].is_some());
            (is_recommended && amount > Quantity::ZERO).then(|| {
                let (cause, fix) = cause(resource);
                let amounts = Amounts::from_fn(|one| (one == resource).then(|| amount.round_up(resource.unit())));
                HeldSaving { amounts, cause: cause.to_string(), fix }
            })
        });
        Forecast { requests, held: held.collect() }
    }

    fn need(&self, container: &Container, resource: Resource) -> Option<Quantity> {
        let recommended = self.recommended.get(&container.name).and_then(|sizes| sizes.requests[resource]);
        recommended.or(container.resources.requests[resource])
    }

    /// Names what holds the container that is furthest above its need, or else what pins the Pod as a whole.
    fn cause(&self, pod: &Pod, target: &Target, resource: Resource) -> Uncovered {
        let excess = |container: &Container| {
            container.resources.or_zero(resource.request()) - self.need(container, resource).unwrap_or_default()
        };
        let largest = pod.long_running().max_by_key(|container| excess(container));
        match (largest.filter(|container| excess(container) > Quantity::ZERO), pod.pin(resource)) {
            (Some(container), None) => self.cause_in(pod, container, target, resource),
            (_, Some(Pin::PodLevel)) if target.lowers_pod_level => (
                Cause::PodLevelRequests,
                "snug lowers pod-level requests only where every container has a request, and never in a Guaranteed Pod".into(),
            ),
            (_, Some(pin)) => (Cause::from(pin), pin.remedy()),
            (None, None) => (Cause::Constraints, "see snug explain".into()),
        }
    }

    fn cause_in(&self, pod: &Pod, container: &Container, target: &Target, resource: Resource) -> Uncovered {
        let (settings, name): (&Settings, _) = (&self.resolved.settings, &container.name);
        if let Some(left_out) = causes::left_out(self.workload, settings, self.recommended, pod, container, resource) {
            return left_out;
        }
        let is_memory = resource == Resource::Memory;
        let (cause, fix) = if settings.container(name)[resource].requests.min > self.need(container, resource) {
            (Cause::Bounds, format!("lower snug.dev/containers.{resource}.requests.min"))
        } else if settings.max_percent_decrease == Some(0) {
            (Cause::Bounds, "raise snug.dev/apply.max-percent-decrease from 0".into())
        } else if target.floors.get(name).is_some_and(|floor| floor.has(resource)) {
            (Cause::BumpedUp, "wait for the temporary raise to end".into())
        } else if self.workload.scaled_by(settings, name, resource).is_some() {
            (Cause::ScaledByHPA, "raise the autoscaler's utilization target, or lower its minimum of replicas".into())
        } else if is_memory && container.heap().is_some() {
            (Cause::Heap, "have Prometheus scrape the JVM so that snug sizes its heap, or lower -Xmx".into())
        } else {
            (Cause::Constraints, "see snug explain".into())
        };
        (cause, fix)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use crate::fixtures::{Cluster, annotated, launched, recommendation, workload, yaml};
    use crate::model::resources::GIB;
    use crate::reconcile::fleet_summary::Footprint;

    fn hpa() -> Value {
        yaml(
            "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web}, spec: {scaleTargetRef: \
             {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 9, metrics: [{type: Resource, resource: \
             {name: cpu, target: {type: Utilization, averageUtilization: 50}}}]}}",
        )
    }

    #[test]
    fn a_saving_that_snug_would_not_make_is_held_with_what_would_free_it() {
        let plain = || workload("Deployment", "web", "app 2/- 4Gi/-");
        let with = |settings| annotated(plain(), settings);
        let least =
            yaml("{kind: LimitRange, metadata: {name: least}, spec: {limits: [{type: Container, min: {cpu: 1}}]}}");
        let cases = [
            (plain(), None, [1.5, 3.0], [0.0, 0.0], ""),
            (with("apply.max-percent-decrease: '10'"), None, [1.5, 3.0], [0.0, 0.0], ""),
            (with("apply.max-percent-decrease: '0'"), None, [0.0, 0.0], [1.5, 3.0], "max-percent-decrease"),
            (plain(), Some(hpa()), [0.0, 3.0], [1.5, 0.0], "hpa.shrink-at-min-replicas"),
            (with("update-resources: cpu"), None, [1.5, 0.0], [0.0, 3.0], "add memory to"),
            (with("containers.cpu.requests.min: '1'"), None, [1.0, 3.0], [0.5, 0.0], "cpu.requests.min"),
            (plain(), Some(least), [1.0, 3.0], [0.5, 0.0], "LimitRange"),
            (with("disable-proactive-update: 'true'"), None, [0.0, 0.0], [1.5, 3.0], "snug resume"),
            (with("schedule: often"), None, [0.0, 0.0], [1.5, 3.0], "often"),
            (launched(plain(), "command: [java, -Xmx4g]"), None, [1.5, 0.0], [0.0, 3.0], "-Xmx"),
            (workload("Deployment", "web", "init:setup 1/- -/-; app 2/- 4Gi/-"), None, [1.0, 3.0], [0.5, 0.0], "setup"),
        ];
        for (web, neighbour, available, held, fix) in cases {
            let objects =
                [annotated(web, "auto-deploy: 'false'"), recommendation("Deployment", "web", "app 500m/- 1Gi/-")];
            let status = Cluster::with(objects.into_iter().chain(neighbour)).status("web");
            let footprint = Footprint::from_status(&status);
            let [got_available, got_held] =
                [footprint.available(), footprint.held].map(|one| [one.cpu, one.memory / GIB]);
            let said = format!("{:?}", status.forecast);
            assert_eq!((got_available, got_held), (available, held), "{said}");
            assert!(said.contains(fix) && status.forecast.is_some() != fix.is_empty(), "{said}");
        }
    }
}
