//! Lists, relists and retries, against the fake API server.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::http::Method;
use futures::StreamExt;
use serde_json::{Value, json};

use super::fake_api::{FakeApi, FakeRequest, Reply, wait};
use super::raw::Raw;
use super::store::Store;
use super::watch::{Watcher, changes_to};
use crate::fixtures::{recommendation, workload, yaml};
use crate::index::Kind;
use crate::model::scaler::ScalerKind;
use crate::model::workload::WorkloadKind;
use crate::telemetry::metrics::Metrics;

const DEPLOYMENTS: Kind = Kind::Owner(WorkloadKind::Deployment);

fn start(api: &FakeApi, kinds: &[Kind]) -> Watcher {
    let watcher = Watcher {
        client: api.client(),
        store: Store::new("snug-system", kinds.into()).into(),
        metrics: Metrics::new().into(),
        own_namespace: "snug-system".into(),
        knative_namespace: "shop".into(),
        admission_only: false,
        streams_lists: false,
    };
    for kind in kinds {
        tokio::spawn(watcher.clone().run(kind.clone()));
    }
    watcher
}

fn deployment(name: &str) -> Value {
    let mut deployment = workload("Deployment", name, "app 1/- 1Gi/-");
    deployment["metadata"]["namespace"] = "shop".into();
    deployment
}

fn with_deployments(names: &[&str]) -> FakeApi {
    let api = FakeApi::default();
    names.iter().for_each(|name| api.put("deployments", deployment(name)));
    api
}

fn indexed(watcher: &Watcher, kind: &Kind) -> Vec<String> {
    let mut names: Vec<String> = watcher.store.index().keys(kind).into_iter().map(|key| key.name).collect();
    names.sort();
    names
}

fn is_synced(watcher: &Watcher) -> bool {
    watcher.store.unsynced().is_empty()
}

fn has_metric(watcher: &Watcher, line: &str) -> bool {
    watcher.metrics.render().lines().any(|rendered| rendered == line)
}

/// Answers a list with a first page that holds one Deployment, and the request for the next page with `rest`.
fn in_two_pages(first: &'static str, rest: Reply) -> impl Fn(&FakeRequest) -> Option<Reply> {
    move |request| {
        if request.is_watch() {
            None
        } else if request.params.contains_key("continue") {
            Some(rest.clone())
        } else {
            Some(Reply::Json(json!({"metadata": {"continue": "more"}, "items": [deployment(first)]})))
        }
    }
}

/// Checks that the requests follow the back-off: 0.8 seconds, doubling up to 4, with up to as much again as jitter.
#[track_caller]
fn assert_backs_off(requests: &[FakeRequest]) {
    let pauses: Vec<f64> = requests.windows(2).map(|pair| (pair[1].at - pair[0].at).as_secs_f64()).collect();
    assert!(pauses.len() >= 6, "{pauses:?}");
    for (retry, pause) in (0..).zip(&pauses) {
        let least = (0.8 * 2_f64.powi(retry)).min(4.0);
        assert!((least - 0.01..least * 2.0 + 0.01).contains(pause), "{pauses:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_index_follows_a_list_and_then_the_watch() {
    let api = with_deployments(&["a", "b"]);
    let watcher = start(&api, &[DEPLOYMENTS]);
    wait("0.1s").await;
    assert!(is_synced(&watcher));
    api.put("deployments", deployment("c"));
    api.delete("deployments", "a");
    wait("0.1s").await;
    assert_eq!(indexed(&watcher, &DEPLOYMENTS), ["b", "c"]);
    assert_eq!(api.seconds_of(Method::GET, "deployments"), [0]);
}

#[tokio::test(start_paused = true)]
async fn the_store_is_not_synced_before_the_last_page_of_the_first_list() {
    let api = FakeApi::default();
    api.intercept(in_two_pages("a", Reply::Hang));
    let watcher = start(&api, &[DEPLOYMENTS]);
    wait("1m").await;
    assert_eq!(indexed(&watcher, &DEPLOYMENTS), ["a"]);
    assert!(!is_synced(&watcher));
}

#[tokio::test(start_paused = true)]
async fn a_410_relists_at_once_and_is_not_counted_as_an_error() {
    let api = with_deployments(&["a"]);
    let watcher = start(&api, &[DEPLOYMENTS]);
    wait("5s").await;
    api.close_watches();
    api.put("deployments", deployment("b"));
    wait("0.1s").await;
    assert_eq!(indexed(&watcher, &DEPLOYMENTS), ["a", "b"]);
    assert_eq!(api.seconds_of(Method::GET, "deployments"), [0, 5]);
    assert!(!watcher.metrics.render().contains("snug_watch_errors_total"));
}

#[tokio::test(start_paused = true)]
async fn objects_deleted_while_the_watch_was_down_leave_the_index() {
    for (deleted, left) in [(&["a"][..], &["b"][..]), (&["a", "b"], &[])] {
        let api = with_deployments(&["a", "b"]);
        let watcher = start(&api, &[DEPLOYMENTS]);
        wait("0.1s").await;
        api.intercept(|_| Some(Reply::Unreachable));
        api.close_watches();
        deleted.iter().for_each(|name| api.delete("deployments", name));
        wait("0.5s").await;
        assert_eq!(indexed(&watcher, &DEPLOYMENTS), ["a", "b"]);
        assert!(has_metric(&watcher, r#"snug_watch_errors_total{kind="Deployment"} 1"#));
        api.stop_intercepting();
        wait("2s").await;
        assert_eq!(indexed(&watcher, &DEPLOYMENTS), left);
    }
}

#[tokio::test(start_paused = true)]
async fn a_relist_that_fails_halfway_removes_nothing_and_vouches_for_nothing() {
    let api = with_deployments(&["a", "b"]);
    let watcher = start(&api, &[DEPLOYMENTS]);
    wait("0.1s").await;
    api.intercept(in_two_pages("a", Reply::Status(500)));
    api.close_watches();
    api.delete("deployments", "a");
    wait("0.5s").await;
    assert_eq!(api.requests(|request| request.params.contains_key("continue")).len(), 1);
    assert_eq!(indexed(&watcher, &DEPLOYMENTS), ["a", "b"]);
    api.stop_intercepting();
    wait("2s").await;
    assert_eq!(indexed(&watcher, &DEPLOYMENTS), ["b"]);
}

#[tokio::test(start_paused = true)]
async fn an_unreadable_object_ends_neither_a_list_nor_a_watch() {
    let unreadable = |name: &str| json!({"metadata": {"name": name}, "spec": {"template": 7}});
    let api = with_deployments(&["b"]);
    api.put("deployments", unreadable("a"));
    let watcher = start(&api, &[DEPLOYMENTS]);
    wait("0.1s").await;
    api.put("deployments", unreadable("c"));
    api.put("deployments", deployment("d"));
    wait("0.1s").await;
    assert_eq!(indexed(&watcher, &DEPLOYMENTS), ["b", "d"]);
    assert!(has_metric(&watcher, r#"snug_unreadable_objects_total{kind="Deployment"} 2"#));
    assert_eq!(api.requests(|_| true).len(), 2);
}

#[tokio::test(start_paused = true)]
async fn failing_lists_back_off_and_each_is_counted() {
    let api = FakeApi::default();
    api.intercept(|_| Some(Reply::Status(500)));
    let watcher = start(&api, &[DEPLOYMENTS]);
    wait("5m").await;
    let lists = api.requests(|_| true);
    assert_backs_off(&lists);
    assert!(has_metric(&watcher, &format!(r#"snug_watch_errors_total{{kind="Deployment"}} {}"#, lists.len())));
    assert!(!is_synced(&watcher));
}

#[tokio::test(start_paused = true)]
async fn a_kind_is_stale_while_its_watch_or_its_list_fails_and_lists_back_off() {
    let fails: [fn(&FakeRequest) -> bool; 2] = [FakeRequest::is_watch, |_| true];
    for fails in fails {
        let api = with_deployments(&["a"]);
        let watcher = start(&api, &[DEPLOYMENTS]);
        let is_stale =
            || has_metric(&watcher, "snug_stale_watches 1") && !watcher.store.index().cluster.stale.is_empty();
        wait("1m").await;
        api.intercept(move |request| fails(request).then_some(Reply::Unreachable));
        api.close_watches();
        api.delete("deployments", "a");
        wait("2m").await;
        assert!(is_stale() && api.requests(|request| !request.is_watch()).len() < 30);

        api.stop_intercepting();
        wait("35s").await;
        assert!(!is_stale() && indexed(&watcher, &DEPLOYMENTS).is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn an_optional_crd_is_looked_for_every_eight_seconds_and_its_absence_is_no_error() {
    let rollouts = Kind::Owner(WorkloadKind::named("argoproj.io/v1alpha1", "Rollout"));
    let api = FakeApi::default();
    api.intercept(|_| Some(Reply::Status(404)));
    let watcher = start(&api, std::slice::from_ref(&rollouts));
    wait("0.5s").await;
    assert!(is_synced(&watcher));
    wait("10m").await;
    assert_eq!(api.seconds_of(Method::GET, "rollouts"), Vec::from_iter((0..=600).step_by(8)));

    api.stop_intercepting();
    api.put("rollouts", workload("Rollout", "a", "app 1/- 1Gi/-"));
    wait("8s").await;
    assert_eq!(indexed(&watcher, &rollouts), ["a"]);
    assert!(!watcher.metrics.render().contains("snug_watch_errors_total"));
}

#[tokio::test(start_paused = true)]
async fn a_lasting_refusal_stops_blocking_readiness_only_for_kinds_that_snug_can_do_without() {
    let scaled_objects = Kind::Scaler(ScalerKind::ScaledObject);
    let cases = [
        (scaled_objects.clone(), Reply::Status(403), true),
        (Kind::KnativeConfig, Reply::Status(403), true),
        (scaled_objects, Reply::Unreachable, false),
        (Kind::Vpa, Reply::Status(403), false),
        (Kind::Sizing, Reply::Status(404), false),
    ];
    for (kind, reply, becomes_synced) in cases {
        let api = FakeApi::default();
        api.intercept(move |_| Some(reply.clone()));
        let watcher = start(&api, std::slice::from_ref(&kind));
        wait("5s").await;
        assert!(!is_synced(&watcher), "{kind:?}");
        wait("7s").await;
        assert_eq!(is_synced(&watcher), becomes_synced, "{kind:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn changes_to_one_object_are_reported_once_each_after_failures_that_back_off() {
    let api = with_deployments(&["a"]);
    api.intercept(|_| Some(Reply::Unreachable));
    let count = Arc::new(AtomicUsize::new(0));
    let counter = count.clone();
    let changes = changes_to(Raw::api(&api.client(), &DEPLOYMENTS, Some("shop")), "a");
    tokio::spawn(changes.map(move |()| counter.fetch_add(1, Ordering::Relaxed)).count());
    wait("2m").await;
    assert_backs_off(&api.requests(|_| true));
    assert_eq!(count.load(Ordering::Relaxed), 0);

    api.stop_intercepting();
    wait("61s").await;
    assert_eq!(count.load(Ordering::Relaxed), 1);
    api.put("deployments", deployment("a"));
    api.delete("deployments", "a");
    wait("0.1s").await;
    assert_eq!(count.load(Ordering::Relaxed), 3);
}

fn widget() -> WorkloadKind {
    WorkloadKind::named("example.com/v1", "Widget")
}

/// Starts the watches over a cluster with one Widget, and a Recommendation that names it.
fn start_with_a_widget(api: &FakeApi) -> Watcher {
    api.put("namespaces", yaml("{kind: Namespace, metadata: {name: shop, labels: {snug.dev/enabled: 'true'}}}"));
    api.put("recommendations", recommendation("Widget", "a", "app 1/- 1Gi/-"));
    api.put("widgets", workload("Widget", "a", "app 1/- 1Gi/-"));
    let watcher = start(api, &[Kind::Namespace, Kind::Recommendation]);
    tokio::spawn(watcher.clone().watch_custom_kinds());
    watcher
}

/// Answers discovery as a cluster that has the Widget CRD does.
fn discover_widgets(request: &FakeRequest) -> Option<Reply> {
    let body = match request.path.as_str() {
        "/apis" => "{groups: [{name: example.com, versions: [{groupVersion: example.com/v1, version: v1}]}]}",
        "/apis/example.com/v1" => {
            "{groupVersion: example.com/v1, resources: [{name: widgets, singularName: widget, kind: Widget, namespaced: true, verbs: [list, watch]}]}"
        }
        _ => return None,
    };
    Some(Reply::Json(yaml(body)))
}

fn access(watcher: &Watcher) -> Option<Result<(), String>> {
    watcher.store.index().cluster.access.get(&widget()).cloned()
}

#[tokio::test(start_paused = true)]
async fn a_custom_kind_is_sought_ever_more_slowly_found_once_it_is_installed_and_dropped_when_nothing_names_it() {
    let api = FakeApi::default();
    api.intercept(|request| (request.path == "/apis").then(|| Reply::Json(json!({"groups": []}))));
    let watcher = start_with_a_widget(&api);
    wait("10m").await;
    assert!(is_synced(&watcher) && matches!(access(&watcher), Some(Err(_))));

    assert!(api.requests(|request| request.path == "/apis").len() < 12);

    api.intercept(discover_widgets);
    wait("5m").await;
    assert_eq!((access(&watcher), indexed(&watcher, &Kind::Owner(widget()))), (Some(Ok(())), vec!["a".into()]));

    api.delete("recommendations", "a");
    wait("1s").await;
    assert_eq!((access(&watcher), indexed(&watcher, &Kind::Owner(widget()))), (None, vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_custom_kinds_watch_backs_off_over_a_broken_connection_and_reports_a_lost_permission() {
    let api = FakeApi::default();
    let is_widget_watch = |request: &FakeRequest| request.resource == "widgets" && request.is_watch();
    api.intercept(
        move |request| if is_widget_watch(request) { Some(Reply::Unreachable) } else { discover_widgets(request) },
    );
    let watcher = start_with_a_widget(&api);
    wait("2m").await;
    assert_backs_off(&api.requests(is_widget_watch));
    assert_eq!(access(&watcher), Some(Ok(())));

    api.intercept(
        |request| if request.resource == "widgets" { Some(Reply::Status(403)) } else { discover_widgets(request) },
    );
    wait("70s").await;
    assert!(access(&watcher).unwrap().unwrap_err().contains("add widgets.example.com to the chart's otherKinds"));
}

#[tokio::test(start_paused = true)]
async fn a_list_is_streamed_and_one_that_is_refused_or_cut_short_is_read_in_pages() {
    let listed = ("ADDED", deployment("streamed"));
    let metadata = json!({"resourceVersion": "1", "annotations": {"k8s.io/initial-events-end": "true"}});
    let end = ("BOOKMARK", json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata}));
    for (reply, expected) in [
        (Reply::Events(vec![listed.clone(), end]), "streamed"),
        (Reply::Events(vec![listed]), "paged"),
        (Reply::Status(422), "paged"),
    ] {
        let api = with_deployments(&["paged"]);
        api.intercept(move |request| request.params.contains_key("sendInitialEvents").then(|| reply.clone()));
        let watcher = Watcher {
            streams_lists: true,
            store: Store::new("snug-system", vec![DEPLOYMENTS]).into(),
            ..start(&api, &[])
        };
        tokio::spawn(watcher.clone().run(DEPLOYMENTS));
        watcher.store.synced().await;
        assert_eq!(indexed(&watcher, &DEPLOYMENTS), [expected]);
    }
}
