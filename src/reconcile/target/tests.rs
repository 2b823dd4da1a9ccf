use serde_json::Value;

use crate::fixtures::{Cluster, intermediate_owner, merged, owned_by, pod, recommendation, running, workload, yaml};
use crate::index::{CachedObject, Kind};

fn web(patch: &str) -> Value {
    merged(workload("Deployment", "web", "app 100m/- -/-"), patch)
}

fn recommended(cpu: &str, patch: &str) -> Value {
    merged(recommendation("Deployment", "web", &format!("app {cpu}/- -/-")), patch)
}

fn quota(hard: &str, used: &str) -> Value {
    yaml(&format!(
        "{{kind: ResourceQuota, metadata: {{name: q}}, spec: {{hard: {{cpu: {hard}}}}}, status: {{used: {{cpu: {used}}}}}}}"
    ))
}

fn pods(cluster: &mut Cluster, sizes: &[&str]) {
    cluster.apply(intermediate_owner("ReplicaSet", "web-1", owned_by("Deployment", "web")));
    for (index, containers) in sizes.iter().enumerate() {
        cluster.apply(running(&format!("web-1-{index}"), owned_by("ReplicaSet", "web-1"), containers));
    }
}

#[track_caller]
fn assert_next_cpu(cluster: &mut Cluster, name: &str, cpu: &str) {
    assert_eq!(cluster.status(name).next_pod["app"], pod(&format!("app {cpu}/- -/-")).sizes()["app"]);
}

const EDITED: &str = "metadata: {generation: 2}";
const NEWER: &str = "metadata: {name: newer, uid: newer, creationTimestamp: '2030-01-01T00:00:00Z'}";

#[test]
fn nothing_is_approved_without_auto_deploy() {
    let mut cluster = Cluster::with([web("metadata: {annotations: null}"), recommended("250m", "{}")]);
    assert_eq!(cluster.status("web").target, None);
}

#[test]
fn the_last_target_is_kept_while_no_new_one_may_be_approved() {
    for annotation in ["snug.dev/auto-deploy: 'false'", "snug.dev/auto-deploy: maybe", "snug.dev/apply.method: Magic"] {
        let mut cluster = Cluster::with([web("{}"), recommended("250m", "{}")]);
        cluster.reconcile("web");
        cluster.apply(web(&format!("metadata: {{annotations: {{{annotation}}}}}")));
        cluster.apply(recommended("500m", EDITED));
        assert_next_cpu(&mut cluster, "web", "250m");
    }
}

#[test]
fn deleting_the_recommendation_keeps_the_target() {
    let mut cluster = Cluster::with([web("{}"), recommended("250m", "{}")]);
    cluster.reconcile("web");
    cluster.record("web", CachedObject::gone(&Kind::Recommendation));
    assert_next_cpu(&mut cluster, "web", "250m");
}

#[test]
fn pausing_gives_new_pods_the_template_and_loses_no_target() {
    let mut cluster = Cluster::with([web("{}"), recommended("250m", "{}")]);
    cluster.reconcile("web");
    cluster.apply(web("metadata: {annotations: {snug.dev/disable-proactive-update: 'true'}}"));
    assert_next_cpu(&mut cluster, "web", "100m");
    cluster.apply(web("metadata: {annotations: null}"));
    assert_next_cpu(&mut cluster, "web", "250m");
}

#[test]
fn the_newest_valid_recommendation_wins() {
    assert_next_cpu(
        &mut Cluster::with([web("{}"), recommended("250m", "{}"), recommended("500m", NEWER)]),
        "web",
        "500m",
    );
    assert_next_cpu(&mut Cluster::with([web("{}"), recommended("250m", "{}"), recommended("0", NEWER)]), "web", "250m");
}

#[test]
fn a_typo_in_the_winner_does_not_hand_over_to_an_older_one() {
    let mut cluster = Cluster::with([web("{}"), recommended("250m", "{}"), recommended("500m", NEWER)]);
    cluster.reconcile("web");
    cluster.apply(merged(recommended("0", NEWER), EDITED));
    assert_next_cpu(&mut cluster, "web", "500m");
}

#[test]
fn a_raised_template_stands_until_the_recommendation_changes() {
    let mut cluster = Cluster::with([web("{}"), recommended("50m", "{}")]);
    cluster.reconcile("web");
    cluster.apply(workload("Deployment", "web", "app 400m/- -/-"));
    assert_next_cpu(&mut cluster, "web", "400m");
    assert_eq!(cluster.status("web").baseline, pod("app 400m/- -/-").sizes());
    cluster.apply(recommended("60m", EDITED));
    assert_next_cpu(&mut cluster, "web", "60m");
}

#[test]
fn defaults_and_existing_pods_are_part_of_what_a_target_is_approved_against() {
    let range =
        yaml("{kind: LimitRange, metadata: {name: r}, spec: {limits: [{type: Container, max: {memory: 1Gi}}]}}");
    let mut cluster = Cluster::with([workload("Deployment", "web", "app -/1 -/-"), recommended("50m", "{}"), range]);
    pods(&mut cluster, &["app 1/2 1Gi/1Gi; proxy 10m/- 1Gi/1Gi"]);
    assert_eq!(
        cluster.status("web").target.unwrap().approved_against,
        pod("app 1/2 1Gi/1Gi; proxy 10m/- 1Gi/1Gi").sizes()
    );
}

#[test]
fn an_increase_is_budgeted_for_all_replicas_and_the_surge() {
    let cases = [
        ("{replicas: 4}", "400m"),
        ("{replicas: 4, strategy: {type: Recreate}}", "500m"),
        ("{replicas: 4, strategy: {rollingUpdate: {maxSurge: 100%}}}", "250m"),
        ("{replicas: 40}", "100m"),
    ];
    for (spec, cpu) in cases {
        assert_next_cpu(
            &mut Cluster::with([web(&format!("spec: {spec}")), recommended("1", "{}"), quota("2", "0")]),
            "web",
            cpu,
        );
    }
}

#[test]
fn a_workloads_own_pods_count_as_free_and_their_injected_sidecars_as_taken() {
    let mut cluster = Cluster::with([web("{}"), recommended("2", "{}"), quota("2", "1150m")]);
    pods(&mut cluster, &["app 100m/- -/-; proxy 50m/- -/-"]);
    assert_next_cpu(&mut cluster, "web", "450m");
}

#[test]
fn two_workloads_cannot_spend_the_same_headroom() {
    let api = [workload("Deployment", "api", "app 100m/- -/-"), recommendation("Deployment", "api", "app 700m/- -/-")];
    let mut cluster = Cluster::with([web("{}"), recommended("700m", "{}"), quota("2", "0")].into_iter().chain(api));
    assert_next_cpu(&mut cluster, "web", "700m");
    assert_next_cpu(&mut cluster, "api", "300m");
}

#[test]
fn a_budget_grows_with_headroom_and_shrinks_only_for_more_replicas() {
    let mut cluster = Cluster::with([web("{}"), recommended("1", "{}"), quota("1", "0")]);
    assert_next_cpu(&mut cluster, "web", "500m");
    cluster.apply(quota("1", "900m"));
    assert_next_cpu(&mut cluster, "web", "500m");
    cluster.apply(quota("1600m", "0"));
    assert_next_cpu(&mut cluster, "web", "800m");

    pods(&mut cluster, &["app 800m/- -/-"]);
    cluster.apply(web("spec: {replicas: 4}"));
    assert_next_cpu(&mut cluster, "web", "200m");
    assert_eq!(cluster.reconcile("web").pods, []);
}

#[test]
fn a_neighbours_surge_is_left_for_it_and_a_failed_jobs_share_is_not() {
    let failed =
        merged(workload("Job", "job", "app 1/- -/-"), "status: {conditions: [{type: Failed, status: 'True'}]}");
    let neighbour = workload("Deployment", "api", "app 200m/- -/-");
    assert_next_cpu(
        &mut Cluster::with([web("{}"), recommended("1", "{}"), quota("1", "0"), neighbour, failed]),
        "web",
        "300m",
    );
}

#[test]
fn lowering_the_quota_lowers_the_budget() {
    let mut cluster = Cluster::with([web("spec: {replicas: 4}"), recommended("400m", "{}"), quota("2", "0")]);
    assert_next_cpu(&mut cluster, "web", "400m");
    cluster.apply(quota("1", "0"));
    assert_next_cpu(&mut cluster, "web", "200m");
}
