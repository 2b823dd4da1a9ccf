//! A JVM's heap, and the memory that its container needs around it. `docs/jvm.md` gives the formula.

use jiff::SignedDuration;

use super::percentile::percentile;
use super::rule::{Measure, Rule};
use crate::model::heap::{Heap, LEAST_HEAP, mebibytes, memory_for};
use crate::model::history::series::{Series, value_of};
use crate::model::history::{ContainerHistory, RETENTION, Track};
use crate::model::quantity::Quantity;
use crate::model::reason::{Code, Reason};
use crate::model::resources::Resource;

/// A collector with less than twice its live data spends its time collecting.
const TIMES_LIVE: f64 = 2.0;
const TIMES_USUAL: f64 = 1.25;
/// So that a leak does not take the node, where nothing else bounds the heap.
const TIMES_ORIGINAL: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HeapRule {
    pub percentile: u32,
    pub recent: SignedDuration,
    pub min_ratio: f64,
    pub buffer: Option<Measure>,
    /// The least and the most of each.
    pub xms: [Option<Measure>; 2],
    pub xmx: [Option<Measure>; 2],
}

/// A container whose heap snug may set.
#[derive(Clone, Debug, PartialEq)]
pub struct Jvm {
    /// Xms and Xmx, or why each is unknown.
    pub original: [Result<Quantity, String>; 2],
    /// A memory limit that its limit policy keeps.
    pub fixed_limit: Option<Quantity>,
}

pub struct SizedJvm {
    pub heap: Heap,
    /// Before the buffer and bounds that any container has.
    pub memory: Quantity,
    pub working: String,
}

impl Default for HeapRule {
    fn default() -> Self {
        let recent = SignedDuration::from_hours(2);
        Self { percentile: 20, recent, min_ratio: 0.25, buffer: None, xms: [None; 2], xmx: [None; 2] }
    }
}

impl HeapRule {
    /// Nothing where the JVM has reported for too little of the window.
    pub fn apply(&self, memory: &Rule, history: &ContainerHistory, jvm: &Jvm) -> Option<Result<SizedJvm, Reason>> {
        let ranked = |track: Track, percent| {
            let (value, slots) = percentile(history.tracks.get(&track)?, track.slots_in(memory.window), percent)?;
            Some((value, slots as i64 * track.seconds()))
        };
        let peak = |track: Track, window| {
            highest(history.tracks.get(&track)?, track.slot(history.span?.until) - track.slots_in(window))
        };
        let ((used, covered), (_, measured)) = (ranked(Track::HeapLow, self.percentile)?, ranked(Track::Memory, 100)?);
        let most_used = peak(Track::HeapPeak, memory.window).filter(|_| covered >= measured / 2)?;
        let estimates = [
            ranked(Track::NonHeap, memory.percentile)?.0,
            peak(Track::NonHeap, self.recent).unwrap_or(0.0),
            // Heap that was never used is in no working set, and so hides nothing here.
            ranked(Track::Memory, memory.percentile)?.0 - most_used,
        ];
        let non_heap = estimates.into_iter().fold(0.0, f64::max);
        // Until a collection has told them apart, garbage counts as live. The last one may be long past.
        let usual = ranked(Track::HeapLow, 50)?.0 * TIMES_USUAL;
        let for_live = peak(Track::HeapLive, memory.window).map_or(most_used, |live| usual.max(live * TIMES_LIVE));
        let needed = for_live.max(peak(Track::StartupHeap, RETENTION).unwrap_or(0.0));
        let by_ratio = non_heap * self.min_ratio / (1.0 - self.min_ratio);
        let [used, needed, by_ratio, non_heap] = [used, needed, by_ratio, non_heap].map(rounded);
        Some(self.bounded(used.max(needed).max(by_ratio).max(LEAST_HEAP), jvm).map(|heap| {
            let memory = (heap.xmx + non_heap).max(memory_for(heap.xmx));
            let [used, needed, by_ratio, non_heap, total] = [used, needed, by_ratio, non_heap, memory].map(|amount| Resource::Memory.show(amount));
            let working = format!(
                "p{} in use is {used}, its live data and starts take {needed} and the least share of memory is {by_ratio}, which give {heap}; \
                 with {non_heap} of non-heap it needs {total}",
                self.percentile
            );
            SizedJvm { heap, memory, working }
        }))
    }

    fn bounded(&self, xms: Quantity, Jvm { original: [original_xms, original_xmx], .. }: &Jvm) -> Result<Heap, Reason> {
        let (least_xms, most_xms) = bounds("Xms", self.xms, original_xms)?;
        let (least_xmx, most_xmx) = bounds("Xmx", self.xmx, original_xmx)?;
        let ceiling = original_xmx
            .as_ref()
            .ok()
            .filter(|_| most_xmx.is_none())
            .map(|xmx| xmx.times(TIMES_ORIGINAL).max(LEAST_HEAP).round_up(mebibytes(1)));
        let xms = xms.within(None, ceiling).within(least_xms, None);
        let buffer = self.buffer.and_then(|buffer| buffer.of(Some(xms.as_f64()), 1.0)).unwrap_or(0.0);
        let xmx = rounded(xms.as_f64() + buffer).within(least_xmx, most_xmx);
        let heap = Heap { xms: xms.within(None, most_xms).min(xmx), xmx };
        match xmx >= LEAST_HEAP && heap.xms > Quantity::ZERO {
            true => Ok(heap),
            false => {
                Err(Code::JVMHeapConflict.because(format!("a JVM would not start with {heap}; raise the maximum")))
            }
        }
    }
}

/// In whole mebibytes, rounded inward.
fn bounds(
    name: &str,
    written: [Option<Measure>; 2],
    original: &Result<Quantity, String>,
) -> Result<(Option<Quantity>, Option<Quantity>), Reason> {
    if let Err(why) = original
        && written.iter().any(|bound| matches!(bound, Some(Measure::Percent(_))))
    {
        return Err(
            Code::JVMHeapUnknown.because(format!("a percentage needs the original {name}, and {why}; use a quantity"))
        );
    }
    let [least, most] = written.map(|bound| bound?.of(original.as_ref().ok().map(|size| size.as_f64()), 1.0));
    let (least, most) = (least.map(rounded), most.map(|most| Quantity::units(most as u64).round_down(mebibytes(1))));
    match most.is_some() && least > most {
        true => Err(Code::JVMHeapConflict.because(format!("minHeap{name} comes out above maxHeap{name}; change one"))),
        false => Ok((least, most)),
    }
}

fn highest(series: &Series, from_slot: i64) -> Option<f64> {
    value_of(*series.codes.all().iter().skip((from_slot - series.first).max(0) as usize).max()?)
}

fn rounded(bytes: f64) -> Quantity {
    Resource::Memory.rounded(bytes.min(Resource::Memory.most() / 4.0))
}
