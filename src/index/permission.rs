//! Whether snug may act on a workload at all.

use super::workload::IndexedWorkload;
use crate::api::keys::ENABLED_LABEL;
use crate::api::sizing::PolicyInEffect;
use crate::model::reason::{Code, Reason};
use crate::settings::{Resolved, Restore, Settings};

/// Why snug stays away from the workload altogether.
pub fn exclusion(workload: &IndexedWorkload<'_>) -> Option<Reason> {
    if !workload.namespace.is_enabled() {
        let message = format!("the namespace is not labelled {ENABLED_LABEL}=true, or is one that snug never touches");
        return Some(Code::NamespaceNotEnabled.because(message));
    }
    if let Some(off) = workload.switched_off() {
        return Some(Code::SwitchedOff.because(off.to_string()));
    }
    if !workload.cluster.config.settings.enabled {
        return Some(Code::SwitchedOff.because("enableWorkloadAutoscaler is false for the cluster"));
    }
    let vpa = workload.active_vpa()?;
    Some(Code::ManagedByVPA.because(format!(
        "VerticalPodAutoscaler {} sizes the workload, so snug does not; set its updateMode to Off",
        vpa.name
    )))
}

/// Why new Pods get their template, whatever target there is.
pub fn suspension(workload: &IndexedWorkload<'_>, settings: &Settings) -> Option<Reason> {
    exclusion(workload).or_else(|| match (settings.restore, settings.paused) {
        (Some(_), _) => Some(
            Code::Restoring
                .because("restore is on, so Pods get the template's size; run snug resume to have them sized again"),
        ),
        (None, true) => Some(Code::Paused.because(
            "the workload is paused by disable-proactive-update: running Pods keep their size, \
                 and new ones get the template's size; run snug resume",
        )),
        (None, false) => None,
    })
}

/// How Pods go back to their baseline, for `snug restore` or `snug off --restore`. No exclusion stands in the way, since
/// snug only undoes its own work.
pub fn restore(workload: &IndexedWorkload<'_>, settings: &Settings) -> Option<Restore> {
    settings.restore.max(cluster_restore(workload))
}

pub fn cluster_restore(workload: &IndexedWorkload<'_>) -> Option<Restore> {
    workload.switched_off()?.restore
}

/// Why the target stays exactly as it is.
pub fn freeze(workload: &IndexedWorkload<'_>, resolved: &Resolved<'_>) -> Option<Reason> {
    suspension(workload, &resolved.settings).or_else(|| resolved.errors.first().cloned())
}

/// The workload's last policy, if it is gone and nothing else turns auto-deploy on.
pub fn lost_policy<'a>(workload: &IndexedWorkload<'a>, resolved: &Resolved<'_>) -> Option<&'a PolicyInEffect> {
    let is_lost = resolved.policy.is_none() && !resolved.settings.auto_deploy && freeze(workload, resolved).is_none();
    if is_lost { workload.status()?.policy.as_ref() } else { None }
}
