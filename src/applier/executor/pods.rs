//! Carries out one step of a resize, or of a startup boost. The intent is recorded on the Pod before the resize is
//! sent, and each write names the version that the one before it left.

use std::hash::Hash;

use jiff::Timestamp;

use super::bounded::BoundedWriter;
use crate::api::pod_records::{Attempt, Boost, Failure, PodRecord};
use crate::applier::backend::{ApiWrite, Backend, PodPrecondition, WriteError};
use crate::applier::repeats::{Intent, Repeats};
use crate::model::event::Event;
use crate::model::reason::Code;
use crate::model::resources::{Sizes, describe_changes};
use crate::model::running::PodVersion;
use crate::reconcile::boost::{BoostEnd, BoostStep};
use crate::reconcile::pods::{Step, failure};
use crate::reconcile::writes::PodWrite;

/// The most steps of one kind that a change takes with nothing in its way, which is relief in three parts and a repair.
const EXPECTED_STEPS: u32 = 4;
const RESIZE: &str = "the resize";

/// An annotation to set, or with no value to remove.
type Record = (&'static str, Option<String>);

struct PodWriter<'a, B, S> {
    backend: &'a B,
    namespace: &'a str,
    pod: &'a PodWrite<S>,
    /// The version that the next write requires. Unset where it only records what has already happened.
    version: Option<String>,
}

pub async fn take_step(writer: &mut BoundedWriter<'_, impl Backend>, pod: &PodWrite) -> Result<(), WriteError> {
    let is_resize = matches!(pod.step, Step::Resize { .. });
    let what = if is_resize { RESIZE } else { "the annotations" };
    let mut pod_writer = PodWriter::new(writer, pod);
    let mut is_tried = false;
    let step = async {
        is_tried = true;
        pod_writer.take_step().await
    };
    let outcome = writer.send(intent(what, &pod.name, (&pod.uid, &pod.goal)), step).await;
    writer.resizes_tried += usize::from(is_resize && is_tried);
    if outcome?.is_some() {
        writer.last_pod_write =
            pod_writer.version.map(|resource_version| PodVersion { name: pod.name.clone(), resource_version });
    }
    Ok(())
}

pub async fn take_boost_step(
    writer: &mut BoundedWriter<'_, impl Backend>,
    pod: &PodWrite<BoostStep>,
) -> Result<(), WriteError> {
    if let BoostStep::Wait(until) = pod.step {
        writer.retry_at = Some(until);
        return Ok(());
    }
    writer
        .send(intent("the boost", &pod.name, (&pod.uid, &pod.goal)), PodWriter::new(writer, pod).take_step())
        .await
        .map(drop)
}

pub fn resize_backing_off_since(repeats: &Repeats, namespace: &str, pod: &str, now: Timestamp) -> Option<Timestamp> {
    repeats.backing_off_since(namespace, &intent(RESIZE, pod, ()), now)
}

/// `contents` must have nothing of the Pod's own records, which may be what is being undone.
fn intent(what: &str, pod: &str, contents: impl Hash) -> Intent {
    Intent { expected: EXPECTED_STEPS, ..Intent::new(format!("{what} of Pod {pod}"), contents) }
}

impl<B: Backend> PodWriter<'_, B, Step> {
    async fn take_step(&mut self) -> Result<(), WriteError> {
        let (result, event) = match &self.pod.step {
            Step::Resize { originals, attempt } => {
                self.annotate([set(originals), set(attempt)]).await?;
                match self.resize(&attempt.to).await {
                    Ok(()) => {
                        let changes = describe_changes(&self.pod.spec.sizes(), &attempt.to);
                        ("sent", Event::normal(Code::Resizing.because(changes)))
                    }
                    Err(error) => {
                        let refusal = self.as_refusal(error)?;
                        let event = warning(&refusal);
                        self.version = None;
                        self.annotate([set(&Attempt { failure: Some(refusal), ..attempt.clone() })]).await?;
                        ("refused", event)
                    }
                }
            }
            Step::Withdraw { attempt, back } => {
                self.annotate([set(attempt)]).await?;
                if let Some(back) = back {
                    self.resize(back).await?;
                }
                let Some(failure) = &attempt.failure else { return Ok(()) };
                ("withdrawn", warning(failure))
            }
            Step::Confirm { originals, attempt } => {
                let whole = attempt.part_of.as_deref().map(Attempt::encode);
                self.annotate([set(originals), (Attempt::KEY, whole)]).await?;
                let changes = if attempt.from == attempt.to {
                    "it is back at the size that it had".into()
                } else {
                    describe_changes(&attempt.from, &attempt.to)
                };
                ("confirmed", Event::normal(Code::Resized.because(changes)))
            }
            Step::Forget { originals } => return self.annotate([set(originals), (Attempt::KEY, None)]).await,
        };
        self.backend.metrics().resizes.count([result]);
        self.publish(event);
        Ok(())
    }
}

impl<B: Backend> PodWriter<'_, B, BoostStep> {
    async fn take_step(mut self) -> Result<(), WriteError> {
        let (result, event) = match &self.pod.step {
            BoostStep::Wait(_) => return Ok(()),
            BoostStep::Raise { boost, event } => {
                self.annotate([set(boost.as_ref())]).await?;
                match self.resize(&boost.boosted).await {
                    Ok(()) => ("raised", event.clone().map(Event::normal)),
                    Err(error) => {
                        let event = warning(&self.as_refusal(error)?);
                        self.version = None;
                        self.annotate([set(&Boost { over: true, ..Boost::clone(boost) })]).await?;
                        ("failed", Some(event))
                    }
                }
            }
            BoostStep::Lower(end) => match self.lower(end).await? {
                Ok(()) => ("lowered", None),
                Err(refusal) => {
                    let reason = Code::ResizeRefused.because(format!("its startup boost cannot be ended: {refusal}"));
                    ("failed", end.is_first_try.then(|| Event::warning(reason)))
                }
            },
            BoostStep::Finish { boost, event } => {
                self.annotate([(Boost::KEY, boost.as_deref().map(Boost::encode))]).await?;
                ("ended", Some(Event::normal(event.clone())))
            }
        };
        self.backend.metrics().boosts.count([result]);
        event.into_iter().for_each(|event| self.publish(event));
        Ok(())
    }

    /// The inner error is a refusal of the resize, which the boost's record counts.
    async fn lower(&mut self, end: &BoostEnd) -> Result<Result<(), WriteError>, WriteError> {
        let records = [end.originals.as_ref().map(set), end.attempt.as_ref().map(set), Some(set(&end.boost))];
        let records: Vec<Record> = records.into_iter().flatten().collect();
        let resized = if end.is_on_record() {
            let resized = self.resize(&end.to).await;
            self.version.take_if(|_| resized.is_ok());
            self.annotate(records).await?;
            resized
        } else {
            self.annotate(records).await?;
            self.resize(&end.to).await
        };
        match resized {
            Err(error) if !error.is_refusal() => Err(error),
            resized => Ok(resized),
        }
    }
}

impl<'a, B: Backend, S> PodWriter<'a, B, S> {
    fn new<'w: 'a>(writer: &BoundedWriter<'w, B>, pod: &'a PodWrite<S>) -> Self {
        Self { backend: writer.backend, namespace: writer.namespace, pod, version: Some(pod.resource_version.clone()) }
    }

    async fn annotate(&mut self, records: impl IntoIterator<Item = Record>) -> Result<(), WriteError> {
        let write = ApiWrite::AnnotatePod { pod: self.precondition(), records: records.into_iter().collect() };
        self.version = Some(self.backend.write(self.namespace, write).await?);
        Ok(())
    }

    async fn resize(&mut self, sizes: &Sizes) -> Result<(), WriteError> {
        let write = ApiWrite::ResizePod { pod: self.precondition(), spec: &self.pod.spec, sizes };
        self.version = Some(self.backend.write(self.namespace, write).await?);
        Ok(())
    }

    fn precondition(&self) -> PodPrecondition<'_> {
        PodPrecondition { name: &self.pod.name, uid: &self.pod.uid, resource_version: self.version.as_deref() }
    }

    /// Reads a failed resize as the API server's refusal, or returns the error if it is none.
    fn as_refusal(&self, error: WriteError) -> Result<Failure, WriteError> {
        let WriteError::Call(call) = &error else { return Err(error) };
        let refusal = |code| failure::from_refusal(code, call.cause(), &call.causes, self.backend.now());
        call.code.and_then(refusal).ok_or(error)
    }

    /// Publishes an Event about the Pod on its workload.
    fn publish(&self, event: Event) {
        if let Some(workload) = &self.pod.workload {
            let message = format!("Pod {}: {}", self.pod.name, event.message);
            self.backend.publish(self.namespace, workload, Event { message, ..event });
        }
    }
}

fn set<R: PodRecord>(record: &R) -> Record {
    (R::KEY, Some(record.encode()))
}

fn warning(failure: &Failure) -> Event {
    Event::warning(failure::obstacle(failure).reason())
}
