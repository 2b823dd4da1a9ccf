//! Tests the chart's values for clusters whose API server cannot reach a Pod's usual port.

use super::{CHART, Release, Tenant};
use crate::support::manifests::{recommendation, workload};
use crate::support::process::free_port;
use crate::support::{await_eq, run};

#[test]
fn on_the_hosts_network_snug_sizes_pods_on_its_own_ports_and_listens_on_ipv6() {
    let (tenant, port, health) = (Tenant::create("hosted"), free_port(), free_port());
    let values = format!(
        "hostNetwork=true,replicas=1,webhook.port={port},healthPort={health},podLabels.team=platform,\
         serviceAccount.annotations.role=reader,extraArgs={{--log-format=text}},extraEnv[0].name=HTTPS_PROXY,\
         extraEnv[0].value=http://127.0.0.1:1,extraContainers[0].name=beside,extraContainers[0].image=lab/busybox:1,\
         extraContainers[0].securityContext.runAsUser=1000,extraContainers[0].command={{sh,-c,trap exit TERM; sleep 999 & wait}}"
    );
    let release = Release::install(CHART, &[&values]);
    run("curl", &["-fsS", &format!("http://[::1]:{health}/readyz")]);
    tenant.0.apply(recommendation("Deployment", "web", "cpu: 250m"));
    tenant.0.apply(workload("Deployment", "web"));
    await_eq(|| crate::cpu(&tenant.await_running("web")).clone(), "250m");
    let get = |what: &str| run("sh", &["-c", &format!("kubectl get -n snug-system {what}")]);
    assert_eq!(get("pods -l team=platform -o jsonpath={..spec.containers[*].name}"), "snug beside");
    assert_eq!(get("serviceaccount snug -o jsonpath={.metadata.annotations.role}"), "reader");
    assert!(!release.logs().starts_with('{'), "{}", release.logs());
}
