use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::*;
use crate::api::pod_records::PodRecord;
use crate::fixtures::{Cluster, NOW, annotated, later, merged, owned_by, pod, recommendation, running, workload, yaml};
use crate::model::reason::Code::{self, *};
use crate::model::resources::Sizes;
use crate::reconcile::pods::plan::Step;

const SMALL: &str = "a 100m/- 64Mi/-";
const LARGE: &str = "a 250m/- 64Mi/-";

struct Seen {
    state: Code,
    step: Option<Step>,
    recheck: Option<Timestamp>,
}

fn plan_with(object: &Value, wanted: &str, adjust: impl FnOnce(&mut Cluster)) -> Seen {
    let mut cluster = Cluster::with([owner(""), recommendation("ReplicaSet", "web", wanted), object.clone()]);
    adjust(&mut cluster);
    let mut plan = cluster.reconcile("web");
    let off_target = plan.sizing.unwrap().status.pods.unwrap().off_target;
    let state = off_target.first().map_or(AtTarget, |pod| pod.note.reason.parse().unwrap());
    Seen { state, step: plan.pods.pop().map(|pod| pod.step), recheck: plan.recheck }
}

fn owner(settings: &str) -> Value {
    annotated(workload("ReplicaSet", "web", SMALL), settings)
}

fn plan_for(object: &Value, wanted: &str, now: Timestamp) -> Seen {
    plan_with(object, wanted, |cluster| cluster.now = now)
}

fn at(containers: &str) -> Value {
    running("p", owned_by("ReplicaSet", "web"), containers)
}

/// The Pod after the applier has taken the step, and before its kubelet has noticed.
fn after(mut object: Value, step: Option<Step>) -> Value {
    let (originals, attempt, sizes) = match step.unwrap() {
        Step::Resize { originals, attempt } => (Some(originals), Some(attempt.clone()), Some(attempt.to)),
        Step::Withdraw { attempt, back } => (None, Some(attempt), back),
        Step::Confirm { originals, .. } | Step::Forget { originals } => (Some(originals), None, None),
    };
    let mut patch = json!({"metadata": {"annotations": {Attempt::KEY: attempt.map(|attempt| attempt.encode())}}});
    if let Some(originals) = originals {
        patch["metadata"]["annotations"][Originals::KEY] = originals.encode().into();
    }
    if let Some(sizes) = sizes {
        patch["spec"]["containers"] = json!([{"name": "a", "resources": sizes["a"]}]);
    }
    json_patch::merge(&mut object, &patch);
    object
}

fn applied(mut object: Value) -> Value {
    object["status"]["containerStatuses"][0]["resources"] = object["spec"]["containers"][0]["resources"].clone();
    merged(object, "status: {conditions: null}")
}

fn sent() -> Value {
    after(at(SMALL), plan_for(&at(SMALL), LARGE, NOW).step)
}

fn resized() -> Value {
    after(applied(sent()), plan_for(&applied(sent()), LARGE, NOW).step)
}

fn read(object: &Value) -> RunningPod {
    let index = Cluster::with([owner(""), object.clone()]).index;
    index.workloads().next().unwrap().pods()[0].pod.clone()
}

fn destination(plan_for: Seen) -> Result<Sizes, Code> {
    match plan_for.step {
        Some(Step::Resize { attempt, .. }) => Ok(attempt.to),
        _ => Err(plan_for.state),
    }
}

fn with_condition(object: Value, kind: &str, reason: &str) -> Value {
    merged(object, &format!("status: {{conditions: [{{type: {kind}, status: 'True', reason: {reason}}}]}}"))
}

#[test]
fn a_resize_is_done_only_when_the_status_shows_it() {
    let waiting = [
        sent(),
        with_condition(applied(sent()), "PodResizeInProgress", "''"),
        merged(applied(sent()), "{metadata: {generation: 2}, status: {observedGeneration: 1}}"),
    ];
    for object in waiting {
        let Seen { state, step, recheck } = plan_for(&object, LARGE, NOW);
        assert_eq!((state, step, recheck), (Resizing, None, Some(later("5m"))));
    }
    let Seen { state, step, recheck } = plan_for(&resized(), LARGE, NOW);
    assert_eq!((state, step, recheck), (AtTarget, None, None));
}

#[test]
fn a_resize_that_was_recorded_and_never_sent_is_sent() {
    let mut crashed = sent();
    crashed["spec"] = at(SMALL)["spec"].clone();
    assert_eq!(destination(plan_for(&crashed, LARGE, later("1h"))), Ok(pod(LARGE).sizes()));
}

#[test]
fn a_resize_that_does_not_land_is_withdrawn_and_tried_again_later() {
    let cases = [
        ("PodResizePending", "Infeasible", "0s", PodResizePending),
        ("PodResizePending", "Deferred", "5m", PodResizePending),
        ("PodResizeInProgress", "Error", "2m", ResizeFailed),
        ("Ready", "''", "5m", ResizeFailed),
    ];
    for (kind, reason, timeout, code) in cases {
        let (stuck, deadline) = (with_condition(sent(), kind, reason), later(timeout));
        assert_eq!(
            plan_for(&stuck, LARGE, deadline - SignedDuration::from_secs(1)).step.is_some(),
            timeout == "0s",
            "{reason}"
        );
        let withdrawn = applied(after(stuck.clone(), plan_for(&stuck, LARGE, deadline).step));
        assert_eq!(withdrawn["spec"]["containers"][0]["resources"], json!(pod(SMALL).sizes()["a"]));

        let resting = plan_for(&withdrawn, LARGE, deadline);
        assert_eq!((resting.state, resting.step), (code, None));
        assert_eq!(destination(plan_for(&withdrawn, LARGE, resting.recheck.unwrap())), Ok(pod(LARGE).sizes()));
        assert_eq!(destination(plan_for(&withdrawn, "a 200m/- -/-", deadline)), Ok(pod("a 200m/- 64Mi/-").sizes()));
    }
}

#[test]
fn a_new_target_replaces_a_resize_that_is_still_waiting() {
    let Some(Step::Resize { attempt, .. }) = plan_for(&sent(), "a 200m/- -/-", NOW).step else { panic!("no resize") };
    assert_eq!((attempt.from, attempt.to), (pod(SMALL).sizes(), pod("a 200m/- 64Mi/-").sizes()));
}

#[test]
fn a_resource_dropped_from_the_target_goes_back_unless_someone_else_has_set_it() {
    assert_eq!(destination(plan_for(&resized(), "a -/- 64Mi/-", NOW)), Ok(pod(SMALL).sizes()));
    let by_hand =
        applied(merged(resized(), "spec: {containers: [{name: a, resources: {requests: {cpu: 250m, memory: 1Gi}}}]}"));
    assert_eq!(destination(plan_for(&by_hand, "a 250m/- -/-", NOW)), Err(AtTarget));
}

#[test]
fn an_unconfirmed_resize_is_not_taken_for_one_by_hand_when_the_next_is_never_sent() {
    let mut crashed = after(sent(), plan_for(&sent(), "a 200m/- -/-", NOW).step);
    crashed["spec"] = sent()["spec"].clone();
    assert_eq!(destination(plan_for(&applied(crashed), "a -/- 64Mi/-", NOW)), Ok(pod(SMALL).sizes()));
}

#[test]
fn only_a_resize_that_is_sent_and_stays_accounts_for_a_restart() {
    let Some(Step::Resize { originals, attempt }) = plan_for(&at(SMALL), LARGE, NOW).step else { panic!("no resize") };
    let attempt = Attempt { restarting: [("a".into(), 1)].into(), ..attempt };
    let sent = after(at(SMALL), Some(Step::Resize { originals, attempt }));
    let then = |object: Value, wanted| after(object.clone(), plan_for(&object, wanted, NOW).step);
    let confirmed = then(applied(sent.clone()), LARGE);
    let withdrawn = applied(then(with_condition(sent.clone(), "PodResizePending", "Infeasible"), LARGE));
    let mut unsent = sent.clone();
    unsent["spec"] = at(SMALL)["spec"].clone();
    let cases = [
        ("sent", sent, 1),
        ("confirmed", confirmed, 1),
        ("forgotten", then(withdrawn.clone(), SMALL), 0),
        ("withdrawn", withdrawn, 0),
        ("unsent", unsent, 0),
    ];
    for (name, mut object, excused) in cases {
        for count in [excused, excused + 1] {
            object["status"]["containerStatuses"][0]["restartCount"] = count.into();
            assert_eq!(originals::has_restarted_unasked(&read(&object), "a"), count > excused, "{name}: {count}");
        }
    }
}

#[test]
fn a_pod_of_a_patched_template_tells_an_owners_edit_from_a_resize_by_hand() {
    let record = Originals { containers: pod(LARGE).sizes(), applied: pod(SMALL).sizes(), ..Originals::default() };
    let annotations = json!({Originals::KEY: record.encode()});
    let other = "a 200m/- 64Mi/-";
    for (template, original) in [(other, other), (SMALL, LARGE)] {
        let (mut web, mut object) = (workload("ReplicaSet", "web", template), at(other));
        web["spec"]["template"]["metadata"]["annotations"] = annotations.clone();
        object["metadata"]["annotations"] = annotations.clone();
        let index = Cluster::with([web, object]).index;
        let created: Vec<Pod> = index.workloads().next().unwrap().current_originals().collect();
        assert_eq!(created[0].sizes(), pod(original).sizes(), "{template}");
    }
}

#[test]
fn a_pod_that_cannot_be_resized_without_harm_is_held() {
    let cases = [
        (at("a -/- -/-"), QoSChangeForbidden),
        (at("pod 1/- -/-; a 100m/- 64Mi/-"), PodNotResizable),
        (merged(at(SMALL), "spec: {os: {name: windows}}"), PodNotResizable),
        (merged(at(SMALL), "status: {containerStatuses: [{name: a, state: {waiting: {}}}]}"), ContainerNotRunning),
        (
            merged(at(SMALL), "{spec: {nodeName: node}, status: {phase: Pending, containerStatuses: []}}"),
            ContainerNotRunning,
        ),
        (merged(at(SMALL), "metadata: {annotations: {snug.dev/original-resources: '{\"v\": 2}'}}"), Unreadable),
    ];
    for (object, code) in cases {
        assert_eq!(destination(plan_for(&object, LARGE, NOW)), Err(code));
    }
    assert_eq!(
        destination(plan_with(&at(SMALL), LARGE, |cluster| cluster.index.cluster.support.served = false)),
        Err(ResizeUnsupported)
    );
    assert_eq!(
        destination(plan_with(&at(SMALL), LARGE, |cluster| cluster.apply(owner("apply.method: oncreate")))),
        Err(Deferred)
    );
}

#[test]
fn the_part_of_a_change_that_is_possible_goes_through() {
    let restarting = "spec: {containers: [{name: a, resizePolicy: [{resourceName: memory, restartPolicy: RestartContainer}], resources: {requests: {cpu: 1, memory: 1Gi}}}]}";
    let cases = [
        (merged(at("a 1/- 1Gi/-"), restarting), 34, "a 2/- 2Gi/-", "a 2/- 1Gi/-", RestartRequired),
        (at("a 1/1 1Gi/1Gi"), 33, "a 2/- 512Mi/-", "a 2/2 1Gi/1Gi", ResourceMemoryLimitCannotBeDecreased),
        (at("a 1/- 1Gi/2Gi"), 33, "a 2/- 512Mi/1Gi", "a 2/- 512Mi/2Gi", ResourceMemoryLimitCannotBeDecreased),
        (at("a 1/- 1Gi/-"), 33, "a 2/- 512Mi/1Gi", "a 2/- 512Mi/-", MemoryLimitsAddForbidden),
    ];
    for (object, minor, wanted, reached, code) in cases {
        let step = plan_with(&object, wanted, |cluster| cluster.index.cluster.support.minor = minor).step;
        let mut partly = applied(after(object.clone(), step));
        assert_eq!(partly["spec"]["containers"][0]["resources"], json!(pod(reached).sizes()["a"]));
        partly["spec"]["containers"][0]["resizePolicy"] =
            object["spec"]["containers"][0].get("resizePolicy").cloned().unwrap_or(json!([]));
        assert_eq!(
            destination(plan_with(&partly, wanted, |cluster| cluster.index.cluster.support.minor = minor)),
            Err(code)
        );
    }
}

#[test]
fn a_limit_that_snug_added_cannot_be_taken_off_a_running_pod() {
    let limited = applied(after(at(SMALL), plan_for(&at(SMALL), "a 100m/1 -/-", NOW).step));
    assert_eq!(destination(plan_for(&limited, "a 100m/- -/-", NOW)), Err(ResourceLimitsRemoveForbidden));
}

#[test]
fn one_containers_obstacle_holds_no_other() {
    let mut object = at("a 1/- -/-; b 1/- -/-");
    object["spec"]["containers"][1]["resizePolicy"] = yaml("[{resourceName: cpu, restartPolicy: RestartContainer}]");
    assert_eq!(destination(plan_for(&object, "a 2/- -/-; b 2/- -/-", NOW)), Ok(pod("a 2/- -/-; b 1/- -/-").sizes()));
}

#[test]
fn a_resize_never_brings_in_a_newer_limit_ranges_default() {
    let range = "{kind: LimitRange, metadata: {name: r}, spec: {limits: [{type: Container, default: {memory: 64Mi}}]}}";
    assert_eq!(
        destination(plan_with(&at(SMALL), "a 50m/- -/-", |cluster| cluster.apply(yaml(range)))),
        Err(PodNotResizable)
    );
}

#[test]
fn a_recommendation_for_no_container_of_the_pod_is_not_reached() {
    assert_eq!(destination(plan_for(&at(SMALL), "typo 1/- -/-", NOW)), Err(ContainerNotFound));
}

#[test]
fn a_memory_limit_stays_a_tenth_above_known_use() {
    let cases = [(None, "a 2/2 512Mi/512Mi"), (Some("465Mi"), "a 2/2 512Mi/512Mi"), (Some("466Mi"), "a 2/2 1Gi/1Gi")];
    for (used, reached) in cases {
        let object = merged(at("a 1/1 1Gi/1Gi"), "spec: {nodeName: node}");
        let usage = used.map(|used| ("p".into(), [("a".into(), yaml(&format!("memory: {used}")))].into()));
        let seen = plan_with(&object, "a 2/- 512Mi/-", |cluster| cluster.usage.extend(usage));
        assert_eq!(destination(seen), Ok(pod(reached).sizes()), "{used:?}");
    }
}

#[test]
fn after_a_refusal_of_the_memory_part_the_cpu_part_is_sent() {
    let (before, wanted) = (at("a 1/- 1Gi/2Gi"), "a 2/- 512Mi/1Gi");
    let Some(Step::Resize { attempt, .. }) = plan_for(&before, wanted, NOW).step else { panic!("no resize") };
    let failure = failure::from_refusal(422, "memory limits cannot be decreased", &[], NOW);
    let refused = after(before, Some(Step::Withdraw { attempt: Attempt { failure, ..attempt }, back: None }));
    assert_eq!(destination(plan_for(&refused, wanted, NOW)), Ok(pod("a 2/- 1Gi/2Gi").sizes()));
}

#[test]
fn a_pod_within_its_drift_thresholds_is_left_alone() {
    let cases =
        [("a 110m/- 70Mi/-", false), ("a 111m/- 70Mi/-", true), ("a 100m/- 73Mi/-", true), ("a 100m/1 -/-", true)];
    for (wanted, resized) in cases {
        let thresholds = owner("apply.drift-threshold.cpu: 10%, apply.drift-threshold.memory: 8Mi");
        let seen = plan_with(&at(SMALL), wanted, |cluster| cluster.apply(thresholds));
        assert_eq!((seen.step.is_some(), seen.state == AtTarget), (resized, !resized), "{wanted}");
    }
}
