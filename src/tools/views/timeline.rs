//! The history of one resource of one container: what it used, what it had, and what happened to it.

use std::ops::Range;

use super::explanation;
use crate::api::sizing::SizingStatus;
use crate::model::history::{ContainerHistory, Track};
use crate::model::quantity::Quantity;
use crate::model::resources::{Resource, Resources};
use crate::reconcile::status::MAX_CHANGES;

/// Throttling is marked on a chart from this many seconds throttled in each second.
const THROTTLED: f64 = 0.05;
/// A chart is too narrow to show more points than this.
const MAX_POINTS: i64 = 360;

/// Times are Unix seconds, and values are cores or bytes.
pub struct Timeline {
    pub resource: Resource,
    pub period: Range<i64>,
    /// The peak of each stretch that has samples.
    pub usage: Vec<Level>,
    /// The request, the limit and the recommended request.
    pub sizes: [SizeSeries; 3],
    pub markers: Vec<Marker>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Level {
    pub during: Range<i64>,
    pub value: f64,
}

pub struct SizeSeries {
    pub now: Option<Quantity>,
    pub levels: Vec<Level>,
    /// The size assumed for the time before snug recorded any: the first recorded size, or the baseline until snug
    /// changed it.
    pub assumed: Option<Level>,
}

#[derive(Debug, PartialEq)]
pub struct Marker {
    pub kind: MarkerKind,
    pub during: Range<i64>,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::VariantArray)]
pub enum MarkerKind {
    Change,
    #[strum(to_string = "OOM kill")]
    Kill,
    #[strum(to_string = "CPU pressure")]
    Pressure,
    Throttling,
}

impl Timeline {
    pub fn new(
        status: &SizingStatus,
        history: &ContainerHistory,
        container: &str,
        resource: Resource,
        period: Range<i64>,
    ) -> Self {
        let levels = |track: Track| {
            let all = history.samples(track).map(move |(at, value)| Level { during: at..at + track.seconds(), value });
            all.filter(|level| level.during.end > period.start && level.during.start < period.end)
        };
        let changed = status.changes.last().map(|change| change.at.0.as_second());
        let tracks = Track::of_sizes(resource);
        let now = status.sizes_of(container, resource);
        let mut sizes =
            [0, 1, 2].map(|index| SizeSeries::new(levels(tracks[index]).collect(), now[index], changed, &period));
        if let Some(first) = status.changes.iter().find(|change| !change.revert).map(|change| change.at.0.as_second()) {
            // A full list of changes may have lost its oldest, and then the size before its first is unknown.
            let has_every_change = status.changes.iter().filter(|change| !change.revert).count() < MAX_CHANGES;
            let baseline = match status.baseline.get(container).or(status.injected.get(container)) {
                Some(&baseline) if has_every_change => baseline,
                _ => Resources::default(),
            };
            let before = [baseline.requests[resource], baseline.limits[resource], None];
            sizes.iter_mut().zip(before).for_each(|(size, before)| size.began_as(before, first, &period));
        }

        let instant = |kind, at: i64, text| Marker { kind, during: at..at, text };
        let changes =
            status.changes.iter().map(|one| instant(MarkerKind::Change, one.at.0.as_second(), one.message.clone()));
        let incidents = status.reliability.iter().flat_map(|all| &all.recent);
        let kind = if resource == Resource::Cpu { MarkerKind::Pressure } else { MarkerKind::Kill };
        let incidents = incidents.filter(|one| one.container == container && one.resource == resource);
        let mut markers: Vec<_> = changes
            .chain(incidents.map(|one| instant(kind, one.at.0.as_second(), explanation::describe(one))))
            .collect();
        markers.retain(|marker| (period.start..=period.end).contains(&marker.during.start));
        if resource == Resource::Cpu {
            let throttled = joined(levels(Track::Throttle).filter(|level| level.value >= THROTTLED), |_, _| true);
            markers.extend(throttled.into_iter().map(|Level { during, value }| Marker {
                kind: MarkerKind::Throttling,
                during,
                text: format!("throttled for up to {value:.2} s in each second"),
            }));
            markers.extend(joined(levels(Track::Pressure), |_, _| true).into_iter().map(|Level { during, value }| {
                Marker {
                    kind: MarkerKind::Pressure,
                    during,
                    text: format!("its node stalled for up to {value:.0}% of the time"),
                }
            }));
        }
        let stretch = ((period.end - period.start) / MAX_POINTS).max(1);
        let usage =
            joined(levels(Track::steady(resource)), |a, b| a.during.start / stretch == b.during.start / stretch);
        Self { resource, period, usage, sizes, markers }
    }
}

impl SizeSeries {
    /// History is saved only hourly, so the Sizing's current size covers the time since the last record or the last
    /// change.
    fn new(recorded: Vec<Level>, now: Option<Quantity>, changed: Option<i64>, period: &Range<i64>) -> Self {
        let newest = recorded.last().map(|last| last.during.start);
        let since = newest.into_iter().chain(changed).max().unwrap_or(period.end).clamp(period.start, period.end);
        let mut levels = joined(recorded.into_iter(), |a, b| a.value == b.value);
        if let Some(last) = levels.last_mut() {
            last.during.end = since;
        }
        levels.extend(now.map(|now| Level { during: since..period.end, value: now.as_f64() }));
        let assumed = levels.first().map(|first| Level { during: period.start..first.during.start, ..*first });
        Self { now, levels, assumed: assumed.filter(|level| !level.during.is_empty()) }
    }

    /// Assumes the size `before` up to snug's first change, if the records begin after that change and so say nothing
    /// of the earlier time.
    fn began_as(&mut self, before: Option<Quantity>, first_change: i64, period: &Range<i64>) {
        let Some(first) =
            self.levels.first_mut().filter(|first| first_change < first.during.start + Track::CpuRequest.seconds())
        else {
            return;
        };
        first.during.start = first.during.start.max(first_change).min(first.during.end);
        let during = period.start..first_change;
        self.assumed = match before {
            Some(before) if !during.is_empty() => Some(Level { during, value: before.as_f64() }),
            _ => None,
        };
    }
}

/// Merges neighbours that touch and are alike, at the higher value.
fn joined(levels: impl Iterator<Item = Level>, are_alike: impl Fn(&Level, &Level) -> bool) -> Vec<Level> {
    let mut all: Vec<Level> = Vec::new();
    for level in levels {
        match all.last_mut().filter(|last| last.during.end == level.during.start && are_alike(last, &level)) {
            Some(last) => (last.during.end, last.value) = (level.during.end, last.value.max(level.value)),
            None => all.push(level),
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{NOW, later, pod, quantity, sample};
    use crate::model::history::{Recorder, Sample};

    fn timeline(resource: Resource, first_change: &str) -> Timeline {
        let mut recorder = Recorder::default();
        let throttled = |end| Sample { throttle: Some(0.5), ..sample(end, 1.0, 1e9) };
        recorder.record([sample("-4h", 1.0, 1e9), throttled("-3h"), throttled("-2h50m")]);
        recorder.record_sizes(later("-2h50m"), |_, _| [Some(quantity("2")), None, None]);
        let incident =
            |container| json!({"at": later("-2h"), "resource": "memory", "pod": "p", "container": container});
        let status = json!({
            "baseline": pod("app 3/- 1Gi/-").sizes(), "nextPod": pod("app 500m/- 1Gi/-").sizes(),
            "changes": [{"at": later(first_change), "message": ""}, {"at": later("-1h"), "message": ""}],
            "reliability": {"oomKills": 2, "cpuPressureEvents": 0, "recent": [incident("app"), incident("proxy")]},
        });
        let period = later("-6h").as_second()..NOW.as_second();
        Timeline::new(&serde_json::from_value(status).unwrap(), &recorder.history["app"], "app", resource, period)
    }

    fn minutes(during: &Range<i64>) -> [i64; 2] {
        [during.start, during.end].map(|at| (at - NOW.as_second()) / 60)
    }

    #[test]
    fn gaps_stay_gaps_and_the_sizing_speaks_from_its_last_change() {
        let Timeline { usage, sizes: [request, limit, _], .. } = timeline(Resource::Cpu, "-5h");
        assert_eq!(
            usage.iter().map(|level| minutes(&level.during)).collect::<Vec<_>>(),
            [[-245, -240], [-185, -180], [-175, -170]]
        );
        let each = request
            .assumed
            .iter()
            .chain(&request.levels)
            .map(|level| (minutes(&level.during), (level.value * 10.0).round()));
        assert_eq!(each.collect::<Vec<_>>(), [([-360, -300], 30.0), ([-180, -60], 20.0), ([-60, 0], 5.0)]);
        assert_eq!(limit.levels, []);
    }

    #[test]
    fn each_chart_marks_what_happened_to_its_container_and_resource_in_its_period() {
        let marked = |resource| {
            timeline(resource, "-9h")
                .markers
                .iter()
                .map(|marker| (marker.kind, minutes(&marker.during)))
                .collect::<Vec<_>>()
        };
        assert_eq!(marked(Resource::Cpu), [(MarkerKind::Change, [-60, -60]), (MarkerKind::Throttling, [-195, -165])]);
        assert_eq!(marked(Resource::Memory), [(MarkerKind::Change, [-60, -60]), (MarkerKind::Kill, [-120, -120])]);
    }
}
