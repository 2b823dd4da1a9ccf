//! A proxy between one snug and the API server, which records snug's calls and can make them fail.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::sync::Notify;

use super::api::client;
use super::stand_in::{StandIn, serve_plain};

pub struct Proxy {
    pub faults: Arc<Faults>,
    kubeconfig: NamedTempFile,
    _server: StandIn,
}

#[derive(Default)]
pub struct Faults {
    /// While this is set, the proxy answers every new call with 429.
    pub is_throttling: AtomicBool,
    /// Notifying the waiters ends every open watch with 410.
    pub expiry: Notify,
    /// While this is set, the proxy answers every new call for that resource with 500.
    pub failing_resource: Mutex<Option<&'static str>>,
    calls: Mutex<Vec<Call>>,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub at: Instant,
    /// How long the API server took to begin its answer.
    #[allow(dead_code, reason = "only the benchmarks read it")]
    pub took: Duration,
    pub has_succeeded: bool,
    pub is_write: bool,
    pub is_watch: bool,
    /// Whether a watch begins with every object, in place of a list.
    pub is_streamed_list: bool,
    pub path: String,
}

impl Proxy {
    pub fn start() -> Self {
        // Connects now, because the shared client connects on first use and cannot do so inside an async runtime.
        drop(client());
        let faults = Arc::<Faults>::default();
        let server = serve_plain(Router::new().fallback(relay).with_state(faults.clone()));
        let config = json!({
            "clusters": [{"name": "proxy", "cluster": {"server": format!("http://127.0.0.1:{}", server.port)}}],
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy"}}],
            "current-context": "proxy",
        });
        let kubeconfig = NamedTempFile::new().unwrap();
        std::fs::write(&kubeconfig, config.to_string()).unwrap();
        Self { faults, kubeconfig, _server: server }
    }

    /// Returns the flag that makes snug call the API server through this proxy.
    pub fn flag(&self) -> String {
        format!("--kubeconfig={}", self.kubeconfig.path().display())
    }

    pub fn calls_since(&self, time: Instant) -> Vec<Call> {
        self.faults.calls.lock().iter().filter(|call| call.at >= time).cloned().collect()
    }
}

impl Call {
    /// Returns the resource that was called, such as `pods` or `sizings/status`.
    pub fn resource(&self) -> String {
        let parts: Vec<&str> = self.path.split('/').skip(if self.path.starts_with("/api/") { 3 } else { 4 }).collect();
        match parts[..] {
            ["namespaces", _, resource, _, part] => format!("{resource}/{part}"),
            ["namespaces", _, resource, ..] | [resource, ..] => resource.into(),
            [] => String::new(),
        }
    }
}

async fn relay(State(faults): State<Arc<Faults>>, request: Request) -> Response {
    if faults.is_throttling.load(Relaxed) {
        let body = failure(429, "TooManyRequests").to_string();
        return (StatusCode::TOO_MANY_REQUESTS, [(header::RETRY_AFTER, "1")], body).into_response();
    }
    if faults.failing_resource.lock().is_some_and(|resource| request.uri().path().ends_with(resource)) {
        return (StatusCode::INTERNAL_SERVER_ERROR, failure(500, "InternalError").to_string()).into_response();
    }
    let (mut head, body) = request.into_parts();
    head.headers.remove(header::HOST);
    let is_watch = head.uri.query().is_some_and(|query| query.contains("watch=true"));
    let is_streamed_list = head.uri.query().is_some_and(|query| query.contains("sendInitialEvents=true"));
    let (at, is_write, path) = (Instant::now(), head.method != Method::GET, head.uri.path().into());
    let body = to_bytes(body, usize::MAX).await.unwrap_or_default();
    let Ok(response) = client().send(Request::from_parts(head, body.into())).await else {
        return StatusCode::BAD_GATEWAY.into_response();
    };
    faults.calls.lock().push(Call {
        at,
        took: at.elapsed(),
        has_succeeded: response.status().is_success(),
        is_write,
        is_watch,
        is_streamed_list,
        path,
    });
    response.map(|body| if is_watch { until_expiry(body, faults) } else { Body::new(body) })
}

fn until_expiry(events: kube::client::Body, faults: Arc<Faults>) -> Body {
    let expiry = Box::pin(async move { faults.expiry.notified().await });
    let chunks = stream::unfold(Some(events.into_data_stream().take_until(expiry)), async |events| {
        let mut events = events?;
        if let Some(chunk) = events.next().await {
            return Some((chunk, Some(events)));
        }
        let expired = json!({"type": "ERROR", "object": failure(410, "Expired")});
        events.take_result().map(|()| (Ok(Bytes::from(format!("{expired}\n"))), None))
    });
    Body::from_stream(chunks)
}

fn failure(code: u16, reason: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": reason})
}
