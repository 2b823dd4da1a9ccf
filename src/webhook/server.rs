//! HTTPS for `/mutate` and `/validate`, over HTTP/1.1 and HTTP/2.

use std::net::TcpListener;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::extract::State;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use http_body_util::BodyExt;
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs;
use tokio::runtime;
use tokio::sync::{Semaphore, SemaphorePermit, oneshot};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::certificates::ServedCertificate;
use super::connections;
use super::mutation::Webhook;
use super::registration::{MUTATE, VALIDATE};
use super::review::{BadReview, MAX_BYTES};
use super::validation;

/// Keeps the threads few enough that their reads of the store leave gaps for the watches to write in.
const MAX_THREADS: usize = 4;
const MAX_CONNECTIONS: usize = 1024;
/// The budget for all the bodies that are being read or answered.
const MAX_BUFFERED_BYTES: usize = 64 << 20;
/// The bytes of each body that are not charged to the budget, so that large bodies cannot crowd out the usual review.
const FREE_BYTES: usize = 32 << 10;
/// How long a body may take to arrive, and requests may take at shutdown. The API server stops waiting long before.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

struct ServerState {
    webhook: Webhook,
    draining: CancellationToken,
    /// Holds a permit for each byte that is left of [`MAX_BUFFERED_BYTES`].
    budget: Semaphore,
}

/// Runs the server on threads of its own, so that a review never waits its turn behind a relist or the leader.
pub async fn on_own_threads(server: impl Future<Output = io::Result<()>> + Send + 'static) -> io::Result<()> {
    let threads = thread::available_parallelism()?.get().min(MAX_THREADS);
    let mut builder = runtime::Builder::new_multi_thread();
    let (sender, receiver) = oneshot::channel();
    thread::Builder::new().spawn(move || {
        let runtime = builder.worker_threads(threads).thread_name("admission").enable_all().build();
        sender.send(runtime.and_then(|runtime| runtime.block_on(server)))
    })?;
    receiver.await.map_err(io::Error::other)?
}

/// Serves the webhooks. Once `draining` fires, each answer closes its connection, which moves the API server to another
/// replica. At `stop`, the requests in flight are finished.
pub async fn serve(
    listener: TcpListener,
    webhook: Webhook,
    certificate: Arc<ServedCertificate>,
    draining: CancellationToken,
    stop: CancellationToken,
) -> io::Result<()> {
    let versions = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions();
    let mut tls = versions.map_err(io::Error::other)?.with_no_client_auth().with_cert_resolver(certificate);
    tls.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    let acceptor = RustlsAcceptor::new(RustlsConfig::from_config(Arc::new(tls)));
    let handle = axum_server::Handle::new();
    let server = connections::bounded(listener, MAX_CONNECTIONS, &webhook.metrics)?
        .map(|limit| acceptor.acceptor(limit))
        .handle(handle.clone());

    tokio::spawn(async move {
        stop.cancelled().await;
        handle.graceful_shutdown(Some(REQUEST_TIMEOUT));
    });
    let routes = Router::new()
        .route(MUTATE, post(mutate))
        .route(VALIDATE, post(validate))
        .with_state(Arc::new(ServerState { webhook, draining, budget: Semaphore::new(MAX_BUFFERED_BYTES) }));
    server.serve(routes.into_make_service()).await
}

type Refusal = (StatusCode, String);

async fn mutate(State(state): State<Arc<ServerState>>, body: Body) -> Response {
    let answer = async {
        let (bytes, _permit) = state.read(body).await?;
        let began = Instant::now();
        let review = state.webhook.review(&bytes).await.map_err(bad_request)?;
        state.webhook.metrics.admission_seconds.observe(began.elapsed().as_secs_f64());
        Ok(review)
    };
    state.respond(answer.await)
}

async fn validate(State(state): State<Arc<ServerState>>, body: Body) -> Response {
    state.respond(
        state
            .read(body)
            .await
            .and_then(|(bytes, _permit)| validation::review(&bytes, &state.webhook.store).map_err(bad_request)),
    )
}

impl ServerState {
    fn respond(&self, answer: Result<Vec<u8>, Refusal>) -> Response {
        let mut response = match answer {
            Ok(review) => {
                ([(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))], review).into_response()
            }
            Err(refusal) => {
                self.webhook.metrics.admissions.count(["bad_request", "false"]);
                refusal.into_response()
            }
        };
        if self.draining.is_cancelled() {
            response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }

    /// Reads a body, and charges the budget as the bytes arrive, so that a client which only announces a large body
    /// holds none of it. Dropping the permit gives the bytes back.
    async fn read(&self, mut body: Body) -> Result<(Vec<u8>, Option<SemaphorePermit<'_>>), Refusal> {
        let too_large =
            || (StatusCode::PAYLOAD_TOO_LARGE, format!("the body is cut short or larger than {} MiB", MAX_BYTES >> 20));
        let over_budget = |_| (StatusCode::SERVICE_UNAVAILABLE, "too many large bodies are being read".into());
        let whole = async {
            let mut bytes = Vec::new();
            let mut permit: Option<SemaphorePermit<'_>> = None;
            while bytes.len() as u64 + body.size_hint().lower().min(u32::MAX.into()) <= MAX_BYTES as u64 {
                let Some(frame) = body.frame().await else { return Ok((bytes, permit)) };
                let data = frame.map_err(|_| too_large())?.into_data().unwrap_or_default();
                let charged = data.len().saturating_sub(FREE_BYTES.saturating_sub(bytes.len()));
                let more = self.budget.try_acquire_many(charged as u32).map_err(over_budget)?;
                match &mut permit {
                    Some(permit) => permit.merge(more),
                    None => permit = Some(more),
                }
                bytes.reserve(data.len() + (body.size_hint().lower() as usize).min(FREE_BYTES));
                bytes.extend_from_slice(&data);
            }
            Err(too_large())
        };
        let timed_out = |_| (StatusCode::REQUEST_TIMEOUT, "the body did not arrive in time".into());
        timeout(REQUEST_TIMEOUT, whole).await.map_err(timed_out)?
    }
}

fn bad_request(problem: BadReview) -> Refusal {
    (StatusCode::BAD_REQUEST, problem.to_string())
}
