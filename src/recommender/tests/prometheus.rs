//! Reading the past and the present from Prometheus.

use std::time::Duration;

use axum::http::Method;
use serde_json::{Value, json};

use super::scene::{Scene, WEB};
use crate::api::usage_history::{UsageHistorySpec, store_summary};
use crate::cluster::fake_api::{FakeApi, FakeRequest, Reply, wait};
use crate::fixtures::{NOW, annotated, later, merged, quantity, sample, workload, yaml};
use crate::model::history::{History, RETENTION, Recorder, Track};
use crate::recommender::HistoryStore;

const DAY: i64 = 86_400;

impl Scene {
    async fn with_prometheus() -> (Self, FakeApi) {
        let prometheus = FakeApi::default();
        prometheus.intercept(answer_range_query);
        (Self { prometheus: Some(prometheus.clone()), ..Self::new().await }, prometheus)
    }

    fn saved_history(&self) -> History {
        let saved = self.api.get("usagehistories", WEB).unwrap()["spec"].take();
        serde_json::from_value::<UsageHistorySpec>(saved).unwrap().open().unwrap()
    }

    /// Stores a summary of five days, in which the Pod used 800m at one hour of each, under CPU pressure.
    fn put_summary(&self) {
        let mut recorder = Recorder::default();
        let cores = |hour: i64| if hour % 24 == 6 { 0.8 } else { 0.2 };
        recorder.record((0..1440).rev().map(|slot| sample(&format!("-{}m", slot * 5), cores(slot / 12), 1e8)));
        recorder.record_pressure(later("-6h"), 25.0);
        recorder.record_sizes(later("-6h"), |_, _| [Some(quantity("3")); 3]);
        self.put_history(&format!("version: 1, summary: true, containers: {}", json!(store_summary(recorder.history))));
    }
}

fn is_cpu_query(request: &FakeRequest) -> bool {
    request.params["query"].contains("(rate(container_cpu_usage_seconds_total")
}

/// Returns a range query's `start`, `end` or `step`.
fn seconds(request: &FakeRequest, name: &str) -> i64 {
    request.params[name].parse().unwrap()
}

/// Answers as a Prometheus that has the Pod's CPU and memory for the last three days.
fn answer_range_query(request: &FakeRequest) -> Option<Reply> {
    let is_memory_query = request.params["query"].contains("max_over_time(container_memory_working_set_bytes");
    let mut result = Vec::new();
    if is_cpu_query(request) || is_memory_query {
        let value = if is_memory_query { "104857600" } else { "0.2" };
        let times = (seconds(request, "start")..=seconds(request, "end")).step_by(seconds(request, "step") as usize);
        let values: Vec<Value> =
            times.filter(|&at| at > NOW.as_second() - 3 * DAY).map(|at| json!([at, value])).collect();
        if !values.is_empty() {
            result.push(json!({"metric": {"pod": "web-1-a", "container": "app"}, "values": values}));
        }
    }
    Some(Reply::Json(json!({"status": "success", "data": {"resultType": "matrix", "result": result}})))
}

/// Lists the first and last point of each query for CPU so far, in seconds after [`NOW`].
fn ranges_read(prometheus: &FakeApi) -> Vec<[i64; 2]> {
    let range = |request: &FakeRequest| ["start", "end"].map(|name| seconds(request, name) - NOW.as_second());
    prometheus.requests(is_cpu_query).iter().map(range).collect()
}

#[tokio::test(start_paused = true)]
async fn prometheus_is_read_for_the_whole_past_once_and_then_for_each_new_five_minutes() {
    let (scene, prometheus) = Scene::with_prometheus().await;
    scene.lead();
    wait("2m").await;
    scene.assert_recommends(0.2);
    let past = ranges_read(&prometheus);
    assert_eq!((past[0][0], past[past.len() - 1][1]), (300 - RETENTION.as_secs(), 0));
    assert!(past.windows(2).all(|pair| (1..=300).contains(&(pair[1][0] - pair[0][1]))), "{past:?}");

    let writes = scene.api.writes().len();
    wait("15m").await;
    assert_eq!(ranges_read(&prometheus)[past.len()..], [[300, 300], [600, 600], [900, 900]]);
    assert_eq!(scene.api.writes().len(), writes);
    assert!(scene.sweep_seconds().is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_waits_of_a_workloads_own_pods_are_saved_and_a_refused_query_leaves_one_unknown() {
    let (scene, prometheus) = Scene::with_prometheus().await;
    prometheus.intercept(|request| {
        let series =
            |pod, percent| json!({"metric": {"pod": pod, "container": "app"}, "value": [NOW.as_second(), percent]});
        let data = json!({"resultType": "vector", "result": [series("web-1-a", "12"), series("other", "90")]});
        match &request.params["query"] {
            query if query.contains("pressure_io") => Some(Reply::Json(json!({"status": "success", "data": data}))),
            query if query.contains("pressure_memory") => Some(Reply::Status(500)),
            _ => answer_range_query(request),
        }
    });
    let leader = scene.lead();
    wait("7m").await;
    leader.stop().await;
    let history = scene.saved_history();
    let stalls = [Track::IoStall, Track::MemoryStall].map(|track| history["app"].peak(track).map(f64::round));
    assert_eq!(stalls, [Some(12.0), None]);
    scene.assert_recommends(0.2);
}

#[tokio::test(start_paused = true)]
async fn the_next_leader_reads_prometheus_from_the_saved_cursor() {
    let (scene, prometheus) = Scene::with_prometheus().await;
    let first = scene.lead();
    wait("2m").await;
    first.stop().await;
    let before = ranges_read(&prometheus).len();
    wait("20m").await;
    scene.lead();
    wait("10s").await;
    assert_eq!(ranges_read(&prometheus)[before..], [[300, 1200]]);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_recommended_or_saved_from_half_of_the_past() {
    let (scene, prometheus) = Scene::with_prometheus().await;
    prometheus.intercept(|request| {
        if seconds(request, "end") > NOW.as_second() - DAY { Some(Reply::Hang) } else { answer_range_query(request) }
    });
    scene.lead();
    wait("25s").await;
    assert!(ranges_read(&prometheus).iter().any(|[_, end]| (-2 * DAY..=-DAY).contains(end)));
    assert!(scene.api.writes().is_empty());
    prometheus.intercept(answer_range_query);
    wait("30s").await;
    scene.assert_recommends(0.2);
}

#[tokio::test(start_paused = true)]
async fn a_failing_prometheus_is_retried_every_ten_seconds_and_reported_from_the_second_failure() {
    let (scene, prometheus) = Scene::with_prometheus().await;
    prometheus.intercept(|_| Some(Reply::Status(503)));
    scene.lead();
    wait("11s").await;
    assert_eq!(scene.reason(), Value::Null);
    wait("30s").await;
    assert_eq!(prometheus.seconds_of(Method::POST, "query_range"), [2, 12, 22, 32]);
    assert_eq!((scene.reason(), scene.api.writes().len()), (json!("SourceFailed"), 1));
    prometheus.intercept(answer_range_query);
    wait("5s").await;
    assert_eq!(scene.reason(), "Preliminary");
}

#[tokio::test(start_paused = true)]
async fn with_only_a_summary_stored_the_next_leader_reads_the_past_again_and_changes_nothing_meanwhile() {
    let (scene, prometheus) = Scene::with_prometheus().await;
    let first = scene.lead_with(Duration::from_hours(1), HistoryStore::Prometheus);
    wait("2m").await;
    first.stop().await;
    let before = ranges_read(&prometheus).len();

    prometheus.intercept(|_| Some(Reply::Status(503)));
    let second = scene.lead();
    wait("1m").await;
    scene.assert_recommends(0.2);
    assert_eq!(scene.reason(), "SourceFailed");
    assert_eq!(ranges_read(&prometheus)[before][0], ranges_read(&prometheus)[0][0]);

    prometheus.intercept(answer_range_query);
    wait("1m").await;
    scene.assert_recommends(0.2);
    second.stop().await;
    let before = ranges_read(&prometheus).len();
    scene.lead();
    wait("10s").await;
    assert_eq!(ranges_read(&prometheus).len(), before);
}

#[tokio::test(start_paused = true)]
async fn a_new_leader_keeps_the_sizes_and_the_pressure_of_a_summary_and_none_of_its_usage() {
    let (scene, _) = Scene::with_prometheus().await;
    scene.put_summary();
    let leader = scene.lead_with(Duration::from_hours(1), HistoryStore::Prometheus);
    wait("2m").await;
    leader.stop().await;
    let history = &scene.saved_history()["app"];
    let at = |track| history.get(track, later("-6h")).map(|value| (value * 5.0).round() / 5.0);
    assert_eq!([Track::Cpu, Track::CpuRequest].map(at), [Some(0.2), Some(3.0)]);
    assert!(at(Track::Pressure).is_some_and(|stall| (25.0..26.5).contains(&stall)));
    assert_eq!(history.get(Track::Cpu, later("-100h")), None);
}

#[tokio::test(start_paused = true)]
async fn a_learning_period_that_is_longer_than_prometheus_keeps_stays_served_through_a_failover() {
    let (scene, _) = Scene::with_prometheus().await;
    scene.api.put("deployments", annotated(workload("Deployment", "web", "app 1/- 1Gi/-"), "learning-period: 4d"));
    scene.put_summary();
    scene.lead_with(Duration::from_hours(1), HistoryStore::Prometheus);
    wait("2m").await;
    assert_eq!(scene.reason(), "Computed");
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_has_only_a_summary_raises_cpu_to_the_daily_peak_an_hour_into_an_outage() {
    let (scene, prometheus) = Scene::with_prometheus().await;
    scene.api.put("deployments", annotated(workload("Deployment", "web", "app 1/- 1Gi/-"), "learning-period: 1d"));
    let first = scene.lead();
    wait("2m").await;
    first.stop().await;
    let requests = || scene.api.list("recommendations")[0]["spec"]["containers"][0]["requests"].clone();
    let before = requests();
    scene.put_summary();
    let stored = scene.saved_history();

    prometheus.intercept(|_| Some(Reply::Status(503)));
    let second = scene.lead();
    wait("50m").await;
    assert_eq!(requests(), before);
    wait("15m").await;
    assert!(scene.recommended_cpu().is_some_and(|cpu| (0.8..1.0).contains(&cpu)), "{}", requests());
    assert_eq!(requests()["memory"], before["memory"]);
    second.stop().await;
    assert!(scene.saved_history() == stored);
}

#[tokio::test(start_paused = true)]
async fn a_workload_that_follows_kruize_is_not_evaluated_on_a_summary_and_keeps_its_known_jvms() {
    let (mut scene, prometheus) = Scene::with_prometheus().await;
    let kruize = FakeApi::default();
    kruize.intercept(|_| Some(Reply::Json(json!([]))));
    scene.kruize = Some(kruize);
    scene.api.put("recommendationpolicies", yaml("{metadata: {name: peak}, spec: {source: kruize}}"));
    let status = "status: {recommender: {policy: peak, source: Kruize, reason: Computed, message: '', jvms: [app]}}";
    scene.api.put("sizings", merged(scene.api.get("sizings", WEB).unwrap(), status));
    scene.put_summary();
    prometheus.intercept(|_| Some(Reply::Status(503)));
    scene.lead();
    wait("1m").await;
    let status = scene.api.get("sizings", WEB).unwrap()["status"]["recommender"].take();
    assert_eq!([&status["reason"], &status["jvms"]], [&json!("SourceFailed"), &json!(["app"])]);
}
