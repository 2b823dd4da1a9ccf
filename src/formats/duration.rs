//! Durations, as Go and as ISO 8601 write them. An error says how to write one.

use jiff::civil::date;
use jiff::{SignedDuration, Span};

/// The longest duration accepted. A longer one is a mistake, and adding it to a time could overflow.
const LONGEST: SignedDuration = SignedDuration::from_hours(100 * 366 * 24);

/// Parses a duration in either form, such as `3d` or `P3D`.
pub fn parse(text: &str) -> Result<SignedDuration, &'static str> {
    let span = if text == "0" { Some(Span::new()) } else { text.parse().ok() };
    // Counted from this date, a day is 24 hours and a month is 30 days.
    let duration = span.and_then(|span| span.to_duration(date(2001, 4, 1)).ok());
    let duration = duration.filter(|duration| (SignedDuration::ZERO..=LONGEST).contains(duration));
    duration.ok_or("write it like 30s, 1h30m, 3d or P3D")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_reads_to_the_second() {
        for (text, seconds) in [("0", 0), ("90s", 90), ("1.5h", 5400), ("24h0m0s", 86_400), ("2d", 172_800)] {
            assert_eq!(parse(text), Ok(SignedDuration::from_secs(seconds)), "{text}");
        }
        for (text, hours) in [("P0D", 0), ("PT1H", 1), ("P1D", 24), ("p3d", 72), ("P1W", 168), ("P1M", 720)] {
            assert_eq!(parse(text), Ok(SignedDuration::from_hours(hours)), "{text}");
        }
    }

    #[test]
    fn what_is_negative_endless_or_unitless_is_refused() {
        assert!(["", "5", "-1h", "1h ago", "9000y", "P", "-P1D", "P1H"].into_iter().all(|text| parse(text).is_err()));
    }
}
