//! Polls a Kruize server for its recommendations, while any workload's policy follows that server.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::session::{KruizeResults, LeaderSession};
use super::usage_state::UsageState;
use crate::formats::kruize::recommendations::KruizeRecommendation;
use crate::model::reason::Code;
use crate::model::workload::WorkloadId;
use crate::settings::recommendation_policy::RecommendationMethod;
use crate::usage::endpoint::Endpoint;
use crate::usage::kruize;

/// How often to check whether a poll is due.
const CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// The longest wait after a poll that failed.
const RETRY_INTERVAL: Duration = Duration::from_secs(15);

/// Polls at the shortest evaluation period of the policies that follow the server.
pub async fn run(session: &LeaderSession<'_>, server: Option<&Endpoint>) {
    let Some(server) = server else {
        let reason = Code::SourceFailed.because("snug was started without --kruize-url; add it");
        *session.kruize_results.lock() = Some(Err(reason));
        return;
    };
    let mut last_poll: Option<Instant> = None;
    loop {
        sleep(CHECK_INTERVAL).await;
        let Some(period) = session.states.lock().values().map(Box::as_ref).filter_map(poll_period).min() else {
            continue;
        };
        let has_failed = matches!(*session.kruize_results.lock(), Some(Err(_)));
        let interval = if has_failed { period.min(RETRY_INTERVAL) } else { period };
        if last_poll.is_none_or(|at| at.elapsed() >= interval) {
            poll(session, server).await;
            last_poll = Some(Instant::now());
        }
    }
}

async fn poll(session: &LeaderSession<'_>, server: &Endpoint) {
    let result = kruize::recommendations(server).await;
    session.metrics.source_reads.count(["kruize", if result.is_ok() { "read" } else { "failed" }]);
    let results = result.map(by_workload).map_err(|error| Code::SourceFailed.because(error));
    *session.kruize_results.lock() = Some(results);
    for state in session.states.lock().values_mut().filter(|state| poll_period(state).is_some()) {
        state.request_evaluation();
    }
}

/// Returns the evaluation period of a workload whose policy follows the Kruize server.
fn poll_period(state: &UsageState) -> Option<Duration> {
    let policy = state.policy()?;
    matches!(policy.method, RecommendationMethod::KruizeServer(_)).then(|| policy.every.unsigned_abs())
}

fn by_workload(recommendations: Vec<KruizeRecommendation>) -> KruizeResults {
    let mut results = KruizeResults::new();
    for recommendation in recommendations {
        if let Some(workload) = recommendation.subject.workload() {
            let id = WorkloadId { namespace: recommendation.subject.namespace.clone(), workload };
            results.entry(id).or_default().push(recommendation);
        }
    }
    results
}
