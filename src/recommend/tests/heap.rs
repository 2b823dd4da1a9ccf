use super::evaluation::Scene;
use super::{MI, history, minutes, policy};
use crate::fixtures::{annotated, later, launched, workload};
use crate::model::history::{JvmSample, Sample};

const JAVA: &str = "command: [java, -Xms500m, -Xmx1000m]";

/// Returns a day of 1050Mi in all and 200Mi of non-heap. The heap in use falls to 150Mi, or in the evening to 400Mi.
fn day(live: Option<f64>) -> Vec<Sample> {
    let with_jvm = |(sample, minute): (Sample, i64)| {
        let used = if minute % 10 == 0 {
            900.0
        } else if minute > 1200 {
            400.0
        } else {
            150.0
        };
        let jvm =
            JvmSample { heap_used: Some(used * MI), heap_live: live.map(|live| live * MI), non_heap: Some(200.0 * MI) };
        Sample { jvm, ..sample }
    };
    minutes((5..=1440).step_by(5), 100.0, 1050.0).into_iter().zip((5..).step_by(5)).map(with_jvm).collect()
}

/// Returns Xms, Xmx and the memory request in mebibytes, with zero for none, or else the reason.
fn outcome(samples: Vec<Sample>, launch: &str, settings: &str, spec: &str) -> Result<[f64; 3], String> {
    let mut scene = Scene::new("", [policy(spec)]);
    let web = launched(workload("Deployment", "web", "app -/- 2Gi/3Gi"), launch);
    scene.cluster.apply(annotated(annotated(web, "recommendation-policy: peak"), settings));
    (scene.history, scene.cluster.now) = (history(samples), later("24h"));
    let (spec, status) = scene.evaluate();
    let app = spec.ok_or(status.note.reason)?.containers.remove(0);
    let amounts = [app.heap.map(|heap| heap.xms), app.heap.map(|heap| heap.xmx), app.requests.unwrap().memory];
    Ok(amounts.map(|amount| amount.unwrap_or_default().as_f64() / MI))
}

#[track_caller]
fn assert_near(outcome: Result<[f64; 3], String>, expected: Result<[u32; 3], &str>, case: &str) {
    let is_near = |got: &[f64; 3], wanted: [u32; 3]| {
        got.iter().zip(wanted.map(f64::from)).all(|(got, wanted)| (got - wanted).abs() <= wanted * 0.03)
    };
    let agrees = match (&outcome, expected) {
        (Ok(got), Ok(wanted)) => is_near(got, wanted),
        (got, wanted) => got.as_ref().err().map(String::as_str) == wanted.err(),
    };
    assert!(agrees, "{case}: {outcome:?}");
}

#[test]
fn every_field_has_its_effect_in_order() {
    let cases = [
        ("", Ok([300, 300, 500])),
        ("buffer: {memory: 20%}", Ok([300, 300, 600])),
        ("jvm: {heapUsedPercentile: 100}", Ok([400, 400, 600])),
        ("jvm: {minHeapXmsRatioOfMemory: '0.8'}", Ok([800, 800, 1008])),
        ("jvm: {heapBuffer: 50%}", Ok([300, 450, 650])),
        ("jvm: {heapBuffer: 100Mi, minHeapXms: 100%}", Ok([500, 600, 800])),
        ("jvm: {heapBuffer: 100Mi, maxHeapXms: 64Mi}", Ok([64, 400, 600])),
        ("jvm: {minHeapXmx: 50%}", Ok([300, 500, 700])),
        ("jvm: {minHeapXms: 400Mi, maxHeapXmx: 250Mi}", Ok([250, 250, 450])),
        ("jvm: {minHeapXmx: 50%, maxHeapXmx: 400Mi}", Err("JVMHeapConflict")),
        ("limits: {requestMax: {memory: 400Mi}}", Err("JVMHeapConflict")),
    ];
    for (spec, expected) in cases {
        assert_near(outcome(day(Some(150.0)), JAVA, "", spec), expected, spec);
    }
}

#[test]
fn the_heap_follows_its_percentile_below_the_median_too() {
    let mut samples = day(Some(50.0));
    for (index, sample) in samples.iter_mut().enumerate() {
        sample.jvm.heap_used = Some((200 + index / 12 * 20) as f64 * MI);
    }
    let xms = [20, 35, 50, 100].map(|percentile| {
        outcome(samples.clone(), JAVA, "", &format!("jvm: {{heapUsedPercentile: {percentile}}}")).unwrap()[0]
    });
    assert!(xms.is_sorted_by(|lower, higher| lower + 50.0 < *higher), "{xms:?}");
}

#[test]
fn what_is_unknown_is_not_guessed_and_what_is_not_allowed_is_sized_like_any_container() {
    let kept = "containers.memory.optimization-policy: RequestsOnly";
    let cases = [
        ("command: [/start.sh]", "", "jvm: {minHeapXmx: 400Mi}", Ok([300, 400, 600])),
        ("command: [/start.sh]", "", "jvm: {minHeapXmx: 50%}", Err("JVMHeapUnknown")),
        (JAVA, kept, "jvm: {minHeapXmx: 3Gi}", Err("JVMHeapConflict")),
        (JAVA, "disable-runtime-optimization: true", "", Ok([0, 0, 1050])),
        (JAVA, "update-resources: cpu", "", Ok([0, 0, 1050])),
        ("envFrom: [{}]", "", "", Ok([0, 0, 1050])),
    ];
    for (launch, settings, spec, expected) in cases {
        assert_near(outcome(day(Some(150.0)), launch, settings, spec), expected, &format!("{launch} {settings}"));
    }
    assert_near(outcome(day(None), JAVA, "", ""), Ok([900, 900, 1118]), "no collection");
    let mut late = day(Some(150.0));
    late[..250].iter_mut().for_each(|sample| sample.jvm = JvmSample::default());
    assert_near(outcome(late, JAVA, "", ""), Ok([0, 0, 1050]), "a few hours of a day");
}

#[test]
fn a_recent_rise_of_non_heap_counts_before_its_percentile_does() {
    for (window, memory) in [("2h", 500), ("5h", 700)] {
        let mut samples = day(Some(150.0));
        samples[240].jvm.non_heap = Some(400.0 * MI);
        let spec = format!("strategyPercentile: {{memory: 90}}, jvm: {{recentNonHeapWindow: {window}}}");
        assert_near(outcome(samples, JAVA, "", &spec), Ok([300, 300, memory]), window);
    }
}

#[test]
fn memory_outside_the_heap_a_start_and_a_leak_are_all_allowed_for() {
    let mut buffers = day(Some(150.0));
    buffers.iter_mut().for_each(|sample| sample.memory = Some(1500.0 * MI));
    assert_near(outcome(buffers, JAVA, "", ""), Ok([300, 300, 900]), "non-heap that the JVM does not report");
    let mut starting = day(Some(150.0));
    (starting[0].is_startup, starting[0].jvm.heap_used) = (true, Some(700.0 * MI));
    assert_near(outcome(starting, JAVA, "", ""), Ok([700, 700, 900]), "a start");
    assert_near(outcome(day(Some(800.0)), "command: [java, -Xmx250m]", "", ""), Ok([500, 500, 700]), "a leak");
}

/// A JVM fills whatever heap it gets, and most of its collections leave garbage behind.
#[test]
fn a_heap_settles_when_the_jvm_runs_with_it() {
    let mut xmx = 1000.0;
    for _ in 0..5 {
        let mut samples = day(None);
        for (index, sample) in samples.iter_mut().enumerate() {
            let filled = (150.0 + (xmx - 150.0) * (index % 12) as f64 / 12.0) * MI;
            sample.jvm = JvmSample { heap_used: Some(filled), heap_live: Some(filled), ..sample.jvm };
            sample.memory = Some((xmx + 200.0) * MI);
        }
        xmx = outcome(samples, "command: [/start.sh]", "", "jvm: {heapBuffer: 20%}").unwrap()[1];
        assert!((350.0..370.0).contains(&xmx), "{xmx}");
    }
}
