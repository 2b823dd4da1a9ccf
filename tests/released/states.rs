//! The states that a release's stored objects must show. Each belongs to one workload, which the capture leads there.

use serde_json::Value;

pub struct State {
    pub workload: &'static str,
    kind: &'static str,
    /// The text of the value at this JSON pointer contains `mark`.
    pointer: &'static str,
    mark: &'static str,
}

const ORIGINALS: &str = "/metadata/annotations/snug.dev~1original-resources";
const TEMPLATE_ORIGINALS: &str = "/spec/template/metadata/annotations/snug.dev~1original-resources";
const RESIZE: &str = "/metadata/annotations/snug.dev~1resize";
const BOOST: &str = "/metadata/annotations/snug.dev~1startup-boost";
const TARGETS: &str = "/metadata/annotations/snug.dev~1original-targets";

pub const STATES: &[State] = &[
    state("admitted", "Pod", ORIGINALS, "target"),
    state("resized", "Pod", ORIGINALS, "applied"),
    state("resized", "Sizing", "/status/guard/watched/0", "good"),
    state("resized", "Sizing", "/status/target/budget", "{"),
    state("resized", "Recommendation", "/status/conditions", "Selected"),
    state("restarted", "Pod", ORIGINALS, "restarted"),
    state("mid-resize", "Pod", RESIZE, "from"),
    state("resize-failed", "Pod", RESIZE, "retryAt"),
    state("mid-step", "Sizing", "/status/target/step", "{"),
    state("mid-soak", "Sizing", "/status/guard/soak", "began"),
    state("backed-off", "Sizing", "/status/guard/backOffs/0", "until"),
    state("raised", "Sizing", "/status/guard/raises/0", "running"),
    state("mid-boost", "Pod", BOOST, "steady"),
    state("mid-boost", "Sizing", "/status/boost/pods/0", "Boosted"),
    state("boosted-again", "Pod", BOOST, "again"),
    state("boost-over", "Pod", BOOST, "over"),
    state("bumped-up", "Sizing", "/status/reliability/bumpUps/0", "until"),
    state("mid-rollout", "Sizing", "/status/delivery/pending", "Roll"),
    state("mid-eviction", "Sizing", "/status/delivery/pending/pod", "uid"),
    state("breaker-open", "Sizing", "/status/delivery/breaker", ""),
    state("patched", "Deployment", TEMPLATE_ORIGINALS, "written"),
    state("overwritten", "Sizing", "/status/delivery/repatched", "count"),
    state("hpa", "HorizontalPodAutoscaler", TARGETS, "original"),
    state("hpa", "Sizing", "/status/scalerMoves/0", "count"),
    state("keda", "ScaledObject", TARGETS, "container"),
    state("jvm", "Pod", "/spec/containers/0/env", "-Dsnug.dev/heap=1"),
    state("jvm-share", "Pod", ORIGINALS, "highest"),
    state("applied", "Sizing", "/status/answer", "request"),
    state("paused", "Deployment", "/metadata/annotations/snug.dev~1disable-proactive-update", "true"),
    state("restored", "Deployment", "/metadata/annotations/snug.dev~1restore", "true"),
    state("governed", "AutoscalingPolicy", "/status/managedWorkloads", "governed"),
    state("policy-removed", "Sizing", "/status/delivery/removal", "until"),
    state("measured", "RecommendationPolicy", "/spec/metricProfile", "measured"),
    state("measured", "MetricProfile", "/spec/queries", "cpuUsage"),
    state("measured", "UsageHistory", "/spec/cursor", "until"),
    state("measured", "Recommendation", "/spec/containers/0/heap", "xmx"),
    state("monitored", "Sizing", "/status/recommender/reports/0", "model"),
    state("cluster-defaults", "ConfigMap", "/metadata/annotations/snug.dev~1new-workloads-since", "Z"),
    state("snug-tls", "Secret", "/metadata/annotations/snug.dev~1format", "1"),
];

const fn state(workload: &'static str, kind: &'static str, pointer: &'static str, mark: &'static str) -> State {
    State { workload, kind, pointer, mark }
}

impl State {
    pub fn is_among(&self, objects: &[Value]) -> bool {
        let mut candidates =
            objects.iter().filter(|object| object["kind"] == self.kind && workload_of(object) == self.workload);
        candidates.any(|object| object.pointer(self.pointer).is_some_and(|value| value.to_string().contains(self.mark)))
    }
}

/// Describes each of the states that no object shows.
pub fn missing<'a>(states: impl IntoIterator<Item = &'a State>, objects: &[Value]) -> Vec<String> {
    let absent = states.into_iter().filter(|state| !state.is_among(objects));
    absent.map(|State { workload, kind, pointer, mark }| format!("{workload}: {kind} {pointer} {mark}")).collect()
}

/// Returns the name of the workload that an object belongs to, or else the object's own name.
pub fn workload_of(object: &Value) -> &str {
    let names = ["/spec/targetRef/name", "/metadata/labels/app", "/metadata/name"];
    names.iter().find_map(|pointer| object.pointer(pointer)?.as_str()).unwrap()
}
