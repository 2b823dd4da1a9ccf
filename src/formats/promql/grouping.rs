//! Adds `pod` and `container` to a query's `by` clauses. Without them, a query that was written for one container would
//! mix the workloads whose containers share a name.
//!
//! The labels are inserted into the user's own text, and the parser decides where. Printing its tree instead would
//! respell the whole query, and could not serve the dialects that it cannot read, such as MetricsQL.

use std::collections::BTreeSet;
use std::convert::Infallible;

use promql_parser::parser::{Expr, LabelModifier, parse};
use promql_parser::util::{ExprVisitor, walk_expr};

use super::placeholders::{CLUSTER, MINUTES};

const ADDED_LABELS: [&str; 2] = ["pod", "container"];
/// The start of the labels that number the candidates, because the parser's tree has no positions.
const MARKER: &str = "snug_candidate_";
/// The most words and signs that the parser is given. Each can nest its tree one level deeper, and the tree is
/// checked, walked and dropped by recursion.
const MAX_TOKENS: usize = 1000;

/// Text that reads like the start of a `by` clause, but may be in a string or a comment.
struct Candidate {
    /// The offset just after the opening parenthesis.
    offset: usize,
    missing_labels: Vec<&'static str>,
}

/// Changes only clauses with a lowercase `by`. A `BY`, `without` or `on` clause, and an aggregation with no clause,
/// stay as written: a profile may rely on one to join against a total, and more labels would change its series.
pub fn group_by_container(query: &str) -> String {
    let mut candidates = candidates(query);
    // Where the parser cannot read the query, every candidate is taken for a clause.
    if !candidates.is_empty()
        && let Some(clauses) = real_clauses(query, &candidates)
    {
        candidates.retain(|candidate| clauses.contains(&candidate.offset));
    }
    insert(query, &candidates, |candidate| candidate.missing_labels.iter().map(|label| format!("{label}, ")).collect())
}

/// Finds each `by (` whose list lacks one of the added labels.
fn candidates(query: &str) -> Vec<Candidate> {
    let each = query.match_indices('(').filter_map(|(start, _)| {
        let before = query[..start].trim_end().strip_suffix("by")?;
        if before.ends_with(|c: char| c.is_alphanumeric() || c == '_') {
            return None;
        }
        let offset = start + 1;
        let list = query[offset..].split(['(', ')']).next()?;
        let is_missing = |wanted: &&str| !list.split(',').any(|label| label.trim() == *wanted);
        let missing_labels: Vec<_> = ADDED_LABELS.into_iter().filter(is_missing).collect();
        (!missing_labels.is_empty()).then_some(Candidate { offset, missing_labels })
    });
    each.collect()
}

fn insert(query: &str, candidates: &[Candidate], text_for: impl Fn(&Candidate) -> String) -> String {
    let mut result = String::new();
    let mut copied = 0;
    for candidate in candidates {
        result += &query[copied..candidate.offset];
        result += &text_for(candidate);
        copied = candidate.offset;
    }
    result + &query[copied..]
}

/// Returns the offsets of the candidates that group an aggregation, or `None` if the parser cannot read the query.
fn real_clauses(query: &str, candidates: &[Candidate]) -> Option<BTreeSet<usize>> {
    let marked = insert(query, candidates, |candidate| format!("{MARKER}{}, ", candidate.offset));
    let tree = parse(&with_stand_ins(&marked)?).ok()?;
    let mut clauses = MarkedClauses::default();
    let Ok(_) = walk_expr(&mut clauses, &tree);
    Some(clauses.offsets)
}

/// Returns a query of the same structure that is safe to parse, or `None` if the query is too long for that.
///
/// Placeholders get values. Every number becomes 1, because the parser panics on a duration that overflows, such as
/// `[1e400]`. Regular expressions become plain strings, which it would otherwise compile, and in Rust's dialect.
fn with_stand_ins(query: &str) -> Option<String> {
    let query = query.replace(MINUTES, "1").replace(CLUSTER, "cluster=''").replace("=~", "=").replace("!~", "!=");
    let mut result = String::new();
    let mut rest = query.as_str();
    for _ in 0..=MAX_TOKENS {
        let (spaces, text) = rest.split_at(rest.len() - rest.trim_start().len());
        let Some(first) = text.chars().next() else { return Some(result) };
        let is_number = text.strip_prefix('.').unwrap_or(text).starts_with(|c: char| c.is_ascii_digit());
        let is_in_word = |c: char| c.is_ascii_alphanumeric() || c == '_' || (is_number && c == '.');
        let word_length = text.find(|c| !is_in_word(c)).unwrap_or(text.len());
        let (token, after) = text.split_at(word_length.max(first.len_utf8()));
        let is_named_number = ["inf", "nan"].iter().any(|name| token.eq_ignore_ascii_case(name));
        result += spaces;
        // The space keeps a number such as `.5` from joining the word before it.
        result += if is_number || is_named_number { " 1" } else { token };
        rest = after;
    }
    None
}

#[derive(Default)]
struct MarkedClauses {
    offsets: BTreeSet<usize>,
}

impl ExprVisitor for MarkedClauses {
    type Error = Infallible;

    fn pre_visit(&mut self, expr: &Expr) -> Result<bool, Infallible> {
        let Expr::Aggregate(aggregate) = expr else { return Ok(true) };
        if let Some(LabelModifier::Include(by)) = &aggregate.modifier {
            let marked = by.labels.iter().filter_map(|label| label.strip_prefix(MARKER)?.parse::<usize>().ok());
            self.offsets.extend(marked);
        }
        // `walk_expr` leaves out an aggregation's parameter, such as the `k` of `topk`.
        match &aggregate.param {
            Some(parameter) => walk_expr(self, parameter),
            None => Ok(true),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fixtures::seeded;

    /// In each case `§` marks where both labels are added.
    #[track_caller]
    fn check(cases: &[&str], is_parsed: bool) {
        for case in cases {
            let query = case.replace('§', "");
            assert_eq!(group_by_container(&query), case.replace('§', "pod, container, "));
            assert_eq!(real_clauses(&query, &candidates(&query)).is_some(), is_parsed, "{query:.200}");
        }
    }

    #[test]
    fn every_by_clause_gains_the_labels_wherever_it_stands() {
        let cases = [
            "sum by (§namespace) (x)",
            "sum(x) by (§namespace)",
            "sum(x)by(§namespace)",
            "sum by\n(§) (x)",
            "max by (§a) (sum(rate(x[5m] offset -1h)) by (§a, b)) / -count by (§a) (y)",
            "max_over_time(sum by (§a) (x)[15m:]) > 1e-3",
            "topk by (§a) (scalar(count by (§b) (y)), x)",
            "sum by (§a) (x{n=\"$NAMESPACE$\",$CLUSTER$,b=~'(?i)a{,}'}) + rate(y[$MEASUREMENT_DURATION_IN_MIN$m:1m])",
        ];
        check(&cases, true);
    }

    #[test]
    fn a_label_that_is_there_is_not_repeated() {
        assert_eq!(group_by_container("sum by (container) (x)"), "sum by (pod, container) (x)");
        assert_eq!(group_by_container("sum(x) by ( pod,a )"), "sum(x) by (container,  pod,a )");
        check(&["sum by (container, pod) (x)"], true);
    }

    #[test]
    fn other_groupings_and_matchings_stay_as_written() {
        let cases = [
            "x * on (pod) group_left (workload) max by (§workload) (y)",
            "x / ignoring (id) y",
            "sum without (cpu, id) (x)",
            "sum(x) without (cpu)",
            "sum BY (pod, container) (x)",
            "x / on (node) group_left () sum BY (node) (y)",
            "sum(x)",
            "sum by (§a) (x) / on () group_left () sum(y)",
        ];
        check(&cases, true);
    }

    #[test]
    fn brackets_and_keywords_in_strings_and_comments_are_text() {
        let cases = [
            r#"sum by (§a) (x{reason="stopped by (user)"})"#,
            r#"sum(x{a=~'by(e|pass)', b="\" by ("}) by (§a)"#,
            "sum by (§a) (x{b=`sum by (c) (`})",
            r#"sum by (§a) (label_replace(x, "b", ")] by ($1", "c", "by (.*)"))"#,
            r#"sum by (§a) (x{b="on (c) without (d) }"})"#,
            "# grouped by (team)\nsum by (§a) (x)",
        ];
        check(&cases, true);
    }

    #[test]
    fn a_query_in_another_dialect_still_gains_the_labels() {
        let cases = [
            "sum(rate(x)) by (§a) default 0",
            "WITH (f(m) = sum(m) by (§a)) f(x)",
            "median(rollup_rate(x[5i])) by (§a) limit 10",
            "sum by (§a) (xrate(x[5m]))",
            r#"sum by (§a) (x{b=~"c\.d"})"#,
            "nearby(x) + sum by (§a",
        ];
        check(&cases, false);
    }

    #[test]
    fn numbers_that_overflow_a_duration_are_harmless() {
        let cases = [
            "sum by (§a) (rate(x[1e400]))",
            "sum by (§a) (x offset 99999999999999999999999)",
            "sum by (§a) (x offset Inf + y offset -NaN)",
            "sum by (§a) (x offset.5e400)",
            "sum by (§a) (x @ 1.e300)",
        ];
        check(&cases, true);
    }

    #[test]
    fn no_depth_or_size_overflows_a_small_stack() {
        let shapes = [("(", ")"), ("-", ""), ("abs(", ")"), ("x+", ""), ("1^", ""), ("x or ", ""), ("sum(", ")")];
        let nest = move || {
            for (open, close) in shapes {
                for (depth, is_parsed) in [(300, true), (100_000, false)] {
                    check(&[&format!("{}sum by (§a) (x){}", open.repeat(depth), close.repeat(depth))], is_parsed);
                }
            }
            check(&[&format!("{}sum by (§a) (x)", "-".repeat(MAX_TOKENS - 10))], true);
            check(&[&"by (§".repeat(100_000)], false);
        };
        std::thread::Builder::new().stack_size(1 << 20).spawn(nest).unwrap().join().unwrap();
    }

    /// Generates the pieces of a query, with no `by` inside a string.
    fn pieces() -> impl Strategy<Value = Vec<&'static str>> {
        let pieces = r#"sum by (a) (x)|sum by (a) (|) by (b)|topk(|sum(|rate(|(|)|x|x|+|-|/|,| or | on (a) | offset | @ |[|]|:|5m|.|1|e|999|0x|inf|{a="\xé"}|{a=~'\é'}|{a="b"}|é| "#;
        prop::collection::vec(prop::sample::select(pieces.split('|').collect::<Vec<_>>()), 0..8)
    }

    proptest! {
        #![proptest_config(seeded(20_000))]

        #[test]
        fn the_parser_never_panics_and_misses_no_clause(pieces in pieces()) {
            let query = format!("sum by (a) (x) + {}", pieces.concat());
            prop_assert_eq!(group_by_container(&query).matches("pod, container, ").count(), candidates(&query).len());
        }
    }
}
