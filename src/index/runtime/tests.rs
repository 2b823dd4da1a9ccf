//! Runtimes and heaps, from a workload's spec to its Pods.

use serde_json::{Value, json};

use crate::api::pod_records::{Originals, PodRecord};
use crate::api::sizing::{HEAP_BASELINE_READY, RUNTIME_DETECTED};
use crate::fixtures::{
    Cluster, annotated, launched, merged, owned_by, pod, policy, recommendation, running, workload, yaml,
};
use crate::reconcile::pods::Step;

const TEMPLATE: &str = "app -/- 2Gi/2Gi";
const FIXED: &str = "command: [java, -Xmx1000m]";
const SMALL_HEAP: &str = "{xms: 100Mi, xmx: 200Mi}";

fn web(launch: &str, settings: &str) -> Value {
    let ratio =
        "containers.memory.optimization-policy: RequestsAndLimits, containers.memory.limits.limit-request-ratio: 1";
    annotated(annotated(launched(workload("StatefulSet", "web", TEMPLATE), launch), ratio), settings)
}

fn with_heap(memory: &str, heap: &str) -> Value {
    let mut recommendation = recommendation("StatefulSet", "web", &format!("app -/- {memory}/-"));
    recommendation["spec"]["containers"][0]["heap"] = yaml::<Value>(&format!("heap: {heap}"))["heap"].take();
    recommendation
}

/// `memory` is a request and a limit, or one amount for both.
fn memory(amount: &str) -> String {
    if amount.contains('/') { format!("app -/- {amount}") } else { format!("app -/- {amount}/{amount}") }
}

#[test]
fn memory_never_falls_under_the_heap_that_the_next_pod_has() {
    let off = "disable-runtime-optimization: true";
    let cases = [
        (FIXED, "", "null", "1228Mi", None),
        (FIXED, off, "null", "1228Mi", None),
        ("command: [java, -Xmx2g]", "", "null", "2Gi", None),
        ("command: [/start.sh], env: [{name: JAVA_OPTS, value: -Xmx1000m}]", "", "null", "1228Mi", None),
        ("command: [java, -XX:MaxRAMPercentage=50]", "", "null", "400Mi/1255Mi", None),
        ("command: [java, -Xms1000m]", "", "null", "400Mi/1228Mi", None),
        ("command: [java, -XX:MaxRAM=4000m]", "", "null", "1228Mi", None),
        ("command: [python], env: [{name: JAVA_TOOL_OPTIONS, value: -Xmx1000m}]", "", "null", "1228Mi", None),
        (FIXED, "", SMALL_HEAP, "400Mi", Some("200Mi")),
        ("image: tomcat", "", SMALL_HEAP, "400Mi", Some("200Mi")),
        (FIXED, "", "{xms: 100Mi, xmx: 390Mi}", "557Mi", Some("390Mi")),
        (FIXED, "containers.java.max-heap.min: 300Mi", SMALL_HEAP, "500Mi", Some("300Mi")),
        (FIXED, "containers.java.max-heap.max: app=64Mi", SMALL_HEAP, "400Mi", Some("64Mi")),
        (FIXED, "apply.max-percent-decrease: 50", SMALL_HEAP, "1Gi", Some("767Mi")),
        (FIXED, "containers.memory.limits.max: 380Mi", SMALL_HEAP, "1228Mi", None),
        (FIXED, "containers.java.max-heap.min: 8Gi, containers.memory.requests.max: 2Gi", SMALL_HEAP, "2Gi", None),
        (FIXED, off, SMALL_HEAP, "1228Mi", None),
        (FIXED, "containers.memory.requests.max: 300Mi", SMALL_HEAP, "1228Mi", None),
        (FIXED, "apply.method: PatchImmediateRollout", SMALL_HEAP, "1228Mi", None),
        ("command: [java, -Xmx1000m, -Xmn500m]", "", SMALL_HEAP, "1228Mi", None),
        ("command: [java], env: [{name: _JAVA_OPTIONS, valueFrom: {}}]", "", SMALL_HEAP, "2Gi", None),
    ];
    for (launch, settings, heap, expected, xmx) in cases {
        let status = Cluster::with([web(launch, settings), with_heap("400Mi", heap)]).status("web");
        let outcome = (status.next_pod, json!(status.next_heaps)["app"]["xmx"].clone());
        assert_eq!(outcome, (pod(&memory(expected)).sizes(), json!(xmx)), "{launch} {settings} {heap}");
    }
}

#[test]
fn a_heap_is_not_set_where_a_limit_cannot_hold_it_or_a_release_has_raised_its_own() {
    let range =
        yaml("{kind: LimitRange, metadata: {name: r}, spec: {limits: [{type: Container, max: {memory: 2Gi}}]}}");
    let status = Cluster::with([web(FIXED, ""), with_heap("4Gi", "{xms: 1Gi, xmx: 3Gi}"), range]).status("web");
    assert_eq!((status.next_heaps.len(), status.reasons[0].reason.as_str()), (0, "JVMHeapNotSet"));

    let mut cluster =
        Cluster::with([web(FIXED, "containers.memory.requests.max: 500Mi"), with_heap("400Mi", SMALL_HEAP)]);
    let before = cluster.status("web").next_heaps;
    cluster.apply(with_heap("900Mi", "{xms: 100Mi, xmx: 300Mi}"));
    assert_eq!(cluster.status("web").next_heaps, before, "a heap that is held stays where it was");
    cluster.apply(web("command: [java, -Xmx1500m]", ""));
    let status = cluster.status("web");
    assert_eq!((status.next_heaps.len(), status.next_pod), (0, pod(&memory("1778Mi")).sizes()));
}

#[test]
fn a_running_jvm_keeps_memory_for_the_heap_that_it_has() {
    let given = |heap: &str| format!("{FIXED}, env: [{{name: _JAVA_OPTIONS, value: -Dsnug.dev/heap=1 {heap}}}]");
    let (share, same, near) =
        ("command: [java, -XX:MaxRAMPercentage=50]", given("-Xms100m -Xmx200m"), given("-Xms100m -Xmx205m"));
    let cases = [
        (FIXED, "2Gi", "400Mi", SMALL_HEAP, "JVMHeapDrift"),
        (FIXED, "2Gi", "2Gi", SMALL_HEAP, "JVMHeapDrift"),
        (FIXED, "2Gi", "1500Mi", SMALL_HEAP, "Resizing"),
        ("image: tomcat", "2Gi", "1500Mi", SMALL_HEAP, "JVMHeapDrift"),
        (&same, "400Mi", "400Mi", SMALL_HEAP, "AtTarget"),
        (&near, "400Mi", "400Mi", SMALL_HEAP, "AtTarget"),
        (&same, "1228Mi", "400Mi", "null", "JVMHeapDrift"),
        (share, "2Gi", "1500Mi", "null", "Resizing"),
    ];
    for (launch, has, wanted, heap, expected) in cases {
        let running = launched(running("p", owned_by("StatefulSet", "web"), &memory(has)), launch);
        let mut cluster =
            Cluster::with([web(launch, "apply.drift-threshold.memory: 10%"), with_heap(wanted, heap), running]);
        assert_eq!(cluster.ready("web"), expected, "{launch} {wanted} {heap}");
    }
}

#[test]
fn cuts_in_place_do_not_add_up_to_less_than_a_share_of_the_first_limit() {
    let share = "command: [java, -XX:MaxRAMPercentage=50]";
    let at = |amount: &str| launched(running("p", owned_by("StatefulSet", "web"), &memory(amount)), share);
    let with_record = |amount: &str, record: &Originals| {
        let mut pod = at(amount);
        pod["metadata"]["annotations"] = json!({Originals::KEY: record.encode()});
        pod
    };
    let raised = Originals { containers: pod(TEMPLATE).sizes(), ..Originals::default() };
    let mut cluster = Cluster::with([web(share, ""), with_heap("2500Mi", "null"), with_record("4Gi", &raised)]);
    let Step::Resize { originals, .. } = cluster.reconcile("web").pods.remove(0).step else { unreachable!() };
    cluster.apply(with_record("2Gi/2500Mi", &originals));
    cluster.apply(with_heap("2Gi", "null"));
    assert_eq!(cluster.ready("web"), "JVMHeapDrift");
}

#[test]
fn labels_outrank_detection_and_policies_select_on_the_primary_runtime() {
    let targets = "targetRefs: [{apiVersion: apps/v1, kind: Deployment, labelSelector: {matchLabels: {evpa.cloudpilot.ai/primary-runtime-language: java}}}]";
    let cases = [
        ("", true, "Detected", "JVMHeapKnown"),
        ("snug.dev/primary-container: proxy", false, "Detected", "JVMHeapKnown"),
        ("evpa.cloudpilot.ai/container-runtime-language.app: ruby", false, "Detected", ""),
        ("snug.dev/container-runtime-language.proxy: Java", true, "Detected", "JVMHeapUnknown"),
        (
            "snug.dev/container-runtime-language.app: cobol, snug.dev/primary-runtime-language: php",
            true,
            "InvalidSetting",
            "JVMHeapKnown",
        ),
    ];
    for (labels, is_selected, detection, baseline) in cases {
        let web = launched(workload("Deployment", "web", "app -/- 2Gi/2Gi; proxy -/- 1Gi/-"), FIXED);
        let mut cluster =
            Cluster::with([merged(web, &format!("metadata: {{labels: {{{labels}}}}}")), policy("java", targets)]);
        let reasons = [RUNTIME_DETECTED, HEAP_BASELINE_READY].map(|condition| cluster.reason("web", condition));
        assert_eq!(
            (cluster.status("web").policy.is_some(), reasons),
            (is_selected, [detection, baseline].map(String::from)),
            "{labels}"
        );
    }
}

#[test]
fn a_heap_that_is_a_share_of_the_limit_gets_no_headroom_to_fill() {
    for (launch, expected) in [("command: [java]", "1500Mi/2Gi"), (FIXED, "1500Mi/3000Mi")] {
        let web = launched(workload("StatefulSet", "web", TEMPLATE), launch);
        assert_eq!(
            Cluster::with([web, with_heap("1500Mi", "null")]).status("web").next_pod,
            pod(&memory(expected)).sizes()
        );
    }
}
