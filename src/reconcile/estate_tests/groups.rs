use serde_json::{Value, json};

use crate::api::sizing::sizing_name;
use crate::fixtures::{
    Cluster, NOW, annotated, intermediate_owner, merged, owned_by, recommendation, run_of, running, sizes_in, workload,
};
use crate::index::{Kind, MAX_GROUPS, Role, watched_limits};
use crate::model::resources::Resource;
use crate::model::workload::{WorkloadKind, WorkloadRef};

const ASKED: &str = "app 1/- 1Gi/-";
const SIZED: &str = "app: cpu request 200m, memory request 100Mi";
const UNSIZED: &str = "app: cpu request 1, memory request 1Gi";

fn cluster(objects: impl IntoIterator<Item = Value>) -> Cluster {
    let mut cluster = Cluster::with(objects);
    cluster.annotate_namespace("group-by: 'task,team', auto-deploy: 'true'");
    cluster
}

fn with_size() -> Cluster {
    let mut cluster = cluster([recommendation("Group", "etl", "app 200m/- 100Mi/-")]);
    cluster.reconcile("etl");
    cluster
}

fn workloads(cluster: &Cluster) -> Vec<String> {
    let each = cluster.index.workloads().map(|workload| format!("{} {}", workload.reference(), workload.pods().len()));
    each.collect()
}

fn labelled_job(name: &str) -> Value {
    merged(workload("Job", name, ASKED), "spec: {template: {metadata: {labels: {task: etl}}}}")
}

fn run_under(kind: &str, owner: &str) -> Value {
    let mut pod = run_of("etl", &format!("{owner}-x2x4z"), ASKED);
    pod["metadata"]["ownerReferences"] = owned_by(kind, owner);
    pod
}

#[test]
fn only_pods_with_no_lasting_owner_are_grouped_whatever_order_objects_come_in() {
    let objects = [
        run_of("etl", "bare", ASKED),
        labelled_job("once"),
        run_under("Job", "once"),
        run_under("Workflow", "flow"),
        merged(running("other", json!([]), ASKED), "metadata: {labels: {team: Data_Eng}}"),
        workload("CronJob", "nightly", ASKED),
        intermediate_owner("Job", "nightly-1", owned_by("CronJob", "nightly")),
        run_under("Job", "nightly-1"),
        workload("StatefulSet", "db", ASKED),
        run_under("StatefulSet", "db"),
        labelled_job("named"),
        recommendation("Job", "named", ASKED),
        run_under("Job", "named"),
    ];
    let expected = ["statefulset/db 1", "job/named 1", "cronjob/nightly 1", "group/Data_Eng 1", "group/etl 3"];
    for seed in 0..50 {
        let mut shuffled = objects.clone();
        fastrand::Rng::with_seed(seed).shuffle(&mut shuffled);
        let (before, after) = shuffled.split_at(seed as usize % objects.len());
        let mut cluster = cluster(before.to_vec());
        after.iter().for_each(|object| cluster.apply(object.clone()));
        assert_eq!(workloads(&cluster), expected, "seed {seed}");

        cluster.annotate_namespace("");
        assert_eq!(workloads(&cluster), ["statefulset/db 1", "job/named 1", "job/once 1", "cronjob/nightly 1"]);
    }
}

#[test]
fn a_run_is_sized_with_no_call_by_a_webhook_that_watches_no_pods() {
    let status = with_size().status("etl");
    let mut webhook = Cluster { role: Some(Role::Webhook), ..cluster([workload("CronJob", "nightly", ASKED)]) };
    webhook.apply(recommendation("Group", "etl", "app 200m/- 100Mi/-"));
    webhook.save("etl", &status);
    for pod in [run_of("etl", "bare", ASKED), run_under("Job", "not-seen-yet"), run_under("Workflow", "flow")] {
        assert_eq!(sizes_in(&webhook.admit(pod)), SIZED);
    }
    let scheduled =
        merged(run_under("Job", &format!("nightly-{}", NOW.as_second() / 60)), "metadata: {labels: {app: nightly}}");
    assert_eq!(sizes_in(&webhook.admit(scheduled)), UNSIZED);
    assert_eq!(sizes_in(&webhook.admit(run_of("other", "bare", ASKED))), UNSIZED);
}

#[test]
fn a_container_with_a_generated_name_is_sized_and_raised_under_that_name() {
    let mut cluster = with_size();
    let admitted = cluster.admit(run_of("etl", "one", "app-x7k2p 1/- 1Gi/-"));
    assert_eq!(sizes_in(&admitted), "app-x7k2p: cpu request 200m, memory request 100Mi");
    cluster.apply(admitted);
    assert_eq!(cluster.ready("etl"), "AtTarget");
    assert_eq!(cluster.status("etl").baseline, crate::fixtures::pod(ASKED).sizes());

    cluster.apply(merged(recommendation("Group", "etl", "app 300m/- 100Mi/-"), "metadata: {generation: 2}"));
    assert_eq!(cluster.reconcile("etl").pods[0].spec.containers[0].name_in_spec(), "app-x7k2p");
}

#[test]
fn a_limit_is_watched_under_the_name_that_the_kubelet_reports() {
    let cluster = cluster([merged(run_of("etl", "one", "app-x7k2p 1/- 1Gi/1Gi"), "spec: {nodeName: node}")]);
    let watched = watched_limits::list(&cluster.index.workloads().next().unwrap(), Resource::Memory, NOW);
    assert_eq!([&watched[0].name, &watched[0].name_in_spec], ["app", "app-x7k2p"]);
}

#[test]
fn a_run_is_never_cut_or_evicted_under_any_method() {
    for method in ["WebhookHybridRollout", "WebhookImmediateRollout", "PatchImmediateRollout", "inplace", "recreate"] {
        let mut cluster = with_size();
        cluster.annotate_namespace(&format!("group-by: task, auto-deploy: 'true', apply.method: {method}"));
        ["one", "two"].map(|name| run_of("etl", name, ASKED)).into_iter().for_each(|pod| cluster.apply(pod));
        for _ in 0..3 {
            let plan = cluster.wait("1h").reconcile("etl");
            assert!(plan.pods.is_empty() && plan.disruption.is_none(), "{method}: {plan:?}");
        }
        assert_eq!(cluster.ready("etl"), "AtTarget", "{method}");
        assert_eq!(sizes_in(&cluster.admit(run_of("etl", "three", ASKED))), SIZED, "{method}");
    }
}

#[test]
fn the_retry_after_an_oom_kill_gets_more_even_if_the_pod_has_gone() {
    let tight = "app 100m/- 100Mi/100Mi";
    let mut cluster = cluster([run_of("etl", "first", tight)]);
    let killed = json!([{"name": "app", "state": {"terminated": {"reason": "OOMKilled", "finishedAt": NOW}}}]);
    let mut failed = run_of("etl", "first", tight);
    failed["status"] = json!({"phase": "Failed", "containerStatuses": killed});
    cluster.apply(failed);
    cluster.delete(Kind::Pod, "first");
    cluster.reconcile("etl");
    let retry = cluster.admit(run_of("etl", "second", tight));
    assert!(sizes_in(&retry).contains("memory request 200Mi"), "{}", sizes_in(&retry));
}

#[test]
fn endless_values_are_capped_with_one_warning() {
    let mut cluster = cluster((0..3 * MAX_GROUPS).map(|run| run_of(&format!("v{run}"), &format!("run-{run}"), ASKED)));
    let names: Vec<String> = cluster.index.workloads().map(|group| group.reference().name.clone()).collect();
    assert_eq!(names.len(), MAX_GROUPS);
    let events = names.iter().flat_map(|name| cluster.reconcile(name).sizing.unwrap().events).collect::<Vec<_>>();
    assert_eq!(events.iter().filter(|event| event.warning && event.reason == "TooManyValues").count(), 1);
    assert_eq!(cluster.index.workloads().count(), MAX_GROUPS);
}

#[test]
fn ten_thousand_runs_leave_one_workload_and_it_expires_once_idle() {
    let mut cluster = cluster([run_of("etl", "first", ASKED)]);
    cluster.reconcile("etl");
    cluster.delete(Kind::Pod, "first");
    for run in (0..10_000).map(|run| format!("run-{run}")) {
        cluster.apply(labelled_job(&run));
        cluster.apply(run_under("Job", &run));
        cluster.delete(Kind::Pod, &format!("{run}-x2x4z"));
    }
    assert_eq!(workloads(&cluster), ["group/etl 0"]);
    assert_eq!(cluster.status("etl").baseline, crate::fixtures::pod(ASKED).sizes());
    assert!(cluster.wait("359h").reconcile("etl").expired.is_none());
    assert!(cluster.wait("1h").reconcile("etl").expired.is_some());
    cluster.delete(Kind::Sizing, "group-etl");
    assert_eq!(workloads(&cluster), [""; 0]);

    assert!(with_size().wait("9000h").reconcile("etl").expired.is_none());
}

#[test]
fn a_group_is_paused_on_its_sizing() {
    let mut cluster = with_size();
    let spec = json!({"targetRef": {"apiVersion": "snug.dev/v1", "kind": "Group", "name": "etl"}});
    let sizing =
        json!({"kind": "Sizing", "metadata": {"name": "group-etl"}, "spec": spec, "status": cluster.status("etl")});
    cluster.apply(annotated(sizing, "disable-proactive-update: 'true'"));
    assert_eq!(sizes_in(&cluster.admit(run_of("etl", "one", ASKED))), UNSIZED);
}

#[test]
fn values_that_no_object_could_be_named_get_sizings_of_their_own() {
    let names = ["etl", "ETL", "e_tl", "e-tl", "e..tl"].map(|value| sizing_name(&WorkloadRef::group(value)));
    assert_eq!(std::collections::BTreeSet::from(names.clone()).len(), 5);
    let class = WorkloadRef { kind: WorkloadKind::DaemonSet, name: "agent".into() }.with_class("");
    assert!(names.iter().chain([&sizing_name(&class)]).all(|name| crate::model::is_dns_label(name)), "{names:?}");
}

#[test]
fn a_job_with_settings_of_its_own_stays_out_of_its_group() {
    for (settings, is_sized) in
        [("disable-proactive-update: 'true'", false), ("auto-deploy: 'false'", false), ("auto-deploy: 'true'", true)]
    {
        let mut cluster = with_size();
        cluster.apply(annotated(labelled_job("nightly"), settings));
        assert_eq!(sizes_in(&cluster.admit(run_under("Job", "nightly"))) != UNSIZED, is_sized, "{settings}");
    }
}

#[test]
fn idle_groups_of_a_label_that_is_no_longer_used_make_room() {
    let mut cluster = cluster((0..MAX_GROUPS).map(|run| run_of(&format!("v{run}"), &format!("run-{run}"), ASKED)));
    for run in 0..MAX_GROUPS {
        cluster.reconcile(&format!("v{run}"));
        cluster.delete(Kind::Pod, &format!("run-{run}"));
    }
    assert!(cluster.reconcile("v7").expired.is_none());
    cluster.annotate_namespace("group-by: team");
    assert!(cluster.reconcile("v7").expired.is_some());
}

#[test]
fn a_failed_run_does_not_keep_its_group_failing() {
    let mut cluster = with_size();
    let mut failed = run_of("etl", "first", ASKED);
    cluster.apply(failed.clone());
    let killed = json!([{"name": "app", "state": {"terminated": {"reason": "OOMKilled", "finishedAt": NOW}}}]);
    failed["status"] = json!({"phase": "Failed", "containerStatuses": killed});
    cluster.apply(failed);
    assert_eq!(cluster.ready("etl"), "AtTarget");
}
