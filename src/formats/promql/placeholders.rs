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

/// Spells a Pod's label as kube-state-metrics does in `kube_pod_labels`.
pub fn pod_label(key: &str) -> String {
    let mut name = String::from("label_");
    for c in key.chars() {
        if c.is_ascii_uppercase() && name.ends_with(|last: char| last.is_ascii_lowercase() || last.is_ascii_digit()) {
            name.push('_');
        }
        name.push(if c.is_ascii_alphanumeric() { c } else { '_' });
    }
    name.to_ascii_lowercase()
}

/// Returns a query for these labels of every Pod that a namespace has had in a span, from kube-state-metrics.
pub fn describe_pods(namespace: &str, cluster: Option<&(String, String)>, labels: &[String], seconds: i64) -> String {
    let cluster = cluster.map(|one| format!(",{}", cluster_matcher(one))).unwrap_or_default();
    let each = ["kube_pod_labels", "kube_pod_info"].map(|metric| {
        let series = format!("{metric}{{namespace={}{cluster}}}", literal(namespace));
        format!("max by (pod, {}) (max_over_time({series}[{seconds}s]))", labels.join(", "))
    });
    each.join(" or ")
}

/// Returns the matcher that picks one cluster's series.
pub fn cluster_matcher((name, value): &(String, String)) -> String {
    format!("{name}={}", literal(value))
}
