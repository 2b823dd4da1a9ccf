//! Loads each history from its UsageHistory, and saves it there hourly and at shutdown.

use std::time::Duration;

use futures::StreamExt;
use jiff::{SignedDuration, Timestamp};
use kube::api::{ListParams, Patch};
use serde::Deserialize;
use tokio::time::{sleep, timeout};
use tracing::warn;

use super::Shift;
use super::state::Book;
use crate::api::sizing::sizing_name;
use crate::api::usage_history::{UsageHistory, UsageHistorySpec, VERSION, restore, store};
use crate::api::{TargetRef, owned_by};
use crate::cluster::raw::Raw;
use crate::cluster::{CallError, patch_params};
use crate::formats::kubernetes::{Object, parse};
use crate::model::event::Event;
use crate::model::history::Recorder;
use crate::model::reason::Code;
use crate::model::time::{later_by, stored};
use crate::model::workload::{OwnerRef, WorkloadId};

const EVERY: SignedDuration = SignedDuration::from_hours(1);
const RETRY: SignedDuration = SignedDuration::from_mins(2);
const REST: Duration = Duration::from_secs(10);
/// Within a Pod's 30 seconds of grace.
const SHUTDOWN_DEADLINE: Duration = Duration::from_secs(20);

/// The part that every version has.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Head {
    target_ref: TargetRef,
    #[serde(default)]
    version: i64,
}

impl Shift<'_> {
    /// Nothing may be collected until this works, or a short history would be saved over a long one.
    pub async fn load(&self) {
        while let Err(error) = self.load_pages().await {
            warn!(
                error = error.to_string(),
                "cannot load usage; if the CRD is missing, run: snug crds | kubectl apply --server-side -f -"
            );
            sleep(REST / 2).await;
        }
    }

    async fn load_pages(&self) -> Result<(), CallError> {
        let (api, mut problems) = (Raw::api_of::<UsageHistory>(&self.recommender.client, None), Vec::new());
        let open = |object: Raw| problems.extend(self.open(&object).map(|problem| (object.key().namespace, problem)));
        Raw::each(&api, "list UsageHistories", ListParams::default().limit(100), open).await?;
        for (namespace, (workload, problem)) in problems {
            self.recommender.metrics.unreadable_objects.count(["UsageHistory"]);
            self.events().publish(&namespace, &workload, &Event::warning(Code::HistoryCorrupt.because(problem))).await;
        }
        Ok(())
    }

    /// Returns what is wrong with it. One that an earlier workload of the same name left is passed over.
    fn open(&self, object: &Raw) -> Option<(OwnerRef, String)> {
        let Object { metadata, spec: head, .. } = parse::<Object<'_, Head>>(object.json()).ok()?;
        let (head, name) = (head?, &metadata.name.0);
        let id = WorkloadId { namespace: object.key().namespace, workload: (&head.target_ref).into() };
        let workload = self.recommender.store.index().workload(&id)?.object.identity.clone();
        if *name != sizing_name(&id.workload) || metadata.controller().is_some_and(|owner| owner != workload) {
            return None;
        }
        let mut book = Book::new(&workload);
        book.is_foreign = head.version > VERSION;
        let problem = match book.is_foreign {
            true => Some(format!(
                "UsageHistory {name} is of version {}; it is left as it is, and new usage is not saved",
                head.version
            )),
            false => {
                book.restore(object.json()).err().map(|problem| format!("UsageHistory {name} is rebuilt: {problem}"))
            }
        };
        self.books.lock().insert(id, book);
        Some((workload, problem?))
    }

    pub async fn checkpoint(&self) {
        loop {
            sleep(REST).await;
            // The first waits for the past to be read and for steady usage, or it would hold little for an hour.
            let has_usage = |book: &Book| book.recorder.history.values().any(|history| history.span.is_some());
            let is_due = |book: &Book| book.next_save.map_or_else(|| has_usage(book), has_come);
            self.save(|book| book.source.is_some() && is_due(book), 2).await;
        }
    }

    pub async fn save_all(&self) {
        if timeout(SHUTDOWN_DEADLINE, self.save(|_| true, 16)).await.is_err() {
            warn!("some usage of the last hour was not saved in time");
        }
    }

    async fn save(&self, is_due: impl Fn(&Book) -> bool, at_once: usize) {
        let due: Vec<WorkloadId> = {
            let books = self.books.lock();
            let changed = books
                .iter()
                .filter(|(_, book)| book.revision != book.saved_revision && !book.is_foreign && is_due(book));
            changed.map(|(id, _)| id.clone()).collect()
        };
        futures::stream::iter(due).for_each_concurrent(at_once, |id| self.save_one(id)).await;
    }

    async fn save_one(&self, id: WorkloadId) {
        let now = Timestamp::now();
        let copy = |book: &mut Book| {
            (book.workload.clone(), book.revision, book.cursor.clone(), book.recorder.history.clone())
        };
        let Some((workload, revision, cursor, history)) = self.with_book(&id, |_, book| copy(book)) else { return };
        let name = sizing_name(&id.workload);
        let spec = UsageHistorySpec {
            target_ref: (&id.workload).into(),
            version: VERSION,
            saved_at: stored(now),
            cursor,
            containers: store(&history),
        };
        let mut object = UsageHistory::new(&name, spec);
        object.metadata.owner_references = owned_by(&workload);
        let api = Raw::api_of::<UsageHistory>(&self.recommender.client, Some(&id.namespace));
        let is_saved = self
            .write("write a UsageHistory", &id, api.patch(&name, &patch_params().force(), &Patch::Apply(object)))
            .await;
        self.recommender.metrics.checkpoints.count([if is_saved { "saved" } else { "failed" }]);
        self.with_book(&id, |_, book| {
            book.saved_revision = if is_saved { revision } else { book.saved_revision };
            book.next_save = Some(later_by(now, if is_saved { EVERY } else { RETRY }));
        });
    }
}

/// One that is too far off was set before the clock went back.
fn has_come(due: Timestamp) -> bool {
    let now = Timestamp::now();
    due <= now || due > later_by(now, EVERY)
}

impl Book {
    fn restore(&mut self, json: &str) -> Result<(), String> {
        let spec = parse::<Object<'_, UsageHistorySpec>>(json)?.spec.ok_or("it has no spec")?;
        self.recorder = Recorder::new(restore(&spec.containers)?);
        self.cursor = spec.cursor.filter(|cursor| cursor.until.0 <= self.opened);
        self.next_save = Some(later_by(spec.saved_at.0.min(self.opened), EVERY));
        Ok(())
    }
}
