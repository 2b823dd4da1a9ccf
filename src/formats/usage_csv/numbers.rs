//! The numbers in cells, as programs and spreadsheets write them.

use super::headings::{Heading, unit_size};
use crate::model::quantity::Quantity;

const BLANKS: [&str; 7] = ["", "-", "null", "none", "na", "n/a", "#n/a"];
/// The marks between thousands that can never be a decimal mark.
const SPACERS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

pub enum Cell {
    Blank,
    /// A number in the column's unit, as it is written.
    Bare(f64),
    /// An amount with a unit of its own, in cores or bytes.
    Amount(f64),
}

/// Returns the decimal mark that a cell proves its file to use. `1,234` proves none.
pub fn decimal_mark(cell: &str) -> Option<char> {
    let (number, _) = split_unit(cell);
    let mark = number.chars().rfind(|c| matches!(c, '.' | ','))?;
    let other = if mark == '.' { ',' } else { '.' };
    match (is_grouped(number, mark), number.matches(mark).count()) {
        (false, 1) => Some(mark),
        (true, 2..) => Some(other),
        _ => None,
    }
}

pub fn may_group_by_points(cell: &str) -> bool {
    let (number, _) = split_unit(cell);
    number.contains('.') && is_grouped(number, '.')
}

/// Reads a cell, or says how to write it.
pub fn read(cell: &str, heading: &Heading, decimal_mark: Option<char>) -> Result<Cell, &'static str> {
    const FIX: &str = "write a number, or leave it empty";
    if BLANKS.iter().any(|blank| blank.eq_ignore_ascii_case(cell)) {
        return Ok(Cell::Blank);
    }
    let (written, unit) = split_unit(cell);
    let (point, thousands) = if decimal_mark == Some(',') { (',', '.') } else { ('.', ',') };
    let whole = written.split(point).next().unwrap_or_default();
    if decimal_mark.is_none() && whole.contains(thousands) {
        return Err("its comma could mark decimals or thousands, so write it with a point or with neither");
    }
    let groups = |mark: char| !whole.contains(mark) || is_grouped(whole, mark);
    if !SPACERS.into_iter().chain([thousands]).all(groups) || written[whole.len()..].contains(thousands) {
        return Err(FIX);
    }
    let number = written.replace(|c| c == thousands || SPACERS.contains(&c), "").replace(point, ".");
    let joined = format!("{number}{unit}");
    if let Ok(bare) = joined.parse() {
        return Ok(Cell::Bare(bare));
    }
    let quantity = if number.is_empty() { None } else { joined.parse().ok().map(Quantity::as_f64) };
    let named = || Some(number.parse::<f64>().ok()? * unit_size(&unit.to_lowercase(), heading.metric)?);
    quantity.or_else(named).map(Cell::Amount).ok_or(if unit == "%" { "write an amount, not a share" } else { FIX })
}

/// Splits a cell before its unit or its exponent.
fn split_unit(cell: &str) -> (&str, &str) {
    let (number, unit) = cell.split_at(cell.find(|c: char| c.is_alphabetic() || c == '%').unwrap_or(cell.len()));
    (number.trim_end(), unit)
}

/// Whether the number is digits in groups of three, with this mark between them.
fn is_grouped(number: &str, mark: char) -> bool {
    let mut groups = number.trim_start_matches(['-', '+']).split(mark);
    let is_digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    groups.next().is_some_and(|first| (1..=3).contains(&first.len()) && is_digits(first) && !first.starts_with('0'))
        && groups.all(|group| group.len() == 3 && is_digits(group))
}
