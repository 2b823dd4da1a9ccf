use std::collections::BTreeMap;

use serde_json::json;

use super::{MI, history, minutes};
use crate::api::owned_by;
use crate::api::recommendation::computed_name;
use crate::fixtures::{self, Cluster, NOW, annotated, later, launched, run_of, running, sizes_in, workload};
use crate::index::Kind;
use crate::model::history::{History, Recorder, Sample};
use crate::model::workload::WorkloadKind;
use crate::recommend::evaluation::{Evidence, Inputs, Trigger};
use crate::recommend::node_classes::merged;
use crate::recommend::sampling::for_kind;

/// Does what the recommender and the applier would, and returns the recommender's message.
fn settle(cluster: &mut Cluster, name: &str, history: &History) -> String {
    cluster.reconcile(name);
    let (id, now) = (cluster.id(name), cluster.now);
    let workload = cluster.index.workload(&id).unwrap();
    let resolved = workload.resolve(now);
    let evidence =
        Evidence { history, is_summary: false, source: Some("it"), failure: None, listening_since: NOW, kruize: None };
    let evaluation = Inputs::new(&workload, &resolved, history, now).evaluate(&workload, &evidence, Trigger::Due, now);
    let new = evaluation.writes(&workload, &resolved.settings, false).spec.map(|spec| (id.workload.clone(), spec));
    if let Some(spec) = merged(&workload.whole(), BTreeMap::from_iter(new)) {
        let owners = owned_by(&workload.whole().owner_of_records().unwrap());
        let metadata =
            json!({"name": computed_name(&id.workload), "ownerReferences": owners, "generation": now.as_second()});
        cluster.apply(json!({"kind": "Recommendation", "metadata": metadata, "spec": spec}));
    }
    cluster.reconcile(name);
    evaluation.status.unwrap().note.message
}

fn days(count: i64, cpu: f64, memory: f64) -> Vec<Sample> {
    minutes((1..=count * 1440).step_by(5), cpu, memory)
}

#[test]
fn the_eleventh_run_is_sized_for_the_peak_of_the_ten_that_have_ended() {
    let asked = "app 4/- 4Gi/-";
    let mut cluster = Cluster::with([run_of("etl", "run", asked)]);
    cluster.annotate_namespace("group-by: task, auto-deploy: 'true'");
    let mut recorder = Recorder::default();
    let record = |recorder: &mut Recorder, run: i64, cpu: Option<f64>, memory: f64| {
        let sample = Sample {
            pod: format!("run-{run}").into(),
            cpu,
            is_startup: true,
            ..fixtures::sample(&format!("{run}m"), 0.0, memory * MI)
        };
        recorder.record([for_kind(&WorkloadKind::Group, sample)]);
    };
    (1..=10).for_each(|run| record(&mut recorder, run, Some(0.5), if run == 3 { 500.0 } else { 100.0 }));
    // These were seen only in their first moment.
    (11..=30).for_each(|run| record(&mut recorder, run, None, 1.0));
    cluster.now = later("31m");
    cluster.reconcile("etl");
    cluster.delete(Kind::Pod, "run");

    recorder.end_runs(|pod, _| pod != "run-10");
    assert!(settle(&mut cluster, "etl", &recorder.history).contains("from 9 of 10 runs"));
    assert_eq!(sizes_in(&cluster.admit(run_of("etl", "early", asked))), "app: cpu request 4, memory request 4Gi");

    recorder.end_runs(|_, _| true);
    settle(cluster.wait("1m"), "etl", &recorder.history);
    assert_eq!(sizes_in(&cluster.admit(run_of("etl", "next", asked))), "app: cpu request 598m, memory request 602Mi");
    let stored = crate::api::usage_history::store(&recorder.history);
    assert_eq!(crate::api::usage_history::restore(&stored).unwrap()["app"].runs, 10);
}

#[test]
fn three_node_classes_request_little_more_than_they_need_and_a_young_one_gets_the_wholes_size() {
    let classes = [("small", 19, 50.0), ("medium", 4, 300.0), ("large", 1, 1000.0), ("young", 1, 20.0)];
    let mut cluster =
        Cluster::with([annotated(workload("DaemonSet", "agent", "app 2/- 1Gi/-"), "node-class-label: pool")]);
    for (class, node) in
        classes.iter().flat_map(|&(class, nodes, _)| (0..nodes).map(move |node| (class, format!("{class}{node}"))))
    {
        cluster.apply(fixtures::pooled_node(&node, class));
        cluster.apply(fixtures::daemon_pod(&node, "app 2/- 1Gi/-"));
    }
    cluster.now = later("192h");
    settle(&mut cluster, "agent", &history(days(8, 1000.0, 100.0)));
    for (class, _, cpu) in classes {
        let skipped = if class == "young" { 7 * 288 } else { 0 };
        settle(&mut cluster, &format!("agent@{class}"), &history(days(8, cpu, 100.0).into_iter().skip(skipped)));
    }
    let [sizes @ .., young] = classes.map(|(class, ..)| {
        cluster.status(&format!("agent@{class}")).recommended["app"].requests.cpu.unwrap().as_milli() as f64
    });
    let total: f64 = classes.iter().zip(sizes).map(|((_, nodes, _), size)| f64::from(*nodes) * size).sum();
    assert!((1.0..1.3).contains(&(total / (19.0 * 50.0 + 4.0 * 300.0 + 1000.0))), "{sizes:?}");
    assert_eq!(young, sizes[2]);
}

#[test]
fn a_sidecar_that_is_measured_late_learns_by_itself_and_restarts_no_learning() {
    let web = annotated(workload("StatefulSet", "web", "app 1/- 1Gi/-"), "injected-containers: 'true'");
    let pod = running("web-0", fixtures::owned_by("StatefulSet", "web"), "sidecar:proxy 1/- 1Gi/-; app 1/- 1Gi/-");
    for (days_of_proxy, expected) in [(1, vec!["app"]), (8, vec!["app", "proxy"])] {
        let mut cluster = Cluster::with([web.clone(), pod.clone()]);
        cluster.now = later("216h");
        let of_proxy = days(9, 20.0, 40.0).into_iter().skip((9 - days_of_proxy) * 288);
        let all =
            days(9, 100.0, 100.0).into_iter().chain(of_proxy.map(|one| Sample { container: "proxy".into(), ..one }));
        assert!(settle(&mut cluster, "web", &history(all)).ends_with("by adaptive from it"));
        assert_eq!(Vec::from_iter(cluster.status("web").recommended.keys().map(String::as_str)), expected);
    }
}

#[test]
fn a_computed_size_leaves_room_for_the_peak_under_the_ceiling_and_never_raises_the_ceiling() {
    let node = "env: [{name: NODE_OPTIONS, value: --max-old-space-size=500}]";
    let web = launched(
        annotated(
            workload("StatefulSet", "web", "app 1/1 1000Mi/1000Mi"),
            "runtime-ceilings: 'true', apply.max-percent-decrease: '100'",
        ),
        node,
    );
    for (peak, heap) in [(200.0, 200..=205), (990.0, 500..=500)] {
        let mut cluster = Cluster::with([web.clone()]);
        cluster.now = later("192h");
        settle(&mut cluster, "web", &history(days(8, 100.0, peak)));
        let pod = cluster
            .admit(launched(running("web-0", fixtures::owned_by("StatefulSet", "web"), "app 1/1 1000Mi/1000Mi"), node));
        let given = pod["spec"]["containers"][0]["env"][0]["value"]
            .as_str()
            .unwrap()
            .rsplit('=')
            .next()
            .unwrap()
            .parse()
            .unwrap();
        assert!(heap.contains(&given), "{given} for a peak of {peak}");
    }
}
