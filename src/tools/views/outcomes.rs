//! What came of a request, for each workload.

use std::fmt;

use serde::Serialize;

use super::text::printable;
use crate::model::workload::{WorkloadId, WorkloadKind};
use crate::tools::requests::RequestProgress;

pub struct RequestOutcome {
    pub id: WorkloadId,
    pub progress: RequestProgress,
}

#[derive(Serialize)]
pub struct RequestOutcomes {
    workloads: Vec<OutcomeRow>,
}

#[derive(Serialize)]
struct OutcomeRow {
    namespace: String,
    kind: WorkloadKind,
    name: String,
    result: RequestResult,
    message: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum RequestResult {
    Requested,
    Done,
    Failed,
}

impl RequestOutcomes {
    pub fn new(outcomes: Vec<RequestOutcome>, waited: bool) -> Self {
        let rows = outcomes.into_iter().map(|RequestOutcome { id, progress }| {
            let (result, message) = match (progress, waited) {
                (RequestProgress::Done(message), _) => (RequestResult::Done, message),
                (RequestProgress::Failed(message), _) | (RequestProgress::Stuck(message), true) => {
                    (RequestResult::Failed, message)
                }
                (RequestProgress::UnderWay(message), true) => (RequestResult::Failed, format!("timed out; {message}")),
                (RequestProgress::Unseen, true) => {
                    (RequestResult::Failed, "timed out; snug has not seen it, so check that it is running".into())
                }
                (RequestProgress::UnderWay(message) | RequestProgress::Stuck(message), false) => {
                    (RequestResult::Requested, message)
                }
                (RequestProgress::Unseen, false) => (RequestResult::Requested, String::new()),
            };
            OutcomeRow { namespace: id.namespace, kind: id.workload.kind, name: id.workload.name, result, message }
        });
        Self { workloads: rows.collect() }
    }

    pub fn is_success(&self) -> bool {
        self.failures().next().is_none()
    }

    /// Counts the workloads for which the request has not failed, and those for which it has.
    pub fn counts(&self) -> [usize; 2] {
        [self.workloads.len() - self.failures().count(), self.failures().count()]
    }

    pub fn write_failures(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.failures().try_for_each(|row| writeln!(f, "{row}"))
    }

    fn failures(&self) -> impl Iterator<Item = &OutcomeRow> {
        self.workloads.iter().filter(|row| row.result == RequestResult::Failed)
    }
}

impl fmt::Display for RequestOutcomes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.workloads.is_empty() {
            return writeln!(f, "No workload needs it.");
        }
        self.workloads.iter().try_for_each(|row| writeln!(f, "{row}"))
    }
}

impl fmt::Display for OutcomeRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { namespace, kind, name, result, message } = self;
        let line = format!("{namespace}/{}/{name}: {result}: {message}", kind.lowercase());
        f.write_str(&printable(line.trim_end_matches([':', ' '])))
    }
}
