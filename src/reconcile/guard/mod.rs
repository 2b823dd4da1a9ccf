//! The guard stage: stands between an approved target and the one in force, so that no workload is left worse off than
//! at its template's size.
//!
//! ```text
//! approved ─► decreases ─► holds ─► soak (one canary) ─► in force ─► watch ─► from then on
//!                            ▲        │ harm                          │ harm      │ failure
//!                            ├────────┴──────── back-off ◄────────────┘           │
//!                            └──────────────── floor ◄── give way ◄───────────────┘
//! ```
//!
//! The target in force is always the approved one, less the decreases that have not got through, and with the `room`
//! that new Pods have for its increases.

mod analysis;
mod decreases;
mod failures;
mod give_way;
mod harm;
mod holds;
mod no_room;
mod room;
mod soak;
mod watch;

use jiff::Timestamp;

use self::analysis::Analysis;
use self::holds::DecreaseHold;
use self::soak::SoakResult;
use crate::api::guard::{Decrease, Guard};
use crate::api::target::Target;
use crate::index::{IndexedWorkload, permission};
use crate::model::constraints::Constraints;
use crate::model::event::Event;
use crate::model::reason::{Code, Reason};
use crate::model::resources::Resource;
use crate::model::running::{PodVersion, RunningPod};
use crate::settings::Resolved;
use crate::sizing::quota;

#[derive(Default)]
pub struct Guarded {
    /// The target in force, which every Pod but the canary is given.
    pub target: Option<Target>,
    pub canary: Option<Canary>,
    /// The guard's state, for the Sizing.
    pub record: Guard,
    /// Set if a decrease is withheld until the usage of an owner's new release has been seen.
    pub awaiting_release_usage: Option<Reason>,
    /// A note for each decrease that is withheld or watched.
    pub reasons: Vec<Reason>,
    /// The canary whose soak has just passed. That stands only if the Pod still is as the index has it.
    pub passed_canary: Option<PodVersion>,
    pub events: Vec<Event>,
    /// How the target in force has changed, for the Sizing's history. Each warning is a revert.
    pub changes: Vec<Event>,
    pub recheck: Option<Timestamp>,
}

/// The one Pod that is brought to the decreases on trial before the others.
pub struct Canary {
    /// Unset while no Pod is fit to be the canary.
    uid: Option<String>,
    pub target: Target,
    /// How the soak is going, in words.
    pub progress: String,
}

impl Canary {
    pub fn is(&self, pod: &RunningPod) -> bool {
        self.uid.as_ref() == Some(&pod.uid)
    }
}

pub fn evaluate(
    workload: &IndexedWorkload<'_>,
    resolved: &Resolved<'_>,
    approved: Option<&Target>,
    is_applied: bool,
    now: Timestamp,
) -> Guarded {
    let mut analysis = Analysis::new(workload, resolved, is_applied, now);
    holds::age_back_offs(&mut analysis);
    holds::follow_raises(&mut analysis);
    let last = give_way::last_safe(&mut analysis);
    let is_suspended = permission::suspension(workload, &resolved.settings).is_some();
    let constraints = workload.constraints();
    let mut decided = match (approved, &constraints) {
        (Some(approved), Ok(constraints)) if !is_suspended => let_through(&mut analysis, approved, last, constraints),
        (Some(_), Err(_)) if !is_suspended => Guarded { target: last, ..Guarded::default() },
        _ => {
            let keeps_its_target = approved.is_some() && workload.switched_off().is_some();
            analysis.record = if keeps_its_target { analysis.record.switched_off() } else { analysis.record.lasting() };
            Guarded { target: approved.and(last), ..Guarded::default() }
        }
    };
    no_room::update(&mut analysis);
    if let (Some(target), Ok(constraints)) = (&mut decided.target, &constraints) {
        if Some(&*target) != approved || permission::freeze(workload, resolved).is_some() {
            let previous = workload.last_target().and_then(|last| last.budget.as_ref());
            target.budget = quota::allot(workload, &workload.representative_pod(), target, previous);
        }
        target.room = room::for_new_pods(&analysis, target, constraints);
    }
    let Analysis { mut record, passed_canary, reasons, events, changes, recheck, .. } = analysis;
    record.approved = approved.filter(|&approved| Some(approved) != decided.target.as_ref()).cloned().map(Box::new);
    Guarded { record, passed_canary, reasons, events, changes, recheck, ..decided }
}

/// Decides which of the approved target's decreases are in force, which are on trial, and which are withheld.
fn let_through(
    analysis: &mut Analysis<'_>,
    approved: &Target,
    last: Option<Target>,
    constraints: &Constraints<'_>,
) -> Guarded {
    let workload = analysis.workload;
    let good = watch::last_good(analysis, Target { floors: approved.floors.clone(), ..last.unwrap_or_default() });
    let pod = workload.representative_pod();
    let [from, to] = [&good, approved].map(|target| decreases::sizes_under(target, &pod, constraints));

    let mut guarded = Guarded::default();
    let mut withheld = Vec::new();
    let mut free = Vec::new();
    for decrease in decreases::between(&good, &from, &to, analysis.now) {
        let Some(hold) = holds::find(analysis, &decrease, approved) else {
            free.push(decrease);
            continue;
        };
        let note = withheld_note(std::slice::from_ref(&decrease), &hold.reason());
        if let DecreaseHold::AwaitingReleaseUsage(_) = hold {
            guarded.awaiting_release_usage.get_or_insert(note.clone());
        }
        analysis.reasons.push(note);
        withheld.push(decrease);
    }

    let trial = decreases::without(approved, withheld.iter());
    let not_passed = match soak::run(analysis, &free, &trial, constraints) {
        SoakResult::Passed => None,
        SoakResult::Closed(why) => Some(why),
        SoakResult::TooLarge(cause) => {
            let of_memory: Vec<Decrease> =
                free.iter().filter(|one| one.resource == Resource::Memory).cloned().collect();
            watch::revert(analysis, &of_memory, &cause);
            Some(DecreaseHold::BackingOff(cause).reason())
        }
        SoakResult::UnderWay { canary, progress } => {
            let why = Code::Soaking.because(progress);
            guarded.canary = Some(Canary { uid: canary, target: trial, progress: withheld_note(&free, &why).message });
            Some(why)
        }
    };
    match not_passed {
        None => free.into_iter().for_each(|decrease| watch::begin(analysis, decrease)),
        Some(_) if free.is_empty() => {}
        Some(why) => {
            analysis.reasons.push(withheld_note(&free, &why));
            withheld.extend(free);
        }
    }

    let target = give_way::above_floors(analysis, decreases::without(approved, withheld.iter()), constraints);
    watch::update(analysis, &decreases::sizes_under(&target, &pod, constraints));
    Guarded { target: Some(target), ..guarded }
}

fn withheld_note(decreases: &[Decrease], why: &Reason) -> Reason {
    let state = if why.code == Code::Soaking { "goes to one Pod first" } else { "is held back" };
    why.code.because(format!("{} {state}: {}", decreases::describe(decreases), why.message))
}

#[cfg(test)]
mod tests;
