//! Tests on a whole cluster with a real kubelet, where snug is installed and runs as Pods.

mod figures;
mod host_network;
mod install;
pub mod resize;

use std::sync::LazyLock;

use serde_json::Value;

use crate::name;
use crate::support::api::{CLUSTER, Scope};
use crate::support::manifests::yaml;
use crate::support::process::SNUG;
use crate::support::{await_eq, await_true, run};

const HOME: &str = "snug-system";
const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Names the chart that `make release` packages.
pub const CHART: &str = concat!("snug-", env!("CARGO_PKG_VERSION"), ".tgz");

/// The directory of the image and the chart, which the release's own scripts make from the binary under test. The
/// image is loaded on first use.
static DIST: LazyLock<String> = LazyLock::new(|| {
    assert_eq!(std::env::var("LAB_TIER").as_deref(), Ok("node"), "this needs the lab's kubelet: run `make test`");
    let dist = std::env::var("LAB").unwrap() + "/dist";
    run("lab-image", &[&format!("snug:{VERSION}"), run("release/image", &[SNUG, &dist]).trim()]);
    run("release/chart", &[&dist]);
    dist
});

fn load_image() {
    LazyLock::force(&DIST);
}

/// Finds [`CHART`] among the release's files. An absolute path stays as it is.
fn chart_path(chart: &str) -> String {
    std::path::Path::new(&*DIST).join(chart).display().to_string()
}

/// A Helm release, in a namespace that enforces the restricted profile.
pub struct Release;

impl Release {
    pub fn install(chart: &str, values: &[&str]) -> Self {
        load_image();
        let is_on_host = values.iter().any(|value| value.contains("hostNetwork=true"));
        let labels =
            format!("{{pod-security.kubernetes.io/enforce: {}}}", if is_on_host { "privileged" } else { "restricted" });
        CLUSTER.apply(yaml(&format!("{{kind: Namespace, metadata: {{name: snug-system, labels: {labels}}}}}")));
        let release = Self;
        release.upgrade(chart, values);
        await_true(|| !crate::ca_bundle().is_empty());
        release
    }

    /// Installs or upgrades the release, and waits until the old Pods have gone too.
    fn upgrade(&self, chart: &str, values: &[&str]) {
        let (chart, values) = (&chart_path(chart), values.iter().flat_map(|value| ["--set", value]));
        let command =
            ["upgrade", "--install", "snug", chart, "--namespace", HOME, "--reset-values", "--wait", "--timeout", "5m"];
        run("helm", &command.into_iter().chain(values).collect::<Vec<_>>());
        await_true(|| Scope(HOME.into()).list("Pod").iter().all(|pod| pod["metadata"]["deletionTimestamp"].is_null()));
    }

    pub fn logs(&self) -> String {
        run("kubectl", &["logs", "--namespace", HOME, "--selector", "app.kubernetes.io/name=snug", "--tail", "-1"])
    }
}

impl Drop for Release {
    fn drop(&mut self) {
        let logs = self.logs();
        run("helm", &["uninstall", "snug", "--namespace", HOME, "--wait"]);
        await_eq(|| Scope(HOME.into()).list("Pod").len(), 0);
        if std::thread::panicking() {
            eprintln!("snug's logs:\n{logs}");
        } else {
            assert!(!logs.contains("is forbidden: User"), "the chart's RBAC is too narrow:\n{logs}");
        }
    }
}

/// A namespace with snug enabled. Dropping the value deletes the namespace, so that its Pods leave the node.
pub struct Tenant(pub Scope);

impl Tenant {
    pub fn create(namespace: &str) -> Self {
        Self(Scope::create(namespace, true))
    }

    pub fn await_running(&self, app: &str) -> Value {
        let pod = self.0.await_pod(app);
        await_eq(|| self.0.get("Pod", name(&pod))["status"]["containerStatuses"][0]["ready"].clone(), true);
        self.0.get("Pod", name(&pod))
    }
}

impl Drop for Tenant {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.list("Sizing").iter().for_each(|sizing| eprintln!("{}: {}", self.0.0, sizing["status"]));
        }
        CLUSTER.delete("Namespace", &self.0.0);
    }
}
