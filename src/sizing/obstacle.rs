//! What keeps a running Pod from being resized in place.

use crate::model::reason::{Code, Reason};

#[derive(Clone, Debug, PartialEq)]
pub struct Obstacle {
    pub kind: ObstacleKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray)]
pub enum ObstacleKind {
    // These are known before a resize is sent.
    MemoryInUse,
    RestartRequired,
    HeapDrift,
    RuntimeCeiling,
    ClusterCannotResize,
    PodNotResizable,
    QosChange,
    RequestRemoval,
    LimitRemoval,
    MemoryLimitAddition,
    MemoryLimitDecrease,
    LimitRange,
    // These show only once a resize has failed.
    QuotaExceeded,
    Refused,
    NoRoomOnNode,
    NotApplied,
}

impl Obstacle {
    pub fn reason(&self) -> Reason {
        self.kind.code().because(&self.message)
    }
}

impl ObstacleKind {
    pub fn because(self, message: impl Into<String>) -> Obstacle {
        Obstacle { kind: self, message: message.into() }
    }

    /// Whether a new Pod would get past the obstacle. Users choose what happens then with `apply.fallback`.
    pub fn is_cured_by_replacement(self) -> bool {
        match self {
            Self::RestartRequired
            | Self::HeapDrift
            | Self::RuntimeCeiling
            | Self::ClusterCannotResize
            | Self::PodNotResizable
            | Self::QosChange
            | Self::RequestRemoval
            | Self::LimitRemoval
            | Self::MemoryLimitAddition
            | Self::MemoryLimitDecrease
            | Self::NoRoomOnNode
            | Self::NotApplied => true,
            Self::MemoryInUse | Self::LimitRange | Self::QuotaExceeded | Self::Refused => false,
        }
    }

    /// The obstacle's public name, in statuses, in the `apply.fallback` settings and in a Pod's record of a resize.
    pub fn code(self) -> Code {
        match self {
            Self::MemoryInUse => Code::MemoryInUse,
            Self::RestartRequired => Code::RestartRequired,
            Self::HeapDrift => Code::JVMHeapDrift,
            Self::RuntimeCeiling => Code::RuntimeCeiling,
            Self::ClusterCannotResize => Code::ResizeUnsupported,
            Self::PodNotResizable => Code::PodNotResizable,
            Self::QosChange => Code::QoSChangeForbidden,
            Self::RequestRemoval => Code::ResourceRequestsRemoveForbidden,
            Self::LimitRemoval => Code::ResourceLimitsRemoveForbidden,
            Self::MemoryLimitAddition => Code::MemoryLimitsAddForbidden,
            Self::MemoryLimitDecrease => Code::ResourceMemoryLimitCannotBeDecreased,
            Self::LimitRange => Code::LimitRange,
            Self::QuotaExceeded => Code::QuotaHeadroom,
            Self::Refused => Code::ResizeRefused,
            Self::NoRoomOnNode => Code::PodResizePending,
            Self::NotApplied => Code::ResizeFailed,
        }
    }
}

#[cfg(test)]
mod tests {
    use strum::VariantArray;

    use super::*;
    use crate::settings::FALLBACK_REASONS;

    #[test]
    fn exactly_the_obstacles_that_a_new_pod_cures_have_a_fallback_setting() {
        for kind in ObstacleKind::VARIANTS {
            assert_eq!(kind.is_cured_by_replacement(), FALLBACK_REASONS.contains(&kind.code()), "{kind:?}");
        }
    }
}
