//! The measures that a profile has a query for.

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, strum::EnumString, strum::VariantArray,
)]
pub enum Variable {
    #[strum(to_string = "cpuUsage.avg")]
    Cpu,
    #[strum(to_string = "cpuUsage.max")]
    CpuPeak,
    #[strum(to_string = "cpuThrottle.max")]
    Throttle,
    #[strum(to_string = "memoryUsage.max")]
    Memory,
    #[strum(to_string = "memoryUsage.min")]
    MemoryLow,
    #[strum(to_string = "memoryRSS.max")]
    RssPeak,
    #[strum(to_string = "memoryRSS.min")]
    RssLow,
    #[strum(to_string = "memoryInactiveFile.max")]
    InactiveFile,
    #[strum(to_string = "containerStartTime.min")]
    Started,
    #[strum(to_string = "jvmHeapUsed.max")]
    HeapUsed,
    #[strum(to_string = "jvmHeapCommitted.max")]
    HeapCommitted,
    #[strum(to_string = "jvmHeapLive.max")]
    HeapLive,
    #[strum(to_string = "jvmNonHeapCommitted.max")]
    NonHeapCommitted,
    #[strum(to_string = "nodeCpuPressure.avg")]
    NodePressure,
    #[strum(to_string = "memoryPressure.avg")]
    MemoryPressure,
    #[strum(to_string = "ioPressure.avg")]
    IoPressure,
}

impl Variable {
    /// Whether the variable is a share of time spent waiting, which is read as it is now and never from the past.
    pub fn is_pressure(self) -> bool {
        (Self::NodePressure..=Self::IoPressure).contains(&self)
    }

    pub fn is_of_jvm(self) -> bool {
        (Self::HeapUsed..=Self::NonHeapCommitted).contains(&self)
    }
}
