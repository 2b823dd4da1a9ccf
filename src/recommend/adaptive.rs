//! The adaptive strategy's estimate. `docs/adaptive.md` gives the same arithmetic in words.

use jiff::SignedDuration;

use crate::model::history::series::{Code, MISSING, Series, value_of};
use crate::model::resources::{ByResource, Resource};
use crate::settings::Goal;

pub const HOURLY: SignedDuration = SignedDuration::from_hours(1);
pub const DAILY: SignedDuration = SignedDuration::from_hours(24);
pub const WEEKLY: SignedDuration = SignedDuration::from_hours(7 * 24);

/// In slots of five minutes.
const HOUR: usize = 12;
const DAY: usize = 24 * HOUR;
const WEEK: usize = 7 * DAY;
/// For the time that samples, evaluations and resizes take.
const LEAD: usize = 3;

/// What is left of the level an hour later.
const KEPT: f64 = 0.9;
/// A rise that has been seen once, a week ago, counts if it was at least this steep.
const STANDS_OUT: f64 = 1.5;
/// How far past the highest that has been seen a figure may go, by the hour and by the day.
const BEYOND_HOURS: f64 = 1.25;
const BEYOND_DAYS: f64 = 1.03;
/// A whole week, and a day to spare.
const DAYS: usize = 8;
/// With fewer days than this, their spread says too little, and a margin stands in.
const ENOUGH_DAYS: usize = 3;
const YOUNG_MARGIN: f64 = 0.15;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Adaptive {
    pub goal: Goal,
    /// How long the size has to last.
    pub horizon: SignedDuration,
}

struct Risk {
    /// The share of CPU samples that an hourly request is to hold.
    covered: f64,
    /// The share of its samples that a day's figure holds.
    of_a_day: ByResource<f64>,
    deviations: f64,
    margin: f64,
}

impl Risk {
    fn of(goal: Goal) -> Self {
        let (covered, cpu, deviations, margin) = match goal {
            Goal::Savings => (0.97, 0.95, 1.0, 0.02),
            Goal::Balanced => (0.99, 0.98, 1.5, 0.035),
            Goal::Reliability => (0.999, 1.0, 3.0, 0.2),
        };
        Self { covered, of_a_day: ByResource { cpu, memory: 1.0 }, deviations, margin }
    }
}

impl Adaptive {
    /// With its arithmetic, in words.
    pub fn estimate(self, resource: Resource, series: &Series) -> Option<(f64, String)> {
        let codes = series.codes.all();
        let past = Past { codes: &codes, resource };
        let by_hours = (resource == Resource::Cpu && self.horizon <= HOURLY).then(|| self.by_hours(&past));
        by_hours.flatten().or_else(|| self.by_days(&past))
    }

    /// Nothing until a day's forecasts can be checked against what happened.
    fn by_hours(self, past: &Past<'_>) -> Option<(f64, String)> {
        let hours = past.codes.len().div_ceil(HOUR);
        let peaks: Vec<_> = (0..hours).map(|hour| past.peak(hour * HOUR, HOUR)).collect();
        let ahead: Vec<_> =
            (0..hours).map(|hour| past.peak((hour * HOUR).checked_sub(HOUR + LEAD)?, HOUR + LEAD)).collect();
        let (mut level, mut rise, mut highest, mut errors) = (0.0, 0.0, 0.0, Vec::new());
        for hour in (0..hours.min(WEEK / HOUR + 1)).rev() {
            if level > 0.0 {
                errors.extend(
                    past.samples(hour * HOUR, HOUR).filter_map(|code| Some(past.value(code)? / (level + rise))),
                );
            }
            let Some(peak) = peaks[hour] else { continue };
            let on_day = |day: usize| Some(((*peaks.get(hour + day * 24)?)?, ahead[hour + day * 24]?));
            (level, rise, highest) = (peak.max(level * KEPT), usual_rise(on_day), peak.max(highest));
        }
        (errors.len() >= DAY).then_some(())?;
        let covered = Risk::of(self.goal).covered;
        let headroom = ranked(&mut errors, covered, f64::total_cmp)?;
        let (wanted, most) = ((level + rise) * headroom, highest.max(level + rise) * BEYOND_HOURS);
        let capped = if wanted > most { format!(" within {BEYOND_HOURS} × its highest,") } else { String::new() };
        let working = format!(
            "for the next hour, (a level of {} + a usual rise of {}) × {headroom:.2}, which held {:.1}% of past samples,{capped}",
            past.show(level),
            past.show(rise),
            covered * 100.0
        );
        Some((wanted.min(most), working))
    }

    fn by_days(self, past: &Past<'_>) -> Option<(f64, String)> {
        let risk = Risk::of(self.goal);
        let figure = |back: usize, slots: usize| {
            let mut codes: Vec<Code> = past.samples(back, slots).collect();
            past.value(ranked(&mut codes, risk.of_a_day[past.resource], Code::cmp)?)
        };
        let days: Vec<f64> =
            (0..past.codes.len().div_ceil(DAY)).filter_map(|day| figure(day * DAY, DAY)).take(DAYS).collect();
        let (newest, count) = (*days.first()?, days.len() as f64);
        let mean = days.iter().map(|day| day.ln()).sum::<f64>() / count;
        let spread = (days.iter().map(|day| (day.ln() - mean).powi(2)).sum::<f64>() / (count - 1.0).max(1.0)).sqrt();
        let highest = days.iter().copied().fold(0.0, f64::max);
        let likely = (mean + risk.deviations * spread).exp().min(highest * BEYOND_DAYS);

        let slots = (self.horizon.min(WEEKLY).as_mins() / 5) as usize;
        let growth = days.windows(2).take(3).map(|pair| pair[0] - pair[1]).reduce(f64::min).filter(|_| days.len() > 3);
        let grown = newest + growth.unwrap_or(0.0).max(0.0) * slots as f64 / DAY as f64;
        let coming = (0..slots + LEAD).step_by(DAY).filter_map(|from| {
            let length = (slots + LEAD - from).min(DAY);
            figure(WEEK.checked_sub(from + length)?, length).filter(|_| from == 0 || length > LEAD)
        });
        let last_week = coming.reduce(f64::max);

        let margin = if days.len() < ENOUGH_DAYS { risk.margin.max(YOUNG_MARGIN) } else { risk.margin };
        let working = format!(
            "for the next {:#}, the highest of {} (the {} daily {} center on {}, with a spread of {:.1}%), {} (the last, with its growth){}, + {:.1}%,",
            self.horizon,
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
}

/// What the peak has gained from this hour of the day to the next: on most of the last seven days, or steeply a week ago.
fn usual_rise(on_day: impl Fn(usize) -> Option<(f64, f64)>) -> f64 {
    let mut rises: Vec<f64> = (1..=7).filter_map(&on_day).map(|(before, after)| after - before).collect();
    let daily = (rises.len() > 1).then(|| ranked(&mut rises, 0.5, f64::total_cmp)).flatten();
    let weekly =
        on_day(7).filter(|(before, after)| *after >= before * STANDS_OUT).map(|(before, after)| after - before);
    daily.into_iter().chain(weekly).fold(0.0, f64::max)
}

/// By nearest rank.
fn ranked<T: Copy>(values: &mut [T], share: f64, order: fn(&T, &T) -> std::cmp::Ordering) -> Option<T> {
    let rank = ((values.len() as f64 * share).ceil() as usize).min(values.len()).checked_sub(1)?;
    Some(*values.select_nth_unstable_by(rank, order).1)
}

/// A series, counted back from its newest sample.
struct Past<'a> {
    codes: &'a [Code],
    resource: Resource,
}

impl Past<'_> {
    /// Those in the slots that end `back` slots ago.
    fn samples(&self, back: usize, slots: usize) -> impl Iterator<Item = Code> {
        let end = self.codes.len().saturating_sub(back);
        self.codes[end.saturating_sub(slots)..end].iter().copied().filter(|&code| code != MISSING)
    }

    fn peak(&self, back: usize, slots: usize) -> Option<f64> {
        self.value(self.samples(back, slots).max()?)
    }

    /// Next to nothing would make any ratio to it huge.
    fn value(&self, code: Code) -> Option<f64> {
        Some(value_of(code)?.max(self.resource.step().as_f64()))
    }

    fn show(&self, value: f64) -> String {
        self.resource.show(self.resource.rounded(value))
    }
}
