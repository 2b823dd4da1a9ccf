use serde_json::{Value, json};

use crate::api::sizing::SizingStatus;
use crate::fixtures::{
    Cluster, NOW, annotated, launched, merged, owned_by, recommendation, running, sizes_in, workload,
};
use crate::model::resources::Resource;

fn cluster(settings: &str, template: &str, recommended: &str) -> Cluster {
    let web = annotated(workload("StatefulSet", "web", template), settings);
    let mut cluster = Cluster::with([web, recommendation("StatefulSet", "web", recommended)]);
    cluster.reconcile("web");
    cluster
}

fn web_pod(containers: &str) -> Value {
    merged(running("web-0", owned_by("StatefulSet", "web"), containers), "spec: {nodeName: node}")
}

fn cpu_totals(status: &SizingStatus) -> [String; 3] {
    let all = status.effective_requests();
    [all.baseline, all.requested, all.recommended].map(|amounts| Resource::Cpu.request().show(amounts.cpu))
}

fn note(status: &SizingStatus, reason: &str) -> String {
    status.reasons.iter().find(|note| note.reason == reason).map(|note| note.message.clone()).unwrap_or_default()
}

#[test]
fn totals_are_what_the_scheduler_counts_and_name_what_pins_them() {
    let cases = [
        ("", "init:migrate 2/- -/-; app 1/- -/-", "app 100m/- -/-", ["2", "2", "2"], "init container migrate"),
        ("", "init:migrate 2/- -/-; app 1/- -/-", "app 100m/- -/-; migrate 50m/- -/-", ["2", "100m", "100m"], ""),
        ("", "pod 2/4 -/-; app 1/- -/-", "app 100m/- -/-", ["2", "2", "2"], "set snug.dev/pod-level-requests=true"),
        ("pod-level-requests: 'true'", "pod 2/4 -/-; app 1/- -/-", "app 100m/- -/-", ["2", "100m", "100m"], ""),
        (
            "pod-level-requests: 'true'",
            "pod 2/2 1Gi/1Gi; app 1/- -/-",
            "app 100m/- -/-",
            ["2", "2", "100m"],
            "Guaranteed",
        ),
    ];
    for (settings, template, recommended, totals, pin) in cases {
        let mut cluster = cluster(settings, template, recommended);
        let admitted = cluster.admit(web_pod(template));
        assert_eq!(cluster.admit(admitted.clone()), admitted, "a second call changes {template}");
        cluster.apply(admitted);
        let status = cluster.status("web");
        assert_eq!(cpu_totals(&status)[..2], totals[..2], "{template}");
        assert!(pin == "Guaranteed" || cpu_totals(&status) == totals, "{template}: {:?}", cpu_totals(&status));
        let pinned = note(&status, "RequestPinned");
        assert!(pinned.contains(pin) && pinned.is_empty() == pin.is_empty(), "{template}: {pinned}");
        assert_eq!(cluster.ready("web"), "AtTarget", "{template}");
    }
}

#[test]
fn overhead_and_injected_sidecars_count_in_the_totals() {
    let mut cluster = cluster("", "app 1/- -/-", "app 100m/- -/-");
    let pod = cluster.admit(merged(web_pod("app 1/- -/-; proxy 500m/- -/-"), "spec: {overhead: {cpu: 250m}}"));
    cluster.apply(pod);
    assert_eq!(cpu_totals(&cluster.status("web")), ["1750m", "850m", "850m"]);
}

#[test]
fn an_init_container_alone_is_no_cause_to_touch_a_running_pod() {
    let template = "init:migrate 2/- -/-; app 1/- -/-";
    let mut cluster = cluster("apply.method: recreate", template, "migrate 50m/- -/-; app 1/- -/-");
    cluster.apply(web_pod(template));
    let plan = cluster.wait("1m").reconcile("web");
    assert!(plan.pods.is_empty() && plan.disruption.is_none(), "{plan:?}");
    assert!(note(&cluster.status("web"), "RequestPinned").contains("until it is replaced, because of init container"));
}

#[test]
fn an_init_container_that_is_killed_under_a_lower_limit_gets_its_baseline_back_in_a_new_pod() {
    let template = "init:migrate 1/1 1Gi/1Gi; app 1/1 1Gi/1Gi";
    let mut cluster = cluster("", template, "migrate -/- 64Mi/-");
    let mut pod = cluster.admit(web_pod(template));
    assert!(sizes_in(&pod).contains("memory limit 64Mi"));
    let killed = json!({"name": "migrate", "restartCount": 2, "state": {"waiting": {}}, "lastState": {"terminated": {"reason": "OOMKilled", "finishedAt": NOW}}});
    pod["status"] = json!({"phase": "Pending", "initContainerStatuses": [killed]});
    cluster.apply(pod);
    cluster.apply(crate::fixtures::pooled_node("node", "any"));
    cluster.reconcile("web");
    assert!(cluster.wait("10s").reconcile("web").disruption.is_some());
    assert!(!sizes_in(&cluster.wait("48h").admit(web_pod(template))).contains("64Mi"));
}

#[test]
fn no_pod_is_replaced_for_an_injected_sidecar() {
    let settings = "injected-containers: 'true', apply.method: recreate, apply.allow-downtime: 'true'";
    let mut cluster = cluster(settings, "app 1/- -/-", "app 1/- -/-; proxy 50m/- -/-");
    cluster.apply(web_pod("app 1/- -/-; proxy 500m/- -/-"));
    cluster.reconcile("web");
    assert!(cluster.wait("1m").reconcile("web").disruption.is_none());
    assert_eq!(cluster.ready("web"), "ReplacementWouldNotDiffer");
    cluster.delete(crate::index::Kind::Pod, "web-0");
    assert_eq!(cluster.status("web").next_pod["proxy"].to_string(), "cpu request 50m");
}

const GUARANTEED: &str = "app 4/4 1000Mi/1000Mi";
const GO: &str = "env: [{name: GOMEMLIMIT, value: 900MiB}, {name: GOMAXPROCS, value: '4'}]";

fn with_ceilings(settings: &str, template: &str, fields: &str, recommended: &str) -> Cluster {
    let web = launched(annotated(workload("StatefulSet", "web", template), settings), fields);
    let mut cluster = Cluster::with([web, recommendation("StatefulSet", "web", recommended)]);
    cluster.reconcile("web");
    cluster
}

#[test]
fn ceilings_keep_their_owners_proportion_in_new_pods_and_only_under_the_setting() {
    let on = "runtime-ceilings: 'true'";
    let node = "env: [{name: NODE_OPTIONS, value: --max-old-space-size=750}]";
    let cases = [
        (on, GUARANTEED, GO, "app 1500m/- 400Mi/-", "360MiB 2", "memory limit 400Mi"),
        (on, GUARANTEED, GO, "app 100m/- 2000Mi/-", "1800MiB 1", "memory limit 2000Mi"),
        ("", GUARANTEED, GO, "app 1500m/- 400Mi/-", "900MiB 4", "memory limit 990Mi"),
        (on, GUARANTEED, node, "app -/- 400Mi/-", "--max-old-space-size=300", "memory limit 400Mi"),
        (on, "app 4/- 1000Mi/-", GO, "app 1/- 400Mi/-", "360MiB 4", "memory request 400Mi"),
        (on, "app 1/4 500Mi/1000Mi", GO, "app 100m/- 400Mi/-", "900MiB 4", "memory limit 1000Mi"),
    ];
    for (settings, template, fields, recommended, values, size) in cases {
        let cluster = with_ceilings(settings, template, fields, recommended);
        let admitted = cluster.admit(launched(web_pod(template), fields));
        let variables = admitted["spec"]["containers"][0]["env"].as_array().unwrap().iter();
        let set: Vec<_> =
            variables.filter(|one| one["name"] != "SNUG_CEILINGS").map(|one| one["value"].as_str().unwrap()).collect();
        assert_eq!(set.join(" "), values, "{template} to {recommended}");
        assert!(sizes_in(&admitted).contains(size), "{}", sizes_in(&admitted));
        assert_eq!(cluster.admit(admitted.clone()), admitted, "a second call compounds");
    }
}

#[test]
fn a_running_pod_keeps_the_limit_that_its_process_was_told() {
    let mut cluster = with_ceilings("runtime-ceilings: 'true'", GUARANTEED, GO, "app -/- 400Mi/-");
    cluster.apply(launched(web_pod(GUARANTEED), GO));
    assert!(cluster.reconcile("web").pods.is_empty());
    assert_eq!(cluster.ready("web"), "RuntimeCeiling");
    cluster.apply(cluster.admit(launched(web_pod(GUARANTEED), GO)));
    assert_eq!(cluster.ready("web"), "AtTarget");
}

#[test]
fn a_pod_whose_lowered_ceiling_outlasts_a_raise_or_a_restore_is_off_target() {
    type Change = fn(&mut Cluster);
    let changes: [Change; 2] = [
        |cluster| cluster.apply(recommendation("StatefulSet", "web", "app -/- 1000Mi/-")),
        |cluster| cluster.annotate_namespace("restore: 'true'"),
    ];
    for change in changes {
        let mut cluster = with_ceilings("runtime-ceilings: 'true'", GUARANTEED, GO, "app -/- 400Mi/-");
        let mut pod = cluster.admit(launched(web_pod(GUARANTEED), GO));
        change(&mut cluster);
        let whole = web_pod(GUARANTEED);
        pod["spec"]["containers"][0]["resources"] = whole["spec"]["containers"][0]["resources"].clone();
        pod["status"] = whole["status"].clone();
        cluster.apply(pod);
        assert_eq!(cluster.ready("web"), "RuntimeCeiling");
        let workload = cluster.index.workloads().next().unwrap();
        assert!(workload.pods()[0].pod.spec.containers[0].launch.tunables[0].given.is_some());
    }
}
