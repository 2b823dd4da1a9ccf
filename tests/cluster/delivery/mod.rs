//! Tests apply methods, fallbacks, boosts and bump-ups under a real kubelet. These tests share one Helm release, and
//! run side by side.
//!
//! A module named for a Kubernetes version runs on that version alone.

mod boosts;
mod bump_ups;
mod console;
mod fallbacks;
mod give_way;
mod guard;
mod jvm;
mod kinds;
mod methods;
mod on_1_32;
mod on_1_33;
mod owners;
mod safety;
mod way_back;

use std::sync::LazyLock;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::node::{CHART, Release, Tenant};
use crate::support::api::{CLUSTER, Scope};
use crate::support::during::during;
use crate::support::manifests::{annotated, container, merged, policy, recommendation, workload};
use crate::support::{await_eq, await_true};
use crate::{name, uids};

/// The shared release, whose roles are split so that each has only its own view and permissions. `largestNode` lets a
/// target exceed the one real node, so that its kubelet refuses the resize.
static RELEASE: LazyLock<Release> = LazyLock::new(|| {
    let values = [
        "replicas=1",
        "splitRoles=true",
        "kubeletInsecureTLS=true",
        "settings.limiterQuotaPerWindow=300",
        "settings.largestNode.cpu=4000",
        "otherKinds={widgets.example.com}",
    ];
    Release::install(CHART, &values)
});

/// A test holds this lock while it diverts snug's calls to the kubelet, or depends on the kubelet's answers.
static KUBELET: Mutex<()> = Mutex::new(());

const SMALL: &str = "requests: {cpu: 10m, memory: 16Mi}";

/// A ready workload named `web`, alone in its namespace.
struct Scene {
    tenant: Tenant,
    kind: String,
    before: Vec<Value>,
}

/// The expected effect of a Recommendation on a scene's Pods.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    /// The Pods are left as they were, for this reason.
    Held(&'static str),
    Resized,
    Evicted,
    Rolled,
    Patched,
}

fn web(kind: &str, replicas: usize, resources: &str) -> Value {
    let mut web = workload(kind, "web");
    web["spec"]["template"]["spec"]["containers"] = json!([container("app", resources)]);
    if kind != "DaemonSet" {
        web["spec"]["replicas"] = replicas.into();
    }
    web
}

fn with_method(web: Value, method: &str) -> Value {
    annotated(web, &format!("apply.method: {method}"))
}

/// Runs each case in a thread of its own, with a namespace for it.
fn side_by_side<T: Send>(prefix: &str, cases: impl IntoIterator<Item = T>, run: impl Fn(&str, T) + Sync) {
    std::thread::scope(|threads| {
        for (index, case) in cases.into_iter().enumerate() {
            let run = &run;
            threads.spawn(move || run(&format!("{prefix}-{index}"), case));
        }
    });
}

impl Scene {
    fn start(namespace: &str, web: Value) -> Self {
        LazyLock::force(&RELEASE);
        let (tenant, kind) = (Tenant::create(namespace), web["kind"].as_str().unwrap().into());
        let replicas = web["spec"]["replicas"].as_u64().unwrap_or(1) as usize;
        tenant.0.apply(web);
        Self { before: tenant.0.await_ready_pods(replicas), tenant, kind }
    }

    /// Starts a scene in which an AutoscalingPolicy, and no annotation, turns auto-deploy on.
    fn under_policy(namespace: &str, web: Value, mode: &str, spec: &str) -> Self {
        let scene = Self::start(namespace, merged(web, "metadata: {annotations: {snug.dev/auto-deploy: null}}"));
        CLUSTER.apply(policy(namespace, mode, spec));
        await_eq(|| scene.sizing()["status"]["policy"]["name"].clone(), namespace);
        scene
    }

    fn scope(&self) -> &Scope {
        &self.tenant.0
    }

    fn sizing_name(&self) -> String {
        format!("{}-web", self.kind.to_lowercase())
    }

    fn sizing(&self) -> Value {
        self.scope().get("Sizing", &self.sizing_name())
    }

    fn recommend(&self, requests: &str) {
        let generation =
            self.scope().apply(recommendation(&self.kind, "web", requests))["metadata"]["generation"].clone();
        await_eq(|| self.sizing()["status"]["target"]["recommendation"]["generation"].clone(), generation);
    }

    fn await_state(&self, reason: &str) {
        self.scope().await_state(&self.sizing_name(), reason);
    }

    /// Returns the value at `pointer` in the resources that the kubelet reports for each ready Pod.
    fn actual(&self, pointer: &str) -> Vec<Value> {
        let pods = self.scope().ready_pods().into_iter();
        pods.map(|pod| pod["status"]["containerStatuses"][0]["resources"].pointer(pointer).cloned().unwrap_or_default())
            .collect()
    }

    /// Runs the action, and fails if the workload was ever without a ready Pod.
    fn staying_up(&self, action: impl FnOnce()) {
        let mut fewest = usize::MAX;
        during(50, || fewest = fewest.min(self.scope().ready_pods().len()), action);
        assert!(fewest > 0, "{} was down", self.scope().0);
        assert!(!RELEASE.logs().contains("is forbidden: User"), "the chart's RBAC is too narrow");
    }

    /// Recommends the requests, and checks that the Pods, the Events and the template show this fate and no other.
    fn expect(&self, requests: &str, fate: Fate) {
        self.staying_up(|| {
            self.recommend(requests);
            self.await_state(if let Fate::Held(reason) = fate { reason } else { "AtTarget" });
        });
        let (scope, replicas) = (self.scope(), self.before.len());
        let pods = scope.await_ready_pods(replicas);
        let kept = uids(&pods).iter().filter(|uid| uids(&self.before).contains(uid)).count();
        let expected = match fate {
            Fate::Held(_) | Fate::Resized => [replicas, 0, 0, 0],
            Fate::Evicted => [0, replicas, 0, 0],
            Fate::Rolled => [0, 0, 1, 0],
            Fate::Patched => [0, 0, 0, 1],
        };
        await_eq(
            || {
                [
                    kept,
                    scope.events("Evicted").len(),
                    scope.events("RolledOut").len(),
                    scope.events("TemplatePatched").len(),
                ]
            },
            expected,
        );
        assert!(
            pods.iter().all(|pod| pod["status"]["containerStatuses"][0]["restartCount"] == 0),
            "{}",
            name(&pods[0])
        );

        let next = self.sizing()["status"]["nextPod"]["app"].clone();
        let template = &scope.get(&self.kind, "web")["spec"]["template"]["spec"]["containers"][0]["resources"];
        assert_eq!(*template == next, fate == Fate::Patched, "{}", scope.0);
        await_true(|| {
            scope.ready_pods().iter().all(|pod| (crate::resources(pod) == next) != matches!(fate, Fate::Held(_)))
        });
    }
}
