//! `snug apply`, `pause`, `resume` and `restore`. Each writes its request to the cluster; the applier does the work.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::ensure;
use jiff::SignedDuration;

use super::connection::Connection;
use super::output::{Output, print_view, warn_if_stopped};
use super::progress;
use crate::api::sizing::Sizing;
use crate::formats::duration;
use crate::model::workload::{WorkloadId, WorkloadRef};
use crate::tools::inspect::requests::{REFUSAL_TIMEOUT, send};
use crate::tools::inspect::sizings::{self, target};
use crate::tools::inspect::waiting::Wait;
use crate::tools::inspect::{Inspector, bulk, previews};
use crate::tools::requests::{RequestProgress, UserRequest};
use crate::tools::views::outcomes::{RequestOutcome, RequestOutcomes};
use crate::tools::views::preview::Previews;

#[derive(clap::Args)]
pub struct Args {
    /// The workload, such as deployment/web
    #[arg(value_parser = target, required_unless_present_any = ["all", "all_namespaces"], conflicts_with_all = ["all", "all_namespaces"])]
    target: Option<WorkloadRef>,
    /// Every workload in the namespace; -A is every one in the cluster
    #[arg(long)]
    all: bool,
    /// Show what would change, and change nothing
    #[arg(long, conflicts_with = "wait")]
    dry_run: bool,
    #[command(flatten)]
    waiting: WaitFlags,
}

#[derive(clap::Args)]
pub struct WaitFlags {
    /// Wait until the request has taken effect, and exit 1 if it does not
    #[arg(long)]
    pub wait: bool,
    /// How long to wait
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = duration::parse)]
    pub timeout: SignedDuration,
}

#[derive(clap::Args)]
pub struct RestoreArgs {
    #[command(flatten)]
    pub common: Args,
    /// Replace the Pods that cannot be resized back, whatever the apply method
    #[arg(long)]
    pub replace: bool,
}

pub async fn run(
    request: UserRequest,
    args: &Args,
    connection: &Connection,
    output: Option<Output>,
) -> anyhow::Result<ExitCode> {
    let client = connection.client().await?;
    let scope = connection.scope(&client).map(String::from);
    let inspector = &Inspector::new(client, scope).await;
    warn_if_stopped(inspector, output).await;
    if args.dry_run {
        return dry_run(inspector, args.target.as_ref(), &request, output).await;
    }
    let mut outcomes = match &args.target {
        Some(workload) => vec![send_to_one(inspector, workload, &request).await?],
        None => send_to_all(inspector, &request).await?,
    };
    let WaitFlags { wait, timeout } = args.waiting;
    let timeout = match (&request, wait) {
        (_, true) => timeout.unsigned_abs(),
        (UserRequest::Apply(_) | UserRequest::Restore { .. }, false) => REFUSAL_TIMEOUT,
        _ => Duration::ZERO,
    };
    let target = args.target.as_ref();
    Wait { inspector, request: &request, target, to_the_end: wait, timeout, report: progress::step }
        .follow(&mut outcomes)
        .await?;
    let outcomes = RequestOutcomes::new(outcomes, wait);
    print_view(output, &outcomes)?;
    Ok(if outcomes.is_success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn dry_run(
    inspector: &Inspector,
    target: Option<&WorkloadRef>,
    request: &UserRequest,
    output: Option<Output>,
) -> anyhow::Result<ExitCode> {
    let namespace = inspector.scope.as_deref();
    let mut left_paused = Vec::new();
    let ids: Vec<WorkloadId> = match target {
        Some(target) => {
            let all = sizings::list(&inspector.client, namespace, Some(target)).await?;
            ensure!(!all.is_empty(), sizings::missing(target));
            all.iter().map(Sizing::id).collect()
        }
        None => {
            let mut all = bulk::recipients(inspector, request).await?;
            left_paused.extend(all.extract_if(.., |one| one.stays_paused(request)).map(|one| one.id));
            all.into_iter().map(bulk::Recipient::into_readable).collect::<anyhow::Result<_>>()?
        }
    };
    let workloads = previews::list(inspector, namespace, &ids, request).await?;
    let previews = Previews { meaning: request.meaning(), workloads, left_paused };
    print_view(output, &previews)?;
    let is_refused = previews.workloads.iter().any(|preview| preview.refusal.is_some());
    Ok(if is_refused { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

async fn send_to_one(
    inspector: &Inspector,
    workload: &WorkloadRef,
    request: &UserRequest,
) -> anyhow::Result<RequestOutcome> {
    let Inspector { client, scope, .. } = inspector;
    let id = match scope {
        Some(namespace) if !workload.kind.is_custom() => {
            WorkloadId { namespace: namespace.clone(), workload: workload.clone() }
        }
        _ => {
            let sizing = sizings::list(client, scope.as_deref(), Some(workload)).await?.pop();
            sizing.ok_or_else(|| sizings::missing(workload))?.id()
        }
    };
    send(client, &id, request).await?;
    Ok(RequestOutcome { id, progress: RequestProgress::Unseen })
}

async fn send_to_all(inspector: &Inspector, request: &UserRequest) -> anyhow::Result<Vec<RequestOutcome>> {
    let mut outcomes = Vec::new();
    let recipients = bulk::recipients(inspector, request).await?;
    let count = recipients.len();
    for (index, recipient) in recipients.into_iter().enumerate() {
        progress::step_among("sending the request", index, count);
        outcomes.push(recipient.send(&inspector.client, request).await);
    }
    Ok(outcomes)
}
