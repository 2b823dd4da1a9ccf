//! When usage is collected, and when results are published.

use std::time::Duration;

use axum::http::Method;
use serde_json::{Value, json};

use super::scene::{Scene, deployment, pod_metrics};
use crate::cluster::fake_api::{FakeApi, Reply, wait};
use crate::fixtures::{merged, yaml};

#[tokio::test(start_paused = true)]
async fn usage_is_collected_every_fifteen_seconds_even_after_a_failed_sweep() {
    let scene = Scene::new().await;
    scene.lead();
    wait("20s").await;
    scene.fail(Method::GET, "pods", Reply::Status(503));
    wait("15s").await;
    scene.heal();
    wait("30s").await;
    assert_eq!(scene.sweep_seconds(), [0, 15, 30, 45, 60]);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_collected_until_there_is_a_workload() {
    let scene = Scene::new().await;
    scene.api.delete("deployments", "web");
    wait("1s").await;
    scene.lead();
    wait("59s").await;
    scene.api.put("deployments", deployment());
    wait("2s").await;
    assert_eq!(scene.sweep_seconds(), [61]);
}

#[tokio::test(start_paused = true)]
async fn a_steady_workload_is_evaluated_each_minute_and_causes_no_writes() {
    let scene = Scene::new().await;
    scene.lead();
    wait("30s").await;
    scene.assert_recommends(0.2);
    assert_eq!(scene.reason(), "Preliminary");
    let writes = scene.api.writes().len();
    let evaluations = scene.watcher.metrics.evaluations.get();
    wait("30m").await;
    assert_eq!(scene.api.writes().len(), writes);
    assert_eq!(scene.watcher.metrics.evaluations.get() - evaluations, 30);
}

#[tokio::test(start_paused = true)]
async fn more_usage_is_published_at_the_next_evaluation_and_a_changed_policy_at_once() {
    let scene = Scene::new().await;
    scene.lead();
    wait("5m 10s").await;
    scene.api.intercept(pod_metrics("800m"));
    wait("40s").await;
    scene.assert_recommends(0.2);
    wait("20s").await;
    let raised = scene.recommended_cpu().unwrap();
    assert!(raised > 0.3, "{raised}");

    let policy = scene.api.get("recommendationpolicies", "peak").unwrap();
    scene.api.put("recommendationpolicies", merged(policy, "spec: {limits: {requestMin: {cpu: 2}}}"));
    wait("3s").await;
    scene.assert_recommends(2.0);
}

#[tokio::test(start_paused = true)]
async fn a_failed_write_of_a_recommendation_backs_off_and_holds_back_the_status() {
    let scene = Scene::new().await;
    scene.fail(Method::PATCH, "recommendations", Reply::Status(500));
    scene.lead();
    wait("50s").await;
    assert_eq!(scene.reason(), Value::Null);
    scene.heal();
    wait("2m").await;
    assert_eq!(scene.api.seconds_of(Method::PATCH, "recommendations"), [2, 4, 6, 16, 34, 74]);
    assert_eq!(scene.reason(), "Preliminary");
}

#[tokio::test(start_paused = true)]
async fn nothing_is_written_after_the_term_has_ended() {
    let scene = Scene::new().await;
    let leader = scene.lead_for(Duration::from_secs(1));
    wait("5m").await;
    leader.stop().await;
    assert!(scene.watcher.metrics.evaluations.get() > 0);
    assert!(scene.api.writes().is_empty());
}

#[tokio::test(start_paused = true)]
async fn kruize_is_polled_only_for_a_policy_that_follows_it_and_sooner_after_a_failure() {
    let kruize = FakeApi::default();
    kruize.intercept(|_| Some(Reply::Status(500)));
    let scene = Scene { kruize: Some(kruize.clone()), ..Scene::new().await };
    scene.lead();
    wait("61s").await;
    assert!(kruize.requests(|_| true).is_empty());

    let policy = "{metadata: {name: peak}, spec: {source: kruize, evaluationPeriod: 5m}}";
    scene.api.put("recommendationpolicies", yaml(policy));
    wait("10s").await;
    assert_eq!(scene.reason(), "SourceFailed");
    kruize.intercept(|_| Some(Reply::Json(json!([]))));
    wait("6m").await;
    // A poll asks for two lists at once.
    let mut polls: Vec<u64> = kruize.requests(|_| true).iter().map(|request| request.at.as_secs()).collect();
    polls.dedup();
    assert_eq!(Vec::from_iter(polls.windows(2).map(|pair| pair[1] - pair[0])), [16, 300]);
}
