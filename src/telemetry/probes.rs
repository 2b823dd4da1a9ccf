//! The plain HTTP routes: `/healthz`, `/readyz` and `/metrics`.

use std::sync::Arc;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;

use super::metrics::Metrics;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Builds the routes. `waiting_for` lists whatever keeps the process from being ready.
pub fn routes(metrics: Arc<Metrics>, waiting_for: impl Fn() -> Vec<String> + Clone + Send + Sync + 'static) -> Router {
    let ready = async move || {
        let missing = waiting_for().join(", ");
        if missing.is_empty() {
            (StatusCode::OK, "ok\n".into())
        } else {
            (StatusCode::SERVICE_UNAVAILABLE, format!("waiting for {missing}\n"))
        }
    };
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(async move || ([(header::CONTENT_TYPE, OPEN_METRICS)], metrics.render())))
}
