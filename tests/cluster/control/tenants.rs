//! Tests what a tenant, who has a role in one namespace only, can see and affect.

use jiff::Timestamp;
use serde_json::Value;

use super::{apply_from_chart, set_cluster_settings, set_up, with_kubelet};
use crate::cpu;
use crate::support::api::Scope;
use crate::support::console::Console;
use crate::support::manifests::{annotated, recommendation, workload};
use crate::support::{await_eq, await_true};

#[test]
fn a_tenant_neither_sizes_anothers_pods_nor_keeps_them_from_the_limiter() {
    let ((greedy, _snug), modest) = (set_up("greedy"), Scope::create("modest", true));
    let deployment = |name| annotated(workload("Deployment", name), "apply.method: recreate");
    let names = ["a", "b", "c", "d", "e", "f", "web"];
    let time = |value: &Value| value.as_str()?.parse::<Timestamp>().ok();
    let restart = |object: &Value| {
        time(&object["spec"]["template"]["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"])
    };
    let test = || {
        set_cluster_settings(&greedy, "{limiterQuotaPerWindow: 1, limiterWindowSeconds: 2, limiterBurst: 1}");
        names.iter().for_each(|name| _ = greedy.apply(deployment(name)));
        greedy.await_ready_pods(names.len());
        names.iter().for_each(|name| _ = greedy.apply(recommendation("Deployment", name, "cpu: 250m")));
        greedy.await_event("RolledOut");
        modest.apply(deployment("web"));
        assert_eq!(cpu(&modest.await_ready_pods(1)[0]), "100m");
        let asked = modest.apply(recommendation("Deployment", "web", "cpu: 50m"));
        modest.await_event("RolledOut");
        time(&asked["metadata"]["creationTimestamp"])..restart(&modest.get("Deployment", "web"))
    };
    let wait = with_kubelet(&greedy, || with_kubelet(&modest, test));
    let ahead = greedy.list("Deployment").iter().filter(|other| wait.contains(&restart(other))).count();
    assert!(ahead <= 3, "{ahead} of the other tenant's went first");
}

#[test]
fn a_viewer_of_one_namespace_sees_it_in_every_command_and_the_console_and_changes_nothing() {
    let (scope, _snug) = set_up("viewed");
    Scope::create("unviewed", true).apply(workload("Deployment", "secret"));
    scope.apply(annotated(workload("Deployment", "web"), "auto-deploy: 'false'"));
    scope.apply(recommendation("Deployment", "web", "cpu: 250m"));
    await_eq(|| scope.reason("Sizing", "deployment-web", "RecommendationReady"), "Selected");
    apply_from_chart("viewed-snug", &["user-roles"]);
    let file = scope.kubeconfig_with_role("view");
    let as_viewer = format!("--kubeconfig={}", file.path().display());
    await_true(|| scope.snug(&format!("status {as_viewer}")).0 == 0);

    let cases = [
        ("status -A", "viewed      deployment/web"),
        ("status -A", "you may not read every namespace"),
        ("explain -A deployment/web", "AutoDeployOff"),
        ("export --sizes=recommended --format=csv", "viewed,Deployment,web,app,250m"),
        ("doctor", "skipped  leader       you may not read the Lease"),
    ];
    for (command, part) in cases {
        let (code, said) = scope.snug(&format!("{command} {as_viewer}"));
        assert!(
            said.contains(part) && !said.contains("secret") && (code == 0 || command == "doctor"),
            "{command}: {said}"
        );
    }

    let console = Console::start(&[&as_viewer]);
    let (web, origin) = ("/workloads/viewed/deployment/web", format!("Origin: {}", console.url));
    let requests: [(&str, &[&str], u16, &str); 11] = [
        ("/workloads?page=99&sort=wrong", &[], 200, "1 of 1 workloads"),
        (web, &[], 200, "Why this size"),
        (web, &[], 200, r#"<button class="button" disabled>Apply…"#),
        (&format!("{web}/pause"), &[], 200, "You may not patch deployments in viewed, so you can only look"),
        (&format!("{web}/apply"), &[], 200, "100m → 250m"),
        (&format!("{web}/pause"), &["--data", "seen=0", "--header", &origin], 403, "your own permissions"),
        (
            &format!("{web}/pause"),
            &["--data", "seen=0", "--header", "Origin: http://example.com"],
            403,
            "only from its own pages",
        ),
        ("/", &["--header", "Host: example.com"], 403, "only as localhost"),
        ("/policies", &[], 200, "No policy selects your workloads"),
        ("/workloads/viewed/deployment/absent", &[], 404, "has no Sizing"),
        ("/workloads/viewed/deployment/a%2Fb", &[], 404, "no such page"),
    ];
    for (path, args, status, part) in requests {
        let answer = console.fetch(path, args);
        assert!(answer.0 == status && answer.1.contains(part), "{path}: {answer:?}");
    }
}
