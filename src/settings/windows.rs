//! A policy's update schedule.

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::values::{excerpt, positive, switch};
use crate::api::policy::{Mode, ScheduleRule};
use crate::formats::cron::Cron;
use crate::formats::duration;
use crate::model::time::{earlier_by, later_by};

/// How many openings and closings to look through for a change of mode.
const MAX_EDGES: usize = 100;

/// The rules of an update schedule. Where several are active, the last wins.
#[derive(Debug, Default)]
pub struct Windows(pub(super) Vec<WindowRule>);

#[derive(Debug)]
pub(super) struct WindowRule {
    mode: Mode,
    increases_only: bool,
    /// When the window opens and how long it lasts, or `None` for a rule that is always active. The duration is elapsed
    /// time, whatever the clocks do.
    window: Option<(Cron, SignedDuration)>,
}

impl WindowRule {
    pub fn read(rule: &ScheduleRule) -> Result<Self, String> {
        let [schedule, duration] =
            [&rule.schedule, &rule.duration].map(|text| text.as_deref().map(str::trim).filter(|text| !text.is_empty()));
        let wrong = |field: &str, text: &str, fix: &str| format!(".{field} is {:?}; {fix}", excerpt(text));
        let window = match (schedule, duration) {
            _ if rule.name.0.is_empty() => return Err(".name is empty; name the rule".into()),
            (None, None) => None,
            (Some(schedule), Some(length)) => Some((
                Cron::read(schedule, &TimeZone::UTC).map_err(|fix| wrong("schedule", schedule, fix))?,
                duration::parse(length)
                    .map_err(String::from)
                    .and_then(positive)
                    .map_err(|fix| wrong("duration", length, &fix))?,
            )),
            _ => return Err(" has only one of schedule and duration; give both, or neither to be always active".into()),
        };
        let increases_only = rule
            .increases_only
            .as_ref()
            .map(|text| switch(&text.0).map_err(|fix| wrong("increasesOnly", &text.0, &fix)));
        Ok(Self { mode: rule.mode, increases_only: increases_only.transpose()?.unwrap_or(false), window })
    }

    /// Returns the first opening whose window has not closed yet.
    fn opening(&self, now: Timestamp) -> Option<Timestamp> {
        let (cron, length) = self.window.as_ref()?;
        cron.next_after(earlier_by(now, *length))
    }
}

impl Windows {
    pub fn mode(&self, now: Timestamp) -> Mode {
        self.active(now).map_or(Mode::Off, |rule| rule.mode)
    }

    pub fn holds_decreases(&self, now: Timestamp) -> bool {
        self.active(now).is_some_and(|rule| rule.increases_only)
    }

    /// Whether the mode is the same at all times.
    pub fn is_constant(&self) -> bool {
        let Some(always) = self.0.iter().rposition(|rule| rule.window.is_none()) else { return false };
        self.0[always..].iter().all(|rule| rule.mode == self.0[always].mode)
    }

    fn active(&self, now: Timestamp) -> Option<&WindowRule> {
        let active =
            |rule: &&WindowRule| rule.window.is_none() || rule.opening(now).is_some_and(|opening| opening <= now);
        self.0.iter().rfind(active)
    }

    /// Returns the mode that delivers an on-demand change while the schedule is `off`.
    pub fn usual_mode(&self) -> Option<Mode> {
        self.0.iter().map(|rule| rule.mode).rfind(|&mode| mode != Mode::Off)
    }

    /// Returns the next time that any window opens or closes.
    pub fn next_edge(&self, now: Timestamp) -> Option<Timestamp> {
        let edges = self.0.iter().filter_map(|rule| {
            let opening = rule.opening(now)?;
            let (_, length) = rule.window.as_ref()?;
            Some(if opening <= now { later_by(opening, *length) } else { opening })
        });
        edges.min().map(|edge| edge.max(later_by(now, SignedDuration::from_secs(1))))
    }

    /// Returns the next time that the mode changes, or that decreases are held or released.
    pub fn next_change(&self, now: Timestamp) -> Option<Timestamp> {
        let state = |time| (self.mode(time), self.holds_decreases(time));
        self.edges(now).find(|&edge| state(edge) != state(now))
    }

    fn edges(&self, now: Timestamp) -> impl Iterator<Item = Timestamp> {
        std::iter::successors(self.next_edge(now), |&edge| self.next_edge(edge)).take(MAX_EDGES)
    }

    pub fn next_opening(&self, now: Timestamp) -> Option<Timestamp> {
        self.usual_mode()?;
        self.edges(now).find(|&edge| self.mode(edge) != Mode::Off)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::policy::Mode::*;
    use crate::fixtures::yaml;

    fn windows(rules: &[&str]) -> Windows {
        Windows(rules.iter().map(|rule| WindowRule::read(&yaml(&format!("{{name: r, {rule}}}"))).unwrap()).collect())
    }

    fn at(text: &str) -> Timestamp {
        format!("2027-{text}Z").parse().unwrap()
    }

    #[test]
    fn later_active_rules_win_and_none_means_off() {
        let nightly = "mode: recreate, schedule: '0 22 * * *', duration: 4h";
        let freeze = "mode: off, schedule: '0 0 * * SAT', duration: 48h";
        let cases: [(&[&str], &str, Mode); 8] = [
            (&[], "01-04T12:00", Off),
            (&[nightly], "01-04T21:59:59", Off),
            (&[nightly], "01-04T22:00", Recreate),
            (&[nightly], "01-05T01:59:59", Recreate),
            (&[nightly], "01-05T02:00", Off),
            (&["mode: oncreate", nightly], "01-04T12:00", OnCreate),
            (&[nightly, "mode: oncreate"], "01-04T23:00", OnCreate),
            (&["mode: inplace", nightly, freeze], "01-09T23:00", Off),
        ];
        for (rules, now, mode) in cases {
            assert_eq!(windows(rules).mode(at(now)), mode, "{rules:?} {now}");
        }
        assert_eq!(windows(&[nightly, freeze]).next_opening(at("01-09T12:00")), Some(at("01-11T00:00")));
    }

    #[test]
    fn a_window_keeps_its_local_time_and_its_length_when_the_clocks_change() {
        let cases = [
            ("30 2", "03-13T00:00", "03-13T07:30", "03-13T08:30"),
            ("30 2", "03-14T00:00", "03-14T07:00", "03-14T08:00"),
            ("30 2", "03-15T00:00", "03-15T06:30", "03-15T07:30"),
            ("30 1", "11-07T00:00", "11-07T05:30", "11-07T06:30"),
            ("30 1", "11-07T06:30", "11-08T06:30", "11-08T07:30"),
        ];
        for (time, now, opens, closes) in cases {
            let windows =
                windows(&[&format!("mode: inplace, schedule: 'TZ=America/New_York {time} * * *', duration: 1h")]);
            assert_eq!(
                (windows.next_opening(at(now)), windows.next_edge(at(opens))),
                (Some(at(opens)), Some(at(closes)))
            );
            assert_eq!([now, opens, closes].map(|time| windows.mode(at(time))), [Off, InPlace, Off], "{now}");
        }
    }
}
