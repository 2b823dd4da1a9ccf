//! The times in cells. What one cell leaves open, such as whether its day or its month comes first, the others settle.

use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::TimeZone;

/// The years 2000 to 2099, in a spreadsheet's count of days.
const SERIAL_DAYS: std::ops::Range<f64> = 36_526.0..73_051.0;
const SERIAL_DAY_OF_1970: f64 = 25_569.0;
const DATES_WITH_MONTH_NAMES: [&str; 6] = ["%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%d-%b-%y", "%d-%b-%Y"];
const CLOCKS: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"];

/// What a file's times have shown of how they are written.
#[derive(Default)]
pub struct Calendar {
    is_day_first: Option<bool>,
    /// Whether some number is no spreadsheet's date, so that none is.
    counts_seconds: bool,
}

impl Calendar {
    pub fn learn(&mut self, cell: &str) {
        if let Ok(number) = cell.parse::<f64>() {
            self.counts_seconds |= !SERIAL_DAYS.contains(&number);
        } else if let Some(([first, second, _], _)) = split_date(cell).filter(|([first, ..], _)| *first <= 31) {
            let is_dotted = cell.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with('.');
            let proof = if first > 12 || is_dotted { Some(true) } else { (second > 12).then_some(false) };
            self.is_day_first = self.is_day_first.or(proof);
        }
    }

    /// Reads a time. One with no zone is in UTC.
    pub fn read(&self, cell: &str) -> Result<Timestamp, String> {
        let read = match cell.parse::<f64>() {
            Ok(number) if number.is_finite() => self.count(cell, number),
            _ => standard(cell),
        };
        let read = read.or_else(|| with_month_name(cell));
        let read = match (read, split_date(cell)) {
            (None, Some((date, clock))) => {
                let [year, month, day] = self.order(date).ok_or_else(|| {
                    format!("the time is {cell:.40?}, which could have its day or its month first; write it like 2026-01-31 12:00")
                })?;
                let date = month.try_into().ok().zip(day.try_into().ok());
                date.and_then(|(month, day)| at_clock(Date::new(year, month, day).ok()?, clock))
            }
            _ => read,
        };
        read.ok_or_else(|| format!("the time is {cell:.40?}; write Unix seconds, or a time like 2026-01-31T12:00:00Z"))
    }

    fn count(&self, cell: &str, number: f64) -> Option<Timestamp> {
        if !self.counts_seconds {
            return Timestamp::from_second(((number - SERIAL_DAY_OF_1970) * 86_400.0).round() as i64).ok();
        }
        // As a count, a time like 20260131120000 would be centuries ahead or decades ago.
        if cell.starts_with("20")
            && [8, 12, 14].contains(&cell.len())
            && let Ok(civil) = DateTime::strptime("%Y%m%d%H%M%S", format!("{cell:0<14}"))
        {
            return TimeZone::UTC.to_timestamp(civil).ok();
        }
        // Seconds reach 10^11 in the year 5138, and milliseconds did in 1973. So it is with each finer unit.
        let seconds = [1.0, 1e3, 1e6, 1e9].into_iter().map(|parts| number / parts).find(|&seconds| seconds <= 1e11)?;
        Timestamp::from_second(seconds as i64).ok()
    }

    /// Puts a date's numbers in the order of year, month and day.
    fn order(&self, [first, second, third]: [i16; 3]) -> Option<[i16; 3]> {
        if first > 31 {
            return Some([first, second, third]);
        }
        let year = if third < 100 { third + 2000 } else { third };
        Some(if self.is_day_first? { [year, second, first] } else { [year, first, second] })
    }
}

/// Reads ISO 8601, RFC 2822, and what Go and `date` print.
fn standard(cell: &str) -> Option<Timestamp> {
    let zoned = cell.parse().or_else(|_| Timestamp::strptime("%Y-%m-%d %H:%M:%S%.f %z", cell.trim_end_matches(" UTC")));
    zoned.or_else(|_| jiff::fmt::rfc2822::parse(cell).map(|zoned| zoned.timestamp())).ok().or_else(|| {
        let civil = cell.trim_end_matches(" UTC").parse();
        TimeZone::UTC.to_timestamp(civil.or_else(|_| DateTime::strptime("%a %b %d %H:%M:%S UTC %Y", cell)).ok()?).ok()
    })
}

/// Splits a cell like `31/1/2026 12:00` into its date's three numbers and the time of day.
fn split_date(cell: &str) -> Option<([i16; 3], &str)> {
    let (date, clock) = cell.split_once(' ').unwrap_or((cell, "0:00"));
    let numbers = date.trim_end_matches(',').split(['/', '.', '-']).map(|number| number.parse().ok());
    Some((numbers.collect::<Option<Vec<_>>>()?.try_into().ok()?, clock.trim()))
}

fn with_month_name(cell: &str) -> Option<Timestamp> {
    DATES_WITH_MONTH_NAMES.into_iter().find_map(|format| {
        let (date, length) = BrokenDownTime::parse_prefix(format, cell).ok()?;
        let rest = cell.get(length..)?.trim_start_matches(',');
        at_clock(date.to_date().ok()?, if rest.is_empty() { "0:00" } else { rest.strip_prefix(' ')? })
    })
}

fn at_clock(date: Date, clock: &str) -> Option<Timestamp> {
    let time = CLOCKS.into_iter().find_map(|format| Time::strptime(format, clock).ok())?;
    TimeZone::UTC.to_timestamp(date.to_datetime(time)).ok()
}
