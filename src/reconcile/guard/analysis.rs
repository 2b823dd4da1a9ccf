//! The state of one evaluation of the guard, which each of its steps carries forward.

use jiff::{SignedDuration, Timestamp};

use super::harm::ObservedPods;
use crate::api::guard::Guard;
use crate::index::IndexedWorkload;
use crate::model::event::Event;
use crate::model::reason::Reason;
use crate::model::running::PodVersion;
use crate::model::time::{earliest, later_by};
use crate::settings::Resolved;

/// How old an answer from Prometheus may be. It is asked every 15 seconds.
const SIGNALS_TIMEOUT: SignedDuration = SignedDuration::from_mins(2);

pub struct Analysis<'a> {
    pub workload: &'a IndexedWorkload<'a>,
    pub resolved: &'a Resolved<'a>,
    pub observed: ObservedPods<'a>,
    /// Whether the approved target answers a request from `snug apply`. One that is refused changes nothing.
    pub is_applied: bool,
    pub now: Timestamp,

    pub record: Guard,
    pub passed_canary: Option<PodVersion>,
    pub reasons: Vec<Reason>,
    pub events: Vec<Event>,
    pub changes: Vec<Event>,
    pub recheck: Option<Timestamp>,
}

impl<'a> Analysis<'a> {
    pub fn new(
        workload: &'a IndexedWorkload<'a>,
        resolved: &'a Resolved<'a>,
        is_applied: bool,
        now: Timestamp,
    ) -> Self {
        let record = workload.guard().cloned().unwrap_or_default();
        let alarms = workload.guard_signals().and_then(Result::ok);
        Self {
            workload,
            resolved,
            observed: ObservedPods::new(workload, &resolved.settings, &record, alarms, now),
            is_applied,
            now,
            record,
            passed_canary: None,
            reasons: Vec::new(),
            events: Vec::new(),
            changes: Vec::new(),
            recheck: None,
        }
    }

    /// Says why no decrease may begin or pass now, unless `snug apply` asks for it.
    pub fn closed(&self) -> Option<Reason> {
        match self.resolved.errors.first() {
            Some(error) => Some(error.clone()),
            None if self.is_requested() => None,
            None => self.resolved.manual().or_else(|| self.resolved.increases_only.clone()),
        }
    }

    /// Whether `snug apply` has asked for the decreases, now or when their soak began.
    pub fn is_requested(&self) -> bool {
        self.is_applied || self.record.soak.as_ref().is_some_and(|soak| soak.asked)
    }

    /// Whether Pods may still be on their way back from a decrease that did harm.
    pub fn is_recovering(&self) -> bool {
        self.record.reverting && self.now < self.observed.recovered_at
    }

    /// Notes that Pods are on their way back from now.
    pub fn begin_recovery(&mut self) {
        self.record.reverting = true;
        self.observed.note_reverts(&self.record);
    }

    /// Says why the policy's guard condition is unknown, if it has one and it is.
    pub fn unknown_condition(&self) -> Option<String> {
        self.resolved.policy?.condition.as_ref()?;
        match self.workload.guard_signals() {
            Some(Ok(_)) => {
                let read_at =
                    self.workload.guard_signals_read_at().filter(|&at| later_by(at, SIGNALS_TIMEOUT) < self.now);
                read_at.map(|at| format!("the policy's guard condition has not been read since {at:.0}"))
            }
            Some(Err(problem)) => Some(format!("the policy's guard condition is unknown, because {problem}")),
            None => Some("the policy's guard condition has not been read yet".into()),
        }
    }

    /// Records a change of the target in force, as an Event and in the Sizing's history.
    pub fn record_change(&mut self, event: Event) {
        self.changes.push(event.clone());
        self.events.push(event);
    }

    pub fn recheck_at(&mut self, time: Timestamp) {
        if time > self.now {
            self.recheck = earliest(self.recheck, Some(time));
        }
    }
}
