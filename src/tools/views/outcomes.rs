//! What came of a request, for each workload.

use std::fmt;

use serde::Serialize;

use super::text::printable;
use crate::model::workload::{WorkloadId, WorkloadKind};
use crate::tools::requests::Verdict;

pub struct Outcome {
    pub id: WorkloadId,
    pub verdict: Verdict,
}

#[derive(Serialize)]
pub struct Outcomes {
    workloads: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    namespace: String,
    kind: WorkloadKind,
    name: String,
    /// `requested`, `done` or `failed`.
    result: &'static str,
    message: String,
}

impl Outcomes {
    pub fn new(outcomes: Vec<Outcome>, waited: bool) -> Self {
        let rows = outcomes.into_iter().map(|Outcome { id, verdict }| {
            let (result, message) = match (verdict, waited) {
                (Verdict::Done(message), _) => ("done", message),
                (Verdict::Failed(message), _) | (Verdict::Stuck(message), true) => ("failed", message),
                (Verdict::UnderWay(message), true) => ("failed", format!("timed out; {message}")),
                (Verdict::Unseen, true) => {
                    ("failed", "timed out; snug has not seen it, so check that it is running".into())
                }
                (Verdict::UnderWay(message) | Verdict::Stuck(message), false) => ("requested", message),
                (Verdict::Unseen, false) => ("requested", String::new()),
            };
            Row { namespace: id.namespace, kind: id.workload.kind, name: id.workload.name, result, message }
        });
        Self { workloads: rows.collect() }
    }

    pub fn is_success(&self) -> bool {
        self.workloads.iter().all(|row| row.result != "failed")
    }
}

impl fmt::Display for Outcomes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.workloads.is_empty() {
            return writeln!(f, "No workload needs it.");
        }
        self.workloads.iter().try_for_each(|Row { namespace, kind, name, result, message }| {
            let line = format!("{namespace}/{}/{name}: {result}: {message}", kind.lowercase());
            writeln!(f, "{}", printable(line.trim_end_matches([':', ' '])))
        })
    }
}
