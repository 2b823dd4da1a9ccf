//! Parses `/metrics`. A family is served only once it has a series, so this module consults the docs to tell an idle
//! metric from an unknown one.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use walkdir::WalkDir;

/// The text of every page of the docs.
pub static DOCS: LazyLock<String> = LazyLock::new(|| {
    let paths = WalkDir::new("docs").into_iter().map(|entry| entry.unwrap().into_path());
    let pages = paths.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    pages.map(|path| std::fs::read_to_string(path).unwrap()).collect()
});

/// Maps each metric in the docs' table to the cell that lists its labels and their values.
pub fn documented() -> BTreeMap<&'static str, &'static str> {
    let rows = DOCS.lines().filter(|line| line.starts_with("| `snug_")).map(|row| row.split('|').collect::<Vec<_>>());
    rows.flat_map(|cells| cells[1].split('`').skip(1).step_by(2).map(move |name| (name, cells[2]))).collect()
}

/// Splits a series, or a selector such as `snug_resizes_total{result="sent"}`, into its name and labels.
pub fn parse(series: &str) -> (&str, Vec<(&str, &str)>) {
    let name = series.split([' ', '{']).next().unwrap();
    let labels = series.split(['{', '}']).nth(1).unwrap_or_default().split_terminator(',');
    (
        name,
        labels.map(|label| label.split_once('=').unwrap()).map(|(key, value)| (key, value.trim_matches('"'))).collect(),
    )
}

/// Sums the series that a selector matches. If none matches, returns 0 when the docs have that metric and those labels,
/// and panics otherwise.
#[track_caller]
pub fn sum(served: &str, selector: &str) -> u64 {
    let (name, labels) = parse(selector);
    let matches = |line: &&str| {
        let (found, its_labels) = parse(line);
        found == name && labels.iter().all(|label| its_labels.contains(label))
    };
    let series: Vec<&str> = served.lines().filter(|line| !line.starts_with('#')).filter(matches).collect();
    if series.is_empty() {
        let mut words =
            labels.iter().flat_map(|&(label, value)| [label, value]).filter(|word| word.parse::<bool>().is_err());
        let is_known = documented().get(name).is_some_and(|cell| words.all(|word| cell.contains(&format!("`{word}`"))));
        assert!(is_known, "{selector} is neither served nor documented");
    }
    series.iter().map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap() as u64).sum()
}
