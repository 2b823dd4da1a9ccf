//! The `schedule` setting: when a workload may take its next scheduled change.
//!
//! Nothing is stored for a tick that changes nothing, so a workload at rest costs no writes.

use std::str::FromStr;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use crate::formats::cron::{Cron, unhash};
use crate::formats::duration;
use crate::model::time::{earlier_by, later_by};

const HOUR: SignedDuration = SignedDuration::from_hours(1);
/// The least time between two scheduled changes. A tick that comes sooner is skipped.
const MIN_CHANGE_INTERVAL: SignedDuration = SignedDuration::from_mins(30);

#[derive(Clone, Debug, PartialEq)]
pub enum Schedule {
    Never,
    /// Each workload has its own offset into the period.
    Every(SignedDuration),
    /// A cron expression, with any `H` still in it.
    Cron(String),
}

/// The times at which a schedule lets one workload change.
pub struct Ticks<'a> {
    pub schedule: &'a Schedule,
    pub zone: &'a TimeZone,
    pub seed: u32,
}

impl FromStr for Schedule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let schedule = match text.to_ascii_lowercase().as_str() {
            "@never" => Self::Never,
            "@hourly" => Self::Every(HOUR),
            "@daily" => Self::Every(HOUR * 24),
            "@weekly" => Self::Every(HOUR * 24 * 7),
            "@midnight" => Self::Cron("H H(0-2) * * *".into()),
            _ if text.contains(' ') => Self::Cron(text.into()),
            _ => Self::Every(duration::parse(text).map_err(
                |_| "write @hourly, @daily, @weekly, @midnight, @never, a duration such as 12h or five cron fields",
            )?),
        };
        match &schedule {
            Self::Every(SignedDuration::ZERO) => return Ok(Self::Never),
            Self::Every(period) if *period < HOUR => return Err("write PT1H or longer".into()),
            Self::Cron(text) => {
                let fields = unhash(text, 0)?;
                Cron::read(&fields, &TimeZone::UTC)?;
                if fields.split(' ').next().is_none_or(|minute| minute.parse::<u8>().is_err()) {
                    return Err("it may run hourly at most, so give a single minute or H".into());
                }
            }
            _ => {}
        }
        Ok(schedule)
    }
}

impl Ticks<'_> {
    /// Returns when the next change may be made, which may be in the past. A period's tick waits until it is used. A
    /// cron's tick names a time of day, and lapses after an hour.
    pub fn next(&self, last_change: Option<Timestamp>, now: Timestamp) -> Option<Timestamp> {
        let earliest = last_change.map(|last| later_by(last, MIN_CHANGE_INTERVAL));
        match (self.schedule, earliest) {
            (Schedule::Every(_), None) => Some(now),
            (Schedule::Every(_), Some(earliest)) => self.after(earliest),
            _ => self.after(earlier_by(now, HOUR).max(earliest.unwrap_or(Timestamp::MIN))),
        }
    }

    /// Returns the time between the next two ticks after `time`.
    pub fn period(&self, time: Timestamp) -> Option<SignedDuration> {
        let first = self.after(time)?;
        Some(self.after(first)?.duration_since(first))
    }

    /// Lists the ticks that would each make a change, in the `span` after a change at `time`.
    pub fn within(&self, time: Timestamp, span: SignedDuration) -> impl Iterator<Item = Timestamp> {
        let all = std::iter::successors(Some(time), |&last| self.after(later_by(last, MIN_CHANGE_INTERVAL)));
        all.skip(1).take_while(move |&tick| tick <= later_by(time, span))
    }

    fn after(&self, time: Timestamp) -> Option<Timestamp> {
        match self.schedule {
            Schedule::Never => None,
            Schedule::Every(period) => {
                let elapsed = (time.as_second() - i64::from(self.seed)).checked_rem_euclid(period.as_secs())?;
                Timestamp::from_second(time.as_second() - elapsed + period.as_secs()).ok()
            }
            Schedule::Cron(text) => Cron::read(&unhash(text, self.seed).ok()?, self.zone).ok()?.next_after(time),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fixtures::{NOW, seeded};
    use crate::formats::cron::zone;

    fn next(text: &str, zone_name: &str, seed: u32, last: Option<&str>, now: &str) -> Option<String> {
        let time = |text: &str| format!("2027-01-{text}:00Z").parse().unwrap();
        let ticks = Ticks { schedule: &text.parse().unwrap(), zone: &zone(zone_name).unwrap(), seed };
        ticks.next(last.map(time), time(now)).map(|next| next.strftime("%dT%H:%M").to_string())
    }

    #[test]
    fn every_form_of_the_grammar_has_its_ticks() {
        let cases = [
            ("@never", None),
            ("P0D", None),
            ("@hourly", Some("04T13:01")),
            ("@DAILY", Some("05T00:01")),
            ("P1D", Some("05T00:01")),
            ("PT6H", Some("04T18:01")),
            ("@weekly", Some("07T00:01")),
            ("@midnight", Some("05T01:01")),
            ("H H(7-9) * * MON,WED", Some("06T08:01")),
            ("0 1,13 * * *", Some("04T13:00")),
            ("15 6 * * SATL", Some("30T06:15")),
        ];
        for (text, expected) in cases {
            assert_eq!(next(text, "UTC", 61, Some("04T12:00"), "04T12:00").as_deref(), expected, "{text}");
        }
        assert_eq!(next("0 9 * * *", "Asia/Tokyo", 0, None, "04T12:00").as_deref(), Some("05T00:00"));
    }

    #[test]
    fn a_missed_tick_waits_under_a_period_and_lapses_under_cron() {
        let cases = [
            ("@daily", "09T12:00", "05T00:00"),
            ("0 0 * * *", "09T00:59", "09T00:00"),
            ("0 0 * * *", "09T01:00", "10T00:00"),
        ];
        for (text, now, expected) in cases {
            assert_eq!(next(text, "UTC", 0, Some("04T12:00"), now).as_deref(), Some(expected), "{text} {now}");
        }
    }

    #[test]
    fn nothing_runs_faster_than_hourly() {
        for text in ["PT30M", "* * * * *", "*/30 * * * *", "0,30 * * * *", "H/15 * * * *", "@minutely", "59m", ""] {
            assert!(text.parse::<Schedule>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn a_tick_comes_after_the_least_interval_and_within_a_period(
            seed: u32, offset in 0..400 * 86_400_i64, text in prop::sample::select(vec!["@daily", "@midnight", "H H * * *"]),
        ) {
            let last = NOW + SignedDuration::from_secs(offset);
            let ticks = Ticks { schedule: &text.parse().unwrap(), zone: &zone("America/New_York").unwrap(), seed };
            let wait = ticks.next(Some(last), last).unwrap().duration_since(last);
            prop_assert!(wait > MIN_CHANGE_INTERVAL && wait <= MIN_CHANGE_INTERVAL + HOUR * 25);
        }
    }
}
