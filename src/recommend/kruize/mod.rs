//! Kruize's models, number for number. `docs/guides/kruize.md` has the arithmetic.

mod mig;
mod notices;
mod record;

use jiff::{SignedDuration, Timestamp};

use self::mig::Card;
pub use self::notices::{Notice, Notices};
use self::record::Point;
pub use self::record::Record;
use crate::model::figures::Figures;
use crate::model::intervals::Flaw;
use crate::model::resources::{Field, Resource};
use crate::model::time::earlier_by;
use crate::settings::recommendation_policy::Model;
pub use crate::settings::recommendation_policy::{Term, Tuning};

/// The results for one container, as of its newest interval.
pub struct Assessment {
    pub end: Timestamp,
    pub notices: Notices,
    pub terms: Vec<TermResult>,
}

pub struct TermResult {
    pub term: Term,
    pub start: Timestamp,
    pub hours: f64,
    pub notices: Notices,
    /// The least, the mean and the greatest number of Pods.
    pub pods: Option<[f64; 3]>,
    /// The result of each model, or none if the term has too little data.
    pub engines: Vec<Engine>,
}

pub struct Engine {
    pub model: String,
    pub figures: Figures,
    pub mig: Option<String>,
    pub notices: Notices,
}

/// Runs every model over every term. Returns `None` if the record has no interval.
pub fn assess(record: &Record, tuning: &Tuning) -> Option<Assessment> {
    let end = record.points.last()?.end;
    let terms: Vec<TermResult> = tuning.terms.iter().map(|&term| TermResult::new(term, record, tuning, end)).collect();
    let available =
        terms.iter().filter(|result| !result.engines.is_empty()).map(|result| Notice::term_available(result.term));
    let notices = record.notices.iter().copied().chain(available).chain(record.pods().map(counted_from)).collect();
    Some(Assessment { end, notices, terms })
}

impl Assessment {
    pub fn has_results(&self) -> bool {
        self.terms.iter().any(|term| !term.engines.is_empty())
    }
}

impl TermResult {
    fn new(term: Term, record: &Record, tuning: &Tuning, end: Timestamp) -> Self {
        let (lookback, needed) = durations(term);
        let start = earlier_by(end, lookback);
        let within = &record.points[record.points.partition_point(|point| point.end < start)..];
        let (points, void): (Vec<&Point>, Vec<&Point>) = within.iter().partition(|point| point.length.is_positive());
        let mut notices: Notices = void
            .iter()
            .map(|point| if point.length.is_zero() { Notice::ZeroLength } else { Notice::NegativeLength })
            .collect();
        // Intervals are often a second short, so round each to whole minutes.
        let minutes: f64 = points
            .iter()
            .filter(|point| Resource::ALL.iter().any(|&resource| matches!(point.need[resource], Some(Ok(_)))))
            .map(|point| point.length.as_secs_f64() / 60.0)
            .map(|m| if m < 1.0 { m } else { m.round() })
            .sum();
        let hours = minutes.min(lookback.as_secs_f64() / 60.0) / 60.0;
        if SignedDuration::from_mins(minutes as i64) < needed {
            notices.insert(Notice::NotEnoughData);
            return Self { term, start, hours, notices, pods: None, engines: Vec::new() };
        }

        notices.extend(
            flaws(&points)
                .filter(|(_, flaw)| is_unit_flaw(*flaw))
                .map(|(resource, flaw)| Notice::for_flaw(resource, flaw)),
        );
        notices.insert(points.iter().rev().find_map(|point| point.pods).map_or(Notice::PodCountUnknown, counted_from));
        notices.extend(tuning.models.iter().map(Notice::model_available));
        let counts: Vec<f64> =
            points.iter().filter_map(|point| point.pods).map(|(pods, _)| (pods - 1e-9).ceil()).collect();
        let range = percentile(counts.clone(), 0.0).zip(percentile(counts.clone(), 100.0));
        let pods = range.map(|(least, most)| [least, counts.iter().sum::<f64>() / counts.len() as f64, most]);
        let engines = tuning.models.iter().map(|model| {
            let mut engine = Engine::new(model, record, &points, tuning.threshold, &mut notices);
            engine.notices.extend(pods.is_none().then_some(Notice::NoPods));
            engine
        });
        let engines = engines.collect();
        Self { term, start, hours, notices, pods, engines }
    }
}

impl Engine {
    fn new(model: &Model, record: &Record, points: &[&Point], threshold: f64, term_notices: &mut Notices) -> Self {
        let amount_flaws = flaws(points).filter(|(_, flaw)| !is_unit_flaw(*flaw));
        let mut notices: Notices = amount_flaws.map(|(resource, flaw)| Notice::for_flaw(resource, flaw)).collect();
        let cpu = cpu(points, model.percentiles.cpu);
        let memory = memory(points, model.percentiles.memory, record.memory_unit.size);
        term_notices.extend([cpu.err(), memory.err()].into_iter().flatten());
        let figures = Figures::from_fn(|field @ Field(_, resource)| {
            let amount = if resource == Resource::Cpu { cpu } else { memory }.ok()?;
            if amount > resource.most() {
                notices.insert(Notice::for_flaw(resource, Flaw::AmountInvalid));
                return None;
            }
            let settled = record.current[field].filter(|current| (amount / current - 1.0).abs() * 100.0 <= threshold);
            notices.extend(settled.map(|_| Notice::optimised(field)));
            settled.or(Some(amount))
        });
        let mig = mig(record, points, model.accelerator_percentile);
        notices.extend(
            mig.as_ref()
                .map(|mig| if mig.is_some() { Notice::AcceleratorAvailable } else { Notice::AcceleratorUnsupported }),
        );
        Self { model: model.name.clone(), figures, mig: mig.flatten(), notices }
    }
}

/// Returns how far back a term looks, and how much data it needs within that time.
pub fn durations(term: Term) -> (SignedDuration, SignedDuration) {
    let days = |days: i64| SignedDuration::from_hours(24 * days);
    match term {
        Term::Short => (days(1), SignedDuration::from_mins(30)),
        Term::Medium => (days(7), days(2)),
        Term::Long => (days(15), days(8)),
    }
}

fn cpu(points: &[&Point], percent: f64) -> Result<f64, Notice> {
    let needs = needs(points, Resource::Cpu);
    let most = percentile(needs.clone(), 100.0).ok_or(Notice::CpuUnmeasured)?;
    match if most < 1.0 { most } else { percentile(needs, percent).unwrap_or(most) } {
        0.0 => Err(Notice::CpuZero),
        ..=0.001 => Err(Notice::CpuIdle),
        cores => Ok(cores),
    }
}

/// Returns the memory to recommend. As in Kruize, a swing is rounded up in the unit that it came in.
fn memory(points: &[&Point], percent: f64, unit: f64) -> Result<f64, Notice> {
    let used = percentile(needs(points, Resource::Memory), percent).ok_or(Notice::MemoryUnmeasured)?;
    let swings = points.iter().map(|point| (point.memory_swing.max(0.0) / unit).ceil() * unit).collect();
    let bytes = (1.2 * used).min(used + 1.05 * percentile(swings, percent).unwrap_or(0.0));
    if bytes > 0.0 { Ok(bytes) } else { Err(Notice::MemoryZero) }
}

/// Picks a MIG slice. The outer `None` is a container that uses no accelerator, and the inner one is a card that cannot
/// be sliced.
fn mig(record: &Record, points: &[&Point], percent: f64) -> Option<Option<String>> {
    points.iter().find_map(|point| point.accelerator_core.or(point.accelerator_memory).or(point.frame_buffer))?;
    let Some(card) = record.accelerator.as_deref().and_then(Card::from_model) else { return Some(None) };
    let core = percentile(points.iter().filter_map(|point| point.accelerator_core).collect(), percent);
    let shares = points.iter().flat_map(|point| {
        [point.accelerator_memory, point.frame_buffer.and_then(|bytes| card.percent_of_memory(bytes))]
    });
    let memory = percentile(shares.flatten().collect(), percent);
    core.or(memory).map(|_| Some(card.slice(core.unwrap_or(0.0), memory.unwrap_or(0.0))))
}

/// Lists what one Pod needed in each interval. An interval that lacks the metric is skipped, though Kruize counts it as
/// zero.
fn needs(points: &[&Point], resource: Resource) -> Vec<f64> {
    points.iter().filter_map(|point| point.need[resource]?.ok()).collect()
}

fn flaws<'a>(points: &'a [&Point]) -> impl Iterator<Item = (Resource, Flaw)> + 'a {
    points.iter().flat_map(|point| {
        Resource::ALL.into_iter().filter_map(|resource| Some((resource, point.need[resource]?.err()?)))
    })
}

fn is_unit_flaw(flaw: Flaw) -> bool {
    matches!(flaw, Flaw::FormatMissing | Flaw::FormatInvalid)
}

fn counted_from((_, resource): (f64, Resource)) -> Notice {
    if resource == Resource::Cpu { Notice::PodsFromCpu } else { Notice::PodsFromMemory }
}

fn percentile(mut values: Vec<f64>, percent: f64) -> Option<f64> {
    let last = values.len().checked_sub(1)?;
    Some(*values.select_nth_unstable_by(((percent / 100.0 * last as f64).round() as usize).min(last), f64::total_cmp).1)
}
