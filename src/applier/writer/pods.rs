//! The steps of a resize, and of a startup boost.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::Patch;
use serde_json::{Value, json};

use super::{WriteError, Writer};
use crate::api::pod_records::{self, Attempt, Boost, PodRecord};
use crate::cluster::patch_params;
use crate::index::ObjectKey;
use crate::model::event::Event;
use crate::model::pod::Role;
use crate::model::reason::Code;
use crate::model::resources::{Sizes, describe_changes};
use crate::reconcile::PodStep;
use crate::reconcile::boost::BoostStep;
use crate::reconcile::pods::Step;

impl Writer<'_> {
    pub(super) async fn take_step(&self, namespace: &str, pod: &PodStep) -> Result<(), WriteError> {
        let api = Api::<Pod>::namespaced(self.client.clone(), namespace);
        let decided_on = Some(pod.resource_version.as_str());
        let (result, news) = match &pod.step {
            Step::Resize { originals, attempt } => {
                self.annotate(&api, pod, decided_on, [set(originals), set(attempt)]).await?;
                match self.resize(&api, pod, None, &attempt.to).await {
                    Ok(()) => {
                        ("sent", Event::normal(Code::Resizing.because(describe_changes(&attempt.from, &attempt.to))))
                    }
                    Err(failure) => {
                        let failure = refusal(failure)?;
                        let news = Event::warning(failure.reason());
                        self.annotate(&api, pod, None, [set(&Attempt { failure: Some(failure), ..attempt.clone() })])
                            .await?;
                        ("refused", news)
                    }
                }
            }
            Step::Withdraw { attempt, back } => {
                self.annotate(&api, pod, decided_on, [set(attempt)]).await?;
                if let Some(back) = back {
                    self.resize(&api, pod, None, back).await?;
                }
                let Some(failure) = &attempt.failure else { return Ok(()) };
                ("withdrawn", Event::warning(failure.reason()))
            }
            Step::Confirm { originals, attempt } => {
                self.annotate(&api, pod, decided_on, [set(originals), (Attempt::KEY, None)]).await?;
                ("confirmed", Event::normal(Code::Resized.because(describe_changes(&attempt.from, &attempt.to))))
            }
            Step::Forget { originals } => {
                return self.annotate(&api, pod, decided_on, [set(originals), (Attempt::KEY, None)]).await;
            }
        };
        self.metrics.resizes.count([result]);
        self.tell(namespace, pod, news).await;
        Ok(())
    }

    /// Returns when to look again.
    pub async fn take_boost_step(
        &self,
        key: &ObjectKey,
        pod: &PodStep<BoostStep>,
    ) -> Result<Option<Timestamp>, WriteError> {
        let api = Api::<Pod>::namespaced(self.client.clone(), &key.namespace);
        let decided_on = Some(pod.resource_version.as_str());
        let (result, news) = match &pod.step {
            BoostStep::Wait(until) => return Ok(Some(*until)),
            BoostStep::Resize { boost, originals, attempt, to, news } => {
                let records = originals.iter().map(set).chain(attempt.as_deref().map(set));
                let records = records.chain([set(boost.as_ref())]);
                // Each write costs the kubelet a second. Where the record on the Pod already says where a first boost
                // ends, the resize can go first.
                let sent =
                    if boost.ending.is_some() && boost.again.is_none() && originals.is_none() && attempt.is_none() {
                        let sent = self.resize(&api, pod, decided_on, to).await;
                        self.annotate(&api, pod, decided_on.filter(|_| sent.is_err()), records).await?;
                        sent
                    } else {
                        self.annotate(&api, pod, decided_on, records).await?;
                        self.resize(&api, pod, None, to).await
                    };
                match (sent, boost.ending) {
                    (Ok(()), Some(_)) => ("lowered", None),
                    (Ok(()), None) => ("raised", news.clone().map(Event::normal)),
                    // An end is tried until it works. A second boost is only worth one try.
                    (Err(failure), Some(_)) => {
                        self.metrics.boosts.count(["failed"]);
                        if let Some(news) = news.as_ref().filter(|_| failure.is_refusal()) {
                            let news = news.code.because(format!("{}: {failure}", news.message));
                            self.tell(&key.namespace, pod, Event::warning(news)).await;
                        }
                        return Err(failure);
                    }
                    (Err(failure), None) => {
                        let news = Event::warning(refusal(failure)?.reason());
                        self.annotate(&api, pod, None, [set(&Boost { over: true, ..Boost::clone(boost) })]).await?;
                        ("failed", Some(news))
                    }
                }
            }
            BoostStep::Finish { boost, news } => {
                self.annotate(&api, pod, decided_on, [(Boost::KEY, boost.as_deref().map(Boost::encode))]).await?;
                ("ended", Some(Event::normal(news.clone())))
            }
        };
        self.metrics.boosts.count([result]);
        if let Some(news) = news {
            self.tell(&key.namespace, pod, news).await;
        }
        Ok(None)
    }

    async fn tell<S>(&self, namespace: &str, pod: &PodStep<S>, news: Event) {
        if let Some(workload) = &pod.workload {
            self.events
                .publish(namespace, workload, &Event { message: format!("Pod {}: {}", pod.name, news.message), ..news })
                .await;
        }
    }

    /// Sets or removes records. A resize cannot carry annotations.
    async fn annotate<S>(
        &self,
        api: &Api<Pod>,
        pod: &PodStep<S>,
        version: Option<&str>,
        records: impl IntoIterator<Item = (&str, Option<String>)>,
    ) -> Result<(), WriteError> {
        let mut metadata = preconditions(pod, version);
        metadata["annotations"] = json!(BTreeMap::from_iter(records));
        let patch = Patch::Merge(json!({"metadata": metadata}));
        self.write("annotate a Pod", api.patch_metadata(&pod.name, &patch_params(), &patch)).await.map(drop)
    }

    async fn resize<S>(
        &self,
        api: &Api<Pod>,
        pod: &PodStep<S>,
        version: Option<&str>,
        sizes: &Sizes,
    ) -> Result<(), WriteError> {
        let changed = pod.spec.containers.iter().filter_map(|container| {
            let resources = sizes.get(&container.name).filter(|&resources| *resources != container.resources)?;
            Some((container.role, &container.name, json!(resources)))
        });
        let patch = json!({"metadata": preconditions(pod, version), "spec": spec_patch(changed)});
        self.write("resize a Pod", api.patch_resize(&pod.name, &patch_params(), &Patch::Strategic(patch)))
            .await
            .map(drop)
    }
}

fn preconditions<S>(pod: &PodStep<S>, version: Option<&str>) -> Value {
    let mut metadata = json!({"uid": pod.uid});
    if let Some(version) = version {
        metadata["resourceVersion"] = version.into();
    }
    metadata
}

/// A Pod spec with just these containers' resources. Give them in spec order: the API server refuses to reorder containers.
pub(super) fn spec_patch<'a>(containers: impl Iterator<Item = (Role, &'a String, Value)>) -> Value {
    let mut lists: BTreeMap<&str, Vec<Value>> = BTreeMap::new();
    for (role, name, resources) in containers {
        let list = if role == Role::Regular { "containers" } else { "initContainers" };
        lists.entry(list).or_default().push(json!({"name": name, "resources": resources}));
    }
    json!(lists)
}

fn set<R: PodRecord>(record: &R) -> (&'static str, Option<String>) {
    (R::KEY, Some(record.encode()))
}

/// The API server's refusal of a resize, or the failure itself if it is none.
fn refusal(failure: WriteError) -> Result<pod_records::Failure, WriteError> {
    let WriteError::Call(error) = &failure else { return Err(failure) };
    let refusal = |code| pod_records::Failure::of_refusal(code, error.cause(), &error.causes, Timestamp::now());
    error.code.and_then(refusal).ok_or(failure)
}
