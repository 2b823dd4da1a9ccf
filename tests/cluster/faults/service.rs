//! Stands in for a Service: relays each connection on loopback to one of its endpoints.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio::sync::Notify;

use crate::support::process::free_port;

pub struct Service {
    pub port: u16,
    endpoints: Arc<Mutex<Vec<u16>>>,
    emptied: Arc<Notify>,
    _runtime: Runtime,
}

impl Service {
    pub fn start() -> Self {
        let (runtime, port) = (Runtime::new().unwrap(), free_port());
        let (endpoints, emptied) = (Arc::<Mutex<Vec<u16>>>::default(), Arc::<Notify>::default());
        let listener = runtime.block_on(TcpListener::bind(("127.0.0.1", port))).unwrap();
        let shared = (endpoints.clone(), emptied.clone());
        runtime.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, shared.0.lock().clone(), shared.1.clone()));
            }
        });
        Self { port, endpoints, emptied, _runtime: runtime }
    }

    /// Sets the endpoints. A connection goes to the first that accepts it. An empty list also closes open connections.
    pub fn route_to(&self, ports: impl IntoIterator<Item = u16>) {
        let mut endpoints = self.endpoints.lock();
        *endpoints = ports.into_iter().collect();
        if endpoints.is_empty() {
            self.emptied.notify_waiters();
        }
    }
}

async fn relay(mut client: TcpStream, endpoints: Vec<u16>, emptied: Arc<Notify>) {
    for port in endpoints {
        if let Ok(mut server) = TcpStream::connect(("127.0.0.1", port)).await {
            let _ = (client.set_nodelay(true), server.set_nodelay(true));
            return tokio::select! { _ = copy_bidirectional(&mut client, &mut server) => {}, () = emptied.notified() => {} };
        }
    }
}
