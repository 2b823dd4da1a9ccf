//! Tests Recommendations that are computed from a real kubelet's usage. Each test installs a snug of its own.

mod discovery;
mod embedded;
mod estate;
mod near_limit;
mod prometheus;

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::manifests::{container, workload};

const RECOMMENDATION_TIMEOUT: Duration = Duration::from_secs(180);
/// The millicores and mebibytes that [`burner`] uses, with the buffers of the preset `balanced` added.
const BURNER_REQUESTS: [f64; 2] = [150.0 * 1.1, 61.0 * 1.2];

/// Builds a Deployment whose CPU limit holds a busy loop at 150m, and which keeps 60Mi in use.
fn burner() -> Value {
    let mut app = container("app", "{requests: {cpu: 140m, memory: 32Mi}, limits: {cpu: 150m, memory: 256Mi}}");
    app["command"] = json!(["sh", "-c", "head -c 60m /dev/zero > /dev/shm/held; trap exit TERM; while :; do :; done"]);
    let mut burner = workload("Deployment", "burner");
    burner["spec"]["template"]["spec"]["containers"] = json!([app]);
    burner
}
