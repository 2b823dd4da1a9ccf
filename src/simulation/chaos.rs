//! How a history begins, and what can happen in it.

use jiff::SignedDuration;
use serde_json::{Value, json};

use super::kubelet::{Needs, restart};
use super::{WORKLOADS, World};
use crate::fixtures::{pod, quantity, recommendation, workload, yaml};

/// Templates of each QoS class. No amount here is one that snug could come to, so an owner's values can be told from
/// its own.
const TEMPLATES: [&str; 5] = [
    "app 113m/333m 113Mi/333Mi",
    "app 331m/331m 331Mi/331Mi",
    "app 553m/1101m 553Mi/1101Mi",
    "app 223m/- 221Mi/443Mi",
    "app -/- -/-",
];
const AMOUNTS: [u32; 5] = [40, 140, 240, 440, 840];

pub const HPA_TARGET: u32 = 60;

const SETTINGS: [(&str, &[&str]); 14] = [
    ("hpa.preserve-horizontal-scale-point", &["true", "true", "false"]),
    (
        "apply.method",
        &[
            "WebhookHybridRollout",
            "WebhookImmediateRollout",
            "PatchImmediateRollout",
            "oncreate",
            "inplace",
            "recreate",
        ],
    ),
    ("auto-deploy", &["true", "true", "true", "false"]),
    ("disable-proactive-update", &["false", "false", "false", "true"]),
    ("restore", &["false", "false", "false", "false", "true", "replace"]),
    ("containers.memory.optimization-policy", &["RequestsRaiseLimitsIfNeeded", "KeepRatio"]),
    ("guard.soak", &["0s", "30s"]),
    ("schedule", &["@hourly", "@hourly", "@hourly", "not a schedule"]),
    ("apply.max-percent-decrease", &["none", "50"]),
    ("startup-boost.enabled", &["true", "false"]),
    ("startup-boost.min-ready-duration", &["0s", "40s"]),
    ("startup-boost.on-restart", &["true", "false"]),
    ("reliability.oom.memory-bump-up.enabled", &["true", "false"]),
    (
        "containers.cpu.optimization-policy",
        &["RequestsRaiseLimitsIfNeeded", "RequestsOnly", "RequestsAndLimits", "RemoveLimits"],
    ),
];

impl World {
    pub fn set_up(&mut self) {
        self.put("Namespace", "shop", Some(yaml("metadata: {labels: {snug.dev/enabled: 'true'}}")));
        let cpu = self.random.choice(["64", "64", "3"]).unwrap();
        self.put("Node", "node", Some(yaml(&format!("status: {{allocatable: {{cpu: {cpu}, memory: 64Gi}}}}"))));
        match self.random.u8(0..4) {
            0 => self.put(
                "LimitRange",
                "only",
                Some(yaml("spec: {limits: [{type: Container, min: {cpu: 100m}, maxLimitRequestRatio: {memory: 3}}]}")),
            ),
            1 => self.put("ResourceQuota", "only", Some(yaml("spec: {hard: {cpu: 5600m}}"))),
            _ => {}
        }
        for name in WORKLOADS {
            let mut need = |amount: &str| if self.random.u8(0..3) == 0 { quantity(amount) } else { quantity("0") };
            let needs =
                Needs { memory_to_start: need("300Mi"), memory_at_peak: need("300Mi"), cpu_to_start: need("300m") };
            self.log(format!("{name} has {needs:?}"));
            self.needs.insert(name, needs);
            let mut deployment = workload("Deployment", name, "app -/- -/-");
            deployment["spec"]["strategy"] = yaml("rollingUpdate: {maxSurge: 1, maxUnavailable: 0}");
            deployment["spec"]["replicas"] = self.random.u8(1..=3).into();
            deployment["metadata"]["annotations"]["snug.dev/startup-boost.cpu.multiplier"] = "2".into();
            if self.random.u8(0..4) == 0 {
                let policy = json!([{"resourceName": "memory", "restartPolicy": "RestartContainer"}]);
                deployment["spec"]["template"]["spec"]["containers"][0]["resizePolicy"] = policy;
            }
            self.put("Deployment", name, Some(deployment));
            if self.random.u8(0..4) == 0 {
                self.put("HorizontalPodAutoscaler", name, Some(hpa(name)));
            }
            self.release(name);
            SETTINGS
                .into_iter()
                .filter(|(key, _)| !["restore", "schedule", "disable-proactive-update"].contains(key))
                .for_each(|setting| self.set(name, setting));
            self.recommend(name);
        }
        self.restart();
    }

    pub fn take_any_step(&mut self) {
        let name = self.random.choice(WORKLOADS).unwrap();
        let pod = self.random.choice(self.server.names("Pod")).unwrap_or_default();
        match self.random.u8(0..100) {
            0..30 => _ = self.reconcile_next(),
            30..48 => self.catch_up(6),
            48..60 => self.control(name),
            60..78 => self.run_pod(&pod),
            78..88 => {
                self.now += SignedDuration::from_secs(self.random.choice([1, 5, 30, 400]).unwrap());
                self.catch_up(0);
            }
            88..91 => self.recommend(name),
            91..94 => {
                let setting = self.random.choice(SETTINGS).unwrap();
                self.set(name, setting);
            }
            _ => self.disturb(name, &pod),
        }
    }

    fn disturb(&mut self, name: &'static str, pod: &str) {
        let sizing = format!("deployment-{name}");
        let now = self.now;
        let what = self
            .random
            .choice(["release", "scale", "apply", "delete a Pod", "OOMKilled", "Error", "delete the Sizing", "jump"])
            .unwrap();
        self.log(format!("{what}: {name}, {pod}"));
        match what {
            "release" => self.release(name),
            "scale" => {
                let replicas = self.random.u8(0..=4);
                self.merge("Deployment", name, json!({"spec": {"replicas": replicas}}));
            }
            "apply" => self.ask(name),
            "delete a Pod" => self.put("Pod", pod, None),
            "delete the Sizing" => {
                // The record of the disruption under way goes with the Sizing.
                self.observed.outages.remove(name);
                self.put("Sizing", &sizing, None);
            }
            "jump" => {
                self.skew = SignedDuration::from_mins(self.random.i64(-120..=120));
                self.observed.forget_rates();
                self.log(format!("snug's clock is off by {:#}", self.skew));
            }
            reason => {
                if self
                    .server
                    .get("Pod", pod)
                    .is_some_and(|pod| pod["status"]["containerStatuses"][0]["state"]["running"].is_object())
                {
                    self.note_symptom(pod);
                    self.edit("Pod", pod, |pod| restart(&mut pod["status"], reason, now));
                }
            }
        }
    }

    /// Writes a new template as a GitOps tool would: all of its resources, whatever snug has patched.
    fn release(&mut self, name: &'static str) {
        let valid = TEMPLATES.map(|text| pod(text).sizes()["app"]).into_iter().filter(|size| {
            self.server.why_invalid(size).is_none()
                && (size.requests.cpu.is_some() || !self.server.has("ResourceQuota"))
        });
        let size = self.random.choice(valid.collect::<Vec<_>>()).unwrap();
        self.log(format!("{name}'s template has {size}"));
        self.written.push((name, size));
        self.edit("Deployment", name, |deployment| {
            deployment["spec"]["template"]["spec"]["containers"][0]["resources"] = json!(size)
        });
    }

    /// Does what `snug apply` does.
    pub fn ask(&mut self, name: &str) {
        let request = json!({"spec": {"applyRequest": self.server.version.to_string()}});
        self.merge("Sizing", &format!("deployment-{name}"), request);
    }

    pub fn recommend(&mut self, name: &str) {
        let [cpu, memory] = [(); 2].map(|()| self.random.choice(AMOUNTS).unwrap());
        self.log(format!("{cpu}m and {memory}Mi are recommended for {name}"));
        let mut object = self.server.get("Recommendation", name).cloned().unwrap_or(json!({}));
        object["spec"] = recommendation("Deployment", name, &format!("app {cpu}m/- {memory}Mi/-"))["spec"].take();
        self.put("Recommendation", name, Some(object));
    }

    fn set(&mut self, name: &str, (key, values): (&str, &[&str])) {
        let value = Value::from(*self.random.choice(values).unwrap());
        self.log(format!("{name} has {key}: {value}"));
        self.merge("Deployment", name, json!({"metadata": {"annotations": {format!("snug.dev/{key}"): value}}}));
    }
}

fn hpa(workload: &str) -> Value {
    let target = json!({"type": "Utilization", "averageUtilization": HPA_TARGET});
    json!({"spec": {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": workload},
        "metrics": [{"type": "Resource", "resource": {"name": "cpu", "target": target}}],
    }})
}
