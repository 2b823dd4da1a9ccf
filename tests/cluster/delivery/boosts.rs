use serde_json::{Value, json};

use super::{RELEASE, side_by_side, web};
use crate::node::Tenant;
use crate::node::resize::{assert_undisturbed, cgroup};
use crate::support::api::CLUSTER;
use crate::support::manifests::{annotated, gated, merged, policy, recommendation, yaml};
use crate::support::{await_eq, await_true, run};
use crate::{cpu, name, resources};

const BURSTABLE: &str = "{requests: {cpu: 10m, memory: 16Mi}, limits: {cpu: 200m, memory: 64Mi}}";

/// A Pod that is running and not yet ready, with a Recommendation of 20m and a policy that boosts it.
pub struct Starting {
    pub tenant: Tenant,
    pub pod: Value,
}

impl Starting {
    pub fn start(namespace: &str, template: &str, boost: &str) -> Self {
        std::sync::LazyLock::force(&RELEASE);
        let tenant = Tenant::create(namespace);
        let boost =
            format!("resourceStartupBoost: {{enabled: true, resourceMultipliers: {{cpu: 3, memory: 2}}, {boost}}}");
        CLUSTER.apply(policy(namespace, "inplace", &boost));
        tenant.0.apply(recommendation("Deployment", "web", "cpu: 20m"));
        tenant.0.apply(gated(merged(web("Deployment", 0, template), "metadata: {annotations: null}")));
        tenant.0.await_state("deployment-web", "AtTarget");
        tenant.0.patch("Deployment", "web", json!({"spec": {"replicas": 1}}));
        Self { pod: tenant.await_running("web"), tenant }
    }

    fn await_actual(&self, expected: &Value) {
        await_eq(
            || self.tenant.0.get("Pod", name(&self.pod))["status"]["containerStatuses"][0]["resources"].clone(),
            expected.clone(),
        );
    }

    fn await_end(&self) {
        await_true(|| {
            self.tenant.0.existing("Pod", name(&self.pod))["metadata"]["annotations"]["snug.dev/startup-boost"]
                .is_null()
        });
        assert_eq!(cpu(&self.tenant.0.get("Pod", name(&self.pod))), "20m");
        assert_undisturbed(&self.tenant.0, &self.pod);
    }
}

pub fn check_both_classes(prefix: &str) {
    let cases = [
        (
            BURSTABLE,
            "{requests: {cpu: 60m, memory: 32Mi}, limits: {cpu: 200m, memory: 64Mi}}",
            "{requests: {cpu: 20m, memory: 16Mi}, limits: {cpu: 200m, memory: 64Mi}}",
        ),
        (
            "limits: {cpu: 100m, memory: 64Mi}",
            "{requests: &a {cpu: 60m, memory: 64Mi}, limits: *a}",
            "{requests: &a {cpu: 20m, memory: 64Mi}, limits: *a}",
        ),
    ];
    side_by_side(prefix, cases, |namespace, (template, boosted, steady)| {
        let starting = Starting::start(namespace, template, "minReadyDuration: 2s");
        let scope = &starting.tenant.0;
        assert_eq!((resources(&starting.pod), cgroup(scope, &starting.pod, "app")[0]), (yaml(boosted), 61));
        await_true(|| {
            scope.snug("explain -v deployment/web").1.contains("the boost ends once the Pod has been ready for 2s")
        });
        scope.open_gate(&starting.pod);
        starting.await_actual(&yaml(steady));
        starting.await_end();
        assert_eq!(cgroup(scope, &starting.pod, "app")[0], 20);
        scope.await_event("BoostEnded");
    });
}

#[test]
fn a_pod_starts_boosted_and_ends_at_its_steady_size() {
    check_both_classes("boost");
}

#[test]
fn a_boost_ends_whatever_has_happened_since() {
    let cases = ["edited", "deleted", "off", "paused", "unlabelled"];
    side_by_side("since", cases, |namespace, case| {
        let starting = Starting::start(namespace, BURSTABLE, "updateResources: [cpu]");
        let scope = &starting.tenant.0;
        let changed = || scope.existing("Sizing", "deployment-web")["status"]["conditions"].to_string();
        await_true(|| changed().contains("\"Boosted\""));
        match case {
            "edited" => {
                drop(CLUSTER.apply(policy(namespace, "inplace", "resourceStartupBoost: {minBoostDuration: 24h}")))
            }
            "deleted" => CLUSTER.delete("AutoscalingPolicy", namespace),
            "off" => drop(CLUSTER.patch("AutoscalingPolicy", namespace, yaml("spec: {updateSchedule: []}"))),
            "paused" => scope.assert_snug("pause deployment/web", 0, "requested"),
            _ => drop(CLUSTER.patch("Namespace", namespace, yaml("metadata: {labels: {snug.dev/enabled: null}}"))),
        }
        await_true(|| !changed().contains("\"Boosted\""));
        assert_eq!(cpu(&scope.get("Pod", name(&starting.pod))), "60m");
        scope.open_gate(&starting.pod);
        starting.await_end();
    });
}

#[test]
fn a_pod_that_is_never_ready_loses_its_boost() {
    let starting = Starting::start("never-ready", BURSTABLE, "maxBoostDuration: 5s");
    starting.await_end();
    starting.tenant.0.await_event("BoostEnded");
    assert_eq!(starting.tenant.0.ready_pods().len(), 0);
}

#[test]
fn a_limits_only_boost_comes_back_after_a_restart() {
    let starting = Starting::start("again", BURSTABLE, "limitsOnly: true, onRestart: true");
    let (scope, pod) = (&starting.tenant.0, &starting.pod);
    let with_limit = |limit: &str| yaml(&BURSTABLE.replace("10m", "20m").replace("200m", limit));
    assert_eq!(resources(pod), with_limit("600m"));
    scope.open_gate(pod);
    starting.await_end();

    scope.patch("Deployment", "web", annotated(json!({}), "startup-boost.min-boost-duration: 10s"));
    await_true(|| scope.get("Sizing", "deployment-web")["status"]["settings"].to_string().contains("10s"));
    run(
        "kubectl",
        &["exec", "--namespace", &scope.0, name(pod), "--", "sh", "-c", "(sleep 1; kill 1) >/dev/null 2>&1 &"],
    );
    starting.await_actual(&with_limit("600m"));
    starting.await_actual(&with_limit("200m"));
}
