//! The queries that the guard asks about one workload.

use super::placeholders::{cluster_matcher, is_placeholder, literal, start_of_pods};

const WORKLOAD_PLACEHOLDERS: [&str; 4] = ["NAMESPACE", "WORKLOAD", "PODS", "CLUSTER"];

/// Finds a namespace's containers that are throttled in half of all periods or, where periods are not scraped, for half
/// of the time.
pub const HEAVY_THROTTLING: &str = r#"max by (pod, container) (
    rate(container_cpu_cfs_throttled_periods_total{namespace="$NAMESPACE$",$CLUSTER$}[2m])
    / rate(container_cpu_cfs_periods_total{namespace="$NAMESPACE$",$CLUSTER$}[2m])
    or rate(container_cpu_cfs_throttled_seconds_total{namespace="$NAMESPACE$",$CLUSTER$}[2m])) >= 0.5"#;

/// Refuses a query that has a placeholder which [`about_workload`] does not fill.
pub fn check_placeholders(query: &str) -> Result<(), String> {
    let unknown = query.split('$').skip(1).find(|word| is_placeholder(word) && !WORKLOAD_PLACEHOLDERS.contains(word));
    unknown.map_or(Ok(()), |word| {
        Err(format!("has the unknown placeholder ${word}$; write one of ${}$", WORKLOAD_PLACEHOLDERS.join("$, $")))
    })
}

/// Fills the placeholders in one pass. All but `$CLUSTER$` stand inside double quotes.
pub fn about_workload(query: &str, namespace: &str, workload: &str, cluster: Option<&(String, String)>) -> String {
    let quoted = |text: &str| {
        let literal = literal(text);
        literal[1..literal.len() - 1].to_owned()
    };
    let cluster = cluster.map(cluster_matcher).unwrap_or_default();
    let values = [quoted(namespace), quoted(workload), format!("{}.*", start_of_pods(workload)), cluster];
    let mut filled = String::new();
    let mut rest = query;
    while let Some((before, after)) = rest.split_once('$') {
        let mut known = WORKLOAD_PLACEHOLDERS.iter().zip(&values);
        let found =
            known.find_map(|(name, value)| Some((value.as_str(), after.strip_prefix(name)?.strip_prefix('$')?)));
        let (value, after) = found.unwrap_or(("$", after));
        filled.extend([before, value]);
        rest = after;
    }
    filled + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_workloads_name_stays_text_in_a_condition() {
        let query = r#"up{n="$NAMESPACE$",w="$WORKLOAD$",pod=~"$PODS$",x=~"a$",$CLUSTER$}"#;
        let filled = about_workload(query, "shop", r#"a"$PODS$"#, Some(&("c".into(), "eu".into())));
        assert_eq!(filled, r#"up{n="shop",w="a\"$PODS$",pod=~"a..PODS..*",x=~"a$",c="eu"}"#);
        assert_eq!(check_placeholders(query), Ok(()));
        assert!(check_placeholders("up{n='$NS$'}").unwrap_err().contains("$NS$; write one of $NAMESPACE$"));
    }
}
