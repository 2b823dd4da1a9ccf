//! `snug console`.

use std::net::SocketAddr;
use std::process::ExitCode;

use super::connection::Connection;
use super::listen::{address, bind};
use super::output::print;
use super::prices::MoneyFlags;
use crate::tools::console::{Console, routes};
use crate::tools::inspect::fleet::Fleet;

#[derive(clap::Args)]
pub struct Args {
    /// A loopback address. Port 0 picks a free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8480", value_parser = loopback)]
    listen: SocketAddr,
    #[command(flatten)]
    money: MoneyFlags,
}

pub async fn run(
    Args { listen, money: MoneyFlags { prices, currency } }: Args,
    connection: &Connection,
) -> anyhow::Result<ExitCode> {
    let listener = tokio::net::TcpListener::from_std(bind(listen, "--listen")?)?;
    let inspector = connection.inspector(true).await?;
    let prices = prices.hourly();
    let console = Console { fleet: Fleet::watch(&inspector), inspector, cluster: connection.name(), prices, currency };
    print(&format!("The console is at http://{}. Press Ctrl-C to stop it.\n", listener.local_addr()?))?;
    tokio::select! {
        served = axum::serve(listener, routes(console)) => served?,
        signal = tokio::signal::ctrl_c() => signal?,
    }
    Ok(ExitCode::SUCCESS)
}

fn loopback(text: &str) -> Result<SocketAddr, &'static str> {
    const FIX: &str =
        "it acts with your credentials and has no login, so it serves only on loopback; write it like 127.0.0.1:8480";
    let whole = if text.starts_with(':') { format!("127.0.0.1{text}") } else { text.into() };
    address(&whole).ok().filter(|address| address.ip().is_loopback()).ok_or(FIX)
}
