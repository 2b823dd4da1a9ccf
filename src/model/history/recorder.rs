//! Folds samples of single Pods into a workload's history.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use litemap::LiteMap;

use super::container::{ContainerHistory, History, Span};
use super::runs::OpenRuns;
use super::scale::{MISSING, code_of};
use super::sustained::Minutes;
use super::track::{RETENTION, Track};
use crate::model::quantity::Quantity;
use crate::model::resources::Resource;
use crate::model::time::earlier_by;
use crate::model::usage::MemoryParts;

/// Keeps a group whose every run names its containers anew from growing without end.
const MAX_CONTAINERS_OF_A_GROUP: usize = 20;

/// What one container of one Pod used in the time up to `end`, in cores and bytes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sample {
    pub pod: Arc<str>,
    pub container: Arc<str>,
    pub end: Timestamp,
    pub length: SignedDuration,
    pub is_startup: bool,
    /// Whether the Pod is one run of a group.
    pub is_run: bool,
    pub cpu: Option<f64>,
    pub cpu_peak: Option<f64>,
    pub throttle: Option<f64>,
    pub memory: Option<f64>,
    pub memory_low: Option<f64>,
    pub parts: MemoryParts,
    pub jvm: JvmSample,
}

/// What a JVM reports of its memory, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct JvmSample {
    pub heap_used: Option<f64>,
    pub heap_live: Option<f64>,
    pub non_heap: Option<f64>,
}

#[derive(Debug, Default)]
pub struct Recorder {
    pub history: History,
    open: LiteMap<Arc<str>, OpenSlot>,
    /// Set while a new source replays the past: the containers whose history it has already replaced.
    replaced: Option<BTreeSet<Arc<str>>>,
    has_surged: bool,
    runs: OpenRuns,
}

/// The CPU slot that is still being filled. A mean can fall as well as rise, so its parts are kept until the slot ends.
#[derive(Debug, Default)]
struct OpenSlot {
    slot: i64,
    /// The core-seconds that each Pod has used, and the seconds over which they were measured.
    pods: HashMap<Arc<str>, (f64, f64)>,
    minutes: HashMap<Arc<str>, Minutes>,
}

impl Recorder {
    pub fn new(history: History) -> Self {
        Self { history, ..Self::default() }
    }

    /// Makes each container's next sample replace the usage that was known from that sample's time on.
    pub fn start_over(&mut self) {
        (self.open, self.replaced, self.runs) = (LiteMap::new(), Some(BTreeSet::new()), OpenRuns::default());
    }

    /// Records samples, which must come in order of time. Returns whether any was usable.
    pub fn record(&mut self, samples: impl IntoIterator<Item = Sample>) -> bool {
        let mut is_changed = false;
        for sample in samples.into_iter().filter_map(Sample::plausible) {
            let is_new = !self.history.contains_key(sample.container.as_ref());
            if sample.is_run && is_new && self.history.len() >= MAX_CONTAINERS_OF_A_GROUP {
                continue;
            }
            // A CPU rate takes some seconds, so a run without one was seen at most in its first moment.
            if sample.is_run && sample.cpu.and(sample.memory).is_some() {
                self.runs.note(&sample.pod, &sample.container, sample.end);
            }
            let history = self.history.entry(sample.container.as_ref().into()).or_default();
            if self.replaced.as_mut().is_some_and(|replaced| replaced.insert(sample.container.clone())) {
                let before = earlier_by(sample.end, SignedDuration::from_secs(Track::Cpu.seconds()));
                history.keep(Timestamp::MIN, before, Track::is_from_source);
                history.runs = 0;
            }
            history.add_parts(sample.end, sample.parts);
            if sample.is_startup {
                history.raise(Track::StartupCpu, sample.end, sample.cpu_peak.or(sample.cpu));
                history.raise(Track::StartupMemory, sample.end, sample.memory);
                history.raise(Track::StartupHeap, sample.end, sample.jvm.heap_used);
            } else {
                history.add(&sample);
                let end = sample.end;
                let load = self.open.entry(sample.container.clone()).or_default().add(sample, history);
                self.has_surged |= load.is_some_and(|cores| history.add_load(end, cores));
            }
            is_changed = true;
        }
        if !is_changed {
            return false;
        }
        for (container, open) in &self.open {
            if let Some(history) = self.history.get_mut(container.as_ref()) {
                open.write(history);
            }
        }
        true
    }

    /// Counts the runs that have ended, going by each one's name and last sample. Returns whether there were any.
    pub fn end_runs(&mut self, has_ended: impl Fn(&str, Timestamp) -> bool) -> bool {
        self.runs.end(&mut self.history, has_ended)
    }

    /// Records a load that a container has kept up for two minutes, where that is known before its samples are.
    pub fn record_load(&mut self, container: &str, at: Timestamp, cores: f64) {
        self.has_surged |= self.history.get_mut(container).is_some_and(|history| history.add_load(at, cores));
    }

    /// Records what a container's memory is made of, where its samples do not say.
    pub fn record_parts(&mut self, container: &str, at: Timestamp, parts: MemoryParts) {
        self.history.get_mut(container).into_iter().for_each(|history| history.add_parts(at, parts));
    }

    /// Records the percentage of time for which a container waited, if it is known.
    pub fn record_stall(&mut self, container: &str, track: Track, at: Timestamp, percent: Option<f64>) {
        let percent = percent.filter(|percent| *percent >= 0.0).map(|percent| percent.min(100.0));
        self.history.get_mut(container).into_iter().for_each(|history| history.raise(track, at, percent));
    }

    /// Whether any load has risen above the last hour's since this was last asked.
    pub fn take_surge(&mut self) -> bool {
        std::mem::take(&mut self.has_surged)
    }

    pub fn record_pressure(&mut self, at: Timestamp, stall: f64) {
        self.history.values_mut().for_each(|history| history.raise(Track::Pressure, at, Some(stall)));
    }

    /// Records each container's request, limit and recommended request.
    pub fn record_sizes(&mut self, at: Timestamp, sizes: impl Fn(&str, Resource) -> [Option<Quantity>; 3]) {
        for (name, history) in &mut self.history {
            let each = Resource::ALL.into_iter().flat_map(|r| Track::of_sizes(r).into_iter().zip(sizes(name, r)));
            for (track, amount) in each.filter_map(|(track, amount)| Some((track, amount?))) {
                history.update(track, track.slot(at), |_| code_of(amount.as_f64(), f64::round));
            }
        }
    }

    /// Drops samples that are too old, or that a wrong clock has put in the future. Age counts from a container's
    /// newest sample, because otherwise a long pause would leave only the last idle minutes before it.
    pub fn trim(&mut self, now: Timestamp) {
        for history in self.history.values_mut() {
            let newest = history.span.map_or(now, |span| span.until.min(now));
            let is_recent = now.duration_since(newest) < RETENTION;
            history.keep(earlier_by(if is_recent { newest } else { now }, RETENTION), now, |_| true);
        }
        self.history.retain(|_, history| !history.tracks.is_empty());
        self.open.retain(|_, open| open.slot + 1 >= Track::Cpu.slot(now));
    }
}

impl Sample {
    /// Drops the values that cannot be true, such as a running container with no memory.
    fn plausible(self) -> Option<Self> {
        let cores = |value: Option<f64>| value.filter(|value| (0.0..=Resource::Cpu.most()).contains(value));
        let bytes = |value: Option<f64>| value.filter(|value| (1.0..=Resource::Memory.most()).contains(value));
        let cpu = cores(self.cpu);
        let cpu_peak = cores(self.cpu_peak);
        let throttle = cores(self.throttle);
        let memory = bytes(self.memory);
        let memory_low = bytes(self.memory_low);
        // A heap that is larger than the container's memory belongs to another container, and was relayed by a sidecar.
        let is_own_heap = self.jvm.heap_used.is_none_or(|heap| memory.is_some_and(|memory| heap <= memory));
        let JvmSample { heap_used, heap_live, non_heap } = if is_own_heap { self.jvm } else { JvmSample::default() };
        let jvm = JvmSample { heap_used: bytes(heap_used), heap_live: bytes(heap_live), non_heap: bytes(non_heap) };
        cpu.or(memory).map(|_| Self { cpu, cpu_peak, throttle, memory, memory_low, jvm, ..self })
    }
}

impl ContainerHistory {
    fn add(&mut self, sample: &Sample) {
        let (from, end) = (earlier_by(sample.end, sample.length), sample.end);
        let span = self.span.get_or_insert(Span { from, until: end });
        *span = Span { from: span.from.min(from), until: span.until.max(end) };
        self.raise(Track::Memory, end, sample.memory);
        self.raise(Track::CpuPeak, end, sample.cpu_peak.or(sample.cpu));
        self.raise(Track::Throttle, end, sample.throttle.filter(|&throttle| throttle > 0.0));
        self.lower(Track::MemoryLow, end, sample.memory_low.or(sample.memory));
        self.lower(Track::HeapLow, end, sample.jvm.heap_used);
        self.raise(Track::HeapPeak, end, sample.jvm.heap_used);
        self.lower(Track::HeapLive, end, sample.jvm.heap_live);
        self.raise(Track::NonHeap, end, sample.jvm.non_heap);
    }

    /// Returns whether the load is above the last hour's.
    fn add_load(&mut self, end: Timestamp, cores: f64) -> bool {
        let track = Track::SustainedCpu;
        let since = (track.slot(end) + 1 - track.most_slots()) * track.seconds();
        let before = self.peak_in(track, since..i64::MAX);
        self.raise(track, end, Some(cores));
        self.peak_in(track, since..i64::MAX) > before
    }

    fn add_parts(&mut self, end: Timestamp, MemoryParts { rss, inactive_file }: MemoryParts) {
        // A runtime that does not measure RSS reports zero.
        if let Some(rss) = rss.filter(|rss| (1.0..=Resource::Memory.most()).contains(rss)) {
            self.raise(Track::Rss, end, Some(rss));
            self.raise(Track::InactiveFile, end, inactive_file);
        }
    }

    fn lower(&mut self, track: Track, end: Timestamp, value: Option<f64>) {
        if let Some(low) = value.map(|low| code_of(low, f64::floor)) {
            self.update(track, track.slot(end), |code| if code == MISSING { low } else { low.min(code) });
        }
    }

    fn raise(&mut self, track: Track, end: Timestamp, value: Option<f64>) {
        if let Some(value) = value {
            // Memory rounds up, because a limit may be derived from it and must not be below what was used.
            let is_memory = matches!(track, Track::Memory | Track::StartupMemory);
            let high = code_of(value, if is_memory { f64::ceil } else { f64::round });
            self.update(track, track.slot(end), |code| code.max(high));
        }
    }
}

impl OpenSlot {
    /// Returns any load that the sample shows its Pod to have kept up.
    fn add(&mut self, sample: Sample, history: &mut ContainerHistory) -> Option<f64> {
        let cores = sample.cpu?;
        let slot = Track::Cpu.slot(sample.end);
        let seconds = sample.length.as_secs_f64().max(1.0);
        if slot != self.slot {
            self.write(history);
            let pods = std::mem::take(&mut self.pods);
            self.minutes.retain(|pod, _| slot == self.slot + 1 && pods.contains_key(pod));
            self.slot = slot;
        }
        let (used, elapsed) = self.pods.entry(sample.pod.clone()).or_default();
        (*used, *elapsed) = (*used + cores * seconds, *elapsed + seconds);
        history.raise(Track::Pods, sample.end, Some(self.pods.len() as f64));
        self.minutes.entry(sample.pod).or_default().add(cores, sample.length)
    }

    fn write(&self, history: &mut ContainerHistory) {
        if let Some(busiest) = self.pods.values().map(|(used, elapsed)| used / elapsed).reduce(f64::max) {
            history.update(Track::Cpu, self.slot, |_| code_of(busiest, f64::round));
        }
    }
}
