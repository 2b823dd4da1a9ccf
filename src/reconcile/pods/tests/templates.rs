use super::*;

fn patched(settings: &str) -> Scene {
    let mut scene = Scene::deployment(1, PATCH);
    scene.cluster.apply(cluster_settings(settings));
    assert_eq!(scene.act(), "patch cpu request 250m");
    scene.replace("p0", NEW);
    assert_eq!(scene.act(), "AtTarget");
    scene
}

fn revert(scene: &mut Scene) {
    let owned = r#"{f:spec: {f:template: {f:spec: {f:containers: {'k:{"name":"app"}': {f:resources: {f:requests: {f:cpu: {}}}}}}}}}"#;
    let managers = json!([{"manager": "argocd", "fieldsV1": yaml::<Value>(owned)}]);
    scene.edit(json!({"metadata": {"managedFields": managers}, "spec": {"template": {"spec": spec(OLD)}}}));
}

#[test]
fn a_patch_does_not_move_the_baseline_and_restore_takes_it_back() {
    let mut scene = patched("");
    assert_eq!(scene.cluster.status("web").baseline, pod(OLD).sizes());
    scene.edit(yaml("metadata: {annotations: {snug.dev/restore: 'true'}}"));
    scene.act();
    scene.cluster.wait("1m");
    assert_eq!(scene.act(), "patch cpu request 100m");
    scene.replace("p0x", OLD);
    assert_eq!(
        (scene.act(), &scene.web["spec"]["template"]["metadata"]["annotations"]),
        ("Restored".into(), &json!({}))
    );
}

#[test]
fn a_later_write_wins_unless_reconciliation_is_continuous() {
    let cases = [
        ("", "Overwritten"),
        ("reconciliation: {mode: Continuous}", "patch cpu request 250m"),
        ("reconciliation: {mode: Continuous, conflictingManagers: [argocd]}", "Overwritten"),
    ];
    for (settings, expected) in cases {
        let mut scene = patched(settings);
        revert(&mut scene);
        assert_eq!(scene.act(), expected, "{settings}");
    }
}

#[test]
fn continuous_reconciliation_backs_off_from_a_manager_that_keeps_reverting_and_gives_up() {
    let mut scene = patched("reconciliation: {mode: Continuous}");
    revert(&mut scene);
    let waits = [(); 9].map(|()| {
        assert_eq!(scene.act(), "patch cpu request 250m");
        revert(&mut scene);
        let due = scene.cluster.reconcile("web").recheck.unwrap();
        due.duration_since(std::mem::replace(&mut scene.cluster.now, due)).as_mins()
    });
    assert!(waits.iter().zip(0..).all(|(wait, tries)| ((15 << tries) / 4..=5 << tries).contains(wait)), "{waits:?}");
    assert_eq!(scene.act(), "patch cpu request 250m");
    revert(&mut scene);
    scene.cluster.wait("100h");
    assert_eq!(scene.act(), "Overwritten");
}
