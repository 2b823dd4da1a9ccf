use serde_json::{Value, json};

use super::*;
use crate::api::pod_records::{Attempt, Boost, Originals, PodRecord};
use crate::api::sizing::BOOST_READY;
use crate::fixtures::{
    Cluster, NOW, annotated, later, merged, owned_by, pod, policy, recommendation, running, workload, yaml,
};
use crate::index::{CachedObject, Kind, ObjectKey};
use crate::model::pod::Pod;
use crate::model::resources::{Resource, Sizes};
use crate::reconcile::admission::{Arrival, Verdict, admit};
use crate::reconcile::reconcile_boost;

const TEMPLATE: &str = "app 100m/200m 64Mi/128Mi";
const TRIPLE: &str = "cpu.multiplier: 3";

/// `boost` is the inside of a YAML map of keys under `startup-boost.`. Other keys start with `/`.
fn web(template: &str, boost: &str) -> Value {
    let keys = boost.split(", ").filter(|key| !key.is_empty()).chain(["enabled: true"]);
    let keys: Vec<String> =
        keys.map(|key| key.strip_prefix('/').map_or(format!("startup-boost.{key}"), String::from)).collect();
    annotated(workload("ReplicaSet", "web", template), &keys.join(", "))
}

fn with_startup(cpu: &str, startup: &str) -> Value {
    let mut recommendation = recommendation("ReplicaSet", "web", &format!("app {cpu}/- -/-"));
    recommendation["spec"]["containers"][0]["startup"] = yaml(startup);
    recommendation
}

/// The Pod's containers and annotations after admission.
fn admitted(cluster: &Cluster, containers: &Pod, annotations: &Value) -> (Pod, Value) {
    let metadata = json!({"ownerReferences": owned_by("ReplicaSet", "web"), "annotations": annotations}).to_string();
    let arrival = Arrival { namespace: "shop", metadata: &serde_json::from_str(&metadata).unwrap(), pod: containers };
    let Verdict::Change { pod: sized, records, .. } = admit(&cluster.index, &arrival, None, cluster.now) else {
        return (containers.clone(), annotations.clone());
    };
    let mut annotations = annotations.clone();
    json_patch::merge(&mut annotations, &json!(std::collections::BTreeMap::from_iter(records)));
    (containers.with_sizes(&sized.sizes()), annotations)
}

#[track_caller]
fn assert_boost(objects: Vec<Value>, template: &str, expected: &str, reason: &str) {
    let mut cluster = Cluster::with(objects);
    let (once, annotations) = admitted(&cluster, &pod(template), &json!({}));
    assert_eq!(
        (json!(once.sizes()), cluster.reason("web", BOOST_READY)),
        (json!(pod(expected).sizes()), reason.into())
    );
    assert_eq!(admitted(&cluster, &once, &annotations), (once, annotations), "reinvocation compounds");
}

#[test]
fn a_boost_is_trimmed_until_its_way_back_is_a_legal_resize() {
    let cases = [
        (TEMPLATE, TRIPLE, "app 300m/600m 64Mi/128Mi", "Boosted"),
        (TEMPLATE, "memory.multiplier: 1.5", "app 100m/200m 96Mi/128Mi", "Boosted"),
        (TEMPLATE, "memory.multiplier: 5", "app 100m/200m 128Mi/128Mi", "Boosted"),
        (
            TEMPLATE,
            "cpu.multiplier: 3, memory.multiplier: 2, update-resources: memory",
            "app 100m/200m 128Mi/128Mi",
            "Boosted",
        ),
        (
            TEMPLATE,
            "cpu.multiplier: 3, /containers.cpu.optimization-policy: RequestsOnly",
            "app 200m/200m 64Mi/128Mi",
            "Boosted",
        ),
        (
            TEMPLATE,
            "cpu.multiplier: 3, /containers.cpu.optimization-policy: RemoveLimits",
            "app 200m/200m 64Mi/128Mi",
            "Boosted",
        ),
        (TEMPLATE, "cpu.multiplier: 3, /containers.cpu.requests.max: 150m", "app 150m/300m 64Mi/128Mi", "Boosted"),
        (TEMPLATE, "cpu.multiplier: 3, limits-only: true", "app 100m/600m 64Mi/128Mi", "Boosted"),
        (
            "app 1/- -/-",
            "cpu.multiplier: 3, /containers.cpu.optimization-policy: RequestsAndLimits",
            "app 3/- -/-",
            "Boosted",
        ),
        ("app 1/1 1Gi/1Gi", "cpu.multiplier: 3, memory.multiplier: 2", "app 3/3 1Gi/1Gi", "Boosted"),
        ("app 1/1 1Gi/2Gi", "memory.multiplier: 2", "app 1/1 2047Mi/2Gi", "Boosted"),
        ("app 1/1 1Gi/1Gi", "cpu.multiplier: 3, limits-only: true", "app 1/1 1Gi/1Gi", "BoostTrimmed"),
        ("app -/- -/-", TRIPLE, "app -/- -/-", "BoostTrimmed"),
        ("pod 1/- -/-; app 100m/- -/-", TRIPLE, "app 100m/- -/-", "PodNotResizable"),
        (
            "app 100m/2 -/-",
            "cpu.multiplier: 3, /containers.cpu.optimization-policy: RequestsAndLimits",
            "app 300m/2 -/-",
            "Boosted",
        ),
        ("app 2/2 1Gi/1Gi", "cpu.multiplier: 3, /containers.cpu.limits.max: 1", "app 2/2 1Gi/1Gi", "BoostTrimmed"),
        (TEMPLATE, "", TEMPLATE, "NoStartupValue"),
        (TEMPLATE, "cpu.multiplier: 3, /schedule: often", TEMPLATE, "InvalidSetting"),
        (TEMPLATE, "cpu.multiplier: 3, /disable-proactive-update: true", TEMPLATE, "Paused"),
    ];
    for (template, boost, expected, reason) in cases {
        assert_boost(vec![web(template, boost)], template, expected, reason);
    }
}

#[test]
fn a_startup_value_counts_first_and_a_named_policy_allows_nothing_else() {
    const PLAIN: &str = "app 100m/- -/-";
    let named = "cpu.multiplier: 3, recommendation-policy: startup";
    let stale = merged(with_startup("50m", "cpu: 1"), "metadata: {creationTimestamp: '2020-01-01T00:00:00Z'}");
    let cases = [
        (TRIPLE, with_startup("50m", "{}"), "app 150m/- -/-", "Boosted"),
        (TRIPLE, with_startup("50m", "cpu: 1"), "app 1/- -/-", "Boosted"),
        ("", with_startup("500m", "cpu: 200m"), "app 500m/- -/-", "NoStartupValue"),
        (named, with_startup("50m", "cpu: 1"), "app 1/- -/-", "Boosted"),
        (named, with_startup("50m", "{}"), "app 50m/- -/-", "NoStartupValue"),
        ("recommendation-policy: startup, /validity-period: P2D", stale, PLAIN, "NoStartupValue"),
    ];
    for (boost, recommendation, expected, reason) in cases {
        assert_boost(vec![web(PLAIN, boost), recommendation], PLAIN, expected, reason);
    }
}

#[test]
fn a_boost_respects_windows_hpas_and_the_quota_of_every_replica() {
    let closed = policy("p", "");
    let mut deployment = Cluster::with([merged(web(TEMPLATE, TRIPLE), "kind: Deployment"), closed]);
    assert_eq!(deployment.reason("web", BOOST_READY), "WindowClosed");

    let hpa = yaml(
        "{kind: HorizontalPodAutoscaler, metadata: {name: h}, spec: {scaleTargetRef: {kind: ReplicaSet, name: web}}}",
    );
    assert_boost(vec![web(TEMPLATE, TRIPLE), hpa], TEMPLATE, "app 100m/600m 64Mi/128Mi", "Boosted");
    let ratio = yaml(
        "{kind: LimitRange, metadata: {name: r}, spec: {limits: [{type: Container, maxLimitRequestRatio: {cpu: 4}}]}}",
    );
    let limits_only = web(TEMPLATE, "cpu.multiplier: 3, limits-only: true");
    assert_boost(vec![limits_only, ratio], TEMPLATE, "app 100m/400m 64Mi/128Mi", "Boosted");
    let quota = yaml("{kind: ResourceQuota, metadata: {name: q}, spec: {hard: {cpu: 1}}}");
    assert_boost(
        vec![merged(web(TEMPLATE, TRIPLE), "spec: {replicas: 5}"), quota],
        TEMPLATE,
        "app 200m/400m 64Mi/128Mi",
        "Boosted",
    );
}

#[test]
fn a_cluster_or_a_container_that_cannot_give_it_back_gets_no_boost() {
    let mut old = Cluster::with([web(TEMPLATE, TRIPLE)]);
    old.index.cluster.support.served = false;
    assert_eq!(
        (admitted(&old, &pod(TEMPLATE), &json!({})).0, old.reason("web", BOOST_READY)),
        (pod(TEMPLATE), "ResizeUnsupported".into())
    );

    let mut restarting = pod(TEMPLATE);
    restarting.containers[0].restarts_on.push(Resource::Cpu);
    assert_eq!(admitted(&Cluster::with([web(TEMPLATE, TRIPLE)]), &restarting, &json!({})).0, restarting);
}

/// A boosted Pod, `p`, that was created and started at `NOW`, with the test as its applier and kubelet.
struct Life {
    cluster: Cluster,
    pod: Value,
}

impl Life {
    fn new(boost: &str) -> Self {
        let mut cluster =
            Cluster::with([web("app 100m/- -/-", &format!("{TRIPLE}, {boost}")), with_startup("50m", "{}")]);
        cluster.reconcile("web");
        let (_, annotations) = admitted(&cluster, &pod("app 100m/- -/-"), &json!({}));
        let mut life = Self { cluster, pod: running("p", owned_by("ReplicaSet", "web"), "app 150m/- -/-") };
        life.edit(
            json!({"metadata": {"annotations": annotations, "creationTimestamp": NOW}, "status": {"startTime": NOW}}),
        );
        life.set_ready(false, "0s");
        life
    }

    fn edit(&mut self, patch: Value) {
        json_patch::merge(&mut self.pod, &patch);
        self.cluster.apply(self.pod.clone());
    }

    fn set_ready(&mut self, ready: bool, since: &str) {
        let condition = json!({"type": "Ready", "status": if ready { "True" } else { "False" }, "lastTransitionTime": later(since)});
        self.edit(json!({"status": {"conditions": [condition]}}));
    }

    fn restart(&mut self, after_running: &str) {
        let status = &mut self.pod["status"]["containerStatuses"][0];
        status["restartCount"] = (status["restartCount"].as_u64().unwrap_or(0) + 1).into();
        status["lastState"] = json!({"terminated": {"startedAt": NOW, "finishedAt": later(after_running)}});
        status["state"] = json!({"running": {"startedAt": self.cluster.now}});
        self.edit(json!({}));
    }

    fn step(&self) -> Option<BoostStep> {
        let key = ObjectKey { namespace: "shop".into(), name: "p".into() };
        reconcile_boost(&self.cluster.index, &key, self.cluster.now).map(|step| step.step)
    }

    fn end(&self) -> BoostEnd {
        let Some(BoostStep::Lower(end)) = self.step() else { panic!("the boost does not end") };
        *end
    }

    fn resize(&mut self, to: &Sizes) {
        self.pod["spec"]["containers"][0]["resources"] = json!(to["app"]);
        self.pod["status"]["containerStatuses"][0]["resources"] = json!(to["app"]);
    }

    /// Takes every step that is due. Returns the CPU request, and how long after `NOW` the next step is.
    fn settle(&mut self) -> (String, Option<i64>) {
        for _ in 0..10 {
            let cpu = self.pod["spec"]["containers"][0]["resources"]["requests"]["cpu"].as_str().unwrap().to_owned();
            let boost = match self.step() {
                None => return (cpu, None),
                Some(BoostStep::Wait(until)) => return (cpu, Some(until.duration_since(NOW).as_secs())),
                Some(BoostStep::Finish { boost, .. }) => boost,
                Some(BoostStep::Raise { boost, .. }) => {
                    self.resize(&boost.boosted);
                    Some(boost)
                }
                Some(BoostStep::Lower(end)) => {
                    if let Some(record) = end.originals {
                        self.edit(json!({"metadata": {"annotations": {Originals::KEY: record.encode()}}}));
                    }
                    self.resize(&end.to);
                    Some(end.boost.into())
                }
            };
            self.edit(json!({"metadata": {"annotations": {Boost::KEY: boost.map(|boost| boost.encode())}}}));
        }
        panic!("it never settles")
    }
}

#[test]
fn a_boost_ends_when_both_gates_have_passed_or_at_its_maximum() {
    let gates = "min-boost-duration: 5m, min-ready-duration: 2m";
    let cases = [
        (gates, true, "1m", 300),
        (gates, true, "4m", 360),
        (gates, false, "0s", 900),
        ("max-boost-duration: 1m", false, "0s", 60),
        ("", true, "10s", 10),
    ];
    for (boost, ready, since, end) in cases {
        let mut life = Life::new(boost);
        life.set_ready(ready, since);
        life.cluster.now = later(&format!("{}s", end - 1));
        assert_eq!(life.settle(), ("150m".into(), Some(end)), "{boost}");
        life.cluster.wait("1s");
        assert_eq!((life.settle(), life.pod["metadata"]["annotations"].get(Boost::KEY)), (("50m".into(), None), None));
    }
}

#[test]
fn a_boosted_pod_that_no_node_has_room_for_gives_its_boost_up() {
    let mut life = Life::new("");
    let message = "0/1 nodes are available: 1 Insufficient cpu.";
    let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message, "lastTransitionTime": NOW});
    life.edit(json!({"spec": {"nodeName": null}, "status": {"phase": "Pending", "conditions": [condition]}}));
    assert_eq!(life.settle(), ("150m".into(), Some(120)));
    life.cluster.wait("2m");
    assert_eq!(life.settle().0, "50m");
}

#[test]
fn a_boost_ends_at_the_current_target_and_with_no_workload_at_its_own_record() {
    type Change = fn(&mut Cluster);
    let cases: [(Change, &str); 5] = [
        (|cluster| cluster.apply(with_startup("70m", "{}")), "70m"),
        (|cluster| cluster.apply(with_startup("2", "{}")), "150m"),
        (|cluster| cluster.apply(web("app 100m/- -/-", "/disable-proactive-update: true")), "50m"),
        (|cluster| cluster.apply(yaml("{kind: Namespace, metadata: {name: shop}}")), "50m"),
        (
            |cluster| {
                cluster
                    .record("web", CachedObject::gone(&Kind::Owner(crate::model::workload::WorkloadKind::ReplicaSet)))
            },
            "50m",
        ),
    ];
    for (change, cpu) in cases {
        let mut life = Life::new("");
        change(&mut life.cluster);
        assert_eq!(life.cluster.reconcile("web").pods, [], "a boosted Pod is not drift");
        life.set_ready(true, "0s");
        assert_eq!(life.settle(), (cpu.into(), None));
    }
}

#[test]
fn a_boosted_pod_is_at_its_target_and_listed_with_its_end() {
    let mut life = Life::new("/apply.method: recreate");
    assert_eq!(life.cluster.wait("1m").ready("web"), "AtTarget");
    let listed = life.cluster.status("web").boost.unwrap().pods.remove(0);
    assert_eq!(listed.note.message, "at its start, app: cpu request 50m to 150m");
    assert!(listed.next.ends_with(&later("15m").to_string()), "{}", listed.next);
}

#[test]
fn a_restart_boosts_again_only_when_asked_and_not_all_through_a_crash_loop() {
    for (boost, expected) in
        [("", ["50m"; 4]), ("on-restart: true, max-restart-boosts: 2", ["150m", "150m", "50m", "150m"])]
    {
        let mut life = Life::new(&format!("min-ready-duration: 1m, {boost}"));
        life.set_ready(true, "0s");
        let seen = ["1s", "1s", "1s", "1h"].map(|run| {
            life.cluster.wait("2m");
            assert_eq!(life.settle(), ("50m".into(), None));
            life.restart(run);
            life.settle().0
        });
        assert_eq!(seen, expected);
    }
}

#[test]
fn a_policys_boost_has_the_same_effect_as_the_annotations() {
    let boost = "{enabled: true, resourceMultipliers: {cpu: '2', memory: 2}, updateResources: [cpu], minBoostDuration: 5m, maxBoostDuration: 1h}";
    let spec = format!("updateSchedule: [{{name: r, mode: oncreate}}], resourceStartupBoost: {boost}");
    let mut cluster = Cluster::with([workload("Deployment", "web", "app 1/- 1Gi/-"), policy("p", &spec)]);
    let status = cluster.status("web");
    assert_eq!(status.boost.unwrap().next_pod, pod("app 2/- 1Gi/-").sizes());
    assert_eq!(status.settings["startup-boost.max-boost-duration"].value, "1h");
}

#[test]
fn a_boost_is_not_used_up_before_its_container_runs() {
    let mut life = Life::new("max-boost-duration: 1m");
    life.edit(json!({"spec": {"nodeName": "node"}, "status": {"phase": "Pending", "containerStatuses": []}}));
    assert_eq!(life.settle(), ("150m".into(), Some(3600)));
}

#[test]
fn a_target_that_keeps_the_boosted_size_does_not_make_it_the_original() {
    let mut life = Life::new("");
    life.edit(json!({"metadata": {"annotations": {Originals::KEY: null}}}));
    life.cluster.apply(with_startup("2", "{}"));
    life.cluster.reconcile("web");
    life.set_ready(true, "0s");
    let BoostEnd { originals: Some(originals), .. } = life.end() else { panic!() };
    assert_eq!(originals.containers, pod("app 50m/- -/-").sizes());
}

#[test]
fn an_end_that_is_recorded_and_never_sent_leaves_the_originals_whole() {
    let mut life = Life::new("");
    life.cluster.apply(with_startup("70m", "{}"));
    life.cluster.reconcile("web");
    life.set_ready(true, "0s");
    let BoostEnd { boost, originals: Some(originals), .. } = life.end() else { panic!() };
    life.edit(json!({"metadata": {"annotations": {Boost::KEY: boost.encode(), Originals::KEY: originals.encode()}}}));
    let steady = crate::index::originals::unboosted(&pod("app 150m/- -/-"), Some(&boost));
    assert_eq!((steady.sizes(), originals.containers), (originals.applied, pod("app 100m/- -/-").sizes()));
    assert_eq!(life.settle(), ("70m".into(), None));
}

#[test]
fn a_raise_that_is_under_way_outlives_the_end_of_the_boost() {
    let mut life = Life::new("");
    let [from, to] = ["app 150m/- -/1Gi", "app 150m/- -/2Gi"].map(|sizes| pod(sizes).sizes());
    life.pod["spec"]["containers"][0]["resources"] = json!(to["app"]);
    let raise = Attempt { from, to, at: NOW, restarts: None, restarting: [].into(), failure: None, part_of: None };
    life.edit(json!({"metadata": {"annotations": {Attempt::KEY: raise.encode()}}}));
    life.set_ready(true, "0s");
    life.cluster.wait("1m");
    let BoostEnd { attempt: Some(attempt), to, .. } = life.end() else { panic!() };
    assert_eq!(attempt, Attempt { from: pod("app 50m/- -/1Gi").sizes(), to, ..raise });
}

#[test]
fn a_boost_ends_as_near_its_steady_size_as_a_new_limit_range_allows() {
    let mut life = Life::new("");
    life.cluster.apply(web("app 100m/- -/-", "/disable-proactive-update: true"));
    life.cluster
        .apply(yaml("{kind: LimitRange, metadata: {name: r}, spec: {limits: [{type: Container, min: {cpu: 80m}}]}}"));
    life.set_ready(true, "0s");
    assert_eq!(life.settle().0, "80m");
}

#[test]
fn no_pod_is_evicted_for_a_replacement_whose_boost_fits_no_node() {
    for (multiplier, expected) in [(2, "Replacing"), (5, "ReplacementWouldNotFit")] {
        let web = web("app 100m/- -/-", &format!("cpu.multiplier: {multiplier}, /apply.method: recreate"));
        let node = yaml("{kind: Node, metadata: {name: node}, status: {allocatable: {cpu: 1}}}");
        let mut cluster = Cluster::with([merged(web, "spec: {replicas: 2}"), with_startup("200m", "{}"), node]);
        for name in ["a", "b"] {
            cluster.apply(merged(
                running(name, owned_by("ReplicaSet", "web"), "app 100m/- -/-"),
                "spec: {nodeName: node}",
            ));
        }
        cluster.reconcile("web");
        assert_eq!(cluster.wait("1m").ready("web"), expected);
    }
}
