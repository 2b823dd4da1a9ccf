//! Saving histories, and going on from them.

use axum::http::Method;

use super::scene::{Scene, WEB, pod_metrics};
use crate::cluster::fake_api::{Reply, wait};

#[tokio::test(start_paused = true)]
async fn history_is_saved_once_there_is_usage_then_hourly_and_at_shutdown() {
    let scene = Scene::new().await;
    let leader = scene.lead();
    wait("65m").await;
    leader.stop().await;
    assert_eq!(scene.save_seconds(), [10, 3610, 3900]);
}

#[tokio::test(start_paused = true)]
async fn a_history_that_has_not_changed_is_not_saved_again() {
    let scene = Scene::new().await;
    let leader = scene.lead();
    wait("12s").await;
    scene.api.delete("pods", "web-1-a");
    wait("65m").await;
    leader.stop().await;
    assert_eq!(scene.save_seconds(), [10]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_save_is_retried_after_two_minutes() {
    let scene = Scene::new().await;
    scene.fail(Method::PATCH, "usagehistories", Reply::Status(500));
    scene.lead();
    wait("3m").await;
    scene.heal();
    wait("10m").await;
    assert_eq!(scene.save_seconds(), [10, 130, 250]);
}

#[tokio::test(start_paused = true)]
async fn a_save_that_hangs_delays_shutdown_by_only_twenty_seconds() {
    let scene = Scene::new().await;
    let leader = scene.lead();
    wait("50s").await;
    scene.fail(Method::PATCH, "usagehistories", Reply::Hang);
    leader.stop().await;
    assert_eq!(scene.api.elapsed().as_secs(), 70);
}

#[tokio::test(start_paused = true)]
async fn the_next_leader_goes_on_from_the_saved_history_and_writes_nothing() {
    let scene = Scene::new().await;
    let first = scene.lead();
    wait("10m").await;
    first.stop().await;
    let writes = scene.api.writes().len();
    // A leader that had lost the history would recommend this lower usage.
    scene.api.intercept(pod_metrics("50m"));
    scene.lead();
    wait("10m").await;
    scene.assert_recommends(0.2);
    assert_eq!(scene.api.writes().len(), writes);
}

#[tokio::test(start_paused = true)]
async fn a_workload_does_not_inherit_the_history_of_an_earlier_one_with_its_name() {
    let scene = Scene::new().await;
    let first = scene.lead();
    wait("10m").await;
    first.stop().await;
    let mut history = scene.api.get("usagehistories", WEB).unwrap();
    history["metadata"]["ownerReferences"][0]["uid"] = "earlier".into();
    scene.api.put("usagehistories", history);
    scene.api.intercept(pod_metrics("50m"));
    scene.lead();
    wait("10s").await;
    scene.assert_recommends(0.05);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_collected_or_written_until_the_stored_histories_have_loaded() {
    let scene = Scene::new().await;
    scene.fail(Method::GET, "usagehistories", Reply::Status(500));
    scene.lead();
    wait("18s").await;
    assert!(scene.api.writes().is_empty());
    scene.heal();
    wait("5s").await;
    assert_eq!(scene.api.seconds_of(Method::GET, "usagehistories"), [0, 5, 10, 15, 20]);
    assert_eq!(scene.sweep_seconds(), [20]);
}

#[tokio::test(start_paused = true)]
async fn a_corrupt_history_is_reported_once_and_rebuilt() {
    let scene = Scene::new().await;
    scene.put_history("version: 1, containers: [{name: app, series: garbage}]");
    let first = scene.lead();
    wait("12s").await;
    assert_eq!(scene.save_seconds(), [10]);
    first.stop().await;
    scene.lead();
    wait("12s").await;
    assert_eq!(scene.event_reasons(), ["HistoryCorrupt"]);
}

#[tokio::test(start_paused = true)]
async fn a_history_of_a_later_release_is_reported_and_never_overwritten() {
    let scene = Scene::new().await;
    scene.put_history("version: 2");
    let leader = scene.lead();
    wait("1m").await;
    leader.stop().await;
    scene.assert_recommends(0.2);
    assert_eq!(scene.event_reasons(), ["HistoryCorrupt"]);
    assert!(scene.save_seconds().is_empty());
}
