//! A server that shows the least an admission can cost. It has snug's HTTP stack, TLS, runtime and allocator, and only
//! reads each body and answers with a constant.

use std::path::Path;
use std::process::{Child, Command};

use axum::Router;
use axum::body::Bytes;
use axum::routing::post;
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};

use crate::support::await_true;
use crate::support::process::free_port;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The environment variable that turns the benchmark's program into this server.
pub const ADDRESS: &str = "EMPTY_HANDLER_ADDRESS";

const ALLOWED: &str = r#"{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":"705ab4f5-6393-11e8-b7cc-42010a800002","allowed":true}}"#;

pub struct EmptyServer {
    pub child: Child,
    pub port: u16,
}

impl EmptyServer {
    pub fn start(certs: &Path) -> Self {
        let port = free_port();
        let mut command = Command::new(std::env::current_exe().unwrap());
        let child = command.current_dir(certs).env(ADDRESS, format!("127.0.0.1:{port}")).spawn().unwrap();
        await_true(|| std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
        Self { child, port }
    }
}

impl Drop for EmptyServer {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[tokio::main]
pub async fn serve(address: &str) {
    let tls = RustlsConfig::from_pem_file("tls.crt", "tls.key").await.unwrap();
    let routes =
        Router::new().route("/mutate", post(async |_: Bytes| ([("content-type", "application/json")], ALLOWED)));
    let server = axum_server::bind(address.parse::<std::net::SocketAddr>().unwrap());
    server
        .acceptor(RustlsAcceptor::new(tls).acceptor(NoDelayAcceptor))
        .serve(routes.into_make_service())
        .await
        .unwrap();
}
