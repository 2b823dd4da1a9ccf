//! Previews a request against what the cluster holds now.

use anyhow::Context;
use jiff::Timestamp;

use super::inspector::Inspector;
use super::snapshot::{self, Snapshot};
use crate::model::workload::WorkloadId;
use crate::tools::preview::preview;
use crate::tools::requests::UserRequest;
use crate::tools::views::preview::Preview;

/// Previews each workload in turn, as if the request had been carried out for those before it.
pub async fn list(
    inspector: &Inspector,
    namespace: Option<&str>,
    ids: &[WorkloadId],
    request: &UserRequest,
) -> anyhow::Result<Vec<Preview>> {
    let mut snapshot = Snapshot::take(inspector, namespace, snapshot::is_read_by_applier).await?;
    let now = Timestamp::now();
    let each = ids.iter().map(|id| {
        let before = snapshot.index.workload(id).and_then(|workload| workload.status().cloned());
        let after = preview(&mut snapshot.index, id, request, now);
        let (before, after) =
            before.zip(after).with_context(|| format!("{} cannot be read, or has gone", id.workload))?;
        let mut preview = Preview::new(id, request, &before, &after, now);
        preview.notes.extend(snapshot.warning());
        snapshot.index.assume(id, after);
        Ok(preview)
    });
    each.collect()
}
