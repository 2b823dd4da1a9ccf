//! An API server for unit tests, which a real [`Client`] calls in process. It uses no sockets, so it works on a paused
//! clock.
//!
//! The server keeps objects by resource and name, all in the namespace `shop`. It checks resourceVersions, treats every
//! patch as a merge patch, and ignores selectors. It keeps no history, so a watch that has missed a change gets a 410.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::{self, Method, Response};
use futures::stream;
use jiff::SignedDuration;
use kube::Client;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::Instant;

/// Lets every task run for this long on the paused clock. The duration is written like `1.5s` or `2h`.
pub async fn wait(duration: &str) {
    tokio::time::sleep(duration.parse::<SignedDuration>().unwrap().unsigned_abs()).await;
}

#[derive(Clone)]
pub struct FakeApi {
    started: Instant,
    state: Arc<Mutex<State>>,
}

/// A request that the server has received.
#[derive(Clone, Debug)]
pub struct FakeRequest {
    /// The time since the server started.
    pub at: Duration,
    pub method: Method,
    pub path: String,
    /// The plural in the path, such as `pods`.
    pub resource: String,
    pub name: Option<String>,
    /// The parameters of the query, and of a form in the body.
    pub params: BTreeMap<String, String>,
    pub body: Value,
}

/// What an interceptor answers in the server's place.
#[derive(Clone, Debug)]
pub enum Reply {
    Json(Value),
    /// A watch that ends after these events.
    Events(Vec<(&'static str, Value)>),
    /// A `Status` object with this code.
    Status(u16),
    /// No answer ever comes.
    Hang,
    /// The connection is refused.
    Unreachable,
}

type Interceptor = Box<dyn Fn(&FakeRequest) -> Option<Reply> + Send>;

#[derive(Default)]
struct State {
    resources: BTreeMap<String, Collection>,
    requests: Vec<FakeRequest>,
    interceptor: Option<Interceptor>,
}

/// The objects of one resource, and its open watches.
#[derive(Default)]
struct Collection {
    objects: BTreeMap<String, Value>,
    version: u64,
    watches: Vec<mpsc::UnboundedSender<String>>,
}

impl Default for FakeApi {
    fn default() -> Self {
        Self { started: Instant::now(), state: Arc::default() }
    }
}

impl FakeApi {
    pub fn client(&self) -> Client {
        let api = self.clone();
        Client::new(tower::service_fn(move |request| api.clone().serve(request)), "shop")
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// Lets `interceptor` answer each later request first. The server answers those for which it returns `None`.
    pub fn intercept(&self, interceptor: impl Fn(&FakeRequest) -> Option<Reply> + Send + 'static) {
        self.state.lock().interceptor = Some(Box::new(interceptor));
    }

    pub fn stop_intercepting(&self) {
        self.state.lock().interceptor = None;
    }

    pub fn put(&self, resource: &str, object: Value) {
        self.state.lock().collection(resource).put(object);
    }

    pub fn delete(&self, resource: &str, name: &str) {
        let mut state = self.state.lock();
        let collection = state.collection(resource);
        let object = collection.objects.remove(name).unwrap();
        collection.announce("DELETED", object);
    }

    pub fn get(&self, resource: &str, name: &str) -> Option<Value> {
        self.state.lock().collection(resource).objects.get(name).cloned()
    }

    pub fn list(&self, resource: &str) -> Vec<Value> {
        self.state.lock().collection(resource).objects.values().cloned().collect()
    }

    pub fn close_watches(&self) {
        self.state.lock().resources.values_mut().for_each(|collection| collection.watches.clear());
    }

    pub fn requests(&self, wanted: impl Fn(&FakeRequest) -> bool) -> Vec<FakeRequest> {
        self.state.lock().requests.iter().filter(|request| wanted(request)).cloned().collect()
    }

    pub fn writes(&self) -> Vec<FakeRequest> {
        self.requests(FakeRequest::is_write)
    }

    /// Lists the second at which each request of a method and a resource arrived, leaving out watches.
    pub fn seconds_of(&self, method: Method, resource: &str) -> Vec<u64> {
        let requests =
            self.requests(|request| request.method == method && request.resource == resource && !request.is_watch());
        requests.iter().map(|request| request.at.as_secs()).collect()
    }

    async fn serve(self, request: http::Request<kube::client::Body>) -> io::Result<Response<Body>> {
        let request = FakeRequest::read(request, self.elapsed()).await;
        let reply = {
            let mut state = self.state.lock();
            state.requests.push(request.clone());
            match state.interceptor.as_ref().and_then(|interceptor| interceptor(&request)) {
                Some(reply) => reply,
                None if request.is_watch() => return Ok(state.collection(&request.resource).watch(&request)),
                None => state.collection(&request.resource).answer(request),
            }
        };
        let (code, body) = match reply {
            Reply::Json(body) => (200, body.to_string()),
            Reply::Events(events) => (
                200,
                events
                    .iter()
                    .map(|(kind, object)| format!("{{\"type\": \"{kind}\", \"object\": {object}}}\n"))
                    .collect(),
            ),
            Reply::Status(code) => (code, status(code).to_string()),
            Reply::Hang => std::future::pending().await,
            Reply::Unreachable => return Err(io::ErrorKind::ConnectionRefused.into()),
        };
        Ok(Response::builder().status(code).body(body.into()).unwrap())
    }
}

impl FakeRequest {
    async fn read(request: http::Request<kube::client::Body>, at: Duration) -> Self {
        let (head, body) = request.into_parts();
        let bytes = body.collect_bytes().await.unwrap();
        let body = serde_json::from_slice(&bytes).unwrap_or(Value::Null);
        let form = if body.is_null() { &bytes[..] } else { &[] };
        let query = head.uri.query().unwrap_or_default().as_bytes();
        let params = form_urlencoded::parse(query).chain(form_urlencoded::parse(form));

        let path = head.uri.path().to_owned();
        let segments: Vec<&str> = path.split('/').skip(if path.starts_with("/apis") { 4 } else { 3 }).collect();
        let segments = segments.strip_prefix(&["namespaces", "shop"]).unwrap_or(&segments);
        Self {
            at,
            method: head.method,
            resource: segments.first().copied().unwrap_or_default().into(),
            name: segments.get(1).map(|&name| name.into()),
            params: params.map(|(key, value)| (key.into(), value.into())).collect(),
            body,
            path,
        }
    }

    pub fn is_write(&self) -> bool {
        self.method != Method::GET
    }

    pub fn is_watch(&self) -> bool {
        self.params.contains_key("watch")
    }
}

impl State {
    fn collection(&mut self, resource: &str) -> &mut Collection {
        self.resources.entry(resource.into()).or_default()
    }
}

impl Collection {
    fn answer(&mut self, FakeRequest { method, name, mut body, params, .. }: FakeRequest) -> Reply {
        if let Some(prefix) = body["metadata"]["generateName"].as_str() {
            body["metadata"]["name"] = format!("{prefix}{}", self.version).into();
        }
        let Some(name) = name.or_else(|| body["metadata"]["name"].as_str().map(String::from)) else {
            let items: Vec<&Value> = self.objects.values().collect();
            return Reply::Json(json!({"metadata": {"resourceVersion": self.version.to_string()}, "items": items}));
        };
        let version = |object: &Value| object["metadata"]["resourceVersion"].clone();
        // Only a server-side apply is forced, and only that kind of patch creates an object.
        let is_apply = params.contains_key("force");
        match (method, self.objects.get(&name).cloned()) {
            _ if name.len() > 253 => Reply::Status(422),
            (Method::GET, Some(stored)) => Reply::Json(stored),
            (Method::POST, Some(_)) => Reply::Status(409),
            (Method::PUT, Some(stored)) if version(&stored) != version(&body) => Reply::Status(409),
            (Method::POST, None) | (Method::PUT, Some(_)) => Reply::Json(self.put(body)),
            (Method::PATCH, None) if is_apply => Reply::Json(self.put(body)),
            (Method::PATCH, Some(mut stored)) => {
                // An apply removes the fields that it leaves out.
                if is_apply {
                    stored["spec"].take();
                }
                json_patch::merge(&mut stored, &body);
                Reply::Json(self.put(stored))
            }
            _ => Reply::Status(404),
        }
    }

    fn watch(&mut self, request: &FakeRequest) -> Response<Body> {
        let (sender, receiver) = mpsc::unbounded_channel();
        if request.params["resourceVersion"] == self.version.to_string() {
            self.watches.push(sender);
        } else {
            sender.send(watch_line("ERROR", &status(410))).unwrap();
        }
        let lines = stream::unfold(receiver, async |mut receiver| {
            Some((Ok::<_, Infallible>(receiver.recv().await?), receiver))
        });
        Response::new(Body::from_stream(lines))
    }

    fn put(&mut self, mut object: Value) -> Value {
        if object["kind"] != "Namespace" {
            object["metadata"]["namespace"] = "shop".into();
        }
        let object = self.announce("MODIFIED", object);
        self.objects.insert(object["metadata"]["name"].as_str().unwrap().into(), object.clone());
        object
    }

    /// Gives the object the next resourceVersion, and sends it to every watch.
    fn announce(&mut self, change: &str, mut object: Value) -> Value {
        self.version += 1;
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        self.watches.retain(|watch| watch.send(watch_line(change, &object)).is_ok());
        object
    }
}

/// Writes `type` before `object`, as the API server does. A `Raw` object cannot be read in the other order.
fn watch_line(change: &str, object: &Value) -> String {
    format!("{{\"type\": \"{change}\", \"object\": {object}}}\n")
}

fn status(code: u16) -> Value {
    let reason = if code == 404 { "NotFound" } else { "Injected" };
    json!({"kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": format!("status {code}")})
}
