//! A JVM's heap, and the memory that its container needs around it. `docs/guides/jvm.md` gives the formula.

use super::percentile::percentile;
use crate::model::heap::{Heap, LEAST_HEAP, mebibytes, memory_for};
use crate::model::history::scale::value_of;
use crate::model::history::series::Series;
use crate::model::history::{ContainerHistory, RETENTION, Track};
use crate::model::quantity::Quantity;
use crate::model::reason::{Code, Reason};
use crate::model::resources::Resource;
use crate::settings::recommendation_policy::{HeapRule, Measure, RequestRule};

/// A collector with less than twice its live data spends its time collecting.
const TIMES_LIVE: f64 = 2.0;
const TIMES_USUAL: f64 = 1.25;
/// The most that a heap grows over the original where nothing else bounds it, so that a leak does not take the node.
const TIMES_ORIGINAL: u32 = 2;

/// A container whose heap snug may set.
#[derive(Clone, Debug, PartialEq)]
pub struct Jvm {
    /// The original Xms and Xmx, or why each is unknown.
    pub original: [Result<Quantity, String>; 2],
    /// The container's memory limit, if its limit policy keeps it.
    pub fixed_limit: Option<Quantity>,
}

pub struct SizedJvm {
    pub heap: Heap,
    /// The container's memory, before the buffer and bounds that any container has.
    pub memory: Quantity,
    pub working: String,
}

/// Sizes a JVM, or returns `None` if it has reported for too little of the window.
pub fn size_jvm(
    rule: &HeapRule,
    memory: &RequestRule,
    history: &ContainerHistory,
    jvm: &Jvm,
) -> Option<Result<SizedJvm, Reason>> {
    let ranked = |track: Track, percent| {
        let (value, slots) = percentile(history.tracks.get(&track)?, track.slots_in(memory.window), percent)?;
        Some((value, slots as i64 * track.seconds()))
    };
    let peak = |track: Track, window| {
        highest(history.tracks.get(&track)?, track.slot(history.span?.until) - track.slots_in(window))
    };
    let (used, covered) = ranked(Track::HeapLow, rule.percentile)?;
    let (_, measured) = ranked(Track::Memory, 100)?;
    if covered < measured / 2 {
        return None;
    }
    let most_used = peak(Track::HeapPeak, memory.window)?;
    let estimates = [
        ranked(Track::NonHeap, memory.percentile)?.0,
        peak(Track::NonHeap, rule.recent).unwrap_or(0.0),
        // Heap that was never used is in no working set, and so hides nothing here.
        ranked(Track::Memory, memory.percentile)?.0 - most_used,
    ];
    let non_heap = estimates.into_iter().fold(0.0, f64::max);
    // A percentile above the median is a margin in itself, and gets no other on top.
    let usual = ranked(Track::HeapLow, rule.percentile.min(50))?.0 * TIMES_USUAL;
    // Garbage counts as live until a collection has shown which is which. The last collection may be long past.
    let for_live = peak(Track::HeapLive, memory.window).map_or(most_used, |live| usual.max(live * TIMES_LIVE));
    let needed = for_live.max(peak(Track::StartupHeap, RETENTION).unwrap_or(0.0));
    let by_ratio = non_heap * rule.min_ratio / (1.0 - rule.min_ratio);
    let [used, needed, by_ratio, non_heap] = [used, needed, by_ratio, non_heap].map(rounded);
    let heap = match bounded(rule, used.max(needed).max(by_ratio).max(LEAST_HEAP), jvm) {
        Ok(heap) => heap,
        Err(reason) => return Some(Err(reason)),
    };
    let memory = (heap.xmx + non_heap).max(memory_for(heap.xmx));
    let [used, needed, by_ratio, non_heap, total] =
        [used, needed, by_ratio, non_heap, memory].map(|amount| Resource::Memory.show(amount));
    let working = format!(
        "p{} in use is {used}, its live data and starts take {needed} and the least share of memory is {by_ratio}, \
         which give {heap}; with {non_heap} of non-heap it needs {total}",
        rule.percentile
    );
    Some(Ok(SizedJvm { heap, memory, working }))
}

fn bounded(
    rule: &HeapRule,
    xms: Quantity,
    Jvm { original: [original_xms, original_xmx], .. }: &Jvm,
) -> Result<Heap, Reason> {
    let (least_xms, most_xms) = bounds("Xms", rule.xms, original_xms)?;
    let (least_xmx, most_xmx) = bounds("Xmx", rule.xmx, original_xmx)?;
    let ceiling = match (original_xmx, most_xmx) {
        (Ok(xmx), None) => Some(xmx.times(TIMES_ORIGINAL).max(LEAST_HEAP).round_up(mebibytes(1))),
        _ => None,
    };
    let xms = xms.within(None, ceiling).within(least_xms, None);
    let buffer = rule.buffer.and_then(|buffer| buffer.resolve(Some(xms.as_f64()), 1.0)).unwrap_or(0.0);
    let xmx = rounded(xms.as_f64() + buffer).within(least_xmx, most_xmx);
    let heap = Heap { xms: xms.within(None, most_xms).min(xmx), xmx };
    if xmx < LEAST_HEAP || heap.xms == Quantity::ZERO {
        return Err(Code::JVMHeapConflict.because(format!("a JVM would not start with {heap}; raise the maximum")));
    }
    Ok(heap)
}

/// Resolves a minimum and a maximum to whole mebibytes, rounded inward.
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
    let [least, most] = written.map(|bound| bound?.resolve(original.as_ref().ok().map(|size| size.as_f64()), 1.0));
    let (least, most) = (least.map(rounded), most.map(|most| Quantity::units(most as u64).round_down(mebibytes(1))));
    if least.zip(most).is_some_and(|(least, most)| least > most) {
        return Err(Code::JVMHeapConflict.because(format!("minHeap{name} comes out above maxHeap{name}; change one")));
    }
    Ok((least, most))
}

fn highest(series: &Series, from_slot: i64) -> Option<f64> {
    value_of(*series.codes.all().iter().skip((from_slot - series.first).max(0) as usize).max()?)
}

fn rounded(bytes: f64) -> Quantity {
    Resource::Memory.rounded(bytes.min(Resource::Memory.most() / 4.0))
}
