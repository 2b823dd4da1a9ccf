//! The placeholders in users' queries, and the text that fills them.

use crate::model::pod_names::LONGEST_START;

pub const NAMESPACE: &str = "$NAMESPACE$";

pub const MINUTES: &str = "$MEASUREMENT_DURATION_IN_MIN$";

pub const CLUSTER: &str = "$CLUSTER$";

/// The placeholders that Kruize fills in for one container at a time. snug lets them match anything, and sorts the
/// answer out by Pod.
pub const NARROWING: [&str; 6] =
    ["$CONTAINER_NAME$", "$WORKLOAD$", "$WORKLOAD_TYPE$", "$POD$", "$UUID$", "$GPU_I_PROFILE$"];

pub fn is_placeholder(word: &str) -> bool {
    !word.is_empty() && word.chars().all(|c| c.is_ascii_uppercase() || c == '_')
}

/// Returns a regular expression for the start of a workload's Pod names. A name has no special character but the dot.
pub fn start_of_pods(workload: &str) -> String {
    workload.chars().take(LONGEST_START).map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '.' }).collect()
}

/// Quotes text as a PromQL string. JSON's escapes are among PromQL's.
pub fn literal(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
