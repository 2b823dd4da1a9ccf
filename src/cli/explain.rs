//! `snug explain`.

use std::process::ExitCode;

use anyhow::ensure;

use super::connection::Connection;
use super::output::{Output, print_view};
use crate::model::workload::WorkloadRef;
use crate::tools::inspect::sizings::{self, target};
use crate::tools::views::explanation::Explanation;

#[derive(clap::Args)]
pub struct Args {
    /// The workload, such as deployment/web
    #[arg(value_parser = target)]
    target: WorkloadRef,
}

pub async fn run(Args { target }: &Args, connection: &Connection, output: Option<Output>) -> anyhow::Result<ExitCode> {
    let inspector = connection.inspector(false).await?;
    let mut found = sizings::list(&inspector.client, inspector.scope.as_deref(), Some(target)).await?;
    found.retain(|sizing| sizing.id().workload.class() == target.class());
    ensure!(found.len() < 2, "{} namespaces have a {target}; pick one with -n", found.len());
    print_view(output, &Explanation::from(found.pop().ok_or_else(|| sizings::missing(target))?))?;
    Ok(ExitCode::SUCCESS)
}
