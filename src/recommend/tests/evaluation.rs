use serde_json::{Value, json};

use super::{history, minutes, policy};
use crate::api::recommendation::RecommendationSpec;
use crate::api::sizing::{RecommenderStatus, TARGET_APPROVED};
use crate::fixtures::{
    Cluster, NOW, annotated, deployment_id, intermediate_owner, later, merged, owned_by, quantity, recommendation,
    running, workload,
};
use crate::index::CachedObject;
use crate::model::history::{History, Sample};
use crate::model::reason::{Code, Reason};
use crate::recommend::evaluation::{Evidence, Inputs, Trigger};

const WEEK: i64 = 7 * 1440;

pub struct Scene {
    pub cluster: Cluster,
    pub history: History,
    failure: Option<Reason>,
    trigger: Trigger,
}

impl Scene {
    pub fn new(settings: &str, objects: impl IntoIterator<Item = Value>) -> Self {
        let web = annotated(workload("Deployment", "web", "app 100m/- 100Mi/-"), settings);
        Self {
            cluster: Cluster::with(objects.into_iter().chain([web])),
            history: History::new(),
            failure: None,
            trigger: Trigger::Due,
        }
    }

    /// Gives the workload this usage since `NOW`, and moves the clock on by `length` minutes.
    fn using(&mut self, length: i64, cpu: f64, memory: f64) -> &mut Self {
        (self.history, self.cluster.now) =
            (history(minutes((1..=length).step_by(5).chain([length]), cpu, memory)), later(&format!("{length}m")));
        self
    }

    /// Evaluates and writes any Recommendation. Returns what was written, and the status.
    pub fn evaluate(&mut self) -> (Option<RecommendationSpec>, RecommenderStatus) {
        let now = self.cluster.now;
        let workload = self.cluster.index.workload(&deployment_id("web")).unwrap();
        let resolved = workload.resolve(now);
        let evidence = Evidence {
            history: &self.history,
            is_summary: false,
            source: Some("it"),
            failure: self.failure.as_ref(),
            listening_since: NOW,
            kruize: None,
        };
        let evaluation =
            Inputs::new(&workload, &resolved, &self.history, now).evaluate(&workload, &evidence, self.trigger, now);
        let spec = evaluation.writes(&workload, &resolved.settings, false).spec;
        if let Some(spec) = &spec {
            let metadata = json!({"name": "snug-deployment-web", "ownerReferences": owned_by("Deployment", "web")});
            self.cluster.apply(json!({"kind": "Recommendation", "metadata": metadata, "spec": spec}));
        }
        (spec, evaluation.status.unwrap())
    }

    /// Evaluates, and returns the reason and whether a Recommendation was written.
    fn outcome(&mut self) -> (String, bool) {
        let (spec, status) = self.evaluate();
        (status.note.reason, spec.is_some())
    }

    fn container(&mut self) -> Value {
        json!(self.evaluate().0.unwrap().containers[0])
    }
}

#[test]
fn a_steady_workload_is_written_when_it_appears_when_it_has_learned_and_when_it_changes() {
    let mut scene = Scene::new("schedule: '@daily'", []);
    assert_eq!(scene.outcome(), ("NotEnoughData".into(), false));
    let steps = [
        (1, 500.0, "Preliminary", true, "LearningPeriod"),
        (WEEK - 1, 505.0, "Preliminary", false, "LearningPeriod"),
        (WEEK, 500.0, "Computed", true, "Approved"),
        (WEEK + 60, 496.0, "Computed", false, "Approved"),
        (WEEK + 61, 520.0, "Computed", false, "Approved"),
        (WEEK + 62, 540.0, "Computed", true, "Approved"),
        (WEEK + 63, 400.0, "Computed", true, "AwaitingSchedule"),
    ];
    for (length, cpu, reason, is_written, gate) in steps {
        assert_eq!(scene.using(length, cpu, 500.0).outcome(), (reason.into(), is_written), "{length}");
        assert_eq!(scene.cluster.reason("web", TARGET_APPROVED), gate);
    }
}

#[test]
fn a_recommendation_is_renewed_before_its_validity_runs_out() {
    let mut scene = Scene::new("validity-period: P2D", []);
    assert_eq!([10, 1400, 1500].map(|length| scene.using(length, 500.0, 500.0).outcome().1), [true, false, true]);
}

#[test]
fn a_named_policy_outranks_goals_and_goals_wait_for_the_learning_period() {
    let goals = "cpu.optimization-goal: Savings, memory.optimization-goal: reliability";
    let cases = [
        (goals.to_owned(), 60, "balanced", ["1100m", "1200Mi"]),
        (goals.to_owned(), WEEK, "adaptive", ["1060m", "1200Mi"]),
        (format!("{goals}, recommendation-policy: peak"), 60, "peak", ["1000m", "1000Mi"]),
    ];
    for (settings, length, name, expected) in cases {
        let (spec, status) = Scene::new(&settings, [policy("")]).using(length, 1000.0, 1000.0).evaluate();
        let requests = spec.unwrap().containers[0].requests.unwrap();
        assert_eq!(status.policy, name);
        for (amount, expected) in [requests.cpu, requests.memory].into_iter().zip(expected.map(quantity)) {
            assert!(amount.unwrap().distance(expected) <= expected.scaled(11, 1000), "{settings}: {requests:?}");
        }
    }
}

#[test]
fn whatever_goes_wrong_the_last_recommendation_stays_and_a_reason_says_why() {
    type Mishap = fn(&mut Scene);
    let cases: [(Mishap, &str); 5] = [
        (|scene| scene.cluster.record("peak", CachedObject::RecommendationPolicy(None)), "PolicyNotFound"),
        (|scene| scene.cluster.apply(policy("evaluationPeriod: often")), "InvalidPolicy"),
        (|scene| scene.failure = Some(Code::SourceFailed.because("")), "SourceFailed"),
        (|scene| scene.history.clear(), "NotEnoughData"),
        (
            |scene| {
                scene.cluster.apply(merged(
                    recommendation("Deployment", "web", "app 1/- -/-"),
                    "metadata: {name: snug-deployment-web}",
                ))
            },
            "NameTaken",
        ),
    ];
    for (mishap, reason) in cases {
        let mut scene = Scene::new("recommendation-policy: peak", [policy("")]);
        assert!(scene.using(60, 500.0, 500.0).outcome().1);
        mishap(scene.using(90, 900.0, 900.0));
        assert_eq!(scene.outcome(), (reason.into(), false));
    }
}

#[test]
fn silence_is_stale_only_while_a_pod_runs() {
    let mut scene = Scene::new("", [intermediate_owner("ReplicaSet", "web-1", owned_by("Deployment", "web"))]);
    scene.using(60, 500.0, 500.0).cluster.wait("1h");
    assert_eq!(scene.outcome().0, "Preliminary");
    let mut pod = running("p", owned_by("ReplicaSet", "web-1"), "app -/- -/-");
    pod["status"]["conditions"][0]["lastTransitionTime"] = json!(NOW);
    scene.cluster.apply(pod);
    assert_eq!(scene.outcome(), ("StaleUsage".into(), false));
}

#[test]
fn a_startup_policy_fills_startup_and_one_that_is_gone_leaves_the_last_values() {
    let mut scene = Scene::new("startup-boost.enabled: true, startup-boost.recommendation-policy: peak", [policy("")]);
    let start = minutes(1..=1, 2004.0, 51.0).into_iter().map(|sample| Sample { is_startup: true, ..sample });
    scene.history = history(start.chain(minutes(2..=9, 0.0, 20.0)));
    let container = scene.container();
    assert_eq!(container["requests"], json!({"cpu": "25m", "memory": "30Mi"}));
    assert!(container["startup"]["cpu"].as_str().unwrap().starts_with("20"), "{container}");
    scene.cluster.record("peak", CachedObject::RecommendationPolicy(None));
    assert_eq!(scene.outcome(), ("PolicyNotFound".into(), false));
}

#[test]
fn kruizes_models_work_from_history_and_apply_one_or_report_all() {
    let kruize = |settings: &str| {
        let policy = policy(&format!(
            "strategyType: kruize, strategyPercentile: null, historyWindowDuration: null, kruize: {{{settings}}}"
        ));
        Scene::new("recommendation-policy: peak", [policy])
    };
    assert!(kruize("").using(20, 500.0, 500.0).evaluate().1.note.message.contains("120001"));
    let container = kruize("").using(60, 500.0, 500.0).container();
    assert!(container["requests"] == container["limits"] && container["requests"]["cpu"] == "499m", "{container}");
    let (spec, status) = kruize("mode: monitor").using(3 * 1440, 500.0, 500.0).evaluate();
    let reported: Vec<String> =
        status.reports.iter().map(|report| format!("{} {}", report.model, report.term)).collect();
    assert_eq!(
        (spec, reported.join(", ")),
        (None, "cost short, performance short, cost medium, performance medium".into())
    );
}

#[test]
fn a_limit_that_follows_the_request_has_room_for_a_start() {
    let cases = [
        ("app 1/1 1Gi/1Gi", "", 1080..1091),
        ("app 1/- 500Mi/2Gi", "", 240..244),
        ("app 1/- 500Mi/2Gi", "containers.memory.optimization-policy: RequestsAndLimits", 540..546),
    ];
    for (template, settings, mebibytes) in cases {
        let mut scene = Scene::new("", []);
        scene.cluster.apply(annotated(workload("Deployment", "web", template), settings));
        let start = minutes(1..=1, 100.0, 900.0).into_iter().map(|sample| Sample { is_startup: true, ..sample });
        scene.history = history(start.chain(minutes(2..=9, 100.0, 200.0)));
        let container = scene.container();
        let request = container["requests"]["memory"].as_str().unwrap().trim_end_matches("Mi").parse().unwrap();
        assert!(mebibytes.contains(&request), "{template}: {container}");
    }
}

#[test]
fn a_cpu_limit_holds_the_busiest_hour_and_the_starts_at_any_hour() {
    let cases = [
        ("", 2.0, 1500..1530),
        ("", 1800.0, 2680..2750),
        ("", 3900.0, 4000..4001),
        ("recommendation-policy: balanced", 2.0, 1500..1530),
    ];
    for (settings, start, millicores) in cases {
        let mut scene = Scene::new("", []);
        scene.cluster.apply(annotated(workload("Deployment", "web", "app 4/4 1Gi/1Gi"), settings));
        let start = minutes(1..=1, start, 200.0).into_iter().map(|sample| Sample { is_startup: true, ..sample });
        let is_busy = |minute: &i64| (600..660).contains(&(minute % 1440));
        let (busy, quiet): (Vec<i64>, Vec<i64>) = (2..=WEEK + 120).partition(is_busy);
        let mut samples: Vec<Sample> = start
            .chain(minutes(busy.into_iter(), 1000.0, 200.0))
            .chain(minutes(quiet.into_iter(), 50.0, 200.0))
            .collect();
        samples.sort_by_key(|sample| sample.end);
        (scene.history, scene.cluster.now) = (history(samples), later(&format!("{}m", WEEK + 120)));
        let request = quantity(scene.container()["requests"]["cpu"].as_str().unwrap());
        assert!(millicores.contains(&request.as_milli()), "{settings}: {request:?}");
    }
}

#[test]
fn a_vpa_that_doubts_its_own_target_is_not_followed() {
    for (condition, reason) in [("RecommendationProvided", "Preliminary"), ("LowConfidence", "NotEnoughData")] {
        let vpa = json!({
            "kind": "VerticalPodAutoscaler",
            "metadata": {"name": "v"},
            "spec": {"targetRef": {"kind": "Deployment", "name": "web"}, "updatePolicy": {"updateMode": "Off"}},
            "status": {
                "recommendation": {"containerRecommendations": [{"containerName": "app", "target": {"cpu": 1}}]},
                "conditions": [{"type": condition, "status": "True"}],
            },
        });
        let follow = json!({"kind": "RecommendationPolicy", "metadata": {"name": "vpa"}, "spec": {"source": "vpa"}});
        assert_eq!(Scene::new("recommendation-policy: vpa", [vpa, follow]).outcome().0, reason);
    }
}

#[test]
fn the_adaptive_strategy_follows_the_load_only_where_that_restarts_nothing() {
    let restarting =
        |resource: &str| format!("resizePolicy: [{{resourceName: {resource}, restartPolicy: RestartContainer}}]");
    let cases = [
        ("", String::new(), "", "@hourly"),
        ("apply.method: inplace", String::new(), "", "@hourly"),
        ("", restarting("memory"), "", "@hourly"),
        ("apply.method: inplace", restarting("memory"), "24h", ""),
        ("", restarting("cpu"), "24h", ""),
        ("schedule: PT6H", String::new(), "", "PT6H"),
        ("apply.method: recreate, schedule: '@hourly'", String::new(), "24h", "@hourly"),
        ("apply.method: WebhookDeferredRollout", String::new(), "168h", ""),
        ("auto-deploy: 'false'", String::new(), "168h", ""),
    ];
    for (settings, container, horizon, schedule) in cases {
        let web = annotated(workload("Deployment", "web", "app 100m/- 100Mi/-"), settings);
        let mut scene = Scene::new("", []);
        scene.cluster.apply(crate::fixtures::launched(web, &container));
        let working = scene.using(WEEK, 500.0, 500.0).evaluate().1.workings.remove(0);
        let basis = if horizon.is_empty() { "following the load".into() } else { format!("for the next {horizon}") };
        assert!(working.starts_with(&format!("app: cpu: {basis},")), "{settings} {container}: {working}");
        let in_effect = scene.cluster.status("web").settings.remove("schedule");
        assert_eq!(in_effect.map(|setting| setting.value).unwrap_or_default(), schedule, "{settings} {container}");
    }
}

#[test]
fn a_memory_limit_that_follows_an_adaptive_request_has_room_above_the_peak() {
    let mut scene = Scene::new("", []);
    assert_eq!(scene.using(WEEK, 500.0, 500.0).container()["requests"]["memory"], "519Mi");
    scene.cluster.apply(workload("Deployment", "web", "app 100m/100m 100Mi/100Mi"));
    assert_eq!(scene.container()["requests"]["memory"], "602Mi");
}

#[test]
fn a_preset_says_when_its_floor_decides_and_the_default_has_none() {
    let mut scene = Scene::new("", []);
    let (spec, status) = scene.using(60, 10.0, 50.0).evaluate();
    assert_eq!(spec.unwrap().containers[0].requests.unwrap().cpu, Some(quantity("25m")));
    assert!(matches!(&status.notes[..], [note] if note.message.contains("decides the cpu of 25m")), "{status:?}");
    let (spec, status) = scene.using(WEEK, 10.0, 50.0).evaluate();
    assert_eq!((spec.unwrap().containers[0].requests.unwrap().cpu, status.notes), (Some(quantity("11m")), vec![]));
}

#[test]
fn a_change_of_cpu_leaves_memory_alone() {
    let mut scene = Scene::new("", []);
    let memory = scene.using(WEEK, 500.0, 500.0).container()["requests"]["memory"].take();
    assert_eq!(scene.using(WEEK + 5, 900.0, 496.0).container()["requests"]["memory"], memory);
}

#[test]
fn a_surge_raises_cpu_and_keeps_memory_and_the_startup_values() {
    let mut scene = Scene::new("startup-boost.enabled: true, startup-boost.recommendation-policy: peak", [policy("")]);
    let mut evaluate = |trigger, startup_cpu, cpu, memory| {
        let start = minutes(1..=1, startup_cpu, 51.0).into_iter().map(|sample| Sample { is_startup: true, ..sample });
        scene.history = history(start.chain(minutes((2..=WEEK + 60).step_by(5), cpu, memory)));
        (scene.cluster.now, scene.trigger) = (later(&format!("{}m", WEEK + 60)), trigger);
        let container = scene.container();
        ["/requests/cpu", "/requests/memory", "/startup/cpu"].map(|path| container.pointer(path).unwrap().clone())
    };
    let before = evaluate(Trigger::Due, 2000.0, 500.0, 500.0);
    for (trigger, expected) in [(Trigger::Surge, [true, false, false]), (Trigger::Due, [true; 3])] {
        let after = evaluate(trigger, 3000.0, 900.0, 900.0);
        assert_eq!([0, 1, 2].map(|field| after[field] != before[field]), expected, "{trigger:?}: {after:?}");
    }
}

#[test]
fn a_minimum_of_replicas_that_keeps_pods_idle_is_pointed_out() {
    for (min_replicas, cpu, expected) in [(10, 14.0, Some("3 would carry")), (10, 49.0, None), (2, 1.0, None)] {
        let target = json!({"kind": "Deployment", "name": "web"});
        let spec = json!({"scaleTargetRef": target, "minReplicas": min_replicas, "targetCPUUtilizationPercentage": 50});
        let mut scene =
            Scene::new("", [json!({"kind": "HorizontalPodAutoscaler", "metadata": {"name": "h"}, "spec": spec})]);
        let note = scene.using(WEEK, cpu, 50.0).evaluate().1.notes.pop();
        assert_eq!(note.is_some(), expected.is_some(), "{note:?}");
        assert!(note.zip(expected).is_none_or(|(note, part)| note.message.contains(part)));
    }
}

#[test]
fn cpu_that_cannot_follow_its_load_up_is_sized_for_the_whole_day() {
    let busy_by_day = |scene: &mut Scene| {
        let at = |minute: i64| {
            minutes(minute..=minute, if (600..1200).contains(&(minute % 1440)) { 800.0 } else { 20.0 }, 50.0)
        };
        (scene.history, scene.cluster.now) = (history((1..=WEEK + 120).step_by(5).flat_map(at)), later("170h"));
    };
    let cpu = |scene: &mut Scene| {
        scene.evaluate().0.map(|spec| spec.containers[0].requests.unwrap().cpu.unwrap().as_milli() / 100)
    };
    let mut slow = Scene::new("apply.max-percent-increase: '20'", []);
    busy_by_day(&mut slow);
    assert_eq!(cpu(&mut slow), Some(8));

    let mut blind = Scene::new("", []);
    busy_by_day(&mut blind);
    assert_eq!(cpu(&mut blind), Some(0));
    blind.failure = Some(Code::SourceFailed.because(""));
    assert_eq!(cpu(&mut blind), None);
    blind.cluster.wait("61m");
    assert_eq!((cpu(&mut blind), blind.outcome().0), (Some(8), "SourceFailed".into()));
}
