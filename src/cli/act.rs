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
use crate::tools::inspect::requests::{GLANCE, POLL_EVERY, send};
use crate::tools::inspect::sizings::{self, target};
use crate::tools::requests::{Request, Verdict};
use crate::tools::views::outcomes::{Outcome, Outcomes};

#[derive(clap::Args)]
pub struct Args {
    /// The workload, such as deployment/web
    #[arg(value_parser = target, required_unless_present_any = ["all", "all_namespaces"], conflicts_with_all = ["all", "all_namespaces"])]
    target: Option<WorkloadRef>,
    /// Every workload in the namespace; -A is every one in the cluster
    #[arg(long)]
    all: bool,
    /// Wait until it has taken effect, and exit 1 if it does not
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
    request: Request,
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
        let verdict = match send(&client, &id, &request).await {
            Ok(()) => Verdict::Unseen,
            Err(error) if args.target.is_some() => return Err(error),
            Err(error) => Verdict::Failed(format!("{error:#}")),
        };
        outcomes.push(Outcome { id, verdict });
    }

    let patience = match (&request, args.wait) {
        (_, true) => args.timeout.unsigned_abs(),
        (Request::Apply(_) | Request::Restore { .. }, false) => GLANCE,
        _ => Duration::ZERO,
    };
    let deadline = Instant::now() + patience;
    let is_open = |outcome: &Outcome| outcome.verdict == Verdict::Unseen || (args.wait && !outcome.verdict.is_final());
    while outcomes.iter().any(is_open) && Instant::now() < deadline {
        // A whole list is costly, so it is read less often.
        sleep(if args.target.is_some() { POLL_EVERY } else { POLL_EVERY * 10 }).await;
        for sizing in sizings::list(&client, namespace, args.target.as_ref()).await? {
            let outcome = outcomes.iter_mut().find(|outcome| outcome.id == sizing.id() && is_open(outcome));
            if let Some((outcome, status)) = outcome.zip(sizing.status.as_ref()) {
                outcome.verdict = request.verdict(status);
            }
        }
    }
    let outcomes = Outcomes::new(outcomes, args.wait);
    print_view(output, &outcomes)?;
    Ok(if outcomes.is_success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
