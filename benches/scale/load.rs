//! Sends reviews to a server on loopback, and measures it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Bytes;
use axum::http::Request;
use futures::future::join_all;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::Bench;
use crate::measure::cpu_time;
use crate::population::{Mode, locate, next_pod, variables};
use crate::support::manifests::review;

const CONNECTIONS: u32 = 16;
const REVIEW_BYTES: usize = 10_000;

pub struct Load {
    tls: TlsConnector,
    bodies: Vec<Bytes>,
}

pub struct LoadResult {
    pub requests: usize,
    pub cpu_micros: f64,
    pub per_second: f64,
    pub p50_micros: f64,
    pub p99_micros: f64,
    pub slowest: Duration,
}

impl Load {
    /// Prepares an AdmissionReview for every workload in this mode.
    pub fn new(bench: &Bench, mode: Mode) -> Self {
        let certs = bench.certs.path();
        let mut bodies = reviews((0..bench.workloads).filter(|&index| Mode::for_workload(index) == mode));
        fastrand::Rng::with_seed(1).shuffle(&mut bodies);
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_file(certs.join("ca.crt")).unwrap()).unwrap();
        let config = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
        let config =
            config.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots).with_no_client_auth();
        Self { tls: Arc::new(config).into(), bodies }
    }

    /// Sends `rate` reviews a second. Without a rate, each connection sends as fast as it is answered.
    #[tokio::main(flavor = "current_thread")]
    pub async fn run(&self, pid: u32, port: u16, rate: Option<u32>, length: Duration) -> LoadResult {
        let connections = join_all((0..CONNECTIONS).map(|_| self.connect(port))).await;
        let began = Instant::now();
        let cpu_before = cpu_time(pid);
        let senders = connections.into_iter().zip(0..).map(async |(mut connection, first)| {
            let mut latencies = Vec::new();
            for number in (first..).step_by(CONNECTIONS as usize) {
                if began.elapsed() >= length {
                    break;
                }
                // A request that waits behind a stalled one is late too.
                let mut behind = Duration::ZERO;
                if let Some(due) = rate.map(|rate| began + Duration::from_secs(1) * number / rate) {
                    behind = due.elapsed();
                    tokio::time::sleep_until(due.into()).await;
                }
                latencies.push(behind + self.send(&mut connection, number as usize).await);
            }
            latencies
        });
        let mut latencies = join_all(senders).await.concat();
        let elapsed = began.elapsed();
        let cpu = cpu_time(pid) - cpu_before;
        let requests = latencies.len();
        latencies.sort();
        let micros = |duration: Duration| duration.as_secs_f64() * 1e6;
        LoadResult {
            requests,
            cpu_micros: micros(cpu) / requests as f64,
            per_second: requests as f64 / elapsed.as_secs_f64(),
            p50_micros: micros(latencies[requests / 2]),
            p99_micros: micros(latencies[requests * 99 / 100]),
            slowest: latencies[requests - 1],
        }
    }

    async fn connect(&self, port: u16) -> SendRequest<Full<Bytes>> {
        let tcp = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
        tcp.set_nodelay(true).unwrap();
        let stream = self.tls.connect("127.0.0.1".try_into().unwrap(), tcp).await.unwrap();
        let (sender, connection) = handshake(TokioIo::new(stream)).await.unwrap();
        tokio::spawn(connection);
        sender
    }

    async fn send(&self, connection: &mut SendRequest<Full<Bytes>>, number: usize) -> Duration {
        let body = Full::new(self.bodies[number % self.bodies.len()].clone());
        let request =
            Request::post("/mutate?timeout=3s").header("host", "127.0.0.1").header("content-type", "application/json");
        connection.ready().await.unwrap();
        let began = Instant::now();
        let response = connection.send_request(request.body(body).unwrap()).await.unwrap();
        assert!(response.status().is_success());
        response.collect().await.unwrap();
        began.elapsed()
    }
}

/// Each Pod is grown with environment variables, and has the defaults and managedFields that the API server adds.
fn reviews(workloads: impl Iterator<Item = usize>) -> Vec<Bytes> {
    let mut ownerless = next_pod(0);
    ownerless["metadata"]["ownerReferences"].take();
    ownerless["spec"]["containers"][0]["env"] = variables(45);
    let mut pod = locate(0).0.create_pod(&ownerless, true).unwrap();
    let bodies = workloads.map(|index| {
        json_patch::merge(&mut pod["metadata"], &next_pod(index)["metadata"]);
        let body = review(&locate(index).0.0, &pod).to_string();
        assert!(body.len().abs_diff(REVIEW_BYTES) < 500, "a review of {} bytes", body.len());
        body.into()
    });
    bodies.collect()
}
