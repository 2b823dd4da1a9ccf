use super::Fate::{self, *};
use super::{SMALL, Scene, side_by_side, web, with_method};

const METHODS: [&str; 6] = [
    "WebhookDeferredRollout",
    "WebhookHybridRollout",
    "WebhookImmediateRollout",
    "PatchImmediateRollout",
    "inplace",
    "recreate",
];

/// Checks each apply method against its fate, in the order of [`METHODS`]. The methods `inplace` and `recreate` are
/// policy modes, so a policy sets them instead of an annotation.
pub fn check_table(prefix: &str, fates: [Fate; 6]) {
    side_by_side(prefix, METHODS.into_iter().zip(fates), |namespace, (method, fate)| {
        let web = web("Deployment", 2, SMALL);
        let scene = if method.ends_with("Rollout") {
            Scene::start(namespace, with_method(web, method))
        } else {
            Scene::under_policy(namespace, web, method, "")
        };
        scene.expect("cpu: 20m", fate);
    });
}

#[test]
fn each_method_does_what_the_table_says() {
    check_table("method", [Held("Deferred"), Resized, Resized, Patched, Resized, Evicted]);
}

#[test]
fn where_a_resize_is_impossible_hybrid_holds_and_immediate_rolls() {
    let cases = [("WebhookHybridRollout", Held("QoSChangeForbidden")), ("WebhookImmediateRollout", Rolled)];
    side_by_side("impossible", cases, |namespace, (method, fate)| {
        Scene::start(namespace, with_method(web("Deployment", 1, "{}"), method)).expect("cpu: 20m", fate);
    });
}

#[test]
fn a_single_replica_is_surged() {
    Scene::under_policy("single", web("Deployment", 1, SMALL), "recreate", "").expect("cpu: 20m", Rolled);
}
