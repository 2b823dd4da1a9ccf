use crate::fixtures::{Cluster, NOW, launched, merged, owned_by, recommendation, run_of, running, workload};
use crate::reconcile::coverage::Coverage;

#[test]
fn each_gap_names_its_setting_and_closes_with_it() {
    let pod = |name: &str, containers: &str| running(&format!("{name}-0"), owned_by("StatefulSet", name), containers);
    let (migrating, pooled, go) = ("init:migrate 3/- -/-; app 1/- -/-", "pod 5/- -/-; app 1/- -/-", "app 1/1 1Gi/1Gi");
    let limit = "env: [{name: GOMEMLIMIT, value: 900MiB}]";
    let mut cluster = Cluster::with([
        workload("StatefulSet", "meshed", "app 1/- -/-"),
        pod("meshed", "app 1/- -/-; proxy 1/- -/-"),
        workload("StatefulSet", "migrating", migrating),
        pod("migrating", migrating),
        workload("StatefulSet", "pooled", pooled),
        pod("pooled", pooled),
        launched(workload("StatefulSet", "go", go), limit),
        launched(pod("go", go), limit),
        merged(run_of("etl", "run-1", "app 9/- -/-"), "metadata: {labels: {id: x7k2}}"),
    ]);
    let gaps = |cluster: &Cluster| {
        let coverage = Coverage::list(&cluster.index, NOW).remove(0);
        let each = coverage.gaps.iter().map(|gap| format!("{} {}: {}", gap.requested.cpu, gap.examples[0], gap.fix));
        (coverage.covered.cpu, coverage.requested.cpu, each.collect::<Vec<_>>())
    };
    let expected = [
        "0 statefulset/go: set snug.dev/runtime-ceilings=true",
        "9 pod/run-1: annotate the namespace with snug.dev/group-by=task",
        "4 statefulset/pooled: set snug.dev/pod-level-requests=true",
        "2 statefulset/migrating: name the init container in a Recommendation",
        "1 statefulset/meshed: set snug.dev/injected-containers=true",
    ];
    assert_eq!(gaps(&cluster), (4.0, 20.0, expected.map(String::from).into()));

    cluster.annotate_namespace(
        "group-by: task, runtime-ceilings: 'true', pod-level-requests: 'true', injected-containers: 'true'",
    );
    cluster.apply(recommendation("StatefulSet", "migrating", "migrate 1/- -/-"));
    cluster.apply(recommendation("StatefulSet", "pooled", "app 1/- -/-"));
    cluster.apply(cluster.admit(pod("pooled", pooled)));
    assert_eq!(gaps(&cluster), (16.0, 16.0, vec![]));
}

#[test]
fn a_group_whose_pods_never_end_is_not_covered() {
    let mut cluster = Cluster::with([merged(
        run_of("etl", "run-1", "app 1/- -/-"),
        &format!("metadata: {{creationTimestamp: '{NOW}'}}"),
    )]);
    cluster.annotate_namespace("group-by: task");
    let covered = |hours| Coverage::list(&cluster.index, NOW + jiff::SignedDuration::from_hours(hours))[0].covered.cpu;
    assert_eq!([1, 25].map(covered), [1.0, 0.0]);
}
