//! What a request would do, found by putting it to the applier's own decision.

use jiff::Timestamp;

use super::requests::UserRequest;
use crate::api::keys::PREFIX;
use crate::api::sizing::{SizingStatus, sizing_name};
use crate::index::{CachedObject, Index, NamespaceIndex, ObjectKey, Owner, Requeue, StoredSizing};
use crate::model::usage::Usage;
use crate::model::workload::{WorkloadId, WorkloadKind, WorkloadRef};
use crate::reconcile::reconcile_offline;
use crate::settings::policy::keep_limit_by_default;
use crate::settings::switch::SwitchedOff;
use crate::settings::{Layer, PAUSE, RESTORE, in_effect};

/// Returns the Sizing's status after the applier's next reconcile. Memory in use is taken as unknown, and any
/// disruption as allowed.
pub fn preview(index: &mut Index, id: &WorkloadId, request: &UserRequest, now: Timestamp) -> Option<SizingStatus> {
    record_request(index, id, request)?;
    let next = reconcile_offline(index, id, &Usage::default(), &Ok(()), now);
    next.sizing.map(|update| update.status).or_else(|| index.workload(id)?.status().cloned())
}

/// Records in the index what the request would write to the cluster.
pub fn record_request(index: &mut Index, id: &WorkloadId, request: &UserRequest) -> Option<()> {
    let namespace = index.namespace(&id.namespace)?;
    let workload = &id.workload;
    let annotated = |values: &[(&str, &str)]| {
        let keyed: Vec<_> = values.iter().map(|&(key, value)| (format!("{PREFIX}{key}"), value)).collect();
        let added = Layer::read(keyed.iter().map(|(key, value)| (key.as_str(), *value)));
        with_settings(namespace, workload, |layer| layer.entries.extend(added.entries))
    };
    let (name, cached) = match request {
        UserRequest::Apply(token) => {
            let sizing = StoredSizing { apply_request: Some(token.clone()), ..namespace.sizing(workload)?.clone() };
            (sizing_name(workload), CachedObject::Sizing(Some(sizing)))
        }
        UserRequest::Off { restore } => {
            (String::new(), CachedObject::Switch(Some(SwitchedOff { restore: *restore, ..SwitchedOff::default() })))
        }
        UserRequest::Pause => annotated(&[(PAUSE, "true")])?,
        UserRequest::Resume => annotated(&[(PAUSE, "false"), (RESTORE, "false")])?,
        UserRequest::Restore { replace } => {
            annotated(&[(PAUSE, "true"), (RESTORE, if *replace { "replace" } else { "true" })])?
        }
    };
    index.record(&ObjectKey { namespace: id.namespace.clone(), name }, cached);
    Some(())
}

/// Copies each workload's inherited settings from its Sizing. That stands in for policies, namespaces and
/// `cluster-defaults` when the user may not read them.
pub fn inherit_from_sizings(index: &mut Index) {
    for id in index.affected(&Requeue::Cluster) {
        let Some(namespace) = index.namespace(&id.namespace) else { continue };
        let Some(mut sizing) = namespace.sizing(&id.workload).cloned() else { continue };
        let mut inherited = Layer::default();
        for (key, setting) in &sizing.status.settings {
            let layer = in_effect::layer(key, setting, |source| !["built-in", "workload"].contains(&source));
            inherited.entries.extend(layer.entries);
        }
        for &resource in sizing.status.policy.iter().flat_map(|policy| &policy.default_limits) {
            let set = sizing.status.settings.get(format!("containers.{resource}.optimization-policy").as_str());
            if set.is_some_and(|set| set.source.starts_with("policy ")) {
                keep_limit_by_default(&mut inherited, resource);
            }
        }
        // The policy is missing from the index, so a status that still named it would look as if it had been removed.
        sizing.status.policy = None;
        let at = |name| ObjectKey { namespace: id.namespace.clone(), name };
        index.record(&at(sizing_name(&id.workload)), CachedObject::Sizing(Some(sizing)));
        let inherit = |layer: &mut Layer| {
            layer.entries.splice(..0, inherited.entries.into_iter().filter(|entry| entry.items.is_ok()));
        };
        let holder =
            index.namespace(&id.namespace).and_then(|namespace| with_settings(namespace, &id.workload, inherit));
        holder.into_iter().for_each(|(name, cached)| _ = index.record(&at(name), cached));
    }
}

/// Returns the object that has a workload's own settings, by its name and with those changed.
fn with_settings(
    namespace: &NamespaceIndex,
    workload: &WorkloadRef,
    change: impl FnOnce(&mut Layer),
) -> Option<(String, CachedObject)> {
    if workload.kind == WorkloadKind::Group {
        let mut sizing = namespace.sizing(workload)?.clone();
        change(sizing.layer.get_or_insert_default());
        return Some((sizing_name(workload), CachedObject::Sizing(Some(sizing))));
    }
    let WorkloadRef { kind, name } = workload.whole();
    let mut entry = namespace.as_recorded(&workload.whole())?;
    change(&mut entry.layer);
    Some((name, CachedObject::Owner(kind, Some(Owner::Workload(entry.into())))))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{
        Cluster, NOW, annotated, deployment_id, merged, owned_by, pod, policy, recommendation, running, workload,
    };
    use crate::model::resources::describe;

    #[test]
    fn a_preview_gives_the_next_pod_and_what_becomes_of_those_that_run() {
        let large = "app 1/- 1Gi/-";
        let small = "app 250m/- 1Gi/-";
        let cases = [
            ("auto-deploy: 'false'", large, UserRequest::Apply("now".into()), "250m", Some("Resizing")),
            (
                "auto-deploy: 'false', apply.max-percent-decrease: '20'",
                large,
                UserRequest::Apply("now".into()),
                "800m",
                Some("Resizing"),
            ),
            (
                "auto-deploy: 'false', apply.method: oncreate",
                large,
                UserRequest::Apply("now".into()),
                "250m",
                Some("Deferred"),
            ),
            ("", small, UserRequest::Pause, "1,", None),
            ("disable-proactive-update: 'true'", large, UserRequest::Resume, "250m", Some("Resizing")),
        ];
        for (settings, pod, request, cpu, state) in cases {
            let mut cluster = Cluster::with([
                annotated(workload("StatefulSet", "web", large), settings),
                running("web-0", owned_by("StatefulSet", "web"), pod),
                recommendation("StatefulSet", "web", small),
            ]);
            cluster.reconcile("web");
            let workload = WorkloadRef { kind: WorkloadKind::StatefulSet, name: "web".into() };
            let after =
                preview(&mut cluster.index, &WorkloadId { namespace: "shop".into(), workload }, &request, NOW).unwrap();
            assert!(
                describe(&after.next_pod).contains(&format!("cpu request {cpu}")),
                "{request:?}: {:?}",
                after.next_pod
            );
            assert_eq!(after.pods.as_ref().map(|pods| pods.off_target[0].note.reason.as_str()), state, "{request:?}");
        }
    }

    #[test]
    fn a_member_who_may_not_read_the_policy_sees_the_administrators_preview() {
        let guaranteed = "app 1/1 1Gi/1Gi";
        let targets = "targetRefs: [{apiVersion: apps/v1, kind: StatefulSet}]";
        let limits = ["", "limitPolicies: {cpu: {keepLimit: true}}", "limitPolicies: {memory: {multiplier: '2'}}"];
        for spec in limits.map(|limits| format!("{targets}, {limits}")) {
            let previewed = |is_member: bool| {
                let mut cluster = Cluster::with([
                    merged(workload("StatefulSet", "web", guaranteed), "metadata: {annotations: null}"),
                    running("web-0", owned_by("StatefulSet", "web"), guaranteed),
                    policy("all", &spec),
                    recommendation("StatefulSet", "web", "app 250m/- 100Mi/-"),
                ]);
                cluster.reconcile("web");
                if is_member {
                    cluster.index.cluster.policies.clear();
                    inherit_from_sizings(&mut cluster.index);
                }
                let workload = WorkloadRef { kind: WorkloadKind::StatefulSet, name: "web".into() };
                let id = WorkloadId { namespace: "shop".into(), workload };
                let after = preview(&mut cluster.index, &id, &UserRequest::Apply("now".into()), NOW).unwrap();
                (after.next_pod, after.pods)
            };
            assert_eq!(previewed(true), previewed(false), "{spec}");
        }
    }

    #[test]
    fn a_pause_does_not_end_a_restore() {
        let mut cluster = Cluster::with([annotated(workload("Deployment", "web", "app 1/- 1Gi/-"), "restore: 'true'")]);
        cluster.reconcile("web");
        let after = preview(&mut cluster.index, &deployment_id("web"), &UserRequest::Pause, NOW).unwrap();
        assert_eq!(after.settings[RESTORE].value, "true");
    }

    #[test]
    fn a_policy_that_cannot_be_read_counts_through_the_sizing() {
        let mut cluster = Cluster::with([
            merged(workload("Deployment", "web", "app 1/- 1Gi/-"), "metadata: {annotations: null}"),
            policy("cpu-only", "updateResources: [cpu]"),
            recommendation("Deployment", "web", "app 250m/- 100Mi/-"),
        ]);
        cluster.reconcile("web");
        cluster.index.cluster.policies.clear();
        inherit_from_sizings(&mut cluster.index);
        let after = preview(&mut cluster.index, &deployment_id("web"), &UserRequest::Apply("now".into()), NOW).unwrap();
        assert_eq!(after.next_pod, pod("app 250m/- 1Gi/-").sizes());
    }
}
