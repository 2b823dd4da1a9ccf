use super::{CHART, HOME, Release, Tenant, chart_path, load_image};
use crate::steady::assert_no_pod_is_missed;
use crate::support::api::{CLUSTER, Scope};
use crate::support::manifests::{recommendation, workload};
use crate::support::process::SNUG;
use crate::support::{await_eq, await_true, run};
use crate::{ca_bundle, cpu};

/// Counts the certificates that each replica has served, and returns the lowest count.
fn certificates_served() -> usize {
    let pods = Scope(HOME.into()).list("Pod");
    let logs = pods.iter().map(|pod| run("kubectl", &["logs", "--namespace", HOME, crate::name(pod)]));
    logs.map(|log| log.matches("serving a certificate").count()).min().unwrap()
}

#[test]
fn no_pod_is_missed_through_an_upgrade_and_a_rotation_and_off_outlasts_an_upgrade() {
    let directory = tempfile::tempdir().unwrap();
    let older = directory.path().join("snug").to_str().unwrap().to_owned();
    run("tar", &["-xf", &chart_path(CHART), "-C", directory.path().to_str().unwrap()]);
    run("sed", &["-i", "s/name: At target/name: Older/", &format!("{older}/files/crds.yaml")]);
    let release = Release::install(&older, &[]);
    let is_older = || CLUSTER.get("CustomResourceDefinition", "sizings.snug.dev")["spec"].to_string().contains("Older");
    assert!(is_older());

    assert_no_pod_is_missed("upgrade", || {
        let bundle = ca_bundle();
        release.upgrade(CHART, &["podAnnotations.release=next"]);
        assert_eq!((ca_bundle(), is_older()), (bundle.clone(), false));

        // The new Pods find the certificate too old, and rotate it while the old Pods are still serving.
        release.upgrade(CHART, &["certificate.lifetime=21s"]);
        await_true(|| certificates_served() >= 2 && !ca_bundle().contains(&bundle));
        // Only a new connection checks a certificate, and replacing the Pods forces some.
        release.upgrade(CHART, &[]);
    });

    let tenant = Tenant::create("still-off");
    run(SNUG, &["off"]);
    release.upgrade(CHART, &["settings.enableWorkloadAutoscaler=true", "podAnnotations.release=last"]);
    tenant.0.apply(recommendation("Deployment", "web", "cpu: 50m"));
    tenant.0.apply(workload("Deployment", "web"));
    tenant.0.await_state("deployment-web", "SwitchedOff");
    assert_eq!(cpu(&tenant.await_running("web")), "100m");
    run(SNUG, &["on"]);
    tenant.0.await_state("deployment-web", "AtTarget");
}

#[test]
fn a_mounted_secret_is_served_and_followed() {
    let directory = tempfile::tempdir().unwrap();
    let store = |version: &str| {
        let files = directory.path().join(version).to_str().unwrap().to_owned();
        run("certs/generate", &[&files]);
        let script = r#"kubectl -n snug-system create secret generic mine --from-file "$0" --dry-run=client -o yaml | kubectl apply -f -"#;
        run("sh", &["-c", script, &files]);
        std::fs::read_to_string(format!("{files}/ca.crt")).unwrap()
    };
    Scope::create(HOME, false);
    let first = store("first");
    let _release = Release::install(CHART, &["certificate.existingSecret=mine"]);
    assert_no_pod_is_missed("mounted", || {
        let second = store("second");
        await_eq(certificates_served, 2);
        assert!(ca_bundle().contains(&first) && ca_bundle().contains(&second));
    });
}

#[test]
fn the_plain_manifest_installs_and_pods_are_created_without_it_running() {
    load_image();
    run("kubectl", &["apply", "--server-side", "--force-conflicts", "--filename", "manifests/install.yaml"]);
    run("kubectl", &["rollout", "status", "--namespace", HOME, "deployment/snug", "--timeout", "2m"]);
    assert_no_pod_is_missed("plain", || {});

    run("kubectl", &["scale", "--namespace", HOME, "deployment/snug", "--replicas", "0"]);
    await_eq(|| Scope(HOME.into()).list("Pod").len(), 0);
    let tenant = Tenant::create("without");
    tenant.0.apply(recommendation("Deployment", "web", "cpu: 250m"));
    tenant.0.apply(workload("Deployment", "web"));
    assert_eq!(cpu(&tenant.await_running("web")), "100m");
    run("kubectl", &["delete", "--filename", "manifests/install.yaml"]);
}
