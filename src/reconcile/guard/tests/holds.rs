use serde_json::json;

use super::{HALF, Scene};
use crate::fixtures::{later, owned_by, recommendation, spec};
use crate::model::guard_signals::Alarms;

impl Scene {
    /// Recommends a size as the recommender would, from usage up to now.
    pub fn compute(&mut self, sizes: &str) -> &mut Self {
        self.generation += 1;
        let mut own = recommendation("Deployment", "web", sizes);
        own["metadata"] = json!({"name": "snug-deployment-web", "generation": self.generation, "ownerReferences": owned_by("Deployment", "web")});
        own["spec"]["observed"] = json!({"from": later("-200h"), "until": self.cluster.now});
        self.cluster.apply(own);
        self.settle()
    }

    fn release(&mut self, containers: &str) -> &mut Self {
        self.edit(&json!({"spec": {"template": {"spec": spec(containers)}}}).to_string())
    }
}

#[test]
fn a_back_off_bars_that_size_and_less_and_doubles_each_time() {
    let mut scene = Scene::new(1, "");
    scene.recommend(HALF);
    for hours in [6, 12, 24, 48, 96, 168, 168] {
        assert_eq!(scene.wait("1m").befall("kill", "p0").wait(&format!("{}h59m", hours - 1)).cpu(), "100m 100m");
        assert_eq!(scene.wait("1m").cpu(), "50m 100m", "{hours}");
    }
    assert_eq!(scene.wait("1m").befall("kill", "p0").wait("1m").recommend("app 40m/- -/-").cpu(), "100m 100m");
    assert!(scene.says("BackingOff"));
    assert_eq!(scene.recommend("app 51m/- -/-").cpu(), "51m 100m");
}

#[test]
fn a_lower_limit_that_is_reverted_six_times_is_given_up() {
    let mut scene = Scene::new(1, "");
    scene.recommend("app 50m/100m -/-");
    for _ in 0..6 {
        assert_eq!(scene.amounts("/limits/cpu"), "100m 200m");
        scene.wait("1m").befall("restart", "p0").wait("1m").wait("168h");
    }
    assert_eq!(scene.wait("999h").amounts("/limits/cpu"), "200m 200m");
    assert_eq!(scene.ask().amounts("/limits/cpu"), "100m 200m");
}

#[test]
fn snug_apply_ends_a_back_off_and_without_auto_deploy_nothing_else_does() {
    let mut scene = Scene::new(1, "auto-deploy: 'false'");
    assert_eq!(scene.recommend(HALF).ask().wait("1m").befall("kill", "p0").wait("1m").ask().cpu(), "50m 100m");
    assert_eq!(scene.wait("1m").befall("kill", "p0").wait("100h").cpu(), "100m 100m");
}

#[test]
fn steps_go_on_from_the_size_in_force() {
    let mut scene = Scene::new(1, "guard.soak: 0s, apply.max-percent-decrease: '20', schedule: '@hourly'");
    assert_eq!(scene.recommend(HALF).wait("1m").befall("kill", "p0").wait("2h").wait("2h").wait("2h").cpu(), "80m 80m");
}

#[test]
fn a_policy_can_keep_decreases_to_a_window() {
    let rules = "{name: day, mode: inplace, increasesOnly: true}, {name: night, mode: inplace, schedule: '0 22 * * *', duration: 4h}";
    let mut scene = Scene::new(1, "").under_policy(&format!("updateSchedule: [{rules}], guard: {{soak: 0s}}"));
    assert_eq!(
        [scene.recommend("app 50m/- 150Mi/-").cpu(), scene.amounts("/requests/memory")],
        ["100m 100m", "150Mi 150Mi"]
    );
    assert!(scene.says("IncreasesOnly"));
    assert_eq!(scene.cluster.reconcile("web").recheck, Some(later("14h")));
    assert_eq!(scene.wait("14h").cpu(), "50m 50m");
    assert_eq!(scene.wait("5h").recommend("app 30m/- 150Mi/-").cpu(), "50m 50m");
    assert_eq!(scene.ask().cpu(), "30m 30m");
}

#[test]
fn snugs_own_recommendation_stays_above_a_raise_until_the_release_has_been_seen() {
    let raised = "app 150m/200m 100Mi/400Mi";
    let next = |scene: &mut Scene| scene.cpu().split(' ').next_back().unwrap().to_owned();
    let mut scene = Scene::new(1, "guard.soak: 0s, schedule: '@hourly'");
    assert_eq!(next(scene.compute(HALF).release(raised).wait("2h").compute("app 60m/- -/-")), "150m");
    assert!(scene.says("AwaitingReleaseUsage"));
    assert_eq!(next(scene.ask().wait("23h")), "150m");
    assert_eq!(next(scene.compute("app 60m/- -/-")), "60m");

    let mut written = Scene::new(1, "guard.soak: 0s");
    assert_eq!(next(written.release(raised).recommend(HALF)), "50m");
    let mut waived = Scene::new(1, "guard.soak: 0s, guard.release-hold: 0s");
    assert_eq!(next(waived.release(raised).compute(HALF)), "50m");
}

#[test]
fn an_unknown_condition_holds_snugs_own_decrease_and_not_a_users() {
    let scene = || Scene::new(2, "").under_policy("guard: {condition: errors > 0}");
    let (mut written, mut own) = (scene(), scene());
    assert!(written.recommend(HALF).signal(Err("it is down".into())).says("GuardConditionUnknown"));
    assert_eq!(written.wait("5m").cpu(), "50m 50m 50m");
    assert_eq!(own.compute(HALF).signal(Err("it is down".into())).wait("1h").cpu(), "50m 100m 100m");
    assert_eq!(own.signal(Ok([Alarms::new(), Alarms::new()])).cpu(), "50m 50m 50m");
}

#[test]
fn a_soak_that_outlasts_its_window_takes_no_lower_size_and_no_new_canary() {
    let rules = "{name: day, mode: inplace, increasesOnly: true}, {name: brief, mode: inplace, schedule: '0 8 * * *', duration: 1m}";
    let soaking = || {
        let mut scene = Scene::new(3, "").under_policy(&format!("updateSchedule: [{rules}]"));
        assert_eq!(scene.recommend(HALF).wait("10m").cpu(), "50m 100m 100m 100m");
        scene
    };
    assert_eq!(soaking().recommend("app 20m/- -/-").cpu(), "100m 100m 100m 100m");
    assert_eq!(soaking().delete("p0").cpu(), "100m 100m 100m");
}
