//! Rewrites the YAML that kubectl reads and a strict parser refuses. Lines keep their numbers.

use std::borrow::Cow;

use serde_saphyr::granit_parser::{ErrorKind, Parser, ScalarStyle};

/// Each slip costs a pass over the text, so only so many bytes are scanned in all.
const MAX_SCANNED_BYTES: usize = 256 << 20;

pub fn prepare(text: &str) -> String {
    // Joining files leaves a byte order mark at the start of each.
    quote_overflows(&text.replace('\u{feff}', "")).into_owned()
}

/// Mends a bare dash in brackets, as in `[cat, -]`, and a comment with no space before it. Returns `None` if the text's
/// first error is neither.
pub fn mend_slips(text: &str) -> Option<String> {
    let passes = MAX_SCANNED_BYTES / text.len().max(1);
    std::iter::successors(mend_first_slip(text), |mended| mend_first_slip(mended)).take(passes).last()
}

fn mend_first_slip(text: &str) -> Option<String> {
    let error = Parser::new_from_str(text).find_map(Result::err)?;
    let (place, _) = text.char_indices().nth(error.marker().index())?;
    let (before, rest) = text.split_at(place);
    match error.kind() {
        ErrorKind::PlainScalarStartsWithDashFlowIndicator => Some(format!("{before}'-'{}", rest.strip_prefix('-')?)),
        ErrorKind::CommentNotSeparated => Some(format!("{before} #{}", rest.strip_prefix('#')?)),
        _ => None,
    }
}

/// Quotes each plain scalar that spells a number too large for a float, such as the commit `7e41093`. kubectl takes it
/// for text and prints it bare, and the parser has no option that keeps its spelling.
fn quote_overflows(text: &str) -> Cow<'_, str> {
    if !text.split(|c: char| !c.is_ascii_alphanumeric() && !"+-._".contains(c)).any(overflows) {
        return text.into();
    }
    let events = Parser::new_from_str(text).map_while(Result::ok);
    let places = events.filter_map(|(event, span)| match event.scalar()? {
        (scalar, ScalarStyle::Plain) if overflows(scalar) => span.byte_range(),
        _ => None,
    });
    let (mut quoted, mut copied) = (String::new(), 0);
    for place in places {
        if let Some((before, scalar)) = text.get(copied..place.start).zip(text.get(place.clone())) {
            quoted.extend([before, "\"", scalar, "\""]);
            copied = place.end;
        }
    }
    quoted.extend(text.get(copied..));
    quoted.into()
}

fn overflows(scalar: &str) -> bool {
    scalar.ends_with(|c: char| c.is_ascii_digit()) && scalar.parse().is_ok_and(f64::is_infinite)
}
