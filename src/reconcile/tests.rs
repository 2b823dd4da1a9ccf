use serde_json::Value;

use super::status::ExistingSizing;
use super::*;
use crate::fixtures::{
    Cluster, annotated, intermediate_owner, merged, owned_by, pod, recommendation, running, workload, yaml,
};

fn web(patch: &str) -> Value {
    merged(workload("Deployment", "web", "app 100m/- -/-"), patch)
}

fn recommended(cpu: &str, patch: &str) -> Value {
    merged(recommendation("Deployment", "web", &format!("app {cpu}/- -/-")), patch)
}

fn cluster() -> Cluster {
    let replica_set = intermediate_owner("ReplicaSet", "web-1", owned_by("Deployment", "web"));
    let replica_set = merged(replica_set, "metadata: {annotations: {deployment.kubernetes.io/revision: '1'}}");
    Cluster::with([
        web("{}"),
        recommended("250m", "{}"),
        replica_set,
        running("p", owned_by("ReplicaSet", "web-1"), "app 100m/- -/-"),
    ])
}

fn events(plan: Plan) -> Vec<String> {
    plan.sizing.into_iter().flat_map(|write| write.events).map(|event| event.reason).collect()
}

#[test]
fn a_converged_workload_needs_no_write() {
    let mut cluster = cluster();
    cluster.apply(running("p", owned_by("ReplicaSet", "web-1"), "app 250m/- -/-"));
    let mut accepted = recommended("250m", "{}");
    accepted["status"]["conditions"] = serde_json::json!(cluster.reconcile("web").recommendations[0].conditions);
    cluster.apply(accepted);
    assert_eq!(cluster.wait("1000h").reconcile("web"), Plan::default());
    assert_eq!(cluster.ready("web"), "AtTarget");
}

#[test]
fn the_last_token_goes_to_the_pod_that_was_oom_killed() {
    let mut cluster = cluster();
    let mut killed = running("q", owned_by("ReplicaSet", "web-1"), "app 100m/- -/-");
    killed["status"]["containerStatuses"][0]["lastState"] = yaml("terminated: {reason: OOMKilled, exitCode: 137}");
    cluster.apply(killed);
    let inputs = Inputs { now: cluster.now, resize_tokens: 1, ..Inputs::default() };
    let plan = reconcile(&cluster.index, &cluster.id("web"), &inputs).ok().unwrap();
    assert_eq!(plan.pods.iter().map(|pod| &pod.name).collect::<Vec<_>>(), ["q"]);
}

#[test]
fn running_pods_are_left_alone_for_a_stated_reason() {
    let cases = [
        ("snug.dev/apply.method: WebhookDeferredRollout", "Deferred"),
        ("snug.dev/apply.method: Magic", "InvalidSetting"),
        ("snug.dev/disable-proactive-update: 'true'", "Paused"),
        ("deployment.kubernetes.io/revision: '2'", "OutgoingRevision"),
    ];
    for (annotation, reason) in cases {
        let mut cluster = cluster();
        assert_eq!(cluster.reconcile("web").pods.len(), 1);
        cluster.apply(web(&format!("metadata: {{annotations: {{{annotation}}}}}")));
        assert_eq!((cluster.reconcile("web").pods, cluster.ready("web")), (vec![], reason.into()));
    }
}

#[test]
fn an_unlabelled_namespace_gets_no_write_but_to_correct_a_sizing() {
    let unlabelled = || yaml("{kind: Namespace, metadata: {name: shop}}");
    let mut never = cluster();
    never.apply(unlabelled());
    assert_eq!(never.reconcile("web"), Plan::default());

    let mut once = cluster();
    once.reconcile("web");
    once.apply(unlabelled());
    assert_eq!(once.ready("web"), "NamespaceNotEnabled");
    assert_eq!(once.reconcile("web"), Plan::default());
}

#[test]
fn what_is_being_deleted_gets_no_sizing() {
    let namespace = yaml("{kind: Namespace, metadata: {name: shop, labels: {snug.dev/enabled: 'true'}}}");
    for object in [namespace, web("{}")] {
        let mut cluster = cluster();
        cluster.apply(merged(object, "metadata: {deletionTimestamp: '2027-01-01T00:00:00Z'}"));
        assert_eq!(cluster.reconcile("web").sizing, None);
    }
}

#[test]
fn a_step_that_the_first_release_saved_still_has_its_further_steps() {
    let mut cluster = cluster();
    cluster.apply(annotated(web("{}"), "apply.max-percent-increase: '10', apply.method: oncreate"));
    let mut status = cluster.status("web");
    assert!(status.target.as_ref().unwrap().has_more_steps());
    status.target.as_mut().unwrap().step.as_mut().unwrap().has_more = None;
    cluster.save("web", &status);
    assert_eq!(cluster.reconcile("web").sizing, None);
    assert_eq!(cluster.wait("25h").status("web").next_pod, pod("app 121m/- -/-").sizes());
}

#[test]
fn only_a_workload_with_an_increase_follows_its_quotas_headroom() {
    for (hard, recommended, waits) in [("300m", "250m", true), ("10", "250m", true), ("10", "50m", false)] {
        let mut cluster = cluster();
        cluster.apply(recommendation("Deployment", "web", &format!("app {recommended}/- -/-")));
        cluster
            .apply(yaml(&format!("{{kind: ResourceQuota, metadata: {{name: q}}, spec: {{hard: {{cpu: {hard}}}}}}}")));
        assert_eq!(cluster.reconcile("web").waits_for_quota, waits, "{hard}, {recommended}");
    }
}

#[test]
fn a_recreated_workload_does_not_inherit_the_target_of_the_last_one_of_its_name() {
    let mut cluster = cluster();
    cluster.reconcile("web");
    cluster.apply(web("metadata: {uid: second, annotations: null}"));
    let update = cluster.reconcile("web").sizing.unwrap();
    assert!(matches!(update.existing, ExistingSizing::Stale(_)));
    assert_eq!(update.status.target, None);
}

#[test]
fn each_recommendation_says_whether_it_is_the_one_in_use() {
    let mut cluster = cluster();
    cluster.apply(recommended("1", "metadata: {name: a-older, creationTimestamp: '2020-01-01T00:00:00Z'}"));
    cluster.apply(recommended(
        "1",
        "{metadata: {name: b-broken}, spec: {containers: [{name: app, requests: {cpu: []}}]}}",
    ));
    cluster.apply(recommendation("Deployment", "absent", "app 1/- -/-"));
    let mut reasons = |name: &str| -> Vec<String> {
        cluster.reconcile(name).recommendations.iter().map(|update| update.conditions[0].reason.clone()).collect()
    };
    assert_eq!(reasons("web"), ["Superseded", "InvalidRecommendation", "Selected"]);
    assert_eq!(reasons("absent"), ["WorkloadNotFound"]);
}

#[test]
fn news_is_told_once() {
    let mut cluster = cluster();
    assert_eq!(events(cluster.reconcile("web")), ["Approved"]);
    cluster.apply(web("metadata: {annotations: {snug.dev/auto-deploy: perhaps, snug.dev/typo: '1'}}"));
    assert_eq!(events(cluster.reconcile("web")), ["UnknownSetting", "InvalidSetting"]);
    cluster.apply(running("q", owned_by("ReplicaSet", "web-1"), "app 100m/- -/-"));
    assert_eq!(events(cluster.reconcile("web")), [""; 0]);
}

#[test]
fn the_last_twenty_changes_are_kept() {
    let mut cluster = cluster();
    for generation in 1..=25 {
        cluster.apply(recommended(&generation.to_string(), &format!("metadata: {{generation: {generation}}}")));
        cluster.reconcile("web");
    }
    let changes = cluster.status("web").changes;
    assert_eq!(
        (changes.len(), changes[19].message.as_str()),
        (20, "Recommendation web is approved: app: cpu request 25")
    );
}

#[test]
fn one_more_recommendation_rewrites_only_the_one_that_it_outranks() {
    let build = |number: usize| {
        merged(
            recommendation("Deployment", "web", "app 1/- -/-"),
            &format!("metadata: {{name: b{number:02}, uid: '{number}'}}"),
        )
    };
    let mut cluster =
        Cluster::with([workload("Deployment", "web", "app 2/- -/-")].into_iter().chain((0..30).map(build)));
    let accept = |cluster: &mut Cluster| {
        let writes = cluster.reconcile("web").recommendations;
        for write in &writes {
            let mut object = build(write.uid.parse().unwrap());
            object["status"] = serde_json::json!({"conditions": write.conditions});
            cluster.apply(object);
        }
        writes.len()
    };
    assert_eq!([(); 3].map(|()| accept(&mut cluster)), [20, 10, 0]);
    cluster.apply(build(30));
    assert_eq!(accept(&mut cluster), 2);
}

#[test]
fn a_job_that_nothing_asks_to_size_gets_no_sizing_in_its_first_hour() {
    let plain = format!("metadata: {{annotations: null, creationTimestamp: '{}'}}", crate::fixtures::NOW);
    let job = || merged(workload("Job", "run", "app 1/- -/-"), &plain);
    let mut cluster = Cluster::with([job()]);
    assert!(cluster.reconcile("run").sizing.is_none() && cluster.index.measured().count() == 0);
    assert!(cluster.wait("1h").reconcile("run").sizing.is_some() && cluster.index.measured().count() == 1);
    assert!(Cluster::with([job(), recommendation("Job", "run", "app 2/- -/-")]).reconcile("run").sizing.is_some());
}
