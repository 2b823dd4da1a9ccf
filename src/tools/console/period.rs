//! The length of time that a page's address asks to look back over.

use jiff::SignedDuration;

use crate::formats::duration;
use crate::model::history::RETENTION;
use crate::tools::inspect::sizings::Missing;

/// The shortest period that a page shows, since a shorter chart would have hardly a sample.
const SHORTEST: SignedDuration = SignedDuration::from_hours(1);

/// Reads the parameter `key` as any duration, and keeps it within what snug stores.
pub fn period(key: &str, value: Option<&String>) -> Result<Option<SignedDuration>, Missing> {
    let read =
        |value: &String| duration::parse(value).map_err(|fix| Missing(format!("the {key} is {value:.40?}; {fix}")));
    let period = value.filter(|value| !value.is_empty()).map(read).transpose()?;
    Ok(period.map(|period| period.clamp(SHORTEST, RETENTION)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_takes_both_forms_of_a_duration_and_names_what_is_wrong_with_anything_else() {
        let hours = |value: &str| period("range", Some(&value.into())).map(|read| read.map(|read| read.as_hours()));
        for (value, expected) in
            [("3d", Some(72)), ("P3D", Some(72)), ("0", Some(1)), ("P1Y", Some(RETENTION.as_hours())), ("", None)]
        {
            assert_eq!(hours(value).unwrap(), expected, "{value}");
        }
        assert!(hours("soon").unwrap_err().to_string().starts_with(r#"the range is "soon"; write it like"#));
    }
}
