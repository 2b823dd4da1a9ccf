//! The adaptive strategy's estimate. `docs/adaptive.md` gives the same arithmetic in words.

use crate::model::history::scale::{MISSING, ValueCode, value_of};
use crate::model::history::series::Series;
use crate::model::resources::{ByResource, Resource};
use crate::settings::OptimizationGoal;
use crate::settings::recommendation_policy::{Adaptive, HOURLY, WEEKLY};

/// An hour, in slots of five minutes. The next three constants are in slots too.
const HOUR: usize = 12;
const DAY: usize = 24 * HOUR;
const WEEK: usize = 7 * DAY;
/// How much further a forecast looks, to allow for the time that samples, evaluations and resizes take.
const LEAD: usize = 3;

/// The share of the level that is left an hour later.
const HOURLY_DECAY: f64 = 0.9;
/// A rise that has been seen once, a week ago, counts if it was at least this steep.
const STEEP_RISE: f64 = 1.5;
/// How far past the highest usage seen an estimate may go, when it is made by the hour and by the day.
const BEYOND_HOURS: f64 = 1.25;
const BEYOND_DAYS: f64 = 1.03;
/// How many days an estimate looks back: a whole week, and a day to spare.
const DAYS: usize = 8;
/// The fewest days whose spread means anything. With fewer, [`YOUNG_MARGIN`] stands in for it.
const ENOUGH_DAYS: usize = 3;
const YOUNG_MARGIN: f64 = 0.15;

struct Risk {
    /// The share of CPU samples that an hourly request is to hold.
    covered: f64,
    /// The share of its samples that a day's figure holds.
    of_a_day: ByResource<f64>,
    deviations: f64,
    margin: f64,
}

impl Risk {
    fn for_goal(goal: OptimizationGoal) -> Self {
        let (covered, cpu, deviations, margin) = match goal {
            OptimizationGoal::Savings => (0.97, 0.95, 1.0, 0.02),
            OptimizationGoal::Balanced => (0.99, 0.98, 1.5, 0.035),
            OptimizationGoal::Reliability => (0.999, 1.0, 3.0, 0.2),
        };
        Self { covered, of_a_day: ByResource { cpu, memory: 1.0 }, deviations, margin }
    }
}

/// Returns the estimate, and its arithmetic in words.
pub fn estimate(adaptive: Adaptive, resource: Resource, series: &Series) -> Option<(f64, String)> {
    let codes = series.codes.all();
    let past = Past { codes: &codes, resource };
    if resource == Resource::Cpu
        && adaptive.horizon <= HOURLY
        && let Some(estimate) = by_hours(adaptive.goal, &past)
    {
        return Some(estimate);
    }
    by_days(adaptive, &past)
}

/// Estimates the next hour. Returns `None` until a day's forecasts can be checked against what happened.
fn by_hours(goal: OptimizationGoal, past: &Past<'_>) -> Option<(f64, String)> {
    let hours = past.codes.len().div_ceil(HOUR);
    let peaks: Vec<_> = (0..hours).map(|hour| past.peak(hour * HOUR, HOUR)).collect();
    let ahead: Vec<_> =
        (0..hours).map(|hour| past.peak((hour * HOUR).checked_sub(HOUR + LEAD)?, HOUR + LEAD)).collect();
    let mut level = 0.0;
    let mut rise = 0.0;
    let mut highest = 0.0;
    let mut errors = Vec::new();
    for hour in (0..hours.min(WEEK / HOUR + 1)).rev() {
        if level > 0.0 {
            errors.extend(past.samples(hour * HOUR, HOUR).filter_map(|code| Some(past.value(code)? / (level + rise))));
        }
        let Some(peak) = peaks[hour] else { continue };
        let on_day = |day: usize| Some(((*peaks.get(hour + day * 24)?)?, ahead[hour + day * 24]?));
        (level, rise, highest) = (peak.max(level * HOURLY_DECAY), usual_rise(on_day), peak.max(highest));
    }
    if errors.len() < DAY {
        return None;
    }
    let covered = Risk::for_goal(goal).covered;
    let headroom = ranked(&mut errors, covered, f64::total_cmp)?;
    let wanted = (level + rise) * headroom;
    let most = highest.max(level + rise) * BEYOND_HOURS;
    let capped = if wanted > most { format!(" within {BEYOND_HOURS} × its highest,") } else { String::new() };
    let working = format!(
        "for the next hour, (a level of {} + a usual rise of {}) × {headroom:.2}, which held {:.1}% of past samples,{capped}",
        past.show(level),
        past.show(rise),
        covered * 100.0
    );
    Some((wanted.min(most), working))
}

fn by_days(Adaptive { goal, horizon }: Adaptive, past: &Past<'_>) -> Option<(f64, String)> {
    let risk = Risk::for_goal(goal);
    let figure = |back: usize, slots: usize| {
        let mut codes: Vec<ValueCode> = past.samples(back, slots).collect();
        past.value(ranked(&mut codes, risk.of_a_day[past.resource], ValueCode::cmp)?)
    };
    let days: Vec<f64> =
        (0..past.codes.len().div_ceil(DAY)).filter_map(|day| figure(day * DAY, DAY)).take(DAYS).collect();
    let newest = *days.first()?;
    let count = days.len() as f64;
    let mean = days.iter().map(|day| day.ln()).sum::<f64>() / count;
    let spread = (days.iter().map(|day| (day.ln() - mean).powi(2)).sum::<f64>() / (count - 1.0).max(1.0)).sqrt();
    let highest = days.iter().copied().fold(0.0, f64::max);
    let likely = (mean + risk.deviations * spread).exp().min(highest * BEYOND_DAYS);

    let slots = (horizon.min(WEEKLY).as_mins() / 5) as usize;
    let daily_growths = days.windows(2).take(3).map(|pair| pair[0] - pair[1]);
    let growth = if days.len() > 3 { daily_growths.reduce(f64::min) } else { None };
    let grown = newest + growth.unwrap_or(0.0).max(0.0) * slots as f64 / DAY as f64;
    let coming = (0..slots + LEAD).step_by(DAY).filter_map(|from| {
        let length = (slots + LEAD - from).min(DAY);
        if from > 0 && length <= LEAD {
            return None;
        }
        figure(WEEK.checked_sub(from + length)?, length)
    });
    let last_week = coming.reduce(f64::max);

    let margin = if days.len() < ENOUGH_DAYS { risk.margin.max(YOUNG_MARGIN) } else { risk.margin };
    let working = format!(
        "for the next {:#}, the highest of {} (the {} daily {} center on {}, with a spread of {:.1}%), {} (the last, with its growth){}, + {:.1}%,",
        horizon,
        past.show(likely),
        days.len(),
        if risk.of_a_day[past.resource] < 1.0 {
            format!("p{:.0}s", risk.of_a_day[past.resource] * 100.0)
        } else {
            "peaks".into()
        },
        past.show(mean.exp()),
        spread * 100.0,
        past.show(grown),
        last_week.map(|figure| format!(" and {} (a week ago)", past.show(figure))).unwrap_or_default(),
        margin * 100.0
    );
    Some((likely.max(grown).max(last_week.unwrap_or(0.0)) * (1.0 + margin), working))
}

/// Returns what the peak usually gains from this hour of the day to the next: on most of the last seven days, or
/// steeply a week ago.
fn usual_rise(on_day: impl Fn(usize) -> Option<(f64, f64)>) -> f64 {
    let mut rises: Vec<f64> = (1..=7).filter_map(&on_day).map(|(before, after)| after - before).collect();
    let daily = (rises.len() > 1).then(|| ranked(&mut rises, 0.5, f64::total_cmp)).flatten();
    let weekly =
        on_day(7).filter(|(before, after)| *after >= before * STEEP_RISE).map(|(before, after)| after - before);
    daily.into_iter().chain(weekly).fold(0.0, f64::max)
}

/// Returns a percentile, by nearest rank.
fn ranked<T: Copy>(values: &mut [T], share: f64, order: fn(&T, &T) -> std::cmp::Ordering) -> Option<T> {
    let rank = ((values.len() as f64 * share).ceil() as usize).min(values.len()).checked_sub(1)?;
    Some(*values.select_nth_unstable_by(rank, order).1)
}

/// A series, counted back from its newest sample.
struct Past<'a> {
    codes: &'a [ValueCode],
    resource: Resource,
}

impl Past<'_> {
    /// Lists the samples in the `slots` slots that end `back` slots ago.
    fn samples(&self, back: usize, slots: usize) -> impl Iterator<Item = ValueCode> {
        let end = self.codes.len().saturating_sub(back);
        self.codes[end.saturating_sub(slots)..end].iter().copied().filter(|&code| code != MISSING)
    }

    fn peak(&self, back: usize, slots: usize) -> Option<f64> {
        self.value(self.samples(back, slots).max()?)
    }

    /// Decodes a sample as at least one step, because a value near zero would make any ratio to it huge.
    fn value(&self, code: ValueCode) -> Option<f64> {
        Some(value_of(code)?.max(self.resource.step().as_f64()))
    }

    fn show(&self, value: f64) -> String {
        self.resource.show(self.resource.rounded(value))
    }
}
