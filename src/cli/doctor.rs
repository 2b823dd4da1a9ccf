//! `snug doctor`.

use std::process::ExitCode;

use super::connection::Connection;
use super::output::{Output, print_view};
use crate::tools::doctor;

pub async fn run(connection: &Connection, output: Option<Output>) -> anyhow::Result<ExitCode> {
    let mut inspector = connection.inspector(true).await?;
    // Naming snug's own namespace, as for `serve`, asks about all that it sizes.
    inspector.scope.take_if(|scope| *scope == inspector.own_namespace);
    let checkup = doctor::examine(&inspector).await?;
    print_view(output, &checkup)?;
    Ok(if checkup.is_healthy() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
