//! The addresses that `snug serve` and `snug console` listen on.

use std::io;
use std::net::{Ipv6Addr, SocketAddr, TcpListener};

use anyhow::Context;
use socket2::{Domain, Socket, Type};
use tracing::info;

const BACKLOG: i32 = 1024;

pub fn bind(address: SocketAddr, flag: &str) -> anyhow::Result<TcpListener> {
    let listener = listen(address).with_context(|| format!("cannot listen on {address}; free it, or change {flag}"))?;
    listener.set_nonblocking(true)?;
    info!(flag, address = listener.local_addr()?.to_string(), "listening");
    Ok(listener)
}

/// An unspecified address means every address of both families, as it does in Kubernetes' own servers. The kubelet and
/// the API server dial the Pod's IP, which may be of either.
fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    match Socket::new(Domain::IPV6, Type::STREAM, None) {
        Ok(socket) if address.ip().is_unspecified() => {
            socket.set_only_v6(false)?;
            socket.set_reuse_address(true)?;
            socket.bind(&SocketAddr::from((Ipv6Addr::UNSPECIFIED, address.port())).into())?;
            socket.listen(BACKLOG)?;
            Ok(socket.into())
        }
        // A kernel without IPv6 refuses the socket.
        _ => TcpListener::bind(address),
    }
}

pub fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let full = if text.starts_with(':') { format!("0.0.0.0{text}") } else { text.replace("localhost", "127.0.0.1") };
    full.parse().map_err(|_| "write it like 127.0.0.1:8443, [::]:8443 or :8443")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unspecified_address_is_reached_over_both_families_and_a_named_one_over_its_own() {
        for (text, expected) in [(":0", [true, true]), ("[::]:0", [true, true]), ("127.0.0.1:0", [true, false])] {
            let listener = bind(address(text).unwrap(), "--listen").unwrap();
            let port = listener.local_addr().unwrap().port();
            let is_reached = |host| std::net::TcpStream::connect((host, port)).is_ok();
            assert_eq!(["127.0.0.1", "::1"].map(is_reached), expected, "{text}");
        }
    }
}
