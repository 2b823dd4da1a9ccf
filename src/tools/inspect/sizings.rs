//! Finds the Sizings that a command is about.

use anyhow::bail;
use jiff::Timestamp;
use kube::Client;
use kube::api::ListParams;
use serde_json::{Value, json};

use crate::api::sizing::{READY, Sizing, sizing_name, unreadable_sizing};
use crate::cluster::raw::Raw;
use crate::index::Kind;
use crate::model::is_object_name;
use crate::model::reason::Reason;
use crate::model::workload::{WorkloadKind, WorkloadRef, is_workload_name};

pub const NOT_INSTALLED: &str = "snug is not installed in this cluster: it has no Sizing CRD";

/// Lists the Sizings in a namespace, or for `None` in the whole cluster. A `target` narrows the list to that workload,
/// which comes last, and any node classes of its.
pub async fn list(
    client: &Client,
    namespace: Option<&str>,
    target: Option<&WorkloadRef>,
) -> anyhow::Result<Vec<Sizing>> {
    let has_classes = target.is_some_and(|target| target.kind == WorkloadKind::DaemonSet && target.class().is_none());
    let named = if has_classes { None } else { target.map(|target| format!("metadata.name={}", sizing_name(target))) };
    let params = ListParams { field_selector: named, ..ListParams::default().limit(500) };
    let mut all = Vec::new();
    let take = |object: Raw| all.extend(read(&object));
    match Raw::each(&Raw::api(client, &Kind::Sizing, namespace), "list Sizings", params, take).await {
        Err(error) if error.code == Some(404) => bail!(NOT_INSTALLED),
        listed => listed?,
    }
    if has_classes {
        all.retain(|sizing: &Sizing| Some(&sizing.id().workload.whole()) == target);
        all.sort_by_key(|sizing| sizing.id().workload.class().is_none());
    }
    Ok(all)
}

/// In place of a status that cannot be read, a `Ready` condition says so.
pub fn read(object: &Raw) -> Option<Sizing> {
    let reported = |problem: serde_json::Error| {
        let Reason { code, message } = unreadable_sizing(&object.key().name, &problem.to_string());
        let at = Timestamp::UNIX_EPOCH;
        let ready = json!({"type": READY, "status": "False", "reason": code.to_string(), "message": message, "lastTransitionTime": at});
        let mut value: Value = serde_json::from_str(object.json()).ok()?;
        value.as_object_mut()?.insert("status".into(), json!({"conditions": [ready]}));
        serde_json::from_value(value).ok()
    };
    let mut sizing: Sizing = serde_json::from_str(object.json()).map_or_else(reported, Some)?;
    sizing.metadata.managed_fields = None;
    Some(sizing)
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Missing(pub String);

pub fn missing(target: &WorkloadRef) -> anyhow::Error {
    Missing(format!(
        "{target} has no Sizing; check its name, that snug is running, and that its namespace is labelled snug.dev/enabled=true"
    ))
    .into()
}

/// Parses `KIND/NAME`, with the kind spelled in any way that kubectl accepts. A custom kind must be given in the
/// singular, which is all that it takes to find the Sizing.
pub fn target(text: &str) -> Result<WorkloadRef, &'static str> {
    const FIX: &str =
        "write it like deployment/web, with a kind of workload such as statefulset, cronjob, rollout, ksvc or group";
    let (kind, name) =
        text.split_once('/').filter(|(kind, name)| is_object_name(kind) && is_workload_name(name)).ok_or(FIX)?;
    let kind = kind.to_ascii_lowercase();
    let (written, group) = kind.split_once('.').unwrap_or((&kind, ""));
    let shorts = ["deploy", "sts", "ds", "rs", "job", "cj", "ro", "ksvc", "group"];
    let known = WorkloadKind::KNOWN.into_iter().zip(shorts).find(|(known, short)| {
        [(*short).into(), known.lowercase(), known.lowercase() + "s"].iter().any(|spelling| spelling == written)
            && (group.is_empty() || group.ends_with(known.group()))
    });
    let is_slip = |known: &WorkloadKind| strsim::damerau_levenshtein(&known.lowercase(), written) == 1;
    let kind = match known {
        Some((kind, _)) => kind,
        None if ["po", "pod", "pods"].contains(&written) || WorkloadKind::KNOWN.iter().any(is_slip) => return Err(FIX),
        None => WorkloadKind::named(&format!("{group}/"), written),
    };
    Ok(WorkloadRef { kind, name: name.into() })
}
