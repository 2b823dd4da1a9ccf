//! The adaptive strategy's estimate. `docs/concepts/adaptive.md` gives the same arithmetic in words.

use super::estimate::Estimate;
use super::past::{DAY, Past, WEEK, ranked};
use super::{load, runs};
use crate::model::history::scale::ValueCode;
use crate::model::history::{ContainerHistory, Track};
use crate::model::resources::{ByResource, Resource};
use crate::settings::OptimizationGoal;
use crate::settings::recommendation_policy::{Adaptive, WEEKLY};

/// How many slots further a forecast looks, to allow for the time that samples, evaluations and resizes take.
const LEAD: usize = 3;
/// How far past the highest usage seen an estimate may go.
const BEYOND_DAYS: f64 = 1.03;
/// How many days an estimate looks back: a whole week, and a day to spare.
const DAYS: usize = 8;
/// The fewest days whose spread means anything. With fewer, [`YOUNG_MARGIN`] stands in for it.
const ENOUGH_DAYS: usize = 3;
const YOUNG_MARGIN: f64 = 0.15;

struct Risk {
    /// The share of its samples that a day's figure holds.
    of_a_day: f64,
    deviations: f64,
    margin: f64,
}

impl Risk {
    fn for_goal(goal: OptimizationGoal, resource: Resource) -> Self {
        let risks = match goal {
            OptimizationGoal::Savings => ByResource { cpu: (0.9, 0.5, 0.02), memory: (1.0, 1.0, 0.02) },
            OptimizationGoal::Balanced => ByResource { cpu: (0.95, 0.5, 0.05), memory: (1.0, 1.5, 0.035) },
            OptimizationGoal::Reliability => ByResource { cpu: (1.0, 3.0, 0.2), memory: (1.0, 3.0, 0.2) },
        };
        let (of_a_day, deviations, margin) = risks[resource];
        Self { of_a_day, deviations, margin }
    }
}

/// Follows the load where CPU can be raised at once, and otherwise sizes for the whole horizon.
pub fn estimate(adaptive: Adaptive, resource: Resource, history: &ContainerHistory) -> Option<Estimate> {
    if adaptive.is_for_runs {
        return runs::estimate(adaptive.goal, resource, history);
    }
    let by_days = || {
        let codes = history.tracks.get(&Track::steady(resource))?.codes.all();
        by_days(adaptive, &Past { codes: &codes, resource })
    };
    if resource == Resource::Memory || !adaptive.raises_at_once {
        return by_days();
    }
    // A size that may have to last a week is not cut to the present load.
    let lasting = if adaptive.horizon >= WEEKLY { by_days() } else { None };
    load::estimate(adaptive.goal, history).into_iter().chain(lasting).max_by(|a, b| a.value.total_cmp(&b.value))
}

fn by_days(Adaptive { goal, horizon, .. }: Adaptive, past: &Past<'_>) -> Option<Estimate> {
    let risk = Risk::for_goal(goal, past.resource);
    let figure = |back: usize, slots: usize| {
        let mut codes: Vec<ValueCode> = past.samples(back, slots).collect();
        past.value(ranked(&mut codes, risk.of_a_day, ValueCode::cmp)?)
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
        if risk.of_a_day < 1.0 { format!("p{:.0}s", risk.of_a_day * 100.0) } else { "peaks".into() },
        past.show(mean.exp()),
        spread * 100.0,
        past.show(grown),
        last_week.map(|figure| format!(" and {} (a week ago)", past.show(figure))).unwrap_or_default(),
        margin * 100.0
    );
    let value = likely.max(grown).max(last_week.unwrap_or(0.0)) * (1.0 + margin);
    Some(Estimate { value, working, slots: past.codes.len().min(days.len() * DAY) })
}
