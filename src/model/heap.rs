//! A JVM's heap: one that snug chooses, and the one that an owner's flags come to.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use super::quantity::Quantity;
use super::resources::Resource;
use super::small_map::SmallMap;

/// The smallest heap that snug sets, because a JVM does not start with much less.
pub const LEAST_HEAP: Quantity = mebibytes(16);

/// A heap's initial size (`xms`) and maximum size (`xmx`).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Heap {
    /// The initial size of the heap.
    #[serde(serialize_with = "as_memory")]
    #[schemars(with = "String")]
    pub xms: Quantity,
    /// The maximum size of the heap.
    #[serde(serialize_with = "as_memory")]
    #[schemars(with = "String")]
    pub xmx: Quantity,
}

/// Heaps by container name.
pub type Heaps = SmallMap<Heap>;

/// The last value of each flag that the owner has set.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HeapFlags {
    pub xms: Option<Quantity>,
    pub xmx: Option<Quantity>,
    pub initial_percent: Option<f64>,
    pub max_percent: Option<f64>,
    /// `MinRAMPercentage`, which despite its name sets the maximum heap of a small container.
    pub min_percent: Option<f64>,
    pub max_ram: Option<Quantity>,
    /// A place that snug cannot read, and that could hold an `-Xms` which outranks these flags.
    pub hides_xms: Option<String>,
    pub hides_xmx: Option<String>,
    /// The largest `-Xmx` or `-Xms` anywhere in the container's spec. A script that snug cannot read may pass it on.
    pub largest_mentioned: Option<Quantity>,
}

/// Returns the least memory for a JVM with this heap. Classes, code, threads and the collector's tables need memory
/// too.
pub fn memory_for(xmx: Quantity) -> Quantity {
    (xmx.scaled(110, 100) + mebibytes(128)).round_up(mebibytes(1))
}

impl HeapFlags {
    /// Returns the heap that the visible flags give, or `None` if too much is hidden or the heap would follow the
    /// node's memory.
    pub fn heap(&self, limit: Option<Quantity>) -> Option<Heap> {
        let memory = self.max_ram.or(limit);
        let share = |percent: f64| Some(memory?.scaled((percent * 1000.0) as u128, 100_000));
        let ergonomic = || {
            // HotSpot's built-in heap, below which another percentage applies.
            let built_in = Quantity::units(130_862_280);
            let small = share(self.min_percent.unwrap_or(50.0))?;
            let max = if small < built_in { small } else { share(self.max_percent.unwrap_or(25.0))?.max(built_in) };
            Some(max.within(self.xms, None).round_up(mebibytes(2)))
        };
        let visible = match self.xmx {
            Some(xmx) => Some(xmx),
            None if self.hides_xmx.is_some() && self.max_percent.is_none() => None,
            None => ergonomic(),
        };
        let possibly_hidden = if self.hides_xmx.is_some() { self.largest_mentioned } else { None };
        let xmx = visible.into_iter().chain(possibly_hidden).max()?;
        let initial = share(self.initial_percent.unwrap_or(100.0 / 64.0)).unwrap_or_default();
        Some(Heap { xms: self.xms.unwrap_or(initial.max(mebibytes(8)).round_up(mebibytes(2))).min(xmx), xmx })
    }

    /// Whether the maximum heap is a share of the memory that the JVM finds at its start.
    pub fn is_proportional(&self) -> bool {
        let is_clear = self.hides_xmx.is_none() || (self.max_percent.is_some() && self.largest_mentioned.is_none());
        self.xmx.or(self.max_ram).is_none() && is_clear
    }

    /// Returns the initial and the maximum heap where each is certain, or else why it is unknown.
    pub fn baseline(&self, limit: Option<Quantity>) -> [Result<Quantity, String>; 2] {
        let heap = self.heap(limit);
        let sizes = [
            (&self.hides_xms, self.xms, heap.map(|heap| heap.xms)),
            (&self.hides_xmx, self.xmx, heap.map(|heap| heap.xmx)),
        ];
        let follows_the_node = || "it follows the node's memory, as there is no limit".to_owned();
        sizes.map(|(hidden, written, size)| match hidden {
            Some(place) => Err(format!("{place} may set it")),
            None if self.max_ram.or(limit).is_some() => written.or(size).ok_or_else(follows_the_node),
            None => written.ok_or_else(follows_the_node),
        })
    }
}

pub const fn mebibytes(count: u64) -> Quantity {
    Quantity::units(count << 20)
}

fn as_memory<S: Serializer>(amount: &Quantity, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&Resource::Memory.show(*amount))
}

impl fmt::Display for Heap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Xms {}, Xmx {}", Resource::Memory.show(self.xms), Resource::Memory.show(self.xmx))
    }
}
