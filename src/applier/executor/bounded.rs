//! Sends a write unless it repeats one that is backing off, and says what is in its way.

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use tracing::warn;

use crate::applier::backend::{Backend, WriteError};
use crate::applier::repeats::{Intent, Repeats, hash};
use crate::index::IndexedWorkload;
use crate::model::event::Event;
use crate::model::reason::Code;
use crate::model::running::PodVersion;
use crate::model::time::{earliest, later_by};
use crate::model::workload::OwnerRef;
use crate::reconcile::backoff::{NextTry, REPEAT};

/// A write that is accepted this often and still needed is being changed or undone.
const SUSPICIOUS_COUNT: u32 = 4;
const SHORTEST_RETRY_INTERVAL: SignedDuration = SignedDuration::from_secs(1);

/// The writes of one reconcile.
pub struct BoundedWriter<'a, B> {
    pub backend: &'a B,
    pub repeats: &'a Mutex<Repeats>,
    pub namespace: &'a str,
    /// The workload that Events go to, if there is one in a labelled namespace.
    pub workload: Option<OwnerRef>,
    /// Changes with `snug apply`, `snug off` and `snug on`, each of which starts every count afresh.
    restart: u64,
    /// When a write that was held back or refused is next due.
    pub retry_at: Option<Timestamp>,
    /// The Pod that this reconcile wrote last, and the version that the write left.
    pub last_pod_write: Option<PodVersion>,
    /// How many resizes were not held back.
    pub resizes_tried: usize,
}

impl<'a, B: Backend> BoundedWriter<'a, B> {
    pub fn new(
        backend: &'a B,
        repeats: &'a Mutex<Repeats>,
        namespace: &'a str,
        workload: Option<IndexedWorkload<'_>>,
    ) -> Self {
        let request = workload.and_then(|workload| workload.sizing()?.apply_request.as_ref());
        let off = workload.and_then(|workload| workload.switched_off()).map(ToString::to_string);
        let workload = workload.filter(IndexedWorkload::is_in_enabled_namespace).map(|one| one.object.identity.clone());
        Self {
            backend,
            repeats,
            namespace,
            workload,
            restart: hash((request, off)),
            retry_at: None,
            last_pod_write: None,
            resizes_tried: 0,
        }
    }

    /// Returns `None` if the write was held back or refused. A conflict or an outage is an error, and counts as no try.
    pub async fn send<T>(
        &mut self,
        intent: Intent,
        write: impl Future<Output = Result<T, WriteError>>,
    ) -> Result<Option<T>, WriteError> {
        let intent = self.restarted(intent);
        if self.is_held_back(&intent) {
            return Ok(None);
        }
        let outcome = write.await;
        self.count(&intent, outcome)
    }

    /// Sends a write that is known to be new, and so counts only if it is refused. It waits out the back-off of earlier
    /// ones, or each that is undone would bring another.
    pub async fn send_new<T>(
        &mut self,
        intent: Intent,
        write: impl Future<Output = Result<T, WriteError>>,
    ) -> Result<Option<T>, WriteError> {
        let intent = self.restarted(intent);
        if self.is_held_back(&intent) {
            return Ok(None);
        }
        match write.await {
            Ok(written) => Ok(Some(written)),
            failed => self.count(&intent, failed),
        }
    }

    /// Sends a write that comes round again in the ordinary course, and so backs off only after a refusal.
    pub async fn send_unless_refused<T>(
        &mut self,
        intent: Intent,
        write: impl Future<Output = Result<T, WriteError>>,
    ) -> Result<Option<T>, WriteError> {
        let subject = intent.subject.clone();
        let written = self.send(intent, write).await?;
        if written.is_some() {
            self.repeats.lock().forget(self.namespace, &subject);
        }
        Ok(written)
    }

    /// Publishes an Event, unless it is the same as the last one for this subject.
    pub fn publish_once(&self, subject: String, event: Event) {
        let intent = Intent::new(subject, &event.message);
        let mut repeats = self.repeats.lock();
        if repeats.earlier(self.namespace, &intent).is_none() {
            repeats.count(self.namespace, &intent, None, self.backend.now());
            self.publish(event);
        }
    }

    pub fn publish(&self, event: Event) {
        match &self.workload {
            Some(workload) => self.backend.publish(self.namespace, workload, event),
            None if event.warning => warn!(namespace = self.namespace, event.reason, detail = event.message, "event"),
            None => {}
        }
    }

    fn is_held_back(&mut self, intent: &Intent) -> bool {
        let next = self.repeats.lock().next_try(self.namespace, intent, self.backend.now());
        self.retry_at = earliest(self.retry_at, next.time());
        next != NextTry::Now
    }

    fn restarted(&self, intent: Intent) -> Intent {
        Intent { contents: hash((intent.contents, self.restart)), ..intent }
    }

    fn count<T>(&mut self, intent: &Intent, outcome: Result<T, WriteError>) -> Result<Option<T>, WriteError> {
        let (written, refusal) = match outcome {
            Ok(written) => (Some(written), None),
            Err(error) if error.is_refusal() => (None, Some(error.to_string())),
            Err(error) => return Err(error),
        };
        let now = self.backend.now();
        let mut repeats = self.repeats.lock();
        let was_refused = repeats.earlier(self.namespace, intent).is_some_and(|tries| tries.obstacle.is_some());
        let count = repeats.count(self.namespace, intent, refusal.clone(), now);
        // A write with no effect sets off no watch, so it needs a timer as much as a refusal does.
        if refusal.is_some() || count > 1 {
            let due = match repeats.next_try(self.namespace, intent, now) {
                NextTry::Now => Some(later_by(now, SHORTEST_RETRY_INTERVAL)),
                next => next.time(),
            };
            self.retry_at = earliest(self.retry_at, due);
        }
        if count == REPEAT.most
            && let Some(workload) = &self.workload
        {
            self.backend.metrics().blocked_writes.lock().insert(workload.uid.clone(), now);
        }
        let is_new = if refusal.is_some() { !was_refused } else { count == SUSPICIOUS_COUNT };
        if is_new || count == REPEAT.most {
            let why = refusal
                .unwrap_or("snug's write is accepted and does not last, so something else changes or undoes it".into());
            let next = if count == REPEAT.most {
                "snug has given up until you run snug apply"
            } else {
                "snug tries again, less and less often"
            };
            self.publish(Event::warning(Code::WriteBlocked.because(format!("{}: {why}; {next}", intent.subject))));
        }
        Ok(written)
    }
}
