//! The part of a URL that names a workload.

use serde::Deserialize;

use super::errors::no_such_page;
use super::state::Console;
use crate::api::sizing::Sizing;
use crate::model::workload::{WorkloadId, WorkloadKind, WorkloadRef, is_workload_name};
use crate::model::{is_dns_label, is_object_name};

#[derive(Deserialize)]
pub struct WorkloadPath {
    namespace: String,
    kind: String,
    name: String,
}

impl WorkloadPath {
    /// Reads the workload's Sizing. Its name has the kind in lowercase, so the kind's API group need not be known.
    pub async fn sizing(self, console: &Console) -> anyhow::Result<Sizing> {
        let Self { namespace, kind, name } = self;
        if !is_dns_label(&namespace) || !is_object_name(&kind) || !is_workload_name(&name) {
            return Err(no_such_page());
        }
        let known = WorkloadKind::KNOWN.into_iter().find(|known| known.lowercase() == kind);
        let workload = WorkloadRef { kind: known.unwrap_or_else(|| WorkloadKind::named("", &kind)), name };
        console.inspector.sizing(&WorkloadId { namespace, workload }).await
    }
}
