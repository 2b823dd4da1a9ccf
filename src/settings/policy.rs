//! An AutoscalingPolicy, checked and compiled: whom it selects, its windows, and its fields as settings.

use std::cmp::Reverse;
use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use serde::de::IgnoredAny;

use super::effective::{Optimization, Settings};
use super::keys::{FALLBACK_REASONS, Setter, find};
use super::layer::{ItemScope, Layer};
use super::selection::Selection;
use super::values::{self, Read, excerpt};
use super::windows::{WindowRule, Windows};
use crate::api::policy::{AutoscalingPolicySpec, GuardSettings, LimitChoice, Mode, OnRemoval, PolicyStatus, Scalar};
use crate::formats::kubernetes::{Object, parse};
use crate::formats::promql::check_placeholders;
use crate::model::limit_policy::{LimitKind, Ratio};
use crate::model::reason::{Code, Reason};
use crate::model::resources::Resource;
use crate::model::workload::{WorkloadKind, WorkloadRef};

#[derive(Debug, Default)]
pub struct Policy {
    pub name: String,
    pub resource_version: String,
    pub generation: i64,
    pub uid: String,
    pub status: PolicyStatus,
    pub windows: Windows,
    pub layer: Layer,
    pub on_removal: OnRemoval,
    /// The resources for which it chooses no limit policy.
    pub default_limits: Vec<Resource>,
    /// The PromQL query whose results mean harm. No annotation can set it, because it runs with snug's access to
    /// Prometheus.
    pub condition: Option<String>,
    /// The RecommendationPolicies that this policy names.
    pub recommendation_policies: Vec<String>,
    /// What is wrong with the policy. A policy with problems still wins its workloads, and holds them as they are.
    pub problems: Vec<String>,
    priority: i32,
    created: Option<Timestamp>,
    targets: Vec<Selection>,
}

impl Policy {
    pub fn read(json: &str) -> Result<Self, String> {
        let metadata = parse::<Object<'_>>(json)?.metadata;
        let status = parse::<Object<'_, IgnoredAny, PolicyStatus>>(json).ok().and_then(|object| object.status);
        let mut policy = Self {
            name: (&metadata.name).into(),
            resource_version: (&metadata.resource_version).into(),
            generation: metadata.generation,
            uid: (&metadata.uid).into(),
            created: metadata.creation_timestamp,
            status: status.unwrap_or_default(),
            ..Self::default()
        };
        match parse::<Object<'_, AutoscalingPolicySpec>>(json) {
            Ok(object) => policy.compile(object.spec.unwrap_or_default()),
            Err(problem) => policy.problems.push(problem),
        }
        policy.problems.extend(policy.layer.problems());
        let errors = policy.problems.iter().map(|problem| format!("AutoscalingPolicy {}: {problem}", policy.name));
        policy.layer.errors = errors.map(|problem| Code::InvalidSetting.because(problem)).collect();
        policy.layer.entries.retain(|entry| entry.items.is_ok());
        Ok(policy)
    }

    /// Orders policies so that the least wins a workload. A policy that is still in a file is newer than any in a
    /// cluster.
    pub fn rank(&self) -> impl Ord + use<> {
        (Reverse(self.priority), self.created.unwrap_or(Timestamp::MAX), self.name.clone())
    }

    pub fn selects<'a>(
        &self,
        namespace: &str,
        workload: &WorkloadRef,
        label: &dyn Fn(&str) -> Option<&'a str>,
    ) -> bool {
        self.targets.iter().any(|target| target.matches(namespace, workload, label))
    }

    pub fn kinds(&self) -> impl Iterator<Item = &WorkloadKind> {
        self.targets.iter().map(|target| &target.kind)
    }

    /// Returns the settings that the policy's mode implies now, or why nothing automatic may start.
    pub fn window(&self, now: Timestamp) -> Result<&'static Layer, Reason> {
        static OPEN: LazyLock<[(Mode, Layer); 3]> = LazyLock::new(|| {
            [Mode::OnCreate, Mode::Recreate, Mode::InPlace].map(|mode| {
                (mode, Layer::read([("snug.dev/auto-deploy", "true"), ("snug.dev/apply.method", &mode.to_string())]))
            })
        });
        let mode = self.windows.mode(now);
        OPEN.iter().find(|(open, _)| *open == mode).map(|(_, layer)| layer).ok_or_else(|| {
            let until = self.windows.next_opening(now).map(|time| format!(" until {time}")).unwrap_or_default();
            Code::WindowClosed
                .because(format!("changes wait, because AutoscalingPolicy {} is in mode off{until}", self.name))
        })
    }

    /// Returns why decreases wait now, though increases go ahead.
    pub fn increases_only(&self, now: Timestamp) -> Option<Reason> {
        let message = || format!("AutoscalingPolicy {} allows only increases at this time", self.name);
        self.windows.holds_decreases(now).then(|| Code::IncreasesOnly.because(message()))
    }

    fn compile(&mut self, spec: AutoscalingPolicySpec) {
        match spec.priority.as_ref().map(|Scalar(text)| text.trim().parse().map_err(|_| excerpt(text))) {
            Some(Err(text)) => self.problems.push(format!("spec.priority is {text:?}; write a whole number")),
            priority => self.priority = priority.and_then(Result::ok).unwrap_or(0),
        }
        self.targets = self.read_each("targetRefs", &spec.target_refs, Selection::read);
        self.windows = Windows(self.read_each("updateSchedule", &spec.update_schedule, WindowRule::read));
        self.on_removal = spec.on_policy_removal.unwrap_or_default();

        if let Some(mode) = self.windows.usual_mode() {
            self.layer.set("apply.method", "spec.updateSchedule", &mode.to_string());
        }
        if let Some(Scalar(names)) = spec.update_resources.as_deref().map(listed) {
            self.layer.set("update-resources", "spec.updateResources", &names);
        }
        for resource in Resource::ALL {
            let drift =
                spec.drift_thresholds.as_ref().and_then(|all| all[resource].as_ref()).map_or("10%", |text| &text.0);
            self.layer.set(
                &format!("apply.drift-threshold.{resource}"),
                &format!("spec.driftThresholds.{resource}"),
                drift,
            );
            let choice = spec.limit_policies.as_ref().and_then(|all| all[resource].clone()).unwrap_or_default();
            match limit_policy(&choice) {
                Ok(policy) => {
                    self.default_limits.extend((policy.0 == Optimization::KeepByDefault).then_some(resource));
                    set_limit_policy(&mut self.layer, resource, policy);
                }
                Err(problem) => self.problems.push(format!("spec.limitPolicies.{resource}{problem}")),
            }
        }
        self.compile_fallbacks(&spec);
        self.compile_boost(&spec);
        self.compile_guard(spec.guard.clone().unwrap_or_default());

        if let Some(name) = spec.recommendation_policy_name.filter(|name| !name.is_empty()) {
            self.layer.set("recommendation-policy", "spec.recommendationPolicyName", &name);
            self.recommendation_policies.push(name);
        }
        if let Some(Scalar(disabled)) = spec.disable_runtime_optimization {
            self.layer.set("disable-runtime-optimization", "spec.disableRuntimeOptimization", &disabled);
        }
    }

    fn compile_fallbacks(&mut self, spec: &AutoscalingPolicySpec) {
        let Some(fallbacks) = &spec.in_place_fallback else { return };
        if let Some(fallback) = fallbacks.default_policy {
            self.layer.set("apply.fallback", "spec.inPlaceFallback.defaultPolicy", &fallback.to_string());
        }
        for (reason, fallback) in fallbacks.reason_policies.iter().flatten() {
            let place = format!("spec.inPlaceFallback.reasonPolicies.{}", excerpt(reason));
            if Code::is_among(reason, &FALLBACK_REASONS) {
                self.layer.set(&format!("apply.fallback.{reason}"), &place, &fallback.to_string());
            } else {
                let reasons = FALLBACK_REASONS.map(<&str>::from).join(", ");
                self.problems.push(format!("{place} is no fallback reason; write one of {reasons}"));
            }
        }
    }

    fn compile_boost(&mut self, spec: &AutoscalingPolicySpec) {
        let Some(boost) = spec.resource_startup_boost.clone() else { return };
        let multipliers = boost.resource_multipliers.unwrap_or_default();
        let policy = boost.recommendation_policy_name.filter(|name| !name.is_empty());
        if policy.is_some() && policy == spec.recommendation_policy_name {
            self.problems.push(
                "spec.resourceStartupBoost.recommendationPolicyName is the same as \
                     spec.recommendationPolicyName; name another"
                    .into(),
            );
        }
        self.recommendation_policies.extend(policy.clone());
        let is_enabled = boost.enabled.as_ref().is_some_and(|text| values::switch(&text.0) == Ok(true));
        if let Some((own, all)) = boost.update_resources.as_ref().zip(spec.update_resources.as_ref())
            && is_enabled
            && !own.iter().any(|resource| all.contains(resource))
        {
            self.problems.push(
                "spec.resourceStartupBoost.updateResources has none of spec.updateResources; add one to both".into(),
            );
        }
        let fields = [
            ("enabled", "enabled", boost.enabled),
            ("update-resources", "updateResources", boost.update_resources.as_deref().map(listed)),
            ("min-boost-duration", "minBoostDuration", boost.min_boost_duration),
            ("min-ready-duration", "minReadyDuration", boost.min_ready_duration),
            ("max-boost-duration", "maxBoostDuration", boost.max_boost_duration),
            ("recommendation-policy", "recommendationPolicyName", policy.map(Scalar)),
            ("cpu.multiplier", "resourceMultipliers.cpu", multipliers.cpu),
            ("memory.multiplier", "resourceMultipliers.memory", multipliers.memory),
            ("limits-only", "limitsOnly", boost.limits_only),
            ("on-restart", "onRestart", boost.on_restart),
            ("max-restart-boosts", "maxRestartBoosts", boost.max_restart_boosts),
        ];
        for (key, field, value) in fields {
            if let Some(Scalar(value)) = value.filter(|value| !value.0.is_empty()) {
                self.layer.set(&format!("startup-boost.{key}"), &format!("spec.resourceStartupBoost.{field}"), &value);
            }
        }
    }

    fn compile_guard(&mut self, GuardSettings { soak, watch, release_hold, condition }: GuardSettings) {
        for (key, field, value) in
            [("soak", "soak", soak), ("watch", "watch", watch), ("release-hold", "releaseHold", release_hold)]
        {
            if let Some(Scalar(value)) = value.filter(|value| !value.0.is_empty()) {
                self.layer.set(&format!("guard.{key}"), &format!("spec.guard.{field}"), &value);
            }
        }
        self.condition = condition.filter(|query| !query.trim().is_empty());
        let problem = self.condition.as_deref().and_then(|query| check_placeholders(query).err());
        self.problems.extend(problem.map(|problem| format!("spec.guard.condition {problem}")));
    }

    /// Returns the items of a list that are valid, and records a problem for each of the rest.
    fn read_each<T, U>(&mut self, field: &str, items: &Option<Vec<T>>, read: fn(&T) -> Read<U>) -> Vec<U> {
        let read = items.iter().flatten().enumerate().filter_map(|(index, item)| {
            read(item).map_err(|problem| self.problems.push(format!("spec.{field}[{index}]{problem}"))).ok()
        });
        read.collect()
    }
}

fn listed(resources: &[Resource]) -> Scalar {
    Scalar(resources.iter().map(|resource| resource.name()).collect::<Vec<_>>().join(","))
}

/// Sets a limit policy. It says nothing of what is sized, so it leaves a weaker level's `DoNotOptimize` standing.
fn set_limit_policy(layer: &mut Layer, resource: Resource, (optimization, ratio): (Optimization, Option<Ratio>)) {
    let setter = Setter::Container(Arc::new(move |container| {
        if container[resource].optimization != Optimization::DoNotOptimize {
            (container[resource].optimization, container[resource].ratio) = (optimization, ratio);
        }
    }));
    let kind = if let Optimization::Chosen(kind) = optimization { kind } else { LimitKind::RequestsOnly };
    let shown =
        [("optimization-policy", Some(kind.to_string())), ("limits.limit-request-ratio", ratio.map(String::from))];
    for (name, value) in shown {
        let key = find(&format!("containers.{resource}.{name}"));
        if let (Some(key), Some(value)) = (key, value) {
            layer.put(key, "spec.limitPolicies", &value, Ok(vec![(ItemScope::All, setter.clone())]));
        }
    }
}

/// Keeps a resource's limit as a policy does that says nothing of it, which no annotation can spell.
pub fn keep_limit_by_default(layer: &mut Layer, resource: Resource) {
    set_limit_policy(layer, resource, (Optimization::KeepByDefault, None));
}

fn limit_policy(choice: &LimitChoice) -> Read<(Optimization, Option<Ratio>)> {
    let fields = [
        ("keepLimit", &choice.keep_limit, LimitKind::RequestsOnly),
        ("removeLimit", &choice.remove_limit, LimitKind::RemoveLimits),
        ("keepRatio", &choice.keep_ratio, LimitKind::KeepRatio),
        ("multiplier", &choice.multiplier, LimitKind::RequestsAndLimits),
        ("autoHeadroom", &choice.auto_headroom, LimitKind::RequestsRaiseLimitsIfNeeded),
    ];
    let mut chosen = Vec::new();
    for (field, text, kind) in fields {
        let Some(Scalar(text)) = text else { continue };
        let wrong = |fix: &str| format!(".{field} is {:?}; {fix}", excerpt(text));
        if matches!(kind, LimitKind::RequestsAndLimits | LimitKind::RequestsRaiseLimitsIfNeeded) {
            chosen.push((Optimization::Chosen(kind), Some(values::factor(text.trim()).map_err(|fix| wrong(&fix))?)));
        } else if values::switch(text).map_err(|fix| wrong(&fix))? {
            chosen.push((Optimization::Chosen(kind), None));
        }
    }
    match chosen[..] {
        [] => Ok((Optimization::KeepByDefault, None)),
        [only] => Ok(only),
        _ => Err(" has several policies; choose one of keepLimit, removeLimit, keepRatio, multiplier and autoHeadroom"
            .into()),
    }
}

/// Whether changes go ahead at any time, with no one asking.
pub fn is_unattended(settings: &Settings, policy: Option<&Policy>) -> bool {
    settings.auto_deploy && policy.is_none_or(|policy| policy.windows.is_constant())
}
