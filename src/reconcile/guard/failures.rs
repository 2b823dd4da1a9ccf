//! Finds the containers that fail in a way that snug's own decrease explains, however long ago that was made.

use jiff::Timestamp;

use crate::api::guard::ContainerFailure;
use crate::index::{IndexedWorkload, originals};
use crate::model::container_status::{ContainerStatus, ExitCause};
use crate::model::pod::{Container, Role};
use crate::model::resources::{Field, Resource, Resources};
use crate::model::running::{RunningPod, Termination};
use crate::model::start;
use crate::model::time::earliest;

/// A failure, and the lowered amount that explains it.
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
    /// The containers that cannot start though snug has lowered nothing of theirs, each with when it last tried.
    pub unaided: Vec<(&'a String, Timestamp)>,
    /// When a container that is still starting will have taken too long.
    pub recheck: Option<Timestamp>,
}

pub fn find<'a>(workload: &IndexedWorkload<'a>, now: Timestamp) -> Failures<'a> {
    let mut failures = Failures::default();
    let throttled = workload.throttled();
    for pod in workload.pods_past_and_present() {
        let is_throttled = |container: &Container| {
            let limit = container.resources.limits.cpu;
            throttled.iter().any(|one| one.pod_uid == pod.uid && one.name == container.name && Some(one.limit) == limit)
        };
        let shows_trouble = pod.termination.is_some()
            || pod.statuses.iter().any(|status| status.last_exit.is_some() || !status.ready)
            || pod.spec.containers.iter().any(is_throttled);
        if !shows_trouble {
            continue;
        }
        let originals = originals::before_snug(pod, workload.object).sizes();
        let sizes = if originals::boost_on(pod).is_some() { pod.spec.sizes() } else { originals::enforced(pod) };
        for container in pod.spec.long_running() {
            let Some((&original, &had)) = originals.get(&container.name).zip(sizes.get(&container.name)) else {
                continue;
            };
            failures.examine(&Examined { pod, container, original, had }, is_throttled(container), now);
        }
    }
    // Where a Pod at its template's size cannot start either, the cause is elsewhere.
    let Failures { explained, unaided, .. } = &mut failures;
    explained.retain(|one| {
        one.failure != ContainerFailure::CannotStart || unaided.iter().all(|(container, _)| *container != one.container)
    });
    failures
}

struct Examined<'a> {
    pod: &'a RunningPod,
    container: &'a Container,
    original: Resources,
    had: Resources,
}

impl<'a> Failures<'a> {
    fn examine(&mut self, examined: &Examined<'a>, is_throttled: bool, now: Timestamp) {
        let Examined { pod, container, had, .. } = *examined;
        let [memory_request, memory_limit] = [Resource::Memory.request(), Resource::Memory.limit()];
        if pod.termination == Some(Termination::MemoryEviction) {
            self.blame(examined, ContainerFailure::Evicted, &[memory_request], pod.last_transition.unwrap_or(now));
        }
        if is_throttled {
            self.blame(examined, ContainerFailure::Throttled, &[Resource::Cpu.limit()], now);
        }
        let Some(status) = pod.status(&container.name) else { return };
        let excused = originals::excused_exits(pod, &container.name);
        let exit = status.last_exit.filter(|_| status.exits() > excused);
        let is_oom_kill = exit.is_some_and(|exit| exit.cause == ExitCause::OomKill);
        // With no limit, only a node that is out of memory kills, and it picks by what each container requests.
        let killer = if had.limits.memory.is_none() && is_oom_kill { memory_request } else { memory_limit };
        if is_oom_kill || (exit.is_some() && examined.may_hide_an_oom_kill(status)) {
            self.blame(
                examined,
                ContainerFailure::OOMKilled,
                &[killer],
                exit.and_then(|exit| exit.finished).unwrap_or(now),
            );
        }
        match start::fails_at(pod, status, excused) {
            _ if is_oom_kill => {}
            Some(at) if at > now && status.last_exit.is_none_or(|exit| exit.finished != Some(at)) => {
                self.recheck = earliest(self.recheck, Some(at))
            }
            Some(at) => {
                // A heap that snug has set follows the memory request.
                let for_heap = container.launch.given.map(|_| memory_request);
                let fields: Vec<Field> = [Resource::Cpu.limit(), memory_limit].into_iter().chain(for_heap).collect();
                if !self.blame(examined, ContainerFailure::CannotStart, &fields, at) {
                    let began = status.last_exit.and_then(|exit| exit.started).or(status.running_since).or(pod.started);
                    self.unaided.push((&container.name, began.unwrap_or(at)));
                }
            }
            None => {}
        }
    }

    /// Blames those of `fields` that snug has lowered, and returns whether there were any.
    fn blame(&mut self, examined: &Examined<'a>, failure: ContainerFailure, fields: &[Field], at: Timestamp) -> bool {
        let Examined { pod, container, original, had } = *examined;
        let before = self.explained.len();
        let lowered = fields.iter().filter(|&&field| field.exceeds(original[field], had[field]));
        let container = &container.name;
        self.explained.extend(lowered.map(|&field| Explained { pod, container, failure, at, field, original, had }));
        self.explained.len() > before
    }
}

impl Examined<'_> {
    /// Whether the container got a SIGKILL that the end of its Pod does not account for.
    fn may_hide_an_oom_kill(&self, status: &ContainerStatus) -> bool {
        let Self { pod, container, .. } = self;
        let was_stopped =
            pod.terminating || pod.termination.is_some() || (pod.failed && container.role == Role::Sidecar);
        !was_stopped && status.last_exit.is_some_and(|exit| exit.cause == ExitCause::SIGKILL)
    }
}

impl Explained<'_> {
    pub fn describe(&self) -> String {
        let Self { pod, container, field, .. } = self;
        let cause = pod.status(container).and_then(|status| Some(status.last_exit?.cause));
        let what = match self.failure {
            ContainerFailure::OOMKilled if cause == Some(ExitCause::SIGKILL) => "was killed with exit code 137",
            ContainerFailure::OOMKilled => "was OOM-killed",
            ContainerFailure::Evicted => "was evicted for its node's memory",
            ContainerFailure::CannotStart => "could not start",
            ContainerFailure::Throttled => "was heavily throttled",
        };
        format!("Pod {} {what} under a {field} of {}", pod.name, field.show(self.had[*field]))
    }
}
