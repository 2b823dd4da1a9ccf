//! How a workload's controller replaces its Pods, and whether it is doing so.

use jiff::SignedDuration;

use super::resources::Field;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Updates {
    pub strategy: Strategy,
    pub paused: bool,
    /// How long a Pod must be ready before it counts.
    pub min_ready: SignedDuration,
    /// Whether the controller is still rolling out the latest spec.
    pub under_way: bool,
    pub generation: i64,
    /// The template's [`RESTARTED_AT`].
    pub restarted_at: Option<String>,
}

/// Changing this template annotation is what `kubectl rollout restart` does.
pub const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Strategy {
    Rolling {
        max_unavailable: u32,
        partition: u32,
    },
    /// Every Pod stops before any starts.
    Recreate,
    /// A new template reaches only the Pods that are created anyway.
    #[default]
    OnDelete,
}

/// A field manager's claim on one number in a template.
#[derive(Clone, Debug, PartialEq)]
pub struct Ownership {
    pub manager: String,
    pub container: String,
    pub field: Field,
}

/// The most that snug may do to a workload's Pods and template. Each level includes the levels before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AllowedOperations {
    Resize,
    /// Evict a Pod that is already down.
    EvictIfDown,
    Evict,
    Restart,
    Patch,
}
