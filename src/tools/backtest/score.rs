//! How well requests fitted usage.

use std::collections::BTreeMap;

use jiff::SignedDuration;

use super::usage_series::UsageSeries;
use crate::model::resources::{Amounts, ByResource, Resource};
use crate::model::time::later_by;

/// A score holds sums, so that workloads can be added up. Only rows that have a request count.
#[derive(Clone, Copy, Debug, Default)]
pub struct Score {
    pub fit: ByResource<Fit>,
    pub changes: u64,
    /// The days that were scored, summed over containers.
    pub container_days: f64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Fit {
    /// The unused share of the request, summed over each day of each container.
    slack: f64,
    days: u64,
    days_over: u64,
    samples: u64,
    samples_over: u64,
    pub changes: u64,
    /// Core-hours or byte-hours, over all Pods. So are the rest.
    pub requested: f64,
    used: f64,
    /// What was used above the request.
    overrun: f64,
    /// What the containers' own requests come to, and what is requested in the rows that have one.
    today: f64,
    in_place_of_today: f64,
}

#[derive(Default)]
struct Day {
    used: f64,
    requested: f64,
    is_over: bool,
}

impl Score {
    /// `requests` has one entry for each row.
    pub fn add(&mut self, series: &UsageSeries, requests: &[Amounts], warm_up: SignedDuration) {
        let start = series.rows.first().map(|row| later_by(row.interval.end, warm_up));
        let mut days = BTreeMap::<_, ByResource<Day>>::new();
        let mut before = BTreeMap::new();
        for (row, request) in series.rows.iter().zip(requests) {
            let earlier = before.insert(&row.container, request).filter(|earlier| !earlier.is_empty());
            let Some(start) = start.filter(|&start| start <= row.interval.end) else { continue };
            self.changes += u64::from(earlier.is_some_and(|earlier| earlier != request));
            self.container_days += row.interval.length.unwrap_or_default().as_secs_f64() / 86_400.0;
            let day = days.entry((&row.container, row.interval.end.duration_since(start).as_hours() / 24)).or_default();
            for resource in Resource::ALL {
                let Some((used, request)) = row.used()[resource].zip(request[resource]) else { continue };
                let fit = &mut self.fit[resource];
                let day = &mut day[resource];
                fit.changes +=
                    u64::from(earlier.and_then(|earlier| earlier[resource]).is_some_and(|had| had != request));
                let request = request.as_f64();
                *day = Day {
                    used: day.used + used,
                    requested: day.requested + request,
                    is_over: day.is_over || used > request,
                };
                fit.samples += 1;
                fit.samples_over += u64::from(used > request);
                fit.requested += request * row.pod_hours;
                fit.used += used * row.pod_hours;
                fit.overrun += (used - request).max(0.0) * row.pod_hours;
                if let Some(today) = series.baseline.get(&row.container).and_then(|today| today.requests[resource]) {
                    fit.today += today.as_f64() * row.pod_hours;
                    fit.in_place_of_today += request * row.pod_hours;
                }
            }
        }
        for resource in Resource::ALL {
            let fit = &mut self.fit[resource];
            for day in days.values().map(|day| &day[resource]).filter(|day| day.requested > 0.0) {
                fit.slack += 1.0 - day.used / day.requested;
                fit.days += 1;
                fit.days_over += u64::from(day.is_over);
            }
        }
    }
}

/// A share is of 1, and is `None` if no row counted.
impl Fit {
    pub fn slack(&self) -> Option<f64> {
        share(self.slack, self.days)
    }

    pub fn samples_over(&self) -> Option<f64> {
        share(self.samples_over as f64, self.samples)
    }

    /// The share of all usage that was above its request.
    pub fn use_over(&self) -> Option<f64> {
        (self.used > 0.0).then(|| self.overrun / self.used)
    }

    /// What is requested in the rows whose container has a request of its own, and what those requests come to.
    pub fn against_today(&self) -> (f64, f64) {
        (self.in_place_of_today, self.today)
    }

    pub fn days_over(&self) -> Option<f64> {
        share(self.days_over as f64, self.days)
    }
}

fn share(part: f64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part / whole as f64)
}
