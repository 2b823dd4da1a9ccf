//! What a container's probes say of its start and of its exits.

use jiff::SignedDuration;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Probes {
    /// Whether it has a liveness or startup probe, for which its kubelet may kill it.
    pub can_kill: bool,
    /// How long its startup probe lets it take.
    pub startup_allowance: SignedDuration,
    /// How long its readiness probe waits before the first try.
    pub readiness_delay: SignedDuration,
}
