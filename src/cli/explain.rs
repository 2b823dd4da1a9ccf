//! `snug explain`.

use jiff::Timestamp;
use std::process::ExitCode;

use anyhow::ensure;

use super::connection::Connection;
use super::output::{Output, print_view, warn_if_stopped};
use crate::model::is_object_name;
use crate::model::workload::WorkloadRef;
use crate::tools::inspect::pods::workload_of;
use crate::tools::inspect::sizings::{self, target};
use crate::tools::views::brief::Brief;
use crate::tools::views::explanation::Explanation;
use crate::tools::views::summary::Reader;

#[derive(clap::Args)]
pub struct Args {
    /// The workload, such as deployment/web, or one of its Pods, such as pod/web-0
    #[arg(value_parser = subject)]
    target: Subject,
    /// Add the arithmetic, every Pod and change, and the default settings
    #[arg(short, long)]
    verbose: bool,
}

#[derive(Clone)]
enum Subject {
    Workload(WorkloadRef),
    Pod(String),
}

fn subject(text: &str) -> Result<Subject, &'static str> {
    match text.split_once('/') {
        Some((kind, name)) if ["po", "pod", "pods"].contains(&&*kind.to_lowercase()) && is_object_name(name) => {
            Ok(Subject::Pod(name.into()))
        }
        None => Err("write it like deployment/web, or pod/NAME for a Pod"),
        _ => target(text).map(Subject::Workload),
    }
}

pub async fn run(args: &Args, connection: &Connection, output: Option<Output>) -> anyhow::Result<ExitCode> {
    let inspector = connection.inspector(false).await?;
    let (namespace, target, reader) = match &args.target {
        Subject::Workload(workload) => (inspector.scope.clone(), workload.clone(), Reader::Terminal),
        Subject::Pod(name) => {
            let (id, requests) = workload_of(&inspector, name).await?;
            let reader = requests.map_or(Reader::Terminal, |requests| Reader::TerminalOnPod { name, requests });
            (Some(id.namespace), id.workload, reader)
        }
    };
    let mut found = sizings::list(&inspector.client, namespace.as_deref(), Some(&target)).await?;
    found.retain(|sizing| sizing.id().workload.class() == target.class());
    ensure!(found.len() < 2, "{} namespaces have a {target}; pick one with -n", found.len());
    let sizing = found.pop().ok_or_else(|| sizings::missing(&target))?;
    // Without its usage, the summary only leaves out the peak.
    let (history, _) = inspector.history(&sizing.id()).await.ok().flatten().unzip();
    let explanation = Explanation::new(sizing, &history.unwrap_or_default(), reader, Timestamp::now());
    warn_if_stopped(&inspector, output).await;
    if args.verbose {
        print_view(output, &explanation)?
    } else {
        print_view(output, &Brief(&explanation))?
    }
    Ok(ExitCode::SUCCESS)
}
