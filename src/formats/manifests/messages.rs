//! The messages that Helm and kubectl print around manifests.

/// How the lines begin that can come first: from a pull, an update of dependencies, or standard error.
const NOTICES: [&str; 9] = [
    "Pulled: ",
    "Digest: ",
    "Getting updates for ",
    "Hang tight ",
    "Saving ",
    "Release \"",
    "WARNING: ",
    "Warning: ",
    "level=",
];
/// How the report of `helm install --dry-run` or `helm get all` begins.
const REPORT: &str = "NAME: ";

/// Blanks out the messages, so that the other lines keep their numbers. Returns the text and a warning, if it has any.
pub fn remove(text: &str) -> Option<(String, String)> {
    let (start, first) =
        text.lines().enumerate().find(|(_, line)| !line.trim().is_empty() && !line.starts_with('#'))?;
    if !first.starts_with(REPORT) && !NOTICES.iter().any(|notice| first.starts_with(notice)) && !is_log_line(first) {
        return None;
    }
    let (mut is_report, mut has_begun, mut has_ended) = (false, false, false);
    let mut kept = String::new();
    for line in text.lines() {
        is_report |= !has_begun && line.starts_with(REPORT);
        // A report can list the chart's values, whose keys could be any.
        let openings: &[&str] = if is_report { &["---"] } else { &["---", "apiVersion:", "kind:", "metadata:", "{"] };
        has_begun |= openings.iter().any(|opening| line.starts_with(opening));
        has_ended |= is_report && line == "NOTES:";
        if has_begun && !has_ended && !(is_report && line == "MANIFEST:") {
            kept.push_str(line);
        }
        kept.push('\n');
    }
    let first: String = first.chars().take(60).collect();
    Some((kept, format!("the messages of Helm or kubectl are passed over, from line {}: {first}", start + 1)))
}

/// Whether a Go program logged the line, which then names its source near its start, as in `coalesce.go:286:`.
fn is_log_line(line: &str) -> bool {
    let names_source =
        |word: &str| word.split_once(".go:").is_some_and(|(_, rest)| rest.starts_with(|c: char| c.is_ascii_digit()));
    line.split_whitespace().take_while(|word| !word.ends_with(':') || names_source(word)).take(4).any(names_source)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_go_programs_log_lines_are_passed_over_and_yaml_that_names_a_source_is_not() {
        for (first, is_removed) in [
            ("coalesce.go:286: warning: cannot overwrite table", true),
            ("I0131 12:00:00.123456    4242 request.go:697] Waited for 1s", true),
            ("note: main.go:12", false),
        ] {
            let kept = remove(&format!("{first}\nkind: Pod\n")).map(|(text, _)| text);
            assert_eq!(kept.as_deref(), is_removed.then_some("\nkind: Pod\n"), "{first}");
        }
    }
}
