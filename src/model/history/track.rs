//! The measures that are kept of a container, and their slots of time.

use jiff::{SignedDuration, Timestamp};

use crate::model::resources::Resource;

/// How long usage is kept. The extra hour makes fifteen whole days even in slots of an hour.
pub const RETENTION: SignedDuration = SignedDuration::from_hours(15 * 24 + 1);

/// A measure of a container over time. UsageHistory objects store the discriminants, so those must never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::FromRepr, strum::VariantArray)]
#[repr(u8)]
pub enum Track {
    /// The mean of the busiest Pod, in cores.
    Cpu = 1,
    /// The highest working set of any Pod, in bytes.
    Memory = 2,
    CpuPeak = 3,
    /// Seconds throttled in each second.
    Throttle = 4,
    MemoryLow = 5,
    Pods = 6,
    /// The worst stall of a node under CPU pressure, in percent.
    Pressure = 7,
    StartupCpu = 8,
    StartupMemory = 9,
    /// The least heap that any JVM had in use, which is near to what is live.
    HeapLow = 10,
    HeapPeak = 11,
    /// The least that a collection left in the old generation. Anything above that is garbage, which grows with the
    /// heap.
    HeapLive = 12,
    /// All the memory of a JVM's container that is not heap.
    NonHeap = 13,
    StartupHeap = 14,
    /// The next six tracks hold the sizes in force at the end of each slot. Only charts read them.
    CpuRequest = 15,
    MemoryRequest = 16,
    CpuLimit = 17,
    MemoryLimit = 18,
    CpuRecommended = 19,
    MemoryRecommended = 20,
    /// The highest load that any Pod kept up for two minutes, in cores.
    SustainedCpu = 21,
    /// The highest anonymous memory of any Pod, which unlike its working set has no page cache.
    Rss = 22,
    /// The most page cache that any Pod had outside its working set.
    InactiveFile = 23,
    /// The most time that any Pod waited for memory, in percent. No size depends on this track or the next.
    MemoryStall = 24,
    IoStall = 25,
}

impl Track {
    pub fn steady(resource: Resource) -> Self {
        if resource == Resource::Cpu { Self::Cpu } else { Self::Memory }
    }

    pub fn startup(resource: Resource) -> Self {
        if resource == Resource::Cpu { Self::StartupCpu } else { Self::StartupMemory }
    }

    /// Returns the tracks of the request, the limit and the recommended request.
    pub fn of_sizes(resource: Resource) -> [Self; 3] {
        match resource {
            Resource::Cpu => [Self::CpuRequest, Self::CpuLimit, Self::CpuRecommended],
            Resource::Memory => [Self::MemoryRequest, Self::MemoryLimit, Self::MemoryRecommended],
        }
    }

    /// Whether a source of usage gives the track's past. snug takes down the other tracks itself, as time goes by.
    pub fn is_from_source(self) -> bool {
        let is_a_size = (Self::CpuRequest..=Self::MemoryRecommended).contains(&self);
        !is_a_size && !matches!(self, Self::Pressure | Self::MemoryStall | Self::IoStall)
    }

    pub fn seconds(self) -> i64 {
        match self {
            Self::Cpu | Self::Memory | Self::SustainedCpu => 300,
            Self::CpuPeak | Self::Throttle | Self::MemoryLow | Self::StartupCpu | Self::StartupMemory => 900,
            Self::Rss | Self::InactiveFile => 6 * 3600,
            _ => 3600,
        }
    }

    /// How many slots are kept. Only the last hour of the sustained load is ever read.
    pub fn most_slots(self) -> i64 {
        self.slots_in(if self == Self::SustainedCpu { SignedDuration::from_hours(1) } else { RETENTION })
    }

    /// Returns the slot of a sample that ends at this time.
    pub fn slot(self, end: Timestamp) -> i64 {
        (end.as_second() - 1).div_euclid(self.seconds())
    }

    pub fn slots_in(self, duration: SignedDuration) -> i64 {
        (duration.as_secs() + self.seconds() - 1) / self.seconds()
    }
}
