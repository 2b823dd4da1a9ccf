//! Every setting: its key, its default and how its value is read.

use std::sync::{Arc, LazyLock};

use super::effective::{ContainerSettings, ResourceSettings, Settings};
use super::values::{self, Read, optional};
use crate::formats::{cron, duration};
use crate::model::quantity::Quantity;
use crate::model::reason::Code;
use crate::model::resources::Resource;

pub const PAUSE: &str = "disable-proactive-update";
pub const RESTORE: &str = "restore";
pub const GROUP_BY: &str = "group-by";

/// The reasons for which a resize can be impossible in a way that a new Pod cures.
pub const FALLBACK_REASONS: [Code; 12] = [
    Code::PodResizePending,
    Code::QoSChangeForbidden,
    Code::MemoryLimitsAddForbidden,
    Code::ResourceLimitsRemoveForbidden,
    Code::ResourceRequestsRemoveForbidden,
    Code::ResourceMemoryLimitCannotBeDecreased,
    Code::JVMHeapDrift,
    Code::RuntimeCeiling,
    Code::ResizeUnsupported,
    Code::PodNotResizable,
    Code::ResizeFailed,
    Code::RestartRequired,
];

pub struct Key {
    pub name: String,
    /// The default as a user would write it, or `None` for a key that defers to another.
    pub default: Option<&'static str>,
    pub per_container: bool,
    pub read: Box<Reader>,
}

type Reader = dyn Fn(&str) -> Read<Setter> + Send + Sync;

/// A value that has been parsed once, ready to be applied each time that settings are resolved.
#[derive(Clone)]
pub enum Setter {
    Workload(Arc<dyn Fn(&mut Settings) + Send + Sync>),
    Container(Arc<dyn Fn(&mut ContainerSettings) + Send + Sync>),
}

pub static KEYS: LazyLock<Vec<Key>> = LazyLock::new(|| {
    let step = |most| move |text: &str| optional(text, |text| values::percent(text, most));
    let validity = |text: &str| optional(text, |text| Ok(duration::parse(text)?));
    let timeout = |text: &str| values::positive(duration::parse(text)?);
    let length = |text: &str| Ok(duration::parse(text)?);
    let label_keys =
        |text: &str| optional(text, |text| text.split(',').map(values::label_key).collect::<Read<Vec<_>>>());
    let mut keys = vec![
        key("auto-deploy", "false", values::switch, |s, on| s.auto_deploy = on),
        key(PAUSE, "false", values::switch, |s, on| s.paused = on),
        key(RESTORE, "false", values::restore, |s, restore| s.restore = restore),
        key("update-resources", "cpu,memory", values::resources, |s, resources| s.resources = resources),
        key("hpa.ignore", "false", values::switch, |s, on| s.hpa.ignore = on),
        key("hpa.ignore-horizontally-scaled-resources", "false", values::switch, |s, on| s.hpa.leave_alone = on),
        key("hpa.preserve-horizontal-scale-point", "false", values::preserve, |s, how| s.hpa.preserve = how),
        key("hpa.shrink-at-min-replicas", "false", values::switch, |s, on| s.hpa.shrinks = on),
        key("disable-runtime-optimization", "false", values::switch, |s, off| s.sizes_heaps = !off),
        key("runtime-ceilings", "false", values::switch, |s, on| s.scales_ceilings = on),
        key("injected-containers", "false", values::switch, |s, on| s.sizes_injected = on),
        key("pod-level-requests", "false", values::switch, |s, on| s.lowers_pod_level = on),
        key(GROUP_BY, "none", label_keys, |s, keys| s.group_by = keys.unwrap_or_default()),
        key("node-class-label", "none", |text| optional(text, values::label_key), |s, key| s.node_class_label = key),
        key("cpu.whole-cores", "auto", auto_or_switch, |s, whole| s.whole_cores = whole),
        heap_key("min", |c, v| c.xmx.min = v),
        heap_key("max", |c, v| c.xmx.max = v),
        key("recommendation-policy", "none", values::policy_name, |s, name| s.recommendation_policy = name),
        key("learning-period", "P7D", values::learning_period, |s, period| s.learning_period = period),
        key("validity-period", "none", validity, |s, period| s.validity_period = period),
        key("schedule", "@daily", str::parse, |s, schedule| s.schedule = schedule),
        key("schedule.timezone", "UTC", |text| Ok(cron::zone(text)?), |s, zone| s.time_zone = zone),
        key("apply.max-percent-increase", "none", step(100_000), |s, most| s.max_percent_increase = most),
        key("apply.max-percent-decrease", "none", step(100), |s, most| s.max_percent_decrease = most),
        key("apply.method", "WebhookHybridRollout", values::method, |s, method| s.method = method),
        key("apply.resize-timeout", "5m", timeout, |s, timeout| s.resize_timeout = timeout),
        key("apply.allow-downtime", "false", values::switch, |s, on| s.allow_downtime = on),
        key("guard.soak", "5m", length, |s, length| s.guard.soak = length),
        key("guard.watch", "1h", length, |s, length| s.guard.watch = length),
        key("guard.release-hold", "24h", length, |s, length| s.guard.release_hold = length),
        key("apply.fallback", "recreate", values::one_of, |s, fallback| {
            (s.fallback, s.fallbacks) = (fallback, Vec::new())
        }),
    ];
    keys.extend(FALLBACK_REASONS.map(|code| {
        let key = key(format!("apply.fallback.{code}"), "", values::one_of, move |s, fallback| {
            s.fallbacks.push((code, fallback))
        });
        Key { default: None, ..key }
    }));
    keys.extend(Resource::ALL.into_iter().flat_map(keys_of));
    keys.extend(boost_keys());
    keys.extend(Resource::ALL.into_iter().flat_map(bump_up_keys));
    keys
});

fn keys_of(r: Resource) -> [Key; 12] {
    let utilization = |text: &str| values::percent(text, 100_000);
    let percent = |text: &str| values::percent(text, 100_000).map(|percent| Quantity::units(percent.into()));
    let unit = move |text: &str| values::amount(r, text);
    let drift = move |text: &str| values::drift(r, text);
    let bound = move |text: &str| values::bound(r, text);
    [
        key(format!("{r}.optimization-goal"), "Balanced", values::one_of, move |s, v| s.goals[r] = v),
        key(format!("auto-deploy.thresholds.{r}.percent"), "0", percent, move |s, v| s.thresholds[r].percent = v),
        key(format!("auto-deploy.thresholds.{r}.unit"), "0", unit, move |s, v| s.thresholds[r].unit = v),
        key(format!("apply.drift-threshold.{r}"), "0", drift, move |s, v| s.drift[r] = v),
        key(format!("hpa.{r}.target-utilization.min"), "50", utilization, move |s, v| s.hpa.utilization[r].min = v),
        key(format!("hpa.{r}.target-utilization.max"), "90", utilization, move |s, v| s.hpa.utilization[r].max = v),
        container_key(r, "optimization-policy", "RequestsRaiseLimitsIfNeeded", values::optimization, |c, v| {
            c.optimization = v
        }),
        container_key(r, "limits.limit-request-ratio", "2", values::ratio, |c, v| c.ratio = Some(v)),
        container_key(r, "requests.min", "none", bound, |c, v| c.requests.min = v),
        container_key(r, "requests.max", "none", bound, |c, v| c.requests.max = v),
        container_key(r, "limits.min", "none", bound, |c, v| c.limits.min = v),
        container_key(r, "limits.max", "none", bound, |c, v| c.limits.max = v),
    ]
}

fn heap_key(bound: &str, set: fn(&mut ResourceSettings, Option<Quantity>)) -> Key {
    let key = container_key(Resource::Memory, bound, "none", values::heap_bound, set);
    Key { name: format!("containers.java.max-heap.{bound}"), ..key }
}

fn boost_keys() -> [Key; 11] {
    let length = |text: &str| Ok(duration::parse(text)?);
    let longest = |text: &str| values::positive(duration::parse(text)?);
    let multiplier = |r: Resource| {
        let read = |text: &str| optional(text, values::factor);
        key(format!("startup-boost.{r}.multiplier"), "none", read, move |s, v| s.boost.multipliers[r] = v)
    };
    [
        key("startup-boost.enabled", "false", values::switch, |s, v| s.boost.enabled = v),
        key("startup-boost.update-resources", "cpu,memory", values::resources, |s, v| s.boost.resources = v),
        key("startup-boost.min-boost-duration", "0s", length, |s, v| s.boost.min_boost = v),
        key("startup-boost.min-ready-duration", "0s", length, |s, v| s.boost.min_ready = v),
        key("startup-boost.max-boost-duration", "15m", longest, |s, v| s.boost.max_boost = v),
        key("startup-boost.recommendation-policy", "none", values::policy_name, |s, v| s.boost.policy = v),
        multiplier(Resource::Cpu),
        multiplier(Resource::Memory),
        key("startup-boost.limits-only", "false", values::switch, |s, v| s.boost.limits_only = v),
        key("startup-boost.on-restart", "false", values::switch, |s, v| s.boost.on_restart = v),
        key(
            "startup-boost.max-restart-boosts",
            "3",
            |text| values::count(text, 100),
            |s, v| s.boost.max_restart_boosts = v,
        ),
    ]
}

pub fn bump_up_key(resource: Resource, name: &str) -> String {
    let event = if resource == Resource::Cpu { "cpu-pressure" } else { "oom" };
    format!("reliability.{event}.{resource}-bump-up.{name}")
}

fn bump_up_keys(r: Resource) -> [Key; 7] {
    let name = |name| bump_up_key(r, name);
    let period = |text: &str| values::positive(duration::parse(text)?);
    let most = move |text: &str| values::bound(r, text)?.ok_or("write an amount above zero".into());
    let default_most = if r == Resource::Cpu { "500m" } else { "2Gi" };
    [
        key(name("enabled"), "unset", unset_or_switch, move |s, v| s.bump_ups[r].enabled = v),
        key(name("period"), "P4D", period, move |s, v| s.bump_ups[r].period = Some(v)),
        key(name("percent"), "0", |text| values::percent(text, 1000), move |s, v| s.bump_ups[r].percent = Some(v)),
        key(name("min"), "0", move |text| values::amount(r, text), move |s, v| s.bump_ups[r].min = Some(v)),
        key(name("max"), default_most, most, move |s, v| s.bump_ups[r].max = Some(v)),
        key(name("apply-immediately"), "Never", values::one_of, move |s, v| s.bump_ups[r].immediately = Some(v)),
        key(name("ceiling"), "4x", move |text| values::ceiling(r, text), move |s, v| s.bump_ups[r].ceiling = Some(v)),
    ]
}

fn unset_or_switch(text: &str) -> Read<Option<bool>> {
    if text.eq_ignore_ascii_case("unset") { Ok(None) } else { values::switch(text).map(Some) }
}

fn auto_or_switch(text: &str) -> Read<Option<bool>> {
    if text.eq_ignore_ascii_case("auto") {
        return Ok(None);
    }
    values::switch(text).map(Some).map_err(|_| "write auto, true or false".into())
}

/// Finds the key that a name stands for. The name may be an older spelling.
pub fn find(name: &str) -> Option<&'static Key> {
    let name = match name {
        "reliability.oom.apply-memory-bump-up-immediately" => "reliability.oom.memory-bump-up.apply-immediately",
        name => name,
    };
    KEYS.iter().find(|key| key.name == name)
}

fn key<T: Clone + Send + Sync + 'static>(
    name: impl Into<String>,
    default: &'static str,
    read: impl Fn(&str) -> Read<T> + Send + Sync + 'static,
    set: impl Fn(&mut Settings, T) + Copy + Send + Sync + 'static,
) -> Key {
    let setter = move |value: T| Setter::Workload(Arc::new(move |settings| set(settings, value.clone())));
    Key {
        name: name.into(),
        default: Some(default),
        per_container: false,
        read: Box::new(move |text| read(text).map(setter)),
    }
}

fn container_key<T: Copy + Send + Sync + 'static>(
    resource: Resource,
    name: &str,
    default: &'static str,
    read: impl Fn(&str) -> Read<T> + Send + Sync + 'static,
    set: fn(&mut ResourceSettings, T),
) -> Key {
    let setter = move |value: T| Setter::Container(Arc::new(move |settings| set(&mut settings[resource], value)));
    let name = format!("containers.{resource}.{name}");
    Key { name, default: Some(default), per_container: true, read: Box::new(move |text| read(text).map(setter)) }
}

/// Whether another right-sizer defines the key, and snug does not act on it.
pub fn is_unsupported(name: &str) -> bool {
    const FAMILIES: [&str; 3] = ["containers.java.max-heap.patch-", "pod-scheduling.", "pod-template."];
    name.ends_with(".patch-path") || FAMILIES.iter().any(|family| name.starts_with(family))
}
