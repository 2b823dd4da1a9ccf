//! A week of load under a model of the HPA, with the recommender and the target stage.

use serde_json::json;

use super::evaluation::Scene;
use crate::fixtures::{annotated, cluster_settings, later, merged, sample, workload, yaml};
use crate::model::history::{Recorder, Sample};

const TEMPLATE: f64 = 1.0;
const TARGET: f64 = 0.6;
const MIN_REPLICAS: u32 = 3;
const DAY: i64 = 288;

#[derive(Default)]
struct Week {
    /// The replicas and the request in each five minutes.
    slots: Vec<(u32, f64)>,
}

/// `load` gives the cores that the whole service uses in each five minutes.
fn replay(shrinks: bool, load: impl Fn(i64) -> f64) -> Week {
    let hpa = yaml(
        "{kind: HorizontalPodAutoscaler, metadata: {name: h}, spec: {scaleTargetRef: {kind: Deployment, name: web},
          minReplicas: 3, targetCPUUtilizationPercentage: 60}}",
    );
    let mut scene = Scene::new("", [hpa, cluster_settings("{enableInitialOptimizationDataWindowCheck: false}")]);
    let web = annotated(
        workload("Deployment", "web", "app 1/- 100Mi/-"),
        &format!("hpa.shrink-at-min-replicas: '{shrinks}'"),
    );
    let (mut week, mut recorder, mut replicas, mut request) =
        (Week::default(), Recorder::default(), MIN_REPLICAS, TEMPLATE);
    for slot in 1..=7 * DAY {
        let (end, before) = (format!("{}m", 5 * slot), replicas);
        let ratio = load(slot) / f64::from(replicas) / request / TARGET;
        if (ratio - 1.0).abs() > 0.1 {
            replicas = ((f64::from(replicas) * ratio).ceil() as u32).clamp(MIN_REPLICAS, 20);
        }
        week.slots.push((replicas, request));
        let length = jiff::SignedDuration::from_mins(5);
        recorder.record([Sample { length, ..sample(&end, load(slot) / f64::from(replicas), 1e8) }]);
        if slot == 1 || replicas != before {
            scene.cluster.apply(merged(web.clone(), &json!({"spec": {"replicas": replicas}}).to_string()));
        }
        if shrinks && (recorder.take_surge() || replicas != before || slot % 12 == 0) {
            (scene.history, scene.cluster.now) = (recorder.history.clone(), later(&end));
            scene.evaluate();
            request = scene.cluster.status("web").pod_requests.cpu.unwrap().as_f64();
        }
    }
    week
}

impl Week {
    fn scale_outs(&self) -> usize {
        self.slots.windows(2).filter(|pair| pair[0].0 == MIN_REPLICAS && pair[1].0 > MIN_REPLICAS).count()
    }

    fn cores(&self) -> f64 {
        self.slots.iter().map(|&(replicas, request)| f64::from(replicas) * request).sum()
    }
}

#[test]
fn a_daily_wave_scales_out_at_the_same_load_as_before_and_its_nights_cost_less() {
    let wave = |slot: i64| {
        let noise = 1.0 + 0.05 * fastrand::Rng::with_seed(slot as u64).f64();
        (0.3 + 4.0 * (slot as f64 * std::f64::consts::PI / DAY as f64).sin().powi(4)) * noise
    };
    let [plain, shrunk] = [false, true].map(|shrinks| replay(shrinks, wave));
    let replicas = |week: &Week| week.slots.iter().map(|slot| slot.0).collect::<Vec<_>>();
    assert_eq!(replicas(&shrunk), replicas(&plain));
    assert!(shrunk.cores() < 0.8 * plain.cores(), "{} of {}", shrunk.cores(), plain.cores());
}

#[test]
fn an_idle_service_ends_just_under_its_target_and_bursts_that_outrun_a_raise_do_not_keep_it_scaling() {
    let (replicas, request) = *replay(true, |_| 0.3).slots.last().unwrap();
    assert!(replicas == MIN_REPLICAS && (1.1..1.3).contains(&(request / (0.1 / TARGET))), "{request}");

    let bursty = replay(true, |slot| if slot % 40 == 0 { 1.5 } else { 0.3 });
    assert!((1..=8).contains(&bursty.scale_outs()), "{} of 50 bursts", bursty.scale_outs());
}
