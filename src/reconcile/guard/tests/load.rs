//! CPU rises at once, and a far oversized workload comes down in steps.

use super::{Kubelet, Scene};

const TEMPLATE: &str = "app 1600m/- 1600Mi/-";

#[test]
fn cpu_rises_past_the_schedule_and_the_thresholds_but_not_past_a_bound_or_a_pause() {
    let cases = [
        ("", "90m"),
        ("schedule: '@daily'", "90m"),
        ("auto-deploy.thresholds.cpu.percent: '500', auto-deploy.thresholds.memory.percent: '500'", "90m"),
        ("apply.drift-threshold.cpu: 500%", "90m"),
        ("containers.cpu.requests.max: 70m", "70m"),
        ("schedule: '@never'", "50m"),
        ("auto-deploy: 'false'", "50m"),
        ("disable-proactive-update: 'true'", "50m"),
        ("recommendation-policy: balanced", "50m"),
        ("apply.method: recreate", "50m"),
    ];
    for (settings, expected) in cases {
        let mut scene = Scene::new(1, "guard.soak: 0s");
        scene.compute("app 50m/- 80Mi/-").wait("1m");
        scene.web = crate::fixtures::annotated(scene.web.clone(), settings);
        scene.edit("{}").compute("app 90m/- 95Mi/-");
        let has = &scene.pods["p0"]["spec"]["containers"][0]["resources"]["requests"];
        assert_eq!([&has["cpu"], &has["memory"]], [expected, "80Mi"], "{settings}");
    }
}

#[test]
fn a_cut_and_the_rest_of_a_raise_wait_for_the_tick() {
    let mut scene = Scene::new(1, "guard.soak: 0s");
    scene.compute("app 50m/- 80Mi/-").wait("1m").compute("app 90m/- 95Mi/-").wait("1m").compute("app 60m/- 95Mi/-");
    assert_eq!([scene.cpu(), scene.amounts("/requests/memory")], ["90m 90m", "80Mi 80Mi"]);
    assert_eq!([scene.wait("90m").cpu(), scene.amounts("/requests/memory")], ["60m 60m", "95Mi 95Mi"]);
}

#[test]
fn a_raise_with_no_room_is_reported_and_goes_to_new_pods_and_costs_no_pod() {
    let mut scene = Scene::new(2, "guard.soak: 0s, apply.method: inplace");
    scene.compute("app 50m/- -/-").wait("1m").kubelet = Kubelet::OutOfCpu;
    assert_eq!(scene.compute("app 90m/- -/-").wait("6m").wait("1m").cpu(), "50m 50m 90m");
    assert_eq!((scene.cluster.ready("web"), scene.disruptions), ("PodResizePending".into(), vec![]));
}

#[test]
fn a_far_oversized_workload_is_halved_at_each_tick_behind_a_canary() {
    let mut scene = Scene::with_template(TEMPLATE, 2, "");
    assert_eq!(scene.compute("app 100m/- 800Mi/-").cpu(), "800m 1600m 1600m");
    let steps = [(); 4].map(|()| {
        let passed = scene.wait("5m").cpu();
        scene.wait("90m");
        passed
    });
    assert_eq!(steps, ["800m 800m 800m", "400m 400m 400m", "200m 200m 200m", "100m 100m 100m"]);
    assert_eq!(scene.count("CanaryPassed"), 4);

    // Once it is down, a fall of the load is followed in one cut.
    assert_eq!(scene.compute("app 10m/- 800Mi/-").wait("5m").cpu(), "10m 10m 10m");
}

#[test]
fn on_any_schedule_it_is_down_within_two_days_and_a_step_that_does_harm_ends_the_descent() {
    for schedule in ["@hourly", "PT6H", "@daily", "'0 3 * * *'", "'H H * * MON'"] {
        let mut scene = Scene::with_template(
            TEMPLATE,
            1,
            &format!("guard.soak: 0s, schedule: \"{}\"", schedule.trim_matches('\'')),
        );
        scene.compute("app 10m/- 20Mi/-");
        while scene.cpu() == "1600m 1600m" {
            scene.wait("1h");
        }
        (0..47).for_each(|_| _ = scene.wait("1h"));
        assert_eq!([scene.cpu(), scene.amounts("/requests/memory")], ["10m 10m", "20Mi 20Mi"], "{schedule}");
    }
    let mut scene = Scene::with_template(TEMPLATE, 1, "guard.soak: 0s");
    scene.compute("app 10m/- -/-").wait("90m").wait("1m").befall("restart", "p0").wait("1m");
    assert_eq!(scene.wait("90m").wait("90m").cpu(), "800m 800m");
}

#[test]
fn a_raise_neither_ends_a_descent_nor_takes_its_next_step() {
    let mut scene = Scene::with_template(TEMPLATE, 1, "guard.soak: 0s");
    assert_eq!(scene.compute("app 100m/- -/-").wait("1m").compute("app 500m/- -/-").cpu(), "800m 800m");

    let mut scene = Scene::with_template(TEMPLATE, 1, "guard.soak: 0s, schedule: '0 12 * * *'");
    assert_eq!(scene.compute("app 2/- 16Mi/-").cpu(), "2 2");
    assert_eq!(scene.wait("4h").amounts("/requests/memory"), "160Mi 160Mi");
}

#[test]
fn a_learning_period_that_starts_again_holds_no_raise_back() {
    let mut scene = Scene::new(1, "guard.soak: 0s");
    scene.compute("app 50m/- 80Mi/-").edit("metadata: {annotations: {snug.dev/learning-period: P30D}}");
    assert_eq!([scene.compute("app 90m/- 95Mi/-").cpu(), scene.amounts("/requests/memory")], ["90m 90m", "80Mi 80Mi"]);
    assert_eq!(scene.wait("2h").amounts("/requests/memory"), "80Mi 80Mi");
}

#[test]
fn a_start_that_fails_under_a_small_part_of_its_cpu_request_gets_the_template_back() {
    for (cpu, expected) in [("100m", "1600m"), ("800m", "800m")] {
        let mut scene = Scene::with_template(TEMPLATE, 1, "guard.soak: 0s");
        scene.recommend(&format!("app {cpu}/- -/-")).wait("500h");
        scene.crash("p0", "Error", 143, "20s").restart("p0").crash("p0", "Error", 143, "20s");
        assert!(scene.cpu().ends_with(expected), "{cpu}: {}", scene.cpu());
    }
}
