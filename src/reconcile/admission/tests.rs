use serde_json::{Value, json};

use super::*;
use crate::fixtures::{
    Cluster, NOW, cluster_settings, intermediate_owner, merged, owned_by, pod, recommendation, workload, yaml,
};
use crate::index::CachedObject;
use crate::model::resources::Sizes;

const TEMPLATE: &str = "app 100m/200m -/-";
const SIZED: &str = "app 250m/500m -/-";

fn cluster(kind: &str, more: impl IntoIterator<Item = Value>) -> Cluster {
    Cluster::with(
        [workload(kind, "web", TEMPLATE), recommendation(kind, "web", "app 250m/- -/-; proxy 300m/- -/-")]
            .into_iter()
            .chain(more),
    )
}

fn metadata(kind: &str, owner: &str) -> Value {
    json!({"labels": {"app": "web", "pod-template-hash": "abc"}, "ownerReferences": owned_by(kind, owner)})
}

fn verdict(cluster: &Cluster, metadata: &Value, containers: &str, fetched: Option<&Owner>) -> Verdict {
    let text = metadata.to_string();
    admit(
        &cluster.index,
        &Arrival { namespace: "shop", metadata: &serde_json::from_str(&text).unwrap(), pod: &pod(containers) },
        fetched,
        NOW,
    )
}

fn outcome(verdict: Verdict) -> String {
    match verdict {
        Verdict::Change { pod: sized, .. } if sized.sizes() == pod(SIZED).sizes() => "sized".into(),
        Verdict::Change { pod: sized, .. } => format!("{:?}", sized.sizes()),
        Verdict::Unchanged(reasons) => reasons.last().map_or("unchanged".into(), |reason| reason.code.to_string()),
        Verdict::OwnerUnknown(_) => "look up".into(),
        Verdict::Probe => "probe".into(),
    }
}

#[test]
fn owners_resolve_from_memory_even_before_their_replica_set_or_job_is_seen() {
    let scheduled = format!("web-{}", NOW.as_second() / 60);
    let cases = [
        ("Deployment", "ReplicaSet", "web-abc"),
        ("CronJob", "Job", &scheduled),
        ("StatefulSet", "StatefulSet", "web"),
        ("DaemonSet", "DaemonSet", "web"),
        ("ReplicaSet", "ReplicaSet", "web"),
        ("Job", "Job", "web"),
    ];
    for (kind, owner_kind, owner) in cases {
        assert_eq!(
            outcome(verdict(&cluster(kind, []), &metadata(owner_kind, owner), TEMPLATE, None)),
            "sized",
            "{kind}"
        );
    }
}

#[test]
fn matching_labels_or_a_like_name_alone_make_no_owner() {
    let foreign = intermediate_owner("ReplicaSet", "web-abc", owned_by("Widget", "web"));
    let cases = [
        (cluster("Deployment", []), json!({"labels": {"app": "web"}}), "NoWorkload"),
        (cluster("Deployment", []), metadata("Widget", "web-abc"), "NoWorkload"),
        (cluster("Deployment", [foreign]), metadata("ReplicaSet", "web-abc"), "NoWorkload"),
        (cluster("Deployment", []), metadata("ReplicaSet", "web-api-abc"), "look up"),
        (cluster("Deployment", []), metadata("ReplicaSet", "web-other"), "look up"),
        (cluster("Deployment", []), merged(metadata("ReplicaSet", "web-abc"), "labels: {app: api}"), "look up"),
        (cluster("CronJob", []), metadata("Job", "web-20240101"), "look up"),
        (
            cluster("Job", [merged(workload("Job", "web", TEMPLATE), "metadata: {uid: earlier}")]),
            metadata("Job", "web"),
            "look up",
        ),
    ];
    for (cluster, metadata, expected) in cases {
        assert_eq!(outcome(verdict(&cluster, &metadata, TEMPLATE, None)), expected, "{metadata}");
    }
}

#[test]
fn other_projects_owners_resolve_from_memory_too() {
    let argo = merged(metadata("ReplicaSet", "web-abc"), "labels: {rollouts-pod-template-hash: abc}");
    let knative = |owner: &str, uid: &str| {
        merged(
            metadata("ReplicaSet", owner),
            &format!("labels: {{serving.knative.dev/service: web, serving.knative.dev/serviceUID: {uid}}}"),
        )
    };
    let revision = "web-00002-deployment-abc";
    let woken = intermediate_owner("ReplicaSet", revision, owned_by("Deployment", "web-00002-deployment"));
    let mut unnamed = Cluster::with([workload("Widget", "web", TEMPLATE)]);
    unnamed.record("", CachedObject::Access(WorkloadKind::named("example.com/v1", "Widget"), Some(Ok(()))));
    let cases = [
        (&cluster("Rollout", []), argo, "sized"),
        (&cluster("Service", []), knative(revision, "web"), "sized"),
        (&cluster("Service", [woken]), knative(revision, "web"), "sized"),
        (&cluster("Service", []), knative(revision, "earlier"), "look up"),
        (&cluster("Service", []), knative("stranger-abc", "web"), "look up"),
        (&cluster("Widget", []), metadata("Widget", "web"), "sized"),
        (&unnamed, metadata("Widget", "web"), "NoWorkload"),
        (&unnamed, metadata("Widget", "new"), "look up"),
    ];
    for (cluster, metadata, expected) in cases {
        assert_eq!(outcome(verdict(cluster, &metadata, TEMPLATE, None)), expected, "{metadata}");
    }
}

#[test]
fn a_fetched_owner_settles_what_names_cannot() {
    let read = |object: Value| Owner::read(&WorkloadKind::Job, &object.to_string()).unwrap();
    let by_hand = read(intermediate_owner("Job", "by-hand", owned_by("CronJob", "web")));
    assert_eq!(
        outcome(verdict(&cluster("CronJob", []), &metadata("Job", "by-hand"), TEMPLATE, by_hand.as_ref())),
        "sized"
    );

    let unseen = Cluster::with([recommendation("Job", "web", "app 250m/- -/-")]);
    assert_eq!(
        outcome(verdict(&unseen, &metadata("Job", "web"), TEMPLATE, read(workload("Job", "web", TEMPLATE)).as_ref())),
        "sized"
    );
}

#[test]
fn a_workload_that_an_operator_owns_is_still_a_workload() {
    let mut owned = workload("StatefulSet", "web", TEMPLATE);
    owned["metadata"]["ownerReferences"] = owned_by("Prometheus", "main");
    assert_eq!(
        outcome(verdict(&cluster("StatefulSet", [owned]), &metadata("StatefulSet", "web"), TEMPLATE, None)),
        "sized"
    );
}

#[test]
fn a_pod_is_unchanged_until_asked_and_on_any_doubt() {
    let job = |patch: &str| merged(workload("Job", "web", TEMPLATE), patch);
    let cases = [
        (yaml("{kind: Namespace, metadata: {name: shop}}"), "NamespaceNotEnabled"),
        (job("metadata: {annotations: null}"), "AutoDeployOff"),
        (job("metadata: {annotations: {snug.dev/apply.method: Magic}}"), "InvalidSetting"),
        (job("metadata: {annotations: {evpa.cloudpilot.ai/disable-proactive-update: 'true'}}"), "Paused"),
        (yaml("{kind: ResourceQuota, metadata: {name: q}, spec: {hard: {cpu: 100E}}}"), "Unreadable"),
        (job("metadata: {labels: {evpa.cloudpilot.ai/disable-proactive-update: 'true'}}"), "Paused"),
        (job("metadata: {annotations: {snug.dev/restore: 'true'}}"), "Restoring"),
        (cluster_settings("{enableWorkloadAutoscaler: 'False', limiterBurst: many}"), "SwitchedOff"),
        (
            yaml("{kind: VerticalPodAutoscaler, metadata: {name: v}, spec: {targetRef: {kind: Job, name: web}}}"),
            "ManagedByVPA",
        ),
    ];
    for (object, expected) in cases {
        assert_eq!(outcome(verdict(&cluster("Job", [object]), &metadata("Job", "web"), TEMPLATE, None)), expected);
    }
}

#[test]
fn the_record_never_pushes_annotations_over_their_limit() {
    let mut metadata = metadata("Job", "web");
    metadata["annotations"] = json!({"big": "x".repeat(MAX_ANNOTATION_BYTES - 10)});
    assert_eq!(outcome(verdict(&cluster("Job", []), &metadata, TEMPLATE, None)), "AnnotationsFull");
}

/// Admits a Pod, lets another webhook turn it into `meddled`, and is invoked again.
fn reinvoked(cluster: &Cluster, meddled: &str) -> Option<(Sizes, Sizes)> {
    let mut metadata = metadata("Job", "web");
    let Verdict::Change { records, .. } = verdict(cluster, &metadata, TEMPLATE, None) else { panic!("not sized") };
    metadata["annotations"] = json!({Originals::KEY: records[0].1});
    match verdict(cluster, &metadata, meddled, None) {
        Verdict::Change { pod: sized, records, .. } => {
            Some((sized.sizes(), Originals::decode(records[0].1.as_ref()?).unwrap().containers))
        }
        _ => None,
    }
}

#[test]
fn reinvocation_sizes_what_was_injected_and_compounds_nothing() {
    let sizes = |sized: &str, original: &str| Some((pod(sized).sizes(), pod(original).sizes()));
    let cluster = cluster("Job", []);
    assert_eq!(reinvoked(&cluster, SIZED), None);
    assert_eq!(
        reinvoked(&cluster, "app 250m/500m -/-; proxy 100m/- -/-"),
        sizes("app 250m/500m -/-; proxy 300m/- -/-", "app 100m/200m -/-; proxy 100m/- -/-")
    );
    assert_eq!(reinvoked(&cluster, "app 250m/2 -/-"), sizes("app 250m/2 -/-", "app 100m/2 -/-"));
}

#[test]
fn reinvocation_gives_back_the_room_that_an_injected_container_needs() {
    let cluster = cluster("Job", [yaml("{kind: ResourceQuota, metadata: {name: q}, spec: {hard: {cpu: 250m}}}")]);
    let (sizes, _) = reinvoked(&cluster, "app 250m/500m -/-; other 150m/- -/-").unwrap();
    assert_eq!(sizes, pod("app 100m/200m -/-; other 150m/- -/-").sizes());
}

#[test]
fn a_sidecar_is_sized_as_if_it_had_its_default_limit_already() {
    let range = "{kind: LimitRange, metadata: {name: r}, spec: {limits: [{type: Container, default: {cpu: 200m, memory: 1Gi}}]}}";
    let verdict = verdict(&cluster("Job", [yaml(range)]), &metadata("Job", "web"), "proxy -/- -/-", None);
    assert!(
        matches!(verdict, Verdict::Change { pod: sized, .. } if sized.sizes() == pod("proxy 300m/300m -/-").sizes())
    );
}

#[test]
fn a_scale_up_is_budgeted_before_the_applier_has_seen_it() {
    let mut cluster =
        cluster("ReplicaSet", [yaml("{kind: ResourceQuota, metadata: {name: q}, spec: {hard: {cpu: 1}}}")]);
    cluster.reconcile("web");
    cluster.apply(merged(workload("ReplicaSet", "web", TEMPLATE), "spec: {replicas: 8}"));
    let verdict = verdict(&cluster, &metadata("ReplicaSet", "web"), TEMPLATE, None);
    assert!(matches!(verdict, Verdict::Change { pod: sized, .. } if sized.sizes() == pod("app 125m/250m -/-").sizes()));
}

#[test]
fn under_the_patch_method_pods_get_their_template() {
    let patched = |kind| {
        merged(
            workload(kind, "web", TEMPLATE),
            "metadata: {annotations: {snug.dev/apply.method: PatchImmediateRollout}}",
        )
    };
    for (kind, expected) in [("StatefulSet", "TemplatePatched"), ("Job", "sized")] {
        assert_eq!(outcome(verdict(&cluster(kind, [patched(kind)]), &metadata(kind, "web"), TEMPLATE, None)), expected);
    }
}

#[test]
fn a_switch_to_the_patch_method_goes_on_sizing_until_the_first_patch() {
    let mut cluster = cluster("StatefulSet", []);
    cluster.reconcile("web");
    cluster.apply(merged(
        workload("StatefulSet", "web", TEMPLATE),
        "metadata: {annotations: {snug.dev/apply.method: PatchImmediateRollout}}",
    ));
    assert!(cluster.status("web").target.unwrap().in_template);
    assert_eq!(outcome(verdict(&cluster, &metadata("StatefulSet", "web"), TEMPLATE, None)), "sized");
}

#[test]
fn a_pod_with_a_copied_record_stays_as_valid_as_it_arrived() {
    let cases = [
        ("limits.memory: 10Gi", "app 50m/- 64Mi/-", "app 250m/- 100Mi/200Mi"),
        ("requests.memory: 500Mi", "app 50m/- 1Gi/2Gi", "app 250m/- 100Mi/200Mi"),
        ("requests.memory: 10Gi", "app 50m/- 1Gi/2Gi", "app 250m/- 1Gi/2Gi"),
    ];
    for (hard, original, expected) in cases {
        let arrived = "app 50m/- 100Mi/200Mi";
        let quota = yaml(&format!("{{kind: ResourceQuota, metadata: {{name: q}}, spec: {{hard: {{{hard}}}}}}}"));
        let record =
            Originals { containers: pod(original).sizes(), applied: pod(arrived).sizes(), ..Originals::default() };
        let mut metadata = metadata("ReplicaSet", "web-abc");
        metadata["annotations"] = json!({Originals::KEY: record.encode()});
        let Verdict::Change { pod: sized, .. } = verdict(&cluster("Deployment", [quota]), &metadata, arrived, None)
        else {
            panic!()
        };
        assert_eq!(sized.sizes(), pod(expected).sizes(), "{hard}");
    }
}
