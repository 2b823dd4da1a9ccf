//! Tests that snug does nothing on what it cannot see or read.

use serde_json::json;

use super::{add_node, set_up, with_kubelet};
use crate::support::api::Scope;
use crate::support::manifests::{recommendation, workload};
use crate::support::process::Snug;
use crate::support::proxy::Proxy;
use crate::support::{await_eq, await_true};
use crate::{cpu, name};

#[test]
fn a_stale_watch_shows_in_a_metric_and_starts_nothing_until_it_is_back() {
    add_node();
    let (scope, proxy) = (Scope::create("stale", true), Proxy::start());
    let snug = Snug::start("stale-snug", &[&proxy.flag()]);
    scope.apply(workload("Deployment", "web"));
    with_kubelet(&scope, || {
        let pod = scope.await_ready_pods(1).remove(0);
        scope.await_state("deployment-web", "NoRecommendation");
        *proxy.faults.failing_resource.lock() = Some("limitranges");
        proxy.faults.expiry.notify_waiters();
        await_eq(|| snug.metric("snug_stale_watches"), 1);

        let reconciles = snug.metric("snug_reconciles_total");
        scope.apply(recommendation("Deployment", "web", "cpu: 250m"));
        await_true(|| snug.metric("snug_reconciles_total") > reconciles);
        assert_eq!(cpu(&scope.get("Pod", name(&pod))), "100m");

        *proxy.faults.failing_resource.lock() = None;
        await_eq(|| cpu(&scope.get("Pod", name(&pod))), "250m");
        assert_eq!(snug.metric("snug_stale_watches"), 0);
    });
}

#[test]
fn a_sizing_that_cannot_be_read_is_reported_and_left_as_it_is() {
    let (scope, _snug) = set_up("unreadable");
    scope.apply(workload("Deployment", "web"));
    scope.apply(workload("Deployment", "other"));
    with_kubelet(&scope, || {
        scope.await_ready_pods(2);
        scope.await_state("deployment-web", "NoRecommendation");
        let later = json!({"status": {"podRequests": {"cpu": "1e99"}}});
        let stored = scope.patch("Sizing", "deployment-web/status", later);
        scope.await_event("Unreadable");
        for app in ["web", "other"] {
            scope.apply(recommendation("Deployment", app, "cpu: 250m"));
        }
        scope.await_state("deployment-other", "AtTarget");
        assert_eq!((scope.get("Sizing", "deployment-web"), cpu(&scope.await_pod("web"))), (stored, "100m".into()));
        scope.assert_snug("status", 0, "Unreadable");
    });
}
