//! The addresses that `snug serve` and `snug console` listen on.

use std::net::{SocketAddr, TcpListener};

use anyhow::Context;
use tracing::info;

pub fn bind(address: SocketAddr, flag: &str) -> anyhow::Result<TcpListener> {
    let listener =
        TcpListener::bind(address).with_context(|| format!("cannot listen on {address}; free it, or change {flag}"))?;
    listener.set_nonblocking(true)?;
    info!(flag, address = listener.local_addr()?.to_string(), "listening");
    Ok(listener)
}

pub fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let full = if text.starts_with(':') { format!("0.0.0.0{text}") } else { text.replace("localhost", "127.0.0.1") };
    full.parse().map_err(|_| "write it like 127.0.0.1:8443, [::]:8443 or :8443")
}
