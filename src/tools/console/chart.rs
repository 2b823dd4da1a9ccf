//! Charts, as SVG. Their colours come from the style sheet, and each mark has a title for the pointer and for screen
//! readers.

use std::fmt::Write;
use std::ops::Range;

use jiff::Timestamp;
use maud::{Markup, html};
use strum::VariantArray;

use super::parts;
use crate::model::resources::Resource;
use crate::tools::views::text::roughly;
use crate::tools::views::timeline::{Level, Marker, MarkerKind, Timeline};

const WIDTH: f64 = 560.0;
const HEIGHT: f64 = 220.0;
/// The space to the right of the plot shows the current sizes. Otherwise a change of a moment ago would be too narrow
/// to see.
const PLOT_X: Range<f64> = 62.0..530.0;
/// The space above the plot is a lane for markers.
const PLOT_Y: Range<f64> = 24.0..196.0;
/// A limit is left off the chart if it is over this many times every other value, since it would flatten them.
const FURTHEST_LIMIT: f64 = 4.0;
const SIZES: [(&str, &str); 3] = [("request", "Request"), ("limit", "Limit"), ("recommended", "Recommended")];

struct Scale<'a> {
    period: &'a Range<i64>,
    /// The distance between the lines of the grid, in cores or bytes.
    step: f64,
    top: f64,
}

impl<'a> Scale<'a> {
    fn new(Timeline { resource, period, usage, sizes: [request, limit, recommended], .. }: &'a Timeline) -> Self {
        let highest = |levels: &[Level]| levels.iter().map(|level| level.value).fold(0.0, f64::max);
        let drawn = [usage, &request.levels, request.assumed.as_slice(), &recommended.levels];
        let most = drawn.map(highest).into_iter().fold(0.0, f64::max);
        let limits = limit.levels.iter().map(|level| level.value).filter(|&limit| limit <= most * FURTHEST_LIMIT);
        let quarter = (limits.fold(most, f64::max) * 1.04 / 4.0).max(resource.step().as_f64());
        let step = match resource {
            Resource::Memory => quarter.log2().ceil().exp2(),
            Resource::Cpu => {
                let power = 10_f64.powf(quarter.log10().floor());
                [1.0, 2.0, 5.0].into_iter().find(|factor| factor * power >= quarter).unwrap_or(10.0) * power
            }
        };
        Self { period, step, top: (quarter * 4.0 / step).ceil() * step }
    }

    fn x(&self, at: i64) -> f64 {
        let share = (at - self.period.start) as f64 / (self.period.end - self.period.start) as f64;
        tenths(PLOT_X.start + share.clamp(0.0, 1.0) * (PLOT_X.end - PLOT_X.start))
    }

    fn y(&self, value: f64) -> f64 {
        tenths(PLOT_Y.end - value / self.top * (PLOT_Y.end - PLOT_Y.start))
    }

    /// Draws each level as a horizontal line, and joins those that touch.
    fn steps<'b>(&self, levels: impl IntoIterator<Item = &'b Level>) -> String {
        let mut path = String::new();
        let mut last = None;
        for Level { during, value } in levels.into_iter().filter(|level| level.value <= self.top) {
            let command = if last.replace(during.end) == Some(during.start) { 'L' } else { 'M' };
            _ = write!(path, "{command}{} {}H{}", self.x(during.start), self.y(*value), self.x(during.end));
        }
        path
    }

    /// Draws a line through the middle of each level, and the area under it.
    fn curve(&self, levels: &[Level]) -> (String, String) {
        let mut line = String::new();
        let mut area = String::new();
        for run in levels.chunk_by(|a, b| a.during.end == b.during.start) {
            let (Some(first), Some(last)) = (run.first(), run.last()) else { continue };
            let middles = run.iter().map(|level| (level.during.start.midpoint(level.during.end), level.value));
            let points =
                [(first.during.start, first.value)].into_iter().chain(middles).chain([(last.during.end, last.value)]);
            let points: String = points.map(|(at, value)| format!("{} {} ", self.x(at), self.y(value))).collect();
            _ = write!(line, "M{points}");
            _ = write!(area, "M{points}V{}H{}Z", PLOT_Y.end, self.x(first.during.start));
        }
        (line, area)
    }

    fn ticks(&self) -> impl Iterator<Item = (i64, String)> {
        let Range { start, end } = *self.period;
        let step =
            [600, 3600, 4 * 3600, 86_400].into_iter().find(|step| (end - start) / step <= 7).unwrap_or(3 * 86_400);
        (start / step + 1..=end / step)
            .map(move |index| (index * step, clock(index * step, if step < 86_400 { "%H:%M" } else { "%b %-d" })))
    }
}

pub fn timeline(container: &str, timeline @ Timeline { resource, usage, sizes, markers, .. }: &Timeline) -> Markup {
    let scale = Scale::new(timeline);
    let title = parts::title(*resource);
    let (line, area) = scale.curve(usage);
    html! {
        figure.chart {
            figcaption { (title) }
            svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } role="group" aria-label={ (title) " of " (container) } {
                @for value in (0..=(scale.top / scale.step).round() as u32).map(|index| f64::from(index) * scale.step) {
                    line.rule x1=(PLOT_X.start) x2=(WIDTH - 4.0) y1=(scale.y(value)) y2=(scale.y(value)) {}
                    text x=(PLOT_X.start - 8.0) y=(scale.y(value) + 4.0) text-anchor="end" { (roughly(*resource, value)) }
                }
                text x=(WIDTH - 4.0) y=(HEIGHT - 6.0) text-anchor="end" { "Now" }
                @for (at, label) in scale.ticks().filter(|(at, _)| scale.x(*at) < PLOT_X.end - 22.0) {
                    text x=(scale.x(at)) y=(HEIGHT - 6.0) text-anchor="middle" { (label) }
                }
                path.area d=(area) {}
                path.line.usage d=(line) {}
                @for (size, (class, _)) in sizes.iter().zip(SIZES) {
                    path class={ "line assumed " (class) } d=(scale.steps(&size.assumed)) {}
                    path class={ "line " (class) } d=(scale.steps(&size.levels)) {}
                    @if let Some(now) = size.now.filter(|now| now.as_f64() <= scale.top) {
                        path class={ "line " (class) } d={ "M" (PLOT_X.end) " " (scale.y(now.as_f64())) "H" (WIDTH - 4.0) } {}
                    }
                }
                @for Level { during, value } in usage {
                    rect.spot x=(scale.x(during.start)) width=(tenths(scale.x(during.end) - scale.x(during.start))) y=(PLOT_Y.start) height=(PLOT_Y.end - PLOT_Y.start) aria-hidden="true" {
                        title { (clock(during.start, "%b %-d, %H:%M")) ": " (roughly(*resource, *value)) }
                    }
                }
                @if usage.is_empty() { text.none x=(PLOT_X.start.midpoint(PLOT_X.end)) y=(PLOT_Y.end - 12.0) text-anchor="middle" { "No usage in this period" } }
                @for one in markers { (marker(&scale, one)) }
            }
            (legend(timeline, scale.top))
        }
    }
}

fn marker(scale: &Scale<'_>, Marker { kind, during, text }: &Marker) -> Markup {
    let x = scale.x(during.start);
    let label = format!("{kind}, {}: {text}", clock(during.start, "%b %-d, %H:%M"));
    html! {
        g class={ "marker " (class_of(*kind)) } role="img" aria-label=(label) {
            title { (label) }
            @match kind {
                _ if !during.is_empty() => rect x=(x) y=(if *kind == MarkerKind::Throttling { 1 } else { 18 }) width=((scale.x(during.end) - x).max(3.0)) height="4" rx="2" {},
                MarkerKind::Change => circle cx=(x) cy="12" r="3" {},
                _ => {
                    line x1=(x) x2=(x) y1="16" y2=(PLOT_Y.end) {}
                    path d={ "M" (x) " 18l-6-11h12z" } {}
                },
            }
        }
    }
}

fn legend(Timeline { resource, sizes, markers, .. }: &Timeline, top: f64) -> Markup {
    html! {
        ul.legend {
            li.usage { "Usage" }
            @for (now, (class, label)) in sizes.iter().zip(SIZES).filter_map(|(size, named)| Some((size.now?, named))) {
                li class=(class) { (label) " " strong { (resource.show(now)) } @if now.as_f64() > top { " (off the chart)" } }
            }
            @for kind in MarkerKind::VARIANTS.iter().filter(|&&kind| markers.iter().any(|marker| marker.kind == kind)) {
                li class={ "dot " (class_of(*kind)) } { (kind) }
            }
        }
    }
}

/// Draws a column for each day's count of OOM kills.
pub fn days(counts: &[(i64, usize)]) -> Markup {
    let most = counts.iter().map(|(_, count)| *count).max().unwrap_or(0).max(4) as f64;
    let width = 336.0 / counts.len() as f64;
    html! {
        svg.days viewBox="0 0 336 150" role="group" aria-label="OOM kills by day" {
            @for (index, &(day, count)) in counts.iter().enumerate() {
                @let (x, height) = (index as f64 * width, tenths(count as f64 / most * 108.0).max(2.0));
                rect.kill[count > 0] x=(x + 3.0) y=(128.0 - height) width=(width - 6.0) height=(height) rx="2" role="img" {
                    title { (clock(day, "%b %-d")) ": " (count) }
                }
                @if count > 0 { text x=(x + width / 2.0) y=(122.0 - height) text-anchor="middle" { (count) } }
                @if index == 0 { text x="3" y="146" { (clock(day, "%b %-d")) } }
            }
            text x="333" y="146" text-anchor="end" { "Today" }
        }
    }
}

pub fn bar(class: &str, share: f64) -> Markup {
    html! { svg width="100%" height="8" aria-hidden="true" { rect.track width="100%" height="8" rx="4" {} rect class=(class) width={ (tenths(share * 100.0)) "%" } height="8" rx="4" {} } }
}

fn class_of(kind: MarkerKind) -> &'static str {
    match kind {
        MarkerKind::Change => "change",
        MarkerKind::Kill => "kill",
        MarkerKind::Pressure => "pressure",
        MarkerKind::Throttling => "throttling",
    }
}

fn clock(second: i64, format: &str) -> String {
    Timestamp::from_second(second).unwrap_or_default().strftime(format).to_string()
}

fn tenths(value: f64) -> f64 {
    (value * 10.0).round() / 10.0
}
