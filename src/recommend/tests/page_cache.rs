use super::evaluation::Scene;
use super::{MI, history, minutes};
use crate::fixtures::{annotated, quantity, workload};
use crate::model::history::Sample;
use crate::model::usage::MemoryParts;

#[test]
fn page_cache_raises_nothing_and_memory_that_cannot_be_reclaimed_does() {
    let burstable = "app 100m/- 100Mi/200Mi";
    // The working set is 400Mi. Each case has the RSS and the inactive cache, in mebibytes.
    let cases = [
        ("cache", burstable, Some(2.0), Some(150.0), 100),
        ("cache that is not measured", burstable, Some(2.0), None, 100),
        ("cache under a limit that follows", "app 1/1 100Mi/100Mi", Some(2.0), Some(150.0), 100),
        ("cache that a cut leaves room for", "app 100m/- 2Gi/-", Some(2.0), Some(150.0), 615),
        ("half of each", burstable, Some(200.0), Some(150.0), 264),
        ("the process", burstable, Some(390.0), Some(150.0), 480),
        ("a memory-backed volume", burstable, Some(2.0), Some(1.0), 480),
        ("unknown", burstable, None, None, 480),
    ];
    for (what, template, rss, inactive_file, expected) in cases {
        let mut scene = Scene::new("", []);
        scene.cluster.apply(annotated(workload("Deployment", "web", template), ""));
        let parts = MemoryParts { rss: rss.map(|rss| rss * MI), inactive_file: inactive_file.map(|cache| cache * MI) };
        scene.history = history(minutes(1..=9, 100.0, 400.0).into_iter().map(|sample| Sample { parts, ..sample }));
        let request = scene.evaluate().0.unwrap().containers[0].requests.unwrap().memory.unwrap();
        let expected = quantity(&format!("{expected}Mi"));
        assert!(request.distance(expected) <= expected.scaled(2, 100), "{what}: {}", request.as_f64() / MI);
    }
}

#[test]
fn a_peak_from_before_rss_was_measured_counts_whole() {
    let mut scene = Scene::new("", []);
    let parts = MemoryParts { rss: Some(30.0 * MI), inactive_file: Some(20.0 * MI) };
    let measured = minutes(720..=730, 100.0, 60.0).into_iter().map(|sample| Sample { parts, ..sample });
    scene.history = history(minutes(1..=9, 100.0, 600.0).into_iter().chain(measured));
    assert!(scene.evaluate().0.unwrap().containers[0].requests.unwrap().memory > Some(quantity("700Mi")));
}
