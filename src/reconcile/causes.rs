//! What keeps snug from sizing a request, or from lowering it all the way, and what would remove that.

use crate::model::reason::Code;
use serde::Serialize;

use super::autoscalers;
use crate::index::{IndexedWorkload, permission};
use crate::model::pod::{Container, Pin, Pod, Qos};
use crate::model::resources::{Resource, Sizes};
use crate::settings::Settings;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
pub enum Cause {
    #[strum(to_string = "Pods with no lasting owner")]
    NoLastingOwner,
    #[strum(to_string = "Pods whose owner snug does not know")]
    UnknownOwner,
    #[strum(to_string = "workloads that are paused, or left to a VPA")]
    Suspended,
    #[strum(to_string = "resources that a setting leaves out")]
    NotOptimized,
    #[strum(to_string = "resources that an autoscaler scales on")]
    ScaledByHPA,
    #[strum(to_string = "injected sidecars")]
    InjectedContainers,
    #[strum(to_string = "memory that a Go or Node.js ceiling holds")]
    RuntimeCeilings,
    #[strum(to_string = "init containers that ask more than the rest")]
    InitContainers,
    #[strum(to_string = "pod-level requests")]
    PodLevelRequests,
    #[strum(to_string = "the overhead of a RuntimeClass")]
    Overhead,
    #[strum(to_string = "requests that a setting bounds")]
    Bounds,
    #[strum(to_string = "memory that a JVM's heap holds")]
    Heap,
    #[strum(to_string = "decreases that did harm and were reverted")]
    Reverted,
    #[strum(to_string = "temporary raises after OOM kills or CPU pressure")]
    BumpedUp,
    #[strum(to_string = "workloads with an invalid setting")]
    InvalidSetting,
    #[strum(to_string = "a LimitRange, whole cores or the Pod's QoS class")]
    Constraints,
}

/// A cause, and what would remove it.
pub type Uncovered = (Cause, String);

pub fn suspension(workload: &IndexedWorkload<'_>, settings: &Settings) -> Option<Uncovered> {
    let why = permission::suspension(workload, settings)?;
    let fix = match why.code {
        _ if workload.active_vpa().is_some() => "set the VPA's updateMode to Off".into(),
        Code::Paused | Code::Restoring => "run snug resume".into(),
        Code::NamespaceNotEnabled => "label the namespace snug.dev/enabled=true".into(),
        Code::SwitchedOff if workload.switched_off().is_some() => "run snug on".into(),
        _ => why.message,
    };
    Some((Cause::Suspended, fix))
}

/// Says why a container's resource is not sized at all. `named` is what a Recommendation names, which is sized whatever
/// the settings say of measuring it.
pub fn left_out(
    workload: &IndexedWorkload<'_>,
    settings: &Settings,
    named: &Sizes,
    pod: &Pod,
    container: &Container,
    resource: Resource,
) -> Option<Uncovered> {
    let name = &container.name;
    let is_held_by_ceiling = resource == Resource::Memory
        && pod.qos() == Qos::Guaranteed
        && container.launch.tunables.iter().any(|tunable| tunable.kind.source().is_some());
    let (cause, fix) = if !settings.resources[resource] {
        (Cause::NotOptimized, format!("add {resource} to snug.dev/update-resources"))
    } else if !settings.sizes(name, resource) {
        (Cause::NotOptimized, format!("take DoNotOptimize out of snug.dev/containers.{resource}.optimization-policy"))
    } else if workload.is_injected(name) && !settings.sizes_injected && !named.contains_key(name) {
        (Cause::InjectedContainers, "set snug.dev/injected-containers=true".into())
    } else if autoscalers::hold(workload, settings, name, resource).is_some() {
        let settings = match resource {
            Resource::Cpu => {
                "snug.dev/hpa.shrink-at-min-replicas=true, or snug.dev/hpa.preserve-horizontal-scale-point=true"
            }
            Resource::Memory => "snug.dev/hpa.preserve-horizontal-scale-point=true",
        };
        (Cause::ScaledByHPA, format!("set {settings}"))
    } else if is_held_by_ceiling && !settings.scales_ceilings {
        (Cause::RuntimeCeilings, "set snug.dev/runtime-ceilings=true".into())
    } else {
        return None;
    };
    Some((cause, fix))
}

impl From<Pin<'_>> for Cause {
    fn from(pin: Pin<'_>) -> Self {
        if pin == Pin::PodLevel { Self::PodLevelRequests } else { Self::InitContainers }
    }
}
