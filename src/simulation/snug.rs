//! The webhook and the applier around the real decisions. Writes go in the order of `applier::writer`, under the same
//! preconditions.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::World;
use super::controllers::owned_by;
use super::server::{is_ready, resources};
use crate::api::TargetRef;
use crate::api::pod_records::{Attempt, Boost, Originals, PodRecord};
use crate::api::sizing::sizing_name;
use crate::fixtures::{deployment_id, quantity};
use crate::formats::kubernetes::pod::PodSpec;
use crate::formats::kubernetes::{Object, parse};
use crate::index::{CachedObject, Index, Kind, ObjectKey, Requeue};
use crate::model::resources::{Field, Sizes};
use crate::model::time::earliest;
use crate::model::updates::RESTARTED_AT;
use crate::reconcile::admission::{Arrival, Verdict, admit};
use crate::reconcile::boost::BoostStep;
use crate::reconcile::inputs::{FailedPrecheck, InputRequest, Inputs, Precheck, PrecheckFailure};
use crate::reconcile::limiter::Bucket;
use crate::reconcile::pods::{Action, Step, failure};
use crate::reconcile::status::{ExistingSizing, SizingWrite};
use crate::reconcile::writes::{DisruptionWrite, Plan, PodWrite};
use crate::reconcile::{reconcile, reconcile_boost};
use crate::settings::cluster::Rate;

const DISRUPTIONS: Rate = Rate { quota: 1, window_seconds: 20, burst: 2 };
const RESIZES: Rate = Rate { quota: 1, window_seconds: 2, burst: 3 };
const RETRY: SignedDuration = SignedDuration::from_secs(2);

pub struct Snug {
    index: Index,
    line: BTreeSet<Task>,
    timers: BTreeMap<Task, Timestamp>,
    buckets: [Bucket; 2],
    short: BTreeSet<String>,
    /// How far its clock is from the cluster's.
    pub skew: SignedDuration,
    /// The rest is kept for the checks, and outlasts a crash. These workloads have not recovered from a disruption.
    pub outages: BTreeSet<String>,
    /// When each disruption and each resize was made, since the clock last jumped.
    pub spent: [Vec<Timestamp>; 2],
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Task {
    Workload(String),
    Boost(String),
}

/// Why a write was not made.
enum Stop {
    Crash,
    Conflict,
    Refused(String),
}

type Written = Result<(), Stop>;

impl Snug {
    pub fn new(now: Timestamp) -> Self {
        let (index, buckets) = (Index::new("snug-system"), [(); 2].map(|()| Bucket::empty(now)));
        let (line, timers, skew, outages, spent) = Default::default();
        Self { short: BTreeSet::new(), index, line, timers, buckets, skew, outages, spent }
    }

    pub fn next_timer(&self) -> Option<Timestamp> {
        self.timers.values().min().copied()
    }

    fn learn(&mut self, kind: &str, name: &str, object: Option<&Value>) {
        let kind = Kind::all().find(|known| known.name() == kind).unwrap();
        let cached =
            object.map_or(CachedObject::gone(&kind), |object| CachedObject::read(&kind, &object.to_string()).unwrap());
        for requeue in self.index.record(&key(name), cached) {
            self.follow(&requeue);
        }
    }

    fn follow(&mut self, requeue: &Requeue) {
        if let Requeue::Headroom(_) = requeue {
            self.line.extend(self.short.iter().cloned().map(Task::Workload));
        }
        self.line.extend(self.index.affected(requeue).into_iter().map(|id| Task::Workload(id.workload.name)));
        self.line.extend(self.index.affected_boosts(requeue).into_iter().map(|pod| Task::Boost(pod.name)));
    }
}

fn key(name: &str) -> ObjectKey {
    ObjectKey { namespace: "shop".into(), name: name.into() }
}

fn set<R: PodRecord>(record: &R) -> (&'static str, Option<String>) {
    (R::KEY, Some(record.encode()))
}

impl World {
    fn clock(&self) -> Timestamp {
        self.now + self.snug.skew
    }

    pub fn restart(&mut self) {
        self.tell("snug starts");
        let fresh = Snug::new(self.clock());
        let Snug { skew, outages, spent, .. } = std::mem::replace(&mut self.snug, fresh);
        (self.snug.skew, self.snug.outages, self.snug.spent) = (skew, outages, spent);
        self.server.watches.clear();
        self.server.all().for_each(|(kind, name, object)| self.snug.learn(kind, name, Some(object)));
        self.snug.follow(&Requeue::Cluster);
    }

    /// Each watch delivers up to this many events, and any that are half a minute old.
    pub fn catch_up(&mut self, most: usize) {
        for (kind, events) in &mut self.server.watches {
            let overdue = events.iter().filter(|(at, ..)| self.now.duration_since(*at).as_secs() >= 30).count();
            let count = if self.has_faults { self.random.usize(0..=most) } else { most };
            for (_, name, object) in events.drain(..count.max(overdue).min(events.len())) {
                self.snug.learn(kind, &name, object.as_ref());
            }
        }
    }

    /// It fails open now and then.
    pub fn admit(&mut self, pod: &mut Value) {
        let (json, is_down) = (pod.to_string(), self.is_unlucky(5));
        let Object { metadata, spec, .. } = parse::<Object<'_, PodSpec<'_>>>(&json).unwrap();
        let arrival = Arrival { namespace: "shop", metadata: &metadata, pod: &spec.unwrap().to_pod() };
        if let Verdict::Change { sizes, records, .. } = admit(&self.snug.index, &arrival, None, self.clock())
            && !is_down
        {
            if let Some(size) = sizes.get("app") {
                pod["spec"]["containers"][0]["resources"] = json!(size);
            }
            json_patch::merge(pod, &json!({"metadata": {"annotations": BTreeMap::from_iter(records)}}));
            self.check_nothing_compounds(pod);
        }
    }

    /// Returns whether there was anything to look at.
    pub fn take_a_pass(&mut self) -> bool {
        let due = self.snug.timers.extract_if(.., |_, due| *due <= self.now).map(|(task, _)| task);
        self.snug.line.extend(due);
        let Some(task) = self.random.choice(&self.snug.line).cloned() else { return false };
        self.snug.line.remove(&task);
        self.snug.timers.remove(&task);
        let outcome = match &task {
            Task::Workload(name) => self.pass(name),
            Task::Boost(pod) => self.boost_pass(pod),
        };
        match outcome {
            Ok(recheck) => self.snug.timers.extend(recheck.map(|at| (task, at - self.snug.skew))),
            Err(Stop::Crash) => self.restart(),
            Err(_) => _ = self.snug.timers.insert(task, self.now + RETRY),
        }
        true
    }

    fn pass(&mut self, name: &str) -> Result<Option<Timestamp>, Stop> {
        let (id, now) = (deployment_id(name), self.clock());
        let resizes = self.snug.buckets[1].available("shop", RESIZES, now);
        let mut findings =
            Inputs { now, resize_tokens: resizes, usage: Some(Default::default()), prechecks: Vec::new() };
        let mut next = reconcile(&self.snug.index, &id, &findings);
        while let Err(InputRequest::Precheck(pod)) = next {
            assert!(findings.prechecks.len() < 3, "a pass keeps asking");
            let is_whole = self.server.pods_of(name).into_iter().all(is_ready);
            let outcome = match self.snug.buckets[0].available("shop", DISRUPTIONS, now) {
                0 => Err(FailedPrecheck {
                    cause: PrecheckFailure::RateLimited(DISRUPTIONS),
                    retry_at: self.snug.buckets[0].wait("shop", DISRUPTIONS, now),
                }),
                _ if pod.is_some() && !is_whole => {
                    Err(FailedPrecheck { cause: PrecheckFailure::DisruptionBudget, retry_at: now + RETRY })
                }
                _ => Ok(()),
            };
            findings.prechecks.push(Precheck { pod, outcome });
            next = reconcile(&self.snug.index, &id, &findings);
        }
        let next = next.unwrap();
        if next.waits_for_quota {
            self.snug.short.insert(name.into());
        } else {
            self.snug.short.remove(name);
        }
        let resizes = next.pods.iter().filter(|pod| matches!(pod.step, Step::Resize { .. })).count();
        self.snug.buckets[0].take("shop", next.disrupts.into(), DISRUPTIONS);
        self.snug.buckets[1].take("shop", resizes, RESIZES);
        let throttled = next.is_throttled.then(|| self.snug.buckets[1].wait("shop", RESIZES, now));
        self.carry_out(name, &next).map(|()| earliest(next.recheck, throttled))
    }

    fn carry_out(&mut self, name: &str, agenda: &Plan) -> Written {
        agenda.sizing.iter().try_for_each(|update| self.save_sizing(update))?;
        let mut outcome =
            agenda.disruption.iter().filter(|_| agenda.sizing.is_some()).try_for_each(|one| self.disrupt(name, one));
        for pod in &agenda.pods {
            if let Err(Stop::Crash) = outcome {
                break;
            }
            let taken = self.take_step(name, pod, agenda.disrupts && agenda.disruption.is_none());
            outcome = taken.and(outcome);
        }
        outcome?;
        agenda.recommendations.iter().try_for_each(|update| {
            self.reach("Recommendation", &update.name, "resourceVersion", &update.resource_version)?;
            self.merge("Recommendation", &update.name, json!({"status": {"conditions": update.conditions}}));
            Ok(())
        })
    }

    /// Comes before each write: snug may crash here, and the object may not be the one that was decided on.
    fn reach(&mut self, kind: &'static str, name: &str, field: &str, expected: &str) -> Written {
        match self.server.get(kind, name).and_then(|object| object["metadata"][field].as_str()).unwrap_or_default()
            == expected
        {
            _ if self.is_unlucky(4) => Err(Stop::Crash),
            true if !self.is_unlucky(3) => Ok(()),
            _ => Err(Stop::Conflict),
        }
    }

    fn save_sizing(
        &mut self,
        SizingWrite { workload, existing: stored, status, events: news, .. }: &SizingWrite,
    ) -> Written {
        let name = sizing_name(&workload.reference);
        let version = match stored {
            ExistingSizing::Own(version) | ExistingSizing::Stale(version) => version.clone(),
            ExistingSizing::None => {
                self.reach("Sizing", &name, "resourceVersion", "")?;
                let owner = owned_by(
                    "Deployment",
                    &json!({"metadata": {"name": workload.reference.name, "uid": workload.uid}}),
                );
                let spec = json!({"targetRef": TargetRef::from(&workload.reference)});
                self.put("Sizing", &name, Some(json!({"metadata": {"ownerReferences": owner}, "spec": spec})))
            }
        };
        self.reach("Sizing", &name, "resourceVersion", &version)?;
        self.edit("Sizing", &name, |sizing| sizing["status"] = json!(status));
        let ready = status.condition("Ready").map(|ready| format!("{}: {}", ready.reason, ready.message));
        self.tell(format!("{name} is saved: {}", ready.unwrap_or_default()));
        news.iter().for_each(|news| self.tell(format!("  {}: {}", news.reason, news.message)));
        Ok(())
    }

    fn disrupt(&mut self, name: &str, DisruptionWrite { resource_version, action, .. }: &DisruptionWrite) -> Written {
        match action {
            Action::Evict(pod) => {
                self.reach("Pod", &pod.name, "uid", &pod.uid)?;
                self.note_outage(name, &pod.name);
                self.put("Pod", &pod.name, None);
            }
            Action::Roll { restarted_at } => {
                self.reach("Deployment", name, "resourceVersion", resource_version)?;
                self.merge(
                    "Deployment",
                    name,
                    json!({"spec": {"template": {"metadata": {"annotations": {RESTARTED_AT: restarted_at}}}}}),
                );
            }
            Action::Patch(patch) => {
                self.reach("Deployment", name, "resourceVersion", resource_version)?;
                self.edit("Deployment", name, |deployment| {
                    let template = &mut deployment["spec"]["template"];
                    let mut size = resources(template);
                    for (container, field) in patch.containers.iter().flat_map(|container| Field::ALL.map(|field| (container, field))) {
                        size[field] = container.set[field].or(size[field]).filter(|_| !container.remove.contains(&field));
                    }
                    template["spec"]["containers"][0]["resources"] = json!(size);
                    json_patch::merge(template, &json!({"metadata": {"annotations": {Originals::KEY: patch.record.as_ref().map(Originals::encode)}}}));
                });
                self.check_nothing_compounds(&self.server.get("Deployment", name).unwrap()["spec"]["template"]);
            }
        }
        self.tell(format!("{name} is disrupted: {action:?}"));
        if !self.server.pods_of(name).is_empty() || matches!(action, Action::Evict(_)) {
            self.note_spending(0, DISRUPTIONS);
        }
        Ok(())
    }

    fn take_step(&mut self, workload: &str, pod: &PodWrite, is_restart: bool) -> Written {
        match &pod.step {
            Step::Resize { originals, attempt } => {
                self.annotate(pod, true, [set(originals), set(attempt)])?;
                match self.resize(pod, false, &attempt.to) {
                    Err(Stop::Refused(why)) => {
                        let failure = failure::from_refusal(403, &why, &[], self.clock());
                        self.annotate(pod, false, [set(&Attempt { failure, ..attempt.clone() })])
                    }
                    sent => sent.map(|()| match is_restart {
                        true => (self.note_outage(workload, &pod.name), self.note_spending(0, DISRUPTIONS)).1,
                        false => self.note_spending(1, RESIZES),
                    }),
                }
            }
            Step::Withdraw { attempt, back } => {
                self.annotate(pod, true, [set(attempt)])?;
                back.iter().try_for_each(|back| self.resize(pod, false, back))
            }
            Step::Confirm { originals, .. } | Step::Forget { originals } => {
                self.annotate(pod, true, [set(originals), (Attempt::KEY, None)])
            }
        }
    }

    fn boost_pass(&mut self, name: &str) -> Result<Option<Timestamp>, Stop> {
        let Some(pod) = reconcile_boost(&self.snug.index, &key(name), self.clock()) else { return Ok(None) };
        let done = match &pod.step {
            BoostStep::Wait(until) => return Ok(Some(*until)),
            BoostStep::Finish { boost, .. } => {
                self.annotate(&pod, true, [(Boost::KEY, boost.as_deref().map(Boost::encode))])
            }
            BoostStep::Lower(end) if end.is_on_record() => match self.resize(&pod, true, &end.to) {
                Err(Stop::Crash) => Err(Stop::Crash),
                sent => self.annotate(&pod, sent.is_err(), [set(&end.boost)]).and(sent),
            },
            BoostStep::Lower(end) => {
                self.annotate(
                    &pod,
                    true,
                    end.originals.iter().map(set).chain(end.attempt.as_ref().map(set)).chain([set(&end.boost)]),
                )?;
                self.resize(&pod, false, &end.to)
            }
            BoostStep::Raise { boost, .. } => {
                self.annotate(&pod, true, [set(boost.as_ref())])?;
                match self.resize(&pod, false, &boost.boosted) {
                    Err(Stop::Refused(_)) => {
                        self.annotate(&pod, false, [set(&Boost { over: true, ..Boost::clone(boost) })])
                    }
                    sent => sent,
                }
            }
        };
        done.map(|()| None)
    }

    fn reach_pod<S>(&mut self, pod: &PodWrite<S>, by_version: bool) -> Written {
        let (field, expected) = if by_version { ("resourceVersion", &pod.resource_version) } else { ("uid", &pod.uid) };
        self.reach("Pod", &pod.name, field, expected)
    }

    fn annotate<S>(
        &mut self,
        pod: &PodWrite<S>,
        by_version: bool,
        records: impl IntoIterator<Item = (&'static str, Option<String>)>,
    ) -> Written {
        self.reach_pod(pod, by_version)?;
        let patch = json!({"metadata": {"annotations": BTreeMap::from_iter(records)}});
        self.tell(format!(
            "{} is annotated: {}",
            pod.name,
            patch["metadata"]["annotations"].to_string().replace(['\\', '"'], "")
        ));
        self.merge("Pod", &pod.name, patch);
        self.check_nothing_compounds(self.server.get("Pod", &pod.name).unwrap());
        Ok(())
    }

    fn resize<S>(&mut self, pod: &PodWrite<S>, by_version: bool, sizes: &Sizes) -> Written {
        self.reach_pod(pod, by_version)?;
        let (from, to) = (resources(self.server.get("Pod", &pod.name).unwrap()), sizes["app"]);
        self.tell(format!("{} is asked to go from {from} to {to}", pod.name));
        assert_eq!(self.server.why_not_resizable(&from, &to), None, "a resize is invalid");
        if !self.server.can_afford(to.requests.cpu.unwrap_or_default() - from.requests.cpu.unwrap_or_default()) {
            return Err(Stop::Refused("exceeded quota".into()));
        } else if self.is_unlucky(8) {
            return Err(Stop::Refused("a policy denied it".into()));
        }
        self.edit("Pod", &pod.name, |pod| pod["spec"]["containers"][0]["resources"] = json!(to));
        self.check_nothing_compounds(self.server.get("Pod", &pod.name).unwrap());
        Ok(())
    }

    /// Originals are only ever what an owner wrote, and CPU at most the largest Recommendation, boosted once.
    fn check_nothing_compounds(&self, pod: &Value) {
        assert!(resources(pod).requests.cpu <= Some(quantity("1680m")), "{} has compounded", resources(pod));
        if let Some(record) = pod["metadata"]["annotations"][Originals::KEY].as_str() {
            let original = Originals::decode(record).unwrap().containers["app"];
            let is_written = |field| self.written.iter().any(|(_, size)| size[field] == original[field]);
            assert!(Field::ALL.into_iter().all(is_written), "no owner wrote {original}");
        }
    }

    fn note_outage(&mut self, workload: &str, pod: &str) {
        let is_up = self.server.get("Pod", pod).is_some_and(is_ready);
        assert!(
            !is_up || self.snug.outages.insert(workload.into()),
            "{workload} is disrupted again before it has recovered"
        );
    }

    fn note_spending(&mut self, index: usize, Rate { quota, window_seconds, burst }: Rate) {
        self.snug.spent[index].push(self.now);
        for (count, since) in self.snug.spent[index].iter().rev().enumerate() {
            let earned = self.now.duration_since(*since).as_secs() as u32 * quota / window_seconds;
            assert!((count as u32) < burst + earned, "a limiter is exceeded");
        }
    }
}
