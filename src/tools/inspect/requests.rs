//! Writes what a user asks for to the cluster. The applier does the work.

use super::user::whoami;
use crate::api::actions::{Requester, Verb};
use crate::model::time::stored;
use k8s_openapi::api::authorization::v1::SelfSubjectAccessReview;
use std::time::Duration;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, Client};
use serde_json::{Map, Value, json};
use tokio::time::{Instant, sleep};

use super::inspector::Inspector;
use super::{revisions, sizings};
use crate::api::keys::{PREFIX, SETTING_PREFIXES};
use crate::api::sizing::{Sizing, sizing_name};
use crate::cluster::raw::Raw;
use crate::cluster::{CallError, call, discovery};
use crate::formats::kubernetes::managed_fields::owns_annotation;
use crate::formats::kubernetes::{Object, parse};
use crate::index::Kind;
use crate::model::workload::{WorkloadId, WorkloadKind};
use crate::settings::{PAUSE, RESTORE};
use crate::tools::requests::{RequestProgress, UserRequest};

/// The commands' field manager. It differs from snug's own, which gives up its fields when a template is restored.
pub const CLI_MANAGER: &str = "snug-cli";
/// The field manager of a request for many workloads, which is how `snug resume --all` knows what to undo.
pub(super) const BULK_MANAGER: &str = "snug-cli-all";

/// How long a command without `--wait` waits for the applier. That is long enough for a running applier to refuse a
/// request, and short enough to feel immediate.
pub const REFUSAL_TIMEOUT: Duration = Duration::from_secs(2);
/// How long the console waits for the applier to see a request, which outlasts a change of leader.
const ACKNOWLEDGEMENT_TIMEOUT: Duration = Duration::from_secs(20);
/// How long an apply waits for the Sizing of a new workload to be created.
const SIZING_CREATION_TIMEOUT: Duration = Duration::from_secs(2);
pub const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub fn apply_now() -> UserRequest {
    UserRequest::Apply(Timestamp::now().to_string())
}

/// Sends the request, and returns its progress once the applier has seen it or the wait has timed out.
pub async fn send_and_await_applier(
    inspector: &Inspector,
    id: &WorkloadId,
    request: &UserRequest,
) -> anyhow::Result<RequestProgress> {
    send(&inspector.client, id, request).await?;
    let deadline = Instant::now() + ACKNOWLEDGEMENT_TIMEOUT;
    loop {
        sleep(POLL_INTERVAL).await;
        let progress = request.progress_in(&inspector.sizing(id).await?).unwrap_or(RequestProgress::Unseen);
        if progress != RequestProgress::Unseen || deadline < Instant::now() {
            return Ok(progress);
        }
    }
}

pub async fn send(client: &Client, id: &WorkloadId, request: &UserRequest) -> anyhow::Result<()> {
    if matches!(request, UserRequest::Pause | UserRequest::Restore { .. }) {
        take_over_pause(client, id).await?;
    }
    send_keys(client, id, request, CLI_MANAGER, &[PAUSE, RESTORE]).await
}

/// Keeps a pause of one workload from being undone with a pause of many. A field changes its manager only when its
/// value changes, so the value is spelt another way for a moment.
async fn take_over_pause(client: &Client, id: &WorkloadId) -> anyhow::Result<()> {
    let key = format!("{PREFIX}{PAUSE}");
    if owns_annotation(read_workload(client, id).await?.json(), BULK_MANAGER, &key) {
        annotate(client, id, CLI_MANAGER, Map::from_iter([(key, "True".into())])).await?;
    }
    Ok(())
}

async fn annotate(client: &Client, id: &WorkloadId, manager: &str, all: Map<String, Value>) -> anyhow::Result<()> {
    let params = PatchParams { field_manager: Some(manager.into()), ..PatchParams::default() };
    let patch = Patch::Merge(json!({"metadata": {"annotations": all}}));
    let (api, name) = holder_of_settings(client, id).await?;
    call("annotate the workload", api.patch(&name, &params, &patch)).await?;
    Ok(())
}

/// Says what the user lacks to send the request. Returns `None` if they may, or if the API server does not say.
pub async fn lacking_permission(client: &Client, id: &WorkloadId, request: &UserRequest) -> Option<String> {
    let (group, resource) = if matches!(request, UserRequest::Apply(_)) || id.workload.kind == WorkloadKind::Group {
        ("snug.dev".into(), "sizings".into())
    } else {
        discovery::locate(client, &id.workload.kind).await.map(|found| (found.group, found.plural)).ok()?
    };
    let name = if resource == "sizings" { sizing_name(&id.workload) } else { id.workload.whole().name };
    let attributes =
        json!({"verb": "patch", "group": group, "resource": resource, "namespace": id.namespace, "name": name});
    let review = serde_json::from_value(json!({"spec": {"resourceAttributes": attributes}})).ok()?;
    let api = Api::<SelfSubjectAccessReview>::all(client.clone());
    let answer = call("ask what you may do", api.create(&PostParams::default(), &review)).await.ok()?.status?;
    (!answer.allowed).then(|| format!("you may not patch {resource} in {}", id.namespace))
}

/// Finds the object that has a workload's settings. A group's are on its Sizing, and a node class's on its DaemonSet.
async fn holder_of_settings(client: &Client, id: &WorkloadId) -> anyhow::Result<(Api<Raw>, String)> {
    if id.workload.kind == WorkloadKind::Group {
        return Ok((Raw::api(client, &Kind::Sizing, Some(&id.namespace)), sizing_name(&id.workload)));
    }
    let resource = discovery::locate(client, &id.workload.kind).await.map_err(anyhow::Error::msg)?;
    Ok((Raw::api_with(client, &resource, Some(&id.namespace)), id.workload.whole().name))
}

pub(super) async fn read_workload(client: &Client, id: &WorkloadId) -> anyhow::Result<Raw> {
    let (api, name) = holder_of_settings(client, id).await?;
    Ok(call("read the workload", api.get(&name)).await?)
}

/// Writes the request as a field manager, and of its annotations only those that are among `keys`.
pub(super) async fn send_keys(
    client: &Client,
    id: &WorkloadId,
    request: &UserRequest,
    manager: &str,
    keys: &[&str],
) -> anyhow::Result<()> {
    let values: Vec<(&str, Value)> = match request {
        UserRequest::Apply(token) => {
            ask_to_apply(client, id, token).await?;
            let has_classes = id.workload.kind == WorkloadKind::DaemonSet;
            let parts = if has_classes {
                sizings::list(client, Some(&id.namespace), Some(&id.workload)).await?
            } else {
                Vec::new()
            };
            for class in parts.iter().map(Sizing::id).filter(|part| part != id) {
                ask_to_apply(client, &class, token).await?;
            }
            return Ok(());
        }
        UserRequest::Off { .. } => Vec::new(),
        UserRequest::Pause => vec![(PAUSE, "true".into())],
        UserRequest::Restore { replace } => {
            vec![(PAUSE, "true".into()), (RESTORE, if *replace { "replace" } else { "true" }.into())]
        }
        UserRequest::Resume => {
            let workload = read_workload(client, id).await?;
            let sizing = sizings::list(client, Some(&id.namespace), Some(&id.workload)).await?.pop();
            // Not everyone may read their namespace.
            let namespace = Raw::api(client, &Kind::Namespace, None).get(&id.namespace).await.ok();
            let resumed = |key| value_to_resume(key, &workload, namespace.as_ref(), sizing.as_ref());
            vec![(PAUSE, resumed(PAUSE)?), (RESTORE, resumed(RESTORE)?)]
        }
    };
    let wanted = values.into_iter().filter(|(key, _)| keys.contains(key));
    let annotations: Map<String, Value> = wanted.map(|(key, value)| (format!("{PREFIX}{key}"), value)).collect();
    if !annotations.is_empty() {
        let workload = read_workload(client, id).await?;
        let before: Value = serde_json::from_str(workload.json())?;
        let changes_something = annotations.iter().any(|(key, value)| before["metadata"]["annotations"][key] != *value);
        annotate(client, id, manager, annotations.clone()).await?;
        if id.workload.kind == WorkloadKind::Deployment {
            // The request stands even if its user may not write to ReplicaSets.
            let _ = revisions::annotate(client, &workload, manager, &annotations).await;
        }
        if changes_something {
            // The request stands even if its user may not write to the Sizing, and is then recorded with no name.
            let _ = patch_sizing(client, id, json!({"requestedBy": signature(client, request.verb()).await})).await;
        }
    }
    Ok(())
}

async fn signature(client: &Client, verb: Verb) -> Value {
    let requester = whoami(client).await.map(|user| Requester { user, at: stored(Timestamp::now()) });
    json!({verb.to_string(): requester})
}

async fn patch_sizing(client: &Client, id: &WorkloadId, spec: Value) -> Result<(), CallError> {
    let params = PatchParams { field_manager: Some(CLI_MANAGER.into()), ..PatchParams::default() };
    let api = Raw::api(client, &Kind::Sizing, Some(&id.namespace));
    let (name, patch) = (sizing_name(&id.workload), Patch::Merge(json!({"spec": spec})));
    call("write the request to the Sizing", api.patch(&name, &params, &patch)).await.map(drop)
}

/// Returns the value that lifts a pause or a restore. That is null, which removes the annotation, so that a later pause
/// of the namespace counts. If the setting also comes from elsewhere, it is `false`, which overrides that.
fn value_to_resume(
    key: &str,
    workload: &Raw,
    namespace: Option<&Raw>,
    sizing: Option<&Sizing>,
) -> anyhow::Result<Value> {
    let metadata =
        parse::<Object<'_>>(workload.json()).map_err(anyhow::Error::msg).context("cannot read the workload")?.metadata;
    let namespace = namespace
        .and_then(|namespace| parse::<Object<'_>>(namespace.json()).ok())
        .map(|object| object.metadata)
        .unwrap_or_default();
    let is_elsewhere = SETTING_PREFIXES.iter().any(|&prefix| {
        let key = format!("{prefix}{key}");
        namespace.annotation(&key).is_some()
            || metadata.labels.get(&key).is_some()
            || (prefix != PREFIX && metadata.annotation(&key).is_some())
    });
    let setting = sizing.and_then(|sizing| sizing.status.as_ref()?.settings.get(key));
    let is_inherited = setting.is_some_and(|setting| setting.source != "workload" || setting.value == "false");
    Ok(if is_elsewhere || is_inherited { "false".into() } else { Value::Null })
}

/// Writes the request on the Sizing, which no GitOps tool will revert. Retries briefly, since a new workload's Sizing
/// may not exist yet.
async fn ask_to_apply(client: &Client, id: &WorkloadId, token: &str) -> anyhow::Result<()> {
    let spec = json!({"applyRequest": token, "requestedBy": signature(client, Verb::Apply).await});
    let deadline = Instant::now() + SIZING_CREATION_TIMEOUT;
    loop {
        match patch_sizing(client, id, spec.clone()).await {
            Err(error) if error.code == Some(404) => ensure!(Instant::now() < deadline, sizings::missing(&id.workload)),
            outcome => return Ok(outcome?),
        }
        sleep(POLL_INTERVAL).await;
    }
}
