//! Finds the layers of settings that apply to a workload, and stacks them.

use std::sync::LazyLock;

use jiff::Timestamp;

use super::runtime;
use super::workload::IndexedWorkload;
use crate::model::resources::Resource;
use crate::model::workload::WorkloadKind;
use crate::settings::policy::{Policy, is_unattended};
use crate::settings::recommendation_policy::ADAPTIVE;
use crate::settings::schedule::Schedule;
use crate::settings::{Layer, Layers, Method, Resolved, Settings, Source};

impl<'a> IndexedWorkload<'a> {
    /// The workload's settings at this moment, since a policy's windows change them.
    pub fn resolve(&self, now: Timestamp) -> Resolved<'a> {
        let policy = self.policy();
        let mut levels = Vec::new();
        let mut closed = None;
        if let Some(policy) = policy {
            levels.push((Source::Policy(&policy.name), &policy.layer));
            match policy.window(now) {
                Ok(layer) => levels.push((Source::Policy(&policy.name), layer)),
                Err(reason) => closed = Some(reason),
            }
        }
        static HOURLY: LazyLock<Layer> = LazyLock::new(|| Layer::read([("snug.dev/schedule", "@hourly")]));
        let mut layers = self.layers(&levels);
        let mut settings = layers.settings();
        if self.follows_load(&settings, policy) {
            layers.levels.insert(0, (Source::BuiltIn, &HOURLY));
            settings = layers.settings();
        }
        let recheck = policy.and_then(|policy| policy.windows.next_edge(now));
        let increases_only = policy.and_then(|policy| policy.increases_only(now));
        Resolved { errors: layers.errors(&settings), settings, layers, policy, closed, increases_only, recheck }
    }

    /// Lists the layers from weakest to strongest, with a policy's in their place.
    pub fn layers(&self, policy: &[(Source<'a>, &'a Layer)]) -> Layers<'a> {
        let config = &self.cluster.config;
        static OF_GROUPS: LazyLock<Layer> =
            LazyLock::new(|| Layer::read([("snug.dev/reliability.oom.memory-bump-up.enabled", "true")]));
        let mut levels = Vec::with_capacity(6);
        levels.extend((*self.kind() == WorkloadKind::Group).then(|| (Source::BuiltIn, &*OF_GROUPS)));
        levels.push((Source::ClusterDefaults, &config.defaults));
        levels.extend(config.layer_for_new(self.object.created).map(|layer| (Source::ClusterDefaults, layer)));
        levels.extend(policy);
        levels.extend(self.namespace.layer.as_ref().map(|layer| (Source::Namespace, layer)));
        levels.extend(self.parent_cr().map(|parent_cr| (Source::Owner, parent_cr.layer)));
        levels.push((Source::Workload, self.layer));
        Layers { kind: self.kind().clone(), levels }
    }

    /// Finds the strongest AutoscalingPolicy that selects the workload or its parent CR. A mistake in a policy's
    /// targets must not look like its removal, so an invalid policy keeps the workloads that it had.
    pub fn policy(&self) -> Option<&'a Policy> {
        let had = self.status().and_then(|status| status.policy.as_ref()).map(|policy| &policy.name);
        self.cluster.policies.iter().find(|policy| {
            [self.whole()].into_iter().chain(self.parent_cr()).any(|workload| workload.is_selected_by(policy))
                || (!policy.problems.is_empty() && had == Some(&policy.name))
        })
    }

    fn is_selected_by(&self, policy: &Policy) -> bool {
        policy.selects(&self.namespace.name, self.reference(), &|key| runtime::label(self, key))
    }

    pub fn has_own_settings(&self) -> bool {
        *self.layer != Layer::EMPTY
    }

    /// An object of a custom kind is a workload only once something names it, and so is a Job that has a group.
    pub fn is_named(&self) -> bool {
        if self.namespace.is_grouped_job(self.object) {
            return false;
        }
        !self.kind().is_custom()
            || self.status().is_some()
            || !self.recommendations().is_empty()
            || self.policy().is_some()
    }

    /// Whether the schedule defaults to hourly, which it does where changes are automatic and cost no restart.
    fn follows_load(&self, settings: &Settings, policy: Option<&Policy>) -> bool {
        is_unattended(settings, policy) && self.is_adaptive(settings) && self.resizes_without_restart(settings)
    }

    /// Whether CPU requests rise as soon as the load does, at this moment.
    pub fn raises_at_once(&self, resolved @ Resolved { settings, .. }: &Resolved<'_>) -> bool {
        resolved.manual().is_none()
            && !matches!(settings.schedule, Schedule::Never)
            && self.is_adaptive(settings)
            && self.resizes_without_restart(settings)
    }

    /// Whether the workload follows the adaptive strategy, or will once it has learned.
    pub fn is_adaptive(&self, settings: &Settings) -> bool {
        let name = settings.recommendation_policy.as_deref().unwrap_or(ADAPTIVE);
        self.recommendations().iter().all(|recommendation| recommendation.is_own)
            && self.recommendation_policy(name).is_ok_and(|policy| policy.method.is_adaptive())
    }

    /// Whether a change of size restarts nothing. A workload under an HPA follows the load already, and counts only if it
    /// may shrink.
    pub fn resizes_without_restart(&self, settings: &Settings) -> bool {
        let method = self.method(settings.method);
        let support = self.resize_support();
        // Any method but the hybrid one would replace Pods for these obstacles.
        let has_obstacles = support.only_raises_memory_limits()
            || self.recommendations().iter().any(|recommendation| !recommendation.heaps.is_empty());
        let template = self.template();
        let mut containers = template.long_running();
        method.resizes()
            && (support.can_resize() && !template.windows && template.pod_level.is_empty())
            && (method == Method::Hybrid || !has_obstacles)
            && !self.kind().is_batch()
            && containers.all(|container| {
                container.restarts_on.iter().all(|&resource| method == Method::Hybrid && resource == Resource::Memory)
                    && (self.scaled_by(settings, &container.name, Resource::Cpu).is_none() || self.may_shrink(settings))
            })
    }
}
