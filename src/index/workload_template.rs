//! What a workload's Pods would be without snug.

use std::borrow::Cow;

use super::originals;
use super::workload::IndexedWorkload;
use crate::model::limit_range::{LimitRange, with_defaults};
use crate::model::placement::Placement;
use crate::model::pod::{Pod, Role};
use crate::model::workload::{Workload, WorkloadKind};
use crate::settings::Settings;

impl<'a> IndexedWorkload<'a> {
    /// The workload that holds this one's template: itself, or the target of a Rollout's `workloadRef`.
    fn template_source(&self) -> &'a Workload {
        let template_source = self.object.template_from.as_ref().and_then(|name| self.namespace.owners.named(name));
        template_source.map_or(self.object, |entry| &entry.workload)
    }

    /// The template as it is written. Where a controller's object has none, its newest Pod's originals stand in. A
    /// group has its last run's, or the sizes that its Sizing has kept of that.
    pub fn template(&self) -> Cow<'a, Pod> {
        let written = &self.template_source().template;
        if *self.kind() == WorkloadKind::Group && (written.containers.is_empty() || !self.sees_pods()) {
            let kept = self.status().map(|status| Pod::default().with_containers(&status.baseline));
            return Cow::Owned(kept.unwrap_or_default());
        }
        let newest = written.containers.is_empty().then(|| self.pods().into_iter().max_by_key(|own| own.pod.created));
        newest.flatten().map_or(Cow::Borrowed(written), |own| Cow::Owned(originals::as_created(own.pod, self.object)))
    }

    /// The template as its owner wrote it, and as Kubernetes would default it.
    pub fn baseline(&self) -> Pod {
        let template_source = self.template_source();
        let unpatched =
            if template_source.record.is_some() { originals::of_template(template_source) } else { self.template() };
        self.defaulted(&unpatched)
    }

    /// The baseline, with any sidecars that are injected into the workload's Pods.
    pub fn representative_pod(&self) -> Pod {
        let mut pod = self.baseline();
        if *self.kind() == WorkloadKind::Group {
            return pod;
        }
        if let Some(example) = self.current_originals().next() {
            let mut injected = example.containers;
            injected.retain(|container| pod.container(&container.name).is_none());
            pod.containers.extend(injected);
            pod.containers.sort_by_key(|container| container.role == Role::Regular);
            pod.overhead = example.overhead;
            pod.scope = example.scope;
            // A RuntimeClass or the namespace can add to a Pod's node selector and tolerations.
            let Placement { node_selector, tolerations, .. } = Placement::clone(&example.placement);
            pod.placement = Placement { node_selector, tolerations, ..Placement::clone(&pod.placement) }.into();
        } else if let Some(status) = self.status() {
            pod = pod.with_containers(&status.injected);
        }
        pod
    }

    /// The Pod whose containers are measured and recommended for.
    pub fn measured_pod(&self, settings: &Settings) -> Pod {
        if settings.sizes_injected { self.representative_pod() } else { self.baseline() }
    }

    /// Whether a webhook adds this container to the workload's Pods.
    pub fn is_injected(&self, container: &str) -> bool {
        *self.kind() != WorkloadKind::Group && self.template().container(container).is_none()
    }

    /// What each Pod of the current revision arrived with.
    pub fn current_originals(&self) -> impl Iterator<Item = Pod> {
        self.measured_pods()
            .into_iter()
            .filter(|own| !own.outgoing)
            .map(|own| originals::as_created(own.pod, self.object))
    }

    pub fn defaulted(&self, template: &Pod) -> Pod {
        let ranges: Vec<&LimitRange> = self.namespace.limit_ranges.values().flatten().collect();
        with_defaults(template, &ranges)
    }
}
