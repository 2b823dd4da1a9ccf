//! The Events that go with a new status. An Event is a note or a condition's reason that the stored status lacked, so a
//! restart repeats none. The tables here say which reasons are worth one.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use super::results::StageResults;
use super::{changes, pods};
use crate::api::sizing::{
    BOOST_READY, BREAKER_OPEN, Note, READY, RECOMMENDATION_READY, RECOMMENDER_READY, SETTINGS_VALID, SizingStatus,
    TARGET_APPROVED,
};
use crate::model::event::Event;
use crate::model::reason::Code;

pub fn list(results: &StageResults<'_>, status: &SizingStatus) -> Vec<Event> {
    let StageResults { desired, previous, .. } = results;
    let mut events = desired.incidents.events.clone();
    events.extend(changes::of_target(results).map(Event::normal));
    events.extend(desired.guarded.events.iter().cloned());
    events.extend(status.reasons.iter().filter_map(|note| for_note(note, previous)));
    let ready_is_about_pods = results.pods_have_a_goal()
        && results.resolved.errors.is_empty()
        && (results.health.failure.is_none() || results.pods.plan().is_some_and(pods::replaces_a_failing_pod));
    let ready_warns = ready_is_about_pods && results.pods.plan().is_some_and(pods::readiness_warns);
    events.extend(status.conditions.iter().filter_map(|condition| for_condition(condition, previous, ready_warns)));
    events
}

fn for_note(note: &Note, previous: &SizingStatus) -> Option<Event> {
    use Code::*;
    if previous.reasons.iter().any(|before| before.reason == note.reason) {
        return None;
    }
    let warning = match note.reason.parse() {
        // The stages that make these notes have published Events of their own.
        Ok(BumpedUp | BumpUpAtCeiling | Soaking | Watching | BackingOff | IncreaseBackedOut) => return None,
        Ok(
            UnknownSetting | UnsupportedSetting | TooManyValues | Unreadable | BumpUpLimited | GuardConditionUnknown,
        ) => true,
        _ => false,
    };
    Some(Event { warning, reason: note.reason.clone(), message: note.message.clone() })
}

fn for_condition(condition: &Condition, previous: &SizingStatus, ready_warns: bool) -> Option<Event> {
    use Code::*;
    let reason = condition.reason.parse::<Code>().ok()?.because(&condition.message);
    let before = previous.condition(&condition.type_);
    let has_new_reason = before.is_none_or(|before| before.reason != condition.reason);
    let (event, is_new) = match (condition.type_.as_str(), reason.code) {
        // Each new mistake gets a warning, though the reason stays the same.
        (SETTINGS_VALID | RECOMMENDATION_READY, InvalidSetting | InvalidRecommendation) => {
            (Event::warning(reason), before.is_none_or(|before| before.message != condition.message))
        }
        (TARGET_APPROVED, ManagedByVPA | LearningPeriod | BelowThreshold | Expired) | (READY, Restored) => {
            (Event::normal(reason), has_new_reason)
        }
        (BOOST_READY, Boosted | WindowClosed | Paused | Restoring | SwitchedOff | ManagedByVPA | InvalidSetting) => {
            return None;
        }
        (
            RECOMMENDER_READY,
            SourceFailed | StaleUsage | PolicyNotFound | InvalidPolicy | NameTaken | JVMHeapUnknown | JVMHeapConflict,
        )
        | (BREAKER_OPEN | BOOST_READY, _)
        | (_, HPATargetReverted | InvalidKnativeAnnotation) => (Event::warning(reason), has_new_reason),
        (READY, _) if ready_warns => (Event::warning(reason), has_new_reason),
        _ => return None,
    };
    is_new.then_some(event)
}
