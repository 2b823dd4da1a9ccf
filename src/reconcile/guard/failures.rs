//! Finds the containers that fail in a way that snug's own decrease explains, however long ago that was made.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::api::guard::ContainerFailure;
use crate::index::{IndexedWorkload, originals};
use crate::model::ceiling::CeilingSource;
use crate::model::container_status::{ContainerStatus, Creation, Exit, ExitCause};
use crate::model::heap::mebibytes;
use crate::model::pod::{Container, Role};
use crate::model::quantity::Quantity;
use crate::model::resources::{ByResource, Field, Resource, Resources};
use crate::model::running::{RunningPod, Termination};
use crate::model::start;
use crate::model::time::earliest;

/// The limits from which a runtime is sure to create a container. runc itself takes up to 15 MiB of the Pod's memory.
const RUNTIME_NEEDS: ByResource<Quantity> = ByResource { cpu: Quantity::milli(20), memory: mebibytes(32) };
/// A CPU request under this share of its template's can explain a failed start.
const STARVING_PERCENT: u128 = 25;

/// A failure, and the lowered amount that explains it.
#[derive(Clone, Copy)]
pub struct Explained<'a> {
    pub pod: &'a RunningPod,
    pub container: &'a String,
    pub failure: ContainerFailure,
    pub at: Timestamp,
    pub field: Field,
    pub original: Resources,
    pub had: Resources,
}

#[derive(Default)]
pub struct Failures<'a> {
    pub explained: Vec<Explained<'a>>,
    /// Exits that are too common to blame on a decrease, unless a second Pod has one too.
    suspected: Vec<Explained<'a>>,
    pub at_baseline: Vec<FailedStart<'a>>,
    /// When a container that is still starting will have taken too long.
    pub recheck: Option<Timestamp>,
}

/// A container of the current revision that cannot start, though snug has lowered nothing of its.
pub struct FailedStart<'a> {
    pod: &'a RunningPod,
    pub container: &'a String,
    pub tried: Timestamp,
}

pub fn find<'a>(workload: &IndexedWorkload<'a>, now: Timestamp) -> Failures<'a> {
    let mut failures = Failures::default();
    let (throttled, near_limit) = (workload.throttled(), workload.near_limit());
    let outgoing: BTreeSet<&String> = [workload.pods(), workload.failed_pods()]
        .iter()
        .flatten()
        .filter_map(|own| own.outgoing.then_some(&own.pod.uid))
        .collect();
    let is_one_of_many = workload.pods().len() > 2;
    for pod in workload.pods_past_and_present() {
        let is_throttled = |container: &Container| {
            throttled.iter().any(|one| one.is(&pod.uid, &container.name, container.resources.limits.cpu))
        };
        let is_near_limit = |container: &Container| {
            near_limit.iter().any(|one| one.is(&pod.uid, &container.name, container.resources.limits.memory))
        };
        let shows_trouble = pod.termination.is_some()
            || pod.statuses.iter().any(|status| status.last_exit.is_some() || !status.ready)
            || pod.spec.containers.iter().any(|container| is_throttled(container) || is_near_limit(container));
        if !shows_trouble {
            continue;
        }
        let originals = originals::before_snug(pod, workload.object).all_sizes();
        let sizes = if originals::boost_on(pod).is_some() { pod.spec.sizes() } else { originals::enforced(pod) };
        for container in &pod.spec.containers {
            let Some(&original) = originals.get(&container.name) else { continue };
            let had = sizes.get(&container.name).copied().unwrap_or(container.resources);
            let examined = Examined { pod, container, original, had, is_one_of_many };
            if is_near_limit(container) {
                let limit = [Resource::Memory.limit()];
                failures.explained.extend(examined.lowered(ContainerFailure::NearLimit, &limit, now));
            }
            failures.examine(&examined, is_throttled(container), now);
        }
    }
    failures.confirm_suspicions();
    // Where a Pod of the same revision cannot start at its template's size either, the cause is elsewhere.
    let Failures { explained, at_baseline, .. } = &mut failures;
    at_baseline.retain(|start| !outgoing.contains(&start.pod.uid));
    explained.retain(|one| {
        let is_shared =
            |start: &FailedStart<'_>| start.container == one.container && (!start.pod.failed || start.tried >= one.at);
        one.failure != ContainerFailure::CannotStart
            || outgoing.contains(&one.pod.uid)
            || !at_baseline.iter().any(is_shared)
    });
    failures
}

struct Examined<'a> {
    pod: &'a RunningPod,
    container: &'a Container,
    original: Resources,
    had: Resources,
    is_one_of_many: bool,
}

enum Evidence {
    Enough,
    NeedsASecondPod,
}

impl<'a> Failures<'a> {
    fn examine(&mut self, examined: &Examined<'a>, is_throttled: bool, now: Timestamp) {
        let Examined { pod, container, had, .. } = *examined;
        let [memory_request, memory_limit] = [Resource::Memory.request(), Resource::Memory.limit()];
        if pod.termination == Some(Termination::MemoryEviction) {
            let at = pod.last_transition.unwrap_or(now);
            self.explained.extend(examined.lowered(ContainerFailure::Evicted, &[memory_request], at));
        }
        if is_throttled {
            self.explained.extend(examined.lowered(ContainerFailure::Throttled, &[Resource::Cpu.limit()], now));
        }
        let Some(status) = pod.status(&container.name) else { return };
        let excused = originals::excused_exits(pod, &container.name);
        let exit = if status.exits() > excused { status.last_exit } else { None };
        let is_oom_kill = exit.is_some_and(|exit| exit.cause == ExitCause::OomKill);
        if let Some(exit) = exit
            && let Some(evidence) = examined.ran_out_of_memory(&exit, status.exits() - excused)
        {
            // With no limit, only a node that is out of memory kills, and it picks by what each container requests.
            let killer = if had.limits.memory.is_none() && is_oom_kill { memory_request } else { memory_limit };
            let for_heap = if examined.has_full_heap(&exit) { examined.sets_the_heap() } else { None };
            let fields: Vec<Field> = [killer].into_iter().chain(for_heap).collect();
            self.add(examined.lowered(ContainerFailure::OOMKilled, &fields, exit.finished.unwrap_or(now)), evidence);
        }
        // An init container is not ready until it has ended, however long that takes.
        if is_oom_kill || container.role == Role::Init {
            return;
        }
        let (at, evidence) = match start::fails_at(pod, status, excused) {
            Some(_) if examined.waits_for_something_else(status) => return,
            Some(at) if at > now && status.last_exit.is_none_or(|exit| exit.finished != Some(at)) => {
                return self.recheck = earliest(self.recheck, Some(at));
            }
            Some(at) => (at, Evidence::Enough),
            // A Pod that is never restarted, such as a Job's, fails once, and the next Pod is its second try.
            None => match exit.filter(|exit| pod.failed && !examined.was_stopped() && start::is_early_error(exit)) {
                Some(exit) => (exit.finished.unwrap_or(now), Evidence::NeedsASecondPod),
                None => return,
            },
        };
        let requests = examined.sets_the_heap().into_iter().chain(examined.starves_a_start());
        let fields: Vec<Field> = [Resource::Cpu.limit(), memory_limit].into_iter().chain(requests).collect();
        let lowered = examined.lowered(ContainerFailure::CannotStart, &fields, at);
        if lowered.is_empty() {
            let began = status.last_exit.and_then(|exit| exit.started).or(status.running_since).or(pod.started);
            self.at_baseline.push(FailedStart { pod, container: &container.name, tried: began.unwrap_or(at) });
        }
        self.add(lowered, evidence);
    }

    fn add(&mut self, failures: Vec<Explained<'a>>, evidence: Evidence) {
        match evidence {
            Evidence::Enough => self.explained.extend(failures),
            Evidence::NeedsASecondPod => self.suspected.extend(failures),
        }
    }

    fn confirm_suspicions(&mut self) {
        let is_repeated = |one: &&Explained<'a>| {
            let is_alike = |other: &&Explained<'a>| (other.container, other.failure) == (one.container, one.failure);
            self.suspected.iter().filter(is_alike).any(|other| other.pod.uid != one.pod.uid)
        };
        self.explained.extend(self.suspected.iter().filter(is_repeated).copied());
    }
}

impl<'a> Examined<'a> {
    /// Blames the failure on each of `fields` that snug has lowered.
    fn lowered(&self, failure: ContainerFailure, fields: &[Field], at: Timestamp) -> Vec<Explained<'a>> {
        let Self { pod, container, original, had, .. } = *self;
        let lowered = fields.iter().filter(|&&field| field.exceeds(original[field], had[field]));
        let container = &container.name;
        lowered.map(|&field| Explained { pod, container, failure, at, field, original, had }).collect()
    }

    /// Weighs the last of the container's `exits` at its present size, as a sign of too little memory.
    fn ran_out_of_memory(&self, exit: &Exit, exits: u32) -> Option<Evidence> {
        let is_doubtful = match exit.cause {
            ExitCause::OomKill => return Some(Evidence::Enough),
            _ if self.was_stopped() => return None,
            // A failed probe also ends in a SIGKILL, if the container ignores SIGTERM.
            ExitCause::SIGKILL => self.container.probes.can_kill && self.is_one_of_many,
            ExitCause::SIGABRT => true,
            ExitCause::JVM_OUT_OF_MEMORY if self.container.launch.flags.is_some() => true,
            _ => return None,
        };
        Some(if is_doubtful && exits < 2 { Evidence::NeedsASecondPod } else { Evidence::Enough })
    }

    fn has_full_heap(&self, exit: &Exit) -> bool {
        exit.cause == ExitCause::JVM_OUT_OF_MEMORY
            || (exit.cause == ExitCause::SIGABRT && self.container.launch.is_tunable(CeilingSource::Nodejs))
    }

    /// Whether the end of its Pod accounts for the container's exit.
    fn was_stopped(&self) -> bool {
        let Self { pod, container, .. } = self;
        pod.terminating || pod.termination.is_some() || (pod.failed && container.role == Role::Sidecar)
    }

    /// Whether the container is not created yet under limits that any runtime can work in, and so must be waiting for
    /// a volume, a network or its image.
    fn waits_for_something_else(&self, status: &ContainerStatus) -> bool {
        let is_ample = |resource| self.had.limits[resource].is_none_or(|limit| limit >= RUNTIME_NEEDS[resource]);
        status.creation == Some(Creation::UnderWay)
            && status.last_exit.is_none()
            && Resource::ALL.into_iter().all(is_ample)
    }

    /// On a busy node a container gets CPU in proportion to its request, so a small part of its template's is too little
    /// to start with. A lowered limit is the likelier cause.
    fn starves_a_start(&self) -> Option<Field> {
        let Self { pod, original, had, .. } = self;
        let [request, limit] = [Resource::Cpu.request(), Resource::Cpu.limit()];
        let is_small = had.or_zero(request) < original.or_zero(request).scaled(STARVING_PERCENT, 100);
        (is_small && !pod.failed && !limit.exceeds(original[limit], had[limit])).then_some(request)
    }

    /// A heap that snug has set follows the memory request, and so does a ceiling where there is no limit.
    fn sets_the_heap(&self) -> Option<Field> {
        let request = Resource::Memory.request();
        let launch = &self.container.launch;
        let has_ceiling = launch.tunables.iter().any(|one| one.given.is_some() && one.basis(&self.original) == request);
        (launch.given.is_some() || has_ceiling).then_some(request)
    }
}

impl Explained<'_> {
    pub fn describe(&self) -> String {
        let Self { pod, container, field, .. } = self;
        let cause = pod.status(container).and_then(|status| Some(status.last_exit?.cause));
        let what = match self.failure {
            ContainerFailure::OOMKilled if let Some(ExitCause::Code(code)) = cause => {
                &format!("ended with exit code {code}")
            }
            ContainerFailure::OOMKilled => "was OOM-killed",
            ContainerFailure::Evicted => "was evicted for its node's memory",
            ContainerFailure::CannotStart => "could not start",
            ContainerFailure::Throttled => "was heavily throttled",
            ContainerFailure::NearLimit => "was about to run out of memory",
            ContainerFailure::Reverted => "kept failing",
        };
        format!("Pod {} {what} under a {field} of {}", pod.name, field.show(self.had[*field]))
    }
}
