//! Where a running Pod stands on its way to the target. `status::reasons` puts each state into words.

use jiff::Timestamp;

use crate::model::reason::Reason;
use crate::model::workload::WorkloadKind;
use crate::reconcile::inputs::PrecheckFailure;
use crate::sizing::obstacle::{Obstacle, ObstacleKind};

#[derive(Clone, Debug, PartialEq, strum::EnumCount)]
pub enum PodState {
    AtTarget,
    WithinThreshold,
    /// The Pod is a group's run, and has at least what the target gives.
    RunKeepsItsSize,
    /// The Pod is at the target but for its startup boost.
    Boosted,
    /// The canary has as much of a decrease as a resize can give it. The text says how the soak is going.
    Soaking(String),

    /// A resize is about to be sent, or is not confirmed yet. The text says what it changes, or what it waits for.
    Resizing(String),
    /// A resize waits for the limiter.
    RateLimited,
    /// A resize waits for KEDA to pass a new target on to the named HPA.
    AwaitingHpaTarget(String),
    AwaitingBoostEnd,
    /// A resize waits for the named container to run.
    ContainerDown(String),
    Unscheduled,
    /// The Pod's controller is replacing its revision.
    Outgoing,

    /// The apply method replaces Pods. The text says what the replacement would change.
    NeedsReplacement(String),
    /// The Pod is down at the wrong size, which only a new Pod cures.
    Down(String),
    /// The Pod is due a disruption because of `cause`, and something holds that back.
    Blocked {
        blocker: Blocker,
        cause: Box<PodState>,
    },
    /// This reconcile disrupts the Pod, because of the inner state.
    BeingDisrupted(Box<PodState>),

    /// The Pod cannot be resized in place, and nothing is replacing it.
    Obstructed(Obstacle),
    /// A resize had no effect or was undone, so the next waits or is given up. The text says who is in the way.
    Contested(String),
    /// The named field manager has resized the Pod, and snug leaves that as it is.
    ResizedByHand(String),
    Held(Hold),
    /// The apply method leaves running Pods alone.
    Deferred,
    /// The template has the target, and the Pod's controller has not replaced it.
    BehindTemplate,
    ShortOfQuota(Reason),
    /// The Pod has none of the containers that the target names.
    MissingContainers(Reason),
    /// No size is known to be valid for the Pod.
    Unsizable(Reason),
    /// One of snug's records on the Pod cannot be read.
    Unreadable(String),
}

/// Why nothing new may start on a workload's Pods. A resize that is under way is still seen through.
#[derive(Clone, Debug, PartialEq)]
pub enum Hold {
    Suspended(Reason),
    InvalidSettings(Reason),
    /// Auto-deploy is off or the policy's window is closed, so only `snug apply` starts a change.
    Manual(Reason),
    /// snug has no target for the workload, or stays away from it.
    ReliefOnly(Reason),
}

/// Why a disruption does not go ahead.
#[derive(Clone, Debug, PartialEq, strum::EnumCount)]
pub enum Blocker {
    // These pass by themselves.
    EarlierDisruption,
    ResizesFirst,
    TargetIsNew,
    RestartInNamespace,
    PatchUnderWay,
    RolloutUnderWay,
    ReplicasUnavailable,
    /// More Pods have been replaced than the target should need, so the next waits until this time.
    ReplacedBefore(Timestamp),
    // These may last.
    Precheck(PrecheckFailure),
    Refused {
        message: String,
        /// Unset once snug has given up.
        retry_at: Option<Timestamp>,
    },
    BreakerOpen(String),
    RolloutPaused(WorkloadKind),
    CannotRoll(&'static str),
    BatchPod,
    Protected {
        pod: String,
        annotation: &'static str,
    },
    WouldCauseDowntime(String),
    WouldNotFit(String),
    WouldNotDiffer(&'static str),
    MemoryInUse(Obstacle),
    /// Someone has written over snug's patch of the template.
    Overwritten(String),
    Held(Hold),
    Unreadable(String),
}

/// Why the workload as a whole is short of its target, whatever its Pods show.
#[derive(Clone, Debug, PartialEq)]
pub enum Shortfall {
    Soaking(String),
    /// The last disruption has until this time to end with every replica ready.
    Recovering(Timestamp),
    TemplateNotPatched(Blocker),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodProgress {
    Arrived,
    /// Nothing in the Pod's way needs a person.
    OnItsWay,
    Stuck,
}

impl PodState {
    pub fn progress(&self) -> PodProgress {
        match self {
            Self::AtTarget | Self::WithinThreshold | Self::RunKeepsItsSize | Self::Boosted | Self::Soaking(_) => {
                PodProgress::Arrived
            }
            Self::Blocked { blocker, .. } if blocker.severity() != Severity::PassesByItself => PodProgress::Stuck,
            Self::Resizing(_)
            | Self::RateLimited
            | Self::AwaitingHpaTarget(_)
            | Self::AwaitingBoostEnd
            | Self::ContainerDown(_)
            | Self::Unscheduled
            | Self::Outgoing
            | Self::NeedsReplacement(_)
            | Self::Down(_)
            | Self::Blocked { .. }
            | Self::BeingDisrupted(_) => PodProgress::OnItsWay,
            Self::Obstructed(_)
            | Self::Contested(_)
            | Self::ResizedByHand(_)
            | Self::Held(_)
            | Self::Deferred
            | Self::BehindTemplate
            | Self::ShortOfQuota(_)
            | Self::MissingContainers(_)
            | Self::Unsizable(_)
            | Self::Unreadable(_) => PodProgress::Stuck,
        }
    }

    /// Whether the state calls for a warning Event. A failed resize does not, because it has had one of its own.
    pub fn warns(&self) -> bool {
        use ObstacleKind::{LimitRange, NoRoomOnNode, NotApplied, QuotaExceeded, Refused};
        match self {
            Self::Obstructed(obstacle) => {
                !matches!(obstacle.kind, LimitRange | QuotaExceeded | Refused | NoRoomOnNode | NotApplied)
            }
            Self::Blocked { blocker, .. } => blocker.warns(),
            Self::Contested(_) | Self::ResizedByHand(_) => true,
            _ => false,
        }
    }

    /// Whether the Pod is down and due to be replaced, even if something holds that back.
    pub fn is_down(&self) -> bool {
        match self {
            Self::Blocked { cause, .. } => cause.is_down(),
            state => matches!(state, Self::Down(_)),
        }
    }

    pub fn has_arrived(&self) -> bool {
        self.progress() == PodProgress::Arrived
    }

    pub fn obstacle(&self) -> Option<&Obstacle> {
        match self {
            Self::Obstructed(obstacle) => Some(obstacle),
            _ => None,
        }
    }

    pub fn is_obstructed_by(&self, kind: ObstacleKind) -> bool {
        self.obstacle().is_some_and(|obstacle| obstacle.kind == kind)
    }

    pub fn waits_for_a_limiter(&self) -> bool {
        matches!(
            self,
            Self::RateLimited | Self::Blocked { blocker: Blocker::Precheck(PrecheckFailure::RateLimited(_)), .. }
        )
    }

    pub fn waits_for_less_memory_in_use(&self) -> bool {
        self.is_obstructed_by(ObstacleKind::MemoryInUse)
            || matches!(self, Self::Blocked { blocker: Blocker::MemoryInUse(_), .. })
    }

    pub fn waits_for_quota(&self) -> bool {
        matches!(self, Self::ShortOfQuota(_)) || self.is_obstructed_by(ObstacleKind::QuotaExceeded)
    }
}

/// What a blocker asks of a person.
#[derive(PartialEq)]
enum Severity {
    PassesByItself,
    /// The blocker lasts, and is either expected or reported elsewhere.
    Lasts,
    Warning,
}

impl Blocker {
    pub fn warns(&self) -> bool {
        self.severity() == Severity::Warning
    }

    fn severity(&self) -> Severity {
        use PrecheckFailure::{DisruptionBudget, EvictionRefused, PodGone, RateLimited, WebhookUnreachable};
        match self {
            Self::EarlierDisruption
            | Self::ResizesFirst
            | Self::TargetIsNew
            | Self::RestartInNamespace
            | Self::PatchUnderWay
            | Self::RolloutUnderWay
            | Self::ReplicasUnavailable
            | Self::ReplacedBefore(_)
            | Self::Precheck(RateLimited(_) | PodGone) => Severity::PassesByItself,
            Self::BreakerOpen(_) | Self::BatchPod | Self::WouldNotDiffer(_) | Self::Held(_) | Self::Unreadable(_) => {
                Severity::Lasts
            }
            Self::Precheck(WebhookUnreachable(_) | DisruptionBudget | EvictionRefused(_))
            | Self::Refused { .. }
            | Self::RolloutPaused(_)
            | Self::CannotRoll(_)
            | Self::Protected { .. }
            | Self::WouldCauseDowntime(_)
            | Self::WouldNotFit(_)
            | Self::MemoryInUse(_)
            | Self::Overwritten(_) => Severity::Warning,
        }
    }
}
