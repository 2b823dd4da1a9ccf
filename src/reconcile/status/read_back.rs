//! Reads states back from the reason codes in a stored status, for the commands, the console and the metrics.

use crate::api::sizing::RecommenderStatus;
use crate::model::reason::{Code, Reason};

/// Whether a `Ready` condition with this reason is on its way to true, with nothing in its path that needs a person.
pub fn is_progress(code: Code) -> bool {
    use Code::*;
    matches!(
        code,
        Resizing
            | Replacing
            | RateLimited
            | WaitingForReady
            | OutgoingRevision
            | ContainerNotRunning
            | AwaitingBoostEnd
            | HPATargetPending
            | CrashLooping
            | Soaking
    )
}

/// The reasons of a `Ready` condition whose state calls for a warning.
pub const OBSTACLES: [Code; 20] = [
    Code::RestartRequired,
    Code::ResizeUnsupported,
    Code::PodNotResizable,
    Code::QoSChangeForbidden,
    Code::MemoryLimitsAddForbidden,
    Code::ResourceLimitsRemoveForbidden,
    Code::ResourceRequestsRemoveForbidden,
    Code::ResourceMemoryLimitCannotBeDecreased,
    Code::MemoryInUse,
    Code::JVMHeapDrift,
    Code::RuntimeCeiling,
    Code::Overwritten,
    Code::ResizedByHand,
    Code::WebhookUnreachable,
    Code::DisruptionBudget,
    Code::DisruptionRefused,
    Code::DoNotDisrupt,
    Code::RolloutBlocked,
    Code::WouldCauseDowntime,
    Code::ReplacementWouldNotFit,
];

/// Turns what the recommender last reported into a condition.
pub(super) fn recommender_readiness(status: &RecommenderStatus) -> Option<Result<Reason, Reason>> {
    let reason = status.note.reason.parse::<Code>().ok()?.because(&status.note.message);
    let is_ready = matches!(reason.code, Code::Computed | Code::Preliminary | Code::ReportOnly);
    Some(if is_ready { Ok(reason) } else { Err(reason) })
}
