use serde_json::{Value, json};

use crate::node::{CHART, Release, Tenant};
use crate::resources;
use crate::support::await_true;
use crate::support::manifests::{annotated, container, workload};

/// Holds 78Mi, and then 2Mi more every 12 seconds, which is a tenth of its limit a minute. Each `dd` keeps its buffer
/// while it waits to write.
const GROWS: &str =
    "hold() { dd if=/dev/zero bs=$1 2>/dev/null | sleep 9999 & }; hold 78M; while sleep 12; do hold 2M; done";
/// Fills its limit with page cache.
const READS: &str = "truncate -s 200M /table; while :; do for part in $(seq 0 24); do for twice in 1 2; do
    dd if=/table of=/dev/null bs=1M skip=$((part * 8)) count=8 2>/dev/null; done; done; sleep 20; done";

fn running(name: &str, script: &str) -> Value {
    let mut app = container("app", "{requests: {cpu: 10m, memory: 16Mi}, limits: {memory: 100Mi}}");
    app["command"] = json!(["sh", "-c", script]);
    let mut workload = annotated(workload("Deployment", name), "reliability.oom.memory-bump-up.enabled: 'true'");
    workload["spec"]["template"]["spec"]["containers"] = json!([app]);
    workload
}

#[test]
fn growing_memory_gets_room_before_the_kill_and_page_cache_gets_none() {
    let _release = Release::install(CHART, &["replicas=1", "kubeletInsecureTLS=true"]);
    let tenant = Tenant::create("growing");
    let scope = &tenant.0;
    scope.apply(running("reads", READS));
    tenant.await_running("reads");
    scope.apply(running("grows", GROWS));
    tenant.await_running("grows");
    let status = || scope.await_pod("grows")["status"]["containerStatuses"][0].take();
    await_true(|| !scope.events("MemoryNearLimit").is_empty() || status()["restartCount"] != 0);
    await_true(|| status()["resources"]["limits"]["memory"] != "100Mi");
    assert_eq!(status()["restartCount"], 0);
    assert!(scope.events("MemoryNearLimit").iter().all(|message| message.starts_with("Pod grows-")));
    assert_eq!(resources(&scope.await_pod("reads"))["limits"]["memory"], "100Mi");
}
