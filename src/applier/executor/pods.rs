//! Carries out one step of a resize, or of a startup boost. The intent is recorded on the Pod before the resize is
//! sent.

use jiff::Timestamp;

use crate::api::pod_records::{Attempt, Boost, Failure, PodRecord};
use crate::applier::backend::{ApiWrite, Backend, PodPrecondition, WriteError};
use crate::model::event::Event;
use crate::model::reason::Code;
use crate::model::resources::{Sizes, describe_changes};
use crate::reconcile::boost::{BoostEnd, BoostStep};
use crate::reconcile::pods::{Step, failure};
use crate::reconcile::writes::PodWrite;

/// An annotation to set, or with no value to remove.
type Record = (&'static str, Option<String>);

/// What a write requires of the Pod.
#[derive(Clone, Copy)]
enum Require {
    /// The Pod is unchanged since the step was decided.
    SameVersion,
    /// The Pod is the same one, which this step has written to already.
    SameUid,
}

struct PodWriter<'a, B, S> {
    backend: &'a B,
    namespace: &'a str,
    pod: &'a PodWrite<S>,
}

pub async fn take_step(backend: &impl Backend, namespace: &str, pod: &PodWrite) -> Result<(), WriteError> {
    let writer = PodWriter { backend, namespace, pod };
    let (result, event) = match &pod.step {
        Step::Resize { originals, attempt } => {
            writer.annotate(Require::SameVersion, [set(originals), set(attempt)]).await?;
            match writer.resize(Require::SameUid, &attempt.to).await {
                Ok(()) => {
                    ("sent", Event::normal(Code::Resizing.because(describe_changes(&pod.spec.sizes(), &attempt.to))))
                }
                Err(error) => {
                    let refusal = writer.as_refusal(error)?;
                    let event = warning(&refusal);
                    let failed = Attempt { failure: Some(refusal), ..attempt.clone() };
                    writer.annotate(Require::SameUid, [set(&failed)]).await?;
                    ("refused", event)
                }
            }
        }
        Step::Withdraw { attempt, back } => {
            writer.annotate(Require::SameVersion, [set(attempt)]).await?;
            if let Some(back) = back {
                writer.resize(Require::SameUid, back).await?;
            }
            let Some(failure) = &attempt.failure else { return Ok(()) };
            ("withdrawn", warning(failure))
        }
        Step::Confirm { originals, attempt } => {
            let whole = attempt.part_of.as_deref().map(Attempt::encode);
            writer.annotate(Require::SameVersion, [set(originals), (Attempt::KEY, whole)]).await?;
            let changes = if attempt.from == attempt.to {
                "it is back at the size that it had".into()
            } else {
                describe_changes(&attempt.from, &attempt.to)
            };
            ("confirmed", Event::normal(Code::Resized.because(changes)))
        }
        Step::Forget { originals } => {
            return writer.annotate(Require::SameVersion, [set(originals), (Attempt::KEY, None)]).await;
        }
    };
    backend.metrics().resizes.count([result]);
    writer.publish(event).await;
    Ok(())
}

/// Returns when to reconcile the boost again.
pub async fn take_boost_step(
    backend: &impl Backend,
    namespace: &str,
    pod: &PodWrite<BoostStep>,
) -> Result<Option<Timestamp>, WriteError> {
    let writer = PodWriter { backend, namespace, pod };
    let (result, event) = match &pod.step {
        BoostStep::Wait(until) => return Ok(Some(*until)),
        BoostStep::Raise { boost, event } => {
            writer.annotate(Require::SameVersion, [set(boost.as_ref())]).await?;
            match writer.resize(Require::SameUid, &boost.boosted).await {
                Ok(()) => ("raised", event.clone().map(Event::normal)),
                Err(error) => {
                    let event = warning(&writer.as_refusal(error)?);
                    writer.annotate(Require::SameUid, [set(&Boost { over: true, ..Boost::clone(boost) })]).await?;
                    ("failed", Some(event))
                }
            }
        }
        BoostStep::Lower(end) => {
            writer.lower(end).await?;
            ("lowered", None)
        }
        BoostStep::Finish { boost, event } => {
            writer.annotate(Require::SameVersion, [(Boost::KEY, boost.as_deref().map(Boost::encode))]).await?;
            ("ended", Some(Event::normal(event.clone())))
        }
    };
    backend.metrics().boosts.count([result]);
    if let Some(event) = event {
        writer.publish(event).await;
    }
    Ok(None)
}

impl<B: Backend, S> PodWriter<'_, B, S> {
    async fn lower(&self, end: &BoostEnd) -> Result<(), WriteError> {
        let records = [end.originals.as_ref().map(set), end.attempt.as_ref().map(set), Some(set(&end.boost))];
        let records: Vec<Record> = records.into_iter().flatten().collect();
        let resized = if end.is_on_record() {
            let resized = self.resize(Require::SameVersion, &end.to).await;
            self.annotate(if resized.is_ok() { Require::SameUid } else { Require::SameVersion }, records).await?;
            resized
        } else {
            self.annotate(Require::SameVersion, records).await?;
            self.resize(Require::SameUid, &end.to).await
        };
        if let Err(error) = &resized {
            self.backend.metrics().boosts.count(["failed"]);
            if end.is_first_try && error.is_refusal() {
                let message = format!("its boost cannot be ended: {error}");
                self.publish(Event::warning(Code::ResizeRefused.because(message))).await;
            }
        }
        resized
    }

    async fn annotate(&self, require: Require, records: impl IntoIterator<Item = Record>) -> Result<(), WriteError> {
        let write = ApiWrite::AnnotatePod { pod: self.precondition(require), records: records.into_iter().collect() };
        self.backend.write(self.namespace, write).await.map(drop)
    }

    async fn resize(&self, require: Require, sizes: &Sizes) -> Result<(), WriteError> {
        let write = ApiWrite::ResizePod { pod: self.precondition(require), spec: &self.pod.spec, sizes };
        self.backend.write(self.namespace, write).await.map(drop)
    }

    fn precondition(&self, require: Require) -> PodPrecondition<'_> {
        let resource_version = match require {
            Require::SameVersion => Some(self.pod.resource_version.as_str()),
            Require::SameUid => None,
        };
        PodPrecondition { name: &self.pod.name, uid: &self.pod.uid, resource_version }
    }

    /// Reads a failed resize as the API server's refusal, or returns the error if it is none.
    fn as_refusal(&self, error: WriteError) -> Result<Failure, WriteError> {
        let WriteError::Call(call) = &error else { return Err(error) };
        let refusal = |code| failure::from_refusal(code, call.cause(), &call.causes, self.backend.now());
        call.code.and_then(refusal).ok_or(error)
    }

    /// Publishes an Event about the Pod on its workload.
    async fn publish(&self, event: Event) {
        if let Some(workload) = &self.pod.workload {
            let message = format!("Pod {}: {}", self.pod.name, event.message);
            self.backend.publish(self.namespace, workload, &Event { message, ..event }).await;
        }
    }
}

fn set<R: PodRecord>(record: &R) -> Record {
    (R::KEY, Some(record.encode()))
}

fn warning(failure: &Failure) -> Event {
    Event::warning(failure::obstacle(failure).reason())
}
