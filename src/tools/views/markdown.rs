//! Markdown, in which names from a cluster or a file stay text.

use std::fmt;

use super::text::printable;

pub fn escaped(text: &str) -> String {
    let is_markup = |character: char| "\\`*_[]<>|&~$@#".contains(character);
    printable(text)
        .chars()
        .flat_map(|character| is_markup(character).then_some('\\').into_iter().chain([character]))
        .collect()
}

pub fn table(f: &mut fmt::Formatter<'_>, header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> fmt::Result {
    let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    f.write_str(&line(header.iter().map(|title| escaped(title)).collect()))?;
    writeln!(f, "|{}", "---|".repeat(header.len()))?;
    rows.into_iter().try_for_each(|row| f.write_str(&line(row.iter().map(|cell| escaped(cell)).collect())))
}
