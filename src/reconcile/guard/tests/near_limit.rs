//! Memory that nears its limit gets room before the kill.

use super::{Kubelet, Scene};
use crate::fixtures::{NOW, limited_container};
use crate::index::CachedObject;
use crate::model::resources::Resource;

const BUMP_UPS: &str = "reliability.oom.memory-bump-up.enabled: 'true'";

impl Scene {
    /// Has the kubelet show `p0` near the limit that it has, and returns its limit after that.
    fn near_limit(&mut self) -> String {
        let limit = |scene: &mut Self| scene.amounts("/limits/memory").split(' ').next().unwrap().to_owned();
        let near = limited_container("p0", &limit(self));
        self.cluster.record("", CachedObject::NearLimit([near].into()));
        limit(self.settle().wait("15s"))
    }
}

#[test]
fn a_leak_gets_room_step_by_step_and_stops_at_the_ceiling() {
    let mut scene = Scene::new(1, &format!("{BUMP_UPS}, reliability.oom.memory-bump-up.ceiling: 1.5x"));
    assert_eq!([(); 4].map(|()| scene.near_limit()), ["500Mi", "600Mi", "600Mi", "600Mi"]);
    assert_eq!(["MemoryNearLimit", "BumpUpAtCeiling", "OOMKilled"].map(|reason| scene.count(reason)), [3, 1, 0]);
    assert!(scene.says("BumpUpAtCeiling") && scene.disruptions.is_empty());
    scene.cluster.wait("15s");
    assert_eq!(scene.cluster.reconcile("web").sizing, None);

    assert_eq!(scene.compute("app -/- 900Mi/-").wait("24h").amounts("/requests/memory"), "200Mi 200Mi");
}

#[test]
fn under_a_lowered_limit_the_template_comes_back_with_no_bump_ups() {
    let mut scene = Scene::new(2, "guard.soak: 0s");
    assert_eq!(scene.recommend("app -/- 60Mi/100Mi").wait("500h").near_limit(), "400Mi");
    assert_eq!((scene.amounts("/limits/memory"), scene.count("Reverted")), ("400Mi 400Mi 400Mi".into(), 1));
    assert_eq!(scene.near_limit(), "400Mi");
}

#[test]
fn a_raise_that_finds_no_room_still_gets_its_limit_and_costs_no_pod() {
    let mut scene = Scene::new(2, &format!("{BUMP_UPS}, apply.method: inplace"));
    scene.kubelet = Kubelet::OutOfMemory;
    assert_eq!([(); 2].map(|()| scene.near_limit()), ["500Mi", "600Mi"]);
    scene.wait("6m").wait("1m");
    let has = &scene.pods["p0"]["status"]["containerStatuses"][0]["resources"];
    assert_eq!([&has["requests"]["memory"], &has["limits"]["memory"]], ["100Mi", "600Mi"]);
    assert_eq!((scene.cluster.ready("web"), scene.disruptions), ("PodResizePending".into(), vec![]));
}

#[test]
fn only_the_limits_that_snug_could_raise_in_place_are_watched() {
    let cases = [
        (String::new(), "app -/- 60Mi/-", 0),
        (String::new(), "app -/- 60Mi/100Mi", 1),
        (BUMP_UPS.into(), "app -/- 60Mi/-", 1),
        (format!("{BUMP_UPS}, apply.method: recreate"), "app -/- 100Mi/-", 0),
    ];
    for (settings, sizes, expected) in cases {
        let mut scene = Scene::new(1, &settings);
        assert_eq!(
            scene
                .recommend(sizes)
                .cluster
                .index
                .workloads()
                .flat_map(|one| crate::index::watched_limits::list(&one, Resource::Memory, NOW))
                .count(),
            expected,
            "{settings}"
        );
    }
}

#[test]
fn a_ceiling_below_what_a_container_has_cuts_nothing() {
    let mut scene = Scene::new(1, &format!("{BUMP_UPS}, reliability.oom.memory-bump-up.ceiling: 50Mi"));
    assert_eq!(scene.compute("app -/- 150Mi/-").near_limit(), "400Mi");
    assert_eq!(scene.wait("2h").amounts("/requests/memory"), "150Mi 150Mi");
}
