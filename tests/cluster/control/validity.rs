//! Checks that a valid Pod stays valid when snug sizes it, with the real API server as the judge.

use std::time::Duration;

use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::{WITHOUT_RECOMMENDER, add_node};
use crate::support::api::{CLUSTER, Scope};
use crate::support::manifests::{annotated, merged, pod_of, recommendation, workload, yaml};
use crate::support::process::Snug;
use crate::support::{await_eq, await_within};

const NAMESPACES: usize = 100;
const PODS_IN_EACH: usize = 20;
const RESOURCES: [&str; 2] = ["cpu", "memory"];

/// Generates random objects. Amounts are drawn as millicores or mebibytes, so that one range suits both resources.
struct Generator(Rng);

impl Generator {
    fn chance(&mut self, percent: u8) -> bool {
        self.0.u8(..100) < percent
    }

    /// Writes an amount in one of the spellings that people use, some of which give fractional bytes.
    fn spell(&mut self, resource: &str, amount: u32) -> String {
        match (resource, self.0.u8(..6)) {
            ("cpu", 0) => format!("{}", f64::from(amount) / 1000.0),
            ("cpu", _) => format!("{amount}m"),
            (_, 0) => format!("{:.3}Gi", f64::from(amount) / 1024.0 + 0.001),
            (_, 1) => format!("{}k", amount * 1049),
            _ => format!("{amount}Mi"),
        }
    }

    fn amounts(&mut self, percent: u8, range: std::ops::Range<u32>) -> Value {
        let mut amounts = Map::new();
        for resource in RESOURCES {
            if self.chance(percent) {
                let amount = self.0.u32(range.clone());
                amounts.insert(resource.into(), self.spell(resource, amount).into());
            }
        }
        amounts.into()
    }

    fn ratios(&mut self, percent: u8) -> Value {
        let ratios = RESOURCES.into_iter().filter_map(|resource| {
            let ratio = self.chance(percent).then(|| self.0.choice(["1.5", "2", "2.007", "2.3", "4", "10"]))?;
            Some((resource.into(), ratio.into()))
        });
        Value::Object(ratios.collect())
    }

    fn limit_range(&mut self, index: usize) -> Value {
        let mut container = json!({
            "type": "Container", "min": self.amounts(40, 10..100), "max": self.amounts(50, 500..1500), "maxLimitRequestRatio": self.ratios(25),
            "default": self.amounts(30, 280..300), "defaultRequest": self.amounts(30, 200..250),
        });
        // Only the first LimitRange has defaults, because the API server picks among several at random, even without
        // snug.
        if index > 0 {
            container = json!({"type": "Container", "maxLimitRequestRatio": container["maxLimitRequestRatio"]});
        }
        let pod = json!({"type": "Pod", "min": self.amounts(25, 50..250), "max": self.amounts(30, 900..2500), "maxLimitRequestRatio": self.ratios(15)});
        let claim = json!({"type": "PersistentVolumeClaim", "max": {"storage": "1Gi"}});
        let mut limits = vec![container, pod, claim];
        limits.retain(|_| self.chance(70));
        json!({"kind": "LimitRange", "metadata": {"name": format!("range-{index}")}, "spec": {"limits": limits}})
    }

    fn quota(&mut self, name: &str) -> Value {
        let mut hard = Map::from_iter([("pods".into(), json!("50"))]);
        for (prefix, percent, range) in [("", 20, 900..2500), ("requests.", 40, 900..2500), ("limits.", 35, 1300..4000)]
        {
            let amounts = self.amounts(percent, range);
            hard.extend(
                amounts
                    .as_object()
                    .unwrap()
                    .iter()
                    .map(|(resource, amount)| (format!("{prefix}{resource}"), amount.clone())),
            );
        }
        let gold = "scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [gold]}]}";
        let scope = self.0.choice([
            "{}",
            "{}",
            "{}",
            "scopes: [NotBestEffort]",
            "scopes: [NotTerminating]",
            "scopes: [Terminating]",
            gold,
        ]);
        json!({"kind": "ResourceQuota", "metadata": {"name": name}, "spec": merged(json!({"hard": hard}), scope.unwrap())})
    }

    fn pod_spec(&mut self) -> Value {
        let shape = self.0.u8(..12);
        let mut container = |name: &str| {
            let resources = match shape {
                0 => json!({}),
                1..=3 => json!({"limits": self.amounts(100, 100..400)}),
                4 => json!({"requests": self.amounts(70, 100..250)}),
                _ => json!({"requests": self.amounts(95, 170..250), "limits": self.amounts(92, 255..340)}),
            };
            json!({"name": name, "image": "lab/busybox:1", "resources": resources})
        };
        let (mut containers, mut init) =
            (vec![container("app"), container("helper")], vec![container("proxy"), container("setup")]);
        init[0]["restartPolicy"] = "Always".into();
        containers.truncate(self.0.usize(1..=2));
        init.retain(|_| self.chance(30));
        self.0.shuffle(&mut init);
        let mut spec = json!({"containers": containers, "initContainers": init});
        if self.chance(15) {
            spec["resources"] = json!({"requests": self.amounts(60, 750..900), "limits": self.amounts(70, 905..1200)});
        }
        for extra in ["runtimeClassName: heavy", "priorityClassName: gold", "activeDeadlineSeconds: 600"] {
            if self.chance(15) {
                spec = merged(spec, extra);
            }
        }
        spec
    }

    fn settings(&mut self) -> &'static str {
        let boost =
            "startup-boost.enabled: 'true', startup-boost.cpu.multiplier: '3', startup-boost.memory.multiplier: '2'";
        let limits = [
            "containers.cpu.optimization-policy: RemoveLimits, containers.memory.optimization-policy: KeepRatio",
            "containers.cpu.optimization-policy: RequestsOnly, containers.memory.optimization-policy: RequestsAndLimits",
        ];
        self.0.choice(["", "", "", boost, boost, limits[0], limits[1]]).unwrap()
    }

    fn recommended_containers(&mut self) -> Value {
        let containers = ["app", "helper", "proxy", "setup"].map(|name| {
            let top = self.0.choice([60, 400, 400, 1500, 9000]).unwrap();
            let (requests, limits) = (self.amounts(85, 2..top), self.amounts(25, top + 5..top * 3));
            let is_empty = requests == json!({}) && limits == json!({});
            json!({"name": name, "requests": if is_empty { json!({"cpu": "1"}) } else { requests }, "limits": limits})
        });
        json!(containers)
    }
}

/// Fills a namespace with generated objects, and returns the Pods to try in it.
fn populate(scope: &Scope, generator: &mut Generator) -> Vec<Value> {
    for index in 0..generator.0.choice([0, 1, 1, 1, 2]).unwrap() {
        // The API server refuses some generated ranges as contradictory.
        while scope.try_apply(generator.limit_range(index)).is_err() {}
    }
    for index in 0..generator.0.choice([0, 1, 1, 2]).unwrap() {
        let name = format!("quota-{index}");
        scope.apply(generator.quota(&name));
        await_eq(|| scope.get("ResourceQuota", &name)["status"]["used"].is_object(), true);
    }
    // The ballast Pod uses up some of the quota, in the namespaces that accept it.
    let ballast = "{metadata: {name: ballast}, spec: {containers: [{name: app, image: i, resources: {limits: {cpu: 300m, memory: 300Mi}}}]}}";
    let _ = scope.create_pod(&yaml(ballast), false);

    let pods = (0..PODS_IN_EACH).map(|index| {
        let (name, spec) = (format!("case-{index}"), generator.pod_spec());
        let mut recommended = recommendation("ReplicaSet", &name, "{}");
        recommended["spec"]["containers"] = generator.recommended_containers();
        scope.apply(recommended);
        let mut owner = merged(workload("ReplicaSet", &name), "spec: {replicas: 0}");
        owner = annotated(owner, generator.settings());
        owner["spec"]["template"]["spec"] = merged(spec.clone(), "activeDeadlineSeconds: null");
        let mut pod = pod_of(&scope.apply(owner));
        pod["spec"] = spec;
        pod
    });
    pods.collect()
}

#[test]
fn every_pod_that_is_accepted_without_snug_is_accepted_with_it() {
    add_node();
    // Starting snug installs the CRDs. It also leaves a webhook configuration with no server, which is deleted next.
    drop(Snug::start("validity-snug", &["--roles=webhook"]));
    CLUSTER.delete("MutatingWebhookConfiguration", "snug");
    CLUSTER.apply(yaml("{kind: RuntimeClass, metadata: {name: heavy}, handler: heavy, overhead: {podFixed: {cpu: 120m, memory: 90Mi}}}"));
    CLUSTER.apply(yaml("{kind: PriorityClass, metadata: {name: gold}, value: 10}"));

    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut generator = Generator(Rng::with_seed(seed));
    let scopes: Vec<Scope> = (0..NAMESPACES).map(|index| Scope::create(&format!("validity-{index}"), true)).collect();
    let cases: Vec<(&Scope, Value)> = scopes
        .iter()
        .flat_map(|scope| populate(scope, &mut generator).into_iter().map(move |pod| (scope, pod)))
        .collect();
    let valid: Vec<_> =
        cases.iter().filter_map(|(scope, pod)| Some((scope, pod, scope.create_pod(pod, true).ok()?))).collect();

    let _snug = Snug::start("validity-snug", &[WITHOUT_RECOMMENDER]);
    for scope in &scopes {
        await_within(
            Duration::from_mins(5),
            || scope.list("Sizing").iter().filter(|sizing| sizing["status"]["target"].is_object()).count(),
            PODS_IN_EACH,
        );
    }
    let mut changed = 0;
    for (scope, pod, without) in &valid {
        // A quota's controller can miss the ballast Pod and count it later. snug leaves a Pod with no owner as it is.
        let is_still_valid =
            || scope.create_pod(&merged((*pod).clone(), "metadata: {ownerReferences: null}"), true).is_ok();
        let with = match scope.create_pod(pod, true) {
            Ok(with) => with,
            Err(refusal) if is_still_valid() => panic!("in {}: {refusal}\n{pod}", scope.0),
            Err(_) => continue,
        };
        let sizes = |pod: &Value| {
            ["initContainers", "containers"]
                .map(|list| (0..2).map(|index| pod["spec"][list][index]["resources"].clone()).collect::<Vec<_>>())
        };
        changed += usize::from(sizes(&with) != sizes(without));
        let class = &without["status"]["qosClass"];
        let owner = scope.get("ReplicaSet", pod["metadata"]["ownerReferences"][0]["name"].as_str().unwrap());
        let chose_limits = !owner["metadata"]["annotations"]["snug.dev/containers.cpu.optimization-policy"].is_null();
        assert!(chose_limits || class == "BestEffort" || with["status"]["qosClass"] == *class, "in {}: {pod}", scope.0);
    }
    println!("{} Pods, {} valid without snug and with it, {changed} changed", cases.len(), valid.len());
    assert!(valid.len() >= 1000 && changed * 10 > valid.len() * 8, "{changed} of {} changed", valid.len());
    let reasons = CLUSTER.get("Sizing", "").to_string();
    for reason in ["LimitRange", "ResourceQuota", "PodLevelResources", "QoSPreserved"] {
        assert!(reasons.contains(&format!(r#""reason":"{reason}""#)), "no Pod met {reason}");
    }
}
