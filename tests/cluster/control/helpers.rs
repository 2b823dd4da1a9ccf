//! Checks that the tests' own helpers fail on a mistyped name, instead of reporting that the thing is absent.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::WITHOUT_RECOMMENDER;
use crate::support::api::Scope;
use crate::support::process::Snug;

fn fails<T>(action: impl FnOnce() -> T) -> bool {
    catch_unwind(AssertUnwindSafe(action)).is_err()
}

#[test]
fn only_a_missing_object_of_a_served_kind_is_absent() {
    let scope = Scope::create("absent", false);
    assert!(scope.get("Secret", "none").is_null() && scope.list("Secret").is_empty());
    assert!(fails(|| scope.existing("Secret", "none")));
    assert!(fails(|| scope.get("Sekret", "none")) && fails(|| scope.list("Sekret")));
    assert!(fails(|| scope.get("ServiceAccount", "default/status")));
    assert!(scope.events("Evicted").is_empty() && fails(|| scope.events("Evikted")));
}

#[test]
fn an_idle_metric_is_zero_and_an_unknown_one_is_an_error() {
    let snug = Snug::start("idle-snug", &[WITHOUT_RECOMMENDER]);
    assert_eq!(snug.metric(r#"snug_source_reads_total{source="kruize"}"#), 0);
    for unknown in ["snug_source_reads", r#"snug_source_reads_total{source="krr"}"#, r#"snug_leader{kind="x"}"#] {
        assert!(fails(|| snug.metric(unknown)), "{unknown}");
    }
}
