//! A Sizing's stored status, read as states.
//!
//! A status holds its state only as reason codes. They are sorted into states here, so the commands, the console and the
//! MCP server agree on what each one means. Elsewhere a tool only asks whether a condition has one given code.

use crate::api::sizing::{Note, READY, RECOMMENDATION_READY, RECOMMENDER_READY, SizingStatus, TARGET_APPROVED};
use crate::model::reason::Code;
use crate::reconcile::status::read_back;

/// A field is `None` where its condition is missing, or has a reason that this release does not know.
pub struct SizingState {
    pub approval: Option<ApprovalState>,
    pub readiness: Option<Readiness>,
    pub exclusion: Option<Exclusion>,
    /// Whether a valid Recommendation names the workload.
    pub has_recommendation: bool,
    /// Whether the recommender has failed. A lack of data or an invalid setting is no failure of its own.
    pub has_recommender_failed: bool,
    /// Whether snug approved the last `applyRequest` that it answered.
    pub was_request_approved: bool,
}

/// What the condition `TargetApproved` says.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ApprovalState {
    Approved,
    InvalidSetting,
    Paused,
    /// The workload is paused, and is being returned to its baseline.
    Restoring,
    /// snug leaves the workload alone, whatever its annotations say.
    Excluded,
    WindowClosed,
    /// Some other gate holds the Recommendation back, or there is none.
    Held,
}

/// What keeps snug from a workload that nobody has paused.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exclusion {
    NotOptedIn,
    SwitchedOff,
}

/// What the condition `Ready` says.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Readiness {
    /// Every Pod is at the target, or keeps its size by design until it is replaced.
    Settled,
    Restored,
    /// The Pods get to the target with no one's help, or soon may.
    UnderWay,
    NoRecommendation,
    /// Some Pod does not get to the target unaided.
    Stuck,
}

/// What a note in `status.reasons`, or the reason of a condition, is about.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NoteKind {
    /// A canary has a decrease that the other Pods do not have yet.
    Soaking,
    /// The guard is watching a decrease that every Pod has.
    Watching,
    /// The guard withholds a decrease, or cannot judge one.
    GuardHold,
    AwaitingSchedule,
    /// A gate keeps a Recommendation from being applied unasked.
    Gate,
    Other,
}

impl SizingState {
    pub fn from_status(status: &SizingStatus) -> Self {
        let code = |kind: &str| parse(&status.condition(kind)?.reason);
        let is_recommender_unready = status.condition(RECOMMENDER_READY).is_some_and(|ready| ready.status == "False");
        let is_expected = matches!(code(RECOMMENDER_READY), Some(Code::NotEnoughData | Code::InvalidSetting));
        let answer = status.answer.as_ref().and_then(|answer| parse(&answer.note.reason));
        Self {
            approval: code(TARGET_APPROVED).map(ApprovalState::from_code),
            readiness: code(READY).map(Readiness::from_code),
            exclusion: match code(TARGET_APPROVED) {
                Some(Code::NamespaceNotEnabled) => Some(Exclusion::NotOptedIn),
                Some(Code::SwitchedOff) => Some(Exclusion::SwitchedOff),
                _ => None,
            },
            has_recommendation: code(RECOMMENDATION_READY) == Some(Code::Selected),
            has_recommender_failed: is_recommender_unready && !is_expected,
            was_request_approved: answer == Some(Code::Approved),
        }
    }

    pub fn is_paused(&self) -> bool {
        matches!(self.approval, Some(ApprovalState::Paused | ApprovalState::Restoring))
    }
}

impl ApprovalState {
    fn from_code(code: Code) -> Self {
        match code {
            Code::Approved => Self::Approved,
            Code::InvalidSetting => Self::InvalidSetting,
            Code::Paused => Self::Paused,
            Code::Restoring => Self::Restoring,
            Code::NamespaceNotEnabled | Code::SwitchedOff | Code::ManagedByVPA => Self::Excluded,
            Code::WindowClosed => Self::WindowClosed,
            _ => Self::Held,
        }
    }
}

impl Readiness {
    fn from_code(code: Code) -> Self {
        match code {
            Code::AtTarget | Code::Deferred | Code::JobNotDisrupted => Self::Settled,
            Code::Restored => Self::Restored,
            Code::NoRecommendation => Self::NoRecommendation,
            Code::DisruptionBudget | Code::WebhookUnreachable | Code::ReplacementWouldNotFit => Self::UnderWay,
            _ if read_back::is_progress(code) => Self::UnderWay,
            _ => Self::Stuck,
        }
    }
}

impl NoteKind {
    pub fn from_note(note: &Note) -> Self {
        match parse(&note.reason) {
            Some(Code::Soaking) => Self::Soaking,
            Some(Code::Watching) => Self::Watching,
            Some(
                Code::BackingOff
                | Code::IncreaseBackedOut
                | Code::IncreasesOnly
                | Code::AwaitingReleaseUsage
                | Code::GuardConditionUnknown,
            ) => Self::GuardHold,
            Some(Code::AwaitingSchedule) => Self::AwaitingSchedule,
            Some(Code::AutoDeployOff | Code::LearningPeriod | Code::BelowThreshold) => Self::Gate,
            _ => Self::Other,
        }
    }

    pub fn is_about_the_guard(self) -> bool {
        matches!(self, Self::Soaking | Self::Watching | Self::GuardHold)
    }

    /// Whether the note is too common to point out: a size that follows the load nearly always has one of these.
    pub fn is_routine(self) -> bool {
        matches!(self, Self::Watching | Self::AwaitingSchedule)
    }
}

/// Gives a condition's reason and message in the shape of a note.
pub fn condition_note(status: &SizingStatus, kind: &str) -> Option<Note> {
    let condition = status.condition(kind)?;
    Some(Note { reason: condition.reason.clone(), message: condition.message.clone() })
}

fn parse(reason: &str) -> Option<Code> {
    reason.parse().ok()
}
