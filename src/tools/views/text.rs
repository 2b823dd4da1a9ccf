//! Plain text for a terminal.

use jiff::Timestamp;
use std::fmt;

use comfy_table::{ColumnConstraint, ContentArrangement, Table, Width, presets};

use crate::model::quantity::Quantity;
use crate::model::resources::{ByResource, Field, GIB, Resource, Resources};

/// Escapes control characters, so that text from a cluster or a file cannot drive the terminal.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}

const GAP: usize = 3;
pub const FIELD_HEADINGS: [&str; 4] = ["CPU REQUEST", "MEMORY REQUEST", "CPU LIMIT", "MEMORY LIMIT"];

/// Writes columns in the manner of kubectl. If the format has a width, as `{view:80}` has, cells wrap between words to
/// fit it.
pub fn table(f: &mut fmt::Formatter<'_>, header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> fmt::Result {
    let rows: Vec<Vec<String>> = rows.into_iter().map(|row| row.iter().map(|cell| printable(cell)).collect()).collect();
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(&rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, GAP as u16)));
    let Some(width) = f.width().filter(|&width| width > 0) else { return writeln!(f, "{}", table.trim_fmt()) };

    let longest_word = |(index, title): (usize, &&str)| {
        let cells = rows.iter().filter_map(|row| row.get(index)).map(String::as_str).chain([*title]);
        cells.flat_map(|cell| cell.split(' ')).map(|word| word.chars().count()).max().unwrap_or(0) + GAP
    };
    let least: Vec<usize> = header.iter().enumerate().map(longest_word).collect();
    if least.iter().sum::<usize>() > width {
        return rows.iter().try_for_each(|row| record(f, header, row, width));
    }
    let narrow = |columns: usize| u16::try_from(columns).unwrap_or(u16::MAX);
    table.set_constraints(least.into_iter().map(|least| ColumnConstraint::LowerBoundary(Width::Fixed(narrow(least)))));
    writeln!(f, "{}", table.set_content_arrangement(ContentArrangement::Dynamic).set_width(narrow(width)).trim_fmt())
}

/// Writes one row as titled cells, for a terminal so narrow that columns would break names. Lines after the first are
/// indented.
fn record(f: &mut fmt::Formatter<'_>, header: &[&str], row: &[String], width: usize) -> fmt::Result {
    let mut line = String::new();
    for field in header.iter().zip(row).map(|(title, cell)| format!("{}: {cell}", title.to_lowercase())) {
        if !line.is_empty() && line.chars().count() + field.chars().count() > width {
            writeln!(f, "{}", std::mem::replace(&mut line, "  ".into()).trim_end())?;
        }
        line += &(field + &" ".repeat(GAP));
    }
    writeln!(f, "{}", line.trim_end())
}

pub fn amount(field: Field, amount: Option<Quantity>) -> String {
    amount.map_or("-".into(), |amount| field.1.show(amount))
}

/// Formats a change as `100m → 250m`, or just the amount if it stays.
pub fn transition(field: Field, before: Option<Quantity>, after: Option<Quantity>) -> String {
    let show = |quantity| amount(field, quantity);
    if before == after { show(after) } else { format!("{} → {}", show(before), show(after)) }
}

/// Formats the change of each request and limit, in the order of [`FIELD_HEADINGS`].
pub fn transitions(before: &Resources, after: &Resources) -> [String; 4] {
    Field::ALL.map(|field| transition(field, before[field], after[field]))
}

/// Formats the notes that go under a table, grouped by what they are about.
pub fn notes(subjects: impl IntoIterator<Item = (String, Vec<String>)>) -> String {
    let groups = subjects.into_iter().filter(|(_, lines)| !lines.is_empty()).map(|(subject, lines)| {
        let lines: String = lines.iter().map(|line| format!("  {}\n", printable(line))).collect();
        format!("\n{}:\n{lines}", printable(&subject))
    });
    groups.collect()
}

/// Formats a total, for which an exact quantity would be noise: `250m`, `12.5 cores`, `300 MiB` or `1.5 GiB`.
pub fn roughly(resource: Resource, value: f64) -> String {
    let (scaled, unit) = match (resource, value.abs()) {
        (Resource::Cpu, ..0.0005) | (Resource::Memory, ..1.0) => return "0".into(),
        (Resource::Cpu, ..0.9995) => return format!("{:.0}m", value * 1000.0),
        (Resource::Cpu, ..1.005) => (value, "core"),
        (Resource::Cpu, _) => (value, "cores"),
        (Resource::Memory, size) if size < GIB => (value / GIB * 1024.0, "MiB"),
        (Resource::Memory, size) if size < GIB * 1024.0 => (value / GIB, "GiB"),
        (Resource::Memory, _) => (value / GIB / 1024.0, "TiB"),
    };
    let decimals = [100.0, 10.0].iter().filter(|&&bound| scaled.abs() < bound).count();
    let digits = format!("{scaled:.decimals$}");
    format!("{} {unit}", if decimals > 0 { digits.trim_end_matches('0').trim_end_matches('.') } else { &digits })
}

/// Formats CPU and memory together, such as `2 cores and 1.5 GiB`.
pub fn both(amounts: ByResource<f64>, separator: &str) -> String {
    let each =
        Resource::ALL.map(|resource| roughly(resource, amounts[resource])).into_iter().filter(|amount| amount != "0");
    let each = each.map(|amount| if amount.ends_with('m') { amount + " CPU" } else { amount });
    each.reduce(|cpu, memory| format!("{cpu}{separator}{memory}")).unwrap_or("nothing".into())
}

pub fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// Formats a count with its noun, such as `1 node` or `1,200 nodes`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count as u64), if count == 1 { "" } else { "s" })
}

pub fn time(at: Timestamp) -> String {
    at.strftime("%b %-d, %H:%M").to_string()
}

/// Rewrites each timestamp in a stored message as `format` has it, for people to read.
pub fn with_times(message: &str, format: impl Fn(Timestamp) -> String) -> String {
    let words = message.split(' ').map(|word| {
        let (stamp, punctuation) = word.split_at(word.trim_end_matches([',', ';', '.', ':', ')']).len());
        let at = stamp.ends_with('Z').then(|| stamp.parse().ok()).flatten();
        at.map_or(word.into(), |at| format(at) + punctuation)
    });
    words.collect::<Vec<_>>().join(" ")
}

pub fn with_utc_times(message: &str) -> String {
    with_times(message, |at| time(at) + " UTC")
}

/// Capitalizes a message that is shown alone. Messages start in lowercase, since they usually follow a reason's name.
pub fn capitalized(message: &str) -> String {
    if message.starts_with("snug") {
        return message.into();
    }
    let mut characters = message.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}

/// Formats a number of Pods, which for a Job is a mean over time.
pub fn pods(count: f64) -> String {
    if count.fract() == 0.0 { count.to_string() } else { format!("{count:.2}") }
}

pub fn money(currency: &str, cost: f64) -> String {
    format!("{}{currency}{}", if cost.round() < 0.0 { "-" } else { "" }, grouped(cost.abs().round() as u64))
}

/// Rounds each cost to a whole number, so that they add up to their rounded total. The largest remainders go up.
pub fn apportioned(costs: &[f64]) -> Vec<f64> {
    let mut whole: Vec<f64> = costs.iter().map(|cost| cost.floor()).collect();
    let missing = costs.iter().sum::<f64>().round() - whole.iter().sum::<f64>();
    let mut order: Vec<usize> = (0..costs.len()).collect();
    order.sort_by(|&a, &b| (costs[b] - whole[b]).total_cmp(&(costs[a] - whole[a])));
    order.into_iter().take(missing as usize).for_each(|row| whole[row] += 1.0);
    whole
}

/// Escapes a name for CSV, so that a spreadsheet does not take it for a formula.
pub fn inert(name: &str) -> String {
    format!("{}{}", if name.starts_with(['=', '+', '-', '@']) { "'" } else { "" }, printable(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_total_has_three_digits_and_a_unit() {
        let cpu = [0.0, 0.25, -0.004, 1.0, 12.54, 300.0].map(|cores| roughly(Resource::Cpu, cores));
        assert_eq!(cpu, ["0", "250m", "-4m", "1 core", "12.5 cores", "300 cores"]);
        let memory = [0.25, -1.5, 100.0, 2048.0].map(|size| roughly(Resource::Memory, size * GIB));
        assert_eq!(memory, ["256 MiB", "-1.5 GiB", "100 GiB", "2 TiB"]);
    }

    #[test]
    fn rounded_costs_add_up_to_their_rounded_total() {
        assert_eq!(apportioned(&[1.4, 1.4, 1.45]), [1.0, 1.0, 2.0]);
        assert_eq!(apportioned(&[0.6, 0.5, 0.5, 7.0]), [1.0, 1.0, 0.0, 7.0]);
    }

    #[test]
    fn timestamps_in_a_message_are_rewritten_and_nothing_else_is() {
        let message = "Pod web-Z waits until 2026-12-29T02:34:02Z; see 2026-12-29";
        assert_eq!(with_times(message, time), "Pod web-Z waits until Dec 29, 02:34; see 2026-12-29");
    }

    #[test]
    fn a_table_wraps_to_the_width_that_it_is_given_and_loses_nothing() {
        let rows = || [vec!["web".into(), "a message of several words that runs on and on".into()]];
        let view = fmt::from_fn(|f| table(f, &["NAME", "MESSAGE"], rows()));
        let whole = view.to_string();
        let narrow = format!("{view:30}");
        assert!(whole.lines().count() == 2 && narrow.lines().all(|line| line.len() <= 30), "{narrow}");
        assert!(whole.split_whitespace().eq(narrow.split_whitespace()));
    }

    #[test]
    fn a_table_that_would_break_a_name_becomes_records() {
        let row = ["shop", "deployment/image-resizer", "1 → 2"].map(String::from);
        let view = fmt::from_fn(|f| table(f, &["NAMESPACE", "WORKLOAD", "CPU"], [row.to_vec()]));
        assert_eq!(format!("{view:40}"), "namespace: shop\n  workload: deployment/image-resizer\n  cpu: 1 → 2\n");
    }
}
