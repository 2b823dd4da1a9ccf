//! `snug apply`, `pause`, `resume` and `restore`. Each writes its request to the cluster; the applier does the work.

use std::process::ExitCode;
use std::time::Duration;

use jiff::SignedDuration;
use tokio::time::{Instant, sleep};

use super::connection::Connection;
use super::output::{Output, print_view};
use crate::api::sizing::Sizing;
use crate::formats::duration;
use crate::model::workload::{WorkloadId, WorkloadRef};
use crate::tools::inspect::requests::{POLL_INTERVAL, REFUSAL_TIMEOUT, send};
use crate::tools::inspect::sizings::{self, target};
use crate::tools::requests::{RequestProgress, UserRequest};
use crate::tools::views::outcomes::{RequestOutcome, RequestOutcomes};

/// A list of every Sizing is costly, so it is read less often than a single Sizing.
const LIST_POLL_INTERVAL: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    /// The workload, such as deployment/web
    #[arg(value_parser = target, required_unless_present_any = ["all", "all_namespaces"], conflicts_with_all = ["all", "all_namespaces"])]
    target: Option<WorkloadRef>,
    /// Every workload in the namespace; -A is every one in the cluster
    #[arg(long)]
    all: bool,
    /// Wait until the request has taken effect, and exit 1 if it does not
    #[arg(long)]
    wait: bool,
    /// How long to wait
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = duration::go)]
    timeout: SignedDuration,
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
    let namespace = connection.scope(&client);
    let ids = match (&args.target, namespace) {
        (Some(workload), _) if workload.kind.is_custom() => {
            let sizing = sizings::list(&client, namespace, Some(workload)).await?.pop();
            vec![sizing.ok_or_else(|| sizings::missing(workload))?.id()]
        }
        (Some(workload), Some(namespace)) => {
            vec![WorkloadId { namespace: namespace.into(), workload: workload.clone() }]
        }
        _ => {
            let all = sizings::list(&client, namespace, None).await?;
            all.iter()
                .filter(|sizing| sizing.status.as_ref().is_some_and(|status| request.concerns(status)))
                .map(Sizing::id)
                .collect()
        }
    };
    let mut outcomes = Vec::new();
    for id in ids {
        let progress = match send(&client, &id, &request).await {
            Ok(()) => RequestProgress::Unseen,
            Err(error) if args.target.is_some() => return Err(error),
            Err(error) => RequestProgress::Failed(format!("{error:#}")),
        };
        outcomes.push(RequestOutcome { id, progress });
    }

    let timeout = match (&request, args.wait) {
        (_, true) => args.timeout.unsigned_abs(),
        (UserRequest::Apply(_) | UserRequest::Restore { .. }, false) => REFUSAL_TIMEOUT,
        _ => Duration::ZERO,
    };
    let deadline = Instant::now() + timeout;
    let is_open = |outcome: &RequestOutcome| {
        outcome.progress == RequestProgress::Unseen || (args.wait && !outcome.progress.is_final())
    };
    while outcomes.iter().any(is_open) && Instant::now() < deadline {
        sleep(if args.target.is_some() { POLL_INTERVAL } else { LIST_POLL_INTERVAL }).await;
        for sizing in sizings::list(&client, namespace, args.target.as_ref()).await? {
            let outcome = outcomes.iter_mut().find(|outcome| outcome.id == sizing.id() && is_open(outcome));
            if let Some((outcome, status)) = outcome.zip(sizing.status.as_ref()) {
                outcome.progress = request.progress(status);
            }
        }
    }
    let outcomes = RequestOutcomes::new(outcomes, args.wait);
    print_view(output, &outcomes)?;
    Ok(if outcomes.is_success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
