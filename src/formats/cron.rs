//! Five-field cron expressions in a time zone.

use croner::parser::{CronParser, Seconds, Year};
use jiff::Timestamp;
use jiff::tz::{TimeZone, TimeZoneDatabase};

const FIX: &str = "write five cron fields, such as 30 2 * * MON-FRI";
const LONGEST: usize = 200;
/// A time in the year 4950. croner searches until the year 5000, so from here it soon gives up on what never fires.
const LATE: Timestamp = Timestamp::constant(94_040_000_000, 0);

/// A cron expression in a time zone. A time that a change of the clocks skips fires right after the gap, and a time
/// that it repeats fires once.
#[derive(Clone, Debug, PartialEq)]
pub struct Cron {
    pattern: Box<croner::Cron>,
    zone: TimeZone,
}

/// Looks a zone up in the database in the binary, so that every replica and every command line agree.
pub fn zone(name: &str) -> Result<TimeZone, &'static str> {
    let found = TimeZoneDatabase::bundled().get(name).ok().filter(|zone| !zone.is_unknown());
    found.ok_or("write an IANA time zone, such as Europe/Berlin")
}

impl Cron {
    /// Parses an expression, which may name its own zone first, as in `TZ=Europe/Berlin`.
    pub fn read(text: &str, default_zone: &TimeZone) -> Result<Self, &'static str> {
        let named =
            text.strip_prefix("TZ=").or(text.strip_prefix("CRON_TZ=")).and_then(|remaining| remaining.split_once(' '));
        let (zone, fields) = match named {
            Some((name, fields)) => (zone(name)?, fields.trim()),
            None => (default_zone.clone(), text),
        };
        let has_gap = fields.split_whitespace().any(|field| field.split(',').all(str::is_empty));
        if fields.len() > LONGEST || !fields.is_ascii() || has_gap {
            return Err(FIX);
        }
        let fields = if fields == "@midnight" { "@daily" } else { fields };
        let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true);
        let cron = Self { pattern: Box::new(parser.build().parse(fields).map_err(|_| FIX)?), zone };
        cron.next_after(LATE).ok_or("name a day that exists")?;
        Ok(cron)
    }

    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        let whole = Timestamp::from_second(time.as_second()).ok()?;
        Some(self.pattern.find_next_occurrence(&whole.to_zoned(self.zone.clone()), false).ok()?.timestamp())
    }
}

/// Replaces each `H`, `H(7-9)` and `H/6` with values that `seed` picks.
pub fn unhash(text: &str, seed: u32) -> Result<String, &'static str> {
    // Days stop at 28, which every month has.
    const RANGES: [(u32, u32); 5] = [(0, 59), (0, 23), (1, 28), (1, 12), (0, 6)];
    let fields: Vec<&str> = text.split_whitespace().collect();
    if fields.len() != RANGES.len() {
        return Err(FIX);
    }
    let mut remaining = seed;
    let unhashed = fields.into_iter().zip(RANGES).map(|(field, range)| {
        let pick = remaining;
        remaining /= range.1 + 1;
        let items = field.split(',').map(|item| match item.strip_prefix(['H', 'h']) {
            Some(hashed) => unhash_item(hashed, range, pick).ok_or("write H, H(7-9) or H/6, within the field's range"),
            None => Ok(item.to_owned()),
        });
        items.collect::<Result<Vec<_>, _>>().map(|items| items.join(","))
    });
    Ok(unhashed.collect::<Result<Vec<_>, _>>()?.join(" "))
}

fn unhash_item(item: &str, (least, most): (u32, u32), pick: u32) -> Option<String> {
    let (range, step) = item.split_once('/').map_or((item, None), |(range, step)| (range, Some(step)));
    let (low, high) = match range {
        "" => (least, most),
        _ => {
            let (low, high) = range.strip_prefix('(')?.strip_suffix(')')?.split_once('-')?;
            (low.parse().ok()?, high.parse().ok()?)
        }
    };
    let span = (least <= low && low <= high && high <= most).then(|| high - low + 1)?;
    match step {
        None => Some((low + pick % span).to_string()),
        Some(step) => Some(format!("{}-{high}/{step}", low + pick.checked_rem(span.min(step.parse().ok()?))?)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn firings(text: &str, after: &str) -> [String; 2] {
        let cron = Cron::read(text, &TimeZone::UTC).unwrap();
        let first = cron.next_after(after.parse().unwrap()).unwrap();
        [first, cron.next_after(first).unwrap()].map(|time| time.strftime("%m-%d %H:%M").to_string())
    }

    #[test]
    fn firings_follow_the_zones_clock() {
        let cases = [
            ("0 2 * * MON-FRI", "2027-01-01T02:00:00.5Z", ["01-04 02:00", "01-05 02:00"]),
            ("0 9 * * SATL", "2027-01-01T00:00:00Z", ["01-30 09:00", "02-27 09:00"]),
            ("0 0 * * 7", "2027-01-01T00:00:00Z", ["01-03 00:00", "01-10 00:00"]),
            ("5/30 * ? * *", "2027-01-01T00:00:00Z", ["01-01 00:05", "01-01 00:35"]),
            ("@midnight", "2027-01-01T00:00:00Z", ["01-02 00:00", "01-03 00:00"]),
            ("TZ=Europe/Berlin 30 2 * * *", "2027-03-27T12:00:00Z", ["03-28 01:00", "03-29 00:30"]),
            ("CRON_TZ=Europe/Berlin 30 2 * * *", "2027-10-30T12:00:00Z", ["10-31 00:30", "11-01 01:30"]),
        ];
        for (text, after, expected) in cases {
            assert_eq!(firings(text, after), expected, "{text}");
        }
    }

    #[test]
    fn what_is_no_cron_or_never_fires_is_refused() {
        for text in
            ["", "* * * *", "0 0 0 * * *", "61 * * * *", "0 0 30 2 *", "*/0 * * * *", "TZ=Mars/Olympus 0 0 * * *"]
        {
            assert!(Cron::read(text, &TimeZone::UTC).is_err(), "{text}");
        }
    }

    #[test]
    fn a_field_with_no_value_is_refused_before_any_search() {
        for text in [", 0 * * MON-FRI", "0 ,, * * *"] {
            assert_eq!(Cron::read(text, &TimeZone::UTC), Err(FIX), "{text}");
        }
    }

    #[test]
    fn the_rarest_day_is_found_to_exist() {
        assert_eq!(firings("0 0 * 2 SUN#5", "2027-01-01T00:00:00Z"), ["02-29 00:00", "02-29 00:00"]);
    }

    #[test]
    fn a_hash_picks_within_its_range() {
        assert_eq!(unhash("H H(7-9) H * THU", 61).as_deref(), Ok("1 8 1 * THU"));
        assert_eq!(unhash("0 H/6,H(0-3)/2 * * *", 300).as_deref(), Ok("0 5-23/6,1-3/2 * * *"));
        for text in ["H(9-7) * * * *", "0 H(0-24) * * *", "0 H/0 * * *", "Hx * * * *", "H H"] {
            assert!(unhash(text, 1).is_err(), "{text}");
        }
    }
}
