use serde_json::{Value, json};

use crate::api::pod_records::{Attempt, Originals, PodRecord};
use crate::fixtures::{Cluster, annotated, merged, owned_by, pod, policy, recommendation, running, workload, yaml};
use crate::index::CachedObject;
use crate::model::usage::{Stall, Summary};
use crate::reconcile::pods::{Action, Step};

const OOM: &str = "reliability.oom.memory-bump-up";
const PRESSURE: &str = "reliability.cpu-pressure.cpu-bump-up";
const SMALL: &str = "app 100m/- 200Mi/1000Mi";

struct Scene {
    cluster: Cluster,
    kind: &'static str,
}

impl Scene {
    /// In `settings`, `oom.` and `cpu.` stand for the start of a bump-up's keys.
    fn new(kind: &'static str, template: &str, settings: &str) -> Self {
        let keys = settings.split("; ").filter(|key| !key.is_empty()).map(|key| match key.split_once('.') {
            Some(("oom", rest)) => format!("{OOM}.{rest}"),
            Some(("cpu", rest)) => format!("{PRESSURE}.{rest}"),
            _ => key.into(),
        });
        Self::with(kind, annotated(workload(kind, "web", template), &keys.collect::<Vec<_>>().join(", ")))
    }

    fn with(kind: &'static str, web: Value) -> Self {
        Self { cluster: Cluster::with([web, yaml("{kind: Node, metadata: {name: node}}")]), kind }
    }

    fn pod(&self, name: &str, containers: &str) -> Value {
        merged(running(name, owned_by(self.kind, "web"), containers), "spec: {nodeName: node}")
    }

    /// A Pod whose container was killed just now, and is running again.
    fn killed(&self, name: &str, containers: &str) -> Value {
        let mut pod = self.pod(name, containers);
        let status = &mut pod["status"]["containerStatuses"][0];
        (status["restartCount"], status["lastState"]) =
            (1.into(), json!({"terminated": {"reason": "OOMKilled", "finishedAt": self.cluster.now}}));
        pod
    }

    fn kill(&mut self, name: &str, containers: &str) -> &mut Self {
        self.cluster.wait("1s");
        self.cluster.apply(self.killed(name, containers));
        self
    }

    /// Pod `p` uses `used` on a node that stalls for this share of the time.
    fn press(&mut self, stall: f64, containers: &str, used: &str) -> &mut Self {
        self.cluster.apply(self.pod("p", containers));
        let pods = [("p".into(), [("app".into(), yaml(&format!("cpu: {used}")))].into())].into();
        let summary = Summary {
            pods,
            cpu_stall: Some(Stall { last_10_seconds: stall, last_minute: stall }),
            ..Summary::default()
        };
        self.cluster.record("node", CachedObject::Pressure(summary.pressure(30, Some(true), self.cluster.now)));
        self
    }

    fn wait(&mut self, duration: &str) -> &mut Self {
        self.cluster.wait(duration);
        self
    }

    #[track_caller]
    fn assert_next(&mut self, expected: &str) -> &mut Self {
        assert_eq!(json!(self.cluster.status("web").next_pod), json!(pod(expected).sizes()));
        self
    }

    fn reasons(&mut self) -> Vec<String> {
        self.cluster.status("web").reasons.into_iter().map(|note| note.reason).collect()
    }

    fn counts(&mut self) -> [u64; 2] {
        self.cluster.status("web").reliability.map_or([0; 2], |all| [all.oom_kills, all.cpu_pressure_events])
    }
}

#[test]
fn every_documented_configuration_does_what_it_says_under_both_prefixes() {
    let oom = |immediately: &str| {
        vec![
            (OOM, "enabled", "True,resource:daemonsets=False".to_owned()),
            (OOM, "percent", "20,resource:daemonsets=0".into()),
            (OOM, "min", "100Mi,resource:daemonsets=0Mi".into()),
            (OOM, "max", "2Gi".into()),
            (OOM, "apply-immediately", format!("{immediately},resource:daemonsets=Never,resource:statefulsets=Never")),
            (OOM, "period", "P4D".into()),
        ]
    };
    let cpu = |immediately: &str| {
        let values = [
            ("enabled", "True"),
            ("percent", "20"),
            ("min", "50m"),
            ("max", "500m"),
            ("apply-immediately", immediately),
            ("period", "P4D"),
        ];
        values.map(|(key, value)| (PRESSURE, key, value.to_owned())).to_vec()
    };
    let one = |family, key, value: &str| vec![(family, key, value.to_owned())];
    let always = |family| {
        [one(family, "enabled", "True"), one(family, "apply-immediately", "Always,resource:jobs=Never")].concat()
    };
    let (memory, more_cpu) = ("app 100m/- 300Mi/1200Mi", "app 150m/- 200Mi/1000Mi");
    // Each case has the settings, the kind, and the next Pod at once and after the next tick.
    let cases = [
        (oom("IfAutoDeployEnabled"), "Deployment", memory, memory),
        (oom("IfAutoDeployEnabled"), "StatefulSet", SMALL, memory),
        (oom("IfAutoDeployEnabled"), "DaemonSet", SMALL, SMALL),
        (oom("Never"), "Deployment", SMALL, memory),
        (one(OOM, "enabled", "False"), "Deployment", SMALL, SMALL),
        (one(OOM, "min", "100Mi,resource:daemonsets=0Mi"), "Deployment", SMALL, "app 100m/- 300Mi/1100Mi"),
        (one(OOM, "min", "100Mi,resource:daemonsets=0Mi"), "DaemonSet", SMALL, SMALL),
        (always(OOM), "ReplicaSet", memory, memory),
        (always(OOM), "Job", SMALL, memory),
        (cpu("Never"), "Deployment", SMALL, more_cpu),
        (cpu("IfAutoDeployEnabled"), "Deployment", more_cpu, more_cpu),
        (one(PRESSURE, "enabled", "False"), "Deployment", SMALL, SMALL),
        (one(PRESSURE, "min", "100m,resource:daemonsets=0m"), "Deployment", SMALL, "app 200m/- 200Mi/1000Mi"),
        (one(PRESSURE, "min", "100m,resource:daemonsets=0m"), "DaemonSet", SMALL, SMALL),
        (always(PRESSURE), "Job", SMALL, more_cpu),
    ];
    for prefix in ["snug.dev", "live.stormforge.io"] {
        for (settings, kind, at_once, after_a_tick) in &cases {
            let mut web = workload(kind, "web", SMALL);
            settings.iter().for_each(|(family, key, value)| {
                web["metadata"]["annotations"][format!("{prefix}/{family}.{key}")] = json!(value)
            });
            let mut scene = Scene::with(kind, web);
            scene.kill("q", SMALL).press(50.0, SMALL, "1").assert_next(at_once).wait("25h").assert_next(after_a_tick);
            assert_eq!(scene.counts(), [1, 1], "{settings:?}");
        }
    }
}

#[test]
fn a_bump_up_keeps_to_its_rule_and_to_the_other_settings() {
    let cases = [
        ("", "app -/- 64Mi/64Mi", "app -/- 164Mi/328Mi", false),
        ("", "app 1/1 64Mi/64Mi", "app 1/1 164Mi/164Mi", false),
        ("", "app -/- 20Gi/-", "app -/- 22Gi/-", false),
        ("oom.percent: 50; oom.min: 0Mi", "app -/- 100Mi/1000Mi", "app -/- 150Mi/1500Mi", false),
        (
            "apply.max-percent-increase: 0; auto-deploy.thresholds.memory.unit: 9Gi",
            SMALL,
            "app 100m/- 300Mi/1200Mi",
            false,
        ),
        ("containers.memory.limits.limit-request-ratio: 5", SMALL, "app 100m/- 300Mi/1500Mi", false),
        ("containers.memory.requests.max: 250Mi", SMALL, "app 100m/- 250Mi/1200Mi", true),
        ("containers.memory.limits.max: 1100Mi", SMALL, "app 100m/- 300Mi/1100Mi", true),
        ("containers.memory.optimization-policy: RequestsOnly", SMALL, "app 100m/- 300Mi/1000Mi", true),
        ("containers.memory.optimization-policy: DoNotOptimize", SMALL, SMALL, true),
    ];
    for (settings, template, expected, is_limited) in cases {
        let mut scene = Scene::new("StatefulSet", template, &format!("oom.enabled: true; {settings}"));
        scene.kill("p", template).assert_next(expected);
        assert_eq!(scene.reasons().contains(&"BumpUpLimited".into()), is_limited, "{settings}");
    }
}

#[test]
fn the_request_is_bumped_from_the_higher_of_current_and_recommended_and_returns_after_the_period() {
    for (recommended, bumped) in [("100Mi", "300Mi"), ("400Mi", "500Mi")] {
        let mut scene = Scene::new("ReplicaSet", SMALL, "oom.enabled: true");
        scene.cluster.apply(recommendation("ReplicaSet", "web", &format!("app -/- {recommended}/-")));
        let bumped = format!("app 100m/- {bumped}/1200Mi");
        scene.kill("p", SMALL).assert_next(&bumped).wait("90h").kill("q", SMALL).assert_next(&bumped);
        scene.wait("95h").assert_next(&bumped).wait("1h").assert_next(&format!("app 100m/- {recommended}/1000Mi"));
        assert_eq!(scene.cluster.status("web").reliability.unwrap().bump_ups, []);
    }
}

#[test]
fn with_no_recommendation_pods_return_to_their_template_and_the_target_goes() {
    let mut scene = Scene::new("ReplicaSet", SMALL, "oom.enabled: true; oom.period: PT1H");
    scene.kill("p", SMALL).cluster.reconcile("web");
    let raised = "app 100m/- 300Mi/1200Mi";
    let record = Originals { containers: pod(SMALL).sizes(), applied: pod(raised).sizes(), ..Originals::default() };
    scene.cluster.apply(merged(
        scene.pod("p", raised),
        &json!({"metadata": {"annotations": {Originals::KEY: record.encode()}}}).to_string(),
    ));
    assert_eq!(scene.cluster.ready("web"), "AtTarget");
    for _ in 0..2 {
        let steps = scene.wait("1h").cluster.reconcile("web").pods;
        assert!(matches!(&steps[0].step, Step::Resize { attempt, .. } if attempt.to == pod(SMALL).sizes()));
    }
    scene.cluster.apply(scene.pod("p", SMALL));
    scene.cluster.reconcile("web");
    assert_eq!(scene.cluster.status("web").target, None);
}

#[test]
fn a_kill_is_counted_once_wherever_the_status_shows_it() {
    let mut scene = Scene::new("ReplicaSet", SMALL, "");
    let mut terminated = scene.killed("p", SMALL);
    let status = terminated["status"]["containerStatuses"][0].as_object_mut().unwrap();
    status["state"] = status.remove("lastState").unwrap();
    for pod in [terminated.clone(), scene.killed("p", SMALL), merged(terminated, "status: {phase: Failed}")] {
        scene.cluster.apply(pod);
        assert_eq!(scene.counts(), [1, 0]);
    }
    let mut signalled = scene.killed("q", SMALL);
    signalled["status"]["containerStatuses"][0]["lastState"]["terminated"] =
        json!({"reason": "Error", "exitCode": 137});
    scene.cluster.apply(signalled);
    assert_eq!(scene.kill("r", SMALL).assert_next(SMALL).counts(), [2, 0]);
}

#[test]
fn ten_replicas_at_one_size_are_one_step_and_real_kills_escalate_to_the_ceiling() {
    let fixed = |size: &str| format!("app 1/1 {size}/{size}");
    let mut scene = Scene::new("StatefulSet", &fixed("100Mi"), "oom.enabled: true");
    (0..10).for_each(|index| _ = scene.kill(&format!("p{index}"), &fixed("100Mi")).assert_next(&fixed("200Mi")));
    for (at, next, is_pinned) in [("200Mi", "300Mi", false), ("300Mi", "400Mi", false), ("400Mi", "400Mi", true)] {
        assert_eq!(
            scene.kill("p0", &fixed(at)).assert_next(&fixed(next)).reasons().contains(&"BumpUpAtCeiling".into()),
            is_pinned
        );
    }

    for (size, settings, most) in
        [("16Mi", "", "116Mi"), ("100Mi", "oom.ceiling: 250Mi", "250Mi"), ("100Mi", "oom.ceiling: 6x", "600Mi")]
    {
        let mut scene = Scene::new("StatefulSet", &fixed(size), &format!("oom.enabled: true; {settings}"));
        for _ in 0..9 {
            let next = scene.cluster.status("web").next_pod["app"];
            scene.kill("p", &fixed(&crate::model::resources::Resource::Memory.show(next.limits.memory.unwrap())));
        }
        scene.assert_next(&fixed(most));
    }
}

#[test]
fn a_crash_looping_pod_is_raised_then_evicted_and_its_misleading_status_escalates_nothing() {
    let (before, raised) = ("app 1/1 64Mi/64Mi", "app 1/1 164Mi/164Mi");
    for (method, evicts) in [("WebhookHybridRollout", true), ("inplace", true), ("WebhookDeferredRollout", false)] {
        let mut scene = Scene::new("StatefulSet", before, &format!("oom.enabled: true; apply.method: {method}"));
        let looping = |scene: &Scene, containers: &str, annotations: Value| {
            let mut pod = merged(scene.killed("p", containers), "status: {conditions: []}");
            (pod["status"]["containerStatuses"][0]["state"], pod["metadata"]["annotations"]) =
                (json!({"waiting": {}}), annotations);
            pod
        };
        scene.cluster.apply(looping(&scene, before, json!({})));
        let step = scene.cluster.reconcile("web").pods.pop().map(|pod| pod.step);
        let Some(Step::Resize { originals, attempt }) = step else {
            assert!(!evicts && scene.wait("1h").cluster.reconcile("web").disruption.is_none());
            continue;
        };
        scene.cluster.apply(looping(
            &scene,
            raised,
            json!({Originals::KEY: originals.encode(), Attempt::KEY: attempt.encode()}),
        ));
        let Step::Confirm { originals, .. } = scene.cluster.reconcile("web").pods.remove(0).step else {
            panic!("not confirmed")
        };

        scene.wait("20s");
        scene.cluster.apply(looping(&scene, raised, json!({Originals::KEY: originals.encode()})));
        assert!(matches!(
            scene.cluster.reconcile("web").disruption.map(|disruption| disruption.action),
            Some(Action::Evict(_))
        ));
        assert_eq!(scene.assert_next(raised).counts(), [2, 0]);
    }
}

#[test]
fn auto_deploy_a_window_and_a_pause_decide_whether_it_is_applied_unasked() {
    let raised = "app 100m/- 300Mi/1200Mi";
    let cases = [
        ("auto-deploy: false", SMALL),
        ("auto-deploy: false; oom.apply-immediately: Always", raised),
        ("auto-deploy: false; reliability.oom.apply-memory-bump-up-immediately: always", raised),
    ];
    for (settings, expected) in cases {
        let mut scene = Scene::new("StatefulSet", SMALL, &format!("oom.enabled: true; {settings}"));
        assert_eq!(scene.kill("p", SMALL).cluster.reconcile("web").pods.len(), usize::from(expected == raised));
        scene.wait("48h").assert_next(expected).cluster.ask("web");
        assert_eq!(scene.assert_next(raised).cluster.status("web").answer.unwrap().note.reason, "Approved");
    }
    let mut closed = Scene::new("Deployment", SMALL, "oom.enabled: true; oom.apply-immediately: Always");
    closed.cluster.apply(policy("closed", ""));
    closed.kill("p", SMALL).assert_next(SMALL);
    Scene::new("StatefulSet", SMALL, "oom.enabled: true; disable-proactive-update: true")
        .kill("p", SMALL)
        .assert_next(SMALL);
}

#[test]
fn one_episode_of_pressure_is_one_bump() {
    let at = |cpu: &str| format!("app {cpu}/- -/-");
    let mut scene = Scene::new("DaemonSet", &at("100m"), "cpu.enabled: true");
    scene.press(29.0, &at("100m"), "1").assert_next(&at("100m"));
    scene.press(50.0, &at("100m"), "100m").assert_next(&at("100m"));
    scene.press(50.0, &at("100m"), "1").assert_next(&at("150m"));
    for stall in [50.0, 20.0, 50.0] {
        scene.wait("50h").press(stall, &at("150m"), "1");
        scene.press(50.0, &at("150m"), "1").assert_next(&at("150m"));
    }
    scene.press(5.0, &at("150m"), "1").assert_next(&at("150m"));
    assert_eq!(scene.press(50.0, &at("150m"), "1").assert_next(&at("200m")).counts(), [0, 2]);

    let mut unrequested = Scene::new("DaemonSet", "app -/- 1Gi/-", "cpu.enabled: true");
    assert_eq!(unrequested.press(50.0, "app -/- 1Gi/-", "1").counts(), [0, 0]);
}

#[test]
fn an_hpa_holds_a_cpu_bump_up_but_not_one_after_an_oom_kill() {
    let mut scene = Scene::new("StatefulSet", SMALL, "oom.enabled: true; cpu.enabled: true");
    let metrics = ["cpu", "memory"].map(|name| json!({"resource": {"name": name, "target": {"type": "Utilization"}}}));
    let spec = json!({"scaleTargetRef": {"kind": "StatefulSet", "name": "web"}, "metrics": metrics});
    scene.cluster.apply(json!({"kind": "HorizontalPodAutoscaler", "metadata": {"name": "h"}, "spec": spec}));
    scene.kill("q", SMALL).press(50.0, SMALL, "1").assert_next("app 100m/- 300Mi/1200Mi");
}

#[test]
fn a_raise_that_an_earlier_bump_up_left_on_a_pod_does_not_lift_the_ceiling() {
    let (template, raised) = ("app 1/1 100Mi/100Mi", "app 1/1 400Mi/400Mi");
    let mut scene = Scene::new("StatefulSet", template, "oom.enabled: true");
    let record = Originals { containers: pod(template).sizes(), applied: pod(raised).sizes(), ..Originals::default() };
    let mut killed = scene.killed("p", raised);
    killed["metadata"]["annotations"] = json!({Originals::KEY: record.encode()});
    scene.cluster.apply(killed);
    assert!(scene.assert_next(raised).reasons().contains(&"BumpUpAtCeiling".into()));
}

#[test]
fn a_bump_up_alone_stays_within_bounds_and_tightens_no_limit() {
    let cases = [
        ("app 1/1 256Mi/256Mi", "containers.memory.requests.max: 300Mi", "app 1/1 300Mi/300Mi"),
        ("app 1/- 64Mi/2Gi", "containers.memory.requests.min: 512Mi", "app 1/- 512Mi/2458Mi"),
        ("app 1/- 100Mi/-", "containers.memory.optimization-policy: RequestsAndLimits", "app 1/- 200Mi/-"),
    ];
    for (template, setting, expected) in cases {
        Scene::new("StatefulSet", template, &format!("oom.enabled: true; {setting}"))
            .kill("p", template)
            .assert_next(expected);
    }
}

#[test]
fn a_kill_counts_once_although_its_pod_is_gone_before_the_next_reconcile() {
    let mut scene = Scene::new("StatefulSet", SMALL, "oom.enabled: true");
    scene.kill("p", SMALL).cluster.record("p", CachedObject::Pod(None));
    assert_eq!([scene.counts(), scene.counts(), scene.counts()], [[1, 0]; 3]);
    assert!(scene.reasons().contains(&"BumpedUp".into()));
}
