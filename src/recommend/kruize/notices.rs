//! Kruize's notification codes.

use crate::settings::recommendation_policy::{Model, Term};
use std::collections::BTreeSet;

use crate::model::intervals::Flaw;
use crate::model::resources::{Field, Resource};

pub type Notices = BTreeSet<Notice>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[repr(u32)]
pub enum Notice {
    #[strum(to_string = "There are recommendations")]
    Available = 111_000,
    #[strum(to_string = "The short term has recommendations")]
    ShortTermAvailable = 111_101,
    #[strum(to_string = "The medium term has recommendations")]
    MediumTermAvailable = 111_102,
    #[strum(to_string = "The long term has recommendations")]
    LongTermAvailable = 111_103,
    #[strum(to_string = "The cost model has a recommendation")]
    CostAvailable = 112_101,
    #[strum(to_string = "The performance model has a recommendation")]
    PerformanceAvailable = 112_102,
    #[strum(to_string = "A custom model has a recommendation")]
    CustomModelAvailable = 112_103,
    #[strum(to_string = "Too little usage has been measured")]
    NotEnoughData = 120_001,
    #[strum(to_string = "A MIG profile is recommended")]
    AcceleratorAvailable = 128_001,
    #[strum(to_string = "The usage shows no Pods")]
    NoPods = 221_001,
    #[strum(to_string = "An interval has no length, and is left out")]
    ZeroLength = 221_003,
    #[strum(to_string = "An interval ends before it starts, and is left out")]
    NegativeLength = 221_004,
    #[strum(to_string = "The usage does not tell how many Pods ran")]
    PodCountUnknown = 221_005,
    #[strum(to_string = "A CPU metric has no amount")]
    CpuAmountMissing = 223_001,
    #[strum(to_string = "A CPU metric has an impossible amount")]
    CpuAmountInvalid = 223_002,
    #[strum(to_string = "A CPU metric has no unit")]
    CpuFormatMissing = 223_003,
    #[strum(to_string = "A CPU metric has an unknown unit")]
    CpuFormatInvalid = 223_004,
    #[strum(to_string = "A memory metric has no amount")]
    MemoryAmountMissing = 224_001,
    #[strum(to_string = "A memory metric has an impossible amount")]
    MemoryAmountInvalid = 224_002,
    #[strum(to_string = "A memory metric has no unit")]
    MemoryFormatMissing = 224_003,
    #[strum(to_string = "A memory metric has an unknown unit")]
    MemoryFormatInvalid = 224_004,
    #[strum(to_string = "Pods are counted from CPU usage")]
    PodsFromCpu = 321_001,
    #[strum(to_string = "Pods are counted from memory usage")]
    PodsFromMemory = 321_002,
    #[strum(to_string = "CPU usage is a millicore at most, so no CPU is recommended")]
    CpuIdle = 323_001,
    #[strum(to_string = "CPU usage is zero, so no CPU is recommended")]
    CpuZero = 323_002,
    #[strum(to_string = "CPU usage was not measured")]
    CpuUnmeasured = 323_003,
    #[strum(to_string = "The CPU request is right as it is")]
    CpuRequestOptimised = 323_004,
    #[strum(to_string = "The CPU limit is right as it is")]
    CpuLimitOptimised = 323_005,
    #[strum(to_string = "Memory usage is zero, so no memory is recommended")]
    MemoryZero = 324_001,
    #[strum(to_string = "Memory usage was not measured")]
    MemoryUnmeasured = 324_002,
    #[strum(to_string = "The memory request is right as it is")]
    MemoryRequestOptimised = 324_003,
    #[strum(to_string = "The memory limit is right as it is")]
    MemoryLimitOptimised = 324_004,
    #[strum(to_string = "The accelerator is no A100, H100 or H200")]
    AcceleratorUnsupported = 328_001,
    #[strum(to_string = "There is no CPU limit")]
    CpuLimitUnset = 423_001,
    #[strum(to_string = "There is no CPU request")]
    CpuRequestUnset = 523_001,
    #[strum(to_string = "There is no memory request")]
    MemoryRequestUnset = 524_001,
    #[strum(to_string = "There is no memory limit")]
    MemoryLimitUnset = 524_002,
}

impl Notice {
    pub fn code(self) -> u32 {
        self as u32
    }

    pub fn severity(self) -> &'static str {
        match self.code() / 100_000 {
            1 => "info",
            2 => "error",
            3 => "notice",
            4 => "warning",
            _ => "critical",
        }
    }

    /// Whether the notice says why a number is missing, or may be off.
    pub fn is_caveat(self) -> bool {
        use Notice::*;
        (self.severity() == "error" && !matches!(self, NoPods | PodCountUnknown))
            || matches!(
                self,
                NotEnoughData
                    | CpuIdle
                    | CpuZero
                    | CpuUnmeasured
                    | MemoryZero
                    | MemoryUnmeasured
                    | AcceleratorUnsupported
            )
    }

    pub(super) fn term_available(term: Term) -> Self {
        match term {
            Term::Short => Self::ShortTermAvailable,
            Term::Medium => Self::MediumTermAvailable,
            Term::Long => Self::LongTermAvailable,
        }
    }

    pub(super) fn model_available(model: &Model) -> Self {
        match model.name.as_str() {
            "cost" => Self::CostAvailable,
            "performance" => Self::PerformanceAvailable,
            _ => Self::CustomModelAvailable,
        }
    }

    pub(super) fn for_flaw(resource: Resource, flaw: Flaw) -> Self {
        use Notice::*;
        let [cpu, memory] = match flaw {
            Flaw::AmountMissing => [CpuAmountMissing, MemoryAmountMissing],
            Flaw::AmountInvalid => [CpuAmountInvalid, MemoryAmountInvalid],
            Flaw::FormatMissing => [CpuFormatMissing, MemoryFormatMissing],
            Flaw::FormatInvalid => [CpuFormatInvalid, MemoryFormatInvalid],
        };
        if resource == Resource::Cpu { cpu } else { memory }
    }

    pub(super) fn unset(Field(side, resource): Field) -> Self {
        use Notice::*;
        [[CpuRequestUnset, CpuLimitUnset], [MemoryRequestUnset, MemoryLimitUnset]][resource as usize][side as usize]
    }

    pub(super) fn optimised(Field(side, resource): Field) -> Self {
        use Notice::*;
        [[CpuRequestOptimised, CpuLimitOptimised], [MemoryRequestOptimised, MemoryLimitOptimised]][resource as usize]
            [side as usize]
    }
}
