//! Follows a request through the Sizings of its workloads, and checks a restore against the Pods themselves.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::bail;
use tokio::time::{Instant, sleep};

use super::inspector::Inspector;
use super::requests::POLL_INTERVAL;
use super::sizings;
use super::snapshot::Snapshot;
use crate::index::{Index, Kind};
use crate::model::workload::WorkloadRef;
use crate::tools::requests::{RequestProgress, UserRequest};
use crate::tools::restoration;
use crate::tools::views::outcomes::RequestOutcome;

/// A list of every Sizing is costly, so it is read less often than a single Sizing.
const LIST_POLL_INTERVAL: Duration = Duration::from_secs(1);

pub struct Wait<'a> {
    pub inspector: &'a Inspector,
    pub request: &'a UserRequest,
    /// The one workload that the request names, if it does.
    pub target: Option<&'a WorkloadRef>,
    /// Whether to wait until the request has taken effect, or only until snug has seen it.
    pub to_the_end: bool,
    pub timeout: Duration,
    /// Receives a description of what is still awaited, after each poll of the Sizings.
    pub report: fn(String),
}

impl Wait<'_> {
    pub async fn follow(&self, outcomes: &mut Vec<RequestOutcome>) -> anyhow::Result<()> {
        let deadline = Instant::now() + self.timeout;
        while outcomes.iter().any(|outcome| self.is_open(outcome)) && Instant::now() < deadline {
            sleep(if self.target.is_some() { POLL_INTERVAL } else { LIST_POLL_INTERVAL }).await;
            let listed = sizings::list(&self.inspector.client, self.inspector.scope.as_deref(), self.target).await?;
            let latest: HashMap<_, _> =
                listed.iter().map(|sizing| (sizing.id(), self.request.progress_in(sizing))).collect();
            // A workload that is deleted meanwhile, such as a Job, has nothing left to wait for.
            outcomes
                .retain(|outcome| self.target.is_some() || !self.is_open(outcome) || latest.contains_key(&outcome.id));
            let mut said_to_be_done = Vec::new();
            for outcome in outcomes.iter_mut().filter(|outcome| self.is_open(outcome)) {
                let Some(Some(progress)) = latest.get(&outcome.id) else { continue };
                outcome.progress = progress.clone();
                if self.request.is_a_restore() && matches!(outcome.progress, RequestProgress::Done(_)) {
                    said_to_be_done.push(outcome);
                }
            }
            self.compare_with_baselines(said_to_be_done).await?;
            let open: Vec<&RequestOutcome> = outcomes.iter().filter(|outcome| self.is_open(outcome)).collect();
            describe_wait(&open).into_iter().for_each(self.report);
        }
        Ok(())
    }

    fn is_open(&self, outcome: &RequestOutcome) -> bool {
        outcome.progress == RequestProgress::Unseen || (self.to_the_end && !outcome.progress.is_final())
    }

    async fn compare_with_baselines(&self, outcomes: Vec<&mut RequestOutcome>) -> anyhow::Result<()> {
        if outcomes.is_empty() {
            return Ok(());
        }
        let index = pods_and_scalers(self.inspector).await?;
        for outcome in outcomes {
            if let Some(leftover) = index.workload(&outcome.id).and_then(|workload| restoration::leftover(&workload)) {
                outcome.progress = RequestProgress::UnderWay(leftover);
            }
        }
        Ok(())
    }
}

fn describe_wait(open: &[&RequestOutcome]) -> Option<String> {
    let RequestOutcome { id, progress } = open.first()?;
    let others = if open.len() > 1 { format!("{} workloads, such as ", open.len()) } else { String::new() };
    let state = match progress {
        RequestProgress::UnderWay(why) | RequestProgress::Stuck(why) => why,
        _ => "snug has not seen the request yet",
    };
    Some(format!("waiting for {others}{}/{}: {state}", id.namespace, id.workload))
}

/// Lists what a restore has to bring back.
pub async fn pods_and_scalers(inspector: &Inspector) -> anyhow::Result<Index> {
    let is_wanted = |kind: &Kind| matches!(kind, Kind::Namespace | Kind::Pod | Kind::Sizing | Kind::Scaler(_));
    let Snapshot { index, unread } = Snapshot::take(inspector, inspector.scope.as_deref(), is_wanted).await?;
    if let Some(kind) = unread.iter().find(|kind| matches!(kind, Kind::Pod | Kind::Scaler(_))) {
        bail!("you may not list {}s, so they cannot be compared with their baseline", kind.name());
    }
    Ok(index)
}
