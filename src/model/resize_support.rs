//! What each version of Kubernetes can change in a running Pod.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ResizeSupport {
    /// Whether the API server has `pods/resize`.
    pub served: bool,
    /// The `x` of Kubernetes 1.x.
    pub minor: u32,
}

impl ResizeSupport {
    /// The support that snug assumes offline, and until discovery has answered.
    pub const ASSUMED: Self = Self { served: true, minor: 34 };

    pub fn can_resize(self) -> bool {
        self.served && self.minor >= 33
    }

    pub fn only_raises_memory_limits(self) -> bool {
        self.minor == 33
    }

    pub fn covers_pod_level_resources(self) -> bool {
        self.minor >= 36
    }
}
