//! Why snug did, capped or skipped something, in words for a user.

use std::fmt;

/// The stable name of a reason. `docs/reference/reasons.md` explains each.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
pub enum Code {
    // Settings
    Valid,
    InvalidSetting,
    UnknownSetting,
    UnsupportedSetting,
    // Recommendations
    Selected,
    Superseded,
    InvalidRecommendation,
    WorkloadNotFound,
    NoRecommendation,
    // The recommender
    Computed,
    Preliminary,
    ReportOnly,
    NotEnoughData,
    SourceFailed,
    StaleUsage,
    PolicyNotFound,
    NameTaken,
    HistoryCorrupt,
    PolicyMinimum,
    IdleReplicas,
    // Approval
    Approved,
    NamespaceNotEnabled,
    Paused,
    SwitchedOff,
    ManagedByVPA,
    AutoDeployOff,
    WindowClosed,
    LearningPeriod,
    Expired,
    BelowThreshold,
    AwaitingSchedule,
    // From a Recommendation to a target
    NotOptimized,
    ScaledByHPA,
    RequestBounds,
    IncrementalStep,
    // The guard
    CanaryStarted,
    Soaking,
    CanaryPassed,
    Watching,
    Reverted,
    BackingOff,
    IncreasesOnly,
    AwaitingReleaseUsage,
    GuardConditionUnknown,
    IncreaseBackedOut,
    // Horizontal autoscalers
    HPATargetBounds,
    HPATargetMoved,
    HPATargetPending,
    HPATargetRestored,
    HPATargetReverted,
    AtMinReplicas,
    ScaledOut,
    KnativeMemoryTarget,
    InvalidKnativeAnnotation,
    // Runtimes
    Detected,
    JVMHeapKnown,
    JVMHeapUnknown,
    JVMHeapConflict,
    JVMHeapNotSet,
    JVMHeapFloor,
    RuntimeCeiling,
    CeilingScaled,
    WholeCores,
    // Groups and node classes
    NodeClass,
    TooManyValues,

    // The way back
    Restoring,
    Restored,
    PolicyRemoved,
    // Sizing
    LimitRange,
    ResourceQuota,
    QuotaHeadroom,
    PodLevelResources,
    NodeCapacity,
    NewRelease,
    QoSPreserved,
    LimitBelowRequest,
    LimitCapsRequest,
    LimitRequired,
    ZeroLimit,
    ContainerNotFound,
    InitContainer,
    RequestPinned,
    Unreadable,
    // Admission
    NotSynced,
    NoWorkload,
    AnnotationsFull,
    // Running Pods
    AtTarget,
    WithinThreshold,
    Resizing,
    Resized,
    Deferred,
    OutgoingRevision,
    ContainerNotRunning,
    RestartRequired,
    MemoryInUse,
    ResizeUnsupported,
    PodNotResizable,
    QoSChangeForbidden,
    MemoryLimitsAddForbidden,
    ResourceLimitsRemoveForbidden,
    ResourceRequestsRemoveForbidden,
    ResourceMemoryLimitCannotBeDecreased,
    JVMHeapDrift,
    PodResizePending,
    ResizeFailed,
    ResizeRefused,
    ResizedByHand,
    WriteBlocked,
    // Failing Pods
    ContainerCrashing,
    PodNotReady,
    PodUnschedulable,
    PodEvicted,
    PodRejected,
    PodsNotCreated,
    // Disruptions
    MethodLimited,
    Replacing,
    Evicted,
    RolledOut,
    TemplatePatched,
    Overwritten,
    RateLimited,
    WebhookUnreachable,
    DisruptionBudget,
    DisruptionRefused,
    DoNotDisrupt,
    JobNotDisrupted,
    RolloutBlocked,
    WaitingForReady,
    WouldCauseDowntime,
    ReplacementWouldNotFit,
    ReplacementWouldNotDiffer,
    BreakerOpen,
    CrashLooping,
    // Startup boosts
    Boosted,
    BoostEnded,
    AwaitingBoostEnd,
    BoostTrimmed,
    NoStartupValue,
    // Bump-ups
    OOMKilled,
    MemoryNearLimit,
    CPUPressure,
    BumpedUp,
    BumpUpEnded,
    BumpUpAtCeiling,
    BumpUpLimited,
    // Policies
    InvalidPolicy,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reason {
    pub code: Code,
    /// The cause, and after a semicolon any advice.
    pub message: String,
}

/// Returns a reason's message without its advice.
pub fn cause(message: &str) -> &str {
    message.split_once("; ").map_or(message, |(cause, _)| cause)
}

impl Code {
    pub fn because(self, message: impl Into<String>) -> Reason {
        Reason { code: self, message: message.into() }
    }

    /// Whether a stored reason has this name.
    pub fn is(self, name: &str) -> bool {
        Self::is_among(name, &[self])
    }

    /// Whether a stored reason's name is one of `codes`.
    pub fn is_among(name: &str, codes: &[Self]) -> bool {
        name.parse().is_ok_and(|code| codes.contains(&code))
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.code, self.message)
    }
}
