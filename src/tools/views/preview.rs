//! What a request would do to one workload, as the console and `--dry-run` show it.

use std::fmt;

use jiff::Timestamp;
use serde::Serialize;

use super::pods::sentence;
use super::text;
use crate::api::guard::BackOff;
use crate::api::sizing::SizingStatus;
use crate::model::resources::{Resources, Sizes};
use crate::model::workload::{WorkloadId, WorkloadKind};
use crate::tools::requests::{RequestProgress, UserRequest};
use crate::tools::sizing_state::NoteKind;

const MAX_PODS: usize = 10;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    namespace: String,
    kind: WorkloadKind,
    name: String,
    /// Why snug would refuse the request.
    pub refusal: Option<String>,
    /// What a new Pod gets now, and what the request leads to.
    pub containers: Vec<ContainerChange>,
    pub running_pods: Vec<String>,
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
    /// The recommended sizes, at which the steps of a change end. They are unset for a restore, which ignores them.
    #[serde(skip)]
    recommended: Option<Sizes>,
    /// The settings that decide whether running Pods are resized or replaced.
    #[serde(skip)]
    delivery: Vec<(String, String)>,
}

#[derive(Serialize)]
pub struct ContainerChange {
    pub name: String,
    pub before: Resources,
    pub after: Resources,
}

#[derive(Serialize)]
pub struct Previews {
    /// What the request does to each workload.
    #[serde(skip)]
    pub meaning: &'static str,
    pub workloads: Vec<Preview>,
    /// The workloads whose pause a resume of many leaves as it is.
    #[serde(skip)]
    pub left_paused: Vec<WorkloadId>,
}

impl Preview {
    pub fn new(
        id: &WorkloadId,
        request: &UserRequest,
        before: &SizingStatus,
        after: &SizingStatus,
        now: Timestamp,
    ) -> Self {
        let mut eventual = after.next_pod.clone();
        if request.is_a_restore() {
            // A patched template is restored only after the reconcile that was previewed.
            eventual.extend(after.baseline.clone());
        }
        // The request still leads to the decreases that the guard withholds at first.
        for decrease in after.guard.iter().flat_map(|guard| &guard.soak).flat_map(|soak| &soak.decreases) {
            eventual.entry(decrease.container.clone()).or_default().copy(decrease.resource, &decrease.to);
        }
        let containers = eventual.iter().map(|(name, &after)| ContainerChange {
            name: name.clone(),
            before: before.next_pod.get(name).copied().unwrap_or_default(),
            after,
        });
        let delivery = after.settings.iter().filter(|(key, _)| key.starts_with("apply."));
        let is_soak = |note| NoteKind::from_note(note) == NoteKind::Soaking;
        let mut running_pods = running_pods(after);
        if after.reasons.iter().any(is_soak) {
            running_pods.push("One Pod tries the decrease first. Every Pod gets it if that does no harm.".into());
        }
        Self {
            namespace: id.namespace.clone(),
            kind: id.workload.kind.clone(),
            name: id.workload.name.clone(),
            refusal: match request.progress(after) {
                RequestProgress::Failed(why) => Some(why),
                _ => None,
            },
            containers: containers.collect(),
            running_pods,
            notes: after.reasons.iter().filter(|note| !is_soak(note)).map(ToString::to_string).collect(),
            warnings: ended_back_offs(before, after, now),
            recommended: (!request.is_a_restore()).then(|| after.recommended.clone()),
            delivery: delivery.map(|(key, setting)| (key.clone(), setting.value.clone())).collect(),
        }
    }

    /// Identifies the sizes that are shown and how they reach Pods, so that a confirmation can be checked against them.
    pub fn fingerprint(&self) -> u32 {
        let after: Vec<_> = self.containers.iter().map(|container| (&container.name, container.after)).collect();
        crc32fast::hash(
            serde_json::json!([self.recommended, self.delivery, after, self.warnings]).to_string().as_bytes(),
        )
    }
}

fn running_pods(after: &SizingStatus) -> Vec<String> {
    let Some(pods) = after.pods.as_ref().filter(|pods| !pods.off_target.is_empty()) else {
        return vec!["None changes at once.".into()];
    };
    let listed = pods.off_target.iter().take(MAX_PODS);
    let listed = listed.map(|pod| format!("{}: {}", pod.name, sentence(&pod.note.to_string(), &pod.next)));
    let more = pods.total.saturating_sub(pods.at_target + MAX_PODS);
    listed.chain((more > 0).then(|| format!("And {more} more."))).collect()
}

fn ended_back_offs(before: &SizingStatus, after: &SizingStatus, now: Timestamp) -> Vec<String> {
    let in_force = |status: &SizingStatus| -> Vec<BackOff> {
        let all = status.guard.iter().flat_map(|guard| &guard.back_offs);
        all.filter(|back_off| now < back_off.until.0).cloned().collect()
    };
    let kept = in_force(after);
    let ended = in_force(before).into_iter().filter(|back_off| !kept.contains(back_off));
    let warning = |BackOff { container, size, cause, .. }| {
        format!("this ends a back-off, and may do the same harm again: {size} of {container} was reverted when {cause}")
    };
    ended.map(warning).collect()
}

impl fmt::Display for Previews {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.workloads.is_empty() || self.workloads.iter().any(|preview| preview.refusal.is_none()) {
            writeln!(f, "What would happen: {}\n", self.meaning)?;
        }
        for preview in &self.workloads {
            let Preview { namespace, kind, name, .. } = preview;
            writeln!(f, "{}", text::printable(&format!("{namespace}/{}/{name}", kind.lowercase())))?;
            if let Some(why) = &preview.refusal {
                writeln!(f, "snug would refuse. {}\n", text::printable(&text::with_utc_times(why)))?;
                continue;
            }
            writeln!(f, "\nNew Pods:")?;
            let rows = preview.containers.iter().map(|ContainerChange { name, before, after }| {
                [name.clone()].into_iter().chain(text::transitions(before, after)).collect()
            });
            text::table(f, &[&["CONTAINER"][..], &text::FIELD_HEADINGS].concat(), rows)?;
            let sections =
                [("Running Pods", &preview.running_pods), ("Also", &preview.notes), ("Warning", &preview.warnings)];
            writeln!(
                f,
                "{}",
                text::notes(sections.map(|(title, lines)| (
                    title.into(),
                    lines.iter().map(|line| text::with_utc_times(line)).collect()
                )))
            )?;
        }
        for WorkloadId { namespace, workload } in &self.left_paused {
            writeln!(f, "{} stays paused; name it to resume it.", text::printable(&format!("{namespace}/{workload}")))?;
        }
        if self.workloads.is_empty() && self.left_paused.is_empty() {
            writeln!(f, "The request concerns no workload here.")?;
        }
        writeln!(f, "This was a dry run, so nothing was changed.")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{NOW, deployment_id, later, pod};

    fn preview(before: serde_json::Value, next_pod: &str) -> Preview {
        let after = json!({"recommended": pod("app 10m/- -/-").sizes(), "nextPod": pod(next_pod).sizes()});
        let [before, after] = [before, after].map(|status| serde_json::from_value(status).unwrap());
        Preview::new(&deployment_id("web"), &UserRequest::Apply("now".into()), &before, &after, NOW)
    }

    #[test]
    fn a_changed_setting_changes_the_fingerprint_though_the_recommendation_is_the_same() {
        let [stepped, whole] = ["app 40m/- -/-", "app 10m/- -/-"].map(|next| preview(json!({}), next).fingerprint());
        assert_ne!(stepped, whole);
    }

    #[test]
    fn another_method_changes_any_fingerprint_and_another_recommendation_does_not_hold_up_a_restore() {
        let fingerprint = |request: &UserRequest, method: &str, recommended: &str| {
            let settings = json!({"apply.method": {"value": method, "source": "workload"}});
            let status = json!({"recommended": pod(recommended).sizes(), "settings": settings});
            let status = serde_json::from_value(status).unwrap();
            Preview::new(&deployment_id("web"), request, &status, &status, NOW).fingerprint()
        };
        for (request, follows) in [(UserRequest::Resume, true), (UserRequest::Restore { replace: false }, false)] {
            let seen = fingerprint(&request, "inplace", "app 1/- -/-");
            assert_ne!(fingerprint(&request, "recreate", "app 1/- -/-"), seen);
            assert_eq!(fingerprint(&request, "inplace", "app 2/- -/-") != seen, follows);
        }
    }

    #[test]
    fn ending_a_back_off_is_warned_of_only_while_it_is_in_force() {
        let warnings = |until| {
            let back_off = json!({"container": "app", "resource": "cpu", "size": {}, "cause": "it crashed", "at": later("-2h"), "until": later(until), "strikes": 1});
            preview(json!({"guard": {"backOffs": [back_off]}}), "app 10m/- -/-").warnings.len()
        };
        assert_eq!(["1h", "-1h"].map(warnings), [1, 0]);
    }
}
