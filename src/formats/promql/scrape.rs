//! The series that the built-in queries need of a scrape, some of which popular charts drop.

use super::placeholders::{cluster_matcher, literal};

struct Needed {
    series: &'static str,
    /// A series that exists wherever this one should.
    witness: &'static str,
    consequence: &'static str,
}

const CPU: &str = "container_cpu_usage_seconds_total";
const MEMORY: &str = "container_memory_working_set_bytes";
/// Only a container with a CPU limit has the series of throttling.
const PERIODS: &str = "container_cpu_cfs_periods_total";

const NEEDED: [Needed; 7] = [
    Needed { series: CPU, witness: MEMORY, consequence: "CPU is not measured" },
    Needed { series: MEMORY, witness: CPU, consequence: "memory is not measured" },
    Needed {
        series: "container_memory_rss",
        witness: CPU,
        consequence: "page cache counts as memory in use, and no OOM kill is seen coming",
    },
    Needed { series: "container_memory_usage_bytes", witness: CPU, consequence: "idle page cache is not measured" },
    Needed {
        series: "container_start_time_seconds",
        witness: CPU,
        consequence: "a restart within a Pod is not told apart from steady usage",
    },
    Needed {
        series: "container_cpu_cfs_throttled_periods_total",
        witness: PERIODS,
        consequence: "the guard does not see throttling",
    },
    Needed {
        series: "container_cpu_cfs_throttled_seconds_total",
        witness: PERIODS,
        consequence: "charts and Kruize's models leave throttling out",
    },
];

/// Returns a query that has an answer if any container's usage is there.
pub fn any_usage(cluster: Option<&(String, String)>) -> String {
    count_recent(MEMORY, "namespace!=\"\"", cluster)
}

/// Returns a query that names each series present in its label `series`. It has one selector for each, because
/// Google's service takes no pattern for a name.
pub fn present_series(namespace: &str, cluster: Option<&(String, String)>) -> String {
    let each = NEEDED.iter().map(|needed| needed.series).chain([PERIODS]).map(|name| {
        let count = count_recent(name, &format!("namespace={}", literal(namespace)), cluster);
        format!(r#"label_replace({count}, "series", "{name}", "", "")"#)
    });
    each.collect::<Vec<_>>().join(" or ")
}

fn count_recent(series: &str, matcher: &str, cluster: Option<&(String, String)>) -> String {
    let cluster = cluster.map(|one| format!(",{}", cluster_matcher(one))).unwrap_or_default();
    format!("count(last_over_time({series}{{{matcher}{cluster}}}[1h]))")
}

pub fn warnings(present: &[&str]) -> Vec<String> {
    let missing = NEEDED.iter().filter(|needed| present.contains(&needed.witness) && !present.contains(&needed.series));
    let warning = |Needed { series, consequence, .. }: &Needed| {
        format!("Prometheus has no {series}, so {consequence}; keep that series in the scrape of cAdvisor")
    };
    missing.map(warning).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dropped_series_is_named_only_where_it_should_exist() {
        let all: Vec<&str> = NEEDED.iter().map(|needed| needed.series).chain([PERIODS]).collect();
        let without =
            |dropped: &str| warnings(&all.iter().copied().filter(|one| !one.contains(dropped)).collect::<Vec<_>>());
        assert_eq!(warnings(&all), [""; 0]);
        assert_eq!(without("cfs"), [""; 0]);
        assert!(
            matches!(&without("throttled_seconds")[..], [only] if only.contains("throttled_seconds_total, so charts"))
        );
        assert!(matches!(&without("start_time")[..], [only] if only.contains("container_start_time_seconds")));
    }
}
