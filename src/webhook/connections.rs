//! Limits open connections, in all and from each address, so that a flood from one Pod cannot shut out the API server.

use std::collections::HashMap;
use std::future::{Ready, ready};
use std::io;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::middleware::AddExtension;
use axum_server::Server;
use axum_server::accept::Accept;
use hyper_util::rt::TokioTimer;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use tokio::net::TcpStream;
use tower::Layer;
use tracing::warn;

use crate::telemetry::metrics::Metrics;

/// Exceeds the API server's own 90 s, so that the API server is never sending on a connection as snug closes it.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_HEAD_BYTES: usize = 64 << 10;
/// A single address may have one share, which is a quarter of the connections.
const SHARES: usize = 4;
/// Past the limit, one more share is reserved for addresses that hold fewer connections than this, such as a kubelet or
/// the API server.
const RESERVE_PER_ADDRESS: usize = 2;
const MAX_STREAMS: u32 = 8;

#[derive(Clone)]
pub struct ConnectionLimit {
    max: usize,
    refused: Counter,
    open: Arc<Mutex<OpenConnections>>,
}

#[derive(Default)]
struct OpenConnections {
    total: usize,
    by_peer: HashMap<IpAddr, usize>,
}

/// Counts one open connection. The slot lives in the connection's service, and so exactly as long as the connection.
pub struct ConnectionSlot {
    peer: IpAddr,
    open: Arc<Mutex<OpenConnections>>,
}

/// Builds a server that closes at once any connection past the limit.
pub fn bounded(
    listener: TcpListener,
    max: usize,
    metrics: &Metrics,
) -> io::Result<Server<SocketAddr, ConnectionLimit>> {
    let limit = ConnectionLimit { max, refused: metrics.refused_connections.clone(), open: Arc::default() };
    let mut server = axum_server::from_tcp(listener)?.acceptor(limit).first_request_timeout(IDLE_TIMEOUT);
    server
        .http_builder()
        .http1()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_TIMEOUT)
        .max_buf_size(MAX_HEAD_BYTES);
    server
        .http_builder()
        .http2()
        .timer(TokioTimer::new())
        .keep_alive_interval(IDLE_TIMEOUT)
        .max_concurrent_streams(MAX_STREAMS);
    Ok(server)
}

impl ConnectionLimit {
    fn take_slot(&self, peer: IpAddr) -> Option<ConnectionSlot> {
        let mut open = self.open.lock();
        let held = open.by_peer.get(&peer).copied().unwrap_or(0);
        let share = self.max / SHARES;
        let reserve = if held < RESERVE_PER_ADDRESS { share } else { 0 };
        if held >= share || open.total >= self.max + reserve {
            // Logging only the 1st, 2nd, 4th… keeps a flood out of the log.
            if self.refused.inc().saturating_add(1).is_power_of_two() {
                warn!(%peer, held, "closed a connection past the limit; if that is the API server, Pods go unsized");
            }
            return None;
        }
        open.total += 1;
        *open.by_peer.entry(peer).or_default() += 1;
        Some(ConnectionSlot { peer, open: self.open.clone() })
    }
}

impl Drop for ConnectionSlot {
    fn drop(&mut self) {
        let mut open = self.open.lock();
        open.total -= 1;
        if let Some(held) = open.by_peer.remove(&self.peer).filter(|&held| held > 1) {
            open.by_peer.insert(self.peer, held - 1);
        }
    }
}

impl<S> Accept<TcpStream, S> for ConnectionLimit {
    type Stream = TcpStream;
    type Service = AddExtension<S, Arc<ConnectionSlot>>;
    type Future = Ready<io::Result<(TcpStream, Self::Service)>>;

    fn accept(&self, stream: TcpStream, service: S) -> Self::Future {
        let slot = stream.set_nodelay(true).and(stream.peer_addr()).and_then(|peer| {
            self.take_slot(peer.ip().to_canonical()).ok_or_else(|| io::Error::other("too many connections"))
        });
        ready(slot.map(|slot| (stream, Extension(Arc::new(slot)).layer(service))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_address_has_a_quarter_a_reserve_is_kept_for_others_and_a_closed_connection_frees_its_slot() {
        let limit = ConnectionLimit { max: 16, refused: Counter::default(), open: Arc::default() };
        let flood = |last: u8| (0..9).filter_map(|_| limit.take_slot([127, 0, 0, last].into())).collect::<Vec<_>>();
        let held = [1, 2, 3, 4, 5, 6, 7].map(flood);
        assert_eq!(held.each_ref().map(Vec::len), [4, 4, 4, 4, 2, 2, 0]);
        assert_eq!(limit.refused.get(), 7 * 9 - 20);
        drop(held);
        assert!(limit.open.lock().by_peer.is_empty());
        assert_eq!(flood(7).len(), 4);
    }
}
