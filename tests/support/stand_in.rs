//! Runs a server inside the test process, to stand in for a real one.

use std::net::SocketAddr;

use axum::Router;
use axum::serve::ListenerExt;
use axum_server::tls_rustls::RustlsConfig;
use tokio::runtime::Runtime;

use super::process::free_port;

/// A server that runs until it is dropped.
pub struct StandIn {
    pub port: u16,
    /// The server's self-signed certificate for 127.0.0.1. A plain HTTP server leaves this empty.
    pub certificate: String,
    _runtime: Runtime,
}

/// Serves the routes over plain HTTP, on loopback.
pub fn serve_plain(routes: Router) -> StandIn {
    let (runtime, port) = (Runtime::new().unwrap(), free_port());
    let listener = runtime.block_on(tokio::net::TcpListener::bind(("127.0.0.1", port))).unwrap();
    // Without TCP_NODELAY, each response that is written in two parts waits 40 ms for an acknowledgement.
    let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
    runtime.spawn(axum::serve(listener, routes).into_future());
    StandIn { port, certificate: String::new(), _runtime: runtime }
}

/// Serves the routes over TLS. Only the node tier, which has its own network, may use an address other than loopback.
pub fn serve(address: [u8; 4], routes: Router) -> StandIn {
    let (runtime, port) = (Runtime::new().unwrap(), free_port());
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let tls = RustlsConfig::from_pem(issued.cert.pem().into(), issued.signing_key.serialize_pem().into());
    let server = axum_server::bind_rustls(SocketAddr::from((address, port)), runtime.block_on(tls).unwrap());
    runtime.spawn(server.serve(routes.into_make_service()));
    StandIn { port, certificate: issued.cert.pem(), _runtime: runtime }
}
